/* Arithmetic with broadcasting. Integers wrap. */
#include "ops/elementwise.h"

#define OPERANDS(flags)                                                                            \
    KEEL_PARAMS(X_PARAM(KEEL_OR_NUMBER | (flags)), Y_PARAM(KEEL_OR_NUMBER | (flags)))

NUMBER_KERNEL(add, 2, (U)a + (U)b)
DEFINE_OP_AND_IN_PLACE(add, .doc = "Elementwise sum.", .places = KEEL_EVERYWHERE,
                       .params = OPERANDS(0), ELEMENTWISE(add, KEEL_COMPUTABLE, 0),
                       .grad = grad_identity);

NUMBER_KERNEL(subtract, 2, (U)a - (U)b)
GRADIENT(subtract, input == 0 ? g->grad : OP(g, neg, g->grad))
DEFINE_OP_AND_IN_PLACE(subtract, .doc = "Elementwise difference.", .places = KEEL_EVERYWHERE,
                       .params = OPERANDS(0), ELEMENTWISE(subtract, KEEL_NUMBERS, 0),
                       .grad = subtract_grad);

NUMBER_KERNEL(multiply, 2, (U)a *(U)b)
GRADIENT(multiply, OP(g, multiply, g->grad, keel_saved(g, 1 - input)))
DEFINE_OP_AND_IN_PLACE(multiply, .doc = "Elementwise product.", .places = KEEL_EVERYWHERE,
                       .params = OPERANDS(KEEL_SAVED), ELEMENTWISE(multiply, KEEL_COMPUTABLE, 0),
                       .grad = multiply_grad);

FLOAT_KERNEL(divide, 2, a / b)

static keel_tensor divide_grad(keel_gradient *g, size_t input) {
    if (g->shared.bits == 0) {
        g->shared = OP(g, divide, g->grad, keel_saved(g, 1));
    }
    return input == 0 ? g->shared : OP(g, neg, TEMP(g, multiply, g->shared, keel_saved_output(g)));
}

DEFINE_OP_AND_IN_PLACE(
    divide, .doc = "Elementwise quotient; integers give float32.", .places = KEEL_EVERYWHERE,
    .params = KEEL_PARAMS(X_PARAM(KEEL_OR_NUMBER), Y_PARAM(KEEL_OR_NUMBER | KEEL_SAVED)),
    ELEMENTWISE(divide, KEEL_FLOATS, KEEL_INTS_TO_FLOAT | KEEL_SAVES_OUTPUT), .grad = divide_grad);

/* A negative exponent gives the true value with its fraction dropped, and 0 for a base of 0. */
static uint64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    uint64_t power = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest != 0; rest >>= 1) {
        power *= (rest & 1) != 0 ? square : 1;
        square *= square;
    }
    return power;
}

INTEGER_LOOPS(integer_power, T, 2, integer_power(a, b))
KERNEL(integer_power, 2, {INTEGER_ENTRIES(integer_power)}, .cost = 8)

/* What the exponents -1 to 3 come to, for any base. */
FLOAT_KERNEL(small_power, 2, b == 2 ? a * a : b == 3 ? a * a * a : b == 1 ? a : b == 0 ? 1 : 1 / a)

static void float_power(void *out, const void *const *in, size_t count, const void *constants) {
    const keel_frame *f = constants;
    math_pow(f->cx->isa, f->work, out, in[0], in[1], count);
}

static keel_status pow_kernel(keel_frame *f) {
    if (!keel_dtype_in(f->dtype, KEEL_FLOATS)) {
        return integer_power_kernel(f);
    }
    double y = value_is_number(f->args[1]) ? value_real(f->args[1]) : NAN;
    if (y == 2) {
        return elementwise_run(f, &multiply_loops, (const keel_layout *[]){f->in[0], f->in[0]});
    }
    if (y >= -1 && y <= 3 && y == floor(y)) {
        return small_power_kernel(f);
    }
    loop_run(f->cx, &(loop){float_power, f, 16, 2, {f->work, f->work}, f->work}, &f->out, f->in);
    return KEEL_OK;
}

/* Both formulas would give NaN at 0 ** 0, where the limits along each axis are 0. */
static keel_tensor pow_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, 0);
    if (input == 0 && value_is_number(g->args[1])) {
        double y = value_real(g->args[1]);
        return OP(g, multiply, TEMP(g, multiply, g->grad, y), TEMP(g, pow, x, y != 0 ? y - 1 : 0));
    }
    keel_tensor y = keel_saved(g, 1);
    keel_tensor at_zero = OP(g, logical_and, OP(g, equal, x, 0),
                             input == 0 ? OP(g, equal, y, 0) : OP(g, greater_equal, y, 0));
    keel_tensor base = OP(g, where, at_zero, 1, x);
    keel_tensor slope = input == 0
                            ? TEMP(g, multiply, y, TEMP(g, pow, base, TEMP(g, subtract, y, 1)))
                            : TEMP(g, multiply, TEMP(g, pow, x, y), TEMP(g, log, base));
    return OP(g, multiply, g->grad, slope);
}

DEFINE_OP_AND_IN_PLACE(pow, .doc = "Elementwise x to the power y.", .places = KEEL_EVERYWHERE,
                       .params = OPERANDS(KEEL_SAVED), ELEMENTWISE(pow, KEEL_NUMBERS, 0),
                       .grad = pow_grad);

/* The part of a maximum's gradient that goes to x: half where the operands tie, and as in Paddle
 * none at NaN. */
FLOAT_KERNEL(lead, 2, a == b ? (T)0.5 : a > b ? 1 : 0)
static DEFINE_OP(lead, .params = OPERANDS(0), ELEMENTWISE(lead, KEEL_FLOATS, 0));

NUMBER_KERNEL(maximum, 2, GREATER(a, b))
GRADIENT(maximum,
         OP(g, multiply, g->grad, TEMP(g, lead, keel_saved(g, input), keel_saved(g, 1 - input))))
DEFINE_OP(maximum, .doc = "Elementwise maximum; NaN wins.", .places = KEEL_EVERYWHERE,
          .params = OPERANDS(KEEL_SAVED), ELEMENTWISE(maximum, KEEL_COMPUTABLE, 0),
          .grad = maximum_grad);

NUMBER_KERNEL(minimum, 2, LESSER(a, b))
GRADIENT(minimum,
         OP(g, multiply, g->grad, TEMP(g, lead, keel_saved(g, 1 - input), keel_saved(g, input))))
DEFINE_OP(minimum, .doc = "Elementwise minimum; NaN wins.", .places = KEEL_EVERYWHERE,
          .params = OPERANDS(KEEL_SAVED), ELEMENTWISE(minimum, KEEL_COMPUTABLE, 0),
          .grad = minimum_grad);

NUMBER_KERNEL(scale_then_shift, 3, (U)a *(U)b + (U)c)
NUMBER_KERNEL(shift_then_scale, 3, ((U)a + (U)c) * (U)b)

static keel_status scale_infer(keel_frame *f) {
    for (size_t i = 1; i <= 2; i++) {
        double number = value_real(f->args[i]);
        if (!keel_dtype_in(f->dtype, KEEL_FLOATS) && number != floor(number)) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "%s is %g, which %s cannot hold",
                             f->op->params[i].name, number, keel_dtype_name(f->dtype));
        }
    }
    return infer_same(f);
}

static keel_status scale_kernel(keel_frame *f) {
    constant scale;
    constant bias;
    TRY(constant_init(f, &scale, f->args[1]));
    TRY(constant_init(f, &bias, f->args[2]));
    return elementwise_run(f,
                           f->args[3].integer ? &scale_then_shift_loops : &shift_then_scale_loops,
                           (const keel_layout *[]){f->in[0], &scale.layout, &bias.layout});
}

GRADIENT(scale, OP(g, multiply, g->grad, g->args[1]))
DEFINE_OP_AND_IN_PLACE(
    scale, .doc = "scale * x + bias, or scale * (x + bias).", .places = KEEL_EVERYWHERE,
    .flags = ELEMENTWISE_FLAGS, .dtypes = KEEL_NUMBERS,
    .params = KEEL_PARAMS(X_PARAM(0), {"scale", KEEL_PARAM_NUMBER, KEEL_DEFAULT_FLOAT(1.0)},
                          {"bias", KEEL_PARAM_NUMBER, KEEL_DEFAULT_FLOAT(0.0)},
                          {"bias_after_scale", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)},
                          {"act", KEEL_PARAM_FIXED, KEEL_DEFAULT_NONE}),
    .infer = scale_infer, .kernel = scale_kernel, .grad = scale_grad);

NUMBER_KERNEL(bound, 3, a<b ? b : a> c ? c : a)

static keel_status clip_infer(keel_frame *f) {
    keel_value low = f->args[1];
    keel_value high = f->args[2];
    double least = is_none(low) ? -INFINITY : value_real(low);
    double most = is_none(high) ? INFINITY : value_real(high);
    if (!(least <= most)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "min %g to max %g is not a range", least, most);
    }
    if (!keel_dtype_in(f->dtype, KEEL_FLOATS) &&
        (low.kind == KEEL_KIND_FLOAT || high.kind == KEEL_KIND_FLOAT)) {
        f->out.dtype = f->dtype = f->work = KEEL_FLOAT32;
    }
    /* A bound beyond the dtype's range is harmless only on the side where it is never reached. */
    element unused;
    if (least > 0) {
        TRY(element_set(f->cx, &unused, f->dtype, low));
    }
    if (most < 0) {
        TRY(element_set(f->cx, &unused, f->dtype, high));
    }
    return infer_same(f);
}

/* x stands in for a missing bound: it is never beyond itself. */
static keel_status clip_kernel(keel_frame *f) {
    constant bounds[2];
    const keel_layout *in[] = {f->in[0], f->in[0], f->in[0]};
    for (size_t i = 0; i < 2; i++) {
        if (!is_none(f->args[1 + i])) {
            TRY(constant_init(f, &bounds[i], f->args[1 + i]));
            in[1 + i] = &bounds[i].layout;
        }
    }
    return elementwise_run(f, &bound_loops, in);
}

static keel_tensor clip_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, input);
    return OP(g, where, OP(g, equal, x, OP(g, clip, x, g->args[1], g->args[2])), g->grad, 0);
}

DEFINE_OP_AND_IN_PLACE(clip, .doc = "Limits each element to [min, max].", .places = KEEL_EVERYWHERE,
                       .flags = ELEMENTWISE_FLAGS, .dtypes = KEEL_NUMBERS,
                       .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED),
                                             {"min", KEEL_PARAM_NUMBER, KEEL_DEFAULT_NONE},
                                             {"max", KEEL_PARAM_NUMBER, KEEL_DEFAULT_NONE}),
                       .infer = clip_infer, .kernel = clip_kernel, .grad = clip_grad);

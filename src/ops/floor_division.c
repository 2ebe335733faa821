/* Division that rounds down. C's rounds toward zero, and traps on the minimum over -1. An integer
 * division by zero is an error. */
#include "ops/elementwise.h"
#include "ops/fold.h"

#define ROUNDED_UP(rest, b) (((rest) != 0) & (((rest) < 0) != ((b) < 0)))

/* Floats go through doubles. A rounded quotient below 2^53 is right or one too far out, and the
 * fused product leaves an exact rest, which tells which. */
ALWAYS_INLINE double rest_after(double quotient, double a, double b) {
    return fma(-quotient, quotient == 0 ? 0 : fabs(b), fabs(a));
}

ALWAYS_INLINE double float_floor_divide(double a, double b) {
    double quotient = fabs(trunc(a / b));
    double rest = rest_after(quotient, a, b);
    double further = rest > 0 ? 1 : 0;
    double nearer = rest < 0 ? -1 : 0;
    double nan_if_infinite = b == 0 ? 0 : a * 0;
    return copysign(quotient + (copysign(1, a / b) < 0 ? further : nearer) + nan_if_infinite,
                    a / b);
}

SPLIT_KERNEL(floor_divide, 2, float_floor_divide(a, b),
             b == -1 ? (T)(0 - (U)a) : a / b - ROUNDED_UP(a % b, b))

/* fmod in a form that vectorises, or NaN if the quotient is too large for that. */
ALWAYS_INLINE double quick_fmod(double a, double b) {
    double quotient = fabs(trunc(a / b));
    double rest = rest_after(quotient < 0x1p52 ? quotient : NAN, a, b);
    return copysign(rest + (rest < 0 ? fabs(b) : 0), a);
}

ALWAYS_INLINE double with_sign_of(double b, double rest) {
    return ROUNDED_UP(rest, b) ? rest + b : rest;
}

FLOAT_KERNEL(quick_remainder, 2, with_sign_of(b, quick_fmod(a, b)))
SPLIT_KERNEL(any_remainder, 2, with_sign_of(b, fmod(a, b)),
             b == -1 ? 0 : a % b + (ROUNDED_UP(a % b, b) ? b : 0))

/* Does a stretch again if the quick loop left a NaN in it. */
static void float_remainders(void *out, const void *const *in, size_t count,
                             const void *constants) {
    enum { STRETCH = 256 };
    const keel_frame *f = constants;
    keel_isa isa = f->cx->isa;
    size_t size = keel_dtype_size(f->work);
    _Alignas(64) char results[STRETCH * sizeof(double)];
    for (size_t done = 0; done < count; done += STRETCH) {
        size_t run = count - done < STRETCH ? count - done : STRETCH;
        const void *operands[] = {(const char *)in[0] + done * size,
                                  (const char *)in[1] + done * size};
        element highest;
        quick_remainder_loops.by_dtype[f->work][isa](results, operands, run, NULL);
        fold_rows(isa, FOLD_MAXIMUM, f->work, &highest, results, 1, (int64_t)run);
        if (isnan(element_get(&highest, f->work).real)) {
            any_remainder_loops.by_dtype[f->work][isa](results, operands, run, NULL);
        }
        memcpy((char *)out + done * size, results, run * size);
    }
}

static keel_status remainder_kernel(keel_frame *f) {
    if (!keel_dtype_in(f->work, KEEL_FLOATS)) {
        return any_remainder_kernel(f);
    }
    loop_run(f->cx, &(loop){float_remainders, f, 8, 2, {f->work, f->work}, f->work}, &f->out,
             f->in);
    return KEEL_OK;
}

static keel_status infer_division(keel_frame *f) {
    TRY(infer_broadcast(f));
    const keel_layout *y = f->in[1];
    for (int64_t i = 0; keel_dtype_in(y->dtype, KEEL_INDICES) && i < y->count; i++) {
        if ((y->dtype == KEEL_INT32 ? ((int32_t *)y->data)[i] : ((int64_t *)y->data)[i]) == 0) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "integer division by zero, at element %" PRId64 " of y", i);
        }
    }
    return KEEL_OK;
}

#define DIVISION(name, x_flags, y_flags)                                                           \
    .places = KEEL_EVERYWHERE, .flags = ELEMENTWISE_FLAGS, .dtypes = KEEL_NUMBERS,                 \
    .params = KEEL_PARAMS(X_PARAM(KEEL_OR_NUMBER | (x_flags)),                                     \
                          Y_PARAM(KEEL_OR_NUMBER | KEEL_PACKED | (y_flags))),                      \
    .infer = infer_division, .kernel = name##_kernel

#define FLOOR_DIVIDE                                                                               \
    .doc = "Elementwise quotient, rounded down.", DIVISION(floor_divide, 0, KEEL_CONSTANT)

/* As in Paddle, only the in-place form has a history. */
DEFINE_OP(floor_divide, FLOOR_DIVIDE);
DEFINE_OP(floor_divide_, FLOOR_DIVIDE, .in_place = true, .grad = grad_zero);

GRADIENT(remainder, input == 0 ? g->grad
                               : OP(g, multiply, TEMP(g, neg, g->grad),
                                    TEMP(g, floor_divide, keel_saved(g, 0), keel_saved(g, 1))))
DEFINE_OP_AND_IN_PLACE(remainder, .doc = "Elementwise remainder, with the sign of y.",
                       DIVISION(remainder, KEEL_SAVED, KEEL_SAVED), .grad = remainder_grad);
DEFINE_OP_AND_IN_PLACE(mod, .doc = "The same as remainder.",
                       DIVISION(remainder, KEEL_SAVED, KEEL_SAVED), .grad = remainder_grad);

/* Comparisons, logic and selection. */
#include "ops/elementwise.h"

#define OPERANDS KEEL_PARAMS(X_PARAM(KEEL_OR_NUMBER), Y_PARAM(KEEL_OR_NUMBER))
#define OPERAND KEEL_PARAMS(X_PARAM(0))

static keel_status infer_truth(keel_frame *f) {
    f->out.dtype = KEEL_BOOL;
    return infer_broadcast(f);
}

/* These do not widen: a number is rounded to the tensor's dtype before it is compared. */
#define TRUTH(name, ...)                                                                           \
    .places = KEEL_EVERYWHERE, .flags = KEEL_ELEMENTWISE | KEEL_KEEPS_LOD,                         \
    .dtypes = KEEL_COMPUTABLE, .params = __VA_ARGS__, .infer = infer_truth,                        \
    .kernel = name##_kernel

static keel_status second_argument(keel_frame *f) { return keel_return(f, f->args[1]); }

static DEFINE_OP(become_, .flags = KEEL_RESHAPES, .in_place = true,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"other", KEEL_PARAM_TENSOR}),
                 .compose = second_argument);

/* As in Paddle, the in-place form of a test turns x into a bool tensor. */
static keel_status test_in_place(keel_frame *f, const keel_op *test) {
    keel_value truth = keel_call(f->cx, test, f->args, f->in_count, NULL);
    TRY(keel_check(truth));
    if (f->args[0].kind != KEEL_KIND_TENSOR ||
        !layout_same_shape(f->in[0], &tensor_of(f->cx, truth.tensor)->layout)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "x must be a tensor with the shape of the result");
    }
    return keel_return(f, f->in[0]->dtype == KEEL_BOOL ? OP(f, copy_, f->args[0], truth)
                                                       : OP(f, become_, f->args[0], truth));
}

#define TEST_IN_PLACE(name, ...)                                                                   \
    static keel_status name##_in_place(keel_frame *f) {                                            \
        return test_in_place(f, &keel_op_##name);                                                  \
    }                                                                                              \
    DEFINE_OP(name##_, .doc = "Replaces x with the result of " #name ".",                          \
              .places = KEEL_EVERYWHERE, .flags = KEEL_MUTATES, .dtypes = KEEL_COMPUTABLE,         \
              .params = __VA_ARGS__, .compose = name##_in_place)

#define TEST_KERNEL(name, inputs, for_floats, for_integers)                                        \
    FLOAT_LOOPS(name, uint8_t, inputs, for_floats)                                                 \
    INTEGER_LOOPS(name, uint8_t, inputs, for_integers)                                             \
    KERNEL(name, inputs, {FLOAT_ENTRIES(name), INTEGER_ENTRIES(name)}, .gives_bool = true)

#define COMPARISON(name, operator)                                                                 \
    TEST_KERNEL(name, 2, a operator b, a operator b)                                               \
    TEST_IN_PLACE(name, OPERANDS);                                                                 \
    DEFINE_OP(name, .doc = "Elementwise x " #operator" y.", TRUTH(name, OPERANDS))

COMPARISON(equal, ==);
COMPARISON(not_equal, !=);
COMPARISON(less_than, <);
COMPARISON(less_equal, <=);
COMPARISON(greater_than, >);
COMPARISON(greater_equal, >=);

TEST_KERNEL(isnan, 1, a != a, 0)
DEFINE_OP(isnan, .doc = "Whether each element is NaN.", TRUTH(isnan, OPERAND));

TEST_KERNEL(isinf, 1, fabs(a) == (T)INFINITY, 0)
DEFINE_OP(isinf, .doc = "Whether each element is infinite.", TRUTH(isinf, OPERAND));

TEST_KERNEL(isfinite, 1, fabs(a) < (T)INFINITY, 1)
DEFINE_OP(isfinite, .doc = "Whether each element is neither infinite nor NaN.",
          TRUTH(isfinite, OPERAND));

/* The loop casts its inputs to bool, so one expression serves every dtype. */
#define LOGIC(name, inputs, operands, expression, text)                                            \
    BOOL_LOOPS(name, T, inputs, expression)                                                        \
    static keel_status name##_kernel(keel_frame *f) {                                              \
        static const loops table = {inputs, {BOOL_ENTRIES(name)}};                                 \
        f->dtype = KEEL_BOOL;                                                                      \
        return elementwise_run(f, &table, f->in);                                                  \
    }                                                                                              \
    TEST_IN_PLACE(name, operands);                                                                 \
    DEFINE_OP(name, .doc = text, TRUTH(name, operands))

/* As in Paddle, no numbers: rounded to the other operand's dtype, a small one would be false. */
#define TWO_TENSORS KEEL_PARAMS(X_PARAM(0), Y_PARAM(0))

LOGIC(logical_and, 2, TWO_TENSORS, (a != 0) & (b != 0), "Whether both are nonzero.");
LOGIC(logical_or, 2, TWO_TENSORS, (a | b) != 0, "Whether either is nonzero.");
LOGIC(logical_xor, 2, TWO_TENSORS, (a != 0) != (b != 0), "Whether just one is nonzero.");
LOGIC(logical_not, 1, OPERAND, a == 0, "Whether each element is zero.");

#define BITWISE(name, inputs, operands, expression, logic, text)                                   \
    INTEGER_LOOPS(name, T, inputs, expression)                                                     \
    KERNEL(name, inputs, {INTEGER_ENTRIES(name), BOOL_ENTRIES(logic)})                             \
    DEFINE_OP_AND_IN_PLACE(name, .doc = text, .places = KEEL_EVERYWHERE, .params = operands,       \
                           ELEMENTWISE(name, KEEL_COMPUTABLE & ~KEEL_FLOATS, 0))

BITWISE(bitwise_and, 2, OPERANDS, a &b, logical_and, "The bits that both have.");
BITWISE(bitwise_or, 2, OPERANDS, a | b, logical_or, "The bits that either has.");
BITWISE(bitwise_xor, 2, OPERANDS, a ^ b, logical_xor, "The bits that just one has.");
BITWISE(bitwise_not, 1, OPERAND, ~a, logical_not, "Each bit flipped.");

enum { CLOSE_RTOL = 2, CLOSE_ATOL, CLOSE_EQUAL_NAN };

#define CLOSE_PARAMS                                                                               \
    KEEL_PARAMS(X_PARAM(0), Y_PARAM(0), {"rtol", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1e-5)},      \
                {"atol", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1e-8)},                              \
                {"equal_nan", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)})

#define CLOSE_FOR(isa)                                                                             \
    TARGET_##isa static void close_##isa(void *out, const void *const *in, size_t count,           \
                                         const void *constants) {                                  \
        const keel_value *args = constants;                                                        \
        const double *xs = in[0];                                                                  \
        const double *ys = in[1];                                                                  \
        double rtol = args[CLOSE_RTOL].real;                                                       \
        double atol = args[CLOSE_ATOL].real;                                                       \
        bool equal_nan = args[CLOSE_EQUAL_NAN].integer;                                            \
        VECTOR_LOOP                                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            double gap = fabs(xs[i] - ys[i]);                                                      \
            ((uint8_t *)out)[i] = (xs[i] == ys[i]) |                                               \
                                  ((gap < INFINITY) & (gap <= atol + rtol * fabs(ys[i]))) |        \
                                  (equal_nan & (xs[i] != xs[i]) & (ys[i] != ys[i]));               \
        }                                                                                          \
    }
FOR_EACH_ISA(CLOSE_FOR)

static keel_status isclose_kernel(keel_frame *f) {
    static const loop_function close[] = BY_ISA(close);
    loop_run(f->cx,
             &(loop){close[f->cx->isa], f->args, 4, 2, {KEEL_FLOAT64, KEEL_FLOAT64}, KEEL_BOOL},
             &f->out, f->in);
    return KEEL_OK;
}

DEFINE_OP(isclose, .doc = "Elementwise |x - y| <= atol + rtol * |y|.",
          TRUTH(isclose, CLOSE_PARAMS));

static keel_status allclose_compose(keel_frame *f) {
    return keel_return(
        f, OP(f, all, keel_call(f->cx, &keel_op_isclose, f->args, CLOSE_EQUAL_NAN + 1, NULL)));
}

DEFINE_OP(allclose, .doc = "Whether isclose holds everywhere.", .places = KEEL_EVERYWHERE,
          .dtypes = KEEL_COMPUTABLE, .params = CLOSE_PARAMS, .compose = allclose_compose);

static keel_status equal_all_compose(keel_frame *f) {
    return keel_return(f, layout_same_shape(f->in[0], f->in[1])
                              ? OP(f, all, OP(f, equal, f->args[0], f->args[1]))
                              : OP(f, zeros, keel_ints(NULL, 0), keel_type(KEEL_BOOL)));
}

DEFINE_OP(equal_all, .doc = "Whether the shapes and all elements are equal.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS(X_PARAM(0), Y_PARAM(0)), .compose = equal_all_compose);

/* Selection moves bits, so it needs one loop per size of element. */
#define SELECT_FOR(isa, name, type)                                                                \
    TARGET_##isa static void name##_##isa(void *out, const void *const *in, size_t count,          \
                                          const void *constants) {                                 \
        typedef type bits __attribute__((may_alias));                                              \
        const uint8_t *conditions = in[0];                                                         \
        const bits *xs = in[1];                                                                    \
        const bits *ys = in[2];                                                                    \
        (void)constants;                                                                           \
        VECTOR_LOOP                                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            type a = xs[i];                                                                        \
            type b = ys[i];                                                                        \
            ((bits *)out)[i] = conditions[i] != 0 ? a : b;                                         \
        }                                                                                          \
    }
FOR_EACH_ISA_WITH(SELECT_FOR, select_1, uint8_t)
FOR_EACH_ISA_WITH(SELECT_FOR, select_2, uint16_t)
FOR_EACH_ISA_WITH(SELECT_FOR, select_4, uint32_t)
FOR_EACH_ISA_WITH(SELECT_FOR, select_8, uint64_t)

static keel_status where_kernel(keel_frame *f) {
    static const loop_function by_size[][ISA_COUNT] = {BY_ISA(select_1), BY_ISA(select_2),
                                                       BY_ISA(select_4), BY_ISA(select_8)};
    loop_function select = by_size[__builtin_ctzll(keel_dtype_size(f->dtype))][f->cx->isa];
    loop_run(f->cx, &(loop){select, NULL, 1, 3, {KEEL_BOOL, f->dtype, f->dtype}, f->dtype}, &f->out,
             f->in);
    return KEEL_OK;
}

GRADIENT(where, input == 1 ? OP(g, where, keel_saved(g, 0), g->grad, 0)
                           : OP(g, where, keel_saved(g, 0), 0, g->grad))
DEFINE_OP(where, .doc = "x where the condition holds, else y.", .places = KEEL_EVERYWHERE,
          .flags = KEEL_ELEMENTWISE, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"condition", KEEL_PARAM_TENSOR, KEEL_SAVED, KEEL_ONLY(KEEL_BOOL)},
                                X_PARAM(KEEL_OR_NUMBER), Y_PARAM(KEEL_OR_NUMBER)),
          .infer = infer_broadcast, .kernel = where_kernel, .grad = where_grad);

static keel_status where_in_place(keel_frame *f) {
    keel_tensor chosen = OP(f, where, f->args[0], f->args[1], f->args[2]);
    return keel_return(f, OP(f, assign, chosen, f->args[1]));
}

DEFINE_OP(where_, .doc = "Overwrites x with y where the condition does not hold.",
          .places = KEEL_EVERYWHERE, .flags = KEEL_MUTATES, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"condition", KEEL_PARAM_TENSOR, .dtypes = KEEL_ONLY(KEEL_BOOL)},
                                X_PARAM(0), Y_PARAM(0)),
          .compose = where_in_place);

static keel_status masked_fill_compose(keel_frame *f) {
    keel_value dtype = keel_type(f->in[0]->dtype);
    keel_tensor value = value_is_number(f->args[2])
                            ? OP(f, full, keel_ints(NULL, 0), f->args[2], dtype)
                            : OP(f, astype, f->args[2], dtype);
    return keel_return(f, OP(f, where, f->args[1], value, f->args[0]));
}

DEFINE_OP_AND_IN_PLACE(masked_fill, .doc = "value where the mask holds, else x.",
                       .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,
                       .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                             {"mask", KEEL_PARAM_TENSOR,
                                              .dtypes = KEEL_ONLY(KEEL_BOOL)},
                                             {"value", KEEL_PARAM_OPERAND, KEEL_OR_NUMBER}),
                       .compose = masked_fill_compose);

/* Mathematical functions of one element. */
#include "ops/elementwise.h"

/* A function that keeps the dtype, and one that turns integers into float32. `keeps` says what the
 * gradient rule reads: nothing, the input or the output. */
#define KEEPS_NOTHING 0, 0
#define KEEPS_INPUT KEEL_SAVED, 0
#define KEEPS_OUTPUT 0, KEEL_SAVES_OUTPUT
#define FUNCTION(name, dtypes, flags, of_param, of_op)                                             \
    .places = KEEL_EVERYWHERE, .params = KEEL_PARAMS(X_PARAM(of_param)),                           \
    ELEMENTWISE(name, dtypes, (flags) | (of_op))
#define OF_NUMBERS(name, keeps) FUNCTION(name, KEEL_NUMBERS, 0, keeps)
#define OF_FLOATS(name, keeps)                                                                     \
    FUNCTION(name, KEEL_FLOATS, KEEL_INTS_TO_FLOAT, keeps), .grad = name##_grad

#define MATH_KERNEL(name, function)                                                                \
    static keel_status name##_kernel(keel_frame *f) {                                              \
        return elementwise_through(f, NULL, function, NULL);                                       \
    }

#define INPUT keel_saved(g, 0)
#define OUTPUT keel_saved_output(g)
#define TIMES(slope) OP(g, multiply, g->grad, slope)
#define OVER(run) OP(g, divide, g->grad, run)

NUMBER_KERNEL(neg, 1, -(U)a)
GRADIENT(neg, OP(g, neg, g->grad))
DEFINE_OP_AND_IN_PLACE(neg, .doc = "Elementwise -x.", OF_NUMBERS(neg, KEEPS_NOTHING),
                       .grad = neg_grad);

SPLIT_KERNEL(abs, 1, fabs(a), a < 0 ? -(U)a : (U)a)
GRADIENT(abs, TIMES(TEMP(g, sign, INPUT)))
DEFINE_OP_AND_IN_PLACE(abs, .doc = "Absolute value.", OF_NUMBERS(abs, KEEPS_INPUT),
                       .grad = abs_grad);

NUMBER_KERNEL(sign, 1, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)
DEFINE_OP(sign, .doc = "-1, 0 or 1; NaN stays NaN.", OF_NUMBERS(sign, KEEPS_NOTHING),
          .grad = grad_zero);

NUMBER_KERNEL(square, 1, (U)a *(U)a)
GRADIENT(square, TIMES(TEMP(g, multiply, INPUT, 2)))
DEFINE_OP_AND_IN_PLACE(square, .doc = "Elementwise x * x.", OF_NUMBERS(square, KEEPS_INPUT),
                       .grad = square_grad);

SPLIT_KERNEL(floor, 1, floor(a), a)
DEFINE_OP_AND_IN_PLACE(floor, .doc = "Rounds down.", OF_NUMBERS(floor, KEEPS_NOTHING),
                       .grad = grad_zero);

SPLIT_KERNEL(ceil, 1, ceil(a), a)
DEFINE_OP_AND_IN_PLACE(ceil, .doc = "Rounds up.", OF_NUMBERS(ceil, KEEPS_NOTHING),
                       .grad = grad_zero);

SPLIT_KERNEL(round, 1, nearbyint(a), a)
DEFINE_OP_AND_IN_PLACE(round, .doc = "Rounds to the nearest integer, ties to even.",
                       .places = KEEL_EVERYWHERE,
                       .params = KEEL_PARAMS(X_PARAM(0),
                                             {"decimals", KEEL_PARAM_FIXED, KEEL_DEFAULT_INT(0)}),
                       ELEMENTWISE(round, KEEL_NUMBERS, 0), .grad = grad_zero);

SPLIT_KERNEL(trunc, 1, trunc(a), a)
DEFINE_OP_AND_IN_PLACE(trunc, .doc = "Rounds toward zero.", .places = KEEL_EVERYWHERE,
                       .params = KEEL_PARAMS({"input", KEEL_PARAM_OPERAND}),
                       ELEMENTWISE(trunc, KEEL_NUMBERS, 0), .grad = grad_zero);

FLOAT_KERNEL(reciprocal, 1, 1 / a)
GRADIENT(reciprocal, TIMES(TEMP(g, neg, TEMP(g, square, OUTPUT))))
DEFINE_OP_AND_IN_PLACE(reciprocal, .doc = "Elementwise 1 / x.",
                       OF_FLOATS(reciprocal, KEEPS_OUTPUT));

FLOAT_KERNEL(sqrt, 1, sqrt(a))
GRADIENT(sqrt, OVER(TEMP(g, multiply, OUTPUT, 2)))
DEFINE_OP_AND_IN_PLACE(sqrt, .doc = "Square root.", OF_FLOATS(sqrt, KEEPS_OUTPUT));

FLOAT_KERNEL(rsqrt, 1, 1 / sqrt(a))
GRADIENT(rsqrt, TIMES(TEMP(g, multiply, TEMP(g, pow, OUTPUT, 3), -0.5)))
DEFINE_OP_AND_IN_PLACE(rsqrt, .doc = "One over the square root.", OF_FLOATS(rsqrt, KEEPS_OUTPUT));

MATH_KERNEL(exp, MATH_EXP)
GRADIENT(exp, TIMES(OUTPUT))
DEFINE_OP_AND_IN_PLACE(exp, .doc = "e to the power x.", OF_FLOATS(exp, KEEPS_OUTPUT));

MATH_KERNEL(expm1, MATH_EXPM1)
GRADIENT(expm1, TIMES(TEMP(g, add, OUTPUT, 1)))
DEFINE_OP_AND_IN_PLACE(expm1, .doc = "exp(x) - 1, accurate near 0.",
                       OF_FLOATS(expm1, KEEPS_OUTPUT));

MATH_KERNEL(log, MATH_LOG)
GRADIENT(log, OVER(INPUT))
DEFINE_OP_AND_IN_PLACE(log, .doc = "Natural logarithm.", OF_FLOATS(log, KEEPS_INPUT));

MATH_KERNEL(log2, MATH_LOG2)
GRADIENT(log2, OVER(TEMP(g, multiply, INPUT, M_LN2)))
DEFINE_OP_AND_IN_PLACE(log2, .doc = "Logarithm to base 2.", OF_FLOATS(log2, KEEPS_INPUT));

MATH_KERNEL(log1p, MATH_LOG1P)
GRADIENT(log1p, OVER(TEMP(g, add, INPUT, 1)))
DEFINE_OP_AND_IN_PLACE(log1p, .doc = "log(1 + x), accurate near 0.", OF_FLOATS(log1p, KEEPS_INPUT));

MATH_KERNEL(sin, MATH_SIN)
GRADIENT(sin, TIMES(TEMP(g, cos, INPUT)))
DEFINE_OP_AND_IN_PLACE(sin, .doc = "Sine, of radians.", OF_FLOATS(sin, KEEPS_INPUT));

MATH_KERNEL(cos, MATH_COS)
GRADIENT(cos, TIMES(TEMP(g, neg, TEMP(g, sin, INPUT))))
DEFINE_OP_AND_IN_PLACE(cos, .doc = "Cosine, of radians.", OF_FLOATS(cos, KEEPS_INPUT));

MATH_KERNEL(erf, MATH_ERF)
GRADIENT(erf,
         TIMES(TEMP(g, multiply, TEMP(g, exp, TEMP(g, neg, TEMP(g, square, INPUT))), M_2_SQRTPI)))
DEFINE_OP_AND_IN_PLACE(erf, .doc = "The error function.", OF_FLOATS(erf, KEEPS_INPUT));

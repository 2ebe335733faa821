/* Activation functions. Their backward passes are ops of their own, so that each is one pass over
 * memory: x is the gradient coming in, and y is what the forward pass kept. */
#include "ops/elementwise.h"

#define BACKWARD(name, y_flags)                                                                    \
    static DEFINE_OP(name,                                                                         \
                     .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED), Y_PARAM(KEEL_SAVED | (y_flags))),  \
                     ELEMENTWISE(name, KEEL_FLOATS, 0), .grad = name##_grad)

/* The gradient of such an op, given the derivative of its slope with respect to y. */
#define BACKWARD_GRADIENT(name, curvature)                                                         \
    static const keel_op keel_op_##name;                                                           \
    static keel_tensor name##_grad(keel_gradient *g, size_t input) {                               \
        keel_tensor y = keel_saved(g, 1);                                                          \
        return input == 0                                                                          \
                   ? OP(g, name, g->grad, y)                                                       \
                   : OP(g, multiply, OP(g, multiply, g->grad, keel_saved(g, 0)), curvature);       \
    }

FLOAT_KERNEL(relu_backward, 2, b > 0 ? a : 0)
BACKWARD_GRADIENT(relu_backward, 0)
BACKWARD(relu_backward, KEEL_CONSTANT);

NUMBER_KERNEL(relu, 1, a <= 0 ? 0 : a)
GRADIENT(relu, OP(g, relu_backward, g->grad, keel_saved_output(g)))
DEFINE_OP_AND_IN_PLACE(relu, .doc = "max(x, 0); NaN stays NaN.", .places = KEEL_AT_FUNCTIONAL,
                       .params = KEEL_PARAMS(X_PARAM(0)),
                       ELEMENTWISE(relu, KEEL_NUMBERS, KEEL_SAVES_OUTPUT), .grad = relu_grad);

FLOAT_KERNEL(leak, 2, a > 0 ? a : a * b)

static keel_status leaky_relu_kernel(keel_frame *f) {
    constant slope;
    TRY(constant_init(f, &slope, f->args[1]));
    return elementwise_run(f, &leak_loops, (const keel_layout *[]){f->in[0], &slope.layout});
}

GRADIENT(leaky_relu, OP(g, where, OP(g, greater_equal, keel_saved(g, 0), 0), g->grad,
                        TEMP(g, multiply, g->grad, g->args[1])))
DEFINE_OP_AND_IN_PLACE(leaky_relu, .doc = "x where it is positive, else negative_slope * x.",
                       .places = KEEL_AT_FUNCTIONAL,
                       .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED),
                                             {"negative_slope", KEEL_PARAM_FLOAT,
                                              KEEL_DEFAULT_FLOAT(0.01)}),
                       ELEMENTWISE(leaky_relu, KEEL_FLOATS, 0), .grad = leaky_relu_grad);

FLOAT_KERNEL(tanh_backward, 2, a * (1 - b * b))
BACKWARD_GRADIENT(tanh_backward, OP(g, multiply, y, -2))
BACKWARD(tanh_backward, 0);

static keel_status tanh_kernel(keel_frame *f) {
    return elementwise_through(f, NULL, MATH_TANH, NULL);
}

GRADIENT(tanh, OP(g, tanh_backward, g->grad, keel_saved_output(g)))
DEFINE_OP_AND_IN_PLACE(tanh, .doc = "Hyperbolic tangent.",
                       .places = KEEL_EVERYWHERE | KEEL_AT_FUNCTIONAL,
                       .params = KEEL_PARAMS(X_PARAM(0)),
                       ELEMENTWISE(tanh, KEEL_FLOATS, KEEL_INTS_TO_FLOAT | KEEL_SAVES_OUTPUT),
                       .grad = tanh_grad);

FLOAT_KERNEL(sigmoid_backward, 2, a *(b * (1 - b)))
BACKWARD_GRADIENT(sigmoid_backward, OP(g, scale, y, -2, 1))
BACKWARD(sigmoid_backward, 0);

THROUGH_KERNEL(sigmoid, -a, MATH_EXP, 1 / (1 + b))
GRADIENT(sigmoid, OP(g, sigmoid_backward, g->grad, keel_saved_output(g)))
DEFINE_OP_AND_IN_PLACE(sigmoid, .doc = "1 / (1 + exp(-x)).",
                       .places = KEEL_EVERYWHERE | KEEL_AT_FUNCTIONAL,
                       .params = KEEL_PARAMS(X_PARAM(0)),
                       ELEMENTWISE(sigmoid, KEEL_FLOATS, KEEL_INTS_TO_FLOAT | KEEL_SAVES_OUTPUT),
                       .grad = sigmoid_grad);

THROUGH_KERNEL(silu, -a, MATH_EXP, a / (1 + b))

static keel_tensor silu_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, input);
    keel_tensor gate = OP(g, sigmoid, x);
    return OP(g, multiply, g->grad, TEMP(g, add, gate, TEMP(g, sigmoid_backward, x, gate)));
}

DEFINE_OP(silu, .doc = "x * sigmoid(x).", .places = KEEL_AT_FUNCTIONAL,
          .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED),
                                {"inplace", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(false)}),
          ELEMENTWISE(silu, KEEL_FLOATS, 0), .grad = silu_grad);

/* gelu(x) is x times the normal distribution's integral, or the integral's tanh approximation. */
#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)
#define GELU_CUBIC 0.044715

THROUGH_KERNEL(exact_gelu, a *(T)M_SQRT1_2, MATH_ERF, a / 2 * (1 + b))
THROUGH_KERNEL(tanh_gelu, (T)SQRT_2_OVER_PI *(a + (T)GELU_CUBIC * a * a * a), MATH_TANH,
               a / 2 * (1 + b))

static bool is_approximate(keel_value option) {
    return option.kind == KEEL_KIND_BOOL ? option.integer != 0 : keel_is(option, "tanh");
}

static keel_status gelu_kernel(keel_frame *f) {
    return is_approximate(f->args[1]) ? tanh_gelu_kernel(f) : exact_gelu_kernel(f);
}

/* With gelu(x) = x * (1 + s(x)) / 2, the slope is (1 + s + x * s') / 2. These give s + x * s'. */

static keel_tensor exact_gelu_rise(keel_gradient *g, keel_tensor x) {
    keel_tensor bell = TEMP(g, exp, TEMP(g, scale, TEMP(g, square, x), -0.5, log(SQRT_2_OVER_PI)));
    return TEMP(g, add, TEMP(g, multiply, x, bell), TEMP(g, erf, TEMP(g, multiply, x, M_SQRT1_2)));
}

/* sqrt(2 / pi) * (x + weight * x^3). */
static keel_tensor gelu_cubic(keel_gradient *g, keel_tensor x, double weight) {
    return TEMP(g, multiply, x,
                TEMP(g, scale, TEMP(g, square, x), SQRT_2_OVER_PI * weight, SQRT_2_OVER_PI));
}

static keel_tensor tanh_gelu_rise(keel_gradient *g, keel_tensor x) {
    keel_tensor s = OP(g, tanh, gelu_cubic(g, x, GELU_CUBIC));
    return TEMP(g, add, s, TEMP(g, tanh_backward, gelu_cubic(g, x, 3 * GELU_CUBIC), s));
}

static keel_tensor gelu_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, input);
    keel_tensor rise = is_approximate(g->args[1]) ? tanh_gelu_rise(g, x) : exact_gelu_rise(g, x);
    return OP(g, multiply, g->grad, TEMP(g, scale, rise, 0.5, 0.5));
}

DEFINE_OP(gelu, .doc = "The Gaussian error linear unit.", .places = KEEL_AT_FUNCTIONAL,
          .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED),
                                {"approximate", KEEL_PARAM_BOOL, .choices = "tanh|none",
                                 KEEL_DEFAULT_BOOL(false)}),
          ELEMENTWISE(gelu, KEEL_FLOATS, 0), .grad = gelu_grad);

/* An op from outside the tree, with a deliberate fault: its gradient rule forgets the factor. The
 * audit links this file with fuzz_ops and expects the fault to be found. See docs/adding-an-op.md.
 */
#include <keel/keel.h>

static keel_status cube_infer(keel_frame *f) {
    f->out.rank = f->in[0]->rank;
    memcpy(f->out.shape, f->in[0]->shape, (size_t)f->out.rank * sizeof(int64_t));
    return KEEL_OK;
}

static keel_status cube_kernel(keel_frame *f) {
    const double *x = f->in[0]->data;
    double *out = f->out.data;
    for (int64_t i = 0; i < f->out.count; i++) {
        out[i] = f->args[1].real * x[i] * x[i] * x[i];
    }
    return KEEL_OK;
}

static keel_tensor cube_grad(keel_gradient *g, size_t input) {
    double slope = 3; /* should be 3 * g->args[1].real */
    keel_tensor square = keel_square(g->cx, keel_saved(g, input));
    return keel_multiply(g->cx, g->grad, KEEL_OP(g->cx, scale, square, slope));
}

static const keel_op cube = {
    .name = "cube",
    .doc = "factor * x ** 3, elementwise.",
    .places = KEEL_AT_TOP | KEEL_AS_METHOD,
    .dtypes = KEEL_ONLY(KEEL_FLOAT64),
    .params = KEEL_PARAMS({"x", KEEL_PARAM_OPERAND, KEEL_PACKED | KEEL_SAVED},
                          {"factor", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1)}),
    .infer = cube_infer,
    .kernel = cube_kernel,
    .grad = cube_grad,
};

/* The harness calls this for each context that it makes. */
keel_status fuzz_register_ops(keel_context *cx) { return keel_op_register(cx, &cube, NULL); }

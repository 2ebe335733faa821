/* Rules that many ops share. */
#include "ops/op.h"

void set_out_shape(keel_frame *f, const keel_layout *like) {
    f->out.rank = like->rank;
    for (int axis = 0; axis < like->rank; axis++) {
        f->out.shape[axis] = like->shape[axis];
    }
}

keel_status infer_same(keel_frame *f) {
    set_out_shape(f, f->in[0]);
    return KEEL_OK;
}

keel_status infer_broadcast(keel_frame *f) {
    set_out_shape(f, f->in[0]);
    for (size_t i = 1; i < f->in_count; i++) {
        if (f->in[i] != NULL && f->in[i]->rank > 0 && !layout_same_shape(&f->out, f->in[i])) {
            TRY(layout_broadcast(f->cx, &f->out, f->in[i]));
        }
    }
    return KEEL_OK;
}

keel_status kernel_copy(keel_frame *f) {
    loop_copy(f->cx, &f->out, f->in[0]);
    return KEEL_OK;
}

keel_tensor grad_identity(keel_gradient *g, size_t input) {
    (void)input;
    return g->grad;
}

keel_tensor grad_zero(keel_gradient *g, size_t input) {
    (void)input;
    return OP(g, zeros_like, g->grad);
}

keel_tensor grad_of_view(keel_gradient *g, size_t input) {
    keel_value args[KEEL_MAX_PARAMS];
    size_t count = 0;
    for (; g->op->params[count].name != NULL; count++) {
        args[count] = g->args[count];
    }
    /* Adding to the total keeps the cost of many small slices of one tensor linear. */
    args[0] = g->total.bits != 0
                  ? keel_tensor_value(g->total)
                  : CALL(g, zeros, keel_input_shape(g, input), CALL(g, tensor_dtype, g->grad));
    keel_tensor written = OP(g, add_, keel_call(g->cx, g->op, args, count, NULL), g->grad);
    return keel_check(written) == KEEL_OK ? args[0].tensor : written;
}

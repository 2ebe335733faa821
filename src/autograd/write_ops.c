/* Three views that writes.c records for the sake of their gradient rules. Each takes a family's
 * whole tensor and, in a contiguous one's terms, the shape, strides and offset of a member. */
#include "autograd/node.h"

#include <keel/ops.h>

#define MEMBER_PARAMS                                                                              \
    {"shape", KEEL_PARAM_SHAPE}, {"strides", KEEL_PARAM_SHAPE}, { "offset", KEEL_PARAM_INT }

static keel_status member_view(keel_frame *f) {
    f->out.rank = (int)f->args[1].count;
    for (int axis = 0; axis < f->out.rank; axis++) {
        f->out.shape[axis] = f->args[1].ints[axis];
        f->out.strides[axis] = f->args[2].ints[axis];
    }
    f->offset = f->args[3].integer;
    return KEEL_OK;
}

static keel_tensor member_of(keel_context *cx, keel_tensor whole, const keel_value *place) {
    return keel_call(cx, &graph_member_op, KEEL_VALUES(whole, place[0], place[1], place[2]), NULL)
        .tensor;
}

/* Returns `whole`, or the failure of `write`. */
static keel_tensor after(keel_tensor write, keel_tensor whole) {
    return keel_check(write) == KEEL_OK ? whole : write;
}

/* Views repeat an element only through a zero stride, so those axes are summed first. */
static keel_tensor member_grad(keel_gradient *g, size_t input) {
    keel_context *cx = g->cx;
    int64_t shape[KEEL_MAX_RANK];
    keel_tensor grad = g->grad;
    for (size_t axis = 0; axis < g->args[1].count; axis++) {
        shape[axis] = g->args[1].ints[axis];
        if (g->args[2].ints[axis] == 0 && shape[axis] > 1) {
            shape[axis] = 1;
            grad = KEEL_OP(cx, sum, grad, (int64_t)axis, keel_none(), true);
        }
    }
    keel_value place[] = {keel_ints(shape, g->args[1].count), g->args[2], g->args[3]};
    keel_tensor whole =
        KEEL_OP(cx, zeros, keel_input_shape(g, input), keel_type(g->node->output.dtype));
    return after(keel_copy_(cx, member_of(cx, whole, place), grad), whole);
}

const keel_op graph_member_op = {
    "view",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}, MEMBER_PARAMS),
    .view = member_view,
    .grad = member_grad,
};

static keel_status same_view(keel_frame *f) {
    (void)f;
    return KEEL_OK;
}

/* A gradient that nothing else will read is cleared in place, so that many small writes into one
 * tensor cost no more than their own elements. */
static keel_tensor overwrite_grad(keel_gradient *g, size_t input) {
    keel_context *cx = g->cx;
    const keel_value *place = &g->args[2];
    if (input == 1) {
        return g->shared.bits != 0 ? g->shared : member_of(cx, keel_contiguous(cx, g->grad), place);
    }
    keel_tensor whole = g->grad;
    if (!cx->recording && !g->node->wanted && tensor_is_exclusive(tensor_of(cx, whole))) {
        g->shared = keel_clone(cx, member_of(cx, whole, place));
        whole = after(g->shared, whole);
    } else {
        whole = keel_clone(cx, whole);
    }
    return after(keel_zero_(cx, member_of(cx, whole, place)), whole);
}

const keel_op graph_overwrite_op = {
    "write through a view",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}, {"part", KEEL_PARAM_TENSOR}, MEMBER_PARAMS),
    .view = same_view,
    .grad = overwrite_grad,
};

static keel_tensor falsified_grad(keel_gradient *g, size_t input) {
    (void)input;
    return keel_failed(keel_fail(g->cx, KEEL_ERROR_RUNTIME,
                                 "a tensor in the graph was overwritten through an alias that does "
                                 "not share its history, such as a detached one"))
        .tensor;
}

const keel_op graph_falsified_op = {
    "write through an alias",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}),
    .view = same_view,
    .grad = falsified_grad,
};

/* Joining tensors along an axis. */
#include "ops/shape.h"

/* Checks that the tensors have one shape, but for `free_axis`, which may be -1. */
static keel_status check_alike(keel_frame *f, int64_t free_axis) {
    const keel_layout *first = f->in[0];
    for (size_t i = 1; i < f->in_count; i++) {
        bool alike = f->in[i]->rank == first->rank;
        for (int axis = 0; alike && axis < first->rank; axis++) {
            alike = axis == free_axis || f->in[i]->shape[axis] == first->shape[axis];
        }
        if (!alike) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "tensor %zu has shape %s, which does not match the first one's %s", i,
                             SHAPE_TEXT(f->in[i]), SHAPE_TEXT(first));
        }
    }
    return KEEL_OK;
}

static keel_status concat_infer(keel_frame *f) {
    int64_t axis = f->args[1].integer;
    TRY(axis_require(f->cx, &axis, f->in[0]->rank));
    TRY(check_alike(f, axis));
    set_out_shape(f, f->in[0]);
    for (size_t i = 1; i < f->in_count; i++) {
        if (!checked_add(f->out.shape[axis], f->in[i]->shape[axis], &f->out.shape[axis])) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "axis %" PRId64 " would be too long", axis);
        }
    }
    return KEEL_OK;
}

static keel_status stack_infer(keel_frame *f) {
    TRY(check_alike(f, -1));
    f->out = *f->in[0];
    return layout_insert_axis(f->cx, &f->out, f->args[1].integer, (int64_t)f->in_count);
}

/* Under either op, each row of the result, from the axis on, is a row of each tensor in turn. */
static keel_status join_kernel(keel_frame *f) {
    int64_t axis = f->args[1].integer;
    int64_t rows = layout_split(&f->out, axis).outer;
    char *next = f->out.data;
    for (size_t i = 0; i < f->in_count; i++) {
        const keel_layout *piece = f->in[i];
        keel_layout place;
        TRY(layout_init(f->cx, &place, f->dtype, piece->rank, piece->shape));
        memcpy(place.strides, f->out.strides, (size_t)axis * sizeof place.strides[0]);
        place.data = next;
        layout_refresh(&place);
        loop_copy(f->cx, &place, piece);
        next += (size_t)(piece->count / rows) * keel_dtype_size(f->dtype);
    }
    return KEEL_OK;
}

static keel_tensor concat_grad(keel_gradient *g, size_t input) {
    int64_t axis = g->args[1].integer;
    int64_t *passed = &g->scratch[0];
    int64_t *start = &g->scratch[1];
    for (; *passed < (int64_t)input; ++*passed) {
        *start += keel_input_shape(g, (size_t)*passed).ints[axis];
    }
    return narrow(g->cx, g->grad, axis, *start, keel_input_shape(g, input).ints[axis]);
}

DEFINE_OP(concat, .doc = "Joins tensors along one of their axes.",
          .places = KEEL_AT_TOP | KEEL_AT_TENSOR,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSORS},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)}),
          .empty = KEEL_EMPTY_KERNEL, .infer = concat_infer, .kernel = join_kernel,
          .grad = concat_grad);

static keel_tensor stack_grad(keel_gradient *g, size_t input) {
    range position = range_at((int64_t)input);
    return window(g->cx, g->grad, g->args[1].integer, &position, 1);
}

DEFINE_OP(stack, .doc = "Joins tensors of one shape along a new axis.",
          .places = KEEL_AT_TOP | KEEL_AT_TENSOR,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSORS},
                                {"axis", KEEL_PARAM_NEW_AXIS, KEEL_DEFAULT_INT(0)}),
          .infer = stack_infer, .kernel = join_kernel, .grad = stack_grad);

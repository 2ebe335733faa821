/* Views that keep some of the elements, and the ops that cut a tensor into pieces. */
#include "ops/shape.h"

range range_of_slice(int64_t extent, int64_t start, int64_t stop, int64_t step) {
    int64_t lowest = step > 0 ? 0 : -1;
    start = max_i64(lowest, min_i64(start < 0 ? start + extent : start, extent + lowest));
    stop = max_i64(lowest, min_i64(stop < 0 ? stop + extent : stop, extent + lowest));
    if (step > 0 ? start >= stop : start <= stop) {
        return (range){0, 0, 1};
    }
    int64_t count = (stop - start + (step > 0 ? -1 : 1)) / step + 1;
    /* A step that is never taken may be too large to multiply by a stride. */
    return (range){start, count, count > 1 ? step : 1};
}

void layout_narrow(keel_layout *layout, int64_t axis, range positions) {
    layout->shape[axis] = positions.count;
    if (layout->count > 0 && positions.count > 0) {
        int64_t size = (int64_t)keel_dtype_size(layout->dtype);
        layout->data = (char *)layout->data + positions.start * layout->strides[axis] * size;
        layout->strides[axis] *= positions.step;
    }
    layout_refresh(layout);
}

/* Applies a range to axis `from` of a view's input, which becomes axis `to` of the view. */
static void cut_view(keel_frame *f, int64_t from, int64_t to, range positions) {
    int64_t stride = f->in[0]->count > 0 && positions.count > 0 ? f->in[0]->strides[from] : 0;
    f->offset += positions.start * stride;
    if (positions.step != 0) {
        f->out.shape[to] = positions.count;
        f->out.strides[to] = stride * positions.step;
    }
}

static keel_status window_view(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value numbers = f->args[2];
    int64_t from = f->args[1].integer;
    size_t next = 0;
    f->out.rank = (int)from;
    while (next < numbers.count || from < x->rank) {
        range positions;
        if (next < numbers.count) {
            memcpy(&positions, &numbers.ints[next], sizeof positions);
            next += 3;
        } else {
            positions = (range){0, x->shape[from], 1};
        }
        bool new_axis = positions.count == 0 && positions.step == 0;
        if (new_axis || positions.step != 0) {
            TRY(layout_insert_axis(f->cx, &f->out, f->out.rank, 1));
        }
        if (!new_axis) {
            cut_view(f, from++, f->out.rank - 1, positions);
        }
    }
    return KEEL_OK;
}

static DEFINE_OP(window,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"axis", KEEL_PARAM_INT},
                                       {"ranges", KEEL_PARAM_INTS}),
                 .view = window_view, .grad = grad_of_view);

keel_tensor window(keel_context *cx, keel_tensor x, int64_t axis, const range *ranges,
                   size_t count) {
    static_assert(sizeof(range) == 3 * sizeof(int64_t), "ranges are passed as integers");
    return KEEL_OP(cx, window, x, axis, keel_ints((const int64_t *)ranges, 3 * count));
}

/* Of both slice and strided_slice; `steps` is NULL for ones. */
static keel_status cut_axes(keel_frame *f, const keel_value *steps) {
    keel_value axes = f->args[1];
    keel_value starts = f->args[2];
    keel_value ends = f->args[3];
    if (starts.count != axes.count || ends.count != axes.count ||
        (steps != NULL && steps->count != axes.count)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "each list must have one entry for each of the axes %s",
                         INTS_TEXT(axes.ints, axes.count));
    }
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        int64_t step = steps != NULL ? steps->ints[i] : 1;
        TRY(axis_require(f->cx, &axis, f->in[0]->rank));
        if (step == 0) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "the stride on axis %" PRId64 " is 0", axis);
        }
        cut_view(f, axis, axis,
                 range_of_slice(f->in[0]->shape[axis], starts.ints[i], ends.ints[i], step));
    }
    return KEEL_OK;
}

static keel_status slice_view(keel_frame *f) { return cut_axes(f, NULL); }

DEFINE_OP(slice, .doc = "A view of starts[i]:ends[i] along each of the axes.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_TENSOR}, {"axes", KEEL_PARAM_AXES},
                                {"starts", KEEL_PARAM_INTS}, {"ends", KEEL_PARAM_INTS}),
          .view = slice_view, .grad = grad_of_view);

static keel_status strided_slice_view(keel_frame *f) { return cut_axes(f, &f->args[4]); }

DEFINE_OP(strided_slice, .doc = "A view of starts[i]:ends[i]:strides[i] along each of the axes.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"axes", KEEL_PARAM_AXES},
                                {"starts", KEEL_PARAM_INTS}, {"ends", KEEL_PARAM_INTS},
                                {"strides", KEEL_PARAM_INTS}),
          .view = strided_slice_view, .grad = grad_of_view);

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

/* Room for the pieces of the first argument along the axis. An empty tensor can have any number. */
static keel_status start_pieces(keel_frame *f, int64_t count, keel_value **pieces) {
    if (count >= KEEL_MAX_ENTRIES) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "%" PRId64 " pieces are too many for a list",
                         count);
    }
    *pieces = keel_scratch(f->cx, (size_t)count, sizeof **pieces);
    return *pieces != NULL ? KEEL_OK : KEEL_ERROR_MEMORY;
}

static keel_status return_pieces(keel_frame *f, const keel_value *pieces, int64_t count) {
    return keel_return(f, keel_retain(f->cx, keel_items(KEEL_KIND_LIST, pieces, (size_t)count)));
}

static keel_status unbind(keel_frame *f) {
    int64_t axis = f->args[1].integer;
    TRY(axis_require(f->cx, &axis, f->in[0]->rank));
    int64_t count = f->in[0]->shape[axis];
    keel_value *pieces = NULL;
    TRY(start_pieces(f, count, &pieces));
    for (int64_t i = 0; i < count; i++) {
        range position = range_at(i);
        pieces[i] = keel_tensor_value(window(f->cx, f->args[0].tensor, axis, &position, 1));
        TRY(keel_check(pieces[i]));
    }
    return return_pieces(f, pieces, count);
}

DEFINE_OP(unbind, .doc = "A list with a view of each position along an axis.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_TENSOR},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)}),
          .compose = unbind);

/* Cuts the first argument into pieces of `sizes`, or if that is NULL of `rest` each. A size of -1
 * stands for `rest` too. */
static keel_status cut_pieces(keel_frame *f, int64_t count, const int64_t *sizes, int64_t rest) {
    keel_value *pieces = NULL;
    TRY(start_pieces(f, count, &pieces));
    for (int64_t i = 0, start = 0; i < count; i++) {
        int64_t size = sizes == NULL || sizes[i] == -1 ? rest : sizes[i];
        pieces[i] =
            CALL(f, clone, narrow(f->cx, f->args[0].tensor, f->args[2].integer, start, size));
        TRY(keel_check(pieces[i]));
        start += size;
    }
    return return_pieces(f, pieces, count);
}

static keel_status chunk(keel_frame *f) {
    TRY(axis_require(f->cx, &f->args[2].integer, f->in[0]->rank));
    int64_t extent = f->in[0]->shape[f->args[2].integer];
    int64_t count = f->args[1].integer;
    if (count <= 0 || extent % count != 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "an axis of extent %" PRId64 " cannot be cut into %" PRId64
                         " equal pieces",
                         extent, count);
    }
    return cut_pieces(f, count, NULL, extent / count);
}

DEFINE_OP(chunk, .doc = "A list of copies of equal pieces along an axis.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"chunks", KEEL_PARAM_INT},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)}),
          .compose = chunk);

static keel_status split_sections(keel_frame *f) {
    TRY(axis_require(f->cx, &f->args[2].integer, f->in[0]->rank));
    keel_value sizes = f->args[1];
    int64_t extent = f->in[0]->shape[f->args[2].integer];
    int64_t rest = extent;
    bool open = false;
    for (size_t i = 0; i < sizes.count && rest >= 0; i++) {
        if (sizes.ints[i] == -1 && !open) {
            open = true;
        } else {
            rest = sizes.ints[i] < 0 ? -1 : rest - sizes.ints[i];
        }
    }
    if (rest < 0 || (rest > 0 && !open)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "sections %s do not make up an axis of extent %" PRId64,
                         INTS_TEXT(sizes.ints, sizes.count), extent);
    }
    return cut_pieces(f, (int64_t)sizes.count, sizes.ints, rest);
}

static DEFINE_OP(split_sections,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                       {"num_or_sections", KEEL_PARAM_INTS},
                                       {"axis", KEEL_PARAM_INT}),
                 .compose = split_sections);

/* 2 and [2] differ here, so the argument is taken as given. */
static keel_status split(keel_frame *f) {
    const keel_op *op = f->args[1].kind == KEEL_KIND_INT ? &keel_op_chunk : &keel_op_split_sections;
    return keel_return(f, keel_call(f->cx, op, f->args, 3, NULL));
}

DEFINE_OP(split,
          .doc = "A list of copies of pieces along an axis: a number of equal ones, or those of "
                 "the sizes listed, of which one may be -1.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"num_or_sections", KEEL_PARAM_DATA},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)}),
          .compose = split);

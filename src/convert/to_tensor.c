/* Tensors from numbers, tensors and nested lists of them. */
#include "ops/op.h"

#define NO_DTYPE KEEL_DTYPE_COUNT

/* The shape that the first item at each depth implies. */
static keel_status guess_shape(keel_context *cx, keel_value data, keel_layout *out) {
    int64_t shape[KEEL_MAX_DEPTH + 1 + KEEL_MAX_RANK];
    int rank = 0;
    while (value_is_sequence(data) || data.kind == KEEL_KIND_INTS) {
        shape[rank++] = (int64_t)data.count;
        data = value_is_sequence(data) && data.count > 0 ? data.items[0] : keel_none();
    }
    if (data.kind == KEEL_KIND_TENSOR) {
        const keel_layout *inner = &tensor_of(cx, data.tensor)->layout;
        for (int axis = 0; axis < inner->rank; axis++) {
            shape[rank++] = inner->shape[axis];
        }
    }
    return layout_init(cx, out, KEEL_BOOL, rank, shape);
}

/* NumPy's promotion, since Paddle reads lists with NumPy. */
static keel_status promote(keel_context *cx, keel_dtype *dtype, keel_dtype other) {
    if (*dtype == other || *dtype == NO_DTYPE) {
        *dtype = other;
        return KEEL_OK;
    }
    keel_dtype low = *dtype < other ? *dtype : other;
    keel_dtype high = *dtype < other ? other : *dtype;
    if (!keel_dtype_in(high, KEEL_COMPUTABLE)) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "data mixes %s with %s", keel_dtype_name(low),
                         keel_dtype_name(high));
    }
    *dtype = high;
    if (low == KEEL_INT8 && high == KEEL_UINT8) {
        *dtype = KEEL_INT16;
    } else if (keel_dtype_in(low, KEEL_INDICES) && keel_dtype_in(high, KEEL_FLOATS)) {
        *dtype = KEEL_FLOAT64;
    } else if (keel_dtype_size(low) == 2 && keel_dtype_in(high, KEEL_HALVES)) {
        *dtype = KEEL_FLOAT32;
    }
    return KEEL_OK;
}

static keel_value item_at(keel_value list, size_t index) {
    return list.kind == KEEL_KIND_INTS ? keel_int(list.ints[index]) : list.items[index];
}

static keel_status ragged(keel_context *cx, const keel_layout *out, int axis) {
    return keel_fail(cx, KEEL_ERROR_VALUE,
                     "data is ragged: its first items give the shape %s, and one at depth %d "
                     "does not fit that",
                     SHAPE_TEXT(out), axis);
}

/* Checks that `data` has the shape of `out` from `axis` on. Unless `dtype` is NULL, promotes it
 * with every item's. The recursion ends at the rank. */
static keel_status survey(keel_context *cx, keel_value data, const keel_layout *out, int axis,
                          keel_dtype *dtype) {
    if (value_is_sequence(data) || data.kind == KEEL_KIND_INTS) {
        if (axis == out->rank || (int64_t)data.count != out->shape[axis] ||
            (data.count == 0 && axis + 1 < out->rank)) {
            return ragged(cx, out, axis);
        }
        for (size_t i = 0; i < data.count; i++) {
            TRY(survey(cx, item_at(data, i), out, axis + 1, dtype));
        }
        return KEEL_OK;
    }
    keel_dtype own = data.kind == KEEL_KIND_BOOL  ? KEEL_BOOL
                     : data.kind == KEEL_KIND_INT ? KEEL_INT64
                                                  : KEEL_FLOAT64;
    if (data.kind == KEEL_KIND_TENSOR) {
        const keel_layout *inner = &tensor_of(cx, data.tensor)->layout;
        if (axis + inner->rank != out->rank ||
            memcmp(inner->shape, out->shape + axis, (size_t)inner->rank * sizeof(int64_t)) != 0) {
            return ragged(cx, out, axis);
        }
        own = inner->dtype;
    } else if (!value_is_number(data)) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "data must hold numbers or tensors, not %s",
                         value_kind_name(data));
    } else if (axis != out->rank) {
        return ragged(cx, out, axis);
    }
    return dtype == NULL ? KEEL_OK : promote(cx, dtype, own);
}

/* Paddle keeps the promoted dtype only if the outermost list holds a tensor. */
static keel_dtype default_dtype(keel_value data, keel_dtype promoted) {
    for (size_t i = 0; value_is_sequence(data) && i < data.count; i++) {
        if (data.items[i].kind == KEEL_KIND_TENSOR) {
            return promoted;
        }
    }
    if (promoted == NO_DTYPE || promoted == KEEL_FLOAT16 || promoted == KEEL_FLOAT64) {
        return KEEL_FLOAT32;
    }
    return promoted == KEEL_INT32 ? KEEL_INT64 : promoted;
}

/* Writes surveyed data from `*to` on, and moves that past it. */
static keel_status store(keel_context *cx, keel_value data, keel_dtype dtype, char **to) {
    size_t size = keel_dtype_size(dtype);
    if (value_is_number(data)) {
        TRY(element_set(cx, *to, dtype, data));
        *to += size;
    } else if (data.kind == KEEL_KIND_TENSOR) {
        const keel_layout *inner = &tensor_of(cx, data.tensor)->layout;
        keel_layout part;
        TRY(cast_check(cx, dtype, inner->dtype));
        TRY(layout_init(cx, &part, dtype, inner->rank, inner->shape));
        part.data = *to;
        loop_copy(cx, &part, inner);
        *to += (size_t)part.count * size;
    } else {
        for (size_t i = 0; i < data.count; i++) {
            TRY(store(cx, item_at(data, i), dtype, to));
        }
    }
    return KEEL_OK;
}

static keel_status from_lists(keel_frame *f, keel_value data, keel_value wanted) {
    keel_dtype dtype = NO_DTYPE;
    TRY(guess_shape(f->cx, data, &f->out));
    TRY(survey(f->cx, data, &f->out, 0, is_none(wanted) ? &dtype : NULL));
    dtype = is_none(wanted) ? default_dtype(data, dtype) : wanted.dtype;

    void *elements = NULL;
    TRY(keel_return(f, keel_allocate(f->cx, dtype, f->out.rank, f->out.shape, &elements)));
    char *to = elements;
    return to == NULL ? KEEL_OK : store(f->cx, data, dtype, &to);
}

static keel_status from_tensor(keel_frame *f, const tensor *x, keel_value wanted) {
    keel_dtype dtype = is_none(wanted) ? x->layout.dtype : wanted.dtype;
    TRY(cast_check(f->cx, dtype, x->layout.dtype));
    return keel_return(f, tensor_handle(f->cx, tensor_copy(f->cx, x, dtype)));
}

static keel_status to_tensor_compose(keel_frame *f) {
    keel_value data = f->args[0];
    TRY(data.kind == KEEL_KIND_TENSOR ? from_tensor(f, tensor_argument(f, 0), f->args[1])
                                      : from_lists(f, data, f->args[1]));
    if (f->args[3].integer) {
        return KEEL_OK;
    }
    return keel_check(CALL(f, set_stop_gradient, f->result, keel_bool(false)));
}

DEFINE_OP(to_tensor, .doc = "A new tensor that copies a number, a tensor or nested lists of them.",
          .places = KEEL_AT_TOP | KEEL_AT_TENSOR,
          .params = KEEL_PARAMS({"data", KEEL_PARAM_DATA},
                                {"dtype", KEEL_PARAM_DTYPE, KEEL_DEFAULT_NONE},
                                {"place", KEEL_PARAM_CHOICE, .choices = "cpu", KEEL_DEFAULT_NONE},
                                {"stop_gradient", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)}),
          .compose = to_tensor_compose);

static keel_status numpy_compose(keel_frame *f) {
    return from_tensor(f, tensor_argument(f, 0), keel_none());
}

DEFINE_OP(numpy, .doc = "A copy of the elements: an ndarray in Python, elsewhere a tensor.",
          .places = KEEL_AS_METHOD, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = numpy_compose);

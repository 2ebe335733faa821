/* Views that keep every element: reshaping, permuting and stretching. */
#include "ops/shape.h"

#define X_AND_SHAPE KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"shape", KEEL_PARAM_SHAPE, KEEL_SPREAD})

keel_status axis_require(keel_context *cx, int64_t *axis, int rank) {
    if (rank == 0) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a 0-d tensor has no axis %" PRId64, *axis);
    }
    return axis_normalise(cx, axis, rank);
}

keel_status layout_insert_axis(keel_context *cx, keel_layout *layout, int64_t axis,
                               int64_t extent) {
    if (layout->rank == KEEL_MAX_RANK) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the result would have more than %d axes",
                         KEEL_MAX_RANK);
    }
    for (int i = layout->rank++; i > axis; i--) {
        layout->shape[i] = layout->shape[i - 1];
        layout->strides[i] = layout->strides[i - 1];
    }
    layout->shape[axis] = extent;
    layout->strides[axis] = 0;
    return KEEL_OK;
}

/* Finds the strides with which `out`, of the same count, reads `x` in row-major order, if any do.
 * `x` is a series of evenly spaced runs, and no axis of `out` may span two of them. */
static bool find_strides(const keel_layout *x, keel_layout *out) {
    int from = x->rank - 1;
    int64_t left = 1; /* of the current run */
    int64_t stride = 1;
    for (int axis = out->rank - 1; axis >= 0; axis--) {
        int64_t extent = x->count == 0 ? 1 : out->shape[axis];
        for (; left % extent != 0; from--) {
            if (left == 1) {
                stride = x->shape[from] == 1 ? 0 : x->strides[from];
            } else if (x->shape[from] != 1 && x->strides[from] != stride * left) {
                return false;
            }
            left *= x->shape[from];
        }
        out->strides[axis] = stride;
        stride *= extent;
        left /= extent;
    }
    return true;
}

static keel_tensor reshape_grad(keel_gradient *g, size_t input) {
    return OP(g, reshape, g->grad, keel_input_shape(g, input));
}

static keel_status regroup_view(keel_frame *f) {
    TRY(layout_init(f->cx, &f->out, f->dtype, (int)f->args[1].count, f->args[1].ints));
    bool found = f->in[0]->contiguous || find_strides(f->in[0], &f->out);
    assert(found);
    (void)found;
    return KEEL_OK;
}

static DEFINE_OP(regroup, .flags = KEEL_KEEPS_LOD, .params = X_AND_SHAPE, .view = regroup_view,
                 .grad = reshape_grad);

/* Returns the first argument in the shape of `out`, as a view if its strides allow. */
static keel_status return_reshaped(keel_frame *f) {
    keel_tensor x = f->args[0].tensor;
    if (!f->in[0]->contiguous && !find_strides(f->in[0], &f->out)) {
        x = keel_contiguous(f->cx, x);
    }
    return keel_return(f, OP(f, regroup, x, layout_shape(&f->out)));
}

typedef struct factors {
    int zeros;
    int64_t product; /* of the other extents */
} factors;

static factors factors_of(const keel_layout *layout) {
    factors result = {0, 1};
    for (int i = 0; i < layout->rank; i++) {
        result.zeros += layout->shape[i] == 0;
        result.product *= max_i64(layout->shape[i], 1);
    }
    return result;
}

static keel_status reshape(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_layout *out = &f->out;
    keel_value shape = f->args[1];
    int unknown = -1;
    out->dtype = x->dtype;
    out->rank = (int)shape.count;
    for (int i = 0; i < out->rank; i++) {
        out->shape[i] = shape.ints[i];
        if (shape.ints[i] == 0 && x->count > 0 && i < x->rank) {
            out->shape[i] = x->shape[i];
        } else if (shape.ints[i] == -1 && unknown < 0) {
            out->shape[i] = 1;
            unknown = i;
        }
    }
    bool fits = layout_measure(f->cx, out) == KEEL_OK;
    if (fits && unknown >= 0) {
        /* As in Paddle, zeros on both sides cancel: [0, 3] to [0, -1] gives [0, 3]. */
        factors all = factors_of(x);
        factors known = factors_of(out);
        int64_t total = known.zeros > 0 ? all.product : x->count;
        fits = total % known.product == 0 && (known.zeros == 0 || known.zeros == all.zeros);
        out->shape[unknown] = total / known.product;
        out->count *= out->shape[unknown];
    }
    if (!fits || out->count != x->count) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s cannot become %s", SHAPE_TEXT(x),
                         INTS_TEXT(shape.ints, shape.count));
    }
    /* As in Paddle, a tensor is its own result only if its shape is spelled out. */
    bool spelled_out =
        out->rank == x->rank &&
        (x->rank == 0 || memcmp(shape.ints, x->shape, shape.count * sizeof(int64_t)) == 0);
    return spelled_out ? keel_return(f, f->args[0]) : return_reshaped(f);
}

DEFINE_OP_AND_IN_PLACE(reshape,
                       .doc = "The elements in another shape, as a view where strides allow. "
                              "An extent of -1 is inferred, and 0 keeps that of x.",
                       .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES, .params = X_AND_SHAPE,
                       .compose = reshape);

static keel_status flatten(keel_frame *f) {
    const keel_layout *x = f->in[0];
    int64_t first = f->args[1].integer;
    int64_t last = f->args[2].integer;
    if (first > last) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "start_axis %" PRId64 " comes after stop_axis %" PRId64, first, last);
    }
    f->out.rank = 1;
    f->out.shape[0] = x->rank == 0 ? 1 : x->shape[0];
    for (int i = 1; i < x->rank; i++) {
        if (first < i && i <= last) {
            f->out.shape[first] *= x->shape[i];
        } else {
            f->out.shape[f->out.rank++] = x->shape[i];
        }
    }
    return return_reshaped(f);
}

DEFINE_OP_AND_IN_PLACE(flatten, .doc = "Joins a run of axes, as a view where strides allow.",
                       .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES,
                       .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                             {"start_axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)},
                                             {"stop_axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(-1)}),
                       .compose = flatten);

static keel_status squeeze_view(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value axes = f->args[1];
    bool named[KEEL_MAX_RANK] = {0};
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        TRY(axis_normalise(f->cx, &axis, x->rank));
        named[axis] = true;
    }
    f->out.rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (x->shape[i] != 1 || (axes.count > 0 && !named[i])) {
            f->out.shape[f->out.rank] = x->shape[i];
            f->out.strides[f->out.rank++] = x->strides[i];
        }
    }
    return KEEL_OK;
}

DEFINE_OP_AND_IN_PLACE(squeeze,
                       .doc = "A view without the axes of extent 1: all, or those among `axis`.",
                       .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES | KEEL_KEEPS_LOD,
                       .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                             {"axis", KEEL_PARAM_INTS, KEEL_DEFAULT_NONE}),
                       .view = squeeze_view, .grad = reshape_grad);

static keel_status unsqueeze_view(keel_frame *f) {
    for (size_t i = 0; i < f->args[1].count; i++) {
        int64_t axis = f->args[1].ints[i];
        TRY(axis_normalise(f->cx, &axis, f->out.rank + 1));
        TRY(layout_insert_axis(f->cx, &f->out, axis, 1));
    }
    return KEEL_OK;
}

DEFINE_OP_AND_IN_PLACE(unsqueeze, .doc = "A view with axes of extent 1 added, one after another.",
                       .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES | KEEL_KEEPS_LOD,
                       .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"axis", KEEL_PARAM_INTS}),
                       .view = unsqueeze_view, .grad = reshape_grad);

static keel_status transpose_view(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value order = f->args[1];
    if (order.count != (size_t)x->rank) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "perm %s must name each of the %d axes once",
                         INTS_TEXT(order.ints, order.count), x->rank);
    }
    for (int i = 0; i < x->rank; i++) {
        f->out.shape[i] = x->shape[order.ints[i]];
        f->out.strides[i] = x->strides[order.ints[i]];
    }
    return KEEL_OK;
}

static keel_tensor transpose_grad(keel_gradient *g, size_t input) {
    (void)input;
    keel_value order = g->args[1];
    int64_t inverse[KEEL_MAX_RANK];
    for (size_t i = 0; i < order.count; i++) {
        inverse[order.ints[i]] = (int64_t)i;
    }
    return OP(g, transpose, g->grad, keel_ints(inverse, order.count));
}

DEFINE_OP_AND_IN_PLACE(transpose, .doc = "A view whose axis i is axis perm[i] of x.",
                       .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES,
                       .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"perm", KEEL_PARAM_AXES}),
                       .view = transpose_view, .grad = transpose_grad);

static keel_status reversed_view(keel_frame *f) {
    const keel_layout *x = f->in[0];
    if (x->rank < 2) {
        return keel_return(f, f->args[0]);
    }
    for (int i = 0; i < x->rank; i++) {
        f->out.shape[i] = x->shape[x->rank - 1 - i];
        f->out.strides[i] = x->strides[x->rank - 1 - i];
    }
    return KEEL_OK;
}

static keel_tensor reversed_grad(keel_gradient *g, size_t input) {
    (void)input;
    return OP(g, T, g->grad);
}

DEFINE_OP(T, .doc = "A view with the axes in reverse order, or x itself if it has under two.",
          .places = KEEL_AS_PROPERTY, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .view = reversed_view, .grad = reversed_grad);

static keel_status infer_stretched(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value shape = f->args[1];
    int added = (int)shape.count - x->rank;
    bool fits = added >= 0;
    f->out.rank = (int)shape.count;
    for (int i = 0; fits && i < f->out.rank; i++) {
        int64_t extent = i < added ? 1 : x->shape[i - added];
        f->out.shape[i] = shape.ints[i] == -1 && i >= added ? extent : shape.ints[i];
        f->out.strides[i] = extent == 1 ? 0 : x->strides[i - added];
        fits = f->out.shape[i] >= 0 && (extent == 1 || extent == f->out.shape[i]);
    }
    return fits ? KEEL_OK
                : keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s cannot be broadcast to %s",
                            SHAPE_TEXT(x), INTS_TEXT(shape.ints, shape.count));
}

#define DEFINE_EXPAND(id)                                                                          \
    DEFINE_OP(id, .doc = "A copy of x broadcast to a shape, in which -1 keeps an extent.",         \
              .places = KEEL_EVERYWHERE, .params = X_AND_SHAPE, .infer = infer_stretched,          \
              .kernel = kernel_copy, .grad = grad_identity)

DEFINE_EXPAND(expand);
DEFINE_EXPAND(broadcast_to);
DEFINE_OP(stretch, .params = X_AND_SHAPE, .view = infer_stretched, .grad = grad_identity);

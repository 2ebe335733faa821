/* Paddle's named ways of following indices. */
#include "ops/take.h"

#define INDICES_PARAM(name) {name, KEEL_PARAM_TENSOR, .dtypes = KEEL_INDICES}

static keel_tensor index_argument(keel_frame *f, size_t param) {
    return OP(f, astype, f->args[param], keel_type(KEEL_INT64));
}

/* Reads the second argument as a 1-d index along `axis` of the first. */
static keel_status read_rows(keel_frame *f, int64_t *axis, keel_tensor *rows) {
    const keel_layout *index = f->in[1];
    TRY(axis_require(f->cx, axis, f->in[0]->rank));
    if (index->rank > 2 || (index->rank == 2 && index->shape[1] != 1)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "the index must have shape [], [n] or [n, 1], not %s", SHAPE_TEXT(index));
    }
    *rows = index->rank == 1 ? index_argument(f, 1) : OP(f, flatten, index_argument(f, 1));
    return keel_check(*rows);
}

static keel_status index_select(keel_frame *f) {
    int64_t axis = is_none(f->args[2]) ? 0 : f->args[2].integer;
    keel_tensor rows = {0};
    TRY(read_rows(f, &axis, &rows));
    return keel_return(f, OP(f, take, f->args[0], rows, axis));
}

DEFINE_OP(index_select, .doc = "The slices of x at some positions along an axis.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, INDICES_PARAM("index"),
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(0)}),
          .compose = index_select);

static keel_status gather(keel_frame *f) {
    TRY(index_select(f));
    if (f->in[1]->rank > 0) {
        return KEEL_OK;
    }
    return keel_return(f, OP(f, squeeze, f->result, is_none(f->args[2]) ? 0 : f->args[2].integer));
}

DEFINE_OP(gather, .doc = "As index_select, but a 0-d index drops the axis.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, INDICES_PARAM("index"),
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_NONE}),
          .compose = gather);

static keel_status gather_nd(keel_frame *f) {
    const keel_layout *x = f->in[0];
    const keel_layout *index = f->in[1];
    int last = index->rank - 1;
    if (last < 0 || index->shape[last] > x->rank) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "an index of shape %s does not end in coordinates for shape %s",
                         SHAPE_TEXT(index), SHAPE_TEXT(x));
    }
    int depth = (int)index->shape[last];
    keel_layout result = *index;
    result.rank = last;
    for (int axis = depth; axis < x->rank; axis++) {
        TRY(layout_insert_axis(f->cx, &result, result.rank, x->shape[axis]));
    }
    if (depth == 0) {
        return keel_return(f, OP(f, expand, f->args[0], layout_shape(&result)));
    }
    keel_tensor rows = OP(f, reshape, f->args[1], KEEL_LIST(-1, depth));
    keel_value columns[KEEL_MAX_RANK];
    for (int i = 0; i < depth; i++) {
        range column = range_at(i);
        columns[i] = keel_tensor_value(window(f->cx, rows, 1, &column, 1));
    }
    keel_tensor taken =
        OP(f, getitem, f->args[0], keel_items(KEEL_KIND_TUPLE, columns, (size_t)depth));
    return keel_return(f, OP(f, reshape, taken, layout_shape(&result)));
}

DEFINE_OP(gather_nd, .doc = "The slices of x at the coordinates along the index's last axis.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, INDICES_PARAM("index")),
          .compose = gather_nd);

static keel_status take_along_axis(keel_frame *f) {
    const keel_layout *x = f->in[0];
    const keel_layout *index = f->in[1];
    int64_t axis = f->args[2].integer;
    bool broadcasts = f->args[3].integer;
    TRY(axis_require(f->cx, &axis, x->rank));
    bool crops = false;
    range corner[KEEL_MAX_RANK];
    bool fits = index->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++) {
        int64_t extent = i == axis ? x->shape[i] : index->shape[i];
        fits = broadcasts ? extent == 1 || x->shape[i] == 1 || x->shape[i] == extent
                          : x->shape[i] >= extent;
        crops = crops || (!broadcasts && x->shape[i] > extent);
        corner[i] = (range){0, extent, 1};
    }
    if (!fits) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "indices of shape %s do not fit shape %s beside axis %" PRId64,
                         SHAPE_TEXT(index), SHAPE_TEXT(x), axis);
    }
    keel_tensor from = f->args[0].tensor;
    if (crops) {
        from = window(f->cx, from, 0, corner, (size_t)x->rank);
    }
    return keel_return(f, OP(f, take, from, index_argument(f, 1), axis));
}

DEFINE_OP(take_along_axis,
          .doc = "The elements whose coordinate on one axis is given by indices of the same rank.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"arr", KEEL_PARAM_TENSOR}, INDICES_PARAM("indices"),
                                {"axis", KEEL_PARAM_AXIS},
                                {"broadcast", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)}),
          .compose = take_along_axis);

/* Leaves one row of updates for each entry of the index. */
static keel_status read_updates(keel_frame *f, keel_tensor *updates) {
    const keel_layout *x = f->in[0];
    keel_layout given = *f->in[2];
    int64_t count = f->in[1]->count;
    if (given.dtype != x->dtype) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "the updates are %s, but x is %s",
                         keel_dtype_name(given.dtype), keel_dtype_name(x->dtype));
    }
    if (f->in[1]->rank == 0) {
        TRY(layout_insert_axis(f->cx, &given, 0, 1));
    }
    if (given.rank != x->rank || given.shape[0] < count ||
        memcmp(given.shape + 1, x->shape + 1, (size_t)(x->rank - 1) * sizeof count) != 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "updates of shape %s do not fit an index of shape %s into shape %s",
                         SHAPE_TEXT(f->in[2]), SHAPE_TEXT(f->in[1]), SHAPE_TEXT(x));
    }
    *updates = f->args[2].tensor;
    if (given.shape[0] > count) {
        *updates = narrow(f->cx, *updates, 0, 0, count);
    }
    return keel_check(*updates);
}

static keel_status scatter_rows(keel_frame *f, bool in_place) {
    keel_tensor x = f->args[0].tensor;
    int64_t axis = 0;
    keel_tensor rows = {0};
    keel_tensor updates = {0};
    TRY(read_rows(f, &axis, &rows));
    TRY(read_updates(f, &updates));
    if (f->args[3].integer) {
        return keel_return(f, in_place ? OP(f, put_, x, rows, 0, updates)
                                       : OP(f, put, x, rows, 0, updates));
    }
    keel_tensor zero = OP(f, zeros, keel_ints(NULL, 0), keel_type(f->dtype));
    keel_tensor sums = add_over(f->cx, OP(f, put, x, rows, 0, zero), rows, 0, updates);
    return keel_return(f, in_place ? keel_copy_(f->cx, x, sums) : sums);
}

static keel_status scatter(keel_frame *f) { return scatter_rows(f, false); }
static keel_status scatter_(keel_frame *f) { return scatter_rows(f, true); }

#define SCATTER_FIELDS                                                                             \
    .doc = "x with some rows replaced: by the last update for each, or without overwrite by "      \
           "their sum.",                                                                           \
    .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,                                          \
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, INDICES_PARAM("index"),                        \
                          {"updates", KEEL_PARAM_TENSOR},                                          \
                          {"overwrite", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)})

DEFINE_OP(scatter, SCATTER_FIELDS, .compose = scatter);

/* The registry's in-place form of a composite would copy all of x to change a few rows. */
DEFINE_OP(scatter_, SCATTER_FIELDS, .flags = KEEL_MUTATES, .compose = scatter_);

static keel_status masked_select(keel_frame *f) {
    keel_value x = f->args[0];
    keel_value mask = f->args[1];
    if (!layout_same_shape(f->in[0], f->in[1])) {
        keel_layout both = *f->in[0];
        TRY(layout_broadcast(f->cx, &both, f->in[1]));
        x = CALL(f, stretch, x, layout_shape(&both));
        mask = CALL(f, stretch, mask, layout_shape(&both));
    }
    return keel_return(f, OP(f, getitem, x, mask));
}

DEFINE_OP(masked_select, .doc = "The elements where a mask is true, in a row; both broadcast.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                {"mask", KEEL_PARAM_TENSOR, .dtypes = KEEL_ONLY(KEEL_BOOL)}),
          .compose = masked_select);

static keel_status nonzero(keel_frame *f) {
    int64_t axis = 0;
    TRY(axis_require(f->cx, &axis, f->in[0]->rank));
    keel_tensor mask = OP(f, astype, f->args[0], keel_type(KEEL_BOOL));
    TRY(keel_return(f, OP(f, positions, mask, keel_bool(false))));
    if (!f->args[1].integer) {
        return KEEL_OK;
    }
    keel_value columns = CALL(f, unbind, f->result, 1);
    TRY(keel_check(columns));
    return keel_return(
        f, keel_retain(f->cx, keel_items(KEEL_KIND_TUPLE, columns.items, columns.count)));
}

DEFINE_OP(nonzero,
          .doc = "The coordinates of the elements that are not zero: a row each, or as a tuple a "
                 "tensor for each axis.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                {"as_tuple", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}),
          .compose = nonzero);

static keel_status one_hot_infer(keel_frame *f) {
    const keel_layout *x = f->in[0];
    const int64_t *labels = x->data;
    int64_t classes = f->args[1].integer;
    bool counts = classes == -1 && x->count > 0;
    for (int64_t i = 0; i < x->count; i++) {
        if (counts && labels[i] < INT64_MAX) {
            classes = max_i64(classes, labels[i] + 1);
        }
        if (labels[i] < 0 || labels[i] >= classes) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "%" PRId64 " is not a label of one of %" PRId64 " classes", labels[i],
                             max_i64(classes, 0));
        }
    }
    f->out = *x;
    f->out.dtype = KEEL_FLOAT32;
    return layout_insert_axis(f->cx, &f->out, x->rank, classes);
}

static keel_status one_hot_kernel(keel_frame *f) {
    const int64_t *labels = f->in[0]->data;
    int64_t classes = f->out.shape[f->out.rank - 1];
    loop_fill(f->cx, &f->out, &(float){0});
    for (int64_t i = 0; i < f->in[0]->count; i++) {
        ((float *)f->out.data)[i * classes + labels[i]] = 1;
    }
    return KEEL_OK;
}

static DEFINE_OP(mark_labels,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, KEEL_PACKED},
                                       {"classes", KEEL_PARAM_INT}),
                 .infer = one_hot_infer, .kernel = one_hot_kernel);

static keel_status one_hot(keel_frame *f) {
    return keel_return(f, OP(f, mark_labels, index_argument(f, 0), f->args[1]));
}

DEFINE_OP(one_hot,
          .doc = "For each label a float32 row that is 1 there and 0 elsewhere. By default the "
                 "largest label is the last class.",
          .places = KEEL_AT_FUNCTIONAL,
          .params = KEEL_PARAMS(INDICES_PARAM("x"),
                                {"num_classes", KEEL_PARAM_INT, KEEL_DEFAULT_INT(-1)}),
          .compose = one_hot);

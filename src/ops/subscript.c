/* x[...] and x[...] = value.
 *
 * Integers, slices, None and Ellipsis make a view. Index tensors and masks then pick from that
 * view: their axes are merged into one, and so are they, which leaves a single take or put. As in
 * Paddle and PyTorch, and unlike in NumPy, an integer never counts as an index tensor. */
#include "ops/take.h"

/* Each item uses an axis of x or adds one to the view, but for one Ellipsis. */
#define MAX_ITEMS (2 * KEEL_MAX_RANK + 1)

typedef struct subscript {
    keel_frame *f;
    int axis; /* the next one of x */

    range ranges[MAX_ITEMS + KEEL_MAX_RANK];
    size_t range_count;
    int view_rank; /* so far */
    bool narrows;  /* some range is not a whole axis */

    uint64_t picked; /* the axes of the view that index tensors and masks apply to */
    keel_tensor index;
    int64_t extent; /* of those axes, merged */
} subscript;

static const keel_layout *layout_of(const keel_frame *f, keel_value live) {
    return &tensor_of(f->cx, live.tensor)->layout;
}

/* Leaves an integer, a slice, None, Ellipsis, a mask, or an int64 tensor that is not 0-d. */
static keel_status simplify_item(keel_frame *f, keel_value *item) {
    keel_kind kind = item->kind;
    if (kind == KEEL_KIND_INT || kind == KEEL_KIND_SLICE || kind == KEEL_KIND_NONE ||
        kind == KEEL_KIND_ELLIPSIS) {
        return KEEL_OK;
    }
    bool literal = kind == KEEL_KIND_BOOL || kind == KEEL_KIND_INTS || value_is_sequence(*item);
    if (!literal && kind != KEEL_KIND_TENSOR) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "%s cannot be an index", value_kind_name(*item));
    }
    if (literal) {
        *item = CALL(f, to_tensor, *item);
        TRY(keel_check(*item));
    }
    const keel_layout *given = layout_of(f, *item);
    if (given->dtype == KEEL_BOOL) {
        return KEEL_OK;
    }
    if (!keel_dtype_in(given->dtype, KEEL_INDICES) && !(literal && given->count == 0)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "an index must be int32, int64 or bool, not %s",
                         keel_dtype_name(given->dtype));
    }
    *item = given->rank == 0 ? element_get(given->data, given->dtype)
                             : CALL(f, astype, *item, keel_type(KEEL_INT64));
    return keel_check(*item);
}

static int axes_used(const keel_frame *f, keel_value item) {
    if (item.kind == KEEL_KIND_TENSOR && layout_of(f, item)->dtype == KEEL_BOOL) {
        return layout_of(f, item)->rank;
    }
    return item.kind != KEEL_KIND_NONE && item.kind != KEEL_KIND_ELLIPSIS;
}

static int64_t next_extent(const subscript *s) { return s->f->in[0]->shape[s->axis]; }

static void add_range(subscript *s, range positions) {
    s->narrows = s->narrows || positions.step != 1 || positions.count != next_extent(s);
    s->ranges[s->range_count++] = positions;
    s->axis += positions.step != 0 || positions.count != 0;
    s->view_rank += positions.step != 0 || positions.count == 0;
}

static void add_whole_axes(subscript *s, int count) {
    for (int i = 0; i < count; i++) {
        add_range(s, (range){0, next_extent(s), 1});
    }
}

static keel_status add_integer(subscript *s, int64_t position) {
    int64_t extent = next_extent(s);
    if (position < -extent || position >= extent) {
        return keel_fail(s->f->cx, KEEL_ERROR_INDEX,
                         "index %" PRId64 " is outside axis %d of extent %" PRId64, position,
                         s->axis, extent);
    }
    add_range(s, range_at(position < 0 ? position + extent : position));
    return KEEL_OK;
}

/* Leaves `bound` alone for None. */
static keel_status read_bound(keel_frame *f, keel_value given, int64_t *bound) {
    if (given.kind == KEEL_KIND_TENSOR) {
        given = CALL(f, to_index, given);
        TRY(keel_check(given));
    }
    if (given.kind == KEEL_KIND_INT || given.kind == KEEL_KIND_BOOL) {
        *bound = given.integer;
    } else if (!is_none(given)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "a slice is made of integers, not of %s",
                         value_kind_name(given));
    }
    return KEEL_OK;
}

static keel_status add_slice(subscript *s, keel_value slice) {
    int64_t step = 1;
    TRY(read_bound(s->f, slice.items[2], &step));
    if (step == 0) {
        return keel_fail(s->f->cx, KEEL_ERROR_VALUE, "the step of a slice cannot be 0");
    }
    int64_t start = step > 0 ? INT64_MIN : INT64_MAX;
    int64_t stop = step > 0 ? INT64_MAX : INT64_MIN;
    TRY(read_bound(s->f, slice.items[0], &start));
    TRY(read_bound(s->f, slice.items[1], &stop));
    add_range(s, range_of_slice(next_extent(s), start, stop, step));
    return KEEL_OK;
}

static keel_status add_pick(subscript *s, keel_value item) {
    keel_frame *f = s->f;
    const keel_layout *given = layout_of(f, item);
    int used = axes_used(f, item);
    keel_tensor index = item.tensor;
    int64_t extent = given->dtype == KEEL_BOOL ? given->count : next_extent(s);
    if (given->dtype == KEEL_BOOL) {
        if (memcmp(given->shape, &f->in[0]->shape[s->axis], (size_t)used * sizeof extent) != 0) {
            return keel_fail(f->cx, KEEL_ERROR_INDEX,
                             "a mask of shape %s does not match shape %s from axis %d on",
                             SHAPE_TEXT(given), SHAPE_TEXT(f->in[0]), s->axis);
        }
        index = OP(f, positions, item, keel_bool(true));
    }
    s->index = s->picked == 0 ? index : OP(f, merge_indices, s->index, s->extent, index, extent);
    s->extent *= extent;
    int first = s->view_rank;
    add_whole_axes(s, used);
    if (used == 0) {
        add_range(s, range_of_new_axis());
    }
    s->picked |= (UINT64_C(1) << s->view_rank) - (UINT64_C(1) << first);
    return keel_check(s->index);
}

static keel_status read_subscript(subscript *s, keel_frame *f) {
    bool several = f->args[1].kind == KEEL_KIND_TUPLE;
    size_t count = several ? f->args[1].count : 1;
    keel_value items[MAX_ITEMS];
    int unused = f->in[0]->rank;
    int ellipses = 0;
    for (size_t i = 0; i < count && i < MAX_ITEMS; i++) {
        items[i] = several ? f->args[1].items[i] : f->args[1];
        TRY(simplify_item(f, &items[i]));
        unused -= axes_used(f, items[i]);
        ellipses += items[i].kind == KEEL_KIND_ELLIPSIS;
    }
    if (count > MAX_ITEMS || unused < 0 || ellipses > 1) {
        return keel_fail(f->cx, KEEL_ERROR_INDEX, "too many %s for shape %s",
                         ellipses > 1 ? "ellipses" : "indices", SHAPE_TEXT(f->in[0]));
    }
    s->f = f;
    s->axis = s->view_rank = 0;
    s->range_count = s->picked = 0;
    s->narrows = false;
    s->extent = 1;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind == KEEL_KIND_INT) {
            TRY(add_integer(s, items[i].integer));
        } else if (items[i].kind == KEEL_KIND_SLICE) {
            TRY(add_slice(s, items[i]));
        } else if (items[i].kind == KEEL_KIND_TENSOR) {
            TRY(add_pick(s, items[i]));
        } else if (items[i].kind == KEEL_KIND_ELLIPSIS) {
            add_whole_axes(s, unused);
        } else {
            add_range(s, range_of_new_axis());
        }
    }
    return KEEL_OK;
}

static keel_tensor view_of(const subscript *s) {
    return window(s->f->cx, s->f->args[0].tensor, 0, s->ranges, s->range_count);
}

/* The arguments of the take or put that a subscript with index tensors comes to. */
typedef struct picking {
    keel_tensor view;   /* with the picked axes side by side */
    keel_tensor merged; /* with them as one; a copy if strides do not allow a view */
    keel_tensor index;  /* 1-d */
    int axis;
    keel_layout selection; /* the shape that the index selects */
    keel_layout result;    /* the same, with the shape that the index tensors broadcast to */
} picking;

/* Picked axes that lie apart are moved to the front. */
static keel_status bring_together(const subscript *s, picking *p) {
    p->view = s->narrows ? view_of(s) : s->f->args[0].tensor;
    TRY(keel_check(p->view));
    p->axis = __builtin_ctzll(s->picked);
    uint64_t run = s->picked >> p->axis;
    if ((run & (run + 1)) != 0) {
        int rank = layout_of(s->f, keel_tensor_value(p->view))->rank;
        int64_t order[KEEL_MAX_RANK];
        int next[] = {__builtin_popcountll(s->picked), 0};
        for (int axis = 0; axis < rank; axis++) {
            order[next[s->picked >> axis & 1]++] = axis;
        }
        p->view = OP(s->f, transpose, p->view, keel_ints(order, (size_t)rank));
        p->axis = 0;
    }
    return keel_check(p->view);
}

static keel_status plan_picking(const subscript *s, picking *p) {
    keel_frame *f = s->f;
    const keel_layout *index = layout_of(f, keel_tensor_value(s->index));
    int count = __builtin_popcountll(s->picked);
    TRY(bring_together(s, p));
    p->merged = count == 1 ? p->view : OP(f, flatten, p->view, p->axis, p->axis + count - 1);
    p->index = index->rank == 1 ? s->index : OP(f, flatten, s->index);
    TRY(keel_describe(f->cx, p->merged, &p->selection));
    p->selection.shape[p->axis] = index->count;
    p->result = p->selection;
    p->result.shape[p->axis] = index->shape[0];
    for (int i = 1; i < index->rank; i++) {
        TRY(layout_insert_axis(f->cx, &p->result, p->axis + i, index->shape[i]));
    }
    return keel_check(p->index);
}

static keel_status getitem(keel_frame *f) {
    subscript s;
    TRY(read_subscript(&s, f));
    if (s.picked == 0) {
        return keel_return(f, view_of(&s));
    }
    picking p;
    TRY(plan_picking(&s, &p));
    keel_tensor taken = OP(f, take, p.merged, p.index, p.axis);
    return keel_return(f, p.result.rank == p.selection.rank
                              ? taken
                              : OP(f, reshape, taken, layout_shape(&p.result)));
}

const keel_op keel_op_getitem = {
    .name = "__getitem__",
    .doc = "x[index]: a view, or a copy if the index has lists, tensors or bools.",
    .places = KEEL_AS_METHOD,
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"index", KEEL_PARAM_INDEX}),
    .compose = getitem,
};

/* The value as a tensor in the dtype of x, without leading axes of extent 1 beyond `rank`. */
static keel_tensor assigned_value(keel_frame *f, int rank) {
    keel_value value = f->args[2];
    if (value_is_number(value)) {
        return OP(f, full, keel_ints(NULL, 0), value, keel_type(f->dtype));
    }
    keel_tensor values = value.kind == KEEL_KIND_TENSOR
                             ? OP(f, astype, value, keel_type(f->dtype))
                             : OP(f, to_tensor, value, keel_type(f->dtype));
    const tensor *given = tensor_of(f->cx, values);
    if (given != NULL && given->layout.count == 0) {
        values = OP(f, detach, values); /* as in Paddle, it does not enter the history of x */
    }
    int extra = 0;
    while (given != NULL && given->layout.rank - extra > rank && given->layout.shape[extra] == 1) {
        extra++;
    }
    return extra == 0
               ? values
               : OP(f, reshape, values,
                    keel_ints(given->layout.shape + extra, (size_t)(given->layout.rank - extra)));
}

static keel_status assign_to_view(keel_frame *f, keel_tensor view) {
    TRY(keel_check(view));
    if (value_is_number(f->args[2])) {
        return keel_check(OP(f, fill_, view, f->args[2]));
    }
    int rank = layout_of(f, keel_tensor_value(view))->rank;
    return keel_check(keel_copy_(f->cx, view, assigned_value(f, rank)));
}

static keel_status setitem(keel_frame *f) {
    subscript s;
    TRY(read_subscript(&s, f));
    if (s.picked == 0) {
        return assign_to_view(f, view_of(&s));
    }
    picking p;
    TRY(plan_picking(&s, &p));
    keel_tensor values = OP(f, stretch, assigned_value(f, p.result.rank), layout_shape(&p.result));
    values = OP(f, reshape, values, layout_shape(&p.selection));
    TRY(keel_check(OP(f, put_, p.merged, p.index, p.axis, values)));
    if (tensor_of(f->cx, p.merged)->storage == tensor_argument(f, 0)->storage) {
        return KEEL_OK;
    }
    keel_value shape = layout_shape(layout_of(f, keel_tensor_value(p.view)));
    return keel_check(keel_copy_(f->cx, p.view, OP(f, reshape, p.merged, shape)));
}

const keel_op keel_op_setitem = {
    .name = "__setitem__",
    .doc = "x[index] = value, broadcast and cast. Of several values for one element, the last "
           "stays.",
    .places = KEEL_AS_METHOD,
    .flags = KEEL_MUTATES,
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"index", KEEL_PARAM_INDEX},
                          {"value", KEEL_PARAM_DATA}),
    .compose = setitem,
};

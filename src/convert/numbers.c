/* Numbers, and nested lists of them, from tensors. */
#include "ops/op.h"

#define READABLE {"x", KEEL_PARAM_TENSOR, .dtypes = KEEL_CASTABLE}

static keel_value number_at(const keel_layout *x, int64_t offset) {
    return element_get((const char *)x->data + (offset * (int64_t)keel_dtype_size(x->dtype)),
                       x->dtype);
}

/* What starts at `offset`, from `axis` on. Lists take their items from `*spare`. */
static keel_value nest(const keel_layout *x, int axis, int64_t offset, keel_value **spare) {
    if (axis == x->rank) {
        return number_at(x, offset);
    }
    keel_value *items = *spare;
    *spare += x->shape[axis];
    for (int64_t i = 0; i < x->shape[axis]; i++) {
        items[i] = nest(x, axis + 1, x->count == 0 ? 0 : offset + (i * x->strides[axis]), spare);
    }
    return keel_items(KEEL_KIND_LIST, items, (size_t)x->shape[axis]);
}

static keel_status tolist_compose(keel_frame *f) {
    const keel_layout *x = &tensor_argument(f, 0)->layout;
    int64_t entries = 0;
    int64_t level = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        level *= x->shape[axis];
        if (level >= KEEL_MAX_ENTRIES - entries) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "shape %s is past the limit of %" PRId64 " entries in a list",
                             SHAPE_TEXT(x), KEEL_MAX_ENTRIES);
        }
        entries += level;
    }
    keel_value *spare = keel_scratch(f->cx, (size_t)entries, sizeof(keel_value));
    if (spare == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    return keel_return(f, keel_retain(f->cx, nest(x, 0, 0, &spare)));
}

DEFINE_OP(tolist, .doc = "The elements as nested lists of numbers.",
          .places = KEEL_AT_TOP | KEEL_AS_METHOD, .params = KEEL_PARAMS(READABLE),
          .compose = tolist_compose);

/* Makes the only element the result. */
static keel_status sole_element(keel_frame *f) {
    const keel_layout *x = &tensor_argument(f, 0)->layout;
    if (x->count != 1) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "x must have one element, but has shape %s",
                         SHAPE_TEXT(x));
    }
    return keel_return(f, number_at(x, 0));
}

static keel_status item_compose(keel_frame *f) {
    keel_value index = f->args[1];
    if (is_none(index) || index.count == 0) {
        return sole_element(f);
    }
    const keel_layout *x = &tensor_argument(f, 0)->layout;
    bool flat = index.count == 1;
    if (!flat && index.count != (size_t)x->rank) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "%zu indices do not suit shape %s", index.count,
                         SHAPE_TEXT(x));
    }
    for (size_t i = 0; i < index.count; i++) {
        if (index.ints[i] < 0 || index.ints[i] >= (flat ? x->count : x->shape[i])) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "index %s is outside shape %s",
                             INTS_TEXT(index.ints, index.count), SHAPE_TEXT(x));
        }
    }
    int64_t offset = 0;
    int64_t rest = index.ints[0];
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        offset += (flat ? rest % x->shape[axis] : index.ints[axis]) * x->strides[axis];
        rest /= x->shape[axis];
    }
    return keel_return(f, number_at(x, offset));
}

DEFINE_OP(item, .doc = "One element as a number: the only one, or that at a flat or full index.",
          .places = KEEL_AS_METHOD,
          .params = KEEL_PARAMS(READABLE,
                                {"index", KEEL_PARAM_INTS, KEEL_SPREAD, KEEL_DEFAULT_NONE}),
          .compose = item_compose);

static keel_status to_bool_compose(keel_frame *f) {
    TRY(sole_element(f));
    return keel_return(f, keel_bool(value_real(f->result) != 0));
}

static keel_status to_float_compose(keel_frame *f) {
    TRY(sole_element(f));
    return keel_return(f, keel_float(value_real(f->result)));
}

static keel_status to_int_compose(keel_frame *f) {
    int64_t integer = 0;
    TRY(sole_element(f));
    TRY(element_set(f->cx, &integer, KEEL_INT64, f->result));
    return keel_return(f, keel_int(integer));
}

/* NumPy tries __index__ first, and would take an index array of one element for a number. */
static keel_status to_index_compose(keel_frame *f) {
    const keel_layout *x = &tensor_argument(f, 0)->layout;
    if (x->rank > 0) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "x must be 0-d, but has shape %s", SHAPE_TEXT(x));
    }
    return to_int_compose(f);
}

const keel_op keel_op_to_bool = {"__bool__", "Whether the only element is not zero.",
                                 KEEL_AS_METHOD, .params = KEEL_PARAMS(READABLE),
                                 .compose = to_bool_compose};

const keel_op keel_op_to_float = {"__float__", "The only element as a float.", KEEL_AS_METHOD,
                                  .params = KEEL_PARAMS(READABLE), .compose = to_float_compose};

const keel_op keel_op_to_int = {"__int__", "The only element as an int, without its fraction.",
                                KEEL_AS_METHOD, .params = KEEL_PARAMS(READABLE),
                                .compose = to_int_compose};

const keel_op keel_op_to_index = {
    "__index__", "A 0-d integer or bool tensor as an int.", KEEL_AS_METHOD,
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, .dtypes = KEEL_INTEGERS | KEEL_ONLY(KEEL_BOOL)}),
    .compose = to_index_compose};

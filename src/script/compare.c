/* Truth, identity, equality, order and membership, as in Python. */
#include "script/run.h"

typedef enum order { LESS, EQUAL, GREATER, UNORDERED } order;

keel_status truth_of(run *r, datum d, bool *result) {
    if (kind_of(d) == KEEL_KIND_TENSOR) {
        TRY(call_method(r, "__bool__", &d, 1, &d));
    }
    int64_t length = 1;
    if (kind_of(d) >= KEEL_KIND_STRING && kind_of(d) != KEEL_KIND_OBJECT) {
        TRY(length_of(r, d, &length));
    }
    *result = is_number(d) ? value_real(d.value) != 0 : length > 0 && kind_of(d) != KEEL_KIND_NONE;
    return KEEL_OK;
}

#define ORDER_OF(a, b) ((a) < (b) ? LESS : (a) > (b) ? GREATER : (a) == (b) ? EQUAL : UNORDERED)

/* Exact, though an int may have more bits than a float. */
static order order_numbers(keel_value a, keel_value b) {
    order rounded = ORDER_OF(value_real(a), value_real(b));
    if (rounded != EQUAL || (a.kind == KEEL_KIND_FLOAT && b.kind == KEEL_KIND_FLOAT)) {
        return rounded;
    }
    if (value_real(a) == 0x1p63 && (a.kind == KEEL_KIND_FLOAT || b.kind == KEEL_KIND_FLOAT)) {
        return a.kind == KEEL_KIND_FLOAT ? GREATER : LESS;
    }
    int64_t x = a.kind == KEEL_KIND_FLOAT ? (int64_t)a.real : a.integer;
    int64_t y = b.kind == KEEL_KIND_FLOAT ? (int64_t)b.real : b.integer;
    return ORDER_OF(x, y);
}

static bool is_text(keel_value value) {
    return value.kind == KEEL_KIND_STRING || value.kind == KEEL_KIND_BYTES;
}

/* UTF-8 sorts as its code points do. */
static order order_text(keel_value a, keel_value b) {
    int difference = memcmp(a.text, b.text, a.count < b.count ? a.count : b.count);
    return difference != 0 ? ORDER_OF(difference, 0) : ORDER_OF(a.count, b.count);
}

static bool satisfies(order found, operator_id id) {
    return found == LESS      ? id == OPERATOR_LESS || id == OPERATOR_LESS_EQUAL
           : found == GREATER ? id == OPERATOR_GREATER || id == OPERATOR_GREATER_EQUAL
                              : found == EQUAL && id != OPERATOR_LESS && id != OPERATOR_GREATER;
}

static bool compares_elementwise(keel_value a, keel_value b) {
    return (a.kind == KEEL_KIND_TENSOR || b.kind == KEEL_KIND_TENSOR) && a.kind != KEEL_KIND_NONE &&
           b.kind != KEEL_KIND_NONE;
}

static keel_status test_tensors(run *r, operator_id id, keel_value a, keel_value b, bool *result) {
    datum elements;
    TRY(call_operator(r, id, (datum[]){plain(a), plain(b)}, 2, &elements));
    return truth_of(r, elements, result);
}

/* Skips the items that two lists or tuples start with. */
static keel_status count_equal(run *r, keel_value a, keel_value b, size_t *count) {
    for (*count = 0; *count < a.count && *count < b.count; ++*count) {
        bool equal = false;
        TRY(values_equal(r, a.items[*count], b.items[*count], &equal));
        if (!equal) {
            break;
        }
    }
    return KEEL_OK;
}

static keel_status dicts_equal(run *r, keel_value a, keel_value b, bool *result) {
    datum positions;
    TRY(container_new(r->cx, KEEL_KIND_DICT, b.count, &positions));
    for (size_t i = 0; i < b.count; i += 2) {
        datum key;
        TRY(datum_import(r, b.items[i], &key));
        TRY(dict_put(r, positions.container, key, plain(keel_none())));
    }
    *result = true;
    for (size_t i = 0; i < a.count && *result; i += 2) {
        datum key;
        size_t position = 0;
        TRY(datum_import(r, a.items[i], &key));
        TRY(dict_find(r, positions.container, key, &position));
        *result = position != 0;
        TRY(*result ? values_equal(r, a.items[i + 1], b.items[position], result) : KEEL_OK);
    }
    return KEEL_OK;
}

/* As between the items of two lists: a tensor equals itself, whatever its elements. */
keel_status values_equal(run *r, keel_value left, keel_value right, bool *result) {
    *result = keel_same(r->cx, left, right);
    if (*result) {
        return KEEL_OK;
    }
    if (compares_elementwise(left, right)) {
        return test_tensors(r, OPERATOR_EQUAL, left, right, result);
    }
    if (value_is_number(left) && value_is_number(right)) {
        *result = order_numbers(left, right) == EQUAL;
    } else if (left.kind == KEEL_KIND_DTYPE && right.kind == KEEL_KIND_DTYPE) {
        *result = left.dtype == right.dtype;
    } else if (left.kind != right.kind || left.count != right.count) {
        *result = false;
    } else if (left.kind == KEEL_KIND_DICT) {
        return dicts_equal(r, left, right, result);
    } else if (value_has_items(left)) {
        size_t count = 0;
        TRY(count_equal(r, left, right, &count));
        *result = count == left.count;
    } else {
        *result = is_text(left) ? order_text(left, right) == EQUAL : left.handle == 0;
    }
    return KEEL_OK;
}

static keel_status test_order(run *r, operator_id id, keel_value a, keel_value b, bool *result) {
    if (compares_elementwise(a, b)) {
        return test_tensors(r, id, a, b, result);
    }
    if (value_is_number(a) && value_is_number(b)) {
        *result = satisfies(order_numbers(a, b), id);
    } else if (a.kind == b.kind && is_text(a)) {
        *result = satisfies(order_text(a, b), id);
    } else if (a.kind == b.kind && value_is_sequence(a)) {
        size_t count = 0;
        TRY(count_equal(r, a, b, &count));
        if (count < a.count && count < b.count) {
            return test_order(r, id, a.items[count], b.items[count], result);
        }
        *result = satisfies(ORDER_OF(a.count, b.count), id);
    } else {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s does not apply to %s and %s",
                         operator_table[id].symbol, value_kind_name(a), value_kind_name(b));
    }
    return KEEL_OK;
}

static keel_status contains(run *r, datum owner, datum item, bool *result) {
    if (kind_of(owner) == KEEL_KIND_DICT) {
        size_t position = 0;
        TRY(dict_find(r, owner.container, item, &position));
        *result = position != 0;
        return KEEL_OK;
    }
    if (kind_of(owner) == KEEL_KIND_STRING && kind_of(item) == KEEL_KIND_STRING) {
        *result = memmem(owner.value.text, owner.value.count, item.value.text, item.value.count);
        return KEEL_OK;
    }
    if (!is_sequence(owner)) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "`in` cannot look for %s in %s", datum_name(item),
                         datum_name(owner));
    }
    keel_value items;
    keel_value wanted;
    TRY(datum_export(r, owner, &items));
    TRY(datum_export(r, item, &wanted));
    *result = false;
    for (size_t i = 0; i < items.count && !*result; i++) {
        TRY(values_equal(r, items.items[i], wanted, result));
    }
    return KEEL_OK;
}

/* Python leaves the identity of equal numbers and strings open. Here they are one object. */
static keel_status are_one(run *r, datum a, datum b, bool *result) {
    *result = a.role == b.role && kind_of(a) == kind_of(b);
    if (!*result || a.role >= ROLE_CONTAINER) {
        *result = *result && a.container == b.container;
        return KEEL_OK;
    }
    if (a.value.kind >= KEEL_KIND_TENSOR) {
        *result = keel_same(r->cx, a.value, b.value);
        return KEEL_OK;
    }
    if (a.value.kind == KEEL_KIND_FLOAT) {
        *result = a.value.integer == b.value.integer;
        return KEEL_OK;
    }
    return values_equal(r, a.value, b.value, result);
}

static keel_status test(run *r, operator_id id, datum left, datum right, bool *result) {
    if (id == OPERATOR_IS || id == OPERATOR_IS_NOT) {
        return are_one(r, left, right, result);
    }
    if (id == OPERATOR_IN || id == OPERATOR_NOT_IN) {
        return contains(r, right, left, result);
    }
    keel_value a;
    keel_value b;
    TRY(datum_export(r, left, &a));
    TRY(datum_export(r, right, &b));
    return id == OPERATOR_EQUAL || id == OPERATOR_NOT_EQUAL ? values_equal(r, a, b, result)
                                                            : test_order(r, id, a, b, result);
}

keel_status compare(run *r, operator_id id, datum left, datum right, datum *result) {
    if (id >= OPERATOR_EQUAL &&
        compares_elementwise(keel_blank(kind_of(left), 0), keel_blank(kind_of(right), 0))) {
        return call_operator(r, id, (datum[]){left, right}, 2, result);
    }
    bool holds = false;
    TRY(test(r, id, left, right, &holds));
    bool negated = id == OPERATOR_IS_NOT || id == OPERATOR_NOT_IN || id == OPERATOR_NOT_EQUAL;
    *result = plain(keel_bool(holds != negated));
    return KEEL_OK;
}

/* Expressions, evaluated in Python's order. Recursion is bounded by the height of the tree. */
#include "script/run.h"

static keel_kind display_kind(const node *n) {
    return n->kind == NODE_LIST    ? KEEL_KIND_LIST
           : n->kind == NODE_TUPLE ? KEEL_KIND_TUPLE
                                   : KEEL_KIND_SLICE;
}

static keel_status literal_value(run *r, const node *n, keel_value *result) {
    if (n->kind == NODE_CONSTANT) {
        *result = n->value;
        return KEEL_OK;
    }
    keel_value *items = keel_scratch(r->cx, n->count, sizeof(keel_value));
    if (items == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *result = keel_items(display_kind(n), items, n->count);
    for (const node *item = first(r, n); item != NULL; item = next(r, item)) {
        TRY(literal_value(r, item, items++));
    }
    return KEEL_OK;
}

keel_status evaluate_for_op(run *r, const node *n, datum *result) {
    if (n->computed) {
        return evaluate(r, n, result);
    }
    result->role = ROLE_VALUE;
    return literal_value(r, n, &result->value);
}

static keel_status evaluate_name(run *r, const node *n, datum *result) {
    if (r->variables[n->variable].role != ROLE_UNBOUND) {
        return datum_copy(r->cx, r->variables[n->variable], result);
    }
    *result = predefined(n->value);
    return result->role != ROLE_UNBOUND ? KEEL_OK : undefined_name(r, n);
}

keel_status undefined_name(run *r, const node *name) {
    return RAISE(r, "NameError", KEEL_ERROR_VALUE, "name '%.80s' is not defined", name->value.text);
}

static keel_status evaluate_display(run *r, const node *n, datum *result) {
    TRY(container_new(r->cx, display_kind(n), n->count, result));
    for (const node *item = first(r, n); item != NULL; item = next(r, item)) {
        datum d;
        TRY(evaluate(r, item, &d));
        TRY(container_append(r->cx, result->container, d));
    }
    return KEEL_OK;
}

static keel_status evaluate_dict(run *r, const node *n, datum *result) {
    TRY(container_new(r->cx, KEEL_KIND_DICT, n->count, result));
    for (const node *item = first(r, n); item != NULL; item = next(r, next(r, item))) {
        datum key;
        datum d;
        TRY(evaluate(r, item, &key));
        TRY(evaluate(r, next(r, item), &d));
        TRY(dict_put(r, result->container, key, d));
    }
    return KEEL_OK;
}

/* Sets `*owner` if the callee is its method. */
static keel_status evaluate_callee(run *r, const node *n, datum *owner, datum *result) {
    if (n->kind != NODE_ATTRIBUTE) {
        return evaluate(r, n, result);
    }
    datum d;
    TRY(evaluate(r, first(r, n), &d));
    const keel_op *method = find_method(r, d, n->value);
    if (method != NULL) {
        *result = (datum){ROLE_OP, .op = method};
    } else if (kind_of(d) == KEEL_KIND_LIST && keel_is(n->value, builtin_append.name)) {
        *result = (datum){ROLE_BUILTIN, .builtin = &builtin_append};
    } else {
        return get_attribute(r, d, n->value, result);
    }
    *owner = d;
    return KEEL_OK;
}

static keel_status evaluate_arguments(run *r, const node *n, bool for_op, arguments *given) {
    for (; n != NULL; n = next(r, n), given->count++) {
        bool keyword = n->kind == NODE_KEYWORD;
        given->names[given->count] = keyword ? n->value.text : NULL;
        TRY((for_op ? evaluate_for_op : evaluate)(r, keyword ? first(r, n) : n,
                                                  &given->items[given->count]));
    }
    return KEEL_OK;
}

static keel_status evaluate_call(run *r, const node *n, datum *result) {
    enum { USUAL = 6 };
    datum items[USUAL];
    const char *names[USUAL];
    arguments given = {0, items, names};
    if (n->count > USUAL) {
        given.items = keel_scratch(r->cx, n->count, sizeof(datum));
        given.names = (const char **)keel_scratch(r->cx, n->count, sizeof(char *));
        if (given.items == NULL || given.names == NULL) {
            return KEEL_ERROR_MEMORY;
        }
    }
    datum callee;
    given.items[0].role = ROLE_UNBOUND;
    given.names[0] = NULL;
    TRY(evaluate_callee(r, first(r, n), &given.items[0], &callee));
    bool method = given.items[0].role != ROLE_UNBOUND;
    given.count = method;
    /* array_write changes a list, so a literal one must be a container. */
    bool for_op = callee.role == ROLE_OP && callee.op != &keel_op_array_write;
    TRY(evaluate_arguments(r, next(r, first(r, n)), for_op, &given));
    if (callee.role == ROLE_OP) {
        return (method ? call_on : call_op)(r, callee.op, given, result);
    }
    if (callee.role == ROLE_BUILTIN) {
        return callee.builtin->call(r, given, result);
    }
    return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s cannot be called", datum_name(callee));
}

keel_status evaluate_subscript(run *r, const node *n, datum *owner, datum *index) {
    TRY(evaluate(r, first(r, n), owner));
    return (has_ops(*owner) ? evaluate_for_op : evaluate)(r, next(r, first(r, n)), index);
}

static keel_status evaluate_binary(run *r, const node *n, datum *result) {
    datum left;
    datum right;
    TRY(evaluate(r, first(r, n), &left));
    if (n->operator_id == OPERATOR_AND || n->operator_id == OPERATOR_OR) {
        bool truth = false;
        TRY(truth_of(r, left, &truth));
        *result = left;
        return truth == (n->operator_id == OPERATOR_OR) ? KEEL_OK
                                                        : evaluate(r, next(r, first(r, n)), result);
    }
    TRY(evaluate(r, next(r, first(r, n)), &right));
    return apply_binary(r, n->operator_id, left, right, result);
}

static keel_status evaluate_comparison(run *r, const node *n, datum *result) {
    datum left;
    TRY(evaluate(r, first(r, n), &left));
    for (const node *link = next(r, first(r, n));; link = next(r, link)) {
        datum right;
        bool goes_on = false;
        TRY(evaluate(r, first(r, link), &right));
        TRY(compare(r, link->operator_id, left, right, result));
        TRY(link->next != 0 ? truth_of(r, *result, &goes_on) : KEEL_OK);
        if (!goes_on) {
            return KEEL_OK;
        }
        left = right;
    }
}

keel_status evaluate(run *r, const node *n, datum *result) {
    datum operand;
    datum index;
    switch (n->kind) {
    case NODE_CONSTANT:
        *result = plain(n->value);
        return KEEL_OK;
    case NODE_NAME:
        return evaluate_name(r, n, result);
    case NODE_DICT:
        return evaluate_dict(r, n, result);
    case NODE_ATTRIBUTE:
        TRY(evaluate(r, first(r, n), &operand));
        return get_attribute(r, operand, n->value, result);
    case NODE_CALL:
        return evaluate_call(r, n, result);
    case NODE_SUBSCRIPT:
        TRY(evaluate_subscript(r, n, &operand, &index));
        return get_item(r, operand, index, result);
    case NODE_UNARY:
        TRY(evaluate(r, first(r, n), &operand));
        return apply_unary(r, n->operator_id, operand, result);
    case NODE_BINARY:
        return evaluate_binary(r, n, result);
    case NODE_COMPARISON:
        return evaluate_comparison(r, n, result);
    default:
        return evaluate_display(r, n, result);
    }
}

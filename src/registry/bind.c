/* Binding arguments to an op's parameters. */
#include "registry/call.h"

#include "autograd/graph.h"
#include "core/array.h"
#include "core/value.h"

#include <inttypes.h>

static keel_status wrong_kind(const call *c, const keel_param *param, const char *wanted,
                              keel_value given) {
    return keel_fail(c->frame.cx, KEEL_ERROR_TYPE, "%s must be %s, not %s", param->name, wanted,
                     value_kind_name(given));
}

static keel_status check_dtype(const call *c, const keel_param *param, keel_dtype dtype) {
    if (param->dtypes != 0 && !keel_dtype_in(dtype, param->dtypes)) {
        return keel_fail(c->frame.cx, KEEL_ERROR_TYPE, "%s cannot be %s", param->name,
                         keel_dtype_name(dtype));
    }
    return KEEL_OK;
}

static inline keel_status bind_tensor(call *c, const keel_param *param, keel_tensor handle,
                                      size_t input) {
    tensor *x = tensor_of(c->frame.cx, handle);
    if (x == NULL) {
        return c->frame.cx->status;
    }
    c->tensors[input] = x;
    c->frame.in[input] = &x->layout;
    c->operand_dtypes |= param->type != KEEL_PARAM_TENSOR ? KEEL_ONLY(x->layout.dtype) : 0;
    c->has_past = c->has_past || x->history != NULL || x->epoch != x->storage->epoch;
    if (x->given_up) {
        x->given_up = false;
        c->given_up |= param->type != KEEL_PARAM_TENSORS ? UINT32_C(1) << input : 0;
    }
    return check_dtype(c, param, x->layout.dtype);
}

static keel_status bind_other_operand(call *c, const keel_param *param, keel_value value) {
    bool or_number = (param->flags & KEEL_OR_NUMBER) != 0;
    c->operand_dtypes = KEEL_ALL_DTYPES;
    return or_number && value_is_number(value)
               ? KEEL_OK
               : wrong_kind(c, param, or_number ? "a tensor or a number" : "a tensor", value);
}

static keel_status bind_tensors(call *c, const keel_param *param, keel_value *value) {
    keel_context *cx = c->frame.cx;
    if (value->kind == KEEL_KIND_ARRAY) {
        *value = array_to_list(cx, array_of(cx, value->array));
        TRY(keel_check(*value));
    }
    if (!value_is_sequence(*value)) {
        return wrong_kind(c, param, "a list of tensors", *value);
    }
    if (value->count == 0) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "%s holds no tensors", param->name);
    }
    if (value->count > KEEL_MAX_PARAMS) {
        c->tensors = (tensor **)keel_scratch(cx, value->count, sizeof(tensor *));
        c->frame.in = (const keel_layout **)keel_scratch(cx, value->count, sizeof(keel_layout *));
        if (c->tensors == NULL || c->frame.in == NULL) {
            return KEEL_ERROR_MEMORY;
        }
    }
    value->kind = KEEL_KIND_LIST;
    c->frame.in_count = value->count;
    for (size_t i = 0; i < value->count; i++) {
        if (value->items[i].kind != KEEL_KIND_TENSOR) {
            return keel_fail(cx, KEEL_ERROR_TYPE, "%s[%zu] must be a tensor, not %s", param->name,
                             i, value_kind_name(value->items[i]));
        }
        TRY(bind_tensor(c, param, value->items[i].tensor, i));
    }
    return KEEL_OK;
}

static keel_status bind_array(call *c, const keel_param *param, keel_value *value) {
    if (value_is_sequence(*value)) {
        *value = keel_array_value(array_from_list(c->frame.cx, *value));
    } else if (value->kind != KEEL_KIND_ARRAY) {
        return wrong_kind(c, param, "a tensor array", *value);
    }
    return keel_check(*value);
}

static keel_status bind_number(call *c, const keel_param *param, keel_value *value) {
    keel_context *cx = c->frame.cx;
    if (value->kind != KEEL_KIND_TENSOR) {
        return value_is_number(*value) ? KEEL_OK : wrong_kind(c, param, "a number", *value);
    }
    tensor *x = tensor_of(cx, value->tensor);
    TRY(graph_update(cx, x));
    if (x->layout.count != 1 || !keel_dtype_in(x->layout.dtype, KEEL_CASTABLE)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "%s must be one number, not %s of shape %s",
                         param->name, keel_dtype_name(x->layout.dtype), SHAPE_TEXT(&x->layout));
    }
    if (cx->recording && graph_edge(x) != NULL) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME,
                         "%s is read as a number, which would lose its gradient; detach it",
                         param->name);
    }
    *value = element_get(x->layout.data, x->layout.dtype);
    return KEEL_OK;
}

static keel_status bind_int(call *c, const keel_param *param, keel_value *value) {
    if (value->kind == KEEL_KIND_TENSOR) {
        TRY(bind_number(c, param, value));
    }
    if (value->kind != KEEL_KIND_INT && value->kind != KEEL_KIND_BOOL) {
        return wrong_kind(c, param, param->type == KEEL_PARAM_BOOL ? "a bool" : "an int", *value);
    }
    value->kind = KEEL_KIND_INT;
    return KEEL_OK;
}

/* The integers are copied, so that a rule can rely on them while it writes to tensors. */
static keel_status bind_ints(call *c, const keel_param *param, keel_value *value) {
    keel_context *cx = c->frame.cx;
    keel_value given = *value;
    const tensor *x = given.kind == KEEL_KIND_TENSOR ? tensor_of(cx, given.tensor) : NULL;
    size_t count = value_is_sequence(given) || given.kind == KEEL_KIND_INTS ? given.count : 1;
    if (x != NULL) {
        if (x->layout.rank > 1 || !keel_dtype_in(x->layout.dtype, KEEL_INTEGERS)) {
            return keel_fail(cx, KEEL_ERROR_TYPE,
                             "%s must be integers in a row, not %s of shape %s", param->name,
                             keel_dtype_name(x->layout.dtype), SHAPE_TEXT(&x->layout));
        }
        count = (size_t)x->layout.count;
    }
    if (param->type != KEEL_PARAM_INTS && count > KEEL_MAX_RANK) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "%s has %zu entries; the highest rank is %d",
                         param->name, count, KEEL_MAX_RANK);
    }
    int64_t *ints = c->ints + c->ints_used;
    if (count <= COUNT_OF(c->ints) - c->ints_used) {
        c->ints_used += count;
    } else {
        ints = keel_scratch(cx, count, sizeof *ints);
        if (ints == NULL) {
            return KEEL_ERROR_MEMORY;
        }
    }
    *value = keel_ints(ints, count);
    if (x != NULL) {
        return keel_read(cx, given.tensor, KEEL_INT64, ints, count * sizeof *ints);
    }
    for (size_t i = 0; i < count; i++) {
        if (given.kind == KEEL_KIND_INTS) {
            ints[i] = given.ints[i];
        } else {
            keel_value item = value_is_sequence(given) ? given.items[i] : given;
            TRY(bind_int(c, param, &item));
            ints[i] = item.integer;
        }
    }
    return KEEL_OK;
}

/* The rank that axes refer to: that of the first tensor. */
static int first_rank(const call *c) {
    const keel_layout *first = call_first_tensor(c);
    return first != NULL ? first->rank : 0;
}

static keel_status bind_axes(call *c, const keel_param *param, keel_value *value) {
    TRY(bind_ints(c, param, value));
    int64_t *axes = (int64_t *)value->ints;
    int rank = first_rank(c);
    bool seen[KEEL_MAX_RANK] = {0};
    for (size_t i = 0; i < value->count; i++) {
        TRY(axis_normalise(c->frame.cx, &axes[i], rank));
        if (seen[axes[i]]) {
            return keel_fail(c->frame.cx, KEEL_ERROR_VALUE, "%s names axis %" PRId64 " twice",
                             param->name, axes[i]);
        }
        seen[axes[i]] = true;
    }
    /* A 0-d tensor accepts axis 0, but has none for a rule to look at. */
    value->count = rank > 0 ? value->count : 0;
    return KEEL_OK;
}

/* How much of a caller's string a message quotes. */
static int quoted_length(keel_value text) { return (int)min_i64((int64_t)text.count, 40); }

static keel_status bind_dtype(call *c, const keel_param *param, keel_value *value) {
    if (value->kind == KEEL_KIND_STRING) {
        keel_dtype dtype = KEEL_BOOL;
        if (!keel_dtype_find(value->text, value->count, &dtype)) {
            return keel_fail(c->frame.cx, KEEL_ERROR_TYPE, "there is no dtype '%.*s'",
                             quoted_length(*value), value->count > 0 ? value->text : "");
        }
        *value = keel_type(dtype);
    }
    return value->kind == KEEL_KIND_DTYPE ? check_dtype(c, param, value->dtype)
                                          : wrong_kind(c, param, "a dtype", *value);
}

/* The bound string is the descriptor's own, so it lasts as long as any graph node. */
static keel_status bind_choice(call *c, const keel_param *param, keel_value *value) {
    for (const char *choice = param->choices; value->count > 0 && *choice != '\0';) {
        size_t length = strcspn(choice, "|");
        if (length == value->count && memcmp(choice, value->text, length) == 0) {
            *value = keel_text(choice, length);
            return KEEL_OK;
        }
        choice += length + (choice[length] == '|');
    }
    return keel_fail(c->frame.cx, KEEL_ERROR_VALUE, "%s must be one of %s, not '%.*s'", param->name,
                     param->choices, quoted_length(*value), value->count > 0 ? value->text : "");
}

static keel_status bind_path(call *c, const keel_param *param, keel_value *value) {
    if (value->kind != KEEL_KIND_STRING) {
        return wrong_kind(c, param, "a string", *value);
    }
    *value = keel_retain(c->frame.cx, *value);
    TRY(keel_check(*value));
    if (strlen(value->text) != value->count) {
        return keel_fail(c->frame.cx, KEEL_ERROR_VALUE, "%s holds a NUL character", param->name);
    }
    return KEEL_OK;
}

static keel_status bind_fixed(call *c, const keel_param *param, keel_value *value) {
    keel_value only = param->fallback;
    bool same = value_is_number(only)
                    ? value_is_number(*value) && value_real(*value) == value_real(only)
                    : only.kind == KEEL_KIND_STRING && keel_is(*value, only.text);
    *value = only;
    return same ? KEEL_OK
                : keel_fail(c->frame.cx, KEEL_ERROR_VALUE,
                            "%s is not implemented: only its default is accepted", param->name);
}

static keel_status bind_value(call *c, const keel_param *param, keel_value *value) {
    if (value->kind == KEEL_KIND_NONE &&
        ((param->optional && param->fallback.kind == KEEL_KIND_NONE) ||
         (param->flags & KEEL_OR_NONE) != 0)) {
        return KEEL_OK;
    }
    if (param->choices != NULL && value->kind == KEEL_KIND_STRING) {
        return bind_choice(c, param, value);
    }
    switch (param->type) {
    case KEEL_PARAM_TENSOR:
    case KEEL_PARAM_OPERAND:
        return bind_other_operand(c, param, *value);
    case KEEL_PARAM_TENSORS:
        return bind_tensors(c, param, value);
    case KEEL_PARAM_ARRAY:
        return bind_array(c, param, value);
    case KEEL_PARAM_BOOL:
        TRY(bind_int(c, param, value));
        *value = keel_bool(value->integer != 0);
        return KEEL_OK;
    case KEEL_PARAM_INT:
        return bind_int(c, param, value);
    case KEEL_PARAM_FLOAT:
        TRY(bind_number(c, param, value));
        *value = keel_float(value_real(*value));
        return KEEL_OK;
    case KEEL_PARAM_NUMBER:
        return bind_number(c, param, value);
    case KEEL_PARAM_DTYPE:
        return bind_dtype(c, param, value);
    case KEEL_PARAM_AXIS:
    case KEEL_PARAM_NEW_AXIS:
        TRY(bind_int(c, param, value));
        return axis_normalise(c->frame.cx, &value->integer,
                              first_rank(c) + (param->type == KEEL_PARAM_NEW_AXIS));
    case KEEL_PARAM_AXES:
        return bind_axes(c, param, value);
    case KEEL_PARAM_INTS:
    case KEEL_PARAM_SHAPE:
        return bind_ints(c, param, value);
    case KEEL_PARAM_CHOICE:
        return wrong_kind(c, param, "a string", *value);
    case KEEL_PARAM_PATH:
        return bind_path(c, param, value);
    case KEEL_PARAM_FIXED:
        return bind_fixed(c, param, value);
    default:
        return KEEL_OK;
    }
}

static keel_status bind_param(call *c, size_t position, bool given) {
    const keel_param *param = &c->frame.op->params[position];
    keel_value *value = &c->frame.args[position];
    if (given && value->kind == KEEL_KIND_TENSOR && param->type <= KEEL_PARAM_OPERAND) {
        return bind_tensor(c, param, value->tensor, position);
    }
    if (given) {
        TRY(value_validate(c->frame.cx, value));
    } else if (param->optional) {
        *value = param->fallback;
    } else {
        return keel_fail(c->frame.cx, KEEL_ERROR_TYPE, "%s is missing", param->name);
    }
    return bind_value(c, param, value);
}

/* The functions below fill the frame's `args`, and mark each one in `given`. */

static keel_status match_positional(call *c, const keel_value *args, size_t count, bool *given) {
    size_t position = 0;
    for (size_t i = 0; i < count; position++) {
        if (position == c->params) {
            return keel_fail(c->frame.cx, KEEL_ERROR_TYPE,
                             "takes at most %zu arguments, but %zu were given", c->params, count);
        }
        size_t run = 0;
        while ((c->frame.op->params[position].flags & KEEL_SPREAD) != 0 && i + run < count &&
               args[i + run].kind == KEEL_KIND_INT) {
            run++;
        }
        if (run > 1) {
            c->frame.args[position] = keel_items(KEEL_KIND_LIST, args + i, run);
        } else {
            value_copy(&c->frame.args[position], &args[i]);
        }
        given[position] = true;
        i += run > 1 ? run : 1;
    }
    return KEEL_OK;
}

static keel_status match_keyword(call *c, const char *name, keel_value value, bool *given) {
    keel_context *cx = c->frame.cx;
    if (name == NULL) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "a positional argument follows a keyword");
    }
    for (size_t position = 0; position < c->params; position++) {
        if (strcmp(c->frame.op->params[position].name, name) != 0) {
            continue;
        }
        if (given[position]) {
            return keel_fail(cx, KEEL_ERROR_TYPE, "%s is given twice", name);
        }
        c->frame.args[position] = value;
        given[position] = true;
        return KEEL_OK;
    }
    if (strcmp(name, "name") == 0) {
        return KEEL_OK;
    }
    return keel_fail(cx, KEEL_ERROR_TYPE, "the argument '%.40s' is unknown or not implemented",
                     name);
}

keel_status call_bind(call *c, const keel_value *args, size_t count, const char *const *names) {
    const keel_param *params = c->frame.op->params;
    for (c->params = 0; params[c->params].name != NULL; c->params++) {
        c->tensor_slots[c->params] = NULL;
        c->layout_slots[c->params] = NULL;
    }
    c->tensors = c->tensor_slots;
    c->frame.in = c->layout_slots;
    c->frame.in_count = c->params;
    c->ints_used = 0;
    c->operand_dtypes = 0;
    c->given_up = 0;
    c->has_past = false;

    bool given[KEEL_MAX_PARAMS] = {0};
    size_t positional = 0;
    while (positional < count && (names == NULL || names[positional] == NULL)) {
        positional++;
    }
    TRY(match_positional(c, args, positional, given));
    for (size_t i = positional; i < count; i++) {
        TRY(match_keyword(c, names[i], args[i], given));
    }
    for (size_t position = 0; position < c->params; position++) {
        TRY(bind_param(c, position, given[position]));
    }
    return KEEL_OK;
}

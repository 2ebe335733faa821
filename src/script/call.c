/* From a script to the op table: functions, methods, properties and operators. */
#include "script/run.h"

#include <math.h>

/* Paddle lets a shape be spread over the arguments. */
#define MAX_ARGUMENTS (KEEL_MAX_RANK + KEEL_MAX_PARAMS)

/* array_write gives a new array for a plain list, and Paddle changes that list and gives it. */
static keel_status update_list(run *r, arguments given, datum *result) {
    for (size_t i = 0; i < given.count; i++) {
        if (given.items[i].role == ROLE_CONTAINER && kind_of(given.items[i]) == KEEL_KIND_LIST &&
            (given.names[i] != NULL ? strcmp(given.names[i], "array") == 0 : i == 2)) {
            datum written;
            TRY(datum_import(r, KEEL_CALL(r->cx, array_move_to_list, result->value), &written));
            *result = given.items[i];
            return container_replace(r->cx, result->container, written.container);
        }
    }
    return KEEL_OK;
}

/* What NumPy gives where Paddle gives `result`. */
static void as_numpy(const keel_op *op, datum *result) {
    if (kind_of(*result) == KEEL_KIND_TENSOR || kind_of(*result) == KEEL_KIND_DTYPE) {
        result->role = ROLE_NUMPY;
    } else if (result->role == ROLE_CONTAINER && strcmp(op->name, "shape") == 0) {
        result->container->kind = KEEL_KIND_TUPLE;
    }
}

keel_status call_op(run *r, const keel_op *op, arguments given, datum *result) {
    keel_value values[MAX_ARGUMENTS];
    if (given.count > MAX_ARGUMENTS) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s: %zu arguments are too many", op->name,
                         given.count);
    }
    for (size_t i = 0; i < given.count; i++) {
        TRY(datum_export(r, given.items[i], &values[i]));
        values[i].count = given.items[i].role == ROLE_NUMPY ? 0 : values[i].count;
    }
    bool keywords = given.names != NULL && given.count > 0 && given.names[given.count - 1] != NULL;
    const char *const *names = keywords ? given.names : NULL;
    TRY(datum_import(r,
                     r->host.call != NULL
                         ? r->host.call(r->host.user, r->cx, op, values, given.count, names)
                         : keel_call(r->cx, op, values, given.count, names),
                     result));
    if (op == &keel_op_numpy) {
        as_numpy(op, result);
    }
    return op == &keel_op_array_write ? update_list(r, given, result) : KEEL_OK;
}

/* A NumPy array has only the attributes that mean what a tensor's do. */
static bool numpy_has(keel_value name) {
    static const char *const shared[] = {"__bool__",    "__float__", "__index__",   "__int__",
                                         "__getitem__", "__len__",   "__setitem__", "all",
                                         "any",         "astype",    "dtype",       "item",
                                         "ndim",        "shape",     "size",        "tolist"};
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (keel_is(name, shared[i])) {
            return true;
        }
    }
    return false;
}

static const keel_op *find_on(const run *r, datum owner, uint32_t place, keel_value name) {
    if (kind_of(owner) != KEEL_KIND_TENSOR || (owner.role == ROLE_NUMPY && !numpy_has(name))) {
        return NULL;
    }
    return keel_op_find(r->cx, place, name.text, name.count);
}

const keel_op *find_method(const run *r, datum owner, keel_value name) {
    return kind_of(owner) == KEEL_KIND_ARRAY
               ? keel_op_find(r->cx, KEEL_AS_ARRAY_METHOD, name.text, name.count)
               : find_on(r, owner, KEEL_AS_METHOD, name);
}

keel_status call_on(run *r, const keel_op *op, arguments given, datum *result) {
    bool numpy = given.items[0].role == ROLE_NUMPY;
    TRY(call_op(r, op, given, result));
    if (numpy) {
        as_numpy(op, result);
    }
    return KEEL_OK;
}

keel_status call_method(run *r, const char *name, datum *items, size_t count, datum *result) {
    const keel_op *op = find_method(r, items[0], keel_string(name));
    if (op == NULL) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s has no %s", datum_name(items[0]), name);
    }
    return call_on(r, op, (arguments){count, items}, result);
}

static bool is_paddle_tensor(datum d) {
    return d.role == ROLE_VALUE && d.value.kind == KEEL_KIND_TENSOR;
}

keel_status call_operator(run *r, operator_id id, datum *operands, int count, datum *result) {
    const char *symbol = operator_table[id].symbol;
    bool numpy = !is_paddle_tensor(operands[0]) && !is_paddle_tensor(operands[count - 1]);
    if (numpy && operator_table[id].precedence != PRECEDENCE_COMPARISON) {
        return keel_fail(
            r->cx, KEEL_ERROR_TYPE,
            "NumPy's %s is not part of the script language; use paddle.to_tensor first", symbol);
    }
    for (const keel_operator *o = keel_operators; o->symbol != NULL; o++) {
        if (o->symbol[0] == symbol[0] && o->operands == count && strcmp(o->symbol, symbol) == 0) {
            TRY(call_op(r, o->op, (arguments){(size_t)count, operands}, result));
            result->role = numpy ? ROLE_NUMPY : result->role;
            return KEEL_OK;
        }
    }
    return keel_fail(r->cx, KEEL_ERROR_TYPE, "a tensor has no %s%s", count == 1 ? "unary " : "",
                     symbol);
}

static datum module_attribute(const run *r, const module *owner, keel_value name) {
    const keel_op *op = keel_op_find(r->cx, owner->place, name.text, name.count);
    if (op != NULL) {
        return (datum){ROLE_OP, .op = op};
    }
    const module *child = module_child(owner, name);
    if (child != NULL) {
        return (datum){ROLE_MODULE, .module = child};
    }
    keel_dtype dtype = KEEL_BOOL;
    if (owner->parent == NULL && keel_dtype_find(name.text, name.count, &dtype) &&
        (owner != module_numpy || numpy_has_dtype(dtype))) {
        return (datum){owner == module_numpy ? ROLE_NUMPY : ROLE_VALUE, keel_type(dtype)};
    }
    if (owner == module_numpy && (keel_is(name, "inf") || keel_is(name, "nan"))) {
        return plain(keel_float(keel_is(name, "inf") ? INFINITY : NAN));
    }
    bool array = owner == module_numpy && keel_is(name, "array");
    return (datum){array ? ROLE_BUILTIN : ROLE_UNBOUND, .builtin = &builtin_numpy_array};
}

static keel_status no_attribute(run *r, datum owner, const char *which, keel_value name) {
    return RAISE(r, "AttributeError", KEEL_ERROR_TYPE, "%s has no %sattribute '%.80s' in Keel",
                 owner.role == ROLE_MODULE ? owner.module->path : datum_name(owner), which,
                 name.text);
}

keel_status get_attribute(run *r, datum owner, keel_value name, datum *result) {
    if (owner.role == ROLE_MODULE) {
        *result = module_attribute(r, owner.module, name);
        return result->role != ROLE_UNBOUND ? KEEL_OK : no_attribute(r, owner, "", name);
    }
    const keel_op *property = find_on(r, owner, KEEL_AS_PROPERTY, name);
    if (property != NULL) {
        return call_on(r, property, (arguments){1, &owner}, result);
    }
    if (find_method(r, owner, name) != NULL) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "the method '%s' must be called", name.text);
    }
    return no_attribute(r, owner, "", name);
}

keel_status set_attribute(run *r, datum owner, keel_value name, datum d) {
    const keel_op *setter = find_on(r, owner, KEEL_AS_SETTER, name);
    if (setter == NULL) {
        return no_attribute(r, owner, "writable ", name);
    }
    return call_op(r, setter, (arguments){2, (datum[]){owner, d}}, &d);
}

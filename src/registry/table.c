/* The op table: constant data for the built-in ops, and the context's copies of the others. */
#include "registry/call.h"

#include "core/value.h"

#include <keel/ops.h>

#define KEEL_ENTRY(id) &keel_op_##id,
#define KEEL_UNARY KEEL_ENTRY
#define KEEL_BINARY KEEL_ENTRY
static const keel_op *const built_in[] = {
#include <keel/ops/all.def>
};

const keel_operator keel_operators[] = {
    {"+", "add", 2, &keel_op_add},
    {"-", "sub", 2, &keel_op_subtract},
    {"*", "mul", 2, &keel_op_multiply},
    {"/", "truediv", 2, &keel_op_divide},
    {"//", "floordiv", 2, &keel_op_floor_divide},
    {"%", "mod", 2, &keel_op_remainder},
    {"**", "pow", 2, &keel_op_pow},
    {"@", "matmul", 2, &keel_op_matmul},
    {"&", "and", 2, &keel_op_bitwise_and},
    {"|", "or", 2, &keel_op_bitwise_or},
    {"^", "xor", 2, &keel_op_bitwise_xor},
    {"==", "eq", 2, &keel_op_equal},
    {"!=", "ne", 2, &keel_op_not_equal},
    {"<", "lt", 2, &keel_op_less_than},
    {"<=", "le", 2, &keel_op_less_equal},
    {">", "gt", 2, &keel_op_greater_than},
    {">=", "ge", 2, &keel_op_greater_equal},
    {"-", "neg", 1, &keel_op_neg},
    {"~", "invert", 1, &keel_op_bitwise_not},
    {0},
};

/* One allocation: this, then the text that `op` and `params` point to. */
typedef struct registered_op {
    registration link;
    keel_op op;
    keel_param params[KEEL_MAX_PARAMS + 1];
    char text[];
} registered_op;

size_t keel_op_count(const keel_context *cx) {
    return COUNT_OF(built_in) + (cx->registered != NULL ? cx->registered->number : 0);
}

const keel_op *keel_op_at(const keel_context *cx, size_t index) {
    if (index < COUNT_OF(built_in)) {
        return built_in[index];
    }
    for (const registration *link = cx->registered; link != NULL; link = link->older) {
        if (link->number - 1 == index - COUNT_OF(built_in)) {
            return &((const registered_op *)link)->op;
        }
    }
    return NULL;
}

static bool matches(const keel_op *op, uint32_t places, const char *name, size_t length) {
    return op->name[0] == name[0] && op->name[length - 1] == name[length - 1] &&
           op->name[length] == '\0' && (op->places & places) != 0 &&
           memcmp(op->name, name, length) == 0;
}

const keel_op *keel_op_find(const keel_context *cx, uint32_t places, const char *name,
                            size_t length) {
    if (length == 0 || length >= sizeof built_in[0]->name || name[length - 1] == '\0') {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (matches(built_in[i], places, name, length)) {
            return built_in[i];
        }
    }
    for (const registration *link = cx->registered; link != NULL; link = link->older) {
        if (matches(&((const registered_op *)link)->op, places, name, length)) {
            return &((const registered_op *)link)->op;
        }
    }
    return NULL;
}

/* Copies `length` bytes and a NUL to `*room`, if that is not NULL, and counts them in `*size`. */
static const char *place_text(char *room, size_t *size, const char *text, size_t length) {
    char *copy = room != NULL ? room + *size : NULL;
    if (copy != NULL) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    *size += length + 1;
    return copy;
}

/* Copies `op` into `to` and its text into `room`, or only measures if `room` is NULL. */
static size_t copy_op(registered_op *to, char *room, const keel_op *op) {
    size_t size = 0;
    to->op = *op;
    to->op.doc = place_text(room, &size, op->doc, strlen(op->doc));
    to->op.params = to->params;
    memset(to->params, 0, sizeof to->params);
    for (size_t i = 0; op->params[i].name != NULL; i++) {
        keel_param param = op->params[i];
        param.name = place_text(room, &size, param.name, strlen(param.name));
        if (param.choices != NULL) {
            param.choices = place_text(room, &size, param.choices, strlen(param.choices));
        }
        if (param.fallback.kind == KEEL_KIND_STRING) {
            param.fallback.text =
                place_text(room, &size, param.fallback.text, param.fallback.count);
        }
        to->params[i] = param;
    }
    return size;
}

keel_status keel_op_register(keel_context *cx, const keel_op *op, const keel_op **registered) {
    if (op == NULL) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "there is no op to register");
    }
    const char *fault = op_fault(op);
    if (fault == NULL && keel_op_find(cx, op->places, op->name, strlen(op->name)) != NULL) {
        fault = "a name that is taken";
    }
    if (fault != NULL) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the op '%.31s' has %s", op->name, fault);
    }
    registered_op measured;
    size_t size = sizeof measured + copy_op(&measured, NULL, op);
    registered_op *copy = memory_allocate(cx, size);
    if (copy == NULL) {
        return cx->status;
    }
    copy_op(copy, copy->text, op);
    copy->op.owner = cx;
    copy->link = (registration){cx->registered, size, keel_op_count(cx) - COUNT_OF(built_in) + 1};
    cx->registered = &copy->link;
    if (registered != NULL) {
        *registered = &copy->op;
    }
    return KEEL_OK;
}

/* Handles, values and scopes.
 *
 * A handle is one reference to an object. Every handle that a function returns is new and is the
 * caller's to release; no function takes over a handle that it is given. Using a handle after its
 * release, or in another context, is KEEL_ERROR_HANDLE.
 *
 * A function that fails returns a handle that carries the status. Such a handle owns nothing, and
 * a function given one passes the failure on, so a whole expression is checked once. */
#ifndef KEEL_VALUE_H
#define KEEL_VALUE_H

#include <keel/context.h>
#include <keel/dtype.h>

#include <string.h>

#define KEEL_MAX_DEPTH 64                   /* of nested lists, tuples and dicts */
#define KEEL_MAX_ENTRIES (INT64_C(1) << 26) /* in one value, counting a shared list each time */

typedef struct keel_tensor {
    uint64_t bits;
} keel_tensor;

typedef struct keel_array {
    uint64_t bits;
} keel_array;

typedef struct keel_scope {
    uint64_t bits;
} keel_scope;

typedef enum keel_kind {
    KEEL_KIND_NONE,
    KEEL_KIND_ELLIPSIS,
    KEEL_KIND_BOOL,   /* integer: 0 or 1 */
    KEEL_KIND_INT,    /* integer */
    KEEL_KIND_FLOAT,  /* real */
    KEEL_KIND_DTYPE,  /* dtype */
    KEEL_KIND_STRING, /* text, count: UTF-8, which may hold NUL */
    KEEL_KIND_BYTES,  /* text, count */
    KEEL_KIND_INTS,   /* ints, count: a list of integers, for arguments only */
    KEEL_KIND_LIST,   /* items, count */
    KEEL_KIND_TUPLE,  /* items, count */
    KEEL_KIND_DICT,   /* items, count: keys and values alternate, so count is even */
    KEEL_KIND_SLICE,  /* items, count: start, stop and step */
    KEEL_KIND_TENSOR, /* tensor */
    KEEL_KIND_ARRAY,  /* array */
    KEEL_KIND_OBJECT, /* handle: a capsule, a script, an open checkpoint */
    KEEL_KIND_FAILED, /* handle: carries the status */
} keel_kind;

/* What ops take and return.
 *
 * An argument may point at the caller's own memory, with `handle` zero. Text and items that Keel
 * returns are immutable and live as long as `handle` does; text is followed by a NUL. The handles
 * inside such items belong to the container: retain one to keep it longer. */
typedef struct keel_value {
    keel_kind kind;
    size_t count;
    union {
        int64_t integer;
        double real;
        keel_dtype dtype;
        const char *text;
        const int64_t *ints;
        const struct keel_value *items;
    };
    union {
        uint64_t handle;
        keel_tensor tensor;
        keel_array array;
    };
} keel_value;

/* Values that borrow what they are given and need no release. */

static inline keel_value keel_blank(keel_kind kind, size_t count) {
    keel_value value = {kind, count, {0}, {0}};
    return value;
}

static inline keel_value keel_none(void) { return keel_blank(KEEL_KIND_NONE, 0); }

#define KEEL_CONSTRUCTOR_(name, parameters, kind, count, assignment)                               \
    static inline keel_value name parameters {                                                     \
        keel_value value = keel_blank(kind, count);                                                \
        value.assignment;                                                                          \
        return value;                                                                              \
    }
KEEL_CONSTRUCTOR_(keel_bool, (bool truth), KEEL_KIND_BOOL, 0, integer = truth)
KEEL_CONSTRUCTOR_(keel_int, (int64_t integer), KEEL_KIND_INT, 0, integer = integer)
KEEL_CONSTRUCTOR_(keel_float, (double real), KEEL_KIND_FLOAT, 0, real = real)
KEEL_CONSTRUCTOR_(keel_type, (keel_dtype dtype), KEEL_KIND_DTYPE, 0, dtype = dtype)
KEEL_CONSTRUCTOR_(keel_text, (const char *text, size_t count), KEEL_KIND_STRING, count, text = text)
KEEL_CONSTRUCTOR_(keel_string, (const char *text), KEEL_KIND_STRING, strlen(text), text = text)
KEEL_CONSTRUCTOR_(keel_ints, (const int64_t *ints, size_t count), KEEL_KIND_INTS, count,
                  ints = ints)
KEEL_CONSTRUCTOR_(keel_items, (keel_kind kind, const keel_value *items, size_t count), kind, count,
                  items = items)
KEEL_CONSTRUCTOR_(keel_tensor_value, (keel_tensor tensor), KEEL_KIND_TENSOR, 0, tensor = tensor)
KEEL_CONSTRUCTOR_(keel_array_value, (keel_array array), KEEL_KIND_ARRAY, 0, array = array)
KEEL_CONSTRUCTOR_(keel_scope_value, (keel_scope scope), KEEL_KIND_OBJECT, 0, handle = scope.bits)
KEEL_CONSTRUCTOR_(keel_failed, (keel_status status), KEEL_KIND_FAILED, 0, handle = (uint64_t)status)

static inline keel_value keel_identity(keel_value value) { return value; }

/* Whether `value` is the string `text`. */
static inline bool keel_is(keel_value value, const char *text) {
    return value.kind == KEEL_KIND_STRING && value.count == strlen(text) &&
           (value.count == 0 || memcmp(value.text, text, value.count) == 0);
}

/* KEEL_VALUE(x) makes a value of a tensor, an array, a C number or a C string. C's `true` and
 * enumerators are integers: write keel_bool(true) or keel_type(KEEL_FLOAT32) where it matters. */
#define KEEL_VALUE(x)                                                                              \
    _Generic((x),                                                                                  \
        keel_value: keel_identity,                                                                 \
        keel_tensor: keel_tensor_value,                                                            \
        keel_array: keel_array_value,                                                              \
        keel_scope: keel_scope_value,                                                              \
        keel_dtype: keel_type,                                                                     \
        bool: keel_bool,                                                                           \
        float: keel_float,                                                                         \
        double: keel_float,                                                                        \
        char *: keel_string,                                                                       \
        const char *: keel_string,                                                                 \
        default: keel_int)(x)

/* KEEL_VALUES(a, b) is an array of up to ten values followed by its length. */
#define KEEL_VALUES(...)                                                                           \
    (const keel_value[]){KEEL_PICK_(__VA_ARGS__, KEEL_10_, KEEL_9_, KEEL_8_, KEEL_7_, KEEL_6_,     \
                                    KEEL_5_, KEEL_4_, KEEL_3_, KEEL_2_, KEEL_VALUE,                \
                                    0)(__VA_ARGS__)},                                              \
        KEEL_PICK_(__VA_ARGS__, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define KEEL_PICK_(a, b, c, d, e, f, g, h, i, j, picked, ...) picked
#define KEEL_2_(x, ...) KEEL_VALUE(x), KEEL_VALUE(__VA_ARGS__)
#define KEEL_3_(x, ...) KEEL_VALUE(x), KEEL_2_(__VA_ARGS__)
#define KEEL_4_(x, ...) KEEL_VALUE(x), KEEL_3_(__VA_ARGS__)
#define KEEL_5_(x, ...) KEEL_VALUE(x), KEEL_4_(__VA_ARGS__)
#define KEEL_6_(x, ...) KEEL_VALUE(x), KEEL_5_(__VA_ARGS__)
#define KEEL_7_(x, ...) KEEL_VALUE(x), KEEL_6_(__VA_ARGS__)
#define KEEL_8_(x, ...) KEEL_VALUE(x), KEEL_7_(__VA_ARGS__)
#define KEEL_9_(x, ...) KEEL_VALUE(x), KEEL_8_(__VA_ARGS__)
#define KEEL_10_(x, ...) KEEL_VALUE(x), KEEL_9_(__VA_ARGS__)

/* Literals, valid to the end of the enclosing block. */
#define KEEL_LIST(...) keel_items(KEEL_KIND_LIST, KEEL_VALUES(__VA_ARGS__))
#define KEEL_TUPLE(...) keel_items(KEEL_KIND_TUPLE, KEEL_VALUES(__VA_ARGS__))
#define KEEL_DICT(...) keel_items(KEEL_KIND_DICT, KEEL_VALUES(__VA_ARGS__))
#define KEEL_SLICE(start, stop, step) keel_items(KEEL_KIND_SLICE, KEEL_VALUES(start, stop, step))

/* Each macro below takes a tensor, an array or a value, and calls the function after it. */

/* The status that a handle carries. KEEL_OK does not say that the handle is still live. */
#define keel_check(x) keel_value_check(KEEL_VALUE(x))
static inline KEEL_MUST_USE keel_status keel_value_check(keel_value value) {
    return value.handle <= KEEL_ERROR_HANDLE ? (keel_status)value.handle : KEEL_OK;
}

/* A new reference to the same object. Text and items in the caller's memory are copied, so this
 * is also how a string, list, tuple or dict is made. */
#define keel_retain(cx, x) keel_value_retain(cx, KEEL_VALUE(x))
KEEL_API KEEL_MUST_USE keel_value keel_value_retain(keel_context *cx, keel_value value);

/* Gives up one reference. A value that owns nothing, a failed one included, is accepted. */
#define keel_release(cx, x) keel_value_release(cx, KEEL_VALUE(x))
KEEL_API keel_status keel_value_release(keel_context *cx, keel_value value);

/* Takes a handle out of every open scope: it lives until it is released. */
#define keel_keep(cx, x) keel_value_keep(cx, KEEL_VALUE(x))
KEEL_API KEEL_MUST_USE keel_status keel_value_keep(keel_context *cx, keel_value value);

/* Whether two live handles refer to one object. */
#define keel_same(cx, x, y) keel_value_same(cx, KEEL_VALUE(x), KEEL_VALUE(y))
KEEL_API bool keel_value_same(const keel_context *cx, keel_value x, keel_value y);

/* A scope releases every handle made since it was opened, inner scopes included. If it could not
 * be opened, keel_check and closing it return that failure, and nothing is released. */
KEEL_API KEEL_MUST_USE keel_scope keel_scope_open(keel_context *cx);
KEEL_API keel_status keel_scope_close(keel_context *cx, keel_scope scope);

/* Closes a scope and returns a new reference to `x`, which may be one of its temporaries. This
 * needs no memory, so it fails only if `x` or the scope had. */
#define keel_scope_return(cx, scope, x) keel_scope_return_value(cx, scope, KEEL_VALUE(x))
KEEL_API KEEL_MUST_USE keel_value keel_scope_return_value(keel_context *cx, keel_scope scope,
                                                          keel_value value);

#endif

/* Checking values, and the boxes that hold the context's strings, lists, tuples and dicts. */
#include "core/value.h"

#include "core/array.h"
#include "core/handle.h"

/* How far a value unfolds. A box knows its own, so sharing one never hides a size. */
typedef struct extent {
    int64_t depth;
    int64_t entries;
} extent;

/* Items, whose handles the box holds, or text and a NUL. */
typedef struct box {
    object header;
    extent extent; /* depth 0 for text */
    size_t count;
    keel_value items[];
} box;

static void box_clear(keel_context *cx, object *self) {
    box *b = (box *)self;
    for (size_t i = 0; b->extent.depth > 0 && i < b->count; i++) {
        if (b->items[i].handle != 0) {
            handle_release_held(cx, b->items[i].handle);
        }
    }
}

static const object_class box_class = {"a string or a list", TALLY_OTHERS, box_clear};

const char *value_kind_name(keel_value value) {
    static const char *const names[] = {
        [KEEL_KIND_NONE] = "None",
        [KEEL_KIND_ELLIPSIS] = "Ellipsis",
        [KEEL_KIND_BOOL] = "a bool",
        [KEEL_KIND_INT] = "an int",
        [KEEL_KIND_FLOAT] = "a float",
        [KEEL_KIND_DTYPE] = "a dtype",
        [KEEL_KIND_STRING] = "a string",
        [KEEL_KIND_BYTES] = "bytes",
        [KEEL_KIND_INTS] = "a list",
        [KEEL_KIND_LIST] = "a list",
        [KEEL_KIND_TUPLE] = "a tuple",
        [KEEL_KIND_DICT] = "a dict",
        [KEEL_KIND_SLICE] = "a slice",
        [KEEL_KIND_TENSOR] = "a tensor",
        [KEEL_KIND_ARRAY] = "a tensor array",
        [KEEL_KIND_OBJECT] = "an object",
    };
    return (size_t)value.kind < COUNT_OF(names) ? names[value.kind] : "a value of no known kind";
}

static bool has_text(keel_value value) {
    return value.kind == KEEL_KIND_STRING || value.kind == KEEL_KIND_BYTES;
}

static bool has_contents(keel_value value) {
    return value.kind >= KEEL_KIND_STRING && value.kind <= KEEL_KIND_SLICE;
}

static bool is_well_formed(keel_value value) {
    if (has_contents(value)) {
        return (value.text != NULL || value.count == 0) &&
               (value.kind != KEEL_KIND_DICT || value.count % 2 == 0) &&
               (value.kind != KEEL_KIND_SLICE || value.count == 3);
    }
    return (unsigned)value.kind < KEEL_KIND_STRING && value.handle == 0 &&
           (value.kind != KEEL_KIND_DTYPE || keel_dtype_in(value.dtype, KEEL_ALL_DTYPES)) &&
           (value.kind != KEEL_KIND_BOOL || value.integer == 0 || value.integer == 1);
}

/* Checks one value, without its items. `*owner` is the object that it shows whole, or NULL. */
static keel_status find_owner(keel_context *cx, keel_value value, object **owner) {
    *owner = NULL;
    const object_class *class = &box_class;
    if (value.kind >= KEEL_KIND_TENSOR && value.kind <= KEEL_KIND_FAILED) {
        class = value.kind == KEEL_KIND_TENSOR ? &tensor_class : NULL;
        class = value.kind == KEEL_KIND_ARRAY ? &array_class : class;
    } else if (!is_well_formed(value)) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "%s is malformed", value_kind_name(value));
    } else if (value.handle == 0) {
        return KEEL_OK;
    }
    object *found = handle_object(cx, value.handle, class);
    if (found == NULL) {
        return cx->status;
    }
    const box *b = (box *)found;
    if (class != &box_class || (value.items == b->items && value.count == b->count &&
                                (b->extent.depth > 0 ? value_has_items(value) : has_text(value)))) {
        *owner = found;
    }
    return KEEL_OK;
}

/* Adds a value, found at `depth`, to `*total`. */
static keel_status measure_whole(keel_context *cx, keel_value value, int64_t depth, extent *total);

static inline keel_status measure(keel_context *cx, const keel_value *value, int64_t depth,
                                  extent *total) {
    bool plain = value->kind == KEEL_KIND_INT || value->kind == KEEL_KIND_FLOAT ||
                 value->kind == KEEL_KIND_NONE;
    return plain && value->handle == 0 ? KEEL_OK : measure_whole(cx, *value, depth, total);
}

static keel_status measure_whole(keel_context *cx, keel_value value, int64_t depth, extent *total) {
    object *owner = NULL;
    TRY(find_owner(cx, value, &owner));
    if (!value_has_items(value) && value.kind != KEEL_KIND_INTS) {
        return KEEL_OK;
    }
    size_t count = value.count <= KEEL_MAX_ENTRIES ? value.count : KEEL_MAX_ENTRIES + 1;
    extent own = owner != NULL ? ((box *)owner)->extent : (extent){1, (int64_t)count};
    total->depth = max_i64(total->depth, depth + own.depth);
    total->entries += own.entries;
    if (total->depth > KEEL_MAX_DEPTH) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a value is nested more than %d deep",
                         KEEL_MAX_DEPTH);
    }
    if (total->entries > KEEL_MAX_ENTRIES) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a value has more than %lld entries",
                         (long long)KEEL_MAX_ENTRIES);
    }
    for (size_t i = 0; owner == NULL && value_has_items(value) && i < value.count; i++) {
        TRY(measure(cx, &value.items[i], depth + 1, total));
    }
    return KEEL_OK;
}

keel_status value_validate(keel_context *cx, const keel_value *value) {
    return measure(cx, value, 0, &(extent){0});
}

static box *box_text(keel_context *cx, keel_value value) {
    size_t size = 0;
    box *b = object_new(cx, &box_class,
                        checked_add(sizeof *b + 1, value.count, &size) ? size : SIZE_MAX);
    if (b != NULL) {
        b->extent = (extent){0};
        b->count = value.count;
        char *text = (char *)b->items;
        if (value.count > 0) {
            memcpy(text, value.text, value.count);
        }
        text[value.count] = '\0';
    }
    return b;
}

static keel_value retain_valid(keel_context *cx, keel_value value, extent *size);

static box *box_items(keel_context *cx, keel_value value) {
    box *b = object_new(cx, &box_class, sizeof *b + value.count * sizeof(keel_value));
    if (b == NULL) {
        return NULL;
    }
    b->extent = (extent){1, (int64_t)value.count};
    for (b->count = 0; b->count < value.count; b->count++) {
        extent size = {0};
        keel_value item = value.kind == KEEL_KIND_INTS
                              ? keel_int(value.ints[b->count])
                              : retain_valid(cx, value.items[b->count], &size);
        if (keel_check(item) != KEEL_OK) {
            object_release(cx, b);
            return NULL;
        }
        if (item.handle != 0) {
            handle_hold(cx, item.handle);
        }
        b->items[b->count] = item;
        b->extent.depth = max_i64(b->extent.depth, size.depth + 1);
        b->extent.entries += size.entries;
    }
    return b;
}

static keel_value retain_valid(keel_context *cx, keel_value value, extent *size) {
    object *owner = NULL;
    if (value.kind < KEEL_KIND_STRING || find_owner(cx, value, &owner) != KEEL_OK) {
        return value;
    }
    if (owner != NULL) {
        object_retain(owner);
    } else {
        owner = (object *)(has_text(value) ? box_text(cx, value) : box_items(cx, value));
    }
    if (owner != NULL && has_contents(value)) {
        *size = ((box *)owner)->extent;
        value.kind = value.kind == KEEL_KIND_INTS ? KEEL_KIND_LIST : value.kind;
        value.items = ((box *)owner)->items;
    }
    value.handle = handle_adopt(cx, owner);
    return keel_check(value) == KEEL_OK ? value : keel_failed(cx->status);
}

keel_value keel_value_retain(keel_context *cx, keel_value value) {
    keel_status status = value_validate(cx, &value);
    return status == KEEL_OK ? retain_valid(cx, value, &(extent){0}) : keel_failed(status);
}

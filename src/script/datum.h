/* What a script's expressions evaluate to.
 *
 * Keel's own lists are immutable, and a script's are not: they are containers, which become values
 * only on their way to an op. A datum that a function gives back belongs to the statement's scope.
 * One in a variable or a container is held there. */
#ifndef KEEL_SCRIPT_DATUM_H
#define KEEL_SCRIPT_DATUM_H

#include "core/value.h"
#include "script/lookup.h"
#include "script/module.h"

typedef struct run run;
typedef struct container container;

typedef enum role {
    ROLE_UNBOUND,
    ROLE_VALUE,
    ROLE_NUMPY,     /* the value is a tensor that stands for an array, or its dtype */
    ROLE_CONTAINER, /* the value is its handle */
    ROLE_MODULE,
    ROLE_OP,
    ROLE_BUILTIN,
} role;

typedef struct datum {
    role role;
    keel_value value;
    union {
        container *container;
        const module *module;
        const keel_op *op;
        const struct builtin *builtin;
    };
} datum;

struct container {
    object header;
    keel_kind kind; /* LIST, TUPLE, DICT or SLICE */
    datum *items;   /* of a dict, keys and values in turn */
    size_t count;
    size_t capacity;
    lookup keys;

    /* Greater than that of any container that holds this one, and below KEEL_MAX_DEPTH. So there
     * are no cycles, and recursion is bounded. */
    int level;

    /* What the export numbered `export_number` made of it, so that sharing stays sharing. */
    uint64_t export_number;
    const keel_value *exported;
    size_t weight;
};

static inline datum plain(keel_value value) { return (datum){ROLE_VALUE, value}; }

/* As an op would see it. Modules and functions are KEEL_KIND_OBJECT. */
static inline keel_kind kind_of(datum d) {
    return d.role == ROLE_CONTAINER ? d.container->kind
           : d.role >= ROLE_MODULE  ? KEEL_KIND_OBJECT
                                    : d.value.kind;
}

static inline bool is_number(datum d) { return d.role == ROLE_VALUE && value_is_number(d.value); }
static inline bool is_integer(datum d) { return is_number(d) && d.value.kind != KEEL_KIND_FLOAT; }

/* Whether a float's whole part is an int. */
static inline bool fits_int(double real) { return real >= -0x1p63 && real < 0x1p63; }

static inline bool is_sequence(datum d) {
    return kind_of(d) == KEEL_KIND_LIST || kind_of(d) == KEEL_KIND_TUPLE;
}

static inline bool numpy_has_dtype(keel_dtype dtype) {
    return dtype != KEEL_BFLOAT16 && dtype != KEEL_FLOAT8_E4M3FN && dtype != KEEL_FLOAT8_E5M2;
}

/* For messages: "a list", "a module". */
const char *datum_name(datum d);

/* Another reference, in the statement's scope. */
KEEL_MUST_USE keel_status datum_copy(keel_context *cx, datum d, datum *result);

/* Replaces, or gives up, what a variable or an item holds. */
KEEL_MUST_USE keel_status datum_store(keel_context *cx, datum *place, datum d);
void datum_clear(keel_context *cx, datum *place);

/* From a value that lives at least as long as the statement's scope. */
KEEL_MUST_USE keel_status datum_import(run *r, keel_value value, datum *result);

/* To a value that borrows from the datum and from the innermost scope. */
KEEL_MUST_USE keel_status datum_export(run *r, datum d, keel_value *result);

/* An empty container with room for `capacity` items. */
KEEL_MUST_USE keel_status container_new(keel_context *cx, keel_kind kind, size_t capacity,
                                        datum *result);

/* Replaces the item at `index`, or appends if that is the count. */
KEEL_MUST_USE keel_status container_put(keel_context *cx, container *self, size_t index, datum d);

static inline KEEL_MUST_USE keel_status container_append(keel_context *cx, container *self,
                                                         datum d) {
    return container_put(cx, self, self->count, d);
}

/* Appends `count` items from `from`, which may be `self`, starting at `start`, `step` apart. */
KEEL_MUST_USE keel_status container_extend(keel_context *cx, container *self, const container *from,
                                           int64_t start, int64_t step, size_t count);

/* Gives a list the items of `other`, a list that nothing holds, which gets the old ones. */
KEEL_MUST_USE keel_status container_replace(keel_context *cx, container *self, container *other);

/* Removes `count` adjacent items. */
void container_remove(keel_context *cx, container *self, size_t index, size_t count);

/* The position in `items` of a key's value, or 0 if there is no such key. */
KEEL_MUST_USE keel_status dict_find(run *r, const container *self, datum key, size_t *position);
KEEL_MUST_USE keel_status dict_put(run *r, container *self, datum key, datum d);

#endif

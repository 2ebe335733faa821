/* A running script, and the parts of the interpreter. Each gives its result through its last
 * parameter, which is not to be used after a failure. */
#ifndef KEEL_SCRIPT_RUN_H
#define KEEL_SCRIPT_RUN_H

#include "script/datum.h"

#include <keel/ops.h>

struct run {
    object header;
    keel_context *cx;
    script *script;
    keel_host host;
    const char *exception; /* of the failure under way, if its status does not name it */
    uint64_t exports;
    datum variables[];
};

static inline const node *first(const run *r, const node *n) { return first_child(r->script, n); }
static inline const node *next(const run *r, const node *n) { return next_sibling(r->script, n); }

/* Fails with one of Python's exceptions that has no status of its own. */
#define RAISE(r, name, status, ...)                                                                \
    ((r)->exception = (name), keel_fail((r)->cx, status, __VA_ARGS__))

/* The arguments of one call. The positional ones come first, and have NULL names. */
typedef struct arguments {
    size_t count;
    datum *items;
    const char **names;
} arguments;

typedef struct builtin {
    const char *name;
    keel_status (*call)(run *r, arguments given, datum *result);
} builtin;

/* evaluate.c */
KEEL_MUST_USE keel_status evaluate(run *r, const node *n, datum *result);

/* Evaluates what only an op will see, so that a literal need not become a container. */
KEEL_MUST_USE keel_status evaluate_for_op(run *r, const node *n, datum *result);

/* Evaluates the two halves of owner[index]. */
KEEL_MUST_USE keel_status evaluate_subscript(run *r, const node *n, datum *owner, datum *index);

KEEL_MUST_USE keel_status undefined_name(run *r, const node *name);

/* call.c: the way to the op table. */
KEEL_MUST_USE keel_status call_op(run *r, const keel_op *op, arguments given, datum *result);

/* Whether the op table has its methods: a tensor, a NumPy array or a tensor array. */
static inline bool has_ops(datum d) {
    return kind_of(d) == KEEL_KIND_TENSOR || kind_of(d) == KEEL_KIND_ARRAY;
}

/* One of its methods, or NULL. */
const keel_op *find_method(const run *r, datum owner, keel_value name);

/* Calls a method or a property. The first argument is its owner. */
KEEL_MUST_USE keel_status call_on(run *r, const keel_op *op, arguments given, datum *result);

/* Calls a method with `count` - 1 arguments, on the first of `items`. */
KEEL_MUST_USE keel_status call_method(run *r, const char *name, datum *items, size_t count,
                                      datum *result);

/* Applies Python's operator to tensors. */
KEEL_MUST_USE keel_status call_operator(run *r, operator_id id, datum *operands, int count,
                                        datum *result);

KEEL_MUST_USE keel_status get_attribute(run *r, datum owner, keel_value name, datum *result);
KEEL_MUST_USE keel_status set_attribute(run *r, datum owner, keel_value name, datum d);

/* builtins.c: what a name means before a script binds it, or an unbound datum. */
datum predefined(keel_value name);
extern const builtin builtin_append, builtin_numpy_array;

/* arithmetic.c */
KEEL_MUST_USE keel_status apply_unary(run *r, operator_id id, datum operand, datum *result);
KEEL_MUST_USE keel_status apply_binary(run *r, operator_id id, datum left, datum right,
                                       datum *result);

KEEL_MUST_USE keel_status integer_overflow(run *r);

/* compare.c */
KEEL_MUST_USE keel_status truth_of(run *r, datum d, bool *result);
KEEL_MUST_USE keel_status compare(run *r, operator_id id, datum left, datum right, datum *result);
KEEL_MUST_USE keel_status values_equal(run *r, keel_value left, keel_value right, bool *result);

/* items.c */
KEEL_MUST_USE keel_status length_of(run *r, datum d, int64_t *result);
KEEL_MUST_USE keel_status get_item(run *r, datum owner, datum index, datum *result);
KEEL_MUST_USE keel_status set_item(run *r, datum owner, datum index, datum d);
KEEL_MUST_USE keel_status delete_item(run *r, datum owner, datum index);

/* A new list or tuple of what iterating over `d` gives. */
KEEL_MUST_USE keel_status collect(run *r, datum d, keel_kind kind, datum *result);

#endif

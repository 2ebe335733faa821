/* Tensor arrays: growing lists of tensors, with no holes. */
#ifndef KEEL_CORE_ARRAY_H
#define KEEL_CORE_ARRAY_H

#include "core/tensor.h"

typedef struct array {
    object header;
    tensor **items; /* owned */
    size_t count;
    size_t capacity;
} array;

extern const object_class array_class;

/* A new array holding the tensors of a validated list or tuple. */
KEEL_MUST_USE keel_array array_from_list(keel_context *cx, keel_value list);

/* A new list of the array's tensors. */
KEEL_MUST_USE keel_value array_to_list(keel_context *cx, const array *self);

/* Replaces the tensor at `index`, or appends if `index` is the count. `x` is retained. */
KEEL_MUST_USE keel_status array_put(keel_context *cx, array *self, size_t index, tensor *x);

void array_clear(keel_context *cx, array *self);

KEEL_MUST_USE array *array_of(keel_context *cx, keel_array handle);

#endif

/* Making a tensor whose elements depend on their positions alone. */
#ifndef KEEL_OPS_GENERATE_H
#define KEEL_OPS_GENERATE_H

#include "ops/op.h"

#define GENERATOR_BLOCK 256

typedef struct generator {
    /* Writes `count` elements, starting with the one at `first`, a multiple of GENERATOR_BLOCK.
     * `block` has room for that many whatever the count. */
    void (*function)(void *block, int64_t first, int64_t count, const void *constants);
    const void *constants;
    keel_dtype dtype; /* what the function writes: a compute type */
    int cost;         /* per element, in additions, roughly */
} generator;

/* A new tensor of a compute type, whose shape is given as INTS. */
KEEL_MUST_USE keel_tensor generate(keel_context *cx, const generator *self, keel_value shape,
                                   keel_dtype dtype);

/* The value of an optional DTYPE argument. */
static inline keel_dtype dtype_or(keel_value argument, keel_dtype fallback) {
    return is_none(argument) ? fallback : argument.dtype;
}

#endif

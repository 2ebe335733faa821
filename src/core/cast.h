/* Converting elements between dtypes.
 *
 * Floats round to the nearest, ties to even. Integers wrap. A float becomes an integer by dropping
 * its fraction and saturating, and NaN becomes 0. All but zero is true. */
#ifndef KEEL_CORE_CAST_H
#define KEEL_CORE_CAST_H

#include "core/context.h"

/* The dtype that arithmetic on `dtype` runs in: float32, float64, int32 or int64. It holds every
 * value exactly. A dtype that cannot be cast is returned as it is. */
keel_dtype cast_work_dtype(keel_dtype dtype);

/* A TypeError unless the dtypes are equal, or `from` is castable and `to` computable. */
KEEL_MUST_USE keel_status cast_check(keel_context *cx, keel_dtype to, keel_dtype from);

/* Converts `count` adjacent, aligned elements, for dtypes that pass cast_check. */
void cast_elements(keel_isa isa, void *to, keel_dtype to_dtype, const void *from,
                   keel_dtype from_dtype, size_t count);

/* Room for one element of any dtype. */
typedef union element {
    int64_t integer;
    double real[2];
} element;

/* One element of a castable dtype as a bool, an int or a float. */
keel_value element_get(const void *from, keel_dtype dtype);

/* Stores a bool, an int or a float as one element of a compute type. Unlike a cast, it refuses a
 * number that an integer dtype cannot hold. */
KEEL_MUST_USE keel_status element_set(keel_context *cx, void *to, keel_dtype dtype,
                                      keel_value number);

#endif

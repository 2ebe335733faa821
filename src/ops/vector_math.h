/* Transcendental functions over runs of adjacent elements, on the C library's vector versions
 * where it has them. An element's result does not depend on its position. */
#ifndef KEEL_OPS_VECTOR_MATH_H
#define KEEL_OPS_VECTOR_MATH_H

#include <keel/dtype.h>

typedef enum math_function {
    MATH_EXP,
    MATH_EXPM1,
    MATH_LOG,
    MATH_LOG2,
    MATH_LOG1P,
    MATH_SIN,
    MATH_COS,
    MATH_TANH,
    MATH_ERF,
} math_function;

/* `dtype` is float32 or float64. `out` may be `in`. */
void math_apply(keel_isa isa, math_function function, keel_dtype dtype, void *out, const void *in,
                size_t count);

void math_pow(keel_isa isa, keel_dtype dtype, void *out, const void *base, const void *exponent,
              size_t count);

#endif

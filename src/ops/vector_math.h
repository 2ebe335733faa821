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
    MATH_POW, /* has two arguments: see math_pow */
} math_function;

/* One instruction set's functions, in float32 and float64. */
typedef void (*math_run)(void *out, const void *first, const void *second, size_t count);
typedef math_run math_table[MATH_POW + 1][2];
extern const math_table math_baseline, math_avx2, math_avx512;

/* `dtype` is float32 or float64. `out` may be `in`. */
void math_apply(keel_isa isa, math_function function, keel_dtype dtype, void *out, const void *in,
                size_t count);

void math_pow(keel_isa isa, keel_dtype dtype, void *out, const void *base, const void *exponent,
              size_t count);

#endif

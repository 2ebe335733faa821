/* Element types. */
#ifndef KEEL_DTYPE_H
#define KEEL_DTYPE_H

#include <keel/context.h>

typedef enum keel_dtype {
    /* Compute types. A bool is one byte, 0 or 1. */
    KEEL_BOOL,
    KEEL_INT8,
    KEEL_UINT8,
    KEEL_INT16,
    KEEL_INT32,
    KEEL_INT64,
    KEEL_FLOAT16,
    KEEL_BFLOAT16,
    KEEL_FLOAT32,
    KEEL_FLOAT64,
    /* Types that are only stored, viewed and copied. The first four can be cast to a compute
     * type. */
    KEEL_FLOAT8_E4M3FN,
    KEEL_FLOAT8_E5M2,
    KEEL_UINT16,
    KEEL_UINT32,
    KEEL_UINT64,
    KEEL_COMPLEX64,
    KEEL_COMPLEX128,
    KEEL_DTYPE_COUNT
} keel_dtype;

/* Sets of dtypes, one bit each. */
#define KEEL_ONLY(dtype) (UINT32_C(1) << (dtype))
#define KEEL_INDICES (KEEL_ONLY(KEEL_INT32) | KEEL_ONLY(KEEL_INT64))
#define KEEL_INTEGERS                                                                              \
    (KEEL_ONLY(KEEL_INT8) | KEEL_ONLY(KEEL_UINT8) | KEEL_ONLY(KEEL_INT16) | KEEL_INDICES)
#define KEEL_HALVES (KEEL_ONLY(KEEL_FLOAT16) | KEEL_ONLY(KEEL_BFLOAT16))
#define KEEL_FLOATS (KEEL_HALVES | KEEL_ONLY(KEEL_FLOAT32) | KEEL_ONLY(KEEL_FLOAT64))
#define KEEL_NUMBERS (KEEL_INTEGERS | KEEL_FLOATS)
#define KEEL_COMPUTABLE (KEEL_ONLY(KEEL_BOOL) | KEEL_NUMBERS)
#define KEEL_CASTABLE (KEEL_ONLY(KEEL_UINT64) - 1)
#define KEEL_ALL_DTYPES (KEEL_ONLY(KEEL_DTYPE_COUNT) - 1)

static inline bool keel_dtype_in(keel_dtype dtype, uint32_t set) {
    return (unsigned)dtype < KEEL_DTYPE_COUNT && (set & KEEL_ONLY(dtype)) != 0;
}

/* Paddle's name, such as "float32"; "invalid" for a number that is no dtype. */
KEEL_API const char *keel_dtype_name(keel_dtype dtype);

/* Bytes per element; 0 for a number that is no dtype. */
KEEL_API size_t keel_dtype_size(keel_dtype dtype);

/* Returns false, and leaves `dtype` alone, if there is none of that name. */
KEEL_API KEEL_MUST_USE bool keel_dtype_find(const char *name, size_t length, keel_dtype *dtype);

#endif

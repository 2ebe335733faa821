/* NumPy's names for dtypes, which .npy files and pickles both use. */
#ifndef KEEL_CHECKPOINT_NUMPY_H
#define KEEL_CHECKPOINT_NUMPY_H

#include "checkpoint/reader.h"

#define NUMPY_DTYPES                                                                               \
    (KEEL_ALL_DTYPES &                                                                             \
     ~(KEEL_ONLY(KEEL_BFLOAT16) | KEEL_ONLY(KEEL_FLOAT8_E4M3FN) | KEEL_ONLY(KEEL_FLOAT8_E5M2)))

/* Such as "f4", for one of NUMPY_DTYPES. */
const char *numpy_code(keel_dtype dtype);

/* The byte order that NumPy writes before the code. */
static inline const char *numpy_order(keel_dtype dtype) {
    return keel_dtype_size(dtype) == 1 ? "|" : "<";
}

KEEL_MUST_USE keel_status numpy_find_dtype(reader *r, uint64_t offset, const char *code,
                                           size_t size, keel_dtype *dtype);

#endif

/* The innermost loops of fold.c, for each kind of fold, dtype and instruction set. */
#ifndef KEEL_OPS_FOLD_LOOPS_H
#define KEEL_OPS_FOLD_LOOPS_H

#include "core/vector.h"
#include "ops/fold.h"

#define FOLD_FAN INT64_C(16)                 /* values that one level makes one of */
#define FOLD_BLOCK (FOLD_FAN * FOLD_FAN)     /* values that one level makes FOLD_FAN of */
#define FOLD_STRETCH (FOLD_FAN * FOLD_BLOCK) /* values that two levels make FOLD_FAN of */

/* Up to FOLD_FAN rows, `stride` apart, and the first `extra` elements of one more. */
typedef struct fold_sheet {
    int64_t rows, width, stride, extra;
} fold_sheet;

typedef struct fold_loops {
    /* Folds each column of a sheet into one result. */
    void (*down[ISA_COUNT])(void *out, const void *in, const fold_sheet *sheet);
    /* Folds adjacent rows of at most FOLD_STRETCH elements, each into one result. If `partly`,
     * there is one row, which goes through two levels only. */
    void (*across[ISA_COUNT])(void *out, const void *in, int64_t rows, int64_t length, bool partly);
} fold_loops;

const fold_loops *fold_loops_for(fold_kind kind, keel_dtype dtype);

/* How many values a level leaves of a run that is longer than FOLD_FAN. */
static inline int64_t fold_level_length(int64_t length) {
    return length / FOLD_BLOCK * FOLD_FAN + min_i64(length % FOLD_BLOCK, FOLD_FAN);
}

#endif

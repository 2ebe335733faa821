/* A checkpoint's tensor as plain numbers, a batch at a time, whatever its dtype. */
#ifndef KEEL_CLI_ELEMENTS_H
#define KEEL_CLI_ELEMENTS_H

#include <keel/keel.h>

#define CLI_BATCH 2048

/* A long double holds every 64-bit integer exactly. */
typedef struct cli_batch {
    int64_t count;
    long double real[CLI_BATCH];
    long double imaginary[CLI_BATCH]; /* set for a complex dtype only */
} cli_batch;

static inline bool cli_is_complex(keel_dtype dtype) {
    return dtype == KEEL_COMPLEX64 || dtype == KEEL_COMPLEX128;
}

/* Reads a tensor, contiguous, into the innermost scope. */
KEEL_MUST_USE keel_status cli_read_tensor(keel_context *cx, keel_value checkpoint, size_t index,
                                          keel_layout *layout);

/* Converts the elements from `first` on, as many as there are or as fit. */
KEEL_MUST_USE keel_status cli_read_batch(keel_context *cx, const keel_layout *layout, int64_t first,
                                         cli_batch *batch);

/* Writes "[2, 3]". */
#define CLI_SHAPE_SIZE (22 * KEEL_MAX_RANK + 3)
const char *cli_shape(char text[CLI_SHAPE_SIZE], const int64_t *shape, int rank);

#endif

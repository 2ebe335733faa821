/* The shared loops of reductions.
 *
 * Elements are combined in blocks, and the blocks' results in blocks again, so a float sum's error
 * grows with the logarithm of its length. The order depends on the shape alone: not on the
 * instruction set, nor on the number of threads. */
#ifndef KEEL_OPS_FOLD_H
#define KEEL_OPS_FOLD_H

#include "core/layout.h"

typedef enum fold_kind { FOLD_SUM, FOLD_PRODUCT, FOLD_MAXIMUM, FOLD_MINIMUM } fold_kind;

/* Reduces each of `rows` adjacent rows of `length` elements, at least one, of a work dtype. */
void fold_rows(keel_isa isa, fold_kind kind, keel_dtype dtype, void *out, const void *in,
               int64_t rows, int64_t length);

/* Reduces the axes in `axes`, one bit each, of a contiguous layout that is not empty, and writes
 * the rest to `out` in `work`. That is a work dtype, or bool for a maximum or a minimum. Scratch
 * memory is left to the current scope. */
KEEL_MUST_USE keel_status fold_axes(keel_context *cx, fold_kind kind, keel_dtype work, void *out,
                                    const keel_layout *in, uint32_t axes);

#endif

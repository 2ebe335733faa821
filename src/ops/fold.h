/* The shared loops of reductions.
 *
 * A run of values is folded level by level. One of at most 16 gives its result. A longer one is cut
 * into blocks of 256, and each block gives 16 values, from its elements that lie 16 apart. So a
 * float sum's error grows with the logarithm of its length, and vectors can do the work whichever
 * way the run lies in memory. The order depends on the shape alone: not on the strides, the
 * instruction set or the number of threads. */
#ifndef KEEL_OPS_FOLD_H
#define KEEL_OPS_FOLD_H

#include "core/layout.h"

typedef enum fold_kind { FOLD_SUM, FOLD_PRODUCT, FOLD_MAXIMUM, FOLD_MINIMUM } fold_kind;

/* Reduces each of `rows` adjacent rows of `length` elements, at least one, of a work dtype. A row
 * of more than two levels is folded as its two halves, which needs no memory. */
void fold_rows(keel_isa isa, fold_kind kind, keel_dtype dtype, void *out, const void *in,
               int64_t rows, int64_t length);

/* Reduces the axes in `axes`, one bit each, of a layout that is not empty, and writes the rest to
 * `out`, contiguous and in `work`. That is a work dtype, or bool for a maximum or a minimum.
 * Scratch memory is left to the current scope. */
KEEL_MUST_USE keel_status fold_axes(keel_context *cx, fold_kind kind, keel_dtype work, void *out,
                                    const keel_layout *in, uint32_t axes);

#endif

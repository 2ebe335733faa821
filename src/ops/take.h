/* The primitives behind every op that follows indices.
 *
 * An index is an int64 tensor. It has the rank of x and, but for `axis`, extents that broadcast
 * with those of x; or it is 1-d and runs along the axis. Its values lie in [-extent, extent), or
 * the op fails. It selects a tensor with the broadcast shape, as long on that axis as the index is.
 */
#ifndef KEEL_OPS_TAKE_H
#define KEEL_OPS_TAKE_H

#include "ops/shape.h"

/* take(x, index, axis): a copy of the selection. */
extern const keel_op keel_op_take;

/* put(x, index, axis, values): x with `values`, of its dtype, broadcast over the selection. Of
 * several values for one element, the last stays. */
extern const keel_op keel_op_put, keel_op_put_;

/* `sums` with `values` added over the selection: the gradient of take. It is changed in
 * place. */
KEEL_MUST_USE keel_tensor add_over(keel_context *cx, keel_tensor sums, keel_tensor index,
                                   int64_t axis, keel_tensor values);

/* merge_indices(outer, outer_extent, inner, inner_extent): for indices along two axes, which
 * broadcast, the index along the one axis that those two are reshaped to. */
extern const keel_op keel_op_merge_indices;

/* positions(mask, flat): where a bool tensor is true, as rows of coordinates, or flat as an index
 * into its flattened elements. */
extern const keel_op keel_op_positions;

#endif

/* The views that the ops on shapes and indices are built from. */
#ifndef KEEL_OPS_SHAPE_H
#define KEEL_OPS_SHAPE_H

#include "ops/op.h"

/* stretch(x, shape): what expand copies, as a view with zero strides. */
extern const keel_op keel_op_stretch;

/* Some positions along one axis. Those of a `range` that is not empty all exist. */
typedef struct range {
    int64_t start, count, step;
} range;

/* Python's start:stop:step on an axis of that extent. The step is not zero. */
range range_of_slice(int64_t extent, int64_t start, int64_t stop, int64_t step);

/* The ranges that take one position and drop its axis, and that add an axis of extent 1. */
static inline range range_at(int64_t position) { return (range){position, 1, 0}; }
static inline range range_of_new_axis(void) { return (range){0, 0, 0}; }

/* A view with `ranges` applied from `axis` on. The axes before and after them stay whole. */
KEEL_MUST_USE keel_tensor window(keel_context *cx, keel_tensor x, int64_t axis, const range *ranges,
                                 size_t count);

/* A view of `count` adjacent positions along one axis. */
static inline KEEL_MUST_USE keel_tensor narrow(keel_context *cx, keel_tensor x, int64_t axis,
                                               int64_t start, int64_t count) {
    return window(cx, x, axis, &(range){start, count, 1}, 1);
}

/* The same on a layout. Its data is left alone if the result is empty. */
void layout_narrow(keel_layout *layout, int64_t axis, range positions);

/* Adds an axis, unless there are KEEL_MAX_RANK already. The count is not updated. */
KEEL_MUST_USE keel_status layout_insert_axis(keel_context *cx, keel_layout *layout, int64_t axis,
                                             int64_t extent);

/* axis_normalise for an op that needs the axis to exist: it refuses a 0-d tensor. */
KEEL_MUST_USE keel_status axis_require(keel_context *cx, int64_t *axis, int rank);

#endif

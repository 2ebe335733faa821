/* Shapes and strides. */
#ifndef KEEL_CORE_LAYOUT_H
#define KEEL_CORE_LAYOUT_H

#include "core/context.h"

#include <keel/tensor.h>

KEEL_MUST_USE keel_status layout_check_rank(keel_context *cx, int rank);

/* Checks a layout's dtype, rank and shape, and sets its count. Afterwards any product of its
 * extents, in bytes, fits an int64_t, even if another extent is zero. */
KEEL_MUST_USE keel_status layout_measure(keel_context *cx, keel_layout *layout);

/* Sets the dtype and shape, measures them, and makes the layout contiguous, with no data yet.
 * `shape` may be the layout's own. */
KEEL_MUST_USE keel_status layout_init(keel_context *cx, keel_layout *layout, keel_dtype dtype,
                                      int rank, const int64_t *shape);

/* Copies only the axes in use, which plain assignment cannot know. */
static inline void layout_assign(keel_layout *to, const keel_layout *from) {
    to->data = from->data;
    to->dtype = from->dtype;
    to->rank = from->rank;
    to->count = from->count;
    to->contiguous = from->contiguous;
    for (int axis = 0; axis < from->rank; axis++) {
        to->shape[axis] = from->shape[axis];
        to->strides[axis] = from->strides[axis];
    }
}

/* Makes a 0-d layout of the element at `data`. */
static inline void layout_of_element(keel_layout *layout, keel_dtype dtype, void *data) {
    layout->data = data;
    layout->dtype = dtype;
    layout->rank = 0;
    layout->count = 1;
    layout->contiguous = true;
}

/* Recomputes `contiguous`, and `count`, of a layout that was narrowed or permuted by hand. */
void layout_refresh(keel_layout *layout);

/* The offsets of the lowest and highest element from the first, in elements. Returns false if they
 * overflow. The layout is not empty. */
KEEL_MUST_USE bool layout_reach(const keel_layout *layout, int64_t *lowest, int64_t *highest);

bool layout_same_shape(const keel_layout *a, const keel_layout *b);

/* Whether each position is at the same address in both. */
bool layout_same_elements(const keel_layout *a, const keel_layout *b);

/* A ValueError or TypeError unless `result` can replace the elements of `target`. */
KEEL_MUST_USE keel_status layout_check_fits(keel_context *cx, const keel_layout *result,
                                            const keel_layout *target);

/* Whether the address ranges meet, and whether two positions may be one element. Both may say
 * true of interleaved layouts that share nothing. */
bool layouts_overlap(const keel_layout *a, const keel_layout *b);
bool layout_overlaps_itself(const keel_layout *layout);

/* Widens the rank and shape of `out` so that `in` broadcasts to it. */
KEEL_MUST_USE keel_status layout_broadcast(keel_context *cx, keel_layout *out,
                                           const keel_layout *in);

/* Brings an axis in [-rank, rank) into [0, rank). As in Paddle, rank 0 admits 0 and -1. */
KEEL_MUST_USE keel_status axis_normalise(keel_context *cx, int64_t *axis, int rank);

/* A shape as [outer, extent, inner] around one axis; all ones if it is 0-d. */
typedef struct axis_split {
    int64_t outer, extent, inner;
} axis_split;
axis_split layout_split(const keel_layout *layout, int64_t axis);

/* The shape as an argument, borrowed. */
static inline keel_value layout_shape(const keel_layout *layout) {
    return keel_ints(layout->shape, (size_t)layout->rank);
}

/* For messages: SHAPE_TEXT(layout) and INTS_TEXT(ints, count) are "[2, 3]", cut short if long. */
#define INTS_TEXT_SIZE 128
const char *ints_text(char text[INTS_TEXT_SIZE], const int64_t *ints, size_t count);
#define INTS_TEXT(ints, count) ints_text((char[INTS_TEXT_SIZE]){0}, ints, count)
#define SHAPE_TEXT(layout) INTS_TEXT((layout)->shape, (size_t)(layout)->rank)

#endif

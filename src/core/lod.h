/* Levels of detail: how a tensor's rows group into sequences. A LoD is valid and immutable. */
#ifndef KEEL_CORE_LOD_H
#define KEEL_CORE_LOD_H

#include "core/context.h"

#include <keel/tensor.h>

#define LOD_MAX_LEVELS 16

typedef struct lod_level {
    const int64_t *offsets;
    size_t count;
} lod_level;

typedef struct lod {
    object header;
    size_t depth; /* at least 1 */
    lod_level levels[];
} lod;

/* Copies and validates `depth` levels, outermost first, for a tensor of that rank and shape. Each
 * has two or more offsets, starts at 0, never falls, and ends at the number of sequences or rows
 * below it. No levels give NULL. */
KEEL_MUST_USE keel_status lod_new(keel_context *cx, const lod_level *levels, size_t depth,
                                  const keel_layout *layout, lod **result);

/* Whether the layout has as many rows as the LoD covers. */
bool lod_fits(const lod *self, const keel_layout *layout);

/* A new list of lists of offsets; an empty list for NULL. */
KEEL_MUST_USE keel_value lod_value(keel_context *cx, const lod *self);

#endif

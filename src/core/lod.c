#include "core/lod.h"

#include "core/layout.h"

#include <inttypes.h>

static const object_class lod_class = {"a LoD", TALLY_OTHERS, NULL};

static keel_status check_level(keel_context *cx, lod_level level, size_t number, int64_t below) {
    bool rising = level.count >= 2 && level.offsets[0] == 0;
    for (size_t i = 1; rising && i < level.count; i++) {
        rising = level.offsets[i] >= level.offsets[i - 1];
    }
    if (!rising || level.offsets[level.count - 1] != below) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "LoD level %zu must be two or more offsets that rise from 0 to %" PRId64
                         ", not %s",
                         number, below, INTS_TEXT(level.offsets, level.count));
    }
    return KEEL_OK;
}

keel_status lod_new(keel_context *cx, const lod_level *levels, size_t depth,
                    const keel_layout *layout, lod **result) {
    *result = NULL;
    if (depth == 0) {
        return KEEL_OK;
    }
    if (depth > LOD_MAX_LEVELS) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a LoD has at most %d levels, not %zu",
                         LOD_MAX_LEVELS, depth);
    }
    if (layout->rank == 0) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a 0-d tensor has no rows for a LoD to group");
    }
    size_t size = sizeof(lod) + depth * sizeof(lod_level);
    int64_t below = layout->shape[0];
    for (size_t i = depth; i-- > 0;) {
        TRY(check_level(cx, levels[i], i, below));
        below = (int64_t)levels[i].count - 1;
        size += levels[i].count * sizeof(int64_t);
    }
    lod *self = object_new(cx, &lod_class, size);
    if (self == NULL) {
        return cx->status;
    }
    self->depth = depth;
    int64_t *offsets = (int64_t *)&self->levels[depth];
    for (size_t i = 0; i < depth; i++) {
        memcpy(offsets, levels[i].offsets, levels[i].count * sizeof(int64_t));
        self->levels[i] = (lod_level){offsets, levels[i].count};
        offsets += levels[i].count;
    }
    *result = self;
    return KEEL_OK;
}

bool lod_fits(const lod *self, const keel_layout *layout) {
    lod_level last = self->levels[self->depth - 1];
    return layout->rank > 0 && layout->shape[0] == last.offsets[last.count - 1];
}

keel_value lod_value(keel_context *cx, const lod *self) {
    keel_value levels[LOD_MAX_LEVELS] = {0};
    size_t depth = self != NULL ? self->depth : 0;
    for (size_t i = 0; i < depth; i++) {
        levels[i] = keel_ints(self->levels[i].offsets, self->levels[i].count);
    }
    return keel_retain(cx, keel_items(KEEL_KIND_LIST, levels, depth));
}

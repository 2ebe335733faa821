/* Memory that is released all at once, so that a parser can fail anywhere without tidying up. */
#ifndef KEEL_CHECKPOINT_ARENA_H
#define KEEL_CHECKPOINT_ARENA_H

#include "core/context.h"

/* Starts as {cx}. */
typedef struct arena {
    keel_context *cx;
    struct arena_block *newest;
    struct arena_object *objects;
    size_t blocks;
    char *pool;
    size_t pool_left;
} arena;

/* Room for `count` items, not cleared, aligned to 8 bytes. An empty request succeeds. */
KEEL_MUST_USE void *arena_allocate(arena *self, size_t count, size_t size);

/* A copy followed by a NUL. */
KEEL_MUST_USE char *arena_copy(arena *self, const void *data, size_t size);

/* Takes over one reference to `counted`, which may be NULL, even if it fails. */
KEEL_MUST_USE keel_status arena_adopt(arena *self, void *counted);

/* Leaves the arena empty and ready for use. */
void arena_release(arena *self);

#endif

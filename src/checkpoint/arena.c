#include "checkpoint/arena.h"

/* Sanitizers and injected failures cannot see inside a pool, so pooling starts only once an arena
 * is large enough for the speed to matter. Until then each request is its own exact allocation. */
enum { EXACT_BLOCKS = 1024, POOL_SIZE = 32 * 1024, LARGEST_POOLED = 1024, ALIGNMENT = 8 };

typedef struct arena_block {
    struct arena_block *older;
    size_t size;
    char data[];
} arena_block;

typedef struct arena_object {
    struct arena_object *older;
    void *counted;
} arena_object;

static char *add_block(arena *self, size_t size) {
    size_t total = 0;
    arena_block *block =
        memory_allocate(self->cx, checked_add(size, sizeof *block, &total) ? total : SIZE_MAX);
    if (block == NULL) {
        return NULL;
    }
    *block = (arena_block){self->newest, total};
    self->newest = block;
    self->blocks++;
    return block->data;
}

void *arena_allocate(arena *self, size_t count, size_t size) {
    size_t bytes = 0;
    if (!checked_multiply(count, size, &bytes)) {
        bytes = SIZE_MAX;
    }
    if (self->blocks < EXACT_BLOCKS || bytes > LARGEST_POOLED) {
        return add_block(self, bytes);
    }
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes >= self->pool_left) {
        char *pool = add_block(self, POOL_SIZE);
        if (pool == NULL) {
            return NULL;
        }
        self->pool = pool;
        self->pool_left = POOL_SIZE;
    }
    self->pool += bytes;
    self->pool_left -= bytes;
    return self->pool - bytes;
}

char *arena_copy(arena *self, const void *data, size_t size) {
    char *copy = arena_allocate(self, size + 1, 1);
    if (copy != NULL) {
        memcpy(copy, size > 0 ? data : "", size);
        copy[size] = 0;
    }
    return copy;
}

keel_status arena_adopt(arena *self, void *counted) {
    if (counted == NULL) {
        return KEEL_OK;
    }
    arena_object *held = arena_allocate(self, 1, sizeof *held);
    if (held == NULL) {
        object_release(self->cx, counted);
        return self->cx->status;
    }
    *held = (arena_object){self->objects, counted};
    self->objects = held;
    return KEEL_OK;
}

void arena_release(arena *self) {
    for (const arena_object *held = self->objects; held != NULL; held = held->older) {
        object_release(self->cx, held->counted);
    }
    while (self->newest != NULL) {
        arena_block *block = self->newest;
        self->newest = block->older;
        memory_release(self->cx, block, block->size);
    }
    *self = (arena){self->cx};
}

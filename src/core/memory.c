/* The budget, the default allocator and counted objects. Nothing is pooled, so that a sanitizer
 * sees every object's bounds and lifetime. */
#include "core/context.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

/* Blocks are not aligned to cache lines. The slivers that posix_memalign leaves keep glibc from
 * reusing a freed block, so a loop takes eight times the memory. */
static void *system_allocate(void *user, size_t size) {
    (void)user;
    char *memory = malloc(size);
    /* Page faults cost more than filling a large tensor does. Failing to get huge pages is only
     * slower. */
    if (size / 2 >= HUGE_PAGE && memory != NULL) {
        size_t lead = -(uintptr_t)memory % PAGE;
        (void)madvise(memory + lead, (size - lead) / PAGE * PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

static void system_release(void *user, void *memory, size_t size) {
    (void)user;
    (void)size;
    free(memory);
}

const keel_allocator system_allocator = {system_allocate, system_release, NULL};

static bool fits_budget(const keel_context *cx, size_t size) {
    size_t total = 0;
    return checked_add(cx->bytes, size, &total) && total <= cx->budget;
}

void *memory_try_allocate(keel_context *cx, size_t size) {
    assert(size > 0);
    void *memory = fits_budget(cx, size) ? cx->allocator.allocate(cx->allocator.user, size) : NULL;
    if (memory != NULL) {
        cx->bytes += size;
        cx->peak_bytes = cx->bytes > cx->peak_bytes ? cx->bytes : cx->peak_bytes;
    }
    return memory;
}

void *memory_allocate(keel_context *cx, size_t size) {
    void *memory = memory_try_allocate(cx, size);
    if (memory == NULL) {
        cx->status = fits_budget(cx, size)
                         ? keel_fail(cx, KEEL_ERROR_MEMORY, "out of memory for %zu bytes", size)
                         : keel_fail(cx, KEEL_ERROR_MEMORY,
                                     "%zu bytes exceed the memory budget of %zu, with %zu in use",
                                     size, cx->budget, cx->bytes);
    }
    return memory;
}

void memory_release(keel_context *cx, void *memory, size_t size) {
    if (memory != NULL) {
        assert(size <= cx->bytes);
        cx->bytes -= size;
        cx->allocator.release(cx->allocator.user, memory, size);
    }
}

keel_status memory_reserve(keel_context *cx, void *items, size_t *capacity, size_t needed,
                           size_t item_size) {
    if (needed <= *capacity) {
        return KEEL_OK;
    }
    size_t count = needed > 2 * *capacity ? needed : 2 * *capacity;
    size_t size = 0;
    if (!checked_multiply(count, item_size, &size)) {
        return keel_fail(cx, KEEL_ERROR_MEMORY, "%zu items of %zu bytes are too many", count,
                         item_size);
    }
    void *grown = memory_allocate(cx, size);
    if (grown == NULL) {
        return cx->status;
    }
    void *old = NULL;
    memcpy((void *)&old, items, sizeof old);
    if (old != NULL) {
        memcpy(grown, old, *capacity * item_size);
        memory_release(cx, old, *capacity * item_size);
    }
    memcpy(items, (void *)&grown, sizeof grown);
    *capacity = count;
    return KEEL_OK;
}

void *object_new(keel_context *cx, const object_class *class, size_t size) {
    object *self = memory_allocate(cx, size);
    if (self != NULL) {
        *self = (object){class, 1, size};
        cx->live[class->tally]++;
    }
    return self;
}

void object_free(keel_context *cx, object *self) {
    if (self->class->clear != NULL) {
        self->class->clear(cx, self);
    }
    cx->live[self->class->tally]--;
    memory_release(cx, self, self->size);
}

/* The inside of a context, its memory and its counted objects. */
#ifndef KEEL_CORE_CONTEXT_H
#define KEEL_CORE_CONTEXT_H

#include "core/base.h"

#include <keel/value.h>

typedef enum tally {
    TALLY_TENSORS,
    TALLY_STORAGES,
    TALLY_NODES,
    TALLY_ARRAYS,
    TALLY_OTHERS,
    TALLY_COUNT
} tally;

typedef struct object object;

typedef struct object_class {
    const char *name; /* for messages: "a tensor" */
    tally tally;
    /* Releases what the object holds, but not the object. May be NULL. */
    void (*clear)(keel_context *cx, object *self);
} object_class;

/* The first member of everything that is counted. Each is one allocation of its exact size. */
struct object {
    const object_class *class;
    size_t references;
    size_t size;
};

typedef struct handle_table {
    struct handle_entry *slots;
    size_t capacity;
    uint32_t free; /* the first free slot, or 0 */
    uint64_t tag;  /* of this context, in its place in a handle */
    size_t live;
} handle_table;

struct keel_context {
    keel_allocator allocator;
    size_t budget;
    size_t bytes;
    size_t peak_bytes;
    size_t live[TALLY_COUNT];
    handle_table handles;
    uint64_t serial;        /* unlike the tag in handles, never repeated in a process */
    struct storage *shared; /* a list of the storages whose bytes another library can reach */

    bool recording;   /* ops build a graph */
    bool in_backward; /* a backward pass is running */
    keel_isa isa;     /* never KEEL_ISA_BEST */
    uint64_t random;  /* the generator's state */

    int threads;
    int64_t thread_grain;
    struct pool *pool; /* started on first use */

    const struct keel_io *io;        /* NULL for the operating system's files */
    struct registration *registered; /* the newest op added at run time; see below */

    int depth;          /* of running ops */
    keel_status status; /* of the latest failure */
    char message[512];
};

/* The start of one allocation that holds an op added at run time. */
typedef struct registration {
    struct registration *older;
    size_t size;
    size_t number; /* 1 for the first */
} registration;

/* Throughout src/, a function that returns NULL has recorded a failure, and cx->status has it. */

extern const keel_allocator system_allocator;

/* Memory charged to the budget, not cleared. `size` is not zero. */
KEEL_MUST_USE void *memory_allocate(keel_context *cx, size_t size);

/* The same for memory that the caller can do without: failing to get it is not recorded. */
KEEL_MUST_USE void *memory_try_allocate(keel_context *cx, size_t size);

/* Accepts NULL. `size` is the size asked for. */
void memory_release(keel_context *cx, void *memory, size_t size);

/* Makes room for `needed` items in a growing array, which starts as NULL with capacity 0 and is
 * released as `*capacity * item_size` bytes. `items` is the address of the array's pointer. */
KEEL_MUST_USE keel_status memory_reserve(keel_context *cx, void *items, size_t *capacity,
                                         size_t needed, size_t item_size);

/* An object of `size` bytes with one reference. Only its header is set. */
KEEL_MUST_USE void *object_new(keel_context *cx, const object_class *class, size_t size);

/* Both accept NULL. */
static inline void *object_retain(void *self) {
    if (self != NULL) {
        ((object *)self)->references++;
    }
    return self;
}
void object_free(keel_context *cx, object *self);
static inline void object_release(keel_context *cx, void *self) {
    if (self != NULL && --((object *)self)->references == 0) {
        object_free(cx, self);
    }
}

#endif

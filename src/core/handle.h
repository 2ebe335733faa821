/* The table that turns handles into objects. */
#ifndef KEEL_CORE_HANDLE_H
#define KEEL_CORE_HANDLE_H

#include "core/context.h"

#define SLOT_BITS 24
#define SLOT_MASK ((UINT64_C(1) << SLOT_BITS) - 1)

typedef enum slot_state { SLOT_FREE, SLOT_SCOPE, SLOT_SCOPED, SLOT_KEPT, SLOT_HELD } slot_state;

typedef struct handle_entry {
    uint64_t handle; /* the live one or, in a free slot, the next to be issued */
    object *object;  /* NULL for a scope or a free slot */
    slot_state state;
    uint32_t previous, next; /* in the ring; `next` also chains the free slots */
} handle_entry;

/* The slot of a live handle, or 0. */
static inline uint32_t handle_slot(const handle_table *table, uint64_t handle) {
    uint32_t index = handle & SLOT_MASK;
    bool live = index < table->capacity && table->slots[index].handle == handle &&
                table->slots[index].state != SLOT_FREE;
    return live ? index : 0;
}

/* Records why a handle is not of `class`. */
void handle_refuse(keel_context *cx, uint64_t handle, const object_class *class);

/* A handle, in the innermost scope, that takes over one reference to `self`. On failure the
 * reference is released and the handle carries the status; so it does if `self` is NULL. */
KEEL_MUST_USE uint64_t handle_adopt(keel_context *cx, void *self);

/* The object behind a live handle, borrowed. `class` is the one required, or NULL for any. A
 * failed handle's status is passed on with its message intact. */
static inline KEEL_MUST_USE void *handle_object(keel_context *cx, uint64_t handle,
                                                const object_class *class) {
    object *found = cx->handles.slots[handle_slot(&cx->handles, handle)].object;
    if (found == NULL || (class != NULL && found->class != class)) {
        handle_refuse(cx, handle, class);
        return NULL;
    }
    return found;
}

/* Closes an open scope, whose slot becomes a handle that takes over one reference to `result`.
 * Returns that handle, or 0 if `result` is NULL. */
uint64_t scope_close_into(keel_context *cx, keel_scope scope, void *result);

/* Hands a live handle over to a container: no scope releases it, and keel_release refuses to. */
void handle_hold(keel_context *cx, uint64_t handle);
void handle_release_held(keel_context *cx, uint64_t handle);

KEEL_MUST_USE keel_status handles_start(keel_context *cx);
void handles_stop(keel_context *cx);

#endif

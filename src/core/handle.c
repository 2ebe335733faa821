/* Handles and scopes.
 *
 * A handle is a context tag, a generation and a slot number. A slot's generation rises each time
 * it is freed, and a slot that has used up its generations is never used again, so no handle is
 * issued twice. Tag 0 marks a failure, whose status is in the low bits.
 *
 * Slots that scopes will release form a ring through slot 0, oldest first. A scope is a slot in
 * that ring: closing it frees the slots after it. */
#include "core/handle.h"

#include <stdatomic.h>

enum { GENERATION_BITS = 20, TAG_BITS = 20, FIRST_CAPACITY = 32 };

#define NEXT_GENERATION (UINT64_C(1) << SLOT_BITS)
#define LAST_GENERATION ((UINT32_C(1) << GENERATION_BITS) - 1)

static atomic_uint_least64_t contexts_made;

/* Says why handle_slot found nothing. */
static keel_status refuse(keel_context *cx, uint64_t handle) {
    keel_status carried = keel_check((keel_tensor){handle});
    if (carried != KEEL_OK) {
        cx->status = carried;
        return carried;
    }
    const char *reason = "was released";
    if (handle == 0) {
        reason = "is empty";
    } else if ((handle ^ cx->handles.tag) >> (SLOT_BITS + GENERATION_BITS) != 0) {
        reason = "belongs to another context";
    }
    return keel_fail(cx, KEEL_ERROR_HANDLE, "handle %#llx %s", (unsigned long long)handle, reason);
}

static keel_status grow(keel_context *cx) {
    handle_table *table = &cx->handles;
    size_t old = table->capacity;
    if (old > SLOT_MASK) {
        return keel_fail(cx, KEEL_ERROR_MEMORY, "all %zu handles are in use", old);
    }
    TRY(memory_reserve(cx, (void *)&table->slots, &table->capacity,
                       old > 0 ? 2 * old : FIRST_CAPACITY, sizeof(handle_entry)));
    for (size_t index = table->capacity; index-- > old;) {
        table->slots[index] = (handle_entry){table->tag | index};
        if (index > 0) {
            table->slots[index].next = table->free;
            table->free = (uint32_t)index;
        }
    }
    return KEEL_OK;
}

/* Puts a slot at the end of the ring. */
static uint64_t open_slot(keel_context *cx, object *self, slot_state state) {
    handle_table *table = &cx->handles;
    if (table->free == 0 && grow(cx) != KEEL_OK) {
        object_release(cx, self);
        return cx->status;
    }
    handle_entry *slots = table->slots;
    uint32_t index = table->free;
    table->free = slots[index].next;
    slots[index] = (handle_entry){slots[index].handle, self, state, slots[0].previous, 0};
    slots[slots[0].previous].next = index;
    slots[0].previous = index;
    table->live++;
    return slots[index].handle;
}

/* Gives a slot a state outside the ring. */
static void leave_ring(handle_entry *slots, uint32_t index, slot_state state) {
    handle_entry *leaving = &slots[index];
    if (leaving->state == SLOT_SCOPE || leaving->state == SLOT_SCOPED) {
        slots[leaving->previous].next = leaving->next;
        slots[leaving->next].previous = leaving->previous;
    }
    leaving->state = state;
}

static void free_slot(keel_context *cx, uint32_t index) {
    handle_table *table = &cx->handles;
    handle_entry *freed = &table->slots[index];
    leave_ring(table->slots, index, SLOT_FREE);
    /* One generation is spare, for a scope that turns into its result. */
    if ((freed->handle >> SLOT_BITS & LAST_GENERATION) + 1 < LAST_GENERATION) {
        freed->handle += NEXT_GENERATION;
        freed->next = table->free;
        table->free = index;
    }
    table->live--;
    object *released = freed->object;
    freed->object = NULL;
    object_release(cx, released);
}

keel_status handles_start(keel_context *cx) {
    cx->serial = atomic_fetch_add(&contexts_made, 1);
    uint64_t number = cx->serial % ((UINT64_C(1) << TAG_BITS) - 1);
    cx->handles.tag = (number + 1) << (SLOT_BITS + GENERATION_BITS);
    return grow(cx);
}

void handles_stop(keel_context *cx) {
    handle_table *table = &cx->handles;
    for (uint32_t index = 1; index < table->capacity; index++) {
        if (table->slots[index].state != SLOT_FREE && table->slots[index].state != SLOT_HELD) {
            free_slot(cx, index);
        }
    }
    memory_release(cx, table->slots, table->capacity * sizeof(handle_entry));
}

uint64_t handle_adopt(keel_context *cx, void *self) {
    return self != NULL ? open_slot(cx, self, SLOT_SCOPED) : (uint64_t)cx->status;
}

void handle_refuse(keel_context *cx, uint64_t handle, const object_class *class) {
    uint32_t index = handle_slot(&cx->handles, handle);
    const object *found = cx->handles.slots[index].object;
    cx->status = index == 0 ? refuse(cx, handle)
                            : keel_fail(cx, KEEL_ERROR_TYPE, "expected %s, but the handle is of %s",
                                        class != NULL ? class->name : "an object",
                                        found != NULL ? found->class->name : "a scope");
}

void handle_hold(keel_context *cx, uint64_t handle) {
    uint32_t index = handle_slot(&cx->handles, handle);
    assert(index != 0);
    leave_ring(cx->handles.slots, index, SLOT_HELD);
}

void handle_release_held(keel_context *cx, uint64_t handle) {
    uint32_t index = handle_slot(&cx->handles, handle);
    assert(index != 0 && cx->handles.slots[index].state == SLOT_HELD);
    free_slot(cx, index);
}

/* The slot of a handle that is the caller's to release, or 0 for a value that has no handle. */
static keel_status find_owned(keel_context *cx, uint64_t handle, uint32_t *index) {
    *index = 0;
    if (handle == 0) {
        return KEEL_OK;
    }
    if (handle_object(cx, handle, NULL) == NULL) {
        return cx->status;
    }
    if (cx->handles.slots[handle & SLOT_MASK].state == SLOT_HELD) {
        return keel_fail(cx, KEEL_ERROR_HANDLE, "handle %#llx belongs to a container",
                         (unsigned long long)handle);
    }
    *index = handle & SLOT_MASK;
    return KEEL_OK;
}

keel_status keel_value_release(keel_context *cx, keel_value value) {
    uint32_t index = 0;
    if (keel_check(value) == KEEL_OK) {
        TRY(find_owned(cx, value.handle, &index));
    }
    if (index != 0) {
        free_slot(cx, index);
    }
    return KEEL_OK;
}

keel_status keel_value_keep(keel_context *cx, keel_value value) {
    uint32_t index = 0;
    TRY(find_owned(cx, value.handle, &index));
    if (index != 0) {
        leave_ring(cx->handles.slots, index, SLOT_KEPT);
    }
    return KEEL_OK;
}

bool keel_value_same(const keel_context *cx, keel_value x, keel_value y) {
    uint32_t first = handle_slot(&cx->handles, x.handle);
    uint32_t second = handle_slot(&cx->handles, y.handle);
    return first != 0 && second != 0 &&
           cx->handles.slots[first].object == cx->handles.slots[second].object;
}

keel_scope keel_scope_open(keel_context *cx) {
    return (keel_scope){open_slot(cx, NULL, SLOT_SCOPE)};
}

uint64_t scope_close_into(keel_context *cx, keel_scope scope, void *result) {
    handle_table *table = &cx->handles;
    uint32_t index = scope.bits & SLOT_MASK;
    assert(table->slots[index].state == SLOT_SCOPE);
    while (table->slots[0].previous != index) {
        free_slot(cx, table->slots[0].previous);
    }
    if (result == NULL) {
        free_slot(cx, index);
        return 0;
    }
    handle_entry *reused = &table->slots[index];
    reused->object = result;
    reused->state = SLOT_SCOPED;
    reused->handle += NEXT_GENERATION;
    return reused->handle;
}

keel_value keel_scope_return_value(keel_context *cx, keel_scope scope, keel_value value) {
    uint32_t index = handle_slot(&cx->handles, scope.bits);
    if (index == 0) {
        return keel_failed(refuse(cx, scope.bits));
    }
    if (cx->handles.slots[index].state != SLOT_SCOPE) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_TYPE, "the handle is not of a scope"));
    }
    bool owns = value.handle != 0 || value.kind >= KEEL_KIND_TENSOR;
    object *result = owns ? object_retain(handle_object(cx, value.handle, NULL)) : NULL;
    keel_status status = owns && result == NULL ? cx->status : KEEL_OK;
    value.handle = scope_close_into(cx, scope, result);
    return status == KEEL_OK ? value : keel_failed(status);
}

keel_status keel_scope_close(keel_context *cx, keel_scope scope) {
    return keel_check(keel_scope_return(cx, scope, keel_none()));
}

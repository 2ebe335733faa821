#include "core/array.h"

#include "core/handle.h"
#include "core/value.h"

#include <keel/op.h>

void array_clear(keel_context *cx, array *self) {
    for (size_t i = 0; i < self->count; i++) {
        object_release(cx, self->items[i]);
    }
    memory_release(cx, (void *)self->items, self->capacity * sizeof(tensor *));
    *self = (array){.header = self->header};
}

static void clear_object(keel_context *cx, object *self) { array_clear(cx, (array *)self); }

const object_class array_class = {"a tensor array", TALLY_ARRAYS, clear_object};

keel_status array_put(keel_context *cx, array *self, size_t index, tensor *x) {
    assert(index <= self->count);
    tensor *old = NULL;
    if (index < self->count) {
        old = self->items[index];
    } else {
        TRY(memory_reserve(cx, (void *)&self->items, &self->capacity, index + 1, sizeof(tensor *)));
        self->count++;
    }
    self->items[index] = object_retain(x);
    object_release(cx, old);
    return KEEL_OK;
}

static keel_status append_all(keel_context *cx, array *self, keel_value list) {
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].kind != KEEL_KIND_TENSOR) {
            return keel_fail(cx, KEEL_ERROR_TYPE, "a tensor array holds tensors; item %zu is %s", i,
                             value_kind_name(list.items[i]));
        }
        TRY(array_put(cx, self, i, tensor_of(cx, list.items[i].tensor)));
    }
    return KEEL_OK;
}

keel_array array_from_list(keel_context *cx, keel_value list) {
    array *self = object_new(cx, &array_class, sizeof *self);
    if (self != NULL) {
        *self = (array){.header = self->header};
        if (append_all(cx, self, list) != KEEL_OK) {
            object_release(cx, self);
            self = NULL;
        }
    }
    return (keel_array){handle_adopt(cx, self)};
}

keel_value array_to_list(keel_context *cx, const array *self) {
    keel_scope scope = keel_scope_open(cx);
    if (keel_check(scope) != KEEL_OK) {
        return keel_failed(cx->status);
    }
    keel_value *items = keel_scratch(cx, self->count, sizeof *items);
    for (size_t i = 0; items != NULL && i < self->count; i++) {
        items[i] = keel_tensor_value(tensor_handle(cx, object_retain(self->items[i])));
    }
    keel_value list = items != NULL ? keel_items(KEEL_KIND_LIST, items, self->count)
                                    : keel_failed(KEEL_ERROR_MEMORY);
    return keel_scope_return(cx, scope, keel_retain(cx, list));
}

array *array_of(keel_context *cx, keel_array handle) {
    return handle_object(cx, handle.bits, &array_class);
}

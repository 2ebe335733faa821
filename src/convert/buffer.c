/* Importing another library's strided memory, by sharing it or by copying it. */
#include "core/loop.h"
#include "core/tensor.h"

#include <keel/convert.h>

/* A buffer whose arithmetic is known not to overflow. */
typedef struct source {
    keel_layout bytes; /* strides are in bytes, and zero where they are never used */
    int64_t size;      /* of an element */
    int64_t lowest;    /* the offset of the lowest element from the first, in bytes */
    int64_t span;      /* from there to the end of the highest */
} source;

static keel_status measure(keel_context *cx, const keel_buffer *buffer, source *from) {
    if (buffer == NULL || (buffer->rank > 0 && buffer->shape == NULL)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a buffer or its shape is NULL");
    }
    keel_layout *bytes = &from->bytes;
    TRY(layout_init(cx, bytes, buffer->dtype, buffer->rank, buffer->shape));
    from->size = (int64_t)keel_dtype_size(bytes->dtype);
    if (bytes->count == 0) {
        return KEEL_OK;
    }
    for (int axis = 0; axis < bytes->rank; axis++) {
        int64_t *stride = &bytes->strides[axis];
        *stride = buffer->strides != NULL ? buffer->strides[axis] : *stride * from->size;
        *stride = bytes->shape[axis] == 1 ? 0 : *stride;
    }
    bytes->data = buffer->data;

    int64_t highest = 0;
    uintptr_t start = 0;
    uintptr_t end = 0;
    if (bytes->data == NULL || !layout_reach(bytes, &from->lowest, &highest) ||
        !checked_subtract(highest, from->lowest, &from->span) ||
        !checked_add(from->span, from->size, &from->span) ||
        !checked_add((uintptr_t)bytes->data, from->lowest, &start) || start == 0 ||
        !checked_add(start, from->span, &end)) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "a buffer of shape %s and byte strides %s lies outside memory",
                         SHAPE_TEXT(bytes), INTS_TEXT(bytes->strides, (size_t)bytes->rank));
    }
    return KEEL_OK;
}

/* Gives the same layout with strides in elements, if every element is aligned. */
static bool as_elements(const source *from, keel_layout *layout) {
    layout_assign(layout, &from->bytes);
    uintptr_t offsets = (uintptr_t)layout->data;
    for (int axis = 0; axis < layout->rank; axis++) {
        offsets |= (uintptr_t)layout->strides[axis];
        layout->strides[axis] /= from->size;
    }
    layout_refresh(layout);
    return offsets % (uintptr_t)from->size == 0;
}

/* Steps `index` and `*at` to the next element in row-major order; false after the last. */
static bool advance(const keel_layout *bytes, int64_t *index, const char **at) {
    for (int axis = bytes->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < bytes->shape[axis]) {
            *at += bytes->strides[axis];
            return true;
        }
        *at -= (index[axis] - 1) * bytes->strides[axis];
        index[axis] = 0;
    }
    return false;
}

static bool bools_are_plain(const keel_context *cx, const source *from) {
    keel_layout distinct;
    layout_assign(&distinct, &from->bytes);
    for (int axis = 0; axis < distinct.rank; axis++) {
        distinct.shape[axis] = distinct.strides[axis] == 0 ? 1 : distinct.shape[axis];
    }
    layout_refresh(&distinct);
    /* Overlapping strides can claim any count. Leave those to the copy, which the budget stops. */
    if (distinct.count > from->span && (uint64_t)distinct.count > cx->budget) {
        return false;
    }
    const char *at = distinct.data;
    uint8_t seen = 0;
    if (distinct.contiguous) {
        for (int64_t i = 0; i < distinct.count; i++) {
            seen |= (uint8_t)at[i];
        }
    } else {
        int64_t index[KEEL_MAX_RANK] = {0};
        do {
            seen |= (uint8_t)*at;
        } while (advance(&distinct, index, &at));
    }
    return seen <= 1;
}

static void swap_bytes(const keel_layout *layout) {
    size_t size = keel_dtype_size(layout->dtype);
    bool pairs = layout->dtype == KEEL_COMPLEX64 || layout->dtype == KEEL_COMPLEX128;
    size_t part = pairs ? size / 2 : size;
    char *end = (char *)layout->data + ((size_t)layout->count * size);
    for (char *number = layout->data; number < end; number += part) {
        for (size_t low = 0, high = part - 1; low < high; low++, high--) {
            char byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
    }
}

static tensor *copy(keel_context *cx, const source *from, bool swapped) {
    tensor *x = tensor_new(cx, from->bytes.dtype, from->bytes.rank, from->bytes.shape);
    if (x == NULL || x->layout.count == 0) {
        return x;
    }
    keel_layout elements;
    if (as_elements(from, &elements)) {
        loop_copy(cx, &x->layout, &elements);
    } else {
        int64_t index[KEEL_MAX_RANK] = {0};
        const char *at = from->bytes.data;
        char *to = x->layout.data;
        do {
            memcpy(to, at, (size_t)from->size);
            to += from->size;
        } while (advance(&from->bytes, index, &at));
    }
    if (swapped) {
        swap_bytes(&x->layout);
    }
    if (x->layout.dtype == KEEL_BOOL) {
        uint8_t *truths = x->layout.data;
        for (int64_t i = 0, count = x->layout.count; i < count; i++) {
            truths[i] = truths[i] != 0;
        }
    }
    return x;
}

/* Why the memory cannot be shared, or NULL if it can, as `elements`. */
static const char *obstacle(const keel_context *cx, const source *from, bool swapped,
                            keel_layout *elements) {
    if (!as_elements(from, elements)) {
        return "its elements are misaligned";
    }
    if (swapped && from->size > 1) {
        return "its byte order is not this machine's";
    }
    if (elements->dtype == KEEL_BOOL && !bools_are_plain(cx, from)) {
        return "its bools may not all be 0 or 1";
    }
    return NULL;
}

static tensor *wrap(keel_context *cx, const source *from, const keel_layout *elements,
                    bool read_only) {
    storage *bytes =
        storage_wrap(cx, (char *)elements->data + from->lowest, (size_t)from->span, read_only);
    if (bytes == NULL) {
        return NULL;
    }
    tensor *x = tensor_view(cx, bytes, elements, -from->lowest / from->size);
    object_release(cx, bytes);
    return x;
}

static tensor *import(keel_context *cx, const keel_buffer *buffer, keel_copying copying) {
    source from;
    if (measure(cx, buffer, &from) != KEEL_OK) {
        return NULL;
    }
    if (copying != KEEL_COPY_ALWAYS && from.bytes.count > 0) {
        keel_layout elements;
        const char *reason = obstacle(cx, &from, buffer->swapped, &elements);
        if (reason == NULL) {
            return wrap(cx, &from, &elements, buffer->read_only);
        }
        if (copying == KEEL_COPY_NEVER) {
            cx->status = keel_fail(cx, KEEL_ERROR_VALUE, "the array needs a copy: %s", reason);
            return NULL;
        }
    }
    return copy(cx, &from, buffer->swapped);
}

keel_tensor keel_import_buffer(keel_context *cx, const keel_buffer *buffer, keel_copying copying,
                               const keel_owner *owner) {
    tensor *x = import(cx, buffer, copying);
    keel_tensor result = tensor_handle(cx, x);
    /* The owner comes last, so that no failure can release it. */
    if (x != NULL && keel_check(result) == KEEL_OK && owner != NULL && owner->release != NULL) {
        if (x->storage->foreign) {
            storage_set_owner(x->storage, owner->release, owner->user);
        } else {
            owner->release(owner->user);
        }
    }
    return result;
}

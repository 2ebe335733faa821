#include "core/tensor.h"

#include "core/cast.h"
#include "core/handle.h"
#include "core/loop.h"

#include <inttypes.h>

static void tensor_clear(keel_context *cx, object *self) {
    tensor *x = (tensor *)self;
    tensor_set_history(cx, x, NULL);
    object_release(cx, x->grad);
    object_release(cx, x->family);
    object_release(cx, x->lod);
    object_release(cx, x->storage);
}

const object_class tensor_class = {"a tensor", TALLY_TENSORS, tensor_clear};

/* A tensor with no storage, whose layout is still to be set. */
static tensor *tensor_blank(keel_context *cx) {
    tensor *x = object_new(cx, &tensor_class, sizeof *x);
    if (x != NULL) {
        x->storage = NULL;
        x->lod = NULL;
        x->stop_gradient = true;
        x->given_up = x->founder = x->unlinked = x->grad_is_leaf = false;
        x->history = NULL;
        x->grad = NULL;
        x->family = NULL;
        x->epoch = 0;
    }
    return x;
}

tensor *tensor_new(keel_context *cx, keel_dtype dtype, int rank, const int64_t *shape) {
    tensor *x = tensor_blank(cx);
    if (x != NULL && layout_init(cx, &x->layout, dtype, rank, shape) == KEEL_OK) {
        x->storage = storage_new(cx, (size_t)x->layout.count * keel_dtype_size(dtype));
    }
    if (x == NULL || x->storage == NULL) {
        object_release(cx, x);
        return NULL;
    }
    x->layout.data = x->storage->data;
    return x;
}

/* The extent check. */
static keel_status place_view(keel_context *cx, keel_layout *view, const storage *bytes,
                              int64_t offset) {
    TRY(layout_measure(cx, view));
    if (view->count == 0) {
        return layout_init(cx, view, view->dtype, view->rank, view->shape);
    }
    size_t size = keel_dtype_size(view->dtype);
    int64_t capacity = (int64_t)(bytes->size >> __builtin_ctzll(size));
    int64_t lowest = 0;
    int64_t highest = 0;
    if (offset < 0 || offset >= capacity || !layout_reach(view, &lowest, &highest) ||
        lowest < -offset || highest >= capacity - offset) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "shape %s with strides %s at offset %" PRId64
                         " does not fit a storage of %" PRId64 " elements",
                         SHAPE_TEXT(view), INTS_TEXT(view->strides, (size_t)view->rank), offset,
                         capacity);
    }
    /* The check says nothing of a stride that is never taken, so none is left wild. */
    int64_t dense = 1;
    for (int axis = view->rank; axis-- > 0;) {
        view->strides[axis] = view->shape[axis] == 1 ? dense : view->strides[axis];
        dense *= view->shape[axis];
    }
    view->data = bytes->data + (size_t)offset * size;
    layout_refresh(view);
    return KEEL_OK;
}

tensor *tensor_view(keel_context *cx, storage *bytes, const keel_layout *layout, int64_t offset) {
    tensor *x = layout_check_rank(cx, layout->rank) == KEEL_OK ? tensor_blank(cx) : NULL;
    if (x == NULL) {
        return NULL;
    }
    x->layout.dtype = layout->dtype;
    x->layout.rank = layout->rank;
    for (int axis = 0; axis < layout->rank; axis++) {
        x->layout.shape[axis] = layout->shape[axis];
        x->layout.strides[axis] = layout->strides[axis];
    }
    x->storage = object_retain(bytes);
    x->epoch = bytes->epoch;
    if (place_view(cx, &x->layout, bytes, offset) != KEEL_OK) {
        object_release(cx, x);
        return NULL;
    }
    return x;
}

tensor *tensor_alias(keel_context *cx, const tensor *x) {
    tensor *alias = tensor_view(cx, x->storage, &x->layout, tensor_offset(x));
    if (alias != NULL) {
        alias->lod = object_retain(x->lod);
    }
    return alias;
}

tensor *tensor_copy(keel_context *cx, const tensor *x, keel_dtype dtype) {
    if (cast_check(cx, dtype, x->layout.dtype) != KEEL_OK) {
        return NULL;
    }
    tensor *copy = tensor_new(cx, dtype, x->layout.rank, x->layout.shape);
    if (copy != NULL) {
        copy->lod = object_retain(x->lod);
        loop_copy(cx, &copy->layout, &x->layout);
    }
    return copy;
}

int64_t tensor_offset(const tensor *x) {
    if (x->layout.count == 0) {
        return 0;
    }
    return ((char *)x->layout.data - x->storage->data) >>
           __builtin_ctzll(keel_dtype_size(x->layout.dtype));
}

bool tensor_is_exclusive(const tensor *x) {
    return x->header.references == 1 && x->storage->header.references == 1 &&
           x->storage->share == NULL && x->layout.contiguous &&
           x->storage->size == (size_t)x->layout.count * keel_dtype_size(x->layout.dtype);
}

keel_tensor tensor_give_up(keel_context *cx, keel_tensor x) {
    tensor *given = tensor_of(cx, x);
    if (given != NULL) {
        given->given_up = tensor_is_exclusive(given) && given->lod == NULL;
    }
    return x;
}

void tensor_set_history(keel_context *cx, tensor *x, history *node) {
    history *old = x->history;
    x->history = object_retain(node);
    if (old != NULL && old->sink == x) {
        old->sink = NULL;
    }
    object_release(cx, old);
}

keel_tensor tensor_handle(keel_context *cx, tensor *x) {
    return (keel_tensor){handle_adopt(cx, x)};
}

/* Describes the caller's `size` bytes as a contiguous layout. */
static keel_status callers_layout(keel_context *cx, keel_layout *layout, keel_dtype dtype, int rank,
                                  const int64_t *shape, const void *data, size_t size) {
    TRY(layout_init(cx, layout, dtype, rank, shape));
    if (data == NULL && size > 0) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the data is NULL");
    }
    layout->data = (void *)data;
    size_t needed = (size_t)layout->count * keel_dtype_size(dtype);
    if (size != needed) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "shape %s of %s takes %zu bytes, not %zu",
                         SHAPE_TEXT(layout), keel_dtype_name(dtype), needed, size);
    }
    return KEEL_OK;
}

keel_tensor keel_allocate(keel_context *cx, keel_dtype dtype, int rank, const int64_t *shape,
                          void **data) {
    tensor *x = tensor_new(cx, dtype, rank, shape);
    keel_tensor handle = tensor_handle(cx, x);
    *data = x != NULL && keel_check(handle) == KEEL_OK ? x->layout.data : NULL;
    return handle;
}

keel_tensor keel_from_data(keel_context *cx, keel_dtype dtype, int rank, const int64_t *shape,
                           const void *data, size_t size) {
    keel_layout layout;
    if (callers_layout(cx, &layout, dtype, rank, shape, data, size) != KEEL_OK) {
        return tensor_handle(cx, NULL);
    }
    void *elements = NULL;
    keel_tensor handle = keel_allocate(cx, dtype, rank, shape, &elements);
    if (elements != NULL && dtype == KEEL_BOOL) {
        cast_elements(cx->isa, elements, KEEL_BOOL, data, KEEL_UINT8, size);
    } else if (elements != NULL) {
        memcpy(elements, data, size);
    }
    return handle;
}

keel_status keel_read(keel_context *cx, keel_tensor x, keel_dtype dtype, void *data, size_t size) {
    const tensor *source = tensor_of(cx, x);
    if (source == NULL) {
        return cx->status;
    }
    keel_layout layout;
    TRY(callers_layout(cx, &layout, dtype, source->layout.rank, source->layout.shape, data, size));
    TRY(cast_check(cx, dtype, source->layout.dtype));
    loop_copy(cx, &layout, &source->layout);
    return KEEL_OK;
}

keel_status keel_describe(keel_context *cx, keel_tensor x, keel_layout *layout) {
    const tensor *source = tensor_of(cx, x);
    if (source == NULL) {
        return cx->status;
    }
    *layout = source->layout;
    return KEEL_OK;
}

#include "checkpoint/stored.h"

#include "core/loop.h"

keel_status stored_new(reader *r, const keel_layout *layout, node **made) {
    bool strided = !layout->contiguous && layout->count > 0;
    size_t axes = (size_t)layout->rank * sizeof(int64_t);
    stored *self = arena_allocate(&r->memory, 1, sizeof *self + (strided ? 2 : 1) * axes);
    if (self == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *self = (stored){.dtype = layout->dtype, .rank = (uint8_t)layout->rank, .strided = strided};
    memcpy(self->shape, layout->shape, axes);
    if (strided) {
        memcpy(self->shape + layout->rank, layout->strides, axes);
    }
    return node_new(&r->memory, (node){NODE_TENSOR, NODE_HAS_TENSORS, .tensor = self}, made);
}

keel_status stored_layout(reader *r, uint64_t offset, keel_dtype dtype, const node *shape,
                          keel_layout *layout) {
    if (!node_ints(shape, layout->shape, KEEL_MAX_RANK)) {
        return reader_refuse(r, offset, "the shape is not a list of up to %d integers",
                             KEEL_MAX_RANK);
    }
    return reader_locate(r, offset,
                         layout_init(r->cx, layout, dtype, (int)shape->count, layout->shape));
}

void layout_make_column_major(keel_layout *layout) {
    int64_t stride = 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        layout->strides[axis] = stride;
        stride *= layout->shape[axis];
    }
    layout_refresh(layout);
}

int64_t stored_count(const stored *self) {
    int64_t count = 1;
    for (int axis = 0; axis < self->rank; axis++) {
        count *= self->shape[axis];
    }
    return count;
}

static void describe(const stored *self, keel_layout *layout) {
    *layout = (keel_layout){.dtype = self->dtype, .rank = self->rank};
    int64_t stride = 1;
    for (int axis = self->rank; axis-- > 0;) {
        layout->shape[axis] = self->shape[axis];
        layout->strides[axis] = self->strided ? self->shape[self->rank + axis] : stride;
        stride *= max_i64(self->shape[axis], 1);
    }
    layout_refresh(layout);
}

/* The bytes from the first element to the end of the last; UINT64_MAX if that cannot be said. */
static uint64_t reach(const stored *self) {
    if (!self->strided) {
        return stored_size(self);
    }
    keel_layout layout;
    describe(self, &layout);
    int64_t lowest = 0;
    int64_t highest = 0;
    uint64_t size = 0;
    bool fits = layout_reach(&layout, &lowest, &highest) && lowest == 0 &&
                checked_multiply((uint64_t)highest + 1, keel_dtype_size(self->dtype), &size);
    return fits ? size : UINT64_MAX;
}

keel_status stored_place(reader *r, stored *self, extent *bytes, uint64_t start) {
    uint64_t size = reach(self);
    self->bytes = bytes;
    self->start = size > 0 ? start : 0;
    if (self->start > bytes->size || size > bytes->size - self->start) {
        return reader_refuse(r, bytes->offset + (start <= bytes->stored_size ? start : 0),
                             "the file is truncated or damaged: %s %s needs %" PRIu64
                             " bytes, but %" PRIu64 " are left",
                             keel_dtype_name(self->dtype), INTS_TEXT(self->shape, self->rank), size,
                             start <= bytes->size ? bytes->size - start : 0);
    }
    return KEEL_OK;
}

/* Whether it is cheaper to pick the elements out than to read all that lies between them. */
static bool is_scattered(const stored *self) {
    return self->strided && self->bytes->coding == CODING_PLAIN &&
           reach(self) / 2 > stored_size(self);
}

uint64_t stored_cost(const stored *self) {
    uint64_t size = stored_size(self);
    if (self->bytes == NULL || is_scattered(self)) {
        return size;
    }
    uint64_t read = reach(self) + (self->bytes->coding != CODING_PLAIN ? self->start : 0);
    return read > size ? read : size;
}

static keel_status check_bools(cursor *c, const uint8_t *data, size_t size) {
    uint8_t all = 0;
    for (size_t i = 0; i < size; i++) {
        all |= data[i];
    }
    if (all <= 1) {
        return KEEL_OK;
    }
    size_t first = 0;
    while (data[first] <= 1) {
        first++;
    }
    c->position -= size - first;
    return cursor_refuse(c, "a bool is %d, not 0 or 1", data[first]);
}

static void swap_bytes(uint8_t *data, size_t size, size_t width) {
    for (uint8_t *number = data; number < data + size; number += width) {
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
    }
}

/* Reads whole elements, and leaves them as a tensor must have them. */
static keel_status read_elements(cursor *c, const stored *self, uint8_t *data, size_t size) {
    if (size == 0) {
        return KEEL_OK;
    }
    TRY(cursor_read(c, data, size));
    size_t numbers = self->dtype >= KEEL_COMPLEX64 ? 2 : 1;
    size_t width = keel_dtype_size(self->dtype) / numbers;
    if (self->big_endian) {
        swap_bytes(data, size, width);
    }
    for (size_t i = 0; (self->conjugated || self->negated) && i < size / width; i++) {
        if (self->negated != (self->conjugated && i % numbers == 1)) {
            data[i * width + width - 1] ^= 0x80;
        }
    }
    return self->dtype == KEEL_BOOL ? check_bools(c, data, size) : KEEL_OK;
}

/* Reads `size` bytes from `start`, through `buffer`, which holds `step` at a time. */
static keel_status read_run(reader *r, const stored *self, uint64_t start, uint64_t size,
                            uint8_t *buffer, size_t step, sink *to) {
    cursor c;
    TRY(cursor_start(&c, r, self->bytes, true));
    TRY(cursor_skip(&c, start));
    for (; size > 0; size -= step) {
        step = size < step ? size : step;
        TRY(read_elements(&c, self, buffer, step));
        if (to != NULL) {
            TRY(to->take(to, buffer, step));
        }
    }
    return cursor_finish(&c);
}

/* As read_run, for the elements of a scattered tensor in row-major order. */
static keel_status read_scattered(reader *r, const stored *self, uint8_t *buffer, size_t step,
                                  sink *to) {
    const int64_t *strides = self->shape + self->rank;
    int last = self->rank - 1;
    size_t width = keel_dtype_size(self->dtype);
    size_t filled = 0;
    cursor c;
    TRY(extent_prove(r, self->bytes));
    TRY(cursor_start(&c, r, self->bytes, false));
    for (int64_t next = 0, count = stored_count(self); next < count;) {
        int64_t offset = 0;
        int64_t rest = next;
        for (int axis = last; axis >= 0; rest /= self->shape[axis--]) {
            offset += rest % self->shape[axis] * strides[axis];
        }
        int64_t run = strides[last] == 1 ? self->shape[last] - next % self->shape[last] : 1;
        run = min_i64(run, (int64_t)((step - filled) / width));
        c.position = self->start + (uint64_t)offset * width;
        TRY(read_elements(&c, self, buffer + filled, (size_t)run * width));
        filled += (size_t)run * width;
        next += run;
        if (filled == step || next == count) {
            TRY(to != NULL ? to->take(to, buffer, filled) : KEEL_OK);
            filled = 0;
        }
    }
    return KEEL_OK;
}

/* Reads all that the tensor reaches. */
static keel_status read_all(reader *r, const stored *self, uint8_t *data) {
    if (self->bytes != NULL) {
        return read_run(r, self, self->start, reach(self), data, SIZE_MAX, NULL);
    }
    for (const stored *part = self->parts; part != NULL; part = part->parts) {
        TRY(read_all(r, part, data));
        data += stored_size(part);
    }
    return KEEL_OK;
}

static keel_status make_view(reader *r, const stored *self, storage *bytes, uint64_t start,
                             tensor **loaded) {
    keel_layout layout;
    describe(self, &layout);
    *loaded = tensor_view(r->cx, bytes, &layout, (int64_t)(start / keel_dtype_size(self->dtype)));
    if (*loaded == NULL) {
        return r->cx->status;
    }
    (*loaded)->lod = object_retain(self->lod);
    return KEEL_OK;
}

static keel_status load_scattered(reader *r, const stored *self, tensor **loaded) {
    tensor *packed = tensor_new(r->cx, self->dtype, self->rank, self->shape);
    if (packed == NULL) {
        return r->cx->status;
    }
    keel_status status = read_scattered(r, self, packed->layout.data, stored_size(self), NULL);
    *loaded = status == KEEL_OK ? object_retain(packed) : NULL;
    object_release(r->cx, packed);
    return status;
}

keel_status stored_load(reader *r, const stored *self, tensor **loaded) {
    if (is_scattered(self)) {
        return load_scattered(r, self, loaded);
    }
    storage *bytes = storage_new(r->cx, reach(self));
    if (bytes == NULL) {
        return r->cx->status;
    }
    keel_status status = read_all(r, self, (uint8_t *)bytes->data);
    if (status == KEEL_OK) {
        status = make_view(r, self, bytes, 0, loaded);
    }
    object_release(r->cx, bytes);
    return status;
}

keel_status stored_load_view(reader *r, const stored *self, arena *holder, tensor **loaded) {
    if (self->bytes->loaded == NULL) {
        storage *bytes = storage_new(r->cx, self->bytes->size);
        if (bytes == NULL) {
            return r->cx->status;
        }
        TRY(arena_adopt(holder, bytes));
        TRY(read_run(r, self, 0, bytes->size, (uint8_t *)bytes->data, SIZE_MAX, NULL));
        self->bytes->loaded = bytes;
    }
    return make_view(r, self, self->bytes->loaded, self->start, loaded);
}

/* Hands over a layout in pieces of at most `step` elements, cut along the axes from `axis` on. */
static keel_status gather(keel_context *cx, const keel_layout *from, int axis, void *buffer,
                          int64_t step, sink *to) {
    int64_t width = (int64_t)keel_dtype_size(from->dtype);
    keel_layout piece;
    if (from->count <= step) {
        if (from->contiguous) {
            return to->take(to, from->data, (size_t)(from->count * width));
        }
        TRY(layout_init(cx, &piece, from->dtype, from->rank, from->shape));
        piece.data = buffer;
        loop_copy(cx, &piece, from);
        return to->take(to, buffer, (size_t)(from->count * width));
    }
    int64_t rows = max_i64(1, step / (from->count / from->shape[axis]));
    for (int64_t row = 0; row < from->shape[axis]; row += rows) {
        layout_assign(&piece, from);
        piece.data = (char *)from->data + row * from->strides[axis] * width;
        piece.shape[axis] = min_i64(rows, from->shape[axis] - row);
        layout_refresh(&piece);
        TRY(gather(cx, &piece, axis + 1, buffer, step, to));
    }
    return KEEL_OK;
}

static keel_status scan(reader *r, const stored *self, void *buffer, size_t step, sink *to) {
    int64_t elements = (int64_t)(step / keel_dtype_size(self->dtype));
    if (self->tensor != NULL) {
        return to != NULL ? gather(r->cx, &self->tensor->layout, 0, buffer, elements, to) : KEEL_OK;
    }
    if (is_scattered(self)) {
        return read_scattered(r, self, buffer, step, to);
    }
    if (self->strided && to != NULL) {
        tensor *whole = NULL;
        TRY(stored_load(r, self, &whole));
        keel_status status = gather(r->cx, &whole->layout, 0, buffer, elements, to);
        object_release(r->cx, whole);
        return status;
    }
    if (self->bytes != NULL) {
        return read_run(r, self, self->start, reach(self), buffer, step, to);
    }
    for (const stored *part = self->parts; part != NULL; part = part->parts) {
        TRY(scan(r, part, buffer, step, to));
    }
    return KEEL_OK;
}

keel_status stored_scan(reader *r, const stored *self, sink *to) {
    if (stored_count(self) == 0) {
        return self->bytes != NULL ? extent_prove(r, self->bytes) : KEEL_OK;
    }
    uint64_t most = reach(self) > stored_size(self) ? reach(self) : stored_size(self);
    size_t step = most < chunk_size(r->cx) ? most : chunk_size(r->cx);
    void *buffer = memory_allocate(r->cx, step);
    if (buffer == NULL) {
        return r->cx->status;
    }
    keel_status status = scan(r, self, buffer, step, to);
    memory_release(r->cx, buffer, step);
    return status;
}

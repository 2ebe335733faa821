#include "foreign.h"

#include <stdlib.h>

enum { MAX_ELEMENTS = 600, MAX_STRIDE = 48 };

/* DLPack's code for each dtype, from the specification. */
static const uint8_t codes[KEEL_DTYPE_COUNT] = {6, 0,  1,  0, 0, 0, 2, 4, 2,
                                                2, 10, 12, 1, 1, 1, 5, 5};

enum damage {
    NO_DAMAGE,
    NEGATIVE_RANK,
    GREAT_RANK,
    NO_SHAPE,
    NEGATIVE_EXTENT,
    COUNT_OVERFLOW,
    STRIDE_OVERFLOW,
    BELOW_MEMORY,
    NO_DATA,
    BAD_DTYPE,
    /* These exist only in DLPack. */
    OFFSET_OVERFLOW,
    BAD_DEVICE,
    BAD_LANES,
    BAD_VERSION,
};

dense dense_copy(const dense *self) {
    size_t size = (size_t)self->count * keel_dtype_size(self->dtype);
    dense copy = *self;
    copy.bytes = memcpy(fuzz_allocate(size + 1, 1), self->bytes, size);
    return copy;
}

void dense_expect(const dense *self, const keel_layout *layout) {
    FUZZ_EXPECT(layout->dtype == self->dtype && layout->rank == self->rank &&
                    memcmp(layout->shape, self->shape, (size_t)self->rank * sizeof(int64_t)) == 0,
                "a conversion gave the wrong dtype or shape");
    size_t size = keel_dtype_size(self->dtype);
    for (int64_t i = 0; i < self->count; i++) {
        FUZZ_EXPECT(memcmp(fuzz_element(layout, i), self->bytes + ((size_t)i * size), size) == 0,
                    "a conversion gave a wrong element: number %lld of %s", (long long)i,
                    keel_dtype_name(self->dtype));
    }
}

static int64_t count_of(const foreign *self) {
    int64_t count = 1;
    for (int axis = 0; axis < self->buffer.rank; axis++) {
        count *= self->shape[axis];
    }
    return count;
}

static void choose_layout(foreign *self, fuzz_input *input, int64_t size) {
    /* Only a buffer's strides can split an element. */
    int64_t unit = self->form == FOREIGN_BUFFER && fuzz_take(input, 4) == 3 ? 1 : size;
    int64_t count = 1;
    for (int axis = self->buffer.rank - 1; axis >= 0; axis--) {
        int64_t extent = (int64_t)fuzz_take(input, 64);
        extent = extent < 32 ? (extent + 1) % 4 : extent - 28;
        self->shape[axis] = count * extent > MAX_ELEMENTS ? 1 : extent;
        int64_t choice = self->row_major ? 0 : (int64_t)fuzz_take(input, 128);
        self->strides[axis] = count * size;
        if (choice >= 112) {
            /* Steps that come from the other numbers, as in a transposed or a sliding view. */
            bool repeats = choice % 2 == 0 && axis + 1 < self->buffer.rank;
            self->strides[axis] = repeats && self->shape[axis + 1] > 1 ? self->strides[axis + 1]
                                                                       : self->shape[axis] * size;
        } else if (choice > 2 * MAX_STRIDE + 1) {
            self->strides[axis] = self->shape[axis] > 1 ? 0 : INT64_MIN;
        } else if (choice > 0) {
            self->strides[axis] = (choice - 1 - MAX_STRIDE) * unit;
        }
        count *= self->shape[axis] > 0 ? self->shape[axis] : 1;
    }
}

void foreign_make(foreign *self, fuzz_input *input) {
    *self = (foreign){.form = fuzz_take(input, 3)};
    keel_buffer *buffer = &self->buffer;
    buffer->dtype = fuzz_take(input, KEEL_DTYPE_COUNT);
    buffer->rank = (int)fuzz_take(input, 64);
    buffer->rank = buffer->rank < 47 ? buffer->rank % 4 : buffer->rank - 47;
    buffer->shape = self->shape;
    buffer->strides = self->strides;
    uint64_t options = fuzz_take(input, 64);
    buffer->swapped = (options & 1) && self->form == FOREIGN_BUFFER;
    buffer->read_only = (options & 2) && self->form != FOREIGN_LEGACY;
    self->row_major = options & 4;
    size_t misalignment = options & 8 ? fuzz_take(input, 16) : 0;
    if (options >= 48) {
        self->damaged = (int)fuzz_take(input, self->form == FOREIGN_BUFFER   ? OFFSET_OVERFLOW
                                              : self->form == FOREIGN_LEGACY ? BAD_VERSION
                                                                             : BAD_VERSION + 1);
    }
    int64_t size = (int64_t)keel_dtype_size(buffer->dtype);
    choose_layout(self, input, size);
    if (count_of(self) == 0) {
        return;
    }
    int64_t before = 0;
    int64_t span = size;
    for (int axis = 0; axis < buffer->rank; axis++) {
        int64_t reach = (self->shape[axis] - 1) * self->strides[axis];
        before += reach < 0 ? -reach : 0;
        span += llabs(reach);
    }
    self->memory = fuzz_allocate(misalignment + (size_t)span, 1);
    uint64_t noise = fuzz_take(input, 256);
    uint8_t mask = buffer->dtype == KEEL_BOOL && noise % 2 == 0 ? 1 : 255;
    for (int64_t i = 0; i < span; i++) {
        noise = fuzz_mix(noise, 0);
        self->memory[misalignment + (size_t)i] = (uint8_t)(noise >> 32) & mask;
    }
    buffer->data = self->memory + misalignment + before;
}

static const uint8_t *element_at(const foreign *self, int64_t position) {
    int64_t offset = 0;
    for (int axis = self->buffer.rank - 1; axis >= 0; axis--) {
        offset += position % self->shape[axis] * self->strides[axis];
        position /= self->shape[axis];
    }
    return (const uint8_t *)self->buffer.data + offset;
}

dense foreign_elements(const foreign *self) {
    keel_dtype dtype = self->buffer.dtype;
    size_t size = keel_dtype_size(dtype);
    size_t part = dtype >= KEEL_COMPLEX64 ? size / 2 : size;
    dense result = {dtype, self->buffer.rank, .count = count_of(self)};
    memcpy(result.shape, self->shape, sizeof result.shape);
    uint8_t *to = result.bytes = fuzz_allocate((size_t)result.count + 1, size);
    for (int64_t i = 0; i < result.count; i++) {
        const uint8_t *from = element_at(self, i);
        for (size_t byte = 0; byte < size; byte++) {
            uint8_t value = from[self->buffer.swapped ? byte ^ (part - 1) : byte];
            *to++ = dtype == KEEL_BOOL ? value != 0 : value;
        }
    }
    return result;
}

bool foreign_can_share(const foreign *self) {
    size_t size = keel_dtype_size(self->buffer.dtype);
    bool can = !self->buffer.swapped || size == 1;
    for (int64_t i = 0, count = count_of(self); can && i < count; i++) {
        const uint8_t *element = element_at(self, i);
        can = (uintptr_t)element % size == 0 && (self->buffer.dtype != KEEL_BOOL || *element <= 1);
    }
    return can;
}

void foreign_release(void *self) {
    foreign *lender = self;
    lender->releases++;
    lender->released_at = (uintptr_t)__builtin_frame_address(0);
    free(lender->memory);
    lender->memory = NULL;
}

static void delete_legacy(keel_dl_legacy *managed) { foreign_release(managed->manager); }
static void delete_versioned(keel_dl_versioned *managed) { foreign_release(managed->manager); }

/* The description that Keel is given. Its shape and strides last only as long as the import. */
static keel_buffer claim(const foreign *self, int64_t *shape, int64_t *strides) {
    keel_buffer given = self->buffer;
    int64_t unit = self->form == FOREIGN_BUFFER ? 1 : (int64_t)keel_dtype_size(given.dtype);
    for (int axis = 0; axis < KEEL_MAX_RANK; axis++) {
        shape[axis] = self->damaged ? 2 : self->shape[axis];
        strides[axis] = self->damaged ? 0 : self->strides[axis] / unit;
    }
    given.shape = self->damaged == NO_SHAPE ? NULL : shape;
    given.strides = self->row_major && !self->damaged ? NULL : strides;
    given.data = self->damaged == NO_DATA ? NULL : given.data;
    given.rank = self->damaged ? 2 : given.rank;
    switch (self->damaged) {
    case NEGATIVE_RANK:
        given.rank = -1;
        break;
    case GREAT_RANK:
        given.rank = KEEL_MAX_RANK + 1;
        break;
    case NEGATIVE_EXTENT:
        shape[1] = -2;
        break;
    case COUNT_OVERFLOW:
        shape[0] = shape[1] = INT64_C(1) << 32;
        break;
    case STRIDE_OVERFLOW:
        strides[0] = strides[1] = INT64_C(1) << 62;
        break;
    case BELOW_MEMORY:
        strides[1] = -(INT64_C(1) << 58);
        break;
    }
    return given;
}

keel_tensor foreign_import(foreign *self, keel_context *cx, keel_copying copying) {
    int64_t shape[KEEL_MAX_RANK];
    int64_t strides[KEEL_MAX_RANK];
    keel_buffer given = claim(self, shape, strides);
    if (self->form == FOREIGN_BUFFER) {
        given.dtype = self->damaged == BAD_DTYPE ? KEEL_DTYPE_COUNT : given.dtype;
        return keel_import_buffer(cx, &given, copying, &(keel_owner){foreign_release, self});
    }
    keel_dl_tensor view = {
        .data = given.data == NULL ? NULL : self->memory,
        .byte_offset = given.data == NULL ? 0 : (uint64_t)((uint8_t *)given.data - self->memory),
        .device_type = self->damaged == BAD_DEVICE ? 2 : 1,
        .rank = given.rank,
        .code = codes[given.dtype],
        .bits = (uint8_t)((8 * keel_dtype_size(given.dtype)) + (self->damaged == BAD_DTYPE)),
        .lanes = self->damaged == BAD_LANES ? 4 : 1,
        .shape = (int64_t *)given.shape,
        .strides = (int64_t *)given.strides,
    };
    view.byte_offset = self->damaged == OFFSET_OVERFLOW ? UINT64_MAX : view.byte_offset;
    self->legacy = (keel_dl_legacy){view, self, delete_legacy};
    self->versioned = (keel_dl_versioned){
        self->damaged == BAD_VERSION ? 2 : 1, 7, self, delete_versioned, given.read_only, view};
    keel_dlpack managed = self->form == FOREIGN_LEGACY
                              ? (keel_dlpack){.legacy = &self->legacy}
                              : (keel_dlpack){.versioned = &self->versioned};
    return keel_import_dlpack(cx, managed, copying, NULL);
}

keel_layout foreign_read_dlpack(const keel_dl_tensor *view) {
    FUZZ_EXPECT(view->device_type == 1 && view->device_id == 0 && view->lanes == 1 &&
                    view->byte_offset == 0 && view->rank >= 0 && view->rank <= KEEL_MAX_RANK,
                "an export is malformed");
    keel_layout layout = {.data = view->data, .rank = view->rank, .count = 1};
    while (layout.dtype < KEEL_DTYPE_COUNT &&
           (codes[layout.dtype] != view->code || 8 * keel_dtype_size(layout.dtype) != view->bits)) {
        layout.dtype++;
    }
    for (int axis = 0; axis < view->rank; axis++) {
        layout.shape[axis] = view->shape[axis];
        layout.strides[axis] = view->strides[axis];
        layout.count *= view->shape[axis];
    }
    return layout;
}

enum { MAX_ITEMS = 64, MAX_NESTING = KEEL_MAX_RANK + 2 };

/* Lists are regular if all those at one depth are equally long, and numbers lie below them all. */
typedef struct nesting {
    fuzz_input *input;
    keel_value items[MAX_ITEMS];
    size_t item_count;
    double numbers[MAX_ITEMS];
    size_t number_count;
    keel_kind widest;
    int64_t
        lengths[MAX_NESTING + 1]; /* 0 if nothing is at that depth, -1 for numbers, else 1 more */
    bool ragged;
} nesting;

static keel_value draw_nested(nesting *self, int depth) {
    uint64_t choice = fuzz_take(self->input, 8);
    size_t length = choice % 4;
    bool list = choice >= 4 && depth < MAX_NESTING && self->item_count + length < MAX_ITEMS;
    int64_t seen = list ? (int64_t)length + 1 : -1;
    self->ragged = self->ragged || (self->lengths[depth] != 0 && self->lengths[depth] != seen);
    self->lengths[depth] = seen;
    if (!list) {
        int64_t whole = (int64_t)fuzz_take(self->input, 256) - 128;
        keel_value number = length == 0   ? keel_int(whole)
                            : length == 1 ? keel_bool(whole & 1)
                                          : keel_float((double)whole / 4);
        self->numbers[self->number_count++] = length < 2 ? (double)number.integer : number.real;
        self->widest = number.kind > self->widest ? number.kind : self->widest;
        return number;
    }
    keel_value *items = &self->items[self->item_count];
    self->item_count += length;
    for (size_t i = 0; i < length; i++) {
        items[i] = draw_nested(self, depth + 1);
    }
    return keel_items(depth % 2 ? KEEL_KIND_TUPLE : KEEL_KIND_LIST, items, length);
}

void foreign_try_nested_list(keel_context *cx, fuzz_input *input) {
    nesting lists = {.input = input};
    keel_value data = draw_nested(&lists, 0);
    keel_tensor x = KEEL_OP(cx, to_tensor, data);
    if (lists.ragged || lists.lengths[KEEL_MAX_RANK] > 0) {
        FUZZ_EXPECT(keel_check(x) == KEEL_ERROR_VALUE, "ragged or deep lists were not refused");
        return;
    }
    keel_layout layout;
    FUZZ_EXPECT(keel_describe(cx, x, &layout) == KEEL_OK, "regular lists were refused: %s",
                keel_error(cx));
    keel_dtype dtype = lists.widest == KEEL_KIND_BOOL  ? KEEL_BOOL
                       : lists.widest == KEEL_KIND_INT ? KEEL_INT64
                                                       : KEEL_FLOAT32;
    bool right = layout.dtype == dtype && lists.lengths[layout.rank] <= 0 &&
                 layout.count == (int64_t)lists.number_count;
    for (int axis = 0; axis < layout.rank; axis++) {
        right = right && layout.shape[axis] + 1 == lists.lengths[axis];
    }
    for (int64_t i = 0; right && i < layout.count; i++) {
        right = fuzz_real(&layout, i) == lists.numbers[i];
    }
    FUZZ_EXPECT(right, "lists became the wrong tensor");
    keel_release(cx, x);
}

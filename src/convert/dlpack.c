/* DLPack, in both directions and both forms. */
#include "core/tensor.h"

#include <keel/convert.h>

#include <inttypes.h>

enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_FLOAT8_E4M3FN = 10, DL_FLOAT8_E5M2 = 12 };

static const uint8_t type_codes[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = DL_BOOL,
    [KEEL_INT8] = DL_INT,
    [KEEL_UINT8] = DL_UINT,
    [KEEL_INT16] = DL_INT,
    [KEEL_INT32] = DL_INT,
    [KEEL_INT64] = DL_INT,
    [KEEL_FLOAT16] = DL_FLOAT,
    [KEEL_BFLOAT16] = DL_BFLOAT,
    [KEEL_FLOAT32] = DL_FLOAT,
    [KEEL_FLOAT64] = DL_FLOAT,
    [KEEL_FLOAT8_E4M3FN] = DL_FLOAT8_E4M3FN,
    [KEEL_FLOAT8_E5M2] = DL_FLOAT8_E5M2,
    [KEEL_UINT16] = DL_UINT,
    [KEEL_UINT32] = DL_UINT,
    [KEEL_UINT64] = DL_UINT,
    [KEEL_COMPLEX64] = DL_COMPLEX,
    [KEEL_COMPLEX128] = DL_COMPLEX,
};

/* An export must outlive its context, as only shared bytes can, so it lives in a storage too. */
typedef struct export {
    union {
        keel_dl_versioned versioned;
        keel_dl_legacy legacy;
    };
    share *self;
    share *elements;
    keel_layout layout;
    int64_t offset;
}
export;

static void export_release(const export *record) {
    share_release(record->elements);
    share_release(record->self);
}

static void delete_versioned_export(keel_dl_versioned *self) { export_release(self->manager); }
static void delete_legacy_export(keel_dl_legacy *self) { export_release(self->manager); }

static export *export_new(keel_context *cx, const tensor *x) {
    storage *room = storage_new(cx, sizeof(export));
    share *self = room == NULL ? NULL : storage_share(cx, room);
    export *record = self == NULL ? NULL : (export *)room->data;
    object_release(cx, room);
    if (record == NULL) {
        return NULL;
    }
    record->self = self;
    record->elements = storage_share(cx, x->storage);
    if (record->elements == NULL) {
        share_release(self);
        return NULL;
    }
    layout_assign(&record->layout, &x->layout);
    record->offset = tensor_offset(x);
    return record;
}

keel_status keel_export_dlpack(keel_context *cx, keel_tensor x, bool legacy, keel_dlpack *managed) {
    *managed = (keel_dlpack){0};
    const tensor *source = tensor_of(cx, x);
    if (source == NULL) {
        return cx->status;
    }
    bool read_only = source->storage->read_only;
    if (legacy && read_only) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "legacy DLPack cannot describe read-only memory");
    }
    export *record = export_new(cx, source);
    if (record == NULL) {
        return cx->status;
    }
    /* Some consumers ignore byte_offset, so it stays zero. */
    keel_layout *layout = &record->layout;
    keel_dl_tensor view = {.data = layout->data,
                           .device_type = KEEL_DL_CPU,
                           .rank = layout->rank,
                           .code = type_codes[layout->dtype],
                           .bits = (uint8_t)(8 * keel_dtype_size(layout->dtype)),
                           .lanes = 1,
                           .shape = layout->shape,
                           .strides = layout->strides};
    if (legacy) {
        managed->legacy = &record->legacy;
        record->legacy = (keel_dl_legacy){view, record, delete_legacy_export};
    } else {
        managed->versioned = &record->versioned;
        record->versioned = (keel_dl_versioned){.major = KEEL_DL_MAJOR,
                                                .minor = KEEL_DL_MINOR,
                                                .manager = record,
                                                .deleter = delete_versioned_export,
                                                .flags = read_only ? KEEL_DL_READ_ONLY : 0,
                                                .tensor = view};
    }
    return KEEL_OK;
}

static void call_versioned_deleter(void *managed) {
    keel_delete_dlpack((keel_dlpack){.versioned = managed});
}

static void call_legacy_deleter(void *managed) {
    keel_delete_dlpack((keel_dlpack){.legacy = managed});
}

void keel_delete_dlpack(keel_dlpack managed) {
    if (managed.versioned != NULL && managed.versioned->deleter != NULL) {
        managed.versioned->deleter(managed.versioned);
    } else if (managed.legacy != NULL && managed.legacy->deleter != NULL) {
        managed.legacy->deleter(managed.legacy);
    }
}

static keel_status find_dtype(keel_context *cx, const keel_dl_tensor *view, keel_dtype *dtype) {
    for (*dtype = 0; *dtype < KEEL_DTYPE_COUNT && view->lanes == 1; (*dtype)++) {
        if (type_codes[*dtype] == view->code && 8 * keel_dtype_size(*dtype) == view->bits) {
            return KEEL_OK;
        }
    }
    return keel_fail(cx, KEEL_ERROR_TYPE, "no dtype has DLPack code %d, %d bits and %d lanes",
                     view->code, view->bits, view->lanes);
}

/* Restates a managed tensor as a buffer, whose strides go into `strides`. */
static keel_status describe(keel_context *cx, keel_dlpack managed, keel_buffer *buffer,
                            int64_t *strides) {
    if ((managed.versioned == NULL) == (managed.legacy == NULL)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a DLPack tensor must be in exactly one form");
    }
    /* Another major version may lay out the later fields differently. */
    if (managed.versioned != NULL && managed.versioned->major != KEEL_DL_MAJOR) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "DLPack version %" PRIu32 " is not supported",
                         managed.versioned->major);
    }
    const keel_dl_tensor *view =
        managed.versioned != NULL ? &managed.versioned->tensor : &managed.legacy->tensor;
    if (view->device_type != KEEL_DL_CPU) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "DLPack device type %" PRId32 " is not the CPU",
                         view->device_type);
    }
    TRY(find_dtype(cx, view, &buffer->dtype));
    buffer->rank = view->rank;
    buffer->shape = view->shape;
    buffer->read_only = managed.versioned != NULL && (managed.versioned->flags & KEEL_DL_READ_ONLY);

    /* What overflows here becomes a value that the buffer's own checks refuse if it is used. */
    uintptr_t first = 0;
    if (view->data != NULL && checked_add((uintptr_t)view->data, view->byte_offset, &first)) {
        buffer->data = (char *)view->data + view->byte_offset;
    }
    if (view->strides != NULL && view->rank <= KEEL_MAX_RANK) {
        for (int axis = 0; axis < view->rank; axis++) {
            if (!checked_multiply(view->strides[axis], view->bits / 8, &strides[axis])) {
                strides[axis] = INT64_MAX;
            }
        }
        buffer->strides = strides;
    }
    return KEEL_OK;
}

static const export *own_export(const keel_context *cx, keel_dlpack managed) {
    const export *record = NULL;
    if (managed.versioned != NULL && managed.versioned->deleter == delete_versioned_export) {
        record = managed.versioned->manager;
    } else if (managed.legacy != NULL && managed.legacy->deleter == delete_legacy_export) {
        record = managed.legacy->manager;
    }
    return record != NULL && share_is_from(record->elements, cx) ? record : NULL;
}

static keel_tensor reclaim(keel_context *cx, const export *record, const keel_owner *owner) {
    storage *bytes = storage_from_share(cx, record->elements);
    tensor *x = bytes == NULL ? NULL : tensor_view(cx, bytes, &record->layout, record->offset);
    object_release(cx, bytes);
    keel_tensor result = tensor_handle(cx, x);
    if (keel_check(result) == KEEL_OK && owner->release != NULL) {
        owner->release(owner->user);
    }
    return result;
}

keel_tensor keel_import_dlpack(keel_context *cx, keel_dlpack managed, keel_copying copying,
                               const keel_owner *owner) {
    keel_buffer buffer = {0};
    int64_t strides[KEEL_MAX_RANK];
    keel_status status = describe(cx, managed, &buffer, strides);
    if (status != KEEL_OK) {
        return keel_failed(status).tensor;
    }
    keel_owner deleter = managed.versioned != NULL
                             ? (keel_owner){call_versioned_deleter, managed.versioned}
                             : (keel_owner){call_legacy_deleter, managed.legacy};
    owner = owner != NULL ? owner : &deleter;
    const export *record = own_export(cx, managed);
    if (record != NULL && copying != KEEL_COPY_ALWAYS) {
        return reclaim(cx, record, owner);
    }
    return keel_import_buffer(cx, &buffer, copying, owner);
}

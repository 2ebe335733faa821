/* Exchanging elements with other libraries: strided buffers and DLPack.
 *
 * Keel checks everything about a foreign array but the one thing it cannot know: that the memory
 * described is there. Nor does it see another library's writes to memory that they share. */
#ifndef KEEL_CONVERT_H
#define KEEL_CONVERT_H

#include <keel/tensor.h>

/* Another library's array. It need not be aligned. */
typedef struct keel_buffer {
    void *data; /* the element whose indices are all zero */
    keel_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes, of any sign; NULL for row-major */
    bool swapped;           /* the byte order is not this machine's */
    bool read_only;         /* in-place ops refuse a tensor that shares these bytes */
} keel_buffer;

/* A copy is needed if elements are misaligned or swapped, or if a bool is neither 0 nor 1. */
typedef enum keel_copying { KEEL_COPY_IF_NEEDED, KEEL_COPY_ALWAYS, KEEL_COPY_NEVER } keel_copying;

/* After an import that succeeds, `release(user)` is called exactly once: when the last tensor or
 * export on the memory has gone, or before the import returns if it made a copy. It may be called
 * on any thread that drops an export, and must not use the context. A failed import calls nothing.
 */
typedef struct keel_owner {
    void (*release)(void *user);
    void *user;
} keel_owner;

/* `owner` may be NULL if the memory outlives every tensor and export on it. */
KEEL_API KEEL_MUST_USE keel_tensor keel_import_buffer(keel_context *cx, const keel_buffer *buffer,
                                                      keel_copying copying,
                                                      const keel_owner *owner);

/* The DLPack ABI, under Keel's names so that it can be used beside dlpack.h. These are laid out as
 * DLTensor, DLManagedTensor and DLManagedTensorVersioned are. */

enum { KEEL_DL_MAJOR = 1, KEEL_DL_MINOR = 1, KEEL_DL_CPU = 1 };
enum { KEEL_DL_READ_ONLY = 1 << 0, KEEL_DL_COPIED = 1 << 1 };

typedef struct keel_dl_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} keel_dl_tensor;

typedef struct keel_dl_legacy {
    keel_dl_tensor tensor;
    void *manager;
    void (*deleter)(struct keel_dl_legacy *self);
} keel_dl_legacy;

typedef struct keel_dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct keel_dl_versioned *self);
    uint64_t flags;
    keel_dl_tensor tensor;
} keel_dl_versioned;

/* One managed tensor, in either form. The other pointer is NULL. */
typedef struct keel_dlpack {
    keel_dl_versioned *versioned;
    keel_dl_legacy *legacy;
} keel_dlpack;

/* Shares the elements of `x`. The export stays valid, even after the context is destroyed, until
 * its deleter is called, on any thread. The legacy form cannot say "read-only", so it is refused
 * for such memory. On failure both pointers are NULL. */
KEEL_API KEEL_MUST_USE keel_status keel_export_dlpack(keel_context *cx, keel_tensor x, bool legacy,
                                                      keel_dlpack *managed);

/* Takes over `managed` if it succeeds, and leaves it with the caller if not. An export of this
 * context comes back on its own storage, so gradients see writes through either tensor.
 *
 * `owner` is usually NULL. If given, it is released in place of the deleter, which is then its
 * job to call: a binding uses this to put the call off until it is safe. */
KEEL_API KEEL_MUST_USE keel_tensor keel_import_dlpack(keel_context *cx, keel_dlpack managed,
                                                      keel_copying copying,
                                                      const keel_owner *owner);

/* Calls the deleter, if there is one. */
KEEL_API void keel_delete_dlpack(keel_dlpack managed);

#endif

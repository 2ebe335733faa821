/* Moving elements between C and tensors. All else that a tensor does is an op: see ops.h. */
#ifndef KEEL_TENSOR_H
#define KEEL_TENSOR_H

#include <keel/value.h>

#define KEEL_MAX_RANK 16

/* Where a tensor's elements are. Element (i, j) is at data[i * strides[0] + j * strides[1]]. */
typedef struct keel_layout {
    void *data; /* aligned for the dtype; NULL if count is 0 */
    keel_dtype dtype;
    int rank;
    int64_t count;   /* the product of the shape */
    bool contiguous; /* row-major with no gaps */
    int64_t shape[KEEL_MAX_RANK];
    int64_t strides[KEEL_MAX_RANK]; /* in elements; may be zero or negative */
} keel_layout;

/* A contiguous tensor whose elements the caller must write through `*data` before any other use.
 * `*data` is NULL if the tensor is empty or the call fails. */
KEEL_API KEEL_MUST_USE keel_tensor keel_allocate(keel_context *cx, keel_dtype dtype, int rank,
                                                 const int64_t *shape, void **data);

/* A tensor holding a copy of `size` bytes of row-major elements. `size` must match the shape. */
KEEL_API KEEL_MUST_USE keel_tensor keel_from_data(keel_context *cx, keel_dtype dtype, int rank,
                                                  const int64_t *shape, const void *data,
                                                  size_t size);

/* Copies the elements out in row-major order, cast to `dtype`. `data` must be aligned for that
 * dtype, and `size` must be exactly the bytes needed. */
KEEL_API KEEL_MUST_USE keel_status keel_read(keel_context *cx, keel_tensor x, keel_dtype dtype,
                                             void *data, size_t size);

/* Fills in the layout of `x`. Its data may be read, but not written, until `x` is released or
 * passed to an in-place op. */
KEEL_API KEEL_MUST_USE keel_status keel_describe(keel_context *cx, keel_tensor x,
                                                 keel_layout *layout);

#endif

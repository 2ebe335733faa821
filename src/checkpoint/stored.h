/* A tensor in a checkpoint: where its elements are, and the two ways to get them. */
#ifndef KEEL_CHECKPOINT_STORED_H
#define KEEL_CHECKPOINT_STORED_H

#include "checkpoint/cursor.h"
#include "core/tensor.h"

typedef struct stored {
    /* The elements are in a file, `start` bytes into `bytes`, or else in `tensor`. */
    extent *bytes;
    uint64_t start;
    tensor *tensor;
    struct stored *parts; /* or else in this chain of flat pieces */
    lod *lod;             /* or NULL; the arena holds it */

    uint8_t dtype;
    uint8_t rank;
    bool strided; /* `shape` is followed by strides, in elements and not negative */
    bool big_endian;
    bool shares;     /* `bytes` is a whole storage, which other tensors may view too */
    bool conjugated; /* PyTorch's lazy signs: of the imaginary part, and of both */
    bool negated;
    int64_t shape[];
} stored;

/* Makes a tensor node of the dtype, rank and shape of `layout`, and of its strides unless it is
 * contiguous. The caller then says where the elements are. */
KEEL_MUST_USE keel_status stored_new(reader *r, const keel_layout *layout, node **made);

/* The one check that a tensor's elements are inside its bytes. */
KEEL_MUST_USE keel_status stored_place(reader *r, stored *self, extent *bytes, uint64_t start);

/* A contiguous layout from a sequence of integers, checked. `offset` is for the error. */
KEEL_MUST_USE keel_status stored_layout(reader *r, uint64_t offset, keel_dtype dtype,
                                        const node *shape, keel_layout *layout);

/* Gives a measured layout the strides of Fortran's order. */
void layout_make_column_major(keel_layout *layout);

int64_t stored_count(const stored *self);
static inline uint64_t stored_size(const stored *self) {
    return (uint64_t)stored_count(self) * keel_dtype_size(self->dtype);
}

/* How many bytes must be decoded or handed over to read the tensor once. */
uint64_t stored_cost(const stored *self);

/* Reads a new tensor. Of a shared storage, it reads only the part that it reaches. */
KEEL_MUST_USE keel_status stored_load(reader *r, const stored *self, tensor **loaded);

/* Makes a view of a shared storage, which is read whole unless it is `loaded` already. It is
 * released with `holder`. */
KEEL_MUST_USE keel_status stored_load_view(reader *r, const stored *self, arena *holder,
                                           tensor **loaded);

/* Takes whole, aligned elements. */
typedef struct sink {
    keel_status (*take)(struct sink *self, const void *elements, size_t size);
} sink;

/* Hands over the elements in row-major order, a chunk at a time. Only a strided tensor is in
 * memory all at once. With no sink, the elements are read and checked. */
KEEL_MUST_USE keel_status stored_scan(reader *r, const stored *self, sink *to);

#endif

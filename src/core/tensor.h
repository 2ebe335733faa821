/* Tensors: a layout on a storage, with a place in a graph. */
#ifndef KEEL_CORE_TENSOR_H
#define KEEL_CORE_TENSOR_H

#include "core/handle.h"
#include "core/layout.h"
#include "core/lod.h"
#include "core/storage.h"

typedef struct tensor tensor;

/* All that core/ knows of a graph node. Nodes own nodes and storages but never tensors, so a graph
 * cannot be part of a cycle. */
typedef struct history {
    object header;
    tensor *sink; /* not owned: the tensor whose `grad` receives this node's gradient, or NULL */
} history;

struct tensor {
    object header;
    storage *storage;
    lod *lod;      /* or NULL */
    bool given_up; /* see tensor_give_up */

    /* autograd/ keeps these. A tensor that does not stop gradients has a history. */
    bool stop_gradient;
    bool founder;          /* its family is of the views taken of it */
    bool unlinked;         /* a view taken while gradients were off, and so of no family */
    bool grad_is_leaf;     /* its `grad` is handed out as one that takes gradients */
    history *history;      /* or NULL */
    tensor *grad;          /* or NULL; contiguous, and only ever handed out as an alias */
    struct family *family; /* the object that it shares with its views, or NULL */
    uint64_t epoch;        /* of the storage, when the history was last known to be true */

    keel_layout layout;
};

extern const object_class tensor_class;

/* A contiguous tensor on fresh storage, not cleared. */
KEEL_MUST_USE tensor *tensor_new(keel_context *cx, keel_dtype dtype, int rank,
                                 const int64_t *shape);

/* The only way to a tensor on existing storage: proves that the dtype, rank, shape and strides of
 * `layout`, starting `offset` elements in, stay inside it. The storage is retained. */
KEEL_MUST_USE tensor *tensor_view(keel_context *cx, storage *bytes, const keel_layout *layout,
                                  int64_t offset);

/* The same elements and LoD with no history: on the same storage, or copied and cast to a
 * contiguous one. */
KEEL_MUST_USE tensor *tensor_alias(keel_context *cx, const tensor *x);
KEEL_MUST_USE tensor *tensor_copy(keel_context *cx, const tensor *x, keel_dtype dtype);

/* Of the first element from the start of the storage, in elements; 0 if there is none. */
int64_t tensor_offset(const tensor *x);

/* Whether `x` is all of its storage, and one reference is the only way to either. */
bool tensor_is_exclusive(const tensor *x);

/* Returns `x`, for one last use as an argument. If that call runs a kernel, it may release the
 * handle and put its result in the same memory. */
KEEL_MUST_USE keel_tensor tensor_give_up(keel_context *cx, keel_tensor x);

/* Replaces the tensor's history with `node`, which is retained and may be NULL. */
void tensor_set_history(keel_context *cx, tensor *x, history *node);

/* handle_adopt and handle_object for tensors. */
KEEL_MUST_USE keel_tensor tensor_handle(keel_context *cx, tensor *x);
static inline KEEL_MUST_USE tensor *tensor_of(keel_context *cx, keel_tensor handle) {
    return handle_object(cx, handle.bits, &tensor_class);
}

#endif

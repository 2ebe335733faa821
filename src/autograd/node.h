/* A node of the graph: one call of an op, or a leaf. */
#ifndef KEEL_AUTOGRAD_NODE_H
#define KEEL_AUTOGRAD_NODE_H

#include "autograd/graph.h"
#include "core/cast.h"

typedef struct keel_node node;

/* What a node knows of one input, or of its output. */
typedef struct port {
    node *source;   /* owned: where the input's gradient goes, or NULL */
    storage *saved; /* owned, or NULL */
    uint64_t version;
    int64_t offset;
    keel_dtype dtype;
    int rank;
    const int64_t *shape; /* NULL if there was no tensor; followed by the strides, if saved */
} port;

/* One allocation: this, the inputs, the arguments and the integers that they point to. */
struct keel_node {
    history history;
    const keel_op *op; /* NULL for a leaf */
    const keel_value *args;
    bool released; /* its saved values are gone */

    /* For the one walk that is running, so that walks need neither memory nor recursion. */
    bool visited;
    bool wanted; /* its gradient is a result of the walk */
    bool feeds;  /* one of its sources is wanted, or feeds */
    node *link;
    size_t cursor;
    keel_tensor gradient;

    port output;
    size_t count;
    port inputs[];
};

/* The dtype that the gradient rule computes in. A kernel's rule takes several steps, which halves
 * would overflow or round away. */
static inline keel_dtype node_work_dtype(const node *self) {
    return self->op->kernel != NULL ? cast_work_dtype(self->output.dtype) : self->output.dtype;
}

/* Frees the saved values, and makes any later pass through the node an error. */
void node_release_saved(keel_context *cx, node *self);

/* The history of one member of a family, of the family after a write through a member, and of a
 * tensor that an independent alias overwrote. */
extern const keel_op graph_member_op, graph_overwrite_op, graph_falsified_op;

#endif

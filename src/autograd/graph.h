/* What dispatch and the gradient ops ask of autograd. */
#ifndef KEEL_AUTOGRAD_GRAPH_H
#define KEEL_AUTOGRAD_GRAPH_H

#include "core/tensor.h"

#include <keel/op.h>

/* node.c */

/* Records that the frame's op made `result`, unless every input stops gradients. `tensors` stands
 * beside the frame's inputs. */
KEEL_MUST_USE keel_status graph_record(const keel_frame *f, size_t params, tensor *const *tensors,
                                       tensor *result);

/* Whether `node` is where a gradient ends. False for NULL. */
bool graph_is_leaf(const history *node);

/* Gives `x` a fresh leaf as its history. */
KEEL_MUST_USE keel_status graph_make_leaf(keel_context *cx, tensor *x);

/* Gives `x`, which has no history, one that leads nowhere. */
KEEL_MUST_USE keel_status graph_make_dead_end(keel_context *cx, const keel_op *op, tensor *x);

/* The history that a gradient of `x` flows into, or NULL. Call graph_update first. As in Paddle, a
 * tensor of any dtype can have a history, but only that of a float carries a gradient. */
static inline history *graph_edge(const tensor *x) {
    return !x->stop_gradient && keel_dtype_in(x->layout.dtype, KEEL_FLOATS) ? x->history : NULL;
}

/* writes.c */

/* Brings the history of `x` up to date with writes made through other tensors. Nothing that a
 * caller can observe changes, so a failed call may leave it done. */
KEEL_MUST_USE keel_status graph_update(keel_context *cx, tensor *x);

/* Makes `view` one of the family of `source`, which is up to date. */
KEEL_MUST_USE keel_status graph_join(keel_context *cx, tensor *source, tensor *view);

/* Makes `x` an independent alias of the tensors that it shared its history with. */
void graph_leave(keel_context *cx, tensor *x);

/* Lets gradients flow to `x`. Without a history, it becomes a leaf. */
KEEL_MUST_USE keel_status graph_start_flow(keel_context *cx, tensor *x);

/* Whether a write to `x`, or one that reads it, must be recorded. */
bool graph_tracks(const tensor *x);

/* Refuses to change a leaf that needs a gradient while gradients are being recorded: its layout,
 * or its elements, directly or through a view. */
KEEL_MUST_USE keel_status graph_check_change(keel_context *cx, tensor *x, bool elements);

/* A write of `result` into `target` takes two steps, of which only the first can fail. `*whole` is
 * the history of the target's family or, if it has none, its own; the current scope keeps it alive.
 */
KEEL_MUST_USE keel_status graph_prepare_write(keel_context *cx, tensor *target, tensor *result,
                                              history **whole);
void graph_commit_write(keel_context *cx, tensor *target, history *whole);

/* After an unrecorded write to `x`: the histories of tensors on its storage may now be false. */
void graph_distrust_aliases(tensor *x);

/* `target` is about to take the layout of `result`, and takes its place in the graph. */
KEEL_MUST_USE keel_status graph_take_place(keel_context *cx, tensor *target, const tensor *result);

/* backward.c */

typedef struct backward_request {
    keel_value roots; /* a list of tensors */
    keel_value seeds; /* a list of their gradients; None or a missing one means ones */
    bool retain_graph;
    bool create_graph;
} backward_request;

/* Adds to the `grad` of every leaf behind the roots. */
KEEL_MUST_USE keel_status graph_backward(keel_context *cx, const backward_request *request);

/* Instead, sets `*gradients` to a list with one for each of the tensors in `inputs`. */
KEEL_MUST_USE keel_status graph_gradients(keel_context *cx, const backward_request *request,
                                          keel_value inputs, bool allow_unused,
                                          keel_value *gradients);

#endif

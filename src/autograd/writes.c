/* Keeping histories true under in-place writes.
 *
 * A tensor and the views taken of it are a family, which has the history of all of its elements. A
 * write through one member updates that history, and each other member derives its own again when
 * it is next used.
 *
 * Other tensors may share the storage and know nothing of the family: detached ones, for instance.
 * The storage's epoch shows that one of them has written. A history that is false for that reason
 * is replaced by a node that refuses to be differentiated. */
#include "autograd/node.h"

#include <keel/ops.h>

typedef struct family {
    object header;
    history *history; /* or NULL */
    uint64_t epoch;
    int64_t offset;
    keel_layout layout; /* of the tensor that the first view was taken of */
} family;

/* Three views whose only purpose is their gradient rule. Each takes a family's whole tensor and,
 * in a contiguous one's terms, the shape, strides and offset of a member. */

#define MEMBER_PARAMS                                                                              \
    {"shape", KEEL_PARAM_SHAPE}, {"strides", KEEL_PARAM_SHAPE}, { "offset", KEEL_PARAM_INT }

static const keel_op member_op;

static keel_status member_view(keel_frame *f) {
    f->out.rank = (int)f->args[1].count;
    for (int axis = 0; axis < f->out.rank; axis++) {
        f->out.shape[axis] = f->args[1].ints[axis];
        f->out.strides[axis] = f->args[2].ints[axis];
    }
    f->offset = f->args[3].integer;
    return KEEL_OK;
}

static keel_tensor member_of(keel_context *cx, keel_tensor whole, const keel_value *place) {
    return keel_call(cx, &member_op, KEEL_VALUES(whole, place[0], place[1], place[2]), NULL).tensor;
}

/* Returns `whole`, or the failure of `write`. */
static keel_tensor after(keel_tensor write, keel_tensor whole) {
    return keel_check(write) == KEEL_OK ? whole : write;
}

/* Views repeat an element only through a zero stride, so those axes are summed first. */
static keel_tensor member_grad(keel_gradient *g, size_t input) {
    keel_context *cx = g->cx;
    int64_t shape[KEEL_MAX_RANK];
    keel_tensor grad = g->grad;
    for (size_t axis = 0; axis < g->args[1].count; axis++) {
        shape[axis] = g->args[1].ints[axis];
        if (g->args[2].ints[axis] == 0 && shape[axis] > 1) {
            shape[axis] = 1;
            grad = KEEL_OP(cx, sum, grad, (int64_t)axis, keel_none(), true);
        }
    }
    keel_value place[] = {keel_ints(shape, g->args[1].count), g->args[2], g->args[3]};
    keel_tensor whole =
        KEEL_OP(cx, zeros, keel_input_shape(g, input), keel_type(g->node->output.dtype));
    return after(keel_copy_(cx, member_of(cx, whole, place), grad), whole);
}

static const keel_op member_op = {
    "view",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}, MEMBER_PARAMS),
    .view = member_view,
    .grad = member_grad,
};

static keel_status same_view(keel_frame *f) {
    (void)f;
    return KEEL_OK;
}

/* A gradient that nothing else will read is cleared in place, so that many small writes into one
 * tensor cost no more than their own elements. */
static keel_tensor overwrite_grad(keel_gradient *g, size_t input) {
    keel_context *cx = g->cx;
    const keel_value *place = &g->args[2];
    if (input == 1) {
        return g->shared.bits != 0 ? g->shared : member_of(cx, keel_contiguous(cx, g->grad), place);
    }
    keel_tensor whole = g->grad;
    if (!cx->recording && !g->node->wanted && tensor_is_exclusive(tensor_of(cx, whole))) {
        g->shared = keel_clone(cx, member_of(cx, whole, place));
        whole = after(g->shared, whole);
    } else {
        whole = keel_clone(cx, whole);
    }
    return after(keel_zero_(cx, member_of(cx, whole, place)), whole);
}

static const keel_op overwrite_op = {
    "write through a view",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}, {"part", KEEL_PARAM_TENSOR}, MEMBER_PARAMS),
    .view = same_view,
    .grad = overwrite_grad,
};

static keel_tensor falsified_grad(keel_gradient *g, size_t input) {
    (void)input;
    return keel_failed(keel_fail(g->cx, KEEL_ERROR_RUNTIME,
                                 "a tensor in the graph was overwritten through an alias that does "
                                 "not share its history, such as a detached one"))
        .tensor;
}

static const keel_op falsified_op = {
    "write through an alias",
    .params = KEEL_PARAMS({"whole", KEEL_PARAM_TENSOR}),
    .view = same_view,
    .grad = falsified_grad,
};

static void family_clear(keel_context *cx, object *self) {
    object_release(cx, ((family *)self)->history);
}

static const object_class family_class = {"a family of views", TALLY_OTHERS, family_clear};

static void set_family_history(keel_context *cx, family *group, history *replacement) {
    history *old = group->history;
    group->history = object_retain(replacement);
    object_release(cx, old);
}

keel_status graph_join(keel_context *cx, tensor *source, tensor *view) {
    if (source->family == NULL) {
        family *group = object_new(cx, &family_class, sizeof *group);
        if (group == NULL) {
            return cx->status;
        }
        *group = (family){group->header, object_retain(graph_edge(source)), source->epoch,
                          tensor_offset(source), source->layout};
        source->family = group;
        source->founder = true;
    }
    view->family = object_retain(source->family);
    return KEEL_OK;
}

void graph_leave(keel_context *cx, tensor *x) {
    object_release(cx, x->family);
    x->family = NULL;
    x->founder = false;
}

keel_status graph_start_flow(keel_context *cx, tensor *x) {
    TRY(graph_update(cx, x));
    if (!x->stop_gradient) {
        return KEEL_OK;
    }
    if (x->history == NULL) {
        TRY(graph_make_leaf(cx, x));
    }
    graph_leave(cx, x);
    x->stop_gradient = false;
    return KEEL_OK;
}

/* Whether the family's history is this member's too. Any other member's is derived from it, so that
 * a gradient of a view passes through the viewed tensor. */
static bool stands_for_family(const tensor *x) {
    const keel_layout *whole = &x->family->layout;
    return (x->founder || !whole->contiguous) && layout_same_elements(&x->layout, whole);
}

static bool is_computed(const history *self) { return self != NULL && !graph_is_leaf(self); }

/* Records `op` on the whole that `member` belongs to, given as having the history `origin`, and
 * sets `*recorded` to the new node. The current scope keeps that alive. */
static keel_status record(keel_context *cx, const keel_op *op, const tensor *member,
                          history *origin, tensor *part, history **recorded) {
    const family *group = member->family;
    tensor *whole = group != NULL ? tensor_view(cx, member->storage, &group->layout, group->offset)
                                  : tensor_alias(cx, member);
    if (whole != NULL) {
        whole->history = object_retain(origin);
        whole->stop_gradient = origin == NULL;
    }
    keel_value args[5] = {keel_tensor_value(tensor_handle(cx, whole))};
    size_t count = 1;
    if (part != NULL) {
        args[count++] = keel_tensor_value(tensor_handle(cx, object_retain(part)));
    }
    if (group != NULL && op != &falsified_op) {
        args[count++] = layout_shape(&member->layout);
        args[count++] = keel_ints(member->layout.strides, (size_t)member->layout.rank);
        args[count++] = keel_int(tensor_offset(member) - group->offset);
    }
    bool recording = keel_set_grad_enabled(cx, true);
    const tensor *result = tensor_of(cx, keel_call(cx, op, args, count, NULL).tensor);
    keel_set_grad_enabled(cx, recording);
    if (result == NULL) {
        return cx->status;
    }
    *recorded = result->history;
    return KEEL_OK;
}

/* A leaf stays one for as long as nothing that needs a gradient is written into it. A tensor that
 * retains its gradient goes on doing so. */
static void replace_history(keel_context *cx, tensor *x, history *replacement) {
    if (replacement == NULL && !is_computed(x->history)) {
        return;
    }
    bool retains = is_computed(x->history) && x->history->sink == x;
    tensor_set_history(cx, x, replacement);
    x->stop_gradient = replacement == NULL;
    if (retains && replacement != NULL) {
        replacement->sink = x;
    }
}

static keel_status derive_history(keel_context *cx, tensor *x) {
    family *group = x->family;
    history *derived = NULL;
    if (group == NULL) {
        if (is_computed(x->history)) {
            bool stopped = x->stop_gradient;
            TRY(record(cx, &falsified_op, x, x->history, NULL, &derived));
            replace_history(cx, x, derived);
            x->stop_gradient = stopped;
        }
        return KEEL_OK;
    }
    if (group->epoch != x->storage->epoch && is_computed(group->history)) {
        TRY(record(cx, &falsified_op, x, group->history, NULL, &derived));
        set_family_history(cx, group, derived);
    }
    group->epoch = x->storage->epoch;
    if (graph_is_leaf(group->history)) {
        return KEEL_OK;
    }
    derived = group->history;
    if (!stands_for_family(x)) {
        const keel_op *op = group->layout.contiguous ? &member_op : &falsified_op;
        TRY(record(cx, op, x, group->history, NULL, &derived));
    }
    replace_history(cx, x, derived);
    return KEEL_OK;
}

keel_status graph_update(keel_context *cx, tensor *x) {
    if (x->epoch == x->storage->epoch) {
        return KEEL_OK;
    }
    if (x->history != NULL || graph_tracks(x)) {
        keel_scope scope = keel_scope_open(cx);
        TRY(keel_check(scope));
        keel_status status = derive_history(cx, x);
        keel_scope_close(cx, scope);
        TRY(status);
    }
    x->epoch = x->storage->epoch;
    if (x->family != NULL) {
        x->family->epoch = x->epoch;
    }
    return KEEL_OK;
}

bool graph_tracks(const tensor *x) {
    return is_computed(x->history) || !x->stop_gradient ||
           (x->family != NULL && x->family->history != NULL);
}

static bool is_live_leaf(const history *self) {
    return graph_is_leaf(self) && self->sink != NULL && !self->sink->stop_gradient;
}

keel_status graph_check_change(keel_context *cx, tensor *x, bool elements) {
    bool through_view = elements && x->family != NULL && is_live_leaf(x->family->history);
    if (cx->recording && (is_live_leaf(x->history) || through_view)) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "a leaf that needs a gradient cannot be changed in place, directly or "
                         "through a view, while gradients are recorded");
    }
    return KEEL_OK;
}

keel_status graph_prepare_write(keel_context *cx, tensor *target, tensor *result, history **whole) {
    const family *group = target->family;
    *whole = result->history;
    if (target->unlinked && target->storage->header.references > 1 && graph_edge(result) != NULL) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME,
                         "a view taken while gradients were off cannot pass one on to the viewed "
                         "tensor; take it again");
    }
    if (!cx->recording || group == NULL || stands_for_family(target) ||
        (group->history == NULL && result->history == NULL)) {
        return KEEL_OK;
    }
    if (!group->layout.contiguous) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME,
                         "the gradient of a write through a view needs the viewed tensor to be "
                         "contiguous; call contiguous() on it first");
    }
    return record(cx, &overwrite_op, target, group->history, result, whole);
}

void graph_commit_write(keel_context *cx, tensor *target, history *whole) {
    storage_written(cx, target->storage);
    if (!cx->recording) {
        return;
    }
    if (target->family != NULL) {
        set_family_history(cx, target->family, whole);
        target->family->epoch = target->storage->epoch;
    }
    if (target->family == NULL || stands_for_family(target)) {
        replace_history(cx, target, whole);
        target->epoch = target->storage->epoch;
    }
}

void graph_distrust_aliases(tensor *x) { x->storage->epoch++; }

keel_status graph_take_place(keel_context *cx, tensor *target, const tensor *result) {
    if (graph_is_leaf(target->history)) {
        /* Graphs that lead to the old leaf have gradients of the old shape. */
        node *old = object_retain(target->history);
        keel_status status = graph_make_leaf(cx, target);
        old->released = old->released || status == KEEL_OK;
        object_release(cx, old);
        TRY(status);
    } else {
        replace_history(cx, target, result->history);
    }
    object_release(cx, target->grad);
    target->grad = NULL;
    graph_leave(cx, target);
    target->family = graph_is_leaf(target->history) ? NULL : object_retain(result->family);
    target->epoch = result->epoch;
    return KEEL_OK;
}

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

typedef struct family {
    object header;
    history *history; /* or NULL */
    uint64_t epoch;
    int64_t offset;
    keel_layout layout; /* of the tensor that the first view was taken of */
} family;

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
    if (group != NULL && op != &graph_falsified_op) {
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
            TRY(record(cx, &graph_falsified_op, x, x->history, NULL, &derived));
            replace_history(cx, x, derived);
            x->stop_gradient = stopped;
        }
        return KEEL_OK;
    }
    if (group->epoch != x->storage->epoch && is_computed(group->history)) {
        TRY(record(cx, &graph_falsified_op, x, group->history, NULL, &derived));
        set_family_history(cx, group, derived);
    }
    group->epoch = x->storage->epoch;
    if (graph_is_leaf(group->history)) {
        return KEEL_OK;
    }
    derived = group->history;
    if (!stands_for_family(x)) {
        const keel_op *op = group->layout.contiguous ? &graph_member_op : &graph_falsified_op;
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
    return record(cx, &graph_overwrite_op, target, group->history, result, whole);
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

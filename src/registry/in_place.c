/* The in-place form of every op: compute the result aside, then make it the target's. Only when
 * nothing could tell the difference does the kernel write into the target itself. */
#include "registry/call.h"

#include "autograd/graph.h"
#include "core/loop.h"

#include <keel/ops.h>

static keel_status check_writable(keel_context *cx, const tensor *target) {
    if (target->storage->read_only) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the tensor's memory is read-only");
    }
    if (layout_overlaps_itself(&target->layout)) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "several positions of the tensor are one element; clone it first");
    }
    return KEEL_OK;
}

static bool can_write_directly(const call *c) {
    const keel_frame *f = &c->frame;
    const keel_layout *target = f->in[0];
    bool elementwise = (f->op->flags & KEEL_ELEMENTWISE) != 0;
    bool updates = (f->op->flags & KEEL_UPDATES) != 0 && f->work == f->dtype;
    bool direct = f->op->kernel != NULL && (elementwise || updates);
    for (size_t i = 1; direct && i < f->in_count; i++) {
        const keel_layout *in = f->in[i];
        direct = in == NULL || !layouts_overlap(in, target) ||
                 (elementwise && layout_same_elements(in, target));
    }
    return direct;
}

/* A gradient rule must see its inputs as they were, so those about to be overwritten are cloned.
 * Which inputs a composite saves is not known. */
static keel_status clone_overwritten_inputs(call *c, const tensor *target) {
    keel_frame *f = &c->frame;
    for (size_t i = 0; i < f->in_count; i++) {
        bool saved = f->op->compose != NULL || (f->op->params[i].flags & KEEL_SAVED) != 0;
        if (saved && c->tensors[i] != NULL && c->tensors[i]->storage == target->storage) {
            f->args[i] = KEEL_CALL(f->cx, clone, f->args[i]);
            TRY(keel_check(f->args[i]));
            c->tensors[i] = tensor_of(f->cx, f->args[i].tensor);
            f->in[i] = &c->tensors[i]->layout;
        }
    }
    return KEEL_OK;
}

/* Runs the op as if it were not in place. As in Paddle, one without a gradient rule still leaves
 * its target's stop_gradient as it was. */
static tensor *run_aside(call *c) {
    keel_frame *f = &c->frame;
    keel_status status = call_run(c, NULL);
    if (status != KEEL_OK) {
        f->cx->status = status;
        return NULL;
    }
    if (c->made != NULL) {
        f->result = keel_tensor_value(tensor_handle(f->cx, c->made));
        c->made = NULL;
    }
    tensor *result = tensor_of(f->cx, f->result.tensor);
    if (result != NULL && result->history == NULL && f->cx->recording &&
        !c->tensors[0]->stop_gradient && graph_make_dead_end(f->cx, f->op, result) != KEEL_OK) {
        return NULL;
    }
    return result;
}

static keel_status replace_elements(call *c, tensor *target) {
    keel_context *cx = c->frame.cx;
    TRY(check_writable(cx, target));
    bool tracked = false;
    for (size_t i = 0; cx->recording && i < c->frame.in_count; i++) {
        if (c->tensors[i] != NULL) {
            TRY(graph_update(cx, c->tensors[i]));
            tracked = tracked || graph_tracks(c->tensors[i]);
        }
    }
    if (!tracked && can_write_directly(c)) {
        TRY(call_run(c, target));
        graph_commit_write(cx, target, NULL);
        return KEEL_OK;
    }
    if (tracked) {
        TRY(clone_overwritten_inputs(c, target));
    }
    tensor *result = run_aside(c);
    if (result == NULL) {
        return cx->status;
    }
    TRY(layout_check_fits(cx, &result->layout, &target->layout));
    if (layouts_overlap(&result->layout, &target->layout)) {
        result = tensor_of(cx, keel_clone(cx, c->frame.result.tensor));
        if (result == NULL) {
            return cx->status;
        }
    }
    history *whole = NULL;
    TRY(graph_prepare_write(cx, target, result, &whole));
    loop_copy(cx, &target->layout, &result->layout);
    graph_commit_write(cx, target, whole);
    return KEEL_OK;
}

static keel_status replace_layout(call *c, tensor *target) {
    keel_context *cx = c->frame.cx;
    TRY(graph_update(cx, target));
    /* A history describes one shape, so this is recorded even when gradients are off. */
    bool recording = keel_set_grad_enabled(cx, cx->recording || !graph_is_leaf(target->history));
    tensor *result = run_aside(c);
    keel_set_grad_enabled(cx, recording);
    if (result == NULL) {
        return cx->status;
    }
    if (result != target) {
        TRY(graph_take_place(cx, target, result));
        storage *old_storage = target->storage;
        lod *old_lod = target->lod;
        target->storage = object_retain(result->storage);
        target->lod = object_retain(result->lod);
        target->layout = result->layout;
        object_release(cx, old_storage);
        object_release(cx, old_lod);
    }
    return KEEL_OK;
}

keel_status call_in_place(call *c) {
    keel_frame *f = &c->frame;

    tensor *target = c->tensors[0];
    if (target == NULL) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "%s must be a tensor", f->op->params[0].name);
    }
    bool reshapes = (f->op->flags & KEEL_RESHAPES) != 0;
    TRY(graph_check_change(f->cx, target, !reshapes));
    TRY(reshapes ? replace_layout(c, target) : replace_elements(c, target));
    c->made = object_retain(target);
    return KEEL_OK;
}

/* The gradients of a whole script, which is run again with its leaves moved. This tests the engine
 * and not the rules: through views, in-place writes, detached aliases and released graphs, a
 * gradient may be refused but never wrong. */
#include "oracles/checker.h"

#include <math.h>

#define MAX_VARIABLE 64 /* elements */

static const tensor *tensor_in(keel_context *cx, keel_value value) {
    return value.kind == KEEL_KIND_TENSOR ? tensor_of(cx, value.tensor) : NULL;
}

static bool is_detached(const graph_watch *watch, const tensor *x) {
    for (size_t i = 0; i < watch->detached_count; i++) {
        if (watch->detached[i] == x) {
            return true;
        }
    }
    return false;
}

static void count_operand(void *user, tensor *x) {
    graph_watch *watch = user;
    watch->tracked_operands += x->layout.dtype == KEEL_FLOAT64 && graph_tracks(x);
    watch->detached_operands += is_detached(watch, x);
}

void watch_before_call(graph_watch *watch, keel_context *cx, const call *made) {
    if (!watch->lost) {
        watch->first = made->count > 0 ? tensor_in(cx, made->args[0]) : NULL;
        watch->had_family = watch->first != NULL && watch->first->family != NULL;
        watch->tracked_operands = watch->detached_operands = 0;
        visit_arguments(cx, made, count_operand, watch);
    }
}

/* Two tensors on one storage whose histories do not follow each other's writes. */
static bool left_untracked_alias(const graph_watch *watch, const tensor *other, keel_value result) {
    const tensor *first = watch->first;
    if (first != NULL && other != NULL && other != first && other->storage == first->storage) {
        return other->family == NULL || other->family != first->family;
    }
    return result.kind == KEEL_KIND_OBJECT || (watch->had_family && first->family == NULL);
}

void watch_after_call(graph_watch *watch, keel_context *cx, const call *made, keel_value result,
                      verdict found) {
    const keel_op *op = made->op;
    if (watch->lost) {
        return;
    }
    if (op == &keel_op_detach && watch->detached_count < MAX_DETACHED) {
        watch->detached[watch->detached_count++] = tensor_in(cx, result);
    } else if (watch->detached_operands > 0) {
        /* What is read from a detached tensor has lost its gradient by design. A write to one
         * changes its source, whose gradient must then be refused. */
        watch->wrote = true;
        watch->lost = !op->in_place || (op->flags & KEEL_RESHAPES) || watch->tracked_operands > 0 ||
                      watch->detached_operands > 1 || !is_detached(watch, watch->first);
    } else {
        watch->wrote |= watch->tracked_operands > 0 && changes_things(op);
        watch->lost = (watch->tracked_operands > 0 && found == VERDICT_UNKNOWN) ||
                      left_untracked_alias(watch, tensor_in(cx, result), result);
    }
}

typedef struct replay {
    const char *text;
    size_t size;
    size_t statements;
    experiment *trial;
    keel_context *cx;
    graph_watch watch; /* for its list of detached tensors, which here are retained */
} replay;

/* The inputs are the leaves that the script makes from numbers. */
static keel_value move_leaves(sandbox *box, const call *made) {
    replay *self = box->user;
    keel_value result = sandbox_call(box, made);
    if (made->op == &keel_op_to_tensor && has_float64_gradient(box->cx, result)) {
        experiment_input(self->trial, box->cx, tensor_of(box->cx, result.tensor));
    } else if (made->op == &keel_op_detach && self->watch.detached_count < MAX_DETACHED &&
               succeeded(result)) {
        self->watch.detached[self->watch.detached_count++] =
            object_retain(tensor_of(box->cx, result.tensor));
    }
    return result;
}

/* A variable that claims to need no gradient is recorded too: it must then not have moved. */
static void record_variable(void *user, tensor *x) {
    const replay *self = user;
    bool usable = x->layout.dtype == KEEL_FLOAT64 && x->layout.count <= MAX_VARIABLE &&
                  self->trial->output_count < MAX_PROBED && !is_detached(&self->watch, x);
    for (int64_t i = 0; usable && i < x->layout.count; i++) {
        usable = fabs(fuzz_real(&x->layout, i)) < 1e4;
    }
    if (usable) {
        experiment_tensor(self->trial, self->cx, x);
    }
}

static void evaluate_script(void *user, experiment *trial) {
    replay self = *(const replay *)user;
    sandbox box;
    (void)sandbox_open(&box, self.text, self.size);
    box.intercept = move_leaves;
    box.user = &self;
    self.trial = trial;
    self.cx = box.cx;
    for (size_t i = 0; i < self.statements; i++) {
        (void)sandbox_step(&box, i);
    }
    /* A leaf that was overwritten is a new input: its gradient is by its new elements. */
    for (size_t i = 0; i < trial->input_count; i++) {
        trial->spoiled |= tensor_in(box.cx, trial->inputs[i])->storage->version != 0;
    }
    keel_set_memory_budget(box.cx, ORACLE_BUDGET);
    visit_variables(&box, record_variable, &self);
    experiment_end(trial, box.cx);
    for (size_t i = 0; i < self.watch.detached_count; i++) {
        object_release(box.cx, (void *)self.watch.detached[i]);
    }
    sandbox_close(&box);
}

void check_script_gradient(const char *text, size_t size, size_t statements) {
    (void)compare_slopes(evaluate_script, &(replay){text, size, statements}, "whole script");
}

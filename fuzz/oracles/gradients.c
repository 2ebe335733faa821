/* An op's gradient rule, on copies of one call's operands: first derivatives, and then second. */
#include "oracles/checker.h"

#include <math.h>

#define MAX_OPERAND 512 /* elements */

static bool is_probed(const tensor *x) {
    return x->layout.dtype == KEEL_FLOAT64 && graph_tracks(x);
}

static void note_probed(void *found, tensor *x) { *(bool *)found |= is_probed(x); }

bool has_float64_gradient(keel_context *cx, keel_value value) {
    bool found = false;
    visit_tensors(cx, value, note_probed, &found);
    return found;
}

/* Far from these, a step is lost in rounding or leaps whole periods. */
static bool is_moderate(double number) {
    return number == 0 || (fabs(number) >= 1e-4 && fabs(number) <= 1e3);
}

/* A tensor that stands for a number, such as a scale, is read as a constant. */
static bool takes_gradient(const keel_param *param) {
    switch (param->type) {
    case KEEL_PARAM_TENSOR:
    case KEEL_PARAM_OPERAND:
    case KEEL_PARAM_TENSORS:
    case KEEL_PARAM_ARRAY:
    case KEEL_PARAM_DATA:
    case KEEL_PARAM_ANY:
        return !(param->flags & KEEL_CONSTANT);
    default:
        return false;
    }
}

typedef struct probe {
    sandbox *box;
    const call *original;
    experiment *trial;
} probe;

static tensor *probe_of(void *user, keel_context *cx, const keel_param *param, tensor *x) {
    const probe *self = user;
    experiment *trial = self->trial;
    tensor *copy = plain_copy(cx, x, 0);
    trial->spoiled |= x->layout.count > MAX_OPERAND;
    for (int64_t i = 0; i < x->layout.count && !trial->spoiled; i++) {
        trial->spoiled = !is_moderate(fuzz_real(&x->layout, i));
    }
    if (!is_probed(x)) {
        return copy;
    }
    trial->spoiled |= param == NULL || !takes_gradient(param);
    make_leaf(cx, copy);
    experiment_input(trial, cx, copy);
    if (!changes_things(self->original->op)) {
        return copy;
    }
    tensor *writable = tensor_of(cx, keel_clone(cx, tensor_handle(cx, copy)));
    FUZZ_EXPECT(writable != NULL, "an oracle could not clone a tensor: %s", keel_error(cx));
    return object_retain(writable);
}

static void run_call(probe *self, experiment *trial) {
    keel_context *cx = self->box->cx;
    const keel_op *op = self->original->op;
    self->trial = trial;
    call moved = substitute_tensors(cx, self->original, probe_of, self);
    for (size_t i = 0; i < moved.count; i++) {
        const keel_param *param = call_param(&moved, i);
        if (value_is_number(moved.args[i]) && param != NULL) {
            double number = value_real(moved.args[i]);
            trial->spoiled |=
                param->type == KEEL_PARAM_OPERAND ? !is_moderate(number) : !isfinite(number);
        }
    }
    if (!trial->spoiled) {
        experiment_output(trial, cx, sandbox_call(self->box, &moved));
    }
    if (!trial->spoiled && (op->flags & KEEL_MUTATES)) {
        experiment_output(trial, cx, moved.args[0]);
    }
}

static void evaluate_call(void *user, experiment *trial) {
    probe *self = user;
    keel_context *cx = self->box->cx;
    keel_scope scope = keel_scope_open(cx);
    trial->may_detach = self->original->op->grad == NULL;
    run_call(self, trial);
    experiment_end(trial, cx);
    (void)keel_scope_close(cx, scope);
}

/* Replaces the call's outputs with the gradient of their weighted squares, which depends on the
 * inputs even if the op is linear. */
static void evaluate_gradient(void *user, experiment *trial) {
    probe *self = user;
    keel_context *cx = self->box->cx;
    keel_scope scope = keel_scope_open(cx);
    keel_value roots[MAX_PROBED];
    keel_value seeds[MAX_PROBED];
    size_t count = 0;
    run_call(self, trial);
    for (size_t i = 0; i < trial->output_count; i++) {
        keel_value output = trial->outputs[i].tensor;
        if (output.kind == KEEL_KIND_TENSOR) {
            roots[count] = keel_retain(cx, output);
            seeds[count++] = KEEL_CALL(cx, multiply, output, experiment_weights(trial, cx, i));
            (void)keel_release(cx, output);
        }
    }
    trial->output_count = trial->sample_count = 0;
    if (!trial->spoiled && count > 0) {
        experiment_output(trial, cx,
                          experiment_gradients(trial, cx, keel_items(KEEL_KIND_LIST, roots, count),
                                               keel_items(KEEL_KIND_LIST, seeds, count), true));
    }
    experiment_end(trial, cx);
    (void)keel_scope_close(cx, scope);
}

verdict check_gradient(sandbox *box, const call *original, uint64_t variety) {
    if (original->op == &keel_op_set_value) {
        return VERDICT_UNKNOWN; /* its purpose is to write behind the graph's back */
    }
    op_tally *counts = tally_of(original->op);
    probe self = {box, original};
    verdict first = compare_slopes(evaluate_call, &self, original->op->name);
    if (first != VERDICT_CONFIRMED) {
        return first;
    }
    counts->gradients_checked[0]++;
    /* Second derivatives cost three times as much, and share most of their code with the first. */
    if (variety % 2 == 0) {
        char subject[64];
        (void)snprintf(subject, sizeof subject, "second derivative of %s", original->op->name);
        counts->gradients_checked[1] +=
            compare_slopes(evaluate_gradient, &self, subject) == VERDICT_CONFIRMED;
    }
    return first;
}

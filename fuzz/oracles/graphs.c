/* The gradients of a whole script, which is run again with its leaves moved. This tests the engine
 * and not the rules: through views, in-place writes, detached aliases and released graphs, a
 * gradient may be refused but never wrong. */
#include "oracles/checker.h"

#include <math.h>

#define MAX_VARIABLE 64 /* elements */

static const tensor *tensor_in(keel_context *cx, keel_value value) {
    return value.kind == KEEL_KIND_TENSOR ? tensor_of(cx, value.tensor) : NULL;
}

static bool contains(const address_set *set, const void *address) {
    for (size_t i = 0; i < set->count; i++) {
        if (set->addresses[i] == address) {
            return true;
        }
    }
    return false;
}

static void insert(graph_watch *watch, address_set *set, const void *address) {
    if (set->count == COUNT_OF(set->addresses)) {
        watch->lost = true;
    } else if (!contains(set, address)) {
        set->addresses[set->count++] = address;
    }
}

static void taint(void *user, tensor *x) {
    graph_watch *watch = user;
    insert(watch, &watch->tainted, x->storage);
}

static void count_operand(void *user, tensor *x) {
    graph_watch *watch = user;
    watch->tainted_operand |= contains(&watch->tainted, x->storage);
    watch->tracked_operands += x->layout.dtype == KEEL_FLOAT64 && graph_tracks(x);
    watch->detached_operands += contains(&watch->detached, x);
}

void watch_before_call(graph_watch *watch, keel_context *cx, const call *made) {
    watch->first = made->count > 0 ? tensor_in(cx, made->args[0]) : NULL;
    watch->had_family = watch->first != NULL && watch->first->family != NULL;
    watch->tainted_operand = false;
    watch->tracked_operands = watch->detached_operands = 0;
    visit_arguments(cx, made, count_operand, watch);
}

/* Two tensors on one storage whose histories do not follow each other's writes. */
static bool left_untracked_alias(const graph_watch *watch, const tensor *other, keel_value result) {
    const tensor *first = watch->first;
    if (first == NULL) {
        return false;
    }
    if (other != NULL && other != first && other->storage == first->storage) {
        return other->family == NULL || other->family != first->family;
    }
    return result.kind == KEEL_KIND_OBJECT || (watch->had_family && first->family == NULL);
}

/* What is read from a detached tensor has lost its gradient by design. Writing constants to one
 * changes its source, whose gradient must then be refused. */
static bool only_writes_detached(const graph_watch *watch, const keel_op *op) {
    return op->in_place && !(op->flags & KEEL_RESHAPES) && watch->tracked_operands == 0 &&
           watch->detached_operands == 1 && contains(&watch->detached, watch->first);
}

/* Whether the result may hold what left the graph earlier, as a gradient, a file or a capsule. */
static bool brings_back(const call *made) {
    return made->op == &keel_op_get_grad || made->op == &keel_op_from_dlpack ||
           takes_path(made->op);
}

static bool holds_float(keel_value value) {
    bool found = value.kind == KEEL_KIND_FLOAT;
    for (size_t i = 0; !found && value_has_items(value) && i < value.count; i++) {
        found = holds_float(value.items[i]);
    }
    return found;
}

void watch_after_call(graph_watch *watch, keel_context *cx, const call *made, keel_value result,
                      verdict found) {
    const keel_op *op = made->op;
    if (op == &keel_op_detach) {
        insert(watch, &watch->detached, tensor_in(cx, result));
        return;
    }
    bool in_graph = watch->tracked_operands + watch->detached_operands > 0;
    bool smooth = watch->detached_operands > 0 ? only_writes_detached(watch, op)
                                               : !in_graph || found != VERDICT_UNKNOWN;
    bool escapes = left_untracked_alias(watch, tensor_in(cx, result), result);
    if (smooth && !escapes && !watch->tainted_operand && !brings_back(made)) {
        watch->wrote |= in_graph && changes_things(op);
        watch->trail = in_graph ? fuzz_mix(watch->trail, call_fingerprint(cx, made)) : watch->trail;
        return;
    }
    visit_tensors(cx, result, taint, watch);
    if (escapes || (op->flags & KEEL_MUTATES)) {
        visit_arguments(cx, made, taint, watch);
    }
    watch->lost |= holds_float(result); /* a script's numbers cannot be followed */
}

/* A walk over the tensors in a script's variables. */
typedef struct selection {
    const graph_watch *watch;
    uint64_t chosen;
    uint64_t next; /* the bit of the next tensor; 0 past the 64th */
} selection;

/* A variable that claims to need no gradient is chosen too: it must then not move. */
static void choose_variable(void *user, tensor *x) {
    selection *walk = user;
    bool usable = x->layout.dtype == KEEL_FLOAT64 && x->layout.count <= MAX_VARIABLE &&
                  __builtin_popcountll(walk->chosen) < MAX_PROBED &&
                  !contains(&walk->watch->tainted, x->storage) &&
                  !contains(&walk->watch->detached, x);
    for (int64_t i = 0; usable && i < x->layout.count; i++) {
        usable = fabs(fuzz_real(&x->layout, i)) < 1e4;
    }
    walk->chosen |= usable ? walk->next : 0;
    walk->next <<= 1;
}

uint64_t watched_variables(const graph_watch *watch, sandbox *box) {
    selection walk = {watch, 0, 1};
    if (watch->wrote && !watch->lost) {
        visit_variables(box, choose_variable, &walk);
    }
    return walk.chosen;
}

typedef struct replay {
    sandbox *box;
    uint64_t refusals; /* `variables` means the same only in a run that has these */
    uint64_t variables;
    experiment *trial;
    const history *leaves[MAX_PROBED]; /* of the inputs, when they were made */
} replay;

/* The inputs are the leaves that the script makes from numbers. */
static keel_value move_leaves(sandbox *box, const call *made) {
    replay *self = box->user;
    keel_value result = sandbox_call(box, made);
    if (made->op == &keel_op_to_tensor && has_float64_gradient(box->cx, result)) {
        tensor *leaf = tensor_of(box->cx, result.tensor);
        self->leaves[self->trial->input_count % MAX_PROBED] = leaf->history;
        experiment_input(self->trial, box->cx, leaf);
    }
    return result;
}

static void record_variable(void *user, tensor *x) {
    replay *self = user;
    if (self->variables & 1) {
        experiment_tensor(self->trial, self->box->cx, x);
    }
    self->variables >>= 1;
}

static void evaluate_script(void *user, experiment *trial) {
    replay self = *(const replay *)user;
    sandbox *box = self.box;
    sandbox_rewind(box);
    box->intercept = move_leaves;
    box->user = &self;
    self.trial = trial;
    sandbox_run(box);
    trial->spoiled |= box->refusals != self.refusals;
    /* A leaf that was overwritten or detached no longer stands for the input that was moved. */
    for (size_t i = 0; i < trial->input_count; i++) {
        const tensor *leaf = tensor_of(box->cx, trial->inputs[i].tensor);
        trial->spoiled |= leaf->storage->version != 0 || graph_edge(leaf) != self.leaves[i];
    }
    keel_set_memory_budget(box->cx, ORACLE_BUDGET);
    visit_variables(box, record_variable, &self);
    experiment_end(trial, box->cx);
}

void check_script_gradient(sandbox *box, uint64_t variables) {
    (void)compare_slopes(evaluate_script, &(replay){box, box->refusals, variables}, "whole script");
}

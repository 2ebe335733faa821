/* What the oracles share. They read the library's own structures, which is fast and sees more than
 * the public interface shows. */
#ifndef KEEL_FUZZ_CHECKER_H
#define KEEL_FUZZ_CHECKER_H

#include "oracles/oracles.h"

#include "autograd/graph.h"
#include "core/value.h"

#include <inttypes.h>

static inline bool changes_things(const keel_op *op) {
    return op->in_place || (op->flags & KEEL_MUTATES) != 0;
}

static inline bool succeeded(keel_value result) { return keel_check(result) == KEEL_OK; }

/* tally.c */

uint64_t op_hash(const keel_op *op);
void count_script(void);
void count_check(void);
void count_accepted(const keel_op *op);

/* fingerprints.c */

/* Of all the bytes of its storage; of its layout and LoD; and of both for its gradient. */
uint64_t hash_storage(const tensor *x);
uint64_t hash_description(const tensor *x);
uint64_t hash_gradient(const tensor *x);

/* Covers the arguments' values, layouts and aliasing, but not their graphs. */
uint64_t call_fingerprint(keel_context *cx, const call *made);

/* Of the elements and gradients of all variables. */
uint64_t variables_fingerprint(sandbox *box);

/* state.c */

/* Whether the tensor is broadcast along an axis. */
bool repeats_elements(const tensor *x);

/* All that a script can reach before a call. */
typedef struct snapshot {
    sandbox *box;
    const call *made;
    struct tensor_state *tensors;
    size_t count;
    size_t capacity;
    uint64_t surroundings; /* files, random state and the arrays' lengths */
    keel_census live;
    char *target_bytes; /* the storage of the first argument, if the op may write it */
    bool target_barred; /* the op must refuse to */
} snapshot;

void snapshot_take(snapshot *before, sandbox *box, const call *made);
void snapshot_release(snapshot *before);

/* After a failed call nothing has changed; after another, only what the op may change. */
void expect_state(const snapshot *before, keel_value result);

/* handles.c */

/* Makes the call, and checks that it took no handle and gave only its result's. */
keel_value counted_call(sandbox *box, const call *made);

/* Handles that were released, and must stay refused however their slots are used again. */
typedef struct graveyard {
    keel_value dead[8];
    size_t count;
} graveyard;

void misuse_handles(graveyard *graves, const snapshot *before, keel_misuse misuse);
void expect_still_dead(keel_context *cx, const graveyard *graves);

/* faults.c */

typedef struct injection {
    keel_fault fault;
    bool persistent;
    size_t first; /* the Nth of its kind fails, for each N from `first` to `last` */
    size_t last;
} injection;

/* Repeats the call with each failure in turn, until one is not reached or is survived. */
keel_value call_with_faults(const snapshot *before, injection plan);

/* copies.c */

/* A new tensor with the same elements and LoD, copied by a plain loop. With `scramble` 0 it is
 * contiguous; other bits transpose it, reverse axes and leave gaps between elements or rows. */
tensor *plain_copy(keel_context *cx, const tensor *x, uint64_t scramble);

void make_leaf(keel_context *cx, tensor *copy);

/* Gives a new reference to what stands in for `x`. `param` may be NULL. */
typedef tensor *(*substitute)(void *user, keel_context *cx, const keel_param *param, tensor *x);

/* The same call with each tensor replaced, in lists and arrays too. It lasts as long as the
 * innermost scope. */
call substitute_tensors(keel_context *cx, const call *made, substitute replace, void *user);

/* Whether a call on copies of the operands is quick, means the same and leaves the script's
 * state alone. */
bool can_repeat(keel_context *cx, const call *made);

/* The oracles below are given the arguments as they were before the call. */

/* twins.c. `variety` picks among layouts, instruction sets and positions. */
void check_twins(sandbox *box, const call *made, const call *original, keel_value result,
                 uint64_t variety);
void check_one_element(sandbox *box, const call *original, keel_value result, uint64_t variety);

/* references.c */

/* The gap between 1 and the next number of a float dtype; 0 for any other. */
double dtype_epsilon(keel_dtype dtype);

void check_reference(keel_context *cx, const call *made, const call *original, keel_value result);

/* slopes.c */

typedef enum verdict {
    VERDICT_UNKNOWN,  /* a kink, a jump, too much noise, or a value that escapes the graph */
    VERDICT_SMOOTH,   /* the outputs are smooth in the inputs, but no gradient was compared */
    VERDICT_CONFIRMED /* and gradients agree with finite differences */
} verdict;

#define MAX_PROBED 48 /* inputs, and outputs, of an experiment */

/* One evaluation of a function, with its inputs moved a little in a fixed direction. */
typedef struct experiment {
    uint64_t seed;
    double shift;
    bool may_detach; /* an output without a gradient may depend on the inputs */
    bool spoiled;    /* it says nothing */
    keel_value inputs[MAX_PROBED];
    size_t input_count;
    struct output {
        keel_value tensor; /* None if it has no gradient */
        size_t end;        /* of its samples */
        bool refused;      /* its gradient */
        double slope;      /* of its weighted sum along the direction, by the gradient */
    } outputs[MAX_PROBED];
    size_t output_count;
    double *samples;
    size_t sample_count;
} experiment;

/* Moves the elements of a new float64 leaf, and keeps a handle to it, until experiment_end. */
void experiment_input(experiment *trial, keel_context *cx, tensor *leaf);

/* Records each number and tensor in `value`. */
void experiment_output(experiment *trial, keel_context *cx, keel_value value);
void experiment_tensor(experiment *trial, keel_context *cx, tensor *x);

/* The fixed random weights of an output. */
keel_tensor experiment_weights(const experiment *trial, keel_context *cx, size_t output);

/* The gradients of `outputs` by the inputs, as a list with None for those that are unused. */
keel_value experiment_gradients(const experiment *trial, keel_context *cx, keel_value outputs,
                                keel_value weights, bool create_graph);

/* Takes the slopes, if the inputs were not moved, and releases the handles. */
void experiment_end(experiment *trial, keel_context *cx);

/* Evaluates the function at three points, and reports a gradient that finite differences refute. */
verdict compare_slopes(void (*evaluate)(void *user, experiment *trial), void *user,
                       const char *subject);

/* gradients.c */

bool has_float64_gradient(keel_context *cx, keel_value value);
verdict check_gradient(sandbox *box, const call *original, uint64_t variety);

/* graphs.c */

/* Addresses that are only compared, so what they point to may be gone. */
typedef struct address_set {
    const void *addresses[64];
    size_t count;
} address_set;

/* Follows which tensors of a script are smooth functions of its leaves, by way of the graph alone.
 * Starts as zero. */
typedef struct graph_watch {
    address_set tainted;  /* storages of which that is not known */
    address_set detached; /* tensors, which may share a storage that is not tainted */
    bool lost;            /* it can no longer tell */
    bool wrote;     /* something in a graph was changed, so there is more to check than rules */
    uint64_t trail; /* of the calls that matter to it */

    /* Of the running call's arguments. */
    const tensor *first;
    bool had_family;
    bool tainted_operand;
    size_t tracked_operands;
    size_t detached_operands;
} graph_watch;

void watch_before_call(graph_watch *watch, keel_context *cx, const call *made);

/* For a call that succeeded. `found` is what check_gradient made of it. */
void watch_after_call(graph_watch *watch, keel_context *cx, const call *made, keel_value result,
                      verdict found);

/* The tensors in the variables whose gradients can be checked: one bit each, in the order of
 * visit_variables. */
uint64_t watched_variables(const graph_watch *watch, sandbox *box);

/* Runs a script that has ended several times more. `variables` has those bits. */
void check_script_gradient(sandbox *box, uint64_t variables);

#endif

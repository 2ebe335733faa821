/* Runs a script with every oracle watching. A fault ends the process through fuzz_finding. */
#ifndef KEEL_FUZZ_ORACLES_H
#define KEEL_FUZZ_ORACLES_H

#include "sandbox.h"

#include <stdio.h>

/* Carries on after a refused statement, and carries out directives. Text that is not a script is
 * only checked for leaks. */
void check_script(const char *text, size_t size);
void check_watched_script(const char *text, size_t size, const onlooker *watcher);

/* In every call of the script, fails allocation N and then I/O call N, for every N, once and
 * persistently, and likewise handle N. */
void sweep_script(const char *text, size_t size);

/* What has become of one op's calls in this process. */
typedef struct op_tally {
    uint64_t accepted;
    uint64_t refused;
    uint64_t injected;             /* failures that it was made to meet */
    uint64_t differentiated;       /* calls that gave a float64 result with a gradient */
    uint64_t gradients_checked[2]; /* first and second derivatives confirmed */
} op_tally;

op_tally *tally_of(const keel_op *op);

/* Tells apart ops of one name: "paddle.ops.save", "Tensor.grad=". Valid until the next call. */
const char *op_label(const keel_op *op);

/* Calls `visit` with each op that a script can reach, an embedder's included. */
void visit_ops(void (*visit)(void *user, const keel_op *op), void *user);

/* Calls and their rate, the share accepted, script length and the ops never accepted. */
void print_summary(FILE *to);

/* A line for each op: its label, and how many calls were accepted and refused. */
void print_tallies(FILE *to);

#endif

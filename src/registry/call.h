/* One call on its way through dispatch: bind, promote, then run or write in place. */
#ifndef KEEL_REGISTRY_CALL_H
#define KEEL_REGISTRY_CALL_H

#include "core/cast.h"
#include "core/tensor.h"

#include <keel/op.h>

#define CALL_MAX_NUMBERS 3

typedef struct call {
    keel_frame frame;
    size_t params;
    tensor **tensors; /* beside frame.in: the arguments themselves, NULL for numbers */

    uint32_t operand_dtypes; /* of those that are operands; every dtype if an operand is a number */
    bool has_past;     /* one of them has a history, or may have come to have one through a write */
    uint32_t given_up; /* a bit for each of them that a kernel may reuse and release */
    tensor *made;      /* owned: a result that needs no handle but the caller's */

    /* Room for what the frame points at. Longer lists go to scratch memory. */
    tensor *tensor_slots[KEEL_MAX_PARAMS];
    const keel_layout *layout_slots[KEEL_MAX_PARAMS];
    keel_layout numbers[CALL_MAX_NUMBERS];
    element number_values[CALL_MAX_NUMBERS];
    int64_t ints[4 * KEEL_MAX_RANK];
    size_t ints_used;
} call;

/* Or NULL. */
static inline const keel_layout *call_first_tensor(const call *c) {
    for (size_t i = 0; i < c->frame.in_count; i++) {
        if (c->frame.in[i] != NULL) {
            return c->frame.in[i];
        }
    }
    return NULL;
}

/* Why dispatch could not rely on a descriptor, as in "the op has ...", or NULL if it can. */
const char *op_fault(const keel_op *op);

/* Matches arguments to parameters, checks them, and brings each to its canonical form. */
KEEL_MUST_USE keel_status call_bind(call *c, const keel_value *args, size_t count,
                                    const char *const *names);

/* Sets the frame's dtypes, and gives operands that are numbers their layouts. */
KEEL_MUST_USE keel_status call_promote(call *c);

/* Runs the op's rules, which set `made` or the frame's result. If `target` is not NULL, the kernel
 * writes there instead of into a new tensor. */
KEEL_MUST_USE keel_status call_run(call *c, tensor *target);

/* Runs an in-place op. */
KEEL_MUST_USE keel_status call_in_place(call *c);

#endif

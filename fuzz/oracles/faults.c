/* Injected failures. Each must give a clean error that changes nothing. The call is then made
 * again, so a script means the same with its directives as without. */
#include "oracles/checker.h"

static keel_value attempt(const snapshot *before, injection plan, size_t nth, bool *reached) {
    sandbox *box = before->box;
    keel_scope filling = {0};
    if (plan.fault == KEEL_FAULT_IO) {
        memory_files_fail(box->files, nth, plan.persistent);
    } else if (plan.fault == KEEL_FAULT_HANDLE) {
        filling = fuzz_fail_handle(box->cx, &box->memory, nth, plan.persistent);
    } else {
        fuzz_fail_allocation(&box->memory, nth, plan.persistent);
    }
    keel_value result = counted_call(box, before->made);
    *reached = fuzz_restore_allocation(&box->memory) || memory_files_failed(box->files);
    memory_files_fail(box->files, 0, false);
    return filling.bits != 0 ? keel_scope_return(box->cx, filling, result) : result;
}

keel_value call_with_faults(const snapshot *before, injection plan) {
    const keel_op *op = before->made->op;
    keel_status expected = plan.fault == KEEL_FAULT_IO ? KEEL_ERROR_IO : KEEL_ERROR_MEMORY;
    keel_status other = KEEL_OK;
    for (size_t nth = plan.first;; nth++) {
        bool reached = false;
        keel_value result = attempt(before, plan, nth <= plan.last ? nth : 0, &reached);
        keel_status status = keel_check(result);
        tally_of(op)->injected += reached;
        if (!reached || status == KEEL_OK) {
            /* A call that is refused anyway may give its own reason first. */
            FUZZ_EXPECT(other == KEEL_OK || other == status,
                        "an injected failure was reported as something else: %s in %s",
                        keel_status_name(other), op->name);
            return result;
        }
        other = status != expected ? status : other;
        expect_state(before, result);
    }
}

/* Decides which oracles each call of a script meets.
 *
 * A mutated script shares most of its calls with its parent. Every call is made and has its handles
 * counted, but the other oracles, which cost many calls each, are skipped for one that this process
 * has already passed with the same arguments. A fresh process remembers nothing, so a finding
 * reproduces from its input alone. */
#include "oracles/checker.h"

#define MEMORY_SLOTS (1 << 20)
#define VERDICT_MASK UINT64_C(3)
#define FAILURES_PER_DIRECTIVE 32

typedef struct checker {
    const injection *sweep; /* for every call, in place of the directives; or NULL */
    graveyard graves;
    uint64_t trail; /* of the calls so far, which stands for the state that arguments do not show */
    bool injected;  /* a failure was, and so the run must be compared with a plain one */
    graph_watch watch;
} checker;

/* Each holds a key, with a verdict in its low bits. */
static uint64_t passed[MEMORY_SLOTS];

static uint64_t *slot_for(uint64_t key) { return &passed[(key >> 2) % MEMORY_SLOTS]; }
static bool has_passed(uint64_t key) { return (*slot_for(key) ^ key) <= VERDICT_MASK; }
static void note_passed(uint64_t key, verdict found) {
    *slot_for(key) = (key & ~VERDICT_MASK) | found;
}

static injection planned_injection(const sandbox *box) {
    const checker *self = box->user;
    const keel_statement *statement = box->statement;
    size_t first = statement->fault_at;
    return self->sweep != NULL ? *self->sweep
                               : (injection){statement->fault, statement->fault_onward, first,
                                             first + FAILURES_PER_DIRECTIVE - 1};
}

static tensor *copy_as_it_is(void *user, keel_context *cx, const keel_param *param, tensor *x) {
    (void)user;
    (void)param;
    tensor *copy = plain_copy(cx, x, 0);
    if (graph_tracks(x)) {
        make_leaf(cx, copy);
    }
    return copy;
}

static keel_value arguments_of(const call *made) {
    return keel_items(KEEL_KIND_TUPLE, made->args, made->count);
}

/* The oracles that repeat a call. They leave the random state as the call itself did. */
static verdict check_repeats(sandbox *box, const call *made, const call *original,
                             keel_value result, uint64_t random_before) {
    keel_context *cx = box->cx;
    uint64_t variety = call_fingerprint(cx, original);
    uint64_t random_after = cx->random;
    keel_scope scope = keel_scope_open(cx);
    verdict found = VERDICT_UNKNOWN;
    cx->random = random_before;
    check_twins(box, made, original, result, variety);
    if (succeeded(result)) {
        check_one_element(box, original, result, variety);
        check_reference(cx, made, original, result);
        if (has_float64_gradient(cx, arguments_of(original))) {
            found = check_gradient(box, original, variety >> 8);
            tally_of(made->op)->differentiated += has_float64_gradient(cx, result);
        }
    }
    cx->random = random_after;
    (void)keel_scope_close(cx, scope);
    return found;
}

static keel_value check_new_call(sandbox *box, const call *made, injection plan, verdict *found) {
    checker *self = box->user;
    keel_context *cx = box->cx;
    size_t budget = keel_memory_budget(cx);
    uint64_t random_before = cx->random;
    bool repeatable = can_repeat(cx, made);
    call original = *made;
    if (repeatable && changes_things(made->op)) {
        keel_set_memory_budget(cx, ORACLE_BUDGET);
        original = substitute_tensors(cx, made, copy_as_it_is, NULL);
        keel_set_memory_budget(cx, budget);
    }

    snapshot before;
    snapshot_take(&before, box, made);
    if (box->statement->misuse != KEEL_MISUSE_NONE) {
        misuse_handles(&self->graves, &before, box->statement->misuse);
    }
    self->injected |= plan.fault != KEEL_FAULT_NONE;
    keel_value result =
        plan.fault != KEEL_FAULT_NONE ? call_with_faults(&before, plan) : counted_call(box, made);
    expect_state(&before, result);
    snapshot_release(&before);

    if (repeatable && keel_check(result) != KEEL_ERROR_MEMORY) {
        keel_set_memory_budget(cx, ORACLE_BUDGET);
        *found = check_repeats(box, made, &original, result, random_before);
        keel_set_memory_budget(cx, budget);
    }
    return result;
}

static keel_value check_call(sandbox *box, const call *made) {
    checker *self = box->user;
    keel_context *cx = box->cx;
    const keel_op *op = made->op;
    injection plan = planned_injection(box);
    uint64_t key = call_fingerprint(cx, made);
    self->trail = fuzz_mix(self->trail, key);
    if (changes_things(op) || takes_path(op)) {
        key = self->trail;
    }
    key = fuzz_mix(key, plan.first << 8 | plan.fault << 4 | plan.persistent << 2 |
                            box->statement->misuse);
    watch_before_call(&self->watch, cx, made);

    verdict found = VERDICT_UNKNOWN;
    keel_value result;
    if (has_passed(key)) {
        found = (verdict)(*slot_for(key) & VERDICT_MASK);
        result = counted_call(box, made);
    } else {
        count_check();
        result = check_new_call(box, made, plan, &found);
        note_passed(key, found);
    }

    if (!succeeded(result)) {
        tally_of(op)->refused++;
        return result;
    }
    count_accepted(op);
    watch_after_call(&self->watch, cx, made, result, found);
    return result;
}

static uint64_t outcome_of(sandbox *box) {
    return fuzz_mix(box->refusals, variables_fingerprint(box));
}

/* A snapshot does not show a graph. One that a failed call damaged shows in what comes later. */
static void expect_as_without_failures(const char *text, size_t size, uint64_t injected) {
    sandbox box;
    (void)sandbox_open(&box, text, size);
    sandbox_run(&box);
    FUZZ_EXPECT(box.met_budget || injected == outcome_of(&box),
                "an injected failure changed the rest of the script");
    sandbox_close(&box);
}

static void run_checked(const char *text, size_t size, const injection *sweep,
                        const onlooker *watcher) {
    checker self = {.sweep = sweep};
    sandbox box;
    count_script();
    if (sandbox_open(&box, text, size)) {
        box.intercept = check_call;
        box.user = &self;
        box.onlooker = watcher;
        sandbox_run(&box);
        expect_still_dead(box.cx, &self.graves);
        if (self.injected && !box.met_budget) {
            expect_as_without_failures(text, size, outcome_of(&box));
        }
        uint64_t variables =
            has_passed(self.watch.trail) ? 0 : watched_variables(&self.watch, &box);
        if (variables != 0) {
            check_script_gradient(&box, variables);
            note_passed(self.watch.trail, VERDICT_UNKNOWN);
        }
    }
    sandbox_close(&box);
}

void check_script(const char *text, size_t size) { run_checked(text, size, NULL, NULL); }

void check_watched_script(const char *text, size_t size, const onlooker *watcher) {
    run_checked(text, size, NULL, watcher);
}

void sweep_script(const char *text, size_t size) {
    static const injection sweeps[] = {
        {KEEL_FAULT_ALLOCATION, false, 1, SIZE_MAX}, {KEEL_FAULT_ALLOCATION, true, 1, SIZE_MAX},
        {KEEL_FAULT_HANDLE, false, 1, SIZE_MAX},     {KEEL_FAULT_IO, false, 1, SIZE_MAX},
        {KEEL_FAULT_IO, true, 1, SIZE_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        run_checked(text, size, &sweeps[i], NULL);
    }
}

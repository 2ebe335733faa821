/* Every op in the table, on generated scripts, under the fuzzer's oracles. An oracle that finds a
 * fault aborts; the assertions here are that each op was really put to the test. */
#include "generator/generator.h"
#include "oracles/oracles.h"
#include "support.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define MAX_TRIES 200

static char *script;

static void show_script(int signal_number) {
    (void)signal_number;
    if (script != NULL && write(STDERR_FILENO, script, strlen(script)) < 0) {
        _exit(1);
    }
}

static void run_generated(const keel_op *op, const mood *kind, uint64_t seed,
                          void (*run)(const char *text, size_t size)) {
    seed = fuzz_hash(seed, op->name, strlen(op->name));
    script =
        generate_script(&(script_request){seed, 1, op->name, op->places, kind, kind->wild == 0});
    run(script, strlen(script));
    free(script);
    script = NULL;
}

static void expect(size_t *misses, const keel_op *op, bool met, const char *what) {
    if (!met) {
        print_error("%s: %s\n", op_label(op), what);
        ++*misses;
    }
}

static void for_every_op(void (*test)(void *misses, const keel_op *op)) {
    size_t misses = 0;
    visit_ops(test, &misses);
    assert_int_equal(misses, 0);
}

static void check_gradients(void *misses, const keel_op *op) {
    static const mood smooth = {.broadcast = 25, .aliased = 10, .gradients = 90, .float64 = 100};
    const op_tally *counts = tally_of(op);
    bool applies = op->grad != NULL && (op->dtypes == 0 || keel_dtype_in(KEEL_FLOAT64, op->dtypes));
    for (uint64_t seed = 0; seed < (applies && counts->gradients_checked[1] < 3 ? MAX_TRIES : 8);
         seed++) {
        run_generated(op, &smooth, seed, check_script);
        applies = applies || counts->differentiated > 0;
    }
    expect(misses, op, !applies || counts->gradients_checked[0] > 0, "no gradient was checked");
    expect(misses, op, !applies || counts->gradients_checked[1] > 0,
           "no second derivative was checked");
}

static void first_and_second_derivatives(void **state) {
    (void)state;
    for_every_op(check_gradients);
}

static void sweep_arguments(void *misses, const keel_op *op) {
    static const mood sweeps[] = {
        {.scalar = 100},  {.empty = 100},  {.broadcast = 100}, {.strided = 100},
        {.aliased = 100}, {.special = 60}, {.wild = 50},       {.large = 60},
    };
    uint64_t accepted = tally_of(op)->accepted;
    for (size_t i = 0; i < sizeof sweeps / sizeof *sweeps; i++) {
        for (uint64_t seed = 0; seed < 4; seed++) {
            mood kind = sweeps[i];
            kind.gradients = 30;
            run_generated(op, &kind, 100 * i + seed, check_script);
        }
    }
    expect(misses, op, tally_of(op)->accepted > accepted, "no call was accepted");
}

static void awkward_arguments(void **state) {
    (void)state;
    for_every_op(sweep_arguments);
}

static void sweep_failures(void *misses, const keel_op *op) {
    static const mood varied = {.scalar = 10, .broadcast = 25, .strided = 25, .gradients = 60};
    uint64_t accepted = tally_of(op)->accepted;
    /* Three calls, each of which a sweep makes five times. */
    for (uint64_t seed = 0; seed < MAX_TRIES && tally_of(op)->accepted < accepted + 15; seed++) {
        run_generated(op, &varied, seed, sweep_script);
    }
    expect(misses, op, tally_of(op)->accepted > accepted, "no swept call was accepted");
}

static void every_allocation_and_io_call_fails(void **state) {
    (void)state;
    for_every_op(sweep_failures);
    assert_true(tally_of(&keel_op_add)->injected > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_and_second_derivatives),
        cmocka_unit_test(awkward_arguments),
        cmocka_unit_test(every_allocation_and_io_call_fails),
    };
    (void)signal(SIGABRT, show_script);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

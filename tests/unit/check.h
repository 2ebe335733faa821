/* What the unit tests of the core share: a context for each test, and checks on results. */
#ifndef KEEL_TESTS_CHECK_H
#define KEEL_TESTS_CHECK_H

#include <keel/keel.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Runs a test with `*state` a fresh context, inside a scope. Nothing may outlive that scope. */
#define CONTEXT_TEST(name) cmocka_unit_test_setup_teardown(name, context_setup, context_teardown)
int context_setup(void **state);
int context_teardown(void **state);

#define assert_ok(x) assert_int_equal(keel_check(x), KEEL_OK)

/* `x` carries `status`, and the context's message contains `words`. */
#define assert_refused(cx, x, status, words) check_refused(cx, keel_check(x), status, words)
void check_refused(const keel_context *cx, keel_status got, keel_status wanted, const char *words);

/* `x` holds exactly these numbers, in row-major order. */
#define assert_elements(cx, x, ...)                                                                \
    check_elements(cx, x, (const double[]){__VA_ARGS__},                                           \
                   sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
void check_elements(keel_context *cx, keel_tensor x, const double *wanted, size_t count);

/* A float32 tensor of some numbers that needs a gradient. */
#define LEAF(cx, ...) KEEL_OP(cx, to_tensor, KEEL_LIST(__VA_ARGS__), "float32", keel_none(), false)

/* A seeded number in [0, bound). */
int64_t draw(uint64_t *seed, int64_t bound);

#endif

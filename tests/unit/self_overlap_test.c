/* Only a foreign buffer gives a tensor whose positions share an element, and no harness writes to
 * one. */
#include <keel/keel.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_write_to_shared_positions_is_refused(void **state) {
    (void)state;
    keel_context *cx = keel_context_create(NULL);
    const int64_t strides[][2] = {{0, sizeof(float)}, {sizeof(float), sizeof(float)}};
    for (size_t i = 0; i < 2; i++) {
        float elements[] = {1, 2, 3};
        keel_buffer buffer = {elements, KEEL_FLOAT32, 2, (const int64_t[]){2, 2}, strides[i]};
        keel_tensor x = keel_import_buffer(cx, &buffer, KEEL_COPY_NEVER, NULL);
        assert_int_equal(keel_check(x), KEEL_OK);
        assert_int_equal(keel_check(KEEL_OP(cx, add_, x, 1)), KEEL_ERROR_VALUE);
        assert_memory_equal(elements, ((float[]){1, 2, 3}), sizeof elements);
        keel_release(cx, x);
    }
    keel_context_destroy(cx);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_write_to_shared_positions_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

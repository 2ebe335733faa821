/* Reported faults that need more than a script can say. The rest are in corpus/regressions/. */
#include "sandbox.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* https://github.com/PaddlePaddle/Paddle/issues/57303 */
static void detach_and_rebind_in_flat_memory(void **state) {
    (void)state;
    static const char round[] = "x = paddle.to_tensor([[1.0, 1.0, 1.0]], stop_gradient=False)\n"
                                "y = x * 2\n"
                                "x.detach_()\n"
                                "y = y.detach_()\n"
                                "assert y.stop_gradient and y.tolist() == [[2.0, 2.0, 2.0]]\n";
    sandbox box;
    keel_census settled = {0};
    assert_true(sandbox_open(&box, round, strlen(round)));
    for (int i = 0; i < 100000; i++) {
        for (size_t statement = 0; statement < box.statements; statement++) {
            assert_null(sandbox_step(&box, statement));
        }
        settled = i == 2 ? keel_live(box.cx) : settled;
    }
    keel_census last = keel_live(box.cx);
    assert_memory_equal(&last, &settled, sizeof last);
    sandbox_close(&box);
}

static keel_status answer(keel_frame *f) { return keel_return(f, 42); }

/* https://github.com/PaddlePaddle/Paddle/issues/39363 */
static void registered_op_is_freed_with_its_context(void **state) {
    (void)state;
    fuzz_memory memory;
    keel_context *cx = fuzz_context(&memory, 0);
    const keel_op op = {"answer", "A constant.", KEEL_AT_OPS,
                        .params = KEEL_PARAMS({"x", KEEL_PARAM_ANY}), .compose = answer};
    const keel_op *registered = NULL;
    assert_int_equal(keel_op_register(cx, &op, &registered), KEEL_OK);
    assert_int_equal(keel_call(cx, registered, KEEL_VALUES(0), NULL).integer, 42);
    fuzz_finish(cx, &memory);
}

/* https://github.com/pytorch/pytorch/issues/3671 */
static void swapped_bytes_are_converted(void **state) {
    (void)state;
    const float expected[] = {1.5F, -2.0F};
    uint32_t words[] = {__builtin_bswap32(0x3fc00000), __builtin_bswap32(0xc0000000)};
    keel_buffer buffer = {words, KEEL_FLOAT32, 1, (int64_t[]){2}, .swapped = true};
    fuzz_memory memory;
    keel_context *cx = fuzz_context(&memory, 0);
    keel_tensor x = keel_import_buffer(cx, &buffer, KEEL_COPY_IF_NEEDED, NULL);
    float values[2];
    assert_int_equal(keel_read(cx, x, KEEL_FLOAT32, values, sizeof values), KEEL_OK);
    assert_memory_equal(values, expected, sizeof values);
    assert_int_equal(keel_release(cx, x), KEEL_OK);
    fuzz_finish(cx, &memory);
}

/* https://github.com/PaddlePaddle/Paddle/issues/30728 */
static void checkpoint_cut_anywhere_is_refused(void **state) {
    (void)state;
    static const char script[] = "paddle.save({'w': paddle.ones([64])}, 'whole.pdparams')\n"
                                 "assert paddle.load('cut.pdparams')['w'].sum() == 64\n";
    sandbox box;
    size_t size = 0;
    assert_true(sandbox_open(&box, script, strlen(script)));
    assert_null(sandbox_step(&box, 0));
    keel_census before = keel_live(box.cx);
    const uint8_t *whole = memory_files_get(box.files, "whole.pdparams", &size);
    for (size_t cut = 0; cut < size; cut++) {
        assert_true(memory_files_put(box.files, "cut.pdparams", whole, cut));
        assert_string_equal(sandbox_step(&box, 1), "ValueError");
        /* The first few bytes do not tell which format a file is in. */
        assert_true(cut < 16 || strstr(keel_error(box.cx), "truncated") != NULL);
        assert_int_equal(keel_live(box.cx).tensors, before.tensors);
    }
    assert_true(memory_files_put(box.files, "cut.pdparams", whole, size));
    assert_null(sandbox_step(&box, 1));
    sandbox_close(&box);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(detach_and_rebind_in_flat_memory),
        cmocka_unit_test(registered_op_is_freed_with_its_context),
        cmocka_unit_test(swapped_bytes_are_converted),
        cmocka_unit_test(checkpoint_cut_anywhere_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

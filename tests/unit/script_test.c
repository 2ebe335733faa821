/* What a host sees of a script, and what is left when an allocation fails. */
#include "support.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

typedef struct record {
    char text[1024];
} record;

static void note(record *r, const char *first, const char *second) {
    size_t used = strlen(r->text);
    (void)snprintf(r->text + used, sizeof r->text - used, "%s%s", first, second);
}

static keel_status note_print(void *user, keel_context *cx, const char *text, size_t size) {
    keel_value copy = keel_retain(cx, keel_text(text, size));
    note(user, keel_check(copy) == KEEL_OK ? copy.text : "", "");
    return keel_check(copy);
}

static keel_value note_call(void *user, keel_context *cx, const keel_op *op, const keel_value *args,
                            size_t count, const char *const *names) {
    note(user, op->name, names != NULL ? ":" : " ");
    if (names != NULL) {
        note(user, names[count - 1], " ");
    }
    return keel_call(cx, op, args, count, names);
}

static keel_status note_variable(void *user, keel_context *cx, const char *name, keel_value value) {
    keel_value text = keel_repr(cx, value);
    note(user, name, "=");
    note(user, text.text, " ");
    return keel_release(cx, text);
}

static keel_value parse(keel_context *cx, const char *text) {
    return keel_script_parse(cx, "test", text, strlen(text));
}

static void a_host_sees_every_op(void **state) {
    (void)state;
    keel_context *cx = keel_context_create(NULL);
    record seen = {0};
    keel_value script = parse(cx, "x = paddle.ones([2], dtype='int32')\n"
                                  "x[0] = -x[1] + len(x)\n"
                                  "assert x.sum() > x.ndim - 1\n");
    assert_int_equal(keel_script_run(cx, script, &(keel_host){.call = note_call, .user = &seen}),
                     KEEL_OK);
    assert_string_equal(seen.text, "ones:dtype __getitem__ neg __len__ add __setitem__ sum ndim "
                                   "greater_than __bool__ ");
    keel_context_destroy(cx);
}

static void a_run_carries_on_after_a_refusal(void **state) {
    (void)state;
    keel_context *cx = keel_context_create(NULL);
    keel_value script = parse(cx, "import paddle\n"
                                  "a = [1,\n 'b']; gone = 2\n"
                                  "c = a[2]  # raises IndexError; fail io 3 onward; stale handle\n"
                                  "d = {2: (a,)}; del gone; f = [len]\n");
    keel_value run = keel_run_start(cx, script, NULL);
    const keel_statement *statement = NULL;
    for (size_t i = 0; (statement = keel_script_statement(cx, script, i)) != NULL; i++) {
        const char *exception = NULL;
        assert_int_equal(keel_run_step(cx, run, i, &exception),
                         i == 3 ? KEEL_ERROR_INDEX : KEEL_OK);
        assert_true(keel_statement_expects(statement, exception));
    }
    statement = keel_script_statement(cx, script, 3);
    assert_int_equal(statement->line, 4);
    assert_true(statement->fault == KEEL_FAULT_IO && statement->fault_at == 3 &&
                statement->fault_onward && statement->misuse == KEEL_MISUSE_STALE);
    assert_int_equal(keel_run_step(cx, run, 7, NULL), KEEL_ERROR_INDEX);

    record seen = {0};
    assert_int_equal(keel_release(cx, script), KEEL_OK);
    assert_int_equal(keel_run_variables(cx, run, note_variable, &seen), KEEL_OK);
    assert_string_equal(seen.text, "a=[1, 'b'] d={2: ([1, 'b'],)} ");
    keel_context_destroy(cx);
}

static void misuse_is_an_error(void **state) {
    (void)state;
    keel_context *cx = keel_context_create(NULL);
    keel_value script = keel_script_parse(cx, "empty", NULL, 0);
    assert_int_equal(keel_script_run(cx, script, NULL), KEEL_OK);
    assert_int_equal(keel_run_step(cx, script, 0, NULL), KEEL_ERROR_TYPE);
    assert_int_equal(keel_check(keel_script_parse(cx, NULL, "", 0)), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(keel_script_parse(cx, "none", NULL, 1)), KEEL_ERROR_VALUE);
    assert_null(keel_place_module(0));
    assert_null(keel_place_module(KEEL_AS_METHOD));
    assert_int_equal(keel_check(keel_op_signature(cx, NULL)), KEEL_ERROR_VALUE);
    assert_int_equal(keel_release(cx, script), KEEL_OK);
    assert_int_equal(keel_script_run(cx, script, NULL), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_check(keel_script_text(cx, script)), KEEL_ERROR_HANDLE);
    assert_null(keel_script_statement(cx, script, 0));

    assert_int_equal(keel_script_run(cx, parse(cx, "\n1 +"), NULL), KEEL_ERROR_VALUE);
    assert_string_equal(keel_error(cx),
                        "test:2: expected an expression before the end of the line");
    keel_context_destroy(cx);
}

static void values_that_only_c_can_make_have_a_repr(void **state) {
    (void)state;
    keel_context *cx = keel_context_create(NULL);
    keel_value bytes = keel_text("a'\xc3\xa9", 4);
    bytes.kind = KEEL_KIND_BYTES;
    keel_value all = KEEL_LIST(bytes, "\xff\xc3\xa9", keel_ints((int64_t[]){1, -2}, 2),
                               KEEL_SLICE(1, keel_none(), -1), keel_type(KEEL_INT8));
    assert_string_equal(keel_repr(cx, all).text, "[b\"a'\\xc3\\xa9\", '\\xff\xc3\xa9', [1, -2], "
                                                 "slice(1, None, -1), paddle.int8]");
    keel_tensor wide = keel_from_data(cx, KEEL_UINT64, 0, NULL, &(uint64_t){UINT64_MAX}, 8);
    assert_non_null(strstr(keel_repr(cx, KEEL_VALUE(wide)).text, " 18446744073709551615)"));
    keel_tensor complex = keel_from_data(cx, KEEL_COMPLEX64, 0, NULL, (float[]){1, -2}, 8);
    assert_non_null(strstr(keel_repr(cx, KEEL_VALUE(complex)).text, " (1.00000000-2.00000000j))"));
    complex = keel_from_data(cx, KEEL_COMPLEX128, 0, NULL, (double[]){-1, 2}, 16);
    assert_non_null(strstr(keel_repr(cx, KEEL_VALUE(complex)).text, " (-1.00000000+2.00000000j))"));
    keel_context_destroy(cx);
}

/* Returns whether the failure was reached. */
static bool run_with_failure(keel_fault fault, size_t nth, bool persistent) {
    static const char source[] =
        "from paddle.tensor import array_write\n"
        "x, y = paddle.ones([2, 1])\n"
        "a = [x] * 2 + list((y,)); a += [x]; a[1:3] = a[::-2]; del a[::2]\n"
        "b = [[], x, (), y]; b[::2] = x, y; b[1:1] = [y, y]; b *= 1; b.append(b[0])\n"
        "d = {(1, 'k'): a, 2.0: 'é' * 2}; d['n' + 'o'] = tuple('ab'); del d[2]\n"
        "array_write(x, 2, a); assert d == d and a <= a and 'no' in d and {1: x} == {1: y}\n"
        "d[(0, [1][0])]  # raises KeyError\n"
        "assert not paddle.tensor.create_array('int8', b), [x[[[0]]]]  # raises AssertionError\n"
        "print(len(a), d['no'], 'abc'[::-1], [np.array([[1.5]], 'f4')], x.shape, x[0], 7)\n";
    fuzz_memory memory;
    keel_context *cx = fuzz_context(&memory, 0);
    record printed = {0};
    keel_scope scope = fuzz_fail_handle(cx, &memory, fault == KEEL_FAULT_HANDLE ? nth : 0, false);
    if (fault == KEEL_FAULT_ALLOCATION) {
        fuzz_fail_allocation(&memory, nth, persistent);
    }
    keel_status status =
        keel_script_run(cx, parse(cx, source), &(keel_host){note_print, NULL, &printed});
    bool failed = fuzz_restore_allocation(&memory);
    assert_int_equal(status, failed ? KEEL_ERROR_MEMORY : KEEL_OK);
    assert_string_equal(
        printed.text, failed
                          ? ""
                          : "3 ('a', 'b') cba [array([[1.5]], dtype=float32)] [1] Tensor(shape=[], "
                            "dtype=float32, place=Place(cpu), stop_gradient=True,\n       1.) 7\n");
    assert_int_equal(keel_scope_close(cx, scope), KEEL_OK);
    fuzz_finish(cx, &memory);
    return failed;
}

static size_t count_failures(keel_fault fault, bool persistent) {
    size_t count = 0;
    while (run_with_failure(fault, count + 1, persistent)) {
        count++;
    }
    return count;
}

static void every_allocation_and_handle_may_fail(void **state) {
    (void)state;
    assert_true(count_failures(KEEL_FAULT_ALLOCATION, false) > 100);
    assert_true(count_failures(KEEL_FAULT_ALLOCATION, true) > 100);
    assert_true(count_failures(KEEL_FAULT_HANDLE, false) > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_sees_every_op),
        cmocka_unit_test(a_run_carries_on_after_a_refusal),
        cmocka_unit_test(misuse_is_an_error),
        cmocka_unit_test(values_that_only_c_can_make_have_a_repr),
        cmocka_unit_test(every_allocation_and_handle_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

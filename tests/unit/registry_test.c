/* Binding, the extent check, and ops registered at run time. */
#include "check.h"

#include "registry/call.h"

#include <stdlib.h>

static void built_in_ops_obey_the_rules_for_registered_ones(void **state) {
    keel_context *cx = *state;
    for (size_t i = 0; i < keel_op_count(cx); i++) {
        const keel_op *op = keel_op_at(cx, i);
        if (op_fault(op) != NULL) {
            fail_msg("%s has %s", op->name, op_fault(op));
        }
        assert_ptr_equal(keel_op_find(cx, op->places, op->name, strlen(op->name)), op);
    }
    assert_null(keel_op_at(cx, keel_op_count(cx)));
}

static void arguments_are_bound_by_position_and_name(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, ones, KEEL_LIST(2, 3));
    const keel_op *sum = &keel_op_sum;
    assert_elements(
        cx, keel_call(cx, sum, KEEL_VALUES(-1, x), (const char *[]){"axis", "x"}).tensor, 3, 3);
    assert_refused(cx, keel_call(cx, sum, KEEL_VALUES(x, x), (const char *[]){NULL, "x"}),
                   KEEL_ERROR_TYPE, "twice");
    assert_refused(cx, keel_call(cx, sum, KEEL_VALUES(x, 1), (const char *[]){NULL, "dim"}),
                   KEEL_ERROR_TYPE, "'dim'");
    assert_refused(cx, keel_call(cx, sum, KEEL_VALUES(x, 1), (const char *[]){"x", NULL}),
                   KEEL_ERROR_TYPE, "follows");
    assert_refused(cx, keel_call(cx, sum, NULL, 0, NULL), KEEL_ERROR_TYPE, "x is missing");
    assert_refused(cx, KEEL_OP(cx, exp, x, x), KEEL_ERROR_TYPE, "at most 1");
    assert_refused(cx, KEEL_OP(cx, sum, x, 2), KEEL_ERROR_VALUE, "sum: axis 2 is outside -2 to 1");
    assert_refused(cx, KEEL_OP(cx, sum, x, KEEL_LIST(1, -1)), KEEL_ERROR_VALUE, "twice");
    assert_refused(cx, KEEL_OP(cx, round, x, 1), KEEL_ERROR_VALUE, "not implemented");
    assert_refused(cx, keel_call(cx, NULL, KEEL_VALUES(x), NULL), KEEL_ERROR_VALUE, "no such op");
}

static keel_status shift_view(keel_frame *f) {
    f->offset = f->args[1].integer;
    f->out.strides[0] = f->args[2].integer;
    f->out.shape[0] = 2;
    return KEEL_OK;
}

static const keel_op shift = {
    "shift",
    "A view that trusts its arguments.",
    KEEL_AT_OPS,
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"offset", KEEL_PARAM_INT},
                          {"stride", KEEL_PARAM_INT}),
    .view = shift_view,
};

static void no_view_leaves_its_storage(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, arange, 4);
    assert_elements(cx, keel_call(cx, &shift, KEEL_VALUES(x, 3, -3), NULL).tensor, 3, 0);
    const int64_t outside[][2] = {{3, 1}, {-1, 1},        {2, -3},        {4, 0},
                                  {0, 4}, {1, INT64_MAX}, {1, INT64_MIN}, {INT64_MAX, 0}};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        assert_refused(cx,
                       keel_call(cx, &shift, KEEL_VALUES(x, outside[i][0], outside[i][1]), NULL),
                       KEEL_ERROR_VALUE, "does not fit");
    }
}

static keel_status repeat_itself(keel_frame *f) {
    return keel_return(f, keel_call(f->cx, f->op, f->args, 1, NULL));
}

static void a_registered_op_is_a_copy_that_the_context_owns(void **state) {
    keel_context *cx = *state;
    size_t count = keel_op_count(cx);
    char *text = strdup("mode");
    keel_param params[] = {
        {text, KEEL_PARAM_CHOICE, .choices = text, .optional = true, .fallback = keel_string(text)},
        {0}};
    keel_op op = {"endless", text, KEEL_AT_OPS, .params = params, .compose = repeat_itself};
    const keel_op *registered = NULL;
    assert_int_equal(keel_op_register(cx, &op, &registered), KEEL_OK);
    check_refused(cx, keel_op_register(cx, &op, NULL), KEEL_ERROR_VALUE, "taken");
    free(text);
    assert_int_equal(keel_op_register(cx, &shift, NULL), KEEL_OK);

    assert_ptr_equal(keel_op_at(cx, count), registered);
    assert_ptr_equal(keel_op_find(cx, KEEL_AT_OPS, "endless", 7), registered);
    assert_null(keel_op_find(cx, KEEL_AT_TOP, "endless", 7));
    assert_string_equal(registered->doc, "mode");
    assert_refused(cx, keel_call(cx, registered, NULL, 0, NULL), KEEL_ERROR_RUNTIME, "deep");

    keel_context *other = keel_context_create(NULL);
    assert_refused(other, keel_call(other, registered, NULL, 0, NULL), KEEL_ERROR_VALUE,
                   "no such op");
    assert_int_equal(keel_op_register(other, NULL, NULL), KEEL_ERROR_VALUE);
    keel_context_destroy(other);
}

static void a_faulty_descriptor_is_refused(void **state) {
    keel_context *cx = *state;
    keel_op faulty[] = {shift, shift, shift, shift, shift, shift};
    faulty[0].name[0] = '\0';
    faulty[1].compose = repeat_itself;
    faulty[2].params = KEEL_PARAMS({"x", KEEL_PARAM_INT});
    faulty[3].params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"rest", KEEL_PARAM_TENSORS});
    faulty[4].params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"mode", KEEL_PARAM_CHOICE});
    faulty[5].params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, KEEL_OR_NUMBER});
    for (size_t i = 0; i < COUNT_OF(faulty); i++) {
        assert_int_equal(keel_op_register(cx, &faulty[i], NULL), KEEL_ERROR_VALUE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(built_in_ops_obey_the_rules_for_registered_ones),
        CONTEXT_TEST(arguments_are_bound_by_position_and_name),
        CONTEXT_TEST(no_view_leaves_its_storage),
        CONTEXT_TEST(a_registered_op_is_a_copy_that_the_context_owns),
        CONTEXT_TEST(a_faulty_descriptor_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

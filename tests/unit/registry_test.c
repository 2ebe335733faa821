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
    keel_tensor tail = keel_call(cx, &shift, KEEL_VALUES(x, 2, 1), NULL).tensor;
    assert_refused(cx, keel_call(cx, &shift, KEEL_VALUES(tail, INT64_MAX, 1), NULL),
                   KEEL_ERROR_VALUE, "does not fit");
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

static keel_status keep_shape(keel_frame *f) {
    f->out = *f->in[0];
    return KEEL_OK;
}

static keel_status do_nothing(keel_frame *f) {
    (void)f;
    return KEEL_OK;
}

static keel_tensor pass_on(keel_gradient *g, size_t input) {
    (void)input;
    return g->grad;
}

#define X {"x", KEEL_PARAM_TENSOR}
#define NUMBER(name) {name, KEEL_PARAM_OPERAND, KEEL_OR_NUMBER}
#define KERNEL .infer = keep_shape, .kernel = do_nothing
#define OP(...) {"faulty", "Is refused.", KEEL_AT_OPS, __VA_ARGS__}

static void a_faulty_descriptor_is_refused(void **state) {
    keel_context *cx = *state;
    keel_param many[KEEL_MAX_PARAMS + 2] = {0};
    for (size_t i = 0; i <= KEEL_MAX_PARAMS; i++) {
        many[i] = (keel_param){"n", KEEL_PARAM_INT};
    }
    const keel_param *x = KEEL_PARAMS(X);
    const struct {
        const char *words;
        keel_op op;
    } cases[] = {
        {"no name", {"", "", .params = x, KERNEL}},
        {"no name", {"a_name_that_leaves_no_room_for_0", "", .params = x, KERNEL}},
        {"documentation", {"faulty", .params = x, KERNEL}},
        {"parameter list", OP(KERNEL)},
        {"rules", OP(.params = x, .view = shift_view, .compose = repeat_itself)},
        {"rules", OP(.params = x, .kernel = do_nothing)},
        {"rules", OP(.params = x, .compose = repeat_itself, .grad = pass_on)},
        {"too many parameters", OP(.params = many, KERNEL)},
        {"without a type", OP(.params = KEEL_PARAMS({"x", (keel_param_type)99}), KERNEL)},
        {"choices", OP(.params = KEEL_PARAMS({"mode", KEEL_PARAM_CHOICE}), KERNEL)},
        {"default", OP(.params = KEEL_PARAMS({"n", .fallback = KEEL_LIST(1)}), KERNEL)},
        {"default", OP(.params = KEEL_PARAMS({"n", .fallback = keel_text(NULL, 0)}), KERNEL)},
        {"default",
         OP(.params = KEEL_PARAMS({"n", .fallback = keel_retain(cx, keel_string("a"))}), KERNEL)},
        {"first and only", OP(.params = KEEL_PARAMS(X, {"rest", KEEL_PARAM_TENSORS}), KERNEL)},
        {"first and only", OP(.params = KEEL_PARAMS({"all", KEEL_PARAM_TENSORS}, X), KERNEL)},
        {"not an operand",
         OP(.params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, KEEL_OR_NUMBER}), KERNEL)},
        {"cannot keep",
         OP(.params = KEEL_PARAMS(X, {"a", KEEL_PARAM_ARRAY}), KERNEL, .grad = pass_on)},
        {"cannot keep",
         OP(.params = KEEL_PARAMS(X, {"a", KEEL_PARAM_ANY}), KERNEL, .grad = pass_on)},
        {"may be numbers",
         OP(.params = KEEL_PARAMS(NUMBER("a"), NUMBER("b"), NUMBER("c"), NUMBER("d")), KERNEL)},
        {"no tensor", OP(.params = &x[1], KERNEL, .in_place = true)},
        {"no tensor", OP(.params = KEEL_PARAMS({"n", KEEL_PARAM_INT}), .view = shift_view)},
        {"no tensor", OP(.params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, KEEL_DEFAULT_NONE}), KERNEL,
                         .flags = KEEL_UPDATES)},
    };
    size_t count = keel_op_count(cx);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_refused(cx, keel_op_register(cx, &cases[i].op, NULL), KEEL_ERROR_VALUE,
                      cases[i].words);
    }
    keel_set_memory_budget(cx, keel_live(cx).bytes);
    check_refused(cx, keel_op_register(cx, &shift, NULL), KEEL_ERROR_MEMORY, "budget");
    assert_int_equal(keel_op_count(cx), count);
    assert_null(keel_op_find(cx, KEEL_AT_TOP, "", 0));
    assert_null(keel_op_find(cx, KEEL_AT_TOP, "exp\0", 4));
}

/* Makes the mistake that its argument names. */
static keel_tensor faulty_rule(keel_gradient *g, size_t input) {
    keel_context *cx = g->cx;
    assert_int_equal(keel_input_shape(g, 1).kind, KEEL_KIND_NONE);
    assert_int_equal(keel_input_shape(g, 9).kind, KEEL_KIND_NONE);
    switch (g->args[2].integer) {
    case 0:
        return keel_saved(g, input);
    case 1:
        return keel_saved(g, 1);
    case 2:
        return keel_saved(g, 9);
    case 3:
        return KEEL_OP(cx, ones, KEEL_LIST(2));
    case 4:
        return KEEL_OP(cx, ones, KEEL_LIST(3, 2));
    default:
        return keel_failed(keel_check(KEEL_CALL(cx, backward, LEAF(cx, 1.0)))).tensor;
    }
}

static void a_faulty_gradient_rule_is_an_error(void **state) {
    keel_context *cx = *state;
    const keel_op op = OP(.params = KEEL_PARAMS(X, {"y", KEEL_PARAM_TENSOR, KEEL_DEFAULT_NONE},
                                                {"mistake", KEEL_PARAM_INT}),
                          KERNEL, .grad = faulty_rule);
    static const char *const words[] = {"does not save",         "does not save",
                                        "does not save",         "gave shape [2] for [2, 2]",
                                        "gave shape [3, 2] for", "cannot run a backward pass"};
    keel_tensor x = LEAF(cx, KEEL_LIST(1.0, 2.0), KEEL_LIST(3.0, 4.0));
    for (int mistake = 0; mistake < (int)COUNT_OF(words); mistake++) {
        keel_value y = keel_call(cx, &op, KEEL_VALUES(x, keel_none(), mistake), NULL);
        assert_refused(cx, KEEL_CALL(cx, backward, y), KEEL_ERROR_RUNTIME, words[mistake]);
        assert_int_equal(KEEL_CALL(cx, get_grad, x).kind, KEEL_KIND_NONE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(built_in_ops_obey_the_rules_for_registered_ones),
        CONTEXT_TEST(arguments_are_bound_by_position_and_name),
        CONTEXT_TEST(no_view_leaves_its_storage),
        CONTEXT_TEST(a_registered_op_is_a_copy_that_the_context_owns),
        CONTEXT_TEST(a_faulty_descriptor_is_refused),
        CONTEXT_TEST(a_faulty_gradient_rule_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What scripts cannot show of autograd: depth, and gradients switched off. */
#include "check.h"

#include "core/tensor.h"

#include <pthread.h>

enum { CHAIN = 1000000 };

static keel_tensor chain(keel_context *cx, keel_tensor x) {
    keel_tensor y = keel_neg(cx, x);
    for (int i = 1; i < CHAIN; i++) {
        keel_tensor next = keel_neg(cx, y);
        keel_release(cx, y);
        y = next;
    }
    return y;
}

typedef struct chain_job {
    keel_context *cx;
    keel_tensor leaf;
    size_t nodes;
    keel_status status;
} chain_job;

static void *run_chain(void *argument) {
    chain_job *job = argument;
    keel_tensor y = chain(job->cx, job->leaf);
    job->nodes = keel_live(job->cx).nodes;
    job->status = keel_check(KEEL_CALL(job->cx, backward, y));
    keel_release(job->cx, y);
    return NULL;
}

static void a_million_ops_need_no_stack(void **state) {
    keel_context *cx = *state;
    chain_job job = {cx, LEAF(cx, 3)};
    pthread_attr_t small;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&small), 0);
    assert_int_equal(pthread_attr_setstacksize(&small, (size_t)256 * 1024), 0);
    assert_int_equal(pthread_create(&thread, &small, run_chain, &job), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(job.status, KEEL_OK);
    assert_int_equal(job.nodes, CHAIN + 1);
    assert_int_equal(keel_live(cx).nodes, 1);
    assert_elements(cx, keel_get_grad(cx, job.leaf), 1);
}

static void a_leaf_changes_only_while_gradients_are_off(void **state) {
    keel_context *cx = *state;
    keel_tensor w = LEAF(cx, 1, 2);
    keel_tensor before = keel_sum(cx, keel_square(cx, w));
    assert_refused(cx, KEEL_OP(cx, scale_, w, 2), KEEL_ERROR_VALUE, "leaf");
    keel_set_grad_enabled(cx, false);
    assert_ok(KEEL_OP(cx, scale_, w, 2));
    assert_true(KEEL_CALL(cx, stop_gradient, keel_exp(cx, w)).integer);
    keel_set_grad_enabled(cx, true);
    assert_refused(cx, KEEL_CALL(cx, backward, before), KEEL_ERROR_RUNTIME, "in-place");
    assert_ok(KEEL_CALL(cx, backward, keel_sum(cx, keel_square(cx, w))));
    assert_elements(cx, keel_get_grad(cx, w), 4, 8);
}

static void reshaping_in_place_keeps_gradients_true(void **state) {
    keel_context *cx = *state;
    keel_tensor w = LEAF(cx, 1, 2);
    keel_tensor h = KEEL_OP(cx, multiply, w, 3);
    keel_set_grad_enabled(cx, false);
    assert_ok(KEEL_OP(cx, unsqueeze_, h, 0));
    keel_set_grad_enabled(cx, true);
    assert_ok(KEEL_CALL(cx, backward, h, keel_none(), true));
    assert_elements(cx, keel_get_grad(cx, w), 3, 3);

    keel_set_grad_enabled(cx, false);
    assert_ok(KEEL_OP(cx, unsqueeze_, w, 0));
    keel_set_grad_enabled(cx, true);
    assert_refused(cx, KEEL_CALL(cx, backward, h), KEEL_ERROR_RUNTIME, "reshaped");
    assert_ok(KEEL_CALL(cx, backward, w));
    assert_elements(cx, keel_get_grad(cx, w), 1, 1);
}

static void a_view_taken_without_gradients_cannot_carry_one(void **state) {
    keel_context *cx = *state;
    keel_tensor whole = KEEL_OP(cx, zeros, KEEL_LIST(1, 1));
    keel_set_grad_enabled(cx, false);
    keel_tensor row = KEEL_OP(cx, getitem, whole, 0);
    keel_set_grad_enabled(cx, true);
    assert_refused(cx, keel_add_(cx, row, LEAF(cx, 1)), KEEL_ERROR_RUNTIME, "take it again");
    assert_ok(KEEL_OP(cx, add_, row, 2));
    assert_elements(cx, whole, 2);
}

static keel_tensor wrap(keel_context *cx, float *data) {
    storage *bytes = storage_wrap(cx, data, sizeof *data, false);
    keel_tensor x =
        tensor_handle(cx, tensor_view(cx, bytes, &(keel_layout){.dtype = KEEL_FLOAT32}, 0));
    object_release(cx, bytes);
    return x;
}

static void a_write_is_seen_by_another_import_of_the_same_memory(void **state) {
    keel_context *cx = *state;
    static float memory[] = {2, 3};
    keel_tensor product = keel_multiply(cx, LEAF(cx, 1), wrap(cx, &memory[0]));
    assert_ok(keel_zero_(cx, wrap(cx, &memory[1])));
    assert_ok(KEEL_CALL(cx, backward, product, keel_none(), true));
    assert_ok(keel_zero_(cx, wrap(cx, &memory[0])));
    assert_refused(cx, KEEL_CALL(cx, backward, product), KEEL_ERROR_RUNTIME, "in-place");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_million_ops_need_no_stack),
        CONTEXT_TEST(a_leaf_changes_only_while_gradients_are_off),
        CONTEXT_TEST(reshaping_in_place_keeps_gradients_true),
        CONTEXT_TEST(a_view_taken_without_gradients_cannot_carry_one),
        CONTEXT_TEST(a_write_is_seen_by_another_import_of_the_same_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

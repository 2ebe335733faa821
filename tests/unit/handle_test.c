/* Misuse of handles, scopes and values is an error, and limits hold. */
#include "check.h"

static keel_tensor one(keel_context *cx) { return KEEL_OP(cx, ones, KEEL_LIST(1)); }

static void a_released_handle_is_refused(void **state) {
    keel_context *cx = *state;
    keel_tensor x = one(cx);
    keel_tensor other = keel_retain(cx, x).tensor;
    assert_true(keel_same(cx, x, other));
    assert_int_equal(keel_release(cx, x), KEEL_OK);
    assert_ok(one(cx)); /* takes the slot that x had */
    assert_refused(cx, keel_relu(cx, x), KEEL_ERROR_HANDLE, "was released");
    assert_int_equal(keel_release(cx, x), KEEL_ERROR_HANDLE);
    assert_false(keel_same(cx, x, other));
    assert_elements(cx, other, 1);
}

static void foreign_empty_and_forged_handles_are_refused(void **state) {
    keel_context *cx = *state;
    keel_context *second = keel_context_create(NULL);
    keel_tensor theirs = one(second);
    keel_tensor ours = one(cx);
    assert_refused(cx, keel_relu(cx, theirs), KEEL_ERROR_HANDLE, "another context");
    assert_int_equal(keel_release(cx, theirs), KEEL_ERROR_HANDLE);
    keel_context_destroy(second);
    assert_refused(cx, keel_relu(cx, (keel_tensor){0}), KEEL_ERROR_HANDLE, "is empty");
    assert_refused(cx, keel_relu(cx, (keel_tensor){ours.bits | 0xffffff}), KEEL_ERROR_HANDLE,
                   "handle");
    keel_tensor array = KEEL_OP(cx, create_array, "float32");
    assert_refused(cx, keel_relu(cx, array), KEEL_ERROR_TYPE, "a tensor array");
}

static void a_slot_never_repeats_a_handle(void **state) {
    keel_context *cx = *state;
    keel_tensor x = one(cx);
    keel_value first = keel_retain(cx, x);
    keel_release(cx, first);
    for (int round = 0; round < (1 << 20) + 8; round++) {
        keel_value next = keel_retain(cx, x);
        assert_true(next.handle != first.handle && keel_release(cx, next) == KEEL_OK);
    }
}

static void a_failure_is_passed_on_with_its_message(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, ones, KEEL_LIST(2, 3));
    keel_tensor y = keel_relu(cx, keel_add(cx, keel_matmul(cx, x, x), x));
    assert_refused(cx, y, KEEL_ERROR_VALUE, "matmul: cannot multiply shapes [2, 3] and [2, 3]");
    assert_refused(cx, KEEL_OP(cx, concat, KEEL_LIST(x, y)), KEEL_ERROR_VALUE, "matmul: cannot");
    assert_int_equal(keel_release(cx, y), KEEL_OK);
}

static void a_scope_releases_all_but_what_is_kept(void **state) {
    keel_context *cx = *state;
    keel_scope outer = keel_scope_open(cx);
    keel_tensor kept = one(cx);
    keel_tensor temporary = one(cx);
    assert_int_equal(keel_keep(cx, kept), KEEL_OK);
    keel_scope inner = keel_scope_open(cx);
    keel_tensor sum = keel_scope_return(cx, outer, keel_add(cx, kept, temporary)).tensor;
    assert_int_equal(keel_live(cx).tensors, 2);
    assert_elements(cx, sum, 2);
    assert_int_equal(keel_release(cx, temporary), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_scope_close(cx, inner), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_scope_close(cx, outer), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_scope_close(cx, (keel_scope){sum.bits}), KEEL_ERROR_TYPE);
    assert_int_equal(keel_release(cx, kept), KEEL_OK);
}

static void a_container_owns_its_items(void **state) {
    keel_context *cx = *state;
    keel_value list = keel_retain(cx, KEEL_LIST(one(cx), "text", KEEL_TUPLE(1, 2.5)));
    assert_string_equal(list.items[1].text, "text");
    assert_int_equal(keel_release(cx, list.items[0]), KEEL_ERROR_HANDLE);
    keel_value inner = keel_retain(cx, list.items[2]);
    assert_int_equal(keel_release(cx, list), KEEL_OK);
    assert_true(inner.items[1].real == 2.5);
    assert_refused(cx, KEEL_OP(cx, concat, list), KEEL_ERROR_HANDLE, "was released");
}

static void values_have_limits(void **state) {
    keel_context *cx = *state;
    keel_value cycle = keel_blank(KEEL_KIND_LIST, 1);
    cycle.items = &cycle;
    assert_refused(cx, keel_retain(cx, cycle), KEEL_ERROR_VALUE, "nested");
    keel_value shared = keel_int(1);
    for (int doubling = 0; doubling < 25; doubling++) {
        shared = keel_retain(cx, KEEL_LIST(shared, shared));
    }
    assert_ok(shared);
    assert_refused(cx, keel_retain(cx, KEEL_LIST(shared, shared)), KEEL_ERROR_VALUE, "entries");
    assert_refused(cx, keel_retain(cx, keel_items(KEEL_KIND_LIST, &shared, SIZE_MAX)),
                   KEEL_ERROR_VALUE, "entries");
    assert_refused(cx, keel_retain(cx, keel_text("", SIZE_MAX)), KEEL_ERROR_MEMORY, "budget");
    assert_null(keel_scratch(cx, SIZE_MAX, 2));
}

static void malformed_values_are_refused(void **state) {
    keel_context *cx = *state;
    keel_value text = keel_retain(cx, keel_string("text"));
    const keel_value malformed[] = {
        KEEL_DICT("key"),
        keel_items(KEEL_KIND_SLICE, &text, 1),
        keel_type(99),
        keel_text(NULL, 3),
        {KEEL_KIND_BOOL, .integer = 2},
        {KEEL_KIND_INT, .handle = text.handle},
        {(keel_kind)99},
    };
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        assert_refused(cx, keel_retain(cx, malformed[i]), KEEL_ERROR_TYPE, "malformed");
    }
}

static void a_part_of_a_value_is_retained_as_a_copy(void **state) {
    keel_context *cx = *state;
    keel_value whole = keel_retain(cx, KEEL_LIST(1, 2, 3));
    keel_value head = whole;
    keel_value tail = whole;
    head.count = tail.count = 2;
    tail.items++;
    head = keel_retain(cx, head);
    tail = keel_retain(cx, tail);
    assert_int_equal(keel_release(cx, whole), KEEL_OK);
    assert_string_equal(keel_repr(cx, KEEL_LIST(head, tail)).text, "[[1, 2], [2, 3]]");
}

static void *allocate_a_few(void *left, size_t size) {
    return (*(int *)left)-- > 0 ? test_malloc(size) : NULL;
}

static void release_one(void *left, void *memory, size_t size) {
    (void)left;
    (void)size;
    test_free(memory);
}

static void a_context_is_whole_or_missing(void **state) {
    (void)state;
    assert_null(keel_context_create(&(keel_config){.allocator = {allocate_a_few}}));
    for (int allowed = 0; allowed <= 2; allowed++) {
        int left = allowed;
        keel_context *cx = keel_context_create(&(keel_config){
            .allocator = {allocate_a_few, release_one, &left}, .memory_budget = SIZE_MAX});
        assert_int_equal(cx != NULL, allowed == 2);
        assert_true(cx == NULL || keel_memory_budget(cx) == PTRDIFF_MAX);
        keel_context_destroy(cx);
    }
}

static void the_budget_is_enforced(void **state) {
    keel_context *cx = *state;
    size_t before = keel_live(cx).bytes;
    keel_set_memory_budget(cx, before + 4096);
    assert_refused(cx, KEEL_OP(cx, ones, KEEL_LIST(1024)), KEEL_ERROR_MEMORY, "budget");
    assert_int_equal(keel_live(cx).bytes, before);
    assert_ok(KEEL_OP(cx, ones, KEEL_LIST(512)));
    assert_true(keel_live(cx).peak_bytes <= keel_memory_budget(cx));
    keel_set_memory_budget(cx, 0);
    assert_refused(cx, KEEL_OP(cx, ones, KEEL_LIST(INT64_C(1) << 50)), KEEL_ERROR_MEMORY, "budget");
    assert_refused(cx, KEEL_OP(cx, ones, KEEL_LIST(0, INT64_MAX, 2)), KEEL_ERROR_VALUE,
                   "too large");
}

static void data_goes_in_and_out_by_exact_size(void **state) {
    keel_context *cx = *state;
    const int64_t shape[] = {3};
    const uint8_t bytes[] = {0, 1, 7};
    keel_tensor x = keel_from_data(cx, KEEL_BOOL, 1, shape, bytes, sizeof bytes);
    uint8_t back[3];
    assert_int_equal(keel_read(cx, x, KEEL_BOOL, back, sizeof back), KEEL_OK);
    assert_int_equal(keel_read(cx, x, KEEL_BOOL, NULL, 3), KEEL_ERROR_VALUE);
    assert_refused(cx, keel_from_data(cx, KEEL_BOOL, 1, NULL, bytes, 3), KEEL_ERROR_VALUE, "NULL");
    assert_memory_equal(back, "\0\1\1", 3);
    assert_int_equal(keel_read(cx, x, KEEL_INT16, back, sizeof back), KEEL_ERROR_VALUE);
    assert_refused(cx, keel_from_data(cx, KEEL_INT16, 1, shape, bytes, 3), KEEL_ERROR_VALUE,
                   "6 bytes");
    assert_refused(cx, keel_from_data(cx, KEEL_BOOL, 17, shape, bytes, 3), KEEL_ERROR_VALUE,
                   "rank");
    assert_refused(cx, keel_from_data(cx, (keel_dtype)99, 1, shape, bytes, 3), KEEL_ERROR_TYPE,
                   "dtype");
    keel_tensor empty = keel_from_data(cx, KEEL_COMPLEX64, 1, (int64_t[]){0}, NULL, 0);
    assert_int_equal(keel_read(cx, empty, KEEL_COMPLEX64, NULL, 0), KEEL_OK);
    assert_int_equal(keel_read(cx, empty, KEEL_FLOAT32, NULL, 0), KEEL_ERROR_TYPE);
    assert_int_equal(keel_read(cx, (keel_tensor){0}, KEEL_BOOL, back, 3), KEEL_ERROR_HANDLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_released_handle_is_refused),
        CONTEXT_TEST(foreign_empty_and_forged_handles_are_refused),
        CONTEXT_TEST(a_slot_never_repeats_a_handle),
        CONTEXT_TEST(a_failure_is_passed_on_with_its_message),
        CONTEXT_TEST(a_scope_releases_all_but_what_is_kept),
        CONTEXT_TEST(a_container_owns_its_items),
        CONTEXT_TEST(values_have_limits),
        CONTEXT_TEST(malformed_values_are_refused),
        CONTEXT_TEST(a_part_of_a_value_is_retained_as_a_copy),
        cmocka_unit_test(a_context_is_whole_or_missing),
        CONTEXT_TEST(the_budget_is_enforced),
        CONTEXT_TEST(data_goes_in_and_out_by_exact_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

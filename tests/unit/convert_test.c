/* Conversion with known values. fuzz_convert covers layouts and lifetimes at large. */
#include "support.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef struct fixture {
    fuzz_memory memory;
    keel_context *cx;
    keel_scope scope;
} fixture;

static int start(void **state) {
    fixture *f = *state = test_calloc(1, sizeof *f);
    f->cx = fuzz_context(&f->memory, 0);
    f->scope = keel_scope_open(f->cx);
    return 0;
}

static int finish(void **state) {
    fixture *f = *state;
    keel_scope_close(f->cx, f->scope);
    fuzz_finish(f->cx, &f->memory);
    test_free(f);
    return 0;
}

static keel_context *context(void **state) { return ((fixture *)*state)->cx; }

static void expect_result(keel_context *cx, keel_value got, keel_value expected) {
    assert_int_equal(keel_check(got), KEEL_OK);
    const char *difference = fuzz_difference(cx, got, expected, FUZZ_SAME_BITS);
    assert_string_equal(difference != NULL ? difference : "", "");
}

static void expect_tensor(keel_context *cx, keel_tensor x, keel_dtype dtype, keel_value values) {
    keel_layout layout;
    assert_int_equal(keel_describe(cx, x, &layout), KEEL_OK);
    assert_int_equal(layout.dtype, dtype);
    expect_result(cx, KEEL_CALL(cx, tolist, x), values);
}

static void count_release(void *count) { ++*(int *)count; }

static void lists_take_paddles_dtypes(void **state) {
    keel_context *cx = context(state);
    keel_value yes = keel_bool(true);
    keel_value empty = keel_items(KEEL_KIND_LIST, NULL, 0);
    keel_tensor half = KEEL_OP(cx, to_tensor, 1, "float16");
    keel_tensor byte = KEEL_OP(cx, to_tensor, 200, "uint8");
    keel_tensor small = KEEL_OP(cx, to_tensor, -1, "int8");
    const struct {
        keel_value data;
        keel_dtype dtype;
        keel_value values;
    } cases[] = {
        {keel_float(0.5), KEEL_FLOAT32, keel_float(0.5)},
        {KEEL_LIST(yes), KEEL_BOOL, KEEL_LIST(yes)},
        {KEEL_TUPLE(yes, 2), KEEL_INT64, KEEL_LIST(1, 2)},
        {KEEL_LIST(1, 2.5), KEEL_FLOAT32, KEEL_LIST(1.0, 2.5)},
        {KEEL_LIST(empty, empty), KEEL_FLOAT32, KEEL_LIST(empty, empty)},
        {keel_ints((int64_t[]){3, 4}, 2), KEEL_INT64, KEEL_LIST(3, 4)},
        {KEEL_LIST(half, small), KEEL_FLOAT16, KEEL_LIST(1.0, -1.0)},
        {KEEL_LIST(half, 2), KEEL_FLOAT64, KEEL_LIST(1.0, 2.0)},
        {KEEL_LIST(byte, small), KEEL_INT16, KEEL_LIST(200, -1)},
        {KEEL_LIST(KEEL_LIST(half)), KEEL_FLOAT32, KEEL_LIST(KEEL_LIST(1.0))},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        expect_tensor(cx, KEEL_OP(cx, to_tensor, cases[i].data), cases[i].dtype, cases[i].values);
    }
}

static void bad_lists_are_refused(void **state) {
    keel_context *cx = context(state);
    keel_tensor pair = KEEL_OP(cx, to_tensor, KEEL_LIST(1, 2));
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, KEEL_LIST(pair, 3))), KEEL_ERROR_VALUE);
    assert_non_null(strstr(keel_error(cx), "ragged"));
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, KEEL_LIST(3, pair))), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, KEEL_LIST(1, "2"))), KEEL_ERROR_TYPE);
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, 128, "int8")), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, NAN, "int32")), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_OP(cx, to_tensor, 1, "complex64")), KEEL_ERROR_TYPE);
}

static void single_elements(void **state) {
    keel_context *cx = context(state);
    keel_tensor x =
        KEEL_OP(cx, T, KEEL_OP(cx, to_tensor, KEEL_LIST(KEEL_LIST(1, 2), KEEL_LIST(3, 4))));
    expect_result(cx, KEEL_CALL(cx, item, x, 1), keel_int(3));
    expect_result(cx, KEEL_CALL(cx, item, x, KEEL_LIST(1, 0)), keel_int(2));
    assert_int_equal(keel_check(KEEL_CALL(cx, item, x)), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_CALL(cx, item, x, 4)), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_CALL(cx, item, x, -1)), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_CALL(cx, item, x, KEEL_LIST(0, 2))), KEEL_ERROR_VALUE);
    assert_int_equal(keel_check(KEEL_CALL(cx, item, x, KEEL_LIST(0, 0, 0))), KEEL_ERROR_VALUE);

    keel_tensor real = KEEL_OP(cx, to_tensor, KEEL_LIST(-2.75));
    expect_result(cx, KEEL_CALL(cx, to_int, real), keel_int(-2));
    expect_result(cx, KEEL_CALL(cx, to_float, real), keel_float(-2.75));
    expect_result(cx, KEEL_CALL(cx, to_bool, real), keel_bool(true));
    assert_int_equal(keel_check(KEEL_CALL(cx, to_index, real)), KEEL_ERROR_TYPE);
}

static void a_reversed_buffer_is_shared_until_its_last_user_goes(void **state) {
    keel_context *cx = context(state);
    int16_t numbers[] = {1, 2, 3};
    int releases = 0;
    keel_buffer buffer = {&numbers[2], KEEL_INT16, 2, (int64_t[]){2, 2}, (int64_t[]){0, -4}};
    keel_tensor x =
        keel_import_buffer(cx, &buffer, KEEL_COPY_NEVER, &(keel_owner){count_release, &releases});
    numbers[0] = 9;
    expect_tensor(cx, x, KEEL_INT16, KEEL_LIST(KEEL_LIST(3, 9), KEEL_LIST(3, 9)));

    keel_dlpack managed;
    assert_int_equal(keel_export_dlpack(cx, x, false, &managed), KEEL_OK);
    keel_release(cx, x);
    assert_int_equal(releases, 0);
    assert_ptr_equal(managed.versioned->tensor.data, &numbers[2]);
    assert_int_equal(managed.versioned->tensor.strides[1], -2);
    keel_delete_dlpack(managed);
    assert_int_equal(releases, 1);
}

static void swapped_and_misaligned_bytes_are_copied(void **state) {
    keel_context *cx = context(state);
    _Alignas(4) uint8_t bytes[] = {0, 0x3f, 0xc0, 0, 0, 0xc0, 0, 0, 0};
    int releases = 0;
    keel_owner owner = {count_release, &releases};
    keel_buffer buffer = {bytes + 1, KEEL_FLOAT32, 1, (int64_t[]){2},
                          .swapped = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__};
    assert_int_equal(keel_check(keel_import_buffer(cx, &buffer, KEEL_COPY_NEVER, &owner)),
                     KEEL_ERROR_VALUE);
    assert_int_equal(releases, 0);
    keel_tensor x = keel_import_buffer(cx, &buffer, KEEL_COPY_IF_NEEDED, &owner);
    assert_int_equal(releases, 1);
    expect_tensor(cx, x, KEEL_FLOAT32, KEEL_LIST(1.5, -2.0));
}

/* 2^48 positions on 113 bytes: checking each would never end. */
static void overlapping_bools_are_refused_quickly(void **state) {
    keel_context *cx = context(state);
    uint8_t truths[(7 * KEEL_MAX_RANK) + 1] = {0};
    int64_t shape[KEEL_MAX_RANK];
    int64_t strides[KEEL_MAX_RANK];
    for (int axis = 0; axis < KEEL_MAX_RANK; axis++) {
        shape[axis] = 8;
        strides[axis] = 1;
    }
    keel_buffer buffer = {truths, KEEL_BOOL, KEEL_MAX_RANK, shape, strides};
    assert_int_equal(keel_check(keel_import_buffer(cx, &buffer, KEEL_COPY_IF_NEEDED, NULL)),
                     KEEL_ERROR_MEMORY);
}

static void a_capsule_is_consumed_once_and_only_by_success(void **state) {
    keel_context *cx = context(state);
    keel_tensor x = KEEL_OP(cx, to_tensor, KEEL_LIST(7.0, 8.0));
    keel_value capsule = KEEL_CALL(cx, to_dlpack, x);
    keel_release(cx, KEEL_CALL(cx, to_dlpack, x));
    keel_release(cx, x);
    keel_tensor back = {0};
    size_t nth = 0;
    do {
        fuzz_fail_allocation(&((fixture *)*state)->memory, ++nth, true);
        back = KEEL_OP(cx, from_dlpack, capsule);
    } while (fuzz_restore_allocation(&((fixture *)*state)->memory));
    assert_true(nth > 1);
    expect_tensor(cx, back, KEEL_FLOAT32, KEEL_LIST(7.0, 8.0));
    assert_int_equal(keel_check(KEEL_OP(cx, from_dlpack, capsule)), KEEL_ERROR_VALUE);
}

static void buffers_that_cannot_exist_are_refused(void **state) {
    keel_context *cx = context(state);
    char byte = 0;
    const int64_t shape[] = {2, 2};
    const keel_buffer buffers[] = {
        {&byte, KEEL_INT8, 2, NULL},
        {&byte, KEEL_INT8, 2, shape, (int64_t[]){INT64_MAX, -INT64_MAX}},
        {&byte, KEEL_INT8, 1, shape, (int64_t[]){INT64_MAX}},
        {&byte, KEEL_INT8, 1, shape, (int64_t[]){-(intptr_t)&byte}},
    };
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        keel_tensor x = keel_import_buffer(cx, &buffers[i], KEEL_COPY_NEVER, NULL);
        assert_int_equal(keel_check(x), KEEL_ERROR_VALUE);
    }
    assert_int_equal(keel_check(keel_import_buffer(cx, NULL, KEEL_COPY_NEVER, NULL)),
                     KEEL_ERROR_VALUE);
}

static void shared_bools_need_no_budget(void **state) {
    keel_context *cx = context(state);
    static bool flags[FUZZ_BUDGET + 1];
    keel_buffer buffer = {flags, KEEL_BOOL, 1, (int64_t[]){sizeof flags}};
    assert_int_equal(keel_check(keel_import_buffer(cx, &buffer, KEEL_COPY_NEVER, NULL)), KEEL_OK);
}

static void owners_and_deleters_are_optional(void **state) {
    keel_context *cx = context(state);
    float number = 7;
    keel_dl_tensor view = {&number, KEEL_DL_CPU, .code = 2, .bits = 32, .lanes = 1};
    keel_dl_legacy legacy = {view};
    keel_dl_versioned versioned = {KEEL_DL_MAJOR, .tensor = view};
    const keel_tensor imports[] = {
        keel_import_dlpack(cx, (keel_dlpack){.legacy = &legacy}, KEEL_COPY_ALWAYS, NULL),
        keel_import_dlpack(cx, (keel_dlpack){&versioned}, KEEL_COPY_ALWAYS, NULL),
        keel_import_buffer(cx, &(keel_buffer){&number, KEEL_FLOAT32}, KEEL_COPY_ALWAYS,
                           &(keel_owner){0}),
    };
    for (size_t i = 0; i < sizeof imports / sizeof *imports; i++) {
        expect_tensor(cx, imports[i], KEEL_FLOAT32, keel_float(7));
    }
}

static void a_dlpack_tensor_has_one_form_and_one_lane(void **state) {
    keel_context *cx = context(state);
    float numbers[2] = {0};
    keel_dl_legacy wide = {{numbers, KEEL_DL_CPU, .code = 2, .bits = 32, .lanes = 2}};
    keel_dlpack managed = {0};
    assert_int_equal(keel_export_dlpack(cx, (keel_tensor){0}, false, &managed), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_check(keel_import_dlpack(cx, managed, KEEL_COPY_ALWAYS, NULL)),
                     KEEL_ERROR_VALUE);
    managed.legacy = &wide;
    assert_int_equal(keel_check(keel_import_dlpack(cx, managed, KEEL_COPY_ALWAYS, NULL)),
                     KEEL_ERROR_TYPE);
}

/* The sizes and offsets that the specification's structures have on a 64-bit machine. */
_Static_assert(sizeof(keel_dl_tensor) == 48 && offsetof(keel_dl_tensor, code) == 20, "DLTensor");
_Static_assert(sizeof(keel_dl_legacy) == 64, "DLManagedTensor");
_Static_assert(offsetof(keel_dl_versioned, tensor) == 32, "DLManagedTensorVersioned");

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(lists_take_paddles_dtypes),
        TEST(bad_lists_are_refused),
        TEST(single_elements),
        TEST(a_reversed_buffer_is_shared_until_its_last_user_goes),
        TEST(swapped_and_misaligned_bytes_are_copied),
        TEST(overlapping_bools_are_refused_quickly),
        TEST(a_capsule_is_consumed_once_and_only_by_success),
        TEST(buffers_that_cannot_exist_are_refused),
        TEST(shared_bools_need_no_budget),
        TEST(owners_and_deleters_are_optional),
        TEST(a_dlpack_tensor_has_one_form_and_one_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

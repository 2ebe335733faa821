/* The C interface to checkpoints, and every format under damage and injected failures. */
#include "check.h"

#include "checkpoint_files.h"
#include "support.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

/* A context whose allocations and files can fail. */
typedef struct bench {
    keel_context *cx;
    fuzz_memory memory;
    memory_files *files;
    keel_scope scope;
    const char *path; /* of the seed, if there is one */
    const char *seed;
} bench;

static void bench_start(bench *b) {
    *b = (bench){0};
    b->cx = fuzz_context(&b->memory, 0);
    b->files = memory_files_create();
    keel_set_io(b->cx, memory_files_io(b->files));
    b->scope = keel_scope_open(b->cx);
}

static void bench_stop(bench *b) {
    assert_int_equal(keel_scope_close(b->cx, b->scope), KEEL_OK);
    fuzz_finish(b->cx, &b->memory);
    memory_files_destroy(b->files);
}

static void put_seed(bench *b, const char *seed) {
    uint8_t data[8192];
    int file = open(seed, O_RDONLY);
    size_t size = file >= 0 ? (size_t)read(file, data, sizeof data) : 0;
    assert_int_equal(close(file), 0);
    assert_in_range(size, 1, sizeof data - 1);
    b->seed = strrchr(seed, '/') + 1;
    b->path = checkpoint_files_put(b->files, data, size);
}

#define SEEDS KEEL_SOURCE_DIR "/corpus/checkpoint/seed-"

static void for_each_seed(void (*test)(bench *b)) {
    glob_t seeds;
    assert_int_equal(glob(SEEDS "*", 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        bench b;
        bench_start(&b);
        put_seed(&b, seeds.gl_pathv[i]);
        test(&b);
        bench_stop(&b);
    }
    globfree(&seeds);
}

static void assert_same(keel_context *cx, keel_value a, keel_value b) {
    assert_ok(a);
    assert_ok(b);
    const char *difference = fuzz_difference(cx, a, b, FUZZ_SAME_BITS);
    assert_string_equal(difference != NULL ? difference : "", "");
}

static void check_counts_up(bench *b) {
    keel_value checkpoint = keel_checkpoint_open(b->cx, b->path);
    keel_checkpoint_info info;
    assert_int_equal(keel_checkpoint_describe(b->cx, checkpoint, &info), KEEL_OK);
    assert_int_equal(keel_checkpoint_verify(b->cx, checkpoint), KEEL_OK);
    assert_true(info.tensors > 0);
    for (size_t i = 0; i < info.tensors; i++) {
        keel_entry entry;
        keel_layout layout;
        assert_int_equal(keel_checkpoint_entry(b->cx, checkpoint, i, &entry), KEEL_OK);
        keel_tensor x = keel_checkpoint_read(b->cx, checkpoint, i);
        assert_int_equal(keel_describe(b->cx, x, &layout), KEEL_OK);
        bool counts = strcmp(entry.name, "long") != 0 && strcmp(entry.name, "input.rows") != 0;
        for (int64_t j = 0; counts && j < entry.count; j++) {
            if (keel_dtype_in(entry.dtype, KEEL_COMPUTABLE)) {
                assert_true(fuzz_real(&layout, j) == (double)j);
            } else if (entry.dtype == KEEL_COMPLEX64) {
                assert_true(*(const float *)fuzz_element(&layout, j) == (float)j);
            }
        }
    }
}

static void seeds_hold_what_was_written(void **state) {
    (void)state;
    for_each_seed(check_counts_up);
}

/* Records back to back have no count, so a cut between two of them leaves a valid stream. */
static void check_cuts_of(bench *b, const char *path) {
    size_t size = 0;
    const uint8_t *stored = memory_files_get(b->files, path, &size);
    if (stored == NULL) {
        return;
    }
    uint8_t *whole = memcpy(fuzz_allocate(size, 1), stored, size);
    size_t accepted = 0;
    for (size_t cut = 0; cut < size; cut++) {
        assert_true(memory_files_put(b->files, path, whole, cut));
        keel_value loaded = KEEL_CALL(b->cx, load, b->path);
        accepted += keel_check(loaded) == KEEL_OK;
        assert_true(keel_check(loaded) == KEEL_OK || keel_check(loaded) == KEEL_ERROR_VALUE);
        keel_release(b->cx, loaded);
        assert_int_equal(keel_live(b->cx).others + keel_live(b->cx).storages, 0);
    }
    assert_int_equal(accepted, strcmp(b->seed, "seed-stream-combined") == 0 ? 2 : 0);
    assert_true(memory_files_put(b->files, path, whole, size));
    free(whole);
}

static void check_cuts(bench *b) {
    static const char *const paths[] = {
        "input",   "model/m.pdiparams",     "model/__params__",
        "model/w", "model/two.safetensors", "model/model.safetensors.index.json",
    };
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        check_cuts_of(b, paths[i]);
    }
}

static void a_file_cut_at_any_byte_is_refused(void **state) {
    (void)state;
    for_each_seed(check_cuts);
}

/* What was read before the cut may still be served, but nothing else. */
static void check_shrinking(bench *b) {
    size_t size = 0;
    const uint8_t *stored = memory_files_get(b->files, "input", &size);
    if (stored == NULL) {
        return;
    }
    uint8_t *whole = memcpy(fuzz_allocate(size, 1), stored, size);
    keel_value expected = KEEL_CALL(b->cx, load, b->path);
    for (size_t cut = 0; cut < size; cut += 7) {
        keel_scope scope = keel_scope_open(b->cx);
        assert_true(memory_files_put(b->files, "input", whole, size));
        keel_value checkpoint = keel_checkpoint_open(b->cx, b->path);
        assert_true(memory_files_put(b->files, "input", whole, cut));
        keel_value loaded = keel_checkpoint_load(b->cx, checkpoint);
        if (keel_check(loaded) == KEEL_OK) {
            assert_false(cut == 0 && strcmp(b->seed, "seed-pickle-2-long") == 0);
            assert_same(b->cx, loaded, expected);
        } else {
            assert_refused(b->cx, loaded, KEEL_ERROR_VALUE, "shrank");
        }
        keel_scope_close(b->cx, scope);
    }
    free(whole);
}

static void a_file_that_shrinks_is_refused(void **state) {
    (void)state;
    for_each_seed(check_shrinking);
}

typedef keel_status (*action)(bench *b, const void *argument);

/* Fails each allocation and each I/O call of an action that otherwise succeeds, once and for good.
 */
static void sweep(bench *b, action act, const void *argument) {
    for (int mode = 0; mode < 4; mode++) {
        bool of_io = mode >= 2;
        bool failed = true;
        for (size_t nth = 1; failed; nth++) {
            assert_true(memory_files_put(b->files, "old", "the old bytes", 13));
            uint64_t before = memory_files_digest(b->files);
            keel_census live = keel_live(b->cx);
            keel_scope scope = keel_scope_open(b->cx);
            fuzz_fail_allocation(&b->memory, of_io ? 0 : nth, mode % 2 == 1);
            memory_files_fail(b->files, of_io ? nth : 0, mode % 2 == 1);
            keel_status status = act(b, argument);
            failed = fuzz_restore_allocation(&b->memory) || memory_files_failed(b->files);
            memory_files_fail(b->files, 0, false);
            keel_scope_close(b->cx, scope);

            keel_status expected = !failed ? KEEL_OK : of_io ? KEEL_ERROR_IO : KEEL_ERROR_MEMORY;
            if (status != expected || (failed && memory_files_digest(b->files) != before)) {
                fail_msg("%s, mode %d, call %zu: status %d, %s", b->seed, mode, nth, status,
                         keel_error(b->cx));
            }
            assert_true(nth > 1 || failed);
            assert_int_equal(keel_live(b->cx).handles, live.handles);
            assert_int_equal(keel_live(b->cx).others, live.others);
            assert_int_equal(keel_live(b->cx).storages, live.storages);
        }
    }
}

static keel_status read_everything(bench *b, const void *unused) {
    (void)unused;
    keel_value checkpoint = keel_checkpoint_open(b->cx, b->path);
    keel_status status = keel_check(keel_checkpoint_load(b->cx, checkpoint));
    status = status == KEEL_OK ? keel_checkpoint_verify(b->cx, checkpoint) : status;
    return status == KEEL_OK ? keel_check(keel_checkpoint_values(b->cx, checkpoint)) : status;
}

static void sweep_reading(bench *b) { sweep(b, read_everything, NULL); }

static void reading_survives_every_failure(void **state) {
    (void)state;
    for_each_seed(sweep_reading);
}

static keel_status convert(bench *b, const void *options) {
    return keel_checkpoint_save(b->cx, keel_checkpoint_open(b->cx, b->path), "old", options);
}

static void converting_survives_every_failure(void **state) {
    (void)state;
    static const char *const sources[] = {SEEDS "npy-3-fortran", SEEDS "stream-lod",
                                          SEEDS "torch-state-deflated", SEEDS "pickle-split"};
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        for (keel_format format = KEEL_FORMAT_PICKLE; format <= KEEL_FORMAT_NPZ; format++) {
            bench b;
            bench_start(&b);
            put_seed(&b, sources[i]);
            sweep(&b, convert, &(keel_save_options){format, .overwrite = true, .lossy = true});
            bench_stop(&b);
        }
    }
}

static keel_tensor grid(keel_context *cx) {
    keel_tensor flat = KEEL_OP(cx, arange, 0, 120, 1, "float32");
    return KEEL_OP(cx, transpose, KEEL_OP(cx, reshape, flat, KEEL_LIST(2, 3, 20)),
                   KEEL_LIST(2, 0, 1));
}

static keel_status save_value(bench *b, const void *value) {
    return keel_check(KEEL_CALL(b->cx, save, *(const keel_value *)value, "old", 2));
}

static keel_status save_narrowed(bench *b, const void *value) {
    return keel_check(
        KEEL_CALL(b->cx, save_combine, *(const keel_value *)value, "old", true, true));
}

static void saving_survives_every_failure(void **state) {
    (void)state;
    bench b;
    bench_start(&b);
    b.seed = "a value";
    keel_value nested = KEEL_DICT("w", grid(b.cx), "rest", KEEL_TUPLE(1, 0.5, "text"));
    keel_value flat = KEEL_LIST(grid(b.cx), grid(b.cx));
    sweep(&b, save_value, &nested);
    sweep(&b, save_narrowed, &flat);

    uint64_t before = memory_files_digest(b.files);
    keel_status status = KEEL_ERROR_IO;
    for (size_t nth = 1; status != KEEL_OK; nth++) {
        memory_files_fail(b.files, nth, true);
        status = keel_check(KEEL_CALL(b.cx, save, nested, "new/folders/m.safetensors"));
        assert_int_equal(memory_files_digest(b.files) == before, status != KEEL_OK);
    }
    bench_stop(&b);
}

static void values_come_back_as_they_were_saved(void **state) {
    keel_context *cx = *state;
    keel_value bytes = {KEEL_KIND_BYTES, 3, .text = "\0\x80\xff"};
    keel_value leaves = KEEL_LIST(keel_none(), keel_bool(true), INT64_MIN, 300, -0.0, 1e300,
                                  __builtin_nan(""), "é\"\\\n", bytes);
    keel_value value =
        KEEL_DICT("model", KEEL_DICT("w", grid(cx), 3, KEEL_TUPLE("name", grid(cx))),
                  KEEL_TUPLE(1, "key"), leaves, "empty", keel_items(KEEL_KIND_DICT, NULL, 0));
    for (int protocol = 2; protocol <= 4; protocol++) {
        assert_ok(KEEL_CALL(cx, save, value, "made/m.pdparams", protocol));
        assert_same(cx, KEEL_CALL(cx, load, "made/m.pdparams"), value);
    }
    assert_ok(KEEL_CALL(cx, save, value, "m.SafeTensors"));
    assert_same(cx, KEEL_CALL(cx, load, "m.SafeTensors"), value);

    assert_refused(cx, KEEL_CALL(cx, save, value, "m.npz"), KEEL_ERROR_VALUE,
                   "the value 'model.3.0'");
    assert_refused(cx, KEEL_CALL(cx, save, value, "m", 5), KEEL_ERROR_VALUE, "protocol");
    assert_refused(cx, KEEL_CALL(cx, save, value, "m", 4, true), KEEL_ERROR_TYPE, "takes a tensor");
    assert_refused(cx, KEEL_CALL(cx, save, keel_type(KEEL_INT8), "m"), KEEL_ERROR_TYPE, "a dtype");
    assert_refused(cx, KEEL_CALL(cx, save, "\xc0\x80", "m"), KEEL_ERROR_VALUE, "UTF-8");
    assert_refused(cx, KEEL_CALL(cx, save, KEEL_DICT(1, 2, 1.0, 3), "m"), KEEL_ERROR_VALUE,
                   "twice");
    assert_refused(cx, KEEL_CALL(cx, save, 1, "made"), KEEL_ERROR_IO, "Is a directory");
    assert_refused(cx, KEEL_CALL(cx, load, "m"), KEEL_ERROR_IO, "No such file");
}

static void stream_ops_keep_lod_and_cast(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, to_tensor, KEEL_LIST(1, 2, 2049));
    assert_ok(KEEL_CALL(cx, set_lod, x, KEEL_LIST(KEEL_LIST(0, 1, 3))));
    assert_ok(KEEL_CALL(cx, save_stream, x, "x"));
    assert_refused(cx, KEEL_CALL(cx, save_stream, x, "x", false), KEEL_ERROR_IO, "exists");
    assert_refused(cx, KEEL_CALL(cx, save, x, "x"), KEEL_ERROR_VALUE, "the LoD");
    keel_tensor narrow = KEEL_OP(cx, load_stream, "x", true);
    assert_elements(cx, narrow, 1, 2, 2048);
    assert_same(cx, KEEL_CALL(cx, lod, narrow), KEEL_CALL(cx, lod, x));
    assert_same(cx, KEEL_CALL(cx, load, "x"), KEEL_VALUE(x));

    assert_ok(
        KEEL_CALL(cx, save_combine, KEEL_DICT("w_2", grid(cx), "w_10", x), "both", true, true));
    keel_value both = KEEL_CALL(cx, load_combine, "both");
    assert_int_equal(both.count, 2);
    assert_same(cx, both.items[0], KEEL_VALUE(narrow));
    assert_refused(cx, KEEL_CALL(cx, load_stream, "both"), KEEL_ERROR_VALUE, "bytes follow");
    assert_refused(cx, KEEL_CALL(cx, save_combine, KEEL_LIST(x, 1), "m"), KEEL_ERROR_TYPE,
                   "tensors");

    keel_value rows =
        KEEL_DICT("rows", KEEL_OP(cx, to_tensor, KEEL_LIST(9, 4)), "height", 10, "value", grid(cx));
    assert_ok(KEEL_CALL(cx, save_stream, rows, "rows"));
    assert_same(cx, KEEL_CALL(cx, load, "rows"), rows);
    assert_refused(cx, KEEL_CALL(cx, save_stream, rows, "rows", true, true), KEEL_ERROR_TYPE,
                   "dense");
}

static void views_share_their_storage_again(void **state) {
    (void)state;
    bench b;
    bench_start(&b);
    put_seed(&b, SEEDS "torch-views");
    keel_value views = KEEL_CALL(b.cx, load, b.path);
    assert_true(keel_is(views.items[2], "row"));
    assert_ok(KEEL_CALL(b.cx, add_, views.items[3], 10));
    assert_elements(b.cx, views.items[1].tensor, 10, 11, 12, 3, 4, 5);
    bench_stop(&b);
}

static bool stop_at_once(void *calls, uint64_t done, uint64_t total) {
    assert_in_range(done, 1, total);
    ++*(int *)calls;
    return false;
}

static void misuse_is_an_error(void **state) {
    keel_context *cx = *state;
    keel_entry entry;
    int calls = 0;
    keel_save_options options = {KEEL_FORMAT_NPY, .progress = stop_at_once, .user = &calls};
    keel_value file = keel_checkpoint_open(cx, SEEDS "npy-1");
    assert_int_equal(keel_checkpoint_entry(cx, file, 1, &entry), KEEL_ERROR_INDEX);
    assert_refused(cx, keel_checkpoint_read(cx, file, 1), KEEL_ERROR_INDEX, "no tensor 1");
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &options), KEEL_ERROR_RUNTIME);
    assert_int_equal(calls, 1);
    assert_refused(cx, keel_checkpoint_open(cx, "out"), KEEL_ERROR_IO, "No such file");
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &(keel_save_options){0}),
                     KEEL_ERROR_VALUE);
    options = (keel_save_options){KEEL_FORMAT_NPY, .cast = true, .dtype = KEEL_INT8};
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &options), KEEL_ERROR_TYPE);
    options = (keel_save_options){KEEL_FORMAT_PICKLE, .protocol = 1};
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &options), KEEL_ERROR_VALUE);
    options.protocol = 5;
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &options), KEEL_ERROR_VALUE);
    options = (keel_save_options){KEEL_FORMAT_NPZ + 1};
    assert_int_equal(keel_checkpoint_save(cx, file, "out", &options), KEEL_ERROR_VALUE);

    assert_int_not_equal(keel_checkpoint_verify(cx, KEEL_VALUE(grid(cx))), KEEL_OK);
    assert_int_equal(keel_release(cx, file), KEEL_OK);
    assert_int_equal(keel_checkpoint_verify(cx, file), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_check(keel_checkpoint_load(cx, file)), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_check(keel_checkpoint_values(cx, file)), KEEL_ERROR_HANDLE);
    assert_int_equal(keel_checkpoint_entry(cx, file, 0, &entry), KEEL_ERROR_HANDLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seeds_hold_what_was_written),
        cmocka_unit_test(a_file_cut_at_any_byte_is_refused),
        cmocka_unit_test(a_file_that_shrinks_is_refused),
        cmocka_unit_test(reading_survives_every_failure),
        cmocka_unit_test(converting_survives_every_failure),
        cmocka_unit_test(saving_survives_every_failure),
        cmocka_unit_test(views_share_their_storage_again),
        CONTEXT_TEST(values_come_back_as_they_were_saved),
        CONTEXT_TEST(stream_ops_keep_lod_and_cast),
        CONTEXT_TEST(misuse_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

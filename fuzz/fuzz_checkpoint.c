/* Opens an input as a checkpoint of any format; checkpoint_files.h says how it becomes files.
 *
 * The oracle would catch: a refusal that leaks or has no message; a declared size that is allocated
 * unseen; a bad file that is accepted (see checkpoint_rules.h), or whose bounds are found wrong
 * only once it is read; verifying, reading one tensor and loading everything disagreeing with each
 * other; a conversion that does not read back as what it came from, or that drops something without
 * `lossy`; and a failed save, an injected failure included, that leaves a trace. */
#include "checkpoint_files.h"
#include "checkpoint_rules.h"
#include "support.h"

#include <stdio.h>

#define OUTPUT "saved/out"

/* Inputs that unfold past this are only opened, so that each stays quick. */
#define MOST_BYTES (256 << 10)

typedef struct subject {
    keel_context *cx;
    fuzz_memory *memory;
    memory_files *files;
    keel_value checkpoint;
    size_t tensors;
    keel_value loaded;
} subject;

static bool succeeded(keel_context *cx, keel_status status, const char *what) {
    FUZZ_EXPECT(status == KEEL_OK || (status != KEEL_ERROR_HANDLE && keel_error(cx)[0] != 0),
                "a refusal is unexplained: %s gave status %d", what, status);
    return status == KEEL_OK;
}

/* For a call that can only run out of memory. */
static bool completed(keel_context *cx, keel_status status, const char *what) {
    FUZZ_EXPECT(status == KEEL_OK || status == KEEL_ERROR_MEMORY,
                "a sound checkpoint is refused: %s: %s", what, keel_error(cx));
    return status == KEEL_OK;
}

static void expect_same(keel_context *cx, keel_value a, keel_value b, const char *what) {
    const char *difference = fuzz_difference(cx, a, b, FUZZ_SAME_BITS);
    FUZZ_EXPECT(difference == NULL, "two readings differ: %s: %s", what, difference);
}

static keel_entry entry_at(keel_context *cx, keel_value checkpoint, size_t index) {
    keel_entry entry;
    FUZZ_EXPECT(keel_checkpoint_entry(cx, checkpoint, index, &entry) == KEEL_OK,
                "an entry is missing: %zu", index);
    return entry;
}

static bool is_small(const subject *s) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < s->tensors && bytes <= MOST_BYTES; i++) {
        keel_entry entry = entry_at(s->cx, s->checkpoint, i);
        bytes += (uint64_t)entry.count * keel_dtype_size(entry.dtype) + entry.name_size + 1024;
    }
    return bytes <= MOST_BYTES;
}

/* The loaded value's tensors, in order, are the entries. */
static void check_entries(const subject *s, keel_value value, size_t *next) {
    if (value.kind == KEEL_KIND_TENSOR) {
        keel_entry entry = entry_at(s->cx, s->checkpoint, *next);
        keel_layout layout;
        FUZZ_EXPECT(keel_describe(s->cx, value.tensor, &layout) == KEEL_OK &&
                        layout.dtype == entry.dtype && layout.rank == entry.rank &&
                        memcmp(layout.shape, entry.shape, (size_t)entry.rank * 8) == 0,
                    "a tensor is not as it was listed: %s", entry.name);
        keel_value alone = KEEL_VALUE(keel_checkpoint_read(s->cx, s->checkpoint, (*next)++));
        if (completed(s->cx, keel_check(alone), "read")) {
            expect_same(s->cx, value, alone, "load and read");
        }
        keel_release(s->cx, alone);
    }
    for (size_t i = 0; value.kind >= KEEL_KIND_LIST && i < value.count; i++) {
        check_entries(s, value.items[i], next);
    }
}

static bool same_lod(const keel_entry *a, const keel_entry *b) {
    bool same = a->lod_depth == b->lod_depth;
    for (size_t i = 0; same && i < a->lod_depth; i++) {
        same = a->lod[i].count == b->lod[i].count &&
               memcmp(a->lod[i].offsets, b->lod[i].offsets, a->lod[i].count * 8) == 0;
    }
    return same;
}

/* Where a stream puts a tensor: in the order of the names, unless they are the positions. */
static size_t place_in_stream(const subject *s, size_t index) {
    keel_entry own = entry_at(s->cx, s->checkpoint, index);
    size_t before = 0;
    bool numbered = true;
    for (size_t i = 0; i < s->tensors; i++) {
        keel_entry other = entry_at(s->cx, s->checkpoint, i);
        char number[24];
        size_t digits = (size_t)snprintf(number, sizeof number, "%zu", i);
        numbered = numbered && other.name_size == digits && strcmp(other.name, number) == 0;
        size_t common = other.name_size < own.name_size ? other.name_size : own.name_size;
        int order = memcmp(other.name, own.name, common);
        before += order < 0 || (order == 0 && other.name_size < own.name_size);
    }
    return numbered ? index : before;
}

static void check_copy(const subject *s, keel_value copy, const keel_save_options *options) {
    keel_context *cx = s->cx;
    keel_checkpoint_info info;
    if (!completed(cx, keel_checkpoint_describe(cx, copy, &info), "opening what was saved")) {
        return;
    }
    FUZZ_EXPECT(info.tensors == s->tensors, "a save changed the number of tensors: %zu to %zu",
                s->tensors, info.tensors);
    keel_value loaded = keel_checkpoint_load(cx, copy);
    if (!completed(cx, keel_check(loaded), "loading what was saved")) {
        return;
    }
    bool is_stream = options->format == KEEL_FORMAT_STREAM;
    for (size_t i = 0; i < s->tensors; i++) {
        /* Selected rows come back as a dict, and "rows" sorts before "value". */
        size_t place = is_stream ? place_in_stream(s, i) : i;
        keel_entry before = entry_at(cx, s->checkpoint, i);
        keel_entry after = entry_at(cx, copy, place);
        FUZZ_EXPECT(options->lossy || same_lod(&before, &after), "a save lost a LoD: %s",
                    before.name);
        FUZZ_EXPECT(is_stream || options->format == KEEL_FORMAT_NPY ||
                        (before.name_size == after.name_size &&
                         memcmp(before.name, after.name, after.name_size) == 0),
                    "a save changed a name: %s to %s", before.name, after.name);
        keel_value pair = KEEL_LIST(keel_checkpoint_read(cx, s->checkpoint, i),
                                    keel_checkpoint_read(cx, copy, place));
        if (completed(cx, keel_check(pair.items[0]), "read") &&
            completed(cx, keel_check(pair.items[1]), "read")) {
            expect_same(cx, pair.items[0], pair.items[1], "a tensor and its saved copy");
        }
    }
    keel_value values[] = {keel_checkpoint_values(cx, s->checkpoint),
                           keel_checkpoint_values(cx, copy)};
    bool renamed = is_stream && loaded.kind == KEEL_KIND_DICT;
    if (!options->lossy && !renamed && keel_check(values[0]) == KEEL_OK &&
        keel_check(values[1]) == KEEL_OK) {
        expect_same(cx, values[0], values[1], "values and their saved copies");
    }
}

static void convert(const subject *s, fuzz_input *choices) {
    keel_save_options options = {
        .format = KEEL_FORMAT_PICKLE + (keel_format)fuzz_take(choices, KEEL_FORMAT_NPZ),
        .lossy = fuzz_take(choices, 4) == 0,
        .protocol = 2 + (int)fuzz_take(choices, 3),
    };
    uint64_t before = memory_files_digest(s->files);
    uint64_t trouble = fuzz_take(choices, 16);
    size_t nth = 1 + fuzz_take(choices, 16);
    memory_files_fail(s->files, trouble == 0 ? nth : 0, nth % 2 == 0);
    fuzz_fail_allocation(s->memory, trouble == 1 ? nth : 0, nth % 2 == 0);
    keel_status status = keel_checkpoint_save(s->cx, s->checkpoint, OUTPUT, &options);
    bool io_failed = memory_files_failed(s->files);
    memory_files_fail(s->files, 0, false);
    fuzz_restore_allocation(s->memory);
    FUZZ_EXPECT(!io_failed || status != KEEL_OK, "a failed I/O call went unreported");
    if (succeeded(s->cx, status, "save")) {
        check_copy(s, keel_checkpoint_open(s->cx, OUTPUT), &options);
    } else {
        FUZZ_EXPECT(memory_files_digest(s->files) == before, "a failed save left a trace");
    }
}

/* What `load` returns, `save` takes, nesting and all. */
static void save_loaded(const subject *s, fuzz_input *choices) {
    const char *path = fuzz_take(choices, 2) == 0 ? "again.pdparams" : "again.safetensors";
    if (succeeded(s->cx, keel_check(KEEL_CALL(s->cx, save, s->loaded, path)), "save")) {
        keel_value again = KEEL_CALL(s->cx, load, path);
        if (completed(s->cx, keel_check(again), "loading what was saved")) {
            expect_same(s->cx, s->loaded, again, "a value and its saved copy");
        }
    }
}

static void check_opening(const subject *s, const char *path, const char *format) {
    size_t size = 0;
    const uint8_t *data = memory_files_get(s->files, path, &size);
    if (data != NULL && format != NULL) {
        expect_lawful_file(format, data, size);
    }
    /* Only a pickle can share, and only an archive is compressed. */
    bool unfolds =
        data == NULL || (size > 0 && data[0] != 0 && strchr("\x80}]cP", data[0]) != NULL);
    FUZZ_EXPECT(unfolds || (keel_check(s->checkpoint) != KEEL_ERROR_MEMORY &&
                            keel_live(s->cx).peak_bytes < (64 << 10) + 200 * size),
                "opening took memory out of proportion: %s", keel_error(s->cx));
}

/* Opening checks all but the elements, so nothing else can be wrong later. */
static bool elements_are_sound(keel_context *cx, keel_status status) {
    static const char *const causes[] = {"a bool is", "checksum", "compressed data", "declared",
                                         "not a byte"};
    bool explained = status == KEEL_OK || status == KEEL_ERROR_MEMORY;
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        explained = explained || strstr(keel_error(cx), causes[i]) != NULL;
    }
    FUZZ_EXPECT(explained, "opening let damage through: %s", keel_error(cx));
    return status == KEEL_OK;
}

static void examine(subject *s, const char *path, fuzz_input *choices) {
    keel_context *cx = s->cx;
    keel_checkpoint_info info = {0};
    s->checkpoint = keel_checkpoint_open(cx, path);
    bool opened = succeeded(cx, keel_checkpoint_describe(cx, s->checkpoint, &info), "open");
    check_opening(s, path, info.format);
    if (!opened) {
        return;
    }
    s->tensors = info.tensors;
    if (!is_small(s)) {
        return;
    }
    /* Whichever reads first has to find the damage, since a checksum is proven only once. */
    bool verify_first = fuzz_take(choices, 2) == 0;
    bool sound = !verify_first || elements_are_sound(cx, keel_checkpoint_verify(cx, s->checkpoint));
    s->loaded = keel_checkpoint_load(cx, s->checkpoint);
    keel_status status = keel_check(s->loaded);
    if (!sound ||
        !(verify_first ? completed(cx, status, "load") : elements_are_sound(cx, status))) {
        return;
    }
    size_t next = 0;
    check_entries(s, s->loaded, &next);
    FUZZ_EXPECT(next == s->tensors, "tensors were listed but not loaded: %zu of %zu", next,
                s->tensors);
    convert(s, choices);
    save_loaded(s, choices);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t hash = fuzz_hash(0, data, size);
    uint64_t words[] = {fuzz_mix(hash, 1), fuzz_mix(hash, 2)};
    fuzz_input choices = {(const uint8_t *)words, sizeof words};
    fuzz_memory memory = {0};
    subject s = {fuzz_context(&memory, fuzz_take(&choices, 32)), &memory, memory_files_create()};
    keel_set_io(s.cx, memory_files_io(s.files));
    memory_files_limit_transfers(s.files, fuzz_take(&choices, 8) == 0 ? 100 : 0);

    keel_scope scope = keel_scope_open(s.cx);
    examine(&s, checkpoint_files_put(s.files, data, size), &choices);
    keel_scope_close(s.cx, scope);

    fuzz_finish(s.cx, &memory);
    memory_files_destroy(s.files);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Random bytes seldom make a count and what it counts grow together, which is the way to a fixed
 * buffer's end. This adds to a small number, and repeats what follows it to match. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t words[] = {fuzz_mix(seed, 1), fuzz_mix(seed, 2)};
    fuzz_input choices = {(const uint8_t *)words, sizeof words};
    if (size == 0 || size > max_size || fuzz_take(&choices, 8) != 0) {
        return LLVMFuzzerMutate(data, size, max_size);
    }
    size_t at = fuzz_take(&choices, size);
    while (at < size - 1 && (data[at] == 0 || data[at] > 32)) {
        at++;
    }
    size_t width = (size_t)1 << fuzz_take(&choices, 4);
    bool counts_bytes = fuzz_take(&choices, 2) == 0;
    size_t item = counts_bytes ? 1 + fuzz_take(&choices, 2) : 8 * (1 + fuzz_take(&choices, 4));
    size_t copies = 1 + fuzz_take(&choices, counts_bytes ? 1024 : 32);
    if (at + width + item > size || copies * item > max_size - size) {
        return LLVMFuzzerMutate(data, size, max_size);
    }
    uint64_t count = 0;
    memcpy(&count, data + at, width);
    count += counts_bytes ? copies * item : copies;
    memcpy(data + at, &count, width);
    uint8_t *items = data + at + width;
    memmove(items + copies * item, items, size - at - width);
    for (size_t i = 1; i < copies; i++) {
        memcpy(items + i * item, items, item);
    }
    return size + copies * item;
}

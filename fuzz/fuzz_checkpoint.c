/* Opens an input as a checkpoint of any format; checkpoint_files.h says how it becomes files.
 *
 * The oracle would catch: a refusal that leaks or has no message; a declared size that is allocated
 * unseen; a bad file that is accepted (see checkpoint_rules.h), or whose bounds are found wrong
 * only once it is read; verifying, reading one tensor and loading everything disagreeing with each
 * other; a conversion that does not read back as what it came from, or that drops something without
 * saying so; an injected failure that is misreported, or spoils the next try; and a failed save
 * that leaves a trace. */
#include "checkpoint_files.h"
#include "checkpoint_mutator.h"
#include "checkpoint_rules.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>

/* Inputs that unfold past this are only opened, so that each stays quick. */
#define MOST_BYTES (256 << 10)

enum { FAILURES_IN_A_ROW = 16 };

/* What a save has told its caller. */
typedef struct report {
    size_t dropped;
    uint64_t done, total;
    bool stops;
} report;

typedef struct subject {
    keel_context *cx;
    fuzz_memory *memory;
    memory_files *files;
    fuzz_input choices;
    bool injects;
    const char *path;

    keel_value checkpoint;
    size_t tensors;
    keel_value loaded;

    const char *target;
    keel_save_options options;
    report report;
} subject;

static uint64_t take(subject *s, uint64_t bound) { return fuzz_take(&s->choices, bound); }

typedef keel_value (*action)(subject *s);

static keel_value outcome(keel_status status) {
    return status == KEEL_OK ? keel_none() : keel_failed(status);
}

/* Does the action, for some inputs after failing a run of its allocations or I/O calls in turn. */
static keel_value attempt(subject *s, action act) {
    if (!s->injects) {
        return act(s);
    }
    bool of_io = take(s, 4) == 0;
    bool persistent = take(s, 2) == 0;
    size_t first = 1 + take(s, UINT64_C(1) << take(s, of_io ? 6 : 10));
    uint64_t before = memory_files_digest(s->files);
    for (size_t nth = first; nth < first + FAILURES_IN_A_ROW; nth++) {
        memory_files_fail(s->files, of_io ? nth : 0, persistent);
        fuzz_fail_allocation(s->memory, of_io ? 0 : nth, persistent);
        keel_value result = act(s);
        bool reached = fuzz_restore_allocation(s->memory) || memory_files_failed(s->files);
        memory_files_fail(s->files, 0, false);
        /* Without memory for its threads, a call does without them. */
        if (!reached || (!of_io && keel_check(result) == KEEL_OK)) {
            return result;
        }
        FUZZ_EXPECT(keel_check(result) == (of_io ? KEEL_ERROR_IO : KEEL_ERROR_MEMORY) ||
                        (keel_check(result) != KEEL_OK && keel_check(act(s)) == keel_check(result)),
                    "an injected failure was misreported: %s", keel_error(s->cx));
        FUZZ_EXPECT(memory_files_digest(s->files) == before, "a failed call left a trace");
    }
    return act(s);
}

static keel_value open_input(subject *s) { return keel_checkpoint_open(s->cx, s->path); }
static keel_value verify(subject *s) {
    return outcome(keel_checkpoint_verify(s->cx, s->checkpoint));
}
static keel_value load(subject *s) { return keel_checkpoint_load(s->cx, s->checkpoint); }
static keel_value list_values(subject *s) { return keel_checkpoint_values(s->cx, s->checkpoint); }
static keel_value save(subject *s) {
    s->report = (report){.stops = s->report.stops};
    return outcome(keel_checkpoint_save(s->cx, s->checkpoint, s->target, &s->options));
}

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

static void check_copied_tensor(const subject *s, size_t index, keel_value copy, bool lossless) {
    keel_context *cx = s->cx;
    bool is_stream = s->options.format == KEEL_FORMAT_STREAM;
    /* Selected rows come back as a dict, and "rows" sorts before "value". */
    size_t place = is_stream ? place_in_stream(s, index) : index;
    keel_entry before = entry_at(cx, s->checkpoint, index);
    keel_entry after = entry_at(cx, copy, place);
    FUZZ_EXPECT(!lossless || same_lod(&before, &after), "a save lost a LoD: %s", before.name);
    FUZZ_EXPECT(is_stream || s->options.format == KEEL_FORMAT_NPY ||
                    (before.name_size == after.name_size &&
                     memcmp(before.name, after.name, after.name_size) == 0),
                "a save changed a name: %s to %s", before.name, after.name);
    keel_value original = KEEL_VALUE(keel_checkpoint_read(cx, s->checkpoint, index));
    keel_value saved = KEEL_VALUE(keel_checkpoint_read(cx, copy, place));
    if (s->options.cast && strstr(keel_dtype_name(before.dtype), "float") != NULL) {
        original = KEEL_CALL(cx, cast, original, keel_type(s->options.dtype));
    }
    if (completed(cx, keel_check(original), "read") && completed(cx, keel_check(saved), "read")) {
        expect_same(cx, original, saved, "a tensor and its saved copy");
    }
}

static void check_copy(subject *s, keel_value copy) {
    keel_context *cx = s->cx;
    keel_checkpoint_info info;
    if (!completed(cx, keel_checkpoint_describe(cx, copy, &info), "opening what was saved") ||
        !completed(cx, keel_check(keel_checkpoint_load(cx, copy)), "loading what was saved")) {
        return;
    }
    FUZZ_EXPECT(info.tensors == s->tensors, "a save changed the number of tensors: %zu to %zu",
                s->tensors, info.tensors);
    bool lossless = s->report.dropped == 0;
    for (size_t i = 0; i < s->tensors; i++) {
        check_copied_tensor(s, i, copy, lossless);
    }
    keel_value before = attempt(s, list_values);
    keel_value after = keel_checkpoint_values(cx, copy);
    if (!lossless || keel_check(before) != KEEL_OK || keel_check(after) != KEEL_OK) {
        return;
    }
    /* The one value that a stream holds, the height of selected rows, is named after its file. */
    FUZZ_EXPECT(before.count == after.count, "a save lost a value");
    if (s->options.format != KEEL_FORMAT_STREAM) {
        expect_same(cx, before, after, "values and their saved copies");
    }
}

static void on_notice(void *user, const char *message) {
    ((report *)user)->dropped += strncmp(message, "dropped ", strlen("dropped ")) == 0;
}

static bool on_progress(void *user, uint64_t done, uint64_t total) {
    report *told = user;
    FUZZ_EXPECT(told->done < done && done <= total, "a save's progress is wrong");
    told->done = done;
    told->total = total;
    return !told->stops;
}

static void convert(subject *s) {
    /* In a new folder, beside a model's program, or over the source. */
    const char *targets[] = {"saved/out", "model/m.pdiparams", "model/__params__", s->path};
    static const keel_dtype floats[] = {KEEL_FLOAT16, KEEL_BFLOAT16, KEEL_FLOAT32, KEEL_FLOAT64};
    s->target = targets[take(s, 4)];
    s->report.stops = take(s, 16) == 0;
    s->options = (keel_save_options){.notice = on_notice, .progress = on_progress, &s->report};
    s->options.format = KEEL_FORMAT_PICKLE + (keel_format)take(s, KEEL_FORMAT_NPZ);
    s->options.overwrite = take(s, 8) != 0;
    s->options.lossy = take(s, 2) == 0;
    s->options.cast = take(s, 4) == 0;
    s->options.dtype = floats[take(s, 4)];
    s->options.protocol = 2 + (int)take(s, 3);

    size_t size = 0;
    bool exists = memory_files_get(s->files, s->target, &size) != NULL;
    uint64_t before = memory_files_digest(s->files);
    if (!succeeded(s->cx, keel_check(attempt(s, save)), "save")) {
        FUZZ_EXPECT(memory_files_digest(s->files) == before, "a failed save left a trace");
        return;
    }
    FUZZ_EXPECT(s->options.overwrite || !exists, "a save overwrote a file unasked");
    FUZZ_EXPECT(s->options.lossy || s->report.dropped == 0, "a save dropped something unasked");
    FUZZ_EXPECT(s->report.done == s->report.total && !(s->report.stops && s->report.done > 0),
                "a save's progress is wrong");
    check_copy(s, keel_checkpoint_open(s->cx, s->target));
}

/* What `load` returns, `save` takes, nesting and all. */
static void save_loaded(subject *s) {
    const char *path = take(s, 2) == 0 ? "again.pdparams" : "again.safetensors";
    if (succeeded(s->cx, keel_check(KEEL_CALL(s->cx, save, s->loaded, path)), "save")) {
        keel_value again = KEEL_CALL(s->cx, load, path);
        if (completed(s->cx, keel_check(again), "loading what was saved")) {
            expect_same(s->cx, s->loaded, again, "a value and its saved copy");
        }
    }
}

static void check_opening(const subject *s, const char *format) {
    size_t size = 0;
    const uint8_t *data = memory_files_get(s->files, s->path, &size);
    if (data != NULL && format != NULL) {
        expect_lawful_file(format, data, size);
    }
    bool exhausted = keel_check(s->checkpoint) == KEEL_ERROR_MEMORY;
    /* Only a pickle can share, and only an archive is compressed. */
    bool unfolds =
        data == NULL || (size > 0 && data[0] != 0 && strchr("\x80}]cP", data[0]) != NULL);
    FUZZ_EXPECT(unfolds || (!exhausted && keel_live(s->cx).peak_bytes < (64 << 10) + 200 * size),
                "opening took memory out of proportion: %s", keel_error(s->cx));
    /* Those may pass the budget, but no request, whose size starts the message, can be far past
     * what docs/formats.md lets a file unfold to. */
    FUZZ_EXPECT(!exhausted ||
                    strtoull(keel_error(s->cx), NULL, 10) < 4 * ((64 << 20) + 1100 * size),
                "opening asked for memory out of proportion: %s", keel_error(s->cx));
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

static void examine(subject *s) {
    keel_context *cx = s->cx;
    keel_checkpoint_info info = {0};
    s->checkpoint = attempt(s, open_input);
    bool opened = succeeded(cx, keel_checkpoint_describe(cx, s->checkpoint, &info), "open");
    check_opening(s, info.format);
    s->tensors = info.tensors;
    if (!opened || !is_small(s)) {
        return;
    }
    /* Whichever reads first has to find the damage, since a checksum is proven only once. */
    bool verify_first = take(s, 2) == 0;
    bool sound = !verify_first || elements_are_sound(cx, keel_check(attempt(s, verify)));
    s->loaded = attempt(s, load);
    keel_status status = keel_check(s->loaded);
    if (!sound ||
        !(verify_first ? completed(cx, status, "load") : elements_are_sound(cx, status))) {
        return;
    }
    size_t next = 0;
    check_entries(s, s->loaded, &next);
    FUZZ_EXPECT(next == s->tensors, "tensors were listed but not loaded: %zu of %zu", next,
                s->tensors);
    convert(s);
    save_loaded(s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* The input is all file, so the choices come from its hash. */
    uint64_t words[8] = {fuzz_hash(0, data, size)};
    for (size_t i = 1; i < sizeof words / sizeof *words; i++) {
        words[i] = fuzz_mix(words[0], i);
    }
    fuzz_memory memory = {0};
    subject s = {NULL, &memory, memory_files_create(), {(const uint8_t *)words, sizeof words}};
    s.cx = fuzz_context(&memory, take(&s, 32));
    s.injects = take(&s, 16) == 0;
    s.path = checkpoint_files_put(s.files, data, size);
    keel_set_io(s.cx, memory_files_io(s.files));
    memory_files_limit_transfers(s.files, take(&s, 8) == 0 ? 100 : 0);

    keel_scope scope = keel_scope_open(s.cx);
    examine(&s);
    keel_scope_close(s.cx, scope);

    fuzz_finish(s.cx, &memory);
    memory_files_destroy(s.files);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return mutate_checkpoint(data, size, max_size, seed);
}

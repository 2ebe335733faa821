/* Fits a checkpoint to a format, losing nothing unasked, and has the format's writer write it. */
#include "checkpoint/checkpoint.h"
#include "checkpoint/numpy.h"
#include "checkpoint/program.h"
#include "checkpoint/stream.h"
#include "checkpoint/text.h"
#include "checkpoint/writer.h"
#include "core/cast.h"

#include <math.h>
#include <stdio.h>

#define EIGHT_BIT_FLOATS (KEEL_ONLY(KEEL_FLOAT8_E4M3FN) | KEEL_ONLY(KEEL_FLOAT8_E5M2))
#define COMPLEXES (KEEL_ONLY(KEEL_COMPLEX64) | KEEL_ONLY(KEEL_COMPLEX128))

typedef struct target {
    const char *name;
    keel_status (*write)(writer *w);
    uint32_t dtypes;
    bool nests; /* and so has a place for values that are not tensors */
    bool has_lod;
    bool has_metadata;
} target;

static const target targets[] = {
    /* Paddle takes uint16 for bfloat16 and float8 for int8, and fails on wider unsigned types. */
    [KEEL_FORMAT_PICKLE] = {"Paddle's pickle", paddle_pickle_write, KEEL_COMPUTABLE | COMPLEXES,
                            .nests = true},
    [KEEL_FORMAT_STREAM] = {"Paddle's stream", stream_write, KEEL_ALL_DTYPES, .has_lod = true},
    [KEEL_FORMAT_SAFETENSORS] = {"safetensors", safetensors_write,
                                 KEEL_ALL_DTYPES & ~KEEL_ONLY(KEEL_COMPLEX128), true, true, true},
    [KEEL_FORMAT_NPY] = {".npy", npy_write, NUMPY_DTYPES},
    [KEEL_FORMAT_NPZ] = {".npz", npz_write, NUMPY_DTYPES},
};

keel_format keel_format_of_path(const char *path) {
    static const struct {
        const char *extension;
        keel_format format;
    } extensions[] = {
        {".safetensors", KEEL_FORMAT_SAFETENSORS},
        {".npy", KEEL_FORMAT_NPY},
        {".npz", KEEL_FORMAT_NPZ},
        {".pdparams", KEEL_FORMAT_PICKLE},
        {".pdopt", KEEL_FORMAT_PICKLE},
        {".pdstates", KEEL_FORMAT_PICKLE},
        {".pdtensor", KEEL_FORMAT_PICKLE},
        {".pkl", KEEL_FORMAT_PICKLE},
    };
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        if (text_ends_with(path, extensions[i].extension)) {
            return extensions[i].format;
        }
    }
    return path_is_combined(path) ? KEEL_FORMAT_STREAM : KEEL_FORMAT_UNKNOWN;
}

keel_dtype writer_dtype(const writer *w, const stored *x) {
    bool cast = w->options->cast && keel_dtype_in(x->dtype, KEEL_FLOATS | EIGHT_BIT_FLOATS);
    return cast ? w->options->dtype : x->dtype;
}

uint64_t writer_size(const writer *w, const stored *x) {
    return (uint64_t)stored_count(x) * keel_dtype_size(writer_dtype(w, x));
}

/* The way from a tensor's elements to the file. */
typedef struct conduit {
    sink input;
    writer *writer;
    sink *filter;
    keel_dtype from, to;
    uint64_t overflows;
} conduit;

static keel_status pass_on(const conduit *c, const void *elements, size_t size) {
    if (c->filter != NULL) {
        return c->filter->take(c->filter, elements, size);
    }
    output_write(c->writer->out, elements, size);
    return c->writer->out->status;
}

enum { CAST_STEP = 1024 };

static uint64_t count_infinities(keel_isa isa, const void *elements, keel_dtype dtype,
                                 size_t count) {
    double wide[CAST_STEP];
    uint64_t infinities = 0;
    cast_elements(isa, wide, KEEL_FLOAT64, elements, dtype, count);
    for (size_t i = 0; i < count; i++) {
        infinities += fabs(wide[i]) == INFINITY;
    }
    return infinities;
}

static keel_status cast_and_pass_on(conduit *c, const char *elements, size_t size) {
    keel_isa isa = c->writer->out->cx->isa;
    size_t width = keel_dtype_size(c->from);
    double cast[CAST_STEP];
    for (size_t left = size / width, count = 0; left > 0; left -= count) {
        count = left < CAST_STEP ? left : CAST_STEP;
        cast_elements(isa, cast, c->to, elements, c->from, count);
        uint64_t infinities = count_infinities(isa, cast, c->to, count);
        c->overflows +=
            infinities > 0 ? infinities - count_infinities(isa, elements, c->from, count) : 0;
        TRY(pass_on(c, cast, count * keel_dtype_size(c->to)));
        elements += count * width;
    }
    return KEEL_OK;
}

static keel_status take_elements(sink *input, const void *elements, size_t size) {
    conduit *c = (conduit *)input;
    writer *w = c->writer;
    TRY(c->from == c->to ? pass_on(c, elements, size) : cast_and_pass_on(c, elements, size));
    w->done += size;
    if (w->options->progress != NULL &&
        !w->options->progress(w->options->user, w->done, w->total)) {
        return keel_fail(w->out->cx, KEEL_ERROR_RUNTIME, "stopped before '%s' was written",
                         w->out->path);
    }
    return KEEL_OK;
}

keel_status writer_elements(writer *w, size_t position, sink *filter) {
    const node *name = w->tensors->items[position];
    const stored *x = w->tensors->items[position + 1]->tensor;
    conduit c = {{take_elements}, w, filter, x->dtype, writer_dtype(w, x)};
    TRY(w->out->status);
    w->reader->subject = name;
    TRY(stored_scan(w->reader, x, &c.input));
    if (c.overflows > 0 && w->options->notice != NULL) {
        char message[256];
        (void)snprintf(message, sizeof message,
                       "%" PRIu64 " elements of '%.*s' are too large for %s and became infinite",
                       c.overflows, NAME_ARGUMENTS(name), keel_dtype_name(c.to));
        w->options->notice(w->options->user, message);
    }
    return KEEL_OK;
}

/* What a save would drop. The first few are kept for the message. */
typedef struct losses {
    const keel_save_options *options;
    size_t count;
    size_t listed;
    char list[300];
} losses;

static void lose(losses *l, const char *what, const node *name) {
    char item[200];
    (void)snprintf(item, sizeof item, "%s '%.*s'", what, NAME_ARGUMENTS(name));
    size_t used = strlen(l->list);
    if (l->listed == l->count++ && used + strlen(item) + 2 < sizeof l->list) {
        (void)snprintf(l->list + used, sizeof l->list - used, "%s%s", used > 0 ? ", " : "", item);
        l->listed++;
    }
    if (l->options->lossy && l->options->notice != NULL) {
        char message[sizeof item + 16];
        (void)snprintf(message, sizeof message, "dropped %s", item);
        l->options->notice(l->options->user, message);
    }
}

static keel_status lose_value(void *l, node *name, node *value) {
    (void)value;
    lose(l, "the value", name);
    return KEEL_OK;
}

/* Whoever reads the stream will take the program's word for it. */
static keel_status check_against_program(reader *r, const writer *w, const program *beside,
                                         bool named) {
    r->path = w->out->path;
    if (beside->variables->count != w->tensors->count) {
        return reader_refuse(r, NO_OFFSET, "%s beside it names %" PRIu32 " tensors, not %" PRIu32,
                             path_name(beside->path), beside->variables->count / 2,
                             w->tensors->count / 2);
    }
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        const stored *x = w->tensors->items[i + 1]->tensor;
        keel_layout layout;
        node *record = NULL;
        r->subject = w->tensors->items[i];
        if (named && node_compare(r->subject, beside->variables->items[i]) != 0) {
            return reader_refuse(r, NO_OFFSET, "%s beside it would name it '%.*s'",
                                 path_name(beside->path),
                                 NAME_ARGUMENTS(beside->variables->items[i]));
        }
        TRY(layout_init(r->cx, &layout, writer_dtype(w, x), x->rank, x->shape));
        TRY(stored_new(r, &layout, &record));
        TRY(program_check(r, beside, i, record, NO_OFFSET));
    }
    return KEEL_OK;
}

/* A stream has no names, so they survive only in a program beside the file. A lone record takes its
 * file's name. Paddle's ops, which save values, write what they are given and look at no program.
 */
static keel_status check_stream(const checkpoint *self, const writer *w, bool named, losses *l) {
    if (self->contents.in_memory || (w->tensors->count == 2 && !path_is_combined(w->out->path))) {
        return KEEL_OK;
    }
    reader r;
    program beside;
    reader_start(&r, self->reader.cx);
    keel_status status = program_beside(&r, w->out->path, &beside);
    if (status == KEEL_OK && beside.path != NULL) {
        status = check_against_program(&r, w, &beside, named);
    }
    for (size_t i = 0; status == KEEL_OK && named && beside.path == NULL && i < w->tensors->count;
         i += 2) {
        lose(l, "the name", w->tensors->items[i]);
    }
    reader_stop(&r);
    return status;
}

static bool is_numbered(const node *tensors) {
    for (size_t i = 0; i < tensors->count; i += 2) {
        char number[24];
        (void)snprintf(number, sizeof number, "%zu", i / 2);
        if (!node_equals(tensors->items[i], number)) {
            return false;
        }
    }
    return true;
}

static keel_status check_tensors(writer *w, const target *to, losses *l) {
    keel_context *cx = w->reader->cx;
    w->plain = node_has_string_keys(w->root) && w->root->count == w->tensors->count;
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        const node *name = w->tensors->items[i];
        const stored *x = w->tensors->items[i + 1]->tensor;
        keel_dtype dtype = writer_dtype(w, x);
        if (!keel_dtype_in(dtype, to->dtypes)) {
            return keel_fail(cx, KEEL_ERROR_TYPE, "'%.*s' is %s, which %s cannot hold",
                             NAME_ARGUMENTS(name), keel_dtype_name(dtype), to->name);
        }
        keel_layout widened; /* an empty tensor may have a shape too large for a wider dtype */
        TRY(layout_init(cx, &widened, dtype, x->rank, x->shape));
        if (x->lod != NULL && !to->has_lod) {
            lose(l, "the LoD of", name);
        }
        w->plain = w->plain && x->lod == NULL && w->root->items[i + 1]->kind == NODE_TENSOR;
        w->total += stored_size(x);
    }
    return KEEL_OK;
}

/* For a format that knows tensors only by their names, or by the order of their names. */
static keel_status flatten(checkpoint *self, writer *w, losses *l) {
    keel_context *cx = w->reader->cx;
    keel_format format = w->options->format;
    node *sorted = NULL;
    const node *repeated = NULL;
    TRY(dict_sorted(w->scratch, w->tensors, &sorted, &repeated));
    if (repeated != NULL) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "two keys flatten to the one name '%.*s'",
                         NAME_ARGUMENTS(repeated));
    }
    if ((format == KEEL_FORMAT_NPY && sorted->count != 2) ||
        (format == KEEL_FORMAT_STREAM && sorted->count == 0)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "%s cannot hold %" PRIu32 " tensors",
                         targets[format].name, sorted->count / 2);
    }
    if (format != KEEL_FORMAT_STREAM) {
        return KEEL_OK;
    }
    bool named = w->root->kind != NODE_TENSOR && !is_numbered(w->tensors);
    w->tensors = named ? sorted : w->tensors;
    return check_stream(self, w, named, l);
}

/* A root with a name keeps it by becoming the one value of a dict. */
static keel_status name_root(const contents *found, writer *w) {
    if (found->name == NULL || w->options->format == KEEL_FORMAT_STREAM) {
        return KEEL_OK;
    }
    if (!text_is_utf8(found->name->text, found->name->count)) {
        return reader_refuse(w->reader, NO_OFFSET, "the file's name is not UTF-8; rename it");
    }
    if (w->options->format == KEEL_FORMAT_PICKLE && found->root->kind == NODE_TENSOR) {
        return KEEL_OK;
    }
    node *named = NULL;
    TRY(node_items(w->scratch, NODE_DICT, (node *[]){found->name, found->root}, 2, &named));
    w->root = named;
    return KEEL_OK;
}

static keel_status prepare(checkpoint *self, writer *w) {
    const target *to = &targets[w->options->format];
    const node *metadata = self->contents.metadata;
    losses l = {w->options};
    TRY(name_root(&self->contents, w));
    TRY(check_tensors(w, to, &l));
    if (w->options->format != KEEL_FORMAT_STREAM || !is_selected_rows(w->root)) {
        TRY(w->options->format != KEEL_FORMAT_PICKLE ? flatten(self, w, &l) : KEEL_OK);
        TRY(!to->nests ? checkpoint_visit_values(self, w->scratch, lose_value, &l) : KEEL_OK);
    }
    for (size_t i = 0; metadata != NULL && !to->has_metadata && i < metadata->count; i += 2) {
        if (!node_equals(metadata->items[i], FORMAT_TAG)) {
            lose(&l, "the metadata", metadata->items[i]);
        }
    }
    if (l.count == 0 || w->options->lossy) {
        return KEEL_OK;
    }
    char more[48] = "";
    (void)snprintf(more, l.count > l.listed ? sizeof more : 0, " and %zu more", l.count - l.listed);
    return keel_fail(w->reader->cx, KEEL_ERROR_VALUE, "%s " KEEL_NO_PLACE " %s%s", to->name, l.list,
                     more);
}

static keel_status check_options(keel_context *cx, const keel_save_options *options) {
    if (options->format == KEEL_FORMAT_UNKNOWN || (size_t)options->format >= COUNT_OF(targets)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "no format to save in was chosen");
    }
    if (options->protocol != 0 && (options->protocol < 2 || options->protocol > 4)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the pickle protocol must be 2, 3 or 4, not %d",
                         options->protocol);
    }
    if (options->cast && !keel_dtype_in(options->dtype, KEEL_FLOATS)) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "floating-point tensors cannot be saved as %s",
                         keel_dtype_name(options->dtype));
    }
    return KEEL_OK;
}

keel_status keel_checkpoint_save(keel_context *cx, keel_value handle, const char *path,
                                 const keel_save_options *options) {
    checkpoint *self = checkpoint_of(cx, handle);
    TRY(self != NULL ? check_options(cx, options) : cx->status);
    arena scratch = {cx};
    output out = {.path = path};
    writer w = {&self->reader,          &out, &scratch, options, self->contents.root, self->tensors,
                self->contents.metadata};
    keel_status status = prepare(self, &w);
    if (status == KEEL_OK) {
        status = output_start(&out, cx, path, options->overwrite);
        status = status == KEEL_OK ? targets[options->format].write(&w) : status;
        status = output_finish(&out, status);
    }
    arena_release(&scratch);
    return status;
}

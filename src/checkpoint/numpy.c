/* A .npy file is a magic string, a version, a Python dict's text and the elements. A .npz file is
 * a zip archive of them. */
#include "checkpoint/numpy.h"

#include "checkpoint/archive.h"
#include "checkpoint/formats.h"
#include "checkpoint/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define EXTENSION ".npy"
enum { MAGIC_SIZE = 6, EXTENSION_SIZE = 4, LONGEST_HEADER = 10000, ALIGNMENT = 64 };

static const char *const codes[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = "b1",      [KEEL_INT8] = "i1",        [KEEL_UINT8] = "u1",
    [KEEL_INT16] = "i2",     [KEEL_INT32] = "i4",       [KEEL_INT64] = "i8",
    [KEEL_FLOAT16] = "f2",   [KEEL_FLOAT32] = "f4",     [KEEL_FLOAT64] = "f8",
    [KEEL_UINT16] = "u2",    [KEEL_UINT32] = "u4",      [KEEL_UINT64] = "u8",
    [KEEL_COMPLEX64] = "c8", [KEEL_COMPLEX128] = "c16",
};

const char *numpy_code(keel_dtype dtype) { return codes[dtype]; }

keel_status numpy_find_dtype(reader *r, uint64_t offset, const char *code, size_t size,
                             keel_dtype *dtype) {
    for (*dtype = 0; *dtype < KEEL_DTYPE_COUNT; (*dtype)++) {
        if (codes[*dtype] != NULL && strlen(codes[*dtype]) == size &&
            memcmp(codes[*dtype], code, size) == 0) {
            return KEEL_OK;
        }
    }
    bool objects = size > 0 && code[0] == 'O';
    return reader_refuse(r, offset, "NumPy's dtype '%.*s' %s", (int)min_i64((int64_t)size, 20),
                         code,
                         objects ? "holds Python objects, which Keel does not unpickle"
                                 : "is not one of the numbers that Keel has");
}

/* Each of these passes spaces, and then moves `*at` past what it looks for if that is there. */

static bool accept(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool accept_string(const char **at, node *string) {
    const char *quote = accept(at, "'") ? "'" : accept(at, "\"") ? "\"" : NULL;
    if (quote == NULL) {
        return false;
    }
    *string = (node){NODE_STRING, .count = (uint32_t)strcspn(*at, quote), .text = *at};
    *at += string->count;
    return accept(at, quote);
}

static bool accept_shape(const char **at, keel_layout *layout) {
    if (!accept(at, "(")) {
        return false;
    }
    for (layout->rank = 0; !accept(at, ")"); layout->rank++) {
        if (layout->rank == KEEL_MAX_RANK || **at < '0' || **at > '9') {
            return false;
        }
        char *end = NULL;
        errno = 0;
        layout->shape[layout->rank] = strtoll(*at, &end, 10);
        *at = end + (*end == 'L'); /* as Python 2 wrote it */
        if (errno != 0 || (!accept(at, ",") && (**at != ')' || layout->rank == 0))) {
            return false;
        }
    }
    return true;
}

typedef struct header {
    node descr;
    int column_major; /* -1 until it is seen, as is the rank */
    keel_layout layout;
} header;

static bool accept_member(const char **at, header *h) {
    node key;
    if (!accept_string(at, &key) || !accept(at, ":")) {
        return false;
    }
    if (node_equals(&key, "descr")) {
        return accept_string(at, &h->descr);
    }
    if (node_equals(&key, "fortran_order")) {
        h->column_major = accept(at, "True");
        return h->column_major || accept(at, "False");
    }
    return node_equals(&key, "shape") && accept_shape(at, &h->layout);
}

static bool accept_header(const char **at, const char *end, header *h) {
    *h = (header){.column_major = -1, .layout.rank = -1};
    bool fine = accept(at, "{");
    while (fine && !accept(at, "}")) {
        fine = accept_member(at, h) && (accept(at, ",") || **at == '}');
    }
    return fine && accept(at, "") && *at == end && h->descr.count > 0 && h->column_major >= 0 &&
           h->layout.rank >= 0;
}

static keel_status read_header_text(cursor *c, char text[LONGEST_HEADER + 1], uint64_t *size) {
    uint8_t start[MAGIC_SIZE + 2];
    TRY(cursor_read(c, start, sizeof start));
    if (memcmp(start, MAGIC, MAGIC_SIZE) != 0) {
        return reader_refuse(c->reader, c->bytes->offset, "this is not a .npy array");
    }
    int major = start[MAGIC_SIZE];
    if (major < 1 || major > 3 || start[MAGIC_SIZE + 1] != 0) {
        return cursor_refuse(c, "version %d.%d of .npy is unknown", major, start[MAGIC_SIZE + 1]);
    }
    TRY(cursor_number(c, major == 1 ? 2 : 4, size));
    if (*size > LONGEST_HEADER) {
        return cursor_refuse(c, "a .npy header of %" PRIu64 " bytes is past the limit of %d", *size,
                             LONGEST_HEADER);
    }
    text[*size] = 0;
    return cursor_read(c, text, *size);
}

static keel_status read_array(reader *r, extent *bytes, node **made) {
    cursor c;
    char text[LONGEST_HEADER + 1];
    uint64_t size = 0;
    TRY(cursor_start(&c, r, bytes, false));
    TRY(read_header_text(&c, text, &size));
    header h;
    const char *at = text;
    if (!accept_header(&at, text + size, &h)) {
        return reader_refuse(r, bytes->offset,
                             *at == '[' ? "structured arrays are not supported: %.20s"
                                        : "the .npy header is damaged, or past rank 16, at '%.20s'",
                             at);
    }
    size_t marked = strchr("<>|=", h.descr.text[0]) != NULL;
    keel_layout *layout = &h.layout;
    TRY(numpy_find_dtype(r, bytes->offset, h.descr.text + marked, h.descr.count - marked,
                         &layout->dtype));
    TRY(reader_locate(r, bytes->offset,
                      layout_init(r->cx, layout, layout->dtype, layout->rank, layout->shape)));
    if (h.column_major) {
        layout_make_column_major(layout);
    }
    TRY(stored_new(r, layout, made));
    stored *x = (*made)->tensor;
    x->big_endian = h.descr.text[0] == '>';
    TRY(stored_place(r, x, bytes, c.position));
    if (cursor_left(&c) > stored_size(x)) {
        return cursor_refuse(&c, "%" PRIu64 " bytes follow the array's elements",
                             cursor_left(&c) - stored_size(x));
    }
    return KEEL_OK;
}

static keel_status read_named(reader *r, const char *name, size_t size, extent *bytes,
                              node **pair) {
    size -= text_ends_with(name, EXTENSION) ? EXTENSION_SIZE : 0;
    TRY(node_text(&r->memory, NODE_STRING, name, size, &pair[0]));
    r->subject = pair[0];
    TRY(read_array(r, bytes, &pair[1]));
    r->subject = NULL;
    return KEEL_OK;
}

keel_status npy_read(reader *r, extent *file, contents *found) {
    const char *name = path_name(file->file->path);
    node *pair[2];
    TRY(read_named(r, name, strlen(name), file, pair));
    *found = (contents){"npy", pair[1], pair[0]};
    return KEEL_OK;
}

keel_status npz_read(reader *r, const node *members, contents *found) {
    found->format = "npz";
    TRY(node_items(&r->memory, NODE_DICT, NULL, members->count, &found->root));
    for (size_t i = 0; i < members->count; i += 2) {
        const node *name = members->items[i];
        if (!text_ends_with(name->text, EXTENSION)) {
            return reader_refuse(r, NO_OFFSET,
                                 "this zip archive is neither NumPy's nor PyTorch's, as it holds "
                                 "'%.*s'; unpack it and open the checkpoint inside",
                                 NAME_ARGUMENTS(name));
        }
        TRY(read_named(r, name->text, name->count, members->items[i + 1]->storage,
                       &found->root->items[i]));
    }
    return KEEL_OK;
}

/* Room for the longest shape, padded. */
enum { HEADER_ROOM = 512 };

static size_t make_header(const writer *w, const stored *x, char text[HEADER_ROOM]) {
    enum { START = MAGIC_SIZE + 4 };
    keel_dtype dtype = writer_dtype(w, x);
    int size = START + snprintf(text + START, HEADER_ROOM - START,
                                "{'descr': '%s%s', 'fortran_order': False, 'shape': (",
                                numpy_order(dtype), codes[dtype]);
    for (int axis = 0; axis < x->rank; axis++) {
        size += snprintf(text + size, (size_t)(HEADER_ROOM - size), "%s%" PRId64,
                         axis > 0 ? ", " : "", x->shape[axis]);
    }
    size += snprintf(text + size, (size_t)(HEADER_ROOM - size), "%s), }", x->rank == 1 ? "," : "");
    size_t padded = (size_t)(size / ALIGNMENT + 1) * ALIGNMENT;
    memset(text + size, ' ', padded - (size_t)size);
    text[padded - 1] = '\n';
    uint16_t version_and_size[] = {1, (uint16_t)(padded - START)};
    memcpy(text, MAGIC, sizeof MAGIC);
    memcpy(text + MAGIC_SIZE, version_and_size, sizeof version_and_size);
    return padded;
}

keel_status npy_write(writer *w) {
    char text[HEADER_ROOM];
    output_write(w->out, text, make_header(w, w->tensors->items[1]->tensor, text));
    return writer_elements(w, 0, NULL);
}

keel_status npz_write(writer *w) {
    archive_writer archive;
    TRY(archive_start(&archive, w, EXTENSION));
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        const stored *x = w->tensors->items[i + 1]->tensor;
        char text[HEADER_ROOM];
        size_t size = make_header(w, x, text);
        TRY(archive_begin_member(&archive, w->tensors->items[i], size + writer_size(w, x)));
        TRY(archive.data.take(&archive.data, text, size));
        TRY(writer_elements(w, i, &archive.data));
        archive_end_member(&archive);
    }
    archive_finish(&archive);
    return KEEL_OK;
}

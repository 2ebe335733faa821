/* A u64 size, a JSON header of that size, and the tensors' elements with no gaps between them. */
#include "checkpoint/formats.h"
#include "checkpoint/json.h"
#include "checkpoint/structure.h"
#include "checkpoint/writer.h"

#include <stdlib.h>

enum { SIZE_FIELD = 8, WIDEST_ELEMENT = 8 };

/* Only the last dtype, complex128, has no name, and so ends a search. */
static const char *const dtype_names[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = "BOOL",
    [KEEL_INT8] = "I8",
    [KEEL_UINT8] = "U8",
    [KEEL_INT16] = "I16",
    [KEEL_INT32] = "I32",
    [KEEL_INT64] = "I64",
    [KEEL_FLOAT16] = "F16",
    [KEEL_BFLOAT16] = "BF16",
    [KEEL_FLOAT32] = "F32",
    [KEEL_FLOAT64] = "F64",
    [KEEL_FLOAT8_E4M3FN] = "F8_E4M3",
    [KEEL_FLOAT8_E5M2] = "F8_E5M2",
    [KEEL_UINT16] = "U16",
    [KEEL_UINT32] = "U32",
    [KEEL_UINT64] = "U64",
    [KEEL_COMPLEX64] = "C64",
};

typedef struct header {
    reader *reader;
    extent *file;
    uint64_t data_start;
    contents *found;
} header;

static keel_status read_metadata(header *h, const node *given, uint64_t offset) {
    reader *r = h->reader;
    bool fine =
        h->found->metadata == NULL && (given->kind == NODE_DICT || given->kind == NODE_NONE);
    TRY(node_items(&r->memory, NODE_DICT, NULL, fine ? given->count : 0, &h->found->metadata));
    for (size_t i = 0; fine && i < given->count; i++) {
        const node *text = given->items[i];
        fine = text->kind == NODE_STRING;
        TRY(fine ? node_text(&r->memory, NODE_STRING, text->text, text->count,
                             &h->found->metadata->items[i])
                 : KEEL_OK);
    }
    if (!fine) {
        return reader_refuse(r, offset, METADATA_KEY " must be one object of strings");
    }
    return KEEL_OK;
}

static keel_status read_tensor(header *h, const node *fields, uint64_t offset, node **made) {
    reader *r = h->reader;
    const node *dtype_name = node_get(fields, "dtype");
    const node *offsets = node_get(fields, "data_offsets");
    int64_t ends[2] = {-1, -1};
    if (!node_is(dtype_name, NODE_STRING) || !node_ints(offsets, ends, 2) || ends[0] < 0 ||
        ends[1] < ends[0]) {
        return reader_refuse(r, offset, "it lacks a dtype, or two data_offsets in order");
    }
    keel_dtype dtype = 0;
    while (dtype_names[dtype] != NULL && !node_equals(dtype_name, dtype_names[dtype])) {
        dtype++;
    }
    if (dtype_names[dtype] == NULL) {
        return reader_refuse(r, offset, "Keel has no dtype '%.*s'", NAME_ARGUMENTS(dtype_name));
    }
    keel_layout layout;
    TRY(stored_layout(r, offset, dtype, node_get(fields, "shape"), &layout));
    TRY(stored_new(r, &layout, made));
    stored *x = (*made)->tensor;
    if (stored_size(x) != (uint64_t)(ends[1] - ends[0])) {
        return reader_refuse(
            r, offset, "%s %s takes %" PRIu64 " bytes, but its data_offsets span %" PRId64,
            keel_dtype_name(dtype), SHAPE_TEXT(&layout), stored_size(x), ends[1] - ends[0]);
    }
    return stored_place(r, x, h->file, h->data_start + (uint64_t)ends[0]);
}

static keel_status read_member(void *visitor, const node *key, const node *value, uint64_t offset) {
    header *h = visitor;
    reader *r = h->reader;
    if (node_equals(key, METADATA_KEY)) {
        return read_metadata(h, value, offset);
    }
    node *pair[2];
    TRY(node_text(&r->memory, NODE_STRING, key->text, key->count, &pair[0]));
    r->subject = pair[0];
    TRY(read_tensor(h, value, offset, &pair[1]));
    r->subject = NULL;
    return node_append(&r->memory, h->found->root, pair, 2);
}

static int compare_starts(const void *a, const void *b) {
    uint64_t first = ((node *const *)a)[1]->tensor->start;
    uint64_t second = ((node *const *)b)[1]->tensor->start;
    return (first > second) - (first < second);
}

/* The format forbids bytes that belong to no tensor, or to two. */
static keel_status check_tiling(const header *h, arena *scratch) {
    reader *r = h->reader;
    node *sorted = NULL;
    TRY(node_items(scratch, NODE_DICT, h->found->root->items, h->found->root->count, &sorted));
    qsort(sorted->items, sorted->count / 2, 2 * sizeof(node *), compare_starts);
    uint64_t end = h->data_start;
    for (size_t i = 0; i < sorted->count; i += 2) {
        const stored *x = sorted->items[i + 1]->tensor;
        if (stored_size(x) > 0 && x->start != end) {
            r->subject = sorted->items[i];
            return reader_refuse(r, x->start, "its data %s",
                                 x->start < end ? "overlaps another's" : "follows a gap");
        }
        end += stored_size(x);
    }
    if (end != h->file->size) {
        return reader_refuse(r, end, "%" PRIu64 " bytes follow the last tensor",
                             h->file->size - end);
    }
    return KEEL_OK;
}

static keel_status read_header(header *h, arena *text_memory, arena *scratch) {
    cursor c;
    uint64_t size = 0;
    uint8_t *text = NULL;
    node *emptied = NULL;
    TRY(cursor_start(&c, h->reader, h->file, false));
    TRY(cursor_number(&c, SIZE_FIELD, &size));
    TRY(cursor_copy(&c, text_memory, size, &text));
    h->data_start = c.position;
    size_t spaces = 0;
    while (spaces < size && text[spaces] <= ' ') {
        spaces++;
    }
    if (spaces == size || text[spaces] != '{') {
        return reader_refuse(h->reader, SIZE_FIELD, "the header is not a JSON object");
    }
    TRY(json_parse(h->reader, &(json_source){text, size, SIZE_FIELD, read_member, h}, scratch,
                   &emptied));
    return check_tiling(h, scratch);
}

keel_status safetensors_read(reader *r, extent *file, contents *found) {
    *found = (contents){"safetensors"};
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &found->root));
    arena text_memory = {r->cx};
    arena scratch = {r->cx};
    keel_status status = read_header(&(header){r, file, 0, found}, &text_memory, &scratch);
    arena_release(&scratch);
    arena_release(&text_memory);
    TRY(status);

    const node *structure = node_get(found->metadata, STRUCTURE_KEY);
    node *root = NULL;
    TRY(structure != NULL ? structure_read(r, structure, found->root, &root) : KEEL_OK);
    if (root != NULL) {
        found->root = root;
        node_take(found->metadata, STRUCTURE_KEY);
    }
    return KEEL_OK;
}

static void print_plainly(void *out, const char *text, size_t size) {
    output_write(out, text, size);
}

/* JSON inside a JSON string. It has no control characters, so only these two need escaping. */
static void print_quoted(void *out, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        output_write(out, "\\", text[i] == '"' || text[i] == '\\');
        output_write(out, text + i, 1);
    }
}

static keel_status start_json(output *out, yajl_print_t print, yajl_gen *json) {
    *json = yajl_gen_alloc(NULL);
    if (*json == NULL) {
        return keel_fail(out->cx, KEEL_ERROR_MEMORY, "out of memory for the header");
    }
    yajl_gen_config(*json, yajl_gen_print_callback, print, out);
    return KEEL_OK;
}

static keel_status write_metadata(writer *w, yajl_gen json) {
    json_word(json, METADATA_KEY);
    yajl_gen_map_open(json);
    for (size_t i = 0; w->metadata != NULL && i < w->metadata->count; i += 2) {
        if (w->plain || !node_equals(w->metadata->items[i], STRUCTURE_KEY)) {
            structure_write(json, w->metadata->items[i]);
            structure_write(json, w->metadata->items[i + 1]);
        }
    }
    if (!w->plain) {
        yajl_gen inner = NULL;
        TRY(start_json(w->out, print_quoted, &inner));
        json_word(json, STRUCTURE_KEY);
        yajl_gen_number(json, "\"", 1); /* opens the string, and counts as the key's value */
        structure_write(inner, w->root);
        output_text(w->out, "\"");
        yajl_gen_free(inner);
    }
    yajl_gen_map_close(json);
    return KEEL_OK;
}

static size_t width_of(const writer *w, size_t position) {
    return keel_dtype_size(writer_dtype(w, w->tensors->items[position + 1]->tensor));
}

/* The header keeps the tensors' order. The data has the widest elements first, so all are aligned.
 */
static keel_status write_header(writer *w, yajl_gen json) {
    int64_t next[WIDEST_ELEMENT + 1] = {0};
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        for (size_t narrower = width_of(w, i) / 2; narrower > 0; narrower /= 2) {
            next[narrower] += (int64_t)writer_size(w, w->tensors->items[i + 1]->tensor);
        }
    }
    yajl_gen_map_open(json);
    TRY(w->metadata != NULL || !w->plain ? write_metadata(w, json) : KEEL_OK);
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        const stored *x = w->tensors->items[i + 1]->tensor;
        if (node_equals(w->tensors->items[i], METADATA_KEY)) {
            return keel_fail(w->out->cx, KEEL_ERROR_VALUE,
                             "safetensors cannot have a tensor named " METADATA_KEY);
        }
        int64_t *start = &next[width_of(w, i)];
        int64_t ends[] = {*start, *start + (int64_t)writer_size(w, x)};
        *start = ends[1];
        structure_write(json, w->tensors->items[i]);
        yajl_gen_map_open(json);
        json_word(json, "dtype");
        json_word(json, dtype_names[writer_dtype(w, x)]);
        json_word(json, "shape");
        json_ints(json, x->shape, x->rank);
        json_word(json, "data_offsets");
        json_ints(json, ends, 2);
        yajl_gen_map_close(json);
    }
    yajl_gen_map_close(json);
    return KEEL_OK;
}

keel_status safetensors_write(writer *w) {
    output *out = w->out;
    yajl_gen json = NULL;
    output_number(out, SIZE_FIELD, 0);
    TRY(start_json(out, print_plainly, &json));
    keel_status status = write_header(w, json);
    yajl_gen_free(json);
    TRY(status);
    output_write(out, "        ", -out->position % WIDEST_ELEMENT);
    if (out->position - SIZE_FIELD > MAX_HEADER_SIZE) {
        return keel_fail(out->cx, KEEL_ERROR_VALUE,
                         "the header would be past safetensors' limit of %d bytes",
                         MAX_HEADER_SIZE);
    }
    output_patch(out, 0, SIZE_FIELD, out->position - SIZE_FIELD);
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        for (size_t i = 0; i < w->tensors->count; i += 2) {
            TRY(width_of(w, i) == width ? writer_elements(w, i, NULL) : KEEL_OK);
        }
    }
    return KEEL_OK;
}

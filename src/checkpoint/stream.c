/* A dense record is u32 0, u64 levels, for each a u64 size in bytes and u64 offsets, then the
 * tensor. A SelectedRows is u32 0, u64 count, i64 rows, i64 height, then the tensor. The tensor is
 * u32 0, i32 size, a TensorDesc of that size, then the elements. */
#include "checkpoint/stream.h"

#include "checkpoint/program.h"
#include "checkpoint/text.h"
#include "checkpoint/writer.h"

#include <stdio.h>

enum { LONGEST_DESCRIPTION = 1024, DTYPE_TAG = 0x08 };

static keel_status read_version(cursor *c) {
    uint64_t offset = cursor_offset(c);
    uint64_t version = 0;
    TRY(cursor_number(c, 4, &version));
    if (version != 0) {
        return reader_refuse(
            c->reader, offset,
            "this is not a Paddle tensor record: its version is %" PRIu64 ", not 0", version);
    }
    return KEEL_OK;
}

static keel_status place_elements(cursor *c, const keel_layout *layout, node **made) {
    TRY(stored_new(c->reader, layout, made));
    TRY(stored_place(c->reader, (*made)->tensor, c->bytes, c->position));
    return cursor_skip(c, stored_size((*made)->tensor));
}

static keel_status read_tensor(cursor *c, keel_layout *layout, node **made) {
    reader *r = c->reader;
    uint8_t description[LONGEST_DESCRIPTION];
    uint64_t size = 0;
    TRY(read_version(c));
    TRY(cursor_number(c, 4, &size));
    if (size > sizeof description) {
        return cursor_refuse(c, "a tensor's description cannot be %" PRIu64 " bytes long", size);
    }
    uint64_t offset = cursor_offset(c);
    TRY(cursor_read(c, description, size));
    TRY(description_decode(r, offset, description, size, layout));
    TRY(reader_locate(r, offset,
                      layout_init(r->cx, layout, layout->dtype, layout->rank, layout->shape)));
    return place_elements(c, layout, made);
}

static keel_status read_dense(cursor *c, uint64_t depth, arena *scratch, node **made) {
    reader *r = c->reader;
    uint64_t offset = cursor_offset(c);
    if (depth > LOD_MAX_LEVELS) {
        return cursor_refuse(c,
                             "the file is truncated or damaged: %" PRIu64 " is neither a number "
                             "of LoD levels nor one of selected rows that are there",
                             depth);
    }
    lod_level levels[LOD_MAX_LEVELS];
    for (size_t i = 0; i < depth; i++) {
        uint64_t size = 0;
        uint8_t *offsets = NULL;
        TRY(cursor_number(c, 8, &size));
        if (size % sizeof(int64_t) != 0) {
            return cursor_refuse(c, "a LoD level cannot be %" PRIu64 " bytes long", size);
        }
        TRY(cursor_copy(c, scratch, size, &offsets));
        levels[i] = (lod_level){(const void *)offsets, size / sizeof(int64_t)};
    }
    keel_layout layout;
    TRY(read_tensor(c, &layout, made));
    lod **result = &(*made)->tensor->lod;
    TRY(reader_locate(r, offset, lod_new(r->cx, levels, depth, &layout, result)));
    return arena_adopt(&r->memory, *result);
}

bool is_selected_rows(const node *self) {
    if (!node_is(self, NODE_DICT) || self->count != 6) {
        return false;
    }
    const node *rows = node_get(self, "rows");
    const node *value = node_get(self, "value");
    return node_is(node_get(self, "height"), NODE_INT) && node_is(rows, NODE_TENSOR) &&
           node_is(value, NODE_TENSOR) && rows->tensor->dtype == KEEL_INT64 &&
           rows->tensor->rank == 1 && value->tensor->rank > 0 &&
           rows->tensor->shape[0] <= value->tensor->shape[0] && rows->tensor->lod == NULL &&
           value->tensor->lod == NULL;
}

static keel_status read_selected_rows(cursor *c, int64_t count, node **made) {
    static const char *const keys[] = {"rows", "height", "value"};
    arena *memory = &c->reader->memory;
    uint64_t offset = cursor_offset(c);
    node *items[6];
    for (size_t i = 0; i < 3; i++) {
        TRY(node_text(memory, NODE_STRING, keys[i], strlen(keys[i]), &items[2 * i]));
    }
    keel_layout layout;
    uint64_t height = 0;
    TRY(layout_init(c->reader->cx, &layout, KEEL_INT64, 1, &count));
    TRY(place_elements(c, &layout, &items[1]));
    TRY(cursor_number(c, 8, &height));
    TRY(node_new(memory, (node){NODE_INT, .integer = (int64_t)height}, &items[3]));
    TRY(read_tensor(c, &layout, &items[5]));
    TRY(node_items(memory, NODE_DICT, items, 6, made));
    if (!is_selected_rows(*made)) {
        return reader_refuse(c->reader, offset, "%" PRId64 " rows are selected from shape %s",
                             count, SHAPE_TEXT(&layout));
    }
    return KEEL_OK;
}

/* No tag tells the two kinds apart. But where a SelectedRows has the start of its tensor, a dense
 * record has its dtype's tag or a LoD offset of 2^33 or more. */
static keel_status has_selected_rows(cursor ahead, uint64_t count, bool *selected) {
    *selected = false;
    if (cursor_left(&ahead) < 17 || count > (cursor_left(&ahead) - 17) / 8) {
        return KEEL_OK;
    }
    uint64_t version = 0, size = 0, tag = 0;
    TRY(cursor_skip(&ahead, 8 * count + 8));
    TRY(cursor_number(&ahead, 4, &version));
    TRY(cursor_number(&ahead, 4, &size));
    TRY(cursor_number(&ahead, 1, &tag));
    *selected = version == 0 && size >= 2 && size <= LONGEST_DESCRIPTION && tag == DTYPE_TAG;
    return KEEL_OK;
}

static keel_status read_record(cursor *c, node **made) {
    uint64_t count = 0;
    bool selected = false;
    TRY(read_version(c));
    TRY(cursor_number(c, 8, &count));
    TRY(has_selected_rows(*c, count, &selected));
    if (selected) {
        return read_selected_rows(c, (int64_t)count, made);
    }
    arena scratch = {c->reader->cx};
    keel_status status = read_dense(c, count, &scratch, made);
    arena_release(&scratch);
    return status;
}

static keel_status start(cursor *c, reader *r, input_file *file) {
    extent *bytes = NULL;
    TRY(extent_of_file(r, file, &bytes));
    return cursor_start(c, r, bytes, false);
}

keel_status stream_read_one(reader *r, input_file *file, node **record) {
    cursor c;
    TRY(start(&c, r, file));
    TRY(read_record(&c, record));
    if (cursor_left(&c) > 0) {
        return cursor_refuse(&c, "%" PRIu64 " bytes follow the file's one tensor", cursor_left(&c));
    }
    return KEEL_OK;
}

keel_status stream_read_all(reader *r, input_file *file, node **records) {
    cursor c;
    TRY(start(&c, r, file));
    TRY(node_items(&r->memory, NODE_LIST, NULL, 0, records));
    do {
        node *name = NULL;
        node *record = NULL;
        TRY(trail_name(&r->memory, &(trail){.position = (*records)->count}, &name));
        r->subject = name;
        TRY(read_record(&c, &record));
        TRY(node_append(&r->memory, *records, &record, 1));
    } while (cursor_left(&c) > 0);
    r->subject = NULL;
    return KEEL_OK;
}

static keel_status read_named(cursor *c, const program *names, node **root) {
    reader *r = c->reader;
    const node *variables = names->variables;
    TRY(node_items(&r->memory, NODE_DICT, variables->items, variables->count, root));
    for (size_t i = 0; i < variables->count; i += 2) {
        uint64_t offset = cursor_offset(c);
        r->subject = variables->items[i];
        TRY(read_record(c, &(*root)->items[i + 1]));
        TRY(program_check(r, names, i, (*root)->items[i + 1], offset));
    }
    r->subject = NULL;
    if (cursor_left(c) > 0) {
        return cursor_refuse(c, "%" PRIu64 " bytes follow the %" PRIu32 " tensors that %s names",
                             cursor_left(c), variables->count / 2, path_name(names->path));
    }
    return KEEL_OK;
}

keel_status stream_read(reader *r, extent *file, contents *found) {
    const char *path = file->file->path;
    cursor c;
    *found = (contents){"paddle-stream"};
    if (!path_is_combined(path)) {
        TRY(node_text(&r->memory, NODE_STRING, path_name(path), strlen(path_name(path)),
                      &found->name));
        r->subject = found->name;
        TRY(cursor_start(&c, r, file, false));
        TRY(read_record(&c, &found->root));
        r->subject = NULL;
        if (cursor_left(&c) == 0) {
            return KEEL_OK;
        }
    }
    *found = (contents){"paddle-combined"};
    program names;
    TRY(program_beside(r, path, &names));
    TRY(cursor_start(&c, r, file, false));
    return names.path != NULL ? read_named(&c, &names, &found->root)
                              : stream_read_all(r, file->file, &found->root);
}

static keel_status write_tensor(writer *w, size_t position) {
    const stored *x = w->tensors->items[position + 1]->tensor;
    uint8_t description[MAX_DESCRIPTION_SIZE];
    size_t size = description_encode(description, writer_dtype(w, x), x->rank, x->shape);
    output_number(w->out, 4, 0);
    output_number(w->out, 4, size);
    output_write(w->out, description, size);
    return writer_elements(w, position, NULL);
}

static keel_status write_selected_rows(writer *w) {
    const node *rows = node_get(w->root, "rows");
    size_t rows_at = w->tensors->items[1] == rows ? 0 : 2;
    output_number(w->out, 4, 0);
    output_number(w->out, 8, (uint64_t)rows->tensor->shape[0]);
    TRY(writer_elements(w, rows_at, NULL));
    output_number(w->out, 8, (uint64_t)node_get(w->root, "height")->integer);
    return write_tensor(w, 2 - rows_at);
}

keel_status stream_write(writer *w) {
    if (is_selected_rows(w->root)) {
        return write_selected_rows(w);
    }
    for (size_t i = 0; i < w->tensors->count; i += 2) {
        const lod *levels = w->tensors->items[i + 1]->tensor->lod;
        size_t depth = levels != NULL ? levels->depth : 0;
        output_number(w->out, 4, 0);
        output_number(w->out, 8, depth);
        for (size_t level = 0; level < depth; level++) {
            size_t size = levels->levels[level].count * sizeof(int64_t);
            output_number(w->out, 8, size);
            output_write(w->out, levels->levels[level].offsets, size);
        }
        TRY(write_tensor(w, i));
    }
    return KEEL_OK;
}

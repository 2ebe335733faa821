/* Field numbers and codes are those of Paddle's framework.proto. */
#include "checkpoint/program.h"

#include "checkpoint/json.h"
#include "checkpoint/text.h"

#include <pb_decode.h>
#include <pb_encode.h>
#include <stdio.h>

static const struct {
    uint8_t code;
    const char *pir;
} dtypes[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = {0, "0.t_bool"},
    [KEEL_INT16] = {1, "0.t_i16"},
    [KEEL_INT32] = {2, "0.t_i32"},
    [KEEL_INT64] = {3, "0.t_i64"},
    [KEEL_FLOAT16] = {4, "0.t_f16"},
    [KEEL_FLOAT32] = {5, "0.t_f32"},
    [KEEL_FLOAT64] = {6, "0.t_f64"},
    [KEEL_UINT8] = {20, "0.t_ui8"},
    [KEEL_INT8] = {21, "0.t_i8"},
    [KEEL_BFLOAT16] = {22, "0.t_bf16"},
    [KEEL_COMPLEX64] = {23, "0.t_c64"},
    [KEEL_COMPLEX128] = {24, "0.t_c128"},
    [KEEL_FLOAT8_E4M3FN] = {32, "0.t_f8e4m3fn"},
    [KEEL_FLOAT8_E5M2] = {33, "0.t_f8e5m2"},
    [KEEL_UINT16] = {36},
    [KEEL_UINT32] = {37},
    [KEEL_UINT64] = {38},
};

enum { DESCRIPTION_DTYPE = 1, DESCRIPTION_DIMS = 2 };
enum { PROGRAM_BLOCKS = 1, BLOCK_VARIABLES = 3 };
enum { VARIABLE_NAME = 1, VARIABLE_TYPE = 2, VARIABLE_PERSISTABLE = 3 };
enum { TYPE_KIND = 1, TYPE_SELECTED_ROWS = 2, TYPE_DENSE = 3, DENSE_DESCRIPTION = 1 };
enum { KIND_FEED = 9, KIND_FETCH = 10, KIND_READER = 15, KIND_RAW = 17 };

/* A message in memory, and one of its fields. */
typedef struct message {
    const uint8_t *data;
    size_t size;
    uint64_t offset;
} message;

typedef struct field {
    uint32_t number;
    bool is_integer;
    uint64_t integer;
    message inner; /* empty unless the field has a length */
} field;

static void advance(message *m, size_t size) {
    *m = (message){m->data + size, m->size - size, m->offset + size};
}

static keel_status next_field(reader *r, message *m, field *f) {
    pb_istream_t stream = pb_istream_from_buffer(m->data, m->size);
    pb_wire_type_t type = PB_WT_VARINT;
    bool ended = false;
    *f = (field){0};
    bool fine = pb_decode_tag(&stream, &type, &f->number, &ended) && f->number != 0;
    f->is_integer = type == PB_WT_VARINT;
    fine = fine && (f->is_integer || type == PB_WT_STRING ? pb_decode_varint(&stream, &f->integer)
                                                          : pb_skip_field(&stream, type));
    if (!fine || (type == PB_WT_STRING && f->integer > stream.bytes_left)) {
        return reader_refuse(r, m->offset, "a protobuf field is truncated or damaged");
    }
    advance(m, m->size - stream.bytes_left);
    f->inner = (message){m->data, type == PB_WT_STRING ? f->integer : 0, m->offset};
    advance(m, f->inner.size);
    return KEEL_OK;
}

/* The last field of that number; its number is 0 if there is none. */
static keel_status find_field(reader *r, message m, uint32_t number, field *found) {
    *found = (field){.inner = {m.data, 0, m.offset}};
    for (field f; m.size > 0;) {
        TRY(next_field(r, &m, &f));
        *found = f.number == number ? f : *found;
    }
    return KEEL_OK;
}

static keel_status add_extent(reader *r, uint64_t offset, uint64_t length, keel_layout *layout) {
    if (layout->rank == KEEL_MAX_RANK) {
        return reader_refuse(r, offset, "the rank is past the limit of %d", KEEL_MAX_RANK);
    }
    layout->shape[layout->rank++] = (int64_t)length;
    return KEEL_OK;
}

/* Paddle writes a field for each extent, but protobuf lets any writer pack them into one. */
static keel_status add_extents(reader *r, uint64_t offset, const field *f, keel_layout *layout) {
    if (f->is_integer) {
        return add_extent(r, offset, f->integer, layout);
    }
    pb_istream_t packed = pb_istream_from_buffer(f->inner.data, f->inner.size);
    for (uint64_t length = 0; packed.bytes_left > 0;) {
        if (!pb_decode_varint(&packed, &length)) {
            return reader_refuse(r, offset, "the shape is damaged");
        }
        TRY(add_extent(r, offset, length, layout));
    }
    return KEEL_OK;
}

keel_status description_decode(reader *r, uint64_t offset, const uint8_t *data, size_t size,
                               keel_layout *layout) {
    field type = {0};
    layout->rank = 0;
    for (message m = {data, size, offset}; m.size > 0;) {
        field f;
        TRY(next_field(r, &m, &f));
        type = f.number == DESCRIPTION_DTYPE ? f : type;
        if (f.number == DESCRIPTION_DIMS) {
            TRY(add_extents(r, offset, &f, layout));
        }
    }
    if (!type.is_integer) {
        return reader_refuse(r, offset, "a tensor's description has no dtype");
    }
    for (layout->dtype = 0; layout->dtype < KEEL_DTYPE_COUNT; layout->dtype++) {
        if (dtypes[layout->dtype].code == type.integer) {
            return KEEL_OK;
        }
    }
    return reader_refuse(r, offset, "Paddle's type %" PRIu64 " is not a dtype", type.integer);
}

size_t description_encode(uint8_t data[MAX_DESCRIPTION_SIZE], keel_dtype dtype, int rank,
                          const int64_t *shape) {
    pb_ostream_t stream = pb_ostream_from_buffer(data, MAX_DESCRIPTION_SIZE);
    pb_encode_tag(&stream, PB_WT_VARINT, DESCRIPTION_DTYPE);
    pb_encode_varint(&stream, dtypes[dtype].code);
    for (int axis = 0; axis < rank; axis++) {
        pb_encode_tag(&stream, PB_WT_VARINT, DESCRIPTION_DIMS);
        pb_encode_varint(&stream, (uint64_t)shape[axis]);
    }
    return stream.bytes_written;
}

static keel_status declare(reader *r, const char *name, size_t size, keel_layout *layout,
                           node *variables) {
    if (!text_is_utf8(name, size)) {
        return reader_refuse(r, NO_OFFSET, "a variable's name is not UTF-8");
    }
    node *pair[2];
    layout->contiguous = true;
    TRY(node_text(&r->memory, NODE_STRING, name, size, &pair[0]));
    TRY(stored_new(r, layout, &pair[1]));
    return node_append(&r->memory, variables, pair, 2);
}

static keel_status read_variable(reader *r, message variable, node *variables) {
    field persistable, name, type, kind, description;
    TRY(find_field(r, variable, VARIABLE_PERSISTABLE, &persistable));
    TRY(find_field(r, variable, VARIABLE_TYPE, &type));
    TRY(find_field(r, type.inner, TYPE_KIND, &kind));
    if (persistable.integer == 0 || kind.integer == KIND_FEED || kind.integer == KIND_FETCH ||
        kind.integer == KIND_READER || kind.integer == KIND_RAW) {
        return KEEL_OK;
    }
    TRY(find_field(r, variable, VARIABLE_NAME, &name));
    TRY(find_field(r, type.inner, TYPE_DENSE, &description));
    TRY(description.number != 0 ? find_field(r, description.inner, DENSE_DESCRIPTION, &description)
                                : find_field(r, type.inner, TYPE_SELECTED_ROWS, &description));
    keel_layout layout = {0};
    message m = description.inner;
    TRY(description_decode(r, m.offset, m.data, m.size, &layout));
    return declare(r, (const char *)name.inner.data, name.inner.size, &layout, variables);
}

static keel_status read_protobuf(reader *r, extent *file, arena *scratch, node *variables) {
    uint8_t *data = NULL;
    TRY(extent_read(r, file, scratch, &data));
    for (message blocks = {data, file->size}; blocks.size > 0;) {
        field block, f;
        TRY(next_field(r, &blocks, &block));
        while (block.number == PROGRAM_BLOCKS && block.inner.size > 0) {
            TRY(next_field(r, &block.inner, &f));
            TRY(f.number == BLOCK_VARIABLES ? read_variable(r, f.inner, variables) : KEEL_OK);
        }
    }
    return KEEL_OK;
}

/* In PIR, an attribute is {"N": name, "AT": {"D": value}}. */
static const node *attribute(const node *attributes, const char *name) {
    for (size_t i = 0; node_at(attributes, i) != NULL; i++) {
        if (node_equals(node_get(node_at(attributes, i), "N"), name)) {
            return node_get(node_get(node_at(attributes, i), "AT"), "D");
        }
    }
    return NULL;
}

static keel_status read_op(reader *r, const node *op, node *variables) {
    const node *name = node_at(node_get(op, "A"), 3);
    const node *result = node_get(op, "O");
    if (node_equals(node_get(op, "#"), "1.data")) {
        const node *saved = node_get(node_at(attribute(node_get(op, "OA"), "persistable"), 0), "D");
        if (!node_is(saved, NODE_BOOL) || !saved->integer) {
            return KEEL_OK;
        }
        name = attribute(node_get(op, "A"), "name");
        result = node_at(result, 0);
    } else if (!node_equals(node_get(op, "#"), "p")) {
        return KEEL_OK;
    }
    const node *type = node_get(node_get(result, "TT"), "D");
    keel_layout layout = {0};
    while (layout.dtype < KEEL_DTYPE_COUNT &&
           (dtypes[layout.dtype].pir == NULL ||
            !node_equals(node_get(node_at(type, 0), "#"), dtypes[layout.dtype].pir))) {
        layout.dtype++;
    }
    if (!node_is(name, NODE_STRING) || layout.dtype == KEEL_DTYPE_COUNT ||
        !node_ints(node_at(type, 1), layout.shape, KEEL_MAX_RANK)) {
        return reader_refuse(r, NO_OFFSET, "a parameter lacks its name, dtype or shape");
    }
    layout.rank = (int)node_at(type, 1)->count;
    return declare(r, name->text, name->count, &layout, variables);
}

/* A program holds regions, which hold blocks, which hold ops, which may hold regions. */
static keel_status read_parts(reader *r, const node *whole, size_t level, node *variables) {
    static const char *const levels[] = {"regions", "blocks", "ops"};
    const node *parts = node_get(whole, levels[level]);
    for (size_t i = 0; node_at(parts, i) != NULL; i++) {
        TRY(level == 2 ? read_op(r, node_at(parts, i), variables) : KEEL_OK);
        TRY(read_parts(r, node_at(parts, i), (level + 1) % 3, variables));
    }
    return KEEL_OK;
}

static keel_status read_pir(reader *r, extent *file, arena *scratch, node **variables) {
    node *root = NULL;
    TRY(json_read(r, file, scratch, &root));
    if (!node_equals(node_get(node_get(root, "base_code"), "magic"), "pir")) {
        *variables = NULL;
        return KEEL_OK;
    }
    return read_parts(r, node_get(root, "program"), 0, *variables);
}

/* Several blocks may declare one variable. */
static void merge_equal_names(node *variables) {
    dict_sort(variables);
    uint32_t kept = 0;
    for (size_t i = 0; i < variables->count; i += 2) {
        if (kept == 0 || node_compare(variables->items[kept - 2], variables->items[i]) != 0) {
            variables->items[kept++] = variables->items[i];
            variables->items[kept++] = variables->items[i + 1];
        }
    }
    variables->count = kept;
}

keel_status program_read(reader *r, const char *path, program *found) {
    *found = (program){0};
    input_file *file = NULL;
    TRY(reader_open(r, path, true, &file));
    if (file == NULL || file->info.kind == KEEL_FILE_FOLDER) {
        return KEEL_OK;
    }
    extent *bytes = NULL;
    node *variables = NULL;
    TRY(extent_of_file(r, file, &bytes));
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &variables));
    arena scratch = {r->cx};
    keel_status status = text_ends_with(path, ".json")
                             ? read_pir(r, bytes, &scratch, &variables)
                             : read_protobuf(r, bytes, &scratch, variables);
    arena_release(&scratch);
    if (status == KEEL_OK && variables != NULL) {
        merge_equal_names(variables);
        *found = (program){file->path, variables};
    }
    return status;
}

bool path_is_combined(const char *path) {
    return text_ends_with(path, ".pdiparams") || strcmp(path_name(path), "params") == 0 ||
           strcmp(path_name(path), "__params__") == 0;
}

keel_status program_beside(reader *r, const char *path, program *found) {
    static const char *const endings[2][2] = {{".json", ".pdmodel"}, {"__model__", "model"}};
    const char *dot = strrchr(path_name(path), '.');
    bool old_style = dot == NULL && path_is_combined(path);
    const char *end = old_style ? path_name(path) : dot != NULL ? dot : path + strlen(path);
    *found = (program){0};
    for (size_t i = 0; i < 2 && found->path == NULL; i++) {
        char beside[KEEL_PATH_SIZE + 16];
        (void)snprintf(beside, sizeof beside, "%.*s%s", (int)(end - path), path,
                       endings[old_style][i]);
        TRY(strcmp(beside, path) != 0 ? program_read(r, beside, found) : KEEL_OK);
    }
    return KEEL_OK;
}

keel_status program_check(reader *r, const program *self, size_t position, const node *record,
                          uint64_t offset) {
    const stored *declared = self->variables->items[position + 1]->tensor;
    bool dense = record->kind == NODE_TENSOR;
    const stored *x = dense ? record->tensor : node_get(record, "value")->tensor;
    bool same = x->dtype == declared->dtype && x->rank == declared->rank;
    for (int axis = dense ? 0 : 1; same && axis < x->rank; axis++) {
        same = declared->shape[axis] < 0 || declared->shape[axis] == x->shape[axis];
    }
    if (!same) {
        return reader_refuse(r, offset, "it is %s %s here, but %s %s in %s",
                             keel_dtype_name(x->dtype), INTS_TEXT(x->shape, x->rank),
                             keel_dtype_name(declared->dtype),
                             INTS_TEXT(declared->shape, declared->rank), path_name(self->path));
    }
    return KEEL_OK;
}

/* All that a pickle may name. Each builder takes the arguments that the real writer passes, and
 * leaves `*made` alone on any others. */
#include "checkpoint/numpy.h"
#include "checkpoint/pickle.h"
#include "core/cast.h"
#include "core/utf8.h"

#include <stdio.h>

static bool is_array(const node *self) {
    return node_is(self, NODE_TENSOR) && (self->flags & NODE_IS_ARRAY) != 0;
}

static bool is_text(const node *self) {
    return node_is(self, NODE_STRING) || (node_is(self, NODE_SPAN) && self->detail == NODE_STRING);
}

/* One argument that many calls share is paid for each time. */
static keel_status copy_items(unpickler *u, node_kind kind, const node *from, node **made) {
    size_t count = from != NULL ? from->count : 0;
    TRY(reader_spend(u->reader, count * sizeof(node *)));
    return node_items(&u->reader->memory, kind, count > 0 ? from->items : NULL, count, made);
}

static keel_status build_sequence(unpickler *u, node_kind kind, const node *arguments,
                                  node **made) {
    bool fine =
        arguments->count == 0 || (arguments->count == 1 && node_is_sequence(node_at(arguments, 0)));
    return fine ? copy_items(u, kind, node_at(arguments, 0), made) : KEEL_OK;
}

static keel_status build_tuple(unpickler *u, const node *arguments, node **made) {
    return build_sequence(u, NODE_TUPLE, arguments, made);
}

/* Paddle pickles a tensor as tuple((name, array)). An ordinary tuple is never written as a call. */
static keel_status build_paddle_tensor(unpickler *u, const node *arguments, node **made) {
    const node *pair = node_at(arguments, 0);
    if (arguments->count != 1 || !is_text(node_at(pair, 0)) || !is_array(node_at(pair, 1)) ||
        pair->count != 2) {
        return build_tuple(u, arguments, made);
    }
    TRY(node_new(&u->reader->memory,
                 (node){NODE_TENSOR, NODE_HAS_TENSORS, .tensor = pair->items[1]->tensor}, made));
    u->named_tensor = *made;
    u->tensor_name = pair->items[0];
    return KEEL_OK;
}

static keel_status build_list(unpickler *u, const node *arguments, node **made) {
    return build_sequence(u, NODE_LIST, arguments, made);
}

/* From nothing, from a dict, or as Python 2 did from a list of pairs. */
static keel_status build_dict(unpickler *u, const node *arguments, node **made) {
    const node *from = node_at(arguments, 0);
    if (arguments->count > 1 || (from != NULL && !node_has_items(from))) {
        return KEEL_OK;
    }
    node *dict = NULL;
    TRY(copy_items(u, NODE_DICT, node_is(from, NODE_DICT) ? from : NULL, &dict));
    for (size_t i = 0; node_at(from, i) != NULL; i++) {
        const node *pair = node_at(from, i);
        if (!node_is_sequence(pair) || pair->count != 2) {
            return KEEL_OK;
        }
        TRY(reader_spend(u->reader, 4 * sizeof(node *)));
        TRY(node_append(&u->reader->memory, dict, pair->items, 2));
    }
    *made = dict;
    return KEEL_OK;
}

static keel_status build_default_dict(unpickler *u, const node *arguments, node **made) {
    return arguments->count <= 1 ? copy_items(u, NODE_DICT, NULL, made) : KEEL_OK;
}

static keel_status build_parameter(unpickler *u, const node *arguments, node **made) {
    (void)u;
    *made = node_is(node_at(arguments, 0), NODE_TENSOR) ? node_at(arguments, 0) : NULL;
    return KEEL_OK;
}

/* A version, or a device with or without its index. */
static keel_status build_string(unpickler *u, const node *arguments, node **made) {
    node *text = node_at(arguments, 0);
    const node *index = node_at(arguments, 1);
    TRY(pickle_resolve(u, text));
    if (node_is(text, NODE_STRING) && arguments->count == 1) {
        *made = text;
    } else if (node_is(text, NODE_STRING) && text->count < 32 && node_is(index, NODE_INT)) {
        char device[64];
        int size = snprintf(device, sizeof device, "%s:%" PRId64, text->text, index->integer);
        return node_text(&u->reader->memory, NODE_STRING, device, (size_t)size, made);
    }
    return KEEL_OK;
}

/* How Paddle pickles a raw DenseTensor: eval("data", {"data": array}). Nothing is evaluated. */
static keel_status build_from_eval(unpickler *u, const node *arguments, node **made) {
    (void)u;
    const node *scope = node_at(arguments, 1);
    if (arguments->count == 2 && node_equals(arguments->items[0], "data") &&
        node_is(scope, NODE_DICT) && scope->count == 2 && is_array(node_get(scope, "data"))) {
        *made = scope->items[1];
    }
    return KEEL_OK;
}

/* A tensor with Python attributes: (builder, class, the builder's arguments, attributes). */
static keel_status build_from_type(unpickler *u, const node *arguments, node **made) {
    const node *inner = node_at(arguments, 0);
    bool fine = arguments->count == 4 && inner->kind == NODE_BUILDER &&
                strstr(builder_name(inner), "_rebuild_tensor") != NULL;
    return fine ? builder_call(u, inner, arguments->items[2], made) : KEEL_OK;
}

static keel_status build_bytes(unpickler *u, const node *arguments, node **made) {
    node *from = node_at(arguments, 0);
    if (arguments->count == 1 &&
        (from->kind == NODE_BYTES || (from->kind == NODE_SPAN && from->detail == NODE_BYTES))) {
        *made = from;
    }
    return from == NULL ? node_text(&u->reader->memory, NODE_BYTES, "", 0, made) : KEEL_OK;
}

/* Protocol 2 has no bytes, and writes encode(text, "latin1"). How many they are is not known until
 * the text is read, or an array says what it needs. */
static keel_status build_encoded(unpickler *u, const node *arguments, node **made) {
    reader *r = u->reader;
    const node *text = node_at(arguments, 0);
    if (arguments->count != 2 || !is_text(text) || !node_equals(arguments->items[1], "latin1") ||
        (text->kind == NODE_SPAN && text->span->python2)) {
        return KEEL_OK;
    }
    extent encoded = {u->file, (const uint8_t *)text->text, u->offset, text->count};
    if (text->kind == NODE_SPAN) {
        const extent *around = text->span->bytes;
        uint64_t start = text->span->start;
        encoded = around->memory != NULL
                      ? (extent){u->file, around->memory + start, around->offset, text->span->size}
                      : (extent){u->file, NULL, around->offset + start, text->span->size};
    }
    encoded.coding = CODING_LATIN1;
    encoded.size = UNKNOWN_SIZE;
    span *where = arena_allocate(&r->memory, 1, sizeof *where);
    if (where == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *where = (span){0};
    TRY(extent_new(r, encoded, &where->bytes));
    return node_new(&r->memory, (node){NODE_SPAN, .detail = NODE_BYTES, .span = where}, made);
}

/* UTF-32, which only a scalar may have. */
#define TEXT_DTYPE KEEL_DTYPE_COUNT

static keel_status build_dtype(unpickler *u, const node *arguments, node **made) {
    node *code = node_at(arguments, 0);
    keel_dtype dtype = KEEL_BOOL;
    TRY(pickle_resolve(u, code));
    if (!node_is(code, NODE_STRING)) {
        return KEEL_OK;
    }
    if (code->text[0] == 'U') {
        dtype = TEXT_DTYPE;
    } else {
        TRY(numpy_find_dtype(u->reader, u->offset, code->text, code->count, &dtype));
    }
    return node_new(&u->reader->memory, (node){NODE_NUMPY_DTYPE, .detail = dtype}, made);
}

static keel_status build_blank_array(unpickler *u, const node *arguments, node **made) {
    const node *class = node_at(arguments, 0);
    bool fine = arguments->count == 3 && class->kind == NODE_BUILDER &&
                strcmp(builder_name(class), "ndarray") == 0;
    return fine ? node_new(&u->reader->memory, (node){NODE_BLANK_ARRAY}, made) : KEEL_OK;
}

/* Where `size` bytes are, given the node that holds them. */
static keel_status locate_bytes(unpickler *u, const node *data, uint64_t size, span *where) {
    *where = (span){.size = UNKNOWN_SIZE};
    if (data->kind == NODE_BYTES) {
        extent copy = {u->file, (const uint8_t *)data->text, u->offset, data->count, data->count};
        where->size = data->count;
        TRY(extent_new(u->reader, copy, &where->bytes));
    } else if (data->kind == NODE_SPAN && (data->detail == NODE_BYTES || data->span->python2)) {
        *where = *data->span;
    }
    if (where->bytes != NULL && where->bytes->coding == CODING_LATIN1) {
        extent sized = *where->bytes; /* each byte takes one or two; reading it tells the rest */
        sized.size = size;
        where->size =
            size <= sized.stored_size && sized.stored_size <= 2 * size ? size : UNKNOWN_SIZE;
        TRY(extent_new(u->reader, sized, &where->bytes));
    }
    if (where->size != size) {
        return pickle_refuse(u, "an array's data is not the %" PRIu64 " bytes that its shape needs",
                             size);
    }
    return KEEL_OK;
}

static keel_status array_layout(unpickler *u, const node *dtype, const node *shape,
                                keel_layout *layout) {
    if (dtype->kind != NODE_NUMPY_DTYPE) {
        return pickle_refuse(u, "the pickle is damaged: an array has no dtype");
    }
    if (dtype->detail == TEXT_DTYPE) {
        return pickle_refuse(u, "arrays of strings are not supported");
    }
    /* NumPy has no bfloat16, so Paddle saves its bits as uint16. */
    bool brain = dtype->detail == KEEL_UINT16 && u->storages == NULL;
    return stored_layout(u->reader, u->offset, brain ? KEEL_BFLOAT16 : dtype->detail, shape,
                         layout);
}

static keel_status make_array(unpickler *u, const node *dtype, const keel_layout *layout,
                              const node *data, node **made) {
    span where;
    TRY(stored_new(u->reader, layout, made));
    stored *x = (*made)->tensor;
    (*made)->flags |= NODE_IS_ARRAY;
    x->big_endian = dtype->integer != 0;
    TRY(locate_bytes(u, data, stored_size(x), &where));
    return stored_place(u->reader, x, where.bytes, where.start);
}

/* Axis i of the array is axis order[i] of its row-major data. */
static bool permute(keel_layout *layout, const node *order) {
    int64_t axes[KEEL_MAX_RANK];
    keel_layout from = *layout;
    uint32_t seen = 0;
    if (!node_ints(order, axes, KEEL_MAX_RANK) || order->count != (size_t)from.rank) {
        return false;
    }
    for (int i = 0; i < from.rank; i++) {
        if (axes[i] < 0 || axes[i] >= from.rank || (seen >> axes[i] & 1) != 0) {
            return false;
        }
        seen |= UINT32_C(1) << axes[i];
        layout->shape[i] = from.shape[axes[i]];
        layout->strides[i] = from.strides[axes[i]];
    }
    layout_refresh(layout);
    return true;
}

/* Protocol 5: (data, dtype, shape, order), and for order "K" the axes. */
static keel_status build_from_buffer(unpickler *u, const node *arguments, node **made) {
    if (arguments->count < 4) {
        return KEEL_OK;
    }
    node *const *given = arguments->items;
    keel_layout layout;
    TRY(array_layout(u, given[1], given[2], &layout));
    if (node_equals(given[3], "F")) {
        layout_make_column_major(&layout);
    } else if (!node_equals(given[3], "C") &&
               !(node_equals(given[3], "K") && permute(&layout, node_at(arguments, 4)))) {
        return KEEL_OK;
    }
    return make_array(u, given[1], &layout, given[0], made);
}

static keel_status build_text_scalar(unpickler *u, bool big_endian, node *data, node **made) {
    TRY(pickle_resolve(u, data));
    if (data->kind != NODE_BYTES || data->count % 4 != 0) {
        return KEEL_OK;
    }
    node *text = NULL;
    TRY(reader_spend(u->reader, data->count));
    TRY(node_text(&u->reader->memory, NODE_STRING, NULL, data->count, &text));
    char *to = (char *)text->text;
    for (size_t at = 0; at < data->count; at += 4) {
        uint32_t code = 0;
        memcpy(&code, data->text + at, sizeof code);
        code = big_endian ? __builtin_bswap32(code) : code;
        if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
            return pickle_refuse(u, "a string is not Unicode");
        }
        to += utf8_encode(code, to);
    }
    *to = 0;
    text->count = (uint32_t)(to - text->text);
    *made = text;
    return KEEL_OK;
}

/* A NumPy scalar becomes a plain number, or a 0-d tensor where none can hold it. */
static keel_status build_scalar(unpickler *u, const node *arguments, node **made) {
    if (arguments->count != 2 || arguments->items[0]->kind != NODE_NUMPY_DTYPE) {
        return KEEL_OK;
    }
    keel_dtype dtype = arguments->items[0]->detail;
    if (dtype == TEXT_DTYPE) {
        return build_text_scalar(u, arguments->items[0]->integer != 0, arguments->items[1], made);
    }
    keel_layout layout;
    tensor *read = NULL;
    TRY(layout_init(u->reader->cx, &layout, dtype, 0, NULL));
    TRY(make_array(u, arguments->items[0], &layout, arguments->items[1], made));
    TRY(stored_load(u->reader, (*made)->tensor, &read));
    keel_value number = element_get(read->layout.data, dtype < KEEL_UINT64 ? dtype : KEEL_INT64);
    object_release(u->reader->cx, read);
    if (dtype < KEEL_UINT64 || (dtype == KEEL_UINT64 && number.integer >= 0)) {
        node_kind kind = number.kind == KEEL_KIND_FLOAT ? NODE_FLOAT
                         : number.kind == KEEL_KIND_INT ? NODE_INT
                                                        : NODE_BOOL;
        **made = (node){kind, .integer = number.integer};
    }
    return KEEL_OK;
}

static const struct {
    const char *module;
    const char *name;
    keel_status (*build)(unpickler *u, const node *arguments, node **made); /* or NULL */
    bool makes_tensors;
} builders[] = {
    {"builtins", "bytearray", build_bytes},
    {"builtins", "bytes", build_bytes},
    {"builtins", "dict", build_dict},
    {"builtins", "eval", build_from_eval, true},
    {"builtins", "float"}, /* these three only as what a defaultdict makes */
    {"builtins", "int"},
    {"builtins", "long"},
    {"builtins", "frozenset", build_tuple},
    {"builtins", "list", build_list},
    {"builtins", "set", build_list},
    {"builtins", "tuple", build_paddle_tensor, true},
    {"_codecs", "encode", build_encoded},
    {"collections", "Counter", build_dict},
    {"collections", "OrderedDict", build_dict},
    {"collections", "defaultdict", build_default_dict},
    {"numpy", "dtype", build_dtype},
    {"numpy", "ndarray"},
    {"numpy.core.multiarray", "_reconstruct", build_blank_array, true},
    {"numpy.core.multiarray", "scalar", build_scalar},
    {"numpy.core.numeric", "_frombuffer", build_from_buffer, true},
    {"paddle.framework.io_utils", "_reconstruct_dense_tensor_data", build_parameter, true},
    {"torch", "Size", build_tuple},
    {"torch", "Tensor"},
    {"torch", "device", build_string},
    {"torch._tensor", "_rebuild_from_type_v2", build_from_type, true},
    {"torch._utils", "_rebuild_parameter", build_parameter, true},
    {"torch._utils", "_rebuild_parameter_with_state", build_parameter, true},
    {"torch._utils", "_rebuild_tensor_v2", torch_build_tensor, true},
    {"torch._utils", "_rebuild_tensor_v3", torch_build_typed_tensor, true},
    {"torch.torch_version", "TorchVersion", build_string},
};

/* Modules that Python 3 and NumPy 2 renamed. */
static const char *const synonyms[][2] = {
    {"__builtin__", "builtins"},
    {"numpy._core.multiarray", "numpy.core.multiarray"},
    {"numpy._core.numeric", "numpy.core.numeric"},
};

bool builder_makes_tensors(const node *self) { return builders[self->count].makes_tensors; }

const char *builder_name(const node *self) { return builders[self->count].name; }

static bool is_module(const node *module, const char *wanted) {
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        if (node_equals(module, synonyms[i][0])) {
            return strcmp(wanted, synonyms[i][1]) == 0;
        }
    }
    return node_equals(module, wanted);
}

keel_status builder_find(unpickler *u, const node *module, const node *name, node **builder) {
    node found = {NODE_BUILDER, .integer = (int64_t)u->offset};
    while (found.count < COUNT_OF(builders) && !(node_equals(name, builders[found.count].name) &&
                                                 is_module(module, builders[found.count].module))) {
        found.count++;
    }
    if (found.count < COUNT_OF(builders) || torch_find_type(module, name, &found)) {
        return node_new(&u->reader->memory, found, builder);
    }
    bool is_tensor = node_equals(module, "torch") || node_equals(module, "torch._utils") ||
                     node_equals(module, "torch.serialization");
    return pickle_refuse(
        u, "the pickle names %.*s.%.*s, which %s", NAME_ARGUMENTS(module), NAME_ARGUMENTS(name),
        is_tensor ? "is not one of the dense tensors and dtypes that Keel reads"
                  : "is not data, and Keel runs nothing; if this is a pickled model "
                    "object, save its state_dict() instead");
}

static keel_status refuse_use(unpickler *u, const node *builder) {
    return reader_refuse(
        u->reader, (uint64_t)builder->integer,
        "the pickle uses %s.%s for something other than data, and Keel runs nothing",
        builders[builder->count].module, builder_name(builder));
}

keel_status builder_call(unpickler *u, const node *builder, const node *arguments, node **made) {
    if (builder->kind != NODE_BUILDER || arguments->kind != NODE_TUPLE) {
        return pickle_refuse(u, "the pickle is damaged: a call lacks its function or arguments");
    }
    *made = NULL;
    if (builders[builder->count].build != NULL) {
        TRY(builders[builder->count].build(u, arguments, made));
    }
    return *made != NULL ? KEEL_OK : refuse_use(u, builder);
}

/* (version, shape, dtype, whether it is in Fortran's order, data) */
static keel_status set_array_state(unpickler *u, node *self, node *const *state) {
    keel_layout layout;
    node *made = NULL;
    TRY(array_layout(u, state[2], state[1], &layout));
    if (state[3]->integer != 0) {
        layout_make_column_major(&layout);
    }
    TRY(make_array(u, state[2], &layout, state[4], &made));
    *self = *made;
    return KEEL_OK;
}

keel_status builder_set_state(unpickler *u, node *self, const node *state) {
    if (self->kind == NODE_BLANK_ARRAY && state->kind == NODE_TUPLE && state->count == 5 &&
        (state->items[3]->kind == NODE_BOOL || state->items[3]->kind == NODE_INT)) {
        return set_array_state(u, self, state->items);
    }
    /* (version, byte order, subarray, names, fields, ...) */
    if (self->kind == NODE_NUMPY_DTYPE && node_is(node_at(state, 2), NODE_NONE) &&
        node_is(node_at(state, 3), NODE_NONE)) {
        node *order = state->items[1];
        TRY(pickle_resolve(u, order));
        self->integer = node_equals(order, ">");
        if (self->integer || node_equals(order, "<") || node_equals(order, "|")) {
            return KEEL_OK;
        }
    }
    /* PyTorch notes its modules' versions in an attribute of the state dict. */
    if (self->kind == NODE_DICT && state->kind == NODE_DICT && state->count == 2 &&
        node_equals(state->items[0], "_metadata")) {
        return KEEL_OK;
    }
    return pickle_refuse(u,
                         "the pickle gives an object a state that is not an array's or a dtype's");
}

static keel_status finish(unpickler *u, node *self, int depth) {
    TRY(pickle_resolve(u, self));
    if (self->kind == NODE_TORCH_DTYPE) {
        const char *name = keel_dtype_name(self->detail);
        *self = (node){NODE_STRING, .count = (uint32_t)strlen(name), .text = name};
    } else if (self->kind == NODE_BUILDER) {
        return refuse_use(u, self);
    } else if (self->kind > NODE_TENSOR) {
        return pickle_refuse(u, "the pickle holds a bare dtype, storage or unfinished array");
    }
    /* A container that holds itself is refused when the tree is indexed. */
    if (!node_has_items(self) || (self->flags & NODE_FINISHED) != 0) {
        return KEEL_OK;
    }
    if (depth == KEEL_MAX_DEPTH) {
        return pickle_refuse(u, "the pickle is nested more than %d deep", KEEL_MAX_DEPTH);
    }
    self->flags |= NODE_FINISHED;
    for (size_t i = 0; i < self->count; i++) {
        TRY(finish(u, self->items[i], depth + 1));
    }
    return KEEL_OK;
}

keel_status pickle_finish(unpickler *u, node *root) { return finish(u, root, 0); }

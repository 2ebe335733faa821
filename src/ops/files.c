/* Saving and loading: Paddle's object-level functions, and its four ops on the tensor stream. */
#include "ops/op.h"

#include "checkpoint/checkpoint.h"
#include "checkpoint/stream.h"
#include "core/array.h"

#define PATH_PARAM(name) {name, KEEL_PARAM_PATH}
#define FLAG_PARAM(name, fallback) {name, KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(fallback)}

/* Which values a stream takes: one record, or a flat collection of dense ones. */
static keel_status record_of_value(reader *r, const void *value, contents *found) {
    TRY(contents_of_value(r, value, found));
    if (found->root->kind != NODE_TENSOR && !is_selected_rows(found->root)) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE,
                         "the binary format takes a tensor or selected rows, not %s",
                         value_kind_name(*(const keel_value *)value));
    }
    return KEEL_OK;
}

static keel_status records_of_value(reader *r, const void *value, contents *found) {
    TRY(contents_of_value(r, value, found));
    const node *root = found->root;
    size_t step = node_has_string_keys(root) ? 2 : 1;
    bool fine = node_is_sequence(root) || step == 2;
    for (size_t i = step - 1; fine && i < root->count; i += step) {
        fine = root->items[i]->kind == NODE_TENSOR;
    }
    return fine ? KEEL_OK
                : keel_fail(r->cx, KEEL_ERROR_TYPE, "x must be a list or a dict of tensors");
}

/* Unlike a conversion's cast, Paddle's as_fp16 takes integers too. */
static keel_value as_float16(keel_frame *f, keel_value value) {
    if (value.kind == KEEL_KIND_TENSOR) {
        tensor *copy = tensor_copy(f->cx, tensor_of(f->cx, value.tensor), KEEL_FLOAT16);
        return keel_tensor_value(tensor_handle(f->cx, copy));
    }
    if (value.kind == KEEL_KIND_ARRAY) {
        value = array_to_list(f->cx, array_of(f->cx, value.array));
    }
    if (keel_check(value) != KEEL_OK || !value_has_items(value)) {
        return value;
    }
    keel_value *items = keel_scratch(f->cx, value.count, sizeof *items);
    for (size_t i = 0; items != NULL && i < value.count; i++) {
        bool is_tensor = value.items[i].kind == KEEL_KIND_TENSOR;
        items[i] = is_tensor ? as_float16(f, value.items[i]) : value.items[i];
        if (keel_check(items[i]) != KEEL_OK) {
            return items[i];
        }
    }
    return items != NULL ? keel_retain(f->cx, keel_items(value.kind, items, value.count))
                         : keel_failed(KEEL_ERROR_MEMORY);
}

static keel_status save_stream(keel_frame *f, checkpoint_source source) {
    keel_value x = f->args[3].integer ? as_float16(f, f->args[0]) : f->args[0];
    TRY(keel_check(x));
    keel_save_options options = {KEEL_FORMAT_STREAM, .overwrite = f->args[2].integer != 0};
    return keel_checkpoint_save(f->cx, checkpoint_make(f->cx, source, &x), f->args[1].text,
                                &options);
}

static keel_status save_record(keel_frame *f) {
    if (f->args[3].integer && f->args[0].kind == KEEL_KIND_DICT) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "only a dense tensor can be saved as float16");
    }
    return save_stream(f, record_of_value);
}

static keel_status save_records(keel_frame *f) { return save_stream(f, records_of_value); }

#define SAVE_PARAMS                                                                                \
    KEEL_PARAMS({"x", KEEL_PARAM_ANY}, PATH_PARAM("file_path"), FLAG_PARAM("overwrite", true),     \
                FLAG_PARAM("save_as_fp16", false))

const keel_op keel_op_save_stream = {
    .name = "save",
    .doc = "Writes a tensor, with its LoD, as one record of Paddle's stream.",
    .places = KEEL_AT_OPS,
    .flags = KEEL_MUTATES,
    .params = SAVE_PARAMS,
    .compose = save_record,
};

DEFINE_OP(
    save_combine,
    .doc = "Writes a list of tensors in its order, or a dict in that of its keys, as one stream.",
    .places = KEEL_AT_OPS, .flags = KEEL_MUTATES, .params = SAVE_PARAMS, .compose = save_records);

static keel_status record_of_path(reader *r, const void *path, contents *found) {
    input_file *file = NULL;
    *found = (contents){0};
    TRY(reader_open(r, path, false, &file));
    return stream_read_one(r, file, &found->root);
}

static keel_status records_of_path(reader *r, const void *path, contents *found) {
    input_file *file = NULL;
    *found = (contents){0};
    TRY(reader_open(r, path, false, &file));
    return stream_read_all(r, file, &found->root);
}

static keel_status load_stream(keel_frame *f, checkpoint_source source) {
    keel_value loaded =
        keel_checkpoint_load(f->cx, checkpoint_make(f->cx, source, f->args[0].text));
    bool narrows = f->args[1].integer && loaded.kind != KEEL_KIND_DICT;
    return keel_return(f, narrows ? as_float16(f, loaded) : loaded);
}

static keel_status load_record(keel_frame *f) { return load_stream(f, record_of_path); }
static keel_status load_records(keel_frame *f) { return load_stream(f, records_of_path); }

#define LOAD_PARAMS KEEL_PARAMS(PATH_PARAM("file_path"), FLAG_PARAM("load_as_fp16", false))

const keel_op keel_op_load_stream = {
    .name = "load",
    .doc = "Reads the one record of a file in Paddle's stream format, with its LoD.",
    .places = KEEL_AT_OPS,
    .params = LOAD_PARAMS,
    .compose = load_record,
};

DEFINE_OP(load_combine, .doc = "Reads every record of a stream, as a list.", .places = KEEL_AT_OPS,
          .params = LOAD_PARAMS, .compose = load_records);

static keel_status save(keel_frame *f) {
    const char *path = f->args[1].text;
    int64_t protocol = f->args[2].integer;
    if (protocol < 2 || protocol > 4) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "protocol must be 2, 3 or 4, not %" PRId64,
                         protocol);
    }
    bool binary = f->args[3].integer != 0;
    keel_format named = f->args[4].integer ? KEEL_FORMAT_SAFETENSORS : keel_format_of_path(path);
    keel_save_options options = {
        .format = binary                       ? KEEL_FORMAT_STREAM
                  : named > KEEL_FORMAT_STREAM ? named
                                               : KEEL_FORMAT_PICKLE,
        .overwrite = true,
        .protocol = (int)protocol,
    };
    keel_value made =
        checkpoint_make(f->cx, binary ? record_of_value : contents_of_value, &f->args[0]);
    return keel_checkpoint_save(f->cx, made, path, &options);
}

DEFINE_OP(save,
          .doc = "Saves nested tensors and plain values: as safetensors, .npy or .npz by the "
                 "path's extension, and otherwise as Paddle's pickle.",
          .places = KEEL_AT_TOP, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"obj", KEEL_PARAM_ANY}, PATH_PARAM("path"),
                                {"protocol", KEEL_PARAM_INT, KEEL_DEFAULT_INT(4)},
                                FLAG_PARAM("use_binary_format", false),
                                FLAG_PARAM("safetensors", false)),
          .compose = save);

static keel_status load(keel_frame *f) {
    return keel_return(f,
                       keel_checkpoint_load(f->cx, keel_checkpoint_open(f->cx, f->args[0].text)));
}

DEFINE_OP(load, .doc = "Loads a checkpoint of any format that Keel reads, running none of it.",
          .places = KEEL_AT_TOP,
          .params = KEEL_PARAMS(PATH_PARAM("path"), FLAG_PARAM("safetensors", false),
                                {"return_numpy", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(false)},
                                {"keep_name_table", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(false)}),
          .compose = load);

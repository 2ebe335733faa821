/* PyTorch's zip archive: NAME/data.pkl is a pickle whose tensors view the members NAME/data/KEY. */
#include "checkpoint/formats.h"
#include "checkpoint/pickle.h"

static const char *const storage_classes[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = "BoolStorage",
    [KEEL_INT8] = "CharStorage",
    [KEEL_UINT8] = "ByteStorage",
    [KEEL_INT16] = "ShortStorage",
    [KEEL_INT32] = "IntStorage",
    [KEEL_INT64] = "LongStorage",
    [KEEL_FLOAT16] = "HalfStorage",
    [KEEL_BFLOAT16] = "BFloat16Storage",
    [KEEL_FLOAT32] = "FloatStorage",
    [KEEL_FLOAT64] = "DoubleStorage",
    [KEEL_COMPLEX64] = "ComplexFloatStorage",
    [KEEL_COMPLEX128] = "ComplexDoubleStorage",
};

bool torch_find_type(const node *module, const node *name, node *type) {
    if (node_equals(module, "torch.storage") && node_equals(name, "UntypedStorage")) {
        *type = (node){NODE_STORAGE_CLASS, .detail = KEEL_UINT8};
        return true;
    }
    for (keel_dtype dtype = 0; node_equals(module, "torch") && dtype < KEEL_DTYPE_COUNT; dtype++) {
        bool is_class = storage_classes[dtype] != NULL && node_equals(name, storage_classes[dtype]);
        if (is_class || node_equals(name, keel_dtype_name(dtype))) {
            *type = (node){is_class ? NODE_STORAGE_CLASS : NODE_TORCH_DTYPE, .detail = dtype};
            return true;
        }
    }
    return false;
}

/* ("storage", class, key, device, count) */
keel_status torch_find_storage(unpickler *u, const node *id, node **member) {
    node *tag = node_at(id, 0);
    const node *class = node_at(id, 1);
    node *key = node_at(id, 2);
    const node *count = node_at(id, 4);
    TRY(pickle_resolve(u, tag));
    TRY(pickle_resolve(u, key));
    if (u->storages == NULL || !node_equals(tag, "storage") ||
        !node_is(class, NODE_STORAGE_CLASS) || !node_is(key, NODE_STRING) ||
        !node_is(count, NODE_INT)) {
        return pickle_refuse(u, "the pickle refers to something outside itself that is not a "
                                "storage in a PyTorch archive");
    }
    node **found = dict_search(u->storages, key);
    if (found == NULL) {
        return pickle_refuse(u, "storage '%.*s' is not in the archive", NAME_ARGUMENTS(key));
    }
    *member = *found;
    uint64_t size = 0;
    if (!checked_multiply(count->integer, keel_dtype_size(class->detail), &size) ||
        size != (*member)->storage->size) {
        return pickle_refuse(u, "storage '%.*s' has %" PRIu64 " bytes, not %" PRId64 " of %s",
                             NAME_ARGUMENTS(key), (*member)->storage->size, count->integer,
                             keel_dtype_name(class->detail));
    }
    if ((*member)->count != 0 && (*member)->detail != class->detail && size > 0) {
        return pickle_refuse(u, "storage '%.*s' is given two dtypes", NAME_ARGUMENTS(key));
    }
    (*member)->detail = class->detail;
    return KEEL_OK;
}

static keel_status read_signs(unpickler *u, const node *flags, stored *x) {
    for (size_t i = 0; node_is(flags, NODE_DICT) && i < flags->count; i += 2) {
        bool *flag = node_equals(flags->items[i], "conj")  ? &x->conjugated
                     : node_equals(flags->items[i], "neg") ? &x->negated
                                                           : NULL;
        if (flag == NULL || i > 2 || flags->items[i + 1]->kind != NODE_BOOL ||
            (x->dtype < KEEL_COMPLEX64 && !keel_dtype_in(x->dtype, KEEL_FLOATS))) {
            return pickle_refuse(u, "it has a flag that Keel does not know");
        }
        *flag = flags->items[i + 1]->integer != 0;
    }
    return KEEL_OK;
}

/* (storage, offset, shape, strides, requires_grad, hooks) */
static keel_status build_view(unpickler *u, node *const *given, keel_dtype dtype, const node *flags,
                              node **made) {
    keel_layout layout;
    TRY(stored_layout(u->reader, u->offset, dtype, given[2], &layout));
    uint64_t start = 0;
    bool fine = given[1]->kind == NODE_INT &&
                checked_multiply(given[1]->integer, keel_dtype_size(dtype), &start) &&
                node_ints(given[3], layout.strides, KEEL_MAX_RANK) &&
                given[3]->count == (size_t)layout.rank;
    for (int axis = 0; axis < layout.rank; axis++) {
        fine = fine && layout.strides[axis] >= 0;
    }
    if (!fine) {
        return pickle_refuse(u, "its offset or strides are negative or do not suit its shape");
    }
    layout_refresh(&layout);
    TRY(stored_new(u->reader, &layout, made));
    stored *x = (*made)->tensor;
    node *member = given[0];
    TRY(read_signs(u, flags, x));
    /* A shared storage is swapped once, as the dtype of its first view. Bools are checked only
     * where they are viewed, so they are not shared. */
    member->count = member->count != 0 ? member->count : 1 + (uint32_t)dtype;
    x->big_endian = u->big_endian;
    x->shares = member->count == 1 + (uint32_t)dtype && dtype != KEEL_BOOL && !x->conjugated &&
                !x->negated && member->storage->size % keel_dtype_size(dtype) == 0;
    return stored_place(u->reader, x, member->storage, start);
}

keel_status torch_build_tensor(unpickler *u, const node *arguments, node **made) {
    if (arguments->count < 6 || arguments->items[0]->kind != NODE_STORAGE) {
        return KEEL_OK;
    }
    return build_view(u, arguments->items, arguments->items[0]->detail, node_at(arguments, 6),
                      made);
}

keel_status torch_build_typed_tensor(unpickler *u, const node *arguments, node **made) {
    if (!node_is(node_at(arguments, 6), NODE_TORCH_DTYPE) ||
        arguments->items[0]->kind != NODE_STORAGE) {
        return KEEL_OK;
    }
    return build_view(u, arguments->items, arguments->items[6]->detail, node_at(arguments, 7),
                      made);
}

/* Sorts the members, and names each without the folder that they are all in. */
static keel_status index_members(reader *r, node *members, const node *pickle_name) {
    size_t folder = pickle_name->count - strlen("data.pkl");
    const char *prefix = pickle_name->text;
    for (size_t i = 0; i < members->count; i += 2) {
        node *name = members->items[i];
        if (strncmp(name->text, prefix, folder) != 0) {
            return reader_refuse(r, NO_OFFSET, "'%.*s' is outside the PyTorch archive's folder",
                                 NAME_ARGUMENTS(name));
        }
        name->text += folder;
        name->count -= (uint32_t)folder;
        /* PyTorch can be told to leave the checksums at zero. */
        extent *bytes = members->items[i + 1]->storage;
        bytes->has_crc = bytes->crc != 0;
    }
    const node *repeated = dict_sort(members);
    if (repeated != NULL) {
        return reader_refuse(r, NO_OFFSET, "the archive has two members named '%.*s'",
                             NAME_ARGUMENTS(repeated));
    }
    return KEEL_OK;
}

/* The members in data/ lie together once they are sorted. They are named by their keys. */
static node storages_of(const node *members) {
    static const char folder[] = "data/";
    node storages = {NODE_DICT, .items = members->items};
    for (size_t i = 0; i < members->count; i += 2) {
        node *name = members->items[i];
        if (strncmp(name->text, folder, strlen(folder)) == 0) {
            storages.items = storages.count == 0 ? &members->items[i] : storages.items;
            storages.count += 2;
            name->text += strlen(folder);
            name->count -= (uint32_t)strlen(folder);
        }
    }
    return storages;
}

static keel_status read_byte_order(unpickler *u, const node *member) {
    if (member == NULL) {
        return KEEL_OK;
    }
    uint8_t *text = NULL;
    TRY(extent_read(u->reader, member->storage, &u->reader->memory, &text));
    node order = {NODE_STRING, .count = (uint32_t)member->storage->size, .text = (char *)text};
    u->big_endian = node_equals(&order, "big");
    if (!u->big_endian && !node_equals(&order, "little")) {
        return reader_refuse(u->reader, member->storage->offset, "the byte order is unknown");
    }
    return KEEL_OK;
}

/* The pickle reader goes back to what it has passed, which compressed data does not allow. */
static keel_status make_plain(reader *r, extent **bytes) {
    if ((*bytes)->coding == CODING_PLAIN) {
        return extent_prove(r, *bytes);
    }
    extent copy = {(*bytes)->file, NULL, (*bytes)->offset, (*bytes)->size, (*bytes)->size};
    uint8_t *data = NULL;
    TRY(extent_read(r, *bytes, &r->memory, &data));
    copy.memory = data;
    return extent_new(r, copy, bytes);
}

keel_status torch_read(reader *r, node *members, const node *pickle_name, contents *found) {
    TRY(index_members(r, members, pickle_name));
    if (node_get(members, "constants.pkl") != NULL) {
        return reader_refuse(r, NO_OFFSET,
                             "this is a TorchScript program, not a checkpoint; load it with "
                             "torch.jit.load, if you trust it, and save its state_dict()");
    }
    extent *pickle = node_get(members, "data.pkl")->storage;
    unpickler u = {r, pickle->file};
    TRY(read_byte_order(&u, node_get(members, "byteorder")));
    node storages = storages_of(members);
    u.storages = &storages;
    found->format = "pytorch";
    TRY(make_plain(r, &pickle));
    TRY(pickle_run(&u, pickle, &found->root));
    return pickle_finish(&u, found->root);
}

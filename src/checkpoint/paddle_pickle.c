/* What paddle.save and paddle.load add to a pickle. In a state dict, tensors are bare arrays and a
 * table gives their names. Anywhere else a tensor is a call of tuple on (name, array). */
#include "checkpoint/formats.h"
#include "checkpoint/pickle.h"

/* Joins the flat slices of one array, which leave the state dict. */
static keel_status join_slices(unpickler *u, const node *by_key, const node *split, node **joined) {
    const node *slices = node_get(split, "slices");
    stored *first = NULL;
    stored **link = &first;
    int64_t count = 0;
    for (size_t i = 0; node_at(slices, i) != NULL; i++) {
        node **slice = node_is(node_at(slices, i), NODE_STRING)
                           ? dict_search(by_key, node_at(slices, i))
                           : NULL;
        if (slice == NULL || !node_is(*slice, NODE_TENSOR) || (*slice)->tensor->rank != 1 ||
            (first != NULL && (*slice)->tensor->dtype != first->dtype)) {
            return pickle_refuse(u, "slice %zu of it is missing or unlike the others", i);
        }
        const stored *part = (*slice)->tensor;
        keel_layout flat;
        node *copy = NULL;
        TRY(layout_init(u->reader->cx, &flat, part->dtype, 1, part->shape));
        TRY(stored_new(u->reader, &flat, &copy));
        *copy->tensor = *part;
        *link = copy->tensor;
        link = &copy->tensor->parts;
        count += flat.count;
        *slice = NULL;
    }
    if (first == NULL) {
        return pickle_refuse(u, "it is split into no slices");
    }
    keel_layout layout;
    TRY(stored_layout(u->reader, u->offset, first->dtype, node_get(split, "OriginShape"), &layout));
    if (layout.count != count) {
        return pickle_refuse(u, "its slices have %" PRId64 " elements, which is not shape %s",
                             count, SHAPE_TEXT(&layout));
    }
    TRY(stored_new(u->reader, &layout, joined));
    (*joined)->tensor->parts = first;
    return KEEL_OK;
}

/* Protocols 2 and 3 cannot hold a large array, so Paddle cuts it up. As in paddle.load, the joined
 * arrays go last. */
static keel_status join_split_arrays(unpickler *u, node *root, const node *splits) {
    arena *memory = &u->reader->memory;
    node *by_key = NULL;
    node *joined = NULL;
    TRY(reader_sort(u->reader, root, &by_key));
    if (!node_has_string_keys(splits)) {
        return pickle_refuse(u, "the table of split arrays is damaged");
    }
    TRY(node_items(memory, NODE_DICT, splits->items, splits->count, &joined));
    for (size_t i = 0; i < splits->count; i += 2) {
        u->reader->subject = splits->items[i];
        TRY(join_slices(u, by_key, splits->items[i + 1], &joined->items[i + 1]));
    }
    u->reader->subject = NULL;
    uint32_t kept = 0;
    for (size_t i = 0; i < root->count; i += 2) {
        if (root->items[i]->kind != NODE_STRING || *dict_search(by_key, root->items[i]) != NULL) {
            root->items[kept++] = root->items[i];
            root->items[kept++] = root->items[i + 1];
        }
    }
    root->count = kept;
    return node_append(memory, root, joined->items, joined->count);
}

keel_status paddle_pickle_read(reader *r, extent *file, contents *found) {
    unpickler u = {r, file->file};
    *found = (contents){"paddle-pickle"};
    TRY(pickle_run(&u, file, &found->root));
    node *root = found->root;
    if (root == u.named_tensor) {
        found->name = u.tensor_name;
        TRY(pickle_resolve(&u, found->name));
    }
    for (size_t i = 0; root->kind == NODE_DICT && i < root->count; i += 2) {
        TRY(pickle_resolve(&u, root->items[i]));
    }
    /* Only a dict can be Paddle's table: anything else of that name is somebody's data. */
    if (node_is(node_get(root, PADDLE_NAME_TABLE), NODE_DICT)) {
        node_take(root, PADDLE_NAME_TABLE);
    }
    TRY(pickle_finish(&u, root));
    const node *splits = node_take(root, PADDLE_SPLIT_TABLE);
    return splits != NULL ? join_split_arrays(&u, root, splits) : KEEL_OK;
}

#include "checkpoint/checkpoint.h"

#include "core/handle.h"

static_assert(KEEL_MAX_LOD_LEVELS == LOD_MAX_LEVELS, "an entry has room for every level");

static void checkpoint_clear(keel_context *cx, object *self) {
    (void)cx;
    reader_stop(&((checkpoint *)self)->reader);
}

static const object_class checkpoint_class = {"a checkpoint", TALLY_OTHERS, checkpoint_clear};

typedef struct indexer {
    checkpoint *self;
    reader *reader;
    int64_t entries;
} indexer;

static keel_status check_keys(reader *r, const node *dict) {
    arena scratch = {r->cx};
    node *sorted = NULL;
    node *name = NULL;
    const node *repeated = NULL;
    keel_status status =
        dict->count > 2 ? dict_sorted(&scratch, dict, &sorted, &repeated) : KEEL_OK;
    if (repeated != NULL) {
        status = trail_name(&scratch, &(trail){.key = repeated}, &name);
    }
    if (name != NULL) {
        status = reader_refuse(r, NO_OFFSET, "the key '%.*s' occurs twice", NAME_ARGUMENTS(name));
    }
    arena_release(&scratch);
    return status;
}

static keel_status add_tensor(indexer *x, const trail *way, node *self) {
    reader *r = x->reader;
    node *pair[] = {NULL, self};
    TRY(trail_name(&r->memory, way, &pair[0]));
    const lod *levels = self->tensor->lod;
    r->subject = pair[0];
    TRY(reader_spend(r, pair[0]->count + (levels != NULL ? levels->header.size : 0)));
    TRY(reader_spend(r, stored_cost(self->tensor)));
    r->subject = NULL;
    return node_append(&r->memory, x->self->tensors, pair, 2);
}

/* Visits a shared node each time it occurs, as everything later will, and pays for each visit. */
static keel_status index_node(indexer *x, const trail *way, node *self, int depth, bool in_key) {
    reader *r = x->reader;
    bool is_text = self->kind == NODE_STRING || self->kind == NODE_BYTES;
    TRY(reader_spend(r, sizeof(keel_value) + (is_text ? self->count : 0)));
    if (in_key && self->kind > NODE_BYTES && self->kind != NODE_TUPLE) {
        return reader_refuse(r, NO_OFFSET, "a dict's key cannot be a list, a dict or a tensor");
    }
    if (!node_has_items(self)) {
        return self->kind == NODE_TENSOR ? add_tensor(x, way, self) : KEEL_OK;
    }
    x->entries += self->count;
    if (depth == KEEL_MAX_DEPTH) {
        return reader_refuse(r, NO_OFFSET, "a value holds itself, or is nested more than %d deep",
                             KEEL_MAX_DEPTH);
    }
    if (x->entries > KEEL_MAX_ENTRIES) {
        return reader_refuse(r, NO_OFFSET, "it is past the limit of %" PRId64 " entries",
                             KEEL_MAX_ENTRIES);
    }
    for (size_t i = 0; i < self->count; i++) {
        bool is_key = in_key || (self->kind == NODE_DICT && i % 2 == 0);
        trail inner = trail_to(way, self, i);
        TRY(index_node(x, &inner, self->items[i], depth + 1, is_key));
        self->flags |= self->items[i]->flags & NODE_HAS_TENSORS;
    }
    bool unchecked = self->kind == NODE_DICT && (self->flags & NODE_CHECKED) == 0;
    self->flags |= NODE_CHECKED;
    return unchecked ? check_keys(r, self) : KEEL_OK;
}

static keel_status fill(checkpoint *self, checkpoint_source source, const void *argument) {
    reader *r = &self->reader;
    contents *found = &self->contents;
    TRY(source(r, argument, found));
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &self->tensors));
    TRY(found->metadata != NULL ? check_keys(r, found->metadata) : KEEL_OK);
    trail named = {.key = found->name};
    return index_node(&(indexer){self, r}, named.key != NULL ? &named : NULL, found->root, 0,
                      false);
}

keel_value checkpoint_make(keel_context *cx, checkpoint_source source, const void *argument) {
    checkpoint *self = object_new(cx, &checkpoint_class, sizeof *self);
    if (self == NULL) {
        return keel_failed(cx->status);
    }
    reader_start(&self->reader, cx);
    keel_status status = fill(self, source, argument);
    if (status != KEEL_OK) {
        object_release(cx, self);
        return keel_failed(status);
    }
    keel_value handle = {KEEL_KIND_OBJECT, .handle = handle_adopt(cx, self)};
    return keel_check(handle) == KEEL_OK ? handle : keel_failed(cx->status);
}

static keel_status contents_of_path(reader *r, const void *path, contents *found) {
    return path_read(r, path, found);
}

keel_value keel_checkpoint_open(keel_context *cx, const char *path) {
    return checkpoint_make(cx, contents_of_path, path);
}

checkpoint *checkpoint_of(keel_context *cx, keel_value handle) {
    checkpoint *self = handle_object(cx, handle.handle, &checkpoint_class);
    if (self != NULL) {
        self->reader.subject = NULL;
    }
    return self;
}

keel_status keel_checkpoint_describe(keel_context *cx, keel_value handle,
                                     keel_checkpoint_info *info) {
    const checkpoint *self = checkpoint_of(cx, handle);
    if (self == NULL) {
        return cx->status;
    }
    const contents *found = &self->contents;
    *info = (keel_checkpoint_info){found->format, self->tensors->count / 2,
                                   found->name != NULL || found->root->kind == NODE_TENSOR};
    return KEEL_OK;
}

/* Makes the tensor at `index` the reader's subject. */
static keel_status select_tensor(keel_context *cx, keel_value handle, size_t index, reader **r,
                                 const stored **x) {
    checkpoint *self = checkpoint_of(cx, handle);
    if (self == NULL) {
        return cx->status;
    }
    if (index >= self->tensors->count / 2) {
        return keel_fail(cx, KEEL_ERROR_INDEX, "there is no tensor %zu in a checkpoint of %" PRIu32,
                         index, self->tensors->count / 2);
    }
    *r = &self->reader;
    *x = self->tensors->items[2 * index + 1]->tensor;
    self->reader.subject = self->tensors->items[2 * index];
    return KEEL_OK;
}

keel_status keel_checkpoint_entry(keel_context *cx, keel_value handle, size_t index,
                                  keel_entry *entry) {
    reader *r = NULL;
    const stored *x = NULL;
    TRY(select_tensor(cx, handle, index, &r, &x));
    *entry = (keel_entry){r->subject->text, r->subject->count, x->dtype,
                          x->rank,          x->shape,          stored_count(x)};
    for (; x->lod != NULL && entry->lod_depth < x->lod->depth; entry->lod_depth++) {
        entry->lod[entry->lod_depth].offsets = x->lod->levels[entry->lod_depth].offsets;
        entry->lod[entry->lod_depth].count = x->lod->levels[entry->lod_depth].count;
    }
    return KEEL_OK;
}

keel_tensor keel_checkpoint_read(keel_context *cx, keel_value handle, size_t index) {
    reader *r = NULL;
    const stored *x = NULL;
    tensor *loaded = NULL;
    keel_status status = select_tensor(cx, handle, index, &r, &x);
    if (status == KEEL_OK) {
        status = stored_load(r, x, &loaded);
    }
    return status == KEEL_OK ? tensor_handle(cx, loaded) : keel_failed(status).tensor;
}

keel_status keel_checkpoint_verify(keel_context *cx, keel_value handle) {
    checkpoint *self = checkpoint_of(cx, handle);
    if (self == NULL) {
        return cx->status;
    }
    reader *r = &self->reader;
    for (size_t i = 0; i < self->tensors->count; i += 2) {
        r->subject = self->tensors->items[i];
        TRY(stored_scan(r, self->tensors->items[i + 1]->tensor, NULL));
    }
    r->subject = NULL;
    const node *members = self->contents.members;
    for (size_t i = 1; members != NULL && i < members->count; i += 2) {
        TRY(extent_prove(r, members->items[i]->storage));
    }
    return KEEL_OK;
}

typedef struct value_walk {
    uint64_t allowance; /* one long key may start many names */
    arena *names;
    value_visitor visit;
    void *visitor;
} value_walk;

static bool holds_dict(const node *self) {
    bool found = self->kind == NODE_DICT;
    for (size_t i = 0; !found && node_is_sequence(self) && i < self->count; i++) {
        found = holds_dict(self->items[i]);
    }
    return found;
}

static keel_status walk_values(value_walk *w, const trail *way, node *self) {
    bool has_tensors = (self->flags & NODE_HAS_TENSORS) != 0;
    bool opens =
        self->kind == NODE_DICT ? self->count > 0 || way == NULL : has_tensors || holds_dict(self);
    if (!opens) {
        node *name = NULL;
        TRY(way != NULL ? trail_name(w->names, way, &name)
                        : node_text(w->names, NODE_STRING, "", 0, &name));
        if (!checked_subtract(w->allowance, name->count, &w->allowance)) {
            return keel_fail(w->names->cx, KEEL_ERROR_VALUE,
                             "the names of the values are too long");
        }
        return w->visit(w->visitor, name, self);
    }
    size_t step = self->kind == NODE_DICT ? 2 : 1;
    for (size_t i = step - 1; node_has_items(self) && i < self->count; i += step) {
        trail inner = trail_to(way, self, i);
        TRY(walk_values(w, &inner, self->items[i]));
    }
    return KEEL_OK;
}

keel_status checkpoint_visit_values(checkpoint *self, arena *names, value_visitor visit,
                                    void *visitor) {
    trail named = {.key = self->contents.name};
    return walk_values(&(value_walk){self->reader.allowance, names, visit, visitor},
                       named.key != NULL ? &named : NULL, self->contents.root);
}

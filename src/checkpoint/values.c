/* From a checkpoint's tree to the context's values, and back. */
#include "checkpoint/checkpoint.h"
#include "checkpoint/text.h"
#include "core/array.h"
#include "core/value.h"

static const keel_kind value_kinds[] = {
    [NODE_NONE] = KEEL_KIND_NONE,     [NODE_BOOL] = KEEL_KIND_BOOL,
    [NODE_INT] = KEEL_KIND_INT,       [NODE_FLOAT] = KEEL_KIND_FLOAT,
    [NODE_STRING] = KEEL_KIND_STRING, [NODE_BYTES] = KEEL_KIND_BYTES,
    [NODE_LIST] = KEEL_KIND_LIST,     [NODE_TUPLE] = KEEL_KIND_TUPLE,
    [NODE_DICT] = KEEL_KIND_DICT,     [NODE_TENSOR] = KEEL_KIND_TENSOR,
};

/* A value that borrows the tree's text and `scratch`, with handles to the tensors that are loaded.
 */
static keel_status borrow_value(arena *scratch, const node *self, keel_value *value) {
    *value = keel_blank(value_kinds[self->kind], self->kind >= NODE_STRING ? self->count : 0);
    if (self->kind == NODE_TENSOR) {
        value->tensor = tensor_handle(scratch->cx, object_retain(self->tensor->tensor));
        return keel_check(*value);
    }
    if (self->kind == NODE_STRING || self->kind == NODE_BYTES) {
        value->text = self->text;
    } else if (!node_has_items(self)) {
        value->integer = self->integer;
    } else {
        keel_value *items = arena_allocate(scratch, self->count, sizeof *items);
        if (items == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        value->items = items;
        for (size_t i = 0; i < self->count; i++) {
            TRY(borrow_value(scratch, self->items[i], &items[i]));
        }
    }
    return KEEL_OK;
}

static keel_value make_value(arena *scratch, const node *root) {
    keel_context *cx = scratch->cx;
    keel_scope scope = keel_scope_open(cx);
    keel_value value = keel_none();
    keel_status status = keel_check(scope);
    if (status == KEEL_OK) {
        status = borrow_value(scratch, root, &value);
    }
    return keel_scope_return(cx, scope,
                             status == KEEL_OK ? keel_retain(cx, value) : keel_failed(status));
}

/* A tensor that occurs twice is read once. */
static keel_status load_tensors(checkpoint *self, arena *holder) {
    reader *r = &self->reader;
    for (size_t i = 0; i < self->tensors->count; i += 2) {
        stored *x = self->tensors->items[i + 1]->tensor;
        r->subject = self->tensors->items[i];
        if (x->tensor == NULL) {
            TRY(x->shares ? stored_load_view(r, x, holder, &x->tensor)
                          : stored_load(r, x, &x->tensor));
            TRY(arena_adopt(holder, x->tensor));
        }
    }
    return KEEL_OK;
}

static void forget_tensors(const checkpoint *self) {
    for (size_t i = 1; i < self->tensors->count; i += 2) {
        stored *x = self->tensors->items[i]->tensor;
        x->tensor = NULL;
        if (x->bytes != NULL) {
            x->bytes->loaded = NULL;
        }
    }
}

keel_value keel_checkpoint_load(keel_context *cx, keel_value handle) {
    checkpoint *self = checkpoint_of(cx, handle);
    if (self == NULL) {
        return keel_failed(cx->status);
    }
    arena scratch = {cx};
    keel_status status = load_tensors(self, &scratch);
    keel_value value =
        status == KEEL_OK ? make_value(&scratch, self->contents.root) : keel_failed(status);
    forget_tensors(self);
    arena_release(&scratch);
    return value;
}

typedef struct collection {
    arena scratch;
    node *dict;
} collection;

static keel_status collect(void *visitor, node *name, node *value) {
    collection *c = visitor;
    return node_append(&c->scratch, c->dict, (node *[]){name, value}, 2);
}

static keel_status collect_metadata(collection *c, const node *metadata) {
    node section = {NODE_STRING, .count = sizeof METADATA_KEY - 1, .text = METADATA_KEY};
    for (size_t i = 0; metadata != NULL && i < metadata->count; i += 2) {
        node *name = NULL;
        if (!node_equals(metadata->items[i], FORMAT_TAG)) {
            TRY(trail_name(&c->scratch, &(trail){&(trail){.key = &section}, metadata->items[i]},
                           &name));
            TRY(collect(c, name, metadata->items[i + 1]));
        }
    }
    return KEEL_OK;
}

keel_value keel_checkpoint_values(keel_context *cx, keel_value handle) {
    checkpoint *self = checkpoint_of(cx, handle);
    if (self == NULL) {
        return keel_failed(cx->status);
    }
    collection c = {{cx}};
    keel_status status = node_items(&c.scratch, NODE_DICT, NULL, 0, &c.dict);
    if (status == KEEL_OK) {
        status = checkpoint_visit_values(self, &c.scratch, collect, &c);
    }
    if (status == KEEL_OK) {
        status = collect_metadata(&c, self->contents.metadata);
    }
    keel_value value = status == KEEL_OK ? make_value(&c.scratch, c.dict) : keel_failed(status);
    arena_release(&c.scratch);
    return value;
}

/* The caller's value keeps the tensor alive. */
static keel_status tensor_node(reader *r, tensor *x, node **made) {
    keel_layout layout;
    layout_assign(&layout, &x->layout);
    layout.contiguous = true; /* the strides stay with the tensor */
    TRY(stored_new(r, &layout, made));
    (*made)->tensor->tensor = x;
    (*made)->tensor->lod = x->lod;
    return KEEL_OK;
}

static keel_status array_node(reader *r, const array *tensors, node **made) {
    TRY(node_items(&r->memory, NODE_LIST, NULL, tensors->count, made));
    for (size_t i = 0; i < tensors->count; i++) {
        TRY(tensor_node(r, tensors->items[i], &(*made)->items[i]));
    }
    return KEEL_OK;
}

static keel_status value_node(reader *r, keel_value value, node **made) {
    if (value.kind == KEEL_KIND_TENSOR) {
        return tensor_node(r, tensor_of(r->cx, value.tensor), made);
    }
    if (value.kind == KEEL_KIND_ARRAY) {
        return array_node(r, array_of(r->cx, value.array), made);
    }
    node_kind kind = NODE_NONE;
    while (kind < NODE_TENSOR &&
           value_kinds[kind] != (value.kind == KEEL_KIND_INTS ? KEEL_KIND_LIST : value.kind)) {
        kind++;
    }
    if (kind == NODE_TENSOR) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s cannot be saved", value_kind_name(value));
    }
    if (kind < NODE_STRING) {
        return node_new(&r->memory, (node){kind, .integer = kind != NODE_NONE ? value.integer : 0},
                        made);
    }
    if (kind == NODE_STRING && !text_is_utf8(value.text, value.count)) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "a string that is not UTF-8 cannot be saved");
    }
    if (kind <= NODE_BYTES) {
        return node_text(&r->memory, kind, value.text, value.count, made);
    }
    TRY(node_items(&r->memory, kind, NULL, value.count, made));
    for (size_t i = 0; i < value.count; i++) {
        TRY(value_node(r, value.kind == KEEL_KIND_INTS ? keel_int(value.ints[i]) : value.items[i],
                       &(*made)->items[i]));
    }
    return KEEL_OK;
}

keel_status contents_of_value(reader *r, const void *value, contents *found) {
    *found = (contents){"value", .in_memory = true};
    r->allowance = UINT64_MAX;
    return value_node(r, *(const keel_value *)value, &found->root);
}

#include "checkpoint/structure.h"

#include "checkpoint/json.h"
#include "checkpoint/text.h"

#include <math.h>

static const char *const kind_names[] = {
    [NODE_FLOAT] = "float", [NODE_STRING] = "int", [NODE_BYTES] = "bytes",   [NODE_LIST] = "list",
    [NODE_TUPLE] = "tuple", [NODE_DICT] = "dict",  [NODE_TENSOR] = "tensor",
};

static const char hex_digits[] = "0123456789abcdef";

void json_ints(yajl_gen json, const int64_t *ints, size_t count) {
    yajl_gen_array_open(json);
    for (size_t i = 0; i < count; i++) {
        yajl_gen_integer(json, ints[i]);
    }
    yajl_gen_array_close(json);
}

static void write_items(yajl_gen json, const node *container) {
    for (size_t i = 0; i < container->count; i++) {
        structure_write(json, container->items[i]);
    }
}

static void write_bytes(yajl_gen json, const node *bytes) {
    char hex[128];
    for (size_t i = 0, size = 0; i < bytes->count; i++) {
        hex[size++] = hex_digits[(uint8_t)bytes->text[i] >> 4];
        hex[size++] = hex_digits[bytes->text[i] & 15];
        if (size == sizeof hex || i + 1 == bytes->count) {
            json_text(json, hex, size);
            size = 0;
        }
    }
}

static void write_tagged(yajl_gen json, const node *self) {
    yajl_gen_array_open(json);
    json_word(json, kind_names[self->kind]);
    if (self->kind == NODE_FLOAT) {
        yajl_gen_integer(json, self->integer);
    } else if (self->kind == NODE_STRING) {
        json_text(json, self->text, self->count);
    } else if (self->kind == NODE_BYTES) {
        write_bytes(json, self);
    } else if (self->kind != NODE_TENSOR) {
        write_items(json, self);
    }
    const lod *levels = self->kind == NODE_TENSOR ? self->tensor->lod : NULL;
    for (size_t i = 0; levels != NULL && i < levels->depth; i++) {
        json_ints(json, levels->levels[i].offsets, levels->levels[i].count);
    }
    yajl_gen_array_close(json);
}

void structure_write(yajl_gen json, const node *root) {
    char digits[REAL_TEXT_SIZE];
    if (root->kind == NODE_NONE) {
        yajl_gen_null(json);
    } else if (root->kind == NODE_BOOL) {
        yajl_gen_bool(json, root->integer != 0);
    } else if (root->kind == NODE_INT) {
        yajl_gen_integer(json, root->integer);
    } else if (root->kind == NODE_FLOAT && isfinite(root->real)) {
        yajl_gen_number(json, digits, text_from_real(digits, root->real));
    } else if (root->kind == NODE_STRING && (root->flags & NODE_IS_DIGITS) == 0) {
        json_text(json, root->text, root->count);
    } else if (node_has_string_keys(root)) {
        yajl_gen_map_open(json);
        write_items(json, root);
        yajl_gen_map_close(json);
    } else {
        write_tagged(json, root);
    }
}

/* Below, KEEL_ERROR_VALUE means that the structure does not match, and carries no message. */
static keel_status require(bool condition) { return condition ? KEEL_OK : KEEL_ERROR_VALUE; }

typedef struct arranger {
    reader *reader;
    node *unplaced; /* the tensors by name, sorted; one that has its place is NULL */
    size_t placed;
} arranger;

static keel_status read_bytes(reader *r, node **slot) {
    const node *pieces = *slot;
    size_t digits = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        const node *piece = pieces->items[i];
        TRY(require(node_is(piece, NODE_STRING) && piece->count % 2 == 0 &&
                    strspn(piece->text, hex_digits) == piece->count));
        digits += piece->count;
    }
    TRY(node_text(&r->memory, NODE_BYTES, NULL, digits / 2, slot));
    char *to = (char *)(*slot)->text;
    for (size_t i = 0; i < pieces->count; i++) {
        for (const char *hex = pieces->items[i]->text; *hex != 0; hex += 2) {
            *to++ = (char)((strchr(hex_digits, hex[0]) - hex_digits) << 4 |
                           (strchr(hex_digits, hex[1]) - hex_digits));
        }
    }
    return KEEL_OK;
}

static keel_status read_lod(reader *r, const node *lists, stored *x) {
    lod_level levels[LOD_MAX_LEVELS];
    TRY(require(lists->count <= LOD_MAX_LEVELS));
    for (size_t i = 0; i < lists->count; i++) {
        size_t count = node_is_sequence(lists->items[i]) ? lists->items[i]->count : 0;
        int64_t *offsets = arena_allocate(&r->memory, count, sizeof *offsets);
        TRY(offsets != NULL ? require(node_ints(lists->items[i], offsets, count))
                            : KEEL_ERROR_MEMORY);
        levels[i] = (lod_level){offsets, count};
    }
    keel_layout layout;
    TRY(layout_init(r->cx, &layout, x->dtype, x->rank, x->shape));
    TRY(lod_new(r->cx, levels, lists->count, &layout, &x->lod));
    return arena_adopt(&r->memory, x->lod);
}

static keel_status place_tensor(arranger *a, const trail *way, node **slot) {
    node *name = NULL;
    TRY(trail_name(&a->reader->memory, way, &name));
    node **found = dict_search(a->unplaced, name);
    if (found == NULL || *found == NULL) {
        return KEEL_ERROR_VALUE;
    }
    const node *levels = *slot;
    *slot = *found;
    *found = NULL;
    a->placed++;
    return read_lod(a->reader, levels, (*slot)->tensor);
}

/* Turns the JSON at `slot` into what it stands for, in place. Inside a key, `a->unplaced` is NULL.
 */
static keel_status arrange(arranger *a, const trail *way, node **slot) {
    node *self = *slot;
    if (self->kind == NODE_LIST) {
        size_t kind = 0;
        while (kind < COUNT_OF(kind_names) &&
               (kind_names[kind] == NULL || !node_equals(node_at(self, 0), kind_names[kind]))) {
            kind++;
        }
        TRY(require(kind < COUNT_OF(kind_names)));
        *self = (node){NODE_LIST, .count = self->count - 1, .items = self->items + 1};
        if (kind == NODE_FLOAT) {
            TRY(require(self->count == 1 && node_is(self->items[0], NODE_INT)));
            *self = (node){NODE_FLOAT, .integer = self->items[0]->integer};
        } else if (kind == NODE_STRING) {
            TRY(require(self->count == 1 && node_is(self->items[0], NODE_STRING)));
            return node_integer(&a->reader->memory, self->items[0]->text, self->items[0]->count,
                                slot);
        } else if (kind == NODE_BYTES) {
            return read_bytes(a->reader, slot);
        } else if (kind == NODE_TENSOR) {
            return a->unplaced != NULL ? place_tensor(a, way, slot) : KEEL_ERROR_VALUE;
        } else {
            self->kind = (uint8_t)kind;
        }
    }
    TRY(require(self->kind != NODE_DICT || self->count % 2 == 0));
    TRY(require(a->unplaced != NULL || (self->kind != NODE_DICT && self->kind != NODE_LIST)));
    for (size_t i = 0; node_has_items(self) && i < self->count; i++) {
        bool is_key = self->kind == NODE_DICT && i % 2 == 0;
        trail inner = trail_to(way, self, i);
        TRY(arrange(is_key ? &(arranger){a->reader} : a, &inner, &self->items[i]));
    }
    return KEEL_OK;
}

static keel_status arrange_all(reader *r, const node *text, const node *tensors, node **root) {
    arranger a = {r};
    TRY(reader_sort(r, tensors, &a.unplaced));
    TRY(json_parse(r, &(json_source){(const uint8_t *)text->text, text->count}, &r->memory, root));
    TRY(arrange(&a, NULL, root));
    return require(a.placed == tensors->count / 2);
}

keel_status structure_read(reader *r, const node *text, const node *tensors, node **root) {
    keel_status status = arrange_all(r, text, tensors, root);
    if (status != KEEL_ERROR_VALUE) {
        return status;
    }
    *root = NULL;
    for (size_t i = 1; i < tensors->count; i += 2) {
        tensors->items[i]->tensor->lod = NULL;
    }
    return KEEL_OK;
}

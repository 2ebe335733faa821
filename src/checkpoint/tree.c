#include "checkpoint/tree.h"

#include "checkpoint/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static keel_status check_count(keel_context *cx, size_t count, size_t limit) {
    if (count > limit) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "a string or a list of %zu items is past the limit of %zu", count, limit);
    }
    return KEEL_OK;
}

/* A node with `extra` bytes behind it. */
static keel_status allocate(arena *memory, node value, size_t extra, node **made) {
    node *self = arena_allocate(memory, 1, sizeof *self + extra);
    if (self == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *self = value;
    *made = self;
    return KEEL_OK;
}

keel_status node_new(arena *memory, node value, node **made) {
    return allocate(memory, value, 0, made);
}

keel_status node_text(arena *memory, node_kind kind, const void *text, size_t size, node **made) {
    TRY(check_count(memory->cx, size, INT32_MAX));
    TRY(allocate(memory, (node){kind, .count = (uint32_t)size}, size + 1, made));
    char *copy = (char *)(*made + 1);
    if (text != NULL) {
        memcpy(copy, text, size);
    }
    copy[size] = 0;
    (*made)->text = copy;
    return KEEL_OK;
}

keel_status node_items(arena *memory, node_kind kind, node *const *items, size_t count,
                       node **made) {
    node *self = NULL;
    TRY(check_count(memory->cx, count, KEEL_MAX_ENTRIES));
    TRY(allocate(memory, (node){kind, .count = (uint32_t)count}, count * sizeof(node *), &self));
    self->items = (node **)(self + 1);
    for (size_t i = 0; items != NULL && i < count; i++) {
        self->items[i] = items[i];
    }
    *made = self;
    return KEEL_OK;
}

keel_status node_integer(arena *memory, const char *text, size_t size, node **made) {
    const char *digits = text + (text[0] == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > MAX_DIGITS || digits + count != text + size ||
        (digits[0] == '0' && size > 1)) {
        return keel_fail(memory->cx, KEEL_ERROR_VALUE,
                         "'%.20s' is not an integer of up to %d digits", text, MAX_DIGITS);
    }
    errno = 0;
    int64_t integer = strtoll(text, NULL, 10);
    if (errno == 0) {
        return node_new(memory, (node){NODE_INT, .integer = integer}, made);
    }
    TRY(node_text(memory, NODE_STRING, text, size, made));
    (*made)->flags = NODE_IS_DIGITS;
    return KEEL_OK;
}

keel_status node_append(arena *memory, node *container, node *const *items, size_t count) {
    size_t total = container->count + count;
    TRY(check_count(memory->cx, total, KEEL_MAX_ENTRIES));
    if (count > 0 && (container->room == 0 || total > (size_t)1 << container->room)) {
        uint8_t room = 1;
        while ((size_t)1 << room < total) {
            room++;
        }
        node **larger = arena_allocate(memory, (size_t)1 << room, sizeof(node *));
        if (larger == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        memcpy(larger, container->items, container->count * sizeof(node *));
        container->items = larger;
        container->room = room;
    }
    for (size_t i = 0; i < count; i++) {
        container->items[container->count++] = items[i];
    }
    return KEEL_OK;
}

bool node_equals(const node *self, const char *text) {
    return node_is(self, NODE_STRING) && self->count == strlen(text) &&
           memcmp(self->text, text, self->count) == 0;
}

bool node_has_string_keys(const node *self) {
    for (size_t i = 0; self->kind == NODE_DICT && i < self->count; i += 2) {
        if (self->items[i]->kind != NODE_STRING || (self->items[i]->flags & NODE_IS_DIGITS) != 0) {
            return false;
        }
    }
    return self->kind == NODE_DICT;
}

static node **find_pair(const node *dict, const char *key) {
    for (size_t i = 0; node_is(dict, NODE_DICT) && i < dict->count; i += 2) {
        if (node_equals(dict->items[i], key)) {
            return &dict->items[i];
        }
    }
    return NULL;
}

node *node_get(const node *dict, const char *key) {
    node **pair = find_pair(dict, key);
    return pair != NULL ? pair[1] : NULL;
}

node *node_take(node *dict, const char *key) {
    node **pair = find_pair(dict, key);
    if (pair == NULL) {
        return NULL;
    }
    node *value = pair[1];
    dict->count -= 2;
    memmove(pair, pair + 2, (dict->count - (size_t)(pair - dict->items)) * sizeof(node *));
    return value;
}

bool node_ints(const node *sequence, int64_t *ints, size_t limit) {
    if (!node_is_sequence(sequence) || sequence->count > limit) {
        return false;
    }
    for (size_t i = 0; i < sequence->count; i++) {
        if (!node_is(sequence->items[i], NODE_INT)) {
            return false;
        }
        ints[i] = sequence->items[i]->integer;
    }
    return true;
}

static int order(int64_t a, int64_t b) { return (a > b) - (a < b); }

/* To Python, True, 1 and 1.0 are one key. */
static node as_key(const node *self) {
    if (self->kind == NODE_FLOAT && self->real >= -0x1p63 && self->real < 0x1p63 &&
        self->real == (double)(int64_t)self->real) {
        return (node){NODE_INT, .integer = (int64_t)self->real};
    }
    return self->kind == NODE_BOOL ? (node){NODE_INT, .integer = self->integer} : *self;
}

int node_compare(const node *a, const node *b) {
    node x = as_key(a);
    node y = as_key(b);
    if (x.kind != y.kind || x.kind == NODE_NONE) {
        return order(x.kind, y.kind);
    }
    if (x.kind < NODE_STRING) {
        return order(x.integer, y.integer); /* floats by their bits */
    }
    size_t common = (size_t)min_i64(x.count, y.count);
    int result = x.kind == NODE_TUPLE ? 0 : memcmp(x.text, y.text, common);
    for (size_t i = 0; x.kind == NODE_TUPLE && result == 0 && i < common; i++) {
        result = node_compare(x.items[i], y.items[i]);
    }
    return result != 0 ? result : order(x.count, y.count);
}

static int compare_pairs(const void *a, const void *b) {
    return node_compare(*(node *const *)a, *(node *const *)b);
}

const node *dict_sort(node *dict) {
    qsort(dict->items, dict->count / 2, 2 * sizeof(node *), compare_pairs);
    for (size_t i = 2; i < dict->count; i += 2) {
        if (node_compare(dict->items[i - 2], dict->items[i]) == 0) {
            return dict->items[i];
        }
    }
    return NULL;
}

keel_status dict_sorted(arena *memory, const node *dict, node **sorted, const node **repeated) {
    TRY(node_items(memory, NODE_DICT, dict->items, dict->count, sorted));
    *repeated = dict_sort(*sorted);
    return KEEL_OK;
}

node **dict_search(const node *sorted, const node *key) {
    node **pair =
        bsearch(&key, sorted->items, sorted->count / 2, 2 * sizeof(node *), compare_pairs);
    return pair != NULL ? pair + 1 : NULL;
}

/* These spell into `to` from `at` and return where they stopped. With `to` NULL they only count. */

static size_t spell(char *to, size_t at, const char *text, size_t size) {
    if (to != NULL) {
        memcpy(to + at, text, size);
    }
    return at + size;
}

static size_t spell_key(char *to, size_t at, const node *key) {
    char digits[REAL_TEXT_SIZE];
    const char *word = digits;
    switch (key->kind) {
    case NODE_STRING:
        return spell(to, at, key->text, key->count);
    case NODE_BYTES:
        for (size_t i = 0; i < key->count; i++) {
            (void)snprintf(digits, sizeof digits, "%02x", (uint8_t)key->text[i]);
            at = spell(to, at, digits, 2);
        }
        return at;
    case NODE_TUPLE:
        for (size_t i = 0; i < key->count; i++) {
            at = spell_key(to, spell(to, at, ",", i > 0), key->items[i]);
        }
        return at;
    case NODE_INT:
        (void)snprintf(digits, sizeof digits, "%" PRId64, key->integer);
        break;
    case NODE_FLOAT:
        text_from_real(digits, key->real);
        break;
    default:
        word = key->kind == NODE_NONE ? "None" : key->integer ? "True" : "False";
    }
    return spell(to, at, word, strlen(word));
}

static size_t spell_trail(char *to, const trail *way) {
    size_t at = way->outer != NULL ? spell(to, spell_trail(to, way->outer), ".", 1) : 0;
    node position = {NODE_INT, .integer = (int64_t)way->position};
    return spell_key(to, at, way->key != NULL ? way->key : &position);
}

keel_status trail_name(arena *memory, const trail *way, node **name) {
    if (way == NULL) {
        return node_text(memory, NODE_STRING, LONE_NAME, strlen(LONE_NAME), name);
    }
    if (way->outer == NULL && node_is(way->key, NODE_STRING)) {
        *name = (node *)way->key;
        return KEEL_OK;
    }
    TRY(node_text(memory, NODE_STRING, NULL, spell_trail(NULL, way), name));
    spell_trail((char *)(*name + 1), way);
    return KEEL_OK;
}

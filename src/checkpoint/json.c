#include "checkpoint/json.h"

#include "checkpoint/text.h"

#include <errno.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

enum { MAX_JSON_DEPTH = 2 * KEEL_MAX_DEPTH };

typedef struct parser {
    reader *reader;
    const json_source *source;
    arena *memory;
    yajl_handle yajl;
    keel_status status;

    node **stack; /* the items of the containers that are open */
    size_t count, capacity;
    size_t starts[MAX_JSON_DEPTH];
    size_t depth;
} parser;

static uint64_t offset_of(const parser *p) {
    return p->source->offset + yajl_get_bytes_consumed(p->yajl);
}

static keel_status push(parser *p, node *value) {
    TRY(memory_reserve(p->reader->cx, (void *)&p->stack, &p->capacity, p->count + 1,
                       sizeof(node *)));
    p->stack[p->count++] = value;
    if (p->source->visit != NULL && p->depth == 1 && p->count == 2) {
        TRY(p->source->visit(p->source->visitor, p->stack[0], p->stack[1], offset_of(p)));
        p->count = 0;
        arena_release(p->memory);
    }
    return KEEL_OK;
}

static keel_status push_leaf(parser *p, node value) {
    node *made = NULL;
    TRY(node_new(p->memory, value, &made));
    return push(p, made);
}

static keel_status push_number(parser *p, const char *digits, size_t size) {
    const char *text = arena_copy(p->memory, digits, size);
    if (text == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    char *end = NULL;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    return push_leaf(p, *end == 0 && errno == 0 ? (node){NODE_INT, .integer = integer}
                                                : (node){NODE_FLOAT, .real = text_to_real(text)});
}

static keel_status push_string(parser *p, const char *text, size_t size) {
    if (!text_is_utf8(text, size)) {
        return reader_refuse(p->reader, offset_of(p), "a JSON string is not UTF-8");
    }
    node *made = NULL;
    TRY(node_text(p->memory, NODE_STRING, text, size, &made));
    return push(p, made);
}

static keel_status open_container(parser *p) {
    if (p->depth == MAX_JSON_DEPTH) {
        return reader_refuse(p->reader, offset_of(p), "JSON is nested more than %d deep",
                             MAX_JSON_DEPTH);
    }
    p->starts[p->depth++] = p->count;
    return KEEL_OK;
}

static keel_status close_container(parser *p, node_kind kind) {
    size_t start = p->starts[--p->depth];
    size_t count = p->count - start;
    node *made = NULL;
    TRY(node_items(p->memory, kind, count > 0 ? p->stack + start : NULL, count, &made));
    p->count = start;
    return push(p, made);
}

/* YAJL goes on while its callbacks return true. */
static int go_on(parser *p, keel_status status) {
    p->status = status;
    return status == KEEL_OK;
}
static int on_null(void *p) { return go_on(p, push_leaf(p, (node){NODE_NONE})); }
static int on_bool(void *p, int truth) {
    return go_on(p, push_leaf(p, (node){NODE_BOOL, .integer = truth != 0}));
}
static int on_number(void *p, const char *digits, size_t size) {
    return go_on(p, push_number(p, digits, size));
}
static int on_string(void *p, const unsigned char *text, size_t size) {
    return go_on(p, push_string(p, (const char *)text, size));
}
static int on_open(void *p) { return go_on(p, open_container(p)); }
static int on_object(void *p) { return go_on(p, close_container(p, NODE_DICT)); }
static int on_array(void *p) { return go_on(p, close_container(p, NODE_LIST)); }

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_bool,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_open,
    .yajl_map_key = on_string,
    .yajl_end_map = on_object,
    .yajl_start_array = on_open,
    .yajl_end_array = on_array,
};

static keel_status run(parser *p) {
    yajl_status result = yajl_parse(p->yajl, p->source->text, p->source->size);
    uint64_t offset = offset_of(p);
    if (result == yajl_status_ok) {
        result = yajl_complete_parse(p->yajl);
    }
    if (result != yajl_status_error) {
        return p->status;
    }
    char *cause = (char *)yajl_get_error(p->yajl, 0, NULL, 0);
    reader_complain(p->reader, offset, "the JSON is truncated or damaged: %.*s",
                    cause != NULL ? (int)strcspn(cause, "\n") : 0, cause != NULL ? cause : "");
    yajl_free_error(p->yajl, (unsigned char *)cause);
    return KEEL_ERROR_VALUE;
}

keel_status json_parse(reader *r, const json_source *source, arena *memory, node **root) {
    parser p = {r, source, memory};
    p.yajl = yajl_alloc(&callbacks, NULL, &p);
    keel_status status = run(&p);
    *root = status == KEEL_OK && p.count == 1 ? p.stack[0] : NULL;
    yajl_free(p.yajl);
    memory_release(r->cx, (void *)p.stack, p.capacity * sizeof(node *));
    return status;
}

keel_status json_read(reader *r, extent *file, arena *memory, node **root) {
    uint8_t *text = NULL;
    TRY(extent_read(r, file, memory, &text));
    size_t mark = file->size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return json_parse(r, &(json_source){text + mark, file->size - mark, mark}, memory, root);
}

/* The pickle machine, for protocols 2 to 5. */
#include "checkpoint/pickle.h"

#include "checkpoint/text.h"

enum { LONGEST_EAGER_TEXT = 255, RECENT = 251, SHORT_TUPLE = 4, MAX_MARKS = 4 * KEEL_MAX_DEPTH };

typedef struct machine {
    unpickler *u;
    arena *memory;
    cursor at;
    uint64_t opcodes;
    bool frame_overruns;

    node **stack;
    size_t count, capacity;
    size_t floor; /* the height of the stack at the latest mark: nothing below it can be reached */
    size_t outer_floors[MAX_MARKS];
    size_t marks;

    node **memo; /* NULL where nothing was put */
    size_t memo_size, memo_capacity, memo_entries;

    /* The same numbers and short tuples recur in tensor after tensor, so the recent ones are
     * shared rather than made again. */
    node *recent_leaves[RECENT], *recent_tuples[RECENT];
} machine;

static keel_status push(machine *m, node *value) {
    if (m->count == m->capacity) {
        TRY(memory_reserve(m->memory->cx, (void *)&m->stack, &m->capacity, m->count + 16,
                           sizeof(node *)));
    }
    /* For errors: a tensor's name is the key that comes just before it. */
    if (value->kind == NODE_BUILDER && builder_makes_tensors(value) && m->count > 0 &&
        m->stack[m->count - 1]->kind == NODE_STRING) {
        m->u->reader->subject = m->stack[m->count - 1];
    }
    m->stack[m->count++] = value;
    return KEEL_OK;
}

static keel_status push_leaf(machine *m, node_kind kind, int64_t bits) {
    node **recent = &m->recent_leaves[((uint64_t)bits * 4 + kind) % RECENT];
    if (!node_is(*recent, kind) || (*recent)->integer != bits) {
        TRY(node_new(m->memory, (node){kind, .integer = bits}, recent));
    }
    return push(m, *recent);
}

static keel_status push_int(machine *m, int64_t integer) { return push_leaf(m, NODE_INT, integer); }

static keel_status need(machine *m, size_t count) {
    if (m->count - m->floor < count) {
        return pickle_refuse(m->u,
                             "the pickle is damaged: an opcode finds too little on the stack");
    }
    return KEEL_OK;
}

/* The items stay where they are until the next push. */
static keel_status pop(machine *m, size_t count, node ***items) {
    TRY(need(m, count));
    m->count -= count;
    *items = count > 0 ? m->stack + m->count : NULL;
    return KEEL_OK;
}

static keel_status push_mark(machine *m) {
    if (m->marks == MAX_MARKS) {
        return pickle_refuse(m->u, "the pickle is nested more than %d deep", KEEL_MAX_DEPTH);
    }
    m->outer_floors[m->marks++] = m->floor;
    m->floor = m->count;
    return KEEL_OK;
}

/* As a count of items: all since the latest mark, which is removed. */
#define SINCE_MARK SIZE_MAX

static keel_status pop_items(machine *m, size_t *count, node ***items) {
    if (*count == SINCE_MARK) {
        if (m->marks == 0) {
            return pickle_refuse(m->u, "the pickle is damaged: an opcode finds no mark");
        }
        *count = m->count - m->floor;
        m->floor = m->outer_floors[--m->marks];
    }
    return pop(m, *count, items);
}

static keel_status drop(machine *m, size_t count) {
    node **items = NULL;
    return pop_items(m, &count, &items);
}

/* The place of the tuple of these very items; it is NULL if there is none yet. */
static node **find_recent(machine *m, node *const *items, size_t count) {
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++) {
        hash =
            hash * 31 + (items[i]->kind == NODE_INT ? (uint64_t)items[i]->integer : items[i]->kind);
    }
    node **recent = &m->recent_tuples[hash % RECENT];
    bool same = *recent != NULL && (*recent)->count == count;
    for (size_t i = 0; same && i < count; i++) {
        same = (*recent)->items[i] == items[i];
    }
    *recent = same ? *recent : NULL;
    return recent;
}

static keel_status collect(machine *m, node_kind kind, size_t count) {
    node **items = NULL;
    node *made = NULL;
    TRY(pop_items(m, &count, &items));
    node **recent =
        kind == NODE_TUPLE && count <= SHORT_TUPLE ? find_recent(m, items, count) : &made;
    TRY(*recent == NULL ? node_items(m->memory, kind, items, count, recent) : KEEL_OK);
    return push(m, *recent);
}

static keel_status extend(machine *m, node_kind kind, size_t count) {
    node **items = NULL;
    TRY(pop_items(m, &count, &items));
    TRY(need(m, 1));
    node *container = m->stack[m->count - 1];
    if (container->kind != kind || (kind == NODE_DICT && count % 2 != 0)) {
        return pickle_refuse(m->u, "the pickle is damaged: items do not suit their container");
    }
    return node_append(m->memory, container, items, count);
}

static keel_status push_digits(machine *m, const char *text, size_t size) {
    node *made = NULL;
    TRY(reader_locate(m->u->reader, m->u->offset, node_integer(m->memory, text, size, &made)));
    return push(m, made);
}

/* Turns two's complement into digits by long division. */
static keel_status read_wide(machine *m, size_t size) {
    uint8_t bytes[UINT8_MAX];
    char text[3 * UINT8_MAX] = "";
    char *start = text + sizeof text - 1;
    TRY(cursor_read(&m->at, bytes, size));
    bool negative = bytes[size - 1] >= 0x80;
    for (unsigned i = 0, carry = 1; negative && i < size; i++, carry >>= 8) {
        carry += (uint8_t)~bytes[i];
        bytes[i] = (uint8_t)carry;
    }
    do {
        unsigned rest = 0;
        for (size_t i = size; i-- > 0; rest %= 10) {
            rest = rest << 8 | bytes[i];
            bytes[i] = (uint8_t)(rest / 10);
        }
        *--start = (char)('0' + rest);
        while (size > 0 && bytes[size - 1] == 0) {
            size--;
        }
    } while (size > 0);
    if (negative) {
        *--start = '-';
    }
    return push_digits(m, start, strlen(start));
}

static keel_status read_signed(machine *m, size_t size) {
    uint64_t bits = 0;
    if (size > sizeof bits) {
        return read_wide(m, size);
    }
    TRY(cursor_number(&m->at, size, &bits));
    uint64_t sign = size > 0 ? UINT64_C(1) << (8 * size - 1) : 0;
    return push_int(m, (int64_t)((bits ^ sign) - sign));
}

static keel_status read_line(machine *m, char line[LONGEST_EAGER_TEXT + 1], node *text) {
    *text = (node){NODE_STRING, .text = line};
    for (uint64_t byte = 0; text->count <= LONGEST_EAGER_TEXT; text->count++) {
        TRY(cursor_number(&m->at, 1, &byte));
        line[text->count] = (char)(byte == '\n' ? 0 : byte);
        if (byte == '\n') {
            return KEEL_OK;
        }
    }
    return pickle_refuse(m->u, "the pickle is damaged: a line does not end");
}

/* Python 2 wrote integers past 32 bits as text, in any protocol. */
static keel_status read_decimal(machine *m) {
    char line[LONGEST_EAGER_TEXT + 1];
    node text;
    TRY(read_line(m, line, &text));
    if (text.count > 0 && line[text.count - 1] == 'L') {
        line[--text.count] = 0;
    }
    return push_digits(m, line, text.count);
}

static keel_status read_text(unpickler *u, cursor *from, node_kind kind, uint64_t size,
                             node **made) {
    TRY(cursor_require(from, size));
    TRY(reader_locate(u->reader, u->offset, node_text(&u->reader->memory, kind, NULL, size, made)));
    TRY(cursor_read(from, (char *)(*made)->text, size));
    if (kind == NODE_STRING && !text_is_utf8((*made)->text, size)) {
        return pickle_refuse(u, "a string is not UTF-8");
    }
    return KEEL_OK;
}

static keel_status count_latin1(reader *r, span *where) {
    extent text = *where->bytes;
    text.coding = CODING_PLAIN;
    text.size = text.stored_size;
    TRY(reader_spend(r, text.size)); /* one text may be encoded many times */
    cursor at;
    TRY(cursor_start(&at, r, &text, false));
    for (uint64_t byte = 0; cursor_left(&at) > 0; where->size += (byte & 0xc0) != 0x80) {
        TRY(cursor_number(&at, 1, &byte));
    }
    where->bytes->size = where->size;
    return KEEL_OK;
}

keel_status pickle_resolve(unpickler *u, node *self) {
    if (!node_is(self, NODE_SPAN)) {
        return KEEL_OK;
    }
    span *where = self->span;
    if (where->bytes->size == UNKNOWN_SIZE) {
        TRY(count_latin1(u->reader, where));
    }
    cursor from;
    node *read = NULL;
    TRY(cursor_start(&from, u->reader, where->bytes, true));
    TRY(cursor_skip(&from, where->start));
    TRY(read_text(u, &from, where->python2 ? NODE_BYTES : self->detail, where->size, &read));
    TRY(cursor_finish(&from));
    if (where->python2) { /* Paddle loads these as Latin-1 */
        const node *bytes = read;
        TRY(node_text(&u->reader->memory, NODE_STRING, NULL, 2 * (size_t)bytes->count, &read));
        char *text = (char *)read->text;
        read->count = (uint32_t)text_from_latin1(text, (const uint8_t *)bytes->text, bytes->count);
        text[read->count] = 0;
    }
    *self = *read;
    return KEEL_OK;
}

static keel_status read_string(machine *m, node_kind kind, uint64_t size, bool python2) {
    node *made = NULL;
    if (kind == NODE_STRING && !python2 && size <= LONGEST_EAGER_TEXT) {
        TRY(read_text(m->u, &m->at, kind, size, &made));
        return push(m, made);
    }
    span *where = arena_allocate(m->memory, 1, sizeof *where);
    if (where == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *where = (span){m->at.bytes, m->at.position, size, python2};
    TRY(cursor_skip(&m->at, size));
    TRY(node_new(m->memory, (node){NODE_SPAN, .detail = kind, .span = where}, &made));
    return push(m, made);
}

static keel_status remember(machine *m, uint64_t index) {
    TRY(need(m, 1));
    /* Picklers number from 0 or 1, so a far index could only be there to take memory. */
    if (index > m->opcodes + UINT8_MAX) {
        return pickle_refuse(m->u, "the pickle is damaged: memo entry %" PRIu64 " is out of order",
                             index);
    }
    TRY(memory_reserve(m->memory->cx, (void *)&m->memo, &m->memo_capacity, index + 1,
                       sizeof(node *)));
    while (m->memo_size <= index) {
        m->memo[m->memo_size++] = NULL;
    }
    m->memo_entries += m->memo[index] == NULL;
    m->memo[index] = m->stack[m->count - 1];
    return KEEL_OK;
}

static keel_status recall(machine *m, uint64_t index) {
    if (index >= m->memo_size || m->memo[index] == NULL) {
        return pickle_refuse(m->u, "the pickle is damaged: memo entry %" PRIu64 " is missing",
                             index);
    }
    return push(m, m->memo[index]);
}

static keel_status read_global(machine *m) {
    char lines[2][LONGEST_EAGER_TEXT + 1];
    node module, name;
    node *builder = NULL;
    TRY(read_line(m, lines[0], &module));
    TRY(read_line(m, lines[1], &name));
    TRY(builder_find(m->u, &module, &name, &builder));
    return push(m, builder);
}

static keel_status find_global(machine *m) {
    node **names = NULL;
    node *builder = NULL;
    TRY(pop(m, 2, &names));
    TRY(pickle_resolve(m->u, names[0]));
    TRY(pickle_resolve(m->u, names[1]));
    if (names[0]->kind != NODE_STRING || names[1]->kind != NODE_STRING) {
        return pickle_refuse(m->u, "the pickle is damaged: a name is not a string");
    }
    TRY(builder_find(m->u, names[0], names[1], &builder));
    return push(m, builder);
}

static keel_status reduce(machine *m) {
    node **call = NULL;
    node *made = NULL;
    TRY(pop(m, 2, &call));
    TRY(builder_call(m->u, call[0], call[1], &made));
    m->u->reader->subject = made->kind == NODE_TENSOR ? NULL : m->u->reader->subject;
    return push(m, made);
}

static keel_status build(machine *m) {
    TRY(need(m, 2));
    node *self = m->stack[--m->count - 1];
    TRY(builder_set_state(m->u, self, m->stack[m->count]));
    m->u->reader->subject = self->kind == NODE_TENSOR ? NULL : m->u->reader->subject;
    return KEEL_OK;
}

static keel_status load_persistent(machine *m) {
    node **id = NULL;
    node *member = NULL;
    TRY(pop(m, 1, &id));
    TRY(torch_find_storage(m->u, id[0], &member));
    return push(m, member);
}

/* The bytes of the number that follows an opcode. */
static const uint8_t argument_sizes[UINT8_MAX + 1] = {
    [PICKLE_PROTO] = 1,       [PICKLE_FRAME] = 8,           [PICKLE_BININT1] = 1,
    [PICKLE_BININT2] = 2,     [PICKLE_LONG1] = 1,           [PICKLE_BINFLOAT] = 8,
    [PICKLE_BINSTRING] = 4,   [PICKLE_SHORT_BINSTRING] = 1, [PICKLE_SHORT_BINUNICODE] = 1,
    [PICKLE_BINUNICODE] = 4,  [PICKLE_BINUNICODE8] = 8,     [PICKLE_SHORT_BINBYTES] = 1,
    [PICKLE_BINBYTES] = 4,    [PICKLE_BINBYTES8] = 8,       [PICKLE_BYTEARRAY8] = 8,
    [PICKLE_BINPUT] = 1,      [PICKLE_LONG_BINPUT] = 4,     [PICKLE_BINGET] = 1,
    [PICKLE_LONG_BINGET] = 4,
};

static keel_status step(machine *m, uint8_t opcode, uint64_t argument) {
    switch (opcode) {
    case PICKLE_PROTO:
        return argument <= 5 ? KEEL_OK
                             : pickle_refuse(m->u, "pickle protocol %d is unknown", (int)argument);
    case PICKLE_FRAME: /* checked at the end, since a cut inside a tensor gives a better message */
        m->frame_overruns |= argument > cursor_left(&m->at);
        return KEEL_OK;
    case PICKLE_MARK:
        return push_mark(m);
    case PICKLE_POP:
        return drop(m, m->count > m->floor ? 1 : SINCE_MARK);
    case PICKLE_POP_MARK:
        return drop(m, SINCE_MARK);
    case PICKLE_DUP:
        TRY(need(m, 1));
        return push(m, m->stack[m->count - 1]);

    case PICKLE_NONE:
        return push_leaf(m, NODE_NONE, 0);
    case PICKLE_NEWFALSE:
    case PICKLE_NEWTRUE:
        return push_leaf(m, NODE_BOOL, opcode == PICKLE_NEWTRUE);
    case PICKLE_BININT1:
    case PICKLE_BININT2:
        return push_int(m, (int64_t)argument);
    case PICKLE_BININT:
        return read_signed(m, 4);
    case PICKLE_LONG1:
        return read_signed(m, argument);
    case PICKLE_INT:
    case PICKLE_LONG:
        return read_decimal(m);
    case PICKLE_BINFLOAT:
        return push_leaf(m, NODE_FLOAT, (int64_t)__builtin_bswap64(argument));
    case PICKLE_SHORT_BINSTRING:
    case PICKLE_BINSTRING:
        return read_string(m, NODE_STRING, argument, true);
    case PICKLE_SHORT_BINUNICODE:
    case PICKLE_BINUNICODE:
    case PICKLE_BINUNICODE8:
        return read_string(m, NODE_STRING, argument, false);
    case PICKLE_SHORT_BINBYTES:
    case PICKLE_BINBYTES:
    case PICKLE_BINBYTES8:
    case PICKLE_BYTEARRAY8:
        return read_string(m, NODE_BYTES, argument, false);

    case PICKLE_EMPTY_TUPLE:
        return collect(m, NODE_TUPLE, 0);
    case PICKLE_TUPLE1:
    case PICKLE_TUPLE2:
    case PICKLE_TUPLE3:
        return collect(m, NODE_TUPLE, opcode - PICKLE_TUPLE1 + 1);
    case PICKLE_TUPLE:
    case PICKLE_FROZENSET:
        return collect(m, NODE_TUPLE, SINCE_MARK);
    case PICKLE_EMPTY_LIST:
    case PICKLE_EMPTY_SET:
        return collect(m, NODE_LIST, 0);
    case PICKLE_APPEND:
        return extend(m, NODE_LIST, 1);
    case PICKLE_APPENDS:
    case PICKLE_ADDITEMS:
        return extend(m, NODE_LIST, SINCE_MARK);
    case PICKLE_EMPTY_DICT:
        return collect(m, NODE_DICT, 0);
    case PICKLE_SETITEM:
        return extend(m, NODE_DICT, 2);
    case PICKLE_SETITEMS:
        return extend(m, NODE_DICT, SINCE_MARK);

    case PICKLE_MEMOIZE:
        return remember(m, m->memo_entries);
    case PICKLE_BINPUT:
    case PICKLE_LONG_BINPUT:
        return remember(m, argument);
    case PICKLE_BINGET:
    case PICKLE_LONG_BINGET:
        return recall(m, argument);

    case PICKLE_INST: /* read for the sake of the name in the message */
        TRY(read_global(m));
        break;
    case PICKLE_GLOBAL:
        return read_global(m);
    case PICKLE_STACK_GLOBAL:
        return find_global(m);
    case PICKLE_REDUCE:
    case PICKLE_NEWOBJ:
        return reduce(m);
    case PICKLE_BUILD:
        return build(m);
    case PICKLE_BINPERSID:
        return load_persistent(m);
    }
    return pickle_refuse(m->u, "pickle opcode 0x%02x is not one that checkpoints use", opcode);
}

static keel_status run(machine *m, node **root) {
    for (;; m->opcodes++) {
        uint64_t opcode = 0;
        uint64_t argument = 0;
        m->u->offset = cursor_offset(&m->at);
        TRY(cursor_number(&m->at, 1, &opcode));
        if (opcode == PICKLE_STOP) {
            break;
        }
        if (m->opcodes == KEEL_MAX_ENTRIES) {
            return pickle_refuse(m->u, "the pickle is past the limit of %" PRId64 " opcodes",
                                 KEEL_MAX_ENTRIES);
        }
        if (argument_sizes[opcode] > 0) {
            TRY(cursor_number(&m->at, argument_sizes[opcode], &argument));
        }
        TRY(step(m, (uint8_t)opcode, argument));
    }
    m->u->reader->subject = NULL;
    if (m->count != 1 || m->marks > 0 || m->frame_overruns) {
        return pickle_refuse(m->u, "the pickle is damaged: it stops half way");
    }
    if (cursor_left(&m->at) > 0) {
        return cursor_refuse(&m->at, "%" PRIu64 " bytes follow the pickle", cursor_left(&m->at));
    }
    *root = m->stack[0];
    return KEEL_OK;
}

keel_status pickle_run(unpickler *u, extent *bytes, node **root) {
    machine m = {u, &u->reader->memory};
    TRY(cursor_start(&m.at, u->reader, bytes, false));
    keel_status status = run(&m, root);
    memory_release(u->reader->cx, (void *)m.stack, m.capacity * sizeof(node *));
    memory_release(u->reader->cx, (void *)m.memo, m.memo_capacity * sizeof(node *));
    return status;
}

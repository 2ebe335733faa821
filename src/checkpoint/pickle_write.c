/* Writes what paddle.save would: see paddle_pickle.c. */
#include "checkpoint/numpy.h"
#include "checkpoint/pickle.h"
#include "checkpoint/text.h"
#include "checkpoint/writer.h"

/* The memo's places. */
enum {
    MEMO_TUPLE,
    MEMO_RECONSTRUCT,
    MEMO_ARGUMENTS,
    MEMO_DTYPES,
    MEMO_SIZE = MEMO_DTYPES + KEEL_DTYPE_COUNT
};

typedef struct pickler {
    sink latin1; /* writes bytes as characters, for protocol 2 */
    writer *writer;
    output *out;
    int protocol;
    bool state_dict;
    size_t next_tensor;
    bool remembered[MEMO_SIZE];
} pickler;

static void put(pickler *p, enum pickle_opcode opcode) { output_number(p->out, 1, opcode); }

static void put_with(pickler *p, enum pickle_opcode opcode, size_t size, uint64_t argument) {
    put(p, opcode);
    output_number(p->out, size, argument);
}

static void put_int(pickler *p, int64_t integer) {
    if (integer >= 0 && integer <= UINT8_MAX) {
        put_with(p, PICKLE_BININT1, 1, (uint64_t)integer);
    } else if (integer >= INT32_MIN && integer <= INT32_MAX) {
        put_with(p, PICKLE_BININT, 4, (uint64_t)integer);
    } else {
        put_with(p, PICKLE_LONG1, 1, 8);
        output_number(p->out, 8, (uint64_t)integer);
    }
}

static void put_text(pickler *p, const char *text, size_t size) {
    put_with(p, PICKLE_BINUNICODE, 4, size);
    output_write(p->out, text, size);
}

static void put_word(pickler *p, const char *word) { put_text(p, word, strlen(word)); }

static void put_global(pickler *p, const char *lines) {
    put(p, PICKLE_GLOBAL);
    output_text(p->out, lines);
}

static keel_status take_latin1(sink *self, const void *bytes, size_t size) {
    output *out = ((pickler *)self)->out;
    char text[4096];
    for (size_t at = 0, step = sizeof text / 2; at < size; at += step) {
        step = size - at < step ? size - at : step;
        output_write(out, text, text_from_latin1(text, (const uint8_t *)bytes + at, step));
    }
    return out->status;
}

/* Writes `size` bytes: those at `bytes`, or if that is NULL the next tensor's. */
static keel_status put_bytes(pickler *p, const char *bytes, uint64_t size) {
    bool encoded = p->protocol == 2;
    bool large = size > UINT32_MAX / (encoded ? 2 : 1);
    if (large && p->protocol < 4) {
        return keel_fail(p->out->cx, KEEL_ERROR_VALUE,
                         "a tensor of %" PRIu64 " bytes needs pickle protocol 4", size);
    }
    if (encoded) {
        put_global(p, "_codecs\nencode\n");
    }
    put_with(p,
             encoded ? PICKLE_BINUNICODE
             : large ? PICKLE_BINBYTES8
                     : PICKLE_BINBYTES,
             large ? 8 : 4, size);
    uint64_t start = p->out->position;
    if (bytes == NULL) {
        TRY(writer_elements(p->writer, p->next_tensor, encoded ? &p->latin1 : NULL));
    } else if (encoded) {
        TRY(take_latin1(&p->latin1, bytes, size));
    } else {
        output_write(p->out, bytes, size);
    }
    if (encoded) {
        output_patch(p->out, start - 4, 4, p->out->position - start);
        put_word(p, "latin1");
        put(p, PICKLE_TUPLE2);
        put(p, PICKLE_REDUCE);
    }
    return KEEL_OK;
}

/* Recalls a memo entry and returns true, or returns false if it must still be written and put. */
static bool recall(pickler *p, size_t entry) {
    bool known = p->remembered[entry];
    p->remembered[entry] = true;
    if (known) {
        put_with(p, PICKLE_BINGET, 1, entry);
    }
    return known;
}

static void recall_global(pickler *p, const char *lines, size_t entry) {
    if (!recall(p, entry)) {
        put_global(p, lines);
        put_with(p, PICKLE_BINPUT, 1, entry);
    }
}

static keel_status put_blank_array(pickler *p) {
    /* NumPy 2 keeps this name too. */
    recall_global(p, "numpy.core.multiarray\n_reconstruct\n", MEMO_RECONSTRUCT);
    if (!recall(p, MEMO_ARGUMENTS)) {
        put_global(p, "numpy\nndarray\n");
        put_int(p, 0);
        put(p, PICKLE_TUPLE1);
        TRY(put_bytes(p, "b", 1));
        put(p, PICKLE_TUPLE3);
        put_with(p, PICKLE_BINPUT, 1, MEMO_ARGUMENTS);
    }
    put(p, PICKLE_REDUCE);
    return KEEL_OK;
}

static void put_dtype(pickler *p, keel_dtype dtype) {
    if (recall(p, MEMO_DTYPES + dtype)) {
        return;
    }
    put_global(p, "numpy\ndtype\n");
    put_word(p, numpy_code(dtype == KEEL_BFLOAT16 ? KEEL_UINT16 : dtype));
    put(p, PICKLE_NEWFALSE);
    put(p, PICKLE_NEWTRUE);
    put(p, PICKLE_TUPLE3);
    put(p, PICKLE_REDUCE);
    put_with(p, PICKLE_BINPUT, 1, MEMO_DTYPES + dtype);
    put(p, PICKLE_MARK);
    put_int(p, 3);
    put_word(p, numpy_order(dtype));
    for (int i = 0; i < 3; i++) {
        put(p, PICKLE_NONE);
    }
    put_int(p, -1);
    put_int(p, -1);
    put_int(p, 0);
    put(p, PICKLE_TUPLE);
    put(p, PICKLE_BUILD);
}

static keel_status put_tensor(pickler *p, const stored *x) {
    const node *name = p->writer->tensors->items[p->next_tensor];
    if (!p->state_dict) {
        recall_global(p, "builtins\ntuple\n", MEMO_TUPLE);
        put_text(p, name->text, name->count);
    }
    TRY(put_blank_array(p));
    put(p, PICKLE_MARK);
    put_int(p, 1);
    put(p, PICKLE_MARK);
    for (int axis = 0; axis < x->rank; axis++) {
        put_int(p, x->shape[axis]);
    }
    put(p, PICKLE_TUPLE);
    put_dtype(p, writer_dtype(p->writer, x));
    put(p, PICKLE_NEWFALSE);
    TRY(put_bytes(p, NULL, writer_size(p->writer, x)));
    put(p, PICKLE_TUPLE);
    put(p, PICKLE_BUILD);
    if (!p->state_dict) {
        put(p, PICKLE_TUPLE2);
        put(p, PICKLE_TUPLE1);
        put(p, PICKLE_REDUCE);
    }
    p->next_tensor += 2;
    return KEEL_OK;
}

static keel_status put_node(pickler *p, const node *self) {
    switch (self->kind) {
    case NODE_NONE:
        put(p, PICKLE_NONE);
        return KEEL_OK;
    case NODE_BOOL:
        put(p, self->integer ? PICKLE_NEWTRUE : PICKLE_NEWFALSE);
        return KEEL_OK;
    case NODE_INT:
        put_int(p, self->integer);
        return KEEL_OK;
    case NODE_FLOAT:
        put_with(p, PICKLE_BINFLOAT, 8, __builtin_bswap64((uint64_t)self->integer));
        return KEEL_OK;
    case NODE_STRING:
        if ((self->flags & NODE_IS_DIGITS) != 0) {
            put(p, PICKLE_LONG);
            output_text(p->out, self->text);
            output_text(p->out, "L\n");
        } else {
            put_text(p, self->text, self->count);
        }
        return KEEL_OK;
    case NODE_BYTES:
        return put_bytes(p, self->text, self->count);
    case NODE_TENSOR:
        return put_tensor(p, self->tensor);
    }
    if (self->kind != NODE_TUPLE) {
        put(p, self->kind == NODE_DICT ? PICKLE_EMPTY_DICT : PICKLE_EMPTY_LIST);
    }
    put(p, PICKLE_MARK);
    for (size_t i = 0; i < self->count; i++) {
        TRY(put_node(p, self->items[i]));
    }
    put(p, self->kind == NODE_TUPLE  ? PICKLE_TUPLE
           : self->kind == NODE_DICT ? PICKLE_SETITEMS
                                     : PICKLE_APPENDS);
    return KEEL_OK;
}

static keel_status put_name_table(pickler *p, const node *root) {
    const node *tensors = p->writer->tensors;
    put_word(p, PADDLE_NAME_TABLE);
    put(p, PICKLE_EMPTY_DICT);
    put(p, PICKLE_MARK);
    for (size_t i = 0, next = 0; i < root->count; i += 2) {
        if (root->items[i + 1]->kind == NODE_TENSOR) {
            TRY(put_node(p, root->items[i]));
            TRY(put_node(p, tensors->items[next]));
            next += 2;
        }
    }
    put(p, PICKLE_SETITEMS);
    put(p, PICKLE_SETITEM);
    return KEEL_OK;
}

/* A dict of tensors, and of dicts that hold none. */
static bool is_state_dict(const node *root) {
    for (size_t i = 1; root->kind == NODE_DICT && i < root->count; i += 2) {
        const node *value = root->items[i];
        if (value->kind != NODE_TENSOR &&
            (value->kind != NODE_DICT || (value->flags & NODE_HAS_TENSORS) != 0)) {
            return false;
        }
    }
    return root->kind == NODE_DICT;
}

keel_status paddle_pickle_write(writer *w) {
    if (node_get(w->root, PADDLE_NAME_TABLE) != NULL ||
        node_get(w->root, PADDLE_SPLIT_TABLE) != NULL) {
        return keel_fail(w->out->cx, KEEL_ERROR_VALUE,
                         "Paddle keeps the keys " PADDLE_NAME_TABLE " and " PADDLE_SPLIT_TABLE
                         " for itself");
    }
    int protocol = w->options->protocol != 0 ? w->options->protocol : 4;
    pickler p = {{take_latin1}, w, w->out, protocol, is_state_dict(w->root)};
    put_with(&p, PICKLE_PROTO, 1, (uint64_t)protocol);
    TRY(put_node(&p, w->root));
    TRY(p.state_dict ? put_name_table(&p, w->root) : KEEL_OK);
    put(&p, PICKLE_STOP);
    return KEEL_OK;
}

/* What a checkpoint holds, in every format: a tree whose leaves are plain values and tensors that
 * have not been read yet. Nodes live in an arena and may be shared. */
#ifndef KEEL_CHECKPOINT_TREE_H
#define KEEL_CHECKPOINT_TREE_H

#include "checkpoint/arena.h"

typedef enum node_kind {
    NODE_NONE,
    NODE_BOOL,   /* integer */
    NODE_INT,    /* integer */
    NODE_FLOAT,  /* real */
    NODE_STRING, /* text, count: UTF-8, followed by a NUL */
    NODE_BYTES,  /* text, count */
    NODE_LIST,   /* items, count */
    NODE_TUPLE,  /* items, count */
    NODE_DICT,   /* items, count: keys and values alternate */
    NODE_TENSOR, /* tensor */
    /* These exist only while a pickle is being read. */
    NODE_SPAN,          /* span: text or bytes that are still in the file */
    NODE_BUILDER,       /* count: which; integer: where it was named */
    NODE_TORCH_DTYPE,   /* detail: a keel_dtype */
    NODE_STORAGE_CLASS, /* detail: a keel_dtype */
    NODE_NUMPY_DTYPE,   /* detail: a keel_dtype; integer: whether it is big-endian */
    NODE_BLANK_ARRAY,   /* waits for its state */
    NODE_STORAGE,       /* storage; detail: a keel_dtype; count: 1 + the dtype of its views */
} node_kind;

enum node_flags {
    NODE_IS_ARRAY = 1 << 0,    /* a tensor that was pickled as a bare NumPy array */
    NODE_FINISHED = 1 << 1,    /* visited by the pickle reader's last pass */
    NODE_CHECKED = 1 << 2,     /* its keys are known to differ */
    NODE_IS_DIGITS = 1 << 3,   /* a string that stands for an integer past 64 bits */
    NODE_HAS_TENSORS = 1 << 4, /* is one or holds one; set when the checkpoint is indexed */
};

typedef struct node {
    uint8_t kind;
    uint8_t flags;
    uint8_t room; /* if not 0, `items` has room for 2 to this power */
    uint8_t detail;
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const char *text;
        struct node **items;
        struct stored *tensor;
        struct span *span;
        struct extent *storage;
    };
} node;

/* Each puts a new node in `*made`. Text and items are copied. Either may be NULL, for the caller
 * to fill in. */
KEEL_MUST_USE keel_status node_new(arena *memory, node value, node **made);
KEEL_MUST_USE keel_status node_text(arena *memory, node_kind kind, const void *text, size_t size,
                                    node **made);
KEEL_MUST_USE keel_status node_items(arena *memory, node_kind kind, node *const *items,
                                     size_t count, node **made);

/* An integer from its digits, as Python prints them: an int if it fits, and otherwise a string. */
#define MAX_DIGITS 200
KEEL_MUST_USE keel_status node_integer(arena *memory, const char *text, size_t size, node **made);

KEEL_MUST_USE keel_status node_append(arena *memory, node *container, node *const *items,
                                      size_t count);

/* The predicates and accessors take NULL as a node of no kind, so look-ups can be chained. */
static inline bool node_is(const node *self, node_kind kind) {
    return self != NULL && self->kind == kind;
}
static inline bool node_is_sequence(const node *self) {
    return node_is(self, NODE_LIST) || node_is(self, NODE_TUPLE);
}
static inline bool node_has_items(const node *self) {
    return node_is_sequence(self) || node_is(self, NODE_DICT);
}
static inline node *node_at(const node *sequence, size_t position) {
    return node_is_sequence(sequence) && position < sequence->count ? sequence->items[position]
                                                                    : NULL;
}
bool node_equals(const node *self, const char *text);

/* Whether a node, which is not NULL, is a dict whose keys are all strings. */
bool node_has_string_keys(const node *self);

/* Looks at every key: for a few known names. */
node *node_get(const node *dict, const char *key);

/* Removes a key, and returns its value or NULL. */
node *node_take(node *dict, const char *key);

/* Whether a sequence has no more than `limit` items, all integers. They are copied to `ints`. */
KEEL_MUST_USE bool node_ints(const node *sequence, int64_t *ints, size_t limit);

/* Orders keys: leaves other than tensors, and tuples of them. Strings go bytewise. */
int node_compare(const node *a, const node *b);

/* Sorts the pairs of a dict by key. Returns a key that occurs twice, or NULL. */
const node *dict_sort(node *dict);

/* A sorted copy of a dict, and the place of a key's value in such a dict or NULL. */
KEEL_MUST_USE keel_status dict_sorted(arena *memory, const node *dict, node **sorted,
                                      const node **repeated);
node **dict_search(const node *sorted, const node *key);

/* The way from the root, whose trail is NULL, to a node. */
typedef struct trail {
    const struct trail *outer;
    const node *key; /* NULL in a list or a tuple */
    size_t position;
} trail;

/* The way on to a container's item. A dict's key has no name, and its trail is not to be used. */
static inline trail trail_to(const trail *outer, const node *container, size_t item) {
    return (trail){outer, container->kind == NODE_DICT ? container->items[item & ~(size_t)1] : NULL,
                   item};
}

/* The name of a tensor that is the root and was given none. */
#define LONE_NAME "tensor"

/* Keys and list positions joined with ".", as a string node. */
KEEL_MUST_USE keel_status trail_name(arena *memory, const trail *way, node **name);

/* For "%.*s": a name from a file, cut short enough to leave room for the rest of a message. */
#define NAME_ARGUMENTS(name) (int)min_i64((name)->count, 120), (name)->text

#endif

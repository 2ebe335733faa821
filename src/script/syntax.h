/* A parsed script: statements over one array of nodes. */
#ifndef KEEL_SCRIPT_SYNTAX_H
#define KEEL_SCRIPT_SYNTAX_H

#include "core/handle.h"
#include "script/text.h"

#include <keel/script.h>

#define SCRIPT_MAX_HEIGHT 100 /* of a statement's tree */
#define INTEGER_TOO_BIG "an integer does not fit in 64 bits"

typedef enum precedence {
    PRECEDENCE_ANY,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_BIT_OR,
    PRECEDENCE_BIT_XOR,
    PRECEDENCE_BIT_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_SIGN,
    PRECEDENCE_POWER,
    PRECEDENCE_ATOM,
} precedence;

typedef enum operator_id {
    OPERATOR_OR,
    OPERATOR_AND,
    OPERATOR_NOT,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_IS,
    OPERATOR_IS_NOT,
    /* Written with symbols. One that starts another comes after it. */
    OPERATOR_POWER,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_SUBTRACT,
    OPERATOR_ADD,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_MATMUL,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_XOR,
    OPERATOR_INVERT,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_LESS,
    OPERATOR_GREATER,
    OPERATOR_COUNT
} operator_id;

typedef struct operator_syntax {
    char symbol[8];
    precedence precedence; /* for + and -, between two operands */
} operator_syntax;

extern const operator_syntax operator_table[OPERATOR_COUNT];

/* After each kind, its children. */
typedef enum node_kind {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_LIST,       /* items */
    NODE_TUPLE,      /* items */
    NODE_DICT,       /* keys and values in turn */
    NODE_ATTRIBUTE,  /* the owner */
    NODE_CALL,       /* the callee, then positional arguments, then keywords */
    NODE_KEYWORD,    /* the argument */
    NODE_SUBSCRIPT,  /* the owner and the index */
    NODE_SLICE,      /* start, stop and step */
    NODE_UNARY,      /* the operand */
    NODE_BINARY,     /* two operands */
    NODE_COMPARISON, /* the first operand, then links */
    NODE_LINK,       /* the next operand of a comparison */
    /* Statements. So is any expression. */
    NODE_ASSIGN,  /* targets, then the value */
    NODE_AUGMENT, /* the target and the operand */
    NODE_DELETE,  /* targets */
    NODE_ASSERT,  /* the test, and perhaps a message */
    NODE_IMPORT,  /* aliases of dotted names */
    NODE_FROM,    /* a dotted name, then aliases of names in that module */
    NODE_ALIAS,   /* what is imported, and perhaps the name after `as` */
} node_kind;

/* Node 0 is not used, so 0 stands for no node. */
typedef uint32_t node_id;

typedef struct node {
    node_kind kind;
    operator_id operator_id;
    uint16_t height;
    bool computed;     /* it is more than constants in lists, tuples and slices */
    uint32_t variable; /* of a name: its place in the script's `variables` */
    uint32_t count;    /* of children */
    node_id first;     /* child */
    node_id next;      /* sibling */
    keel_value value;  /* a constant; the text of a name, attribute or keyword, ending with NUL */
} node;

typedef struct statement {
    keel_statement about;
    node_id root;
} statement;

typedef struct script {
    object header;
    node *nodes;
    size_t node_count, node_capacity;
    statement *statements;
    size_t statement_count, statement_capacity;
    node_id *variables; /* the first mention of each name */
    size_t variable_count, variable_capacity;
    char strings[]; /* the script's name, then the text of its names and string constants */
} script;

extern const object_class script_class;

static inline const node *first_child(const script *self, const node *parent) {
    return parent->first != 0 ? &self->nodes[parent->first] : NULL;
}

static inline const node *next_sibling(const script *self, const node *child) {
    return child->next != 0 ? &self->nodes[child->next] : NULL;
}

/* A new handle that takes over the reference to a script, a run or a container. */
static inline KEEL_MUST_USE keel_value object_value(keel_context *cx, void *self) {
    keel_value value = {KEEL_KIND_OBJECT, .handle = handle_adopt(cx, self)};
    return keel_check(value) == KEEL_OK ? value : keel_failed(keel_check(value));
}

/* Adds the directives in a comment, which starts after its `#`, to `about`. Returns NULL, or what
 * is wrong with the comment. */
const char *directives_read(const char *at, const char *end, keel_statement *about);

/* Writes the comment that holds a statement's directives, if it has any. */
void directives_write(text *out, const keel_statement *about);

#endif

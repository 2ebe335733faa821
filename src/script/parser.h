/* Recursive descent over the lexer's tokens. Every parsing function starts at the current token,
 * and ends by adding one node to its caller's children. */
#ifndef KEEL_SCRIPT_PARSER_H
#define KEEL_SCRIPT_PARSER_H

#include "script/lexer.h"
#include "script/lookup.h"

typedef struct parser {
    lexer lexer;
    script *script;
    lookup variables;
    int nesting;
    size_t bracket_line; /* of the innermost open bracket */
} parser;

/* The children of a node that is still being read. */
typedef struct children {
    node_id first, last;
    uint32_t count;
    uint16_t height;
    bool computed;
    bool comma; /* there was one between them or after them */
} children;

typedef keel_status item_parser(parser *p, children *to);

static inline node *node_at(const parser *p, node_id id) { return &p->script->nodes[id]; }
static inline int token_kind(const parser *p) { return p->lexer.token.kind; }
static inline KEEL_MUST_USE keel_status advance(parser *p) { return lexer_advance(&p->lexer); }

static inline bool at_operator(const parser *p, operator_id id) {
    return token_kind(p) == TOKEN_OPERATOR && p->lexer.token.operator_id == id;
}

/* parser.c */

/* Refusals: of the current token in place of `what`, and of a tree that is too high. */
KEEL_MUST_USE keel_status unexpected_token(parser *p, const char *what);
KEEL_MUST_USE keel_status nested_too_deep(const parser *p);

KEEL_MUST_USE keel_status skip_token(parser *p, int kind, const char *what);

void add_child(const parser *p, children *to, node_id child);
KEEL_MUST_USE keel_status add_node(parser *p, children *to, node_kind kind, children of);
KEEL_MUST_USE keel_status add_constant(parser *p, children *to, const keel_value *value);

/* One item with no comma is itself; anything else is a tuple. */
KEEL_MUST_USE keel_status add_group(parser *p, children *to, children items);

/* Each replaces `items` with one node that has them as its children. */
KEEL_MUST_USE keel_status wrap_in(parser *p, children *items, node_kind kind);
KEEL_MUST_USE keel_status wrap_in_operator(parser *p, children *items, node_kind kind,
                                           operator_id id);

KEEL_MUST_USE keel_status parse_name(parser *p, children *to);

/* At the dot. */
KEEL_MUST_USE keel_status parse_attribute(parser *p, children *owner);

/* These add any number of nodes: one or more between commas, and all that is between an opening
 * bracket and its partner. */
KEEL_MUST_USE keel_status parse_sequence(parser *p, children *to, item_parser *item);
KEEL_MUST_USE keel_status parse_bracketed(parser *p, children *to, item_parser *item);

/* parse_expression.c */

KEEL_MUST_USE keel_status parse_expression(parser *p, children *to);

#endif

/* What expressions and statements share: building nodes, names, commas and brackets. */
#include "script/parser.h"

keel_status unexpected_token(parser *p, const char *what) {
    lexer *lex = &p->lexer;
    if (token_kind(p) == TOKEN_NEWLINE && lex->open_brackets > 0) {
        lex->token.line = p->bracket_line;
        return lexer_fail(lex, "a bracket is never closed");
    }
    if (token_kind(p) == TOKEN_NEWLINE) {
        return lexer_fail(lex, "expected %s before the end of the line", what);
    }
    if (token_kind(p) == TOKEN_CONSTANT && lex->token.value.kind == KEEL_KIND_STRING) {
        return lexer_fail(lex, "expected %s, not a string", what);
    }
    return lexer_fail(lex, "expected %s, not '%.*s'", what,
                      (int)min_i64(lex->at - lex->token.start, 40), lex->token.start);
}

keel_status nested_too_deep(const parser *p) {
    return lexer_fail(&p->lexer, "an expression is nested more than %d deep", SCRIPT_MAX_HEIGHT);
}

keel_status skip_token(parser *p, int kind, const char *what) {
    return token_kind(p) == kind ? advance(p) : unexpected_token(p, what);
}

void add_child(const parser *p, children *to, node_id child) {
    const node *added = node_at(p, child);
    if (to->count++ == 0) {
        to->first = child;
    } else {
        node_at(p, to->last)->next = child;
    }
    to->last = child;
    to->computed |= added->computed;
    to->height = added->height > to->height ? added->height : to->height;
}

keel_status add_node(parser *p, children *to, node_kind kind, children of) {
    script *s = p->script;
    if (of.height >= SCRIPT_MAX_HEIGHT) {
        return nested_too_deep(p);
    }
    if (s->node_count >= s->node_capacity) {
        TRY(memory_reserve(p->lexer.cx, (void *)&s->nodes, &s->node_capacity, s->node_count + 1,
                           sizeof(node)));
    }
    bool literal =
        kind == NODE_CONSTANT || kind == NODE_LIST || kind == NODE_TUPLE || kind == NODE_SLICE;
    s->nodes[s->node_count] = (node){.kind = kind,
                                     .height = (uint16_t)(of.height + 1),
                                     .computed = of.computed || !literal,
                                     .count = of.count,
                                     .first = of.first};
    add_child(p, to, (node_id)s->node_count++);
    return KEEL_OK;
}

keel_status add_constant(parser *p, children *to, const keel_value *value) {
    TRY(add_node(p, to, NODE_CONSTANT, (children){0}));
    node_at(p, to->last)->value = *value;
    return KEEL_OK;
}

keel_status add_group(parser *p, children *to, children items) {
    if (items.count == 1 && !items.comma) {
        add_child(p, to, items.first);
        return KEEL_OK;
    }
    return add_node(p, to, NODE_TUPLE, items);
}

keel_status wrap_in(parser *p, children *items, node_kind kind) {
    children inner = *items;
    *items = (children){0};
    return add_node(p, items, kind, inner);
}

keel_status wrap_in_operator(parser *p, children *items, node_kind kind, operator_id id) {
    TRY(wrap_in(p, items, kind));
    node_at(p, items->last)->operator_id = id;
    return KEEL_OK;
}

static keel_status number_variable(parser *p, node_id id) {
    script *s = p->script;
    node *name = node_at(p, id);
    uint64_t hash = hash_bytes(0, name->value.text, name->value.count);
    size_t found = lookup_find(&p->variables, hash, 0);
    while (found != LOOKUP_NONE &&
           strcmp(name->value.text, node_at(p, s->variables[found])->value.text) != 0) {
        found = lookup_find(&p->variables, hash, found + 1);
    }
    if (found == LOOKUP_NONE) {
        TRY(memory_reserve(p->lexer.cx, (void *)&s->variables, &s->variable_capacity,
                           s->variable_count + 1, sizeof(node_id)));
        TRY(lookup_add(p->lexer.cx, &p->variables, hash));
        found = s->variable_count++;
        s->variables[found] = id;
    }
    name->variable = (uint32_t)found;
    return KEEL_OK;
}

/* Gives a node the text of the current token, which must be a name. */
static keel_status take_name(parser *p, node_id id, const char *what) {
    node_at(p, id)->value = p->lexer.token.value;
    return skip_token(p, TOKEN_NAME, what);
}

keel_status parse_name(parser *p, children *to) {
    TRY(add_node(p, to, NODE_NAME, (children){0}));
    TRY(take_name(p, to->last, "a name"));
    return number_variable(p, to->last);
}

keel_status parse_attribute(parser *p, children *owner) {
    TRY(advance(p));
    TRY(wrap_in(p, owner, NODE_ATTRIBUTE));
    return take_name(p, owner->last, "a name after '.'");
}

static bool ends_sequence(const parser *p) {
    int kind = token_kind(p);
    return kind == TOKEN_NEWLINE || kind == TOKEN_AUGMENT || kind == ')' || kind == ']' ||
           kind == '}' || kind == '=' || kind == ';';
}

keel_status parse_sequence(parser *p, children *to, item_parser *item) {
    do {
        TRY(item(p, to));
        if (token_kind(p) != ',') {
            break;
        }
        to->comma = true;
        TRY(advance(p));
    } while (!ends_sequence(p));
    return KEEL_OK;
}

keel_status parse_bracketed(parser *p, children *to, item_parser *item) {
    int open = token_kind(p);
    int close = open == '(' ? ')' : open == '[' ? ']' : '}';
    const char *wanted = open == '(' ? "',' or ')'" : open == '[' ? "',' or ']'" : "',' or '}'";
    size_t outer_line = p->bracket_line;
    p->bracket_line = p->lexer.token.line;
    TRY(advance(p));
    if (token_kind(p) != close) {
        TRY(parse_sequence(p, to, item));
    }
    TRY(skip_token(p, close, wanted));
    p->bracket_line = outer_line;
    return KEEL_OK;
}

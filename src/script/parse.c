/* Recursive descent over the lexer's tokens, with precedence climbing for operators. */
#include "script/lexer.h"
#include "script/lookup.h"
#include "script/module.h"

#include <math.h>

/* Brackets that make no node are nesting too. The canonical text of the highest tree fits. */
#define MAX_NESTING (2 * SCRIPT_MAX_HEIGHT + 2)
#define MAX_KEYWORDS 32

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
} children;

typedef keel_status item_parser(parser *p, children *items);

static node *node_at(const parser *p, node_id id) { return &p->script->nodes[id]; }
static int token_kind(const parser *p) { return p->lexer.token.kind; }
static keel_status advance(parser *p) { return lexer_advance(&p->lexer); }

static bool at_operator(const parser *p, operator_id id) {
    return token_kind(p) == TOKEN_OPERATOR && p->lexer.token.operator_id == id;
}

static keel_status too_deep(const parser *p) {
    return lexer_fail(&p->lexer, "an expression is nested more than %d deep", SCRIPT_MAX_HEIGHT);
}

static keel_status expected(parser *p, const char *what) {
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

static keel_status expect(parser *p, int kind, const char *what) {
    return token_kind(p) == kind ? advance(p) : expected(p, what);
}

/* Every parsing function ends by adding one node to its caller's children. */
static void adopt(const parser *p, children *items, node_id child) {
    if (items->count++ == 0) {
        items->first = child;
    } else {
        node_at(p, items->last)->next = child;
    }
    items->last = child;
    items->computed |= node_at(p, child)->computed;
    if (node_at(p, child)->height > items->height) {
        items->height = node_at(p, child)->height;
    }
}

static keel_status add_node(parser *p, children *to, node made, children of) {
    script *s = p->script;
    if (of.height >= SCRIPT_MAX_HEIGHT) {
        return too_deep(p);
    }
    if (s->node_count >= s->node_capacity) {
        TRY(memory_reserve(p->lexer.cx, (void *)&s->nodes, &s->node_capacity, s->node_count + 1,
                           sizeof(node)));
    }
    made.first = of.first;
    made.count = of.count;
    made.height = (uint16_t)(of.height + 1);
    made.computed = of.computed || (made.kind != NODE_CONSTANT && made.kind != NODE_LIST &&
                                    made.kind != NODE_TUPLE && made.kind != NODE_SLICE);
    s->nodes[s->node_count] = made;
    adopt(p, to, (node_id)s->node_count++);
    return KEEL_OK;
}

static keel_status add_constant(parser *p, children *to, keel_value value) {
    return add_node(p, to, (node){NODE_CONSTANT, .value = value}, (children){0});
}

/* Replaces `items` with one node that has them as its children. */
static keel_status wrap(parser *p, children *items, node made) {
    children inner = *items;
    *items = (children){0};
    return add_node(p, items, made, inner);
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

static keel_status parse_name(parser *p, children *to) {
    keel_value name = p->lexer.token.value;
    TRY(expect(p, TOKEN_NAME, "a name"));
    TRY(add_node(p, to, (node){NODE_NAME, .value = name}, (children){0}));
    return number_variable(p, to->last);
}

/* At the dot. */
static keel_status parse_attribute(parser *p, children *owner) {
    TRY(advance(p));
    keel_value name = p->lexer.token.value;
    TRY(expect(p, TOKEN_NAME, "a name after '.'"));
    return wrap(p, owner, (node){NODE_ATTRIBUTE, .value = name});
}

static keel_status parse_above(parser *p, children *to, precedence floor);

static keel_status parse_expression(parser *p, children *to) {
    return parse_above(p, to, PRECEDENCE_ANY);
}

static bool ends_sequence(const parser *p) {
    int kind = token_kind(p);
    return kind == TOKEN_NEWLINE || kind == TOKEN_AUGMENT || kind == ')' || kind == ']' ||
           kind == '}' || kind == '=' || kind == ';';
}

/* One or more items between commas. `*comma` says whether there was any comma. */
static keel_status parse_sequence(parser *p, children *items, item_parser *item, bool *comma) {
    *comma = false;
    do {
        TRY(item(p, items));
        if (token_kind(p) != ',') {
            break;
        }
        *comma = true;
        TRY(advance(p));
    } while (!ends_sequence(p));
    return KEEL_OK;
}

/* From an opening bracket to past its partner. */
static keel_status parse_bracketed(parser *p, children *items, item_parser *item, bool *comma) {
    int open = token_kind(p);
    int close = open == '(' ? ')' : open == '[' ? ']' : '}';
    size_t outer_line = p->bracket_line;
    p->bracket_line = p->lexer.token.line;
    *comma = false;
    TRY(advance(p));
    if (token_kind(p) != close) {
        TRY(parse_sequence(p, items, item, comma));
    }
    TRY(expect(p, close, open == '(' ? "',' or ')'" : open == '[' ? "',' or ']'" : "',' or '}'"));
    p->bracket_line = outer_line;
    return KEEL_OK;
}

/* One item with no comma is itself; anything else is a tuple. */
static keel_status add_group(parser *p, children *to, children items, bool comma) {
    if (items.count == 1 && !comma) {
        adopt(p, to, items.first);
        return KEEL_OK;
    }
    return add_node(p, to, (node){NODE_TUPLE}, items);
}

static keel_status parse_expressions(parser *p, children *to) {
    children items = {0};
    bool comma = false;
    TRY(parse_sequence(p, &items, parse_expression, &comma));
    return add_group(p, to, items, comma);
}

static keel_status parse_pair(parser *p, children *to) {
    TRY(parse_expression(p, to));
    if (token_kind(p) == ',' || token_kind(p) == '}') {
        return lexer_refuse(&p->lexer, "a set");
    }
    TRY(expect(p, ':', "':'"));
    return parse_expression(p, to);
}

/* The limit keeps the search for a repeat linear in the size of the call. */
static keel_status check_keyword(const parser *p, const children *earlier, const char *name) {
    int count = 0;
    for (node_id id = earlier->first; id != 0; id = node_at(p, id)->next) {
        const node *argument = node_at(p, id);
        if (argument->kind == NODE_KEYWORD && strcmp(argument->value.text, name) == 0) {
            return lexer_fail(&p->lexer, "the keyword '%.40s' is repeated", name);
        }
        count += argument->kind == NODE_KEYWORD;
    }
    return count < MAX_KEYWORDS
               ? KEEL_OK
               : lexer_fail(&p->lexer, "a call has more than %d keywords", MAX_KEYWORDS);
}

static keel_status parse_argument(parser *p, children *to) {
    bool after_keyword = node_at(p, to->last)->kind == NODE_KEYWORD;
    bool starts_with_name = token_kind(p) == TOKEN_NAME;
    children argument = {0};
    TRY(parse_expression(p, &argument));
    if (token_kind(p) == '=' && starts_with_name && node_at(p, argument.first)->kind == NODE_NAME) {
        node keyword = {NODE_KEYWORD, .value = node_at(p, argument.first)->value};
        TRY(check_keyword(p, to, keyword.value.text));
        argument = (children){0};
        TRY(advance(p));
        TRY(parse_expression(p, &argument));
        return add_node(p, to, keyword, argument);
    }
    if (after_keyword) {
        return lexer_fail(&p->lexer, "a positional argument follows a keyword argument");
    }
    adopt(p, to, argument.first);
    return KEEL_OK;
}

static keel_status parse_bound(parser *p, children *to) {
    bool omitted = token_kind(p) == ':' || token_kind(p) == ',' || token_kind(p) == ']';
    return omitted ? add_constant(p, to, keel_none()) : parse_expression(p, to);
}

static keel_status parse_index(parser *p, children *to) {
    children bounds = {0};
    TRY(token_kind(p) == ':' ? parse_bound(p, &bounds) : parse_expression(p, &bounds));
    if (token_kind(p) != ':') {
        adopt(p, to, bounds.first);
        return KEEL_OK;
    }
    while (bounds.count < 3) {
        if (token_kind(p) == ':') {
            TRY(advance(p));
            TRY(parse_bound(p, &bounds));
        } else {
            TRY(add_constant(p, &bounds, keel_none()));
        }
    }
    return add_node(p, to, (node){NODE_SLICE}, bounds);
}

static keel_status parse_atom(parser *p, children *to) {
    children items = {0};
    bool comma = false;
    switch (token_kind(p)) {
    case TOKEN_NAME:
        return parse_name(p, to);
    case TOKEN_CONSTANT:
        TRY(add_constant(p, to, p->lexer.token.value));
        return advance(p);
    case TOKEN_TWO_TO_THE_63:
        return lexer_fail(&p->lexer, "an integer does not fit in 64 bits");
    case '(':
        TRY(parse_bracketed(p, &items, parse_expression, &comma));
        return add_group(p, to, items, comma);
    case '[':
        TRY(parse_bracketed(p, &items, parse_expression, &comma));
        return add_node(p, to, (node){NODE_LIST}, items);
    case '{':
        TRY(parse_bracketed(p, &items, parse_pair, &comma));
        return add_node(p, to, (node){NODE_DICT}, items);
    default:
        if (at_operator(p, OPERATOR_MULTIPLY) || at_operator(p, OPERATOR_POWER)) {
            return lexer_refuse(&p->lexer, "unpacking with * or **");
        }
        return at_operator(p, OPERATOR_MATMUL) ? lexer_refuse(&p->lexer, "a decorator")
                                               : expected(p, "an expression");
    }
}

static keel_status parse_subscript(parser *p, children *owner) {
    children indices = {0};
    bool comma = false;
    TRY(parse_bracketed(p, &indices, parse_index, &comma));
    if (indices.count == 0) {
        return lexer_fail(&p->lexer, "expected an index between '[' and ']'");
    }
    TRY(add_group(p, owner, indices, comma));
    return wrap(p, owner, (node){NODE_SUBSCRIPT});
}

/* `result` starts empty, as it does in the next three functions. */
static keel_status parse_postfix(parser *p, children *result) {
    TRY(parse_atom(p, result));
    for (;;) {
        bool comma = false;
        if (token_kind(p) == '.') {
            TRY(parse_attribute(p, result));
        } else if (token_kind(p) == '[') {
            TRY(parse_subscript(p, result));
        } else if (token_kind(p) == '(') {
            TRY(parse_bracketed(p, result, parse_argument, &comma));
            TRY(wrap(p, result, (node){NODE_CALL}));
        } else {
            return KEEL_OK;
        }
    }
}

/* A minus sign becomes part of a positive constant. */
static keel_status parse_negation(parser *p, children *result) {
    if (token_kind(p) == TOKEN_TWO_TO_THE_63) {
        TRY(advance(p));
        return at_operator(p, OPERATOR_POWER)
                   ? lexer_fail(&p->lexer, "an integer does not fit in 64 bits")
                   : add_constant(p, result, keel_int(INT64_MIN));
    }
    TRY(parse_above(p, result, PRECEDENCE_SIGN));
    node *operand = node_at(p, result->first);
    if (operand->value.kind == KEEL_KIND_INT && operand->value.integer > 0) {
        operand->value.integer = -operand->value.integer;
    } else if (operand->value.kind == KEEL_KIND_FLOAT && !signbit(operand->value.real)) {
        operand->value.real = -operand->value.real;
    } else {
        return wrap(p, result, (node){NODE_UNARY, OPERATOR_SUBTRACT});
    }
    return KEEL_OK;
}

static keel_status parse_prefix(parser *p, children *result, precedence floor) {
    operator_id id = p->lexer.token.operator_id;
    bool sign = id == OPERATOR_SUBTRACT || id == OPERATOR_ADD || id == OPERATOR_INVERT;
    if (token_kind(p) != TOKEN_OPERATOR ||
        !(sign || (id == OPERATOR_NOT && floor < PRECEDENCE_NOT))) {
        return parse_postfix(p, result);
    }
    TRY(advance(p));
    if (id == OPERATOR_SUBTRACT) {
        return parse_negation(p, result);
    }
    TRY(parse_above(p, result, sign ? PRECEDENCE_SIGN : PRECEDENCE_AND));
    return wrap(p, result, (node){NODE_UNARY, id});
}

/* Of the operator between two operands that starts here, or PRECEDENCE_ANY. */
static precedence infix_precedence(const parser *p) {
    if (token_kind(p) != TOKEN_OPERATOR || at_operator(p, OPERATOR_INVERT)) {
        return PRECEDENCE_ANY;
    }
    return at_operator(p, OPERATOR_NOT) ? PRECEDENCE_COMPARISON
                                        : operator_table[p->lexer.token.operator_id].precedence;
}

static keel_status parse_link(parser *p, children *to) {
    operator_id id = p->lexer.token.operator_id;
    TRY(advance(p));
    if (id == OPERATOR_NOT || (id == OPERATOR_IS && at_operator(p, OPERATOR_NOT))) {
        if (id == OPERATOR_NOT && !at_operator(p, OPERATOR_IN)) {
            return expected(p, "`in` after `not`");
        }
        id = id == OPERATOR_NOT ? OPERATOR_NOT_IN : OPERATOR_IS_NOT;
        TRY(advance(p));
    }
    children operand = {0};
    TRY(parse_above(p, &operand, PRECEDENCE_COMPARISON));
    return add_node(p, to, (node){NODE_LINK, id}, operand);
}

static keel_status parse_infix(parser *p, children *left) {
    precedence level = infix_precedence(p);
    if (level == PRECEDENCE_COMPARISON) {
        while (infix_precedence(p) == PRECEDENCE_COMPARISON) {
            TRY(parse_link(p, left));
        }
        return wrap(p, left, (node){NODE_COMPARISON});
    }
    operator_id id = p->lexer.token.operator_id;
    TRY(advance(p));
    TRY(parse_above(p, left, level == PRECEDENCE_POWER ? PRECEDENCE_SIGN : level));
    return wrap(p, left, (node){NODE_BINARY, id});
}

/* An expression whose operators all bind more tightly than `floor`. */
static keel_status parse_above(parser *p, children *to, precedence floor) {
    if (++p->nesting > MAX_NESTING) {
        return too_deep(p);
    }
    children result = {0};
    TRY(parse_prefix(p, &result, floor));
    while (infix_precedence(p) > floor) {
        TRY(parse_infix(p, &result));
    }
    adopt(p, to, result.first);
    p->nesting--;
    return KEEL_OK;
}

static keel_status check_target(const parser *p, node_id id, bool may_unpack) {
    const node *target = node_at(p, id);
    if (may_unpack && (target->kind == NODE_TUPLE || target->kind == NODE_LIST)) {
        for (node_id item = target->first; item != 0; item = node_at(p, item)->next) {
            TRY(check_target(p, item, true));
        }
        return KEEL_OK;
    }
    if (target->kind == NODE_NAME || target->kind == NODE_ATTRIBUTE ||
        target->kind == NODE_SUBSCRIPT) {
        return KEEL_OK;
    }
    return lexer_fail(&p->lexer, "only a name, an attribute or an item can be assigned or deleted");
}

static keel_status parse_deleted(parser *p, children *to) {
    TRY(parse_expression(p, to));
    return check_target(p, to->last, true);
}

static keel_status parse_module(parser *p, children *to) {
    children path = {0};
    TRY(parse_name(p, &path));
    while (token_kind(p) == '.') {
        TRY(parse_attribute(p, &path));
    }
    const node *last = node_at(p, path.first);
    if (module_of_path(p->script, last) == NULL) {
        return lexer_fail(&p->lexer,
                          "cannot import '%.40s': scripts have numpy, paddle and its submodules "
                          "nn.functional, ops, tensor and utils.dlpack",
                          last->value.text);
    }
    adopt(p, to, path.first);
    return KEEL_OK;
}

static keel_status parse_alias(parser *p, children *to, item_parser *imported) {
    children parts = {0};
    TRY(imported(p, &parts));
    if (token_kind(p) == TOKEN_AS) {
        TRY(advance(p));
        TRY(parse_name(p, &parts));
    }
    return add_node(p, to, (node){NODE_ALIAS}, parts);
}

static keel_status parse_module_alias(parser *p, children *to) {
    return parse_alias(p, to, parse_module);
}

static keel_status parse_member_alias(parser *p, children *to) {
    return at_operator(p, OPERATOR_MULTIPLY) ? lexer_refuse(&p->lexer, "`import *`")
                                             : parse_alias(p, to, parse_name);
}

static keel_status parse_from(parser *p, children *parts) {
    bool comma = false;
    TRY(parse_module(p, parts));
    TRY(expect(p, TOKEN_IMPORT, "`import`"));
    TRY((token_kind(p) == '(' ? parse_bracketed : parse_sequence)(p, parts, parse_member_alias,
                                                                  &comma));
    return parts->count > 1 ? wrap(p, parts, (node){NODE_FROM}) : expected(p, "a name to import");
}

static keel_status parse_assignment(parser *p, children *parts) {
    TRY(parse_expressions(p, parts));
    if (token_kind(p) == ':') {
        return lexer_refuse(&p->lexer, "a type annotation");
    }
    if (token_kind(p) == TOKEN_AUGMENT) {
        node augment = {NODE_AUGMENT, p->lexer.token.operator_id};
        TRY(check_target(p, parts->last, false));
        TRY(advance(p));
        TRY(parse_expressions(p, parts));
        return wrap(p, parts, augment);
    }
    while (token_kind(p) == '=') {
        TRY(check_target(p, parts->last, true));
        TRY(advance(p));
        TRY(parse_expressions(p, parts));
    }
    return parts->count > 1 ? wrap(p, parts, (node){NODE_ASSIGN}) : KEEL_OK;
}

static keel_status parse_statement(parser *p, children *result) {
    int keyword = token_kind(p);
    bool comma = false;
    if (keyword < TOKEN_ASSERT || keyword > TOKEN_IMPORT) {
        return parse_assignment(p, result);
    }
    TRY(advance(p));
    switch (keyword) {
    case TOKEN_ASSERT:
        TRY(parse_expression(p, result));
        if (token_kind(p) == ',') {
            TRY(advance(p));
            TRY(parse_expression(p, result));
        }
        return wrap(p, result, (node){NODE_ASSERT});
    case TOKEN_DEL:
        TRY(parse_sequence(p, result, parse_deleted, &comma));
        return wrap(p, result, (node){NODE_DELETE});
    case TOKEN_IMPORT:
        TRY(parse_sequence(p, result, parse_module_alias, &comma));
        return wrap(p, result, (node){NODE_IMPORT});
    default:
        return parse_from(p, result);
    }
}

/* Directives belong to the statement that their comment is in or follows. */
static keel_status parse_script(parser *p) {
    script *s = p->script;
    TRY(lexer_start(&p->lexer));
    while (token_kind(p) != TOKEN_END) {
        children root = {0};
        size_t line = p->lexer.token.line;
        TRY(parse_statement(p, &root));
        if (token_kind(p) == ';') {
            TRY(advance(p));
        } else if (token_kind(p) != TOKEN_NEWLINE) {
            return expected(p, "the end of the statement");
        }
        TRY(memory_reserve(p->lexer.cx, (void *)&s->statements, &s->statement_capacity,
                           s->statement_count + 1, sizeof(statement)));
        statement *made = &s->statements[s->statement_count++];
        *made = (statement){.root = root.first};
        if (token_kind(p) == TOKEN_NEWLINE) {
            made->about = p->lexer.directives;
            p->lexer.directives = (keel_statement){0};
            TRY(advance(p));
        }
        made->about.line = line;
    }
    return KEEL_OK;
}

static void clear_script(keel_context *cx, object *header) {
    script *self = (script *)header;
    memory_release(cx, self->nodes, self->node_capacity * sizeof(node));
    memory_release(cx, self->statements, self->statement_capacity * sizeof(statement));
    memory_release(cx, self->variables, self->variable_capacity * sizeof(node_id));
}

const object_class script_class = {"a script", TALLY_OTHERS, clear_script};

keel_value keel_script_parse(keel_context *cx, const char *name, const char *source, size_t size) {
    if (name == NULL || (source == NULL && size > 0)) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_VALUE, "a script needs a name and its text"));
    }
    if (size > KEEL_MAX_SCRIPT) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_VALUE, "%s:1: a script is limited to %zu MiB",
                                     name, KEEL_MAX_SCRIPT >> 20));
    }
    size_t name_size = strlen(name) + 1;
    script *s = object_new(cx, &script_class, sizeof(script) + name_size + size + 1);
    if (s == NULL) {
        return keel_failed(cx->status);
    }
    *s = (script){s->header, .node_count = 1};
    memcpy(s->strings, name, name_size);
    source = size > 0 ? source : "";
    parser p = {{cx, name, source, source + size, .strings = s->strings + name_size}, s};
    /* Enough for most scripts, so that their nodes never move. */
    keel_status status =
        memory_reserve(cx, (void *)&s->nodes, &s->node_capacity, size / 4 + 2, sizeof(node));
    status = status == KEEL_OK ? parse_script(&p) : status;
    lookup_release(cx, &p.variables);
    if (status != KEEL_OK) {
        object_release(cx, s);
        return keel_failed(status);
    }
    return object_value(cx, s);
}

const keel_statement *keel_script_statement(keel_context *cx, keel_value handle, size_t index) {
    const script *self = handle_object(cx, handle.handle, &script_class);
    return self != NULL && index < self->statement_count ? &self->statements[index].about : NULL;
}

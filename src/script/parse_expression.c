/* Expressions, with precedence climbing for operators. */
#include "script/parser.h"

#include <math.h>

/* Brackets that make no node are nesting too. The canonical text of the highest tree fits. */
#define MAX_NESTING (2 * SCRIPT_MAX_HEIGHT + 2)
#define MAX_KEYWORDS 32

static const keel_value none = {KEEL_KIND_NONE};
static const keel_value lowest_int = {KEEL_KIND_INT, .integer = INT64_MIN};

static keel_status parse_above(parser *p, children *to, precedence floor);

keel_status parse_expression(parser *p, children *to) { return parse_above(p, to, PRECEDENCE_ANY); }

static keel_status parse_pair(parser *p, children *to) {
    TRY(parse_expression(p, to));
    if (token_kind(p) == ',' || token_kind(p) == '}') {
        return lexer_refuse(&p->lexer, "a set");
    }
    TRY(skip_token(p, ':', "':'"));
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
    node_id first = argument.first;
    if (token_kind(p) == '=' && starts_with_name && node_at(p, first)->kind == NODE_NAME) {
        TRY(check_keyword(p, to, node_at(p, first)->value.text));
        argument = (children){0};
        TRY(advance(p));
        TRY(parse_expression(p, &argument));
        TRY(add_node(p, to, NODE_KEYWORD, argument));
        node_at(p, to->last)->value = node_at(p, first)->value;
        return KEEL_OK;
    }
    if (after_keyword) {
        return lexer_fail(&p->lexer, "a positional argument follows a keyword argument");
    }
    add_child(p, to, first);
    return KEEL_OK;
}

static keel_status parse_bound(parser *p, children *to) {
    bool omitted = token_kind(p) == ':' || token_kind(p) == ',' || token_kind(p) == ']';
    return omitted ? add_constant(p, to, &none) : parse_expression(p, to);
}

static keel_status parse_index(parser *p, children *to) {
    children bounds = {0};
    TRY(token_kind(p) == ':' ? parse_bound(p, &bounds) : parse_expression(p, &bounds));
    if (token_kind(p) != ':') {
        add_child(p, to, bounds.first);
        return KEEL_OK;
    }
    while (bounds.count < 3) {
        if (token_kind(p) == ':') {
            TRY(advance(p));
            TRY(parse_bound(p, &bounds));
        } else {
            TRY(add_constant(p, &bounds, &none));
        }
    }
    return add_node(p, to, NODE_SLICE, bounds);
}

static keel_status parse_subscript(parser *p, children *owner) {
    children indices = {0};
    TRY(parse_bracketed(p, &indices, parse_index));
    if (indices.count == 0) {
        return lexer_fail(&p->lexer, "expected an index between '[' and ']'");
    }
    TRY(add_group(p, owner, indices));
    return wrap_in(p, owner, NODE_SUBSCRIPT);
}

/* `result` starts empty, as it does in the next three functions. */
static keel_status parse_atom(parser *p, children *result) {
    switch (token_kind(p)) {
    case TOKEN_NAME:
        return parse_name(p, result);
    case TOKEN_CONSTANT:
        TRY(add_constant(p, result, &p->lexer.token.value));
        return advance(p);
    case TOKEN_TWO_TO_THE_63:
        return lexer_fail(&p->lexer, INTEGER_TOO_BIG);
    case '(':
        TRY(parse_bracketed(p, result, parse_expression));
        return result->count == 1 && !result->comma ? KEEL_OK : wrap_in(p, result, NODE_TUPLE);
    case '[':
        TRY(parse_bracketed(p, result, parse_expression));
        return wrap_in(p, result, NODE_LIST);
    case '{':
        TRY(parse_bracketed(p, result, parse_pair));
        return wrap_in(p, result, NODE_DICT);
    default:
        if (at_operator(p, OPERATOR_MULTIPLY) || at_operator(p, OPERATOR_POWER)) {
            return lexer_refuse(&p->lexer, "unpacking with * or **");
        }
        return at_operator(p, OPERATOR_MATMUL) ? lexer_refuse(&p->lexer, "a decorator")
                                               : unexpected_token(p, "an expression");
    }
}

static keel_status parse_postfix(parser *p, children *result) {
    TRY(parse_atom(p, result));
    for (;;) {
        if (token_kind(p) == '.') {
            TRY(parse_attribute(p, result));
        } else if (token_kind(p) == '[') {
            TRY(parse_subscript(p, result));
        } else if (token_kind(p) == '(') {
            TRY(parse_bracketed(p, result, parse_argument));
            TRY(wrap_in(p, result, NODE_CALL));
        } else {
            return KEEL_OK;
        }
    }
}

/* A minus sign becomes part of a positive constant. */
static keel_status parse_negation(parser *p, children *result) {
    if (token_kind(p) == TOKEN_TWO_TO_THE_63) {
        TRY(advance(p));
        return at_operator(p, OPERATOR_POWER) ? lexer_fail(&p->lexer, INTEGER_TOO_BIG)
                                              : add_constant(p, result, &lowest_int);
    }
    TRY(parse_above(p, result, PRECEDENCE_SIGN));
    keel_value *operand = &node_at(p, result->first)->value;
    if (operand->kind == KEEL_KIND_INT && operand->integer > 0) {
        operand->integer = -operand->integer;
    } else if (operand->kind == KEEL_KIND_FLOAT && !signbit(operand->real)) {
        operand->real = -operand->real;
    } else {
        return wrap_in_operator(p, result, NODE_UNARY, OPERATOR_SUBTRACT);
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
    return wrap_in_operator(p, result, NODE_UNARY, id);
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
            return unexpected_token(p, "`in` after `not`");
        }
        id = id == OPERATOR_NOT ? OPERATOR_NOT_IN : OPERATOR_IS_NOT;
        TRY(advance(p));
    }
    children link = {0};
    TRY(parse_above(p, &link, PRECEDENCE_COMPARISON));
    TRY(wrap_in_operator(p, &link, NODE_LINK, id));
    add_child(p, to, link.first);
    return KEEL_OK;
}

static keel_status parse_infix(parser *p, children *left) {
    precedence level = infix_precedence(p);
    if (level == PRECEDENCE_COMPARISON) {
        while (infix_precedence(p) == PRECEDENCE_COMPARISON) {
            TRY(parse_link(p, left));
        }
        return wrap_in(p, left, NODE_COMPARISON);
    }
    operator_id id = p->lexer.token.operator_id;
    TRY(advance(p));
    TRY(parse_above(p, left, level == PRECEDENCE_POWER ? PRECEDENCE_SIGN : level));
    return wrap_in_operator(p, left, NODE_BINARY, id);
}

/* An expression whose operators all bind more tightly than `floor`. */
static keel_status parse_above(parser *p, children *to, precedence floor) {
    if (++p->nesting > MAX_NESTING) {
        return nested_too_deep(p);
    }
    children result = {0};
    TRY(parse_prefix(p, &result, floor));
    while (infix_precedence(p) > floor) {
        TRY(parse_infix(p, &result));
    }
    add_child(p, to, result.first);
    p->nesting--;
    return KEEL_OK;
}

/* Writes a parsed script, with brackets only where precedence needs them and round tuples. */
#include "core/value.h"
#include "script/syntax.h"

#include <math.h>

typedef struct writer {
    text out;
    const script *script;
} writer;

static void put(writer *w, const char *string) { text_string(&w->out, string); }

static precedence precedence_of(const node *n) {
    switch (n->kind) {
    case NODE_CONSTANT:
        return value_is_number(n->value) && signbit(value_real(n->value)) ? PRECEDENCE_SIGN
                                                                          : PRECEDENCE_ATOM;
    case NODE_UNARY:
        return n->operator_id == OPERATOR_NOT ? PRECEDENCE_NOT : PRECEDENCE_SIGN;
    case NODE_BINARY:
        return operator_table[n->operator_id].precedence;
    case NODE_COMPARISON:
        return PRECEDENCE_COMPARISON;
    default:
        return PRECEDENCE_ATOM;
    }
}

static void write_node(writer *w, const node *n);

static void write_operand(writer *w, const node *n, bool bracketed) {
    put(w, bracketed ? "(" : "");
    write_node(w, n);
    put(w, bracketed ? ")" : "");
}

static void write_siblings(writer *w, const node *first, const char *between) {
    for (const node *n = first; n != NULL; n = next_sibling(w->script, n)) {
        put(w, n == first ? "" : between);
        write_node(w, n);
    }
}

static void write_constant(writer *w, keel_value value) {
    if (value.kind == KEEL_KIND_ELLIPSIS) {
        put(w, "...");
    } else if (value.kind == KEEL_KIND_STRING) {
        text_quoted(&w->out, value, true);
    } else if (value.kind == KEEL_KIND_FLOAT && isinf(value.real)) {
        put(w, value.real < 0 ? "-1e999" : "1e999");
    } else {
        text_repr(&w->out, value);
    }
}

static void write_operator(writer *w, operator_id id, const char *after) {
    put(w, " ");
    put(w, operator_table[id].symbol);
    put(w, after);
}

static void write_binary(writer *w, const node *n) {
    const node *left = first_child(w->script, n);
    const node *right = next_sibling(w->script, left);
    precedence level = precedence_of(n);
    bool power = level == PRECEDENCE_POWER; /* groups from the right, and takes a sign there */
    write_operand(w, left, power ? precedence_of(left) <= level : precedence_of(left) < level);
    write_operator(w, n->operator_id, " ");
    write_operand(w, right, precedence_of(right) <= (power ? PRECEDENCE_PRODUCT : level));
}

static void write_dict(writer *w, const node *n) {
    bool key = true;
    put(w, "{");
    for (const node *item = first_child(w->script, n); item != NULL;
         item = next_sibling(w->script, item), key = !key) {
        write_node(w, item);
        put(w, key ? ": " : item->next != 0 ? ", " : "");
    }
    put(w, "}");
}

static void write_slice(writer *w, const node *n) {
    const node *bound = first_child(w->script, n);
    for (int i = 0; i < 3; i++, bound = next_sibling(w->script, bound)) {
        bool omitted = bound->kind == NODE_CONSTANT && bound->value.kind == KEEL_KIND_NONE;
        put(w, i == 1 || (i == 2 && !omitted) ? ":" : "");
        if (!omitted) {
            write_node(w, bound);
        }
    }
}

static void write_bare_tuple(writer *w, const node *n) {
    write_siblings(w, first_child(w->script, n), ", ");
    put(w, n->count == 1 ? "," : "");
}

static void write_postfix(writer *w, const node *n) {
    const node *owner = first_child(w->script, n);
    const node *rest = next_sibling(w->script, owner);
    write_operand(w, owner,
                  precedence_of(owner) < PRECEDENCE_ATOM || value_is_number(owner->value));
    if (n->kind == NODE_ATTRIBUTE) {
        put(w, ".");
        put(w, n->value.text);
    } else if (n->kind == NODE_CALL) {
        put(w, "(");
        write_siblings(w, rest, ", ");
        put(w, ")");
    } else {
        put(w, "[");
        (rest->kind == NODE_TUPLE && rest->count > 0 ? write_bare_tuple : write_node)(w, rest);
        put(w, "]");
    }
}

static void write_statement(writer *w, const node *n) {
    const node *first = first_child(w->script, n);
    switch (n->kind) {
    case NODE_ASSIGN:
    case NODE_ALIAS:
        write_siblings(w, first, n->kind == NODE_ASSIGN ? " = " : " as ");
        break;
    case NODE_AUGMENT:
        write_node(w, first);
        write_operator(w, n->operator_id, "= ");
        write_node(w, next_sibling(w->script, first));
        break;
    case NODE_FROM:
        put(w, "from ");
        write_node(w, first);
        put(w, " import ");
        write_siblings(w, next_sibling(w->script, first), ", ");
        break;
    default:
        put(w, n->kind == NODE_DELETE ? "del " : n->kind == NODE_ASSERT ? "assert " : "import ");
        write_siblings(w, first, ", ");
    }
}

static void write_node(writer *w, const node *n) {
    const node *first = first_child(w->script, n);
    switch (n->kind) {
    case NODE_CONSTANT:
        write_constant(w, n->value);
        break;
    case NODE_NAME:
        put(w, n->value.text);
        break;
    case NODE_LIST:
        put(w, "[");
        write_siblings(w, first, ", ");
        put(w, "]");
        break;
    case NODE_TUPLE:
        put(w, "(");
        write_bare_tuple(w, n);
        put(w, ")");
        break;
    case NODE_DICT:
        write_dict(w, n);
        break;
    case NODE_ATTRIBUTE:
    case NODE_CALL:
    case NODE_SUBSCRIPT:
        write_postfix(w, n);
        break;
    case NODE_KEYWORD:
        put(w, n->value.text);
        put(w, "=");
        write_node(w, first);
        break;
    case NODE_SLICE:
        write_slice(w, n);
        break;
    case NODE_UNARY:
        put(w, n->operator_id == OPERATOR_NOT ? "not " : operator_table[n->operator_id].symbol);
        write_operand(w, first, precedence_of(first) < precedence_of(n));
        break;
    case NODE_BINARY:
        write_binary(w, n);
        break;
    case NODE_COMPARISON:
        write_operand(w, first, precedence_of(first) <= PRECEDENCE_COMPARISON);
        write_siblings(w, next_sibling(w->script, first), "");
        break;
    case NODE_LINK:
        write_operator(w, n->operator_id, " ");
        write_operand(w, first, precedence_of(first) <= PRECEDENCE_COMPARISON);
        break;
    default:
        write_statement(w, n);
    }
}

keel_value keel_script_text(keel_context *cx, keel_value handle) {
    writer w = {{cx}, handle_object(cx, handle.handle, &script_class)};
    if (w.script == NULL) {
        return keel_failed(cx->status);
    }
    for (size_t i = 0; i < w.script->statement_count; i++) {
        const statement *s = &w.script->statements[i];
        write_node(&w, &w.script->nodes[s->root]);
        directives_write(&w.out, &s->about);
        put(&w, "\n");
    }
    return text_finish(&w.out);
}

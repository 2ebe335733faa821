/* Statements, and the script that holds them. */
#include "script/module.h"
#include "script/parser.h"

static keel_status parse_expressions(parser *p, children *to) {
    children items = {0};
    TRY(parse_sequence(p, &items, parse_expression));
    return add_group(p, to, items);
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
    add_child(p, to, path.first);
    return KEEL_OK;
}

static keel_status parse_alias(parser *p, children *to, item_parser *imported) {
    children parts = {0};
    TRY(imported(p, &parts));
    if (token_kind(p) == TOKEN_AS) {
        TRY(advance(p));
        TRY(parse_name(p, &parts));
    }
    return add_node(p, to, NODE_ALIAS, parts);
}

static keel_status parse_module_alias(parser *p, children *to) {
    return parse_alias(p, to, parse_module);
}

static keel_status parse_member_alias(parser *p, children *to) {
    return at_operator(p, OPERATOR_MULTIPLY) ? lexer_refuse(&p->lexer, "`import *`")
                                             : parse_alias(p, to, parse_name);
}

static keel_status parse_from(parser *p, children *parts) {
    TRY(parse_module(p, parts));
    TRY(skip_token(p, TOKEN_IMPORT, "`import`"));
    TRY((token_kind(p) == '(' ? parse_bracketed : parse_sequence)(p, parts, parse_member_alias));
    return parts->count > 1 ? wrap_in(p, parts, NODE_FROM)
                            : unexpected_token(p, "a name to import");
}

static keel_status parse_assignment(parser *p, children *parts) {
    TRY(parse_expressions(p, parts));
    if (token_kind(p) == ':') {
        return lexer_refuse(&p->lexer, "a type annotation");
    }
    if (token_kind(p) == TOKEN_AUGMENT) {
        operator_id id = p->lexer.token.operator_id;
        TRY(check_target(p, parts->last, false));
        TRY(advance(p));
        TRY(parse_expressions(p, parts));
        return wrap_in_operator(p, parts, NODE_AUGMENT, id);
    }
    while (token_kind(p) == '=') {
        TRY(check_target(p, parts->last, true));
        TRY(advance(p));
        TRY(parse_expressions(p, parts));
    }
    return parts->count > 1 ? wrap_in(p, parts, NODE_ASSIGN) : KEEL_OK;
}

static keel_status parse_statement(parser *p, children *result) {
    int keyword = token_kind(p);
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
        return wrap_in(p, result, NODE_ASSERT);
    case TOKEN_DEL:
        TRY(parse_sequence(p, result, parse_deleted));
        return wrap_in(p, result, NODE_DELETE);
    case TOKEN_IMPORT:
        TRY(parse_sequence(p, result, parse_module_alias));
        return wrap_in(p, result, NODE_IMPORT);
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
            return unexpected_token(p, "the end of the statement");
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

/* Enough for most short scripts, whose arrays then never move. */
static keel_status reserve_room(parser *p, size_t text_size) {
    keel_context *cx = p->lexer.cx;
    script *s = p->script;
    size_t nodes = (size_t)min_i64((int64_t)text_size / 4 + 2, 4096);
    size_t lines = nodes / 8;
    TRY(memory_reserve(cx, (void *)&s->nodes, &s->node_capacity, nodes, sizeof(node)));
    TRY(memory_reserve(cx, (void *)&s->statements, &s->statement_capacity, lines,
                       sizeof(statement)));
    TRY(memory_reserve(cx, (void *)&s->variables, &s->variable_capacity, lines, sizeof(node_id)));
    return lookup_reserve(cx, &p->variables, lines);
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
    keel_status status = reserve_room(&p, size);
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

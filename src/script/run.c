/* Statements, and the public face of a run. */
#include "script/run.h"

/* A target whose owner and index have been evaluated. */
typedef struct place {
    const node *target;
    datum owner;
    datum index;
} place;

static keel_status find_place(run *r, const node *target, place *result) {
    result->target = target;
    if (target->kind == NODE_SUBSCRIPT) {
        return evaluate_subscript(r, target, &result->owner, &result->index);
    }
    return target->kind == NODE_ATTRIBUTE ? evaluate(r, first(r, target), &result->owner) : KEEL_OK;
}

static keel_status load(run *r, const place *from, datum *result) {
    const node *target = from->target;
    return target->kind == NODE_SUBSCRIPT   ? get_item(r, from->owner, from->index, result)
           : target->kind == NODE_ATTRIBUTE ? get_attribute(r, from->owner, target->value, result)
                                            : evaluate(r, target, result);
}

static keel_status store(run *r, const place *to, datum d) {
    const node *target = to->target;
    return target->kind == NODE_SUBSCRIPT ? set_item(r, to->owner, to->index, d)
           : target->kind == NODE_ATTRIBUTE
               ? set_attribute(r, to->owner, target->value, d)
               : datum_store(r->cx, &r->variables[target->variable], d);
}

static bool unpacks(const node *target) {
    return target->kind == NODE_TUPLE || target->kind == NODE_LIST;
}

static keel_status assign(run *r, const node *target, datum d) {
    if (!unpacks(target)) {
        place to;
        TRY(find_place(r, target, &to));
        return store(r, &to, d);
    }
    int64_t length = 0;
    TRY(length_of(r, d, &length));
    if (length != target->count) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "cannot unpack %lld values into %u targets",
                         (long long)length, (unsigned)target->count);
    }
    datum all;
    TRY(collect(r, d, KEEL_KIND_TUPLE, &all));
    const datum *item = all.container->items;
    for (const node *part = first(r, target); part != NULL; part = next(r, part)) {
        TRY(assign(r, part, *item++));
    }
    return KEEL_OK;
}

static keel_status execute_assign(run *r, const node *n) {
    const node *value = first(r, n);
    while (value->next != 0) {
        value = next(r, value);
    }
    datum d;
    TRY(evaluate(r, value, &d));
    for (const node *target = first(r, n); target != value; target = next(r, target)) {
        TRY(assign(r, target, d));
    }
    return KEEL_OK;
}

/* A list changes in place, unless a tensor on the right takes the operator over. Anything else is
 * replaced: Paddle's tensors have no __iadd__. */
static keel_status execute_augment(run *r, const node *n) {
    place where;
    datum left;
    datum right;
    datum result;
    TRY(find_place(r, first(r, n), &where));
    TRY(load(r, &where, &left));
    TRY(evaluate(r, next(r, first(r, n)), &right));
    bool list = kind_of(left) == KEEL_KIND_LIST;
    if (list && n->operator_id == OPERATOR_ADD && kind_of(right) != KEEL_KIND_TENSOR) {
        TRY(collect(r, right, KEEL_KIND_LIST, &result));
        TRY(container_extend(r->cx, left.container, result.container, 0, 1,
                             result.container->count));
        return store(r, &where, left);
    }
    TRY(apply_binary(r, n->operator_id, left, right, &result));
    if (list && kind_of(result) == KEEL_KIND_LIST) {
        TRY(container_replace(r->cx, left.container, result.container));
        result = left;
    }
    return store(r, &where, result);
}

static keel_status execute_delete(run *r, const node *n) {
    if (n->kind == NODE_DELETE || unpacks(n)) {
        for (const node *part = first(r, n); part != NULL; part = next(r, part)) {
            TRY(execute_delete(r, part));
        }
        return KEEL_OK;
    }
    place where;
    TRY(find_place(r, n, &where));
    if (n->kind == NODE_SUBSCRIPT) {
        return delete_item(r, where.owner, where.index);
    }
    if (n->kind == NODE_ATTRIBUTE) {
        return RAISE(r, "AttributeError", KEEL_ERROR_TYPE, "an attribute cannot be deleted");
    }
    if (r->variables[n->variable].role == ROLE_UNBOUND) {
        return undefined_name(r, n);
    }
    datum_clear(r->cx, &r->variables[n->variable]);
    return KEEL_OK;
}

static keel_status execute_assert(run *r, const node *n) {
    datum d;
    bool truth = false;
    TRY(evaluate(r, first(r, n), &d));
    TRY(truth_of(r, d, &truth));
    if (truth) {
        return KEEL_OK;
    }
    keel_value message = keel_string("the assertion is false");
    if (n->count > 1) {
        TRY(evaluate(r, next(r, first(r, n)), &d));
        TRY(datum_export(r, d, &message));
    }
    text out = {r->cx};
    text_str(&out, message);
    message = text_finish(&out);
    TRY(keel_check(message));
    return RAISE(r, "AssertionError", KEEL_ERROR_RUNTIME, "%s", message.text);
}

static datum module_datum(const run *r, const node *path) {
    return (datum){ROLE_MODULE, .module = module_of_path(r->script, path)};
}

/* `import a.b` binds a, and `import a.b as c` binds c to a.b. */
static keel_status execute_import(run *r, const node *n) {
    for (const node *alias = first(r, n); alias != NULL; alias = next(r, alias)) {
        const node *path = first(r, alias);
        while (alias->count == 1 && path->kind == NODE_ATTRIBUTE) {
            path = first(r, path);
        }
        TRY(assign(r, alias->count == 1 ? path : next(r, path), module_datum(r, path)));
    }
    return KEEL_OK;
}

static keel_status execute_from(run *r, const node *n) {
    datum owner = module_datum(r, first(r, n));
    for (const node *alias = next(r, first(r, n)); alias != NULL; alias = next(r, alias)) {
        const node *name = first(r, alias);
        datum d;
        TRY(get_attribute(r, owner, name->value, &d));
        TRY(assign(r, alias->count == 1 ? name : next(r, name), d));
    }
    return KEEL_OK;
}

static keel_status execute(run *r, const node *n) {
    datum unused;
    switch (n->kind) {
    case NODE_ASSIGN:
        return execute_assign(r, n);
    case NODE_AUGMENT:
        return execute_augment(r, n);
    case NODE_DELETE:
        return execute_delete(r, n);
    case NODE_ASSERT:
        return execute_assert(r, n);
    case NODE_IMPORT:
        return execute_import(r, n);
    case NODE_FROM:
        return execute_from(r, n);
    default:
        return evaluate(r, n, &unused);
    }
}

static void clear_run(keel_context *cx, object *header) {
    run *self = (run *)header;
    for (size_t i = 0; i < self->script->variable_count; i++) {
        datum_clear(cx, &self->variables[i]);
    }
    object_release(cx, self->script);
}

static const object_class run_class = {"a run", TALLY_OTHERS, clear_run};

keel_value keel_run_start(keel_context *cx, keel_value handle, const keel_host *host) {
    script *s = handle_object(cx, handle.handle, &script_class);
    run *self = s == NULL
                    ? NULL
                    : object_new(cx, &run_class, sizeof(run) + s->variable_count * sizeof(datum));
    if (self != NULL) {
        *self = (run){self->header, cx, object_retain(s), host != NULL ? *host : (keel_host){0}};
        memset(self->variables, 0, s->variable_count * sizeof(datum));
    }
    return object_value(cx, self);
}

/* Opens a scope that keeps the run alive, whatever a host does with its handle. */
static keel_status enter(keel_context *cx, keel_value handle, run **self, keel_scope *scope) {
    *scope = (keel_scope){KEEL_ERROR_HANDLE};
    *self = handle_object(cx, handle.handle, &run_class);
    if (*self == NULL) {
        return cx->status;
    }
    *scope = keel_scope_open(cx);
    TRY(keel_check((keel_tensor){scope->bits}));
    return keel_check(object_value(cx, object_retain(*self)));
}

keel_status keel_run_step(keel_context *cx, keel_value handle, size_t index,
                          const char **exception) {
    run *r = NULL;
    keel_scope scope;
    const char *raised = NULL;
    keel_status status = enter(cx, handle, &r, &scope);
    if (status == KEEL_OK && index >= r->script->statement_count) {
        status = keel_fail(cx, KEEL_ERROR_INDEX, "the script has no statement %zu", index);
    } else if (status == KEEL_OK) {
        r->exception = NULL;
        status = execute(r, &r->script->nodes[r->script->statements[index].root]);
        raised = r->exception;
    }
    keel_scope_close(cx, scope);
    if (exception != NULL) {
        *exception = status == KEEL_OK ? NULL : raised != NULL ? raised : keel_status_name(status);
    }
    return status;
}

keel_status keel_run_variables(keel_context *cx, keel_value handle,
                               keel_status (*visit)(void *, keel_context *, const char *,
                                                    keel_value),
                               void *user) {
    run *r = NULL;
    keel_scope scope;
    keel_status status = enter(cx, handle, &r, &scope);
    for (size_t i = 0; status == KEEL_OK && i < r->script->variable_count; i++) {
        keel_value value = keel_none();
        if (r->variables[i].role == ROLE_UNBOUND || r->variables[i].role >= ROLE_MODULE) {
            continue;
        }
        status = datum_export(r, r->variables[i], &value);
        if (status == KEEL_OK) {
            status = visit(user, cx, r->script->nodes[r->script->variables[i]].value.text, value);
        } else if (status == KEEL_ERROR_TYPE) {
            status = KEEL_OK; /* a list with a module or a function in it is not data */
        }
    }
    keel_scope_close(cx, scope);
    return status;
}

static keel_status run_as_expected(keel_context *cx, const script *s, keel_value running) {
    for (size_t i = 0; i < s->statement_count; i++) {
        const keel_statement *about = &s->statements[i].about;
        const char *exception = NULL;
        keel_status status = keel_run_step(cx, running, i, &exception);
        if (keel_statement_expects(about, exception)) {
            continue;
        }
        if (status == KEEL_OK) {
            return keel_fail(cx, KEEL_ERROR_RUNTIME, "%s:%zu: expected %s, but nothing was raised",
                             s->strings, about->line, about->raises);
        }
        if (about->raises != NULL) {
            return keel_fail(cx, status, "%s:%zu: expected %s, not %s: %s", s->strings, about->line,
                             about->raises, exception, keel_error(cx));
        }
        return keel_fail(cx, status, "%s:%zu: %s: %s", s->strings, about->line, exception,
                         keel_error(cx));
    }
    return KEEL_OK;
}

keel_status keel_script_run(keel_context *cx, keel_value handle, const keel_host *host) {
    keel_value running = keel_run_start(cx, handle, host);
    TRY(keel_check(running));
    keel_status status =
        run_as_expected(cx, handle_object(cx, handle.handle, &script_class), running);
    keel_release(cx, running);
    return status;
}

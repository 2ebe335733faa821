/* Choosing an op, and spelling a call of it in each of the ways that the table allows. */
#include "generator/writer.h"

#include <stdlib.h>

#define MODULES (KEEL_AS_METHOD - 1)

bool can_write(const writer *w, const keel_op *op) {
    return op->places != 0 && !(w->paddle_only && (op->places & KEEL_AT_OPS));
}

/* What builds and uses graphs through views and writes. The table has no flag for a composite view,
 * so some are named; the rest are any view and any in-place op. */
static const keel_op *graph_op(writer *w) {
    static const char *const names[] = {
        "__getitem__", "__getitem__", "__getitem__",  "__getitem__", "__setitem__", "__setitem__",
        "__setitem__", "reshape",     "expand",       "multiply",    "multiply",    "tanh",
        "multiply_",   "add_",        "scale_",       "clone",       "detach",      "detach",
        "backward",    "backward",    "retain_grads", "detach_",     "grad",
    };
    keel_context *cx = w->box->cx;
    if (chance(w, 70)) {
        const char *name = ONE_OF(w, names);
        return keel_op_find(cx, KEEL_AS_METHOD | KEEL_AT_TOP, name, strlen(name));
    }
    bool view = chance(w, 50);
    const keel_op *op = NULL;
    do {
        op = keel_op_at(cx, below(w, keel_op_count(cx)));
    } while (view ? op->view == NULL : !op->in_place);
    return op;
}

const keel_op *choose_op(writer *w) {
    size_t count = keel_op_count(w->box->cx);
    const keel_op *op = NULL;
    while (op == NULL || !can_write(w, op)) {
        size_t lowest =
            count > w->box->first_foreign_op && chance(w, 25) ? w->box->first_foreign_op : 0;
        op = lowest == 0 && chance(w, w->mood.graph)
                 ? graph_op(w)
                 : keel_op_at(w->box->cx, lowest + below(w, count - lowest));
    }
    return op;
}

uint32_t choose_options(writer *w, const keel_op *op) {
    static const int percents[] = {15, 40, 40, 75};
    int percent = ONE_OF(w, percents);
    uint32_t options = 0;
    for (int i = 0; op->params[i].name != NULL; i++) {
        bool fixed = op->params[i].type == KEEL_PARAM_FIXED;
        if (op->params[i].optional && chance(w, fixed ? w->mood.wild / 5 : percent)) {
            options |= UINT32_C(1) << i;
        }
    }
    return options;
}

static const keel_operator *choose_operator(writer *w, const keel_op *op) {
    for (const keel_operator *each = keel_operators; each->symbol != NULL; each++) {
        if (each->op == op && chance(w, 45)) {
            return each;
        }
    }
    return NULL;
}

static uint32_t choose_place(writer *w, const keel_op *op) {
    uint32_t places = op->places;
    /* Nobody writes paddle.tensor.NAME when there is another way. */
    if (places != KEEL_AT_TENSOR && chance(w, 80)) {
        places &= ~(uint32_t)KEEL_AT_TENSOR;
    }
    for (uint64_t skip = below(w, (uint64_t)__builtin_popcount(places)); skip > 0; skip--) {
        places &= places - 1;
    }
    return places & -places;
}

/* Arguments go by position until one is left out or, by chance, named. */
static void put_arguments(writer *w, text *to, int start, uint32_t options) {
    bool named = false;
    const char *separator = "";
    put(to, "(");
    for (int i = start; w->op->params[i].name != NULL; i++) {
        const keel_param *param = &w->op->params[i];
        if (param->optional ? !(options >> i & 1) : chance(w, w->mood.wild / 8)) {
            named = true;
            continue;
        }
        named = named || chance(w, param->optional ? 75 : 5);
        put(to, "%s%s%s", separator, named ? param->name : "", named ? "=" : "");
        size_t opening = to->size;
        put_argument(w, to, param);
        if ((param->flags & KEEL_SPREAD) && !named && to->data[opening] == '[' &&
            to->data[opening + 1] != ']' && options >> (i + 1) == 0 && chance(w, 10)) {
            memmove(to->data + opening, to->data + opening + 1, to->size - opening);
            to->size -= 2;
        }
        separator = ", ";
    }
    if (chance(w, w->mood.wild / 4)) {
        static const char *const extras[] = {"name=\"n\"", "name=1", "unknown=0", "1"};
        put(to, "%s%s", separator, extras[below(w, COUNT_OF(extras) - named)]);
    }
    put(to, ")");
}

/* Returns whether the text is an expression, and not an assignment. */
static bool put_operation(writer *w, text *to, const keel_operator *spelling) {
    const keel_param *params = w->op->params;
    if (spelling->operands == 1) {
        put(to, "%s", spelling->symbol);
        put_argument(w, to, &params[0]);
        return true;
    }
    if ((params[0].flags & KEEL_OR_NUMBER) && chance(w, 15)) {
        put(to, "(");
        put_number(w, to, choose_dtype(w, KEEL_COMPUTABLE));
        put(to, ") %s ", spelling->symbol);
        put_tensor(w, to, &params[1]);
        return true;
    }
    put_argument(w, to, &params[0]);
    bool assignable = to->data[to->size - 1] != ')' && to->data[to->size - 1] != 'T';
    bool augmented = assignable && strpbrk(spelling->symbol, "<=>") == NULL && chance(w, 15);
    put(to, " %s%s ", spelling->symbol, augmented ? "=" : "");
    put_argument(w, to, &params[1]);
    return !augmented;
}

/* An item that is set often gets the same item of a tensor of the same shape, which must fit. */
static void put_subscript(writer *w, text *to, bool sets) {
    text index = {0};
    put(&index, "[");
    put_argument(w, &index, &w->op->params[1]);
    put(&index, "]");
    put_bytes(to, index.data, index.size);
    if (sets) {
        static const char *const assignments[] = {" = ", " = ", " = ", " = ", " += ", " *= "};
        put(to, "%s", ONE_OF(w, assignments));
        if (w->op->params[1].type == KEEL_PARAM_INDEX && chance(w, 50)) {
            put_like_first(w, to);
            put_bytes(to, index.data, index.size);
        } else {
            put_argument(w, to, &w->op->params[2]);
        }
    }
    free(index.data);
}

static bool put_expression(writer *w, text *to, uint32_t options) {
    const keel_op *op = w->op;
    const keel_operator *spelling = options == 0 ? choose_operator(w, op) : NULL;
    if (spelling != NULL) {
        return put_operation(w, to, spelling);
    }
    uint32_t place = choose_place(w, op);
    if (place & MODULES) {
        put(to, "%s.%s", keel_place_module(place), op->name);
        put_arguments(w, to, 0, options);
        return true;
    }
    if (strcmp(op->name, "__len__") == 0) {
        put(to, "len(");
        put_argument(w, to, &op->params[0]);
        put(to, ")");
        return true;
    }

    if (place == KEEL_AS_ARRAY_METHOD) {
        put_argument(w, to, &op->params[0]);
    } else {
        put_tensor(w, to, &op->params[0]);
    }
    bool sets_item = strcmp(op->name, "__setitem__") == 0;
    if (sets_item || strcmp(op->name, "__getitem__") == 0) {
        put_subscript(w, to, sets_item);
        return !sets_item;
    }
    put(to, ".%s", op->name);
    if (place == KEEL_AS_SETTER) {
        put(to, " = ");
        put_argument(w, to, &op->params[1]);
    } else if (place != KEEL_AS_PROPERTY) {
        put_arguments(w, to, 1, options);
    }
    return place != KEEL_AS_SETTER;
}

/* A new name is declared with the first tensor's looks, which is the best guess at the result. */
static void put_target(writer *w) {
    const variable *old = any_variable(w, KEEL_KIND_TENSOR, KEEL_ALL_DTYPES);
    if (old != NULL && strchr(old->name, '[') == NULL && chance(w, 10)) {
        put(w->out, "%s = ", old->name);
    } else if (!(w->op->in_place || (w->op->flags & KEEL_MUTATES)) || chance(w, 40)) {
        variable result = w->first;
        result.is_leaf = result.is_edges = false;
        declare(w, &result);
        put(w->out, "%s = ", result.name);
    }
}

void start_call(writer *w, text *out, const keel_op *op) {
    static const char *const paths[] = {"a.pdparams",    "a.pdparams", "b",     "b",
                                        "c.safetensors", "d.npz",      "e.npy", "sub/f.pdiparams"};
    w->path = ONE_OF(w, paths);
    w->out = out;
    w->op = op;
    w->first = (variable){0};
    w->extents[0] = between(w, 2, 3);
    w->extents[1] = between(w, 1, 4);
    w->list_length = -1;
}

static void finish_call(writer *w, uint32_t options) {
    text statement = {0};
    if (put_expression(w, &statement, options)) {
        put_target(w);
    }
    put_bytes(w->out, statement.data, statement.size);
    put(w->out, "\n");
    free(statement.data);
}

/* An op that writes a file, most likely from the same module as `reader`. */
static const keel_op *choose_saver(writer *w, const keel_op *reader) {
    const keel_op *chosen = reader;
    uint64_t total = 0;
    for (size_t i = 0; i < keel_op_count(w->box->cx); i++) {
        const keel_op *op = keel_op_at(w->box->cx, i);
        if ((op->flags & KEEL_MUTATES) && takes_path(op) && can_write(w, op)) {
            uint64_t weight = op->places & reader->places ? 4 : 1;
            total += weight;
            chosen = below(w, total) < weight ? op : chosen;
        }
    }
    return chosen;
}

void write_call(writer *w, text *out, const keel_op *op, uint32_t options) {
    const char *saved = NULL;
    if (takes_path(op) && !(op->flags & KEEL_MUTATES) && chance(w, 75)) {
        start_call(w, out, choose_saver(w, op));
        finish_call(w, choose_options(w, w->op));
        saved = w->path;
    }
    start_call(w, out, op);
    w->path = saved != NULL ? saved : w->path;
    finish_call(w, options);
}

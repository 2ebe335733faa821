/* The ways in which the mutator changes one statement. */
#include "generator/writer.h"

#include "oracles/oracles.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

void put_line(text *to, const line *statement) {
    put_bytes(to, statement->data, statement->size);
    if (statement->size > 0 && statement->data[statement->size - 1] != '\n') {
        put(to, "\n");
    }
}

/* The length of a statement before its comment and line end. */
static size_t code_size(const line *statement) {
    size_t size = 0;
    while (size < statement->size && statement->data[size] != '\n' &&
           statement->data[size] != '#') {
        size++;
    }
    while (size > 0 && statement->data[size - 1] == ' ') {
        size--;
    }
    return size;
}

/* Replaces the line end of the statement just written. */
static void put_directive(writer *w, text *to, const keel_op *op) {
    to->size--;
    if (chance(w, 25)) {
        put(to, chance(w, 50) ? "  # stale handle\n" : "  # double release\n");
        return;
    }
    put(to, "  # fail %s",
        takes_path(op) && chance(w, 60) ? "io"
        : chance(w, 25)                 ? "handle"
                                        : "allocation");
    put(to, " %" PRId64, chance(w, 85) ? 1 : between(w, 2, 120));
    put(to, chance(w, 50) ? " onward\n" : "\n");
}

static void insert_call(writer *w, text *to, const keel_op *op) {
    write_call(w, to, op, choose_options(w, op));
    if (chance(w, 8)) {
        put_directive(w, to, op);
    }
}

/* Half the table is elementwise and shares one loop, so it needs fewer guesses. A particular op,
 * such as a convolution, refuses most, so it needs more. */
static const keel_op *choose_neglected_op(writer *w) {
    const keel_op *chosen = choose_op(w);
    if ((chosen->flags & KEEL_ELEMENTWISE) && w->mood.special < 50 && w->mood.graph < 50 &&
        chance(w, 60)) {
        chosen = choose_op(w);
    }
    for (uint64_t rivals = chance(w, 15) ? below(w, 60) : 0; rivals > 0; rivals--) {
        const keel_op *rival = choose_op(w);
        chosen = tally_of(rival)->accepted < tally_of(chosen)->accepted ? rival : chosen;
    }
    return chosen;
}

/* Some faults need both operands to be extreme, which independent choices seldom bring about. */
static void insert_extreme_pairs(writer *w, text *to) {
    const keel_op *op = choose_op(w);
    while (!combines_pairs(op)) {
        op = choose_op(w);
    }
    mood usual = w->mood;
    w->mood = (mood){.special = 100};
    insert_call(w, to, op);
    w->mood = usual;
}

static bool in_word(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool is_dtype(const char *word, size_t size) {
    keel_dtype dtype = KEEL_BOOL;
    return keel_dtype_find(word, size, &dtype);
}

/* The length of the number, variable, truth value or dtype at `at`, or 0. */
static size_t replaceable(const char *data, size_t at, size_t size) {
    if (at > 0 && (in_word(data[at - 1]) || data[at - 1] == '.' || data[at - 1] == '-')) {
        return 0;
    }
    size_t start = at + (data[at] == '-' && at + 1 < size);
    bool number = isdigit((unsigned char)data[start]);
    size_t end = start;
    while (end < size && (in_word(data[end]) || (number && strchr(".-", data[end]) != NULL))) {
        end++;
    }
    const char *word = data + at;
    size_t length = end - at;
    bool name = length > 1 && word[0] == 't' && isdigit((unsigned char)word[1]);
    bool truth = (length == 4 && memcmp(word, "True", 4) == 0) ||
                 (length == 5 && memcmp(word, "False", 5) == 0);
    return number || name || truth || is_dtype(word, length) ? length : 0;
}

static void put_replacement(writer *w, text *to, const char *word, size_t size) {
    if (word[0] == 't') {
        const variable *other = any_variable(w, KEEL_KIND_TENSOR, KEEL_ALL_DTYPES);
        put(to, "%s", other != NULL ? other->name : "t0");
    } else if (word[0] == 'T' || word[0] == 'F') {
        put(to, word[0] == 'T' ? "False" : "True");
    } else if (is_dtype(word, size)) {
        put(to, "%s", keel_dtype_name(choose_dtype(w, KEEL_ALL_DTYPES)));
    } else if (memchr(word, '.', size) != NULL) {
        w->mood.special = 60;
        put_number(w, to, KEEL_FLOAT64);
    } else if (chance(w, 30)) {
        put_extreme_integer(w, to);
    } else {
        put(to, "%" PRId64, between(w, -3, 5));
    }
}

static void change_word(writer *w, text *to, const line *statement) {
    size_t size = code_size(statement);
    size_t chosen = 0;
    size_t chosen_size = 0;
    uint64_t seen = 0;
    for (size_t at = 0; at < size; at++) {
        size_t length = replaceable(statement->data, at, size);
        if (length > 0 && below(w, ++seen) == 0) {
            chosen = at;
            chosen_size = length;
        }
    }
    put_bytes(to, statement->data, chosen);
    size_t rest = chosen + chosen_size;
    if (chosen_size > 0) {
        put_replacement(w, to, statement->data + chosen, chosen_size);
        /* The old word stays too, which makes its list longer. */
        if (rest < size && strchr(",]", statement->data[rest]) != NULL && chosen > 0 &&
            strchr("[ ", statement->data[chosen - 1]) != NULL && chance(w, 25)) {
            put(to, ", ");
            rest = chosen;
        }
    }
    put_line(to, &(line){statement->data + rest, statement->size - rest});
}

/* Gives a call one more keyword argument. Returns false if the statement has no room for one. */
static bool add_option(writer *w, text *to, const line *statement) {
    size_t size = code_size(statement);
    uint32_t options = statement->op != NULL ? choose_options(w, statement->op) : 0;
    if (options == 0 || size < 2 || statement->data[size - 1] != ')') {
        return false;
    }
    const keel_param *param = &statement->op->params[31 - __builtin_clz(options)];
    const variable *likely = any_variable(w, KEEL_KIND_TENSOR, KEEL_ALL_DTYPES);
    text argument = {0};
    start_call(w, to, statement->op);
    w->first = likely != NULL ? *likely : w->first;
    put(&argument, "%s%s=", statement->data[size - 2] == '(' ? "" : ", ", param->name);
    put_argument(w, &argument, param);
    put_bytes(to, statement->data, size - 1);
    put_bytes(to, argument.data, argument.size);
    put(to, ")\n");
    free(argument.data);
    return true;
}

static void rebind_or_delete(writer *w, text *to) {
    const variable *known = &w->variables[below(w, w->variable_count)];
    const variable *other = &w->variables[below(w, w->variable_count)];
    int length = (int)strcspn(known->name, "[");
    if (chance(w, 60)) {
        put(to, "del %.*s\n", length, known->name);
    } else {
        put(to, "%.*s = %s\n", length, known->name, other->name);
    }
}

void edit_statement(writer *w, text *to, const line *statement) {
    uint64_t choice = statement->op != NULL ? below(w, 20) : 20;
    if (choice < 8) {
        change_word(w, to, statement);
    } else if (choice < 10 && add_option(w, to, statement)) {
        return;
    } else if (choice < 12) {
        put_line(to, statement);
        insert_call(w, to, statement->op);
    } else if (choice < 13) {
        for (int64_t copies = between(w, 2, 4); copies > 0; copies--) {
            put_line(to, statement);
        }
    } else if (choice < 15) {
        put_bytes(to, statement->data, code_size(statement));
        put(to, "\n");
        put_directive(w, to, statement->op);
    } else if (choice >= 16) { /* 15 drops it */
        if (w->variable_count > 0 && chance(w, 12)) {
            rebind_or_delete(w, to);
        }
        do {
            if (w->mood.graph < 50 && chance(w, 8)) {
                insert_extreme_pairs(w, to);
            } else {
                insert_call(w, to, choose_neglected_op(w));
            }
        } while (chance(w, to->size < 400 ? 88 : 78));
        put_line(to, statement);
    }
}

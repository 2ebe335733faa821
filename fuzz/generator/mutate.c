/* The custom mutator. It edits one statement of a script, and drops most of those that were refused
 * or slow when the script last ran, so that scripts stay mostly valid without being tried first. */
#include "generator/survey.h"

#include <ctype.h>
#include <stdlib.h>

#define LONG_SCRIPT 22 /* statements, from which a script loses as many as it gains */

static bool starts_with(const line *statement, const char *start) {
    size_t size = strlen(start);
    return statement->size >= size && memcmp(statement->data, start, size) == 0;
}

/* The start of the line `count` lines on, or `end`. */
static const char *skip_lines(const char *at, const char *end, size_t count) {
    for (; count > 0 && at < end; count--) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        at = newline != NULL ? newline + 1 : end;
    }
    return at;
}

static unsigned first_free_name(const char *data, size_t size) {
    unsigned highest = 0;
    for (size_t i = 0; i + 1 < size; i++) {
        if (data[i] == 't' && (i == 0 || data[i - 1] == '\n')) {
            unsigned number = 0;
            for (size_t at = i + 1; at < size && isdigit((unsigned char)data[at]); at++) {
                number = (number * 10 + (unsigned)(data[at] - '0')) % 1000;
            }
            highest = number >= highest ? number + 1 : highest;
        }
    }
    return highest;
}

/* Copies out as many whole lines as fit, and frees the text. */
static size_t deliver(text *script, uint8_t *out, size_t max_size) {
    size_t size = script->size < max_size ? script->size : max_size;
    while (size > 0 && script->data[size - 1] != '\n') {
        size--;
    }
    if (size > 0) {
        memcpy(out, script->data, size);
    }
    free(script->data);
    return size;
}

/* libFuzzer asks for less than it gives when it shrinks a crash, which must not be run here. */
static size_t drop_a_line(writer *w, uint8_t *data, size_t size, size_t max_size) {
    const char *start = (const char *)data;
    const char *at = skip_lines(start + below(w, size), start + size, 1);
    const char *next = skip_lines(at, start + size, 1);
    text script = {0};
    put_bytes(&script, start, (size_t)(at - start));
    put_bytes(&script, next, (size_t)(start + size - next));
    return deliver(&script, data, max_size);
}

/* In a script that already has float64 gradients, most edits keep to what checks them. */
static void follow_gradients(writer *w) {
    const variable *live = any_variable(w, KEEL_KIND_TENSOR, KEEL_ALL_DTYPES);
    if (live != NULL && live->needs_gradient && live->dtype == KEEL_FLOAT64 && chance(w, 30)) {
        w->mood = chance(w, 30) ? gradient_mood : graph_mood;
    }
}

size_t mutate_script(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    sandbox box;
    writer w;
    writer_start(&w, seed, &box);
    if (max_size < size) {
        return drop_a_line(&w, data, size, max_size);
    }
    /* Now and then a script starts afresh: what is found early in a short one is easier to read. */
    size = chance(&w, 5) ? 0 : size;
    const char *at = (const char *)data;
    const char *end = at + size;
    const survey *found = survey_of(at, size, below(&w, UINT64_MAX));
    (void)sandbox_open(&box, "", 0); /* for its op table */
    w.variable_count = found->observer.variable_count;
    memcpy(w.variables, found->observer.variables, w.variable_count * sizeof(variable));
    w.next_name = first_free_name(at, size);
    follow_gradients(&w);

    text script = {0};
    bool crowded = found->count > LONG_SCRIPT || size > max_size - max_size / 4;
    put(&script, SCRIPT_HEADER);
    for (size_t i = 0; i < found->count; i++) {
        const outcome *each = &found->outcomes[i];
        size_t lines = each[1].line > 0 ? each[1].line - (i > 0 ? each->line : 1) : size;
        line statement = {at, (size_t)(skip_lines(at, end, lines) - at)};
        at += statement.size;
        if (starts_with(&statement, "import numpy as np\n") ||
            starts_with(&statement, "import paddle\n")) {
            statement.size = 0;
        }
        if (i == found->place) {
            size_t length = statement.size > 0 ? strlen(each->op_name) : 0;
            statement.op = keel_op_find(box.cx, each->op_places, each->op_name, length);
            edit_statement(&w, &script, &statement);
        } else if (!chance(&w, each->refused ? 85 : each->slow ? 30 : crowded ? 20 : 0)) {
            put_line(&script, &statement);
        }
    }
    if (found->place == found->count) {
        edit_statement(&w, &script, &(line){"", 0});
    }
    sandbox_close(&box);
    return deliver(&script, data, max_size);
}

/* Scripts use the same few names, so the lines of one act on the variables of another. */
size_t cross_scripts(const uint8_t *first, size_t first_size, const uint8_t *second,
                     size_t second_size, uint8_t *out, size_t max_size, unsigned seed) {
    writer w;
    writer_start(&w, seed, NULL);
    const char *head = (const char *)first;
    const char *tail = (const char *)second;
    const char *cut = skip_lines(head + below(&w, first_size + 1), head + first_size, 1);
    const char *from = skip_lines(tail + below(&w, second_size / 2 + 1), tail + second_size, 1);
    text script = {0};
    put_line(&script, &(line){head, (size_t)(cut - head)});
    put_line(&script, &(line){from, (size_t)(tail + second_size - from)});
    return deliver(&script, out, max_size);
}

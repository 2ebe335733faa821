/* Text, chance, and what the generator knows of a script's variables. */
#include "generator/writer.h"

#include "autograd/graph.h"
#include "core/array.h"
#include "core/value.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void put_bytes(text *to, const char *data, size_t size) {
    if (to->size + size >= to->capacity) {
        to->capacity = 2 * (to->size + size) + 256;
        char *grown = realloc(to->data, to->capacity);
        FUZZ_EXPECT(grown != NULL, "the harness is out of memory");
        to->data = grown;
    }
    if (size > 0) {
        memcpy(to->data + to->size, data, size);
    }
    to->size += size;
    to->data[to->size] = '\0';
}

void put(text *to, const char *format, ...) {
    if (strchr(format, '%') == NULL) {
        put_bytes(to, format, strlen(format));
        return;
    }
    char piece[256];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    FUZZ_EXPECT(size >= 0 && (size_t)size < sizeof piece, "the generator wrote too long a piece");
    put_bytes(to, piece, (size_t)size);
}

/* SplitMix64. */
uint64_t below(writer *w, uint64_t bound) {
    uint64_t bits = w->random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bound > 0 ? (bits ^ (bits >> 31)) % bound : 0;
}

int64_t between(writer *w, int64_t lowest, int64_t highest) {
    return lowest + (int64_t)below(w, (uint64_t)highest - (uint64_t)lowest + 1);
}

bool chance(writer *w, int percent) { return (int)below(w, 100) < percent; }

const mood gradient_mood = {2, 4, 1, 25, 15, 20, 0, 0, 70, 100, 20};
const mood graph_mood = {1, 4, 0, 25, 20, 15, 0, 0, 70, 100, 90};

void writer_start(writer *w, uint64_t seed, sandbox *box) {
    static const mood moods[] = {
        /* empty, scalar, large, broadcast, aliased, strided, special, wild, gradients, float64 */
        {4, 6, 2, 25, 10, 8, 0, 2, 25, 10},    /* everyday */
        {4, 6, 2, 25, 10, 8, 3, 2, 25, 10},    /* the same, with a few special values */
        {35, 20, 2, 30, 20, 15, 5, 8, 30, 20}, /* edges of shapes */
        {8, 8, 3, 20, 20, 15, 10, 30, 20, 15}, /* extreme arguments */
        {1, 4, 1, 25, 5, 10, 60, 2, 10, 0},    /* extreme elements */
        {1, 1, 35, 30, 10, 25, 3, 2, 20, 15},  /* the loops' thresholds */
    };
    w->random = fuzz_mix(0, seed);
    w->mood = chance(w, 70) ? ONE_OF(w, moods) : chance(w, 50) ? gradient_mood : graph_mood;
    w->mood.graph = w->mood.graph > 0 ? w->mood.graph : 10;
    w->paddle_only = false;
    w->box = box;
    w->variable_count = 0;
    w->next_name = 0;
}

static void remember(writer *w, const variable *known) {
    if (w->variable_count < MAX_VARIABLES) {
        w->variables[w->variable_count++] = *known;
    }
}

void declare(writer *w, variable *made) {
    (void)snprintf(made->name, sizeof made->name, "t%u", w->next_name++);
    remember(w, made);
}

static keel_status observe(void *user, keel_context *cx, const char *name, keel_value value) {
    writer *w = user;
    variable seen = {.kind = value.kind};
    size_t length = strlen(name);
    if (length >= sizeof seen.name) {
        return KEEL_OK;
    }
    memcpy(seen.name, name, length + 1);
    if (value.kind == KEEL_KIND_TENSOR) {
        const tensor *x = tensor_of(cx, value.tensor);
        seen.dtype = x->layout.dtype;
        seen.shape.rank = x->layout.rank;
        memcpy(seen.shape.extents, x->layout.shape, (size_t)x->layout.rank * sizeof(int64_t));
        seen.needs_gradient = !x->stop_gradient;
        seen.is_leaf = graph_is_leaf(x->history);
        seen.has_lod = x->lod != NULL;
    } else if (value.kind == KEEL_KIND_ARRAY) {
        seen.shape = (shape){1, {(int64_t)array_of(cx, value.array)->count}};
    }
    remember(w, &seen);

    for (size_t i = 0; value_is_sequence(value) && i < value.count && i < 3; i++) {
        if (value.items[i].kind == KEEL_KIND_TENSOR) {
            char item[2 * sizeof seen.name];
            (void)snprintf(item, sizeof item, "%s[%zu]", seen.name, i);
            TRY(observe(w, cx, item, value.items[i]));
        }
    }
    return KEEL_OK;
}

void writer_observe(writer *w) {
    w->variable_count = 0;
    sandbox_variables(w->box, observe, w);
}

/* Later variables are likelier, which makes chains of calls. */
const variable *any_variable(writer *w, keel_kind kind, uint32_t dtypes) {
    const variable *chosen = NULL;
    uint64_t total = 0;
    for (size_t i = 0; i < w->variable_count; i++) {
        const variable *each = &w->variables[i];
        if (each->kind == kind &&
            (kind != KEEL_KIND_TENSOR || keel_dtype_in(each->dtype, dtypes))) {
            uint64_t weight = (i + 2) * (each->needs_gradient ? 2 : 1) * (each->has_lod ? 2 : 1);
            total += weight;
            chosen = below(w, total) < weight ? each : chosen;
        }
    }
    return chosen;
}

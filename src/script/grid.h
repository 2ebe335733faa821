/* What Paddle's and NumPy's ways of printing a tensor have in common: nested brackets, with the
 * middle of each long axis left out of a large tensor. */
#ifndef KEEL_SCRIPT_GRID_H
#define KEEL_SCRIPT_GRID_H

#include "script/number.h"
#include "script/text.h"

/* Holds a complex number. */
typedef struct cell {
    char text[2 * sizeof(numeral) + 8];
    size_t size;
} cell;

typedef struct grid grid;
struct grid {
    text *out;
    keel_layout layout;
    bool summary;          /* long axes show only their ends */
    size_t indent;         /* the column of the outermost bracket */
    const char *separator; /* after an item, before the space or the line break */

    /* Formats one element, padded. */
    void (*format)(const grid *self, const void *at, cell *into);

    /* Whether the line breaks before the item at `position` in its row, which would end at
     * `column`. */
    bool (*breaks)(const grid *self, int64_t position, size_t column);
};

/* Sets `layout` and `summary`. If it returns false, `out` has failed. */
KEEL_MUST_USE bool grid_start(grid *self, text *out, keel_tensor x);

/* Visits every element, or with `summary` those at the ends of each axis. */
void grid_each(grid *self, bool summary, void (*visit)(grid *self, const void *at));

void grid_write(const grid *self);

/* A bool, an integer or a complex number, without padding. */
void cell_of_exact(cell *into, const void *at, keel_dtype dtype);

void cell_append(cell *into, const char *string);
void cell_pad(cell *into, size_t before, size_t after);

static inline bool is_real_dtype(keel_dtype dtype) {
    return dtype >= KEEL_FLOAT16 && dtype <= KEEL_FLOAT8_E5M2;
}

#endif

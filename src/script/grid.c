#include "script/grid.h"

#include "core/cast.h"

#include <inttypes.h>
#include <stdio.h>

enum { THRESHOLD = 1000, EDGE = 3, BOTH_EDGES = 2 * EDGE, MOST_SHOWN = 1 << 20 };

/* The items in the innermost brackets, with each axis cut to `longest`. An empty tensor can have
 * any number of empty brackets. */
static double count_items(const keel_layout *layout, int64_t longest) {
    double items = 1;
    for (int axis = 0; axis < layout->rank && layout->shape[axis] > 0; axis++) {
        items *= (double)min_i64(layout->shape[axis], longest);
    }
    return items;
}

bool grid_start(grid *self, text *out, keel_tensor x) {
    self->out = out;
    if (out->status == KEEL_OK) {
        out->status = keel_describe(out->cx, x, &self->layout);
    }
    if (out->status == KEEL_OK && count_items(&self->layout, BOTH_EDGES) > MOST_SHOWN) {
        out->status = keel_fail(out->cx, KEEL_ERROR_VALUE,
                                "even a summary of this tensor has over %d elements", MOST_SHOWN);
    }
    self->summary = out->status == KEEL_OK && count_items(&self->layout, INT64_MAX) > THRESHOLD;
    return out->status == KEEL_OK;
}

static int64_t next_index(int64_t index, int64_t extent, bool summary) {
    return summary && extent > BOTH_EDGES && index == EDGE - 1 ? extent - EDGE : index + 1;
}

static const char *step(const keel_layout *layout, const char *at, int axis, int64_t index) {
    return layout->count == 0
               ? NULL
               : at + index * layout->strides[axis] * (int64_t)keel_dtype_size(layout->dtype);
}

static void visit_axis(grid *self, const char *at, int axis, bool summary,
                       void (*visit)(grid *, const void *)) {
    if (axis == self->layout.rank) {
        visit(self, at);
        return;
    }
    int64_t extent = self->layout.shape[axis];
    for (int64_t i = 0; i < extent; i = next_index(i, extent, summary)) {
        visit_axis(self, step(&self->layout, at, axis, i), axis + 1, summary, visit);
    }
}

void grid_each(grid *self, bool summary, void (*visit)(grid *self, const void *at)) {
    if (self->layout.count > 0) {
        visit_axis(self, self->layout.data, 0, summary, visit);
    }
}

static void break_line(const grid *self, int axis, size_t newlines) {
    text_repeat(self->out, '\n', newlines);
    text_repeat(self->out, ' ', self->indent + (size_t)axis + 1);
}

typedef struct row {
    int64_t position;
    size_t column;
} row;

static void write_in_row(const grid *self, row *so_far, const char *item, size_t size) {
    text *out = self->out;
    if (so_far->position > 0) {
        text_string(out, self->separator);
        so_far->column += strlen(self->separator) + 1;
        if (self->breaks(self, so_far->position, so_far->column + size)) {
            while (out->status == KEEL_OK && out->bytes[out->size - 1] == ' ') {
                out->size--;
            }
            break_line(self, self->layout.rank - 1, 1);
            so_far->column = self->indent + (size_t)self->layout.rank;
        } else {
            text_string(out, " ");
        }
    }
    text_put(out, item, size);
    so_far->column += size;
    so_far->position++;
}

static void write_row(const grid *self, const char *at) {
    int axis = self->layout.rank - 1;
    int64_t extent = self->layout.shape[axis];
    row so_far = {0, self->indent + (size_t)self->layout.rank};
    for (int64_t i = 0; i < extent; i = next_index(i, extent, self->summary)) {
        cell item;
        self->format(self, step(&self->layout, at, axis, i), &item);
        write_in_row(self, &so_far, item.text, item.size);
        if (next_index(i, extent, self->summary) > i + 1) {
            write_in_row(self, &so_far, "...", 3);
        }
    }
}

static void write_axis(const grid *self, const char *at, int axis) {
    int64_t extent = self->layout.shape[axis];
    size_t inner_axes = (size_t)(self->layout.rank - axis - 1);
    text_string(self->out, "[");
    if (inner_axes == 0) {
        write_row(self, at);
    }
    for (int64_t i = 0; inner_axes > 0 && i < extent && self->out->status == KEEL_OK;) {
        write_axis(self, step(&self->layout, at, axis, i), axis + 1);
        int64_t next = next_index(i, extent, self->summary);
        if (next > i + 1) {
            text_string(self->out, self->separator);
            break_line(self, axis, inner_axes);
            text_string(self->out, "...");
        }
        if (next < extent) {
            text_string(self->out, self->separator);
            break_line(self, axis, inner_axes);
        }
        i = next;
    }
    text_string(self->out, "]");
}

void grid_write(const grid *self) {
    if (self->layout.rank > 0) {
        write_axis(self, self->layout.data, 0);
        return;
    }
    cell item;
    self->format(self, self->layout.data, &item);
    text_put(self->out, item.text, item.size);
}

void cell_append(cell *into, const char *string) {
    size_t size = strlen(string);
    assert(into->size + size < sizeof into->text);
    memcpy(into->text + into->size, string, size + 1);
    into->size += size;
}

void cell_pad(cell *into, size_t before, size_t after) {
    assert(before + into->size + after < sizeof into->text);
    memmove(into->text + before, into->text, into->size);
    memset(into->text, ' ', before);
    memset(into->text + before + into->size, ' ', after);
    into->size += before + after;
    into->text[into->size] = '\0';
}

static void append_complex(cell *into, const char *at, keel_dtype part_dtype) {
    numeral part;
    numeral_fixed(&part, element_get(at, part_dtype).real, 8);
    cell_append(into, "(");
    cell_append(into, part.text);
    numeral_fixed(&part, element_get(at + keel_dtype_size(part_dtype), part_dtype).real, 8);
    cell_append(into, part.text[0] == '-' ? "" : "+");
    cell_append(into, part.text);
    cell_append(into, "j)");
}

void cell_of_exact(cell *into, const void *at, keel_dtype dtype) {
    into->size = 0;
    if (dtype == KEEL_COMPLEX64 || dtype == KEEL_COMPLEX128) {
        append_complex(into, at, dtype == KEEL_COMPLEX64 ? KEEL_FLOAT32 : KEEL_FLOAT64);
    } else if (dtype == KEEL_UINT64) {
        into->size =
            (size_t)snprintf(into->text, sizeof into->text, "%" PRIu64, *(const uint64_t *)at);
    } else if (dtype == KEEL_BOOL) {
        cell_append(into, element_get(at, dtype).integer != 0 ? "True" : "False");
    } else {
        into->size = (size_t)snprintf(into->text, sizeof into->text, "%" PRId64,
                                      element_get(at, dtype).integer);
    }
}

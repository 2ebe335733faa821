/* A tensor as Paddle prints it with its default options. */
#include "core/cast.h"
#include "script/grid.h"

#include <keel/ops.h>

#include <math.h>

enum { LINE_WIDTH = 80, DECIMALS = 8 };

typedef struct paddle_grid {
    grid base;
    size_t width;  /* of the widest element at the ends of the axes */
    bool negative; /* one of those is */
} paddle_grid;

/* Returns whether the element is negative, which -0 is not. */
static bool format_bare(const grid *self, const void *at, cell *into) {
    if (!is_real_dtype(self->layout.dtype)) {
        cell_of_exact(into, at, self->layout.dtype);
        return into->text[0] == '-' || strncmp(into->text, "(-", 2) == 0;
    }
    double real = element_get(at, self->layout.dtype).real;
    bool whole = ceil(real) == real;
    numeral digits;
    numeral_fixed(&digits, real, whole ? 0 : DECIMALS);
    into->size = 0;
    cell_append(into, digits.text);
    cell_append(into, whole ? "." : "");
    return real < 0;
}

static void measure(grid *base, const void *at) {
    paddle_grid *self = (paddle_grid *)base;
    cell item;
    self->negative |= format_bare(base, at, &item);
    self->width = item.size > self->width ? item.size : self->width;
}

static void format(const grid *base, const void *at, cell *into) {
    const paddle_grid *self = (const paddle_grid *)base;
    bool negative = format_bare(base, at, into);
    if (into->size < self->width) {
        size_t for_sign = self->negative && !negative;
        cell_pad(into, for_sign, self->width - into->size - for_sign);
    }
}

static bool breaks(const grid *base, int64_t position, size_t column) {
    (void)column;
    int64_t room = LINE_WIDTH - (int64_t)base->indent - (base->layout.rank - 1);
    return position % max_i64(1, room / ((int64_t)((const paddle_grid *)base)->width + 2)) == 0;
}

void text_paddle_tensor(text *out, keel_tensor x) {
    paddle_grid self = {
        {.indent = strlen("Tensor("), .separator = ",", .format = format, .breaks = breaks}};
    if (!grid_start(&self.base, out, x)) {
        return;
    }
    text_string(out, "Tensor(shape=");
    text_repr(out, keel_ints(self.base.layout.shape, (size_t)self.base.layout.rank));
    text_string(out, ", dtype=");
    text_string(out, keel_dtype_name(self.base.layout.dtype));
    text_string(out, ", place=Place(cpu), stop_gradient=");
    keel_value stopped = KEEL_CALL(out->cx, stop_gradient, x);
    text_fail(out, keel_check(stopped));
    text_repr(out, stopped);
    text_string(out, ",\n       ");
    grid_each(&self.base, true, measure);
    grid_write(&self.base);
    text_string(out, ")");
}

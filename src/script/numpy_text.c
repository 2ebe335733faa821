/* A tensor as NumPy 2 prints an array with its default options. */
#include "core/cast.h"
#include "script/grid.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINE_WIDTH = 75, DECIMALS = 8 };

/* Floats line up on their points. Other elements have only a `left`. */
typedef struct numpy_grid {
    grid base;
    size_t line_width;
    double least, most; /* magnitudes, among the finite ones that are not zero */
    bool scientific;
    size_t left, decimals, exponent_digits;
    size_t widest_word; /* nan, inf or -inf */
} numpy_grid;

static void raise_to(size_t *size, size_t least) { *size = *size > least ? *size : least; }

/* The 8-bit floats print as float32 would. */
static keel_dtype precision_of(const numpy_grid *self) {
    return self->base.layout.dtype <= KEEL_FLOAT64 ? self->base.layout.dtype : KEEL_FLOAT32;
}

static void find_range(grid *base, const void *at) {
    numpy_grid *self = (numpy_grid *)base;
    double magnitude = fabs(element_get(at, base->layout.dtype).real);
    if (isfinite(magnitude) && magnitude != 0) {
        self->least = fmin(self->least, magnitude);
        self->most = fmax(self->most, magnitude);
    }
}

/* A finite number, cut at its point and its exponent. */
typedef struct parts {
    char whole[16];
    char fraction[DECIMALS + 1];
    int exponent;
} parts;

/* With `decimals` negative, as many as tell the number from its neighbours, up to DECIMALS. */
static parts split(const numpy_grid *self, double real, int decimals) {
    keel_dtype dtype = precision_of(self);
    bool trim = decimals < 0;
    shortest s = shortest_digits(real, dtype);
    int needed = (int)max_i64(0, s.count - 1 - (self->scientific ? 0 : s.exponent));
    decimals = trim ? (int)min_i64(needed, DECIMALS) : decimals;
    if (decimals == needed) {
        /* The shortest digits are not always the number rounded to that many. */
        numeral digits;
        numeral_repr(&digits, fabs(real), dtype);
        double exact = 0;
        (void)scan_real(digits.text, digits.text + digits.size, &exact);
        real = copysign(exact, real);
    }
    numeral written;
    (self->scientific ? numeral_scientific : numeral_fixed)(&written, real, decimals);
    parts result = {0};
    size_t whole = strcspn(written.text, ".e");
    assert(whole < sizeof result.whole);
    memcpy(result.whole, written.text, whole);
    memcpy(result.fraction, written.text + whole + 1, (size_t)decimals);
    while (trim && decimals > 0 && result.fraction[decimals - 1] == '0') {
        result.fraction[--decimals] = '\0';
    }
    if (self->scientific) {
        result.exponent = (int)strtol(strchr(written.text, 'e') + 1, NULL, 10);
    }
    return result;
}

static void measure(grid *base, const void *at) {
    numpy_grid *self = (numpy_grid *)base;
    if (!is_real_dtype(base->layout.dtype)) {
        cell item;
        cell_of_exact(&item, at, base->layout.dtype);
        raise_to(&self->left, base->layout.dtype == KEEL_BOOL ? strlen("False") : item.size);
        return;
    }
    double real = element_get(at, base->layout.dtype).real;
    if (!isfinite(real)) {
        raise_to(&self->widest_word, real < 0 ? 4 : 3);
        return;
    }
    parts p = split(self, real, -1);
    raise_to(&self->left, strlen(p.whole));
    raise_to(&self->decimals, strlen(p.fraction));
    raise_to(&self->exponent_digits, abs(p.exponent) < 100 ? 2 : 3);
}

/* The columns from the point on. */
static size_t right_width(const numpy_grid *self) {
    return 1 + self->decimals + (self->scientific ? 2 + self->exponent_digits : 0);
}

static void format(const grid *base, const void *at, cell *into) {
    const numpy_grid *self = (const numpy_grid *)base;
    if (!is_real_dtype(base->layout.dtype)) {
        cell_of_exact(into, at, base->layout.dtype);
        cell_pad(into, base->layout.rank > 0 ? self->left - into->size : 0, 0);
        return;
    }
    double real = element_get(at, base->layout.dtype).real;
    into->size = 0;
    if (!isfinite(real)) {
        cell_append(into, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        cell_pad(into, self->left + right_width(self) - into->size, 0);
        return;
    }
    parts p = split(self, real, self->scientific ? (int)self->decimals : -1);
    cell_append(into, p.whole);
    cell_append(into, ".");
    cell_append(into, p.fraction);
    if (self->scientific) {
        char exponent[16];
        (void)snprintf(exponent, sizeof exponent, "e%+0*d", self->exponent_digits == 2 ? 3 : 4,
                       p.exponent);
        cell_append(into, exponent);
    }
    size_t whole = strlen(p.whole);
    cell_pad(into, self->left - whole, right_width(self) - (into->size - whole));
}

static bool breaks(const grid *base, int64_t position, size_t column) {
    (void)position;
    return column + (size_t)base->layout.rank > ((const numpy_grid *)base)->line_width;
}

static void write_elements(numpy_grid *self) {
    if (is_real_dtype(self->base.layout.dtype)) {
        keel_dtype dtype = precision_of(self);
        grid_each(&self->base, self->base.summary, find_range);
        double large = dtype == KEEL_FLOAT64 ? 1e8 : dtype == KEEL_FLOAT16 ? 1e3 : 1e6;
        self->scientific = self->most >= large || self->least < rounded_to(dtype, 1e-4) ||
                           rounded_to(dtype, self->most / self->least) > 1e3;
    }
    grid_each(&self->base, self->base.summary, measure);
    if (self->widest_word > self->left + right_width(self)) {
        self->left = self->widest_word - right_width(self);
    }
    grid_write(&self->base);
}

/* What repr() adds when the elements do not tell the shape or the dtype. */
static void write_extras(const grid *self, size_t start) {
    const keel_layout *layout = &self->layout;
    text extras = {self->out->cx};
    if (layout->count == 0 ? layout->rank > 1 : self->summary) {
        keel_value shape[KEEL_MAX_RANK];
        for (int axis = 0; axis < layout->rank; axis++) {
            shape[axis] = keel_int(layout->shape[axis]);
        }
        text_string(&extras, "shape=");
        text_repr(&extras, keel_items(KEEL_KIND_TUPLE, shape, (size_t)layout->rank));
    }
    uint32_t implied = KEEL_ONLY(KEEL_BOOL) | KEEL_ONLY(KEEL_INT64) | KEEL_ONLY(KEEL_FLOAT64);
    if (layout->count == 0 || !keel_dtype_in(layout->dtype, implied)) {
        text_string(&extras, extras.size > 0 ? ", dtype=" : "dtype=");
        text_string(&extras, keel_dtype_name(layout->dtype));
    }
    text_fail(self->out, extras.status);
    if (extras.size > 0) {
        size_t line = self->out->size;
        while (line > start && self->out->bytes[line - 1] != '\n') {
            line--;
        }
        bool fits = self->out->size - line + strlen(", )") + extras.size <= LINE_WIDTH;
        text_string(self->out, fits ? ", " : ",\n      ");
        text_put(self->out, extras.bytes, extras.size);
    }
    text_release(&extras);
}

void text_numpy_array(text *out, keel_tensor x, bool as_repr) {
    const char *prefix = as_repr ? "array(" : "";
    numpy_grid self = {{.indent = strlen(prefix),
                        .separator = as_repr ? "," : "",
                        .format = format,
                        .breaks = breaks},
                       .line_width = LINE_WIDTH - as_repr,
                       .least = INFINITY};
    if (!grid_start(&self.base, out, x)) {
        return;
    }
    const keel_layout *layout = &self.base.layout;
    size_t start = out->size;
    text_string(out, prefix);
    if (layout->count == 0) {
        text_string(out, "[]");
    } else if (layout->rank == 0 && !as_repr && keel_dtype_in(layout->dtype, KEEL_FLOATS)) {
        numeral scalar;
        numeral_repr(&scalar, element_get(layout->data, layout->dtype).real, layout->dtype);
        text_put(out, scalar.text, scalar.size);
    } else {
        write_elements(&self);
    }
    if (as_repr) {
        write_extras(&self.base, start);
        text_string(out, ")");
    }
}

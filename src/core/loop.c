/* The output's axes are ordered and merged, and the last two are cut into tiles. An operand whose
 * tile is not a run of the dtype that the function wants passes through a buffer on the stack. */
#include "core/loop.h"

#include "core/cast.h"
#include "core/parallel.h"
#include "core/tile.h"

#include <stdlib.h>

enum {
    OPERANDS = 1 + LOOP_MAX_INPUTS, /* the output comes first */
    SMALL_RUN = 256,                /* elements up to which a plan would cost more than the work */
    BUFFER_BYTES = 8192,            /* every buffer stays in the first-level cache */
    DIRECT_TILE = 16384,            /* elements, when nothing needs a buffer */
    LONG_ROW = 64,                  /* elements, from which a row is worth a call of its own */
};

typedef struct plan_axis {
    int64_t extent;
    int64_t strides[OPERANDS];
} plan_axis;

typedef struct plan {
    keel_isa isa;
    const loop *loop; /* NULL for a plain copy */
    int operands;
    const keel_layout *layouts[OPERANDS];
    int64_t sizes[OPERANDS];        /* of an element */
    int64_t wanted_sizes[OPERANDS]; /* of one that the function reads or writes */
    int rank;                       /* at least 2 */
    plan_axis axes[KEEL_MAX_RANK];  /* fastest first: columns, rows, and the rest */
    int64_t steps[2];               /* a tile's columns and rows */
} plan;

static bool continues(const plan *p, const plan_axis *inner, const plan_axis *outer) {
    bool merges = true;
    for (int k = 0; k < p->operands; k++) {
        int64_t span = 0;
        merges = merges && checked_multiply(inner->strides[k], inner->extent, &span) &&
                 span == outer->strides[k];
    }
    return merges;
}

static void collect_axes(plan *p) {
    const keel_layout *out = p->layouts[0];
    int count = 0;
    for (int back = 1; back <= out->rank; back++) {
        plan_axis axis = {out->shape[out->rank - back], {0}};
        if (axis.extent == 1) {
            continue;
        }
        for (int k = 0; k < p->operands; k++) {
            const keel_layout *layout = p->layouts[k];
            if (back <= layout->rank && layout->shape[layout->rank - back] != 1) {
                axis.strides[k] = layout->strides[layout->rank - back];
            }
        }
        int place = count++;
        for (; place > 0 && llabs(p->axes[place - 1].strides[0]) > llabs(axis.strides[0]);
             place--) {
            p->axes[place] = p->axes[place - 1];
        }
        p->axes[place] = axis;
    }
    p->rank = 0;
    for (int i = 0; i < count; i++) {
        if (p->rank > 0 && continues(p, &p->axes[p->rank - 1], &p->axes[i])) {
            p->axes[p->rank - 1].extent *= p->axes[i].extent;
        } else {
            p->axes[p->rank++] = p->axes[i];
        }
    }
    while (p->rank < 2) {
        p->axes[p->rank++] = (plan_axis){1, {1, 1, 1, 1}};
    }
}

/* If an input is adjacent along another axis than the output is, makes that axis the rows and
 * returns that operand. Otherwise returns 0. */
static int find_transposition(plan *p) {
    for (int k = 1; k < p->operands; k++) {
        for (int i = 1; llabs(p->axes[0].strides[k]) > 1 && i < p->rank; i++) {
            if (llabs(p->axes[i].strides[k]) == 1 && p->axes[i].extent > 1) {
                plan_axis rows = p->axes[i];
                p->axes[i] = p->axes[1];
                p->axes[1] = rows;
                return k;
            }
        }
    }
    return 0;
}

static keel_dtype wanted_dtype(const plan *p, int k) {
    return k == 0 ? p->loop->out_dtype : p->loop->in_dtypes[k - 1];
}

static void choose_tiles(plan *p, bool transposed) {
    int64_t columns = p->axes[0].extent;
    bool direct = columns >= LONG_ROW;
    int64_t widest = sizeof(float);
    for (int k = 0; p->loop != NULL && k < p->operands; k++) {
        direct = direct && p->axes[0].strides[k] == 1 && p->layouts[k]->dtype == wanted_dtype(p, k);
        widest = max_i64(widest, max_i64(p->sizes[k], p->wanted_sizes[k]));
    }
    int64_t area = p->loop == NULL || direct ? DIRECT_TILE : BUFFER_BYTES / widest;
    /* A transposed operand is read in the tallest tiles that still have long rows. */
    int64_t rows = transposed ? min_i64(p->axes[1].extent, area / LONG_ROW) : 1;
    p->steps[0] = min_i64(columns, area / rows / LONG_ROW * LONG_ROW);
    p->steps[1] = area / p->steps[0];
}

/* Whether an input can be copied into the output, and be read from there. */
static bool fits_in_output(const plan *p, int input) {
    const keel_layout *out = p->layouts[0];
    bool fits = p->loop != NULL && out->count > SMALL_RUN && p->layouts[input]->dtype == out->dtype;
    for (int k = 1; k < p->operands; k++) {
        fits = fits && p->layouts[k]->data != out->data;
    }
    return fits;
}

typedef struct buffer {
    _Alignas(64) char bytes[BUFFER_BYTES];
} buffer;

/* What an input's buffer holds, so that a broadcast operand is gathered only once. */
typedef struct held {
    const char *source;
    int64_t rows, columns;
} held;

typedef struct workspace {
    buffer buffers[OPERANDS];
    buffer staging;
    held held[OPERANDS];
} workspace;

static bool is_run(tile t, int64_t rows, int64_t columns) {
    return (columns == 1 || t.column_stride == 1) && (rows == 1 || t.row_stride == columns);
}

/* Whether the function can work on a tile where it is: in one call, or in one for each long row. */
static bool is_usable(tile t, int64_t rows, int64_t columns) {
    return is_run(t, rows, columns) || (columns >= LONG_ROW && t.column_stride == 1);
}

static tile fetch_input(const plan *p, workspace *w, int k, tile from, int64_t rows,
                        int64_t columns) {
    keel_dtype have = p->layouts[k]->dtype;
    keel_dtype want = wanted_dtype(p, k);
    if (have == want && is_usable(from, rows, columns)) {
        return from;
    }
    tile ready = {w->buffers[k].bytes, columns, 1};
    held *last = &w->held[k];
    if (last->source == from.data && last->rows == rows && last->columns == columns) {
        return ready;
    }
    *last = (held){from.data, rows, columns};
    char *gathered = from.data;
    if (!is_run(from, rows, columns)) {
        gathered = have == want ? ready.data : w->staging.bytes;
        tile_copy(p->isa, (tile){gathered, columns, 1}, from, rows, columns, (size_t)p->sizes[k]);
    }
    if (have != want) {
        cast_elements(p->isa, ready.data, want, gathered, have, (size_t)(rows * columns));
    }
    return ready;
}

/* `ready` are usable tiles of the dtypes that the function wants. */
static void call_function(const plan *p, const tile *ready, int64_t rows, int64_t columns) {
    bool one_run = true;
    char *data[OPERANDS] = {0};
    for (int k = 0; k < p->operands; k++) {
        one_run = one_run && is_run(ready[k], rows, columns);
    }
    for (int64_t row = 0; row < (one_run ? 1 : rows); row++) {
        for (int k = 0; k < p->operands; k++) {
            data[k] = ready[k].data + row * ready[k].row_stride * p->wanted_sizes[k];
        }
        p->loop->function(data[0], (const void *const *)&data[1],
                          (size_t)(one_run ? rows * columns : columns), p->loop->constants);
    }
}

static void compute_tile(const plan *p, workspace *w, const tile *tiles, int64_t rows,
                         int64_t columns) {
    keel_dtype made = p->loop->out_dtype;
    keel_dtype stored = p->layouts[0]->dtype;
    bool direct = made == stored && is_usable(tiles[0], rows, columns);
    tile ready[OPERANDS] = {direct ? tiles[0] : (tile){w->buffers[0].bytes, columns, 1}};
    for (int k = 1; k < p->operands; k++) {
        ready[k] = fetch_input(p, w, k, tiles[k], rows, columns);
    }
    call_function(p, ready, rows, columns);
    if (made != stored) {
        direct = is_run(tiles[0], rows, columns);
        char *narrowed = direct ? tiles[0].data : w->staging.bytes;
        cast_elements(p->isa, narrowed, stored, ready[0].data, made, (size_t)(rows * columns));
        ready[0].data = narrowed;
    }
    if (!direct) {
        tile_copy(p->isa, tiles[0], ready[0], rows, columns, (size_t)p->sizes[0]);
    }
}

static int64_t step_of(const plan *p, int axis) { return axis < 2 ? p->steps[axis] : 1; }

static void run_tiles(const void *job, int64_t begin, int64_t end) {
    const plan *p = job;
    workspace w;
    memset(w.held, 0, sizeof w.held);
    int64_t position[KEEL_MAX_RANK] = {0};
    for (int64_t i = 0, rest = begin; rest > 0; i++) {
        int64_t tiles = divide_up(p->axes[i].extent, step_of(p, (int)i));
        position[i] = rest % tiles * step_of(p, (int)i);
        rest /= tiles;
    }
    for (int64_t number = begin; number < end; number++) {
        tile tiles[OPERANDS] = {0};
        for (int k = 0; k < p->operands; k++) {
            int64_t offset = 0;
            for (int i = 0; i < p->rank; i++) {
                offset += position[i] * p->axes[i].strides[k];
            }
            tiles[k] = (tile){(char *)p->layouts[k]->data + offset * p->sizes[k],
                              p->axes[1].strides[k], p->axes[0].strides[k]};
        }
        int64_t columns = min_i64(p->steps[0], p->axes[0].extent - position[0]);
        int64_t rows = min_i64(p->steps[1], p->axes[1].extent - position[1]);
        if (p->loop != NULL) {
            compute_tile(p, &w, tiles, rows, columns);
        } else {
            tile_copy(p->isa, tiles[0], tiles[1], rows, columns, (size_t)p->sizes[0]);
        }
        for (int i = 0; i < p->rank && (position[i] += step_of(p, i)) >= p->axes[i].extent; i++) {
            position[i] = 0;
        }
    }
}

static void run_plan(keel_context *cx, const loop *self, const keel_layout *out,
                     const keel_layout *const *in) {
    plan p;
    p.isa = cx->isa;
    p.loop = self;
    p.operands = 1 + (self != NULL ? self->inputs : 1);
    for (int k = 0; k < p.operands; k++) {
        p.layouts[k] = k == 0 ? out : in[k - 1];
        p.sizes[k] = (int64_t)keel_dtype_size(p.layouts[k]->dtype);
        p.wanted_sizes[k] = self != NULL ? (int64_t)keel_dtype_size(wanted_dtype(&p, k)) : 0;
    }
    for (int axis = 0; axis < out->rank; axis++) {
        if (out->shape[axis] == 0) {
            return;
        }
    }
    collect_axes(&p);
    int transposed = find_transposition(&p);
    if (transposed != 0 && fits_in_output(&p, transposed)) {
        /* Two passes that stream are faster than one through the buffers. */
        loop_copy(cx, out, p.layouts[transposed]);
        p.layouts[transposed] = out;
        run_plan(cx, self, out, p.layouts + 1);
        return;
    }
    choose_tiles(&p, transposed != 0);
    int64_t tiles = 1;
    for (int i = 0; i < p.rank; i++) {
        tiles *= divide_up(p.axes[i].extent, step_of(&p, i));
    }
    int64_t tile_size = p.steps[0] * min_i64(p.steps[1], p.axes[1].extent);
    parallel_for(cx, tiles, tile_size * (self != NULL ? max_i64(self->cost, 1) : 1), run_tiles, &p);
}

/* Whether `in` fills a contiguous `out` by repeating, as a number or a row of biases does. */
static bool repeats_into(const keel_layout *in, const keel_layout *out) {
    bool repeats = in->contiguous;
    for (int64_t back = 1, count = 1; repeats && count < in->count; back++) {
        count *= out->shape[out->rank - back];
        repeats = in->shape[in->rank - back] == out->shape[out->rank - back];
    }
    return repeats;
}

static void repeat(keel_isa isa, void *to, int64_t count, const keel_layout *in) {
    bool single = in->count == 1;
    int64_t columns = single ? count : in->count;
    tile_copy(isa, (tile){to, columns, 1}, (tile){in->data, 0, !single},
              single ? 1 : count / columns, columns, keel_dtype_size(in->dtype));
}

static bool is_small_run(const keel_layout *out) {
    return out->contiguous && out->count > 0 && out->count <= SMALL_RUN;
}

void loop_run(keel_context *cx, const loop *self, const keel_layout *out,
              const keel_layout *const *in) {
    /* Most calls are one short run, which needs no plan. */
    double repeated[LOOP_MAX_INPUTS][SMALL_RUN];
    const void *data[LOOP_MAX_INPUTS] = {0};
    bool plain = is_small_run(out) && out->dtype == self->out_dtype;
    for (int k = 0; plain && k < self->inputs; k++) {
        plain = in[k]->contiguous && in[k]->dtype == self->in_dtypes[k];
        data[k] = in[k]->data;
        if (plain && in[k]->count != out->count) {
            plain = repeats_into(in[k], out);
            if (plain) {
                repeat(cx->isa, repeated[k], out->count, in[k]);
                data[k] = repeated[k];
            }
        }
    }
    if (plain) {
        self->function(out->data, data, (size_t)out->count, self->constants);
    } else {
        run_plan(cx, self, out, in);
    }
}

typedef struct conversion {
    keel_isa isa;
    keel_dtype to, from;
} conversion;

static void convert(void *out, const void *const *in, size_t count, const void *constants) {
    const conversion *c = constants;
    cast_elements(c->isa, out, c->to, in[0], c->from, count);
}

void loop_copy(keel_context *cx, const keel_layout *to, const keel_layout *from) {
    if (to->dtype != from->dtype) {
        conversion c = {cx->isa, to->dtype, from->dtype};
        loop_run(cx, &(loop){convert, &c, 1, 1, {from->dtype}, to->dtype}, to, &from);
    } else if (is_small_run(to) && repeats_into(from, to)) {
        repeat(cx->isa, to->data, to->count, from);
    } else {
        run_plan(cx, NULL, to, &from);
    }
}

void loop_fill(keel_context *cx, const keel_layout *to, const void *value) {
    keel_layout one;
    layout_of_element(&one, to->dtype, (void *)value);
    loop_copy(cx, to, &one);
}

#include "ops/fold.h"

#include "core/cast.h"
#include "core/loop.h"
#include "core/parallel.h"
#include "ops/fold_loops.h"

#include <keel/op.h>

enum {
    DIRECT_STRIP = 4096, /* columns that are folded in one go, */
    CAST_STRIP = 256,    /* or this many if they pass through a buffer */
    LONG_RUN = 256,      /* elements, which gain nothing by joining the next axis */
};

void fold_rows(keel_isa isa, fold_kind kind, keel_dtype dtype, void *out, const void *in,
               int64_t rows, int64_t length) {
    if (length <= FOLD_STRETCH) {
        fold_loops_for(kind, dtype)->across[isa](out, in, rows, length, false);
        return;
    }
    int64_t size = (int64_t)keel_dtype_size(dtype);
    int64_t half = length / 2;
    for (int64_t row = 0; row < rows; row++) {
        const char *x = (const char *)in + row * length * size;
        _Alignas(double) char halves[2 * sizeof(double)];
        fold_rows(isa, kind, dtype, halves, x, 1, half);
        fold_rows(isa, kind, dtype, halves + size, x + half * size, 1, length - half);
        fold_rows(isa, kind, dtype, (char *)out + row * size, halves, 1, 2);
    }
}

/* One pass from [outer, extent, inner] to [outer, left, inner]. */
typedef struct stage {
    keel_isa isa;
    const fold_loops *loops;
    keel_dtype given, work;
    const char *in;
    char *out;
    axis_split split;
    int64_t left;
    int64_t blocks;        /* that the extent is cut into */
    int64_t lanes;         /* values that a full block leaves */
    int64_t strip, strips; /* of a block's columns, when folding down */
} stage;

typedef struct cast_buffer {
    _Alignas(64) char bytes[FOLD_STRETCH * sizeof(double)];
} cast_buffer;

/* `count` input elements in the work dtype: where they are, or else at `room`. */
static const void *fetch(const stage *s, void *room, int64_t first, int64_t count) {
    const char *from = s->in + (size_t)first * keel_dtype_size(s->given);
    if (s->given == s->work) {
        return from;
    }
    cast_elements(s->isa, room, s->work, from, s->given, (size_t)count);
    return room;
}

/* Where the results of a block go. Blocks are numbered through the outer extent too. */
static char *results_of(const stage *s, int64_t block, int64_t column) {
    int64_t row = block / s->blocks * s->left + block % s->blocks * s->lanes;
    return s->out + (size_t)(row * s->split.inner + column) * keel_dtype_size(s->work);
}

/* An item is one block of a row. Short rows are taken many at a time. */
static void fold_across(const void *job, int64_t begin, int64_t end) {
    const stage *s = job;
    cast_buffer buffer;
    int64_t extent = s->split.extent;
    for (int64_t item = begin, rows = 1; item < end; item += rows) {
        int64_t start = item % s->blocks * FOLD_STRETCH;
        int64_t length = min_i64(extent - start, FOLD_STRETCH);
        rows = s->blocks == 1 ? min_i64(end - item, FOLD_STRETCH / length) : 1;
        const void *in = fetch(s, buffer.bytes, item / s->blocks * extent + start, rows * length);
        s->loops->across[s->isa](results_of(s, item, 0), in, rows, length, s->blocks > 1);
    }
}

/* An item is one strip of one block, which is read as a sheet with its lanes side by side. */
static void fold_down(const void *job, int64_t begin, int64_t end) {
    const stage *s = job;
    cast_buffer buffer;
    int64_t stride = s->lanes * s->split.inner;
    for (int64_t item = begin; item < end; item++) {
        int64_t block = item / s->strips;
        int64_t start = block % s->blocks * FOLD_FAN * s->lanes;
        int64_t column = item % s->strips * s->strip;
        int64_t first = (block / s->blocks * s->split.extent + start) * s->split.inner + column;
        int64_t count = min_i64(s->split.extent - start, FOLD_FAN * s->lanes) * s->split.inner;
        int64_t width = min_i64(count, stride);
        fold_sheet sheet = {count / width, min_i64(width - column, s->strip), stride};
        sheet.extra = min_i64(max_i64(count % width - column, 0), sheet.width);
        if (sheet.width <= 0) {
            continue;
        }
        const void *in = fetch(s, buffer.bytes, first, sheet.width);
        if (in == buffer.bytes) {
            sheet.stride = sheet.width;
            for (int64_t row = 1; row < sheet.rows + (sheet.extra > 0); row++) {
                fetch(s, buffer.bytes + (size_t)(row * sheet.width) * keel_dtype_size(s->work),
                      first + row * stride, row < sheet.rows ? sheet.width : sheet.extra);
            }
        }
        s->loops->down[s->isa](results_of(s, block, column), in, &sheet);
    }
}

static void plan_stage(stage *s) {
    int64_t extent = s->split.extent;
    bool across = s->split.inner == 1;
    s->lanes = extent <= (across ? FOLD_STRETCH : FOLD_FAN) ? 1 : FOLD_FAN;
    s->blocks = across ? divide_up(extent, FOLD_STRETCH) : divide_up(extent, FOLD_BLOCK);
    s->left = s->lanes == 1 ? 1 : fold_level_length(across ? fold_level_length(extent) : extent);
    s->strip = s->given == s->work ? DIRECT_STRIP : CAST_STRIP;
    s->strips = divide_up(s->lanes * s->split.inner, s->strip);
}

/* Folds the stage's extent down to one. The last pass goes to `out`, if that is not NULL. */
static keel_status fold_extent(keel_context *cx, stage *s, void *out) {
    axis_split *split = &s->split;
    while (split->extent > 1) {
        plan_stage(s);
        s->out = out != NULL && s->left == 1
                     ? out
                     : keel_scratch(cx, (size_t)(split->outer * s->left * split->inner),
                                    keel_dtype_size(s->work));
        if (s->out == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        int64_t items = split->outer * s->blocks * s->strips;
        parallel_for(cx, items, split->outer * split->extent * split->inner / items,
                     split->inner == 1 ? fold_across : fold_down, s);
        s->in = s->out;
        s->given = s->work;
        split->extent = s->left;
    }
    return KEEL_OK;
}

/* Whether a layout with no axis of extent 1 is a contiguous one with its axes permuted, in which
 * those from `first` to `last` have stayed together. */
static bool can_fold_in_place(const keel_layout *x, int first, int last) {
    bool dense = !layout_overlaps_itself(x);
    for (int axis = 0; !x->contiguous && axis < x->rank; axis++) {
        int64_t finer = 1;
        for (int other = 0; other < x->rank; other++) {
            finer *= other != axis && x->strides[other] <= x->strides[axis] ? x->shape[other] : 1;
        }
        bool joined = first <= axis && axis < last;
        dense = dense && x->strides[axis] == finer &&
                (!joined || finer / x->shape[axis + 1] == x->strides[axis + 1]);
    }
    return dense;
}

/* Copies `*x` to `data`, and makes it the contiguous layout of the copy. */
static keel_status move_to(keel_context *cx, keel_layout *x, keel_dtype dtype, void *data) {
    if (data == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    keel_layout copy;
    TRY(layout_init(cx, &copy, dtype, x->rank, x->shape));
    copy.data = data;
    loop_copy(cx, &copy, x);
    layout_assign(x, &copy);
    return KEEL_OK;
}

/* Replaces `*x` with the fold of its axes from `first` to `last`, which is at `out` if that is not
 * NULL and the result comes out contiguous. */
static keel_status fold_run(keel_context *cx, stage *s, keel_layout *x, int first, int last,
                            void *out) {
    if (!can_fold_in_place(x, first, last)) {
        TRY(move_to(cx, x, x->dtype,
                    keel_scratch(cx, (size_t)x->count, keel_dtype_size(x->dtype))));
    }
    int64_t inner = x->strides[last];
    int64_t extent = x->shape[first] * x->strides[first] / inner;
    s->split = (axis_split){x->count / (extent * inner), extent, inner};
    s->given = x->dtype;
    s->in = x->data;

    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis < first || axis > last) {
            x->shape[rank] = x->shape[axis];
            x->strides[rank++] = x->strides[axis] / (x->strides[axis] > inner ? extent : 1);
        }
    }
    x->rank = rank;
    layout_refresh(x);
    TRY(fold_extent(cx, s, x->contiguous ? out : NULL));
    x->dtype = s->work;
    x->data = s->out;
    return KEEL_OK;
}

keel_status fold_axes(keel_context *cx, fold_kind kind, keel_dtype work, void *out,
                      const keel_layout *in, uint32_t axes) {
    keel_layout x;
    layout_assign(&x, in);
    x.rank = 0;
    uint32_t pending = 0;
    for (int axis = 0; axis < in->rank; axis++) {
        if (in->shape[axis] > 1) {
            pending |= (axes >> axis & 1) << x.rank;
            x.shape[x.rank] = in->shape[axis];
            x.strides[x.rank++] = in->strides[axis];
        }
    }
    stage s = {cx->isa, fold_loops_for(kind, work), .work = work};
    while (pending != 0) {
        int last = 31 - __builtin_clz(pending);
        int first = last;
        for (int64_t run = x.shape[last];
             run < LONG_RUN && first > 0 && (pending >> (first - 1) & 1) != 0;) {
            run *= x.shape[--first];
        }
        pending &= (UINT32_C(1) << first) - 1;
        TRY(fold_run(cx, &s, &x, first, last, pending == 0 ? out : NULL));
    }
    return x.data == out ? KEEL_OK : move_to(cx, &x, work, out);
}

#include "ops/fold.h"

#include "core/parallel.h"
#include "ops/elementwise.h"

enum {
    ROW_BLOCK = 1024,    /* elements of a row that are folded in one go */
    COLUMN_BLOCK = 16,   /* rows that are folded in one go */
    DIRECT_STRIP = 4096, /* columns that are folded in one go, */
    CAST_STRIP = 128,    /* or this many if they pass through a buffer */
};

/* Independent partial results: one of the widest registers of floats. */
#define LANES INT64_C(16)

typedef struct folders {
    /* Folds `rows` adjacent rows of at most ROW_BLOCK elements. */
    void (*across[ISA_COUNT])(void *out, const void *in, int64_t rows, int64_t length);
    /* Folds at most COLUMN_BLOCK rows, `stride` apart, into `width` results. */
    void (*down[ISA_COUNT])(void *out, const void *in, int64_t rows, int64_t width, int64_t stride);
} folders;

/* Values are combined in pairs, four or sixteen at a time, before they join a running result. */
#define FOLDER_STEPS(name, type, twin, expression)                                                 \
    ALWAYS_INLINE type name##_two(type a, type b) {                                                \
        typedef twin U __attribute__((unused));                                                    \
        return (type)(expression);                                                                 \
    }                                                                                              \
    ALWAYS_INLINE type name##_four(const type *x, int64_t stride) {                                \
        return name##_two(name##_two(x[0], x[stride]), name##_two(x[2 * stride], x[3 * stride]));  \
    }                                                                                              \
    ALWAYS_INLINE type name##_sixteen(const type *x, int64_t stride) {                             \
        return name##_two(name##_two(name##_four(x, stride), name##_four(x + 4 * stride, stride)), \
                          name##_two(name##_four(x + 8 * stride, stride),                          \
                                     name##_four(x + 12 * stride, stride)));                       \
    }

#define EACH_LANE(count, into, value)                                                              \
    VECTOR_LOOP                                                                                    \
    for (int64_t i = 0; i < (count); i++) {                                                        \
        (into)[i] = (value);                                                                       \
    }

#define FOLDER_FOR(isa, name, type)                                                                \
    TARGET_##isa static void name##_across_##isa(void *out, const void *in, int64_t rows,          \
                                                 int64_t length) {                                 \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            const type *x = (const type *)in + row * length;                                       \
            type result = x[0];                                                                    \
            int64_t done = 1;                                                                      \
            if (length >= LANES) {                                                                 \
                type lanes[LANES];                                                                 \
                if (length >= 16 * LANES) {                                                        \
                    EACH_LANE(LANES, lanes, name##_sixteen(x + i, LANES))                          \
                    done = 16 * LANES;                                                             \
                } else {                                                                           \
                    memcpy(lanes, x, sizeof lanes);                                                \
                    done = LANES;                                                                  \
                }                                                                                  \
                for (; length - done >= 16 * LANES; done += 16 * LANES) {                          \
                    EACH_LANE(LANES, lanes,                                                        \
                              name##_two(lanes[i], name##_sixteen(x + done + i, LANES)))           \
                }                                                                                  \
                for (; length - done >= 4 * LANES; done += 4 * LANES) {                            \
                    EACH_LANE(LANES, lanes,                                                        \
                              name##_two(lanes[i], name##_four(x + done + i, LANES)))              \
                }                                                                                  \
                for (; length - done >= LANES; done += LANES) {                                    \
                    EACH_LANE(LANES, lanes, name##_two(lanes[i], x[done + i]))                     \
                }                                                                                  \
                EACH_LANE(LANES / 4, lanes, name##_four(lanes + i, LANES / 4))                     \
                result = name##_four(lanes, 1);                                                    \
            }                                                                                      \
            for (; done < length; done++) {                                                        \
                result = name##_two(result, x[done]);                                              \
            }                                                                                      \
            ((type *)out)[row] = result;                                                           \
        }                                                                                          \
    }                                                                                              \
    TARGET_##isa static void name##_down_##isa(void *out, const void *in, int64_t rows,            \
                                               int64_t width, int64_t stride) {                    \
        type *results = out;                                                                       \
        const type *x = in;                                                                        \
        if (rows == COLUMN_BLOCK) {                                                                \
            EACH_LANE(width, results, name##_sixteen(x + i, stride))                               \
            return;                                                                                \
        }                                                                                          \
        EACH_LANE(width, results, x[i])                                                            \
        int64_t row = 1;                                                                           \
        for (; rows - row >= 4; row += 4) {                                                        \
            EACH_LANE(width, results,                                                              \
                      name##_two(results[i], name##_four(x + row * stride + i, stride)))           \
        }                                                                                          \
        for (; row < rows; row++) {                                                                \
            EACH_LANE(width, results, name##_two(results[i], x[row * stride + i]))                 \
        }                                                                                          \
    }

#define FOLDER(name, type, twin, expression)                                                       \
    FOLDER_STEPS(name, type, twin, expression)                                                     \
    FOR_EACH_ISA_WITH(FOLDER_FOR, name, type)                                                      \
    static const folders name = {BY_ISA(name##_across), BY_ISA(name##_down)};

#define NUMBER_FOLDERS(name, expression)                                                           \
    FOLDER(name##_i32, int32_t, uint32_t, expression)                                              \
    FOLDER(name##_i64, int64_t, uint64_t, expression)                                              \
    FOLDER(name##_f32, float, float, expression)                                                   \
    FOLDER(name##_f64, double, double, expression)

#define NUMBER_ENTRIES(name)                                                                       \
    [KEEL_INT32] = &name##_i32, [KEEL_INT64] = &name##_i64, [KEEL_FLOAT32] = &name##_f32,          \
    [KEEL_FLOAT64] = &name##_f64

NUMBER_FOLDERS(sum, (U)a + (U)b)
NUMBER_FOLDERS(product, (U)a *(U)b)
NUMBER_FOLDERS(maximum, GREATER(a, b))
NUMBER_FOLDERS(minimum, LESSER(a, b))
FOLDER(maximum_bool, uint8_t, uint8_t, GREATER(a, b))
FOLDER(minimum_bool, uint8_t, uint8_t, LESSER(a, b))

static const folders *const by_kind[][KEEL_FLOAT64 + 1] = {
    [FOLD_SUM] = {NUMBER_ENTRIES(sum)},
    [FOLD_PRODUCT] = {NUMBER_ENTRIES(product)},
    [FOLD_MAXIMUM] = {NUMBER_ENTRIES(maximum), [KEEL_BOOL] = &maximum_bool},
    [FOLD_MINIMUM] = {NUMBER_ENTRIES(minimum), [KEEL_BOOL] = &minimum_bool},
};

void fold_rows(keel_isa isa, fold_kind kind, keel_dtype dtype, void *out, const void *in,
               int64_t rows, int64_t length) {
    if (length <= ROW_BLOCK) {
        by_kind[kind][dtype]->across[isa](out, in, rows, length);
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

/* One pass from [outer, extent, inner] to [outer, blocks, inner]. */
typedef struct stage {
    keel_isa isa;
    const folders *fold;
    keel_dtype given, work;
    const char *in;
    char *out;
    axis_split split;
    int64_t blocks;
    int64_t strip;
} stage;

/* `count` input elements, which fit the buffer, in the work dtype. */
static const void *fetch(const stage *s, void *buffer, int64_t first, int64_t count) {
    const char *from = s->in + (size_t)first * keel_dtype_size(s->given);
    if (s->given == s->work) {
        return from;
    }
    cast_elements(s->isa, buffer, s->work, from, s->given, (size_t)count);
    return buffer;
}

/* An item is one block of a row. Short rows are taken many at a time. */
static void fold_across(const void *job, int64_t begin, int64_t end) {
    const stage *s = job;
    double buffer[ROW_BLOCK];
    int64_t extent = s->split.extent;
    for (int64_t item = begin, rows = 1; item < end; item += rows) {
        int64_t start = item % s->blocks * ROW_BLOCK;
        int64_t length = min_i64(extent - start, ROW_BLOCK);
        rows = s->blocks == 1 ? min_i64(end - item, ROW_BLOCK / length) : 1;
        s->fold->across[s->isa](s->out + (size_t)item * keel_dtype_size(s->work),
                                fetch(s, buffer, item / s->blocks * extent + start, rows * length),
                                rows, length);
    }
}

/* An item is one strip of one block of rows. */
static void fold_down(const void *job, int64_t begin, int64_t end) {
    const stage *s = job;
    double buffer[COLUMN_BLOCK * CAST_STRIP];
    size_t size = keel_dtype_size(s->work);
    int64_t inner = s->split.inner;
    int64_t strips = divide_up(inner, s->strip);
    for (int64_t item = begin; item < end; item++) {
        int64_t block = item / strips;
        int64_t column = item % strips * s->strip;
        int64_t width = min_i64(inner - column, s->strip);
        int64_t start = block % s->blocks * COLUMN_BLOCK;
        int64_t rows = min_i64(s->split.extent - start, COLUMN_BLOCK);
        int64_t first = (block / s->blocks * s->split.extent + start) * inner + column;
        const void *in = fetch(s, buffer, first, width);
        for (int64_t row = 1; in == buffer && row < rows; row++) {
            fetch(s, (char *)buffer + (size_t)(row * width) * size, first + row * inner, width);
        }
        s->fold->down[s->isa](s->out + (size_t)(block * inner + column) * size, in, rows, width,
                              in == buffer ? width : inner);
    }
}

/* Folds the stage's extent down to one. The last pass goes to `out`, if that is not NULL. */
static keel_status fold_extent(keel_context *cx, stage *s, void *out) {
    do {
        axis_split *split = &s->split;
        s->blocks = divide_up(split->extent, split->inner == 1 ? ROW_BLOCK : COLUMN_BLOCK);
        int64_t items = split->outer * s->blocks;
        s->out = out != NULL && s->blocks == 1
                     ? out
                     : keel_scratch(cx, (size_t)(items * split->inner), keel_dtype_size(s->work));
        if (s->out == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        s->strip = s->given == s->work ? DIRECT_STRIP : CAST_STRIP;
        items *= divide_up(split->inner, s->strip);
        parallel_for(cx, items, split->outer * split->extent * split->inner / items,
                     split->inner == 1 ? fold_across : fold_down, s);
        s->in = s->out;
        s->given = s->work;
        split->extent = s->blocks;
    } while (s->blocks > 1);
    return KEEL_OK;
}

keel_status fold_axes(keel_context *cx, fold_kind kind, keel_dtype work, void *out,
                      const keel_layout *in, uint32_t axes) {
    stage s = {cx->isa, by_kind[kind][work], in->dtype, work, in->data, .split = {in->count, 1, 1}};
    /* Each run of reduced axes is one extent. An axis of extent 1 does not end a run. */
    for (int axis = in->rank; axis-- > 0;) {
        bool reduced = (axes >> axis & 1) != 0;
        if (!reduced && in->shape[axis] > 1 && s.split.extent > 1) {
            if ((axes & ((UINT32_C(1) << axis) - 1)) == 0) {
                break;
            }
            TRY(fold_extent(cx, &s, NULL));
        }
        s.split.outer /= in->shape[axis];
        *(reduced ? &s.split.extent : &s.split.inner) *= in->shape[axis];
    }
    return fold_extent(cx, &s, out);
}

/* Ops that normalise rows: softmax, log_softmax and layer_norm. Each makes a few passes over a
 * block of rows while it is in the cache. */
#include "core/parallel.h"
#include "ops/elementwise.h"
#include "ops/fold.h"

enum { BLOCK_ELEMENTS = 2048, BLOCK_ROWS = 256 };

typedef struct block {
    keel_isa isa;
    keel_dtype dtype;
    void *out;
    const void *in;
    int64_t rows, length;
    double epsilon;
} block;

/* out = expression of each element `a` of `from`, and of its row's `b` and `c`. */
typedef void (*row_pass)(const block *self, const void *from, const void *bs, const void *cs);

#define ROW_PASS_FOR(isa, name, type, expression)                                                  \
    TARGET_##isa static void name##_##isa(const block *self, const void *from, const void *bs,     \
                                          const void *cs) {                                        \
        typedef type T;                                                                            \
        int64_t length = self->length;                                                             \
        for (int64_t row = 0; row < self->rows; row++) {                                           \
            const T *x = (const T *)from + row * length;                                           \
            T *out = (T *)self->out + row * length;                                                \
            __attribute__((unused)) T b = ((const T *)bs)[row], c = ((const T *)cs)[row];          \
            VECTOR_LOOP                                                                            \
            for (int64_t i = 0; i < length; i++) {                                                 \
                T a = x[i];                                                                        \
                out[i] = expression;                                                               \
            }                                                                                      \
        }                                                                                          \
    }

#define ROW_PASS(name, expression)                                                                 \
    FOR_EACH_ISA_WITH(ROW_PASS_FOR, name##_f32, float, expression)                                 \
    FOR_EACH_ISA_WITH(ROW_PASS_FOR, name##_f64, double, expression)                                \
    static void name(const block *self, const void *from, const void *bs, const void *cs) {        \
        static const row_pass passes[2][ISA_COUNT] = {BY_ISA(name##_f32), BY_ISA(name##_f64)};     \
        passes[self->dtype == KEEL_FLOAT64][self->isa](self, from, bs, cs);                        \
    }

/* Below this, exp is subnormal and many times slower. A masked row is full of such elements, so
 * they are computed at the limit and then flushed to zero. */
#define EXP_LIMIT (sizeof(T) == sizeof(float) ? (T) - 87 : (T) - 708)
#define EXP_FLUSHED (sizeof(T) == sizeof(float) ? (T)1.65e-38 : (T)3.31e-308)

ROW_PASS(shift_for_exp, a - b < EXP_LIMIT ? EXP_LIMIT : a - b)
ROW_PASS(to_shares, (a < EXP_FLUSHED ? 0 : a) * (1 / b))
ROW_PASS(shift_twice, a - b - c)
ROW_PASS(squared_deviation, (a - b) * (a - b))
ROW_PASS(standardised, (a - b) * c)

static void fold_block(const block *self, fold_kind kind, void *results, const void *from) {
    fold_rows(self->isa, kind, self->dtype, results, from, self->rows, self->length);
}

/* Leaves exp(x - maximum) in the output. */
static void exponentiate(const block *self, void *maxima, void *sums) {
    fold_block(self, FOLD_MAXIMUM, maxima, self->in);
    shift_for_exp(self, self->in, maxima, maxima);
    math_apply(self->isa, MATH_EXP, self->dtype, self->out, self->out,
               (size_t)(self->rows * self->length));
    fold_block(self, FOLD_SUM, sums, self->out);
}

static void softmax_block(const block *self, void *maxima, void *sums) {
    exponentiate(self, maxima, sums);
    to_shares(self, self->out, sums, sums);
}

static void log_softmax_block(const block *self, void *maxima, void *sums) {
    exponentiate(self, maxima, sums);
    math_apply(self->isa, MATH_LOG, self->dtype, sums, sums, (size_t)self->rows);
    shift_twice(self, self->in, maxima, sums);
}

/* Turns each row's sum into its mean or, for a sum of squares, into one over the deviation. */
static void finish_moment(const block *self, void *sums, bool of_squares) {
    bool single = self->dtype == KEEL_FLOAT32;
    for (int64_t row = 0; row < self->rows; row++) {
        double mean =
            (single ? ((float *)sums)[row] : ((double *)sums)[row]) / (double)self->length;
        double moment = of_squares ? 1 / sqrt(mean + self->epsilon) : mean;
        if (single) {
            ((float *)sums)[row] = (float)moment;
        } else {
            ((double *)sums)[row] = moment;
        }
    }
}

static void standardise_block(const block *self, void *means, void *scales) {
    fold_block(self, FOLD_SUM, means, self->in);
    finish_moment(self, means, false);
    squared_deviation(self, self->in, means, means);
    fold_block(self, FOLD_SUM, scales, self->out);
    finish_moment(self, scales, true);
    standardised(self, self->in, means, scales);
}

typedef struct row_job {
    block whole;
    void (*normalise)(const block *self, void *first_by_row, void *second_by_row);
} row_job;

static void run_blocks(const void *job, int64_t begin, int64_t end) {
    const row_job *j = job;
    block part = j->whole;
    int64_t step = min_i64(divide_up(BLOCK_ELEMENTS, part.length), BLOCK_ROWS);
    _Alignas(double) char by_row[2][BLOCK_ROWS * sizeof(double)];
    for (int64_t row = begin; row < end; row += step) {
        size_t offset = (size_t)(row * part.length) * keel_dtype_size(part.dtype);
        part.out = (char *)j->whole.out + offset;
        part.in = (const char *)j->whole.in + offset;
        part.rows = min_i64(step, end - row);
        j->normalise(&part, by_row[0], by_row[1]);
    }
}

static keel_status run_rows(keel_frame *f, void (*normalise)(const block *, void *, void *),
                            double epsilon) {
    int64_t length = layout_split(f->in[0], f->in[0]->rank - 1).extent;
    row_job job = {{f->cx->isa, f->work, f->out.data, f->in[0]->data, 0, length, epsilon},
                   normalise};
    parallel_for(f->cx, f->out.count / length, 8 * length, run_blocks, &job);
    return KEEL_OK;
}

/* The primitives work along the last axis. */
#define ROW_OP(name, more_flags, ...)                                                              \
    static DEFINE_OP(name, .flags = KEEL_WIDENS | KEEL_KEEPS_LOD | (more_flags),                   \
                     .dtypes = KEEL_FLOATS, .params = KEEL_PARAMS(__VA_ARGS__),                    \
                     .infer = infer_same, .kernel = name##_kernel, .grad = name##_grad)

static keel_tensor row_sums(const keel_gradient *g, keel_tensor x) {
    return OP(g, sum, x, -1, keel_none(), true);
}

static keel_status row_softmax_kernel(keel_frame *f) { return run_rows(f, softmax_block, 0); }

static keel_tensor row_softmax_grad(keel_gradient *g, size_t input) {
    (void)input;
    keel_tensor y = keel_saved_output(g);
    return OP(g, multiply, y,
              TEMP(g, subtract, g->grad, row_sums(g, TEMP(g, multiply, g->grad, y))));
}

ROW_OP(row_softmax, KEEL_SAVES_OUTPUT, X_PARAM(KEEL_PACKED));

static keel_status row_log_softmax_kernel(keel_frame *f) {
    return run_rows(f, log_softmax_block, 0);
}

GRADIENT(row_log_softmax,
         OP(g, subtract, g->grad,
            TEMP(g, multiply, TEMP(g, exp, keel_saved_output(g)), row_sums(g, g->grad))))
ROW_OP(row_log_softmax, KEEL_SAVES_OUTPUT, X_PARAM(KEEL_PACKED));

/* Runs a primitive along the call's axis, by swapping that with the last one. */
static keel_status along_axis(keel_frame *f, const keel_op *primitive) {
    keel_value x = is_none(f->args[2]) ? f->args[0] : CALL(f, astype, f->args[0], f->args[2]);
    int64_t last = f->in[0]->rank - 1;
    int64_t axis = f->args[1].integer;
    if (axis >= last) {
        return keel_return(f, keel_call(f->cx, primitive, &x, 1, NULL));
    }
    int64_t order[KEEL_MAX_RANK];
    for (int64_t i = 0; i <= last; i++) {
        order[i] = i == last ? axis : i;
    }
    order[axis] = last;
    keel_value swap = keel_ints(order, (size_t)last + 1);
    x = CALL(f, transpose, x, swap);
    return keel_return(
        f, OP(f, contiguous, OP(f, transpose, keel_call(f->cx, primitive, &x, 1, NULL), swap)));
}

#define SOFTMAX_PARAMS                                                                             \
    KEEL_PARAMS(X_PARAM(0), {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(-1)},                       \
                {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_FLOATS, KEEL_DEFAULT_NONE})

static keel_status softmax_compose(keel_frame *f) { return along_axis(f, &keel_op_row_softmax); }

DEFINE_OP_AND_IN_PLACE(softmax, .doc = "exp(x) over its sum along an axis.",
                       .places = KEEL_AT_FUNCTIONAL, .dtypes = KEEL_COMPUTABLE,
                       .params = SOFTMAX_PARAMS, .compose = softmax_compose);

static keel_status log_softmax_compose(keel_frame *f) {
    return along_axis(f, &keel_op_row_log_softmax);
}

DEFINE_OP(log_softmax, .doc = "The logarithm of softmax, without underflow.",
          .places = KEEL_AT_FUNCTIONAL, .dtypes = KEEL_COMPUTABLE, .params = SOFTMAX_PARAMS,
          .compose = log_softmax_compose);

static keel_status standardise_kernel(keel_frame *f) {
    return run_rows(f, standardise_block, f->args[1].real);
}

static keel_tensor row_means(const keel_gradient *g, keel_tensor x) {
    return OP(g, mean, x, -1, true);
}

static keel_tensor standardise_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, input);
    keel_tensor centred = OP(g, subtract, x, row_means(g, x));
    keel_tensor scale =
        OP(g, rsqrt, OP(g, add, row_means(g, TEMP(g, square, centred)), g->args[1]));
    keel_tensor y = OP(g, multiply, tensor_give_up(g->cx, centred), scale);
    keel_tensor lean = row_means(g, TEMP(g, multiply, g->grad, y));
    keel_tensor across_y =
        TEMP(g, subtract, g->grad, TEMP(g, multiply, tensor_give_up(g->cx, y), lean));
    return OP(g, multiply, TEMP(g, subtract, across_y, row_means(g, g->grad)), scale);
}

ROW_OP(standardise, 0, X_PARAM(KEEL_PACKED | KEEL_SAVED), {"epsilon", KEEL_PARAM_FLOAT});

enum { NORM_SHAPE = 1, NORM_WEIGHT, NORM_BIAS, NORM_EPSILON };

static keel_status check_normalized_shape(const keel_frame *f, int64_t *length) {
    const keel_layout *x = f->in[0];
    keel_value shape = f->args[NORM_SHAPE];
    if (shape.count == 0 || shape.count > (size_t)x->rank ||
        memcmp(shape.ints, x->shape + x->rank - shape.count, shape.count * sizeof(int64_t)) != 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "normalized_shape %s is not how shape %s ends",
                         INTS_TEXT(shape.ints, shape.count), SHAPE_TEXT(x));
    }
    *length = layout_split(x, x->rank - (int64_t)shape.count - 1).inner;
    for (size_t i = NORM_WEIGHT; i <= NORM_BIAS; i++) {
        if (f->in[i] != NULL && f->in[i]->count != *length) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "%s has shape %s, but needs %" PRId64 " elements",
                             f->op->params[i].name, SHAPE_TEXT(f->in[i]), *length);
        }
    }
    return KEEL_OK;
}

/* Halves are rounded only at the end, since the bias may cancel the rest. */
static keel_tensor flat_and_wide(const keel_frame *f, size_t param, int64_t axis) {
    return OP(f, flatten, OP(f, astype, f->args[param], keel_type(f->work)), axis);
}

static keel_status layer_norm_compose(keel_frame *f) {
    int64_t length = 0;
    TRY(check_normalized_shape(f, &length));
    keel_tensor y = OP(f, standardise, flat_and_wide(f, 0, -(int64_t)f->args[NORM_SHAPE].count),
                       f->args[NORM_EPSILON]);
    if (f->in[NORM_WEIGHT] != NULL) {
        y = OP(f, multiply_, y, flat_and_wide(f, NORM_WEIGHT, 0));
    }
    if (f->in[NORM_BIAS] != NULL) {
        y = OP(f, add_, y, flat_and_wide(f, NORM_BIAS, 0));
    }
    y = OP(f, astype, y, keel_type(f->dtype));
    return keel_return(f, OP(f, reshape, y, layout_shape(f->in[0])));
}

DEFINE_OP(layer_norm, .doc = "Gives the last axes mean 0 and variance 1, then scales and shifts.",
          .places = KEEL_AT_FUNCTIONAL, .flags = KEEL_SAME_DTYPE | KEEL_WIDENS,
          .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS(X_PARAM(0), {"normalized_shape", KEEL_PARAM_SHAPE},
                                {"weight", KEEL_PARAM_OPERAND, KEEL_DEFAULT_NONE},
                                {"bias", KEEL_PARAM_OPERAND, KEEL_DEFAULT_NONE},
                                {"epsilon", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1e-5)}),
          .compose = layer_norm_compose);

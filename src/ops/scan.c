/* Running sums. Floats are summed as doubles, and integers wrap. */
#include "ops/generate.h"
#include "ops/shape.h"

#include "core/parallel.h"
#include "core/vector.h"

enum { SCAN_COLUMNS = 2048 }; /* adjacent lanes that are summed together */

typedef struct scan {
    const void *in;
    void *out;
    axis_split split;
    bool backward;
} scan;

#define DEFINE_SCAN(isa, name, type, total_type)                                                   \
    TARGET_##isa static void name##_##isa(const void *job, int64_t begin, int64_t end) {           \
        const scan *self = job;                                                                    \
        const axis_split split = self->split;                                                      \
        const int64_t step = self->backward ? -split.inner : split.inner;                          \
        const int64_t blocks = divide_up(split.inner, SCAN_COLUMNS);                               \
        const type *in = self->in;                                                                 \
        type *out = self->out;                                                                     \
        for (int64_t item = begin; item < end; item++) {                                           \
            int64_t column = item % blocks * SCAN_COLUMNS;                                         \
            int64_t row = item / blocks * split.extent + (self->backward ? split.extent - 1 : 0);  \
            int64_t at = row * split.inner + column;                                               \
            int64_t columns = min_i64(SCAN_COLUMNS, split.inner - column);                         \
            if (columns == 1) {                                                                    \
                total_type total = 0;                                                              \
                for (int64_t i = 0; i < split.extent; i++, at += step) {                           \
                    out[at] = (type)(total += in[at]);                                             \
                }                                                                                  \
                continue;                                                                          \
            }                                                                                      \
            total_type totals[SCAN_COLUMNS];                                                       \
            memset(totals, 0, (size_t)columns * sizeof totals[0]);                                 \
            for (int64_t i = 0; i < split.extent; i++, at += step) {                               \
                for (int64_t k = 0; k < columns; k++) {                                            \
                    out[at + k] = (type)(totals[k] += in[at + k]);                                 \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

FOR_EACH_ISA_WITH(DEFINE_SCAN, scan_int32, uint32_t, uint32_t)
FOR_EACH_ISA_WITH(DEFINE_SCAN, scan_int64, uint64_t, uint64_t)
FOR_EACH_ISA_WITH(DEFINE_SCAN, scan_float32, float, double)
FOR_EACH_ISA_WITH(DEFINE_SCAN, scan_float64, double, double)

static keel_status scan_kernel(keel_frame *f) {
    static const parallel_function functions[][ISA_COUNT] = {[KEEL_INT32] = BY_ISA(scan_int32),
                                                             [KEEL_INT64] = BY_ISA(scan_int64),
                                                             [KEEL_FLOAT32] = BY_ISA(scan_float32),
                                                             [KEEL_FLOAT64] = BY_ISA(scan_float64)};
    scan job = {f->in[0]->data, f->out.data, layout_split(&f->out, f->args[1].integer),
                f->args[2].integer};
    int64_t items = job.split.outer * divide_up(job.split.inner, SCAN_COLUMNS);
    parallel_for(f->cx, items, 2 * (f->out.count / items), functions[f->work][f->cx->isa], &job);
    return KEEL_OK;
}

static keel_tensor scan_grad(keel_gradient *g, size_t input);

static DEFINE_OP(scan, .flags = KEEL_WIDENS | KEEL_KEEPS_LOD,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_OPERAND, KEEL_PACKED},
                                       {"axis", KEEL_PARAM_INT}, {"backward", KEEL_PARAM_BOOL}),
                 .infer = infer_same, .kernel = scan_kernel, .grad = scan_grad);

static keel_tensor scan_grad(keel_gradient *g, size_t input) {
    (void)input;
    return OP(g, scan, g->grad, g->args[1], !g->args[2].integer);
}

static keel_status cumsum(keel_frame *f) {
    keel_dtype dtype = keel_dtype_in(f->dtype, KEEL_FLOATS) ? f->dtype : KEEL_INT64;
    keel_tensor x = OP(f, astype, f->args[0], keel_type(dtype_or(f->args[2], dtype)));
    if (is_none(f->args[1])) {
        return keel_return(f, OP(f, scan, OP(f, flatten, x), 0, false));
    }
    return keel_return(f, OP(f, scan, x, f->args[1], false));
}

DEFINE_OP_AND_IN_PLACE(
    cumsum,
    .doc = "The running sums along an axis, or of all elements in a row. Integers give int64.",
    .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,
    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_NONE},
                          {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_NUMBERS, KEEL_DEFAULT_NONE}),
    .compose = cumsum);

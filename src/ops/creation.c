/* New tensors of constants and of evenly spaced numbers. */
#include "ops/generate.h"

#include <math.h>

#define CREATES (KEEL_AT_TOP | KEEL_AT_TENSOR)
#define DTYPE_PARAM(set) {"dtype", KEEL_PARAM_DTYPE, .dtypes = (set), KEEL_DEFAULT_NONE}

static keel_status return_filled(keel_frame *f, keel_value shape, keel_value number,
                                 keel_dtype dtype) {
    element value;
    TRY(element_set(f->cx, &value, dtype, number));
    tensor *out = tensor_new(f->cx, dtype, (int)shape.count, shape.ints);
    if (out != NULL) {
        loop_fill(f->cx, &out->layout, &value);
    }
    return keel_return(f, tensor_handle(f->cx, out));
}

static keel_status full(keel_frame *f) {
    keel_dtype fallback = f->args[1].kind == KEEL_KIND_BOOL ? KEEL_BOOL : KEEL_FLOAT32;
    return return_filled(f, f->args[0], f->args[1], dtype_or(f->args[2], fallback));
}

DEFINE_OP(full, .doc = "A tensor with one value everywhere; float32 unless that is a bool.",
          .places = CREATES,
          .params = KEEL_PARAMS({"shape", KEEL_PARAM_SHAPE}, {"fill_value", KEEL_PARAM_NUMBER},
                                DTYPE_PARAM(KEEL_COMPUTABLE)),
          .compose = full);

static keel_status full_like(keel_frame *f) {
    return return_filled(f, layout_shape(f->in[0]), f->args[1], dtype_or(f->args[2], f->dtype));
}

DEFINE_OP(full_like, .doc = "A tensor with the shape and dtype of x and one value everywhere.",
          .places = CREATES, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"fill_value", KEEL_PARAM_NUMBER},
                                DTYPE_PARAM(KEEL_COMPUTABLE)),
          .compose = full_like);

/* Defines ID and ID_like. */
#define DEFINE_CONSTANT(id, value, contents)                                                       \
    static keel_status id(keel_frame *f) {                                                         \
        return return_filled(f, f->args[0], keel_int(value), dtype_or(f->args[1], KEEL_FLOAT32));  \
    }                                                                                              \
    static keel_status id##_like(keel_frame *f) {                                                  \
        return return_filled(f, layout_shape(f->in[0]), keel_int(value),                           \
                             dtype_or(f->args[1], f->dtype));                                      \
    }                                                                                              \
    DEFINE_OP(id, .doc = "A tensor of " contents ".", .places = CREATES,                           \
              .params = KEEL_PARAMS({"shape", KEEL_PARAM_SHAPE, KEEL_SPREAD},                      \
                                    DTYPE_PARAM(KEEL_COMPUTABLE)),                                 \
              .compose = (id));                                                                    \
    DEFINE_OP(id##_like, .doc = "A tensor with the shape and dtype of x, of " contents ".",        \
              .places = CREATES, .dtypes = KEEL_COMPUTABLE,                                        \
              .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, DTYPE_PARAM(KEEL_COMPUTABLE)),       \
              .compose = id##_like)

DEFINE_CONSTANT(zeros, 0, "zeros");
DEFINE_CONSTANT(ones, 1, "ones");
DEFINE_CONSTANT(empty, 0, "zeros: Keel never shows memory that was not written");

static keel_status eye(keel_frame *f) {
    int64_t rows = f->args[0].integer;
    int64_t columns = is_none(f->args[1]) ? rows : f->args[1].integer;
    keel_dtype dtype = dtype_or(f->args[2], KEEL_FLOAT32);
    element one;
    keel_layout diagonal;
    TRY(element_set(f->cx, &one, dtype, keel_int(1)));
    TRY(return_filled(f, keel_ints((int64_t[]){rows, columns}, 2), keel_int(0), dtype));
    TRY(keel_describe(f->cx, f->result.tensor, &diagonal));
    if (diagonal.count > 0) {
        diagonal.rank = 1;
        diagonal.shape[0] = min_i64(rows, columns);
        diagonal.strides[0] = columns + 1;
        layout_refresh(&diagonal);
        loop_fill(f->cx, &diagonal, &one);
    }
    return KEEL_OK;
}

DEFINE_OP(eye, .doc = "A matrix with ones on its diagonal and zeros elsewhere.", .places = CREATES,
          .params = KEEL_PARAMS({"num_rows", KEEL_PARAM_INT},
                                {"num_columns", KEEL_PARAM_INT, KEEL_DEFAULT_NONE},
                                DTYPE_PARAM(KEEL_COMPUTABLE)),
          .compose = eye);

/* The constants are the start and the step. Products may wrap; the sums fit. */
static void step_integers(void *block, int64_t first, int64_t count, const void *constants) {
    const uint64_t *line = constants;
    uint64_t step = line[1];
    uint64_t value = line[0] + (uint64_t)first * step;
    for (int64_t i = 0; i < count; i++, value += step) {
        ((uint64_t *)block)[i] = value;
    }
}

typedef struct spacing {
    double start, step, stop;
    int64_t last; /* the position that is exactly `stop`, or -1 */
} spacing;

static void step_reals(void *block, int64_t first, int64_t count, const void *constants) {
    spacing self = *(const spacing *)constants;
    double *out = block;
    for (int i = 0; i < (int)count; i++) {
        out[i] = self.start + ((double)first + i) * self.step;
    }
    if (first + count - 1 == self.last) {
        out[count - 1] = self.stop;
    }
}

static keel_status arange_integers(keel_frame *f, const keel_value bounds[3], keel_dtype dtype) {
    int64_t start = 0;
    int64_t end = 0;
    int64_t step = 0;
    TRY(element_set(f->cx, &start, KEEL_INT64, bounds[0]));
    TRY(element_set(f->cx, &end, KEEL_INT64, bounds[1]));
    TRY(element_set(f->cx, &step, KEEL_INT64, bounds[2]));
    if (step == 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "the step is 0 as %s", keel_dtype_name(dtype));
    }
    uint64_t line[] = {(uint64_t)start, (uint64_t)step};
    int64_t count = 0;
    if (step > 0 ? start < end : start > end) {
        uint64_t steps = step > 0 ? ((uint64_t)end - line[0] - 1) / line[1]
                                  : (line[0] - (uint64_t)end - 1) / -line[1];
        element fits;
        TRY(element_set(f->cx, &fits, dtype, keel_int(start)));
        TRY(element_set(f->cx, &fits, dtype, keel_int((int64_t)(line[0] + steps * line[1]))));
        if (!checked_add(steps, 1, &count)) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "too many steps from %" PRId64 " to %" PRId64,
                             start, end);
        }
    }
    generator source = {step_integers, line, KEEL_INT64, 1};
    return keel_return(f, generate(f->cx, &source, keel_ints(&count, 1), dtype));
}

static keel_status arange_reals(keel_frame *f, const keel_value bounds[3], keel_dtype dtype) {
    double start = value_real(bounds[0]);
    double end = value_real(bounds[1]);
    double step = value_real(bounds[2]);
    /* Paddle counts in the dtype, so that arange(1, 1.3, 0.1) stops short of 1.3. */
    double steps =
        dtype == KEEL_FLOAT32 ? ((float)end - (float)start) / (float)step : (end - start) / step;
    if (!isfinite(steps) || steps >= 0x1p63) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "cannot count from %g to %g in steps of %g",
                         start, end, step);
    }
    int64_t count = steps > 0 ? (int64_t)ceil(steps) : 0;
    generator source = {step_reals, &(spacing){start, step, .last = -1}, KEEL_FLOAT64, 1};
    return keel_return(f, generate(f->cx, &source, keel_ints(&count, 1), dtype));
}

static keel_status arange(keel_frame *f) {
    keel_value bounds[] = {f->args[0], f->args[1], f->args[2]};
    if (is_none(bounds[1])) {
        bounds[1] = bounds[0];
        bounds[0] = keel_int(0);
    }
    bool real = bounds[0].kind == KEEL_KIND_FLOAT || bounds[1].kind == KEEL_KIND_FLOAT ||
                bounds[2].kind == KEEL_KIND_FLOAT;
    keel_dtype dtype = dtype_or(f->args[3], real ? KEEL_FLOAT32 : KEEL_INT64);
    return keel_dtype_in(dtype, KEEL_FLOATS) ? arange_reals(f, bounds, dtype)
                                             : arange_integers(f, bounds, dtype);
}

DEFINE_OP(arange, .doc = "The numbers from start up to, but without, end, a step apart.",
          .places = CREATES,
          .params = KEEL_PARAMS({"start", KEEL_PARAM_NUMBER, KEEL_DEFAULT_INT(0)},
                                {"end", KEEL_PARAM_NUMBER, KEEL_DEFAULT_NONE},
                                {"step", KEEL_PARAM_NUMBER, KEEL_DEFAULT_INT(1)},
                                DTYPE_PARAM(KEEL_NUMBERS)),
          .compose = arange);

static keel_status linspace(keel_frame *f) {
    int64_t count = f->args[2].integer;
    keel_dtype dtype = dtype_or(f->args[3], KEEL_FLOAT32);
    double ends[2];
    for (int i = 0; i < 2; i++) {
        element end;
        TRY(element_set(f->cx, &end, dtype, f->args[i]));
        ends[i] = value_real(element_get(&end, dtype));
    }
    if (isfinite(ends[0]) && isfinite(ends[1]) && isinf(ends[1] - ends[0])) {
        /* The span overflows, but half of it does not. */
        keel_tensor halves = OP(f, linspace, ends[0] / 2, ends[1] / 2, count, keel_type(dtype));
        return keel_return(f, OP(f, multiply, halves, 2));
    }
    spacing points = {.start = ends[0], .last = -1};
    if (count > 1) {
        points = (spacing){ends[0], (ends[1] - ends[0]) / (double)(count - 1), ends[1], count - 1};
    }
    generator source = {step_reals, &points, KEEL_FLOAT64, 1};
    return keel_return(f, generate(f->cx, &source, keel_ints(&count, 1), dtype));
}

DEFINE_OP(linspace, .doc = "num evenly spaced numbers from start to stop, both included.",
          .places = CREATES,
          .params = KEEL_PARAMS({"start", KEEL_PARAM_NUMBER}, {"stop", KEEL_PARAM_NUMBER},
                                {"num", KEEL_PARAM_INT}, DTYPE_PARAM(KEEL_NUMBERS)),
          .compose = linspace);

/* Reductions. The axis parameter comes second in each; None or an empty list means all axes. */
#include "ops/fold.h"
#include "ops/generate.h"
#include "ops/shape.h"

#include <math.h>

#define AXIS_PARAM {"axis", KEEL_PARAM_AXES, KEEL_DEFAULT_NONE}
#define KEEPDIM_PARAM {"keepdim", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}
#define DTYPE_PARAM {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_NUMBERS, KEEL_DEFAULT_NONE}
#define REDUCTION_PARAMS(flags) KEEL_PARAMS(X_PARAM(flags), AXIS_PARAM, KEEPDIM_PARAM)

static uint32_t axis_bits(keel_value axes) {
    uint32_t bits = axes.count == 0 ? UINT32_MAX : 0;
    for (size_t i = 0; i < axes.count; i++) {
        bits |= UINT32_C(1) << axes.ints[i];
    }
    return bits;
}

/* How many elements go into each result. */
static int64_t reduced_count(keel_value shape, keel_value axes) {
    uint32_t bits = axis_bits(axes);
    int64_t count = 1;
    for (size_t axis = 0; axis < shape.count; axis++) {
        count *= (bits >> axis & 1) != 0 ? shape.ints[axis] : 1;
    }
    return count;
}

static keel_status infer_reduced(keel_frame *f, keel_value keepdim) {
    uint32_t bits = axis_bits(f->args[1]);
    for (int axis = 0; axis < f->in[0]->rank; axis++) {
        bool reduced = (bits >> axis & 1) != 0;
        if (!reduced || keepdim.integer) {
            f->out.shape[f->out.rank++] = reduced ? 1 : f->in[0]->shape[axis];
        }
    }
    return KEEL_OK;
}

static keel_status infer_reduction(keel_frame *f) { return infer_reduced(f, f->args[2]); }

/* Folds into `*result`, which has the output's shape in `work`: the output itself, if it can. */
static keel_status fold_into(keel_frame *f, fold_kind kind, keel_dtype work, keel_layout *result) {
    *result = f->out;
    if (work != f->out.dtype) {
        result->dtype = work;
        result->data = keel_scratch(f->cx, (size_t)f->out.count, keel_dtype_size(work));
        if (result->data == NULL) {
            return KEEL_ERROR_MEMORY;
        }
    }
    return fold_axes(f->cx, kind, work, result->data, f->in[0], axis_bits(f->args[1]));
}

static keel_status store(keel_frame *f, const keel_layout *result) {
    if (result->data != f->out.data) {
        loop_copy(f->cx, &f->out, result);
    }
    return KEEL_OK;
}

static keel_status reduce(keel_frame *f, fold_kind kind) {
    keel_dtype work = f->out.dtype == KEEL_BOOL ? KEEL_BOOL : cast_work_dtype(f->out.dtype);
    keel_layout result;
    TRY(fold_into(f, kind, work, &result));
    return store(f, &result);
}

static keel_status sum_kernel(keel_frame *f) { return reduce(f, FOLD_SUM); }
static keel_status prod_kernel(keel_frame *f) { return reduce(f, FOLD_PRODUCT); }
static keel_status max_kernel(keel_frame *f) { return reduce(f, FOLD_MAXIMUM); }
static keel_status min_kernel(keel_frame *f) { return reduce(f, FOLD_MINIMUM); }

/* A tensor of the result's shape, with the reduced axes back as ones. */
static keel_tensor with_all_axes(const keel_gradient *g, keel_tensor reduced) {
    keel_value shape = keel_input_shape(g, 0);
    uint32_t bits = axis_bits(g->args[1]);
    int64_t kept[KEEL_MAX_RANK];
    for (size_t axis = 0; axis < shape.count; axis++) {
        kept[axis] = (bits >> axis & 1) != 0 ? 1 : shape.ints[axis];
    }
    return g->args[1].count == 0 ? reduced : OP(g, reshape, reduced, keel_ints(kept, shape.count));
}

static keel_tensor spread(const keel_gradient *g, keel_tensor reduced) {
    return OP(g, stretch, with_all_axes(g, reduced), keel_input_shape(g, 0));
}

static keel_tensor sum_grad(keel_gradient *g, size_t input) {
    (void)input;
    return spread(g, g->grad);
}

static keel_status sum_infer(keel_frame *f) {
    if (!is_none(f->args[2])) {
        f->out.dtype = f->args[2].dtype;
    } else if (f->dtype == KEEL_BOOL || f->dtype == KEEL_INT32) {
        f->out.dtype = KEEL_INT64;
    }
    return infer_reduced(f, f->args[3]);
}

DEFINE_OP(sum, .doc = "The sum over some axes; bool and int32 give int64.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE, .empty = KEEL_EMPTY_ZERO,
          .params = KEEL_PARAMS(X_PARAM(0), AXIS_PARAM, DTYPE_PARAM, KEEPDIM_PARAM),
          .infer = sum_infer, .kernel = sum_kernel, .grad = sum_grad);

static keel_status mean_kernel(keel_frame *f) {
    bool floats = keel_dtype_in(f->dtype, KEEL_FLOATS);
    keel_layout sums;
    TRY(fold_into(f, FOLD_SUM, floats ? cast_work_dtype(f->dtype) : KEEL_INT64, &sums));
    int64_t count = f->in[0]->count / sums.count;
    for (int64_t i = 0; i < sums.count; i++) {
        if (sums.dtype == KEEL_FLOAT32) {
            ((float *)sums.data)[i] /= (float)count;
        } else if (sums.dtype == KEEL_FLOAT64) {
            ((double *)sums.data)[i] /= (double)count;
        } else {
            ((int64_t *)sums.data)[i] /= count;
        }
    }
    return store(f, &sums);
}

static keel_tensor mean_grad(keel_gradient *g, size_t input) {
    return spread(g, OP(g, divide, g->grad, reduced_count(keel_input_shape(g, input), g->args[1])));
}

DEFINE_OP(mean, .doc = "The mean over some axes; of integers, without its fraction.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_NUMBERS, .empty = KEEL_EMPTY_NAN,
          .params = REDUCTION_PARAMS(0), .infer = infer_reduction, .kernel = mean_kernel,
          .grad = mean_grad);

static keel_status prod_infer(keel_frame *f) {
    f->out.dtype = dtype_or(f->args[3], f->dtype == KEEL_BOOL ? KEEL_INT64 : f->dtype);
    return infer_reduction(f);
}

/* The product of the others, without dividing by a zero. Where just one other is zero, the factor
 * is that element itself, so that the second derivative is right too. */
static keel_tensor prod_grad(keel_gradient *g, size_t input) {
    keel_value axes = g->args[1];
    keel_tensor x = keel_saved(g, input);
    keel_tensor is_zero = OP(g, equal, x, 0);
    keel_value any_zero = CALL(g, tolist, OP(g, any, is_zero));
    if (keel_check(any_zero) != KEEL_OK) {
        return any_zero.tensor;
    }
    keel_tensor nonzero = any_zero.integer ? OP(g, where, is_zero, 1, x) : x;
    keel_tensor scaled =
        OP(g, multiply, with_all_axes(g, g->grad), OP(g, prod, nonzero, axes, true));
    keel_tensor gradient = OP(g, divide, scaled, nonzero);
    if (!any_zero.integer) {
        return gradient;
    }
    keel_tensor marks = OP(g, cast, is_zero, keel_type(KEEL_INT64));
    keel_tensor zeros = OP(g, where, is_zero, x, 0);
    keel_tensor other_count = OP(g, subtract, OP(g, sum, marks, axes, keel_none(), true), marks);
    keel_tensor other_zero = OP(g, subtract, OP(g, sum, zeros, axes, keel_none(), true), zeros);
    keel_tensor factor = OP(g, where, OP(g, equal, other_count, 1), other_zero, 0);
    keel_tensor alone = OP(g, equal, other_count, 0);
    /* Another zero outweighs a product of the rest that has overflowed. */
    gradient = OP(g, where, OP(g, greater_than, OP(g, isinf, gradient), alone), 0, gradient);
    return OP(g, multiply, gradient, OP(g, where, alone, 1, factor));
}

DEFINE_OP(prod, .doc = "The product over some axes; bool gives int64.", .places = KEEL_EVERYWHERE,
          .dtypes = KEEL_COMPUTABLE, .empty = KEEL_EMPTY_ONE,
          .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED), AXIS_PARAM, KEEPDIM_PARAM, DTYPE_PARAM),
          .infer = prod_infer, .kernel = prod_kernel, .grad = prod_grad);

/* The elements that tie share the gradient equally. */
static keel_tensor extreme_grad(keel_gradient *g, size_t input) {
    keel_tensor x = keel_saved(g, input);
    keel_tensor chosen = OP(
        g, logical_or, TEMP(g, equal, x, with_all_axes(g, keel_saved_output(g))), OP(g, isnan, x));
    keel_tensor ties = OP(g, sum, chosen, g->args[1], CALL(g, tensor_dtype, g->grad), true);
    return OP(g, where, chosen, OP(g, divide, with_all_axes(g, g->grad), ties), 0);
}

#define EXTREME(name)                                                                              \
    .places = KEEL_EVERYWHERE, .flags = KEEL_SAVES_OUTPUT, .dtypes = KEEL_COMPUTABLE,              \
    .params = REDUCTION_PARAMS(KEEL_SAVED), .infer = infer_reduction, .kernel = name##_kernel,     \
    .grad = extreme_grad

DEFINE_OP(max, .doc = "The maximum over some axes; NaN wins.", EXTREME(max));
DEFINE_OP(min, .doc = "The minimum over some axes; NaN wins.", EXTREME(min));

static keel_status infer_quantifier(keel_frame *f) {
    f->out.dtype = KEEL_BOOL;
    return infer_reduction(f);
}

DEFINE_OP(all, .doc = "Whether every element along some axes is nonzero.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE, .empty = KEEL_EMPTY_ONE,
          .params = REDUCTION_PARAMS(0), .infer = infer_quantifier, .kernel = min_kernel);

DEFINE_OP(any, .doc = "Whether some element along some axes is nonzero.", .places = KEEL_EVERYWHERE,
          .dtypes = KEEL_COMPUTABLE, .empty = KEEL_EMPTY_ZERO, .params = REDUCTION_PARAMS(0),
          .infer = infer_quantifier, .kernel = max_kernel);

static keel_tensor widened(const keel_frame *f) {
    return OP(f, contiguous, OP(f, astype, f->args[0], keel_type(f->work)));
}

/* Shifting by the maximum keeps exp in range. An infinite one is left out, as it would give NaN. */
static keel_status logsumexp_compose(keel_frame *f) {
    keel_value axes = f->args[1];
    keel_tensor x = widened(f);
    keel_tensor shift = f->in[0]->count > 0 ? OP(f, max, OP(f, detach, x), axes, true)
                                            : OP(f, sum, OP(f, detach, x), axes, keel_none(), true);
    shift = OP(f, where, OP(f, isinf, shift), 0, shift);
    keel_tensor total =
        OP(f, sum, OP(f, exp, TEMP(f, subtract, x, shift)), axes, keel_none(), f->args[2]);
    keel_tensor result =
        OP(f, add, OP(f, log, total), OP(f, sum, shift, axes, keel_none(), f->args[2]));
    return keel_return(f, OP(f, astype, result, keel_type(f->dtype)));
}

DEFINE_OP(logsumexp, .doc = "log(sum(exp(x))) over some axes, without overflow.",
          .places = KEEL_EVERYWHERE, .flags = KEEL_WIDENS | KEEL_INTS_TO_FLOAT,
          .dtypes = KEEL_FLOATS, .params = REDUCTION_PARAMS(0), .compose = logsumexp_compose);

static keel_tensor variance(const keel_frame *f) {
    keel_value axes = f->args[1];
    bool unbiased = is_none(f->args[2]) || f->args[2].integer;
    int64_t freedom = max_i64(reduced_count(layout_shape(f->in[0]), axes) - unbiased, 0);
    keel_tensor x = widened(f);
    keel_tensor squares = OP(f, square, TEMP(f, subtract, x, OP(f, mean, x, axes, true)));
    return OP(f, divide, OP(f, sum, squares, axes, keel_none(), f->args[3]), freedom);
}

static keel_status var_compose(keel_frame *f) {
    return keel_return(f, OP(f, astype, variance(f), keel_type(f->dtype)));
}

/* The root's slope is infinite at zero, so the gradient is cut off there. */
static keel_status std_compose(keel_frame *f) {
    keel_tensor squared = variance(f);
    keel_tensor deviation = OP(f, sqrt, OP(f, where, OP(f, equal, squared, 0), 0, squared));
    return keel_return(f, OP(f, astype, deviation, keel_type(f->dtype)));
}

#define SPREAD_OF(name)                                                                            \
    .places = KEEL_EVERYWHERE, .flags = KEEL_WIDENS, .dtypes = KEEL_FLOATS,                        \
    .params = KEEL_PARAMS(X_PARAM(0), AXIS_PARAM,                                                  \
                          {"unbiased", KEEL_PARAM_BOOL, KEEL_OR_NONE, KEEL_DEFAULT_BOOL(true)},    \
                          KEEPDIM_PARAM),                                                          \
    .compose = name##_compose

DEFINE_OP(var, .doc = "The variance over some axes.", SPREAD_OF(var));
DEFINE_OP(std, .doc = "The standard deviation over some axes.", SPREAD_OF(std));

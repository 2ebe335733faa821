/* Convolution and pooling. Both stack the strided views that each position of the window sees, and
 * go on with ordinary ops, which also gives them their gradients. */
#include "ops/shape.h"

#include <limits.h>

/* How the window moves along the height or the width. */
typedef struct sweep {
    int64_t extent; /* of the input */
    int64_t size, stride, dilation;
    int64_t before, after; /* padding */
    int64_t overhang;      /* of a last, partial window, beyond the padding */
    int64_t count;         /* of windows */
} sweep;

/* One number for both axes, or two. Keeping them below 2^31 keeps every product here in range. */
static keel_status read_pair(const keel_frame *f, size_t param, int64_t *first, int64_t *second) {
    keel_value pair = f->args[param];
    bool valid = pair.count == 1 || pair.count == 2;
    for (size_t i = 0; valid && i < pair.count; i++) {
        valid = pair.ints[i] >= 1 && pair.ints[i] <= INT_MAX;
    }
    if (!valid) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "%s must be one or two numbers from 1 to %d, not %s",
                         f->op->params[param].name, INT_MAX, INTS_TEXT(pair.ints, pair.count));
    }
    *first = pair.ints[0];
    *second = pair.ints[pair.count - 1];
    return KEEL_OK;
}

static keel_status read_padding(const keel_frame *f, keel_value padding, size_t axis, sweep *s) {
    int64_t reach = (s->size - 1) * s->dilation + 1;
    if (keel_is(padding, "SAME") || keel_is(padding, "same")) {
        int64_t total =
            max_i64((divide_up(s->extent, s->stride) - 1) * s->stride + reach - s->extent, 0);
        s->before = total / 2;
        s->after = total - s->before;
    } else if (padding.kind == KEEL_KIND_INTS) {
        size_t count = padding.count;
        bool valid = count == 1 || count == 2 || count == 4;
        if (valid) {
            s->before = padding.ints[axis * (count / 2)];
            s->after = padding.ints[axis * (count / 2) + count / 4];
        }
        if (!valid || min_i64(s->before, s->after) < 0 || max_i64(s->before, s->after) > INT_MAX) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "padding must be one, two or four numbers from 0 to %d, not %s",
                             INT_MAX, INTS_TEXT(padding.ints, count));
        }
    }
    return KEEL_OK;
}

/* Completes two sweeps whose size, stride and dilation are set. */
static keel_status plan_sweeps(const keel_frame *f, keel_value padding, bool ceil_mode,
                               sweep sweeps[2]) {
    const keel_layout *x = f->in[0];
    if (x->rank != 4 || min_i64(x->shape[2], x->shape[3]) < 1 ||
        max_i64(x->shape[2], x->shape[3]) > INT_MAX) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "x must be [N, C, H, W] with H and W from 1 to %d, not %s", INT_MAX,
                         SHAPE_TEXT(x));
    }
    for (size_t axis = 0; axis < 2; axis++) {
        sweep *s = &sweeps[axis];
        s->extent = x->shape[2 + axis];
        TRY(read_padding(f, padding, axis, s));
        int64_t room = s->before + s->extent + s->after - ((s->size - 1) * s->dilation + 1);
        if (room < 0) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "a window of %" PRId64 " by %" PRId64 " does not fit shape %s",
                             sweeps[0].size, sweeps[1].size, SHAPE_TEXT(x));
        }
        s->count = room / s->stride + 1;
        /* A partial window counts only if it starts inside the input. */
        if (ceil_mode && room % s->stride != 0 && s->count * s->stride < s->before + s->extent) {
            s->overhang = s->count++ * s->stride - room;
        }
    }
    return KEEL_OK;
}

static keel_tensor add_margins(const keel_frame *f, keel_tensor x, const sweep s[2],
                               const char *mode) {
    int64_t margins[] = {s[1].before, s[1].after + s[1].overhang, s[0].before,
                         s[0].after + s[0].overhang};
    bool any = (margins[0] | margins[1] | margins[2] | margins[3]) != 0;
    return any ? OP(f, pad, x, keel_ints(margins, 4), mode) : x;
}

/* From a padded [N, C, H, W] to [N, C, positions in a window, rows of windows, columns]. */
static keel_tensor patches(const keel_frame *f, keel_tensor padded, const sweep s[2]) {
    size_t count = (size_t)(s[0].size * s[1].size);
    const tensor *x = tensor_of(f->cx, padded);
    if (x != NULL && x->layout.count == 0) {
        return OP(f, reshape, padded,
                  KEEL_LIST(x->layout.shape[0], x->layout.shape[1], count, s[0].count, s[1].count));
    }
    keel_value *taps = x != NULL ? keel_scratch(f->cx, count, sizeof *taps) : NULL;
    if (taps == NULL) {
        return tensor_handle(f->cx, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        range ranges[] = {{(int64_t)i / s[1].size * s[0].dilation, s[0].count, s[0].stride},
                          {(int64_t)i % s[1].size * s[1].dilation, s[1].count, s[1].stride}};
        taps[i] = keel_tensor_value(window(f->cx, padded, 2, ranges, 2));
        if (keel_check(taps[i]) != KEEL_OK) {
            return taps[i].tensor;
        }
    }
    return OP(f, stack, keel_items(KEEL_KIND_LIST, taps, count), 2);
}

#define PADDING_PARAM                                                                              \
    {"padding", KEEL_PARAM_INTS, .choices = "SAME|VALID|same|valid", KEEL_DEFAULT_INT(0)}
#define FORMAT_PARAM {"data_format", KEEL_PARAM_FIXED, KEEL_DEFAULT_STRING("NCHW")}

enum { CONV_WEIGHT = 1, CONV_BIAS, CONV_STRIDE, CONV_PADDING, CONV_DILATION, CONV_GROUPS };

static keel_status check_filters(const keel_frame *f) {
    const keel_layout *x = f->in[0];
    const keel_layout *weight = f->in[CONV_WEIGHT];
    const keel_layout *bias = f->in[CONV_BIAS];
    int64_t groups = f->args[CONV_GROUPS].integer;
    if (x->rank != 4 || weight->rank != 4 || groups < 1 || x->shape[1] % groups != 0 ||
        x->shape[1] / groups != weight->shape[1] || weight->shape[0] % groups != 0 ||
        min_i64(weight->shape[2], weight->shape[3]) < 1 ||
        max_i64(weight->shape[2], weight->shape[3]) > INT_MAX) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "x %s and weight %s are not [N, C, H, W] and [M, C / groups, h, w] for "
                         "%" PRId64 " groups",
                         SHAPE_TEXT(x), SHAPE_TEXT(weight), groups);
    }
    if (bias != NULL && (bias->rank != 1 || bias->shape[0] != weight->shape[0])) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "bias %s does not match weight %s",
                         SHAPE_TEXT(bias), SHAPE_TEXT(weight));
    }
    return KEEL_OK;
}

static keel_tensor convolve(const keel_frame *f, keel_tensor images, int64_t batch,
                            const sweep s[2]) {
    const int64_t *filters = f->in[CONV_WEIGHT]->shape;
    int64_t groups = f->args[CONV_GROUPS].integer;
    int64_t depth = filters[1] * filters[2] * filters[3];
    keel_tensor columns = patches(f, add_margins(f, images, s, "constant"), s);
    if (keel_check(columns) != KEEL_OK) {
        return columns; /* whose size may not even fit the products below */
    }
    keel_tensor y =
        OP(f, matmul,
           OP(f, reshape, f->args[CONV_WEIGHT], KEEL_LIST(groups, filters[0] / groups, depth)),
           OP(f, reshape, columns, KEEL_LIST(batch, groups, depth, s[0].count * s[1].count)));
    return OP(f, reshape, y, KEEL_LIST(batch, filters[0], s[0].count, s[1].count));
}

static bool needs_gradient(const keel_frame *f, size_t param) {
    return f->cx->recording && !tensor_argument(f, param)->stop_gradient;
}

/* The patches are many times the input. Unless a gradient needs them all, they are made for as few
 * images at a time as fill the cache. */
static keel_tensor convolve_in_parts(const keel_frame *f, const sweep s[2]) {
    const keel_layout *x = f->in[0];
    int64_t batch = x->shape[0];
    int64_t fitting = x->count > 0 ? f->cx->thread_grain / (x->count / batch) : 0;
    int64_t step = max_i64(fitting / (s[0].size * s[1].size), 1);
    if (x->count == 0 || step >= batch || needs_gradient(f, 0) || needs_gradient(f, CONV_WEIGHT)) {
        return convolve(f, f->args[0].tensor, batch, s);
    }
    keel_tensor y =
        OP(f, empty, KEEL_LIST(batch, f->in[CONV_WEIGHT]->shape[0], s[0].count, s[1].count),
           keel_type(f->dtype));
    for (int64_t first = 0; first < batch && keel_check(y) == KEEL_OK; first += step) {
        int64_t count = min_i64(step, batch - first);
        keel_scope scope = keel_scope_open(f->cx);
        keel_tensor part = convolve(f, narrow(f->cx, f->args[0].tensor, 0, first, count), count, s);
        part = keel_copy_(f->cx, narrow(f->cx, y, 0, first, count), part);
        part = keel_scope_return(f->cx, scope, part).tensor;
        y = keel_check(part) == KEEL_OK ? y : part;
    }
    return y;
}

static keel_status conv2d_compose(keel_frame *f) {
    TRY(check_filters(f));
    const int64_t *filters = f->in[CONV_WEIGHT]->shape;
    sweep s[2] = {{.size = filters[2]}, {.size = filters[3]}};
    TRY(read_pair(f, CONV_STRIDE, &s[0].stride, &s[1].stride));
    TRY(read_pair(f, CONV_DILATION, &s[0].dilation, &s[1].dilation));
    TRY(plan_sweeps(f, f->args[CONV_PADDING], false, s));
    keel_tensor y = convolve_in_parts(f, s);
    if (f->in[CONV_BIAS] != NULL) {
        y = OP(f, add, y, OP(f, unsqueeze, f->args[CONV_BIAS], KEEL_LIST(1, 2)));
    }
    return keel_return(f, y);
}

DEFINE_OP(conv2d, .doc = "Slides filters over a batch of images, without flipping them.",
          .places = KEEL_AT_FUNCTIONAL, .flags = KEEL_SAME_DTYPE | KEEL_INEXACT,
          .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS(X_PARAM(0), {"weight", KEEL_PARAM_OPERAND},
                                {"bias", KEEL_PARAM_OPERAND, KEEL_DEFAULT_NONE},
                                {"stride", KEEL_PARAM_INTS, KEEL_DEFAULT_INT(1)}, PADDING_PARAM,
                                {"dilation", KEEL_PARAM_INTS, KEEL_DEFAULT_INT(1)},
                                {"groups", KEEL_PARAM_INT, KEEL_DEFAULT_INT(1)}, FORMAT_PARAM),
          .compose = conv2d_compose);

enum { POOL_SIZE = 1, POOL_STRIDE, POOL_PADDING };

#define POOL_PARAMS                                                                                \
    X_PARAM(0), {"kernel_size", KEEL_PARAM_INTS}, {"stride", KEEL_PARAM_INTS, KEEL_DEFAULT_NONE},  \
        PADDING_PARAM
#define CEIL_MODE_PARAM {"ceil_mode", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}

/* Every window of a pool holds at least one element of the input. */
static keel_status plan_pool(const keel_frame *f, bool ceil_mode, sweep s[2]) {
    s[0] = s[1] = (sweep){.dilation = 1};
    TRY(read_pair(f, POOL_SIZE, &s[0].size, &s[1].size));
    TRY(read_pair(f, is_none(f->args[POOL_STRIDE]) ? POOL_SIZE : POOL_STRIDE, &s[0].stride,
                  &s[1].stride));
    TRY(plan_sweeps(f, f->args[POOL_PADDING], ceil_mode, s));
    for (size_t axis = 0; axis < 2; axis++) {
        if (max_i64(s[axis].before, s[axis].after) >= s[axis].size) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "padding %" PRId64 " leaves a window of %" PRId64 " with no input",
                             max_i64(s[axis].before, s[axis].after), s[axis].size);
        }
    }
    return KEEL_OK;
}

/* A pool goes along the width and then along the height, so that its cost grows with the window's
 * side and not with its area. This gives the patches of one of those passes. */
static keel_tensor pass_patches(const keel_frame *f, keel_tensor x, const sweep s[2], size_t axis,
                                const char *mode) {
    sweep pass[] = {s[0], s[1]};
    pass[1 - axis] = (sweep){.size = 1, .stride = 1, .count = axis == 1 ? s[0].extent : s[1].count};
    return patches(f, add_margins(f, x, pass, mode), pass);
}

static keel_tensor pick(const keel_frame *f, keel_tensor candidates, keel_tensor which) {
    return OP(f, squeeze, OP(f, take_along_axis, candidates, which, 2), 2);
}

/* Repeating the edge changes no maximum, and leaves no position that is not an element. */
static keel_status max_pool2d_compose(keel_frame *f) {
    sweep s[2];
    TRY(plan_pool(f, f->args[5].integer, s));
    bool return_mask = f->args[4].integer;
    keel_value constant = CALL(f, stop_gradient, f->args[0]);
    TRY(keel_check(constant));
    keel_tensor y = f->args[0].tensor;
    keel_tensor mask = {0};
    if (return_mask) {
        int64_t side[] = {s[0].extent, s[1].extent};
        mask = f->in[0]->count > 0
                   ? OP(f, reshape, OP(f, arange, 0, side[0] * side[1], 1, keel_type(KEEL_INT32)),
                        keel_ints(side, 2))
                   : OP(f, zeros, 1, keel_type(KEEL_INT32));
        mask = OP(f, stretch, mask, layout_shape(f->in[0]));
    }
    for (size_t axis = 2; axis-- > 0;) {
        keel_tensor candidates = pass_patches(f, y, s, axis, "replicate");
        if (!return_mask && (constant.integer || !f->cx->recording)) {
            y = OP(f, max, candidates, 2);
            continue;
        }
        /* Unlike max, this gives all of the gradient to the first of a tie. */
        keel_tensor first = OP(f, argmax, candidates, 2, true);
        y = pick(f, candidates, first);
        mask = return_mask ? pick(f, pass_patches(f, mask, s, axis, "replicate"), first) : mask;
    }
    if (return_mask && !constant.integer) {
        /* In Paddle the mask has the stop_gradient of the maxima. */
        mask = keel_copy_(f->cx, OP(f, cast, y, keel_type(KEEL_INT32)), mask);
    }
    return keel_return(f, return_mask ? keel_retain(f->cx, KEEL_TUPLE(y, mask))
                                      : keel_tensor_value(y));
}

DEFINE_OP(max_pool2d, .doc = "The maximum of each window; with return_mask, also where it was.",
          .places = KEEL_AT_FUNCTIONAL, .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS(POOL_PARAMS,
                                {"return_mask", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                CEIL_MODE_PARAM, FORMAT_PARAM),
          .compose = max_pool2d_compose);

static keel_tensor window_sums(const keel_frame *f, keel_tensor x, const sweep s[2]) {
    for (size_t axis = 2; axis-- > 0;) {
        x = OP(f, sum, pass_patches(f, x, s, axis, "constant"), 2, keel_type(f->work));
    }
    return x;
}

/* How many elements each window averages: with or without the padding, never with the overhang. */
static keel_tensor window_sizes(const keel_frame *f, const sweep s[2], bool exclusive) {
    sweep counted[] = {s[0], s[1]};
    for (size_t axis = 0; !exclusive && axis < 2; axis++) {
        counted[axis].extent += s[axis].before + s[axis].after;
        counted[axis].before = counted[axis].after = 0;
    }
    return window_sums(
        f, OP(f, ones, KEEL_LIST(1, 1, counted[0].extent, counted[1].extent), keel_type(f->work)),
        counted);
}

static keel_status avg_pool2d_compose(keel_frame *f) {
    sweep s[2];
    TRY(plan_pool(f, f->args[4].integer, s));
    keel_value divisor = f->args[6];
    if (is_none(divisor)) {
        divisor = f->in[0]->count > 0 ? keel_tensor_value(window_sizes(f, s, f->args[5].integer))
                                      : keel_int(1);
    } else if (!(divisor.real > 0)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "divisor_override must be positive, not %g",
                         divisor.real);
    }
    keel_tensor means = OP(f, divide, window_sums(f, f->args[0].tensor, s), divisor);
    return keel_return(f, OP(f, astype, means, keel_type(f->dtype)));
}

DEFINE_OP(avg_pool2d, .doc = "The mean of each window; if exclusive, padding is not counted.",
          .places = KEEL_AT_FUNCTIONAL, .flags = KEEL_WIDENS, .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS(POOL_PARAMS, CEIL_MODE_PARAM,
                                {"exclusive", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)},
                                {"divisor_override", KEEL_PARAM_FLOAT, KEEL_DEFAULT_NONE},
                                FORMAT_PARAM),
          .compose = avg_pool2d_compose);

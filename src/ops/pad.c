/* Padding. */
#include "ops/generate.h"
#include "ops/take.h"

static keel_status border_infer(keel_frame *f) {
    element value;
    set_out_shape(f, f->in[0]);
    for (int axis = 0; axis < f->out.rank; axis++) {
        f->out.shape[axis] += f->args[1].ints[axis] + f->args[2].ints[axis];
    }
    return element_set(f->cx, &value, f->dtype, f->args[3]);
}

static keel_status border_kernel(keel_frame *f) {
    const keel_layout *x = f->in[0];
    element value;
    TRY(element_set(f->cx, &value, f->dtype, f->args[3]));
    keel_layout inside = f->out;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t before = f->args[1].ints[axis];
        range sides[] = {{0, before, 1}, {before + x->shape[axis], f->args[2].ints[axis], 1}};
        for (int side = 0; side < 2; side++) {
            keel_layout margin = inside;
            layout_narrow(&margin, axis, sides[side]);
            loop_fill(f->cx, &margin, &value);
        }
        layout_narrow(&inside, axis, (range){before, x->shape[axis], 1});
    }
    loop_copy(f->cx, &inside, x);
    return KEEL_OK;
}

static keel_tensor border_grad(keel_gradient *g, size_t input) {
    keel_value shape = keel_input_shape(g, input);
    range inside[KEEL_MAX_RANK];
    for (size_t axis = 0; axis < shape.count; axis++) {
        inside[axis] = (range){g->args[1].ints[axis], shape.ints[axis], 1};
    }
    return window(g->cx, g->grad, 0, inside, shape.count);
}

/* Has two margins for each axis, none of them negative. */
static DEFINE_OP(border,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"before", KEEL_PARAM_SHAPE},
                                       {"after", KEEL_PARAM_SHAPE}, {"value", KEEL_PARAM_NUMBER}),
                 .empty = KEEL_EMPTY_KERNEL, .infer = border_infer, .kernel = border_kernel,
                 .grad = border_grad);

typedef struct margins {
    int64_t before[KEEL_MAX_RANK];
    int64_t after[KEEL_MAX_RANK];
} margins;

/* Finds the axis that each pair of numbers is for. Pairs start at the last axis and go back, unless
 * there is one for each spatial axis or for every axis. */
static keel_status read_margins(keel_frame *f, margins *m) {
    int rank = f->in[0]->rank;
    keel_value given = f->args[1];
    keel_value format = f->args[4];
    bool constant = keel_is(f->args[2], "constant");
    bool spatial = rank >= 3 && rank <= 5 && given.count == 2 * (size_t)(rank - 2);
    if (!spatial && (!constant || given.count % 2 != 0 || given.count > 2 * (size_t)rank)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "pad %s must be a pair for %s of shape %s",
                         INTS_TEXT(given.ints, given.count),
                         constant ? "some axes" : "each of one to three spatial axes",
                         SHAPE_TEXT(f->in[0]));
    }
    if (spatial && !is_none(format) && format.count != (size_t)rank) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "data_format %.*s does not describe shape %s",
                         (int)format.count, format.text, SHAPE_TEXT(f->in[0]));
    }
    bool from_left = given.count == 2 * (size_t)rank && f->args[5].integer;
    int last = spatial && !is_none(format) && format.text[1] != 'C' ? rank - 2 : rank - 1;
    for (int pair = 0; pair < (int)given.count / 2; pair++) {
        m->before[from_left ? pair : last - pair] = given.ints[2 * pair];
        m->after[from_left ? pair : last - pair] = given.ints[2 * pair + 1];
    }
    return KEEL_OK;
}

static keel_status check_margins(keel_frame *f, const margins *m) {
    keel_layout out = *f->in[0];
    keel_value mode = f->args[2];
    for (int axis = 0; axis < out.rank; axis++) {
        int64_t extent = out.shape[axis];
        int64_t widest = max_i64(m->before[axis], m->after[axis]);
        /* What is cut off must be there, and so must what is copied. */
        bool fits = min_i64(m->before[axis], m->after[axis]) >= -extent &&
                    extent + min_i64(m->before[axis], 0) + min_i64(m->after[axis], 0) >= 0 &&
                    (widest <= 0 || keel_is(mode, "constant") ||
                     extent > (keel_is(mode, "reflect") ? widest : 0));
        if (!fits || !checked_add(extent, m->before[axis], &out.shape[axis]) ||
            !checked_add(out.shape[axis], m->after[axis], &out.shape[axis])) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE,
                             "an axis of extent %" PRId64 " cannot have %.*s margins of %" PRId64
                             " and %" PRId64,
                             extent, (int)mode.count, mode.text, m->before[axis], m->after[axis]);
        }
    }
    return layout_measure(f->cx, &out);
}

/* Returns x without what negative margins cut off. */
static keel_tensor crop(keel_context *cx, keel_tensor x, const int64_t *shape, const margins *m,
                        int first, int end) {
    for (int axis = first; axis < end; axis++) {
        int64_t start = -min_i64(m->before[axis], 0);
        int64_t count = shape[axis] - start + min_i64(m->after[axis], 0);
        x = count < shape[axis] ? narrow(cx, x, axis, start, count) : x;
    }
    return x;
}

static keel_tensor pad_with_constant(keel_frame *f, margins *m) {
    const keel_layout *x = f->in[0];
    keel_tensor inside = crop(f->cx, f->args[0].tensor, x->shape, m, 0, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        m->before[axis] = max_i64(m->before[axis], 0);
        m->after[axis] = max_i64(m->after[axis], 0);
    }
    size_t rank = (size_t)x->rank;
    return OP(f, border, inside, keel_ints(m->before, rank), keel_ints(m->after, rank), f->args[3]);
}

typedef struct margin {
    int64_t start, extent; /* `start` lies outside the axis */
    bool reflects, wraps;
} margin;

/* The position on the axis that each position of a margin copies. */
static void find_sources(void *block, int64_t first, int64_t count, const void *constants) {
    const margin *self = constants;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = self->start + first + i;
        int64_t nearest = position < 0 ? 0 : self->extent - 1;
        int64_t source = self->reflects ? nearest - (position - nearest) : nearest;
        ((int64_t *)block)[i] = self->wraps ? position % self->extent : source;
    }
}

static keel_tensor copy_margin(keel_frame *f, keel_tensor x, int axis, int64_t start,
                               int64_t width) {
    margin side = {start, f->in[0]->shape[axis], keel_is(f->args[2], "reflect"),
                   keel_is(f->args[2], "circular")};
    generator sources = {find_sources, &side, KEEL_INT64, 4};
    width = max_i64(width, 0);
    return OP(f, take, x, generate(f->cx, &sources, keel_ints(&width, 1), KEEL_INT64), axis);
}

static keel_tensor pad_with_copies(keel_frame *f, const margins *m) {
    const int64_t *shape = f->in[0]->shape;
    keel_tensor x = f->args[0].tensor;
    for (int axis = f->in[0]->rank; axis-- > 0;) {
        if (m->before[axis] != 0 || m->after[axis] != 0) {
            keel_tensor before = copy_margin(f, x, axis, -m->before[axis], m->before[axis]);
            keel_tensor after = copy_margin(f, x, axis, shape[axis], m->after[axis]);
            keel_tensor inside = crop(f->cx, x, shape, m, axis, axis + 1);
            x = OP(f, concat, KEEL_LIST(before, inside, after), axis);
        }
    }
    return keel_same(f->cx, x, f->args[0]) ? keel_clone(f->cx, x) : x;
}

static keel_status pad(keel_frame *f) {
    margins m = {0};
    TRY(read_margins(f, &m));
    TRY(check_margins(f, &m));
    bool constant = keel_is(f->args[2], "constant");
    return keel_return(f, constant || f->in[0]->count == 0 ? pad_with_constant(f, &m)
                                                           : pad_with_copies(f, &m));
}

DEFINE_OP(pad, .doc = "A copy with margins before and after some axes; a negative one crops.",
          .places = KEEL_AT_FUNCTIONAL, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"pad", KEEL_PARAM_INTS},
                                {"mode", KEEL_PARAM_CHOICE,
                                 .choices = "constant|reflect|replicate|circular",
                                 KEEL_DEFAULT_STRING("constant")},
                                {"value", KEEL_PARAM_NUMBER, KEEL_DEFAULT_FLOAT(0)},
                                {"data_format", KEEL_PARAM_CHOICE,
                                 .choices = "NCL|NLC|NCHW|NHWC|NCDHW|NDHWC", KEEL_DEFAULT_NONE},
                                {"pad_from_left_axis", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)}),
          .compose = pad);

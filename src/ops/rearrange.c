/* Copies that reverse, rotate, repeat or blank elements. */
#include "ops/shape.h"

static keel_status flip_kernel(keel_frame *f) {
    keel_layout to = f->out;
    keel_layout from = *f->in[0];
    for (size_t i = 0; i < f->args[1].count; i++) {
        int64_t axis = f->args[1].ints[i];
        /* Either side may run backward. This choice keeps the fast path for a transposed input. */
        layout_narrow(axis == to.rank - 1 ? &from : &to, axis,
                      (range){to.shape[axis] - 1, to.shape[axis], -1});
    }
    loop_copy(f->cx, &to, &from);
    return KEEL_OK;
}

static keel_tensor flip_grad(keel_gradient *g, size_t input) {
    (void)input;
    return OP(g, flip, g->grad, g->args[1]);
}

DEFINE_OP(flip, .doc = "A copy with some axes reversed.", .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"axis", KEEL_PARAM_AXES}),
          .infer = infer_same, .kernel = flip_kernel, .grad = flip_grad);

/* Each shift from `axis` on cuts the block in two, whose halves change places. */
static void copy_rotated(keel_context *cx, const keel_layout *to, const keel_layout *from,
                         const int64_t *shifts, int axis) {
    while (axis < to->rank && shifts[axis] == 0) {
        axis++;
    }
    if (axis == to->rank) {
        loop_copy(cx, to, from);
        return;
    }
    int64_t sizes[] = {shifts[axis], to->shape[axis] - shifts[axis]};
    for (int half = 0; half < 2; half++) {
        keel_layout to_half = *to;
        keel_layout from_half = *from;
        layout_narrow(&to_half, axis, (range){half == 0 ? 0 : sizes[0], sizes[half], 1});
        layout_narrow(&from_half, axis, (range){half == 0 ? sizes[1] : 0, sizes[half], 1});
        copy_rotated(cx, &to_half, &from_half, shifts, axis + 1);
    }
}

static keel_status rotate_kernel(keel_frame *f) {
    copy_rotated(f->cx, &f->out, f->in[0], f->args[1].ints, 0);
    return KEEL_OK;
}

static keel_tensor rotate_grad(keel_gradient *g, size_t input);

/* Has a shift in [0, extent) for each axis. */
static DEFINE_OP(rotate,
                 .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"shifts", KEEL_PARAM_SHAPE}),
                 .infer = infer_same, .kernel = rotate_kernel, .grad = rotate_grad);

static keel_tensor rotate_grad(keel_gradient *g, size_t input) {
    keel_value shape = keel_input_shape(g, input);
    int64_t back[KEEL_MAX_RANK];
    for (size_t i = 0; i < shape.count; i++) {
        back[i] = g->args[1].ints[i] == 0 ? 0 : shape.ints[i] - g->args[1].ints[i];
    }
    return OP(g, rotate, g->grad, keel_ints(back, shape.count));
}

/* (shift + more) modulo the extent, for a shift that is in [0, extent) already. */
static int64_t add_shift(int64_t shift, int64_t more, int64_t extent) {
    if (extent == 0) {
        return 0;
    }
    more %= extent;
    int64_t sum = shift + (more < 0 ? more : more - extent);
    return sum < 0 ? sum + extent : sum;
}

static keel_status roll(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value given = f->args[1];
    keel_value axes = f->args[2];
    int64_t shifts[KEEL_MAX_RANK] = {0};
    if (given.count != (axes.count > 0 ? axes.count : 1)) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shifts %s do not match axes %s",
                         INTS_TEXT(given.ints, given.count), INTS_TEXT(axes.ints, axes.count));
    }
    if (axes.count == 0) {
        keel_tensor flat = OP(f, flatten, f->args[0]);
        flat = OP(f, rotate, flat, add_shift(0, given.ints[0], x->count));
        return keel_return(f, OP(f, reshape, flat, layout_shape(x)));
    }
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        TRY(axis_require(f->cx, &axis, x->rank));
        shifts[axis] = add_shift(shifts[axis], given.ints[i], x->shape[axis]);
    }
    return keel_return(f, OP(f, rotate, f->args[0], keel_ints(shifts, (size_t)x->rank)));
}

DEFINE_OP(roll, .doc = "A copy with the elements moved round along some axes, or along all as one.",
          .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"shifts", KEEL_PARAM_INTS},
                                {"axis", KEEL_PARAM_INTS, KEEL_DEFAULT_NONE}),
          .compose = roll);

/* A tiling is x with an axis of repeats before each of its own. Axes of extent 1 are left out, and
 * if the rest are still too many for one tensor, the outer ones wait for another round. */
static keel_tensor repeat_axes(keel_frame *f, const keel_layout *x, const int64_t *repeats) {
    keel_tensor result = f->args[0].tensor;
    int64_t done = 1; /* elements in the axes that are tiled */
    int axis = x->rank;
    do {
        int64_t before[KEEL_MAX_RANK];
        int64_t after[KEEL_MAX_RANK];
        int first = KEEL_MAX_RANK - 1;
        before[first] = after[first] = done;
        for (; axis > 0 && first > 2; axis--) {
            before[first] = after[first] = after[first] * x->shape[axis - 1];
            if (repeats[axis - 1] != 1) {
                first -= 2;
                before[first] = after[first] = before[first + 1] = 1;
                after[first + 1] = repeats[axis - 1];
            }
            done *= x->shape[axis - 1] * repeats[axis - 1];
        }
        before[first] = after[first] = -1;
        size_t rank = (size_t)(KEEL_MAX_RANK - first);
        result = OP(f, reshape, result, keel_ints(before + first, rank));
        result = OP(f, expand, result, keel_ints(after + first, rank));
    } while (axis > 0);
    return result;
}

static keel_status tile(keel_frame *f) {
    keel_layout x = *f->in[0];
    keel_value given = f->args[1];
    while (x.rank < (int)given.count) {
        TRY(layout_insert_axis(f->cx, &x, 0, 1));
    }
    keel_layout out = x;
    int64_t repeats[KEEL_MAX_RANK];
    for (int axis = 0, i = (int)given.count - x.rank; axis < x.rank; axis++, i++) {
        repeats[axis] = i < 0 ? 1 : given.ints[i];
        if (repeats[axis] < 0 ||
            !checked_multiply(x.shape[axis], repeats[axis], &out.shape[axis])) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s cannot be repeated %s times",
                             SHAPE_TEXT(f->in[0]), INTS_TEXT(given.ints, given.count));
        }
    }
    TRY(layout_measure(f->cx, &out));
    keel_tensor result = out.count > 0
                             ? repeat_axes(f, &x, repeats)
                             : OP(f, expand, OP(f, flatten, f->args[0]), KEEL_LIST(0, -1));
    return keel_return(f, OP(f, reshape, result, layout_shape(&out)));
}

DEFINE_OP(tile, .doc = "A copy that repeats x along each axis.", .places = KEEL_EVERYWHERE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"repeat_times", KEEL_PARAM_SHAPE}),
          .compose = tile);

static keel_status triangle_infer(keel_frame *f) {
    if (f->in[0]->rank < 2) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s is not that of a matrix",
                         SHAPE_TEXT(f->in[0]));
    }
    return infer_same(f);
}

/* Copies, and zeroes each row's elements before or after the diagonal. */
static keel_status clear_triangle(keel_frame *f, bool before) {
    int64_t rows = f->out.shape[f->out.rank - 2];
    int64_t columns = f->out.shape[f->out.rank - 1];
    int64_t diagonal = max_i64(-rows, min_i64(f->args[1].integer, columns));
    int64_t size = (int64_t)keel_dtype_size(f->dtype);
    loop_copy(f->cx, &f->out, f->in[0]);
    for (int64_t done = 0; done < f->out.count;) {
        for (int64_t row = 0; row < rows; row++, done += columns) {
            int64_t edge = max_i64(0, min_i64(row + diagonal + !before, columns));
            memset((char *)f->out.data + (done + (before ? 0 : edge)) * size, 0,
                   (size_t)((before ? edge : columns - edge) * size));
        }
    }
    return KEEL_OK;
}

#define DEFINE_TRIANGLE(id, before, side)                                                          \
    static keel_status id##_kernel(keel_frame *f) { return clear_triangle(f, before); }            \
    static keel_tensor id##_grad(keel_gradient *g, size_t input) {                                 \
        (void)input;                                                                               \
        return OP(g, id, g->grad, g->args[1]);                                                     \
    }                                                                                              \
    DEFINE_OP_AND_IN_PLACE(                                                                        \
        id, .doc = "Each matrix with zeros " side " a diagonal, counted up from the main one.",    \
        .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,                                      \
        .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},                                            \
                              {"diagonal", KEEL_PARAM_INT, KEEL_DEFAULT_INT(0)}),                  \
        .infer = triangle_infer, .kernel = id##_kernel, .grad = id##_grad)

DEFINE_TRIANGLE(tril, false, "above");
DEFINE_TRIANGLE(triu, true, "below");

/* Plain loops in double precision, for the ops that the others are built from. They catch a wrong
 * value that is the same in every layout. */
#include "oracles/checker.h"

#include "core/array.h"

#include <float.h>
#include <math.h>

#define MAX_WORK 20000 /* elements visited */

double dtype_epsilon(keel_dtype dtype) {
    static const double epsilons[KEEL_DTYPE_COUNT] = {[KEEL_FLOAT16] = 0x1p-10,
                                                      [KEEL_BFLOAT16] = 0x1p-7,
                                                      [KEEL_FLOAT32] = FLT_EPSILON,
                                                      [KEEL_FLOAT64] = DBL_EPSILON};
    return epsilons[dtype];
}

/* One accepted call, with the tensors that it read first and second and the one that it gave. */
typedef struct sample {
    keel_context *cx;
    const call *made;
    const keel_layout *x, *y, *out;
} sample;

static keel_value argument(const call *made, const char *name) {
    for (size_t i = 0; i < made->count; i++) {
        const keel_param *param = call_param(made, i);
        if (param != NULL && strcmp(param->name, name) == 0) {
            return made->args[i];
        }
    }
    return keel_none();
}

static const keel_layout *layout_in(keel_context *cx, keel_value value) {
    return value.kind == KEEL_KIND_TENSOR ? &tensor_of(cx, value.tensor)->layout : NULL;
}

/* Whether a dtype holds all numbers up to `size` without overflow, and a double does exactly. */
static bool holds(keel_dtype dtype, double size) {
    static const double limits[KEEL_DTYPE_COUNT] = {1,      127, 255,  32767, 0x1p30,
                                                    0x1p52, 6e4, 1e38, 1e38,  1e307};
    return size <= limits[dtype];
}

/* `size` bounds the magnitudes met on the way, and `roundings` how many there were. */
static void expect_element(const sample *s, int64_t position, double expected, double size,
                           double roundings) {
    keel_dtype dtype = s->out->dtype;
    bool real = keel_dtype_in(dtype, KEEL_FLOATS);
    if (!holds(dtype, size) || (expected < 0 && (dtype == KEEL_UINT8 || dtype == KEEL_BOOL)) ||
        (!real && expected != trunc(expected))) {
        return;
    }
    double actual = fuzz_real(s->out, position);
    double underflow = dtype == KEEL_FLOAT16 ? 1e-7 : dtype == KEEL_FLOAT64 ? 1e-307 : 1e-37;
    double tolerance = real ? roundings * (dtype_epsilon(dtype) * size + underflow) : 0;
    FUZZ_EXPECT(actual == expected || fabs(actual - expected) <= tolerance ||
                    (isnan(actual) && isnan(expected)),
                "a result differs from a plain loop's: %s: %s element %" PRId64
                " is %.17g, not %.17g",
                s->made->op->name, keel_dtype_name(dtype), position, actual, expected);
}

static double finite_size(double number) { return isfinite(number) ? fabs(number) : 0; }

/* The row-major position in the first `rank` axes of `in` that broadcasts to `position` in the
 * first `out_rank` of `out`. */
static int64_t broadcast_position(const keel_layout *in, int rank, const keel_layout *out,
                                  int out_rank, int64_t position) {
    int64_t result = 0;
    int64_t span = 1;
    for (int axis = rank - 1, outer = out_rank - 1; axis >= 0; axis--, outer--) {
        result += position % out->shape[outer] % in->shape[axis] * span;
        position /= out->shape[outer];
        span *= in->shape[axis];
    }
    return result;
}

static double sum_of(double a, double b) { return a + b; }
static double difference_of(double a, double b) { return a - b; }
static double product_of(double a, double b) { return a * b; }
static double quotient_of(double a, double b) { return a / b; }
static double larger_of(double a, double b) { return isnan(a) || a > b ? a : b; }
static double smaller_of(double a, double b) { return isnan(a) || a < b ? a : b; }
static double floored_quotient_of(double a, double b) { return floor(a / b); }
static double remainder_of(double a, double b) { return a - b * floor(a / b); }
static double is_less(double a, double b) { return a < b; }
static double is_equal(double a, double b) { return a == b; }
static double as_it_is(double a) { return a; }
static double sigmoid_of(double a) { return 1 / (1 + exp(-a)); }

static const struct formula {
    const char *name;
    double (*unary)(double);
    double (*binary)(double, double);
    uint32_t dtypes; /* for which a double gives the same answer; zero for all */
} formulas[] = {
    {"abs", fabs},
    {"ceil", ceil},
    {"clone", as_it_is},
    {"cos", cos},
    {"erf", erf},
    {"exp", exp},
    {"expm1", expm1},
    {"floor", floor},
    {"log", log},
    {"log1p", log1p},
    {"log2", log2},
    {"sigmoid", sigmoid_of},
    {"sin", sin},
    {"sqrt", sqrt},
    {"tanh", tanh},
    {"trunc", trunc},
    {"add", NULL, sum_of},
    {"divide", NULL, quotient_of},
    {"equal", NULL, is_equal},
    {"floor_divide", NULL, floored_quotient_of, KEEL_INTEGERS},
    {"less_than", NULL, is_less},
    {"maximum", NULL, larger_of},
    {"minimum", NULL, smaller_of},
    {"multiply", NULL, product_of},
    {"remainder", NULL, remainder_of, KEEL_INTEGERS},
    {"subtract", NULL, difference_of},
};

/* A small integer is the same number in every dtype that it can be promoted to. */
static bool is_small_integer(keel_value number, keel_dtype dtype) {
    return number.kind == KEEL_KIND_INT && dtype != KEEL_BOOL && number.integer <= 100 &&
           number.integer >= (dtype == KEEL_UINT8 ? 0 : -100);
}

static void check_formula(const sample *s, const struct formula *formula) {
    keel_dtype dtype = s->x->dtype;
    const keel_layout *y = formula->binary != NULL ? s->y : s->x;
    const keel_layout *out = s->out;
    keel_value number = argument(s->made, "y");
    keel_layout small = {&number.integer, KEEL_INT64};
    if (is_small_integer(number, dtype)) {
        y = &small;
    } else if (y == NULL || y->dtype != dtype) {
        return;
    }
    if (formula->dtypes != 0 && !keel_dtype_in(dtype, formula->dtypes)) {
        return;
    }
    bool integers = !keel_dtype_in(dtype, KEEL_FLOATS);
    for (int64_t i = 0; i < out->count; i++) {
        double a = fuzz_real(s->x, broadcast_position(s->x, s->x->rank, out, out->rank, i));
        double b = fuzz_real(y, broadcast_position(y, y->rank, out, out->rank, i));
        double expected = formula->binary != NULL ? formula->binary(a, b) : formula->unary(a);
        if (!integers || fmax(fabs(a), fabs(b)) <= 0x1p24) {
            expect_element(s, i, expected, finite_size(expected), 8);
        }
    }
}

/* The axes to reduce, one bit each; -1 if they are given in a way that is not followed here. */
static int64_t reduced_axes(keel_value axes, int rank) {
    if (axes.kind == KEEL_KIND_NONE || rank == 0) {
        return (INT64_C(1) << rank) - 1;
    }
    if (axes.kind == KEEL_KIND_INT) {
        return INT64_C(1) << (axes.integer + rank) % rank;
    }
    int64_t mask = value_is_sequence(axes) && axes.count > 0 ? 0 : -1;
    for (size_t i = 0; mask >= 0 && i < axes.count; i++) {
        mask |= axes.items[i].kind == KEEL_KIND_INT ? reduced_axes(axes.items[i], rank) : -1;
    }
    return mask;
}

/* The position in `x` of the `step`th element that goes into result `position`. */
static int64_t reduced_position(const keel_layout *x, int64_t axes, int64_t position,
                                int64_t step) {
    int64_t result = 0;
    int64_t span = 1;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int64_t *rest = axes >> axis & 1 ? &step : &position;
        result += *rest % x->shape[axis] * span;
        *rest /= x->shape[axis];
        span *= x->shape[axis];
    }
    return result;
}

static const struct reduction {
    const char *name;
    double (*combine)(double, double);
    enum { GIVES_TOTAL, GIVES_MEAN, GIVES_POSITION } gives;
} reductions[] = {
    {"sum", sum_of},
    {"mean", sum_of, GIVES_MEAN},
    {"max", larger_of},
    {"min", smaller_of},
    {"argmax", larger_of, GIVES_POSITION},
    {"argmin", smaller_of, GIVES_POSITION},
};

/* What rounding takes from a + b. Over many equal terms that adds up to more than Keel may lose. */
static double lost_in_sum(double a, double b) {
    double lost = fabs(a) >= fabs(b) ? a - (a + b) + b : b - (a + b) + a;
    return isfinite(lost) ? lost : 0;
}

static void check_reduction(const sample *s, const struct reduction *reduction) {
    int64_t axes = reduced_axes(argument(s->made, "axis"), s->x->rank);
    if (axes < 0 || argument(s->made, "dtype").kind != KEEL_KIND_NONE) {
        return;
    }
    int64_t steps = s->x->count / s->out->count;
    for (int64_t i = 0; i < s->out->count; i++) {
        double total = 0;
        double lost = 0;
        double size = 0;
        for (int64_t step = 0; step < steps; step++) {
            double element = fuzz_real(s->x, reduced_position(s->x, axes, i, step));
            lost += reduction->combine == sum_of ? lost_in_sum(total, element) : 0;
            total = step > 0 ? reduction->combine(total, element) : element;
            size += finite_size(element);
        }
        total += lost;
        if (reduction->gives == GIVES_POSITION) {
            int64_t step = (int64_t)fuzz_real(s->out, i);
            FUZZ_EXPECT(step >= 0 && step < steps, "an index is out of range: %s", reduction->name);
            double chosen = fuzz_real(s->x, reduced_position(s->x, axes, i, step));
            FUZZ_EXPECT(chosen == total || (isnan(chosen) && isnan(total)),
                        "an index does not select its value: %s", reduction->name);
        } else if (reduction->gives == GIVES_TOTAL || keel_dtype_in(s->out->dtype, KEEL_FLOATS)) {
            expect_element(s, i, reduction->gives == GIVES_MEAN ? total / (double)steps : total,
                           size, 8 + sqrt((double)steps));
        }
    }
}

/* A vector becomes a matrix, and a transposed matrix is read the other way round. */
static keel_layout as_matrices(const keel_layout *operand, keel_value transpose, bool left) {
    keel_layout m = *operand;
    int last = m.rank - 1;
    if (m.rank == 1) {
        m.rank = 2;
        m.shape[left] = operand->shape[0];
        m.strides[left] = operand->strides[0];
        m.shape[!left] = 1;
        m.strides[!left] = 0;
    } else if (transpose.integer != 0) {
        for (int i = 0; i < 2; i++) {
            m.shape[last - i] = operand->shape[last - 1 + i];
            m.strides[last - i] = operand->strides[last - 1 + i];
        }
    }
    return m;
}

/* ASan does not see into BLAS, which may also print a complaint and leave its output unwritten. */
static void check_matmul(const sample *s) {
    keel_value transposes[] = {argument(s->made, "transpose_x"), argument(s->made, "transpose_y")};
    if (s->y == NULL || s->y->dtype != s->x->dtype || transposes[0].kind > KEEL_KIND_INT ||
        transposes[1].kind > KEEL_KIND_INT) {
        return;
    }
    keel_layout a = as_matrices(s->x, transposes[0], true);
    keel_layout b = as_matrices(s->y, transposes[1], false);
    int64_t rows = a.shape[a.rank - 2];
    int64_t depth = a.shape[a.rank - 1];
    int64_t columns = b.shape[b.rank - 1];
    int batch_rank = (a.rank > b.rank ? a.rank : b.rank) - 2;
    for (int64_t i = 0; i < s->out->count; i += 1 + s->out->count * depth / MAX_WORK) {
        int64_t batch = i / (rows * columns);
        int64_t left = broadcast_position(&a, a.rank - 2, s->out, batch_rank, batch);
        int64_t right = broadcast_position(&b, b.rank - 2, s->out, batch_rank, batch);
        double total = 0;
        double size = 0;
        for (int64_t k = 0; k < depth; k++) {
            double term = fuzz_real(&a, (left * rows + i / columns % rows) * depth + k) *
                          fuzz_real(&b, (right * depth + k) * columns + i % columns);
            total += term;
            size += fabs(term);
        }
        expect_element(s, i, total, size, 2 + (double)depth);
    }
}

/* Along the axis, values must be in order, with NaN above all numbers, and each index must select
 * its value. Either may be missing. */
static void check_order(const sample *s, const keel_layout *values, const keel_layout *indices,
                        keel_value descending) {
    const char *name = s->made->op->name;
    const keel_layout *out = values != NULL ? values : indices;
    keel_value axis = argument(s->made, "axis");
    int64_t axes = reduced_axes(axis.kind == KEEL_KIND_NONE ? keel_int(-1) : axis, s->x->rank);
    if (axes <= 0 || out->count == 0 || descending.kind > KEEL_KIND_INT) {
        return;
    }
    int64_t extent = s->x->shape[__builtin_ctzll((uint64_t)axes)];
    int64_t lanes = s->x->count / extent;
    int64_t steps = out->count / lanes;
    double previous = 0;
    for (int64_t i = 0; i < out->count; i++) {
        int64_t position = reduced_position(out, axes, i / steps, i % steps);
        double value = fuzz_real(out, position);
        if (indices != NULL) {
            double index = fuzz_real(indices, position);
            FUZZ_EXPECT(index >= 0 && index < (double)extent, "an index is out of range: %s", name);
            double chosen =
                fuzz_real(s->x, reduced_position(s->x, axes, i / steps, (int64_t)index));
            FUZZ_EXPECT(values == NULL || chosen == value || (isnan(chosen) && isnan(value)),
                        "an index does not select its value: %s", name);
            value = chosen;
        }
        double higher = descending.integer != 0 ? previous : value;
        double lower = descending.integer != 0 ? value : previous;
        FUZZ_EXPECT(i % steps == 0 || isnan(higher) || lower <= higher,
                    "values are out of order: %s: %g after %g", name, value, previous);
        previous = value;
    }
}

/* Every list at one depth must be as long as that axis. */
static void check_nesting(keel_value data, const keel_layout *out, int axis) {
    bool fits = !value_is_number(data) || axis == out->rank;
    if (value_is_sequence(data)) {
        fits = axis < out->rank && (int64_t)data.count == out->shape[axis];
    }
    FUZZ_EXPECT(fits, "a ragged list was taken for a tensor");
    for (size_t i = 0; value_is_sequence(data) && i < data.count; i++) {
        check_nesting(data.items[i], out, axis + 1);
    }
}

/* An array against a model of its length. */
static void check_array(keel_context *cx, const call *made, const call *original,
                        keel_value result) {
    keel_value before = argument(original, "array");
    if (before.kind != KEEL_KIND_ARRAY) {
        return;
    }
    const keel_op *op = made->op;
    size_t length = array_of(cx, before.array)->count;
    size_t now = array_of(cx, argument(made, "array").array)->count;
    bool right = now == length + (op == &keel_op_array_append);
    if (op == &keel_op_array_move_to_list) {
        right = now == 0 && result.count == length;
    } else if (op == &keel_op_array_write) {
        right = now == length || now == length + 1;
    }
    FUZZ_EXPECT(right, "an array has the wrong length: %s: %zu, from %zu", op->name, now, length);
}

/* The in-place form of an op answers to its name too. */
static bool is_named(const keel_op *op, const char *name) {
    size_t length = strlen(name);
    return strncmp(op->name, name, length) == 0 && op->name[length + op->in_place] == '\0' &&
           (!op->in_place || op->name[length] == '_');
}

void check_reference(keel_context *cx, const call *made, const call *original, keel_value result) {
    const keel_op *op = original->op;
    sample s = {cx, original, layout_in(cx, argument(original, "x")),
                layout_in(cx, argument(original, "y")), layout_in(cx, result)};
    check_array(cx, made, original, result);
    if (op == &keel_op_to_tensor) {
        check_nesting(argument(original, "data"), s.out, 0);
    }
    if (s.x == NULL || !keel_dtype_in(s.x->dtype, KEEL_COMPUTABLE)) {
        return;
    }
    if (op == &keel_op_topk) {
        keel_value largest = argument(original, "largest");
        check_order(&s, layout_in(cx, result.items[0]), layout_in(cx, result.items[1]),
                    largest.kind == KEEL_KIND_NONE ? keel_bool(true) : largest);
    } else if (op == &keel_op_sort || op == &keel_op_argsort) {
        check_order(&s, op == &keel_op_sort ? s.out : NULL, op == &keel_op_sort ? NULL : s.out,
                    argument(original, "descending"));
    }
    if (s.out == NULL || s.out->count == 0 || s.out->count > MAX_WORK) {
        return;
    }
    if (op == &keel_op_matmul || op == &keel_op_bmm) {
        check_matmul(&s);
    }
    for (size_t i = 0; i < COUNT_OF(formulas); i++) {
        if (is_named(op, formulas[i].name)) {
            check_formula(&s, &formulas[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(reductions) && s.x->count > 0; i++) {
        if (is_named(op, reductions[i].name)) {
            check_reduction(&s, &reductions[i]);
        }
    }
}

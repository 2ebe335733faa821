/* Tensor arguments: a variable that fits, or a new tensor that is likely to. */
#include "generator/writer.h"
#include "stored_files.h"

#include <inttypes.h>

#define MAX_LITERAL 24    /* elements that are written out */
#define MAX_ELEMENTS 6000 /* of a new tensor */

static bool has_first(const writer *w) { return w->first.kind == KEEL_KIND_TENSOR; }

/* Saturates just past MAX_ELEMENTS. */
static int64_t element_count(const shape *of) {
    int64_t count = 1;
    for (int axis = 0; axis < of->rank; axis++) {
        count = min_i64(count * min_i64(of->extents[axis], MAX_ELEMENTS + 1), MAX_ELEMENTS + 1);
    }
    return count;
}

int64_t choose_extent(writer *w) {
    const shape *first = &w->first.shape;
    if (first->rank > 0 && chance(w, 80)) {
        return min_i64(first->extents[below(w, (uint64_t)first->rank)], INT32_MAX);
    }
    return chance(w, 75) ? ONE_OF(w, w->extents) : between(w, 1, 5);
}

static shape shape_of_rank(writer *w, int rank) {
    static const int64_t long_extents[] = {8, 17, 33, 64, 67, 130, 259, 515, 1030, 2051, 4100};
    shape made = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        made.extents[axis] = rank > 5 ? between(w, 1, 2) : choose_extent(w);
    }
    for (int percent = w->mood.large; rank > 0 && chance(w, percent); percent /= 2) {
        int64_t extent = ONE_OF(w, long_extents);
        made.extents[below(w, (uint64_t)rank)] = extent;
    }
    if (rank > 0 && chance(w, w->mood.empty)) {
        made.extents[below(w, (uint64_t)rank)] = 0;
    }
    return made;
}

shape choose_shape(writer *w) {
    static const int ranks[] = {1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5};
    if (chance(w, w->mood.scalar)) {
        return (shape){0};
    }
    bool deep = chance(w, w->mood.wild / 4);
    return shape_of_rank(w, deep ? (int)between(w, 6, KEEL_MAX_RANK) : ONE_OF(w, ranks));
}

/* A run of the first tensor's axes. */
static shape part_of_first(const writer *w, int start, int rank) {
    shape part = {.rank = rank};
    memcpy(part.extents, w->first.shape.extents + start, (size_t)rank * sizeof(int64_t));
    return part;
}

/* The ways in which ops want one operand's shape to follow from another's. */
static shape related_shape(writer *w) {
    shape made = w->first.shape;
    int rank = made.rank;
    if (rank == 0) {
        return chance(w, 50) ? made : choose_shape(w);
    }
    int axis = (int)below(w, (uint64_t)rank);
    if (chance(w, w->mood.broadcast)) {
        made = part_of_first(w, axis, rank - axis);
        for (int i = 0; i < made.rank; i++) {
            made.extents[i] = chance(w, 35) ? 1 : made.extents[i];
        }
        return made;
    }
    switch (below(w, 12)) {
    case 0:
        made.extents[axis] = chance(w, 50) ? 1 : choose_extent(w);
        return made;
    case 1: /* the right-hand side of a product */
        made.extents[rank > 1 ? rank - 2 : 0] = made.extents[rank - 1];
        made.extents[rank - 1] = choose_extent(w);
        return made;
    case 2:
        return part_of_first(w, 0, rank - 1);
    case 3:
        return part_of_first(w, axis, rank - axis);
    case 4:
    case 5:
        return shape_of_rank(w, 1);
    case 6:
    case 7:
        return shape_of_rank(w, rank);
    case 8:
        return choose_shape(w);
    default:
        return made;
    }
}

static void put_shape(text *to, const shape *of) {
    put(to, "[");
    for (int axis = 0; axis < of->rank; axis++) {
        put(to, "%s%" PRId64, axis > 0 ? ", " : "", of->extents[axis]);
    }
    put(to, "]");
}

/* Scattered values that every library computes exactly. */
static void put_formula(writer *w, text *to, const variable *made, int64_t bound) {
    int64_t step = between(w, 100, 900);
    bool real = keel_dtype_in(made->dtype, KEEL_FLOATS);
    keel_dtype computed = keel_dtype_in(made->dtype, KEEL_HALVES) ? KEEL_FLOAT32 : made->dtype;
    put(to, "(paddle.arange(0, %" PRId64 ", %" PRId64 ") %% 1009",
        step * element_count(&made->shape), step);
    if (!real) {
        put(to, " %% %" PRId64, made->dtype == KEEL_BOOL ? 2 : bound > 0 ? bound : 11);
    }
    put(to, ").reshape(");
    put_shape(to, &made->shape);
    put(to, ").astype(\"%s\")", keel_dtype_name(computed));
    if (real) {
        put(to, ".scale(0.00390625, %s)", bound > 0 ? "0.125" : "-1.875");
    }
    if (computed != made->dtype) {
        put(to, ".astype(\"%s\")", keel_dtype_name(made->dtype));
    }
}

static void put_stored(text *to, const variable *made) {
    if (made->dtype == KEEL_COMPLEX128) {
        put(to, "paddle.load(\"" STORED_NPY "\")");
    } else {
        put(to, "paddle.load(\"" STORED_SAFETENSORS "\")[\"%s\"]", keel_dtype_name(made->dtype));
    }
    put(to, "[paddle.arange(%" PRId64 ") %% %d].reshape(", element_count(&made->shape),
        STORED_ELEMENTS);
    put_shape(to, &made->shape);
    put(to, ")");
}

variable new_tensor(writer *w, const shape *of, keel_dtype dtype, int64_t bound) {
    variable made = {.kind = KEEL_KIND_TENSOR, .dtype = dtype, .shape = *of};
    for (int axis = 0; element_count(&made.shape) > MAX_ELEMENTS; axis++) {
        made.shape.extents[axis] = 1;
    }
    int64_t count = element_count(&made.shape);
    bool for_sequences = (w->op->places & KEEL_AT_OPS) != 0;
    made.needs_gradient = keel_dtype_in(dtype, KEEL_FLOATS) && chance(w, w->mood.gradients);
    made.is_leaf = made.needs_gradient;
    made.has_lod = !w->paddle_only && made.shape.rank > 0 && chance(w, for_sequences ? 60 : 3);
    declare(w, &made);

    text *out = w->out;
    bool literal = count > 0 && count <= MAX_LITERAL;
    put(out, "%s = ", made.name);
    if (!keel_dtype_in(dtype, KEEL_COMPUTABLE)) {
        put_stored(out, &made);
        put(out, "\n");
    } else if (literal) {
        put(out, "paddle.to_tensor(");
        put_elements(w, out, &made.shape, dtype, bound);
        put(out, ", dtype=\"%s\"%s)\n", keel_dtype_name(dtype),
            made.needs_gradient ? ", stop_gradient=False" : "");
    } else if (count > 0) {
        put_formula(w, out, &made, bound);
        put(out, "\n");
    } else {
        put(out, "paddle.zeros(");
        put_shape(out, &made.shape);
        put(out, ", dtype=\"%s\")\n", keel_dtype_name(dtype));
    }
    if (made.needs_gradient && !literal) {
        put(out, "%s.stop_gradient = False\n", made.name);
    }
    if (made.has_lod) {
        put(out, "%s.set_lod(", made.name);
        put_levels(w, out, made.shape.extents[0], true);
        put(out, ")\n");
    }
    return made;
}

bool combines_pairs(const keel_op *op) {
    return (op->flags & KEEL_ELEMENTWISE) && op->params[0].type == KEEL_PARAM_OPERAND &&
           op->params[1].type == KEEL_PARAM_OPERAND;
}

/* A column of extreme values and then a row give an elementwise op every pair. The target of an
 * in-place op cannot be broadcast, so its column is repeated. */
static shape edge_shape(writer *w, keel_dtype dtype) {
    const shape *first = &w->first.shape;
    bool pairs = combines_pairs(w->op);
    bool repeated = pairs && w->op->in_place;
    int64_t count = !repeated && chance(w, 60) ? edge_count(dtype) : likely_edge_count(dtype);
    int64_t row = count - chance(w, 80);
    if (!has_first(w)) {
        return (shape){1 + chance(w, pairs ? 90 : 30), {count, repeated ? row : 1}};
    }
    if (first->rank == 1) {
        return (shape){1 + chance(w, 90), {row, 1}};
    }
    int64_t width = first->rank > 0 ? first->extents[first->rank - 1] : 1;
    return (shape){1, {width > 1 && width <= edge_count(dtype) ? width : row}};
}

static variable new_edges(writer *w, keel_dtype dtype) {
    variable made = {.kind = KEEL_KIND_TENSOR, .dtype = dtype, .shape = edge_shape(w, dtype)};
    made.is_edges = true;
    declare(w, &made);
    put(w->out, "%s = paddle.to_tensor(", made.name);
    put_edges(w->out, dtype, &made.shape);
    put(w->out, ", dtype=\"%s\")\n", keel_dtype_name(dtype));
    return made;
}

static bool wants_edges(writer *w, keel_dtype dtype) {
    return keel_dtype_in(dtype, KEEL_NUMBERS) && chance(w, w->mood.special);
}

static uint32_t allowed_dtypes(writer *w, const keel_param *param) {
    uint32_t allowed = param->dtypes;
    if (allowed == 0 && (param->type == KEEL_PARAM_OPERAND || !has_first(w))) {
        allowed = w->op->dtypes;
    }
    return allowed == 0 || chance(w, w->mood.wild / 2) ? KEEL_ALL_DTYPES : allowed;
}

/* Positive floats suit logarithms and probabilities; small integers suit indices. */
static int64_t choose_bound(writer *w, keel_dtype dtype, uint32_t allowed) {
    bool likely_index =
        (allowed & ~KEEL_INTEGERS) == 0 || (has_first(w) && w->first.dtype != dtype);
    int percent = likely_index && keel_dtype_in(dtype, KEEL_INDICES) ? 90 : 25;
    return chance(w, percent) && !chance(w, w->mood.special) ? min_i64(choose_extent(w), 100) : 0;
}

static variable first_tensor(writer *w, uint32_t allowed) {
    bool doubles = keel_dtype_in(KEEL_FLOAT64, allowed) && chance(w, w->mood.float64);
    keel_dtype dtype = choose_dtype(w, allowed);
    if (wants_edges(w, dtype)) {
        return new_edges(w, dtype);
    }
    for (int tries = chance(w, 60) || chance(w, w->mood.graph) ? 3 : 0; tries > 0; tries--) {
        const variable *live =
            any_variable(w, KEEL_KIND_TENSOR, doubles ? KEEL_ONLY(KEEL_FLOAT64) : allowed);
        if (live != NULL && (tries == 1 || !(live->is_leaf && w->op->in_place))) {
            return *live;
        }
    }
    shape of = choose_shape(w);
    variable made = new_tensor(w, &of, dtype, choose_bound(w, dtype, allowed));
    /* A leaf that needs a gradient refuses to be written, and so do its views. */
    if (made.is_leaf && chance(w, w->op->in_place ? 85 : w->mood.graph)) {
        variable leaf = made;
        made.is_leaf = false;
        declare(w, &made);
        put(w->out, "%s = %s.clone()\n", made.name, leaf.name);
    }
    return made;
}

static variable further_tensor(writer *w, uint32_t allowed, bool constant, shape of) {
    bool matches = keel_dtype_in(w->first.dtype, allowed);
    if (matches && chance(w, w->op->in_place ? 20 + w->mood.aliased : w->mood.aliased)) {
        return w->first;
    }
    keel_dtype dtype = w->first.dtype;
    if (constant && keel_dtype_in(KEEL_INT64, allowed) && chance(w, 40)) {
        dtype = KEEL_INT64;
    } else if (!matches || chance(w, 12)) {
        dtype = choose_dtype(w, allowed);
    }
    bool paired = w->first.is_edges && dtype == w->first.dtype && chance(w, 80);
    if ((w->op->flags & KEEL_ELEMENTWISE) && (paired || wants_edges(w, dtype))) {
        return new_edges(w, dtype);
    }
    for (int tries = 0; tries < 4; tries++) {
        const variable *live = any_variable(w, KEEL_KIND_TENSOR, KEEL_ONLY(dtype));
        if (live != NULL && strcmp(live->name, w->first.name) != 0 &&
            (chance(w, 4) ||
             (live->shape.rank == of.rank &&
              memcmp(live->shape.extents, of.extents, (size_t)of.rank * sizeof(int64_t)) == 0))) {
            return *live;
        }
    }
    return new_tensor(w, &of, dtype, choose_bound(w, dtype, allowed));
}

/* The variable, or a rearrangement of it. Only the first operand's may have another shape. */
static void put_operand(writer *w, text *to, variable *x) {
    shape *of = &x->shape;
    put(to, "%s", x->name);
    /* The same elements in another order are the alias that can go wrong. */
    bool is_alias = has_first(w) && strcmp(x->name, w->first.name) == 0;
    if (of->rank == 0 || of->rank == KEEL_MAX_RANK || !chance(w, is_alias ? 60 : w->mood.strided)) {
        return;
    }
    int axis = chance(w, 50) ? 0 : of->rank - 1;
    switch (has_first(w) ? 0 : below(w, 5)) {
    case 1:
        put(to, "[%s::2]", axis > 0 ? "..., " : "");
        of->extents[axis] = divide_up(of->extents[axis], 2);
        break;
    case 2:
        put(to, ".T");
        for (int i = 0; i < of->rank / 2; i++) {
            int64_t extent = of->extents[i];
            of->extents[i] = of->extents[of->rank - 1 - i];
            of->extents[of->rank - 1 - i] = extent;
        }
        break;
    case 3:
        put(to, "[%s:1].expand(", axis > 0 ? "..., " : "");
        put_shape(to, of);
        put(to, ")");
        break;
    default:
        put(to, "[%s::-1]", axis > 0 ? "..., " : "");
    }
}

void put_tensor(writer *w, text *to, const keel_param *param) {
    uint32_t allowed = allowed_dtypes(w, param);
    if (has_first(w)) {
        variable x = further_tensor(w, allowed, param->flags & KEEL_CONSTANT, related_shape(w));
        put_operand(w, to, &x);
        return;
    }
    variable x = first_tensor(w, allowed);
    put_operand(w, to, &x);
    w->first = x;
}

void put_like_first(writer *w, text *to) {
    variable x = further_tensor(w, KEEL_ONLY(w->first.dtype), false, w->first.shape);
    put(to, "%s", x.name);
}

void put_tensors(writer *w, text *to, const keel_param *param) {
    const variable *array = any_variable(w, KEEL_KIND_ARRAY, 0);
    if (array != NULL && chance(w, 30)) {
        put(to, "%s", array->name);
        return;
    }
    put(to, "[");
    put_tensor(w, to, param);
    int axis = (int)below(w, (uint64_t)w->first.shape.rank);
    bool ragged = w->first.shape.rank > 0 && chance(w, 40);
    for (uint64_t more = below(w, 4); more > 0; more--) {
        shape of = w->first.shape;
        if (ragged) {
            of.extents[axis] = between(w, 0, 3);
        }
        variable x = further_tensor(w, KEEL_ONLY(w->first.dtype), false, of);
        put(to, ", ");
        put_operand(w, to, &x);
    }
    put(to, "]");
}

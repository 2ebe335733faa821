/* An argument for each type of parameter, fitted to the call's first tensor. */
#include "generator/writer.h"

#include <inttypes.h>

static const keel_param any_tensor = {"x", KEEL_PARAM_TENSOR};

static int first_rank(const writer *w) { return w->first.shape.rank; }

/* A count, a position, a step or an axis. */
static int64_t likely_integer(writer *w) {
    switch (below(w, 8)) {
    case 0:
        return choose_extent(w);
    case 1:
        return -between(w, 1, 3);
    case 2:
        return between(w, 0, choose_extent(w));
    case 3:
        return between(w, 3, 6);
    case 4:
        return 0;
    default:
        return between(w, 1, 2);
    }
}

static void put_integer(writer *w, text *to, int64_t likely) {
    if (!chance(w, w->mood.wild)) {
        put(to, below(w, 300) == 0 ? "paddle.to_tensor(%" PRId64 ")" : "%" PRId64, likely);
    } else if (chance(w, 60)) {
        put_extreme_integer(w, to);
    } else {
        int64_t bound = chance(w, 50) ? first_rank(w) : choose_extent(w);
        put(to, "%" PRId64, chance(w, 50) ? bound + (int64_t)below(w, 2) : -bound - 1);
    }
}

static void put_integers(writer *w, text *to, const int64_t *values, int64_t count) {
    bool as_tensor = count > 0 && chance(w, 3);
    bool as_tuple = !as_tensor && count > 1 && chance(w, 10);
    put(to, as_tensor ? "paddle.to_tensor([" : as_tuple ? "(" : "[");
    bool extreme = chance(w, w->mood.wild / 2); /* a product or a sum takes two to overflow */
    for (int64_t i = 0; i < count; i++) {
        put(to, i > 0 ? ", " : "");
        if (extreme && chance(w, 70)) {
            put_extreme_integer(w, to);
        } else {
            put_integer(w, to, values[i]);
        }
    }
    put(to, as_tensor ? "])" : as_tuple ? ")" : "]");
}

static void shuffle(writer *w, int64_t *values, int count) {
    for (int i = count - 1; i > 0; i--) {
        uint64_t other = below(w, (uint64_t)i + 1);
        int64_t value = values[i];
        values[i] = values[other];
        values[other] = value;
    }
}

/* Lists in one call tend to go together, as the axes, starts and ends of a slice do. */
static int64_t choose_length(writer *w, int64_t likely) {
    if (w->list_length < 0 || chance(w, 25)) {
        w->list_length = likely;
    }
    return w->list_length;
}

static void put_axes(writer *w, text *to) {
    int rank = first_rank(w);
    int64_t axes[KEEL_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = chance(w, 25) ? axis - rank : axis;
    }
    shuffle(w, axes, rank);
    int64_t count = choose_length(w, chance(w, 30) ? rank : between(w, rank > 0, rank));
    if (count > 1 && chance(w, w->mood.wild)) {
        axes[1] = axes[0];
    }
    if (count == 1 && chance(w, 60)) {
        put_integer(w, to, axes[0]);
    } else {
        put_integers(w, to, axes, min_i64(count, KEEL_MAX_RANK));
    }
}

/* The first tensor's shape with its axes regrouped, or stretched as broadcasting would. */
static shape derived_shape(writer *w) {
    shape made = w->first.shape;
    int64_t *extents = made.extents;
    switch (below(w, 5)) {
    case 0:
        shuffle(w, extents, made.rank);
        break;
    case 1:
        if (made.rank > 1) {
            extents[made.rank - 2] *= extents[made.rank - 1];
            made.rank--;
        }
        break;
    case 2:
        for (int axis = 0; axis < made.rank; axis++) {
            extents[axis] = extents[axis] == 1 ? between(w, 0, 3) : extents[axis];
        }
        break;
    case 3:
        made.rank = (int)between(w, made.rank > 0, made.rank);
        memmove(extents, extents + w->first.shape.rank - made.rank,
                (size_t)made.rank * sizeof *extents);
        break;
    default:
        break;
    }
    if (made.rank < KEEL_MAX_RANK && chance(w, 35)) {
        memmove(extents + 1, extents, (size_t)made.rank++ * sizeof *extents);
        extents[0] = between(w, 1, 3);
    }
    if (made.rank > 0 && chance(w, 35)) {
        int64_t placeholder = chance(w, 85) ? -1 : 0;
        extents[below(w, (uint64_t)made.rank)] = placeholder;
    }
    return made;
}

static void put_shape_argument(writer *w, text *to) {
    bool derived = w->first.kind == KEEL_KIND_TENSOR && chance(w, 80);
    shape made = derived ? derived_shape(w) : choose_shape(w);
    int64_t extents[KEEL_MAX_RANK + 1];
    int rank = chance(w, w->mood.wild / 4) ? KEEL_MAX_RANK + (int)below(w, 2) : made.rank;
    for (int axis = 0; axis < rank; axis++) {
        extents[rank - 1 - axis] = axis < made.rank ? made.extents[made.rank - 1 - axis] : 1;
    }
    put_integers(w, to, extents, rank);
}

static void put_integer_list(writer *w, text *to) {
    int64_t values[2 * KEEL_MAX_RANK];
    switch (below(w, 10)) {
    case 0:
    case 1:
    case 2:
        put_integer(w, to, likely_integer(w));
        return;
    case 3:
        put_axes(w, to);
        return;
    case 4:
        put_shape_argument(w, to);
        return;
    case 5: { /* sections of an axis */
        int64_t extent = choose_extent(w);
        values[0] = between(w, 0, extent);
        values[1] = chance(w, 30) ? -1 : extent - values[0];
        put_integers(w, to, values, 2);
        return;
    }
    default: {
        int64_t lengths[] = {1, 2, 2, 4, first_rank(w), 2 * first_rank(w), between(w, 0, 3)};
        int64_t count = choose_length(w, ONE_OF(w, lengths));
        for (int64_t i = 0; i < count; i++) {
            values[i] = chance(w, 50) ? between(w, 0, 2) : likely_integer(w);
        }
        put_integers(w, to, values, count);
    }
    }
}

static void put_choice(writer *w, text *to, const char *choices) {
    const char *chosen = choices;
    uint64_t seen = 1;
    for (const char *bar = strchr(choices, '|'); bar != NULL; bar = strchr(bar + 1, '|')) {
        chosen = below(w, ++seen) == 0 ? bar + 1 : chosen;
    }
    put(to, "\"%.*s\"", (int)strcspn(chosen, "|"), chosen);
}

static void put_slice(writer *w, text *to, int64_t extent) {
    static const int64_t steps[] = {-1, -1, 2, 2, -2, 3, 1};
    if (chance(w, 45)) {
        put_integer(w, to, between(w, -extent, extent / 2));
    }
    put(to, ":");
    if (chance(w, 45)) {
        put_integer(w, to, chance(w, 30) ? -1 : between(w, extent / 2, extent + 1));
    }
    if (chance(w, 35)) {
        put(to, ":");
        put_integer(w, to, ONE_OF(w, steps));
    }
}

/* Writes what indexes one axis, or more with a mask. Returns how many. */
static int put_index_item(writer *w, text *to, int axis) {
    const shape *first = &w->first.shape;
    int64_t extent = axis < first->rank ? min_i64(first->extents[axis], INT32_MAX) : 1;
    shape indices = {1, {w->extents[0], w->extents[1]}};
    switch (below(w, 16)) {
    case 0:
        put(to, chance(w, 85) ? "None" : chance(w, w->mood.wild) ? "0.5" : "True");
        return 0;
    case 1:
        put_elements(w, to, &indices, KEEL_INT64, max_i64(extent, 1));
        return 1;
    case 2:
    case 3: {
        indices.rank = (int)between(w, 0, 2);
        keel_dtype dtype = chance(w, 80) ? KEEL_INT64 : KEEL_INT32;
        put(to, "%s", new_tensor(w, &indices, dtype, max_i64(extent, 1)).name);
        return 1;
    }
    case 4:
        indices.rank = (int)between(w, axis < first->rank, first->rank - axis);
        memcpy(indices.extents, first->extents + axis, (size_t)indices.rank * sizeof(int64_t));
        put(to, "%s", new_tensor(w, &indices, KEEL_BOOL, 0).name);
        return indices.rank;
    case 5:
    case 6:
    case 7:
    case 8:
        put_integer(w, to, between(w, chance(w, 30) ? -extent : 0, max_i64(extent - 1, 0)));
        return 1;
    default:
        put_slice(w, to, extent);
        return 1;
    }
}

static void put_index(writer *w, text *to) {
    int rank = first_rank(w);
    int axis = 0;
    do {
        if (chance(w, rank > 0 ? 12 : 60)) {
            put(to, "...");
            axis = (int)between(w, axis, rank);
        } else {
            axis += put_index_item(w, to, axis);
        }
        if (axis >= rank || chance(w, 45)) {
            return;
        }
        put(to, ", ");
    } while (true);
}

static void put_data(writer *w, text *to) {
    bool related = w->first.kind == KEEL_KIND_TENSOR;
    keel_dtype dtype = related && chance(w, 80) ? w->first.dtype : choose_dtype(w, KEEL_COMPUTABLE);
    shape of = {(int)between(w, 1, 2), {between(w, 0, 3), w->extents[0]}};
    switch (below(w, 8)) {
    case 0:
    case 1:
        put_number(w, to, dtype);
        break;
    case 2:
        put_elements(w, to, &of, dtype, 0);
        break;
    case 5: /* ragged, as a rule */
        if (chance(w, 20 + 2 * w->mood.wild)) {
            put(to, "[");
            put_data(w, to);
            put(to, ", ");
            put_data(w, to);
            put(to, "]");
        } else {
            put_tensor(w, to, &any_tensor);
        }
        break;
    case 3:
        if (related || chance(w, 50)) {
            put(to, "np.array(");
            put_elements(w, to, &of, dtype, 0);
            put(to, ")");
        } else {
            put_tensors(w, to, &any_tensor);
        }
        break;
    case 4:
        put_integer_list(w, to);
        break;
    default:
        put_tensor(w, to, &any_tensor);
    }
}

static void put_array(writer *w, text *to) {
    const variable *live = any_variable(w, KEEL_KIND_ARRAY, 0);
    if (live != NULL && chance(w, 75)) {
        put(to, "%s", live->name);
        return;
    }
    put(to, "paddle.tensor.create_array(\"float32\", ");
    put_tensors(w, to, &any_tensor);
    put(to, ")");
}

static void put_anything(writer *w, text *to, int depth) {
    static const keel_kind kinds[] = {KEEL_KIND_OBJECT, KEEL_KIND_OBJECT, KEEL_KIND_ARRAY,
                                      KEEL_KIND_LIST,   KEEL_KIND_TUPLE,  KEEL_KIND_DICT};
    const variable *live = any_variable(w, ONE_OF(w, kinds), 0);
    if (live != NULL && chance(w, 60)) {
        put(to, "%s", live->name);
        return;
    }
    switch (below(w, depth < 2 ? 12 : 9)) {
    case 0:
        put_data(w, to);
        break;
    case 1:
        put_integer_list(w, to);
        break;
    case 2:
        put_levels(w, to, first_rank(w) > 0 ? w->first.shape.extents[0] : 1, chance(w, 50));
        break;
    case 3:
        put_choice(w, to, "SAME|VALID|text|\\u00e9|");
        break;
    case 4:
        put(to, chance(w, 50) ? "None" : "[]");
        break;
    case 5:
        put_tensors(w, to, &any_tensor);
        break;
    case 9:
    case 10:
        put(to, "{\"w\": ");
        put_anything(w, to, depth + 1);
        put(to, chance(w, 80) ? ", \"b\": " : ", 1: ");
        put_tensor(w, to, &any_tensor);
        put(to, "}");
        break;
    case 11:
        put(to, "(");
        put_anything(w, to, depth + 1);
        put(to, ",)");
        break;
    default:
        put_tensor(w, to, &any_tensor);
    }
}

static void put_scalar(writer *w, text *to, const keel_param *param) {
    static const keel_dtype kinds[] = {KEEL_FLOAT32, KEEL_FLOAT32, KEEL_INT64, KEEL_INT64,
                                       KEEL_BOOL};
    keel_dtype like = ONE_OF(w, kinds);
    if (param->type == KEEL_PARAM_FLOAT && chance(w, 85)) {
        like = KEEL_FLOAT32;
    } else if (w->first.kind == KEEL_KIND_TENSOR && chance(w, 65)) {
        like = w->first.dtype;
    }
    bool as_tensor = chance(w, 3);
    put(to, as_tensor ? "paddle.to_tensor(" : "");
    put_elements(w, to, &(shape){0}, like, param->type == KEEL_PARAM_FLOAT && chance(w, 40));
    put(to, as_tensor ? ")" : "");
}

void put_argument(writer *w, text *to, const keel_param *param) {
    int rank = first_rank(w);
    if ((param->flags & KEEL_OR_NONE) && chance(w, 15)) {
        put(to, "None");
        return;
    }
    if (param->choices != NULL && chance(w, 20)) {
        put_choice(w, to, param->choices);
        return;
    }
    bool receiver = param == w->op->params;
    if (!receiver && param->type != KEEL_PARAM_INDEX && chance(w, w->mood.wild / 5)) {
        put_anything(w, to, 1);
        return;
    }
    switch (param->type) {
    case KEEL_PARAM_TENSOR:
    case KEEL_PARAM_OPERAND:
        if ((param->flags & KEEL_OR_NUMBER) && !receiver && chance(w, 25)) {
            put_scalar(w, to, param);
        } else {
            put_tensor(w, to, param);
        }
        break;
    case KEEL_PARAM_TENSORS:
        put_tensors(w, to, param);
        break;
    case KEEL_PARAM_ARRAY:
        put_array(w, to);
        break;
    case KEEL_PARAM_BOOL:
        put_number(w, to, KEEL_BOOL);
        break;
    case KEEL_PARAM_INT: {
        /* Paddle's functions on arrays take a position only as a tensor of shape [1]. */
        bool as_tensor = chance(w, w->op->places == KEEL_AT_TENSOR && !param->optional ? 75 : 2);
        put(to, as_tensor ? "paddle.to_tensor([" : "");
        put_integer(w, to, likely_integer(w));
        put(to, as_tensor ? "])" : "");
        break;
    }
    case KEEL_PARAM_FLOAT:
    case KEEL_PARAM_NUMBER:
        put_scalar(w, to, param);
        break;
    case KEEL_PARAM_DTYPE: {
        keel_dtype dtype = choose_dtype(w, param->dtypes != 0 ? param->dtypes : KEEL_ALL_DTYPES);
        put(to, chance(w, 80) ? "\"%s\"" : "paddle.%s", keel_dtype_name(dtype));
        break;
    }
    case KEEL_PARAM_AXIS:
        put_integer(w, to, between(w, -max_i64(rank, 1), max_i64(rank, 1) - 1));
        break;
    case KEEL_PARAM_NEW_AXIS:
        put_integer(w, to, between(w, -rank - 1, rank));
        break;
    case KEEL_PARAM_AXES:
        put_axes(w, to);
        break;
    case KEEL_PARAM_INTS:
        put_integer_list(w, to);
        break;
    case KEEL_PARAM_SHAPE:
        put_shape_argument(w, to);
        break;
    case KEEL_PARAM_CHOICE:
        put_choice(w, to, param->choices);
        break;
    case KEEL_PARAM_PATH:
        put(to, "\"%s\"", w->path);
        break;
    case KEEL_PARAM_INDEX:
        put_index(w, to);
        break;
    case KEEL_PARAM_DATA:
        put_data(w, to);
        break;
    case KEEL_PARAM_ANY:
    case KEEL_PARAM_FIXED:
        put_anything(w, to, 0);
        break;
    }
}

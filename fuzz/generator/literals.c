/* Numbers, dtypes and lists of them, as Python spells them. */
#include "generator/writer.h"

#include <inttypes.h>

keel_dtype choose_dtype(writer *w, uint32_t allowed) {
    static const keel_dtype common[] = {KEEL_FLOAT32, KEEL_FLOAT32, KEEL_FLOAT32, KEEL_FLOAT64,
                                        KEEL_INT64,   KEEL_INT32,   KEEL_BOOL};
    if (keel_dtype_in(KEEL_FLOAT64, allowed) && chance(w, w->mood.float64)) {
        return KEEL_FLOAT64;
    }
    for (int tries = 0; tries < 64; tries++) {
        keel_dtype dtype = ONE_OF(w, common);
        if (chance(w, 40)) {
            bool stored_only = !w->paddle_only && chance(w, 15);
            dtype = (keel_dtype)below(w, stored_only ? KEEL_DTYPE_COUNT : KEEL_FLOAT64 + 1);
        }
        if (keel_dtype_in(dtype, allowed)) {
            return dtype;
        }
    }
    return (keel_dtype)__builtin_ctz(allowed);
}

void put_extreme_integer(writer *w, text *to) {
    static const int powers[] = {4, 7, 8, 15, 16, 31, 31, 32, 32, 40, 61, 62, 62, 63, 63, 63};
    uint64_t power = UINT64_C(1) << ONE_OF(w, powers);
    int64_t highest = (int64_t)(power - 1);
    int64_t above = highest + (highest < INT64_MAX);
    int64_t choices[] = {highest, -highest - 1, -highest, above, above, above, -1, 0};
    put(to, "%" PRId64, ONE_OF(w, choices));
}

static const char *const float_edges[] = {
    "np.nan", "-np.nan", "np.inf",     "-np.inf",      "0.0",           "-0.0",
    "1.0",    "-1.0", /* the likeliest */
    "1e-40",  "5e-324",  "1e-08",      "65504.0",      "3e38",          "-3e38",
    "1e308",  "88.8",    "-104.0",     "-750.0",       "710.0",         "127.5",
    "256.0",  "32768.0", "16777217.0", "2147483648.0", "-2147483904.0", "9223372036854775808.0",
    "-1e19",
};
#define LIKELY_FLOAT_EDGES 8
#define INTEGER_EDGES 6

int64_t edge_count(keel_dtype dtype) {
    return keel_dtype_in(dtype, KEEL_INTEGERS) ? INTEGER_EDGES : COUNT_OF(float_edges);
}

int64_t likely_edge_count(keel_dtype dtype) {
    return min_i64(edge_count(dtype), LIKELY_FLOAT_EDGES);
}

/* An integer 0 comes last, so that the others can be divisors. */
static void put_edge(text *to, keel_dtype dtype, int64_t which) {
    if (!keel_dtype_in(dtype, KEEL_INTEGERS)) {
        put(to, "%s", float_edges[which]);
        return;
    }
    int bits = 8 * (int)keel_dtype_size(dtype) - (dtype != KEEL_UINT8);
    int64_t highest = bits < 63 ? (INT64_C(1) << bits) - 1 : INT64_MAX;
    int64_t lowest = dtype == KEEL_UINT8 ? 2 : -highest - 1;
    int64_t edges[INTEGER_EDGES] = {lowest, max_i64(lowest, -1), highest, 1, highest / 2 + 1, 0};
    put(to, "%" PRId64, edges[which]);
}

void put_edges(text *to, keel_dtype dtype, const shape *of) {
    bool matrix = of->rank > 1;
    for (int64_t i = 0; i < of->extents[0]; i++) {
        put(to, i > 0 ? ", " : "[");
        for (int64_t copy = 0; copy < (matrix ? of->extents[1] : 1); copy++) {
            put(to, copy > 0 ? ", " : matrix ? "[" : "");
            put_edge(to, dtype, i);
        }
        put(to, matrix ? "]" : "");
    }
    put(to, "]");
}

void put_number(writer *w, text *to, keel_dtype like) {
    if (like == KEEL_BOOL) {
        put(to, chance(w, 50) ? "True" : "False");
    } else if (chance(w, w->mood.special)) {
        int64_t count = edge_count(like);
        put_edge(to, like, between(w, 0, (chance(w, 50) ? count : count / 3) - 1));
    } else if (keel_dtype_in(like, KEEL_INTEGERS)) {
        put(to, "%" PRId64, between(w, like == KEEL_UINT8 ? 0 : -6, 9));
    } else if (!chance(w, w->mood.float64) && chance(w, 40)) {
        put(to, "%.1f", (double)between(w, -4, 6) / 2); /* ties, zeros and halves */
    } else {
        put(to, "%.2f", (double)between(w, -300, 300) / 100);
    }
}

static void put_nested(writer *w, text *to, const shape *of, int axis, keel_dtype dtype,
                       int64_t bound) {
    if (axis < of->rank) {
        put(to, "[");
        for (int64_t i = 0; i < of->extents[axis]; i++) {
            put(to, i > 0 ? ", " : "");
            put_nested(w, to, of, axis + 1, dtype, bound);
        }
        put(to, "]");
    } else if (bound <= 0) {
        put_number(w, to, dtype);
    } else if (keel_dtype_in(dtype, KEEL_FLOATS)) {
        put(to, "%.2f", (double)between(w, 5, 95) / 100);
    } else if (chance(w, w->mood.wild / 2 + 2)) {
        int64_t edges[] = {-1, -bound, -bound - 1, bound};
        put(to, "%" PRId64, ONE_OF(w, edges));
    } else {
        put(to, "%" PRId64, between(w, 0, bound - 1));
    }
}

void put_elements(writer *w, text *to, const shape *of, keel_dtype dtype, int64_t bound) {
    put_nested(w, to, of, 0, dtype, dtype == KEEL_BOOL ? 0 : bound);
}

/* Cuts `rows` into `parts` sequences, some of which may be empty. */
static void put_level(writer *w, text *to, int64_t rows, int64_t parts, bool offsets) {
    put(to, offsets ? "[0, " : "[");
    for (int64_t end = 0; parts > 0; parts--) {
        int64_t length = parts > 1 ? between(w, 0, rows - end) : rows - end;
        end += length;
        if (chance(w, w->mood.wild / 2)) {
            put_extreme_integer(w, to);
        } else {
            put(to, "%" PRId64, offsets ? end : length);
        }
        put(to, parts > 1 ? ", " : "]");
    }
}

void put_levels(writer *w, text *to, int64_t rows, bool offsets) {
    int64_t sequences = between(w, 1, 4);
    put(to, "[");
    if (chance(w, 25)) {
        put_level(w, to, sequences, between(w, 1, 2), offsets);
        put(to, ", ");
    }
    put_level(w, to, rows, sequences, offsets);
    put(to, "]");
}

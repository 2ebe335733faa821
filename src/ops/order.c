/* Sorting, and finding the largest and smallest elements.
 *
 * Elements become integer keys, whose order is total: NaN is beyond infinity, and -0 equals 0.
 * Equal elements keep their order. Only positions are computed; values are then taken by them. */
#include "ops/take.h"

#include "core/parallel.h"
#include "core/vector.h"

enum {
    KEY_BLOCK = 512,
    FEW_LANES = 8, /* side by side, which are too few for a vector */
    INSERTION_LIMIT =
        48, /* entries, up to which a radix sort's counters cost more than they save */
};

/* The wanted elements get the lowest keys. */
typedef struct direction {
    bool descending;
    bool nan_is_lowest; /* and not highest, before any reversal */
} direction;

/* Writes the keys of `count` elements, and returns the lowest. */
typedef int64_t (*key_function)(int64_t *keys, const void *from, int64_t stride, int64_t count,
                                direction order);

#define INTEGER_KEY(bits, type, infinity) (bits)
#define FLOAT_KEY(bits, type, infinity)                                                            \
    (((bits) & type##_MAX) > (infinity) ? nan : (bits) < 0 ? -((bits) & type##_MAX) : (bits))

#define KEY_LOOP(type, key, step)                                                                  \
    _Pragma("omp simd reduction(min : lowest)") for (int64_t i = 0; i < count; i++) {              \
        type bits;                                                                                 \
        memcpy(&bits, (const type *)from + i * (step), sizeof bits);                               \
        bits = (key) ^ reversal;                                                                   \
        keys[i] = bits;                                                                            \
        lowest = bits < lowest ? bits : lowest;                                                    \
    }

#define DEFINE_KEYS(isa, name, type, TYPE, key, infinity)                                          \
    TARGET_##isa static int64_t name##_##isa(int64_t *keys, const void *from, int64_t stride,      \
                                             int64_t count, direction order) {                     \
        const type reversal = order.descending ? -1 : 0;                                           \
        const type nan = order.nan_is_lowest ? -(infinity) - 1 : (infinity) + 1;                   \
        type lowest = TYPE##_MAX;                                                                  \
        (void)nan;                                                                                 \
        if (stride == 1) {                                                                         \
            KEY_LOOP(type, key(bits, TYPE, infinity), 1)                                           \
        } else {                                                                                   \
            KEY_LOOP(type, key(bits, TYPE, infinity), stride)                                      \
        }                                                                                          \
        return lowest;                                                                             \
    }

FOR_EACH_ISA_WITH(DEFINE_KEYS, int32_keys, int32_t, INT32, INTEGER_KEY, 0)
FOR_EACH_ISA_WITH(DEFINE_KEYS, int64_keys, int64_t, INT64, INTEGER_KEY, 0)
FOR_EACH_ISA_WITH(DEFINE_KEYS, float32_keys, int32_t, INT32, FLOAT_KEY, 0x7f800000)
FOR_EACH_ISA_WITH(DEFINE_KEYS, float64_keys, int64_t, INT64, FLOAT_KEY, INT64_C(0x7ff) << 52)

static const key_function key_functions[][ISA_COUNT] = {
    [KEEL_INT32] = BY_ISA(int32_keys),
    [KEEL_INT64] = BY_ISA(int64_keys),
    [KEEL_FLOAT32] = BY_ISA(float32_keys),
    [KEEL_FLOAT64] = BY_ISA(float64_keys),
};

typedef struct entry {
    int64_t key, position;
} entry;

static void insertion_sort(entry *entries, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        entry next = entries[i];
        int64_t place = i;
        for (; place > 0 && entries[place - 1].key > next.key; place--) {
            entries[place] = entries[place - 1];
        }
        entries[place] = next;
    }
}

/* A stable radix sort, from the highest digit in which the keys differ. Each level of recursion
 * settles five bits or more of the 64. */
static void sort_entries(entry *entries, entry *spare, int64_t count) {
    if (count <= INSERTION_LIMIT) {
        insertion_sort(entries, count);
        return;
    }
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        lowest = min_i64(lowest, entries[i].key);
        highest = max_i64(highest, entries[i].key);
    }
    if (lowest == highest) {
        return;
    }
    uint64_t width = (uint64_t)highest - (uint64_t)lowest;
    int digit_bits = (int)min_i64(63 - __builtin_clzll((uint64_t)count), 8);
    int shift = (int)max_i64(64 - __builtin_clzll(width) - digit_bits, 0);
    size_t digits = (size_t)(width >> shift) + 1;
    int64_t ends[256 + 1];
    memset(ends, 0, (digits + 1) * sizeof ends[0]);
    for (int64_t i = 0; i < count; i++) {
        spare[i] = entries[i];
        ends[(((uint64_t)entries[i].key - (uint64_t)lowest) >> shift) + 1]++;
    }
    for (size_t digit = 1; digit < digits; digit++) {
        ends[digit] += ends[digit - 1];
    }
    for (int64_t i = 0; i < count; i++) {
        entries[ends[((uint64_t)spare[i].key - (uint64_t)lowest) >> shift]++] = spare[i];
    }
    for (size_t digit = 0; shift > 0 && digit < digits; digit++) {
        int64_t start = digit == 0 ? 0 : ends[digit - 1];
        sort_entries(entries + start, spare, ends[digit] - start);
    }
}

/* Finds the first `wanted` positions of each lane, a lane being the elements along the axis. */
typedef struct ranking {
    keel_isa isa;
    key_function read_keys;
    direction order;
    const keel_layout *x;
    axis_split split;
    int64_t wanted;
    const keel_layout *out; /* int32 or int64 */

    /* The lanes are cut into parts, each with room for twice `room` entries. */
    int64_t parts;
    int64_t room;
    entry *entries;
} ranking;

static const char *element_at(const ranking *r, int64_t origin, int64_t position) {
    return (const char *)r->x->data +
           (origin + position * r->split.inner) * (int64_t)keel_dtype_size(r->x->dtype);
}

static int64_t read_block(const ranking *r, int64_t *keys, int64_t origin, int64_t first) {
    return r->read_keys(keys, element_at(r, origin, first), r->split.inner,
                        min_i64(KEY_BLOCK, r->split.extent - first), r->order);
}

static int64_t first_of_lane(const ranking *r, int64_t origin) {
    int64_t keys[KEY_BLOCK];
    entry best = {INT64_MAX, 0};
    for (int64_t first = 0; first < r->split.extent; first += KEY_BLOCK) {
        int64_t lowest = read_block(r, keys, origin, first);
        if (lowest < best.key) {
            int64_t i = 0;
            while (keys[i] != lowest) {
                i++;
            }
            best = (entry){lowest, first + i};
        }
    }
    return best.position;
}

#define DEFINE_LEADERS(isa)                                                                        \
    TARGET_##isa static void update_leaders_##isa(                                                 \
        int64_t *best, int64_t *positions, const int64_t *keys, int64_t position, int64_t count) { \
        VECTOR_LOOP                                                                                \
        for (int64_t i = 0; i < count; i++) {                                                      \
            positions[i] = keys[i] < best[i] ? position : positions[i];                            \
            best[i] = min_i64(keys[i], best[i]);                                                   \
        }                                                                                          \
    }
FOR_EACH_ISA(DEFINE_LEADERS)

/* The same for up to KEY_BLOCK lanes that lie side by side, and are read a row at a time. */
static void first_of_lanes(const ranking *r, int64_t origin, int64_t count, int64_t *positions) {
    static void (*const update[])(int64_t *, int64_t *, const int64_t *, int64_t, int64_t) =
        BY_ISA(update_leaders);
    int64_t best[KEY_BLOCK];
    int64_t keys[KEY_BLOCK];
    memset(positions, 0, (size_t)count * sizeof *positions);
    r->read_keys(best, element_at(r, origin, 0), 1, count, r->order);
    for (int64_t position = 1; position < r->split.extent; position++) {
        r->read_keys(keys, element_at(r, origin, position), 1, count, r->order);
        update[r->isa](best, positions, keys, position, count);
    }
}

/* Whenever the room is full, only the wanted entries stay, and later ones must beat the last. */
static void rank_lane(const ranking *r, int64_t origin, entry *entries) {
    int64_t keys[KEY_BLOCK];
    int64_t count = 0;
    bool open = true;
    int64_t bar = 0;
    for (int64_t first = 0; first < r->split.extent; first += KEY_BLOCK) {
        if (read_block(r, keys, origin, first) >= bar && !open) {
            continue;
        }
        int64_t length = min_i64(KEY_BLOCK, r->split.extent - first);
        for (int64_t i = 0; i < length; i++) {
            if (!open && keys[i] >= bar) {
                continue;
            }
            if (count == r->room) {
                sort_entries(entries, entries + r->room, count);
                count = r->wanted;
                bar = entries[count - 1].key;
                open = false;
            }
            entries[count++] = (entry){keys[i], first + i};
        }
    }
    sort_entries(entries, entries + r->room, count);
}

static void store_position(const ranking *r, int64_t at, int64_t position) {
    if (r->out->dtype == KEEL_INT64) {
        ((int64_t *)r->out->data)[at] = position;
    } else {
        ((int32_t *)r->out->data)[at] = (int32_t)position;
    }
}

static void rank_parts(const void *job, int64_t begin, int64_t end) {
    const ranking *r = job;
    axis_split split = r->split;
    int64_t each = divide_up(split.outer * split.inner, r->parts);
    int64_t last = min_i64(end * each, split.outer * split.inner);
    entry *entries = r->entries + begin * 2 * r->room;
    for (int64_t lane = begin * each, count = 1; lane < last; lane += count) {
        int64_t column = lane % split.inner;
        int64_t origin = (lane - column) * split.extent + column;
        if (r->wanted > 1) {
            rank_lane(r, origin, entries);
            for (int64_t i = 0; i < r->wanted; i++) {
                store_position(r, (lane - column) * r->wanted + column + i * split.inner,
                               entries[i].position);
            }
        } else if (split.inner < FEW_LANES) {
            store_position(r, lane, first_of_lane(r, origin));
        } else {
            int64_t positions[KEY_BLOCK];
            count = min_i64(min_i64(KEY_BLOCK, split.inner - column), last - lane);
            first_of_lanes(r, origin, count, positions);
            for (int64_t i = 0; i < count; i++) {
                store_position(r, lane + i, positions[i]);
            }
        }
    }
}

static keel_status rank_lanes(keel_frame *f, axis_split split, int64_t wanted, direction order) {
    keel_isa isa = f->cx->isa;
    ranking r = {isa, key_functions[f->work][isa], order, f->in[0], split, wanted, &f->out};
    r.parts = min_i64(split.outer * split.inner, f->cx->threads);
    r.room = min_i64(split.extent, 2 * wanted + 4);
    r.entries = keel_scratch(f->cx, (size_t)(r.parts * r.room), 2 * sizeof(entry));
    if (r.entries == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    parallel_for(f->cx, r.parts, (r.x->count + 32 * f->out.count) / r.parts, rank_parts, &r);
    return KEEL_OK;
}

static keel_status rank_infer(keel_frame *f) {
    set_out_shape(f, f->in[0]);
    f->out.shape[f->args[1].integer] = f->args[2].integer;
    f->out.dtype = KEEL_INT64;
    return KEEL_OK;
}

static keel_status rank_kernel(keel_frame *f) {
    return rank_lanes(f, layout_split(f->in[0], f->args[1].integer), f->args[2].integer,
                      (direction){.descending = f->args[3].integer});
}

/* The positions of the first `wanted` elements in order along an axis, which has that many. */
static DEFINE_OP(rank, .flags = KEEL_WIDENS,
                 .params = KEEL_PARAMS(X_PARAM(KEEL_PACKED), {"axis", KEEL_PARAM_INT},
                                       {"wanted", KEEL_PARAM_INT}, {"descending", KEEL_PARAM_BOOL}),
                 .infer = rank_infer, .kernel = rank_kernel, .grad = grad_zero);

/* The elements of the first argument at positions that `rank` found. */
static keel_tensor values_at(keel_frame *f, keel_tensor positions, int64_t axis) {
    return f->in[0]->rank == 0 ? OP(f, clone, f->args[0])
                               : OP(f, take, f->args[0], positions, axis);
}

static keel_status argsort(keel_frame *f) {
    int64_t extent = layout_split(f->in[0], f->args[1].integer).extent;
    return keel_return(f, OP(f, rank, f->args[0], f->args[1], extent, f->args[2]));
}

static keel_status sort(keel_frame *f) {
    TRY(argsort(f));
    return keel_return(f, values_at(f, f->result.tensor, f->args[1].integer));
}

#define DEFINE_SORT(id, result)                                                                    \
    DEFINE_OP(id, .doc = result " along an axis. NaN is the largest; the order is always stable.", \
              .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,                                \
              .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},                                      \
                                    {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(-1)},               \
                                    {"descending", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},     \
                                    {"stable", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}),        \
              .compose = (id))

DEFINE_SORT(argsort, "The positions that sort x");
DEFINE_SORT(sort, "The elements in order");

static keel_status topk(keel_frame *f) {
    int64_t wanted = f->args[1].integer;
    int64_t axis = is_none(f->args[2]) ? max_i64(f->in[0]->rank - 1, 0) : f->args[2].integer;
    int64_t extent = layout_split(f->in[0], axis).extent;
    if (wanted < 1 || wanted > extent) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "k is %" PRId64 ", outside 1 to the extent %" PRId64, wanted, extent);
    }
    keel_tensor positions = OP(f, rank, f->args[0], axis, wanted, f->args[3]);
    return keel_return(f, keel_retain(f->cx, KEEL_TUPLE(values_at(f, positions, axis), positions)));
}

DEFINE_OP(topk,
          .doc = "The k largest or smallest elements along an axis, always sorted, and their "
                 "positions. NaN is the largest.",
          .places = KEEL_EVERYWHERE, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"k", KEEL_PARAM_INT},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_NONE},
                                {"largest", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)},
                                {"sorted", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)}),
          .compose = topk);

static axis_split extreme_split(const keel_frame *f) {
    return is_none(f->args[1]) ? (axis_split){1, f->in[0]->count, 1}
                               : layout_split(f->in[0], f->args[1].integer);
}

static keel_status extreme_infer(keel_frame *f) {
    const keel_layout *x = f->in[0];
    int64_t extent = extreme_split(f).extent;
    if (extent == 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s has no element to choose",
                         SHAPE_TEXT(x));
    }
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = is_none(f->args[1]) || axis == f->args[1].integer;
        if (!reduced || f->args[2].integer) {
            f->out.shape[f->out.rank++] = reduced ? 1 : x->shape[axis];
        }
    }
    f->out.dtype = f->args[3].dtype;
    element last;
    return element_set(f->cx, &last, f->out.dtype, keel_int(extent - 1));
}

#define DEFINE_EXTREME(id, largest, which)                                                         \
    static keel_status id##_kernel(keel_frame *f) {                                                \
        return rank_lanes(f, extreme_split(f), 1, (direction){largest, !(largest)});               \
    }                                                                                              \
    DEFINE_OP(id,                                                                                  \
              .doc = "The position of the first NaN, or else the first " which                     \
                     " element, along an axis or in all of x.",                                    \
              .places = KEEL_EVERYWHERE, .flags = KEEL_WIDENS, .dtypes = KEEL_COMPUTABLE,          \
              .params =                                                                            \
                  KEEL_PARAMS(X_PARAM(KEEL_PACKED), {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_NONE},  \
                              {"keepdim", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},              \
                              {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_INDICES,                  \
                               KEEL_DEFAULT_STRING("int64")}),                                     \
              .infer = extreme_infer, .kernel = id##_kernel)

DEFINE_EXTREME(argmax, true, "largest");
DEFINE_EXTREME(argmin, false, "smallest");

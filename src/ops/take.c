#include "ops/take.h"

#include "core/parallel.h"
#include "core/vector.h"

#include <stdlib.h>

/* A value outside [-extent, extent) sets the top bit of one of the two terms. */
#define DEFINE_SCREEN(isa)                                                                         \
    TARGET_##isa static bool screen_##isa(const uint64_t *values, int64_t count,                   \
                                          uint64_t extent) {                                       \
        uint64_t signs = 0;                                                                        \
        for (int64_t i = 0; i < count; i++) {                                                      \
            signs |= (values[i] + extent) | (extent - 1 - values[i]);                              \
        }                                                                                          \
        return signs > INT64_MAX;                                                                  \
    }
FOR_EACH_ISA(DEFINE_SCREEN)

static keel_status check_index(keel_context *cx, const keel_layout *index, int64_t extent) {
    static bool (*const screens[])(const uint64_t *, int64_t, uint64_t) = BY_ISA(screen);
    const int64_t *values = index->data;
    bool suspect = screens[cx->isa](index->data, index->count, (uint64_t)extent);
    for (int64_t i = 0; suspect && i < index->count; i++) {
        if (values[i] < -extent || values[i] >= extent) {
            return keel_fail(cx, KEEL_ERROR_INDEX,
                             "index %" PRId64 " is outside an axis of extent %" PRId64, values[i],
                             extent);
        }
    }
    return KEEL_OK;
}

ALWAYS_INLINE int64_t wrap(int64_t index, int64_t extent) {
    return index + (extent & -(int64_t)(index < 0));
}

/* The axis of an index that runs along `axis` of x, or -1 if it has none. */
static int index_axis(const keel_layout *index, int axis, int64_t indexed) {
    if (index->rank == 1) {
        return axis == indexed ? 0 : -1;
    }
    return axis;
}

static int64_t selected_extent(const keel_layout *x, const keel_layout *index, int axis,
                               int64_t indexed) {
    int own = index_axis(index, axis, indexed);
    return axis == indexed || (own >= 0 && x->shape[axis] == 1) ? index->shape[own]
                                                                : x->shape[axis];
}

/* A selection is walked in three tensors at once: x, the taken or given values, and the index. */
enum { SPARSE, DENSE, INDEX, WALKED };

typedef struct walk_axis {
    int64_t extent;
    int64_t strides[WALKED];
} walk_axis;

typedef struct walk walk;

/* Moves `count` elements along the fastest axis, from these offsets on. */
typedef void (*row_function)(const walk *w, const int64_t *at, int64_t count);

struct walk {
    row_function row;
    void *data[WALKED];
    int64_t extent, stride; /* of the indexed axis of x */
    int rank;
    walk_axis axes[KEEL_MAX_RANK]; /* fastest first */
};

#define ROW_LOOP(move, sparse_offset, dense_offset)                                                \
    for (int64_t i = 0; i < count; i++) {                                                          \
        move(sparse + (sparse_offset), dense + (dense_offset), 1);                                 \
    }

/* `move` is one of the three below, each of which handles a run of adjacent elements. The common
 * strides have loops of their own. */
#define DEFINE_ROW(name, type, move)                                                               \
    static void name(const walk *w, const int64_t *at, int64_t count) {                            \
        type *sparse = (type *)w->data[SPARSE] + at[SPARSE];                                       \
        type *dense = (type *)w->data[DENSE] + at[DENSE];                                          \
        const int64_t *index = (const int64_t *)w->data[INDEX] + at[INDEX];                        \
        const walk_axis along = w->axes[0];                                                        \
        const int64_t *steps = along.strides;                                                      \
        const int64_t extent = w->extent;                                                          \
        const int64_t stride = w->stride;                                                          \
        const int64_t row = wrap(*index, extent) * stride;                                         \
        if (steps[SPARSE] == 1 && steps[DENSE] == 1 && steps[INDEX] == 0) {                        \
            move(sparse + row, dense, count);                                                      \
        } else if (steps[INDEX] == 0) {                                                            \
            ROW_LOOP(move, row + i * steps[SPARSE], i * steps[DENSE])                              \
        } else if (steps[SPARSE] == 0 && steps[DENSE] == 1 && steps[INDEX] == 1) {                 \
            ROW_LOOP(move, wrap(index[i], extent) * stride, i)                                     \
        } else {                                                                                   \
            ROW_LOOP(move, wrap(index[i * steps[INDEX]], extent) * stride + i * steps[SPARSE],     \
                     i * steps[DENSE])                                                             \
        }                                                                                          \
    }

#define TAKE(sparse, dense, count) memcpy(dense, sparse, (size_t)(count) * sizeof *(dense))
#define PUT(sparse, dense, count) TAKE(dense, sparse, count)
#define ADD(sparse, dense, count)                                                                  \
    for (int64_t k = 0; k < (count); k++) {                                                        \
        (sparse)[k] += (dense)[k];                                                                 \
    }

/* Elements are moved as bytes, since a complex one is aligned only as its halves are. */
#define DEFINE_MOVES(size)                                                                         \
    typedef struct bytes_##size {                                                                  \
        char bytes[size];                                                                          \
    } bytes_##size;                                                                                \
    DEFINE_ROW(take_##size, bytes_##size, TAKE)                                                    \
    DEFINE_ROW(put_##size, bytes_##size, PUT)

DEFINE_MOVES(1)
DEFINE_MOVES(2)
DEFINE_MOVES(4)
DEFINE_MOVES(8)
DEFINE_MOVES(16)
DEFINE_ROW(add_float32, float, ADD)
DEFINE_ROW(add_float64, double, ADD)
DEFINE_ROW(add_int32, uint32_t, ADD)
DEFINE_ROW(add_int64, uint64_t, ADD)

#define BY_SIZE(name)                                                                              \
    {[1] = name##_1, [2] = name##_2, [4] = name##_4, [8] = name##_8, [16] = name##_16}
static const row_function takers[] = BY_SIZE(take);
static const row_function putters[] = BY_SIZE(put);
static const row_function adders[] = {[KEEL_FLOAT32] = add_float32,
                                      [KEEL_FLOAT64] = add_float64,
                                      [KEEL_INT32] = add_int32,
                                      [KEEL_INT64] = add_int64};

static int64_t broadcast_stride(const keel_layout *layout, int axis) {
    return axis < 0 || layout->shape[axis] == 1 ? 0 : layout->strides[axis];
}

/* Returns the number of elements selected. */
static int64_t walk_init(walk *w, const keel_frame *f, const keel_layout *sparse,
                         const keel_layout *dense) {
    const keel_layout *index = f->in[1];
    int indexed = (int)f->args[2].integer;
    w->data[SPARSE] = sparse->data;
    w->data[DENSE] = dense->data;
    w->data[INDEX] = index->data;
    w->extent = sparse->shape[indexed];
    w->stride = sparse->strides[indexed];
    w->rank = 1;
    w->axes[0] = (walk_axis){1, {0}};
    int64_t count = 1;
    for (int axis = sparse->rank; axis-- > 0;) {
        int own = index_axis(index, axis, indexed);
        walk_axis next = {selected_extent(sparse, index, axis, indexed),
                          {axis == indexed ? 0 : broadcast_stride(sparse, axis),
                           broadcast_stride(dense, axis - (sparse->rank - dense->rank)),
                           broadcast_stride(index, own)}};
        walk_axis *last = &w->axes[w->rank - 1];
        bool continues = true;
        for (int k = 0; k < WALKED; k++) {
            continues = continues && next.strides[k] == last->strides[k] * last->extent;
        }
        if (last->extent == 1) {
            *last = next;
        } else if (continues || next.extent == 1) {
            last->extent *= next.extent;
        } else {
            w->axes[w->rank++] = next;
        }
        count *= next.extent;
    }
    return count;
}

static void walk_elements(const void *job, int64_t begin, int64_t end) {
    const walk *w = job;
    int64_t position[KEEL_MAX_RANK] = {0};
    for (int64_t i = 0, rest = begin; rest > 0; rest /= w->axes[i++].extent) {
        position[i] = rest % w->axes[i].extent;
    }
    while (begin < end) {
        int64_t at[WALKED] = {0};
        for (int i = 0; i < w->rank; i++) {
            for (int k = 0; k < WALKED; k++) {
                at[k] += position[i] * w->axes[i].strides[k];
            }
        }
        int64_t count = min_i64(w->axes[0].extent - position[0], end - begin);
        w->row(w, at, count);
        begin += count;
        position[0] = 0;
        for (int i = 1; i < w->rank && ++position[i] == w->axes[i].extent; i++) {
            position[i] = 0;
        }
    }
}

/* Gives `out` the shape of the selection. */
static keel_status infer_selection(keel_frame *f) {
    const keel_layout *index = f->in[1];
    int axis = (int)f->args[2].integer;
    set_out_shape(f, f->in[0]);
    for (int i = 0; i < f->out.rank; i++) {
        f->out.shape[i] = selected_extent(f->in[0], index, i, axis);
    }
    TRY(layout_measure(f->cx, &f->out));
    return check_index(f->cx, index, f->in[0]->shape[axis]);
}

static keel_status take_kernel(keel_frame *f) {
    walk w;
    w.row = takers[keel_dtype_size(f->dtype)];
    walk_init(&w, f, f->in[0], &f->out);
    /* To read much of x the slow way costs more than to copy it first, tile by tile. */
    if (llabs(w.axes[0].strides[SPARSE]) > 1 && f->out.count >= f->in[0]->count / 2) {
        keel_layout packed;
        keel_tensor copy =
            tensor_handle(f->cx, tensor_copy(f->cx, tensor_argument(f, 0), f->dtype));
        TRY(keel_describe(f->cx, copy, &packed));
        walk_init(&w, f, &packed, &f->out);
    }
    parallel_for(f->cx, f->out.count, 2, walk_elements, &w);
    return KEEL_OK;
}

static keel_tensor take_grad(keel_gradient *g, size_t input) {
    keel_tensor sums = g->total.bits != 0 ? g->total
                                          : OP(g, zeros, keel_input_shape(g, input),
                                               CALL(g, tensor_dtype, g->grad));
    return add_over(g->cx, sums, keel_saved(g, 1), g->args[2].integer, g->grad);
}

#define INDEX_PARAM(name, flags)                                                                   \
    {name, KEEL_PARAM_TENSOR, KEEL_PACKED | KEEL_CONSTANT | (flags), KEEL_ONLY(KEEL_INT64)}
#define SELECTION_PARAMS                                                                           \
    {"x", KEEL_PARAM_TENSOR}, INDEX_PARAM("index", KEEL_SAVED), { "axis", KEEL_PARAM_INT }

DEFINE_OP(take, .params = KEEL_PARAMS(SELECTION_PARAMS), .infer = infer_selection,
          .kernel = take_kernel, .grad = take_grad);

static keel_status put_infer(keel_frame *f) {
    assert(f->in[3]->dtype == f->dtype);
    TRY(infer_selection(f));
    return infer_same(f);
}

/* On one thread, so that values for one element arrive in order. */
static keel_status write_selection(keel_frame *f, row_function row) {
    walk w;
    w.row = row;
    walk_elements(&w, 0, walk_init(&w, f, &f->out, f->in[3]));
    return KEEL_OK;
}

static keel_status put_kernel(keel_frame *f) {
    return write_selection(f, putters[keel_dtype_size(f->dtype)]);
}

static keel_status put_sum_kernel(keel_frame *f) { return write_selection(f, adders[f->dtype]); }

static keel_tensor put_sum_grad(keel_gradient *g, size_t input) {
    return input == 0 ? g->grad : OP(g, take, g->grad, keel_saved(g, 1), g->args[2]);
}

/* Where the selection holds a value that a later one overwrote. */
static keel_tensor overwritten(keel_gradient *g) {
    keel_value x = keel_input_shape(g, 0);
    keel_value given = keel_input_shape(g, 1);
    int64_t axis = g->args[2].integer;
    int64_t count = given.ints[given.count == 1 ? 0 : axis];
    int64_t along[KEEL_MAX_RANK];
    int64_t slots[KEEL_MAX_RANK];
    for (size_t i = 0; i < x.count; i++) {
        along[i] = 1;
        slots[i] = given.count == 1 ? 1 : given.ints[i];
    }
    along[axis] = count;
    slots[axis] = x.ints[axis];
    keel_tensor index = keel_saved(g, 1);
    keel_tensor order = OP(g, reshape, OP(g, arange, count), keel_ints(along, x.count));
    keel_tensor last = OP(g, zeros, keel_ints(slots, x.count), keel_type(KEEL_INT64));
    last = OP(g, put_, last, index, axis, order);
    return keel_not_equal(g->cx, OP(g, take, last, index, axis), order);
}

static keel_tensor put_grad(keel_gradient *g, size_t input) {
    if (input != 0) {
        return OP(g, masked_fill, put_sum_grad(g, input), overwritten(g), 0);
    }
    keel_tensor zero = OP(g, zeros, keel_ints(NULL, 0), CALL(g, tensor_dtype, g->grad));
    return OP(g, put, g->grad, keel_saved(g, 1), g->args[2], zero);
}

#define PUT_FIELDS                                                                                 \
    .flags = KEEL_UPDATES, .params = KEEL_PARAMS(SELECTION_PARAMS, {"values", KEEL_PARAM_TENSOR}), \
    .empty = KEEL_EMPTY_KERNEL, .infer = put_infer

DEFINE_OP_AND_IN_PLACE(put, PUT_FIELDS, .kernel = put_kernel, .grad = put_grad);
static DEFINE_OP(put_sum_, .in_place = true, PUT_FIELDS, .kernel = put_sum_kernel,
                 .grad = put_sum_grad);

/* Whether float32 sums over this index would be long enough to lose accuracy. */
static keel_status repeats_often(keel_context *cx, keel_tensor index, int64_t extent, bool *often) {
    enum { OFTEN = 16 };
    keel_layout packed;
    TRY(keel_describe(cx, keel_contiguous(cx, index), &packed));
    if (packed.count <= OFTEN) {
        return KEEL_OK;
    }
    TRY(check_index(cx, &packed, extent));
    uint8_t *seen = keel_scratch(cx, (size_t)extent, 1);
    if (seen == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    memset(seen, 0, (size_t)extent);
    for (int64_t i = 0; i < packed.count && !*often; i++) {
        *often = ++seen[wrap(((const int64_t *)packed.data)[i], extent)] > OFTEN;
    }
    return KEEL_OK;
}

keel_tensor add_over(keel_context *cx, keel_tensor sums, keel_tensor index, int64_t axis,
                     keel_tensor values) {
    const tensor *target = tensor_of(cx, sums);
    if (target == NULL) {
        return tensor_handle(cx, NULL);
    }
    const keel_layout *layout = &target->layout;
    keel_dtype work = cast_work_dtype(layout->dtype);
    bool wide = false;
    if (work == KEEL_FLOAT32 && layout->count > 0 &&
        repeats_often(cx, index, layout->shape[axis], &wide) != KEEL_OK) {
        return tensor_handle(cx, NULL);
    }
    work = wide ? KEEL_FLOAT64 : work;
    keel_tensor added = KEEL_OP(cx, put_sum_, KEEL_OP(cx, astype, sums, keel_type(work)), index,
                                axis, KEEL_OP(cx, astype, values, keel_type(work)));
    return work == layout->dtype ? added : keel_copy_(cx, sums, added);
}

static keel_status merge_infer(keel_frame *f) {
    TRY(check_index(f->cx, f->in[0], f->args[1].integer));
    TRY(check_index(f->cx, f->in[2], f->args[3].integer));
    set_out_shape(f, f->in[0]);
    return layout_broadcast(f->cx, &f->out, f->in[2]);
}

static void merge_run(void *out, const void *const *in, size_t count, const void *constants) {
    int64_t outer_extent = ((const keel_value *)constants)[1].integer;
    int64_t inner_extent = ((const keel_value *)constants)[3].integer;
    const int64_t *outer = in[0];
    const int64_t *inner = in[1];
    for (size_t i = 0; i < count; i++) {
        ((int64_t *)out)[i] =
            wrap(outer[i], outer_extent) * inner_extent + wrap(inner[i], inner_extent);
    }
}

static keel_status merge_kernel(keel_frame *f) {
    loop merging = {merge_run, f->args, 2, 2, {KEEL_INT64, KEEL_INT64}, KEEL_INT64};
    loop_run(f->cx, &merging, &f->out, (const keel_layout *[]){f->in[0], f->in[2]});
    return KEEL_OK;
}

DEFINE_OP(merge_indices,
          .params = KEEL_PARAMS(INDEX_PARAM("outer", 0), {"outer_extent", KEEL_PARAM_INT},
                                INDEX_PARAM("inner", 0), {"inner_extent", KEEL_PARAM_INT}),
          .infer = merge_infer, .kernel = merge_kernel);

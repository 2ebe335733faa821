/* Ops on the sequences of a LoD's last level, each of which moves rows by an index. */
#include "ops/take.h"

static keel_status read_sequences(keel_frame *f, lod_level *sequences) {
    const lod *self = tensor_argument(f, 0)->lod;
    if (self == NULL) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "the tensor has no LoD to give its sequences");
    }
    *sequences = self->levels[self->depth - 1];
    return KEEL_OK;
}

static int64_t length_of(lod_level sequences, size_t i) {
    return sequences.offsets[i + 1] - sequences.offsets[i];
}

/* A 1-d int64 tensor that is being written. */
typedef struct integers {
    keel_tensor tensor;
    int64_t *data;
} integers;

static keel_status integers_new(keel_context *cx, int64_t count, integers *result) {
    void *data = NULL;
    result->tensor = keel_allocate(cx, KEEL_INT64, 1, &count, &data);
    result->data = data;
    return keel_check(result->tensor);
}

/* The shape of `x` with `rows` rows, in `room`. */
static keel_value with_rows(const keel_layout *x, int64_t rows, int64_t room[KEEL_MAX_RANK]) {
    memcpy(room, x->shape, (size_t)x->rank * sizeof *room);
    room[0] = rows;
    return keel_ints(room, (size_t)x->rank);
}

/* The sequences that are not empty. */
typedef struct groups {
    int64_t count;
    integers numbers, firsts, lasts, lengths; /* of each */
    integers owners;                          /* the group of each row */
} groups;

static keel_status find_groups(keel_frame *f, lod_level sequences, groups *g) {
    g->count = 0;
    for (size_t i = 0; i + 1 < sequences.count; i++) {
        g->count += length_of(sequences, i) > 0;
    }
    TRY(integers_new(f->cx, g->count, &g->numbers));
    TRY(integers_new(f->cx, g->count, &g->firsts));
    TRY(integers_new(f->cx, g->count, &g->lasts));
    TRY(integers_new(f->cx, g->count, &g->lengths));
    TRY(integers_new(f->cx, f->in[0]->shape[0], &g->owners));
    for (int64_t group = 0, i = 0; group < g->count; i++) {
        if (length_of(sequences, (size_t)i) == 0) {
            continue;
        }
        g->numbers.data[group] = i;
        g->firsts.data[group] = sequences.offsets[i];
        g->lasts.data[group] = sequences.offsets[i + 1] - 1;
        g->lengths.data[group] = length_of(sequences, (size_t)i);
        for (int64_t row = sequences.offsets[i]; row < sequences.offsets[i + 1]; row++) {
            g->owners.data[row] = group;
        }
        group++;
    }
    return KEEL_OK;
}

/* Rows are put in their groups' places from the smallest to the first largest, which stays. */
static keel_tensor pool_largest(keel_frame *f, const groups *g) {
    int64_t room[KEEL_MAX_RANK];
    keel_tensor rising = OP(f, flip, OP(f, argsort, f->args[0], 0, true), 0);
    keel_tensor largest = OP(f, zeros, with_rows(f->in[0], g->count, room), keel_type(KEEL_INT64));
    largest = OP(f, put_, largest, OP(f, getitem, g->owners.tensor, rising), 0, rising);
    return OP(f, take, f->args[0], largest, 0);
}

static keel_tensor pool_sums(keel_frame *f, const groups *g, keel_value kind) {
    int64_t room[KEEL_MAX_RANK];
    keel_tensor sums = OP(f, zeros, with_rows(f->in[0], g->count, room), keel_type(KEEL_FLOAT64));
    sums = add_over(f->cx, sums, g->owners.tensor, 0, f->args[0].tensor);
    if (!keel_is(kind, "sum")) {
        for (int axis = 1; axis < f->in[0]->rank; axis++) {
            room[axis] = 1;
        }
        keel_tensor lengths =
            OP(f, reshape, OP(f, astype, g->lengths.tensor, keel_type(KEEL_FLOAT64)),
               keel_ints(room, (size_t)f->in[0]->rank));
        sums = OP(f, divide, sums, keel_is(kind, "sqrt") ? keel_sqrt(f->cx, lengths) : lengths);
    }
    return OP(f, astype, sums, keel_type(f->dtype));
}

/* Returns a tensor that the op has just made, with these levels. */
static keel_status return_with_lod(keel_frame *f, keel_tensor result, const lod_level *levels,
                                   size_t depth) {
    TRY(keel_return(f, result));
    tensor *out = tensor_of(f->cx, result);
    object_release(f->cx, out->lod);
    return lod_new(f->cx, levels, depth, &out->layout, &out->lod);
}

static keel_status sequence_pool(keel_frame *f) {
    keel_value kind = f->args[1];
    lod_level sequences = {0};
    groups g;
    TRY(read_sequences(f, &sequences));
    TRY(find_groups(f, sequences, &g));
    keel_tensor pooled;
    if (keel_is(kind, "first") || keel_is(kind, "last")) {
        pooled = OP(f, take, f->args[0], (keel_is(kind, "first") ? g.firsts : g.lasts).tensor, 0);
    } else {
        pooled = keel_is(kind, "max") ? pool_largest(f, &g) : pool_sums(f, &g, kind);
    }
    int64_t room[KEEL_MAX_RANK];
    keel_tensor out = OP(f, full, with_rows(f->in[0], (int64_t)sequences.count - 1, room),
                         f->args[3], keel_type(f->dtype));
    const lod *levels = tensor_argument(f, 0)->lod;
    return return_with_lod(f, OP(f, put_, out, g.numbers.tensor, 0, pooled), levels->levels,
                           levels->depth - 1);
}

DEFINE_OP(sequence_pool,
          .doc = "One row for each sequence of the last level, which is dropped; pad_value for an "
                 "empty one. is_test changes nothing.",
          .places = KEEL_AT_OPS, .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_TENSOR},
                                {"pool_type", KEEL_PARAM_CHOICE,
                                 .choices = "average|sum|sqrt|max|first|last"},
                                {"is_test", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                {"pad_value", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(0)}),
          .compose = sequence_pool);

/* Where each row of the sequences lies when each sequence has `width` rows. */
static keel_status padded_rows(keel_context *cx, lod_level sequences, int64_t width,
                               integers *rows) {
    TRY(integers_new(cx, sequences.offsets[sequences.count - 1], rows));
    for (size_t i = 0; i + 1 < sequences.count; i++) {
        for (int64_t k = 0; k < length_of(sequences, i); k++) {
            rows->data[sequences.offsets[i] + k] = (int64_t)i * width + k;
        }
    }
    return KEEL_OK;
}

static keel_status sequence_pad(keel_frame *f) {
    lod_level sequences = {0};
    integers lengths;
    TRY(read_sequences(f, &sequences));
    TRY(integers_new(f->cx, (int64_t)sequences.count - 1, &lengths));
    int64_t longest = 0;
    for (size_t i = 0; i + 1 < sequences.count; i++) {
        lengths.data[i] = length_of(sequences, i);
        longest = max_i64(longest, lengths.data[i]);
    }
    int64_t width = is_none(f->args[2]) ? longest : f->args[2].integer;
    if (width < longest) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "maxlen %" PRId64 " is below the longest sequence's %" PRId64 " rows",
                         width, longest);
    }
    keel_layout padded = *f->in[0];
    padded.shape[0] = width;
    TRY(layout_insert_axis(f->cx, &padded, 0, (int64_t)sequences.count - 1));
    keel_tensor out =
        OP(f, expand, OP(f, astype, f->args[1], keel_type(f->dtype)), layout_shape(&padded));
    TRY(keel_check(out));
    integers rows;
    TRY(padded_rows(f->cx, sequences, width, &rows));
    TRY(keel_check(OP(f, put_, OP(f, flatten, out, 0, 1), rows.tensor, 0, f->args[0])));
    return keel_return(f, keel_retain(f->cx, KEEL_TUPLE(out, lengths.tensor)));
}

DEFINE_OP(sequence_pad,
          .doc = "The sequences along a new first axis, filled up to maxlen rows or to the longest "
                 "with pad_value, which broadcasts; and their lengths.",
          .places = KEEL_AT_OPS, .dtypes = KEEL_COMPUTABLE,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                {"pad_value", KEEL_PARAM_TENSOR, .dtypes = KEEL_COMPUTABLE},
                                {"maxlen", KEEL_PARAM_INT, KEEL_DEFAULT_NONE}),
          .compose = sequence_pad);

static keel_status sequence_unpad(keel_frame *f) {
    const keel_layout *x = f->in[0];
    keel_value lengths = f->args[1];
    if (x->rank < 2 || lengths.count != (size_t)x->shape[0]) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shape %s is not that of %zu padded sequences",
                         SHAPE_TEXT(x), lengths.count);
    }
    integers offsets;
    TRY(integers_new(f->cx, x->shape[0] + 1, &offsets));
    offsets.data[0] = 0;
    for (size_t i = 0; i < lengths.count; i++) {
        if (lengths.ints[i] < 0 || lengths.ints[i] > x->shape[1]) {
            return keel_fail(f->cx, KEEL_ERROR_VALUE, "length %" PRId64 " is outside 0 to %" PRId64,
                             lengths.ints[i], x->shape[1]);
        }
        offsets.data[i + 1] = offsets.data[i] + lengths.ints[i];
    }
    lod_level sequences = {offsets.data, lengths.count + 1};
    integers rows;
    TRY(padded_rows(f->cx, sequences, x->shape[1], &rows));
    keel_tensor out = OP(f, take, OP(f, flatten, f->args[0], 0, 1), rows.tensor, 0);
    return return_with_lod(f, out, &sequences, lengths.count > 0);
}

DEFINE_OP(sequence_unpad,
          .doc = "The first length[i] rows of each x[i], one after another, with their LoD.",
          .places = KEEL_AT_OPS,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"length", KEEL_PARAM_INTS}),
          .compose = sequence_unpad);

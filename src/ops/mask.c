/* Turning a mask into an index. */
#include "ops/take.h"

static int64_t count_true(const uint8_t *mask, int64_t count) {
    int64_t total = 0;
    for (int64_t i = 0; i < count;) {
        uint16_t part = 0; /* narrow, so that a vector holds many */
        for (int64_t end = min_i64(i + UINT16_MAX, count); i < end; i++) {
            part += mask[i] != 0;
        }
        total += part;
    }
    return total;
}

static keel_status positions_infer(keel_frame *f) {
    f->out.dtype = KEEL_INT64;
    f->out.rank = f->args[1].integer ? 1 : 2;
    f->out.shape[0] = count_true(f->in[0]->data, f->in[0]->count);
    f->out.shape[1] = f->in[0]->rank;
    return KEEL_OK;
}

static keel_status positions_kernel(keel_frame *f) {
    const keel_layout *mask = f->in[0];
    int leading = f->args[1].integer ? 0 : mask->rank - 1;
    int64_t width = leading + 1;
    int64_t columns = leading == 0 ? mask->count : mask->shape[leading];
    int64_t coordinates[KEEL_MAX_RANK] = {0};
    int64_t *out = f->out.data;
    int64_t *end = out + f->out.count;
    /* Every column is written and only a true one kept, which spares a branch that cannot be
     * predicted. The loops are bounded by both tensors, whatever the mask holds by now. */
    for (int64_t first = 0; first < mask->count; first += columns) {
        const uint8_t *row = (const uint8_t *)mask->data + first;
        int64_t *found = out;
        for (int64_t column = 0; column < columns && out < end; column++) {
            out[leading] = column;
            out += width & -(int64_t)(row[column] != 0);
        }
        for (int axis = 0; axis < leading; axis++) {
            for (int64_t *next = found; next < out; next += width) {
                next[axis] = coordinates[axis];
            }
        }
        for (int axis = leading - 1; axis >= 0 && ++coordinates[axis] == mask->shape[axis];) {
            coordinates[axis--] = 0;
        }
    }
    return KEEL_OK;
}

DEFINE_OP(positions,
          .params = KEEL_PARAMS({"mask", KEEL_PARAM_TENSOR, KEEL_PACKED, KEEL_ONLY(KEEL_BOOL)},
                                {"flat", KEEL_PARAM_BOOL}),
          .infer = positions_infer, .kernel = positions_kernel);

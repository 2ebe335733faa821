#include "elements.h"

#include <inttypes.h>
#include <stdio.h>

keel_status cli_read_tensor(keel_context *cx, keel_value checkpoint, size_t index,
                            keel_layout *layout) {
    keel_tensor x = KEEL_OP(cx, contiguous, keel_checkpoint_read(cx, checkpoint, index));
    return keel_describe(cx, x, layout);
}

static keel_status cast_batch(keel_context *cx, keel_dtype dtype, const void *data,
                              cli_batch *batch) {
    double wide[CLI_BATCH];
    size_t count = (size_t)batch->count;
    keel_tensor x =
        keel_from_data(cx, dtype, 1, &batch->count, data, count * keel_dtype_size(dtype));
    keel_status status = keel_read(cx, x, KEEL_FLOAT64, wide, count * sizeof *wide);
    for (size_t i = 0; status == KEEL_OK && i < count; i++) {
        batch->real[i] = wide[i];
    }
    keel_release(cx, x);
    return status;
}

keel_status cli_read_batch(keel_context *cx, const keel_layout *layout, int64_t first,
                           cli_batch *batch) {
    keel_dtype dtype = layout->dtype;
    const void *data = (const char *)layout->data + (size_t)first * keel_dtype_size(dtype);
    batch->count = layout->count - first < CLI_BATCH ? layout->count - first : CLI_BATCH;
    if (dtype != KEEL_INT64 && keel_dtype_in(dtype, KEEL_CASTABLE)) {
        return cast_batch(cx, dtype, data, batch);
    }
    for (int64_t i = 0; i < batch->count; i++) {
        if (dtype == KEEL_INT64) {
            batch->real[i] = ((const int64_t *)data)[i];
        } else if (dtype == KEEL_UINT64) {
            batch->real[i] = ((const uint64_t *)data)[i];
        } else if (dtype == KEEL_COMPLEX64) {
            batch->real[i] = ((const float *)data)[2 * i];
            batch->imaginary[i] = ((const float *)data)[2 * i + 1];
        } else {
            batch->real[i] = ((const double *)data)[2 * i];
            batch->imaginary[i] = ((const double *)data)[2 * i + 1];
        }
    }
    return KEEL_OK;
}

const char *cli_shape(char text[CLI_SHAPE_SIZE], const int64_t *shape, int rank) {
    size_t size = 0;
    text[size++] = '[';
    for (int axis = 0; axis < rank; axis++) {
        size += (size_t)snprintf(text + size, CLI_SHAPE_SIZE - size, "%s%" PRId64,
                                 axis > 0 ? ", " : "", shape[axis]);
    }
    memcpy(text + size, "]", sizeof "]");
    return text;
}

/* The names and sizes of dtypes. */
#include <keel/value.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = {"bool", 1},
    [KEEL_INT8] = {"int8", 1},
    [KEEL_UINT8] = {"uint8", 1},
    [KEEL_INT16] = {"int16", 2},
    [KEEL_INT32] = {"int32", 4},
    [KEEL_INT64] = {"int64", 8},
    [KEEL_FLOAT16] = {"float16", 2},
    [KEEL_BFLOAT16] = {"bfloat16", 2},
    [KEEL_FLOAT32] = {"float32", 4},
    [KEEL_FLOAT64] = {"float64", 8},
    [KEEL_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [KEEL_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [KEEL_UINT16] = {"uint16", 2},
    [KEEL_UINT32] = {"uint32", 4},
    [KEEL_UINT64] = {"uint64", 8},
    [KEEL_COMPLEX64] = {"complex64", 8},
    [KEEL_COMPLEX128] = {"complex128", 16},
};

const char *keel_dtype_name(keel_dtype dtype) {
    return keel_dtype_in(dtype, KEEL_ALL_DTYPES) ? dtypes[dtype].name : "invalid";
}

size_t keel_dtype_size(keel_dtype dtype) {
    return keel_dtype_in(dtype, KEEL_ALL_DTYPES) ? dtypes[dtype].size : 0;
}

bool keel_dtype_find(const char *name, size_t length, keel_dtype *dtype) {
    for (int i = 0; i < KEEL_DTYPE_COUNT; i++) {
        if (keel_is(keel_text(name, length), dtypes[i].name)) {
            *dtype = (keel_dtype)i;
            return true;
        }
    }
    return false;
}

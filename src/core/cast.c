/* A cast widens to the source's work dtype, which is exact, and then converts once. */
#include "core/cast.h"

#include "core/value.h"
#include "core/vector.h"

#include <inttypes.h>
#include <math.h>

ALWAYS_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

ALWAYS_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* float16 has 5 exponent bits with bias 15, and 10 fraction bits. */
#define FLOAT_SIGN UINT32_C(0x80000000)
#define FLOAT_INFINITY UINT32_C(0x7f800000)
#define HALF_REBIAS ((UINT32_C(127) - 15) << 23)

ALWAYS_INLINE float float_of_half(uint32_t half) {
    uint32_t size = half & 0x7fff;
    uint32_t bits = (size << 13) + HALF_REBIAS;
    bits = size >= 0x7c00 ? bits | FLOAT_INFINITY : bits;
    bits = size < 0x0400 ? bits_of_float((float)(int32_t)size * 0x1p-24F) : bits;
    return float_of_bits(bits | (half & 0x8000) << 16);
}

ALWAYS_INLINE uint16_t half_of_float(float value) {
    uint32_t size = bits_of_float(value) & ~FLOAT_SIGN;
    uint32_t half = (size - HALF_REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
    /* A float near 0.5 has the spacing of a subnormal half, so adding 0.5 does the rounding. */
    uint32_t subnormal = bits_of_float(float_of_bits(size) + 0.5F) - bits_of_float(0.5F);
    half = size < bits_of_float(0x1p-14F) ? subnormal : half;
    half = size >= bits_of_float(0x1p16F) ? 0x7c00 : half;
    half = size > FLOAT_INFINITY ? 0x7e00 : half;
    return (uint16_t)(half | (bits_of_float(value) & FLOAT_SIGN) >> 16);
}

ALWAYS_INLINE uint16_t bfloat_of_float(float value) {
    uint32_t bits = bits_of_float(value);
    bool nan = (bits & ~FLOAT_SIGN) > FLOAT_INFINITY;
    return (uint16_t)((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Rounds to odd, so that rounding again to a half type gives what one rounding would. */
ALWAYS_INLINE float odd_float(double value) {
    float nearest = (float)value;
    uint32_t toward_zero = bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));
    return (double)nearest == value ? nearest : float_of_bits(toward_zero | 1);
}

/* The same from an integer: bits that a double would round away leave their mark on one it keeps.
 */
ALWAYS_INLINE float odd_float_of_integer(int64_t value) {
    bool exact = (value & 0x7ff) == 0 || (value > -(INT64_C(1) << 53) && value < INT64_C(1) << 53);
    return odd_float((double)(exact ? value : (value & ~INT64_C(0x7ff)) | 0x800));
}

/* e4m3fn is a float16 with one exponent bit less, no infinity and one NaN of each sign. */
ALWAYS_INLINE float float_of_e4m3(uint32_t byte) {
    float value = float_of_half((byte & 0x80) << 8 | (byte & 0x7f) << 7) * 0x1p8F;
    return (byte & 0x7f) == 0x7f ? NAN : value;
}

typedef void (*converter)(void *to, const void *from, size_t count);

#define CONVERTER_FOR(isa, name, to_type, from_type, expression)                                   \
    TARGET_##isa static void name##_##isa(void *to, const void *from, size_t count) {              \
        VECTOR_LOOP                                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            from_type a = ((const from_type *)from)[i];                                            \
            ((to_type *)to)[i] = (to_type)(expression);                                            \
        }                                                                                          \
    }
#define CONVERTER(...) FOR_EACH_ISA_WITH(CONVERTER_FOR, __VA_ARGS__)

CONVERTER(widen_bool, int32_t, uint8_t, a != 0)
CONVERTER(widen_int8, int32_t, int8_t, a)
CONVERTER(widen_uint8, int32_t, uint8_t, a)
CONVERTER(widen_int16, int32_t, int16_t, a)
CONVERTER(widen_uint16, int32_t, uint16_t, a)
CONVERTER(widen_uint32, int64_t, uint32_t, a)
CONVERTER(widen_float16, float, uint16_t, float_of_half(a))
CONVERTER(widen_bfloat16, float, uint16_t, float_of_bits((uint32_t)a << 16))
CONVERTER(widen_e4m3, float, uint8_t, float_of_e4m3(a))
CONVERTER(widen_e5m2, float, uint8_t, float_of_half((uint32_t)a << 8))

static const struct {
    keel_dtype work;
    converter widen[ISA_COUNT];
} sources[KEEL_UINT64] = {
    [KEEL_BOOL] = {KEEL_INT32, BY_ISA(widen_bool)},
    [KEEL_INT8] = {KEEL_INT32, BY_ISA(widen_int8)},
    [KEEL_UINT8] = {KEEL_INT32, BY_ISA(widen_uint8)},
    [KEEL_INT16] = {KEEL_INT32, BY_ISA(widen_int16)},
    [KEEL_UINT16] = {KEEL_INT32, BY_ISA(widen_uint16)},
    [KEEL_INT32] = {KEEL_INT32},
    [KEEL_UINT32] = {KEEL_INT64, BY_ISA(widen_uint32)},
    [KEEL_INT64] = {KEEL_INT64},
    [KEEL_FLOAT8_E4M3FN] = {KEEL_FLOAT32, BY_ISA(widen_e4m3)},
    [KEEL_FLOAT8_E5M2] = {KEEL_FLOAT32, BY_ISA(widen_e5m2)},
    [KEEL_FLOAT16] = {KEEL_FLOAT32, BY_ISA(widen_float16)},
    [KEEL_BFLOAT16] = {KEEL_FLOAT32, BY_ISA(widen_bfloat16)},
    [KEEL_FLOAT32] = {KEEL_FLOAT32},
    [KEEL_FLOAT64] = {KEEL_FLOAT64},
};

#define WRAP(to_type, from_type, low, high) a
#define SATURATE(to_type, from_type, low, high)                                                    \
    a >= (from_type)(high) ? (high) : a > (from_type)(low) ? (to_type)a : a == a ? (low) : 0

/* From one work dtype to every compute type. `as_float` is `a` as a float, exact or odd. */
#define CONVERTERS_FROM(name, type, to_integer, as_float)                                          \
    CONVERTER(name##_bool, uint8_t, type, a != 0)                                                  \
    CONVERTER(name##_int8, int8_t, type, to_integer(int8_t, type, INT8_MIN, INT8_MAX))             \
    CONVERTER(name##_uint8, uint8_t, type, to_integer(uint8_t, type, 0, UINT8_MAX))                \
    CONVERTER(name##_int16, int16_t, type, to_integer(int16_t, type, INT16_MIN, INT16_MAX))        \
    CONVERTER(name##_int32, int32_t, type, to_integer(int32_t, type, INT32_MIN, INT32_MAX))        \
    CONVERTER(name##_int64, int64_t, type, to_integer(int64_t, type, INT64_MIN, INT64_MAX))        \
    CONVERTER(name##_float16, uint16_t, type, half_of_float(as_float))                             \
    CONVERTER(name##_bfloat16, uint16_t, type, bfloat_of_float(as_float))                          \
    CONVERTER(name##_float32, float, type, a)                                                      \
    CONVERTER(name##_float64, double, type, a)                                                     \
    static const converter name[][ISA_COUNT] = {                                                   \
        [KEEL_BOOL] = BY_ISA(name##_bool),       [KEEL_INT8] = BY_ISA(name##_int8),                \
        [KEEL_UINT8] = BY_ISA(name##_uint8),     [KEEL_INT16] = BY_ISA(name##_int16),              \
        [KEEL_INT32] = BY_ISA(name##_int32),     [KEEL_INT64] = BY_ISA(name##_int64),              \
        [KEEL_FLOAT16] = BY_ISA(name##_float16), [KEEL_BFLOAT16] = BY_ISA(name##_bfloat16),        \
        [KEEL_FLOAT32] = BY_ISA(name##_float32), [KEEL_FLOAT64] = BY_ISA(name##_float64),          \
    }

CONVERTERS_FROM(from_int32, int32_t, WRAP, odd_float(a));
CONVERTERS_FROM(from_int64, int64_t, WRAP, odd_float_of_integer(a));
CONVERTERS_FROM(from_float32, float, SATURATE, a);
CONVERTERS_FROM(from_float64, double, SATURATE, odd_float(a));

static const converter (*const converters[])[ISA_COUNT] = {
    [KEEL_INT32] = from_int32,
    [KEEL_INT64] = from_int64,
    [KEEL_FLOAT32] = from_float32,
    [KEEL_FLOAT64] = from_float64,
};

keel_dtype cast_work_dtype(keel_dtype dtype) {
    return keel_dtype_in(dtype, KEEL_CASTABLE) ? sources[dtype].work : dtype;
}

keel_status cast_check(keel_context *cx, keel_dtype to, keel_dtype from) {
    if (to != from && !(keel_dtype_in(from, KEEL_CASTABLE) && keel_dtype_in(to, KEEL_COMPUTABLE))) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "%s cannot be cast to %s", keel_dtype_name(from),
                         keel_dtype_name(to));
    }
    return KEEL_OK;
}

static void cast_in_two_steps(keel_isa isa, char *to, keel_dtype to_dtype, const char *from,
                              keel_dtype from_dtype, size_t count) {
    int64_t wide[256];
    for (size_t done = 0; done < count; done += COUNT_OF(wide)) {
        size_t run = count - done < COUNT_OF(wide) ? count - done : COUNT_OF(wide);
        sources[from_dtype].widen[isa](wide, from + done * keel_dtype_size(from_dtype), run);
        converters[sources[from_dtype].work][to_dtype][isa](to + done * keel_dtype_size(to_dtype),
                                                            wide, run);
    }
}

void cast_elements(keel_isa isa, void *to, keel_dtype to_dtype, const void *from,
                   keel_dtype from_dtype, size_t count) {
    if (count == 0) {
        return;
    }
    if (to_dtype == from_dtype) {
        memmove(to, from, count * keel_dtype_size(to_dtype));
    } else if (sources[from_dtype].work == from_dtype) {
        converters[from_dtype][to_dtype][isa](to, from, count);
    } else if (sources[from_dtype].work == to_dtype) {
        sources[from_dtype].widen[isa](to, from, count);
    } else {
        cast_in_two_steps(isa, to, to_dtype, from, from_dtype, count);
    }
}

keel_value element_get(const void *from, keel_dtype dtype) {
    keel_value number = keel_blank(dtype == KEEL_BOOL ? KEEL_KIND_BOOL : KEEL_KIND_INT, 0);
    if (keel_dtype_in(sources[dtype].work, KEEL_FLOATS)) {
        number.kind = KEEL_KIND_FLOAT;
        cast_elements(KEEL_ISA_BASELINE, &number.real, KEEL_FLOAT64, from, dtype, 1);
    } else {
        cast_elements(KEEL_ISA_BASELINE, &number.integer, KEEL_INT64, from, dtype, 1);
    }
    return number;
}

keel_status element_set(keel_context *cx, void *to, keel_dtype dtype, keel_value number) {
    keel_dtype given = number.kind == KEEL_KIND_FLOAT ? KEEL_FLOAT64 : KEEL_INT64;
    TRY(cast_check(cx, dtype, given));
    if (keel_dtype_in(dtype, KEEL_INTEGERS)) {
        if (given == KEEL_FLOAT64 && !(number.real >= -0x1p63 && number.real < 0x1p63)) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "%g does not fit %s", number.real,
                             keel_dtype_name(dtype));
        }
        int64_t whole = given == KEEL_FLOAT64 ? (int64_t)number.real : number.integer;
        element narrow;
        cast_elements(KEEL_ISA_BASELINE, &narrow, dtype, &whole, KEEL_INT64, 1);
        if (element_get(&narrow, dtype).integer != whole) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "%" PRId64 " does not fit %s", whole,
                             keel_dtype_name(dtype));
        }
    }
    cast_elements(KEEL_ISA_BASELINE, to, dtype, &number.integer, given, 1);
    return KEEL_OK;
}

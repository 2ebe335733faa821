/* The accuracy that docs/performance.md states, and the rounding of casts. */
#include "check.h"

#include "core/cast.h"
#include "ops/vector_math.h"

#include <float.h>
#include <math.h>

enum { SAMPLES = 20011, MAX_ULP = 4 };

static long double power_of_itself(long double x) { return powl(x, x); }

static const struct {
    const char *name;
    long double (*exact)(long double);
} functions[] = {
    [MATH_EXP] = {"exp", expl},       [MATH_EXPM1] = {"expm1", expm1l},
    [MATH_LOG] = {"log", logl},       [MATH_LOG2] = {"log2", log2l},
    [MATH_LOG1P] = {"log1p", log1pl}, [MATH_SIN] = {"sin", sinl},
    [MATH_COS] = {"cos", cosl},       [MATH_TANH] = {"tanh", tanhl},
    [MATH_ERF] = {"erf", erfl},       [MATH_POW] = {"pow", power_of_itself},
};

static void sample_inputs(double *inputs) {
    static const double special[] = {0.0,          -0.0,         1,       -1,      INFINITY,
                                     -INFINITY,    NAN,          FLT_MIN, FLT_MAX, -FLT_MAX,
                                     FLT_TRUE_MIN, DBL_TRUE_MIN, DBL_MAX, -87.4,   -103,
                                     88.7,         -709,         709.7};
    uint64_t seed = 3;
    memcpy(inputs, special, sizeof special);
    for (size_t i = COUNT_OF(special); i < SAMPLES; i++) {
        int spread = i % 4 == 0 ? 120 : 7;
        inputs[i] = ldexp((double)draw(&seed, INT64_C(1) << 40) * 0x1p-39 - 1,
                          (int)draw(&seed, INT64_C(2) * spread) - spread);
    }
}

/* Zeros, infinities and NaN must match exactly. */
static double ulp_error(double got, long double exact, keel_dtype dtype) {
    bool single = dtype == KEEL_FLOAT32;
    double rounded = single ? (float)exact : (double)exact;
    if (!isfinite(rounded) || exact == 0) {
        bool same =
            isnan(rounded) ? isnan(got) : got == rounded && !signbit(got) == !signbit(rounded);
        return same ? 0 : INFINITY;
    }
    int exponent = (int)max_i64(ilogbl(exact) + 1, single ? FLT_MIN_EXP : DBL_MIN_EXP);
    return (double)ldexpl(fabsl(got - exact), (single ? FLT_MANT_DIG : DBL_MANT_DIG) - exponent);
}

static double worst_error(keel_isa isa, math_function function, keel_dtype dtype) {
    static double inputs[SAMPLES];
    static double in[SAMPLES];
    static double out[SAMPLES];
    sample_inputs(inputs);
    cast_elements(isa, in, dtype, inputs, KEEL_FLOAT64, SAMPLES);
    math_apply(isa, function, dtype, out, in, SAMPLES);
    double worst = 0;
    for (size_t i = 0, size = keel_dtype_size(dtype); i < SAMPLES; i++) {
        double x = element_get((char *)in + i * size, dtype).real;
        double error = ulp_error(element_get((char *)out + i * size, dtype).real,
                                 functions[function].exact(x), dtype);
        if (!(error <= MAX_ULP)) {
            fail_msg("%s(%a) in %s on set %d is %g ULP off", functions[function].name, x,
                     keel_dtype_name(dtype), isa, error);
        }
        worst = fmax(worst, error);
    }
    return worst;
}

static void vector_functions_are_accurate(void **state) {
    const keel_context *cx = *state;
    for (size_t function = 0; function < COUNT_OF(functions); function++) {
        double worst[2] = {0};
        for (keel_isa isa = KEEL_ISA_BASELINE; isa <= cx->isa; isa++) {
            worst[0] = fmax(worst[0], worst_error(isa, (math_function)function, KEEL_FLOAT32));
            worst[1] = fmax(worst[1], worst_error(isa, (math_function)function, KEEL_FLOAT64));
        }
        print_message("%-6s float32 %.2f ULP, float64 %.2f ULP\n", functions[function].name,
                      worst[0], worst[1]);
    }
}

static void pow_takes_two_vectors(void **state) {
    const keel_context *cx = *state;
    for (keel_isa isa = KEEL_ISA_BASELINE; isa <= cx->isa; isa++) {
        const double exponents[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
        double x[] = {3, 3, 3, 3, 3, 3, 3, 3, 3};
        math_pow(isa, KEEL_FLOAT64, x, x, exponents, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            assert_true(ulp_error(x[i], powl(3, exponents[i]), KEEL_FLOAT64) <= MAX_ULP);
        }
    }
}

static uint16_t half_bits(keel_context *cx, keel_dtype dtype, keel_value number) {
    uint16_t bits = 0;
    assert_int_equal(element_set(cx, &bits, dtype, number), KEEL_OK);
    return bits;
}

/* Every finite half is what its fields say, and every point between two rounds as it should. */
static void check_half_type(keel_context *cx, keel_dtype dtype, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1;
    uint16_t infinity = (uint16_t)(0x7fff >> fraction_bits << fraction_bits);
    for (uint16_t bits = 0; bits < infinity; bits++) {
        int exponent = bits >> fraction_bits;
        double step = ldexp(1, (int)max_i64(exponent, 1) - bias - fraction_bits);
        double value =
            ((bits & ((1 << fraction_bits) - 1)) + ((exponent > 0) << fraction_bits)) * step;
        double tie = value + step / 2;
        assert_true(element_get(&bits, dtype).real == value);
        assert_int_equal(half_bits(cx, dtype, keel_float(-value)), bits | 0x8000);
        assert_int_equal(half_bits(cx, dtype, keel_float(nextafter(tie, 0))), bits);
        assert_int_equal(half_bits(cx, dtype, keel_float(tie)), bits + (bits & 1));
        assert_int_equal(half_bits(cx, dtype, keel_float(nextafter(tie, INFINITY))), bits + 1);
    }
    assert_int_equal(half_bits(cx, dtype, keel_float(DBL_MAX)), infinity);
    assert_true((half_bits(cx, dtype, keel_float(NAN)) & 0x7fff) > infinity);
}

static void halves_round_once(void **state) {
    check_half_type(*state, KEEL_FLOAT16, 10);
    check_half_type(*state, KEEL_BFLOAT16, 7);
    int64_t tie = (INT64_C(1) << 60) + (INT64_C(1) << 52);
    assert_int_equal(half_bits(*state, KEEL_BFLOAT16, keel_int(tie + 1)),
                     half_bits(*state, KEEL_BFLOAT16, keel_int(tie)) + 1);
    assert_true(element_get(&(uint8_t){0x7e}, KEEL_FLOAT8_E4M3FN).real == 448);
    assert_true(element_get(&(uint8_t){0x81}, KEEL_FLOAT8_E4M3FN).real == -0x1p-9);
    assert_true(isnan(element_get(&(uint8_t){0xff}, KEEL_FLOAT8_E4M3FN).real));
    assert_true(element_get(&(uint8_t){0x7b}, KEEL_FLOAT8_E5M2).real == 57344);
}

static void floats_saturate_as_integers(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, to_tensor, KEEL_LIST(1.9, -1.9, 300.0, NAN, INFINITY, -INFINITY));
    assert_elements(cx, KEEL_OP(cx, cast, x, "uint8"), 1, 0, 255, 0, 255, 0);
    assert_elements(cx, KEEL_OP(cx, cast, x, "int32"), 1, -1, 300, 0, INT32_MAX, INT32_MIN);
    assert_elements(cx, KEEL_OP(cx, cast, x, "int64"), 1, -1, 300, 0, 0x1p63, -0x1p63);
}

/* NumPy's sum of the same elements is 1.1e-7 too high. */
static void ten_million_floats_sum_accurately(void **state) {
    keel_context *cx = *state;
    keel_tensor x = KEEL_OP(cx, full, KEEL_LIST(5000000, 2), 0.1);
    double exact = 1e7 * 0.1F;
    assert_true(fabs(KEEL_CALL(cx, tolist, keel_sum(cx, x)).real / exact - 1) < 1.2e-7);
    keel_value columns = KEEL_CALL(cx, tolist, KEEL_OP(cx, sum, x, 0));
    assert_true(fabs(2 * columns.items[0].real / exact - 1) < 1.2e-7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(vector_functions_are_accurate),
        CONTEXT_TEST(pow_takes_two_vectors),
        CONTEXT_TEST(halves_round_once),
        CONTEXT_TEST(floats_saturate_as_integers),
        CONTEXT_TEST(ten_million_floats_sum_accurately),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Random tensors, from SplitMix64. Its n-th number depends on the state and n alone, so threads
 * change nothing. It is not for cryptography. */
#include "ops/generate.h"
#include "ops/vector_math.h"

#include <float.h>
#include <math.h>

#define STATE_STEP UINT64_C(0x9e3779b97f4a7c15)

static uint64_t random_bits(uint64_t state, int64_t position) {
    uint64_t bits = state + STATE_STEP * (uint64_t)(position + 1);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* In [0, 1). */
static double random_fraction(uint64_t state, int64_t position) {
    return (double)(int64_t)(random_bits(state, position) >> 11) * 0x1p-53;
}

/* Returns a tensor drawn from `state`, which moves on only if that succeeds. */
static keel_status return_drawn(keel_frame *f, const generator *source, keel_value shape,
                                keel_dtype dtype, uint64_t *state) {
    TRY(keel_return(f, generate(f->cx, source, shape, dtype)));
    /* Normal numbers come in pairs. */
    int64_t count = tensor_of(f->cx, f->result.tensor)->layout.count;
    *state += STATE_STEP * (uint64_t)(count + count % 2);
    return KEEL_OK;
}

/* Scrambled, so that no seed's numbers are a short way along another's. */
static uint64_t seeded_state(int64_t seed) { return random_bits((uint64_t)seed, 0); }

static keel_status seed(keel_frame *f) {
    f->cx->random = seeded_state(f->args[0].integer);
    return KEEL_OK;
}

DEFINE_OP(seed, .doc = "Restarts the context's random numbers. They differ from Paddle's.",
          .places = KEEL_AT_TOP, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"seed", KEEL_PARAM_INT}), .compose = seed);

typedef struct interval {
    uint64_t state;
    double low, width;
} interval;

static void draw_uniform(void *block, int64_t first, int64_t count, const void *constants) {
    interval self = *(const interval *)constants;
    for (int64_t i = 0; i < count; i++) {
        ((double *)block)[i] = self.low + self.width * random_fraction(self.state, first + i);
    }
}

static double rounded(double value, keel_dtype dtype) {
    element narrow;
    cast_elements(KEEL_ISA_BASELINE, &narrow, dtype, &value, KEEL_FLOAT64, 1);
    return element_get(&narrow, dtype).real;
}

static keel_status return_uniform(keel_frame *f, keel_value shape, keel_dtype dtype, double low,
                                  double high, uint64_t *state) {
    if (!(low <= high) || !isfinite(rounded(low, dtype) - rounded(high, dtype))) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "%g to %g is not a range of %s", low, high,
                         keel_dtype_name(dtype));
    }
    /* The top is lowered until it no longer rounds to `high`. */
    double precision = dtype == KEEL_FLOAT64 ? 0x1p-53 : dtype == KEEL_FLOAT32 ? 0x1p-24 : 0x1p-11;
    double gap = fmax(fmax(fabs(low), fabs(high)) * precision, DBL_TRUE_MIN);
    while (high - gap > low && rounded(high - gap, dtype) >= high) {
        gap *= 2;
    }
    generator source = {draw_uniform, &(interval){*state, low, fmax(high - gap - low, 0)},
                        KEEL_FLOAT64, 8};
    return return_drawn(f, &source, shape, dtype, state);
}

#define DRAWS .places = KEEL_AT_TOP | KEEL_AT_TENSOR, .flags = KEEL_RANDOM
#define FLOAT_DTYPE {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_FLOATS, KEEL_DEFAULT_NONE}

static keel_status draw_fractions(keel_frame *f) {
    return return_uniform(f, f->args[0], dtype_or(f->args[1], KEEL_FLOAT32), 0, 1, &f->cx->random);
}

DEFINE_OP(rand, .doc = "Random numbers, evenly spread over [0, 1).", DRAWS,
          .params = KEEL_PARAMS({"shape", KEEL_PARAM_SHAPE, KEEL_SPREAD}, FLOAT_DTYPE),
          .compose = draw_fractions);

static keel_status uniform(keel_frame *f) {
    uint64_t own = seeded_state(f->args[4].integer);
    return return_uniform(f, f->args[0], dtype_or(f->args[1], KEEL_FLOAT32), f->args[2].real,
                          f->args[3].real, f->args[4].integer != 0 ? &own : &f->cx->random);
}

DEFINE_OP(uniform,
          .doc = "Random numbers, evenly spread over [min, max). A seed other than 0 serves for "
                 "this call alone.",
          DRAWS,
          .params = KEEL_PARAMS({"shape", KEEL_PARAM_SHAPE}, FLOAT_DTYPE,
                                {"min", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(0)},
                                {"max", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1)},
                                {"seed", KEEL_PARAM_INT, KEEL_DEFAULT_INT(0)}),
          .compose = uniform);

static keel_status uniform_(keel_frame *f) {
    uint64_t before = f->cx->random;
    keel_tensor drawn = OP(f, uniform, layout_shape(f->in[0]), keel_type(f->dtype), f->args[1],
                           f->args[2], f->args[3]);
    keel_status status = keel_return(f, keel_copy_(f->cx, f->args[0].tensor, drawn));
    if (status != KEEL_OK) {
        f->cx->random = before;
    }
    return status;
}

DEFINE_OP(uniform_, .doc = "Fills x as uniform would.", .places = KEEL_AT_TENSOR | KEEL_AS_METHOD,
          .flags = KEEL_RANDOM | KEEL_MUTATES, .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                {"min", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(0)},
                                {"max", KEEL_PARAM_FLOAT, KEEL_DEFAULT_FLOAT(1)},
                                {"seed", KEEL_PARAM_INT, KEEL_DEFAULT_INT(0)}),
          .compose = uniform_);

typedef struct normal {
    uint64_t state;
    keel_isa isa;
} normal;

/* The Box-Muller transform: a radius and an angle give two numbers. */
#define DEFINE_NORMAL(name, type, dtype, root)                                                     \
    static void name(void *block, int64_t first, int64_t count, const void *constants) {           \
        normal self = *(const normal *)constants;                                                  \
        size_t pairs = (size_t)divide_up(count, 2);                                                \
        type logs[GENERATOR_BLOCK / 2];                                                            \
        type *cosines = block;                                                                     \
        type *sines = cosines + pairs;                                                             \
        for (size_t i = 0; i < pairs; i++) {                                                       \
            cosines[i] = (type)(1 - random_fraction(self.state, first + 2 * (int64_t)i));          \
            sines[i] = (type)(2 * M_PI * random_fraction(self.state, first + 2 * (int64_t)i + 1)); \
        }                                                                                          \
        math_apply(self.isa, MATH_LOG, dtype, logs, cosines, pairs);                               \
        math_apply(self.isa, MATH_COS, dtype, cosines, sines, pairs);                              \
        math_apply(self.isa, MATH_SIN, dtype, sines, sines, pairs);                                \
        for (size_t i = 0; i < pairs; i++) {                                                       \
            type radius = root(-2 * logs[i]);                                                      \
            cosines[i] *= radius;                                                                  \
            sines[i] *= radius;                                                                    \
        }                                                                                          \
    }

DEFINE_NORMAL(draw_normal_floats, float, KEEL_FLOAT32, sqrtf)
DEFINE_NORMAL(draw_normal_doubles, double, KEEL_FLOAT64, sqrt)

static keel_status randn(keel_frame *f) {
    keel_dtype dtype = dtype_or(f->args[1], KEEL_FLOAT32);
    generator source = {dtype == KEEL_FLOAT64 ? draw_normal_doubles : draw_normal_floats,
                        &(normal){f->cx->random, f->cx->isa}, cast_work_dtype(dtype), 16};
    return return_drawn(f, &source, f->args[0], dtype, &f->cx->random);
}

DEFINE_OP(randn, .doc = "Random numbers from the standard normal distribution.", DRAWS,
          .params = KEEL_PARAMS({"shape", KEEL_PARAM_SHAPE, KEEL_SPREAD}, FLOAT_DTYPE),
          .compose = randn);

typedef struct span {
    uint64_t state, low, count;
} span;

/* Lemire's method: a product's high half, drawn again in the few cases that would bias it. */
static void draw_integers(void *block, int64_t first, int64_t count, const void *constants) {
    span self = *(const span *)constants;
    uint64_t biased = -self.count % self.count;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_bits(self.state, first + i);
        for (int64_t again = 0; bits * self.count < biased; again++) {
            bits = random_bits(bits, again);
        }
        ((uint64_t *)block)[i] = self.low + (uint64_t)((__uint128_t)bits * self.count >> 64);
    }
}

static keel_status randint(keel_frame *f) {
    int64_t low = is_none(f->args[1]) ? 0 : f->args[0].integer;
    int64_t high = f->args[is_none(f->args[1]) ? 0 : 1].integer;
    keel_dtype dtype = dtype_or(f->args[3], KEEL_INT64);
    if (low >= high) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "there is no integer from %" PRId64 " up to %" PRId64, low, high);
    }
    element fits;
    TRY(element_set(f->cx, &fits, dtype, keel_int(low)));
    TRY(element_set(f->cx, &fits, dtype, keel_int(high - 1)));
    span integers = {f->cx->random, (uint64_t)low, (uint64_t)high - (uint64_t)low};
    generator source = {draw_integers, &integers, KEEL_INT64, 8};
    return return_drawn(f, &source, f->args[2], dtype, &f->cx->random);
}

DEFINE_OP(randint, .doc = "Random integers in [low, high), or without high in [0, low).", DRAWS,
          .params = KEEL_PARAMS({"low", KEEL_PARAM_INT, KEEL_DEFAULT_INT(0)},
                                {"high", KEEL_PARAM_INT, KEEL_DEFAULT_NONE},
                                {"shape", KEEL_PARAM_SHAPE, KEEL_DEFAULT_INT(1)},
                                {"dtype", KEEL_PARAM_DTYPE, .dtypes = KEEL_INDICES,
                                 KEEL_DEFAULT_NONE}),
          .compose = randint);

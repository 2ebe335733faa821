/* glibc's libmvec names its functions by the x86-64 vector ABI: _ZGV, a letter for the instruction
 * set, N, the number of lanes, a v for each argument, and the scalar name. */
#include "ops/vector_math.h"

#include "core/vector.h"

#include <math.h>
#include <string.h>

typedef void (*math_run)(void *out, const void *first, const void *second, size_t count);

#define ARGUMENTS_v(a, b) a
#define ARGUMENTS_vv(a, b) a, b

#ifdef __x86_64__

/* A last, partial vector is padded with ones, which no function finds special. */
#define RUN_ON(isa, letter, lanes, arity, scalar, type)                                            \
    typedef type scalar##_##isa##_vector __attribute__((vector_size((lanes) * sizeof(type))));     \
    TARGET_##isa scalar##_##isa##_vector scalar##_##isa##_lanes(ARGUMENTS_##arity(                 \
        scalar##_##isa##_vector, scalar##_##isa##_vector)) __asm__("_ZGV" #letter                  \
                                                                   "N" #lanes #arity "_" #scalar); \
    TARGET_##isa static void scalar##_##isa(void *out, const void *first, const void *second,      \
                                            size_t count) {                                        \
        scalar##_##isa##_vector a, b;                                                              \
        size_t done = 0;                                                                           \
        for (; count - done >= (lanes); done += (lanes)) {                                         \
            memcpy(&a, (const type *)first + done, sizeof a);                                      \
            memcpy(&b, (const type *)second + done, sizeof b);                                     \
            a = scalar##_##isa##_lanes(ARGUMENTS_##arity(a, b));                                   \
            memcpy((type *)out + done, &a, sizeof a);                                              \
        }                                                                                          \
        if (done < count) {                                                                        \
            size_t rest = (count - done) * sizeof(type);                                           \
            a = b = (scalar##_##isa##_vector){0} + 1;                                              \
            memcpy(&a, (const type *)first + done, rest);                                          \
            memcpy(&b, (const type *)second + done, rest);                                         \
            a = scalar##_##isa##_lanes(ARGUMENTS_##arity(a, b));                                   \
            memcpy((type *)out + done, &a, rest);                                                  \
        }                                                                                          \
    }

#define RUNS(name, arity)                                                                          \
    RUN_ON(baseline, b, 4, arity, name##f, float)                                                  \
    RUN_ON(baseline, b, 2, arity, name, double)                                                    \
    RUN_ON(avx2, d, 8, arity, name##f, float)                                                      \
    RUN_ON(avx2, d, 4, arity, name, double)                                                        \
    RUN_ON(avx512, e, 16, arity, name##f, float)                                                   \
    RUN_ON(avx512, e, 8, arity, name, double)

#else

#define RUN_ON(arity, scalar, type)                                                                \
    static void scalar##_baseline(void *out, const void *first, const void *second,                \
                                  size_t count) {                                                  \
        (void)second;                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            ((type *)out)[i] =                                                                     \
                scalar(ARGUMENTS_##arity(((const type *)first)[i], ((const type *)second)[i]));    \
        }                                                                                          \
    }

#define RUNS(name, arity) RUN_ON(arity, name##f, float) RUN_ON(arity, name, double)

#endif

RUNS(exp, v)
RUNS(expm1, v)
RUNS(log, v)
RUNS(log2, v)
RUNS(log1p, v)
RUNS(sin, v)
RUNS(cos, v)
RUNS(tanh, v)
RUNS(erf, v)
RUNS(pow, vv)

#define BY_WIDTH(name) {BY_ISA(name##f), BY_ISA(name)}

void math_apply(keel_isa isa, math_function function, keel_dtype dtype, void *out, const void *in,
                size_t count) {
    static const math_run runs[][2][ISA_COUNT] = {
        [MATH_EXP] = BY_WIDTH(exp),   [MATH_EXPM1] = BY_WIDTH(expm1), [MATH_LOG] = BY_WIDTH(log),
        [MATH_LOG2] = BY_WIDTH(log2), [MATH_LOG1P] = BY_WIDTH(log1p), [MATH_SIN] = BY_WIDTH(sin),
        [MATH_COS] = BY_WIDTH(cos),   [MATH_TANH] = BY_WIDTH(tanh),   [MATH_ERF] = BY_WIDTH(erf),
    };
    runs[function][dtype == KEEL_FLOAT64][isa](out, in, in, count);
}

void math_pow(keel_isa isa, keel_dtype dtype, void *out, const void *base, const void *exponent,
              size_t count) {
    static const math_run runs[2][ISA_COUNT] = BY_WIDTH(pow);
    runs[dtype == KEEL_FLOAT64][isa](out, base, exponent, count);
}

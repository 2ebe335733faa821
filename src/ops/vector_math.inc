/* Defines the math_table named TABLE, given VECTOR_BYTES, FLOAT_PREFIX and DOUBLE_PREFIX.
 *
 * glibc's libmvec names its functions by the vector ABI: _ZGV, a letter for the instruction set,
 * N, the number of lanes, a v for each argument, and the scalar name. Clang passes wide vectors in
 * registers only if the whole file is compiled for them, so each instruction set has a file. */
#include "ops/vector_math.h"

#include <math.h>
#include <string.h>

#define ARGUMENTS_v(a, b) a
#define ARGUMENTS_vv(a, b) a, b

#ifdef __x86_64__

typedef float float_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef double double_vector __attribute__((vector_size(VECTOR_BYTES)));

/* A last, partial vector is padded with ones, which no function finds special. */
#define RUN(scalar, arity, type, prefix)                                                           \
    type##_vector lanes_##scalar(ARGUMENTS_##arity(type##_vector, type##_vector)) __asm__(         \
        prefix #arity "_" #scalar);                                                                \
    static void run_##scalar(void *out, const void *first, const void *second, size_t count) {     \
        type##_vector a;                                                                           \
        type##_vector b;                                                                           \
        size_t size = count * sizeof(type);                                                        \
        size_t done = 0;                                                                           \
        for (; size - done >= sizeof a; done += sizeof a) {                                        \
            memcpy(&a, (const char *)first + done, sizeof a);                                      \
            memcpy(&b, (const char *)second + done, sizeof b);                                     \
            a = lanes_##scalar(ARGUMENTS_##arity(a, b));                                           \
            memcpy((char *)out + done, &a, sizeof a);                                              \
        }                                                                                          \
        if (done < size) {                                                                         \
            a = b = (type##_vector){0} + 1;                                                        \
            memcpy(&a, (const char *)first + done, size - done);                                   \
            memcpy(&b, (const char *)second + done, size - done);                                  \
            a = lanes_##scalar(ARGUMENTS_##arity(a, b));                                           \
            memcpy((char *)out + done, &a, size - done);                                           \
        }                                                                                          \
    }

#else

#define RUN(scalar, arity, type, prefix)                                                           \
    static void run_##scalar(void *out, const void *first, const void *second, size_t count) {     \
        (void)second;                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            ((type *)out)[i] =                                                                     \
                scalar(ARGUMENTS_##arity(((const type *)first)[i], ((const type *)second)[i]));    \
        }                                                                                          \
    }

#endif

#define RUNS(name, arity)                                                                          \
    RUN(name##f, arity, float, FLOAT_PREFIX) RUN(name, arity, double, DOUBLE_PREFIX)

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

const math_table TABLE = {
    [MATH_EXP] = {run_expf, run_exp},       [MATH_EXPM1] = {run_expm1f, run_expm1},
    [MATH_LOG] = {run_logf, run_log},       [MATH_LOG2] = {run_log2f, run_log2},
    [MATH_LOG1P] = {run_log1pf, run_log1p}, [MATH_SIN] = {run_sinf, run_sin},
    [MATH_COS] = {run_cosf, run_cos},       [MATH_TANH] = {run_tanhf, run_tanh},
    [MATH_ERF] = {run_erff, run_erf},       [MATH_POW] = {run_powf, run_pow},
};

/* Compiling one loop for several instruction sets, chosen at run time.
 *
 *     #define DEFINE_HALVE(isa) TARGET_##isa static void halve_##isa(float *x, size_t n) {...}
 *     FOR_EACH_ISA(DEFINE_HALVE)
 *     static void (*const halve[])(float *, size_t) = BY_ISA(halve);
 *     halve[cx->isa](x, n);
 *
 * Floating-point contraction is off, so the versions give the same bits. */
#ifndef KEEL_CORE_VECTOR_H
#define KEEL_CORE_VECTOR_H

#include <keel/context.h>

#define ISA_COUNT (KEEL_ISA_AVX512 + 1)

/* Stands before a loop whose iterations are independent. */
#define VECTOR_LOOP _Pragma("omp simd")

/* Stands before a short loop over vectors that should stay in registers. */
#define UNROLLED _Pragma("GCC unroll 16")

/* For a helper that must be compiled into each version of its caller. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Asks for the `size` bytes that lie a page past `bytes`, which need not exist. It helps a loop
 * that does too much with each line for the processor to get far ahead of it. */
ALWAYS_INLINE void prefetch_ahead(const void *bytes, size_t size) {
    UNROLLED for (size_t line = 0; line < size; line += 64) {
        union {
            uintptr_t number; /* since pointer arithmetic may not leave an object */
            const void *pointer;
        } address = {(uintptr_t)bytes + 4096 + line};
        __builtin_prefetch(address.pointer);
    }
}

#define TARGET_baseline
#ifdef __x86_64__
#define TARGET_avx2 __attribute__((target("avx2,fma")))
#ifdef __clang__
#define TARGET_avx512                                                                              \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"), min_vector_width(512)))
#else
#define TARGET_avx512                                                                              \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,prefer-vector-width=512")))
#endif
#define FOR_EACH_ISA(define) define(baseline) define(avx2) define(avx512)
#define FOR_EACH_ISA_WITH(define, ...)                                                             \
    define(baseline, __VA_ARGS__) define(avx2, __VA_ARGS__) define(avx512, __VA_ARGS__)
#define BY_ISA(name) {NULL, name##_baseline, name##_avx2, name##_avx512}
#else
#define FOR_EACH_ISA(define) define(baseline)
#define FOR_EACH_ISA_WITH(define, ...) define(baseline, __VA_ARGS__)
#define BY_ISA(name) {NULL, name##_baseline}
#endif

#endif

/* From a scalar expression to a kernel.
 *
 * An expression reads the inputs `a`, `b` and `c`, of type `T`. `U` is T's unsigned twin, in which
 * integers wrap; for floats it is T. */
#ifndef KEEL_OPS_ELEMENTWISE_H
#define KEEL_OPS_ELEMENTWISE_H

#include "core/vector.h"
#include "ops/op.h"
#include "ops/vector_math.h"

#include <tgmath.h>
#undef I

/* One expression, by the dtype that it computes in and by instruction set. */
typedef struct loops {
    int inputs;
    loop_function by_dtype[KEEL_FLOAT64 + 1][ISA_COUNT];
    int cost;
    bool gives_bool;
} loops;

#define LOOP_FOR(isa, name, type, twin, result, inputs, expression)                                \
    TARGET_##isa static void name##_##isa(void *out, const void *const *in, size_t count,          \
                                          const void *constants) {                                 \
        typedef type T;                                                                            \
        typedef twin U __attribute__((unused));                                                    \
        const T *xs = in[0];                                                                       \
        const T *ys = in[(inputs) / 2];                                                            \
        const T *zs = in[(inputs) - 1];                                                            \
        (void)constants;                                                                           \
        VECTOR_LOOP                                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            __attribute__((unused)) T a = xs[i], b = ys[i], c = zs[i];                             \
            ((result *)out)[i] = (result)(expression);                                             \
        }                                                                                          \
    }

/* These define the functions, each giving a `result`: T, or uint8_t for a truth value. */
#define FLOAT_LOOPS(name, ...)                                                                     \
    FOR_EACH_ISA_WITH(LOOP_FOR, name##_f32, float, float, __VA_ARGS__)                             \
    FOR_EACH_ISA_WITH(LOOP_FOR, name##_f64, double, double, __VA_ARGS__)
#define INTEGER_LOOPS(name, ...)                                                                   \
    FOR_EACH_ISA_WITH(LOOP_FOR, name##_i32, int32_t, uint32_t, __VA_ARGS__)                        \
    FOR_EACH_ISA_WITH(LOOP_FOR, name##_i64, int64_t, uint64_t, __VA_ARGS__)
#define BOOL_LOOPS(name, ...) FOR_EACH_ISA_WITH(LOOP_FOR, name##_b, uint8_t, uint8_t, __VA_ARGS__)

/* These are their entries in `by_dtype`. */
#define FLOAT_ENTRIES(name) [KEEL_FLOAT32] = BY_ISA(name##_f32), [KEEL_FLOAT64] = BY_ISA(name##_f64)
#define INTEGER_ENTRIES(name) [KEEL_INT32] = BY_ISA(name##_i32), [KEEL_INT64] = BY_ISA(name##_i64)
#define BOOL_ENTRIES(name) [KEEL_BOOL] = BY_ISA(name##_b)

/* Runs `table` on `in` in the frame's dtype, or failing that in its work dtype. */
keel_status elementwise_run(keel_frame *f, const loops *table, const keel_layout *const *in);

/* Defines NAME_loops from the remaining arguments, and NAME_kernel on the frame's inputs. */
#define KERNEL(name, ...)                                                                          \
    static const loops name##_loops = {__VA_ARGS__};                                               \
    __attribute__((unused)) static keel_status name##_kernel(keel_frame *f) {                      \
        return elementwise_run(f, &name##_loops, f->in);                                           \
    }

#define FLOAT_KERNEL(name, inputs, expression)                                                     \
    FLOAT_LOOPS(name, T, inputs, expression)                                                       \
    KERNEL(name, inputs, {FLOAT_ENTRIES(name)})

#define SPLIT_KERNEL(name, inputs, for_floats, for_integers)                                       \
    FLOAT_LOOPS(name, T, inputs, for_floats)                                                       \
    INTEGER_LOOPS(name, T, inputs, for_integers)                                                   \
    KERNEL(name, inputs, {FLOAT_ENTRIES(name), INTEGER_ENTRIES(name)})

#define NUMBER_KERNEL(name, inputs, expression) SPLIT_KERNEL(name, inputs, expression, expression)

/* Computes after(a, function(before(a))) for floats. Both tables are NULL for the bare function. */
keel_status elementwise_through(keel_frame *f, const loops *before, math_function function,
                                const loops *after);

/* A kernel on a transcendental function: in `after`, `b` is the function of `before`. */
#define THROUGH_KERNEL(name, before, function, after)                                              \
    FLOAT_KERNEL(name##_before, 1, before)                                                         \
    FLOAT_KERNEL(name##_after, 2, after)                                                           \
    static keel_status name##_kernel(keel_frame *f) {                                              \
        return elementwise_through(f, &name##_before_loops, function, &name##_after_loops);        \
    }

/* A number as a 0-d input in the work dtype, for a parameter that is not an operand. */
typedef struct constant {
    keel_layout layout;
    element value;
} constant;
KEEL_MUST_USE keel_status constant_init(const keel_frame *f, constant *self, keel_value number);

#define ELEMENTWISE_FLAGS (KEEL_ELEMENTWISE | KEEL_WIDENS | KEEL_KEEPS_LOD)

/* The fields that every elementwise descriptor has. */
#define ELEMENTWISE(name, allowed, more_flags)                                                     \
    .dtypes = (allowed), .flags = ELEMENTWISE_FLAGS | (more_flags), .infer = infer_broadcast,      \
    .kernel = name##_kernel

/* Defines NAME_grad as an expression of `g` and `input`. */
#define GRADIENT(name, expression)                                                                 \
    static keel_tensor name##_grad(keel_gradient *g, size_t input) {                               \
        (void)input;                                                                               \
        return expression;                                                                         \
    }

/* `chosen`, or NaN if `tested` is. Written on the bits, as GCC turns a chain of choices into
 * branches that it then cannot vectorise. */
#define KEEP_NAN(name, type, bits_type)                                                            \
    ALWAYS_INLINE type name(type tested, type chosen) {                                            \
        bits_type bits;                                                                            \
        memcpy(&bits, &chosen, sizeof bits);                                                       \
        bits |= -(bits_type)(tested != tested);                                                    \
        memcpy(&chosen, &bits, sizeof bits);                                                       \
        return chosen;                                                                             \
    }
KEEP_NAN(keep_nan_f32, float, uint32_t)
KEEP_NAN(keep_nan_f64, double, uint64_t)
#define OR_NAN(tested, chosen)                                                                     \
    _Generic((tested),                                                                             \
        float: keep_nan_f32((float)(tested), (float)(chosen)),                                     \
        double: keep_nan_f64((double)(tested), (double)(chosen)),                                  \
        default: (chosen))

/* Unlike fmax and fmin, these keep a NaN. */
#define GREATER(a, b) OR_NAN(a, (a) > (b) ? (a) : (b))
#define LESSER(a, b) OR_NAN(a, (a) < (b) ? (a) : (b))

#endif

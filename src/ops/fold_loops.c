#include "ops/fold_loops.h"

#include "ops/elementwise.h"

#define EACH_LANE(count, into, value)                                                              \
    VECTOR_LOOP                                                                                    \
    for (int64_t i = 0; i < (count); i++) {                                                        \
        (into)[i] = (value);                                                                       \
    }

/* Sixteen values are combined as four fours. Fewer join a running result, four at a time. */
#define FOLD_STEPS(name, type, twin, expression)                                                   \
    ALWAYS_INLINE type name##_two(type a, type b) {                                                \
        typedef twin U __attribute__((unused));                                                    \
        return (type)(expression);                                                                 \
    }                                                                                              \
    ALWAYS_INLINE type name##_four(const type *x, int64_t stride) {                                \
        return name##_two(name##_two(x[0], x[stride]), name##_two(x[2 * stride], x[3 * stride]));  \
    }                                                                                              \
    ALWAYS_INLINE type name##_sixteen(const type *x, int64_t stride) {                             \
        type quarters[4];                                                                          \
        UNROLLED for (int i = 0; i < 4; i++) {                                                     \
            quarters[i] = name##_four(x + i * stride, 4 * stride);                                 \
        }                                                                                          \
        return name##_four(quarters, 1);                                                           \
    }                                                                                              \
    ALWAYS_INLINE void name##_sheet(type *out, const type *x, fold_sheet s) {                      \
        if (s.rows == FOLD_FAN) {                                                                  \
            EACH_LANE(s.width, out, name##_sixteen(x + i, s.stride))                               \
            return;                                                                                \
        }                                                                                          \
        EACH_LANE(s.width, out, x[i])                                                              \
        int64_t row = 1;                                                                           \
        for (; s.rows - row >= 4; row += 4) {                                                      \
            EACH_LANE(s.width, out,                                                                \
                      name##_two(out[i], name##_four(x + row * s.stride + i, s.stride)))           \
        }                                                                                          \
        for (; row < s.rows; row++) {                                                              \
            EACH_LANE(s.width, out, name##_two(out[i], x[row * s.stride + i]))                     \
        }                                                                                          \
        if (s.extra > 0) {                                                                         \
            EACH_LANE(s.width, out,                                                                \
                      i < s.extra ? name##_two(out[i], x[row * s.stride + i]) : out[i])            \
        }                                                                                          \
    }                                                                                              \
    ALWAYS_INLINE type name##_few(const type *x, int64_t count) {                                  \
        type quarters[4];                                                                          \
        if (count < FOLD_FAN) {                                                                    \
            name##_sheet(quarters, x, (fold_sheet){count, 1, 1});                                  \
            return quarters[0];                                                                    \
        }                                                                                          \
        EACH_LANE(4, quarters, name##_four(x + i, 4))                                              \
        return name##_four(quarters, 1);                                                           \
    }                                                                                              \
    ALWAYS_INLINE int64_t name##_level(type *out, const type *x, int64_t length) {                 \
        int64_t left = length;                                                                     \
        for (; left >= FOLD_BLOCK; left -= FOLD_BLOCK, x += FOLD_BLOCK, out += FOLD_FAN) {         \
            prefetch_ahead(x, FOLD_BLOCK * sizeof(type));                                          \
            name##_sheet(out, x, (fold_sheet){FOLD_FAN, FOLD_FAN, FOLD_FAN});                      \
        }                                                                                          \
        if (left >= FOLD_FAN) {                                                                    \
            name##_sheet(out, x,                                                                   \
                         (fold_sheet){left / FOLD_FAN, FOLD_FAN, FOLD_FAN, left % FOLD_FAN});      \
        } else {                                                                                   \
            EACH_LANE(left, out, x[i])                                                             \
        }                                                                                          \
        return fold_level_length(length);                                                          \
    }

#define FOLD_LOOPS_FOR(isa, name, type)                                                            \
    TARGET_##isa static void name##_down_##isa(void *out, const void *in,                          \
                                               const fold_sheet *sheet) {                          \
        name##_sheet(out, in, *sheet);                                                             \
    }                                                                                              \
    TARGET_##isa static void name##_across_##isa(void *out, const void *in, int64_t rows,          \
                                                 int64_t length, bool partly) {                    \
        _Alignas(64) type levels[2][FOLD_BLOCK];                                                   \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            const type *x = (const type *)in + row * length;                                       \
            int64_t left = length;                                                                 \
            for (int level = 0; left > FOLD_FAN; x = levels[level++]) {                            \
                left = name##_level(levels[level], x, left);                                       \
            }                                                                                      \
            if (partly) {                                                                          \
                memcpy(out, x, (size_t)left * sizeof(type));                                       \
            } else {                                                                               \
                ((type *)out)[row] = name##_few(x, left);                                          \
            }                                                                                      \
        }                                                                                          \
    }

#define FOLD_LOOPS(name, type, twin, expression)                                                   \
    FOLD_STEPS(name, type, twin, expression)                                                       \
    FOR_EACH_ISA_WITH(FOLD_LOOPS_FOR, name, type)                                                  \
    static const fold_loops name = {BY_ISA(name##_down), BY_ISA(name##_across)};

#define NUMBER_LOOPS(name, expression)                                                             \
    FOLD_LOOPS(name##_i32, int32_t, uint32_t, expression)                                          \
    FOLD_LOOPS(name##_i64, int64_t, uint64_t, expression)                                          \
    FOLD_LOOPS(name##_f32, float, float, expression)                                               \
    FOLD_LOOPS(name##_f64, double, double, expression)

#define NUMBER_ENTRIES(name)                                                                       \
    [KEEL_INT32] = &name##_i32, [KEEL_INT64] = &name##_i64, [KEEL_FLOAT32] = &name##_f32,          \
    [KEEL_FLOAT64] = &name##_f64

NUMBER_LOOPS(sum, (U)a + (U)b)
NUMBER_LOOPS(product, (U)a *(U)b)
NUMBER_LOOPS(maximum, GREATER(a, b))
NUMBER_LOOPS(minimum, LESSER(a, b))
FOLD_LOOPS(maximum_bool, uint8_t, uint8_t, GREATER(a, b))
FOLD_LOOPS(minimum_bool, uint8_t, uint8_t, LESSER(a, b))

const fold_loops *fold_loops_for(fold_kind kind, keel_dtype dtype) {
    static const fold_loops *const by_kind[][KEEL_FLOAT64 + 1] = {
        [FOLD_SUM] = {NUMBER_ENTRIES(sum)},
        [FOLD_PRODUCT] = {NUMBER_ENTRIES(product)},
        [FOLD_MAXIMUM] = {NUMBER_ENTRIES(maximum), [KEEL_BOOL] = &maximum_bool},
        [FOLD_MINIMUM] = {NUMBER_ENTRIES(minimum), [KEEL_BOOL] = &minimum_bool},
    };
    return by_kind[kind][dtype];
}

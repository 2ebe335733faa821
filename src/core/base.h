/* The one guard, and arithmetic that cannot wrap unnoticed. */
#ifndef KEEL_CORE_BASE_H
#define KEEL_CORE_BASE_H

#include <keel/context.h>

#include <assert.h>

/* Returns from the enclosing function if `expression` is not KEEL_OK. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        keel_status tried = (expression);                                                          \
        if (tried != KEEL_OK) {                                                                    \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Each stores the result and returns true if it fits the type that `result` points to. */
#define checked_add(a, b, result) (!__builtin_add_overflow(a, b, result))
#define checked_subtract(a, b, result) (!__builtin_sub_overflow(a, b, result))
#define checked_multiply(a, b, result) (!__builtin_mul_overflow(a, b, result))

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. */
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

#endif

/* What every harness starts from: a small context whose allocations can fail, a way to report a
 * finding, comparisons, and choices drawn from an input. */
#ifndef KEEL_FUZZ_SUPPORT_H
#define KEEL_FUZZ_SUPPORT_H

#include <keel/keel.h>

#include <stdatomic.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Prints a line that starts with "ORACLE: " and aborts, so that the fuzzer keeps the input. */
_Noreturn void fuzz_finding(const char *format, ...) KEEL_PRINTF(1, 2);

#define FUZZ_EXPECT(condition, ...) ((condition) ? (void)0 : fuzz_finding(__VA_ARGS__))

/* Small enough that an input reaches the budget long before the fuzzer's limits. */
#define FUZZ_BUDGET ((size_t)4 << 20)

/* The state of one context's allocator. It must outlive the context and all that it exported. */
typedef struct fuzz_memory {
    atomic_size_t bytes; /* allocated and not yet released */
    size_t countdown;    /* allocations until one fails; 0 if none is to */
    size_t refused_size; /* an allocation of this size fails too; or 0 */
    bool persistent;     /* every allocation after that one fails too */
    bool failed;         /* an allocation has been made to fail */
    uint8_t junk;        /* if not 0, fills new memory; Valgrind then takes it for initialised */
} fuzz_memory;

/* A fresh context with FUZZ_BUDGET. The low five bits of `variety` choose its instruction set, and
 * whether it spreads even small loops over threads; 0 is the best set on one thread. */
keel_context *fuzz_context(fuzz_memory *memory, uint64_t variety);

/* Makes the `nth` allocation from now fail, counting from 1. */
void fuzz_fail_allocation(fuzz_memory *memory, size_t nth, bool persistent);

/* Handles come from a table that seldom has to grow. This fills it until the `nth` new handle needs
 * it to, and makes that fail. Closing the scope empties it again. */
keel_scope fuzz_fail_handle(keel_context *cx, fuzz_memory *memory, size_t nth, bool persistent);

/* Ends the injection, and returns whether it was reached. */
bool fuzz_restore_allocation(fuzz_memory *memory);

/* Destroying a context tidies leaks away, so they are looked for first. fuzz_finish does both
 * checks with keel_context_destroy between them. */
void fuzz_expect_nothing_live(const keel_context *cx);
void fuzz_expect_all_freed(const fuzz_memory *memory);
void fuzz_finish(keel_context *cx, const fuzz_memory *memory);

/* Memory outside any context, cleared, for free(). Never NULL. */
void *fuzz_allocate(size_t count, size_t size);

/* The address of the element at a row-major position, by plain arithmetic on the strides. */
const void *fuzz_element(const keel_layout *layout, int64_t position);

/* That element as a number, for a compute type. */
double fuzz_real(const keel_layout *layout, int64_t position);

/* NULL if two values hold the same, or else the first difference in words, valid until the next
 * call. Tensors are compared by dtype, shape and elements, whatever their strides; arrays and
 * other objects only by kind. A tolerance of FUZZ_SAME_BITS tells NaNs and zeros apart. With any
 * other, floats match if both are NaN or they differ by at most tolerance * (1 + magnitude); with
 * an infinite one, always. */
#define FUZZ_SAME_BITS (-1.0)
const char *fuzz_difference(keel_context *cx, keel_value a, keel_value b, double tolerance);

/* Folds bytes or a word into a hash. */
uint64_t fuzz_hash(uint64_t hash, const void *data, size_t size);
static inline uint64_t fuzz_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return hash ^ (hash >> 29);
}

/* The unread part of an input. Once it is used up, every choice is 0. */
typedef struct fuzz_input {
    const uint8_t *data;
    size_t size;
} fuzz_input;

/* Takes `size` bytes, padded with zeros. */
void fuzz_take_bytes(fuzz_input *input, void *to, size_t size);

/* A number in [0, bound), from as few bytes as can hold it. `bound` is not 0. */
uint64_t fuzz_take(fuzz_input *input, uint64_t bound);

#endif

/* Contexts and errors.
 *
 * A context owns everything made in it. One thread at a time may use a context; separate
 * contexts share nothing. No function in Keel exits, aborts or prints because of its input. */
#ifndef KEEL_CONTEXT_H
#define KEEL_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEEL_VERSION "0.1.0"

#ifdef __cplusplus
#define KEEL_API extern "C" __attribute__((visibility("default")))
#else
#define KEEL_API extern __attribute__((visibility("default")))
#endif
#define KEEL_MUST_USE __attribute__((warn_unused_result))
#define KEEL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef enum keel_status {
    KEEL_OK,
    KEEL_ERROR_VALUE,   /* a bad shape, axis or value, a damaged file, input past a limit */
    KEEL_ERROR_TYPE,    /* a wrong dtype, or a wrong kind or number of arguments */
    KEEL_ERROR_INDEX,   /* an index outside a tensor or an array */
    KEEL_ERROR_MEMORY,  /* the budget or the allocator is exhausted */
    KEEL_ERROR_IO,      /* the file system refused */
    KEEL_ERROR_RUNTIME, /* not possible in this state, such as backward on a released graph */
    KEEL_ERROR_HANDLE,  /* a handle that is empty, released or from another context */
} keel_status;

/* `allocate` returns memory aligned as malloc's is, or NULL. Sizes are never zero. Memory that
 * was exported may be released on any thread, and after its context is gone. */
typedef struct keel_allocator {
    void *(*allocate)(void *user, size_t size);
    void (*release)(void *user, void *memory, size_t size);
    void *user;
} keel_allocator;

/* The instruction sets that vector loops are compiled for. */
typedef enum keel_isa { KEEL_ISA_BEST, KEEL_ISA_BASELINE, KEEL_ISA_AVX2, KEEL_ISA_AVX512 } keel_isa;

/* Zero selects the default for each field. */
typedef struct keel_config {
    keel_allocator allocator; /* malloc and free */
    size_t memory_budget;     /* in bytes; the machine's memory */
    int threads;              /* the processors that this process may run on */
    int64_t thread_grain;     /* the least work, in simple element operations, worth a thread; other
 thresholds of size scale with it, so that a test can cross them all */
    keel_isa isa_limit;       /* the widest instructions to use, if the processor has them */
} keel_config;

typedef struct keel_context keel_context;

/* Returns NULL if memory is short or the allocator lacks one of its two functions. `config` may
 * be NULL. */
KEEL_API KEEL_MUST_USE keel_context *keel_context_create(const keel_config *config);

/* Frees the context and all that it owns. Accepts NULL. */
KEEL_API void keel_context_destroy(keel_context *cx);

/* The message of the latest failure. It is overwritten by the next one. */
KEEL_API const char *keel_error(const keel_context *cx);

/* Records a failure and returns `status`. The current message may be one of the arguments.
 * keel_call puts the name of the op in front. */
KEEL_API KEEL_MUST_USE keel_status keel_fail(keel_context *cx, keel_status status,
                                             const char *format, ...) KEEL_PRINTF(3, 4)
    __attribute__((cold));

/* The name of the Python exception that stands for `status`, such as "ValueError". */
KEEL_API const char *keel_status_name(keel_status status);

/* What is alive in a context. */
typedef struct keel_census {
    size_t handles; /* open scopes included; those inside lists too */
    size_t tensors;
    size_t storages;
    size_t nodes;
    size_t arrays;
    size_t others;     /* strings, lists, LoDs, capsules, scripts, open checkpoints */
    size_t bytes;      /* charged to the budget now; the handle table and thread pool included */
    size_t peak_bytes; /* the most ever charged */
} keel_census;

KEEL_API keel_census keel_live(const keel_context *cx);

/* A budget below the bytes in use frees nothing: it makes every allocation fail. Zero restores
 * the default. */
KEEL_API void keel_set_memory_budget(keel_context *cx, size_t bytes);
KEEL_API size_t keel_memory_budget(const keel_context *cx);

/* Whether ops record gradients; true at first. The setter returns the previous setting. */
KEEL_API bool keel_set_grad_enabled(keel_context *cx, bool enabled);
KEEL_API bool keel_grad_enabled(const keel_context *cx);

/* How many threads large ops use. Zero restores the default. Results do not depend on it.
 * Matrix products use OpenBLAS's threads, which the process shares: see OPENBLAS_NUM_THREADS. */
KEEL_API void keel_set_threads(keel_context *cx, int threads);
KEEL_API int keel_threads(const keel_context *cx);

#endif

/* Making and ending a context, its settings and its last error. */
#include "core/context.h"

#include "core/handle.h"
#include "core/parallel.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Waking a thread costs about as much as this many additions. */
#define DEFAULT_THREAD_GRAIN (INT64_C(1) << 18)

static keel_isa processor_isa(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        return KEEL_ISA_AVX512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return KEEL_ISA_AVX2;
    }
#endif
    return KEEL_ISA_BASELINE;
}

keel_context *keel_context_create(const keel_config *config) {
    keel_config chosen = config != NULL ? *config : (keel_config){0};
    if ((chosen.allocator.allocate == NULL) != (chosen.allocator.release == NULL)) {
        return NULL;
    }
    keel_allocator allocator =
        chosen.allocator.allocate != NULL ? chosen.allocator : system_allocator;
    keel_context *cx = allocator.allocate(allocator.user, sizeof *cx);
    if (cx == NULL) {
        return NULL;
    }
    *cx = (keel_context){
        .allocator = allocator,
        .budget = SIZE_MAX,
        .recording = true,
        .isa = processor_isa(),
        .thread_grain = chosen.thread_grain > 0 ? chosen.thread_grain : DEFAULT_THREAD_GRAIN,
    };
    if (chosen.isa_limit > KEEL_ISA_BEST && chosen.isa_limit < cx->isa) {
        cx->isa = chosen.isa_limit;
    }
    if (handles_start(cx) != KEEL_OK) {
        allocator.release(allocator.user, cx, sizeof *cx);
        return NULL;
    }
    keel_set_memory_budget(cx, chosen.memory_budget);
    keel_set_threads(cx, chosen.threads);
    return cx;
}

void keel_context_destroy(keel_context *cx) {
    if (cx == NULL) {
        return;
    }
    parallel_stop(cx);
    handles_stop(cx);
    /* Nodes point at ops, so the ops go last. */
    while (cx->registered != NULL) {
        registration *newest = cx->registered;
        cx->registered = newest->older;
        memory_release(cx, newest, newest->size);
    }
    assert(cx->bytes == 0);
    cx->allocator.release(cx->allocator.user, cx, sizeof *cx);
}

const char *keel_error(const keel_context *cx) { return cx->message; }

keel_status keel_fail(keel_context *cx, keel_status status, const char *format, ...) {
    char message[sizeof cx->message] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(cx->message, message, sizeof message);
    cx->status = status;
    return status;
}

const char *keel_status_name(keel_status status) {
    static const char *const names[] = {
        [KEEL_OK] = "OK",
        [KEEL_ERROR_VALUE] = "ValueError",
        [KEEL_ERROR_TYPE] = "TypeError",
        [KEEL_ERROR_INDEX] = "IndexError",
        [KEEL_ERROR_MEMORY] = "MemoryError",
        [KEEL_ERROR_IO] = "OSError",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "RuntimeError";
}

keel_census keel_live(const keel_context *cx) {
    return (keel_census){
        .handles = cx->handles.live,
        .tensors = cx->live[TALLY_TENSORS],
        .storages = cx->live[TALLY_STORAGES],
        .nodes = cx->live[TALLY_NODES],
        .arrays = cx->live[TALLY_ARRAYS],
        .others = cx->live[TALLY_OTHERS],
        .bytes = cx->bytes,
        .peak_bytes = cx->peak_bytes,
    };
}

void keel_set_memory_budget(keel_context *cx, size_t bytes) {
    if (bytes == 0 && !checked_multiply(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE), &bytes)) {
        bytes = SIZE_MAX;
    }
    cx->budget = bytes < PTRDIFF_MAX ? bytes : PTRDIFF_MAX;
}

size_t keel_memory_budget(const keel_context *cx) { return cx->budget; }

bool keel_set_grad_enabled(keel_context *cx, bool enabled) {
    bool previous = cx->recording;
    cx->recording = enabled;
    return previous;
}

bool keel_grad_enabled(const keel_context *cx) { return cx->recording; }

void keel_set_threads(keel_context *cx, int threads) {
    if (threads <= 0) {
        cpu_set_t allowed;
        threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    }
    parallel_stop(cx);
    cx->threads = threads < PARALLEL_MAX_THREADS ? threads : PARALLEL_MAX_THREADS;
}

int keel_threads(const keel_context *cx) { return cx->threads; }

#include "support.h"

#include "core/handle.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fuzz_finding(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "ORACLE: %s\n", text);
    abort();
}

void *fuzz_allocate(size_t count, size_t size) {
    void *memory = calloc(count > 0 ? count : 1, size);
    FUZZ_EXPECT(memory != NULL, "the harness is out of memory");
    return memory;
}

static void *allocate(void *user, size_t size) {
    fuzz_memory *memory = user;
    FUZZ_EXPECT(size > 0, "an allocation of no bytes");
    bool due = memory->countdown == 1 || size == memory->refused_size;
    memory->countdown -= memory->countdown > 0;
    if (due || (memory->failed && memory->persistent)) {
        memory->failed = true;
        return NULL;
    }
    void *block = malloc(size);
    if (block != NULL) {
        memory->bytes += size;
        if (memory->junk != 0) {
            memset(block, memory->junk, size);
        }
    }
    return block;
}

static void release(void *user, void *block, size_t size) {
    fuzz_memory *memory = user;
    memory->bytes -= size;
    free(block);
}

keel_context *fuzz_context(fuzz_memory *memory, uint64_t variety) {
    *memory = (fuzz_memory){0};
    /* Starting threads costs as much as many calls, so one input in eight does. */
    bool threaded = (variety >> 2 & 7) == 7;
    keel_config config = {
        .allocator = {allocate, release, memory},
        .memory_budget = FUZZ_BUDGET,
        .threads = threaded ? 3 : 1,
        .thread_grain = 64,
        .isa_limit = (keel_isa)(variety & 3),
    };
    keel_context *cx = keel_context_create(&config);
    FUZZ_EXPECT(cx != NULL, "no context could be made");
    return cx;
}

void fuzz_fail_allocation(fuzz_memory *memory, size_t nth, bool persistent) {
    memory->countdown = nth;
    memory->refused_size = 0;
    memory->persistent = persistent;
    memory->failed = false;
}

keel_scope fuzz_fail_handle(keel_context *cx, fuzz_memory *memory, size_t nth, bool persistent) {
    enum { MOST_SPARED = 1000 };
    const handle_table *table = &cx->handles;
    keel_scope filling = keel_scope_open(cx);
    bool ready = nth > 0 && nth <= MOST_SPARED;
    while (ready && table->capacity - table->live != nth) { /* slot 0 is never used */
        ready = keel_check(keel_scope_open(cx)) == KEEL_OK;
    }
    fuzz_fail_allocation(memory, 0, persistent);
    memory->refused_size = ready ? 2 * table->capacity * sizeof(handle_entry) : 0;
    return filling;
}

bool fuzz_restore_allocation(fuzz_memory *memory) {
    bool reached = memory->failed;
    fuzz_fail_allocation(memory, 0, false);
    return reached;
}

void fuzz_expect_nothing_live(const keel_context *cx) {
    keel_census live = keel_live(cx);
    FUZZ_EXPECT(
        (live.handles | live.tensors | live.storages | live.nodes | live.arrays | live.others) == 0,
        "leak: %zu handles, %zu tensors, %zu storages, %zu nodes, %zu arrays and %zu other "
        "objects are live before teardown",
        live.handles, live.tensors, live.storages, live.nodes, live.arrays, live.others);
}

void fuzz_expect_all_freed(const fuzz_memory *memory) {
    size_t bytes = memory->bytes;
    FUZZ_EXPECT(bytes == 0, "leak: the allocator is owed %td bytes after teardown",
                (ptrdiff_t)bytes);
}

void fuzz_finish(keel_context *cx, const fuzz_memory *memory) {
    fuzz_expect_nothing_live(cx);
    keel_context_destroy(cx);
    fuzz_expect_all_freed(memory);
}

const void *fuzz_element(const keel_layout *layout, int64_t position) {
    int64_t offset = 0;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        offset += position % layout->shape[axis] * layout->strides[axis];
        position /= layout->shape[axis];
    }
    return (const char *)layout->data + offset * (int64_t)keel_dtype_size(layout->dtype);
}

/* Decodes a 16-bit float from the format's definition, not with the library's casts. */
static double half_real(uint16_t bits, int fraction_bits) {
    int top = (1 << (15 - fraction_bits)) - 1;
    int exponent = bits >> fraction_bits & top;
    int fraction = bits & ((1 << fraction_bits) - 1);
    int scale = -(top / 2) - fraction_bits;
    double magnitude = ldexp(fraction + (1 << fraction_bits), exponent + scale);
    if (exponent == top) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    } else if (exponent == 0) {
        magnitude = ldexp(fraction, 1 + scale);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

double fuzz_real(const keel_layout *layout, int64_t position) {
    const void *element = fuzz_element(layout, position);
    switch (layout->dtype) {
    case KEEL_BOOL:
    case KEEL_UINT8:
        return *(const uint8_t *)element;
    case KEEL_INT8:
        return *(const int8_t *)element;
    case KEEL_INT16:
        return *(const int16_t *)element;
    case KEEL_INT32:
        return *(const int32_t *)element;
    case KEEL_INT64:
        return (double)*(const int64_t *)element;
    case KEEL_FLOAT16:
        return half_real(*(const uint16_t *)element, 10);
    case KEEL_BFLOAT16:
        return half_real(*(const uint16_t *)element, 7);
    case KEEL_FLOAT32:
        return *(const float *)element;
    case KEEL_FLOAT64:
        return *(const double *)element;
    default:
        return NAN;
    }
}

static const char *KEEL_PRINTF(1, 2) in_words(const char *format, ...) {
    static char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

static bool within(double a, double b, double tolerance) {
    if (tolerance == FUZZ_SAME_BITS || isinf(tolerance)) {
        return tolerance > 0;
    }
    if (!isfinite(a) || !isfinite(b)) {
        return a == b || (isnan(a) && isnan(b));
    }
    return fabs(a - b) <= tolerance * (1 + fmax(fabs(a), fabs(b)));
}

static const char *tensor_difference(keel_context *cx, keel_tensor x, keel_tensor y,
                                     double tolerance) {
    keel_layout a;
    keel_layout b;
    FUZZ_EXPECT(keel_describe(cx, x, &a) == KEEL_OK && keel_describe(cx, y, &b) == KEEL_OK,
                "a tensor that should be live is not: %s", keel_error(cx));
    if (a.dtype != b.dtype) {
        return in_words("dtypes %s and %s", keel_dtype_name(a.dtype), keel_dtype_name(b.dtype));
    }
    if (a.rank != b.rank || memcmp(a.shape, b.shape, (size_t)a.rank * sizeof *a.shape) != 0) {
        return in_words("shapes of rank %d and %d, with %" PRId64 " and %" PRId64 " elements",
                        a.rank, b.rank, a.count, b.count);
    }
    size_t size = keel_dtype_size(a.dtype);
    if (a.count == 0 ||
        (a.contiguous && b.contiguous && memcmp(a.data, b.data, (size_t)a.count * size) == 0)) {
        return NULL;
    }
    for (int64_t i = 0; i < a.count; i++) {
        if (memcmp(fuzz_element(&a, i), fuzz_element(&b, i), size) != 0 &&
            !(keel_dtype_in(a.dtype, KEEL_FLOATS) &&
              within(fuzz_real(&a, i), fuzz_real(&b, i), tolerance))) {
            return in_words("%s element %" PRId64 " is %.17g and %.17g", keel_dtype_name(a.dtype),
                            i, fuzz_real(&a, i), fuzz_real(&b, i));
        }
    }
    return NULL;
}

const char *fuzz_difference(keel_context *cx, keel_value a, keel_value b, double tolerance) {
    if (a.kind != b.kind || a.count != b.count) {
        return in_words("values of kinds %d and %d, with %zu and %zu entries", a.kind, b.kind,
                        a.count, b.count);
    }
    switch (a.kind) {
    case KEEL_KIND_BOOL:
    case KEEL_KIND_INT:
        return a.integer == b.integer
                   ? NULL
                   : in_words("integers %" PRId64 " and %" PRId64, a.integer, b.integer);
    case KEEL_KIND_FLOAT:
        return a.integer == b.integer || within(a.real, b.real, tolerance)
                   ? NULL
                   : in_words("floats %.17g and %.17g", a.real, b.real);
    case KEEL_KIND_DTYPE:
        return a.dtype == b.dtype ? NULL : "two dtypes";
    case KEEL_KIND_STRING:
    case KEEL_KIND_BYTES:
        return a.count == 0 || memcmp(a.text, b.text, a.count) == 0 ? NULL : "two texts";
    case KEEL_KIND_LIST:
    case KEEL_KIND_TUPLE:
    case KEEL_KIND_DICT:
    case KEEL_KIND_SLICE:
        for (size_t i = 0; i < a.count; i++) {
            const char *difference = fuzz_difference(cx, a.items[i], b.items[i], tolerance);
            if (difference != NULL) {
                return difference;
            }
        }
        return NULL;
    case KEEL_KIND_TENSOR:
        return tensor_difference(cx, a.tensor, b.tensor, tolerance);
    default:
        return NULL;
    }
}

uint64_t fuzz_hash(uint64_t hash, const void *data, size_t size) {
    const uint8_t *bytes = data;
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), bytes += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes, sizeof word);
        hash = fuzz_mix(hash, word);
    }
    uint64_t rest = size;
    for (size_t i = 0; i < size; i++) {
        rest = rest << 8 | bytes[i];
    }
    return fuzz_mix(hash, rest);
}

void fuzz_take_bytes(fuzz_input *input, void *to, size_t size) {
    size_t present = size < input->size ? size : input->size;
    if (present > 0) {
        memcpy(to, input->data, present);
        input->data += present;
        input->size -= present;
    }
    if (present < size) {
        memset((char *)to + present, 0, size - present);
    }
}

uint64_t fuzz_take(fuzz_input *input, uint64_t bound) {
    uint64_t number = 0;
    for (uint64_t rest = bound - 1; rest > 0; rest >>= 8) {
        uint8_t byte = 0;
        fuzz_take_bytes(input, &byte, 1);
        number = number << 8 | byte;
    }
    return number % bound;
}

#define TABLE math_baseline
#define VECTOR_BYTES 16
#define FLOAT_PREFIX "_ZGVbN4"
#define DOUBLE_PREFIX "_ZGVbN2"
#include "ops/vector_math.inc"

#include "core/vector.h"

static math_run find_run(keel_isa isa, math_function function, keel_dtype dtype) {
    static const math_run(*const tables[ISA_COUNT])[2] = BY_ISA(math);
    return tables[isa][function][dtype == KEEL_FLOAT64];
}

void math_apply(keel_isa isa, math_function function, keel_dtype dtype, void *out, const void *in,
                size_t count) {
    find_run(isa, function, dtype)(out, in, in, count);
}

void math_pow(keel_isa isa, keel_dtype dtype, void *out, const void *base, const void *exponent,
              size_t count) {
    find_run(isa, MATH_POW, dtype)(out, base, exponent, count);
}

#include "ops/generate.h"

#include "core/parallel.h"

typedef struct generation {
    const generator *generator;
    const keel_layout *out;
    keel_isa isa;
} generation;

static void generate_blocks(const void *job, int64_t begin, int64_t end) {
    const generation *self = job;
    const generator *source = self->generator;
    int64_t size = (int64_t)keel_dtype_size(self->out->dtype);
    _Alignas(64) char block[GENERATOR_BLOCK * sizeof(int64_t)];
    for (int64_t i = begin; i < end; i++) {
        int64_t first = i * GENERATOR_BLOCK;
        int64_t count = min_i64(GENERATOR_BLOCK, self->out->count - first);
        source->function(block, first, count, source->constants);
        cast_elements(self->isa, (char *)self->out->data + first * size, self->out->dtype, block,
                      source->dtype, (size_t)count);
    }
}

keel_tensor generate(keel_context *cx, const generator *self, keel_value shape, keel_dtype dtype) {
    tensor *out = tensor_new(cx, dtype, (int)shape.count, shape.ints);
    if (out != NULL) {
        parallel_for(cx, divide_up(out->layout.count, GENERATOR_BLOCK),
                     (int64_t)self->cost * GENERATOR_BLOCK, generate_blocks,
                     &(generation){self, &out->layout, cx->isa});
    }
    return tensor_handle(cx, out);
}

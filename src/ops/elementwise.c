#include "ops/elementwise.h"

/* Of one transcendental function, in additions. */
enum { MATH_COST = 4 };

keel_status elementwise_run(keel_frame *f, const loops *table, const keel_layout *const *in) {
    keel_isa isa = f->cx->isa;
    keel_dtype work = table->by_dtype[f->dtype][isa] != NULL ? f->dtype : cast_work_dtype(f->dtype);
    loop chosen = {
        table->by_dtype[work][isa],          NULL, table->cost, table->inputs, {work, work, work},
        table->gives_bool ? KEEL_BOOL : work};
    loop_run(f->cx, &chosen, &f->out, in);
    return KEEL_OK;
}

typedef struct stages {
    keel_isa isa;
    keel_dtype dtype;
    math_function function;
    const loops *before, *after;
} stages;

static void run_stages(void *out, const void *const *in, size_t count, const void *constants) {
    const stages *s = constants;
    if (s->before == NULL) {
        math_apply(s->isa, s->function, s->dtype, out, in[0], count);
        return;
    }
    _Alignas(64) char middle[1024];
    size_t size = keel_dtype_size(s->dtype);
    size_t step = sizeof middle / size;
    for (size_t done = 0; done < count; done += step) {
        size_t run = count - done < step ? count - done : step;
        const void *operands[] = {(const char *)in[0] + done * size, middle};
        prefetch_ahead(operands[0], sizeof middle);
        prefetch_ahead((char *)out + done * size, sizeof middle);
        s->before->by_dtype[s->dtype][s->isa](middle, operands, run, NULL);
        math_apply(s->isa, s->function, s->dtype, middle, middle, run);
        s->after->by_dtype[s->dtype][s->isa]((char *)out + done * size, operands, run, NULL);
    }
}

keel_status elementwise_through(keel_frame *f, const loops *before, math_function function,
                                const loops *after) {
    stages s = {f->cx->isa, f->work, function, before, after};
    loop_run(f->cx, &(loop){run_stages, &s, MATH_COST, 1, {f->work}, f->work}, &f->out, f->in);
    return KEEL_OK;
}

keel_status constant_init(const keel_frame *f, constant *self, keel_value number) {
    layout_of_element(&self->layout, f->work, &self->value);
    return element_set(f->cx, &self->value, f->work, number);
}

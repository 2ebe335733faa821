/* The same call made another way must give the same result. Catches a wrong stride, an overlap, a
 * vector loop's tail, a race between threads and output that is left unwritten. */
#include "oracles/checker.h"

#include <float.h>
#include <math.h>

typedef struct survey {
    const tensor *first;
    bool aliased;     /* an operand shares the first one's storage */
    bool guarded;     /* one may refuse a change that its copy would not */
    double magnitude; /* bounds any sum of products of the operands' elements */
    double epsilon;
} survey;

static void note_layout(void *user, tensor *x) {
    survey *seen = user;
    seen->aliased |= seen->first != NULL && seen->first->storage == x->storage;
    seen->guarded |=
        graph_tracks(x) || !x->stop_gradient || x->storage->read_only || repeats_elements(x);
    seen->first = seen->first != NULL ? seen->first : x;
}

static void note_magnitude(void *user, tensor *x) {
    survey *seen = user;
    double sum = 1;
    for (int64_t i = 0; i < x->layout.count; i++) {
        sum += fabs(fuzz_real(&x->layout, i));
    }
    seen->magnitude *= sum;
}

static void note_precision(void *user, tensor *x) {
    survey *seen = user;
    seen->epsilon = fmax(seen->epsilon, dtype_epsilon(x->layout.dtype));
}

/* BLAS is free to add in any order, so that even an overflow may come and go. The maths library's
 * vector functions are within 4 units in the last place, and differ between instruction sets.
 * Everything else is exact. */
static double tolerance_for(keel_context *cx, const call *original, keel_value result,
                            keel_isa isa) {
    survey seen = {.magnitude = 1};
    visit_tensors(cx, result, note_precision, &seen);
    if (!(original->op->flags & KEEL_INEXACT)) {
        return isa == cx->isa ? 0 : fmax(seen.epsilon, 16 * fmin(seen.epsilon, FLT_EPSILON));
    }
    visit_arguments(cx, original, note_magnitude, &seen);
    double tolerance = 4 * seen.epsilon * seen.magnitude;
    return tolerance < 1 ? tolerance : INFINITY;
}

typedef struct twinning {
    uint64_t scramble;
    bool leaves; /* a copy needs a gradient if its original does, which would bar writing to it */
} twinning;

static tensor *twin_of(void *user, keel_context *cx, const keel_param *param, tensor *x) {
    (void)param;
    twinning *how = user;
    tensor *copy = plain_copy(cx, x, how->scramble);
    how->scramble = how->scramble != 0 ? fuzz_mix(how->scramble, 0) : 0;
    if (how->leaves && !x->stop_gradient) {
        make_leaf(cx, copy);
    }
    return copy;
}

static keel_value call_elsewhere(sandbox *box, const call *twin, keel_isa isa, int threads) {
    keel_context *cx = box->cx;
    keel_isa best = cx->isa;
    cx->isa = isa;
    keel_set_threads(cx, threads);
    box->memory.junk = 0x47;
    keel_value result = sandbox_call(box, twin);
    box->memory.junk = 0;
    keel_set_threads(cx, 1);
    cx->isa = best;
    return result;
}

static void check_twin(sandbox *box, const call *made, const call *original, keel_value result,
                       bool scrambled, bool aliased, uint64_t variety) {
    keel_context *cx = box->cx;
    const keel_op *op = made->op;
    keel_status status = keel_check(result);
    uint64_t scramble = scrambled ? variety >> 16 : 0;
    call twin =
        substitute_tensors(cx, original, twin_of, &(twinning){scramble, !changes_things(op)});
    keel_isa isa = (keel_isa)min_i64(KEEL_ISA_BASELINE + (int64_t)((variety >> 4) % 3), cx->isa);
    keel_value other = call_elsewhere(box, &twin, isa, (variety >> 1) % 8 == 0 ? 3 : 1);
    FUZZ_EXPECT(keel_check(other) == status || keel_check(other) == KEEL_ERROR_MEMORY,
                "a call is refused in one layout and not in another: %s: %s", op->name,
                keel_error(cx));
    if (!succeeded(other)) {
        return;
    }
    double tolerance = tolerance_for(cx, original, result, isa);
    const char *difference = fuzz_difference(cx, result, other, tolerance);
    if (difference == NULL && (op->flags & KEEL_MUTATES) && made->count > 0 && !aliased) {
        difference = fuzz_difference(cx, made->args[0], twin.args[0], tolerance);
    }
    FUZZ_EXPECT(difference == NULL,
                "a result depends on layout, aliasing, instruction set or threads: %s: %s",
                op->name, difference);
}

void check_twins(sandbox *box, const call *made, const call *original, keel_value result,
                 uint64_t variety) {
    uint64_t random = box->cx->random;
    survey seen = {0};
    visit_arguments(box->cx, made, note_layout, &seen);
    /* A copy would accept some changes that its original must refuse. */
    if (!succeeded(result) && seen.guarded && changes_things(made->op)) {
        return;
    }
    /* One is contiguous. Where an op has more than the shared loop, layouts matter more. */
    int count = seen.first == NULL ? 1 : made->op->flags & KEEL_ELEMENTWISE ? 2 : 4;
    for (int i = 0; i < count; i++) {
        box->cx->random = random;
        check_twin(box, made, original, result, i > 0, seen.aliased,
                   fuzz_mix(variety, (uint64_t)i));
    }
}

typedef struct position {
    const keel_layout *result;
    int64_t index;
} position;

/* The element that broadcasts to the position, at the operand's own rank, which promotion heeds. */
static tensor *element_of(void *user, keel_context *cx, const keel_param *param, tensor *x) {
    (void)param;
    const position *at = user;
    tensor one = *x;
    one.lod = NULL;
    one.layout.count = 1;
    int64_t rest = at->index;
    int64_t offset = 0;
    for (int axis = x->layout.rank - 1, outer = at->result->rank - 1; axis >= 0; axis--, outer--) {
        int64_t extent = outer >= 0 ? at->result->shape[outer] : 1;
        offset += x->layout.shape[axis] == extent ? rest % extent * x->layout.strides[axis] : 0;
        rest /= extent;
        one.layout.shape[axis] = 1;
    }
    one.layout.data = (char *)x->layout.data + offset * (int64_t)keel_dtype_size(x->layout.dtype);
    return plain_copy(cx, &one, 0);
}

void check_one_element(sandbox *box, const call *original, keel_value result, uint64_t variety) {
    keel_context *cx = box->cx;
    const keel_op *op = original->op;
    if ((op->flags & (KEEL_ELEMENTWISE | KEEL_RANDOM)) != KEEL_ELEMENTWISE ||
        result.kind != KEEL_KIND_TENSOR) {
        return;
    }
    const keel_layout *whole = &tensor_of(cx, result.tensor)->layout;
    if (whole->count < 2) {
        return;
    }
    position at = {whole, whole->count - 1};
    at.index -= variety & 1 ? (int64_t)((variety >> 1) % (uint64_t)whole->count) : 0;
    call single = substitute_tensors(cx, original, element_of, &at);
    keel_value alone = sandbox_call(box, &single);
    FUZZ_EXPECT(alone.kind == KEEL_KIND_TENSOR, "one element alone is refused: %s: %s", op->name,
                keel_error(cx));
    double expected = fuzz_real(&tensor_of(cx, alone.tensor)->layout, 0);
    double actual = fuzz_real(whole, at.index);
    FUZZ_EXPECT(expected == actual || (isnan(expected) && isnan(actual)),
                "an element differs when computed alone: %s: element %" PRId64 " is %g, not %g",
                op->name, at.index, actual, expected);
}

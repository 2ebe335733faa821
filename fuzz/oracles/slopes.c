/* Gradients against central differences. The inputs move along one random direction and each output
 * is summed with random weights, so three evaluations test a whole Jacobian. */
#include "oracles/checker.h"

#include <math.h>

#define MAX_SAMPLES 4096

/* Of magnitude 0.5 to 1.5, so that no element goes unnoticed. */
static double noise(uint64_t seed, size_t stream, int64_t index) {
    uint64_t bits = fuzz_mix(fuzz_mix(fuzz_mix(seed, stream), (uint64_t)index), 0);
    return (bits & 1 ? 1 : -1) * (0.5 + ldexp((double)(bits >> 11), -53));
}

static double direction(const experiment *trial, size_t input, int64_t index) {
    return noise(trial->seed, 2 * input, index);
}

static double weight(const experiment *trial, size_t output, int64_t index) {
    return noise(trial->seed, 2 * output + 1, index);
}

static keel_value kept(keel_context *cx, tensor *x) {
    keel_value handle = keel_tensor_value(tensor_handle(cx, object_retain(x)));
    FUZZ_EXPECT(keel_keep(cx, handle) == KEEL_OK, "an oracle lost a tensor: %s", keel_error(cx));
    return handle;
}

void experiment_input(experiment *trial, keel_context *cx, tensor *leaf) {
    if (trial->input_count == MAX_PROBED) {
        trial->spoiled = true;
        return;
    }
    for (int64_t i = 0; i < leaf->layout.count; i++) {
        *(double *)fuzz_element(&leaf->layout, i) +=
            trial->shift * direction(trial, trial->input_count, i);
    }
    trial->inputs[trial->input_count++] = kept(cx, leaf);
}

/* Room for the samples of one more output, or NULL. */
static double *add_output(experiment *trial, int64_t count) {
    if (trial->output_count == MAX_PROBED || count > MAX_SAMPLES - (int64_t)trial->sample_count) {
        trial->spoiled = true;
        return NULL;
    }
    trial->sample_count += (size_t)count;
    trial->outputs[trial->output_count++] = (struct output){.end = trial->sample_count};
    return trial->samples + trial->sample_count - count;
}

/* A leaf other than an input starts a graph of its own. */
static bool is_attached(const experiment *trial, keel_context *cx, tensor *x) {
    FUZZ_EXPECT(graph_update(cx, x) == KEEL_OK, "a history cannot be derived: %s", keel_error(cx));
    bool attached = !graph_is_leaf(x->history);
    for (size_t i = 0; i < trial->input_count; i++) {
        attached = attached || tensor_of(cx, trial->inputs[i].tensor) == x;
    }
    return attached && !x->stop_gradient;
}

void experiment_tensor(experiment *trial, keel_context *cx, tensor *x) {
    double *samples = add_output(trial, x->layout.count);
    for (int64_t i = 0; samples != NULL && i < x->layout.count; i++) {
        samples[i] = fuzz_real(&x->layout, i);
    }
    if (x->layout.dtype != KEEL_FLOAT64) {
        trial->spoiled |= !keel_dtype_in(x->layout.dtype, KEEL_INTEGERS | KEEL_ONLY(KEEL_BOOL));
    } else if (samples != NULL && is_attached(trial, cx, x)) {
        trial->outputs[trial->output_count - 1].tensor = kept(cx, x);
    }
}

typedef struct recorder {
    experiment *trial;
    keel_context *cx;
} recorder;

static void record_tensor(void *user, tensor *x) {
    const recorder *to = user;
    experiment_tensor(to->trial, to->cx, x);
}

void experiment_output(experiment *trial, keel_context *cx, keel_value value) {
    if (value_is_number(value)) {
        double *sample = add_output(trial, 1);
        if (sample != NULL) {
            *sample = value_real(value);
        }
    } else if (value_has_items(value)) {
        for (size_t i = 0; i < value.count; i++) {
            experiment_output(trial, cx, value.items[i]);
        }
    } else {
        trial->spoiled |= value.kind == KEEL_KIND_OBJECT || !succeeded(value);
        visit_tensors(cx, value, record_tensor, &(recorder){trial, cx});
    }
}

keel_tensor experiment_weights(const experiment *trial, keel_context *cx, size_t output) {
    const keel_layout *like = &tensor_of(cx, trial->outputs[output].tensor.tensor)->layout;
    void *data = NULL;
    keel_tensor weights = keel_allocate(cx, KEEL_FLOAT64, like->rank, like->shape, &data);
    for (int64_t i = 0; data != NULL && i < like->count; i++) {
        ((double *)data)[i] = weight(trial, output, i);
    }
    return weights;
}

keel_value experiment_gradients(const experiment *trial, keel_context *cx, keel_value outputs,
                                keel_value weights, bool create_graph) {
    static const char *const names[] = {NULL,           NULL,           NULL,
                                        "retain_graph", "create_graph", "allow_unused"};
    keel_value inputs = keel_items(KEEL_KIND_LIST, trial->inputs, trial->input_count);
    keel_value gradients = keel_call(cx, &keel_op_grad,
                                     KEEL_VALUES(outputs, inputs, weights, keel_bool(true),
                                                 keel_bool(create_graph), keel_bool(true)),
                                     names);
    /* A gradient may be refused, but only for the state of the graph or for its size. */
    keel_status status = keel_check(gradients);
    FUZZ_EXPECT(status == KEEL_OK || status == KEEL_ERROR_RUNTIME || status == KEEL_ERROR_MEMORY,
                "a gradient rule failed: %s", keel_error(cx));
    return gradients;
}

/* The sum of products with the direction, and the sum of their magnitudes. */
typedef struct projection {
    double sum, size;
} projection;

static void project(projection *onto, const experiment *trial, size_t input, const tensor *grad) {
    for (int64_t i = 0; grad != NULL && i < grad->layout.count; i++) {
        double term = fuzz_real(&grad->layout, i) * direction(trial, input, i);
        onto->sum += term;
        onto->size += fabs(term);
    }
}

static projection project_list(const experiment *trial, keel_context *cx, keel_value gradients) {
    projection total = {0};
    for (size_t input = 0; input < gradients.count; input++) {
        if (gradients.items[input].kind == KEEL_KIND_TENSOR) {
            const tensor *grad = tensor_of(cx, gradients.items[input].tensor);
            const tensor *leaf = tensor_of(cx, trial->inputs[input].tensor);
            FUZZ_EXPECT(layout_same_shape(&grad->layout, &leaf->layout),
                        "a gradient has not its tensor's shape");
            project(&total, trial, input, grad);
        }
    }
    return total;
}

static projection project_accumulated(const experiment *trial, keel_context *cx) {
    projection total = {0};
    for (size_t input = 0; input < trial->input_count; input++) {
        project(&total, trial, input, tensor_of(cx, trial->inputs[input].tensor)->grad);
    }
    return total;
}

static void expect_sum(projection actual, projection expected, const char *how) {
    double tolerance = 1e-6 * (1 + actual.size + expected.size);
    FUZZ_EXPECT(!(fabs(actual.sum - expected.sum) > tolerance),
                "gradients %s differ from those taken one by one: %.12g, not %.12g", how,
                actual.sum, expected.sum);
}

/* One pass from all the outputs, where a root may also be an inner node, and then a backward() from
 * each, which accumulates. */
static void check_passes_agree(const experiment *trial, keel_context *cx, const keel_value *roots,
                               const keel_value *weights, size_t count, projection apart) {
    keel_value together = experiment_gradients(trial, cx, keel_items(KEEL_KIND_LIST, roots, count),
                                               keel_items(KEEL_KIND_LIST, weights, count), false);
    if (succeeded(together)) {
        expect_sum(project_list(trial, cx, together), apart, "from several roots");
    }
    projection before = project_accumulated(trial, cx);
    for (size_t i = 0; i < count; i++) {
        if (!succeeded(KEEL_CALL(cx, backward, roots[i], weights[i], keel_bool(true)))) {
            return;
        }
    }
    expect_sum(project_accumulated(trial, cx),
               (projection){before.sum + apart.sum, before.size + apart.size}, "that accumulate");
}

static void take_slopes(experiment *trial, keel_context *cx) {
    keel_value roots[MAX_PROBED];
    keel_value weights[MAX_PROBED];
    size_t count = 0;
    projection total = {0};
    for (size_t i = 0; i < trial->output_count; i++) {
        struct output *each = &trial->outputs[i];
        if (each->tensor.kind == KEEL_KIND_TENSOR) {
            roots[count] = each->tensor;
            weights[count] = keel_tensor_value(experiment_weights(trial, cx, i));
            keel_value gradients =
                experiment_gradients(trial, cx, roots[count], weights[count], false);
            projection own = project_list(trial, cx, gradients);
            each->refused = !succeeded(gradients);
            each->slope = own.sum;
            total = (projection){total.sum + own.sum, total.size + own.size};
            count += !each->refused;
        }
    }
    if (count > 1) {
        check_passes_agree(trial, cx, roots, weights, count, total);
    }
}

void experiment_end(experiment *trial, keel_context *cx) {
    trial->spoiled |= trial->input_count == 0 || trial->output_count == 0;
    if (trial->shift == 0 && !trial->spoiled) {
        keel_scope scope = keel_scope_open(cx);
        take_slopes(trial, cx);
        (void)keel_scope_close(cx, scope);
    }
    for (size_t i = 0; i < trial->input_count; i++) {
        (void)keel_release(cx, trial->inputs[i]);
    }
    for (size_t i = 0; i < trial->output_count; i++) {
        (void)keel_release(cx, trial->outputs[i].tensor);
    }
}

typedef struct comparison {
    verdict verdict;
    bool refuted;
    double slope, difference; /* of the output that is refuted */
} comparison;

/* `at` holds the evaluations at the point, above it and below it. Returns false if the output is
 * not smooth enough there for its differences to mean anything. */
static bool compare_output(comparison *result, const experiment at[3], size_t output) {
    const struct output *each = &at[0].outputs[output];
    size_t start = output > 0 ? at[0].outputs[output - 1].end : 0;
    double step = at[1].shift;
    double difference = 0;
    double tolerance = 0;
    bool moved = false;
    for (size_t i = start; i < each->end; i++) {
        double value = at[0].samples[i];
        double slope = (at[1].samples[i] - at[2].samples[i]) / (2 * step);
        double kink = fabs(at[1].samples[i] - 2 * value + at[2].samples[i]) / step;
        if (!(fabs(value) <= 1e5 && fabs(slope) <= 1e4 && kink <= 1e-3 * (0.1 + fabs(slope)))) {
            return false;
        }
        difference += slope * weight(&at[0], output, (int64_t)(i - start));
        tolerance += 3 * kink + 1e-6 * (1 + fabs(slope)) + 1e-14 * fabs(value) / step;
        moved |= slope != 0 || kink != 0;
    }
    bool attached = each->tensor.kind == KEEL_KIND_TENSOR;
    if (!attached && at[0].may_detach) {
        return !moved;
    }
    if (!each->refused && !(fabs(difference - each->slope) <= tolerance)) {
        *result = (comparison){VERDICT_UNKNOWN, true, each->slope, difference};
    } else if (!each->refused && !result->refuted && each->end > start) {
        result->verdict = VERDICT_CONFIRMED;
    }
    return true;
}

static comparison compare_once(void (*evaluate)(void *, experiment *), void *user, uint64_t seed,
                               double step) {
    static double samples[3][MAX_SAMPLES];
    const double shifts[3] = {0, step, -step};
    experiment at[3];
    for (int i = 0; i < 3; i++) {
        at[i] = (experiment){.seed = seed, .shift = shifts[i], .samples = samples[i]};
        evaluate(user, &at[i]);
        if (at[i].spoiled || at[i].output_count != at[0].output_count ||
            at[i].sample_count != at[0].sample_count) {
            return (comparison){VERDICT_UNKNOWN};
        }
    }
    comparison result = {VERDICT_SMOOTH};
    for (size_t output = 0; output < at[0].output_count; output++) {
        if (!compare_output(&result, at, output)) {
            return (comparison){VERDICT_UNKNOWN};
        }
    }
    return result;
}

/* One direction can miss a kink, and one step can be unlucky in its rounding. A wrong gradient is
 * wrong for all three. */
verdict compare_slopes(void (*evaluate)(void *user, experiment *trial), void *user,
                       const char *subject) {
    static const double steps[] = {1e-6, 1e-5, 1e-7};
    comparison result = {VERDICT_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        result = compare_once(evaluate, user, i, steps[i]);
        if (!result.refuted) {
            return i == 0 ? result.verdict : VERDICT_UNKNOWN;
        }
    }
    fuzz_finding("a gradient disagrees with finite differences: %s: %.12g, not %.12g", subject,
                 result.slope, result.difference);
}

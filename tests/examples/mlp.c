/* Trains a 2-16-16-1 network to tell the inside of a circle from the outside. */
#include <keel/keel.h>

#include <stdio.h>

enum { LAYERS = 3, POINTS = 256, STEPS = 1500 };

static keel_tensor parameter(keel_context *cx, keel_tensor initial) {
    keel_value done = KEEL_CALL(cx, set_stop_gradient, initial, false);
    return keel_check(done) == KEEL_OK ? initial : done.tensor;
}

/* `parameters` holds each layer's weight and bias. */
static keel_tensor predict(keel_context *cx, const keel_tensor *parameters, keel_tensor x) {
    for (size_t layer = 0; layer < LAYERS; layer++) {
        x = keel_add(cx, keel_matmul(cx, x, parameters[2 * layer]), parameters[2 * layer + 1]);
        x = layer + 1 < LAYERS ? keel_tanh(cx, x) : keel_sigmoid(cx, x);
    }
    return x;
}

static keel_status train_step(keel_context *cx, const keel_tensor *parameters, keel_tensor x,
                              keel_tensor labels) {
    keel_scope scope = keel_scope_open(cx);
    keel_tensor loss = keel_mse_loss(cx, predict(cx, parameters, x), labels);
    keel_status status = keel_check(KEEL_CALL(cx, backward, loss));
    keel_set_grad_enabled(cx, false);
    for (int i = 0; status == KEEL_OK && i < 2 * LAYERS; i++) {
        keel_tensor change = KEEL_OP(cx, multiply, keel_get_grad(cx, parameters[i]), 1.0);
        status = keel_check(KEEL_CALL(cx, clear_grad, keel_subtract_(cx, parameters[i], change)));
    }
    keel_set_grad_enabled(cx, true);
    keel_scope_close(cx, scope);
    return status;
}

static keel_tensor draw_points(keel_context *cx, keel_tensor *labels) {
    keel_tensor x = KEEL_OP(cx, uniform, KEEL_LIST(POINTS, 2), "float32", -1, 1);
    keel_tensor radii = KEEL_OP(cx, sum, keel_square(cx, x), 1, keel_none(), true);
    *labels = KEEL_OP(cx, cast, KEEL_OP(cx, less_than, radii, 0.6), "float32");
    return x;
}

static keel_status train(keel_context *cx, float *accuracy) {
    const int widths[LAYERS + 1] = {2, 16, 16, 1};
    keel_tensor parameters[2 * LAYERS];
    for (size_t layer = 0; layer < LAYERS; layer++) {
        keel_tensor noise = KEEL_OP(cx, randn, KEEL_LIST(widths[layer], widths[layer + 1]));
        parameters[2 * layer] = parameter(cx, KEEL_OP(cx, multiply, noise, 0.5));
        parameters[2 * layer + 1] = parameter(cx, KEEL_OP(cx, zeros, KEEL_LIST(widths[layer + 1])));
    }
    keel_tensor labels;
    keel_tensor x = draw_points(cx, &labels);
    for (int step = 0; step < STEPS; step++) {
        keel_status status = train_step(cx, parameters, x, labels);
        if (status != KEEL_OK) {
            return status;
        }
    }
    x = draw_points(cx, &labels);
    keel_tensor right = keel_equal(cx, keel_round(cx, predict(cx, parameters, x)), labels);
    return keel_read(cx, keel_mean(cx, KEEL_OP(cx, cast, right, "float32")), KEEL_FLOAT32, accuracy,
                     sizeof *accuracy);
}

int main(void) {
    keel_context *cx = keel_context_create(NULL);
    if (cx == NULL) {
        return 1;
    }
    float accuracy = 0;
    if (train(cx, &accuracy) == KEEL_OK) {
        printf("accuracy on new points: %.1f%%\n", 100 * accuracy);
    } else {
        (void)fprintf(stderr, "%s\n", keel_error(cx));
    }
    keel_context_destroy(cx);
    return accuracy >= 0.95F ? 0 : 1;
}

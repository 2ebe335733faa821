/* Times the C interface: call overhead, and matmul beside a direct call of OpenBLAS.
 * Prints one line per case: its name, then median microseconds for Keel and for the floor. */
#include <keel/keel.h>

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 21 };

typedef struct bench {
    keel_context *cx;
    keel_tensor x, y;
    keel_layout a, b;
    float *out;
} bench;

typedef keel_status (*action)(const bench *b);

static keel_status discard(const bench *b, keel_tensor result) {
    keel_release(b->cx, result);
    return keel_check(result);
}

static keel_status add(const bench *b) { return discard(b, keel_add(b->cx, b->x, b->y)); }

static keel_status scale(const bench *b) { return discard(b, KEEL_OP(b->cx, multiply, b->x, 0.5)); }

static keel_status matmul(const bench *b) { return discard(b, keel_matmul(b->cx, b->x, b->y)); }

static keel_status sgemm(const bench *b) {
    int n = (int)b->a.shape[0];
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, b->a.data, n, b->b.data, n,
                0, b->out, n);
    return KEEL_OK;
}

static keel_status chain(const bench *b) {
    keel_scope scope = keel_scope_open(b->cx);
    keel_tensor h = keel_detach(b->cx, b->x);
    keel_status status = keel_check(KEEL_CALL(b->cx, set_stop_gradient, h, false));
    for (int i = 0; i < 50; i++) {
        h = keel_add(b->cx, keel_multiply(b->cx, h, b->y), b->y);
    }
    status = status != KEEL_OK ? status : keel_check(KEEL_CALL(b->cx, backward, h));
    keel_scope_close(b->cx, scope);
    return status;
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The rounds of the two actions alternate. `floor` may be NULL. */
static bool measure(const char *name, const bench *b, int repeats, action keel, action floor) {
    action actions[] = {keel, floor};
    double times[2][ROUNDS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int which = 0; which < 2 && actions[which] != NULL; which++) {
            double start = microseconds();
            for (int i = 0; i < repeats; i++) {
                if (actions[which](b) != KEEL_OK) {
                    return false;
                }
            }
            times[which][round] = (microseconds() - start) / repeats;
        }
    }
    qsort(times[0], ROUNDS, sizeof(double), compare);
    qsort(times[1], ROUNDS, sizeof(double), compare);
    printf("%s\t%.3f\t%.3f\n", name, times[0][ROUNDS / 2], times[1][ROUNDS / 2]);
    return true;
}

static bool prepare(bench *b, int rows, int columns) {
    b->x = KEEL_OP(b->cx, rand, KEEL_LIST(rows, columns));
    b->y = KEEL_OP(b->cx, rand, KEEL_LIST(rows, columns));
    b->out = keel_scratch(b->cx, (size_t)rows * (size_t)columns, sizeof(float));
    return keel_describe(b->cx, b->x, &b->a) == KEEL_OK &&
           keel_describe(b->cx, b->y, &b->b) == KEEL_OK && b->out != NULL;
}

int main(void) {
    bench b = {keel_context_create(NULL)};
    if (b.cx == NULL) {
        return 1;
    }
    bool done = prepare(&b, 1, 3) && measure("add [1, 3]", &b, 10000, add, NULL) &&
                measure("multiply [1, 3] by a number", &b, 10000, scale, NULL) &&
                measure("100 tiny ops, forward and backward", &b, 100, chain, NULL) &&
                prepare(&b, 64, 64) && measure("matmul 64", &b, 300, matmul, sgemm) &&
                prepare(&b, 1024, 1024) && measure("matmul 1024", &b, 1, matmul, sgemm);
    if (!done) {
        (void)fprintf(stderr, "%s\n", keel_error(b.cx));
    }
    keel_context_destroy(b.cx);
    return done ? 0 : 1;
}

#include <keel/keel.h>

#include <stdio.h>

/* Keel has an internal function of this name. It must neither clash with this one nor call it. */
void *memory_allocate(void) { return NULL; }

int main(void) {
    keel_context *cx = keel_context_create(NULL);
    if (cx == NULL) {
        return 1;
    }
    const float elements[] = {1, 2, 3, 4};
    keel_tensor x =
        keel_from_data(cx, KEEL_FLOAT32, 2, (int64_t[]){2, 2}, elements, sizeof elements);
    float sum = 0;
    if (keel_read(cx, KEEL_OP(cx, sum, keel_matmul(cx, x, x)), KEEL_FLOAT32, &sum, sizeof sum)) {
        fprintf(stderr, "%s\n", keel_error(cx));
    }
    keel_context_destroy(cx);
    return sum != 7 + 10 + 15 + 22;
}

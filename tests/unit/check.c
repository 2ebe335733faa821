#include "check.h"

static keel_scope scope;

int context_setup(void **state) {
    *state = keel_context_create(NULL);
    assert_non_null(*state);
    scope = keel_scope_open(*state);
    return keel_check(scope);
}

int context_teardown(void **state) {
    assert_int_equal(keel_scope_close(*state, scope), KEEL_OK);
    keel_census live = keel_live(*state);
    keel_context_destroy(*state);
    return live.handles + live.tensors + live.storages + live.nodes + live.arrays + live.others > 0;
}

void check_refused(const keel_context *cx, keel_status got, keel_status wanted, const char *words) {
    assert_int_equal(got, wanted);
    if (strstr(keel_error(cx), words) == NULL) {
        fail_msg("the message \"%s\" lacks \"%s\"", keel_error(cx), words);
    }
}

void check_elements(keel_context *cx, keel_tensor x, const double *wanted, size_t count) {
    double got[64] = {0};
    assert_true(count <= 64);
    if (keel_read(cx, x, KEEL_FLOAT64, got, count * sizeof(double)) != KEEL_OK) {
        fail_msg("%s", keel_error(cx));
    }
    for (size_t i = 0; i < count; i++) {
        if (got[i] != wanted[i]) {
            fail_msg("element %zu is %.17g, not %.17g", i, got[i], wanted[i]);
        }
    }
}

int64_t draw(uint64_t *seed, int64_t bound) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)(*seed >> 16) % bound;
}

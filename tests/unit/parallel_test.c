/* The shared loops against plain ones, on every instruction set and with threads. */
#include "check.h"
#include "support.h"

#include <sys/wait.h>
#include <unistd.h>

/* A view with these extents, its axes shuffled, some reversed and some stepped. */
static keel_tensor random_view(keel_context *cx, uint64_t *seed, const int64_t extents[3],
                               const char *dtype) {
    int64_t order[] = {0, 1, 2};
    for (int i = 2; i > 0; i--) {
        int64_t other = draw(seed, i + 1);
        int64_t moved = order[other];
        order[other] = order[i];
        order[i] = moved;
    }
    int64_t steps[3];
    int64_t shape[3];
    keel_value slices[3][3];
    keel_value index[3];
    for (int i = 0; i < 3; i++) {
        steps[i] = (const int64_t[]){1, 1, 1, -1, 2}[draw(seed, 5)];
        shape[order[i]] = extents[i] * (steps[i] == 2 ? 2 : 1);
        slices[i][0] = slices[i][1] = keel_none();
        slices[i][2] = keel_int(steps[i]);
        index[i] = keel_items(KEEL_KIND_SLICE, slices[i], 3);
    }
    keel_tensor x = KEEL_OP(cx, cast, KEEL_OP(cx, randint, -3, 4, keel_ints(shape, 3)), dtype);
    return KEEL_OP(cx, getitem, KEEL_OP(cx, transpose, x, keel_ints(order, 3)),
                   keel_items(KEEL_KIND_TUPLE, index, 3));
}

static keel_layout described(keel_context *cx, keel_tensor x) {
    keel_layout layout;
    assert_int_equal(keel_describe(cx, x, &layout), KEEL_OK);
    return layout;
}

/* The position in `part`, whose extents are those of `whole` or 1, of a position in `whole`. */
static int64_t projected(const keel_layout *whole, const keel_layout *part, int64_t position) {
    int64_t result = 0;
    int64_t scale = 1;
    for (int axis = 2; axis >= 0; axis--) {
        result += position % whole->shape[axis] % part->shape[axis] * scale;
        scale *= part->shape[axis];
        position /= whole->shape[axis];
    }
    return result;
}

static void check_one_case(keel_context *cx, uint64_t *seed) {
    static const int64_t sizes[][3] = {{3, 5, 7},    {2, 37, 70},  {1, 3, 2100},
                                       {2100, 2, 1}, {40, 1, 131}, {1, 1, 17000}};
    static const char *const dtypes[] = {"float32", "float64", "int16", "float16", "int64"};
    const int64_t *extents = sizes[draw(seed, 6)];
    const char *dtype = dtypes[draw(seed, 5)];
    int64_t narrow[3];
    int64_t axes[3];
    size_t axis_count = 0;
    for (int i = 0; i < 3; i++) {
        narrow[i] = draw(seed, 3) == 0 ? 1 : extents[i];
        axes[axis_count] = i;
        axis_count += (size_t)draw(seed, 2);
    }
    keel_tensor x = random_view(cx, seed, extents, dtype);
    keel_tensor y = random_view(cx, seed, narrow, dtype);
    keel_tensor target = keel_copy_(cx, random_view(cx, seed, extents, dtype), x);
    keel_layout a = described(cx, x);
    keel_layout b = described(cx, y);
    keel_layout aside = described(cx, keel_subtract(cx, x, y));
    keel_layout in_place = described(cx, keel_subtract_(cx, target, y));
    keel_layout sums =
        described(cx, KEEL_OP(cx, sum, x, keel_ints(axes, axis_count), "float64", true));
    for (int64_t i = 0; i < a.count; i++) {
        double wanted = fuzz_real(&a, i) - fuzz_real(&b, projected(&a, &b, i));
        assert_true(fuzz_real(&aside, i) == wanted && fuzz_real(&in_place, i) == wanted);
        ((double *)sums.data)[projected(&a, &sums, i)] -= fuzz_real(&a, i);
    }
    for (int64_t i = 0; i < sums.count; i++) {
        assert_true(fuzz_real(&sums, i) == 0);
    }
}

static void loops_agree_with_plain_ones(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 120; round++) {
        keel_context *cx =
            keel_context_create(&(keel_config){.threads = 1 + round % 2 * 2,
                                               .thread_grain = 1,
                                               .isa_limit = KEEL_ISA_BASELINE + round % 3});
        check_one_case(cx, &seed);
        keel_context_destroy(cx);
    }
}

/* Sums and arithmetic, whose bits depend on neither the threads nor the instruction set. */
static uint64_t fingerprint(keel_context *cx) {
    assert_ok(KEEL_CALL(cx, seed, 7));
    keel_tensor x = KEEL_OP(cx, rand, KEEL_LIST(70, 3001));
    keel_tensor y = KEEL_OP(cx, scale, keel_sqrt(cx, x), 1.7, 0.3);
    keel_tensor all = keel_add(cx, KEEL_OP(cx, sum, y, 0), keel_mean(cx, y));
    keel_layout layout = described(cx, all);
    return fuzz_hash(0, layout.data, (size_t)layout.count * sizeof(float));
}

static void results_do_not_depend_on_the_machine(void **state) {
    uint64_t wanted = fingerprint(*state);
    for (int threads = 1; threads <= 3; threads++) {
        keel_context *cx = keel_context_create(
            &(keel_config){.threads = threads, .thread_grain = 1, .isa_limit = (keel_isa)threads});
        assert_true(fingerprint(cx) == wanted);
        keel_context_destroy(cx);
    }
}

static void a_child_of_fork_can_use_the_context(void **state) {
    keel_context *cx = *state;
    keel_set_threads(cx, 2);
    uint64_t wanted = fingerprint(cx);
    pid_t child = fork();
    if (child == 0) {
        keel_set_threads(cx, 1); /* stops the pool that it inherited */
        execl(fingerprint(cx) == wanted ? "/bin/true" : "/bin/false", "result", (char *)NULL);
        _exit(2);
    }
    int status = 1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_agree_with_plain_ones),
        CONTEXT_TEST(results_do_not_depend_on_the_machine),
        CONTEXT_TEST(a_child_of_fork_can_use_the_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

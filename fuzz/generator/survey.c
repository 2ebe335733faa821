/* A fuzzer mostly mutates the input that it has just run, so the harness lets the mutator watch
 * that run, which spares it one of its own. */
#include "generator/survey.h"

#include "core/tensor.h"

#define SLOW_ELEMENTS 400 /* in a result */

static struct {
    uint64_t text_hash;
    uint64_t seed;
    outcome running;
    survey found;
} latest;

static void note_slow(void *user, tensor *x) {
    (void)user;
    latest.running.slow |= x->layout.count > SLOW_ELEMENTS;
}

static void note_call(sandbox *box, const call *made, keel_value result) {
    latest.running.op_places = made->op->places;
    memcpy(latest.running.op_name, made->op->name, sizeof made->op->name);
    visit_tensors(box->cx, result, note_slow, NULL);
}

static void note_statement(sandbox *box, size_t index, bool refused) {
    survey *found = &latest.found;
    writer *w = &found->observer;
    if (index == 0) {
        writer_start(w, latest.seed, box);
        found->count = box->statements < MAX_STATEMENTS ? box->statements : MAX_STATEMENTS;
        found->place = chance(w, 50) ? found->count : below(w, found->count + 1);
        found->outcomes[found->count].line = 0;
    }
    latest.running.line = box->statement->line;
    latest.running.refused = refused;
    if (index <= MAX_STATEMENTS) {
        found->outcomes[index] = latest.running;
    }
    latest.running = (outcome){0};
    if (index + 1 == found->place) {
        writer_observe(w);
    }
}

const onlooker *survey_script(const char *data, size_t size) {
    static const onlooker surveyor = {note_call, note_statement};
    latest.text_hash = latest.seed = fuzz_hash(0, data, size);
    latest.found.count = latest.found.place = latest.found.observer.variable_count = 0;
    return &surveyor;
}

const survey *survey_of(const char *data, size_t size, uint64_t seed) {
    if (latest.text_hash != fuzz_hash(0, data, size)) {
        sandbox box;
        (void)sandbox_open(&box, data, size);
        box.onlooker = survey_script(data, size);
        latest.seed = seed;
        sandbox_run(&box);
        sandbox_close(&box);
    }
    return &latest.found;
}

/* Whole scripts. A refused call changes nothing, so candidates for the next call are simply run one
 * after another, behind the script so far, until one is accepted. */
#include "generator/writer.h"

#include <stdlib.h>

#define MAX_BATCH 64
#define MAX_ROUNDS 12

static size_t count_lines(const char *data, size_t size) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        count += data[i] == '\n';
    }
    return count;
}

/* Opens a sandbox on `script` and runs its first `size` bytes. Returns the next statement. */
static size_t run_start_of(sandbox *box, const text *script, size_t size) {
    FUZZ_EXPECT(sandbox_open(box, script->data, script->size),
                "the generator wrote what does not parse: %s", keel_error(box->cx));
    size_t statements = count_lines(script->data, size);
    for (size_t i = 0; i < statements; i++) {
        (void)sandbox_step(box, i);
    }
    return statements;
}

/* Appends the first of `batch` candidates that is accepted, if any is. If `lenient`, one that is
 * refused for any reason but its size will do. */
static bool try_candidates(writer *w, text *script, const keel_op *op, uint32_t options,
                           size_t batch, bool lenient) {
    size_t starts[MAX_BATCH + 1] = {script->size};
    size_t variable_count = w->variable_count;
    unsigned first_name = w->next_name;
    unsigned next_names[MAX_BATCH];
    for (size_t i = 0; i < batch; i++) {
        write_call(w, script, op, options);
        starts[i + 1] = script->size;
        next_names[i] = w->next_name;
        w->variable_count = variable_count;
        w->next_name = first_name;
    }

    sandbox box;
    size_t statement = run_start_of(&box, script, starts[0]);
    bool accepted = false;
    script->size = starts[0];
    for (size_t i = 0; i < batch && !accepted; i++) {
        size_t size = starts[i + 1] - starts[i];
        size_t end = statement + count_lines(script->data + starts[i], size);
        for (accepted = true; accepted && statement < end; statement++) {
            const char *exception = sandbox_step(&box, statement);
            accepted = exception == NULL ||
                       (lenient && statement + 1 == end && strcmp(exception, "MemoryError") != 0);
        }
        statement = end;
        if (accepted) {
            memmove(script->data + script->size, script->data + starts[i], size);
            script->size += size;
            w->next_name = next_names[i];
        }
    }
    script->data[script->size] = '\0';
    sandbox_close(&box);
    return accepted;
}

/* The options stay the same from one candidate to the next, or only the plainest calls of a
 * particular op would ever be the first to pass. They are given up one by one. */
static void append_call(writer *w, text *script, const keel_op *op, bool lenient) {
    uint32_t options = choose_options(w, op);
    size_t batch = 1;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (try_candidates(w, script, op, options, batch, lenient)) {
            return;
        }
        batch = batch < MAX_BATCH ? 4 * batch : batch;
        if (round >= 4) {
            options &= (uint32_t)below(w, UINT32_MAX);
        }
    }
}

/* Two ops may share a name, as a property and its setter do. */
static const keel_op *requested_op(writer *w, const script_request *request) {
    const keel_op *chosen = NULL;
    uint64_t seen = 0;
    for (size_t i = 0; i < keel_op_count(w->box->cx); i++) {
        const keel_op *op = keel_op_at(w->box->cx, i);
        if (strcmp(op->name, request->op) == 0 &&
            (request->places == 0 || request->places == op->places) && can_write(w, op) &&
            below(w, ++seen) == 0) {
            chosen = op;
        }
    }
    return chosen;
}

char *generate_script(const script_request *request) {
    text script = {0};
    sandbox box;
    writer w;
    put(&script, SCRIPT_HEADER);
    writer_start(&w, request->seed, &box);
    w.paddle_only = request->paddle_only;
    if (request->mood != NULL) {
        w.mood = *request->mood;
    }
    for (size_t left = request->calls; left > 0; left--) {
        (void)run_start_of(&box, &script, script.size);
        writer_observe(&w);
        bool requested = left == 1 && request->op != NULL;
        const keel_op *op = requested ? requested_op(&w, request) : choose_op(&w);
        if (left == 1 && !requested && chance(&w, w.mood.gradients)) {
            op = &keel_op_backward;
        }
        /* Some refused calls stay, or nothing would show that Keel refuses too much. */
        if (op != NULL) {
            append_call(&w, &script, op, !request->insistent && chance(&w, 4 + w.mood.wild / 2));
        }
        sandbox_close(&box);
    }
    return script.data;
}

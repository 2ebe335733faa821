/* Counts of what the oracles have seen in this process. */
#include "oracles/checker.h"

#include <time.h>

#define TALLY_SLOTS 4096

static struct {
    uint64_t hash;
    op_tally tally;
} slots[TALLY_SLOTS];
static uint64_t scripts;
static uint64_t checks;

void count_script(void) { scripts++; }
void count_check(void) { checks++; }

/* An embedder's op has a new address in every context. */
uint64_t op_hash(const keel_op *op) { return fuzz_hash(op->places, op->name, sizeof op->name) | 1; }

static size_t slot_of(const keel_op *op) {
    uint64_t hash = op_hash(op);
    size_t slot = (hash >> 1) % TALLY_SLOTS;
    while (slots[slot].hash != hash && slots[slot].hash != 0) {
        slot = (slot + 1) % TALLY_SLOTS;
    }
    slots[slot].hash = hash;
    return slot;
}

op_tally *tally_of(const keel_op *op) { return &slots[slot_of(op)].tally; }

/* libFuzzer reads these as coverage. An in-place form may have no code of its own, and minimising a
 * corpus would then drop its only call. */
__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t reached[TALLY_SLOTS];

void count_accepted(const keel_op *op) {
    size_t slot = slot_of(op);
    slots[slot].tally.accepted++;
    reached[slot] = 1;
}

const char *op_label(const keel_op *op) {
    static char label[96];
    uint32_t place = op->places & -op->places;
    const char *owner = keel_place_module(place);
    if (owner == NULL) {
        owner = place == KEEL_AS_ARRAY_METHOD ? "TensorArray" : "Tensor";
    }
    (void)snprintf(label, sizeof label, "%s.%s%s", owner, op->name,
                   place == KEEL_AS_SETTER ? "=" : "");
    return label;
}

void visit_ops(void (*visit)(void *user, const keel_op *op), void *user) {
    sandbox box;
    (void)sandbox_open(&box, "", 0);
    for (size_t i = 0; i < keel_op_count(box.cx); i++) {
        if (keel_op_at(box.cx, i)->places != 0) {
            visit(user, keel_op_at(box.cx, i));
        }
    }
    sandbox_close(&box);
}

static void print_tally(void *to, const keel_op *op) {
    const op_tally *counts = tally_of(op);
    (void)fprintf(to, "%s %" PRIu64 " %" PRIu64 "\n", op_label(op), counts->accepted,
                  counts->refused);
}

void print_tallies(FILE *to) { visit_ops(print_tally, to); }

static void print_if_never_accepted(void *to, const keel_op *op) {
    if (tally_of(op)->accepted == 0) {
        (void)fprintf(to, " %s", op_label(op));
    }
}

void print_summary(FILE *to) {
    double accepted = 0;
    double calls = 0;
    for (size_t i = 0; i < TALLY_SLOTS; i++) {
        accepted += (double)slots[i].tally.accepted;
        calls += (double)(slots[i].tally.accepted + slots[i].tally.refused);
    }
    if (calls == 0) {
        return;
    }
    double seconds = (double)clock() / CLOCKS_PER_SEC;
    (void)fprintf(to,
                  "%.0f op calls in %" PRIu64 " scripts: %.0f a CPU second, %.1f a script, "
                  "%.1f%% accepted, %.1f%% new to the oracles\nOps never accepted:",
                  calls, scripts, calls / seconds, calls / (double)scripts, 100 * accepted / calls,
                  100 * (double)checks / calls);
    visit_ops(print_if_never_accepted, to);
    (void)fputc('\n', to);
}

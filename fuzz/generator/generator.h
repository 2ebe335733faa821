/* Writes and mutates scripts. What is called, and with what, comes from the op table, so a new op
 * needs nothing here. The same seed gives the same text. */
#ifndef KEEL_FUZZ_GENERATOR_H
#define KEEL_FUZZ_GENERATOR_H

#include <keel/op.h>

/* What a script's tensors and arguments tend to be like. Each is a percentage. */
typedef struct mood {
    int empty;     /* of shapes: with an extent of zero */
    int scalar;    /* of shapes: 0-d */
    int large;     /* of shapes: longer than a vector, a loop's block or a thread's share */
    int broadcast; /* of further operands: of a smaller shape that broadcasts */
    int aliased;   /* of further operands: the first one again */
    int strided;   /* of operands: a reversed or stepped view */
    int special;   /* of floats: NaN, infinite or at the edge of a dtype; of integers: extreme */
    int wild;      /* of arguments: out of range, or of the wrong kind */
    int gradients; /* of new float tensors: needing a gradient */
    int float64;   /* of free choices of dtype: float64, with values that are rarely tied */
    int graph;     /* of calls: views, writes and backward passes on the tensors that exist */
} mood;

/* For gradients that finite differences can check: those of ops, and those of whole graphs. */
extern const mood gradient_mood;
extern const mood graph_mood;

typedef struct script_request {
    uint64_t seed;
    size_t calls;     /* how many ops to choose; their operands take statements too */
    const char *op;   /* the name of the last op, or NULL */
    uint32_t places;  /* its own, if the name is not enough; or 0 */
    const mood *mood; /* or NULL for one that the seed picks */
    bool insistent;   /* keeps no refused call */
    bool paddle_only; /* leaves out what has no eager spelling in Paddle */
} script_request;

/* A script, for free(). Each call is chosen by trying candidates on the live values, so all but a
 * few are accepted, however particular the op. */
char *generate_script(const script_request *request);

/* An onlooker for one run of this text. If the same text is mutated next, it is not run again. */
const struct onlooker *survey_script(const char *data, size_t size);

/* For LLVMFuzzerCustomMutator and LLVMFuzzerCustomCrossOver. The mutator learns the variables by
 * running its input, which the fuzzer has already survived. It never runs what it wrote, since a
 * crash in a mutator leaves no input behind. */
size_t mutate_script(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t cross_scripts(const uint8_t *first, size_t first_size, const uint8_t *second,
                     size_t second_size, uint8_t *out, size_t max_size, unsigned seed);

#endif

/* What the mutator needs to know of a script, and learns by watching it run. */
#ifndef KEEL_FUZZ_SURVEY_H
#define KEEL_FUZZ_SURVEY_H

#include "generator/writer.h"

#define MAX_STATEMENTS 128 /* the rest of a script is not looked at */

typedef struct outcome {
    size_t line; /* on which the statement starts */
    bool refused;
    bool slow;

    /* The last op that it called, if any. An embedder's has another address in each context. */
    uint32_t op_places;
    char op_name[sizeof(keel_op){0}.name];
} outcome;

typedef struct survey {
    size_t count;                         /* of statements */
    outcome outcomes[MAX_STATEMENTS + 1]; /* one past the last has a line of 0, or the next's */
    size_t place;                         /* of the statement to edit; `count` for the end */
    writer observer;                      /* knows the variables as they are there */
} survey;

/* The survey that survey_script began, if it was of this text, or else that of a new run. Valid
 * until the next survey. */
const survey *survey_of(const char *data, size_t size, uint64_t seed);

#endif

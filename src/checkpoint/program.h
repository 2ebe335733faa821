/* Paddle's protobuf messages and programs, for what they say about saved tensors. */
#ifndef KEEL_CHECKPOINT_PROGRAM_H
#define KEEL_CHECKPOINT_PROGRAM_H

#include "checkpoint/stored.h"

/* A TensorDesc: a dtype and ten bytes for each extent, with their tags. */
#define MAX_DESCRIPTION_SIZE (2 + 11 * KEEL_MAX_RANK)

/* Sets the dtype, rank and shape, which is not checked. */
KEEL_MUST_USE keel_status description_decode(reader *r, uint64_t offset, const uint8_t *data,
                                             size_t size, keel_layout *layout);
size_t description_encode(uint8_t data[MAX_DESCRIPTION_SIZE], keel_dtype dtype, int rank,
                          const int64_t *shape);

typedef struct program {
    const char *path; /* NULL if there is none */
    /* Those that are saved, as a sorted dict of tensor nodes with no elements. An extent below zero
     * stands for any. */
    node *variables;
} program;

/* Reads a ProgramDesc, or PIR's JSON, if it is there. JSON of another kind counts as missing. */
KEEL_MUST_USE keel_status program_read(reader *r, const char *path, program *found);

/* Whether the file's name says that it holds all of a program's variables. */
bool path_is_combined(const char *path);

/* Reads the program that lies beside a combined stream, if there is one. */
KEEL_MUST_USE keel_status program_beside(reader *r, const char *path, program *found);

/* Refuses a record whose dtype or shape is not that of the variable at `position`. */
KEEL_MUST_USE keel_status program_check(reader *r, const program *self, size_t position,
                                        const node *record, uint64_t offset);

#endif

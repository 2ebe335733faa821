/* Mutations that keep a file's fields in step with each other, which random bytes seldom do. */
#ifndef KEEL_FUZZ_CHECKPOINT_MUTATOR_H
#define KEEL_FUZZ_CHECKPOINT_MUTATOR_H

#include <stddef.h>
#include <stdint.h>

/* As LLVMFuzzerCustomMutator. Half of the mutations are the engine's own. */
size_t mutate_checkpoint(uint8_t *data, size_t size, size_t max_size, unsigned seed);

#endif

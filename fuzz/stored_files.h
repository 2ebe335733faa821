/* No op makes a tensor of a dtype that is only stored, so a script gets one from these files. */
#ifndef KEEL_FUZZ_STORED_FILES_H
#define KEEL_FUZZ_STORED_FILES_H

#include "memory_files.h"

#define STORED_ELEMENTS 3 /* in each tensor */

/* The first has a tensor named after each dtype but complex128, which is the second's. */
#define STORED_SAFETENSORS "stored.safetensors"
#define STORED_NPY "stored.npy"

/* Leaves alone a file that is there already. */
void add_stored_files(memory_files *files);

#endif

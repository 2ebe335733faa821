/* Turns a fuzzer's input into files. An ordinary input is one file as it stands.
 *
 * Checksums and length fields would stop most mutations short of the inner parsers, and some
 * checkpoints are several files. So an input may instead be a word and sections, each of which
 * starts with "\n==> NAME <==\n":
 *
 *     FOLDER        the sections are the files of a folder
 *     ZIP, DEFLATE  they are the members of an archive, with the right sizes and checksums
 *     SAFETENSORS   the first is the header, whose length is supplied, and the second the data
 *     NPY           the same for a .npy file */
#ifndef KEEL_FUZZ_CHECKPOINT_FILES_H
#define KEEL_FUZZ_CHECKPOINT_FILES_H

#include "memory_files.h"

/* Returns the path to open. */
const char *checkpoint_files_put(memory_files *files, const uint8_t *data, size_t size);

#endif

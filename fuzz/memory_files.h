/* A directory in memory, for harnesses and tests, that can fail any I/O call.
 *
 *     memory_files *files = memory_files_create();
 *     keel_set_io(cx, memory_files_io(files));
 *
 * It has no links. An absolute path, or one that climbs out, is refused as under keel_confine.
 * Past 64 names or 16 MiB in a file, the disk is full. */
#ifndef KEEL_FUZZ_MEMORY_FILES_H
#define KEEL_FUZZ_MEMORY_FILES_H

#include <keel/io.h>

typedef struct memory_files memory_files;

memory_files *memory_files_create(void);

/* Aborts if a file is still open, so release checkpoints or destroy the context first. */
void memory_files_destroy(memory_files *files);

const keel_io *memory_files_io(memory_files *files);

/* Makes a file, and its folders, or replaces its bytes under whoever has it open. Returns false if
 * the path cannot be a file's. */
bool memory_files_put(memory_files *files, const char *path, const void *data, size_t size);

/* The bytes of a file, valid until it is next changed, or NULL if there is none. */
const uint8_t *memory_files_get(const memory_files *files, const char *path, size_t *size);

/* A hash of every name and byte: equal before and after a call that changed nothing. */
uint64_t memory_files_digest(const memory_files *files);

/* Fails the `call`th I/O call from now, counting from 1, and if `persistent` all later ones too.
 * Zero fails none. Closing and removing are not counted. */
void memory_files_fail(memory_files *files, size_t call, bool persistent);

/* Whether a call was failed since memory_files_fail. */
bool memory_files_failed(const memory_files *files);

/* Cuts every read and write short at `size` bytes. Zero lifts the limit. */
void memory_files_limit_transfers(memory_files *files, size_t size);

#endif

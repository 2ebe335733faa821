/* Runs of bytes in a file, and the one bounded way through them. */
#ifndef KEEL_CHECKPOINT_CURSOR_H
#define KEEL_CHECKPOINT_CURSOR_H

#include "checkpoint/reader.h"

typedef enum coding {
    CODING_PLAIN,
    CODING_DEFLATE,
    CODING_LATIN1, /* each byte is a character, in UTF-8: how protocol 2 pickles bytes */
} coding;

/* A whole file, a member of an archive or a string in a pickle. Its stored bytes are inside the
 * file; only the decoded size is a claim. */
typedef struct extent {
    input_file *file;
    const uint8_t *memory; /* a copy of the stored bytes to use instead of the file, or NULL */
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    struct storage *loaded; /* while a checkpoint is being loaded, the bytes that its views share */
    uint32_t crc;
    uint8_t coding;
    bool has_crc;
    bool proven; /* its decoded size and its checksum have been seen to hold */
} extent;

typedef struct cursor {
    reader *reader;
    extent *bytes;
    uint64_t position; /* in the decoded bytes */
    uint64_t consumed; /* of the stored bytes, unless they are plain */
    bool proving;
    uint32_t crc;
} cursor;

KEEL_MUST_USE keel_status extent_new(reader *r, extent value, extent **made);
KEEL_MUST_USE keel_status extent_of_file(reader *r, input_file *file, extent **whole);

/* Reads an extent to its end, unless it is proven already. */
KEEL_MUST_USE keel_status extent_prove(reader *r, extent *bytes);

/* All the decoded bytes, in `memory`, if there are no more than MAX_HEADER_SIZE. */
KEEL_MUST_USE keel_status extent_read(reader *r, extent *bytes, arena *memory, uint8_t **data);

/* Starts at the first byte. With `prove`, cursor_finish must follow, which reads whatever is left
 * of an extent that is not yet proven, and checks it. */
KEEL_MUST_USE keel_status cursor_start(cursor *c, reader *r, extent *bytes, bool prove);
KEEL_MUST_USE keel_status cursor_finish(cursor *c);

static inline uint64_t cursor_left(const cursor *c) { return c->bytes->size - c->position; }

/* Where the cursor is in the file, as nearly as can be said. */
uint64_t cursor_offset(const cursor *c);

/* Refuses the file as truncated unless `size` bytes are left. Every function below does this. */
KEEL_MUST_USE keel_status cursor_require(cursor *c, uint64_t size);

KEEL_MUST_USE keel_status cursor_read(cursor *c, void *to, size_t size);
KEEL_MUST_USE keel_status cursor_skip(cursor *c, uint64_t size);

/* Reads into new memory, of exactly that size. */
KEEL_MUST_USE keel_status cursor_copy(cursor *c, arena *memory, uint64_t size, uint8_t **data);

/* An unsigned little-endian number of up to 8 bytes. */
KEEL_MUST_USE keel_status cursor_number(cursor *c, size_t size, uint64_t *number);

#define cursor_refuse(c, ...) reader_refuse((c)->reader, cursor_offset(c), __VA_ARGS__)

#endif

/* Writing a zip archive of stored members, as a stream. Reading one is in formats.h. */
#ifndef KEEL_CHECKPOINT_ARCHIVE_H
#define KEEL_CHECKPOINT_ARCHIVE_H

#include "checkpoint/writer.h"

typedef struct archive_writer {
    sink data; /* takes the bytes of the member that was begun */
    output *out;
    const char *extension;
    struct archive_member *members;
    size_t count;
} archive_writer;

/* For one member for each tensor, whose name is given `extension`. */
KEEL_MUST_USE keel_status archive_start(archive_writer *self, writer *w, const char *extension);
KEEL_MUST_USE keel_status archive_begin_member(archive_writer *self, const node *name,
                                               uint64_t size);
void archive_end_member(archive_writer *self);
void archive_finish(archive_writer *self);

#endif

/* Writing a file all or nothing: to a draft beside it, which is synced and then renamed.
 *
 * The first failure sticks and makes later writes do nothing, so a writer need not check each. */
#ifndef KEEL_CHECKPOINT_OUTPUT_H
#define KEEL_CHECKPOINT_OUTPUT_H

#include "core/context.h"

#include <keel/io.h>

typedef struct output {
    keel_context *cx;
    const keel_io *io;
    const char *path;
    bool overwrite;
    keel_status status;
    uint64_t position;

    int descriptor;
    bool drafted;
    uint8_t *buffer;
    size_t buffered;
    size_t first_made; /* the length of the outermost folder that was made for `path`, or 0 */
    char target[KEEL_PATH_SIZE];
    char draft[KEEL_PATH_SIZE];
} output;

/* Makes the missing folders of `path` too. output_finish must follow, even if this fails. */
KEEL_MUST_USE keel_status output_start(output *out, keel_context *cx, const char *path,
                                       bool overwrite);

/* Puts the file in place if `status` and every write were fine. Otherwise it leaves no trace. */
KEEL_MUST_USE keel_status output_finish(output *out, keel_status status);

void output_write(output *out, const void *data, size_t size);
void output_text(output *out, const char *text);

/* The low `size` bytes of a number, little-endian: at the end, or over what was written before. */
void output_number(output *out, size_t size, uint64_t number);
void output_patch(output *out, uint64_t position, size_t size, uint64_t number);

#endif

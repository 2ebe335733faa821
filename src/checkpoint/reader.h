/* The files of one checkpoint, and what every parser needs to read them: memory, an allowance for
 * expansion, and errors that say where. */
#ifndef KEEL_CHECKPOINT_READER_H
#define KEEL_CHECKPOINT_READER_H

#include "checkpoint/tree.h"

#include <keel/io.h>

#include <inttypes.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are read without swapping");

/* The most that a checkpoint may unfold to: its tensors' bytes, its names and its entries, counting
 * shared ones each time. The ratio is just above the best that deflate can do. */
#define EXPANSION_FLOOR (UINT64_C(64) << 20)
#define EXPANSION_RATIO 1100

/* The most that is read into memory whole: safetensors' own limit for its header. */
#define MAX_HEADER_SIZE 100000000

/* For an error that is about no one place in the file. */
#define NO_OFFSET UINT64_MAX

/* The longest run that reader_peek can be asked for. */
#define PEEK_SIZE 256

typedef struct input_file {
    struct input_file *older;
    const char *path;
    keel_file_info info;
    bool open;
    int descriptor;
} input_file;

/* Starts as reader_start leaves it. */
typedef struct reader {
    keel_context *cx;
    const keel_io *io;
    arena memory;
    uint64_t allowance; /* what is left to expand into */

    input_file *files; /* the newest first */
    size_t kept_open;
    input_file *visiting; /* open for the moment, once too many are kept open */

    /* For errors: the file and the tensor being read. */
    const char *path;
    const node *subject;

    /* A piece of one file, so that small reads cost no call. */
    uint8_t *window;
    const input_file *window_file;
    uint64_t window_offset;
    size_t window_size;

    struct z_stream_s *inflater; /* made on first use; one cursor at a time uses it */
} reader;

void reader_start(reader *r, keel_context *cx);
void reader_stop(reader *r);

/* Opens a regular file or a folder, for as long as the reader lives. With `optional`, one that
 * does not exist gives NULL. */
KEEL_MUST_USE keel_status reader_open(reader *r, const char *path, bool optional,
                                      input_file **file);

/* Makes the file's descriptor valid, until another file is used. */
KEEL_MUST_USE keel_status reader_use(reader *r, input_file *file);

/* The bytes from `offset` on: at least `size`, which are inside the file and at most PEEK_SIZE.
 * They stay valid until the next call. */
KEEL_MUST_USE keel_status reader_peek(reader *r, input_file *file, uint64_t offset, size_t size,
                                      const uint8_t **bytes, size_t *available);

/* Reads bytes that were inside the file when it was opened, on several threads if they are many.
 * Unless `crc` is NULL, it is continued over them. */
KEEL_MUST_USE keel_status reader_read(reader *r, input_file *file, uint64_t offset, void *to,
                                      size_t size, uint32_t *crc);

/* Takes `bytes` from the allowance. */
KEEL_MUST_USE keel_status reader_spend(reader *r, uint64_t bytes);

/* A sorted copy of the pairs whose keys are strings. It is paid for, since a dict that has not been
 * indexed yet may use one long key many times. A key that does occur twice is refused. */
KEEL_MUST_USE keel_status reader_sort(reader *r, const node *dict, node **sorted);

/* Record "PATH: tensor 'NAME': cause (at byte OFFSET)". reader_refuse gives a ValueError;
 * reader_locate does the same for a failure that is already recorded, and passes KEEL_OK on. */
void reader_complain(reader *r, uint64_t offset, const char *format, ...) KEEL_PRINTF(3, 4);
#define reader_refuse(...) (reader_complain(__VA_ARGS__), KEEL_ERROR_VALUE)
KEEL_MUST_USE keel_status reader_locate(reader *r, uint64_t offset, keel_status status);

/* How many bytes are best moved at a time: a multiple of every element's size. It follows the
 * context's thread grain, so that small inputs can reach the code for large ones. */
size_t chunk_size(const keel_context *cx);

#endif

#include "checkpoint/reader.h"

#include "checkpoint/system_io.h"
#include "checkpoint/text.h"
#include "core/parallel.h"

#include <errno.h>
#include <libdeflate.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

enum {
    MAX_KEPT_OPEN = 32,
    LARGEST_CHUNK = 512 * 1024, /* stays in a core's own cache between reading and using */
    CHUNKS_PER_RANGE = 4,       /* one huge page, so that threads seldom fault on the same one */
    MAX_RANGES = 64,
    SHRANK = -1, /* beside errno values */
};

size_t chunk_size(const keel_context *cx) {
    return (size_t)divide_up(min_i64(cx->thread_grain, LARGEST_CHUNK / 2), 8) * 16;
}

static size_t window_capacity(const keel_context *cx) {
    return (size_t)max_i64(PEEK_SIZE, (int64_t)chunk_size(cx) / 32);
}

void reader_start(reader *r, keel_context *cx) {
    *r = (reader){cx, io_of(cx), {cx}, EXPANSION_FLOOR};
}

static void close_file(const reader *r, input_file *file) {
    if (file != NULL && file->open) {
        r->io->close(r->io->user, file->descriptor);
        file->open = false;
    }
}

void reader_stop(reader *r) {
    for (input_file *file = r->files; file != NULL; file = file->older) {
        close_file(r, file);
    }
    arena_release(&r->memory);
}

static int open_file(reader *r, input_file *file, keel_file_info *info) {
    close_file(r, r->visiting);
    int error = r->io->open(r->io->user, file->path, &file->descriptor, info);
    file->open = error == 0;
    if (file->open && r->kept_open < MAX_KEPT_OPEN) {
        r->kept_open++;
    } else if (file->open) {
        r->visiting = file;
    }
    return error;
}

keel_status reader_open(reader *r, const char *path, bool optional, input_file **file) {
    *file = NULL;
    input_file *self = arena_allocate(&r->memory, 1, sizeof *self);
    const char *copy = self != NULL ? arena_copy(&r->memory, path, strlen(path)) : NULL;
    if (copy == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *self = (input_file){r->files, copy};
    r->files = self;
    int error = open_file(r, self, &self->info);
    if (error != 0) {
        return optional && error == ENOENT ? KEEL_OK : io_fail(r->cx, error, "open", path);
    }
    r->path = copy;
    if (self->info.kind == KEEL_FILE_SPECIAL) {
        return reader_refuse(r, NO_OFFSET, "this is a pipe or a device; copy it to a file first");
    }
    uint64_t earned = 0;
    if (!checked_multiply(self->info.size, EXPANSION_RATIO, &earned) ||
        !checked_add(r->allowance, earned, &r->allowance)) {
        r->allowance = UINT64_MAX;
    }
    *file = self;
    return KEEL_OK;
}

keel_status reader_use(reader *r, input_file *file) {
    if (file->open) {
        return KEEL_OK;
    }
    keel_file_info info;
    int error = open_file(r, file, &info);
    if (error != 0) {
        return io_fail(r->cx, error, "open", file->path);
    }
    if (info.kind != file->info.kind || info.size != file->info.size) {
        close_file(r, file);
        return reader_refuse(r, NO_OFFSET, "the file changed while it was being read");
    }
    return KEEL_OK;
}

/* One thread's share of a read. */
typedef struct range {
    size_t size;
    size_t done;
    uint32_t crc;
    int error;
} range;

typedef struct transfer {
    const keel_io *io;
    int descriptor;
    uint64_t offset;
    uint8_t *to;
    size_t step; /* between the starts of ranges */
    size_t most; /* in one call */
    bool hashing;
    range *ranges;
} transfer;

static void read_ranges(const void *job, int64_t begin, int64_t end) {
    const transfer *t = job;
    for (size_t i = (size_t)begin; i < (size_t)end; i++) {
        range *part = &t->ranges[i];
        while (part->done < part->size && part->error == 0) {
            size_t at = i * t->step + part->done;
            size_t size = part->size - part->done < t->most ? part->size - part->done : t->most;
            size_t done = 0;
            part->error =
                t->io->read(t->io->user, t->descriptor, t->offset + at, t->to + at, size, &done);
            if (part->error == 0) {
                part->error = done == 0 ? SHRANK : 0;
                part->crc = t->hashing ? libdeflate_crc32(part->crc, t->to + at, done) : 0;
                part->done += done;
            }
        }
    }
}

static keel_status read_directly(reader *r, input_file *file, uint64_t offset, void *to,
                                 size_t size, uint32_t *crc) {
    TRY(reader_use(r, file));
    int64_t chunk = (int64_t)chunk_size(r->cx);
    int64_t unit = (int64_t)size > chunk * CHUNKS_PER_RANGE ? chunk * CHUNKS_PER_RANGE : chunk;
    int64_t step = divide_up(divide_up((int64_t)size, unit), MAX_RANGES) * unit;
    int64_t count = divide_up((int64_t)size, step);
    range ranges[MAX_RANGES];
    for (int64_t i = 0; i < count; i++) {
        ranges[i] = (range){(size_t)min_i64(step, (int64_t)size - i * step)};
    }
    transfer job = {r->io, file->descriptor, offset, to, step, chunk, crc != NULL, ranges};
    parallel_for(r->cx, count, step, read_ranges, &job);
    for (int64_t i = 0; i < count; i++) {
        uint64_t reached = offset + (uint64_t)(i * step) + ranges[i].done;
        if (ranges[i].error == SHRANK) {
            return reader_refuse(r, reached, "the file shrank while it was being read");
        }
        if (ranges[i].error != 0) {
            char text[128];
            reader_complain(r, reached, "cannot read: %s",
                            strerror_r(ranges[i].error, text, sizeof text));
            return keel_fail(r->cx, KEEL_ERROR_IO, "%s", keel_error(r->cx));
        }
        if (crc != NULL) {
            *crc = (uint32_t)crc32_combine(*crc, ranges[i].crc, (z_off_t)ranges[i].size);
        }
    }
    return KEEL_OK;
}

keel_status reader_peek(reader *r, input_file *file, uint64_t offset, size_t size,
                        const uint8_t **bytes, size_t *available) {
    assert(size > 0 && size <= PEEK_SIZE && offset + size <= file->info.size);
    if (r->window_file != file || offset < r->window_offset ||
        offset + size > r->window_offset + r->window_size) {
        size_t capacity = window_capacity(r->cx);
        r->window = r->window != NULL ? r->window : arena_allocate(&r->memory, capacity, 1);
        if (r->window == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        r->window_file = NULL;
        r->window_offset = offset;
        r->window_size = (size_t)min_i64((int64_t)capacity, (int64_t)(file->info.size - offset));
        TRY(read_directly(r, file, offset, r->window, r->window_size, NULL));
        r->window_file = file;
    }
    *bytes = r->window + (offset - r->window_offset);
    *available = r->window_size - (offset - r->window_offset);
    return KEEL_OK;
}

keel_status reader_read(reader *r, input_file *file, uint64_t offset, void *to, size_t size,
                        uint32_t *crc) {
    if (size > window_capacity(r->cx) / 2) {
        return read_directly(r, file, offset, to, size, crc);
    }
    for (size_t done = 0, available = 0; done < size; done += available) {
        const uint8_t *bytes = NULL;
        TRY(reader_peek(r, file, offset + done, 1, &bytes, &available));
        available = available < size - done ? available : size - done;
        memcpy((uint8_t *)to + done, bytes, available);
    }
    if (crc != NULL && size > 0) {
        *crc = libdeflate_crc32(*crc, to, size);
    }
    return KEEL_OK;
}

keel_status reader_spend(reader *r, uint64_t bytes) {
    if (bytes > r->allowance) {
        return reader_refuse(r, NO_OFFSET,
                             "the file unfolds past the limit of %" PRIu64
                             " MiB plus %d times its own size",
                             EXPANSION_FLOOR >> 20, EXPANSION_RATIO);
    }
    r->allowance -= bytes;
    return KEEL_OK;
}

keel_status reader_sort(reader *r, const node *dict, node **sorted) {
    TRY(node_items(&r->memory, NODE_DICT, NULL, dict->count, sorted));
    (*sorted)->count = 0;
    for (size_t i = 0; i < dict->count; i += 2) {
        if (dict->items[i]->kind == NODE_STRING) {
            TRY(reader_spend(r, dict->items[i]->count));
            (*sorted)->items[(*sorted)->count++] = dict->items[i];
            (*sorted)->items[(*sorted)->count++] = dict->items[i + 1];
        }
    }
    const node *repeated = dict_sort(*sorted);
    if (repeated != NULL) {
        return reader_refuse(r, NO_OFFSET, "the key '%.*s' occurs twice", NAME_ARGUMENTS(repeated));
    }
    return KEEL_OK;
}

void reader_complain(reader *r, uint64_t offset, const char *format, ...) {
    char cause[sizeof r->cx->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    char subject[160] = "";
    char where[48] = "";
    if (r->subject != NULL) {
        (void)snprintf(subject, sizeof subject, "tensor '%.*s': ", NAME_ARGUMENTS(r->subject));
    }
    if (offset != NO_OFFSET) {
        (void)snprintf(where, sizeof where, " (at byte %" PRIu64 ")", offset);
    }
    const char *path = r->path != NULL ? r->path : "";
    r->cx->status = keel_fail(r->cx, KEEL_ERROR_VALUE, "%s%s%s%s%s", PATH_TEXT(path),
                              path[0] != 0 ? ": " : "", subject, cause, where);
}

keel_status reader_locate(reader *r, uint64_t offset, keel_status status) {
    if (status == KEEL_OK || status == KEEL_ERROR_MEMORY) {
        return status;
    }
    return reader_refuse(r, offset, "%s", keel_error(r->cx));
}

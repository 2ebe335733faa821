#include "checkpoint/output.h"

#include "checkpoint/reader.h"
#include "checkpoint/system_io.h"
#include "checkpoint/text.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_DRAFT_NAMES = 10000 };

static size_t buffer_size(const output *out) { return chunk_size(out->cx) / 4; }

static keel_status note(output *out, int error) {
    if (error != 0 && out->status == KEEL_OK) {
        out->status = io_fail(out->cx, error, "write", out->path);
    }
    return out->status;
}

static int make_folders(output *out) {
    char folder[KEEL_PATH_SIZE];
    for (size_t end = 1; out->path[end] != 0; end++) {
        if (out->path[end] != '/') {
            continue;
        }
        keel_file_info info;
        (void)snprintf(folder, sizeof folder, "%.*s", (int)end, out->path);
        int error = out->io->resolve(out->io->user, folder, out->target, &info);
        if (error == 0 && info.kind == KEEL_FILE_MISSING) {
            error = out->io->make_folder(out->io->user, folder);
            out->first_made = error == 0 && out->first_made == 0 ? end : out->first_made;
        }
        /* A confined path may start above its root. Another writer may make the folder first. */
        if (error != 0 && error != EXDEV && error != EEXIST) {
            return error;
        }
    }
    return 0;
}

static void remove_made_folders(const output *out) {
    char folder[KEEL_PATH_SIZE];
    for (size_t end = strlen(out->path); out->first_made > 0 && end >= out->first_made; end--) {
        if (out->path[end] == '/') {
            (void)snprintf(folder, sizeof folder, "%.*s", (int)end, out->path);
            out->io->remove(out->io->user, folder);
        }
    }
}

/* Folders are made only on a path that goes straight down from them, so that taking them away
 * again cannot touch one that was there before. */
static bool climbs_from_missing_folder(output *out) {
    const char *last = NULL;
    for (const char *at = out->path; (at = strstr(at, "/../")) != NULL; at++) {
        last = at;
    }
    char folder[KEEL_PATH_SIZE];
    keel_file_info info;
    return last != NULL &&
           snprintf(folder, sizeof folder, "%.*s/..", (int)(last - out->path), out->path) > 0 &&
           out->io->resolve(out->io->user, folder, out->target, &info) != 0;
}

static int find_target(output *out, keel_file_info *info) {
    const char *name = path_name(out->path);
    if (name[0] == 0 || strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        return out->path[0] == 0 ? ENOENT : EISDIR;
    }
    int error = out->io->resolve(out->io->user, out->path, out->target, info);
    if (error != ENOENT || climbs_from_missing_folder(out)) {
        return error;
    }
    error = make_folders(out);
    return error != 0 ? error : out->io->resolve(out->io->user, out->path, out->target, info);
}

static int create_draft(output *out, const keel_file_info *like) {
    int folder = (int)(path_name(out->target) - out->target);
    int error = EEXIST;
    for (int attempt = 0; error == EEXIST && attempt < MAX_DRAFT_NAMES; attempt++) {
        int length = snprintf(out->draft, sizeof out->draft, "%.*s.keel-%ld-%d.tmp", folder,
                              out->target, (long)getpid(), attempt);
        error = (size_t)length < sizeof out->draft
                    ? out->io->create(out->io->user, out->draft, like, &out->descriptor)
                    : ENAMETOOLONG;
    }
    out->drafted = error == 0;
    return error;
}

keel_status output_start(output *out, keel_context *cx, const char *path, bool overwrite) {
    *out = (output){cx, io_of(cx), path, overwrite};
    keel_file_info info = {KEEL_FILE_MISSING};
    TRY(note(out, find_target(out, &info)));
    if (info.kind == KEEL_FILE_SPECIAL) {
        return keel_fail(cx, KEEL_ERROR_IO, "cannot write '%s': it is a pipe or a device", path);
    }
    TRY(note(out, info.kind == KEEL_FILE_FOLDER ? EISDIR : 0));
    TRY(note(out, info.kind == KEEL_FILE_REGULAR && !overwrite ? EEXIST : 0));
    out->buffer = memory_allocate(cx, buffer_size(out));
    return out->buffer != NULL ? note(out, create_draft(out, &info)) : cx->status;
}

static void write_at(output *out, uint64_t position, const uint8_t *data, size_t size) {
    for (size_t at = 0, done = 0; at < size && out->status == KEEL_OK; at += done) {
        note(out, out->io->write(out->io->user, out->descriptor, position + at, data + at,
                                 size - at, &done));
    }
}

static void flush(output *out) {
    write_at(out, out->position - out->buffered, out->buffer, out->buffered);
    out->buffered = 0;
}

void output_write(output *out, const void *data, size_t size) {
    if (size > buffer_size(out) - out->buffered) {
        flush(out);
    }
    if (size > buffer_size(out)) {
        write_at(out, out->position, data, size);
    } else if (size > 0) {
        memcpy(out->buffer + out->buffered, data, size);
        out->buffered += size;
    }
    out->position += size;
}

void output_text(output *out, const char *text) { output_write(out, text, strlen(text)); }

void output_number(output *out, size_t size, uint64_t number) { output_write(out, &number, size); }

void output_patch(output *out, uint64_t position, size_t size, uint64_t number) {
    uint64_t flushed = out->position - out->buffered;
    if (position >= flushed) {
        memcpy(out->buffer + (position - flushed), &number, size);
    } else { /* one write is never split between the file and the buffer */
        write_at(out, position, (const uint8_t *)&number, size);
    }
}

static keel_status commit(output *out) {
    flush(out);
    TRY(out->status);
    TRY(note(out, out->io->sync(out->io->user, out->descriptor)));
    return note(out, out->io->rename(out->io->user, out->draft, out->target, out->overwrite));
}

keel_status output_finish(output *out, keel_status status) {
    if (status == KEEL_OK) {
        status = commit(out);
    }
    if (out->drafted) {
        out->io->close(out->io->user, out->descriptor);
    }
    if (status != KEEL_OK) {
        if (out->drafted) {
            out->io->remove(out->io->user, out->draft);
        }
        remove_made_folders(out);
    }
    memory_release(out->cx, out->buffer, buffer_size(out));
    return status;
}

/* Where a context's files are. Every byte that Keel reads or writes passes through a keel_io. */
#ifndef KEEL_IO_H
#define KEEL_IO_H

#include <keel/context.h>

#define KEEL_PATH_SIZE 4096 /* the longest path, with its NUL */

typedef enum keel_file_kind {
    KEEL_FILE_MISSING,
    KEEL_FILE_REGULAR,
    KEEL_FILE_FOLDER,
    KEEL_FILE_SPECIAL, /* a device, a pipe or a socket */
} keel_file_kind;

typedef struct keel_file_info {
    keel_file_kind kind;
    uint64_t size;
    uint32_t permissions;
} keel_file_info;

/* A function that returns an int returns 0 or an errno value, and changes nothing if it fails. */
typedef struct keel_io {
    void *user;

    /* Opens anything for reading, without waiting for a pipe. */
    int (*open)(void *user, const char *path, int *file, keel_file_info *info);

    /* May read fewer bytes than asked for, but none only at the end of the file. Several threads
     * may read at once. */
    int (*read)(void *user, int file, uint64_t offset, void *data, size_t size, size_t *done);

    /* Calls `visit` with each name in an open folder but "." and "..", until it returns false. */
    int (*list)(void *user, int folder, bool (*visit)(void *visitor, const char *name),
                void *visitor);

    /* Follows links to the place where `path` would be written, and describes what is there now.
     * ENOENT means that the folder of that place is missing. */
    int (*resolve)(void *user, const char *path, char resolved[KEEL_PATH_SIZE],
                   keel_file_info *info);

    /* Makes a file for writing, with the permissions of `like` unless that is missing. */
    int (*create)(void *user, const char *path, const keel_file_info *like, int *file);

    /* Writes at least one byte. `offset` is not past the end of the file. */
    int (*write)(void *user, int file, uint64_t offset, const void *data, size_t size,
                 size_t *done);

    int (*sync)(void *user, int file);

    /* Atomic, and within one folder. Without `replace`, an existing file is EEXIST. */
    int (*rename)(void *user, const char *from, const char *to, bool replace);

    int (*make_folder)(void *user, const char *path);

    /* These tidy up, so nothing could be done about their failure. `remove` takes a file or an
     * empty folder. */
    void (*close)(void *user, int file);
    void (*remove)(void *user, const char *path);
} keel_io;

/* NULL selects the operating system's files. `io` is borrowed until it is replaced and every
 * checkpoint opened through it is released. */
KEEL_API void keel_set_io(keel_context *cx, const keel_io *io);

/* The operating system's files below one folder, from which relative paths start. A path that
 * leads out of it, by ".." or by a link, is refused with EXDEV.
 *
 *     keel_confinement below;
 *     if (keel_confine(cx, &below, "models") == KEEL_OK) ...
 *
 * It holds nothing that needs release, but is borrowed as by keel_set_io. */
typedef struct keel_confinement {
    keel_io io;
    char root[KEEL_PATH_SIZE];
} keel_confinement;

KEEL_API KEEL_MUST_USE keel_status keel_confine(keel_context *cx, keel_confinement *confinement,
                                                const char *folder);

#endif

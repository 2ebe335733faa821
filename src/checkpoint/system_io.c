/* In every function here, `user` is the root of a confinement, or NULL if there is none. */
#include "checkpoint/system_io.h"

#include "checkpoint/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(KEEL_PATH_SIZE >= PATH_MAX, "realpath writes up to PATH_MAX bytes");

enum { MAX_LINKS = 40 };

static int outcome(long result) { return result < 0 ? errno : 0; }

static int join(char joined[KEEL_PATH_SIZE], const char *folder, const char *name) {
    bool alone = folder == NULL || name[0] == '/';
    const char *separator = alone || strcmp(folder, "/") == 0 ? "" : "/";
    int length = snprintf(joined, KEEL_PATH_SIZE, "%s%s%s", alone ? "" : folder, separator, name);
    return length >= 0 && length < KEEL_PATH_SIZE ? 0 : ENAMETOOLONG;
}

/* The rest of a canonical path after `root`, or NULL if it is not below it. */
static const char *below(const char *root, const char *path) {
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool inside = strncmp(root, path, length) == 0 && (path[length] == '/' || path[length] == 0);
    return inside ? path + length : NULL;
}

/* Why a path cannot be followed. What is wrong outside the root is none of the caller's business.
 */
static int explain(const char *root, char path[KEEL_PATH_SIZE], int error) {
    char reached[KEEL_PATH_SIZE] = "/";
    while (root != NULL && path[0] != 0 && realpath(path, reached) == NULL) {
        *strrchr(path, '/') = 0; /* under a root, every path is absolute */
    }
    return root != NULL && below(root, path[0] != 0 ? reached : "/") == NULL ? EXDEV : error;
}

/* As realpath, but the last name may be missing, even at the end of a chain of links. */
static int canonical(const char *root, const char *path, char result[KEEL_PATH_SIZE]) {
    char wanted[KEEL_PATH_SIZE];
    char folder[KEEL_PATH_SIZE];
    char link[KEEL_PATH_SIZE];
    int error = path[0] == 0 ? ENOENT : join(wanted, root, path);
    for (int links = 0; error == 0 && realpath(wanted, result) == NULL; links++) {
        if (errno != ENOENT || links == MAX_LINKS) {
            return explain(root, wanted, errno);
        }
        char *slash = strrchr(wanted, '/');
        const char *name = slash == NULL ? wanted : slash + 1;
        if (slash != NULL) {
            *slash = 0;
        }
        if (realpath(slash == NULL ? "." : slash == wanted ? "/" : wanted, folder) == NULL) {
            return explain(root, wanted, errno);
        }
        error = join(result, folder, name);
        ssize_t length = error == 0 ? readlink(result, link, sizeof link - 1) : -1;
        if (length < 0) {
            break;
        }
        link[length] = 0;
        error = join(wanted, folder, link);
    }
    return error == 0 && root != NULL && below(root, result) == NULL ? EXDEV : error;
}

/* A name in an open folder. */
typedef struct place {
    int folder;
    const char *name;
    char path[KEEL_PATH_SIZE];
} place;

static void leave(const place *at) {
    if (at->folder >= 0) {
        close(at->folder);
    }
}

/* Under confinement the canonical path is walked again from the root without following links, so
 * a link planted after the check leads nowhere. Leave the place whether this fails or not. */
static int enter(const char *root, const char *path, place *at) {
    at->folder = AT_FDCWD;
    at->name = path;
    if (root == NULL) {
        return 0;
    }
    int error = canonical(root, path, at->path);
    if (error != 0) {
        return error;
    }
    at->name = root;
    char *state = NULL;
    char *name = strtok_r(at->path + (below(root, at->path) - at->path), "/", &state);
    for (; name != NULL && at->folder != -1; name = strtok_r(NULL, "/", &state)) {
        int inner = openat(at->folder, at->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        error = outcome(inner);
        leave(at);
        at->folder = inner;
        at->name = name;
    }
    return error;
}

static int open_path(const char *root, const char *path, int flags, mode_t mode, int *file) {
    place at;
    int error = enter(root, path, &at);
    if (error == 0) {
        flags |= O_CLOEXEC | O_NOCTTY | (root != NULL ? O_NOFOLLOW : 0);
        *file = openat(at.folder, at.name, flags, mode);
        error = outcome(*file);
    }
    leave(&at);
    return error;
}

static keel_file_info describe(const struct stat *status) {
    keel_file_kind kind = S_ISREG(status->st_mode)   ? KEEL_FILE_REGULAR
                          : S_ISDIR(status->st_mode) ? KEEL_FILE_FOLDER
                                                     : KEEL_FILE_SPECIAL;
    return (keel_file_info){kind, (uint64_t)status->st_size, status->st_mode & ACCESSPERMS};
}

static int system_open(void *user, const char *path, int *file, keel_file_info *info) {
    int error = open_path(user, path, O_RDONLY | O_NONBLOCK, 0, file);
    if (error != 0) {
        return error;
    }
    struct stat status;
    if (fstat(*file, &status) != 0) {
        error = errno;
        close(*file);
        return error;
    }
    *info = describe(&status);
    return 0;
}

static int system_read(void *user, int file, uint64_t offset, void *data, size_t size,
                       size_t *done) {
    (void)user;
    ssize_t result = TEMP_FAILURE_RETRY(pread(file, data, size, (off_t)offset));
    *done = result < 0 ? 0 : (size_t)result;
    return outcome(result);
}

static int system_list(void *user, int folder, bool (*visit)(void *visitor, const char *name),
                       void *visitor) {
    (void)user;
    _Alignas(struct dirent64) char entries[4096];
    ssize_t size = 0;
    while ((size = getdents64(folder, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < size;) {
            unsigned short length = 0;
            memcpy(&length, entries + at + offsetof(struct dirent64, d_reclen), sizeof length);
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !visit(visitor, name)) {
                return 0;
            }
            at += length;
        }
    }
    return outcome(size);
}

static int system_resolve(void *user, const char *path, char resolved[KEEL_PATH_SIZE],
                          keel_file_info *info) {
    *info = (keel_file_info){KEEL_FILE_MISSING};
    int error = canonical(user, path, resolved);
    if (error != 0) {
        return error;
    }
    struct stat status;
    if (lstat(resolved, &status) != 0) {
        return errno == ENOENT ? 0 : errno;
    }
    *info = describe(&status);
    /* A rename would replace a file that its owner has protected from writing. */
    return info->kind == KEEL_FILE_REGULAR ? outcome(eaccess(resolved, W_OK)) : 0;
}

static int system_create(void *user, const char *path, const keel_file_info *like, int *file) {
    bool inherits = like->kind != KEEL_FILE_MISSING;
    mode_t mode = inherits ? like->permissions : DEFFILEMODE;
    int error = open_path(user, path, O_WRONLY | O_CREAT | O_EXCL, mode, file);
    if (error == 0 && inherits) {
        /* Undoes the umask. If the file system refuses, the file is only the more private. */
        (void)fchmod(*file, mode);
    }
    return error;
}

static int system_write(void *user, int file, uint64_t offset, const void *data, size_t size,
                        size_t *done) {
    (void)user;
    ssize_t result = TEMP_FAILURE_RETRY(pwrite(file, data, size, (off_t)offset));
    *done = result < 0 ? 0 : (size_t)result;
    return outcome(result);
}

static int system_sync(void *user, int file) {
    (void)user;
    return outcome(TEMP_FAILURE_RETRY(fsync(file)));
}

/* Makes a rename last. It has happened by now, so a failure here cannot be the caller's. */
static void sync_folder_of(const char *root, const char *path) {
    const char *slash = strrchr(path, '/');
    char name[KEEL_PATH_SIZE];
    (void)snprintf(name, sizeof name, "%.*s.", slash == NULL ? 0 : (int)(slash + 1 - path), path);
    int folder = -1;
    if (open_path(root, name, O_RDONLY | O_DIRECTORY, 0, &folder) == 0) {
        (void)fsync(folder);
        close(folder);
    }
}

static int move(const place *from, const place *to, bool replace) {
    unsigned flags = replace ? 0 : RENAME_NOREPLACE;
    int error = outcome(renameat2(from->folder, from->name, to->folder, to->name, flags));
    if (error == EINVAL && !replace) { /* NFS lacks the flag, but a link cannot replace either */
        error = outcome(linkat(from->folder, from->name, to->folder, to->name, 0));
        if (error == 0) {
            (void)unlinkat(from->folder, from->name, 0);
        }
    }
    return error;
}

static int system_rename(void *user, const char *from, const char *to, bool replace) {
    place source;
    place target;
    int error = enter(user, from, &source);
    if (error == 0) {
        error = enter(user, to, &target);
        if (error == 0) {
            error = move(&source, &target, replace);
        }
        leave(&target);
    }
    leave(&source);
    if (error == 0) {
        sync_folder_of(user, to);
    }
    return error;
}

static int system_make_folder(void *user, const char *path) {
    place at;
    int error = enter(user, path, &at);
    if (error == 0) {
        error = outcome(mkdirat(at.folder, at.name, ACCESSPERMS));
    }
    leave(&at);
    return error;
}

static void system_close(void *user, int file) {
    (void)user;
    close(file);
}

static void system_remove(void *user, const char *path) {
    place at;
    if (enter(user, path, &at) == 0 && unlinkat(at.folder, at.name, 0) != 0) {
        (void)unlinkat(at.folder, at.name, AT_REMOVEDIR);
    }
    leave(&at);
}

static const keel_io system_io = {
    .open = system_open,
    .read = system_read,
    .list = system_list,
    .resolve = system_resolve,
    .create = system_create,
    .write = system_write,
    .sync = system_sync,
    .rename = system_rename,
    .make_folder = system_make_folder,
    .close = system_close,
    .remove = system_remove,
};

const keel_io *io_of(const keel_context *cx) { return cx->io != NULL ? cx->io : &system_io; }

void keel_set_io(keel_context *cx, const keel_io *io) { cx->io = io; }

keel_status io_fail(keel_context *cx, int error, const char *action, const char *path) {
    char text[128];
    const char *reason = error == EXDEV ? "it is outside the folder that may be used"
                                        : strerror_r(error, text, sizeof text);
    return keel_fail(cx, KEEL_ERROR_IO, "cannot %s '%s': %s", action, PATH_TEXT(path), reason);
}

keel_status keel_confine(keel_context *cx, keel_confinement *confinement, const char *folder) {
    char inside[KEEL_PATH_SIZE];
    char root[KEEL_PATH_SIZE];
    int error = folder[0] == 0 ? ENOENT : join(inside, folder, ".");
    if (error == 0 && realpath(inside, root) == NULL) {
        error = errno;
    }
    if (error != 0) {
        return io_fail(cx, error, "use the folder", folder);
    }
    memcpy(confinement->root, root, strlen(root) + 1);
    confinement->io = system_io;
    confinement->io.user = confinement->root;
    keel_set_io(cx, &confinement->io);
    return KEEL_OK;
}

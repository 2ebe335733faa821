#include "memory_files.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NODES = 64, MAX_FILE_SIZE = 16 << 20, NAME_SIZE = 256, ROOT = 0, NOWHERE = -1 };

/* A node's number is also its descriptor. One that was removed lives on while it is open. */
typedef struct node {
    keel_file_kind kind;
    int parent; /* NOWHERE once removed */
    int opened;
    bool synced;
    char *name;
    uint8_t *data;
    size_t size;
} node;

struct memory_files {
    keel_io io;
    atomic_size_t calls;
    size_t failing_call;
    bool persistent;
    size_t transfer_limit;
    node nodes[MAX_NODES];
};

static void insist(bool condition, const char *complaint) {
    if (!condition) {
        (void)fprintf(stderr, "memory_files: %s\n", complaint);
        abort();
    }
}

static bool fails(memory_files *files) {
    size_t call = ++files->calls;
    return files->failing_call != 0 &&
           (call == files->failing_call || (files->persistent && call > files->failing_call));
}

static bool is_in(const node *file, int folder) {
    return file->kind != KEEL_FILE_MISSING && file->parent == folder;
}

/* Where a path leads: `node` is NOWHERE if only the last name is missing. */
typedef struct place {
    int folder;
    int node;
    char name[NAME_SIZE];
} place;

static int find(const memory_files *files, const char *path, place *at) {
    *at = (place){NOWHERE, ROOT};
    if (path[0] == 0 || path[0] == '/') {
        return path[0] == 0 ? ENOENT : EXDEV;
    }
    for (bool more = true; more;) {
        if (at->node == NOWHERE || files->nodes[at->node].kind != KEEL_FILE_FOLDER) {
            return at->node == NOWHERE ? ENOENT : ENOTDIR;
        }
        size_t length = strcspn(path, "/");
        if (length >= NAME_SIZE) {
            return ENAMETOOLONG;
        }
        memcpy(at->name, path, length);
        at->name[length] = 0;
        more = path[length] != 0;
        path += length + 1;
        if (strcmp(at->name, "..") == 0) {
            if (at->node == ROOT) {
                return EXDEV;
            }
            at->node = files->nodes[at->node].parent;
        } else if (length > 0 && strcmp(at->name, ".") != 0) {
            at->folder = at->node;
            at->node = NOWHERE;
            for (int i = 0; i < MAX_NODES && at->node == NOWHERE; i++) {
                if (is_in(&files->nodes[i], at->folder) &&
                    strcmp(files->nodes[i].name, at->name) == 0) {
                    at->node = i;
                }
            }
        }
    }
    return 0;
}

static void give_name(node *file, const place *at) {
    size_t size = strlen(at->name) + 1;
    free(file->name);
    file->name = malloc(size);
    insist(file->name != NULL, "out of memory");
    memcpy(file->name, at->name, size);
    file->parent = at->folder;
}

static int add(memory_files *files, const char *path, keel_file_kind kind, int *number) {
    place at;
    int error = find(files, path, &at);
    if (error != 0 || at.node != NOWHERE) {
        return error != 0 ? error : EEXIST;
    }
    for (int i = 0; i < MAX_NODES; i++) {
        if (files->nodes[i].kind == KEEL_FILE_MISSING) {
            files->nodes[i].kind = kind;
            give_name(&files->nodes[i], &at);
            *number = i;
            return 0;
        }
    }
    return ENOSPC;
}

static void collect(memory_files *files, int number) {
    node *file = &files->nodes[number];
    if (number != ROOT && file->parent == NOWHERE && file->opened == 0) {
        free(file->name);
        free(file->data);
        *file = (node){KEEL_FILE_MISSING};
    }
}

static void resize(node *file, size_t size) {
    uint8_t *data = realloc(file->data, size > 0 ? size : 1);
    insist(data != NULL, "out of memory");
    file->data = data;
    file->size = size;
}

static node *opened(memory_files *files, int file) {
    insist(file >= 0 && file < MAX_NODES && files->nodes[file].opened > 0, "the file is not open");
    return &files->nodes[file];
}

static keel_file_info describe(const memory_files *files, int number) {
    if (number == NOWHERE) {
        return (keel_file_info){KEEL_FILE_MISSING};
    }
    return (keel_file_info){files->nodes[number].kind, files->nodes[number].size};
}

static size_t limited(const memory_files *files, size_t size) {
    return files->transfer_limit != 0 && size > files->transfer_limit ? files->transfer_limit
                                                                      : size;
}

static int memory_open(void *user, const char *path, int *file, keel_file_info *info) {
    memory_files *files = user;
    place at;
    int error = fails(files) ? EIO : find(files, path, &at);
    if (error != 0 || at.node == NOWHERE) {
        return error != 0 ? error : ENOENT;
    }
    files->nodes[at.node].opened++;
    *file = at.node;
    *info = describe(files, at.node);
    return 0;
}

static int memory_read(void *user, int file, uint64_t offset, void *data, size_t size,
                       size_t *done) {
    const node *source = opened(user, file);
    if (fails(user)) {
        return EIO;
    }
    size_t left = offset < source->size ? source->size - offset : 0;
    *done = limited(user, size < left ? size : left);
    if (*done > 0) {
        memcpy(data, source->data + offset, *done);
    }
    return 0;
}

static int memory_list(void *user, int folder, bool (*visit)(void *visitor, const char *name),
                       void *visitor) {
    memory_files *files = user;
    insist(opened(files, folder)->kind == KEEL_FILE_FOLDER, "only a folder can be listed");
    if (fails(files)) {
        return EIO;
    }
    for (int i = 0; i < MAX_NODES; i++) {
        if (is_in(&files->nodes[i], folder) && !visit(visitor, files->nodes[i].name)) {
            break;
        }
    }
    return 0;
}

static int memory_resolve(void *user, const char *path, char resolved[KEEL_PATH_SIZE],
                          keel_file_info *info) {
    place at;
    int error = fails(user) ? EIO : find(user, path, &at);
    if (error != 0 || strlen(path) >= KEEL_PATH_SIZE) {
        return error != 0 ? error : ENAMETOOLONG;
    }
    memcpy(resolved, path, strlen(path) + 1);
    *info = describe(user, at.node);
    return 0;
}

static int memory_create(void *user, const char *path, const keel_file_info *like, int *file) {
    (void)like;
    memory_files *files = user;
    int error = fails(files) ? ENOSPC : add(files, path, KEEL_FILE_REGULAR, file);
    if (error == 0) {
        files->nodes[*file].opened++;
    }
    return error;
}

static int memory_write(void *user, int file, uint64_t offset, const void *data, size_t size,
                        size_t *done) {
    node *target = opened(user, file);
    insist(size > 0 && offset <= target->size, "a write is empty or leaves a hole");
    *done = limited(user, size);
    if (fails(user) || *done > MAX_FILE_SIZE - offset) {
        return ENOSPC;
    }
    if (offset + *done > target->size) {
        resize(target, offset + *done);
    }
    memcpy(target->data + offset, data, *done);
    target->synced = false;
    return 0;
}

static int memory_sync(void *user, int file) {
    node *target = opened(user, file);
    target->synced = !fails(user);
    return target->synced ? 0 : EIO;
}

static int memory_rename(void *user, const char *from, const char *to, bool replace) {
    memory_files *files = user;
    place source;
    place target;
    int error = fails(files) ? EIO : find(files, to, &target);
    if (error != 0) {
        return error;
    }
    insist(find(files, from, &source) == 0 && source.node != NOWHERE, "nothing to rename");
    insist(files->nodes[source.node].synced, "a file was renamed before it was synced");
    if (target.node != NOWHERE) {
        if (!replace || files->nodes[target.node].kind == KEEL_FILE_FOLDER) {
            return replace ? EISDIR : EEXIST;
        }
        files->nodes[target.node].parent = NOWHERE;
        collect(files, target.node);
    }
    give_name(&files->nodes[source.node], &target);
    return 0;
}

static int memory_make_folder(void *user, const char *path) {
    int folder = NOWHERE;
    return fails(user) ? ENOSPC : add(user, path, KEEL_FILE_FOLDER, &folder);
}

static void memory_close(void *user, int file) {
    opened(user, file)->opened--;
    collect(user, file);
}

static void memory_remove(void *user, const char *path) {
    memory_files *files = user;
    place at;
    if (find(files, path, &at) != 0 || at.node == NOWHERE) {
        return;
    }
    for (int i = 0; i < MAX_NODES; i++) {
        if (is_in(&files->nodes[i], at.node)) {
            return;
        }
    }
    files->nodes[at.node].parent = NOWHERE;
    collect(files, at.node);
}

memory_files *memory_files_create(void) {
    memory_files *files = calloc(1, sizeof *files);
    insist(files != NULL, "out of memory");
    files->io = (keel_io){
        .user = files,
        .open = memory_open,
        .read = memory_read,
        .list = memory_list,
        .resolve = memory_resolve,
        .create = memory_create,
        .write = memory_write,
        .sync = memory_sync,
        .rename = memory_rename,
        .make_folder = memory_make_folder,
        .close = memory_close,
        .remove = memory_remove,
    };
    files->nodes[ROOT] = (node){KEEL_FILE_FOLDER, NOWHERE};
    return files;
}

void memory_files_destroy(memory_files *files) {
    for (int i = 0; i < MAX_NODES; i++) {
        insist(files->nodes[i].opened == 0, "a file was left open");
        free(files->nodes[i].name);
        free(files->nodes[i].data);
    }
    free(files);
}

const keel_io *memory_files_io(memory_files *files) { return &files->io; }

bool memory_files_put(memory_files *files, const char *path, const void *data, size_t size) {
    int number = NOWHERE;
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        char folder[KEEL_PATH_SIZE];
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        (void)add(files, folder, KEEL_FILE_FOLDER, &number);
    }
    (void)add(files, path, KEEL_FILE_REGULAR, &number);
    place at;
    if (find(files, path, &at) != 0 || describe(files, at.node).kind != KEEL_FILE_REGULAR) {
        return false;
    }
    resize(&files->nodes[at.node], size);
    if (size > 0) {
        memcpy(files->nodes[at.node].data, data, size);
    }
    return true;
}

const uint8_t *memory_files_get(const memory_files *files, const char *path, size_t *size) {
    place at;
    if (find(files, path, &at) != 0 || describe(files, at.node).kind != KEEL_FILE_REGULAR) {
        return NULL;
    }
    const node *file = &files->nodes[at.node];
    *size = file->size;
    return file->size > 0 ? file->data : (const uint8_t *)"";
}

/* FNV-1a. */
static uint64_t hash(uint64_t state, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) {
        state = (state ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    }
    return state;
}

uint64_t memory_files_digest(const memory_files *files) {
    uint64_t digest = 0;
    for (int i = 0; i < MAX_NODES; i++) {
        const node *file = &files->nodes[i];
        if (file->kind != KEEL_FILE_MISSING && file->parent != NOWHERE) {
            uint64_t named = hash((uint64_t)file->parent + 1, file->name, strlen(file->name) + 1);
            digest += hash(named, file->data, file->size);
        }
    }
    return digest;
}

void memory_files_fail(memory_files *files, size_t call, bool persistent) {
    files->calls = 0;
    files->failing_call = call;
    files->persistent = persistent;
}

bool memory_files_failed(const memory_files *files) {
    return files->failing_call != 0 && files->calls >= files->failing_call;
}

void memory_files_limit_transfers(memory_files *files, size_t size) {
    files->transfer_limit = size;
}

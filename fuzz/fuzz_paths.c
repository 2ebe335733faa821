/* Saves and loads in a real temporary folder, among links, by paths that an input spells.
 *
 * The oracle would catch: a confined context that reads or changes anything outside its folder, or
 * refuses what the kernel finds inside it; a save that does not read back; a failed save that
 * leaves a trace; and a descriptor that stays open. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* An input gets no more ".." than the folder is deep, so that even a Keel whose confinement is
 * broken stays inside the temporary folder. */
#define ABOVE "/1/2"
#define FOLDER ABOVE "/in"
enum { MAX_CLIMBS = 3, MAX_STEPS = 12, MAX_NAMES = 5, PATH_ROOM = 3 * KEEL_PATH_SIZE };

typedef struct world {
    fuzz_input input;
    keel_context *cx;
    bool confined;
    int climbs;
    char top[KEEL_PATH_SIZE];
    char folder[PATH_ROOM];
} world;

static uint64_t take(world *w, uint64_t bound) { return fuzz_take(&w->input, bound); }

static const char *join(char path[PATH_ROOM], const char *start, const char *rest) {
    FUZZ_EXPECT(snprintf(path, PATH_ROOM, "%s%s", start, rest) < PATH_ROOM, "a path is too long");
    return path;
}

/* Only a link's target and a confined path may be relative. */
static void spell_path(world *w, char path[PATH_ROOM], bool may_be_relative) {
    static const char *const names[] = {"a", "b", "sub", ".", "..", "in", "in2", "secret", "new"};
    uint64_t start = take(w, 4);
    join(path, start > 1 && may_be_relative ? "" : w->folder,
         start > 1 && may_be_relative ? "" : "/");
    char *end = path + strlen(path);
    for (uint64_t left = 1 + take(w, MAX_NAMES); left > 0; left--) {
        uint64_t choice = take(w, 32);
        const char *name = names[choice % (sizeof names / sizeof *names)];
        if (choice >= 30) { /* past the limit of a name, or of a path after two more */
            size_t length = choice == 30 ? 256 : KEEL_PATH_SIZE / 3;
            end = (char *)memset(end, 'x', length) + length;
        } else {
            end = stpcpy(end, strcmp(name, "..") == 0 && w->climbs++ >= MAX_CLIMBS ? "." : name);
        }
        end = stpcpy(end, left > 1 || take(w, 8) == 7 ? "/" : "");
    }
}

/* A hash of the names and files under `top`, without those under `skipped`. */
static uint64_t digest(const char *top, const char *skipped) {
    FTS *walk = fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    FUZZ_EXPECT(walk != NULL, "the harness cannot list its folder");
    uint64_t sum = 0;
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (strcmp(entry->fts_path, skipped) == 0) {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info != FTS_DP) {
            sum += fuzz_hash(entry->fts_statp->st_ino, entry->fts_path, entry->fts_pathlen);
        }
    }
    fts_close(walk);
    return sum;
}

static void make_link(world *w) {
    static const char *const places[] = {"/a", "/b", "/sub/a", "/sub/b"};
    char target[PATH_ROOM];
    char place[PATH_ROOM];
    spell_path(w, target, true);
    if (symlink(target, join(place, w->folder, places[take(w, 4)])) != 0) {
        FUZZ_EXPECT(errno == EEXIST || errno == ENAMETOOLONG, "the harness cannot make a link");
    }
}

static void save(world *w, int64_t number) {
    char path[PATH_ROOM];
    spell_path(w, path, w->confined);
    bool overwrite = take(w, 2) == 0;
    uint64_t before = digest(w->top, "");
    keel_value x = KEEL_CALL(w->cx, to_tensor, number);
    if (keel_check(KEEL_CALL(w->cx, save_stream, x, path, overwrite)) != KEEL_OK) {
        FUZZ_EXPECT(digest(w->top, "") == before, "a failed save left a trace: %s", path);
        return;
    }
    keel_value loaded = KEEL_CALL(w->cx, load, path);
    FUZZ_EXPECT(fuzz_difference(w->cx, x, loaded, FUZZ_SAME_BITS) == NULL,
                "a save does not read back: %s: %s", path, keel_error(w->cx));
}

static void load(world *w) {
    char path[PATH_ROOM];
    char whole[2 * PATH_ROOM];
    spell_path(w, path, w->confined);
    (void)snprintf(whole, sizeof whole, "%s/%s", path[0] == '/' ? "" : w->folder, path);
    char *real = realpath(whole, NULL);
    size_t length = strlen(w->folder);
    bool inside = real != NULL && strncmp(real, w->folder, length) == 0 &&
                  (real[length] == '/' || real[length] == 0);
    bool allowed = real != NULL && (inside || !w->confined);
    struct stat status;
    bool is_file = allowed && stat(whole, &status) == 0 && S_ISREG(status.st_mode);
    free(real);
    keel_status loaded = keel_check(KEEL_CALL(w->cx, load, path));
    FUZZ_EXPECT(allowed || loaded == KEEL_ERROR_IO, "a path out of the folder was read: %s", path);
    FUZZ_EXPECT(!is_file || loaded == KEEL_OK, "a file was refused: %s", keel_error(w->cx));
}

static void build(world *w) {
    static const char *const folders[] = {"/1", ABOVE, FOLDER, FOLDER "/sub", FOLDER "2"};
    static const char *const secrets[] = {ABOVE "/secret", FOLDER "2/secret"};
    char path[PATH_ROOM];
    const char *temporary = getenv("TMPDIR");
    join(path, temporary != NULL ? temporary : "/tmp", "/keel-paths-XXXXXX");
    bool built = mkdtemp(path) != NULL && realpath(path, w->top) != NULL;
    for (size_t i = 0; built && i < sizeof folders / sizeof *folders; i++) {
        built = mkdir(join(path, w->top, folders[i]), S_IRWXU) == 0;
    }
    /* A record of one bool. */
    static const char record[23] = {[16] = 2, [20] = 8, [22] = 1};
    for (size_t i = 0; built && i < sizeof secrets / sizeof *secrets; i++) {
        int file = creat(join(path, w->top, secrets[i]), S_IRUSR | S_IWUSR);
        built =
            file >= 0 && write(file, record, sizeof record) == sizeof record && close(file) == 0;
    }
    FUZZ_EXPECT(built, "the harness cannot make its folder");
    join(w->folder, w->top, FOLDER);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_memory memory;
    keel_confinement confinement;
    world w = {{data, size}, fuzz_context(&memory, 0)};
    build(&w);
    w.confined = take(&w, 4) != 3;
    FUZZ_EXPECT(!w.confined || keel_confine(w.cx, &confinement, w.folder) == KEEL_OK,
                "a folder cannot be used: %s", keel_error(w.cx));
    uint64_t outside = digest(w.top, w.folder);
    int descriptor = lowest_free_descriptor();

    keel_scope scope = keel_scope_open(w.cx);
    for (int step = 0; step < MAX_STEPS && w.input.size > 0; step++) {
        uint64_t action = take(&w, 3);
        if (action == 0) {
            save(&w, step);
        } else if (action == 1) {
            load(&w);
        } else {
            make_link(&w);
        }
    }
    keel_scope_close(w.cx, scope);

    FUZZ_EXPECT(!w.confined || digest(w.top, w.folder) == outside,
                "a confined context changed something outside its folder");
    FUZZ_EXPECT(lowest_free_descriptor() == descriptor, "a descriptor was left open");
    fuzz_finish(w.cx, &memory);
    FUZZ_EXPECT(nftw(w.top, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0,
                "the harness cannot remove its folder");
    return 0;
}

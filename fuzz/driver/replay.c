/* Runs a harness on files without libFuzzer, for Valgrind, GCC and coverage builds.
 *
 *     fuzz_ops FILE_OR_DIRECTORY...
 *
 * Each input is announced before it runs, as libFuzzer does, so the last name before a report is
 * the input that caused it. */
#include <err.h>
#include <fts.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

/* Custom mutators refer to this part of libFuzzer. Replay never runs them. */
size_t LLVMFuzzerMutate(uint8_t *data __attribute__((unused)), size_t size, size_t max_size) {
    errx(2, "the replay driver cannot mutate (%zu of %zu bytes)", size, max_size);
}

/* The buffer has the input's exact size, so that a read past its end is seen. */
static void replay(const char *path, size_t size) {
    uint8_t *data = malloc(size);
    FILE *file = fopen(path, "rb");
    if (data == NULL || file == NULL || fread(data, 1, size, file) != size || fclose(file) != 0) {
        err(2, "%s", path);
    }
    fprintf(stderr, "Running: %s\n", path);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int main(int argc, char **argv) {
    if (LLVMFuzzerInitialize != NULL) {
        LLVMFuzzerInitialize(&argc, &argv);
    }
    if (argc < 2) {
        errx(2, "give the files or directories to replay");
    }
    FTS *walk = fts_open(argv + 1, FTS_LOGICAL, by_name);
    if (walk == NULL) {
        err(2, "%s", argv[1]);
    }
    size_t count = 0;
    for (const FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_F) {
            replay(entry->fts_path, (size_t)entry->fts_statp->st_size);
            count++;
        } else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP) {
            errx(2, "%s: not a readable file or directory", entry->fts_path);
        }
    }
    fts_close(walk);
    fprintf(stderr, "Replayed %zu inputs\n", count);
    return 0;
}

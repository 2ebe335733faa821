/* Scripts of op calls, under the oracles in oracles/. They catch a handle that is leaked, lost or
 * accepted after its release; a failed call that changes something; a result that depends on
 * layout, aliasing, instruction set or threads, or differs from a plain loop's; a wrong gradient;
 * and anything left alive at the end.
 *
 * At exit the harness prints its counts. If KEEL_OP_REPORT names a file, it gets those of each op.
 */
#include "generator/generator.h"
#include "oracles/oracles.h"
#include "support.h"

#include <err.h>
#include <stdlib.h>

static void report(void) {
    print_summary(stderr);
    const char *path = getenv("KEEL_OP_REPORT");
    if (path == NULL) {
        return;
    }
    FILE *file = fopen(path, "w");
    if (file != NULL) {
        print_tallies(file);
    }
    if (file == NULL || fclose(file) != 0) {
        warn("%s", path);
        _Exit(2);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    return atexit(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_watched_script((const char *)data, size, survey_script((const char *)data, size));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return mutate_script(data, size, max_size, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t max_size, unsigned seed) {
    return cross_scripts(first, first_size, second, second_size, out, max_size, seed);
}

/* Prints scripts that real Paddle can run, each ended by a line "# ---".
 *
 *     generate_scripts [--seed S] [--count N] [--calls N] [--op NAME]
 *
 * With --op, the last call of every script is to that op. */
#include "generator/generator.h"
#include "support.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t number(const char *text) {
    char *end = NULL;
    uint64_t value = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end != '\0') {
        errx(2, "%s is not a whole number", text);
    }
    return value;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"seed", required_argument, NULL, 's'},
                                            {"count", required_argument, NULL, 'n'},
                                            {"calls", required_argument, NULL, 'c'},
                                            {"op", required_argument, NULL, 'o'},
                                            {0}};
    script_request request = {.calls = 8, .paddle_only = true};
    uint64_t seed = 0;
    uint64_t count = 1;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            seed = number(optarg);
            break;
        case 'n':
            count = number(optarg);
            break;
        case 'c':
            request.calls = number(optarg);
            break;
        case 'o':
            request.op = optarg;
            break;
        default:
            return 2;
        }
    }
    for (uint64_t i = 0; i < count; i++) {
        request.seed = fuzz_mix(fuzz_mix(0, seed), i);
        char *script = generate_script(&request);
        printf("%s# ---\n", script);
        free(script);
    }
    if (fflush(stdout) != 0) {
        err(1, "standard output");
    }
    return 0;
}

/* The `keel` command. */
#include "cli.h"

#include <errno.h>
#include <locale.h>

static const cli_command *const commands[] = {
    &cli_run, &cli_ops, &cli_inspect, &cli_verify, &cli_diff, &cli_convert, NULL,
};

static const cli_command any_command = {.name = "COMMAND", .arguments = "... (see keel --help)"};

static bool is_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (is_help(argv[i])) {
            return true;
        }
    }
    return false;
}

static void print_help(void) {
    printf("usage: keel COMMAND ...\n\n"
           "Tensors, gradients and checkpoints with PaddlePaddle's semantics.\n\n");
    for (const cli_command *const *command = commands; *command != NULL; command++) {
        printf("  %-9s %s\n", (*command)->name, (*command)->summary);
    }
    printf(
        "\n`keel COMMAND --help` says more, and `keel --version` gives the version.\n"
        "Exit status: 0 fine; 1 rejected input, failed script or a difference; 2 wrong usage.\n");
}

static cli_status run_command(const cli_command *command, int argc, char **argv) {
    if (asks_for_help(argc, argv)) {
        printf("usage: keel %s %s\n\n%s\n\n%s", command->name, command->arguments, command->summary,
               command->details);
        return CLI_OK;
    }
    keel_context *cx = keel_context_create(NULL);
    if (cx == NULL) {
        return cli_fail("out of memory");
    }
    cli_status status = command->run(cx, argc, argv);
    keel_context_destroy(cx);
    return status;
}

static cli_status dispatch(int argc, char **argv) {
    if (argc < 2) {
        return cli_usage(&any_command, "no command given");
    }
    if (is_help(argv[1])) {
        print_help();
        return CLI_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("keel %s\n", KEEL_VERSION);
        return CLI_OK;
    }
    for (const cli_command *const *command = commands; *command != NULL; command++) {
        if (strcmp(argv[1], (*command)->name) == 0) {
            return run_command(*command, argc - 1, argv + 1);
        }
    }
    return cli_usage(&any_command, "unknown command '%s'", argv[1]);
}

int main(int argc, char **argv) {
    /* Names and scripts are UTF-8 in any locale. If this fails, all but ASCII is escaped. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    cli_status status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        status = cli_fail("cannot write to standard output: %s", strerror(errno));
    }
    return (int)status;
}

/* keel verify */
#include "cli.h"

static cli_status verify(keel_context *cx, const char *path) {
    keel_checkpoint_info info;
    keel_value checkpoint = keel_checkpoint_open(cx, path);
    bool sound = keel_checkpoint_describe(cx, checkpoint, &info) == KEEL_OK &&
                 keel_checkpoint_verify(cx, checkpoint) == KEEL_OK;
    keel_release(cx, checkpoint);
    if (!sound) {
        return cli_fail("%s", keel_error(cx));
    }
    cli_escape(stdout, path, strlen(path));
    printf(": ok, %s, %zu tensor%s\n", info.format, info.tensors, info.tensors == 1 ? "" : "s");
    return CLI_OK;
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    if (cli_option(&cli_verify, argc, argv, (const struct option[]){{0}}) != -1) {
        return CLI_USAGE;
    }
    if (optind == argc) {
        return cli_usage(&cli_verify, "give one or more files or folders");
    }
    cli_status status = CLI_OK;
    for (int i = optind; i < argc; i++) {
        status = verify(cx, argv[i]) == CLI_OK ? status : CLI_FAILED;
    }
    return status;
}

const cli_command cli_verify = {
    .name = "verify",
    .arguments = "PATH...",
    .summary = "Read checkpoints through and check all that their formats allow.",
    .details = "Every PATH is checked, even after one has failed. Only zip archives (.npz and\n"
               "PyTorch's) have checksums; in other formats a changed element cannot be noticed.\n",
    .run = run,
};

/* What the commands of `keel` share. */
#ifndef KEEL_CLI_CLI_H
#define KEEL_CLI_CLI_H

#include <keel/keel.h>

#include <getopt.h>
#include <stdio.h>

typedef enum cli_status {
    CLI_OK = 0,
    CLI_FAILED = 1, /* rejected input, a failed script or a difference */
    CLI_USAGE = 2,
} cli_status;

typedef struct cli_command {
    const char *name;
    const char *arguments; /* "[--json] PATH" */
    const char *summary;   /* one line */
    const char *details;   /* the rest of `keel NAME --help`, in whole lines */

    /* argv[0] is the command's name. main answers --help, owns the context, and checks that
     * standard output was written. */
    cli_status (*run)(keel_context *cx, int argc, char **argv);
} cli_command;

extern const cli_command cli_run, cli_ops, cli_inspect, cli_verify, cli_diff, cli_convert;

/* Writes users' text so that a terminal shows it and obeys none of it: control characters, those
 * that reorder text and bytes that are not UTF-8 become \xNN or \uNNNN. Returns the number of
 * characters written; with a NULL stream it only counts them. */
size_t cli_escape(FILE *stream, const char *text, size_t size);

/* Each writes "keel: MESSAGE" to standard error, escaped. cli_fail returns CLI_FAILED; cli_usage
 * adds the command's usage and returns CLI_USAGE. */
cli_status cli_fail(const char *format, ...) KEEL_PRINTF(1, 2);
cli_status cli_usage(const cli_command *command, const char *format, ...) KEEL_PRINTF(2, 3);

/* getopt_long with no short options. Returns an option's `val`, -1 at the end, or '?' once it has
 * reported wrong usage. The operands are then argv[optind] onward. */
int cli_option(const cli_command *command, int argc, char **argv, const struct option *options);

#endif

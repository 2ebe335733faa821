/* keel run */
#include "cli.h"

#include <keel/io.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A file or a pipe gets what Python would write. A terminal gets nothing that it would obey. */
static keel_status print(void *user, keel_context *cx, const char *text, size_t size) {
    const bool *terminal = user;
    for (size_t at = 0; at < size;) {
        size_t end = at;
        while (*terminal && end < size && text[end] != '\n' && text[end] != '\t') {
            end++;
        }
        cli_escape(stdout, text + at, end - at);
        size_t as_it_is = *terminal ? end < size : size;
        (void)fwrite(text + end, 1, as_it_is, stdout);
        at = end + as_it_is;
    }
    return ferror(stdout) ? keel_fail(cx, KEEL_ERROR_IO, "print: %s", strerror(errno)) : KEEL_OK;
}

/* Reads one byte past the limit, so that the parser refuses a longer script. Pages that are not
 * read into are never touched. */
static keel_value parse_file(keel_context *cx, const char *path) {
    bool piped = strcmp(path, "-") == 0;
    FILE *file = piped ? stdin : fopen(path, "rb");
    char *text = file != NULL ? malloc(KEEL_MAX_SCRIPT + 1) : NULL;
    size_t size = text != NULL ? fread(text, 1, KEEL_MAX_SCRIPT + 1, file) : 0;
    keel_value script =
        text != NULL && !ferror(file)
            ? keel_script_parse(cx, piped ? "<stdin>" : path, text, size)
            : keel_failed(keel_fail(cx, KEEL_ERROR_IO, "%s: %s", path, strerror(errno)));
    free(text);
    if (file != NULL && !piped) {
        (void)fclose(file);
    }
    return script;
}

/* The message starts with FILE:LINE, where editors look for it. */
static cli_status report(const keel_context *cx) {
    (void)fflush(stdout);
    cli_escape(stderr, keel_error(cx), strlen(keel_error(cx)));
    (void)fputc('\n', stderr);
    return CLI_FAILED;
}

static bool set_budget(keel_context *cx, const char *number) {
    errno = 0;
    size_t bytes = strtoul(number, NULL, 10);
    keel_set_memory_budget(cx, bytes);
    return errno == 0 && bytes > 0 && number[strspn(number, "0123456789")] == '\0';
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    static const struct option options[] = {{"dir", required_argument, NULL, 'd'},
                                            {"memory", required_argument, NULL, 'm'},
                                            {"canonical", no_argument, NULL, 'c'},
                                            {0}};
    const char *folder = ".";
    bool canonical = false;
    for (int option = 0; (option = cli_option(&cli_run, argc, argv, options)) != -1;) {
        if (option == '?') {
            return CLI_USAGE;
        }
        if (option == 'm' && !set_budget(cx, optarg)) {
            return cli_usage(&cli_run, "--memory takes a number of bytes, not '%s'", optarg);
        }
        folder = option == 'd' ? optarg : folder;
        canonical |= option == 'c';
    }
    if (argc - optind != 1) {
        return cli_usage(&cli_run, "run takes one script");
    }
    keel_value script = parse_file(cx, argv[optind]);
    if (keel_check(script) != KEEL_OK) {
        return keel_check(script) == KEEL_ERROR_VALUE ? report(cx) : cli_fail("%s", keel_error(cx));
    }
    if (canonical) {
        keel_value text = keel_script_text(cx, script);
        if (keel_check(text) != KEEL_OK) {
            return cli_fail("%s", keel_error(cx));
        }
        (void)fputs(text.text, stdout);
        return CLI_OK;
    }
    keel_confinement below;
    if (keel_confine(cx, &below, folder) != KEEL_OK) {
        return cli_fail("%s", keel_error(cx));
    }
    bool terminal = isatty(STDOUT_FILENO);
    keel_status status = keel_script_run(cx, script, &(keel_host){print, NULL, &terminal});
    keel_set_io(cx, NULL);
    return status == KEEL_OK ? CLI_OK : report(cx);
}

const cli_command cli_run = {
    .name = "run",
    .arguments = "[--dir DIR] [--memory BYTES] [--canonical] FILE",
    .summary = "Run a script: straight-line Python that uses Paddle's API.",
    .details =
        "FILE may be - for standard input. The run stops at the first error that no\n"
        "`# raises` comment expects, and reports it as FILE:LINE: message.\n"
        "\n"
        "  --dir DIR        The script reads and writes files only below DIR, where its\n"
        "                   paths start. The default is the current directory.\n"
        "  --memory BYTES   More is a MemoryError. The default is the machine's memory.\n"
        "  --canonical      Only check the syntax, and print the script in canonical form.\n",
    .run = run,
};

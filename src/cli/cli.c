#include "cli.h"

#include <stdarg.h>
#include <wchar.h>

/* Characters beyond ASCII that start a terminal command or reorder the text around them. */
static bool is_active(wchar_t c) {
    return (c >= 0x80 && c < 0xa0) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

size_t cli_escape(FILE *stream, const char *text, size_t size) {
    size_t characters = 0;
    for (size_t at = 0; at < size;) {
        mbstate_t state = {0};
        wchar_t c = (unsigned char)text[at];
        size_t length = c < 0x80 ? 1 : mbrtowc(&c, text + at, size - at, &state);
        char escape[16];
        int escaped = 0;
        if (length > 4 || c < 0x20 || c == 0x7f) {
            length = 1;
            escaped = snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)text[at]);
        } else if (is_active(c)) {
            escaped = snprintf(escape, sizeof escape, "\\u%04x", (unsigned)c);
        }
        if (stream != NULL) {
            (void)fwrite(escaped > 0 ? escape : text + at, 1,
                         escaped > 0 ? (size_t)escaped : length, stream);
        }
        characters += escaped > 0 ? (size_t)escaped : 1;
        at += length;
    }
    return characters;
}

KEEL_PRINTF(1, 0) static void report(const char *format, va_list arguments) {
    char message[8192];
    (void)vsnprintf(message, sizeof message, format, arguments);
    (void)fflush(stdout);
    (void)fputs("keel: ", stderr);
    cli_escape(stderr, message, strlen(message));
    (void)fputc('\n', stderr);
}

cli_status cli_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

cli_status cli_usage(const cli_command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "usage: keel %s %s\n", command->name, command->arguments);
    return CLI_USAGE;
}

int cli_option(const cli_command *command, int argc, char **argv, const struct option *options) {
    int first = optind; /* which stays inside a group of letters such as -xy */
    int option = getopt_long(argc, argv, ":", options, NULL);
    if (option == ':') {
        cli_usage(command, "%s needs a value", argv[optind - 1]);
        return '?';
    }
    if (option == '?' && optind > first && strncmp(argv[optind - 1], "--", 2) == 0) {
        cli_usage(command, "unknown option %s", argv[optind - 1]);
    } else if (option == '?') {
        cli_usage(command, "unknown option -%c", optopt);
    }
    return option;
}

/* keel convert */
#include "cli.h"

#include <signal.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const format_names[] = {
    [KEEL_FORMAT_PICKLE] = "pickle",
    [KEEL_FORMAT_STREAM] = "stream",
    [KEEL_FORMAT_SAFETENSORS] = "safetensors",
    [KEEL_FORMAT_NPY] = "npy",
    [KEEL_FORMAT_NPZ] = "npz",
};

static keel_format find_format(const char *name) {
    keel_format format = KEEL_FORMAT_NPZ;
    while (format != KEEL_FORMAT_UNKNOWN && strcasecmp(name, format_names[format]) != 0) {
        format--;
    }
    return format;
}

typedef struct meter {
    bool on_terminal;
    int percent;       /* that is showing, or -1 */
    sigset_t stopping; /* signals that are held back until the draft has been removed */
} meter;

static void hide_meter(meter *m) {
    if (m->percent >= 0) {
        (void)fputs("\r\033[K", stderr);
        (void)fflush(stderr);
    }
    m->percent = -1;
}

static void notice(void *user, const char *message) {
    hide_meter(user);
    (void)cli_fail("%s", message);
}

static bool progress(void *user, uint64_t done, uint64_t total) {
    meter *m = user;
    int percent = (int)(100.0 * (double)done / (double)total);
    if (m->on_terminal && percent != m->percent) {
        (void)fprintf(stderr, "\rconverting: %3d%% of %.1f MiB", percent, (double)total / 0x1p20);
        (void)fflush(stderr);
        m->percent = percent;
    }
    sigset_t pending;
    return sigpending(&pending) != 0 || sigandset(&pending, &pending, &m->stopping) != 0 ||
           sigisemptyset(&pending);
}

static void hold_signals(meter *m) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigemptyset(&m->stopping);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
            !sigismember(&blocked, signals[i])) {
            sigaddset(&m->stopping, signals[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &m->stopping, NULL);
}

/* The option that would get past a refusal. */
static const char *advice(const char *message) {
    if (strstr(message, KEEL_NO_PLACE) != NULL) {
        return "; --lossy converts it anyway";
    }
    bool lacks_float =
        strstr(message, "' is bfloat16,") != NULL || strstr(message, "' is float8") != NULL;
    return lacks_float ? "; --dtype float32 converts floating-point tensors" : "";
}

static cli_status convert(keel_context *cx, const char *from, const char *to,
                          keel_save_options options) {
    struct stat existing;
    if (!options.overwrite && stat(to, &existing) == 0 && S_ISREG(existing.st_mode)) {
        return cli_fail("%s exists; --force replaces it", to);
    }
    keel_value checkpoint = keel_checkpoint_open(cx, from);
    meter m = {isatty(STDERR_FILENO), -1};
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* there may be a notice for every tensor */
    options.notice = notice;
    options.progress = progress;
    options.user = &m;
    hold_signals(&m);
    keel_status status = keel_checkpoint_save(cx, checkpoint, to, &options);
    hide_meter(&m);
    sigprocmask(SIG_UNBLOCK, &m.stopping, NULL);
    return status == KEEL_OK ? CLI_OK : cli_fail("%s%s", keel_error(cx), advice(keel_error(cx)));
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    static const struct option known[] = {
        {"dtype", required_argument, NULL, 'd'},
        {"force", no_argument, NULL, 'f'},
        {"lossy", no_argument, NULL, 'l'},
        {"to", required_argument, NULL, 't'},
        {0},
    };
    keel_save_options options = {0};
    for (int option; (option = cli_option(&cli_convert, argc, argv, known)) != -1;) {
        options.overwrite |= option == 'f';
        options.lossy |= option == 'l';
        options.cast |= option == 'd';
        if (option == 'd' && !(keel_dtype_find(optarg, strlen(optarg), &options.dtype) &&
                               keel_dtype_in(options.dtype, KEEL_FLOATS))) {
            return cli_usage(&cli_convert, "--dtype takes float16, bfloat16, float32 or float64");
        }
        options.format = option == 't' ? find_format(optarg) : options.format;
        if (option == 't' && options.format == KEEL_FORMAT_UNKNOWN) {
            return cli_usage(&cli_convert, "--to takes pickle, stream, safetensors, npy or npz");
        }
        if (option == '?') {
            return CLI_USAGE;
        }
    }
    if (argc - optind != 2) {
        return cli_usage(&cli_convert, "give the checkpoint to read and the file to write");
    }
    const char *to = argv[optind + 1];
    options.format =
        options.format != KEEL_FORMAT_UNKNOWN ? options.format : keel_format_of_path(to);
    if (options.format == KEEL_FORMAT_UNKNOWN) {
        return cli_usage(&cli_convert,
                         "%s does not end in .safetensors, .pdparams, .pdopt, .pdiparams, .npy or "
                         ".npz, so choose its format with --to; PyTorch's is only read",
                         to);
    }
    return convert(cx, argv[optind], to, options);
}

const cli_command cli_convert = {
    .name = "convert",
    .arguments = "[--dtype DTYPE] [--force] [--lossy] [--to FORMAT] IN OUT",
    .summary = "Write a checkpoint in another format, losing nothing silently.",
    .details =
        "OUT's extension chooses the format: .safetensors; .pdparams, .pdopt, .pdstates,\n"
        ".pdtensor or .pkl for Paddle's pickle; .pdiparams for Paddle's stream; .npy; .npz.\n"
        "OUT appears whole or not at all.\n"
        "\n"
        "  --dtype DTYPE cast floating-point tensors to float16, bfloat16, float32 or float64\n"
        "  --force       replace OUT if it exists\n"
        "  --lossy       drop, and list, what OUT's format has no place for\n"
        "  --to FORMAT   pickle, stream, safetensors, npy or npz, whatever OUT is called\n",
    .run = run,
};

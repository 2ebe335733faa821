/* keel inspect */
#include "cli.h"
#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <wchar.h>

enum { WIDEST_COLUMN = 80 };

/* The least, the most and the mean are of the finite elements; of complex ones, their moduli. */
typedef struct statistics {
    long double least, most, sum;
    int64_t finite, nans, infinities;
} statistics;

typedef struct inspection {
    keel_context *cx;
    keel_value checkpoint;
    keel_checkpoint_info info;
    statistics *statistics; /* by tensor, or NULL if they are not wanted */
} inspection;

static void add_element(statistics *s, long double real, long double imaginary) {
    long double x = imaginary != 0 ? hypotl(real, imaginary) : real;
    if (isnan(real) || isnan(imaginary)) {
        s->nans++;
    } else if (isinf(x)) {
        s->infinities++;
    } else {
        s->least = s->finite == 0 || x < s->least ? x : s->least;
        s->most = s->finite == 0 || x > s->most ? x : s->most;
        s->sum += x;
        s->finite++;
    }
}

static keel_status measure(keel_context *cx, keel_value checkpoint, size_t index,
                           statistics *result) {
    keel_scope scope = keel_scope_open(cx);
    keel_layout layout;
    cli_batch batch;
    statistics s = {0};
    keel_status status = cli_read_tensor(cx, checkpoint, index, &layout);
    for (int64_t first = 0; status == KEEL_OK && first < layout.count; first += batch.count) {
        status = cli_read_batch(cx, &layout, first, &batch);
        bool is_complex = cli_is_complex(layout.dtype);
        for (int64_t i = 0; status == KEEL_OK && i < batch.count; i++) {
            add_element(&s, is_complex ? fabsl(batch.real[i]) : batch.real[i],
                        is_complex ? batch.imaginary[i] : 0);
        }
    }
    *result = s;
    keel_scope_close(cx, scope);
    return status;
}

static keel_entry entry_at(const inspection *in, size_t index) {
    keel_entry entry = {0};
    return keel_checkpoint_entry(in->cx, in->checkpoint, index, &entry) == KEEL_OK
               ? entry
               : (keel_entry){0};
}

/* In ASCII, so that it is as safe on a terminal as in a pipe. */
static void print_json_string(const char *text, size_t size) {
    putchar('"');
    for (size_t at = 0, length = 1; at < size; at += length) {
        wchar_t c = (unsigned char)text[at];
        length = c < 0x80 ? 1 : mbrtowc(&c, text + at, size - at, &(mbstate_t){0});
        if (length > 4) {
            length = 1;
            c = 0xfffd;
        }
        if (c >= 0x10000) {
            printf("\\u%04x\\u%04x", 0xd7c0 + (c >> 10), 0xdc00 + (c & 0x3ff));
        } else if (c < ' ' || c > '~') {
            printf("\\u%04x", c);
        } else {
            printf(c == '"' || c == '\\' ? "\\%c" : "%c", c);
        }
    }
    putchar('"');
}

static void print_lod(const keel_entry *entry, size_t most) {
    putchar('[');
    for (size_t level = 0; level < entry->lod_depth; level++) {
        printf(level > 0 ? ", [" : "[");
        for (size_t i = 0; i < entry->lod[level].count && i < most; i++) {
            printf(i > 0 ? ", %" PRId64 : "%" PRId64, entry->lod[level].offsets[i]);
        }
        printf(entry->lod[level].count > most ? ", ...]" : "]");
    }
    putchar(']');
}

static void print_json_statistics(const statistics *s) {
    if (s->finite > 0) {
        printf(", \"min\": %.20Lg, \"max\": %.20Lg, \"mean\": %.17Lg", s->least, s->most,
               s->sum / s->finite);
    } else {
        printf(", \"min\": null, \"max\": null, \"mean\": null");
    }
    printf(", \"nan\": %" PRId64 ", \"inf\": %" PRId64, s->nans, s->infinities);
}

static void print_json(const inspection *in) {
    printf("{\"format\": \"%s\", \"tensors\": [", in->info.format);
    for (size_t i = 0; i < in->info.tensors; i++) {
        keel_entry entry = entry_at(in, i);
        char shape[CLI_SHAPE_SIZE];
        printf(i > 0 ? ",\n  {\"name\": " : "\n  {\"name\": ");
        print_json_string(entry.name, entry.name_size);
        printf(", \"dtype\": \"%s\", \"shape\": %s, \"lod\": ", keel_dtype_name(entry.dtype),
               cli_shape(shape, entry.shape, entry.rank));
        print_lod(&entry, SIZE_MAX);
        if (in->statistics != NULL) {
            print_json_statistics(&in->statistics[i]);
        }
        putchar('}');
    }
    printf(in->info.tensors > 0 ? "\n]}\n" : "]}\n");
}

static const char *size_text(char text[32], uint64_t bytes) {
    static const char units[] = "KMGTPE";
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++) {
        amount /= 1024;
    }
    (void)(unit == 0 ? snprintf(text, 32, "%" PRIu64 " B", bytes)
                     : snprintf(text, 32, "%.1f %ciB", amount, units[unit - 1]));
    return text;
}

static int widened(int width, size_t needed) {
    return needed > (size_t)width && needed <= WIDEST_COLUMN ? (int)needed : width;
}

static void print_name(const char *name, size_t size, int width) {
    size_t written = cli_escape(stdout, name, size);
    printf("%*s", written < (size_t)width ? width - (int)written : 0, "");
}

static void print_statistics(const statistics *s) {
    if (s->finite > 0) {
        printf("  %12.6Lg  %12.6Lg  %12.6Lg", s->least, s->most, s->sum / s->finite);
    } else {
        printf("  %12s  %12s  %12s", "-", "-", "-");
    }
    printf("  %6" PRId64 "  %6" PRId64, s->nans, s->infinities);
}

static void print_table(const inspection *in) {
    char shape[CLI_SHAPE_SIZE];
    char size[32];
    int widths[] = {sizeof "name" - 1, sizeof "dtype" - 1, sizeof "shape" - 1};
    for (size_t i = 0; i < in->info.tensors; i++) {
        keel_entry entry = entry_at(in, i);
        widths[0] = widened(widths[0], cli_escape(NULL, entry.name, entry.name_size));
        widths[1] = widened(widths[1], strlen(keel_dtype_name(entry.dtype)));
        widths[2] = widened(widths[2], strlen(cli_shape(shape, entry.shape, entry.rank)));
    }
    printf("%-*s  %-*s  %-*s  %10s", widths[0], "name", widths[1], "dtype", widths[2], "shape",
           "size");
    if (in->statistics != NULL) {
        printf("  %12s  %12s  %12s  %6s  %6s", "min", "max", "mean", "nan", "inf");
    }
    uint64_t elements = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < in->info.tensors; i++) {
        keel_entry entry = entry_at(in, i);
        uint64_t own_bytes = (uint64_t)entry.count * keel_dtype_size(entry.dtype);
        putchar('\n');
        print_name(entry.name, entry.name_size, widths[0]);
        printf("  %-*s  %-*s  %10s", widths[1], keel_dtype_name(entry.dtype), widths[2],
               cli_shape(shape, entry.shape, entry.rank), size_text(size, own_bytes));
        if (in->statistics != NULL) {
            print_statistics(&in->statistics[i]);
        }
        if (entry.lod_depth > 0) {
            printf("  lod ");
            print_lod(&entry, 8);
        }
        elements += (uint64_t)entry.count;
        bytes += own_bytes;
    }
    printf("\n\n%s: %zu tensor%s, %" PRIu64 " element%s, %s\n", in->info.format, in->info.tensors,
           in->info.tensors == 1 ? "" : "s", elements, elements == 1 ? "" : "s",
           size_text(size, bytes));
}

/* `values` is a dict. Strings, lists and the like are shown as Python would, cut short. */
static void print_values(keel_context *cx, keel_value values) {
    enum { MOST_SHOWN = 20, LONGEST_SHOWN = 100 };
    for (size_t i = 0; i < values.count && i / 2 < MOST_SHOWN; i += 2) {
        keel_value text = keel_repr(cx, values.items[i + 1]);
        printf("%s", i == 0 ? "\n" : "");
        cli_escape(stdout, values.items[i].text, values.items[i].count);
        printf("%s", values.items[i].count > 0 ? " = " : "");
        cli_escape(stdout, text.text, text.count < LONGEST_SHOWN ? text.count : LONGEST_SHOWN);
        printf(text.count > LONGEST_SHOWN || keel_check(text) != KEEL_OK ? "...\n" : "\n");
    }
    if (values.count / 2 > MOST_SHOWN) {
        printf("and %zu more values\n", values.count / 2 - MOST_SHOWN);
    }
}

/* All that can fail is done before anything is printed. */
static keel_status inspect(keel_context *cx, const char *path, bool json, bool measured) {
    inspection in = {cx, keel_checkpoint_open(cx, path)};
    keel_status status = keel_checkpoint_describe(cx, in.checkpoint, &in.info);
    if (status == KEEL_OK && measured) {
        in.statistics = calloc(in.info.tensors + 1, sizeof *in.statistics);
        status =
            in.statistics != NULL ? KEEL_OK : keel_fail(cx, KEEL_ERROR_MEMORY, "out of memory");
    }
    for (size_t i = 0; status == KEEL_OK && measured && i < in.info.tensors; i++) {
        status = measure(cx, in.checkpoint, i, &in.statistics[i]);
    }
    keel_value values =
        json || status != KEEL_OK ? keel_none() : keel_checkpoint_values(cx, in.checkpoint);
    status = status == KEEL_OK ? keel_check(values) : status;
    if (status == KEEL_OK && json) {
        print_json(&in);
    } else if (status == KEEL_OK) {
        print_table(&in);
        print_values(cx, values);
    }
    free(in.statistics);
    return status;
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"stats", no_argument, NULL, 's'}, {0}};
    bool json = false;
    bool measured = false;
    for (int option; (option = cli_option(&cli_inspect, argc, argv, options)) != -1;) {
        if (option == '?') {
            return CLI_USAGE;
        }
        *(option == 'j' ? &json : &measured) = true;
    }
    if (argc - optind != 1) {
        return cli_usage(&cli_inspect, "give one file or folder");
    }
    return inspect(cx, argv[optind], json, measured) == KEEL_OK ? CLI_OK
                                                                : cli_fail("%s", keel_error(cx));
}

const cli_command cli_inspect = {
    .name = "inspect",
    .arguments = "[--json] [--stats] PATH",
    .summary = "List the tensors of a checkpoint, running none of it.",
    .details =
        "PATH is a file, an index of shards or a model's folder. Elements are read only for\n"
        "--stats.\n"
        "\n"
        "  --json        print the format and each tensor's name, dtype, shape and lod\n"
        "  --stats       add the minimum, maximum and mean of the finite elements, and count\n"
        "                NaNs and infinities\n",
    .run = run,
};

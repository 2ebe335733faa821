/* keel diff */
#include "cli.h"
#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* A tensor or another value, by name. */
typedef struct item {
    const char *name;
    size_t name_size;
    size_t index;            /* among the checkpoint's tensors, or among its values */
    const keel_value *value; /* NULL for a tensor */
} item;

typedef struct side {
    const char *path;
    keel_value checkpoint;
    keel_checkpoint_info info;
    item *items; /* sorted */
    size_t count;
} side;

typedef struct comparison {
    keel_context *cx;
    double absolute, relative;
    bool any_dtype, tensors_only;
    side sides[2];
    size_t differences;
} comparison;

static int compare_names(const item *a, const item *b) {
    int order = memcmp(a->name, b->name, a->name_size < b->name_size ? a->name_size : b->name_size);
    return order != 0 ? order : (a->name_size > b->name_size) - (a->name_size < b->name_size);
}

/* Items that flatten to one name are paired in the order in which they were saved. */
static int compare_items(const void *first, const void *second) {
    const item *a = first;
    const item *b = second;
    int order = compare_names(a, b);
    order = order != 0 ? order : (a->value != NULL) - (b->value != NULL);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

static keel_status open_side(const comparison *c, side *s) {
    s->checkpoint = keel_checkpoint_open(c->cx, s->path);
    keel_status status = keel_checkpoint_describe(c->cx, s->checkpoint, &s->info);
    keel_value values = status != KEEL_OK ? keel_failed(status)
                        : c->tensors_only ? keel_none()
                                          : keel_checkpoint_values(c->cx, s->checkpoint);
    if (keel_check(values) != KEEL_OK) {
        return keel_check(values);
    }
    s->items = keel_scratch(c->cx, s->info.tensors + values.count / 2, sizeof *s->items);
    if (s->items == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    for (size_t i = 0; status == KEEL_OK && i < s->info.tensors; i++) {
        keel_entry entry = {0};
        status = keel_checkpoint_entry(c->cx, s->checkpoint, i, &entry);
        s->items[s->count++] = (item){entry.name, entry.name_size, i};
    }
    for (size_t i = 0; i < values.count; i += 2) {
        const keel_value *pair = &values.items[i];
        s->items[s->count++] = (item){pair->text, pair->count, i, pair + 1};
    }
    qsort(s->items, s->count, sizeof *s->items, compare_items);
    return status;
}

KEEL_PRINTF(3, 4) static void report(comparison *c, const item *about, const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cli_escape(stdout, about->name, about->name_size);
    printf(": ");
    cli_escape(stdout, text, strlen(text));
    putchar('\n');
    c->differences++;
}

/* How far apart two numbers are: 0 if both are NaN or the same infinity, infinite if one is. */
static long double distance(long double a, long double b) {
    if (a == b || (isnan(a) && isnan(b))) {
        return 0;
    }
    return isfinite(a) && isfinite(b) ? fabsl(a - b) : INFINITY;
}

static bool is_close(const comparison *c, long double apart, long double magnitude) {
    return apart == 0 || (isfinite(apart) && apart <= c->absolute + c->relative * magnitude);
}

static bool values_match(const comparison *c, keel_value a, keel_value b) {
    if (a.kind != b.kind || a.count != b.count) {
        return false;
    }
    if (a.kind == KEEL_KIND_FLOAT) {
        return is_close(c, distance(a.real, b.real), fabs(b.real));
    }
    if (a.kind == KEEL_KIND_STRING || a.kind == KEEL_KIND_BYTES) {
        return memcmp(a.text, b.text, a.count) == 0;
    }
    bool same = a.kind >= KEEL_KIND_LIST || a.integer == b.integer;
    for (size_t i = 0; same && i < a.count; i++) {
        same = values_match(c, a.items[i], b.items[i]);
    }
    return same;
}

/* Shows the first item that differs, from a little before the first character that does. */
static keel_status compare_values(comparison *c, const item *first, const item *second) {
    enum { CONTEXT = 30 };
    keel_value a = *first->value;
    keel_value b = *second->value;
    if (values_match(c, a, b)) {
        return KEEL_OK;
    }
    char place[24 * KEEL_MAX_DEPTH] = "";
    while (a.kind >= KEEL_KIND_LIST && a.kind == b.kind && a.count == b.count) {
        size_t i = 0;
        while (values_match(c, a.items[i], b.items[i])) {
            i++;
        }
        (void)snprintf(place + strlen(place), sizeof place - strlen(place), "[%zu]", i);
        a = a.items[i];
        b = b.items[i];
    }
    keel_value texts = keel_retain(c->cx, KEEL_LIST(keel_repr(c->cx, a), keel_repr(c->cx, b)));
    if (keel_check(texts) != KEEL_OK) {
        return keel_check(texts);
    }
    size_t same = 0;
    while (same < texts.items[0].count && texts.items[0].text[same] == texts.items[1].text[same]) {
        same++;
    }
    size_t skipped = same > CONTEXT ? same - CONTEXT : 0;
    const char *dots = skipped > 0 ? "..." : "";
    report(c, first, "%s%.100s against %s%.100s%s%s", dots, texts.items[0].text + skipped, dots,
           texts.items[1].text + skipped, place[0] != 0 ? " at " : "", place);
    return KEEL_OK;
}

typedef struct tally {
    int64_t count;
    int64_t worst_at;
    long double worst;
} tally;

static keel_status compare_batch(const comparison *c, const keel_layout layouts[2], int64_t first,
                                 tally *t) {
    cli_batch a, b;
    keel_status status = cli_read_batch(c->cx, &layouts[0], first, &a);
    status = status == KEEL_OK ? cli_read_batch(c->cx, &layouts[1], first, &b) : status;
    bool parts[] = {cli_is_complex(layouts[0].dtype), cli_is_complex(layouts[1].dtype)};
    for (int64_t i = 0; status == KEEL_OK && i < a.count; i++) {
        long double apart = distance(a.real[i], b.real[i]);
        long double magnitude = fabsl(b.real[i]);
        if (parts[0] || parts[1]) {
            long double imaginary = parts[1] ? b.imaginary[i] : 0;
            apart = hypotl(apart, distance(parts[0] ? a.imaginary[i] : 0, imaginary));
            magnitude = hypotl(magnitude, imaginary);
        }
        if (!is_close(c, apart, magnitude)) {
            *t = apart > t->worst ? (tally){t->count, first + i, apart} : *t;
            t->count++;
        }
    }
    return status;
}

static keel_status compare_elements(comparison *c, const item *a, const item *b) {
    keel_layout layouts[2];
    keel_status status = cli_read_tensor(c->cx, c->sides[0].checkpoint, a->index, &layouts[0]);
    status = status == KEEL_OK
                 ? cli_read_tensor(c->cx, c->sides[1].checkpoint, b->index, &layouts[1])
                 : status;
    if (status != KEEL_OK || layouts[0].count == 0 ||
        (layouts[0].dtype == layouts[1].dtype &&
         memcmp(layouts[0].data, layouts[1].data,
                (size_t)layouts[0].count * keel_dtype_size(layouts[0].dtype)) == 0)) {
        return status;
    }
    tally t = {0};
    for (int64_t first = 0; status == KEEL_OK && first < layouts[0].count; first += CLI_BATCH) {
        status = compare_batch(c, layouts, first, &t);
    }
    if (status == KEEL_OK && t.count > 0) {
        int64_t position[KEEL_MAX_RANK];
        char text[CLI_SHAPE_SIZE];
        for (int axis = layouts[0].rank; axis-- > 0; t.worst_at /= layouts[0].shape[axis]) {
            position[axis] = t.worst_at % layouts[0].shape[axis];
        }
        report(c, a, "%" PRId64 " of %" PRId64 " elements differ, by up to %.6Lg at %s", t.count,
               layouts[0].count, t.worst, cli_shape(text, position, layouts[0].rank));
    }
    return status;
}

static bool lods_match(const keel_entry *a, const keel_entry *b) {
    bool same = a->lod_depth == b->lod_depth;
    for (size_t i = 0; same && i < a->lod_depth; i++) {
        same = a->lod[i].count == b->lod[i].count &&
               memcmp(a->lod[i].offsets, b->lod[i].offsets, a->lod[i].count * sizeof(int64_t)) == 0;
    }
    return same;
}

static keel_status compare_tensors(comparison *c, const item *a, const item *b) {
    keel_entry x, y;
    keel_status status = keel_checkpoint_entry(c->cx, c->sides[0].checkpoint, a->index, &x);
    status = status == KEEL_OK ? keel_checkpoint_entry(c->cx, c->sides[1].checkpoint, b->index, &y)
                               : status;
    if (status != KEEL_OK) {
        return status;
    }
    char shapes[2][CLI_SHAPE_SIZE];
    if (x.dtype != y.dtype && !c->any_dtype) {
        report(c, a, "dtype %s against %s", keel_dtype_name(x.dtype), keel_dtype_name(y.dtype));
    }
    if (!lods_match(&x, &y)) {
        report(c, a, "the LoD differs");
    }
    if (strcmp(cli_shape(shapes[0], x.shape, x.rank), cli_shape(shapes[1], y.shape, y.rank)) != 0) {
        report(c, a, "shape %s against %s", shapes[0], shapes[1]);
        return KEEL_OK;
    }
    return compare_elements(c, a, b);
}

static keel_status compare_pair(comparison *c, const item *a, const item *b) {
    if ((a->value == NULL) != (b->value == NULL)) {
        report(c, a, "a tensor only in %s", c->sides[a->value != NULL].path);
        return KEEL_OK;
    }
    keel_scope scope = keel_scope_open(c->cx);
    keel_status status = a->value == NULL ? compare_tensors(c, a, b) : compare_values(c, a, b);
    keel_scope_close(c->cx, scope);
    return status;
}

static keel_status compare(comparison *c) {
    side *a = &c->sides[0];
    side *b = &c->sides[1];
    keel_status status = open_side(c, a);
    status = status == KEEL_OK ? open_side(c, b) : status;
    /* A lone tensor's name is its file's, or one that the framework made up. */
    bool by_position =
        status == KEEL_OK && a->count == b->count &&
        (a->count == 1 ? a->info.lone || b->info.lone : a->info.lone && b->info.lone);
    for (size_t i = 0, j = 0; status == KEEL_OK && (i < a->count || j < b->count);) {
        int order = by_position     ? 0
                    : i == a->count ? 1
                    : j == b->count ? -1
                                    : compare_names(&a->items[i], &b->items[j]);
        if (order == 0) {
            status = compare_pair(c, &a->items[i++], &b->items[j++]);
        } else {
            report(c, order < 0 ? &a->items[i++] : &b->items[j++], "only in %s",
                   order < 0 ? a->path : b->path);
        }
    }
    return status;
}

static bool parse_tolerance(const char *text, double *tolerance) {
    char *end = NULL;
    *tolerance = strtod(text, &end);
    return end != text && *end == 0 && *tolerance >= 0 && isfinite(*tolerance);
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    static const struct option options[] = {
        {"atol", required_argument, NULL, 'a'},
        {"rtol", required_argument, NULL, 'r'},
        {"ignore-dtype", no_argument, NULL, 'd'},
        {"tensors-only", no_argument, NULL, 't'},
        {0},
    };
    comparison c = {cx};
    for (int option; (option = cli_option(&cli_diff, argc, argv, options)) != -1;) {
        c.any_dtype |= option == 'd';
        c.tensors_only |= option == 't';
        if ((option == 'a' || option == 'r') &&
            !parse_tolerance(optarg, option == 'a' ? &c.absolute : &c.relative)) {
            return cli_usage(&cli_diff, "a tolerance is a number from 0 up, not '%s'", optarg);
        }
        if (option == '?') {
            return CLI_USAGE;
        }
    }
    if (argc - optind != 2) {
        return cli_usage(&cli_diff, "give two checkpoints");
    }
    c.sides[0].path = argv[optind];
    c.sides[1].path = argv[optind + 1];
    if (compare(&c) != KEEL_OK) {
        return cli_fail("%s", keel_error(cx));
    }
    if (c.differences > 0) {
        printf("%zu difference%s\n", c.differences, c.differences == 1 ? "" : "s");
    }
    return c.differences > 0 ? CLI_FAILED : CLI_OK;
}

const cli_command cli_diff = {
    .name = "diff",
    .arguments = "[--atol X] [--rtol X] [--ignore-dtype] [--tensors-only] A B",
    .summary = "Compare two checkpoints, of any formats, by name.",
    .details =
        "Prints a line for each difference, and nothing if there is none. Numbers a and b match\n"
        "if |a - b| <= atol + rtol * |b|, or if both are NaN.\n"
        "\n"
        "  --atol X        the absolute tolerance; 0 by default\n"
        "  --rtol X        the relative tolerance; 0 by default\n"
        "  --ignore-dtype  compare the numbers even if their dtypes differ\n"
        "  --tensors-only  leave out epochs, learning rates and other values\n",
    .run = run,
};

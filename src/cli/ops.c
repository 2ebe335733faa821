/* keel ops */
#include "cli.h"

#include <stdlib.h>

typedef struct spelling {
    uint32_t place;
    const char *owner; /* NULL for the place's module */
    const char *suffix;
} spelling;

static const spelling spellings[] = {
    {KEEL_AT_TOP, NULL, ""},
    {KEEL_AT_FUNCTIONAL, NULL, ""},
    {KEEL_AT_TENSOR, NULL, ""},
    {KEEL_AT_OPS, NULL, ""},
    {KEEL_AT_DLPACK, NULL, ""},
    {KEEL_AS_METHOD, "Tensor", "()"},
    {KEEL_AS_PROPERTY, "Tensor", ""},
    {KEEL_AS_SETTER, "Tensor", " = ..."},
    {KEEL_AS_ARRAY_METHOD, "TensorArray", "()"},
};

enum { SPELLING_COUNT = sizeof spellings / sizeof spellings[0] };

static const char *owner_of(const spelling *s) {
    return s->owner != NULL ? s->owner : keel_place_module(s->place);
}

/* Whether `name` is the op's, bare or after one of its owners. */
static bool is_named(const keel_op *op, const char *name) {
    bool found = strcmp(name, op->name) == 0;
    for (const spelling *s = spellings; s < spellings + SPELLING_COUNT && !found; s++) {
        size_t length = strlen(owner_of(s));
        found = (op->places & s->place) != 0 && strncmp(name, owner_of(s), length) == 0 &&
                name[length] == '.' && strcmp(name + length + 1, op->name) == 0;
    }
    return found;
}

static void print_spellings(const keel_op *op) {
    const char *before = "    Called as: ";
    for (const spelling *s = spellings; s < spellings + SPELLING_COUNT; s++) {
        if ((op->places & s->place) != 0) {
            printf("%s%s.%s%s", before, owner_of(s), op->name, s->suffix);
            before = ", ";
        }
    }
    for (const keel_operator *o = keel_operators; o->symbol != NULL; o++) {
        if (o->op == op) {
            printf(o->operands == 1 ? "%s%s x" : "%sx %s y", before, o->symbol);
            before = ", ";
        }
    }
    putchar('\n');
}

static void print_dtypes(const char *label, uint32_t dtypes) {
    if (dtypes == 0 || dtypes == KEEL_ALL_DTYPES) {
        return;
    }
    printf("    %s:", label);
    for (keel_dtype dtype = 0; dtype < KEEL_DTYPE_COUNT; dtype++) {
        if (keel_dtype_in(dtype, dtypes)) {
            printf(" %s", keel_dtype_name(dtype));
        }
    }
    putchar('\n');
}

static void print_details(const keel_op *op) {
    print_dtypes("Dtypes", op->dtypes);
    for (const keel_param *param = op->params; param->name != NULL; param++) {
        print_dtypes(param->name, param->dtypes);
        if (param->type == KEEL_PARAM_CHOICE) {
            printf("    %s: %s\n", param->name, param->choices);
        } else if (param->type == KEEL_PARAM_FIXED) {
            printf("    %s: only the default\n", param->name);
        }
    }
}

/* Ops of one name differ in their places. */
static int by_name(const void *left, const void *right) {
    const keel_op *a = *(const keel_op *const *)left;
    const keel_op *b = *(const keel_op *const *)right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : (a->places > b->places) - (a->places < b->places);
}

static cli_status run(keel_context *cx, int argc, char **argv) {
    if (cli_option(&cli_ops, argc, argv, (const struct option[]){{0}}) != -1) {
        return CLI_USAGE;
    }
    if (argc - optind > 1) {
        return cli_usage(&cli_ops, "ops takes at most one name");
    }
    const char *name = argv[optind];
    size_t count = 0;
    const keel_op **ops = (const keel_op **)keel_scratch(cx, keel_op_count(cx), sizeof(void *));
    for (size_t i = 0; ops != NULL && i < keel_op_count(cx); i++) {
        if (name == NULL || is_named(keel_op_at(cx, i), name)) {
            ops[count++] = keel_op_at(cx, i);
        }
    }
    if (count == 0) {
        return ops == NULL ? cli_fail("%s", keel_error(cx))
                           : cli_fail("there is no op named '%s'; `keel ops` lists them", name);
    }
    qsort((void *)ops, count, sizeof(void *), by_name);
    for (size_t i = 0; i < count; i++) {
        keel_value signature = keel_op_signature(cx, ops[i]);
        if (keel_check(signature) != KEEL_OK) {
            return cli_fail("%s", keel_error(cx));
        }
        printf("%s%s\n    %s\n", i > 0 ? "\n" : "", signature.text, ops[i]->doc);
        print_spellings(ops[i]);
        print_details(ops[i]);
    }
    return CLI_OK;
}

const cli_command cli_ops = {
    .name = "ops",
    .arguments = "[NAME]",
    .summary = "Describe the ops: signature, purpose, spellings and dtypes.",
    .details = "NAME is an op's name, bare (softmax) or in full (paddle.nn.functional.softmax).\n"
               "Without it, every op is listed.\n",
    .run = run,
};

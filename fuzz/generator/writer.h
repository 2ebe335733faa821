/* What the files of the generator share. */
#ifndef KEEL_FUZZ_WRITER_H
#define KEEL_FUZZ_WRITER_H

#include "generator/generator.h"
#include "sandbox.h"

#include "core/base.h"

#define SCRIPT_HEADER "import numpy as np\nimport paddle\n"
#define MAX_VARIABLES 64

/* Starts as zero. Once anything has been put, `data` ends with a NUL and is for free(). */
typedef struct text {
    char *data;
    size_t size;
    size_t capacity;
} text;

void put(text *to, const char *format, ...) KEEL_PRINTF(2, 3);
void put_bytes(text *to, const char *data, size_t size);

typedef struct shape {
    int rank;
    int64_t extents[KEEL_MAX_RANK];
} shape;

/* A name, or an item of a named list such as "t3[1]". */
typedef struct variable {
    char name[24];
    keel_kind kind;
    keel_dtype dtype;
    shape shape; /* of an array: its length */
    bool needs_gradient;
    bool is_leaf;
    bool has_lod;
    bool is_edges; /* it was just made of extreme values */
} variable;

typedef struct writer {
    uint64_t random;
    mood mood;
    bool paddle_only;
    sandbox *box; /* whose op table is used */

    variable variables[MAX_VARIABLES];
    size_t variable_count;
    unsigned next_name; /* no variable is called t<next_name> or higher */

    /* Of the call that is being written. */
    text *out; /* whole statements; those that make its operands go here before it does */
    const keel_op *op;
    const char *path;
    variable first;      /* its first tensor, to which the other arguments are fitted */
    int64_t extents[2];  /* most new extents are one of these, so that shapes often agree */
    int64_t list_length; /* of its first list of integers; negative until there is one */
} writer;

/* writer.c */

uint64_t below(writer *w, uint64_t bound);
int64_t between(writer *w, int64_t lowest, int64_t highest);
bool chance(writer *w, int percent);
#define ONE_OF(w, array) ((array)[below(w, COUNT_OF(array))])

void writer_start(writer *w, uint64_t seed, sandbox *box);

/* Reads the variables that the sandbox holds now. */
void writer_observe(writer *w);

/* Gives `made` a new name, and remembers it if there is room. */
void declare(writer *w, variable *made);

/* A variable of that kind, and if it is a tensor with one of `dtypes`; or NULL. */
const variable *any_variable(writer *w, keel_kind kind, uint32_t dtypes);

/* literals.c */

keel_dtype choose_dtype(writer *w, uint32_t allowed);
void put_extreme_integer(writer *w, text *to);
void put_number(writer *w, text *to, keel_dtype like);

/* How many extreme values a dtype has. The likeliest to matter come first. */
int64_t edge_count(keel_dtype dtype);
int64_t likely_edge_count(keel_dtype dtype);

/* The first few of them as a row, or one to each row of a matrix. */
void put_edges(text *to, keel_dtype dtype, const shape *of);

/* Nested lists of numbers. If `bound` is positive they are indices below it. */
void put_elements(writer *w, text *to, const shape *of, keel_dtype dtype, int64_t bound);

/* A LoD for that many rows, as offsets or as lengths. */
void put_levels(writer *w, text *to, int64_t rows, bool offsets);

/* tensors.c */

shape choose_shape(writer *w);

/* Whether the op is a function of two elements, which new tensors may give every extreme pair. */
bool combines_pairs(const keel_op *op);

/* An extent of the first tensor, or a likely one if there is none. */
int64_t choose_extent(writer *w);

/* Writes the statements that make a tensor, and declares it. */
variable new_tensor(writer *w, const shape *of, keel_dtype dtype, int64_t bound);

void put_tensor(writer *w, text *to, const keel_param *param);

/* The name of a tensor with the first one's shape and dtype. */
void put_like_first(writer *w, text *to);
void put_tensors(writer *w, text *to, const keel_param *param);

/* arguments.c */

void put_argument(writer *w, text *to, const keel_param *param);

/* calls.c */

bool can_write(const writer *w, const keel_op *op);
const keel_op *choose_op(writer *w);

/* A set of the op's optional parameters, one bit for each position. */
uint32_t choose_options(writer *w, const keel_op *op);

/* Forgets the last call, so that arguments for `op` can be written. */
void start_call(writer *w, text *out, const keel_op *op);

/* Writes a statement that calls `op`, after any that make its operands. Each takes one line. */
void write_call(writer *w, text *out, const keel_op *op, uint32_t options);

/* edits.c */

/* A statement's text, with its line end. */
typedef struct line {
    const char *data;
    size_t size;
    const keel_op *op; /* the last that it called, if it is to be edited; or NULL */
} line;

/* Adds a line end if the statement has none. */
void put_line(text *to, const line *statement);

/* Writes what stands in place of a statement: often new ones, and then itself. */
void edit_statement(writer *w, text *to, const line *statement);

#endif

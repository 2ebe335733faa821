/* Scripts: a straight-line subset of Python that uses Paddle's API (docs/scripts.md), and values
 * as text.
 *
 * A script and a run are values of KEEL_KIND_OBJECT, and text is a value of KEEL_KIND_STRING.
 * Each is released with keel_release. */
#ifndef KEEL_SCRIPT_H
#define KEEL_SCRIPT_H

#include <keel/op.h>

#define KEEL_MAX_SCRIPT ((size_t)64 << 20) /* bytes of source */

/* Python's repr of a value; of a tensor, Paddle's. */
KEEL_API KEEL_MUST_USE keel_value keel_repr(keel_context *cx, keel_value value);

/* As Python would declare the op, without `name=None`: "softmax(x, axis=-1, dtype=None)". */
KEEL_API KEEL_MUST_USE keel_value keel_op_signature(keel_context *cx, const keel_op *op);

/* The module that one KEEL_AT_ place stands for, such as "paddle.nn.functional"; or NULL. */
KEEL_API const char *keel_place_module(uint32_t place);

/* Parses UTF-8 text, which is copied. A refusal is a ValueError that reads "NAME:LINE: message". */
KEEL_API KEEL_MUST_USE keel_value keel_script_parse(keel_context *cx, const char *name,
                                                    const char *text, size_t size);

/* The canonical text: ASCII, one statement a line, no comments but directives. It parses to a
 * script with the same statements and the same canonical text. */
KEEL_API KEEL_MUST_USE keel_value keel_script_text(keel_context *cx, keel_value script);

typedef enum keel_fault {
    KEEL_FAULT_NONE,
    KEEL_FAULT_ALLOCATION, /* # fail allocation N [onward] */
    KEEL_FAULT_IO,         /* # fail io N [onward] */
    KEEL_FAULT_HANDLE,     /* # fail handle N [onward] */
} keel_fault;

typedef enum keel_misuse {
    KEEL_MISUSE_NONE,
    KEEL_MISUSE_STALE,          /* # stale handle */
    KEEL_MISUSE_DOUBLE_RELEASE, /* # double release */
} keel_misuse;

/* A statement's place, and the directives in its comments, which `;` separates. Faults and misuse
 * are for a harness to carry out: a run does nothing about them. */
typedef struct keel_statement {
    size_t line;        /* where it starts, from 1 */
    const char *raises; /* "ValueError" for `# raises ValueError`, or NULL */
    keel_fault fault;
    uint32_t fault_at; /* N: 1 is the statement's first allocation, I/O call or handle */
    bool fault_onward; /* every later one fails too */
    keel_misuse misuse;
} keel_statement;

/* Lives as long as the script. NULL past the end, or if `script` is not a script. */
KEEL_API const keel_statement *keel_script_statement(keel_context *cx, keel_value script,
                                                     size_t index);

/* How a run reaches its host. Either function may be NULL. */
typedef struct keel_host {
    /* Receives all the text of one print(). A failure fails the statement. */
    keel_status (*print)(void *user, keel_context *cx, const char *text, size_t size);

    /* Stands in for keel_call, for every op that the script reaches: through a function, a method,
     * a property, an operator, an index, len() or a test of truth. It runs inside the statement's
     * scope, so it must keel_keep any handle that is to outlive the statement. */
    keel_value (*call)(void *user, keel_context *cx, const keel_op *op, const keel_value *args,
                       size_t count, const char *const *names);
    void *user;
} keel_host;

/* Runs a script to its end, or to the first statement that does not do as its `raises` says. The
 * message then reads "NAME:LINE: Exception: message". `host` may be NULL. */
KEEL_API KEEL_MUST_USE keel_status keel_script_run(keel_context *cx, keel_value script,
                                                   const keel_host *host);

/* A run is a script's variables. At first only `paddle`, `np` and `F` (paddle.nn.functional) are
 * bound. It retains the script and copies `host`, which may be NULL. */
KEEL_API KEEL_MUST_USE keel_value keel_run_start(keel_context *cx, keel_value script,
                                                 const keel_host *host);

/* Executes one statement, whatever became of the others, and returns its own status: `raises` is
 * not consulted. Its temporaries are released. Unless `exception` is NULL, it is set to NULL or to
 * what Python would raise: a keel_status_name, or AssertionError, AttributeError, KeyError,
 * NameError, OverflowError or ZeroDivisionError. */
KEEL_API KEEL_MUST_USE keel_status keel_run_step(keel_context *cx, keel_value run, size_t index,
                                                 const char **exception);

/* Whether a step's `exception` is what the statement calls for. `# raises Exception` takes any. */
KEEL_API bool keel_statement_expects(const keel_statement *statement, const char *exception);

/* Visits each variable that holds data, in order of first appearance, until `visit` fails. The
 * value is borrowed for the visit. A NumPy array is seen as a tensor. */
KEEL_API KEEL_MUST_USE keel_status keel_run_variables(
    keel_context *cx, keel_value run,
    keel_status (*visit)(void *user, keel_context *cx, const char *name, keel_value value),
    void *user);

#endif

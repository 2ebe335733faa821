/* One script in a fresh context, with a small budget and a directory in memory. */
#ifndef KEEL_FUZZ_SANDBOX_H
#define KEEL_FUZZ_SANDBOX_H

#include "memory_files.h"
#include "support.h"

/* An embedder defines this to have its own ops generated and checked with the built-in ones. It is
 * called for every new context. */
keel_status fuzz_register_ops(keel_context *cx);

/* In force while a harness works in the context, since the script may have used up its own. */
#define ORACLE_BUDGET ((size_t)32 << 20)

typedef struct sandbox sandbox;

/* One call of an op, as a script made it. */
typedef struct call {
    const keel_op *op;
    const keel_value *args;
    size_t count;
    const char *const *names;
} call;

/* Is told of each call and statement once it is over, and changes nothing. */
typedef struct onlooker {
    void (*after_call)(sandbox *box, const call *made, keel_value result);
    void (*after_statement)(sandbox *box, size_t index, bool refused);
} onlooker;

struct sandbox {
    keel_context *cx;
    fuzz_memory memory;
    memory_files *files;
    size_t first_foreign_op; /* where an embedder's ops start in the table */
    keel_value script;
    keel_value run;
    size_t statements;
    const keel_statement *statement; /* the one that is running */
    uint64_t refusals;               /* a hash of which statements were refused */
    bool met_budget;                 /* one was, for want of memory */

    /* Stands in for sandbox_call if it is not NULL. */
    keel_value (*intercept)(sandbox *box, const call *made);
    void *user;
    const onlooker *onlooker; /* or NULL */
};

/* Returns false, with no statements to run, if the text is not a script. Either way the sandbox
 * must be closed, and must not move until then. */
bool sandbox_open(sandbox *box, const char *text, size_t size);

/* Takes a script back to before its first statement, with no variables, files or interception. */
void sandbox_rewind(sandbox *box);

/* Runs one statement. Returns NULL or the name of its exception. */
const char *sandbox_step(sandbox *box, size_t index);

/* Runs every statement, whatever becomes of each. */
void sandbox_run(sandbox *box);

typedef keel_status (*variable_visitor)(void *user, keel_context *cx, const char *name,
                                        keel_value value);
void sandbox_variables(sandbox *box, variable_visitor visit, void *user);

/* Reports whatever leaked. */
void sandbox_close(sandbox *box);

keel_value sandbox_call(sandbox *box, const call *made);

bool takes_path(const keel_op *op);

/* The parameter that an argument is given for, or NULL. */
const keel_param *call_param(const call *made, size_t argument);

/* Visits each tensor in a value, those in lists and arrays too. */
struct tensor;
typedef void (*tensor_visitor)(void *user, struct tensor *x);
void visit_tensors(keel_context *cx, keel_value value, tensor_visitor visit, void *user);
void visit_arguments(keel_context *cx, const call *made, tensor_visitor visit, void *user);
void visit_variables(sandbox *box, tensor_visitor visit, void *user);

#endif

/* Putting off foreign deleters.
 *
 * A deleter may run Python code, which may call Keel, so it must not run inside a Keel call. A
 * loan can also fall due on a thread without the GIL, and after the module has gone, when another
 * library drops an export of it. Hence the atomics, and malloc. */
#include "binding.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct loan {
    struct loan *next;
    lender *lender;
    keel_dlpack managed;
} loan;

struct lender {
    atomic_size_t references; /* the module's, and one for each loan that was taken up */
    _Atomic(loan *) due;
    atomic_ulong calling;  /* the thread that is inside Keel, or 0 */
    atomic_ulong settling; /* the thread that last began to run deleters, until it ends */
};

lender *lender_new(void) {
    lender *self = malloc(sizeof *self);
    if (self == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    *self = (lender){.references = 1};
    return self;
}

void lender_release(lender *self) {
    if (self != NULL && atomic_fetch_sub(&self->references, 1) == 1) {
        free(self);
    }
}

/* A deleter may make another loan fall due. That one joins the queue, so a chain of arrays that
 * share one another's memory is freed without recursion. */
static void run_deleters(lender *self) {
    atomic_store(&self->settling, PyThread_get_thread_ident());
    for (loan *due; (due = atomic_exchange(&self->due, NULL)) != NULL;) {
        for (loan *next; due != NULL; due = next) {
            next = due->next;
            keel_delete_dlpack(due->managed);
            free(due);
        }
    }
    atomic_store(&self->settling, 0);
}

static void loan_fall_due(void *user) {
    loan *due = user;
    lender *self = due->lender;
    due->next = atomic_load(&self->due);
    while (!atomic_compare_exchange_weak(&self->due, &due->next, due)) {
    }
    unsigned long thread = PyThread_get_thread_ident();
    if (atomic_load(&self->calling) != thread && atomic_load(&self->settling) != thread) {
        run_deleters(self);
    }
    lender_release(self);
}

bool loan_new(lender *self, keel_dlpack managed, keel_owner *owner) {
    loan *made = malloc(sizeof *made);
    if (made == NULL) {
        PyErr_NoMemory();
        return false;
    }
    *made = (loan){.lender = self, .managed = managed};
    atomic_fetch_add(&self->references, 1);
    *owner = (keel_owner){loan_fall_due, made};
    return true;
}

void loan_cancel(keel_owner owner) {
    lender_release(((loan *)owner.user)->lender);
    free(owner.user);
}

void loans_hold(lender *self) {
    atomic_store_explicit(&self->calling, PyThread_get_thread_ident(), memory_order_relaxed);
}

void loans_settle(lender *self) {
    atomic_store_explicit(&self->calling, 0, memory_order_relaxed);
    if (atomic_load_explicit(&self->due, memory_order_relaxed) == NULL ||
        atomic_load(&self->settling) == PyThread_get_thread_ident()) {
        return;
    }
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    run_deleters(self);
    PyErr_Restore(type, value, traceback);
}

/* What the files of the Python module share.
 *
 * Two rules make the module safe. No Python code runs during a Keel call: the GIL is held
 * throughout, arguments are converted before it, and foreign deleters wait until after it. And no
 * scope is open between calls, so Python code may call Keel at any other moment.
 *
 * A function that returns NULL or false has set a Python exception, unless it says otherwise. */
#ifndef KEEL_PYTHON_BINDING_H
#define KEEL_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <keel/keel.h>

typedef enum special {
#define BINARY(name, slot) SPECIAL_##name,
#define UNARY(name, slot) SPECIAL_##name,
#define OTHER(name) SPECIAL_##name,
#include "slots.def"
    SPECIAL_COUNT
} special;

typedef struct property {
    const keel_op *get;
    const keel_op *set; /* or NULL */
} property;

/* Tensor or TensorArray. The type points into the definitions. */
typedef struct wrapper_class {
    PyTypeObject *type;
    const keel_op *specials[SPECIAL_COUNT];
    PyMethodDef *methods;
    PyGetSetDef *getters;
    property *properties;
} wrapper_class;

typedef struct lender lender;

/* The module's state. */
typedef struct binding {
    PyObject *module;
    keel_context *cx;
    lender *lender;
    Py_tss_t *no_grad; /* not NULL on a thread that has turned gradients off */
    wrapper_class tensor;
    wrapper_class array;
    PyMethodDef *functions; /* by position in the op table */
    PyObject *docs;         /* a list that keeps the definitions' text alive */
    PyObject *dtypes[KEEL_DTYPE_COUNT];
    PyObject *numpy_empty; /* imported on first use */
} binding;

/* A Tensor or a TensorArray. It owns its handle, and a reference to the module that the collector
 * is not told of, so that the context outlives it however the interpreter shuts down. */
typedef struct wrapper {
    PyObject base;
    binding *keel;
    keel_value value;
    PyObject *weak_references;
} wrapper;

/* A function of any calling convention, as PyMethodDef wants it. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* module.c */
PyMODINIT_FUNC PyInit__keel(void);

/* table.c: makes the functions and classes from the op table, and adds them to the module. */
bool table_export(binding *keel);
PyObject *table_describe(PyObject *module, PyObject *unused);

/* wrapper.c */
PyTypeObject *wrapper_type_new(binding *keel, wrapper_class *class);
bool wrapper_add_special(wrapper_class *class, const char *name, size_t length, const keel_op *op);
wrapper *as_wrapper(PyObject *object); /* NULL, with no exception, if it is none */

/* The methods that are not ops. */
extern const PyMethodDef tensor_protocols[];
extern const PyMethodDef array_protocols[];

/* Takes over the handle of `value`, even on failure. */
PyObject *wrapper_new(binding *keel, PyTypeObject *type, const keel_value *value);

/* Moves the handle of a wrapper that no one else has, which is taken over, to a subclass. */
PyObject *wrapper_recast(PyObject *object, PyTypeObject *type);

/* dtype.c */
bool dtypes_export(binding *keel);

/* The first recognises a name; the second Keel's dtypes, NumPy's dtypes and its scalar types,
 * and bool, int and float. Neither sets an exception. */
bool names_dtype(PyObject *object, keel_dtype *dtype);
bool as_dtype(const binding *keel, PyObject *object, keel_dtype *dtype);

/* call.c: one call of an op, in three steps so that arguments can be replaced in between. */
enum { MAX_ARGUMENTS = KEEL_MAX_PARAMS + KEEL_MAX_RANK };

typedef struct request {
    binding *keel;
    const keel_op *op;
    size_t count;
    size_t positional;
    PyObject *objects[MAX_ARGUMENTS]; /* owned */
    const char *names[MAX_ARGUMENTS];
    struct snapshot *snapshots; /* of the containers met */
    PyObject *shared;           /* NULL, or a dict from a container's address to its value's */
    bool met_array;             /* a foreign array was converted */
    bool met_stranger;          /* conversion failed on an object of no known kind */
} request;

/* `first`, unless NULL, goes before the other arguments. request_end is due whatever this returns.
 */
bool request_start(request *self, binding *keel, const keel_op *op, PyObject *first,
                   PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *request_run(request *self);
void request_end(request *self);

/* Where the argument for a parameter is, or NULL, with no exception, if none was given. */
PyObject **request_argument(request *self, size_t param);

/* All three steps. */
PyObject *request_op(binding *keel, const keel_op *op, PyObject *first, PyObject *const *args,
                     Py_ssize_t count, PyObject *keywords);

/* For an op of a wrapper and one value, whose result is not wanted. */
bool call_setter(const keel_op *op, PyObject *x, PyObject *value);

/* A new TensorArray. */
PyObject *tensor_array_new(binding *keel, PyObject *list);

/* Puts `replacement`, which is taken over, in an owned place. Fails if it is NULL. */
static inline bool replace(PyObject **place, PyObject *replacement) {
    if (replacement == NULL) {
        return false;
    }
    PyObject *old = *place;
    *place = replacement;
    Py_DECREF(old);
    return true;
}

/* arguments.c: the value borrows from the call and from `*owned`, which may be replaced. */
bool value_from_python(request *self, PyObject **owned, keel_value *value, int depth);
void snapshots_release(request *self);

/* results.c: the one place where results become Python objects. Takes over `result`, and raises
 * if it is a failure. */
PyObject *value_to_python(binding *keel, keel_value result);

/* Raises the context's latest error unless `status` is KEEL_OK. `settled` also does loans_settle.
 */
bool succeeded(binding *keel, keel_status status);
bool settled(binding *keel, keel_status status);

/* lists.c */
PyObject *python_to_tensor(request *self); /* in place of request_run */
PyObject *python_tolist(binding *keel, const wrapper *x);

/* buffers.c */
bool is_foreign_array(PyObject *object);

/* Gets a buffer from the object itself or through its __array__. */
bool buffer_open(PyObject *object, Py_buffer *view, keel_buffer *buffer);
int tensor_get_buffer(PyObject *self, Py_buffer *view, int flags);
PyObject *python_numpy(binding *keel, const wrapper *x);
PyObject *tensor_array_protocol(PyObject *self, PyObject *args, PyObject *keywords);

/* pickling.c */
PyObject *tensor_reduce(PyObject *self, PyObject *unused);
PyObject *array_reduce(PyObject *self, PyObject *unused);
PyObject *tensor_restore(PyObject *module, PyObject *args);

/* capsules.c */
PyObject *python_to_dlpack(binding *keel, const wrapper *x);
PyObject *python_from_dlpack(request *self); /* in place of request_run */
PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused);

/* loans.c: memory that another library has lent, whose deleter may run Python code. */
lender *lender_new(void);
void lender_release(lender *self);

/* An owner for keel_import_dlpack. If the import fails, cancel it. */
bool loan_new(lender *self, keel_dlpack managed, keel_owner *owner);
void loan_cancel(keel_owner owner);

/* Every Keel call that can free a storage stands between these. The second runs the deleters that
 * fell due, and so any Python code, but leaves a pending exception as it is. */
void loans_hold(lender *self);
void loans_settle(lender *self);

static inline void release(binding *keel, keel_value value) {
    loans_hold(keel->lender);
    keel_release(keel->cx, value);
    loans_settle(keel->lender);
}

#endif

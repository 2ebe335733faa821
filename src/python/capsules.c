/* DLPack's Python protocol. A consumer renames a capsule; one that still has its first name when
 * it is freed calls the deleter itself. */
#include "binding.h"

#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"

/* Empty unless `object` is an unused capsule. Sets no exception. */
static keel_dlpack peek(PyObject *object) {
    keel_dlpack managed = {0};
    if (PyCapsule_IsValid(object, VERSIONED)) {
        managed.versioned = PyCapsule_GetPointer(object, VERSIONED);
    } else if (PyCapsule_IsValid(object, LEGACY)) {
        managed.legacy = PyCapsule_GetPointer(object, LEGACY);
    }
    return managed;
}

static void capsule_free(PyObject *capsule) {
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    keel_delete_dlpack(peek(capsule));
    PyErr_Restore(type, value, traceback);
}

static PyObject *capsule_new(const wrapper *x, bool legacy, uint64_t flags) {
    keel_dlpack managed;
    if (!succeeded(x->keel, keel_export_dlpack(x->keel->cx, x->value.tensor, legacy, &managed))) {
        return NULL;
    }
    if (!legacy) {
        managed.versioned->flags |= flags;
    }
    PyObject *capsule = legacy ? PyCapsule_New(managed.legacy, LEGACY, capsule_free)
                               : PyCapsule_New(managed.versioned, VERSIONED, capsule_free);
    if (capsule == NULL) {
        keel_delete_dlpack(managed);
    }
    return capsule;
}

PyObject *python_to_dlpack(binding *keel, const wrapper *x) {
    (void)keel;
    return capsule_new(x, true, 0);
}

PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused) {
    (void)self;
    (void)unused;
    return Py_BuildValue("(ii)", KEEL_DL_CPU, 0);
}

/* A converter for PyArg_Parse: None, or else true or false. */
static int parse_copying(PyObject *object, void *copying) {
    int truth = object == Py_None ? 0 : PyObject_IsTrue(object);
    *(keel_copying *)copying = object == Py_None ? KEEL_COPY_IF_NEEDED
                               : truth           ? KEEL_COPY_ALWAYS
                                                 : KEEL_COPY_NEVER;
    return truth >= 0;
}

/* Another: None, which leaves the two ints alone, or a pair. */
static int parse_pair(PyObject *object, void *pair) {
    return object == Py_None || PyArg_Parse(object, "(ii)", (int *)pair, (int *)pair + 1);
}

static bool runs_backwards(const wrapper *x) {
    keel_layout layout;
    bool backwards = false;
    if (keel_describe(x->keel->cx, x->value.tensor, &layout) == KEEL_OK) {
        for (int axis = 0; axis < layout.rank; axis++) {
            backwards = backwards || layout.strides[axis] < 0;
        }
    }
    return backwards;
}

PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *stream = Py_None;
    int version[2] = {0, 0};
    int device[2] = {KEEL_DL_CPU, 0};
    keel_copying copying = KEEL_COPY_IF_NEEDED;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OO&O&O&:__dlpack__",
                                     (char *[]){"stream", "max_version", "dl_device", "copy", NULL},
                                     &stream, parse_pair, version, parse_pair, device,
                                     parse_copying, &copying)) {
        return NULL;
    }
    const wrapper *x = (wrapper *)self;
    if (stream != Py_None || device[0] != KEEL_DL_CPU || device[1] != 0) {
        return PyErr_Format(PyExc_BufferError, "a tensor is on the CPU, which has no streams");
    }
    PyObject *stopped = request_op(x->keel, &keel_op_stop_gradient, self, NULL, 0, NULL);
    Py_XDECREF(stopped);
    if (stopped != Py_True) {
        return stopped == NULL ? NULL
                               : PyErr_Format(PyExc_BufferError,
                                              "the tensor needs a gradient, which DLPack would "
                                              "lose: detach it");
    }
    /* A negative stride makes PyTorch abort and Paddle misread, so one is shared only on request.
     * The copy is read-only, since a write to it would be lost. */
    uint64_t flags = copying == KEEL_COPY_ALWAYS ? KEEL_DL_COPIED : 0;
    if (copying == KEEL_COPY_IF_NEEDED && runs_backwards(x)) {
        flags = KEEL_DL_COPIED | KEEL_DL_READ_ONLY;
    }
    PyObject *source =
        flags != 0 ? request_op(x->keel, &keel_op_to_tensor, self, NULL, 0, NULL) : Py_NewRef(self);
    PyObject *capsule =
        source == NULL ? NULL : capsule_new((wrapper *)source, version[0] < KEEL_DL_MAJOR, flags);
    Py_XDECREF(source);
    return capsule;
}

/* Asks for the current form, and then as a producer from before DLPack 1.0 expects. */
static PyObject *ask_for_capsule(PyObject *producer) {
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    if (method == NULL) {
        return NULL;
    }
    PyObject *offer = Py_BuildValue("((){s(ii)})", "max_version", KEEL_DL_MAJOR, KEEL_DL_MINOR);
    PyObject *capsule =
        offer == NULL ? NULL
                      : PyObject_Call(method, PyTuple_GetItem(offer, 0), PyTuple_GetItem(offer, 1));
    if (capsule == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(offer);
    Py_DECREF(method);
    return capsule;
}

static PyObject *consume(binding *keel, PyObject *capsule, keel_copying copying) {
    keel_dlpack managed = peek(capsule);
    if (managed.versioned == NULL && managed.legacy == NULL) {
        return PyErr_Format(PyExc_ValueError,
                            "from_dlpack: the capsule has been consumed, or is not DLPack's");
    }
    keel_owner owner;
    if (!loan_new(keel->lender, managed, &owner)) {
        return NULL;
    }
    loans_hold(keel->lender);
    keel_tensor x = keel_import_dlpack(keel->cx, managed, copying, &owner);
    if (keel_check(x) == KEEL_OK) {
        PyCapsule_SetName(capsule, managed.legacy != NULL ? "used_" LEGACY : "used_" VERSIONED);
    } else {
        loan_cancel(owner);
    }
    return settled(keel, keel_check(x)) ? value_to_python(keel, keel_tensor_value(x)) : NULL;
}

/* Lets the op check the other arguments, on an empty tensor, before anything is consumed. */
static bool check_options(request *self, PyObject **source, keel_copying *copying) {
    if (self->count == 1) {
        return true;
    }
    PyObject *empty = value_to_python(self->keel, KEEL_CALL(self->keel->cx, zeros, 0));
    PyObject *checked = replace(source, empty) ? request_run(self) : NULL;
    Py_XDECREF(checked);
    PyObject **copy = request_argument(self, 2);
    return checked != NULL && (copy == NULL || parse_copying(*copy, copying));
}

PyObject *python_from_dlpack(request *self) {
    PyObject **place = request_argument(self, 0);
    const wrapper *own = place == NULL ? NULL : as_wrapper(*place);
    if (place == NULL || (own != NULL && own->keel == self->keel) ||
        !(PyCapsule_CheckExact(*place) || PyObject_HasAttrString(*place, "__dlpack__"))) {
        return request_run(self);
    }
    PyObject *source = Py_NewRef(*place);
    keel_copying copying = KEEL_COPY_IF_NEEDED;
    PyObject *result = NULL;
    if (check_options(self, place, &copying) &&
        (PyCapsule_CheckExact(source) || replace(&source, ask_for_capsule(source)))) {
        result = consume(self->keel, source, copying);
    }
    Py_DECREF(source);
    return result;
}

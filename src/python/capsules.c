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

static PyObject *capsule_new(const wrapper *x, bool legacy, bool copied) {
    keel_dlpack managed;
    if (!succeeded(x->keel, keel_export_dlpack(x->keel->cx, x->value.tensor, legacy, &managed))) {
        return NULL;
    }
    if (!legacy && copied) {
        managed.versioned->flags |= KEEL_DL_COPIED;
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
    return capsule_new(x, true, false);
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
    PyObject *stopped = call_op(x->keel, &keel_op_stop_gradient, self, NULL, 0, NULL);
    Py_XDECREF(stopped);
    if (stopped != Py_True) {
        return stopped == NULL ? NULL
                               : PyErr_Format(PyExc_BufferError,
                                              "the tensor needs a gradient, which DLPack would "
                                              "lose: detach it");
    }
    bool copied = copying == KEEL_COPY_ALWAYS;
    PyObject *source =
        copied ? call_op(x->keel, &keel_op_to_tensor, self, NULL, 0, NULL) : Py_NewRef(self);
    PyObject *capsule =
        source == NULL ? NULL : capsule_new((wrapper *)source, version[0] < KEEL_DL_MAJOR, copied);
    Py_XDECREF(source);
    return capsule;
}

/* Asks for the current form, and then as a producer from before DLPack 1.0 expects. */
static PyObject *ask_for_capsule(PyObject *producer) {
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    if (method == NULL) {
        if (PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_Format(PyExc_TypeError, "from_dlpack: an object of %R has no __dlpack__",
                         (PyObject *)Py_TYPE(producer));
        }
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

PyObject *python_from_dlpack(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *source = NULL;
    const char *device = NULL;
    keel_copying copying = KEEL_COPY_IF_NEEDED;
    PyObject *name = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|zO&$O:from_dlpack",
                                     (char *[]){"dlpack", "device", "copy", "name", NULL}, &source,
                                     &device, parse_copying, &copying, &name)) {
        return NULL;
    }
    if (device != NULL && strcmp(device, "cpu") != 0) {
        return PyErr_Format(PyExc_ValueError, "from_dlpack: device must be 'cpu'");
    }
    PyObject *capsule = PyCapsule_CheckExact(source) ? Py_NewRef(source) : ask_for_capsule(source);
    PyObject *result =
        capsule == NULL ? NULL : consume(PyModule_GetState(module), capsule, copying);
    Py_XDECREF(capsule);
    return result;
}

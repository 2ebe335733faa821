/* keel.dtype, whose only instances are keel.float32 and its fellows. */
#include "binding.h"

typedef struct dtype_object {
    PyObject base;
    keel_dtype dtype;
} dtype_object;

static PyObject *dtype_reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    return PyUnicode_FromString(keel_dtype_name(((dtype_object *)self)->dtype));
}

static PyObject *dtype_repr(PyObject *self) {
    return PyUnicode_FromFormat("paddle.%s", keel_dtype_name(((dtype_object *)self)->dtype));
}

static PyObject *dtype_name(PyObject *self, void *closure) {
    (void)closure;
    PyObject *name = dtype_reduce(self, NULL);
    PyObject *upper = name == NULL ? NULL : PyObject_CallMethod(name, "upper", NULL);
    Py_XDECREF(name);
    return upper;
}

/* Lets the collector free the type together with its instances. */
static int dtype_traverse(PyObject *self, visitproc visit, void *user) {
    return visit((PyObject *)Py_TYPE(self), user);
}

bool dtypes_export(binding *keel) {
    static const PyMethodDef methods[] = {{"__reduce__", dtype_reduce, METH_NOARGS, NULL}, {0}};
    static const PyGetSetDef getters[] = {{"name", dtype_name, NULL, "Such as 'FLOAT32'."}, {0}};
    PyType_Slot slots[] = {{Py_tp_doc, "An element type, such as keel.float32."},
                           {Py_tp_repr, dtype_repr},
                           {Py_tp_traverse, dtype_traverse},
                           {Py_tp_methods, (void *)methods},
                           {Py_tp_getset, (void *)getters},
                           {0}};
    PyType_Spec spec = {
        "keel.dtype", sizeof(dtype_object), 0,
        Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    bool done = type != NULL && PyModule_AddType(keel->module, type) == 0;
    for (keel_dtype dtype = 0; done && dtype < KEEL_DTYPE_COUNT; dtype++) {
        PyObject *object = keel->dtypes[dtype] = PyType_GenericAlloc(type, 0);
        done = object != NULL &&
               PyModule_AddObjectRef(keel->module, keel_dtype_name(dtype), object) == 0;
        if (done) {
            ((dtype_object *)object)->dtype = dtype;
        }
    }
    Py_XDECREF((PyObject *)type);
    return done;
}

bool names_dtype(PyObject *object, keel_dtype *dtype) {
    return PyUnicode_Check(object) && PyUnicode_IS_COMPACT_ASCII(object) &&
           keel_dtype_find(PyUnicode_DATA(object), (size_t)PyUnicode_GET_LENGTH(object), dtype);
}

bool as_dtype(const binding *keel, PyObject *object, keel_dtype *dtype) {
    if (Py_IS_TYPE(object, Py_TYPE(keel->dtypes[0]))) {
        *dtype = ((dtype_object *)object)->dtype;
        return true;
    }
    if (object == (PyObject *)&PyFloat_Type || object == (PyObject *)&PyLong_Type) {
        *dtype = object == (PyObject *)&PyFloat_Type ? KEEL_FLOAT64 : KEEL_INT64;
        return true;
    }
    PyObject *name = NULL;
    if (PyType_Check(object)) {
        name = PyType_GetName((PyTypeObject *)object);
    } else if (!PyObject_CheckBuffer(object) && PyObject_HasAttrString(object, "byteorder")) {
        name = PyObject_GetAttrString(object, "name");
    } else {
        return false;
    }
    bool found = name != NULL && names_dtype(name, dtype);
    PyErr_Clear();
    Py_XDECREF(name);
    return found;
}

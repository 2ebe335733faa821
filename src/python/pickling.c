/* Pickling and copying a tensor: its class, elements, LoD and stop_gradient, but not its graph. */
#include "binding.h"

/* Gives (dtype, shape, elements, lod, stop_gradient). */
static keel_value pack(keel_context *cx, keel_tensor x) {
    keel_layout layout;
    keel_status status = keel_describe(cx, x, &layout);
    if (status != KEEL_OK) {
        return keel_failed(status);
    }
    keel_value bytes =
        keel_blank(KEEL_KIND_BYTES, (size_t)layout.count * keel_dtype_size(layout.dtype));
    void *elements = layout.contiguous ? layout.data : keel_scratch(cx, bytes.count, 1);
    if (!layout.contiguous) {
        status = elements == NULL ? KEEL_ERROR_MEMORY
                                  : keel_read(cx, x, layout.dtype, elements, bytes.count);
    }
    bytes.text = elements;
    return status != KEEL_OK
               ? keel_failed(status)
               : keel_retain(cx,
                             KEEL_TUPLE(keel_type(layout.dtype),
                                        keel_ints(layout.shape, (size_t)layout.rank), bytes,
                                        KEEL_CALL(cx, lod, x), KEEL_CALL(cx, stop_gradient, x)));
}

/* What __reduce__ returns. A subclass may have attributes to keep. Takes over `arguments`. */
static PyObject *recipe(PyObject *self, PyObject *maker, PyObject *arguments) {
    if (arguments == NULL) {
        return NULL;
    }
    PyObject *attributes = PyObject_GetAttrString(self, "__dict__");
    if (attributes == NULL && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        attributes = Py_NewRef(Py_None);
    }
    return Py_BuildValue("ONN", maker, arguments, attributes);
}

PyObject *array_reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    return recipe(self, (PyObject *)Py_TYPE(self), Py_BuildValue("(N)", PySequence_List(self)));
}

PyObject *tensor_reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    const wrapper *x = (wrapper *)self;
    binding *keel = x->keel;
    PyObject *restore = PyObject_GetAttrString(keel->module, "_restore");
    if (restore == NULL) {
        return NULL;
    }
    keel_scope scope = keel_scope_open(keel->cx);
    keel_status status = keel_check(scope);
    keel_value packed = status != KEEL_OK ? keel_failed(status) : pack(keel->cx, x->value.tensor);
    PyObject *parts = value_to_python(keel, keel_scope_return(keel->cx, scope, packed));
    PyObject *result = recipe(self, restore, Py_BuildValue("(ON)", Py_TYPE(self), parts));
    Py_DECREF(restore);
    return result;
}

static PyObject *unpack(binding *keel, PyObject *type, PyObject *extents, const char *elements,
                        Py_ssize_t size) {
    keel_dtype dtype = KEEL_BOOL;
    int64_t shape[KEEL_MAX_RANK];
    bool known = as_dtype(keel, type, &dtype);
    Py_ssize_t rank = PyList_Size(extents);
    if (!known || rank > KEEL_MAX_RANK) {
        return PyErr_Format(PyExc_ValueError, "a pickled tensor has a bad dtype or rank");
    }
    for (Py_ssize_t axis = 0; axis < rank; axis++) {
        shape[axis] = PyLong_AsSsize_t(PyList_GetItem(extents, axis));
        if (PyErr_Occurred()) {
            return NULL;
        }
    }
    keel_tensor x = keel_from_data(keel->cx, dtype, (int)rank, shape, elements, (size_t)size);
    return value_to_python(keel, keel_tensor_value(x));
}

PyObject *tensor_restore(PyObject *module, PyObject *args) {
    binding *keel = PyModule_GetState(module);
    PyTypeObject *class = NULL;
    PyObject *packed = NULL;
    PyObject *dtype = NULL;
    PyObject *shape = NULL;
    const char *elements = NULL;
    Py_ssize_t size = 0;
    PyObject *lod = NULL;
    PyObject *stop_gradient = NULL;
    if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &class, &PyTuple_Type, &packed) ||
        !PyArg_ParseTuple(packed, "OO!y#OO", &dtype, &PyList_Type, &shape, &elements, &size, &lod,
                          &stop_gradient)) {
        return NULL;
    }
    if (!PyType_IsSubtype(class, keel->tensor.type)) {
        return PyErr_Format(PyExc_TypeError, "%R is not a class of tensors", class);
    }
    PyObject *x = unpack(keel, dtype, shape, elements, size);
    if (x == NULL || !call_setter(&keel_op_set_lod, x, lod) ||
        !call_setter(&keel_op_set_stop_gradient, x, stop_gradient)) {
        Py_XDECREF(x);
        return NULL;
    }
    return wrapper_recast(x, class);
}

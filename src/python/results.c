/* From Keel's results and errors to Python's. Every object returned here is a new reference. */
#include "binding.h"

bool settled(binding *keel, keel_status status) {
    if (status == KEEL_OK) {
        loans_settle(keel->lender);
        return true;
    }
    PyObject *const exceptions[] = {
        [KEEL_ERROR_VALUE] = PyExc_ValueError,    [KEEL_ERROR_TYPE] = PyExc_TypeError,
        [KEEL_ERROR_INDEX] = PyExc_IndexError,    [KEEL_ERROR_MEMORY] = PyExc_MemoryError,
        [KEEL_ERROR_IO] = PyExc_OSError,          [KEEL_ERROR_RUNTIME] = PyExc_RuntimeError,
        [KEEL_ERROR_HANDLE] = PyExc_RuntimeError,
    };
    /* A deleter could overwrite the message. Making a string runs no Python code. */
    PyObject *message = PyUnicode_FromFormat("%s", keel_error(keel->cx));
    loans_settle(keel->lender);
    if (message != NULL) {
        PyErr_SetObject(exceptions[status], message);
        Py_DECREF(message);
    }
    return false;
}

bool succeeded(binding *keel, keel_status status) {
    return status == KEEL_OK || settled(keel, status);
}

static PyObject *from_borrowed(binding *keel, keel_value value);

static PyObject *from_items(binding *keel, keel_value value) {
    bool list = value.kind == KEEL_KIND_LIST;
    Py_ssize_t count = (Py_ssize_t)value.count;
    PyObject *result = list ? PyList_New(count) : PyTuple_New(count);
    for (Py_ssize_t i = 0; result != NULL && i < count; i++) {
        PyObject *item = from_borrowed(keel, value.items[i]);
        if (item == NULL || (list ? PyList_SetItem : PyTuple_SetItem)(result, i, item) < 0) {
            Py_CLEAR(result);
        }
    }
    return result;
}

static PyObject *from_pairs(binding *keel, keel_value value) {
    PyObject *result = PyDict_New();
    for (size_t i = 0; result != NULL && i < value.count; i += 2) {
        PyObject *key = from_borrowed(keel, value.items[i]);
        PyObject *item = key == NULL ? NULL : from_borrowed(keel, value.items[i + 1]);
        if (item == NULL || PyDict_SetItem(result, key, item) < 0) {
            Py_CLEAR(result);
        }
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return result;
}

/* The recursion ends at KEEL_MAX_DEPTH. */
static PyObject *from_borrowed(binding *keel, keel_value value) {
    switch (value.kind) {
    case KEEL_KIND_NONE:
    case KEEL_KIND_OBJECT: /* only to_dlpack gives one, and capsules.c stands in for that */
        return Py_NewRef(Py_None);
    case KEEL_KIND_ELLIPSIS:
        return Py_NewRef(Py_Ellipsis);
    case KEEL_KIND_BOOL:
        return PyBool_FromLong(value.integer);
    case KEEL_KIND_INT:
        return PyLong_FromLongLong(value.integer);
    case KEEL_KIND_FLOAT:
        return PyFloat_FromDouble(value.real);
    case KEEL_KIND_DTYPE:
        return Py_NewRef(keel->dtypes[value.dtype]);
    case KEEL_KIND_STRING:
        return PyUnicode_DecodeUTF8(value.text, (Py_ssize_t)value.count, "surrogateescape");
    case KEEL_KIND_BYTES:
        return PyBytes_FromStringAndSize(value.text, (Py_ssize_t)value.count);
    case KEEL_KIND_LIST:
    case KEEL_KIND_TUPLE:
        return from_items(keel, value);
    case KEEL_KIND_DICT:
        return from_pairs(keel, value);
    case KEEL_KIND_TENSOR:
    case KEEL_KIND_ARRAY:
        return value_to_python(keel, keel_retain(keel->cx, value));
    default:
        return PyErr_Format(PyExc_TypeError, "a result of kind %d has no form in Python",
                            (int)value.kind);
    }
}

PyObject *value_to_python(binding *keel, keel_value result) {
    if (!succeeded(keel, keel_check(result))) {
        return NULL;
    }
    if (result.kind == KEEL_KIND_TENSOR) {
        return wrapper_new(keel, keel->tensor.type, &result);
    }
    if (result.kind == KEEL_KIND_ARRAY) {
        return wrapper_new(keel, keel->array.type, &result);
    }
    PyObject *object = from_borrowed(keel, result);
    if (result.handle != 0) {
        release(keel, result);
    }
    return object;
}

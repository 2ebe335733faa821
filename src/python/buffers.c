/* The buffer protocol and NumPy. As in Paddle these copy, both ways: only DLPack shares. */
#include "binding.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "shapes pass between the two unchanged");

/* The struct module's codes. NumPy has no bfloat16 or float8. */
static const char *const formats[KEEL_DTYPE_COUNT] = {
    [KEEL_BOOL] = "?",       [KEEL_INT8] = "b",        [KEEL_UINT8] = "B",   [KEEL_INT16] = "h",
    [KEEL_INT32] = "i",      [KEEL_INT64] = "l",       [KEEL_FLOAT16] = "e", [KEEL_FLOAT32] = "f",
    [KEEL_FLOAT64] = "d",    [KEEL_UINT16] = "H",      [KEEL_UINT32] = "I",  [KEEL_UINT64] = "L",
    [KEEL_COMPLEX64] = "Zf", [KEEL_COMPLEX128] = "Zd",
};

/* All codes for integers of one signedness are alike: the item's size tells them apart. */
static bool same_family(const char *code, const char *other) {
    if (code[0] != '\0' && code[1] == '\0' && other[1] == '\0') {
        const char *family = strchr("bhilqn", code[0]) ? "bhilqn" : "BHILQN";
        return code[0] == other[0] || (strchr(family, code[0]) && strchr(family, other[0]));
    }
    return strcmp(code, other) == 0;
}

static bool describe(const Py_buffer *view, keel_buffer *buffer) {
    const char *format = view->format != NULL ? view->format : "B";
    const char *code = format + strspn(format, "@=^<>!");
    *buffer =
        (keel_buffer){.data = view->buf,
                      .rank = view->ndim,
                      .shape = view->shape,
                      .strides = view->strides,
                      .swapped = PY_BIG_ENDIAN ? *format == '<' : *format == '>' || *format == '!',
                      .read_only = true};
    for (buffer->dtype = 0; buffer->dtype < KEEL_DTYPE_COUNT; buffer->dtype++) {
        if (formats[buffer->dtype] != NULL &&
            (size_t)view->itemsize == keel_dtype_size(buffer->dtype) &&
            same_family(code, formats[buffer->dtype])) {
            return true;
        }
    }
    PyErr_Format(PyExc_TypeError, "no dtype matches an array of format '%.40s' and %zd-byte items",
                 format, view->itemsize);
    return false;
}

bool is_foreign_array(PyObject *object) {
    if (PyObject_CheckBuffer(object)) {
        return !PyBytes_Check(object) && !PyUnicode_Check(object);
    }
    return !PyLong_CheckExact(object) && !PyFloat_CheckExact(object) && !PyType_Check(object) &&
           PyObject_HasAttrString(object, "__array__");
}

bool buffer_open(PyObject *object, Py_buffer *view, keel_buffer *buffer) {
    bool direct = PyObject_CheckBuffer(object);
    if (direct && PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        return false;
    }
    /* NumPy's date scalars offer their raw bytes. As arrays they say what they are. */
    if (direct && view->ndim > 0 && !PySequence_Check(object) &&
        PyObject_HasAttrString(object, "__array__")) {
        PyBuffer_Release(view);
        direct = false;
    }
    if (!direct) {
        PyObject *array = PyObject_CallMethod(object, "__array__", NULL);
        bool opened = array != NULL && PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO) == 0;
        Py_XDECREF(array);
        if (!opened) {
            return false;
        }
    }
    if (!describe(view, buffer)) {
        PyBuffer_Release(view);
        return false;
    }
    return true;
}

/* The layout of a copy for Python: float32 holds every value of the dtypes that have no format. */
static bool describe_copy(const wrapper *x, keel_layout *layout) {
    if (!succeeded(x->keel, keel_describe(x->keel->cx, x->value.tensor, layout))) {
        return false;
    }
    layout->dtype = formats[layout->dtype] != NULL ? layout->dtype : KEEL_FLOAT32;
    return true;
}

typedef struct copy {
    Py_ssize_t shape[KEEL_MAX_RANK];
    Py_ssize_t strides[KEEL_MAX_RANK];
    _Alignas(max_align_t) char elements[];
} copy;

static void copy_free(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, NULL)); }

/* NumPy prefers this to __array__, and must get an array that it can write to. The buffer's owner
 * is the copy alone, so that the array does not keep the tensor and its graph alive. */
int tensor_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    const wrapper *x = (wrapper *)self;
    keel_layout layout;
    view->obj = NULL;
    if (!describe_copy(x, &layout)) {
        return -1;
    }
    /* Readers of raw bytes, such as np.frombuffer, release the buffer at once and keep the tensor
     * instead, which does not keep the copy. */
    if ((flags & PyBUF_RECORDS_RO) != PyBUF_RECORDS_RO) {
        PyErr_SetString(PyExc_BufferError, "a tensor is not raw bytes: pass memoryview(x)");
        return -1;
    }
    if ((flags & PyBUF_WRITABLE) ||
        ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS && layout.rank > 1)) {
        PyErr_SetString(PyExc_BufferError, "a tensor's buffer is a row-major copy: writes to it "
                                           "would not reach the tensor. DLPack shares memory");
        return -1;
    }
    Py_ssize_t item = (Py_ssize_t)keel_dtype_size(layout.dtype);
    Py_ssize_t size = 0;
    copy *made = NULL;
    if (!__builtin_mul_overflow(layout.count, item, &size) &&
        (size_t)size <= keel_memory_budget(x->keel->cx)) {
        made = PyMem_Malloc(sizeof *made + (size_t)size);
    }
    if (made == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *owner = PyCapsule_New(made, NULL, copy_free);
    if (owner == NULL) {
        PyMem_Free(made);
        return -1;
    }
    if (!succeeded(x->keel, keel_read(x->keel->cx, x->value.tensor, layout.dtype, made->elements,
                                      (size_t)size))) {
        Py_DECREF(owner);
        return -1;
    }
    memcpy(made->shape, layout.shape, (size_t)layout.rank * sizeof(int64_t));
    PyBuffer_FillContiguousStrides(layout.rank, made->shape, made->strides, (int)item, 'C');
    *view = (Py_buffer){.buf = made->elements,
                        .obj = owner,
                        .len = size,
                        .itemsize = item,
                        .ndim = layout.rank,
                        .format = (char *)formats[layout.dtype],
                        .shape = made->shape,
                        .strides = made->strides};
    return 0;
}

PyObject *python_numpy(binding *keel, const wrapper *x) {
    if (keel->numpy_empty == NULL) {
        PyObject *numpy = PyImport_ImportModule("numpy");
        PyObject *empty = numpy == NULL ? NULL : PyObject_GetAttrString(numpy, "empty");
        Py_XDECREF(numpy);
        if (empty == NULL) {
            return NULL;
        }
        Py_XDECREF(keel->numpy_empty); /* another thread may have got here during the import */
        keel->numpy_empty = empty;
    }
    keel_layout layout;
    if (!describe_copy(x, &layout)) {
        return NULL;
    }
    keel_value extents[KEEL_MAX_RANK];
    for (int axis = 0; axis < layout.rank; axis++) {
        extents[axis] = keel_int(layout.shape[axis]);
    }
    PyObject *array = PyObject_CallFunction(
        keel->numpy_empty, "Ns",
        value_to_python(keel, keel_items(KEEL_KIND_TUPLE, extents, (size_t)layout.rank)),
        keel_dtype_name(layout.dtype));
    Py_buffer view;
    if (array == NULL || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    keel_status status =
        keel_read(keel->cx, x->value.tensor, layout.dtype, view.buf, (size_t)view.len);
    bool done = succeeded(keel, status);
    PyBuffer_Release(&view);
    if (!done) {
        Py_CLEAR(array);
    }
    return array;
}

PyObject *tensor_array_protocol(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *dtype = Py_None;
    PyObject *copying = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OO:__array__",
                                     (char *[]){"dtype", "copy", NULL}, &dtype, &copying)) {
        return NULL;
    }
    if (copying == Py_False) {
        return PyErr_Format(PyExc_ValueError, "__array__ always copies. DLPack shares memory");
    }
    PyObject *array = python_numpy(((wrapper *)self)->keel, (wrapper *)self);
    if (array == NULL || dtype == Py_None) {
        return array;
    }
    PyObject *cast = PyObject_CallMethod(array, "astype", "(O)", dtype);
    Py_DECREF(array);
    return cast;
}

/* to_tensor and tolist, for the plain data that is worth reading or writing directly. */
#include "binding.h"

/* Reads exact lists and tuples of exact numbers. That runs no Python code, so nothing can change
 * meanwhile. It gives up, with no exception, on anything else: the op then does the work, or says
 * what is wrong. */
typedef struct plain_reader {
    keel_dtype dtype; /* bool, int64, float32 or float64 */
    int64_t least;    /* the range of the integers to accept */
    int64_t most;
    int rank;
    int64_t shape[KEEL_MAX_RANK];
    char *next; /* where the next element goes */
} plain_reader;

static Py_ssize_t plain_length(PyObject *object) {
    return PyList_CheckExact(object) || PyTuple_CheckExact(object) ? Py_SIZE(object) : -1;
}

static bool read_integer(const plain_reader *reader, PyObject *item, int64_t *integer) {
    int overflow = 0;
    if (!PyBool_Check(item) && (!PyLong_CheckExact(item) || reader->dtype == KEEL_BOOL)) {
        return false;
    }
    *integer = PyLong_AsLongLongAndOverflow(item, &overflow);
    return overflow == 0 && *integer >= reader->least && *integer <= reader->most;
}

static bool read_row(const plain_reader *reader, PyObject *const *items, Py_ssize_t count) {
    keel_dtype dtype = reader->dtype;
    void *row = reader->next;
    for (Py_ssize_t i = 0; i < count; i++) {
        int64_t integer = 0;
        bool is_real = PyFloat_CheckExact(items[i]) && dtype >= KEEL_FLOAT32;
        if (!is_real && !read_integer(reader, items[i], &integer)) {
            return false;
        }
        if (dtype == KEEL_FLOAT32) {
            ((float *)row)[i] = is_real ? (float)PyFloat_AS_DOUBLE(items[i]) : (float)integer;
        } else if (dtype == KEEL_FLOAT64) {
            ((double *)row)[i] = is_real ? PyFloat_AS_DOUBLE(items[i]) : (double)integer;
        } else if (dtype == KEEL_INT64) {
            ((int64_t *)row)[i] = integer;
        } else {
            ((uint8_t *)row)[i] = (uint8_t)integer;
        }
    }
    return true;
}

static bool read_plain(plain_reader *reader, PyObject *list, int axis) {
    Py_ssize_t count = plain_length(list);
    if (count != reader->shape[axis]) {
        return false;
    }
    PyObject *const *items = PySequence_Fast_ITEMS(list);
    if (axis + 1 == reader->rank) {
        bool done = read_row(reader, items, count);
        reader->next += (size_t)count * keel_dtype_size(reader->dtype);
        return done;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!read_plain(reader, items[i], axis + 1)) {
            return false;
        }
    }
    return true;
}

/* A tensor of a compute type, or of one that the op can cast to it with nothing lost; or None. */
static keel_value read_as(binding *keel, plain_reader *reader, PyObject *data, keel_dtype dtype) {
    reader->dtype = keel_dtype_in(dtype, KEEL_INTEGERS) ? KEEL_INT64
                    : keel_dtype_in(dtype, KEEL_HALVES) ? KEEL_FLOAT64
                                                        : dtype;
    /* A float dtype takes the integers that a double holds exactly. */
    int bits = reader->dtype == KEEL_INT64 ? 8 * (int)keel_dtype_size(dtype) : 54;
    reader->most = dtype == KEEL_UINT8 ? UINT8_MAX : INT64_MAX >> (64 - bits);
    reader->least = dtype == KEEL_UINT8 ? 0 : -reader->most - 1;

    void *elements = NULL;
    keel_tensor x = keel_allocate(keel->cx, reader->dtype, reader->rank, reader->shape, &elements);
    reader->next = elements;
    if (elements != NULL && read_plain(reader, data, 0)) {
        return keel_tensor_value(x);
    }
    keel_release(keel->cx, x);
    return keel_none();
}

/* `wanted` is the dtype argument, or NULL. Says in `*finished` whether no cast is still due. */
static keel_value from_plain(binding *keel, PyObject *data, PyObject *wanted, bool *finished) {
    keel_dtype dtype = KEEL_BOOL;
    if (wanted != NULL && !(names_dtype(wanted, &dtype) || as_dtype(keel, wanted, &dtype))) {
        return keel_none();
    }
    plain_reader reader;
    PyObject *first = data;
    for (reader.rank = 0; reader.rank < KEEL_MAX_RANK && plain_length(first) > 0; reader.rank++) {
        reader.shape[reader.rank] = plain_length(first);
        first = PySequence_Fast_GET_ITEM(first, 0);
    }
    if (reader.rank == 0 || !keel_dtype_in(dtype, KEEL_COMPUTABLE)) {
        return keel_none();
    }
    if (wanted == NULL && !PyBool_Check(first)) {
        dtype = PyLong_CheckExact(first) ? KEEL_INT64 : KEEL_FLOAT32;
    }
    keel_value x = read_as(keel, &reader, data, dtype);
    *finished = reader.dtype == dtype;
    return x;
}

/* An array keeps its dtype, as does one of NumPy's scalars. If the op has work to do it makes the
 * copy, from a tensor on the array's own memory that is gone before the buffer is. */
static PyObject *from_array(request *self, PyObject **data) {
    Py_buffer view;
    keel_buffer buffer;
    if (!buffer_open(*data, &view, &buffer)) {
        return NULL;
    }
    keel_copying copying = self->count == 1 ? KEEL_COPY_ALWAYS : KEEL_COPY_IF_NEEDED;
    keel_tensor x = keel_import_buffer(self->keel->cx, &buffer, copying, NULL);
    PyObject *result = value_to_python(self->keel, keel_tensor_value(x));
    if (result != NULL && self->count > 1) {
        replace(data, result);
        result = request_run(self);
        replace(data, Py_NewRef(Py_None));
    }
    PyBuffer_Release(&view);
    return result;
}

/* The op takes arrays in a list for tensors, which keep their dtype there. Arrays do not. */
static PyObject *with_default_dtype(binding *keel, PyObject *list, PyObject *result) {
    for (Py_ssize_t i = 0; i < Py_SIZE(list); i++) {
        if (as_wrapper(PySequence_Fast_GET_ITEM(list, i)) != NULL) {
            return result;
        }
    }
    keel_layout layout;
    keel_tensor x = ((wrapper *)result)->value.tensor;
    if (keel_describe(keel->cx, x, &layout) != KEEL_OK ||
        !(layout.dtype == KEEL_FLOAT16 || layout.dtype == KEEL_FLOAT64 ||
          layout.dtype == KEEL_INT32)) {
        return result;
    }
    keel_value dtype = keel_type(layout.dtype == KEEL_INT32 ? KEEL_INT64 : KEEL_FLOAT32);
    keel_value stop_gradient = KEEL_CALL(keel->cx, stop_gradient, x);
    PyObject *cast =
        value_to_python(keel, KEEL_CALL(keel->cx, to_tensor, x, dtype, keel_none(), stop_gradient));
    Py_DECREF(result);
    return cast;
}

PyObject *python_to_tensor(request *self) {
    PyObject **data = request_argument(self, 0);
    if (data == NULL) {
        return request_run(self);
    }
    PyObject **dtype = request_argument(self, 1);
    PyObject *wanted = dtype == NULL || *dtype == Py_None ? NULL : *dtype;
    bool finished = false;
    keel_value plain = from_plain(self->keel, *data, wanted, &finished);
    if (plain.kind == KEEL_KIND_TENSOR) {
        PyObject *x = value_to_python(self->keel, plain);
        if (finished && self->count == 1 + (dtype != NULL)) {
            return x;
        }
        return replace(data, x) ? request_run(self) : NULL;
    }
    bool nested = PyList_Check(*data) || PyTuple_Check(*data);
    if (!nested && as_wrapper(*data) == NULL && is_foreign_array(*data)) {
        return from_array(self, data);
    }
    PyObject *result = request_run(self);
    if (result != NULL && nested && self->met_array && wanted == NULL) {
        return with_default_dtype(self->keel, *data, result);
    }
    return result;
}

/* Takes numbers of the layout's dtype from `*next`, in row-major order. */
static PyObject *nest(const keel_layout *layout, int axis, const char **next) {
    if (axis == layout->rank) {
        const void *number = *next;
        *next += layout->dtype == KEEL_BOOL ? 1 : 8;
        return layout->dtype == KEEL_FLOAT64 ? PyFloat_FromDouble(*(const double *)number)
               : layout->dtype == KEEL_INT64 ? PyLong_FromLongLong(*(const int64_t *)number)
                                             : PyBool_FromLong(*(const uint8_t *)number);
    }
    PyObject *list = PyList_New(layout->shape[axis]);
    for (Py_ssize_t i = 0; list != NULL && i < layout->shape[axis]; i++) {
        PyObject *item = nest(layout, axis + 1, next);
        PyList_SET_ITEM(list, i, item);
        if (item == NULL) {
            Py_CLEAR(list);
        }
    }
    return list;
}

/* Works from a copy, since making a list may start a collection that changes the tensor. */
PyObject *python_tolist(binding *keel, const wrapper *x) {
    keel_layout layout;
    if (!succeeded(keel, keel_describe(keel->cx, x->value.tensor, &layout))) {
        return NULL;
    }
    /* The op refuses these, or limits the lists that an empty tensor unfolds to. */
    if (layout.count == 0 || !keel_dtype_in(layout.dtype, KEEL_CASTABLE)) {
        return value_to_python(keel, KEEL_CALL(keel->cx, tolist, x->value));
    }
    uint32_t whole = KEEL_INTEGERS | KEEL_ONLY(KEEL_UINT16) | KEEL_ONLY(KEEL_UINT32);
    if (layout.dtype != KEEL_BOOL) {
        layout.dtype = keel_dtype_in(layout.dtype, whole) ? KEEL_INT64 : KEEL_FLOAT64;
    }
    void *copy = NULL;
    keel_tensor room = keel_allocate(keel->cx, layout.dtype, layout.rank, layout.shape, &copy);
    PyObject *result = NULL;
    if (succeeded(keel, keel_check(room)) &&
        succeeded(keel, keel_read(keel->cx, x->value.tensor, layout.dtype, copy,
                                  (size_t)layout.count * keel_dtype_size(layout.dtype)))) {
        result = nest(&layout, 0, &(const char *){copy});
    }
    keel_release(keel->cx, room);
    return result;
}

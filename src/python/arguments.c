/* From Python's objects to Keel's values.
 *
 * Converting one item may run Python code that changes its container. So a container is first
 * copied to a snapshot, which owns the items until the call ends. */
#include "binding.h"

typedef struct snapshot {
    struct snapshot *older;
    size_t count;
    PyObject **objects; /* owned; they follow the values */
    keel_value values[];
} snapshot;

void snapshots_release(request *self) {
    for (snapshot *items; (items = self->snapshots) != NULL;) {
        self->snapshots = items->older;
        for (size_t i = 0; i < items->count; i++) {
            Py_XDECREF(items->objects[i]);
        }
        PyMem_Free(items);
    }
    Py_CLEAR(self->shared);
}

/* With room for `count` objects, and none yet. Runs no Python code unless it fails. */
static snapshot *snapshot_new(request *self, Py_ssize_t count) {
    if (count > KEEL_MAX_ENTRIES) {
        PyErr_Format(PyExc_ValueError, "%s: an argument has more than %lld entries", self->op->name,
                     (long long)KEEL_MAX_ENTRIES);
        return NULL;
    }
    snapshot *items =
        PyMem_Malloc(sizeof *items + ((size_t)count * (sizeof(keel_value) + sizeof(PyObject *))));
    if (items == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    *items = (snapshot){self->snapshots, 0, (PyObject **)(items->values + count)};
    self->snapshots = items;
    return items;
}

static snapshot *snapshot_of(request *self, PyObject *const *objects, Py_ssize_t count) {
    snapshot *items = snapshot_new(self, count);
    for (Py_ssize_t i = 0; items != NULL && i < count; i++) {
        items->objects[items->count++] = Py_NewRef(objects[i]);
    }
    return items;
}

/* A subclass, such as OrderedDict, may keep an order of its own, which only a copy shows. */
static snapshot *snapshot_dict(request *self, PyObject *mapping) {
    PyObject *dict = PyDict_New();
    snapshot *items = NULL;
    if (dict != NULL && PyDict_Update(dict, mapping) == 0) {
        items = snapshot_new(self, 2 * PyDict_Size(dict));
    }
    PyObject *key = NULL;
    PyObject *item = NULL;
    for (Py_ssize_t at = 0; items != NULL && PyDict_Next(dict, &at, &key, &item);) {
        items->objects[items->count++] = Py_NewRef(key);
        items->objects[items->count++] = Py_NewRef(item);
    }
    Py_XDECREF(dict);
    return items;
}

static snapshot *snapshot_range(request *self, PyObject *range) {
    Py_ssize_t count = PyObject_Length(range);
    if (count < 0) {
        PyErr_Clear();
        count = PY_SSIZE_T_MAX; /* or more, which is past the limit */
    }
    snapshot *items = snapshot_new(self, count);
    for (Py_ssize_t i = 0; items != NULL && i < count; i++) {
        PyObject *item = items->objects[items->count++] = PySequence_GetItem(range, i);
        items = item == NULL ? NULL : items;
    }
    return items;
}

static snapshot *snapshot_container(request *self, PyObject *object, keel_kind kind) {
    if (kind == KEEL_KIND_DICT) {
        return snapshot_dict(self, object);
    }
    if (PyRange_Check(object)) {
        return snapshot_range(self, object);
    }
    if (kind == KEEL_KIND_SLICE) {
        const PySliceObject *slice = (PySliceObject *)object;
        return snapshot_of(self, (PyObject *[]){slice->start, slice->stop, slice->step}, 3);
    }
    return snapshot_of(self, PySequence_Fast_ITEMS(object), Py_SIZE(object));
}

/* A list can hold another a billion times over, or itself. Converting each container only once
 * keeps the work linear, and leaves such a value for the library to refuse by its limits.
 * `*earlier` is the value that the container already has, or else `value` becomes that. */
static bool recall(request *self, PyObject *container, keel_value *value, keel_value **earlier) {
    self->shared = self->shared != NULL ? self->shared : PyDict_New();
    if (self->shared == NULL) {
        return false;
    }
    PyObject *key = PyLong_FromVoidPtr(container);
    PyObject *known = key == NULL ? NULL : PyDict_GetItem(self->shared, key);
    *earlier = known == NULL ? NULL : PyLong_AsVoidPtr(known);
    PyObject *address = key == NULL || known != NULL ? NULL : PyLong_FromVoidPtr(value);
    bool done =
        known != NULL || (address != NULL && PyDict_SetItem(self->shared, key, address) == 0);
    Py_XDECREF(key);
    Py_XDECREF(address);
    return done;
}

static bool from_container(request *self, PyObject *object, keel_kind kind, keel_value *value,
                           int depth) {
    if (depth >= KEEL_MAX_DEPTH) {
        PyErr_Format(PyExc_ValueError, "%s: an argument is nested more than %d deep",
                     self->op->name, KEEL_MAX_DEPTH);
        return false;
    }
    /* With only its parent's reference and the snapshot's, it cannot be met again. */
    keel_value *earlier = NULL;
    if (depth > 0 && kind != KEEL_KIND_SLICE && Py_REFCNT(object) > 2 &&
        !recall(self, object, value, &earlier)) {
        return false;
    }
    if (earlier != NULL) {
        *value = *earlier;
        return true;
    }
    snapshot *items = snapshot_container(self, object, kind);
    if (items == NULL) {
        return false;
    }
    *value = keel_items(kind, items->values, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (!value_from_python(self, &items->objects[i], &items->values[i], depth + 1)) {
            return false;
        }
    }
    return true;
}

static bool from_integer(const request *self, PyObject *object, keel_value *value) {
    int overflow = 0;
    *value = keel_int(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (overflow != 0) {
        PyErr_Format(PyExc_ValueError, "%s: an integer does not fit int64", self->op->name);
    }
    return value->integer != -1 || !PyErr_Occurred();
}

static bool from_real(PyObject *object, keel_value *value) {
    *value = keel_float(PyFloat_AsDouble(object));
    return value->real != -1 || !PyErr_Occurred();
}

/* An array is copied. One of NumPy's scalars, which has a buffer too, is a number. */
static bool from_foreign_array(request *self, PyObject **owned, keel_value *value) {
    Py_buffer view;
    keel_buffer buffer;
    if (!buffer_open(*owned, &view, &buffer)) {
        return false;
    }
    bool done = false;
    if (buffer.rank > 0 || view.obj != *owned || PySequence_Check(*owned) ||
        buffer.dtype > KEEL_UINT64) {
        self->met_array = true;
        *value =
            keel_tensor_value(keel_import_buffer(self->keel->cx, &buffer, KEEL_COPY_ALWAYS, NULL));
        done = replace(owned, value_to_python(self->keel, *value));
    } else if (buffer.dtype == KEEL_BOOL) {
        *value = keel_bool(*(const char *)buffer.data != 0);
        done = true;
    } else {
        done = keel_dtype_in(buffer.dtype, KEEL_FLOATS) ? from_real(*owned, value)
                                                        : from_integer(self, *owned, value);
    }
    PyBuffer_Release(&view);
    return done;
}

static bool from_other(request *self, PyObject **owned, keel_value *value) {
    PyObject *object = *owned;
    const wrapper *own = as_wrapper(object);
    keel_dtype dtype = KEEL_BOOL;
    if (own != NULL) {
        *value = own->value;
    } else if (as_dtype(self->keel, object, &dtype)) {
        *value = keel_type(dtype);
    } else if (is_foreign_array(object)) {
        return from_foreign_array(self, owned, value);
    } else if (PyIndex_Check(object)) {
        return from_integer(self, object, value);
    } else if (Py_TYPE(object)->tp_as_number != NULL &&
               Py_TYPE(object)->tp_as_number->nb_float != NULL) {
        return from_real(object, value);
    } else {
        self->met_stranger = true;
        PyErr_Format(PyExc_TypeError, "%s: an argument cannot be, or hold, an object of %R",
                     self->op->name, (PyObject *)Py_TYPE(object));
        return false;
    }
    return true;
}

bool value_from_python(request *self, PyObject **owned, keel_value *value, int depth) {
    PyObject *object = *owned;
    if (Py_IS_TYPE(object, self->keel->tensor.type)) {
        *value = ((wrapper *)object)->value;
        return true;
    }
    if (PyFloat_CheckExact(object)) {
        return from_real(object, value);
    }
    if (PyBool_Check(object)) {
        *value = keel_bool(object == Py_True);
        return true;
    }
    if (object == Py_None || object == Py_Ellipsis) {
        *value = keel_blank(object == Py_None ? KEEL_KIND_NONE : KEEL_KIND_ELLIPSIS, 0);
        return true;
    }
    if (PySlice_Check(object)) {
        return from_container(self, object, KEEL_KIND_SLICE, value, depth);
    }
    if (PyLong_Check(object)) {
        return from_integer(self, object, value);
    }
    if (PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object)) {
        keel_kind kind = PyTuple_Check(object) ? KEEL_KIND_TUPLE : KEEL_KIND_LIST;
        return from_container(self, object, kind, value, depth);
    }
    if (PyDict_Check(object)) {
        return from_container(self, object, KEEL_KIND_DICT, value, depth);
    }
    if (PyUnicode_Check(object)) {
        Py_ssize_t size = 0;
        const char *text = PyUnicode_AsUTF8AndSize(object, &size);
        *value = keel_text(text, (size_t)size);
        return text != NULL;
    }
    if (PyBytes_Check(object)) {
        *value = keel_text(PyBytes_AS_STRING(object), (size_t)PyBytes_GET_SIZE(object));
        value->kind = KEEL_KIND_BYTES;
        return true;
    }
    return PyFloat_Check(object) ? from_real(object, value) : from_other(self, owned, value);
}

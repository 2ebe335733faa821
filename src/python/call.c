/* Calling an op from Python. The library binds and checks the arguments. */
#include "binding.h"

static const char *keyword(PyObject *name) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (text != NULL && strlen(text) != (size_t)size) {
        PyErr_Format(PyExc_TypeError, "the argument %R is unknown", name);
        return NULL;
    }
    return text;
}

bool request_start(request *self, binding *keel, const keel_op *op, PyObject *first,
                   PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    self->keel = keel;
    self->op = op;
    self->count = 0;
    self->snapshots = NULL;
    self->shared = NULL;
    self->met_array = false;
    self->met_stranger = false;
    self->positional = (first != NULL) + (size_t)count;

    Py_ssize_t named = keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords);
    if (self->positional + (size_t)named > MAX_ARGUMENTS) {
        PyErr_Format(PyExc_TypeError, "%s: %zd arguments are too many", op->name, count + named);
        return false;
    }
    if (first != NULL) {
        self->names[0] = NULL;
        self->objects[self->count++] = Py_NewRef(first);
    }
    for (Py_ssize_t i = 0; i < count + named; i++) {
        const char *name = i < count ? NULL : keyword(PyTuple_GET_ITEM(keywords, i - count));
        if (i >= count && name == NULL) {
            return false;
        }
        self->names[self->count] = name;
        self->objects[self->count++] = Py_NewRef(args[i]);
    }
    return true;
}

void request_end(request *self) {
    if (self->snapshots != NULL || self->shared != NULL) {
        snapshots_release(self);
    }
    for (size_t i = 0; i < self->count; i++) {
        Py_DECREF(self->objects[i]);
    }
}

PyObject **request_argument(request *self, size_t param) {
    if (param < self->positional) {
        return &self->objects[param];
    }
    for (size_t i = self->positional; i < self->count; i++) {
        if (strcmp(self->names[i], self->op->params[param].name) == 0) {
            return &self->objects[i];
        }
    }
    return NULL;
}

/* Where the argument for the op's first parameter of `type` is, or NULL. */
static PyObject **argument_of_type(request *self, keel_param_type type) {
    for (size_t param = 0; self->op->params[param].name != NULL; param++) {
        if (self->op->params[param].type == type) {
            return request_argument(self, param);
        }
    }
    return NULL;
}

/* An op that returns one of its arguments, as every in-place op does, returns that object. */
static PyObject *result_to_python(request *self, const keel_value *values,
                                  const keel_value *result) {
    for (size_t i = 0; result->kind >= KEEL_KIND_TENSOR && i < self->count; i++) {
        if (values[i].kind == result->kind && keel_same(self->keel->cx, values[i], *result)) {
            release(self->keel, *result);
            return Py_NewRef(self->objects[i]);
        }
    }
    return value_to_python(self->keel, *result);
}

static PyObject *invoke(request *self, const keel_value *values) {
    binding *keel = self->keel;
    keel_set_grad_enabled(keel->cx, PyThread_tss_get(keel->no_grad) == NULL);
    loans_hold(keel->lender);
    keel_value result = keel_call(keel->cx, self->op, values, self->count,
                                  self->count > self->positional ? self->names : NULL);
    if (!settled(keel, result.kind == KEEL_KIND_FAILED ? (keel_status)result.handle : KEEL_OK)) {
        return NULL;
    }
    /* A kernel or a view gives a new tensor. */
    if (self->op->compose == NULL && !self->op->in_place) {
        return wrapper_new(keel, keel->tensor.type, &result);
    }
    return result_to_python(self, values, &result);
}

static PyObject *convert_and_invoke(request *self, PyObject *const *path) {
    keel_value values[MAX_ARGUMENTS];
    for (size_t i = 0; i < self->count; i++) {
        if (!value_from_python(self, &self->objects[i], &values[i], 0)) {
            return NULL;
        }
        if (&self->objects[i] == path) {
            values[i].kind = KEEL_KIND_STRING;
        }
    }
    return invoke(self, values);
}

PyObject *tensor_array_new(binding *keel, PyObject *list) {
    return request_op(keel, &keel_op_create_array, keel->dtypes[KEEL_FLOAT32], &list, 1, NULL);
}

static bool same_tensor(const binding *keel, PyObject *a, PyObject *b) {
    return as_wrapper(a) != NULL && as_wrapper(b) != NULL &&
           keel_same(keel->cx, as_wrapper(a)->value, as_wrapper(b)->value);
}

/* Makes `list` hold the tensors of `array`, as the objects that the caller knows them by. */
static bool write_back(const request *self, PyObject *list, PyObject *array) {
    PyObject *items = request_op(self->keel, &keel_op_array_move_to_list, array, NULL, 0, NULL);
    if (items == NULL) {
        return false;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(items); i++) {
        PyObject *known = i < PyList_GET_SIZE(list) ? PyList_GET_ITEM(list, i) : Py_None;
        for (size_t next = 0;
             known != NULL && !same_tensor(self->keel, known, PyList_GET_ITEM(items, i)); next++) {
            known = next < self->count ? self->objects[next] : NULL;
        }
        if (known != NULL) {
            PyList_SetItem(items, i, Py_NewRef(known));
        }
    }
    bool done = PyList_SetSlice(list, 0, PY_SSIZE_T_MAX, items) == 0;
    Py_DECREF(items);
    return done;
}

/* For an op that changes an array, given the plain list of Paddle's eager mode in its place. */
static PyObject *run_on_list(request *self, PyObject **place) {
    PyObject *list = Py_NewRef(*place);
    PyObject *result = NULL;
    if (replace(place, tensor_array_new(self->keel, list))) {
        result = convert_and_invoke(self, NULL);
    }
    if (result != NULL && !write_back(self, list, *place)) {
        Py_CLEAR(result);
    }
    if (result != NULL && result == *place) {
        replace(&result, Py_NewRef(list));
    }
    Py_DECREF(list);
    return result;
}

PyObject *request_run(request *self) {
    /* Only composites take paths and arrays. */
    if (self->op->compose == NULL) {
        return convert_and_invoke(self, NULL);
    }
    PyObject **array = argument_of_type(self, KEEL_PARAM_ARRAY);
    if (array != NULL && (self->op->flags & KEEL_MUTATES) && PyList_Check(*array)) {
        return run_on_list(self, array);
    }
    PyObject **path = argument_of_type(self, KEEL_PARAM_PATH);
    PyObject *encoded = NULL;
    if (path != NULL &&
        !(PyUnicode_FSConverter(*path, (void *)&encoded) && replace(path, encoded))) {
        return NULL;
    }
    return convert_and_invoke(self, path);
}

PyObject *request_op(binding *keel, const keel_op *op, PyObject *first, PyObject *const *args,
                     Py_ssize_t count, PyObject *keywords) {
    request self;
    PyObject *result =
        request_start(&self, keel, op, first, args, count, keywords) ? request_run(&self) : NULL;
    request_end(&self);
    return result;
}

bool call_setter(const keel_op *op, PyObject *x, PyObject *value) {
    PyObject *result = request_op(((wrapper *)x)->keel, op, x, &value, 1, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

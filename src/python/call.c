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
    /* A kernel gives a new tensor. */
    if (self->op->kernel != NULL && !self->op->in_place) {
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

/* Stands in for the work of an array op. Its index, if it has one, is its second parameter. */
static keel_status give_index(keel_frame *f) {
    return f->op->params[1].name == NULL ? KEEL_OK : keel_return(f, f->args[1]);
}

/* What the library must see of `list` to check it: nothing, if it holds only tensors. */
static PyObject *left_to_check(const binding *keel, PyObject *list) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        if (!PyObject_TypeCheck(PyList_GET_ITEM(list, i), keel->tensor.type)) {
            return Py_NewRef(list);
        }
    }
    return PyList_New(0);
}

static PyObject *use_list(request *self, PyObject *list, PyObject *index) {
    Py_ssize_t length = PyList_GET_SIZE(list);
    if (self->op == &keel_op_array_length) {
        return PyLong_FromSsize_t(length);
    }
    bool writes = self->op == &keel_op_array_write;
    Py_ssize_t at = PyLong_AsSsize_t(index);
    if (at < -length || at >= length + writes) {
        return PyErr_Format(PyExc_IndexError, "%s: index %zd is outside an array of %zd tensors",
                            self->op->name, at, length);
    }
    at += at < 0 ? length : 0;
    if (!writes) {
        return Py_NewRef(PyList_GET_ITEM(list, at));
    }
    PyObject *x = *request_argument(self, 0);
    int status = at == length ? PyList_Append(list, x) : PyList_SetItem(list, at, Py_NewRef(x));
    return status == 0 ? Py_NewRef(list) : NULL;
}

/* For an array op given the plain list of Paddle's eager mode. Converting every tensor at every
 * call would be slow, so the library only checks the arguments, and the list is used as it is. */
static PyObject *run_on_list(request *self, PyObject **place) {
    PyObject *list = Py_NewRef(*place);
    const keel_op *op = self->op;
    keel_op checker = *op;
    checker.compose = give_index;
    self->op = &checker;
    PyObject *index =
        replace(place, left_to_check(self->keel, list)) ? convert_and_invoke(self, NULL) : NULL;
    self->op = op;
    PyObject *result = index == NULL ? NULL : use_list(self, list, index);
    Py_XDECREF(index);
    Py_DECREF(list);
    return result;
}

PyObject *request_run(request *self) {
    /* Only composites take paths and arrays. */
    if (self->op->compose == NULL) {
        return convert_and_invoke(self, NULL);
    }
    PyObject **array = argument_of_type(self, KEEL_PARAM_ARRAY);
    if (array != NULL && PyList_Check(*array) &&
        (self->op == &keel_op_array_write || self->op == &keel_op_array_read ||
         self->op == &keel_op_array_length)) {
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

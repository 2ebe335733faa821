/* Tensor and TensorArray: their lifetime, and the slots that lead to ops.
 *
 * As in Paddle there are no in-place operators: `x += 1` binds x to a new tensor. */
#include "binding.h"

#include <structmember.h>

static void wrapper_dealloc(PyObject *object) {
    wrapper *self = (wrapper *)object;
    PyTypeObject *type = Py_TYPE(object);
    binding *keel = self->keel;
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs(object);
    }
    release(keel, self->value);
    type->tp_free(object);
    Py_DECREF(type);
    Py_DECREF(keel->module);
}

PyObject *wrapper_new(binding *keel, PyTypeObject *type, const keel_value *value) {
    wrapper *self = (wrapper *)type->tp_alloc(type, 0);
    if (self == NULL) {
        release(keel, *value);
        return NULL;
    }
    Py_INCREF(keel->module);
    self->keel = keel;
    self->value = *value;
    return &self->base;
}

/* Tensor or TensorArray, if `type` is one or derives from one. */
static PyTypeObject *wrapper_base(PyTypeObject *type) {
    while (type != NULL && type->tp_dealloc != wrapper_dealloc) {
        type = type->tp_base;
    }
    return type;
}

wrapper *as_wrapper(PyObject *object) {
    return wrapper_base(Py_TYPE(object)) != NULL ? (wrapper *)object : NULL;
}

/* Tensor(data) is to_tensor(data), but for Paddle's rule that a list gives float32. */
static PyObject *construct_tensor(binding *keel, PyObject *data) {
    bool nested = PyList_Check(data) || PyTuple_Check(data);
    if (!nested && !is_foreign_array(data)) {
        return PyErr_Format(PyExc_TypeError, "Tensor takes a list or an array, not an object of %R",
                            (PyObject *)Py_TYPE(data));
    }
    request self;
    PyObject *result = NULL;
    if (request_start(&self, keel, &keel_op_to_tensor, data, &keel->dtypes[KEEL_FLOAT32],
                      nested ? 1 : 0, NULL)) {
        result = python_to_tensor(&self);
    }
    request_end(&self);
    return result;
}

static PyObject *wrapper_construct(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyTypeObject *base = wrapper_base(type);
    binding *keel = PyType_GetModuleState(base);
    PyObject *data = NULL;
    if (keel == NULL ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "|O", (char *[]){"value", NULL}, &data)) {
        return NULL;
    }
    data = data != NULL ? data : args;
    PyObject *made =
        base == keel->tensor.type ? construct_tensor(keel, data) : tensor_array_new(keel, data);
    if (made == NULL || type == base) {
        return made;
    }
    return wrapper_recast(made, type);
}

PyObject *wrapper_recast(PyObject *object, PyTypeObject *type) {
    wrapper *self = (wrapper *)object;
    PyObject *result = wrapper_new(self->keel, type, &self->value);
    self->value = keel_none();
    Py_DECREF(object);
    return result;
}

bool wrapper_add_special(wrapper_class *class, const char *name, size_t length, const keel_op *op) {
    static const char *const names[] = {
#define BINARY(name, slot) #name,
#define UNARY(name, slot) #name,
#define OTHER(name) #name,
#include "slots.def"
    };
    for (size_t i = 0; i < SPECIAL_COUNT; i++) {
        if (keel_is(keel_text(name, length), names[i])) {
            class->specials[i] = op;
            return true;
        }
    }
    return false;
}

static PyObject *call_special(PyObject *object, special which, PyObject *const *args,
                              Py_ssize_t count) {
    const wrapper *self = (wrapper *)object;
    binding *keel = self->keel;
    const wrapper_class *class = self->value.kind == KEEL_KIND_ARRAY ? &keel->array : &keel->tensor;
    if (class->specials[which] == NULL) {
        return PyErr_Format(PyExc_TypeError, "%R lacks this operation", (PyObject *)class->type);
    }
    return request_op(keel, class->specials[which], object, args, count, NULL);
}

/* Either operand is a tensor. An object of no known kind is left to try the operator itself. */
static PyObject *call_operator(special which, PyObject *left, PyObject *right) {
    const wrapper *own = as_wrapper(left);
    binding *keel = (own != NULL ? own : (wrapper *)right)->keel;
    request self;
    PyObject *result = NULL;
    if (request_start(&self, keel, keel->tensor.specials[which], left, &right, 1, NULL)) {
        result = request_run(&self);
    }
    if (result == NULL && self.met_stranger) {
        PyErr_Clear();
        result = Py_NewRef(Py_NotImplemented);
    }
    request_end(&self);
    return result;
}

#define BINARY(name, slot)                                                                         \
    static PyObject *slot(PyObject *left, PyObject *right) {                                       \
        return call_operator(SPECIAL_##name, left, right);                                         \
    }
#define UNARY(name, slot)                                                                          \
    static PyObject *slot(PyObject *self) { return call_special(self, SPECIAL_##name, NULL, 0); }
#define OTHER(name)
#include "slots.def"

static PyObject *tensor_power(PyObject *left, PyObject *right, PyObject *modulus) {
    return modulus == Py_None ? call_operator(SPECIAL_pow, left, right)
                              : Py_NewRef(Py_NotImplemented);
}

static PyObject *tensor_compare(PyObject *self, PyObject *other, int comparison) {
    if (other == Py_None || PyUnicode_Check(other)) {
        return Py_NewRef(Py_NotImplemented);
    }
    return call_operator(SPECIAL_lt + comparison, self, other);
}

/* For a slot whose op returns an int or a bool. */
static Py_ssize_t call_for_size(PyObject *self, special which) {
    PyObject *result = call_special(self, which, NULL, 0);
    Py_ssize_t size = result == NULL ? -1 : PyLong_AsSsize_t(result);
    Py_XDECREF(result);
    return size;
}

static int tensor_truth(PyObject *self) { return (int)call_for_size(self, SPECIAL_bool); }

static Py_ssize_t wrapper_length(PyObject *self) { return call_for_size(self, SPECIAL_len); }

static PyObject *wrapper_subscript(PyObject *self, PyObject *index) {
    return call_special(self, SPECIAL_getitem, &index, 1);
}

static PyObject *wrapper_item(PyObject *self, Py_ssize_t position) {
    PyObject *index = PyLong_FromSsize_t(position);
    PyObject *item = index == NULL ? NULL : wrapper_subscript(self, index);
    Py_XDECREF(index);
    return item;
}

static int wrapper_assign(PyObject *self, PyObject *index, PyObject *value) {
    if (value == NULL) {
        PyErr_Format(PyExc_TypeError, "%R cannot delete items", (PyObject *)Py_TYPE(self));
        return -1;
    }
    PyObject *result = call_special(self, SPECIAL_setitem, (PyObject *[]){index, value}, 2);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

/* Without the length's check, a 0-d tensor would look empty. */
static PyObject *wrapper_iterate(PyObject *self) {
    return wrapper_length(self) < 0 ? NULL : PySeqIter_New(self);
}

static PyObject *wrapper_repr(PyObject *object) {
    const wrapper *self = (wrapper *)object;
    return value_to_python(self->keel, keel_repr(self->keel->cx, self->value));
}

/* As in Paddle, a 0-d tensor is formatted as its number. */
static PyObject *tensor_format(PyObject *object, PyObject *format) {
    const wrapper *self = (wrapper *)object;
    keel_layout layout;
    if (!succeeded(self->keel, keel_describe(self->keel->cx, self->value.tensor, &layout))) {
        return NULL;
    }
    if (layout.rank > 0 || !keel_dtype_in(layout.dtype, KEEL_CASTABLE) ||
        !PyUnicode_Check(format)) {
        return PyObject_CallMethod((PyObject *)&PyBaseObject_Type, "__format__", "OO", object,
                                   format);
    }
    PyObject *number = request_op(self->keel, &keel_op_item, object, NULL, 0, NULL);
    PyObject *text = number == NULL ? NULL : PyObject_Format(number, format);
    Py_XDECREF(number);
    return text;
}

const PyMethodDef tensor_protocols[] = {
    {"__array__", AS_METHOD(tensor_array_protocol), METH_VARARGS | METH_KEYWORDS,
     "__array__($self, dtype=None, copy=None)\n--\n\nA copy of the elements, as an ndarray."},
    {"__dlpack__", AS_METHOD(tensor_dlpack), METH_VARARGS | METH_KEYWORDS,
     "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "A DLPack capsule that shares the elements."},
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS, NULL},
    {"__format__", tensor_format, METH_O, NULL},
    {"__reduce__", tensor_reduce, METH_NOARGS, NULL},
    {0},
};

const PyMethodDef array_protocols[] = {{"__reduce__", array_reduce, METH_NOARGS, NULL}, {0}};

PyTypeObject *wrapper_type_new(binding *keel, wrapper_class *class) {
    static const PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(wrapper, weak_references), READONLY}, {0}};
    bool tensor = class == &keel->tensor;
    PyType_Slot slots[] = {
        {Py_tp_doc, tensor ? "Tensor(value=())\n--\n\nAn array of numbers. See to_tensor."
                           : "TensorArray(value=())\n--\n\nA list of tensors. See create_array."},
        {Py_tp_new, wrapper_construct},
        {Py_tp_dealloc, wrapper_dealloc},
        {Py_tp_members, (void *)members},
        {Py_tp_methods, class->methods},
        {Py_tp_getset, class->getters},
        {Py_tp_repr, wrapper_repr},
        {Py_tp_iter, wrapper_iterate},
        {Py_sq_length, wrapper_length},
        {Py_sq_item, wrapper_item},
        {Py_mp_subscript, wrapper_subscript},
        {Py_mp_ass_subscript, wrapper_assign},
        /* An array's slots end here. */
        {tensor ? Py_bf_getbuffer : 0, tensor_get_buffer},
        {Py_tp_hash, PyBaseObject_Type.tp_hash},
        {Py_tp_richcompare, tensor_compare},
        {Py_nb_bool, tensor_truth},
        {Py_nb_power, tensor_power},
#define BINARY(name, slot) {Py_##slot, slot},
#define UNARY(name, slot) {Py_##slot, slot},
#define OTHER(name)
#include "slots.def"
        {0},
    };
    PyType_Spec spec = {tensor ? "keel.Tensor" : "keel.TensorArray", sizeof(wrapper), 0,
                        Py_TPFLAGS_BASETYPE, slots};
    PyObject *type = PyType_FromModuleAndSpec(keel->module, &spec, NULL);
    /* This makes NumPy leave `array + tensor` to the tensor. */
    if (type != NULL && tensor && PyObject_SetAttrString(type, "__array_ufunc__", Py_None) < 0) {
        Py_CLEAR(type);
    }
    return (PyTypeObject *)type;
}

/* Functions, methods and properties, all made from the op table. */
#include "binding.h"

enum { CLASS_PLACES = KEEL_AS_METHOD | KEEL_AS_PROPERTY | KEEL_AS_SETTER | KEEL_AS_ARRAY_METHOD };

/* The ops of one tensor whose result is an object that only Python has. */
static PyObject *call_exporter(PyObject *(*export)(binding *, const wrapper *), request *self) {
    PyObject **x = request_argument(self, 0);
    if (self->count != 1 || x == NULL || !PyObject_TypeCheck(*x, self->keel->tensor.type)) {
        /* The op itself refuses bad arguments, and converts an array in its place. */
        PyObject *checked = request_run(self);
        Py_XDECREF(checked);
        x = checked == NULL ? NULL : x;
    }
    return x == NULL ? NULL : export(self->keel, (wrapper *)*x);
}

/* `receiver` is the module for a function, and otherwise the first argument. */
static PyObject *dispatch(PyObject *receiver, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords, const keel_op *op) {
    wrapper *first = PyModule_CheckExact(receiver) ? NULL : as_wrapper(receiver);
    binding *keel = first != NULL ? first->keel : PyModule_GetState(receiver);
    request self;
    PyObject *result = NULL;
    if (request_start(&self, keel, op, (PyObject *)first, args, count, keywords)) {
        result = op == &keel_op_to_tensor     ? python_to_tensor(&self)
                 : op == &keel_op_from_dlpack ? python_from_dlpack(&self)
                 : op == &keel_op_tolist      ? call_exporter(python_tolist, &self)
                 : op == &keel_op_numpy       ? call_exporter(python_numpy, &self)
                 : op == &keel_op_to_dlpack   ? call_exporter(python_to_dlpack, &self)
                                              : request_run(&self);
    }
    request_end(&self);
    return result;
}

/* CPython tells a C function nothing of which method it stands for, so each op gets an entry
 * point that only names it. */
#define KEEL_UNARY KEEL_ENTRY
#define KEEL_BINARY KEEL_ENTRY
#define KEEL_ENTRY(id)                                                                             \
    static PyObject *enter_##id(PyObject *receiver, PyObject *const *args, Py_ssize_t count,       \
                                PyObject *keywords) {                                              \
        return dispatch(receiver, args, count, keywords, &keel_op_##id);                           \
    }
#include <keel/ops/all.def>
#undef KEEL_ENTRY

static const struct entry {
    const keel_op *op;
    PyCFunction function;
} entries[] = {
#define KEEL_ENTRY(id) {&keel_op_##id, AS_METHOD(enter_##id)},
#include <keel/ops/all.def>
};

enum { ENTRY_COUNT = sizeof entries / sizeof entries[0] };

/* A docstring that starts with the signature, in the form that `inspect` reads. */
static const char *document(binding *keel, const keel_op *op, bool method) {
    keel_value signature = keel_op_signature(keel->cx, op);
    if (!succeeded(keel, keel_check(signature))) {
        return NULL;
    }
    const char *parameters = strchr(signature.text, '(') + 1;
    PyObject *doc =
        PyBytes_FromFormat("%s(%s%s\n--\n\n%s", op->name, method ? "$self" : "",
                           method ? parameters + strcspn(parameters, ",)") : parameters, op->doc);
    release(keel, signature);
    bool kept = doc != NULL && PyList_Append(keel->docs, doc) == 0;
    const char *text = kept ? PyBytes_AsString(doc) : NULL;
    Py_XDECREF(doc);
    return text;
}

static bool define(binding *keel, const struct entry *entry, bool method, PyMethodDef *definition) {
    *definition = (PyMethodDef){entry->op->name, entry->function, METH_FASTCALL | METH_KEYWORDS,
                                document(keel, entry->op, method)};
    return definition->ml_doc != NULL;
}

static PyObject *property_get(PyObject *self, void *closure) {
    return request_op(((wrapper *)self)->keel, ((property *)closure)->get, self, NULL, 0, NULL);
}

static int property_set(PyObject *self, PyObject *value, void *closure) {
    const keel_op *op = ((property *)closure)->set;
    if (value == NULL) {
        PyErr_Format(PyExc_AttributeError, "%s cannot be deleted", op->name);
        return -1;
    }
    return call_setter(op, self, value) ? 0 : -1;
}

static void define_properties(binding *keel, wrapper_class *class) {
    size_t count = 0;
    for (const struct entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        const keel_op *op = entry->op;
        if (op->places & KEEL_AS_PROPERTY) {
            const keel_op *set = keel_op_find(keel->cx, KEEL_AS_SETTER, op->name, strlen(op->name));
            class->properties[count] = (property){op, set};
            class->getters[count] = (PyGetSetDef){op->name, property_get, set ? property_set : NULL,
                                                  op->doc, &class->properties[count]};
            count++;
        }
    }
}

/* An op named __len__, say, fills a slot. */
static bool fills_slot(wrapper_class *class, const keel_op *op) {
    size_t length = strlen(op->name);
    return length > 4 && strncmp(op->name, "__", 2) == 0 &&
           wrapper_add_special(class, op->name + 2, length - 4, op);
}

static bool export_class(binding *keel, wrapper_class *class, uint32_t place) {
    /* Room for every op is enough for the methods of any class, its protocols included. */
    PyMethodDef *method = class->methods = PyMem_Calloc(ENTRY_COUNT, sizeof(PyMethodDef));
    class->getters = PyMem_Calloc(ENTRY_COUNT, sizeof(PyGetSetDef));
    class->properties = PyMem_Calloc(ENTRY_COUNT, sizeof(property));
    if (method == NULL || class->getters == NULL || class->properties == NULL) {
        PyErr_NoMemory();
        return false;
    }
    for (const struct entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if ((entry->op->places & place) && !fills_slot(class, entry->op) &&
            !define(keel, entry, true, method++)) {
            return false;
        }
    }
    const PyMethodDef *protocol = class == &keel->tensor ? tensor_protocols : array_protocols;
    while (protocol->ml_name != NULL) {
        *method++ = *protocol++;
    }
    if (class == &keel->tensor) {
        define_properties(keel, class);
        class->specials[SPECIAL_abs] = &keel_op_abs;
        class->specials[SPECIAL_pos] = &keel_op_clone;
        for (const keel_operator *operator= keel_operators; operator->symbol; operator++) {
            wrapper_add_special(class, operator->method, strlen(operator->method), operator->op);
        }
    }
    class->type = wrapper_type_new(keel, class);
    return class->type != NULL && PyModule_AddType(keel->module, class->type) == 0;
}

/* Adds `function` to `modules[name of the place]`, and at the top level to the module too. */
static bool place_function(binding *keel, PyObject *modules, uint32_t place, const char *name,
                           PyObject *function) {
    if (place == KEEL_AT_TOP) {
        return PyModule_AddObjectRef(keel->module, name, function) == 0;
    }
    const char *module = keel_place_module(place);
    PyObject *members = Py_XNewRef(PyDict_GetItemString(modules, module));
    members = members != NULL ? members : PyDict_New();
    bool done = members != NULL && PyDict_SetItemString(modules, module, members) == 0 &&
                PyDict_SetItemString(members, name, function) == 0;
    Py_XDECREF(members);
    return done;
}

static bool export_function(binding *keel, PyObject *modules, size_t index) {
    const keel_op *op = entries[index].op;
    uint32_t places = op->places & ~CLASS_PLACES;
    if (places == 0) {
        return true;
    }
    if (!define(keel, &entries[index], false, &keel->functions[index])) {
        return false;
    }
    /* pickle looks for a function in the module that it names. */
    PyObject *home =
        PyUnicode_FromFormat("keel%s", keel_place_module(places & -places) + strlen("paddle"));
    PyObject *function =
        home == NULL ? NULL : PyCFunction_NewEx(&keel->functions[index], keel->module, home);
    bool done = function != NULL;
    for (; done && places != 0; places &= places - 1) {
        done = place_function(keel, modules, places & -places, op->name, function);
    }
    Py_XDECREF(function);
    Py_XDECREF(home);
    return done;
}

bool table_export(binding *keel) {
    keel->functions = PyMem_Calloc(ENTRY_COUNT, sizeof(PyMethodDef));
    PyObject *modules = keel->functions == NULL ? PyErr_NoMemory() : PyDict_New();
    bool done = modules != NULL && PyModule_AddObjectRef(keel->module, "_modules", modules) == 0;
    for (size_t index = 0; done && index < ENTRY_COUNT; index++) {
        done = export_function(keel, modules, index);
    }
    Py_XDECREF(modules);
    return done && export_class(keel, &keel->tensor, KEEL_AS_METHOD) &&
           export_class(keel, &keel->array, KEEL_AS_ARRAY_METHOD);
}

/* Appends `item`, which is taken over. On failure the list is released, and NULL returned. */
static PyObject *appended(PyObject *list, PyObject *item) {
    if (item == NULL || PyList_Append(list, item) < 0) {
        Py_CLEAR(list);
    }
    Py_XDECREF(item);
    return list;
}

static PyObject *describe_params(binding *keel, const keel_op *op) {
    PyObject *params = PyList_New(0);
    for (const keel_param *param = op->params; params != NULL && param->name != NULL; param++) {
        params = appended(params, Py_BuildValue("(siIIzON)", param->name, param->type, param->flags,
                                                param->dtypes, param->choices,
                                                param->optional ? Py_True : Py_False,
                                                value_to_python(keel, param->fallback)));
    }
    return params;
}

PyObject *table_describe(PyObject *module, PyObject *unused) {
    (void)unused;
    PyObject *ops = PyList_New(0);
    for (size_t index = 0; ops != NULL && index < ENTRY_COUNT; index++) {
        const keel_op *op = entries[index].op;
        ops = appended(ops, Py_BuildValue("(ssIION)", op->name, op->doc, op->places, op->dtypes,
                                          op->in_place ? Py_True : Py_False,
                                          describe_params(PyModule_GetState(module), op)));
    }
    return ops;
}

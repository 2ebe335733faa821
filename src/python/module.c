/* keel._keel: the module's state, and the few functions that are not ops. */
#include "binding.h"

static keel_context *context_of(PyObject *module) {
    return ((binding *)PyModule_GetState(module))->cx;
}

static PyObject *live_objects(PyObject *module, PyObject *unused) {
    (void)unused;
    keel_census live = keel_live(context_of(module));
    return PyLong_FromSize_t(live.tensors + live.storages + live.nodes + live.arrays);
}

static PyObject *memory_stats(PyObject *module, PyObject *unused) {
    (void)unused;
    keel_census live = keel_live(context_of(module));
    return Py_BuildValue("{sksksksksksksksk}", "tensors", live.tensors, "storages", live.storages,
                         "nodes", live.nodes, "arrays", live.arrays, "others", live.others,
                         "handles", live.handles, "bytes", live.bytes, "peak_bytes",
                         live.peak_bytes);
}

/* A count up to `limit`, where 0 and None both stand for the default; -1 on failure. */
static Py_ssize_t setting(PyObject *object, Py_ssize_t limit) {
    Py_ssize_t count = object == Py_None ? 0 : PyNumber_AsSsize_t(object, PyExc_ValueError);
    if ((count < 0 || count > limit) && !PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "%zd is not between 0 and %zd", count, limit);
    }
    return count < 0 || count > limit ? -1 : count;
}

static PyObject *set_memory_budget(PyObject *module, PyObject *argument) {
    Py_ssize_t bytes = setting(argument, PY_SSIZE_T_MAX);
    if (bytes < 0) {
        return NULL;
    }
    keel_set_memory_budget(context_of(module), (size_t)bytes);
    return Py_NewRef(Py_None);
}

static PyObject *get_memory_budget(PyObject *module, PyObject *unused) {
    (void)unused;
    return PyLong_FromSize_t(keel_memory_budget(context_of(module)));
}

static PyObject *set_num_threads(PyObject *module, PyObject *argument) {
    Py_ssize_t threads = setting(argument, INT_MAX);
    if (threads < 0) {
        return NULL;
    }
    keel_set_threads(context_of(module), (int)threads);
    return Py_NewRef(Py_None);
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    (void)unused;
    return PyLong_FromLong(keel_threads(context_of(module)));
}

static PyObject *is_grad_enabled(PyObject *module, PyObject *unused) {
    (void)unused;
    const binding *keel = PyModule_GetState(module);
    return PyBool_FromLong(PyThread_tss_get(keel->no_grad) == NULL);
}

static PyObject *set_grad_enabled(PyObject *module, PyObject *argument) {
    binding *keel = PyModule_GetState(module);
    int enabled = PyObject_IsTrue(argument);
    if (enabled < 0) {
        return NULL;
    }
    return PyThread_tss_set(keel->no_grad, enabled ? NULL : keel) == 0 ? Py_NewRef(Py_None)
                                                                       : PyErr_NoMemory();
}

static const PyMethodDef functions[] = {
    {"live_objects", live_objects, METH_NOARGS,
     "live_objects()\n--\n\nThe number of live tensors, storages, graph nodes and tensor arrays."},
    {"memory_stats", memory_stats, METH_NOARGS,
     "memory_stats()\n--\n\nThe live objects of each kind, and the bytes in use now and at most."},
    {"set_memory_budget", set_memory_budget, METH_O,
     "set_memory_budget(bytes, /)\n--\n\nBeyond this, ops raise MemoryError. None is all memory."},
    {"get_memory_budget", get_memory_budget, METH_NOARGS,
     "get_memory_budget()\n--\n\nThe memory budget in bytes."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(threads, /)\n--\n\nHow many threads large ops use. None is all processors."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nHow many threads large ops use."},
    {"is_grad_enabled", is_grad_enabled, METH_NOARGS,
     "is_grad_enabled()\n--\n\nWhether ops on this thread record gradients."},
    {"_set_grad_enabled", set_grad_enabled, METH_O, NULL},
    {"_restore", tensor_restore, METH_VARARGS, NULL},
    {"_describe_ops", table_describe, METH_NOARGS, NULL},
    {0},
};

static int module_start(PyObject *module) {
    binding *keel = PyModule_GetState(module);
    keel->module = module;
    keel->cx = keel_context_create(NULL);
    keel->no_grad = PyThread_tss_alloc();
    if (keel->cx == NULL || keel->no_grad == NULL || PyThread_tss_create(keel->no_grad) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    keel->lender = lender_new();
    keel->docs = keel->lender == NULL ? NULL : PyList_New(0);
    bool done = keel->docs != NULL && dtypes_export(keel) && table_export(keel) &&
                PyModule_AddStringConstant(module, "__version__", KEEL_VERSION) == 0;
    return done ? 0 : -1;
}

/* Only the two classes lead back to the module. */
static int module_traverse(PyObject *module, visitproc visit, void *user) {
    const binding *keel = PyModule_GetState(module);
    int stop = keel->tensor.type == NULL ? 0 : visit((PyObject *)keel->tensor.type, user);
    return stop != 0 || keel->array.type == NULL ? stop : visit((PyObject *)keel->array.type, user);
}

static void class_free(wrapper_class *class) {
    Py_XDECREF(class->type);
    PyMem_Free(class->methods);
    PyMem_Free(class->getters);
    PyMem_Free(class->properties);
}

/* No wrapper is left, since each owns the module. Exports keep their memory by themselves. */
static void module_free(void *module) {
    binding *keel = PyModule_GetState(module);
    keel_context_destroy(keel->cx);
    lender_release(keel->lender);
    PyThread_tss_free(keel->no_grad);
    class_free(&keel->tensor);
    class_free(&keel->array);
    PyMem_Free(keel->functions);
    Py_XDECREF(keel->docs);
    Py_XDECREF(keel->numpy_empty);
    for (keel_dtype dtype = 0; dtype < KEEL_DTYPE_COUNT; dtype++) {
        Py_XDECREF(keel->dtypes[dtype]);
    }
}

PyMODINIT_FUNC PyInit__keel(void) {
    static const PyModuleDef_Slot slots[] = {{Py_mod_exec, module_start}, {0}};
    /* Not const only because CPython numbers it. */
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                     .m_name = "keel._keel",
                                     .m_doc = "Keel's C library. Use it through `keel`.",
                                     .m_size = sizeof(binding),
                                     .m_methods = (PyMethodDef *)functions,
                                     .m_slots = (PyModuleDef_Slot *)slots,
                                     .m_traverse = module_traverse,
                                     .m_free = module_free};
    return PyModuleDef_Init(&definition);
}

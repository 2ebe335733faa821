/* Runs each statement of a script twice: in the C runner, then in CPython on the Python module.
 *
 * The oracles catch a result or an exception that differs between the two; a reference too few or
 * too many, on success or on failure; and a tensor that is still live when the script's variables
 * are gone. Those that look at Python's objects are in interpreter.py and protocols.py.
 *
 * The C runner goes first and vouches for the statement, so CPython never meets a construct
 * outside the script language. Both use the module's one context. */
#include "python/binding.h"

#include "core/context.h"
#include "generator/generator.h"
#include "memory_files.h"
#include "support.h"

static struct {
    binding *keel;
    PyObject *interpreter; /* interpreter.py */
    PyObject *failing;     /* failing_call */
    keel_allocator allocator;
    PyMemAllocatorEx python_allocator;
    size_t countdown; /* allocations until one fails; 0 if none is to */
    bool onward;
    bool injected;
    size_t statements;
    size_t compared;
} harness;

typedef struct twins {
    keel_value script;
    keel_value run;
    memory_files *c_files;
    memory_files *python_files;
    PyObject *globals;
    PyObject *variables;
    bool op_failed; /* in this statement, so it will in Python too */
} twins;

/* For what the harness itself asks of Python. */
static PyObject *must(PyObject *result) {
    if (result == NULL) {
        PyErr_Print();
        fuzz_finding("an unexpected Python exception");
    }
    return result;
}

static bool failure_is_due(void) {
    bool due = harness.countdown == 1 || (harness.injected && harness.onward);
    harness.countdown -= harness.countdown > 0;
    harness.injected = harness.injected || due;
    return due;
}

static void *failing_allocate(void *user, size_t size) {
    return failure_is_due() ? NULL : harness.allocator.allocate(user, size);
}

static void *failing_malloc(void *user, size_t size) {
    return failure_is_due() ? NULL : harness.python_allocator.malloc(user, size);
}

static void *failing_calloc(void *user, size_t count, size_t size) {
    return failure_is_due() ? NULL : harness.python_allocator.calloc(user, count, size);
}

static void set_python_allocator(PyMemAllocatorEx *allocator) {
    PyMem_SetAllocator(PYMEM_DOMAIN_MEM, allocator);
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, allocator);
}

/* failing(nth, function, arguments, options) makes a call whose nth allocation fails, be it Keel's
 * or CPython's. It returns MemoryError if that ends the call with an ordinary error. */
static PyObject *failing_call(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    FUZZ_EXPECT(self == NULL && count == 4, "the harness misuses `failing`");
    PyMemAllocatorEx failing = harness.python_allocator;
    failing.malloc = failing_malloc;
    failing.calloc = failing_calloc;
    harness.countdown = PyLong_AsSize_t(args[0]);
    set_python_allocator(&failing);
    PyObject *result = PyObject_Call(args[1], args[2], args[3]);
    set_python_allocator(&harness.python_allocator);
    if (result == NULL && harness.injected && !PyErr_ExceptionMatches(PyExc_SystemError)) {
        PyErr_Clear();
        result = Py_NewRef(PyExc_MemoryError);
    }
    harness.countdown = 0;
    harness.injected = false;
    return result;
}

static void report(void) {
    fprintf(stderr, "Compared %zu of %zu statements\n", harness.compared, harness.statements);
}

/* With PYMEM_ALLOCATOR_MALLOC, ASan sees each Python object. */
static void start_python(void) {
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.allocator = PYMEM_ALLOCATOR_MALLOC;
    early.utf8_mode = 1;
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0;
    config.write_bytecode = 0;
    config.use_hash_seed = 1;
    bool started =
        !PyStatus_Exception(Py_PreInitialize(&early)) &&
        PyImport_AppendInittab("_keel", PyInit__keel) == 0 &&
        !PyStatus_Exception(PyConfig_SetBytesString(&config, &config.executable, KEEL_PYTHON)) &&
        !PyStatus_Exception(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);
    FUZZ_EXPECT(started && PyRun_SimpleString(
                               "import sys, _keel, _warnings\n"
                               "_warnings.filters.insert(0, ('ignore', None, Warning, None, 0))\n"
                               "sys.modules['keel._keel'] = _keel\n") == 0,
                "Python does not start");
    PyObject *paths = must(Py_BuildValue("[ss]", KEEL_PACKAGE_ROOT, KEEL_HARNESS_DIR));
    FUZZ_EXPECT(PyList_SetSlice(PySys_GetObject("path"), 0, 0, paths) == 0,
                "Python does not start");
    Py_DECREF(paths);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    start_python();
    harness.keel = PyModule_GetState(must(PyImport_ImportModule("_keel")));
    harness.interpreter = must(PyImport_ImportModule("interpreter"));
    static PyMethodDef failing = {"failing", AS_METHOD(failing_call), METH_FASTCALL};
    harness.failing = must(PyCFunction_New(&failing, NULL));
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &harness.python_allocator);
    keel_context *cx = harness.keel->cx;
    keel_set_threads(cx, 1);
    keel_set_memory_budget(cx, FUZZ_BUDGET);
    harness.allocator = cx->allocator;
    cx->allocator.allocate = failing_allocate;
    return atexit(report);
}

static const char *difference(keel_context *cx, keel_value value, PyObject *item);

static const char *items_difference(keel_context *cx, keel_value value, PyObject *const *objects,
                                    size_t count) {
    const char *found = value.count == count ? NULL : "the number of items";
    for (size_t i = 0; found == NULL && i < count; i++) {
        found = difference(cx, value.items[i], objects[i]);
    }
    return found;
}

static const char *dict_difference(keel_context *cx, keel_value value, PyObject *dict) {
    const char *found = value.count == 2 * (size_t)PyDict_Size(dict) ? NULL : "the number of keys";
    PyObject *pair[2];
    Py_ssize_t at = 0;
    for (size_t i = 0; found == NULL && PyDict_Next(dict, &at, &pair[0], &pair[1]); i += 2) {
        found = items_difference(cx, keel_items(KEEL_KIND_TUPLE, value.items + i, 2), pair, 2);
    }
    return found;
}

/* Compares what an op reads from each of two values, unless the budget is too tight to tell. */
static const char *op_difference(keel_context *cx, const keel_op *op, const keel_value *a,
                                 const keel_value *b, size_t count) {
    keel_value first = keel_call(cx, op, a, count, NULL);
    keel_value second = keel_call(cx, op, b, count, NULL);
    if (keel_check(first) == KEEL_ERROR_MEMORY || keel_check(second) == KEEL_ERROR_MEMORY) {
        return NULL;
    }
    return keel_check(first) != keel_check(second) ? op->name
           : keel_check(first) != KEEL_OK          ? NULL
                                          : fuzz_difference(cx, first, second, FUZZ_SAME_BITS);
}

static const char *wrapper_difference(keel_context *cx, keel_value a, keel_value b) {
    const char *found = fuzz_difference(cx, a, b, FUZZ_SAME_BITS);
    if (found == NULL && a.kind == KEEL_KIND_ARRAY) {
        found = op_difference(cx, &keel_op_array_len, &a, &b, 1);
        keel_value length = KEEL_CALL(cx, array_len, a);
        for (int64_t i = 0; found == NULL && i < length.integer; i++) {
            found = op_difference(cx, &keel_op_array_read, (keel_value[]){a, keel_int(i)},
                                  (keel_value[]){b, keel_int(i)}, 2);
        }
    }
    const keel_op *const properties[] = {&keel_op_stop_gradient, &keel_op_get_grad, &keel_op_lod};
    for (size_t i = 0; found == NULL && a.kind == KEEL_KIND_TENSOR && i < 3; i++) {
        found = op_difference(cx, properties[i], &a, &b, 1);
    }
    return found;
}

/* The value of an object that has no items, read without the module's help. */
static keel_value plain_value(PyObject *item) {
    if (PyUnicode_Check(item) || PyBytes_Check(item)) {
        Py_ssize_t size = 0;
        char *bytes = NULL;
        if (PyBytes_Check(item) && PyBytes_AsStringAndSize(item, &bytes, &size) == 0) {
            return (keel_value){KEEL_KIND_BYTES, (size_t)size, .text = bytes};
        }
        const char *text = PyUnicode_AsUTF8AndSize(item, &size);
        return keel_text(text, (size_t)size);
    }
    for (keel_dtype dtype = 0; dtype < KEEL_DTYPE_COUNT; dtype++) {
        if (item == harness.keel->dtypes[dtype]) {
            return keel_type(dtype);
        }
    }
    return PyBool_Check(item)    ? keel_bool(item == Py_True)
           : PyLong_Check(item)  ? keel_int(PyLong_AsLongLong(item))
           : PyFloat_Check(item) ? keel_float(PyFloat_AsDouble(item))
           : item == Py_None     ? keel_none()
           : item == Py_Ellipsis ? keel_blank(KEEL_KIND_ELLIPSIS, 0)
                                 : keel_string("an object of another kind");
}

static const char *difference(keel_context *cx, keel_value value, PyObject *item) {
    if (as_wrapper(item) != NULL) {
        value.count = 0; /* the runner marks a NumPy array here */
        return wrapper_difference(cx, value, as_wrapper(item)->value);
    }
    if (value.kind == KEEL_KIND_OBJECT && PyCapsule_CheckExact(item)) {
        return NULL;
    }
    if (value.kind == KEEL_KIND_DICT && PyDict_CheckExact(item)) {
        return dict_difference(cx, value, item);
    }
    if ((value.kind == KEEL_KIND_LIST && PyList_CheckExact(item)) ||
        (value.kind == KEEL_KIND_TUPLE && PyTuple_CheckExact(item))) {
        return items_difference(cx, value, PySequence_Fast_ITEMS(item), (size_t)Py_SIZE(item));
    }
    keel_value plain = plain_value(item);
    return PyErr_Occurred() ? "a value that C cannot hold" : fuzz_difference(cx, value, plain, 0);
}

static keel_status compare_variable(void *user, keel_context *cx, const char *name,
                                    keel_value value) {
    PyObject *item = PyDict_GetItemString(((twins *)user)->variables, name);
    const char *found = item == NULL ? "it is not bound" : difference(cx, value, item);
    FUZZ_EXPECT(found == NULL, "Python's result differs from C's: %s: %s", name, found);
    return KEEL_OK;
}

/* Calls an oracle that returns None, or what is wrong. Takes over the tuple of arguments. */
static void consult(const char *oracle, PyObject *arguments) {
    PyObject *verdict = PyObject_CallMethod(harness.interpreter, oracle, "N", must(arguments));
    if (verdict == NULL && PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        return;
    }
    FUZZ_EXPECT(must(verdict) == Py_None, "%s failed: %s", oracle, PyUnicode_AsUTF8(verdict));
    Py_DECREF(Py_None);
}

/* Python gives these operands of an operator their own turn: `x == capsule` is false, and
 * `"%s" % x` is text. */
static bool is_left_to_python(const keel_op *op, const keel_value *args, size_t count) {
    bool compares = op == &keel_op_equal || op == &keel_op_not_equal;
    return count == 2 &&
           ((compares && (args[0].kind == KEEL_KIND_OBJECT || args[1].kind == KEEL_KIND_OBJECT)) ||
            (op == &keel_op_remainder &&
             (args[0].kind == KEEL_KIND_STRING || args[0].kind == KEEL_KIND_BYTES)));
}

static keel_value watch_call(void *user, keel_context *cx, const keel_op *op,
                             const keel_value *args, size_t count, const char *const *names) {
    keel_value result = keel_call(cx, op, args, count, names);
    ((twins *)user)->op_failed =
        keel_check(result) != KEEL_OK && !is_left_to_python(op, args, count);
    return result;
}

static void use_files(memory_files *files, const keel_statement *about) {
    keel_set_io(harness.keel->cx, memory_files_io(files));
    memory_files_fail(files, about->fault == KEEL_FAULT_IO ? about->fault_at : 0,
                      about->fault_onward);
}

/* Returns the name of the exception's class, or "nothing". */
static const char *step_python(twins *t, const keel_statement *about, const char *line) {
    PyObject *code = Py_CompileString(line, "script", Py_file_input);
    FUZZ_EXPECT(code != NULL, "a statement of the script language is not Python: %s", line);
    use_files(t->python_files, about);
    harness.countdown = about->fault == KEEL_FAULT_ALLOCATION ? about->fault_at : 0;
    harness.onward = about->fault_onward;
    PyObject *result = PyEval_EvalCode(code, t->globals, t->variables);
    harness.countdown = 0;
    harness.onward = harness.injected = false;
    const char *raised = result != NULL ? "nothing" : ((PyTypeObject *)PyErr_Occurred())->tp_name;
    PyErr_Clear();
    Py_XDECREF(result);
    Py_DECREF(code);
    return raised;
}

static bool is(const char *exception, const char *name) { return strcmp(exception, name) == 0; }

/* Returns whether the two sides are still in step. They part, through no fault, where memory runs
 * out and where the runner refuses what Python may allow. */
static bool step(twins *t, size_t index, const char *line) {
    keel_context *cx = harness.keel->cx;
    const keel_statement *about = keel_script_statement(cx, t->script, index);
    uint64_t random = cx->random;
    const char *expected = NULL;
    t->op_failed = false;
    use_files(t->c_files, about);
    keel_status status = keel_run_step(cx, t->run, index, &expected);
    expected = status == KEEL_OK ? "nothing" : expected;
    if (status == KEEL_ERROR_MEMORY ||
        !(status == KEEL_OK || t->op_failed || is(expected, "NameError") ||
          is(expected, "AssertionError"))) {
        return false;
    }
    /* CPython's own wrappers of slots, such as x.__len__, take no keywords. */
    if (strstr(line, ".__") != NULL && strchr(strstr(line, ".__"), '=') != NULL) {
        return false;
    }
    cx->random = random;
    const char *raised = step_python(t, about, line);
    bool in_step = !is(raised, "MemoryError") && !is(raised, "Incomparable");
    if (in_step) {
        FUZZ_EXPECT(is(raised, expected), "Python's outcome differs from C's: %s, not %s, from %s",
                    raised, expected, line);
        in_step = keel_run_variables(cx, t->run, compare_variable, t) == KEEL_OK;
        harness.compared++;
    }
    consult("check_references", PyTuple_Pack(1, t->variables));
    return in_step;
}

static void run_both(keel_context *cx, keel_value script, char *text) {
    twins t = {script, .c_files = memory_files_create(), .python_files = memory_files_create()};
    t.run = keel_run_start(cx, script, &(keel_host){.call = watch_call, .user = &t});
    t.globals = must(Py_BuildValue("{sN}", "__builtins__",
                                   PyObject_GetAttrString(harness.interpreter, "BUILTINS")));
    t.variables = must(PyDict_New());
    unsigned long long seed = fuzz_hash(0, text, strlen(text));
    cx->random = 0;
    bool in_step = keel_check(t.run) == KEEL_OK;
    size_t index = 0;
    for (char *line; (line = strsep(&text, "\n")) != NULL && *line != '\0'; index++) {
        in_step = in_step && step(&t, index, line);
    }
    harness.statements += index;
    consult("check_protocols", Py_BuildValue("OKO", t.variables, seed, harness.failing));
    Py_DECREF(t.variables);
    Py_DECREF(t.globals);
    keel_release(cx, t.run);
    keel_set_io(cx, NULL);
    memory_files_destroy(t.c_files);
    memory_files_destroy(t.python_files);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    keel_context *cx = harness.keel->cx;
    keel_value script = keel_script_parse(cx, "input", (const char *)data, size);
    keel_value text = keel_script_text(cx, script);
    /* Through these names Python would reach what the runner has not vouched for. */
    if (keel_check(text) == KEEL_OK && strstr(text.text, "__builtins__") == NULL &&
        strstr(text.text, "__import__") == NULL) {
        char *lines = memcpy(fuzz_allocate(text.count + 1, 1), text.text, text.count);
        run_both(cx, script, lines);
        free(lines);
    }
    keel_release(cx, text);
    keel_release(cx, script);
    consult("check_census", PyTuple_New(0));
    /* What CPython caches would look like a leak to libFuzzer, which then scans the heap. */
    PyType_ClearCache();
    PyGC_Collect();
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return mutate_script(data, size, max_size, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t max_size, unsigned seed) {
    return cross_scripts(first, first_size, second, second_size, out, max_size, seed);
}

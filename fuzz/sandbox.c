#include "sandbox.h"
#include "stored_files.h"

#include "core/array.h"
#include "ops/op.h"

/* In bytes, and in the elements of an operand. */
#define SIZE_LIMIT (INT64_C(1) << 20)

__attribute__((weak)) keel_status fuzz_register_ops(keel_context *cx) {
    (void)cx;
    return KEEL_OK;
}

static keel_status negate_infer(keel_frame *f) {
    set_out_shape(f, f->in[0]);
    return KEEL_OK;
}

static keel_status negate_kernel(keel_frame *f) {
    for (int64_t i = 0; i < f->out.count; i++) {
        ((double *)f->out.data)[i] = -((const double *)f->in[0]->data)[i];
    }
    return KEEL_OK;
}

static keel_tensor negate_grad(keel_gradient *g, size_t input) {
    (void)input;
    return keel_call(g->cx, g->op, KEEL_VALUES(g->grad), NULL).tensor;
}

/* Puts registration, and the life of a registered op, under every harness. Its descriptor and text
 * are gone once this returns. */
static keel_status register_sample_op(keel_context *cx) {
    char name[] = "how";
    char choices[] = "plain|quick";
    char fallback[] = "plain";
    char doc[] = "Negates x.";
    keel_param params[] = {
        {"x", KEEL_PARAM_OPERAND, KEEL_PACKED},
        {name, KEEL_PARAM_CHOICE, .choices = choices, .optional = true,
         .fallback = keel_string(fallback)},
        {0},
    };
    keel_op op = {"registered_negate",
                  doc,
                  KEEL_AT_OPS,
                  .dtypes = KEEL_ONLY(KEEL_FLOAT64),
                  .params = params,
                  .infer = negate_infer,
                  .kernel = negate_kernel,
                  .grad = negate_grad};
    return keel_op_register(cx, &op, NULL);
}

void visit_tensors(keel_context *cx, keel_value value, tensor_visitor visit, void *user) {
    if (value.kind == KEEL_KIND_TENSOR) {
        tensor *x = tensor_of(cx, value.tensor);
        FUZZ_EXPECT(x != NULL, "a tensor's handle should be live: %s", keel_error(cx));
        visit(user, x);
    } else if (value.kind == KEEL_KIND_ARRAY) {
        const array *tensors = array_of(cx, value.array);
        FUZZ_EXPECT(tensors != NULL, "an array's handle should be live: %s", keel_error(cx));
        for (size_t i = 0; i < tensors->count; i++) {
            visit(user, tensors->items[i]);
        }
    } else if (value_has_items(value)) {
        for (size_t i = 0; i < value.count; i++) {
            visit_tensors(cx, value.items[i], visit, user);
        }
    }
}

void visit_arguments(keel_context *cx, const call *made, tensor_visitor visit, void *user) {
    visit_tensors(cx, keel_items(KEEL_KIND_TUPLE, made->args, made->count), visit, user);
}

typedef struct visitor {
    tensor_visitor visit;
    void *user;
} visitor;

static keel_status visit_variable(void *user, keel_context *cx, const char *name,
                                  keel_value value) {
    (void)name;
    const visitor *each = user;
    visit_tensors(cx, value, each->visit, each->user);
    return KEEL_OK;
}

void sandbox_variables(sandbox *box, variable_visitor visit, void *user) {
    size_t budget = keel_memory_budget(box->cx);
    keel_set_memory_budget(box->cx, ORACLE_BUDGET);
    keel_status status = keel_run_variables(box->cx, box->run, visit, user);
    FUZZ_EXPECT(status == KEEL_OK, "the variables cannot be read: %s", keel_error(box->cx));
    keel_set_memory_budget(box->cx, budget);
}

void visit_variables(sandbox *box, tensor_visitor visit, void *user) {
    sandbox_variables(box, visit_variable, &(visitor){visit, user});
}

bool takes_path(const keel_op *op) {
    for (size_t i = 0; op->params[i].name != NULL; i++) {
        if (op->params[i].type == KEEL_PARAM_PATH) {
            return true;
        }
    }
    return false;
}

const keel_param *call_param(const call *made, size_t argument) {
    const char *keyword = made->names != NULL ? made->names[argument] : NULL;
    for (size_t i = 0; made->op->params[i].name != NULL; i++) {
        if (keyword != NULL ? strcmp(keyword, made->op->params[i].name) == 0 : i == argument) {
            return &made->op->params[i];
        }
    }
    return NULL;
}

keel_value sandbox_call(sandbox *box, const call *made) {
    return keel_call(box->cx, made->op, made->args, made->count, made->names);
}

static void note_size(void *largest, tensor *x) {
    *(int64_t *)largest = max_i64(*(int64_t *)largest, x->layout.count);
}

/* The budget bounds memory but not time: a broadcast view can have 2^60 elements, and summing them
 * is legal. Only other views are taken of a tensor that the budget could not hold. */
static keel_value host_call(void *user, keel_context *cx, const keel_op *op, const keel_value *args,
                            size_t count, const char *const *names) {
    sandbox *box = user;
    call made = {op, args, count, names};
    int64_t largest = 0;
    visit_arguments(cx, &made, note_size, &largest);
    if (largest > SIZE_LIMIT && op->view == NULL) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_MEMORY, "too many elements for a harness"));
    }
    if (op == &keel_op_load) {
        add_stored_files(box->files);
    }
    keel_value result = (box->intercept != NULL ? box->intercept : sandbox_call)(box, &made);
    if (box->onlooker != NULL) {
        box->onlooker->after_call(box, &made, result);
    }
    return result;
}

static bool start_run(sandbox *box) {
    keel_context *cx = box->cx;
    box->files = memory_files_create();
    keel_set_io(cx, memory_files_io(box->files));
    box->run = keel_run_start(cx, box->script, &(keel_host){.call = host_call, .user = box});
    keel_set_memory_budget(cx, cx->bytes + SIZE_LIMIT);
    return keel_check(box->run) == KEEL_OK;
}

static void end_run(sandbox *box) {
    FUZZ_EXPECT(keel_release(box->cx, box->run) == KEEL_OK, "the run cannot be released: %s",
                keel_error(box->cx));
    memory_files_destroy(box->files);
}

bool sandbox_open(sandbox *box, const char *text, size_t size) {
    *box = (sandbox){0};
    keel_context *cx = box->cx = fuzz_context(&box->memory, 0);
    FUZZ_EXPECT(register_sample_op(cx) == KEEL_OK, "an op was not registered: %s", keel_error(cx));
    box->first_foreign_op = keel_op_count(cx);
    FUZZ_EXPECT(fuzz_register_ops(cx) == KEEL_OK, "an op was not registered: %s", keel_error(cx));

    box->script = keel_script_parse(cx, "script", text, size);
    if (!start_run(box)) {
        return false;
    }
    while (keel_script_statement(cx, box->script, box->statements) != NULL) {
        box->statements++;
    }
    return true;
}

void sandbox_rewind(sandbox *box) {
    end_run(box);
    box->refusals = 0;
    box->met_budget = false;
    box->intercept = NULL;
    box->onlooker = NULL;
    box->cx->random = 0;
    keel_set_grad_enabled(box->cx, true);
    keel_set_memory_budget(box->cx, ORACLE_BUDGET);
    FUZZ_EXPECT(start_run(box), "a script cannot be run again: %s", keel_error(box->cx));
}

const char *sandbox_step(sandbox *box, size_t index) {
    const char *exception = NULL;
    box->statement = keel_script_statement(box->cx, box->script, index);
    keel_status status = keel_run_step(box->cx, box->run, index, &exception);
    FUZZ_EXPECT(status != KEEL_ERROR_HANDLE, "a script met a dead handle: line %zu: %s",
                box->statement->line, keel_error(box->cx));
    box->refusals = fuzz_mix(box->refusals, status != KEEL_OK);
    box->met_budget |= status == KEEL_ERROR_MEMORY;
    if (box->onlooker != NULL) {
        box->onlooker->after_statement(box, index, status != KEEL_OK);
    }
    return exception;
}

void sandbox_run(sandbox *box) {
    for (size_t i = 0; i < box->statements; i++) {
        (void)sandbox_step(box, i);
    }
}

void sandbox_close(sandbox *box) {
    end_run(box);
    FUZZ_EXPECT(keel_release(box->cx, box->script) == KEEL_OK, "the script cannot be released: %s",
                keel_error(box->cx));
    fuzz_finish(box->cx, &box->memory);
}

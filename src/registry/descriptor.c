/* What dispatch takes for granted in an op's descriptor. */
#include "registry/call.h"

static bool takes_tensors(const keel_param *param) { return param->type <= KEEL_PARAM_TENSORS; }

/* Why dispatch could not rely on a parameter, or NULL. */
static const char *param_fault(const keel_op *op, size_t position) {
    const keel_param *param = &op->params[position];
    if (position == KEEL_MAX_PARAMS) {
        return "too many parameters";
    }
    if ((unsigned)param->type > KEEL_PARAM_FIXED ||
        (param->type == KEEL_PARAM_CHOICE && param->choices == NULL)) {
        return "a parameter without a type or its choices";
    }
    if (param->fallback.kind > KEEL_KIND_STRING || param->fallback.handle != 0 ||
        (param->fallback.kind == KEEL_KIND_STRING && param->fallback.text == NULL)) {
        return "a default that is not None, a number or a string";
    }
    if (position > 0 && takes_tensors(param) &&
        (param->type == KEEL_PARAM_TENSORS || op->params[0].type == KEEL_PARAM_TENSORS)) {
        return "a list of tensors that is not its first and only tensor parameter";
    }
    if ((param->flags & KEEL_OR_NUMBER) != 0 && param->type != KEEL_PARAM_OPERAND) {
        return "KEEL_OR_NUMBER on what is not an operand";
    }
    if (op->grad != NULL && (param->type == KEEL_PARAM_ARRAY ||
                             (param->type >= KEEL_PARAM_PATH && param->type <= KEEL_PARAM_ANY))) {
        return "a gradient rule and a parameter that a graph cannot keep";
    }
    return NULL;
}

const char *op_fault(const keel_op *op) {
    if (op->name[0] == '\0' || op->name[sizeof op->name - 1] != '\0' || op->doc == NULL ||
        op->params == NULL) {
        return "no name, documentation or parameter list";
    }
    if ((op->kernel != NULL) + (op->view != NULL) + (op->compose != NULL) != 1 ||
        (op->kernel != NULL) != (op->infer != NULL) || (op->compose != NULL && op->grad != NULL)) {
        return "the wrong set of rules";
    }
    size_t numbers = 0;
    for (size_t position = 0; op->params[position].name != NULL; position++) {
        const char *fault = param_fault(op, position);
        if (fault != NULL) {
            return fault;
        }
        numbers += (op->params[position].flags & KEEL_OR_NUMBER) != 0;
    }
    if (numbers > CALL_MAX_NUMBERS) {
        return "too many operands that may be numbers";
    }
    const keel_param *first = &op->params[0];
    bool has_first = first->name != NULL && first->type < KEEL_PARAM_TENSORS;
    bool always_first =
        has_first && !first->optional && (first->flags & (KEEL_OR_NUMBER | KEEL_OR_NONE)) == 0;
    if ((op->in_place && !has_first) ||
        ((op->view != NULL || (op->flags & KEEL_UPDATES) != 0) && !always_first)) {
        return "no tensor as its first parameter";
    }
    return NULL;
}

/* The ops that steer autograd. */
#include "autograd/graph.h"
#include "ops/op.h"

#define SELF {"x", KEEL_PARAM_TENSOR}

static keel_status backward_compose(keel_frame *f) {
    backward_request request = {KEEL_LIST(f->args[0]), KEEL_LIST(f->args[1]), f->args[2].integer};
    return graph_backward(f->cx, &request);
}

DEFINE_OP(backward, .doc = "Adds the gradient of x to the grad of every leaf behind it.",
          .places = KEEL_AS_METHOD, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS(SELF, {"grad_tensor", KEEL_PARAM_TENSOR, KEEL_DEFAULT_NONE},
                                {"retain_graph", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}),
          .compose = backward_compose);

enum { OUTPUTS, INPUTS, GRAD_OUTPUTS, RETAIN_GRAPH, CREATE_GRAPH, ONLY_INPUTS, ALLOW_UNUSED };

/* An argument that is one tensor or a list of them, as a list. */
static keel_status tensor_list(const keel_frame *f, size_t param, keel_value *list) {
    const keel_value *given = &f->args[param];
    *list = value_is_sequence(*given) ? *given : keel_items(KEEL_KIND_LIST, given, 1);
    for (size_t i = 0; i < list->count; i++) {
        keel_value item = list->items[i];
        if (item.kind != KEEL_KIND_TENSOR && !(param == GRAD_OUTPUTS && is_none(item))) {
            return keel_fail(f->cx, KEEL_ERROR_TYPE, "%s must be tensors, not %s",
                             f->op->params[param].name, value_kind_name(item));
        }
    }
    return list->count > 0
               ? KEEL_OK
               : keel_fail(f->cx, KEEL_ERROR_VALUE, "%s is empty", f->op->params[param].name);
}

static keel_status grad_compose(keel_frame *f) {
    backward_request request = {.create_graph = f->args[CREATE_GRAPH].integer};
    request.retain_graph =
        f->args[is_none(f->args[RETAIN_GRAPH]) ? CREATE_GRAPH : RETAIN_GRAPH].integer;
    keel_value inputs;
    TRY(tensor_list(f, OUTPUTS, &request.roots));
    TRY(tensor_list(f, INPUTS, &inputs));
    TRY(tensor_list(f, GRAD_OUTPUTS, &request.seeds));
    if (!is_none(f->args[GRAD_OUTPUTS]) && request.seeds.count != request.roots.count) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "there are %zu outputs but %zu grad_outputs",
                         request.roots.count, request.seeds.count);
    }
    return graph_gradients(f->cx, &request, inputs, f->args[ALLOW_UNUSED].integer, &f->result);
}

DEFINE_OP(grad, .doc = "A list of the gradients of the outputs' sum with respect to each input.",
          .places = KEEL_AT_TOP, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"outputs", KEEL_PARAM_DATA}, {"inputs", KEEL_PARAM_DATA},
                                {"grad_outputs", KEEL_PARAM_DATA, KEEL_DEFAULT_NONE},
                                {"retain_graph", KEEL_PARAM_BOOL, KEEL_DEFAULT_NONE},
                                {"create_graph", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                {"only_inputs", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(true)},
                                {"allow_unused", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                {"no_grad_vars", KEEL_PARAM_FIXED, KEEL_DEFAULT_NONE}),
          .compose = grad_compose);

static void set_grad(keel_context *cx, tensor *x, tensor *grad) {
    object_release(cx, x->grad);
    x->grad = grad;
}

/* As in Paddle, a gradient that backward made takes gradients itself, and an assigned one not. */
static keel_status get_grad_compose(keel_frame *f) {
    const tensor *x = tensor_argument(f, 0);
    if (x->grad == NULL) {
        return KEEL_OK;
    }
    tensor *alias = tensor_alias(f->cx, x->grad);
    TRY(keel_return(f, tensor_handle(f->cx, alias)));
    return x->grad_is_leaf ? graph_start_flow(f->cx, alias) : KEEL_OK;
}

const keel_op keel_op_get_grad = {
    "grad",
    "The accumulated gradient, or None.",
    KEEL_AS_PROPERTY,
    .params = KEEL_PARAMS(SELF),
    .compose = get_grad_compose,
};

static keel_status set_grad_compose(keel_frame *f) {
    tensor *copy = NULL;
    if (f->in[1] != NULL) {
        TRY(layout_check_fits(f->cx, f->in[1], f->in[0]));
        copy = tensor_copy(f->cx, tensor_argument(f, 1), f->dtype);
        if (copy == NULL) {
            return f->cx->status;
        }
    }
    set_grad(f->cx, tensor_argument(f, 0), copy);
    return KEEL_OK;
}

const keel_op keel_op_set_grad = {
    "grad",
    "Replaces the accumulated gradient with a copy of value, or drops it.",
    KEEL_AS_SETTER,
    KEEL_MUTATES,
    .params = KEEL_PARAMS(SELF, {"value", KEEL_PARAM_TENSOR, KEEL_OR_NONE}),
    .compose = set_grad_compose,
};

static keel_status clear_gradient_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    if (!f->args[1].integer) {
        set_grad(f->cx, x, NULL);
    } else if (x->grad != NULL) {
        loop_fill(f->cx, &x->grad->layout, &(element){.real = {0, 0}});
        storage_written(f->cx, x->grad->storage);
    }
    return KEEL_OK;
}

DEFINE_OP(clear_gradient, .doc = "Fills the accumulated gradient with zeros, or drops it.",
          .places = KEEL_AS_METHOD, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS(SELF, {"set_to_zero", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)}),
          .compose = clear_gradient_compose);

static keel_status clear_grad_compose(keel_frame *f) {
    return keel_return(f, CALL(f, clear_gradient, f->args[0]));
}

DEFINE_OP(clear_grad, .doc = "Fills the accumulated gradient with zeros.", .places = KEEL_AS_METHOD,
          .flags = KEEL_MUTATES, .params = KEEL_PARAMS(SELF), .compose = clear_grad_compose);

static keel_status detach_compose(keel_frame *f) {
    return keel_return(f, tensor_handle(f->cx, tensor_alias(f->cx, tensor_argument(f, 0))));
}

DEFINE_OP(detach, .doc = "A new tensor on the same elements, with no history.",
          .places = KEEL_AS_METHOD, .params = KEEL_PARAMS(SELF), .compose = detach_compose);

static keel_status detach_in_place_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    tensor_set_history(f->cx, x, NULL);
    graph_leave(f->cx, x);
    set_grad(f->cx, x, NULL);
    x->stop_gradient = true;
    return keel_return(f, f->args[0]);
}

DEFINE_OP(detach_, .doc = "Drops the history and the gradient of x, and returns x.",
          .places = KEEL_AS_METHOD, .flags = KEEL_MUTATES, .params = KEEL_PARAMS(SELF),
          .compose = detach_in_place_compose);

static keel_status stop_gradient_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    TRY(graph_update(f->cx, x));
    return keel_return(f, x->stop_gradient);
}

DEFINE_OP(stop_gradient, .doc = "Whether no gradient flows to x.", .places = KEEL_AS_PROPERTY,
          .params = KEEL_PARAMS(SELF), .compose = stop_gradient_compose);

static keel_status set_stop_gradient_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    if (!f->args[1].integer) {
        return graph_start_flow(f->cx, x);
    }
    TRY(graph_update(f->cx, x));
    if (!x->stop_gradient) {
        graph_leave(f->cx, x);
        x->stop_gradient = true;
    }
    return KEEL_OK;
}

const keel_op keel_op_set_stop_gradient = {
    "stop_gradient",
    "Stops or starts the flow of gradients to x.",
    KEEL_AS_SETTER,
    KEEL_MUTATES,
    .params = KEEL_PARAMS(SELF, {"value", KEEL_PARAM_BOOL}),
    .compose = set_stop_gradient_compose,
};

static keel_status is_leaf_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    TRY(graph_update(f->cx, x));
    return keel_return(f, keel_bool(x->history == NULL || graph_is_leaf(x->history)));
}

DEFINE_OP(is_leaf, .doc = "Whether x is not the result of a recorded op.",
          .places = KEEL_AS_PROPERTY, .params = KEEL_PARAMS(SELF), .compose = is_leaf_compose);

static keel_status retain_grads_compose(keel_frame *f) {
    tensor *x = tensor_argument(f, 0);
    TRY(graph_update(f->cx, x));
    if (x->history != NULL) {
        x->history->sink = x;
    }
    return KEEL_OK;
}

DEFINE_OP(retain_grads, .doc = "Makes backward fill the grad of x although it is no leaf.",
          .places = KEEL_AS_METHOD, .flags = KEEL_MUTATES, .params = KEEL_PARAMS(SELF),
          .compose = retain_grads_compose);

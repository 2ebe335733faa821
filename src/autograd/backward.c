/* The backward pass. All gradients are computed before any `grad` is changed or any node released,
 * so a pass that fails can be run again. */
#include "autograd/node.h"

#include "core/loop.h"

#include <keel/ops.h>

typedef struct pass {
    keel_context *cx;
    const backward_request *request;
    bool to_sinks; /* the nodes wanted are those with a tensor to receive their gradient */
    node *first;   /* every node behind the roots, each before its sources, and retained */
} pass;

static tensor *tensor_at(const pass *p, keel_value list, size_t index) {
    return tensor_of(p->cx, list.items[index].tensor);
}

static bool needs_gradient(const node *n) { return n != NULL && (n->wanted || n->feeds); }

/* A depth-first walk. While a node is open its link is its parent; then it is the list's. */
static void collect(pass *p, node *root) {
    node *open = NULL;
    node *next = root;
    do {
        if (next != NULL && !next->visited) {
            object_retain(next);
            next->visited = true;
            next->cursor = 0;
            next->link = open;
            open = next;
        }
        next = NULL;
        if (open != NULL && open->cursor < open->count) {
            next = open->inputs[open->cursor++].source;
        } else if (open != NULL) {
            node *done = open;
            open = done->link;
            done->link = p->first;
            p->first = done;
            const tensor *sink = done->history.sink;
            /* A leaf whose tensor has gone still counts, so that errors do not depend on that. */
            if (p->to_sinks && (done->op == NULL || (sink != NULL && !sink->stop_gradient))) {
                done->wanted = true;
            }
            for (size_t i = 0; i < done->count; i++) {
                done->feeds = done->feeds || needs_gradient(done->inputs[i].source);
            }
        }
    } while (open != NULL);
}

static void drop_gradient(keel_context *cx, node *n) {
    if (n->gradient.bits != 0) {
        handle_release_held(cx, n->gradient.bits);
    }
    n->gradient = (keel_tensor){0};
}

/* `gradient` is a handle that nothing else will release. */
static keel_status set_gradient(keel_context *cx, node *n, keel_tensor gradient) {
    TRY(keel_check(gradient));
    handle_hold(cx, gradient.bits);
    drop_gradient(cx, n);
    n->gradient = gradient;
    return KEEL_OK;
}

static keel_status accumulate(keel_context *cx, node *n, keel_tensor gradient) {
    return set_gradient(cx, n,
                        n->gradient.bits != 0
                            ? keel_add(cx, n->gradient, gradient)
                            : tensor_handle(cx, object_retain(tensor_of(cx, gradient))));
}

/* Undoes the broadcasting and the promotion that an input went through. */
static keel_status fit(const keel_gradient *g, const port *input, keel_tensor *gradient) {
    keel_context *cx = g->cx;
    const tensor *given = tensor_of(cx, *gradient);
    if (given == NULL) {
        return cx->status;
    }
    const keel_layout *have = &given->layout;
    int extra = have->rank - input->rank;
    int64_t axes[KEEL_MAX_RANK];
    size_t count = 0;
    bool fits = extra >= 0;
    for (int axis = 0; fits && axis < have->rank; axis++) {
        if (axis < extra || have->shape[axis] != input->shape[axis - extra]) {
            fits = axis < extra || input->shape[axis - extra] == 1;
            axes[count++] = axis;
        }
    }
    if (!fits) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME, "the gradient rule of %s gave shape %s for %s",
                         g->op->name, SHAPE_TEXT(have),
                         INTS_TEXT(input->shape, (size_t)input->rank));
    }
    bool keepdim = count > (size_t)extra;
    if (count > 0) {
        *gradient = KEEL_OP(cx, sum, *gradient, keel_ints(axes, count), keel_none(), keepdim);
    }
    if (keepdim && extra > 0) {
        *gradient = KEEL_OP(cx, squeeze, *gradient, keel_ints(axes, (size_t)extra));
    }
    if (have->dtype != input->dtype) {
        *gradient = KEEL_OP(cx, cast, *gradient, keel_type(input->dtype));
    }
    return keel_check(*gradient);
}

static keel_status apply_rule(keel_context *cx, const node *n) {
    keel_gradient g = {.cx = cx, .op = n->op, .grad = n->gradient, .args = n->args, .node = n};
    keel_dtype work = node_work_dtype(n);
    if (work != n->output.dtype) {
        g.grad = KEEL_OP(cx, cast, g.grad, keel_type(work));
        TRY(keel_check(g.grad));
    }
    for (size_t i = 0; i < n->count; i++) {
        const port *input = &n->inputs[i];
        if (!needs_gradient(input->source)) {
            continue;
        }
        keel_tensor total = input->source->gradient;
        bool lent = total.bits != 0 && input->dtype == work && !cx->recording &&
                    tensor_is_exclusive(tensor_of(cx, total));
        g.total = lent ? total : (keel_tensor){0};
        keel_tensor gradient = n->op->grad(&g, i);
        if (!lent || !keel_same(cx, gradient, total)) {
            TRY(fit(&g, input, &gradient));
            TRY(accumulate(cx, input->source, gradient));
        }
    }
    return KEEL_OK;
}

static keel_status visit(keel_context *cx, node *n) {
    if (n->released && n->op == NULL) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME, "a leaf was reshaped in place after its use");
    }
    if (!n->feeds) {
        return KEEL_OK;
    }
    if (n->released) {
        return keel_fail(cx, KEEL_ERROR_RUNTIME,
                         "the graph was already released at %s; pass retain_graph=True to the "
                         "earlier call",
                         n->op->name);
    }
    keel_scope scope = keel_scope_open(cx);
    TRY(keel_check(scope));
    keel_status status = apply_rule(cx, n);
    scope_close_into(cx, scope, NULL);
    if (!n->wanted) {
        drop_gradient(cx, n);
    }
    return status;
}

static keel_status seed_root(const pass *p, size_t index) {
    keel_context *cx = p->cx;
    const tensor *root = tensor_at(p, p->request->roots, index);
    keel_value seeds = p->request->seeds;
    keel_value seed = index < seeds.count ? seeds.items[index] : keel_none();
    if (seed.kind == KEEL_KIND_TENSOR) {
        const keel_layout *given = &tensor_of(cx, seed.tensor)->layout;
        if (!layout_same_shape(given, &root->layout) || given->dtype != root->layout.dtype) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "the gradient given is %s %s for a %s %s result",
                             keel_dtype_name(given->dtype), SHAPE_TEXT(given),
                             keel_dtype_name(root->layout.dtype), SHAPE_TEXT(&root->layout));
        }
    }
    node *n = (node *)graph_edge(root);
    if (!needs_gradient(n)) {
        return KEEL_OK;
    }
    if (seed.kind != KEEL_KIND_TENSOR) {
        seed = KEEL_CALL(cx, ones, layout_shape(&root->layout), keel_type(root->layout.dtype));
    }
    return accumulate(cx, n, seed.tensor);
}

static tensor *receiver_of(const pass *p, const node *n) {
    tensor *sink = n->history.sink;
    return p->to_sinks && n->wanted && sink != NULL && !sink->stop_gradient ? sink : NULL;
}

/* Gives a wanted gradient memory of its own, and adds to a leaf's the `grad` that it will replace.
 * As in Paddle, a retained one starts afresh. */
static keel_status settle(const pass *p, node *n) {
    keel_context *cx = p->cx;
    if (!tensor_is_exclusive(tensor_of(cx, n->gradient))) {
        TRY(set_gradient(cx, n, keel_clone(cx, n->gradient)));
    }
    if (p->request->create_graph) {
        /* As in Paddle, even a constant one takes gradients. */
        return graph_start_flow(cx, tensor_of(cx, n->gradient));
    }
    const tensor *sink = receiver_of(p, n);
    if (sink == NULL || sink->grad == NULL || n->op != NULL) {
        return KEEL_OK;
    }
    keel_tensor old = tensor_handle(cx, object_retain(sink->grad));
    keel_tensor sum = keel_add_(cx, n->gradient, old);
    keel_release(cx, old);
    keel_release(cx, sum);
    return keel_check(sum);
}

static keel_status compute(pass *p) {
    keel_context *cx = p->cx;
    keel_value roots = p->request->roots;
    for (size_t i = 0; i < roots.count; i++) {
        collect(p, (node *)graph_edge(tensor_at(p, roots, i)));
    }
    for (size_t i = 0; i < roots.count; i++) {
        TRY(seed_root(p, i));
    }
    for (node *n = p->first; n != NULL; n = n->link) {
        if (n->gradient.bits != 0) {
            TRY(visit(cx, n));
        }
    }
    for (node *n = p->first; n != NULL; n = n->link) {
        if (n->gradient.bits != 0) {
            TRY(settle(p, n));
        }
    }
    return KEEL_OK;
}

static keel_status update_all(const pass *p, keel_value list) {
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].kind == KEEL_KIND_TENSOR) {
            TRY(graph_update(p->cx, tensor_at(p, list, i)));
        }
    }
    return KEEL_OK;
}

static keel_status start(const pass *p) {
    if (p->cx->in_backward) {
        return keel_fail(p->cx, KEEL_ERROR_RUNTIME, "a gradient rule cannot run a backward pass");
    }
    return update_all(p, p->request->roots);
}

static keel_status run(pass *p) {
    keel_context *cx = p->cx;
    bool recording = keel_set_grad_enabled(cx, p->request->create_graph);
    cx->in_backward = true;
    keel_status status = compute(p);
    cx->in_backward = false;
    keel_set_grad_enabled(cx, recording);
    return status;
}

/* As in Paddle, an alias of the old gradient sees the new one. */
static void deliver(keel_context *cx, tensor *sink, tensor *gradient) {
    sink->grad_is_leaf = sink->grad_is_leaf || sink->grad == NULL;
    if (sink->grad == NULL || tensor_is_exclusive(sink->grad)) {
        object_release(cx, sink->grad);
        sink->grad = object_retain(gradient);
    } else {
        loop_copy(cx, &sink->grad->layout, &gradient->layout);
        storage_written(cx, sink->grad->storage);
    }
}

/* Commits the pass if `status` is KEEL_OK, and in any case clears its marks. */
static keel_status finish(const pass *p, keel_status status) {
    keel_context *cx = p->cx;
    for (node *n = p->first, *next = NULL; n != NULL; n = next) {
        tensor *sink = receiver_of(p, n);
        if (status == KEEL_OK && sink != NULL && n->gradient.bits != 0) {
            deliver(cx, sink, tensor_of(cx, n->gradient));
        }
        if (status == KEEL_OK && n->feeds && !p->request->retain_graph) {
            node_release_saved(cx, n);
        }
        drop_gradient(cx, n);
        n->visited = n->wanted = n->feeds = false;
        next = n->link;
        object_release(cx, n);
    }
    return status;
}

keel_status graph_backward(keel_context *cx, const backward_request *request) {
    pass p = {cx, request, .to_sinks = true};
    TRY(start(&p));
    return finish(&p, run(&p));
}

static void mark_wanted(const pass *p, keel_value inputs, bool wanted) {
    for (size_t i = 0; i < inputs.count; i++) {
        node *n = (node *)graph_edge(tensor_at(p, inputs, i));
        if (n != NULL) {
            n->wanted = wanted;
        }
    }
}

static keel_status list_gradients(const pass *p, keel_value inputs, bool allow_unused,
                                  keel_value *gradients) {
    keel_value *items = keel_scratch(p->cx, inputs.count, sizeof *items);
    if (items == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    for (size_t i = 0; i < inputs.count; i++) {
        const node *n = (node *)graph_edge(tensor_at(p, inputs, i));
        bool used = n != NULL && n->gradient.bits != 0;
        if (!used && !allow_unused) {
            return keel_fail(p->cx, KEEL_ERROR_VALUE,
                             "no gradient reaches input %zu; pass allow_unused=True to get None",
                             i);
        }
        items[i] = used ? keel_tensor_value(n->gradient) : keel_none();
    }
    *gradients = keel_retain(p->cx, keel_items(KEEL_KIND_LIST, items, inputs.count));
    return keel_check(*gradients);
}

keel_status graph_gradients(keel_context *cx, const backward_request *request, keel_value inputs,
                            bool allow_unused, keel_value *gradients) {
    pass p = {cx, request, .to_sinks = false};
    TRY(start(&p));
    TRY(update_all(&p, inputs));
    mark_wanted(&p, inputs, true);
    keel_status status = run(&p);
    if (status == KEEL_OK) {
        status = list_gradients(&p, inputs, allow_unused, gradients);
    }
    mark_wanted(&p, inputs, false);
    return finish(&p, status);
}

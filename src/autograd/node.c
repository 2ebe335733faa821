/* Making and freeing nodes, and handing their saved values to gradient rules. */
#include "autograd/node.h"

#include "core/cast.h"
#include "core/value.h"

#include <keel/ops.h>

void node_release_saved(keel_context *cx, node *self) {
    for (size_t i = 0; i <= self->count; i++) {
        port *p = i < self->count ? &self->inputs[i] : &self->output;
        object_release(cx, p->saved);
        p->saved = NULL;
    }
    self->released = true;
}

/* Drops a node's sources. Those that it alone kept alive are put on `*dying` instead. */
static void drop_sources(keel_context *cx, node *self, node **dying) {
    for (size_t i = 0; i < self->count; i++) {
        node *source = self->inputs[i].source;
        self->inputs[i].source = NULL;
        if (source != NULL && source->history.header.references == 1) {
            source->link = *dying;
            *dying = source;
        } else {
            object_release(cx, source);
        }
    }
}

static void node_clear(keel_context *cx, object *self) {
    node *dying = NULL;
    node_release_saved(cx, (node *)self);
    drop_sources(cx, (node *)self, &dying);
    while (dying != NULL) {
        node *next = dying;
        dying = next->link;
        drop_sources(cx, next, &dying);
        object_release(cx, next);
    }
}

static const object_class node_class = {"a graph node", TALLY_NODES, node_clear};

static node *node_new(keel_context *cx, size_t size) {
    node *self = object_new(cx, &node_class, size);
    if (self != NULL) {
        self->history.sink = NULL;
        self->op = NULL;
        self->released = self->visited = self->wanted = self->feeds = false;
        self->gradient = (keel_tensor){0};
        self->output.saved = NULL;
        self->count = 0;
    }
    return self;
}

bool graph_is_leaf(const history *self) { return self != NULL && ((const node *)self)->op == NULL; }

keel_status graph_make_leaf(keel_context *cx, tensor *x) {
    node *leaf = node_new(cx, sizeof *leaf);
    if (leaf == NULL) {
        return cx->status;
    }
    tensor_set_history(cx, x, &leaf->history);
    leaf->history.sink = x;
    object_release(cx, leaf);
    return KEEL_OK;
}

static const int64_t *keep_ints(int64_t **room, const int64_t *ints, size_t count) {
    int64_t *kept = *room;
    for (size_t i = 0; i < count; i++) {
        kept[i] = ints[i];
    }
    *room += count;
    return kept;
}

static size_t port_ints(const tensor *x, bool saved) {
    return x != NULL ? (size_t)x->layout.rank * (saved ? 2 : 1) : 0;
}

static void set_port(port *p, int64_t **room, const tensor *x, bool saved) {
    const keel_layout *layout = &x->layout;
    p->source = NULL;
    p->saved = NULL;
    p->dtype = layout->dtype;
    p->rank = layout->rank;
    p->shape = keep_ints(room, layout->shape, (size_t)layout->rank);
    if (saved) {
        keep_ints(room, layout->strides, (size_t)layout->rank);
        p->saved = object_retain(x->storage);
        p->version = x->storage->version;
        p->offset = tensor_offset(x);
    }
}

keel_status graph_make_dead_end(keel_context *cx, const keel_op *op, tensor *x) {
    node *self = node_new(cx, sizeof *self);
    if (self == NULL) {
        return cx->status;
    }
    self->op = op;
    x->history = &self->history;
    x->stop_gradient = false;
    return KEEL_OK;
}

static bool has_flag(const keel_op *op, size_t input, uint32_t flag) {
    return (keel_input_param(op, input)->flags & flag) != 0;
}

static node *node_of_call(const keel_frame *f, size_t params, tensor *const *tensors,
                          const tensor *result) {
    const keel_op *op = f->op;
    bool saves_output = (op->flags & KEEL_SAVES_OUTPUT) != 0;
    size_t count = f->in_count;
    while (f->in[count - 1] == NULL) {
        count--;
    }
    size_t ints = port_ints(result, saves_output);
    for (size_t i = 0; i < count; i++) {
        ints += port_ints(tensors[i], has_flag(op, i, KEEL_SAVED));
    }
    for (size_t i = 0; i < params; i++) {
        ints += f->args[i].kind == KEEL_KIND_INTS ? f->args[i].count : 0;
    }
    node *self = node_new(f->cx, sizeof *self + count * sizeof(port) + params * sizeof(keel_value) +
                                     ints * sizeof(int64_t));
    if (self == NULL) {
        return NULL;
    }
    keel_value *args = (keel_value *)&self->inputs[count];
    int64_t *room = (int64_t *)&args[params];
    for (size_t i = 0; i < params; i++) {
        static const keel_value none;
        value_copy(&args[i], f->args[i].kind <= KEEL_KIND_INTS ? &f->args[i] : &none);
        if (args[i].kind == KEEL_KIND_INTS) {
            args[i].ints = keep_ints(&room, args[i].ints, args[i].count);
        }
    }
    for (size_t i = 0; i < count; i++) {
        port *p = &self->inputs[i];
        if (tensors[i] == NULL) {
            *p = (port){.dtype = f->work};
        } else {
            set_port(p, &room, tensors[i], has_flag(op, i, KEEL_SAVED));
            p->source =
                has_flag(op, i, KEEL_CONSTANT) ? NULL : object_retain(graph_edge(tensors[i]));
        }
    }
    self->op = op;
    self->args = args;
    self->count = count;
    set_port(&self->output, &room, result, saves_output);
    return self;
}

keel_status graph_record(const keel_frame *f, size_t params, tensor *const *tensors,
                         tensor *result) {
    bool needed = false;
    for (size_t i = 0; i < f->in_count; i++) {
        if (tensors[i] != NULL) {
            TRY(graph_update(f->cx, tensors[i]));
            needed = needed || !(tensors[i]->stop_gradient || has_flag(f->op, i, KEEL_CONSTANT));
        }
    }
    if (!keel_dtype_in(result->layout.dtype, KEEL_FLOATS)) {
        return needed ? graph_make_dead_end(f->cx, f->op, result) : KEEL_OK;
    }
    if (f->op->view != NULL) {
        TRY(graph_join(f->cx, tensors[0], result));
    }
    if (needed) {
        result->history = (history *)node_of_call(f, params, tensors, result);
        if (result->history == NULL) {
            return f->cx->status;
        }
        result->stop_gradient = false;
    }
    return KEEL_OK;
}

/* A saved value as a tensor. It has its history back if the pass is itself being recorded. */
static keel_tensor restore(const keel_gradient *g, const port *p, const node *origin) {
    keel_context *cx = g->cx;
    if (p == NULL || p->saved == NULL || p->saved->version != p->version) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_RUNTIME,
                                     "the gradient of %s needs a tensor that %s", g->op->name,
                                     p != NULL && p->saved != NULL
                                         ? "an in-place op has since changed"
                                         : "the op does not save"))
            .tensor;
    }
    keel_layout layout;
    layout.dtype = p->dtype;
    layout.rank = p->rank;
    for (int axis = 0; axis < p->rank; axis++) {
        layout.shape[axis] = p->shape[axis];
        layout.strides[axis] = p->shape[p->rank + axis];
    }
    tensor *x = tensor_view(cx, p->saved, &layout, p->offset);
    if (x != NULL && cx->recording && origin != NULL) {
        x->history = object_retain((node *)origin);
        x->stop_gradient = false;
    }
    return tensor_handle(cx, x);
}

static keel_tensor restore_number(keel_context *cx, keel_value number, keel_dtype dtype) {
    void *data = NULL;
    keel_tensor x = keel_allocate(cx, dtype, 0, NULL, &data);
    keel_status status = data != NULL ? element_set(cx, data, dtype, number) : KEEL_OK;
    return status == KEEL_OK ? x : keel_failed(status).tensor;
}

static keel_tensor in_work_dtype(const keel_gradient *g, const port *p, keel_tensor x) {
    keel_dtype work = node_work_dtype(g->node);
    return p->dtype == work ? x : KEEL_OP(g->cx, cast, x, keel_type(work));
}

keel_tensor keel_saved(const keel_gradient *g, size_t input) {
    if (input >= g->node->count) {
        return restore(g, NULL, NULL);
    }
    const port *p = &g->node->inputs[input];
    if (p->shape == NULL && value_is_number(g->args[input])) {
        return restore_number(g->cx, g->args[input], p->dtype);
    }
    keel_tensor x = restore(g, p, p->source);
    return keel_input_param(g->op, input)->type == KEEL_PARAM_TENSOR ? x : in_work_dtype(g, p, x);
}

keel_tensor keel_saved_output(const keel_gradient *g) {
    return in_work_dtype(g, &g->node->output, restore(g, &g->node->output, g->node));
}

keel_value keel_input_shape(const keel_gradient *g, size_t input) {
    const port *p = input < g->node->count ? &g->node->inputs[input] : NULL;
    return p != NULL && p->shape != NULL ? keel_ints(p->shape, (size_t)p->rank) : keel_none();
}

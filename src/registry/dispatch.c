/* The one road to an op's rules. */
#include "registry/call.h"

#include "autograd/graph.h"
#include "core/loop.h"
#include "core/value.h"

#include <math.h>

enum { MAX_CALL_DEPTH = 32 };

/* Hands a tensor to the call's scope. Returns it, or NULL. */
static tensor *in_scope(keel_context *cx, tensor *x) {
    return keel_check(tensor_handle(cx, x)) == KEEL_OK ? x : NULL;
}

static keel_status pack_inputs(call *c) {
    keel_frame *f = &c->frame;
    for (size_t i = 0; i < f->in_count; i++) {
        const keel_param *param = keel_input_param(f->op, i);
        if (c->tensors[i] == NULL || (param->flags & KEEL_PACKED) == 0) {
            continue;
        }
        keel_dtype dtype = param->type == KEEL_PARAM_TENSOR ? f->in[i]->dtype : f->work;
        if (!f->in[i]->contiguous || f->in[i]->dtype != dtype) {
            const tensor *packed = in_scope(f->cx, tensor_copy(f->cx, c->tensors[i], dtype));
            if (packed == NULL) {
                return f->cx->status;
            }
            f->in[i] = &packed->layout;
        }
    }
    return KEEL_OK;
}

static const keel_layout *find_empty_input(const keel_frame *f) {
    for (size_t i = 0; i < f->in_count; i++) {
        if (f->in[i] != NULL && f->in[i]->count == 0) {
            return f->in[i];
        }
    }
    return NULL;
}

/* Fills `out`, and calls the kernel only if it has elements to work on. */
static keel_status compute(keel_frame *f) {
    if (f->out.count == 0) {
        return KEEL_OK;
    }
    const keel_layout *empty = find_empty_input(f);
    if (empty == NULL || f->op->empty == KEEL_EMPTY_KERNEL) {
        return f->op->kernel(f);
    }
    if ((f->op->flags & KEEL_UPDATES) != 0) {
        return KEEL_OK;
    }
    if (f->op->empty == KEEL_EMPTY_REFUSED) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "has no result for an empty input of shape %s",
                         SHAPE_TEXT(empty));
    }
    element identity;
    TRY(element_set(f->cx, &identity, f->out.dtype,
                    f->op->empty == KEEL_EMPTY_NAN ? keel_float(NAN)
                                                   : keel_int(f->op->empty == KEEL_EMPTY_ONE)));
    loop_fill(f->cx, &f->out, &identity);
    return KEEL_OK;
}

/* That of the first tensor which has one, if its rows are still the result's rows. */
static lod *inherited_lod(const call *c, const keel_layout *result) {
    bool broadcasts = (c->frame.op->flags & KEEL_ELEMENTWISE) != 0;
    for (size_t i = 0; i < c->frame.in_count; i++) {
        const tensor *x = c->tensors[i];
        if (x != NULL && x->lod != NULL && lod_fits(x->lod, result) &&
            (!broadcasts || x->layout.rank == result->rank)) {
            return x->lod;
        }
    }
    return NULL;
}

/* Sets the result, and gives it its LoD and its place in the graph. */
static keel_status finish(call *c, tensor *result) {
    keel_frame *f = &c->frame;
    if (result == NULL) {
        return f->cx->status;
    }
    c->made = result;
    if ((f->op->flags & KEEL_KEEPS_LOD) != 0) {
        result->lod = object_retain(inherited_lod(c, &result->layout));
    }
    bool records = f->cx->recording && f->op->grad != NULL && (c->has_past || f->op->view != NULL);
    return records ? graph_record(f, c->params, c->tensors, result) : KEEL_OK;
}

/* A tensor for the inferred result: an input that was given up if one will do, or a new one. */
static tensor *make_result(const call *c, keel_dtype dtype) {
    const keel_frame *f = &c->frame;
    bool may_reuse = (f->op->flags & KEEL_ELEMENTWISE) != 0 && !(f->cx->recording && c->has_past);
    for (uint32_t rest = may_reuse ? c->given_up : 0; rest != 0; rest &= rest - 1) {
        tensor *x = c->tensors[__builtin_ctz(rest)];
        if (x->layout.dtype == dtype && layout_same_shape(&x->layout, &f->out)) {
            return object_retain(x);
        }
    }
    return tensor_new(f->cx, dtype, f->out.rank, f->out.shape);
}

static void release_given_up(const call *c) {
    for (uint32_t rest = c->given_up; rest != 0; rest &= rest - 1) {
        keel_release(c->frame.cx, c->frame.args[__builtin_ctz(rest)]);
    }
}

static keel_status run_kernel(call *c, tensor *target) {
    keel_frame *f = &c->frame;
    keel_context *cx = f->cx;
    TRY(pack_inputs(c));
    f->out.dtype = f->dtype;
    f->out.rank = 0;
    TRY(f->op->infer(f));
    if (target != NULL) {
        TRY(layout_check_fits(cx, &f->out, &target->layout));
        layout_assign(&f->out, &target->layout);
        return compute(f);
    }
    keel_dtype dtype = f->out.dtype;
    bool wide = dtype == f->dtype && (f->op->flags & KEEL_ELEMENTWISE) == 0;
    tensor *result = make_result(c, wide ? f->work : dtype);
    if (result == NULL) {
        return cx->status;
    }
    layout_assign(&f->out, &result->layout);
    if ((f->op->flags & KEEL_UPDATES) != 0) {
        loop_copy(cx, &f->out, f->in[0]);
    }
    keel_status status = compute(f);
    if (status != KEEL_OK) {
        object_release(cx, result);
        return status;
    }
    if (result->layout.dtype != dtype) {
        tensor *narrow = tensor_copy(cx, result, dtype);
        object_release(cx, result);
        result = narrow;
    }
    status = finish(c, result);
    release_given_up(c);
    return status;
}

static keel_status run_view(call *c) {
    keel_frame *f = &c->frame;
    const tensor *source = c->tensors[0];
    layout_assign(&f->out, &source->layout);
    f->offset = 0;
    TRY(f->op->view(f));
    if (f->result.kind != KEEL_KIND_NONE) {
        return KEEL_OK;
    }
    int64_t offset = 0;
    if (!checked_add(tensor_offset(source), f->offset, &offset)) {
        offset = -1;
    }
    tensor *view = tensor_view(f->cx, source->storage, &f->out, offset);
    if (view != NULL) {
        view->unlinked = source->unlinked || !f->cx->recording;
    }
    return finish(c, view);
}

keel_status call_run(call *c, tensor *target) {
    const keel_op *op = c->frame.op;
    if (op->compose != NULL) {
        return op->compose(&c->frame);
    }
    return op->view != NULL ? run_view(c) : run_kernel(c, target);
}

static keel_status dispatch(call *c, const keel_value *args, size_t count,
                            const char *const *names) {
    keel_frame *f = &c->frame;
    if (f->cx->depth > MAX_CALL_DEPTH) {
        return keel_fail(f->cx, KEEL_ERROR_RUNTIME, "ops call ops more than %d deep",
                         MAX_CALL_DEPTH);
    }
    TRY(call_bind(c, args, count, names));
    TRY(call_promote(c));
    return f->op->in_place ? call_in_place(c) : call_run(c, NULL);
}

/* The status of the first failed argument, which is passed on with its message intact. */
static keel_status failure_among(const keel_value *args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        TRY(keel_check(args[i]));
    }
    return KEEL_OK;
}

keel_value keel_call(keel_context *cx, const keel_op *op, const keel_value *args, size_t count,
                     const char *const *names) {
    keel_status status = failure_among(args, count);
    if (status != KEEL_OK) {
        cx->status = status;
        return keel_failed(status);
    }
    if (op == NULL || (op->owner != NULL && op->owner != cx)) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_VALUE, "this context has no such op"));
    }
    call c; /* large, and filled in stage by stage */
    c.frame.cx = cx;
    c.frame.op = op;
    c.frame.result = keel_none();
    c.made = NULL;
    keel_scope scope = keel_scope_open(cx);
    status = keel_check(scope);
    if (status == KEEL_OK) {
        cx->depth++;
        status = dispatch(&c, args, count, names);
        cx->depth--;
    }
    if (status == KEEL_OK && c.made != NULL) {
        return keel_tensor_value((keel_tensor){scope_close_into(cx, scope, c.made)});
    }
    object_release(cx, c.made);
    keel_value result =
        keel_scope_return(cx, scope, status == KEEL_OK ? c.frame.result : keel_failed(status));
    if (result.kind == KEEL_KIND_FAILED && cx->depth == 0) {
        return keel_failed(keel_fail(cx, keel_check(result), "%s: %s", op->name, keel_error(cx)));
    }
    return result;
}

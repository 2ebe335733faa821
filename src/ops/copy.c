/* Copies and casts. */
#include "autograd/graph.h"
#include "ops/op.h"

#define CAST_PARAMS KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"dtype", KEEL_PARAM_DTYPE})

DEFINE_OP(clone, .doc = "A contiguous copy, through which gradients flow.",
          .places = KEEL_EVERYWHERE, .flags = KEEL_KEEPS_LOD,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}), .infer = infer_same,
          .kernel = kernel_copy, .grad = grad_identity);

static keel_status contiguous_compose(keel_frame *f) {
    return keel_return(f, f->in[0]->contiguous ? f->args[0] : CALL(f, clone, f->args[0]));
}

DEFINE_OP(contiguous, .doc = "x itself if it is row-major with no gaps, else such a copy.",
          .places = KEEL_AS_METHOD, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = contiguous_compose);

static keel_status cast_infer(keel_frame *f) {
    f->out.dtype = f->args[1].dtype;
    TRY(cast_check(f->cx, f->out.dtype, f->dtype));
    return infer_same(f);
}

DEFINE_OP(cast, .doc = "A copy in another dtype. Floats saturate as integers, and NaN becomes 0.",
          .places = KEEL_EVERYWHERE, .flags = KEEL_KEEPS_LOD, .params = CAST_PARAMS,
          .infer = cast_infer, .kernel = kernel_copy, .grad = grad_identity);

static keel_status astype_compose(keel_frame *f) {
    return keel_return(f, f->args[1].dtype == f->dtype ? f->args[0]
                                                       : CALL(f, cast, f->args[0], f->args[1]));
}

DEFINE_OP(astype, .doc = "x itself if it has that dtype, else a cast.", .places = KEEL_AS_METHOD,
          .params = CAST_PARAMS, .compose = astype_compose);

DEFINE_OP(cast_, .doc = "Gives x another dtype, and so other memory than its views have.",
          .places = KEEL_EVERYWHERE, .flags = KEEL_RESHAPES, .in_place = true,
          .params = CAST_PARAMS, .compose = astype_compose);

static keel_status copy_infer(keel_frame *f) {
    TRY(cast_check(f->cx, f->dtype, f->in[1]->dtype));
    return infer_broadcast(f);
}

static keel_status copy_second(keel_frame *f) {
    loop_copy(f->cx, &f->out, f->in[1]);
    return KEEL_OK;
}

static keel_tensor copy_grad(keel_gradient *g, size_t input) {
    return input == 0 ? grad_zero(g, input) : g->grad;
}

DEFINE_OP(copy_, .doc = "Overwrites x with src, broadcast and cast.", .places = KEEL_AS_METHOD,
          .flags = KEEL_ELEMENTWISE, .in_place = true,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"src", KEEL_PARAM_TENSOR}),
          .infer = copy_infer, .kernel = copy_second, .grad = copy_grad);

static keel_status fill_kernel(keel_frame *f) {
    element value;
    TRY(element_set(f->cx, &value, f->dtype, f->args[1]));
    loop_fill(f->cx, &f->out, &value);
    return KEEL_OK;
}

DEFINE_OP(fill_, .doc = "Sets every element to value.", .places = KEEL_AS_METHOD,
          .flags = KEEL_ELEMENTWISE, .dtypes = KEEL_COMPUTABLE, .in_place = true,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"value", KEEL_PARAM_NUMBER}),
          .infer = infer_same, .kernel = fill_kernel, .grad = grad_zero);

static keel_status zero_kernel(keel_frame *f) {
    loop_fill(f->cx, &f->out, &(element){.real = {0, 0}});
    return KEEL_OK;
}

DEFINE_OP(zero_, .doc = "Sets every element to zero.", .places = KEEL_AS_METHOD,
          .flags = KEEL_ELEMENTWISE, .in_place = true,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}), .infer = infer_same,
          .kernel = zero_kernel, .grad = grad_zero);

/* Copies into a tensor of the same shape and dtype. */
static keel_status copy_exactly(keel_frame *f, keel_value to, keel_value from) {
    const tensor *source = tensor_of(f->cx, from.tensor);
    if (source == NULL) {
        return f->cx->status;
    }
    TRY(layout_check_fits(f->cx, &source->layout, &tensor_of(f->cx, to.tensor)->layout));
    return keel_check(CALL(f, copy_, to, from));
}

static bool reads_as_floats(keel_value data) {
    bool found = data.kind == KEEL_KIND_FLOAT || (value_is_sequence(data) && data.count == 0);
    for (size_t i = 0; !found && value_is_sequence(data) && i < data.count; i++) {
        found = reads_as_floats(data.items[i]);
    }
    return found;
}

/* Paddle's assign reads data through NumPy, whose floats are float64, and gives a number one axis.
 */
static keel_value as_numpy_would(keel_frame *f, keel_value data) {
    keel_value list = value_is_number(data) ? keel_items(KEEL_KIND_LIST, &data, 1) : data;
    return CALL(f, to_tensor, list, reads_as_floats(data) ? keel_type(KEEL_FLOAT64) : keel_none());
}

static keel_status assign_compose(keel_frame *f) {
    bool is_tensor = f->args[0].kind == KEEL_KIND_TENSOR;
    keel_value x = is_tensor ? f->args[0] : as_numpy_would(f, f->args[0]);
    if (is_none(f->args[1])) {
        return keel_return(f, is_tensor ? CALL(f, clone, x) : x);
    }
    TRY(copy_exactly(f, f->args[1], x));
    return keel_return(f, f->args[1]);
}

DEFINE_OP(assign, .doc = "A copy of x, made in output if that is given.",
          .places = KEEL_AT_TOP | KEEL_AT_TENSOR, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_DATA},
                                {"output", KEEL_PARAM_TENSOR, KEEL_DEFAULT_NONE}),
          .compose = assign_compose);

static keel_status set_value_compose(keel_frame *f) {
    /* A leaf has no history to record the write in, but its aliases may have one to distrust. */
    keel_value leaf = CALL(f, is_leaf, f->args[0]);
    TRY(keel_check(leaf));
    bool recording = f->cx->recording;
    keel_set_grad_enabled(f->cx, recording && !leaf.integer);
    keel_status status = copy_exactly(f, f->args[0], CALL(f, detach, f->args[1]));
    keel_set_grad_enabled(f->cx, recording);
    if (status == KEEL_OK && recording && leaf.integer) {
        graph_distrust_aliases(tensor_argument(f, 0));
    }
    return status;
}

DEFINE_OP(set_value,
          .doc = "Overwrites x, which may be a leaf, with a constant of its shape and dtype.",
          .places = KEEL_AS_METHOD, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"value", KEEL_PARAM_TENSOR}),
          .compose = set_value_compose);

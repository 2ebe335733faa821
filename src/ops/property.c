/* What a tensor says about its shape and dtype. */
#include "ops/op.h"

#define DEFINE_PROPERTY(id, spelling, where, text, value)                                          \
    static keel_status get_##id(keel_frame *f) {                                                   \
        const keel_layout *x = f->in[0];                                                           \
        return keel_return(f, value);                                                              \
    }                                                                                              \
    const keel_op keel_op_##id = {.name = #spelling,                                               \
                                  .doc = (text),                                                   \
                                  .places = (where),                                               \
                                  .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),                 \
                                  .compose = get_##id}

DEFINE_PROPERTY(tensor_shape, shape, KEEL_AS_PROPERTY, "The extent of each axis, as a list.",
                keel_retain(f->cx, layout_shape(x)));
DEFINE_PROPERTY(tensor_dtype, dtype, KEEL_AS_PROPERTY, "The type of the elements.",
                keel_type(x->dtype));
DEFINE_PROPERTY(ndim, ndim, KEEL_AS_PROPERTY, "The number of axes.", x->rank);
DEFINE_PROPERTY(dim, dim, KEEL_AS_METHOD, "The number of axes.", x->rank);
DEFINE_PROPERTY(tensor_size, size, KEEL_AS_PROPERTY, "The number of elements.", x->count);
DEFINE_PROPERTY(numel, numel, KEEL_EVERYWHERE, "The number of elements, as a 0-d int64 tensor.",
                keel_from_data(f->cx, KEEL_INT64, 0, x->shape, &x->count, sizeof x->count));
DEFINE_PROPERTY(is_contiguous, is_contiguous, KEEL_AS_METHOD,
                "Whether the elements lie in row-major order with no gaps.",
                keel_bool(x->contiguous));
DEFINE_PROPERTY(tensor_len, __len__, KEEL_AS_METHOD, "The extent of the first axis.",
                x->rank > 0
                    ? keel_int(x->shape[0])
                    : keel_failed(keel_fail(f->cx, KEEL_ERROR_TYPE, "a 0-d tensor has no length")));

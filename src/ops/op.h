/* What every file of ops starts from. */
#ifndef KEEL_OPS_OP_H
#define KEEL_OPS_OP_H

#include "core/cast.h"
#include "core/loop.h"
#include "core/tensor.h"
#include "core/value.h"

#include <keel/ops.h>

#include <inttypes.h>

/* DEFINE_OP(id, fields...) defines keel_op_ID, named ID. List it in keel/ops/ to put it in the
 * table; an op that only other ops call is left out and has no places. */
#define DEFINE_OP(id, ...) const keel_op keel_op_##id = {.name = #id, __VA_ARGS__}

/* The same, with the in-place form ID_ beside it. */
#define DEFINE_OP_AND_IN_PLACE(id, ...)                                                            \
    DEFINE_OP(id, __VA_ARGS__);                                                                    \
    DEFINE_OP(id##_, .in_place = true, __VA_ARGS__)

/* Calls an op from a rule, given the rule's frame or gradient. TEMP is for a result that goes
 * straight to a kernel and nowhere else: a formula then needs a few tensors, and not one for each
 * step. */
#define OP(rule, id, ...) KEEL_OP((rule)->cx, id, __VA_ARGS__)
#define TEMP(rule, id, ...) tensor_give_up((rule)->cx, OP(rule, id, __VA_ARGS__))
#define CALL(rule, id, ...) KEEL_CALL((rule)->cx, id, __VA_ARGS__)

static inline bool is_none(keel_value value) { return value.kind == KEEL_KIND_NONE; }

/* The tensor behind a tensor argument, which dispatch has checked. */
static inline tensor *tensor_argument(const keel_frame *f, size_t param) {
    return tensor_of(f->cx, f->args[param].tensor);
}

/* Gives the result the rank and shape of `like`. */
void set_out_shape(keel_frame *f, const keel_layout *like);

/* The parameters of most ops of one or two operands. */
#define X_PARAM(flags) {"x", KEEL_PARAM_OPERAND, flags}
#define Y_PARAM(flags) {"y", KEEL_PARAM_OPERAND, flags}

/* Shape rules: that of the first tensor, and that which all tensors broadcast to. */
keel_status infer_same(keel_frame *f);
keel_status infer_broadcast(keel_frame *f);

/* The kernel that copies the first tensor, broadcast and cast. */
keel_status kernel_copy(keel_frame *f);

/* Gradient rules: the result's gradient as it is, and zeros. */
keel_tensor grad_identity(keel_gradient *g, size_t input);
keel_tensor grad_zero(keel_gradient *g, size_t input);

/* The gradient rule of a view that picks each element at most once: zeros, with the result's
 * gradient written through the same view. */
keel_tensor grad_of_view(keel_gradient *g, size_t input);

#endif

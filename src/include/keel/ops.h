/* The built-in ops, as C sees them. `keel ops` prints their signatures.
 *
 *     keel_tensor h = keel_relu(cx, keel_add(cx, keel_matmul(cx, x, w), b));
 *     keel_tensor loss = KEEL_OP(cx, mean, KEEL_OP(cx, pow, h, 2), KEEL_LIST(0, 1));
 *     keel_status status = keel_check(KEEL_CALL(cx, backward, loss)); */
#ifndef KEEL_OPS_H
#define KEEL_OPS_H

#include <keel/op.h>

/* Calls a built-in op with positional arguments, each of which goes through KEEL_VALUE. KEEL_OP
 * is for an op that returns a tensor. */
#define KEEL_CALL(cx, id, ...) keel_call(cx, &keel_op_##id, KEEL_VALUES(__VA_ARGS__), NULL)
#define KEEL_OP(cx, id, ...) keel_as_tensor(KEEL_CALL(cx, id, __VA_ARGS__))

static inline KEEL_MUST_USE keel_tensor keel_as_tensor(keel_value value) { return value.tensor; }

/* Each op has a descriptor, keel_op_ID. One that is listed as unary or binary also has a function
 * keel_ID of one or two tensors, which leaves other parameters at their defaults. */
#define KEEL_ENTRY(id) KEEL_API const keel_op keel_op_##id;
#define KEEL_UNARY(id)                                                                             \
    KEEL_ENTRY(id)                                                                                 \
    static inline KEEL_MUST_USE keel_tensor keel_##id(keel_context *cx, keel_tensor x) {           \
        keel_value argument = keel_tensor_value(x);                                                \
        return keel_call(cx, &keel_op_##id, &argument, 1, NULL).tensor;                            \
    }
#define KEEL_BINARY(id)                                                                            \
    KEEL_ENTRY(id)                                                                                 \
    static inline KEEL_MUST_USE keel_tensor keel_##id(keel_context *cx, keel_tensor x,             \
                                                      keel_tensor y) {                             \
        keel_value arguments[] = {keel_tensor_value(x), keel_tensor_value(y)};                     \
        return keel_call(cx, &keel_op_##id, arguments, 2, NULL).tensor;                            \
    }
#include <keel/ops/all.def>
#undef KEEL_ENTRY
#undef KEEL_UNARY
#undef KEEL_BINARY

/* Python's operators on tensors. Indexing is the methods __getitem__ and __setitem__. */
typedef struct keel_operator {
    const char *symbol; /* "+" */
    const char *method; /* "add", as in __add__ and __radd__ */
    int operands;
    const keel_op *op;
} keel_operator;

/* Ends with an entry that has no symbol. */
KEEL_API const keel_operator keel_operators[];

#endif

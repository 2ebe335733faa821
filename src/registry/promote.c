/* Paddle's type promotion.
 *
 * A tensor with axes outweighs a 0-d one, which outweighs a number. The heavier operand's dtype
 * wins unless the other is of a higher category: bool, then integer, then float. Two tensors with
 * axes may differ only if both are floats. */
#include "registry/call.h"

#include "core/value.h"

typedef enum weight { NO_OPERAND, NUMBER, ZERO_D, WITH_AXES } weight;

typedef struct operand {
    keel_dtype dtype;
    weight weight;
} operand;

static int category(keel_dtype dtype) {
    return (dtype != KEEL_BOOL) + keel_dtype_in(dtype, KEEL_FLOATS);
}

/* The smallest compute type that holds two different ones. */
static keel_dtype wider(keel_dtype a, keel_dtype b) {
    uint32_t both = KEEL_ONLY(a) | KEEL_ONLY(b);
    if (both == (KEEL_ONLY(KEEL_INT8) | KEEL_ONLY(KEEL_UINT8))) {
        return KEEL_INT16;
    }
    if (both == KEEL_HALVES) {
        return KEEL_FLOAT32;
    }
    return a > b ? a : b;
}

static keel_status reconcile(const keel_frame *f, operand *total, operand next, bool must_agree) {
    operand heavy = total->weight >= next.weight ? *total : next;
    operand light = total->weight >= next.weight ? next : *total;
    uint32_t both = KEEL_ONLY(heavy.dtype) | KEEL_ONLY(light.dtype);
    uint32_t allowed = light.weight == WITH_AXES ? KEEL_FLOATS : KEEL_COMPUTABLE;
    if ((both & ~allowed) != 0 || (must_agree && light.weight != NUMBER)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "cannot mix %s and %s; cast one of them",
                         keel_dtype_name(total->dtype), keel_dtype_name(next.dtype));
    }
    *total = heavy;
    if (heavy.weight == light.weight || category(light.dtype) > category(heavy.dtype)) {
        total->dtype = wider(heavy.dtype, light.dtype);
    }
    return KEEL_OK;
}

static inline keel_status combine(const keel_frame *f, operand *total, operand next,
                                  bool must_agree) {
    if (total->weight != NO_OPERAND && total->dtype != next.dtype) {
        return reconcile(f, total, next, must_agree);
    }
    total->dtype = next.dtype;
    total->weight = total->weight > next.weight ? total->weight : next.weight;
    return KEEL_OK;
}

static bool is_number_operand(const call *c, size_t input) {
    return c->frame.in[input] == NULL && c->frame.op->params[input].type == KEEL_PARAM_OPERAND &&
           value_is_number(c->frame.args[input]);
}

static keel_status promote_mixed(call *c) {
    keel_frame *f = &c->frame;
    operand total = {KEEL_FLOAT32, NO_OPERAND};
    for (size_t i = 0; i < f->in_count; i++) {
        const keel_layout *in = f->in[i];
        keel_param_type type = keel_input_param(f->op, i)->type;
        if (in != NULL && type != KEEL_PARAM_TENSOR) {
            TRY(combine(f, &total, (operand){in->dtype, in->rank > 0 ? WITH_AXES : ZERO_D},
                        type == KEEL_PARAM_TENSORS || (f->op->flags & KEEL_SAME_DTYPE) != 0));
        } else if (is_number_operand(c, i)) {
            static const keel_dtype dtypes[] = {[KEEL_KIND_BOOL] = KEEL_BOOL,
                                                [KEEL_KIND_INT] = KEEL_INT64,
                                                [KEEL_KIND_FLOAT] = KEEL_FLOAT32};
            TRY(combine(f, &total, (operand){dtypes[f->args[i].kind], NUMBER}, false));
        }
    }
    f->dtype = total.dtype;
    return KEEL_OK;
}

/* The dtype that all operands have or, if there are none, that of the first tensor. */
static keel_dtype common_dtype(const call *c) {
    if (c->operand_dtypes != 0) {
        return (keel_dtype)__builtin_ctz(c->operand_dtypes);
    }
    const keel_layout *first = call_first_tensor(c);
    return first != NULL ? first->dtype : KEEL_FLOAT32;
}

/* A 0-d integer that lost the promotion must fit the dtype that won, as a number must. */
static inline keel_status check_narrowing(const keel_frame *f, size_t input) {
    const keel_layout *in = f->in[input];
    if (in == NULL || in->dtype == f->dtype || !keel_dtype_in(f->dtype, KEEL_INTEGERS) ||
        keel_input_param(f->op, input)->type != KEEL_PARAM_OPERAND || in->rank > 0) {
        return KEEL_OK;
    }
    element unused;
    return element_set(f->cx, &unused, f->dtype, element_get(in->data, in->dtype));
}

keel_status call_promote(call *c) {
    keel_frame *f = &c->frame;
    bool mixed = (c->operand_dtypes & (c->operand_dtypes - 1)) != 0;
    if (mixed) {
        TRY(promote_mixed(c));
    } else {
        f->dtype = common_dtype(c);
    }
    if ((f->op->flags & KEEL_INTS_TO_FLOAT) != 0 &&
        keel_dtype_in(f->dtype, KEEL_COMPUTABLE & ~KEEL_FLOATS)) {
        f->dtype = KEEL_FLOAT32;
    }
    if (f->op->dtypes != 0 && !keel_dtype_in(f->dtype, f->op->dtypes)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "%s is not supported", keel_dtype_name(f->dtype));
    }
    f->work = (f->op->flags & KEEL_WIDENS) != 0 ? cast_work_dtype(f->dtype) : f->dtype;

    size_t numbers = 0;
    for (size_t i = 0; mixed && i < f->in_count; i++) {
        if (!is_number_operand(c, i)) {
            TRY(check_narrowing(f, i));
            continue;
        }
        keel_layout *layout = &c->numbers[numbers];
        element *value = &c->number_values[numbers++];
        if (f->work != f->dtype && f->work == KEEL_INT32) {
            TRY(element_set(f->cx, value, f->dtype, f->args[i])); /* for its range check */
        }
        TRY(element_set(f->cx, value, f->work, f->args[i]));
        layout_of_element(layout, f->work, value);
        f->in[i] = layout;
    }
    return KEEL_OK;
}

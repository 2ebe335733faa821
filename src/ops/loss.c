/* The two ends of a network: embeddings and losses. */
#include "ops/shape.h"

/* Ids and labels do not count from the end, as indices do. */
static keel_status refuse_negative(const keel_frame *f, const char *what, keel_tensor ids) {
    const tensor *given = tensor_of(f->cx, ids);
    if (given == NULL) {
        return f->cx->status;
    }
    keel_value least = given->layout.count > 0 ? CALL(f, tolist, OP(f, min, ids)) : keel_int(0);
    TRY(keel_check(least));
    return least.integer >= 0 ? KEEL_OK
                              : keel_fail(f->cx, KEEL_ERROR_INDEX, "%s %" PRId64 " is negative",
                                          what, least.integer);
}

/* The entries of `table` for each of the ids. */
static keel_tensor look_up(const keel_frame *f, keel_value table, keel_tensor ids) {
    return OP(f, getitem, table, OP(f, astype, ids, keel_type(KEEL_INT64)));
}

static keel_status embedding_compose(keel_frame *f) {
    const keel_layout *weight = f->in[1];
    if (weight->rank != 2) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "weight must be a matrix, not of shape %s",
                         SHAPE_TEXT(weight));
    }
    keel_tensor ids = OP(f, astype, f->args[0], keel_type(KEEL_INT64));
    TRY(refuse_negative(f, "id", ids));
    keel_tensor rows = look_up(f, f->args[1], ids);
    if (is_none(f->args[2])) {
        return keel_return(f, f->in[0]->rank > 0 ? rows : OP(f, clone, rows));
    }
    int64_t padding = f->args[2].integer;
    if (padding < -weight->shape[0] || padding >= weight->shape[0]) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE,
                         "padding_idx %" PRId64 " is outside %" PRId64 " rows", padding,
                         weight->shape[0]);
    }
    keel_tensor is_padding = OP(f, equal, ids, padding < 0 ? padding + weight->shape[0] : padding);
    return keel_return(f, OP(f, where, OP(f, unsqueeze, is_padding, -1), 0, rows));
}

DEFINE_OP(embedding, .doc = "The row of weight for each id in x; zeros for padding_idx.",
          .places = KEEL_AT_FUNCTIONAL, .dtypes = KEEL_NUMBERS,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR, .dtypes = KEEL_INTEGERS},
                                {"weight", KEEL_PARAM_OPERAND},
                                {"padding_idx", KEEL_PARAM_INT, KEEL_DEFAULT_NONE},
                                {"max_norm", KEEL_PARAM_FIXED, KEEL_DEFAULT_NONE},
                                {"norm_type", KEEL_PARAM_FIXED, KEEL_DEFAULT_FLOAT(2.0)},
                                {"sparse", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(false)},
                                {"scale_grad_by_freq", KEEL_PARAM_FIXED, KEEL_DEFAULT_BOOL(false)}),
          .compose = embedding_compose);

#define REDUCTION_PARAM                                                                            \
    {"reduction", KEEL_PARAM_CHOICE, .choices = "mean|sum|none", KEEL_DEFAULT_STRING("mean")}

static keel_tensor reduce_losses(const keel_frame *f, keel_value reduction, keel_tensor losses) {
    if (keel_is(reduction, "none")) {
        return losses;
    }
    return keel_is(reduction, "sum") ? OP(f, sum, losses) : OP(f, mean, losses);
}

static keel_status mse_loss_compose(keel_frame *f) {
    keel_value work = keel_type(f->work);
    keel_tensor errors =
        TEMP(f, subtract, OP(f, astype, f->args[0], work), OP(f, astype, f->args[1], work));
    keel_tensor loss = reduce_losses(f, f->args[2], OP(f, square, errors));
    return keel_return(f, OP(f, astype, loss, keel_type(f->dtype)));
}

DEFINE_OP(mse_loss, .doc = "The squared difference of input and label.",
          .places = KEEL_AT_FUNCTIONAL, .flags = KEEL_WIDENS, .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_OPERAND}, {"label", KEEL_PARAM_OPERAND},
                                REDUCTION_PARAM),
          .compose = mse_loss_compose);

enum { INPUT, LABEL, WEIGHT, IGNORE_INDEX, REDUCTION, SOFT_LABEL, AXIS, USE_SOFTMAX };

static keel_status check_labels(const keel_frame *f) {
    const keel_layout *input = f->in[INPUT];
    const keel_layout *label = f->in[LABEL];
    const keel_layout *weight = f->in[WEIGHT];
    bool soft = f->args[SOFT_LABEL].integer;
    int64_t axis = f->args[AXIS].integer;
    TRY(axis_require(f->cx, &axis, input->rank));
    if (soft ? label->dtype != input->dtype : !keel_dtype_in(label->dtype, KEEL_INTEGERS)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "%s labels cannot be %s", soft ? "soft" : "hard",
                         keel_dtype_name(label->dtype));
    }
    if (soft && f->args[IGNORE_INDEX].integer > 0) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "soft labels have no index to ignore");
    }
    /* Hard labels have the class axis as 1, or lack it. */
    bool lacks = !soft && label->rank == input->rank - 1;
    bool matches = lacks || label->rank == input->rank;
    for (int i = 0; matches && i < label->rank; i++) {
        int64_t wanted = input->shape[i + (lacks && i >= axis)];
        matches = label->shape[i] == (!soft && !lacks && i == axis ? 1 : wanted);
    }
    if (!matches) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "label %s does not match input %s",
                         SHAPE_TEXT(label), SHAPE_TEXT(input));
    }
    if (weight != NULL && (weight->rank != 1 || weight->shape[0] != input->shape[axis])) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "weight %s does not match %" PRId64 " classes",
                         SHAPE_TEXT(weight), input->shape[axis]);
    }
    return KEEL_OK;
}

/* Scores are shares or, after softmax, their logarithms. */
static keel_tensor log_shares(const keel_frame *f, keel_tensor scores) {
    return f->args[USE_SOFTMAX].integer ? scores : OP(f, log, scores);
}

/* Each sample's loss and its weight, with the class axis as 1. Without a weight, `*weights` may be
 * left empty. */

static keel_status soft_losses(const keel_frame *f, keel_tensor scores, keel_tensor *losses,
                               keel_tensor *weights) {
    keel_value axis = f->args[AXIS];
    keel_value label = f->args[LABEL];
    *losses = OP(
        f, neg, OP(f, sum, OP(f, multiply, label, log_shares(f, scores)), axis, keel_none(), true));
    if (f->in[WEIGHT] != NULL) {
        keel_tensor by_class = f->args[WEIGHT].tensor;
        for (int64_t i = axis.integer + 1; i < f->in[INPUT]->rank; i++) {
            by_class = OP(f, unsqueeze, by_class, -1);
        }
        *weights = OP(f, sum, OP(f, multiply, label, by_class), axis, keel_none(), true);
    }
    return keel_check(*losses);
}

static keel_status hard_losses(const keel_frame *f, keel_tensor scores, keel_tensor *losses,
                               keel_tensor *weights) {
    keel_tensor label = OP(f, astype, f->args[LABEL], keel_type(KEEL_INT64));
    if (f->in[LABEL]->rank < f->in[INPUT]->rank) {
        label = OP(f, unsqueeze, label, f->args[AXIS]);
    }
    keel_tensor counted = OP(f, not_equal, label, f->args[IGNORE_INDEX]);
    label = OP(f, where, counted, label, 0);
    TRY(refuse_negative(f, "label", label));
    keel_tensor picked = OP(f, take_along_axis, scores, label, f->args[AXIS]);
    picked = OP(f, where, counted, picked, !f->args[USE_SOFTMAX].integer); /* a share of 1 */
    *losses = OP(f, subtract, 0, log_shares(f, picked));
    /* As in Paddle, a negative ignore_index does not take its samples out of an unweighted mean. */
    if (f->in[WEIGHT] != NULL) {
        *weights = OP(f, where, counted, look_up(f, f->args[WEIGHT], label), 0);
    } else if (f->args[IGNORE_INDEX].integer >= 0) {
        *weights = OP(f, cast, counted, keel_type(f->work));
    }
    return keel_check(*losses);
}

static keel_status cross_entropy_compose(keel_frame *f) {
    TRY(check_labels(f));
    keel_tensor input = OP(f, astype, f->args[INPUT], keel_type(f->work));
    keel_tensor scores =
        f->args[USE_SOFTMAX].integer ? OP(f, log_softmax, input, f->args[AXIS]) : input;
    keel_tensor losses = {0};
    keel_tensor weights = {0};
    TRY((f->args[SOFT_LABEL].integer ? soft_losses : hard_losses)(f, scores, &losses, &weights));
    if (weights.bits != 0) {
        losses = OP(f, multiply, losses, weights);
    }
    if (weights.bits != 0 && keel_is(f->args[REDUCTION], "mean") && f->in[INPUT]->count > 0) {
        keel_tensor total = OP(f, sum, weights);
        losses = OP(f, divide, OP(f, sum, losses), OP(f, where, OP(f, equal, total, 0), 1, total));
    } else if (keel_is(f->args[REDUCTION], "none") && f->in[LABEL]->rank < f->in[INPUT]->rank) {
        losses = OP(f, squeeze, losses, f->args[AXIS]);
    } else {
        losses = reduce_losses(f, f->args[REDUCTION], losses);
    }
    return keel_return(f, OP(f, astype, losses, keel_type(f->dtype)));
}

DEFINE_OP(cross_entropy, .doc = "The negative logarithm of the share that softmax gives the label.",
          .places = KEEL_AT_FUNCTIONAL, .flags = KEEL_SAME_DTYPE | KEEL_WIDENS,
          .dtypes = KEEL_FLOATS,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_OPERAND},
                                {"label", KEEL_PARAM_TENSOR, .dtypes = KEEL_NUMBERS},
                                {"weight", KEEL_PARAM_OPERAND, KEEL_DEFAULT_NONE},
                                {"ignore_index", KEEL_PARAM_INT, KEEL_DEFAULT_INT(-100)},
                                REDUCTION_PARAM,
                                {"soft_label", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(-1)},
                                {"use_softmax", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(true)},
                                {"label_smoothing", KEEL_PARAM_FIXED, KEEL_DEFAULT_FLOAT(0.0)}),
          .compose = cross_entropy_compose);

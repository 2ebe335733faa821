/* Reading and setting a tensor's LoD, as offsets or as lengths. */
#include "ops/op.h"

#define LOD_PLACES (KEEL_AS_METHOD | KEEL_AT_OPS)

static keel_status get_tensor(keel_frame *f) { return keel_return(f, f->args[0]); }

DEFINE_OP(get_tensor,
          .doc = "x itself. Paddle has its LoD methods on the object that this returns.",
          .places = KEEL_AS_METHOD, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = get_tensor);

static keel_status get_offsets(keel_frame *f) {
    return keel_return(f, lod_value(f->cx, tensor_argument(f, 0)->lod));
}

DEFINE_OP(lod, .doc = "The offsets at which sequences start and end: a list for each level.",
          .places = LOD_PLACES, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = get_offsets);

static keel_status get_lengths(keel_frame *f) {
    const lod *self = tensor_argument(f, 0)->lod;
    size_t depth = self != NULL ? self->depth : 0;
    keel_value levels[LOD_MAX_LEVELS] = {0};
    for (size_t i = 0; i < depth; i++) {
        lod_level level = self->levels[i];
        int64_t *lengths = keel_scratch(f->cx, level.count - 1, sizeof *lengths);
        if (lengths == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        for (size_t k = 0; k + 1 < level.count; k++) {
            lengths[k] = level.offsets[k + 1] - level.offsets[k];
        }
        levels[i] = keel_ints(lengths, level.count - 1);
    }
    return keel_return(f, keel_retain(f->cx, keel_items(KEEL_KIND_LIST, levels, depth)));
}

DEFINE_OP(recursive_sequence_lengths, .doc = "The lengths of the sequences: a list for each level.",
          .places = LOD_PLACES, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = get_lengths);

static keel_status read_level(keel_context *cx, keel_value given, bool lengths, lod_level *level) {
    if (given.kind != KEEL_KIND_INTS && !value_is_sequence(given)) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "a level of a LoD is a list of integers, not %s",
                         value_kind_name(given));
    }
    int64_t *offsets = keel_scratch(cx, given.count + 1, sizeof *offsets);
    if (offsets == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    offsets[0] = 0;
    for (size_t i = 0; i < given.count; i++) {
        keel_value number = given.kind == KEEL_KIND_INTS ? keel_int(given.ints[i]) : given.items[i];
        if (number.kind != KEEL_KIND_INT) {
            return keel_fail(cx, KEEL_ERROR_TYPE, "a level of a LoD holds integers, not %s",
                             value_kind_name(number));
        }
        if (!checked_add(lengths ? offsets[i] : 0, number.integer, &offsets[i + 1])) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "the lengths add up to more than int64 holds");
        }
    }
    *level =
        lengths ? (lod_level){offsets, given.count + 1} : (lod_level){offsets + 1, given.count};
    return KEEL_OK;
}

static keel_status replace_lod(keel_frame *f, bool lengths) {
    keel_value given = f->args[1];
    if (!value_is_sequence(given)) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "a LoD is a list of lists of integers, not %s",
                         value_kind_name(given));
    }
    lod_level levels[LOD_MAX_LEVELS];
    for (size_t i = 0; i < given.count && i < LOD_MAX_LEVELS; i++) {
        TRY(read_level(f->cx, given.items[i], lengths, &levels[i]));
    }
    tensor *x = tensor_argument(f, 0);
    lod *replacement = NULL;
    TRY(lod_new(f->cx, levels, given.count, &x->layout, &replacement));
    object_release(f->cx, x->lod);
    x->lod = replacement;
    return KEEL_OK;
}

static keel_status set_offsets(keel_frame *f) { return replace_lod(f, false); }

DEFINE_OP(set_lod, .doc = "Groups the rows of x by lists of offsets, the outermost level first.",
          .places = LOD_PLACES, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}, {"lod", KEEL_PARAM_DATA}),
          .compose = set_offsets);

static keel_status set_lengths(keel_frame *f) { return replace_lod(f, true); }

DEFINE_OP(set_recursive_sequence_lengths,
          .doc = "Groups the rows of x by lists of lengths, the outermost level first.",
          .places = LOD_PLACES, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR},
                                {"recursive_sequence_lengths", KEEL_PARAM_DATA}),
          .compose = set_lengths);

/* Tensor arrays. They hold the tensors themselves, not copies, and negative indices count from the
 * end. */
#include "core/array.h"

#include "ops/op.h"

#define ARRAY {"array", KEEL_PARAM_ARRAY}
#define INDEX {"i", KEEL_PARAM_INT}
#define ITEM {"x", KEEL_PARAM_TENSOR}

static array *array_argument(const keel_frame *f, size_t param) {
    return array_of(f->cx, f->args[param].array);
}

/* `room` is 1 where the index may be the length, to append. */
static keel_status find_slot(keel_context *cx, const array *self, int64_t index, int64_t room,
                             size_t *slot) {
    int64_t length = (int64_t)self->count;
    if (index < -length || index >= length + room) {
        return keel_fail(cx, KEEL_ERROR_INDEX,
                         "index %" PRId64 " is outside an array of %" PRId64 " tensors", index,
                         length);
    }
    *slot = (size_t)(index < 0 ? index + length : index);
    return KEEL_OK;
}

static keel_status put(const keel_frame *f, array *self, int64_t index, int64_t room, tensor *x) {
    size_t slot = 0;
    TRY(find_slot(f->cx, self, index, room, &slot));
    return array_put(f->cx, self, slot, x);
}

static keel_status create_array_compose(keel_frame *f) {
    keel_value items = is_none(f->args[1]) ? keel_items(KEEL_KIND_LIST, NULL, 0)
                                           : array_to_list(f->cx, array_argument(f, 1));
    TRY(keel_check(items));
    return keel_return(f, array_from_list(f->cx, items));
}

DEFINE_OP(create_array, .doc = "A new tensor array. As in Paddle, its tensors may have any dtype.",
          .places = KEEL_AT_TENSOR,
          .params = KEEL_PARAMS({"dtype", KEEL_PARAM_DTYPE},
                                {"initialized_list", KEEL_PARAM_ARRAY, KEEL_DEFAULT_NONE}),
          .compose = create_array_compose);

static keel_status array_write_compose(keel_frame *f) {
    if (is_none(f->args[2])) {
        f->args[2] = keel_array_value(array_from_list(f->cx, keel_items(KEEL_KIND_LIST, NULL, 0)));
    }
    TRY(keel_return(f, f->args[2]));
    return put(f, array_argument(f, 2), f->args[1].integer, 1, tensor_argument(f, 0));
}

DEFINE_OP(array_write,
          .doc = "Replaces the tensor at i, or appends if i is the length; returns the array.",
          .places = KEEL_AT_TENSOR, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS(ITEM, INDEX, {"array", KEEL_PARAM_ARRAY, KEEL_DEFAULT_NONE}),
          .compose = array_write_compose);

static keel_status array_read_compose(keel_frame *f) {
    const array *self = array_argument(f, 0);
    size_t slot = 0;
    TRY(find_slot(f->cx, self, f->args[1].integer, 0, &slot));
    return keel_return(f, tensor_handle(f->cx, object_retain(self->items[slot])));
}

DEFINE_OP(array_read, .doc = "The tensor at i.", .places = KEEL_AT_TENSOR,
          .params = KEEL_PARAMS(ARRAY, INDEX), .compose = array_read_compose);

const keel_op keel_op_array_getitem = {
    "__getitem__",
    "The tensor at i.",
    KEEL_AS_ARRAY_METHOD,
    .params = KEEL_PARAMS(ARRAY, INDEX),
    .compose = array_read_compose,
};

static keel_status array_setitem_compose(keel_frame *f) {
    return put(f, array_argument(f, 0), f->args[1].integer, 0, tensor_argument(f, 2));
}

const keel_op keel_op_array_setitem = {
    "__setitem__",
    "Replaces the tensor at i.",
    KEEL_AS_ARRAY_METHOD,
    KEEL_MUTATES,
    .params = KEEL_PARAMS(ARRAY, INDEX, ITEM),
    .compose = array_setitem_compose,
};

static keel_status array_append_compose(keel_frame *f) {
    array *self = array_argument(f, 0);
    return array_put(f->cx, self, self->count, tensor_argument(f, 1));
}

const keel_op keel_op_array_append = {
    "append",
    "Adds x at the end.",
    KEEL_AS_ARRAY_METHOD,
    KEEL_MUTATES,
    .params = KEEL_PARAMS(ARRAY, ITEM),
    .compose = array_append_compose,
};

static keel_status array_length_compose(keel_frame *f) {
    return keel_return(f, (int64_t)array_argument(f, 0)->count);
}

DEFINE_OP(array_length, .doc = "The number of tensors.", .places = KEEL_AT_TENSOR,
          .params = KEEL_PARAMS(ARRAY), .compose = array_length_compose);

const keel_op keel_op_array_len = {
    "__len__",
    "The number of tensors.",
    KEEL_AS_ARRAY_METHOD,
    .params = KEEL_PARAMS(ARRAY),
    .compose = array_length_compose,
};

static keel_status move_to_list_compose(keel_frame *f) {
    array *self = array_argument(f, 0);
    TRY(keel_return(f, array_to_list(f->cx, self)));
    array_clear(f->cx, self);
    return KEEL_OK;
}

const keel_op keel_op_array_move_to_list = {
    "_move_to_list",
    "Moves the tensors into a new list, and leaves the array empty.",
    KEEL_AS_ARRAY_METHOD,
    KEEL_MUTATES,
    .params = KEEL_PARAMS(ARRAY),
    .compose = move_to_list_compose,
};

static keel_status array_to_tensor_compose(keel_frame *f) {
    keel_tensor joined = f->args[2].integer ? OP(f, stack, f->args[0], f->args[1])
                                            : OP(f, concat, f->args[0], f->args[1]);
    TRY(keel_check(joined));
    void *data = NULL;
    keel_tensor sizes =
        keel_allocate(f->cx, KEEL_INT64, 1, &(int64_t){(int64_t)f->in_count}, &data);
    for (size_t i = 0; data != NULL && i < f->in_count; i++) {
        int64_t axis = f->args[1].integer + (f->args[1].integer < 0 ? f->in[i]->rank : 0);
        ((int64_t *)data)[i] = axis >= 0 && axis < f->in[i]->rank ? f->in[i]->shape[axis] : 1;
    }
    return keel_return(f, keel_retain(f->cx, KEEL_TUPLE(joined, sizes)));
}

DEFINE_OP(tensor_array_to_tensor,
          .doc = "The tensors concatenated or stacked, and each one's extent along the axis.",
          .places = KEEL_AT_TENSOR,
          .params = KEEL_PARAMS({"input", KEEL_PARAM_TENSORS},
                                {"axis", KEEL_PARAM_INT, KEEL_DEFAULT_INT(1)},
                                {"use_stack", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}),
          .compose = array_to_tensor_compose);

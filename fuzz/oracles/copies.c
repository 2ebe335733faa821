/* Copies of a call's arguments, on which an oracle can repeat it. */
#include "oracles/checker.h"

#include "core/array.h"

#define MAX_COPIED 20000 /* elements in all */
#define GAP_BYTE 0x5b

static void *present(void *made, const keel_context *cx) {
    FUZZ_EXPECT(made != NULL, "an oracle could not copy an argument: %s", keel_error(cx));
    return made;
}

tensor *plain_copy(keel_context *cx, const tensor *x, uint64_t scramble) {
    const keel_layout *from = &x->layout;
    keel_layout layout = *from;
    size_t size = keel_dtype_size(from->dtype);
    int64_t span = from->count > 0 ? 1 + (scramble % 4 == 1) : 0;
    int64_t offset = 0;
    for (int i = 0; i < from->rank; i++) {
        int axis = scramble & 2 ? i : from->rank - 1 - i;
        bool reversed = (scramble >> 2 & 1) && (scramble >> (4 + axis) & 1);
        layout.strides[axis] = reversed ? -span : span;
        offset += reversed ? span * (from->shape[axis] - 1) : 0;
        span = span * from->shape[axis] + (span > 0 && (scramble >> 3 & 1));
    }
    storage *bytes = present(storage_new(cx, (size_t)span * size), cx);
    tensor *copy = present(tensor_view(cx, bytes, &layout, offset), cx);
    object_release(cx, bytes);
    if (span > 0 && scramble == 0 && from->contiguous) {
        memcpy(bytes->data, from->data, bytes->size);
    } else if (span > 0) {
        memset(bytes->data, GAP_BYTE, bytes->size);
        for (int64_t i = 0; i < from->count; i++) {
            memcpy((void *)fuzz_element(&copy->layout, i), fuzz_element(from, i), size);
        }
    }
    copy->lod = object_retain(x->lod);
    return copy;
}

void make_leaf(keel_context *cx, tensor *copy) {
    FUZZ_EXPECT(graph_start_flow(cx, copy) == KEEL_OK, "an oracle could not make a leaf");
}

typedef struct substitution {
    keel_context *cx;
    substitute replace;
    void *user;
    const keel_param *param;
} substitution;

static keel_value substitute_tensor(const substitution *how, tensor *x) {
    tensor *replacement = how->replace(how->user, how->cx, how->param, x);
    return keel_tensor_value(tensor_handle(how->cx, replacement));
}

static keel_value substitute_in(const substitution *how, keel_value value) {
    keel_context *cx = how->cx;
    if (value.kind == KEEL_KIND_TENSOR) {
        value.tensor = substitute_tensor(how, tensor_of(cx, value.tensor)).tensor;
        return value; /* with its count, which marks a NumPy array */
    }
    const array *tensors = value.kind == KEEL_KIND_ARRAY ? array_of(cx, value.array) : NULL;
    if (tensors == NULL && !value_has_items(value)) {
        return value;
    }
    size_t count = tensors != NULL ? tensors->count : value.count;
    keel_value *items = present(keel_scratch(cx, count, sizeof *items), cx);
    for (size_t i = 0; i < count; i++) {
        items[i] = tensors != NULL ? substitute_tensor(how, tensors->items[i])
                                   : substitute_in(how, value.items[i]);
    }
    if (tensors != NULL) {
        return keel_array_value(array_from_list(cx, keel_items(KEEL_KIND_LIST, items, count)));
    }
    return keel_items(value.kind, items, count);
}

call substitute_tensors(keel_context *cx, const call *made, substitute replace, void *user) {
    keel_value *args = present(keel_scratch(cx, made->count, sizeof *args), cx);
    for (size_t i = 0; i < made->count; i++) {
        substitution how = {cx, replace, user, call_param(made, i)};
        args[i] = substitute_in(&how, made->args[i]);
    }
    return (call){made->op, args, made->count, made->names};
}

static void add_elements(void *total, tensor *x) {
    *(int64_t *)total += 16 + min_i64(x->layout.count, MAX_COPIED);
}

/* These answer for how a tensor is held, not for what it holds. */
static bool reads_more_than_elements(const keel_op *op) {
    return op == &keel_op_grad || op == &keel_op_get_grad || op == &keel_op_is_leaf ||
           op == &keel_op_stop_gradient || op == &keel_op_is_contiguous;
}

bool can_repeat(keel_context *cx, const call *made) {
    for (size_t i = 0; i < made->count && changes_things(made->op); i++) {
        if (made->args[i].kind == KEEL_KIND_OBJECT || takes_path(made->op)) {
            return false;
        }
    }
    int64_t total = 0;
    visit_arguments(cx, made, add_elements, &total);
    return total <= MAX_COPIED && !reads_more_than_elements(made->op);
}

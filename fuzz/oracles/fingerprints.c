/* Hashes of tensors and calls, by which the oracles tell what has changed and what is new. */
#include "oracles/checker.h"

uint64_t hash_storage(const tensor *x) { return fuzz_hash(0, x->storage->data, x->storage->size); }

uint64_t hash_description(const tensor *x) {
    const keel_layout *layout = &x->layout;
    uint64_t hash = fuzz_mix(layout->dtype, (uint64_t)tensor_offset(x));
    for (int axis = 0; axis < layout->rank; axis++) {
        hash = fuzz_mix(hash, (uint64_t)layout->shape[axis]);
        hash = fuzz_mix(hash, (uint64_t)layout->strides[axis]);
    }
    for (size_t level = 0; x->lod != NULL && level < x->lod->depth; level++) {
        const lod_level *each = &x->lod->levels[level];
        hash = fuzz_hash(hash, each->offsets, each->count * sizeof(int64_t));
    }
    return hash;
}

uint64_t hash_gradient(const tensor *x) {
    return x->grad != NULL ? fuzz_mix(hash_description(x->grad), hash_storage(x->grad)) : 0;
}

typedef struct fingerprint {
    keel_context *cx;
    uint64_t hash;
    const tensor *first;
} fingerprint;

static void add_tensor(void *user, tensor *x) {
    fingerprint *print = user;
    bool aliased = print->first != NULL && print->first->storage == x->storage;
    print->first = print->first != NULL ? print->first : x;
    print->hash = fuzz_mix(print->hash, hash_description(x) + hash_storage(x));
    print->hash = fuzz_mix(print->hash, hash_gradient(x));
    print->hash = fuzz_mix(print->hash, 2 * aliased + graph_tracks(x));
}

static void add_value(fingerprint *print, keel_value value) {
    print->hash = fuzz_mix(print->hash, value.kind + 32 * value.count);
    if (value_is_number(value)) {
        print->hash = fuzz_mix(print->hash, (uint64_t)value.integer);
    } else if (value.kind == KEEL_KIND_DTYPE) {
        print->hash = fuzz_mix(print->hash, value.dtype);
    } else if (value.kind == KEEL_KIND_STRING || value.kind == KEEL_KIND_BYTES) {
        print->hash = fuzz_hash(print->hash, value.text, value.count);
    } else if (value.kind == KEEL_KIND_INTS) {
        print->hash = fuzz_hash(print->hash, value.ints, value.count * sizeof(int64_t));
    } else if (value_has_items(value)) {
        for (size_t i = 0; i < value.count; i++) {
            add_value(print, value.items[i]);
        }
    } else {
        visit_tensors(print->cx, value, add_tensor, print);
    }
}

uint64_t call_fingerprint(keel_context *cx, const call *made) {
    fingerprint print = {cx, op_hash(made->op)};
    for (size_t i = 0; i < made->count; i++) {
        if (made->names != NULL && made->names[i] != NULL) {
            add_value(&print, keel_string(made->names[i]));
        }
        add_value(&print, made->args[i]);
    }
    return print.hash;
}

uint64_t variables_fingerprint(sandbox *box) {
    fingerprint print = {box->cx};
    visit_variables(box, add_tensor, &print);
    return print.hash;
}

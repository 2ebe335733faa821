/* Catches a call that changes what it may not, and a tensor that is not well formed. */
#include "oracles/checker.h"

#include "core/array.h"

#include <stdlib.h>

typedef struct tensor_state {
    tensor *x;        /* retained */
    storage *storage; /* retained */
    uint64_t version;
    uint64_t bytes;
    uint64_t description;
    uint64_t gradient;
    bool settled; /* its history was up to date, which a call may otherwise bring about */
    bool stop_gradient;
} tensor_state;

bool repeats_elements(const tensor *x) {
    bool repeats = false;
    for (int axis = 0; axis < x->layout.rank; axis++) {
        repeats |= x->layout.strides[axis] == 0 && x->layout.shape[axis] > 1;
    }
    return repeats && x->layout.count > 0;
}

static void note_identity(void *hash, tensor *x) {
    *(uint64_t *)hash = fuzz_mix(*(uint64_t *)hash, (uintptr_t)x);
}

static uint64_t hash_surroundings(sandbox *box, const call *made) {
    uint64_t hash = fuzz_mix(memory_files_digest(box->files), box->cx->random);
    visit_arguments(box->cx, made, note_identity, &hash);
    return fuzz_mix(hash, box->cx->recording);
}

static void note_tensor(void *user, tensor *x) {
    snapshot *before = user;
    if (before->count == before->capacity) {
        before->capacity = 2 * before->capacity + 32;
        tensor_state *grown = realloc(before->tensors, before->capacity * sizeof *grown);
        FUZZ_EXPECT(grown != NULL, "the harness is out of memory");
        before->tensors = grown;
    }
    before->tensors[before->count++] = (tensor_state){
        object_retain(x),
        object_retain(x->storage),
        x->storage->version,
        hash_storage(x),
        hash_description(x),
        hash_gradient(x),
        x->epoch == x->storage->epoch,
        x->stop_gradient,
    };
}

void snapshot_take(snapshot *before, sandbox *box, const call *made) {
    *before = (snapshot){box, made, .surroundings = hash_surroundings(box, made),
                         .live = keel_live(box->cx)};
    visit_arguments(box->cx, made, note_tensor, before);
    if (made->op->in_place && before->count > 0 && call_param(made, 0) == made->op->params) {
        const tensor *x = before->tensors[0].x;
        const storage *target = x->storage;
        before->target_barred = (before->tensors[0].settled && graph_is_leaf(graph_edge(x))) ||
                                (repeats_elements(x) && !(made->op->flags & KEEL_RESHAPES));
        before->target_bytes = fuzz_allocate(target->size, 1);
        if (target->size > 0) {
            memcpy(before->target_bytes, target->data, target->size);
        }
    }
    visit_variables(box, note_tensor, before);
}

void snapshot_release(snapshot *before) {
    for (size_t i = 0; i < before->count; i++) {
        object_release(before->box->cx, before->tensors[i].x);
        object_release(before->box->cx, before->tensors[i].storage);
    }
    free(before->tensors);
    free(before->target_bytes);
}

/* Repeats the library's extent check in wider arithmetic: ASan cannot see a stride that lands in
 * another live block. */
static void expect_well_formed(void *user, tensor *x) {
    const char *name = user;
    const keel_layout *layout = &x->layout;
    __int128 count = 1;
    __int128 lowest = tensor_offset(x);
    __int128 highest = lowest;
    __int128 bytes = (__int128)keel_dtype_size(layout->dtype); /* were no extent zero */
    bool contiguous = true;
    FUZZ_EXPECT(layout->rank >= 0 && layout->rank <= KEEL_MAX_RANK, "a bad rank: after %s", name);
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        int64_t extent = layout->shape[axis];
        __int128 reach = (__int128)(extent - 1) * layout->strides[axis];
        contiguous = contiguous && (extent == 1 || layout->strides[axis] == count);
        count *= extent;
        bytes *= max_i64(extent, 1);
        FUZZ_EXPECT(extent >= 0 && bytes <= INT64_MAX, "an impossible shape: after %s", name);
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    FUZZ_EXPECT(count == layout->count && (count == 0 || contiguous == layout->contiguous),
                "a layout misdescribes itself: after %s", name);
    FUZZ_EXPECT(count == 0 || (lowest >= 0 &&
                               (highest + 1) * keel_dtype_size(layout->dtype) <= x->storage->size),
                "a tensor reaches outside its storage: after %s", name);
    for (int64_t i = 0; layout->dtype == KEEL_BOOL && i < min_i64(layout->count, 256); i++) {
        FUZZ_EXPECT(fuzz_real(layout, i) <= 1, "a bool is neither 0 nor 1: after %s", name);
    }
    if (x->lod != NULL) {
        const lod_level *last = &x->lod->levels[x->lod->depth - 1];
        FUZZ_EXPECT(layout->rank > 0 && last->offsets[last->count - 1] == layout->shape[0],
                    "a LoD does not cover its tensor's rows: after %s", name);
    }
    FUZZ_EXPECT(x->grad == NULL || (layout_same_shape(layout, &x->grad->layout) &&
                                    layout->dtype == x->grad->layout.dtype),
                "a gradient does not match its tensor: after %s", name);
}

/* Brings the old bytes up to date where the target lies. The rest must then match already. */
static void expect_only_target_written(const snapshot *before) {
    const tensor_state *target = &before->tensors[0];
    const keel_layout *layout = &target->x->layout;
    const storage *bytes = target->storage;
    size_t size = keel_dtype_size(layout->dtype);
    if (target->x->storage != bytes || (size_t)layout->count >= bytes->size / size) {
        return;
    }
    for (int64_t i = 0; i < layout->count; i++) {
        const char *element = fuzz_element(layout, i);
        memcpy(before->target_bytes + (element - bytes->data), element, size);
    }
    FUZZ_EXPECT(memcmp(before->target_bytes, bytes->data, bytes->size) == 0,
                "an in-place op wrote beside its target: %s", before->made->op->name);
}

static bool unchanged(const tensor_state *state) {
    const tensor *x = state->x;
    return x->storage == state->storage && x->storage->version == state->version &&
           hash_storage(x) == state->bytes && hash_gradient(x) == state->gradient &&
           hash_description(x) == state->description &&
           (!state->settled || x->stop_gradient == state->stop_gradient);
}

void expect_state(const snapshot *before, keel_value result) {
    sandbox *box = before->box;
    const keel_op *op = before->made->op;
    char *name = (char *)op->name;
    bool failed = !succeeded(result);
    const char *culprit = failed ? "a failed call" : "an op that should only read";
    for (size_t i = 0; i < before->count; i++) {
        const tensor_state *state = &before->tensors[i];
        if (failed || !changes_things(op)) {
            FUZZ_EXPECT(unchanged(state), "%s changed a tensor: %s", culprit, name);
            continue;
        }
        const storage *bytes = state->storage;
        FUZZ_EXPECT(bytes->version != state->version ||
                        fuzz_hash(0, bytes->data, bytes->size) == state->bytes,
                    "elements changed without a new version: %s", name);
        expect_well_formed(name, state->x);
    }
    if (failed || !(changes_things(op) || (op->flags & KEEL_RANDOM))) {
        FUZZ_EXPECT(hash_surroundings(box, before->made) == before->surroundings,
                    "%s changed a file, an array or the context: %s", culprit, name);
    }
    if (failed) {
        keel_census live = keel_live(box->cx);
        FUZZ_EXPECT(live.tensors == before->live.tensors && live.arrays == before->live.arrays &&
                        live.storages == before->live.storages,
                    "a failed call made or lost an object: %s", name);
        return;
    }
    visit_tensors(box->cx, result, expect_well_formed, name);
    if (before->target_bytes != NULL) {
        FUZZ_EXPECT(!before->target_barred,
                    "a leaf that needs a gradient, or a tensor that overlaps itself, was written "
                    "in place: %s",
                    name);
        expect_only_target_written(before);
    }
}

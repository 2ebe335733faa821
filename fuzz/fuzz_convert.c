/* Imports, exports and releases foreign arrays in any order, beside a model of each.
 *
 * The oracles catch an element read from the wrong place or in the wrong byte order; a copy where
 * memory should be shared, or the reverse; a deleter called early, late, twice or by a failed
 * import, or from a stack that grows with a graph; a write to read-only memory, or to positions
 * that are one element; an op that misreads such positions; an export that dies with its tensor or
 * its context; a graph that outlives its op; and a list that does not give back the tensor it came
 * from. */
#include "foreign.h"

#include <stdlib.h>

enum { SLOTS = 4, MAX_STEPS = 48, CONTEXTS = 2, OP_STEP = 13, MOST_STACK = 32 * 1024 };

/* A tensor or an export, and what it must show. */
typedef struct held {
    bool used;
    keel_tensor tensor;
    keel_tensor graph;   /* if not empty, the end of a graph that has saved the tensor */
    keel_dlpack managed; /* if it is an export */
    int context;         /* that made it */
    bool orphan;         /* that context has since been destroyed */
    bool read_only;
    foreign *lender; /* whose memory it is on, or NULL */
    dense expected;
} held;

typedef struct world {
    fuzz_input input;
    fuzz_memory memories[CONTEXTS + MAX_STEPS];
    int memory_count;
    keel_context *contexts[CONTEXTS];
    fuzz_memory *memory[CONTEXTS];
    const keel_op *links[CONTEXTS];
    held tensors[SLOTS];
    held exports[SLOTS];
    foreign lenders[MAX_STEPS];
    int lender_count;
} world;

static uint64_t take(world *w, uint64_t bound) { return fuzz_take(&w->input, bound); }

static bool is_export(const held *item) {
    return item->managed.versioned != NULL || item->managed.legacy != NULL;
}

static const keel_dl_tensor *view_of(keel_dlpack managed) {
    return managed.legacy != NULL ? &managed.legacy->tensor : &managed.versioned->tensor;
}

static keel_layout layout_of(world *w, const held *item) {
    if (is_export(item)) {
        return foreign_read_dlpack(view_of(item->managed));
    }
    keel_layout layout;
    FUZZ_EXPECT(keel_describe(w->contexts[item->context], item->tensor, &layout) == KEEL_OK,
                "a live tensor cannot be described");
    return layout;
}

static void check(world *w, const held *item) {
    keel_layout layout = layout_of(w, item);
    dense_expect(&item->expected, &layout);
}

static void forget(held *item) {
    free(item->expected.bytes);
    *item = (held){0};
}

static void drop(world *w, held *item) {
    if (!item->used) {
        return;
    }
    check(w, item);
    if (is_export(item)) {
        keel_delete_dlpack(item->managed);
    } else {
        FUZZ_EXPECT(keel_release(w->contexts[item->context], item->tensor) == KEEL_OK,
                    "a live tensor cannot be released");
        keel_release(w->contexts[item->context], item->graph);
    }
    forget(item);
}

/* Puts `item`, with its own copy of the expected elements, in a slot. */
static void put(world *w, held *slots, held item) {
    item.used = true;
    item.expected = dense_copy(&item.expected);
    check(w, &item);
    held *slot = &slots[take(w, SLOTS)];
    drop(w, slot);
    *slot = item;
}

static void check_lenders(const world *w) {
    for (const foreign *lender = w->lenders; lender < w->lenders + w->lender_count; lender++) {
        bool needed = false;
        for (int i = 0; i < SLOTS; i++) {
            needed = needed || w->tensors[i].lender == lender || w->exports[i].lender == lender;
        }
        FUZZ_EXPECT(lender->releases == !needed, "wrong number of deleter calls: %d, and %s",
                    lender->releases, needed ? "still in use" : "no longer in use");
        FUZZ_EXPECT(lender->releases == 0 ||
                        (uintptr_t)__builtin_frame_address(0) < lender->released_at + MOST_STACK,
                    "a deleter was called from deep in the stack");
    }
}

static void maybe_fail_allocation(world *w, int context) {
    uint64_t nth = take(w, 32);
    if (nth >= 24) {
        fuzz_fail_allocation(w->memory[context], nth - 23, take(w, 2));
    }
}

/* Whether a call succeeded. It had to if `due`, unless an allocation was failed. */
static bool went_as_due(world *w, int context, keel_status status, bool due) {
    bool injected = fuzz_restore_allocation(w->memory[context]);
    FUZZ_EXPECT(status != KEEL_OK || due, "a bad conversion was accepted");
    FUZZ_EXPECT(status == KEEL_OK || !due || (injected && status == KEEL_ERROR_MEMORY),
                "a good conversion was refused: %s", keel_error(w->contexts[context]));
    return status == KEEL_OK;
}

static int compare_addresses(const void *a, const void *b) { return memcmp(a, b, sizeof(void *)); }

static bool overlaps_itself(const keel_layout *layout) {
    const void **addresses = (const void **)fuzz_allocate((size_t)layout->count, sizeof(void *));
    for (int64_t i = 0; i < layout->count; i++) {
        addresses[i] = fuzz_element(layout, i);
    }
    qsort((void *)addresses, (size_t)layout->count, sizeof(void *), compare_addresses);
    bool overlaps = false;
    for (int64_t i = 1; i < layout->count; i++) {
        overlaps = overlaps || addresses[i - 1] == addresses[i];
    }
    free((void *)addresses);
    return overlaps;
}

static keel_value call_on(keel_context *cx, const keel_op *op, keel_tensor x, int64_t axis) {
    const keel_param *second = &op->params[1];
    bool takes_axis = second->type == KEEL_PARAM_AXIS || second->type == KEEL_PARAM_AXES;
    keel_value args[] = {keel_tensor_value(x), takes_axis ? keel_int(axis) : keel_tensor_value(x)};
    return keel_call(cx, op, args, 1 + (second->name != NULL && (takes_axis || !second->optional)),
                     NULL);
}

/* No script can make a tensor whose axes run through each other, so ops meet one here. */
static void compute_on_overlap(world *w, const held *x) {
    keel_context *cx = w->contexts[x->context];
    keel_layout layout = layout_of(w, x);
    size_t count = overlaps_itself(&layout) ? keel_op_count(cx) : 0;
    for (size_t i = w->input.size % OP_STEP; i < count; i += OP_STEP) {
        const keel_op *op = keel_op_at(cx, i);
        if ((op->places & (KEEL_AT_TOP | KEEL_AT_FUNCTIONAL)) == 0 || op->in_place ||
            (op->flags & (KEEL_MUTATES | KEEL_RANDOM | KEEL_INEXACT)) != 0) {
            continue;
        }
        keel_scope scope = keel_scope_open(cx);
        int64_t axis = (int64_t)(w->input.size % (size_t)layout.rank);
        keel_value given = call_on(cx, op, x->tensor, axis);
        keel_value wanted = call_on(cx, op, keel_clone(cx, x->tensor), axis);
        if (wanted.kind == KEEL_KIND_TENSOR && keel_check(given) != KEEL_ERROR_MEMORY) {
            const char *difference = fuzz_difference(cx, given, wanted, 0);
            FUZZ_EXPECT(difference == NULL, "%s differs between a tensor and its copy: %s",
                        op->name, difference);
        }
        keel_scope_close(cx, scope);
    }
}

static void import_foreign(world *w) {
    int context = (int)take(w, CONTEXTS);
    keel_context *cx = w->contexts[context];
    keel_copying copying = take(w, 3);
    foreign *lender = &w->lenders[w->lender_count++];
    foreign_make(lender, &w->input);
    held item = {.context = context, .expected = foreign_elements(lender)};
    bool empty = item.expected.count == 0;
    bool shared = copying != KEEL_COPY_ALWAYS && !empty && foreign_can_share(lender);
    bool due = !lender->damaged && (copying != KEEL_COPY_NEVER || shared || empty);

    maybe_fail_allocation(w, context);
    item.tensor = foreign_import(lender, cx, copying);
    if (!went_as_due(w, context, keel_check(item.tensor), due)) {
        FUZZ_EXPECT(lender->releases == 0, "a failed import called the deleter");
        foreign_release(lender);
    } else {
        FUZZ_EXPECT(!shared || layout_of(w, &item).data == lender->buffer.data,
                    "memory that could be shared was copied");
        item.lender = shared ? lender : NULL;
        item.read_only = shared && lender->buffer.read_only;
        compute_on_overlap(w, &item);
        put(w, w->tensors, item);
    }
    free(item.expected.bytes);
}

static void export_tensor(world *w, const held *x) {
    held item = *x;
    item.graph = (keel_tensor){0};
    bool legacy = take(w, 2);
    maybe_fail_allocation(w, x->context);
    keel_status status =
        keel_export_dlpack(w->contexts[x->context], x->tensor, legacy, &item.managed);
    if (!went_as_due(w, x->context, status, !(legacy && x->read_only))) {
        FUZZ_EXPECT(!is_export(&item), "a failed export gave a pointer");
        return;
    }
    FUZZ_EXPECT(layout_of(w, &item).data == layout_of(w, x).data, "an export is a copy");
    FUZZ_EXPECT(legacy || (item.managed.versioned->flags == KEEL_DL_READ_ONLY) == x->read_only,
                "an export has the wrong flags");
    put(w, w->exports, item);
}

static void import_export(world *w, held *export) {
    held item = *export;
    item.managed = (keel_dlpack){0};
    item.context = (int)take(w, CONTEXTS);
    item.orphan = false;
    keel_context *cx = w->contexts[item.context];
    keel_copying copying = take(w, 3);
    const void *data = layout_of(w, export).data;
    bool own = item.context == export->context && !export->orphan;
    bool shared = copying != KEEL_COPY_ALWAYS && (own || data != NULL);

    bool storage_is_live = false;
    for (const held *x = w->tensors; x < w->tensors + SLOTS; x++) {
        storage_is_live = storage_is_live || (x->used && x->tensor.bits == export->tensor.bits);
    }
    size_t storages = keel_live(cx).storages;
    maybe_fail_allocation(w, item.context);
    item.tensor = keel_import_dlpack(cx, export->managed, copying, NULL);
    if (!went_as_due(w, item.context, keel_check(item.tensor), true)) {
        return;
    }
    FUZZ_EXPECT(!shared || layout_of(w, &item).data == data, "an export came back as a copy");
    FUZZ_EXPECT(!(own && shared && storage_is_live) || keel_live(cx).storages == storages,
                "an export came back on a second storage");
    item.lender = shared ? item.lender : NULL;
    item.read_only = shared && item.read_only;
    put(w, w->tensors, item);
    forget(export);
}

static void write_where_forbidden(world *w, const held *x) {
    keel_layout layout = layout_of(w, x);
    if (layout.count > 0 && (x->read_only || overlaps_itself(&layout))) {
        FUZZ_EXPECT(keel_check(keel_zero_(w->contexts[x->context], x->tensor)) != KEEL_OK,
                    "read-only or overlapping elements were written");
        check(w, x);
    }
}

/* Through tolist and to_tensor, or into a tensor array and out by _move_to_list. */
static void through_list(world *w, const held *x) {
    keel_context *cx = w->contexts[x->context];
    keel_dtype dtype = x->expected.dtype;
    bool numbers = take(w, 2) && keel_dtype_in(dtype, KEEL_COMPUTABLE) && x->expected.count > 0;
    keel_scope scope = keel_scope_open(cx);
    maybe_fail_allocation(w, x->context);
    keel_value list = numbers
                          ? KEEL_CALL(cx, tolist, x->tensor)
                          : KEEL_CALL(cx, array_move_to_list,
                                      KEEL_CALL(cx, create_array, "float32", KEEL_LIST(x->tensor)));
    keel_value back = KEEL_CALL(cx, to_tensor, list, numbers ? keel_type(dtype) : keel_none());
    if (went_as_due(w, x->context, keel_check(back), numbers || x->expected.rank < KEEL_MAX_RANK)) {
        keel_value same = numbers ? back : KEEL_CALL(cx, squeeze, back, 0);
        const char *difference =
            fuzz_difference(cx, KEEL_VALUE(x->tensor), same, numbers ? 0 : FUZZ_SAME_BITS);
        FUZZ_EXPECT(difference == NULL, "a tensor changed on its way through a list: %s",
                    difference);
    }
    keel_scope_close(cx, scope);
}

static keel_status link_view(keel_frame *f) {
    (void)f;
    return KEEL_OK;
}

static keel_tensor link_grad(keel_gradient *g, size_t input) {
    (void)input;
    return g->grad;
}

/* Puts x at the far end of a chain of calls of a registered op. */
static void save_in_graph(world *w, held *x) {
    keel_context *cx = w->contexts[x->context];
    if (x->graph.bits != 0 || !keel_dtype_in(x->expected.dtype, KEEL_FLOATS)) {
        return;
    }
    keel_scope scope = keel_scope_open(cx);
    keel_value one = KEEL_CALL(cx, to_tensor, 1, keel_type(x->expected.dtype), keel_none(), false);
    keel_value end = KEEL_CALL(cx, multiply, one, x->tensor);
    for (uint64_t links = UINT64_C(1) << take(w, 10); links > 0; links--) {
        end = keel_call(cx, w->links[x->context], KEEL_VALUES(end), NULL);
    }
    /* A view would keep the chain's start alive through its base. */
    x->graph = keel_scope_return(cx, scope, KEEL_CALL(cx, neg, end)).tensor;
    FUZZ_EXPECT(keel_check(x->graph) == KEEL_OK, "a graph was refused: %s", keel_error(cx));
}

static void start_context(world *w, int context) {
    w->memory[context] = &w->memories[w->memory_count++];
    w->contexts[context] = fuzz_context(w->memory[context], take(w, 32));
    keel_op link = {"link",
                    "Views all of x.",
                    KEEL_AT_OPS,
                    .dtypes = KEEL_FLOATS,
                    .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
                    .view = link_view,
                    .grad = link_grad};
    FUZZ_EXPECT(keel_op_register(w->contexts[context], &link, &w->links[context]) == KEEL_OK,
                "an op was not registered: %s", keel_error(w->contexts[context]));
}

/* Tensors are released first, or else left for the context to free. */
static void end_context(world *w, int context, bool tidily) {
    for (int i = 0; i < SLOTS; i++) {
        w->exports[i].orphan = w->exports[i].orphan || w->exports[i].context == context;
        if (w->tensors[i].context == context && tidily) {
            drop(w, &w->tensors[i]);
        } else if (w->tensors[i].context == context) {
            forget(&w->tensors[i]);
        }
    }
    if (tidily) {
        fuzz_expect_nothing_live(w->contexts[context]);
    }
    keel_context_destroy(w->contexts[context]);
}

static void step(world *w) {
    uint64_t action = take(w, 11);
    uint64_t slot = take(w, SLOTS);
    held *x = &w->tensors[slot];
    held *export = &w->exports[slot];
    if (action == 1 && x->used) {
        export_tensor(w, x);
    } else if (action == 2 && export->used) {
        import_export(w, export);
    } else if (action == 3) {
        drop(w, x);
    } else if (action == 4) {
        drop(w, export);
    } else if (action == 5 && x->used) {
        write_where_forbidden(w, x);
    } else if (action == 6 && x->used) {
        through_list(w, x);
    } else if (action == 7) {
        end_context(w, (int)(slot % CONTEXTS), slot < CONTEXTS);
        start_context(w, (int)(slot % CONTEXTS));
    } else if (action == 8) {
        foreign_try_nested_list(w->contexts[slot % CONTEXTS], &w->input);
    } else if (action == 9 && x->used) {
        save_in_graph(w, x);
    } else {
        import_foreign(w);
    }
    check_lenders(w);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    world *w = fuzz_allocate(1, sizeof *w);
    w->input = (fuzz_input){data, size};
    for (int context = 0; context < CONTEXTS; context++) {
        start_context(w, context);
    }
    for (int steps = 0; steps < MAX_STEPS && w->input.size > 0; steps++) {
        step(w);
    }
    for (int context = 0; context < CONTEXTS; context++) {
        end_context(w, context, true);
    }
    for (int i = 0; i < SLOTS; i++) {
        drop(w, &w->exports[i]);
    }
    check_lenders(w);
    for (int i = 0; i < w->memory_count; i++) {
        fuzz_expect_all_freed(&w->memories[i]);
    }
    free(w);
    return 0;
}

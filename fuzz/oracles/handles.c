/* A model of which handles are live. A generation check turns a use after free into an error that a
 * fuzzer would ignore, and a scope tidies a leaked handle away, so every surprise is a finding. */
#include "oracles/checker.h"

#include "core/handle.h"

static size_t handles_in(keel_context *cx, keel_value value, const keel_op *op) {
    size_t count = value.handle != 0;
    FUZZ_EXPECT(count == 0 || handle_object(cx, value.handle, NULL) != NULL,
                "a call left a dead handle in its arguments or result: %s", op->name);
    for (size_t i = 0; value_has_items(value) && i < value.count; i++) {
        count += handles_in(cx, value.items[i], op);
    }
    return count;
}

keel_value counted_call(sandbox *box, const call *made) {
    keel_context *cx = box->cx;
    const keel_op *op = made->op;
    size_t before = cx->handles.live;
    cx->message[0] = '\0';
    keel_value result = sandbox_call(box, made);
    size_t gained = cx->handles.live - before;

    for (size_t i = 0; i < made->count; i++) {
        (void)handles_in(cx, made->args[i], op);
        FUZZ_EXPECT(result.handle == 0 || result.handle != made->args[i].handle,
                    "a result is an argument's handle, not a new one: %s", op->name);
    }
    if (!succeeded(result)) {
        FUZZ_EXPECT(gained == 0, "a failed call made or lost a handle: %s", op->name);
        FUZZ_EXPECT(cx->message[0] != '\0', "a failure has no message: %s", op->name);
        return result;
    }
    /* The items of a list that was only retained had their handles before. */
    FUZZ_EXPECT(gained <= handles_in(cx, result, op) && gained >= (result.handle != 0),
                "a call made or lost handles besides its result's: %s", op->name);
    return result;
}

static void expect_dead(keel_context *cx, keel_value dead) {
    FUZZ_EXPECT(keel_release(cx, dead) == KEEL_ERROR_HANDLE, "a double release was accepted");
    FUZZ_EXPECT(keel_check(keel_retain(cx, dead)) == KEEL_ERROR_HANDLE &&
                    keel_keep(cx, dead) == KEEL_ERROR_HANDLE && !keel_same(cx, dead, dead),
                "a released handle was accepted");
}

void expect_still_dead(keel_context *cx, const graveyard *graves) {
    for (size_t i = 0; i < graves->count && i < COUNT_OF(graves->dead); i++) {
        expect_dead(cx, graves->dead[i]);
    }
}

static void expect_refused_with(const snapshot *before, size_t argument, keel_value bad) {
    call made = *before->made;
    keel_value args[KEEL_MAX_PARAMS];
    memcpy(args, made.args, made.count * sizeof *args);
    args[argument] = bad;
    made.args = args;
    keel_value result = sandbox_call(before->box, &made);
    /* A call that is wrong in another way too may be refused for that. */
    FUZZ_EXPECT(!succeeded(result), "a stale or foreign handle was accepted: %s", made.op->name);
    expect_state(before, result);
}

/* Another context's handle has a slot and a generation that are likely to be live in this one. */
static void try_foreign_handles(const snapshot *before, size_t argument) {
    fuzz_memory memory;
    keel_context *other = fuzz_context(&memory, 0);
    keel_scope scope = keel_scope_open(other);
    for (int i = 0; i < 8; i++) {
        keel_value foreign = KEEL_CALL(other, to_tensor, 1.0);
        expect_refused_with(before, argument, foreign);
        expect_dead(before->box->cx, foreign);
    }
    FUZZ_EXPECT(keel_scope_close(other, scope) == KEEL_OK, "a scope cannot be closed");
    fuzz_finish(other, &memory);
}

void misuse_handles(graveyard *graves, const snapshot *before, keel_misuse misuse) {
    keel_context *cx = before->box->cx;
    const call *made = before->made;
    for (size_t i = 0; i < made->count && made->count <= KEEL_MAX_PARAMS; i++) {
        keel_kind kind = made->args[i].kind;
        if (kind < KEEL_KIND_TENSOR || call_param(made, i) == NULL) {
            continue;
        }
        keel_value stale = keel_retain(cx, made->args[i]);
        if (!succeeded(stale)) {
            return; /* the budget is used up */
        }
        FUZZ_EXPECT(keel_release(cx, stale) == KEEL_OK, "a live handle cannot be released");
        expect_dead(cx, stale);
        graves->dead[graves->count++ % COUNT_OF(graves->dead)] = stale;

        keel_value successor = keel_retain(cx, made->args[i]); /* takes the same slot */
        expect_still_dead(cx, graves);
        if (misuse == KEEL_MISUSE_STALE) {
            expect_refused_with(before, i, stale);
            expect_refused_with(before, i, keel_items(KEEL_KIND_LIST, &stale, 1));
            try_foreign_handles(before, i);
        }
        FUZZ_EXPECT(keel_release(cx, successor) == KEEL_OK, "a stale handle released a live one");
    }
}

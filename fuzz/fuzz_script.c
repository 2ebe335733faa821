/* Raw text as a script. The oracles would catch: a refusal that names no line of the input;
 * canonical text that does not parse, is not ASCII or changes when printed again; a script whose
 * canonical form has other directives, raises other exceptions or leaves other values; a failed
 * allocation that goes unreported; and anything left alive by a refused or a finished script. */
#include "sandbox.h"

#include <stdlib.h>

static keel_status hash_variable(void *hash, keel_context *cx, const char *name, keel_value value) {
    keel_value text = keel_repr(cx, value);
    if (keel_check(text) == KEEL_OK) {
        *(uint64_t *)hash =
            fuzz_hash(fuzz_hash(*(uint64_t *)hash, name, strlen(name)), text.text, text.count);
    }
    keel_release(cx, text);
    return keel_check(text);
}

static uint64_t hash_statement(uint64_t hash, const keel_statement *s, const char *exception) {
    const char *raises = s->raises != NULL ? s->raises : "";
    hash = fuzz_hash(hash, raises, strlen(raises));
    hash = fuzz_mix(fuzz_mix(hash, s->fault), s->fault_at);
    hash = fuzz_mix(fuzz_mix(hash, s->fault_onward), s->misuse);
    return exception != NULL ? fuzz_hash(hash, exception, strlen(exception)) : hash;
}

static const char *step_with_fault(sandbox *box, size_t index, const keel_statement *s) {
    keel_scope filling = {0};
    if (s->fault == KEEL_FAULT_ALLOCATION) {
        fuzz_fail_allocation(&box->memory, s->fault_at, s->fault_onward);
    } else if (s->fault == KEEL_FAULT_HANDLE) {
        filling = fuzz_fail_handle(box->cx, &box->memory, s->fault_at, s->fault_onward);
    }
    const char *exception = sandbox_step(box, index);
    (void)fuzz_restore_allocation(&box->memory);
    if (filling.bits != 0) {
        (void)keel_scope_close(box->cx, filling);
    }
    return exception;
}

/* A hash of all that a script does, or 0 if memory ran out: two spellings of one script do not
 * leave the same amount free. */
static uint64_t behaviour(sandbox *box) {
    uint64_t hash = 1;
    bool exhausted = false;
    for (size_t i = 0; i < box->statements; i++) {
        const keel_statement *s = keel_script_statement(box->cx, box->script, i);
        const char *exception = step_with_fault(box, i, s);
        exhausted |= exception != NULL && strcmp(exception, "MemoryError") == 0;
        hash = hash_statement(hash, s, exception);
    }
    keel_status status = keel_run_variables(box->cx, box->run, hash_variable, &hash);
    return exhausted || status == KEEL_ERROR_MEMORY ? 0 : fuzz_mix(hash, status);
}

static void check_refusal(const char *message, const uint8_t *data, size_t size) {
    size_t lines = 1;
    for (size_t i = 0; i < size; i++) {
        lines += data[i] == '\n' || data[i] == '\r';
    }
    char *end = NULL;
    size_t line = strncmp(message, "script:", 7) == 0 ? strtoul(message + 7, &end, 10) : 0;
    FUZZ_EXPECT(line >= 1 && line <= lines && *end == ':', "a refusal names no line: %s", message);
}

static void check_canonical(sandbox *original, keel_value text) {
    size_t lines = 0;
    for (size_t i = 0; i < text.count; i++) {
        FUZZ_EXPECT(text.text[i] == '\n' || (text.text[i] >= ' ' && text.text[i] <= '~'),
                    "canonical text is not plain ASCII");
        lines += text.text[i] == '\n';
    }
    FUZZ_EXPECT(lines == original->statements, "canonical text is not one statement a line");

    sandbox again;
    if (sandbox_open(&again, text.text, text.count)) {
        keel_value reprinted = keel_script_text(again.cx, again.script);
        FUZZ_EXPECT(keel_check(reprinted) == KEEL_ERROR_MEMORY || keel_is(reprinted, text.text),
                    "canonical text is not stable");
        keel_release(again.cx, reprinted);
        uint64_t before = behaviour(original);
        uint64_t after = behaviour(&again);
        FUZZ_EXPECT(before == after || before == 0 || after == 0,
                    "canonical text behaves differently");
    } else {
        FUZZ_EXPECT(keel_check(again.run) == KEEL_ERROR_MEMORY, "canonical text is refused: %s",
                    keel_error(again.cx));
    }
    sandbox_close(&again);
}

/* The input's size chooses the allocation, so every one is reached in time. */
static void parse_without_memory(const uint8_t *data, size_t size) {
    fuzz_memory memory;
    keel_context *cx = fuzz_context(&memory, 0);
    fuzz_fail_allocation(&memory, 1 + size % 16, false);
    keel_value script = keel_script_parse(cx, "script", (const char *)data, size);
    keel_value text = keel_script_text(cx, script);
    FUZZ_EXPECT(!fuzz_restore_allocation(&memory) || keel_check(text) == KEEL_ERROR_MEMORY,
                "a failed allocation went unreported");
    keel_release(cx, text);
    keel_release(cx, script);
    fuzz_finish(cx, &memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sandbox box;
    if (sandbox_open(&box, (const char *)data, size)) {
        keel_value text = keel_script_text(box.cx, box.script);
        if (keel_check(text) == KEEL_OK) {
            check_canonical(&box, text);
        }
        keel_release(box.cx, text);
        parse_without_memory(data, size);
    } else if (keel_check(box.run) != KEEL_ERROR_MEMORY) {
        check_refusal(keel_error(box.cx), data, size);
    }
    sandbox_close(&box);
    return 0;
}

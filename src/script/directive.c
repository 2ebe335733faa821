/* The comments that mean something. Any other comment, or part of one, is prose. */
#include "script/number.h"
#include "script/syntax.h"

static const char *const exceptions[] = {
    "Exception",   "AssertionError", "AttributeError",    "IndexError",    "KeyError",
    "MemoryError", "NameError",      "OSError",           "OverflowError", "RuntimeError",
    "TypeError",   "ValueError",     "ZeroDivisionError",
};

static const char *const faults[] = {
    [KEEL_FAULT_ALLOCATION] = "fail allocation",
    [KEEL_FAULT_IO] = "fail io",
    [KEEL_FAULT_HANDLE] = "fail handle",
};

static const char *const misuses[] = {
    [KEEL_MISUSE_STALE] = "stale handle", [KEEL_MISUSE_DOUBLE_RELEASE] = "double release"};

typedef struct clause {
    const char *at;
    const char *end;
} clause;

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

static void skip_blanks(clause *c) {
    while (c->at < c->end && is_blank(*c->at)) {
        c->at++;
    }
}

/* Takes whole words from the front of a clause, and the blanks after them. */
static bool take(clause *c, const char *words) {
    clause rest = *c;
    for (; *words != '\0'; words++) {
        if (rest.at == rest.end || (*words == ' ' ? !is_blank(*rest.at) : *rest.at != *words)) {
            return false;
        }
        rest.at++;
        if (*words == ' ') {
            skip_blanks(&rest);
        }
    }
    if (rest.at < rest.end && !is_blank(*rest.at)) {
        return false;
    }
    skip_blanks(&rest);
    *c = rest;
    return true;
}

static const char *read_raises(clause c, keel_statement *about) {
    const char *name = c.at;
    while (c.at < c.end && (*c.at | 0x20) >= 'a' && (*c.at | 0x20) <= 'z') {
        c.at++;
    }
    keel_value word = keel_text(name, (size_t)(c.at - name));
    for (size_t i = 0; i < COUNT_OF(exceptions); i++) {
        if (keel_is(word, exceptions[i])) {
            about->raises = exceptions[i];
            return NULL;
        }
    }
    skip_blanks(&c);
    bool names_one = word.count >= 5 && keel_is(keel_text(name + word.count - 5, 5), "Error");
    return names_one && c.at == c.end ? "`# raises` names an exception that scripts never raise"
                                      : NULL;
}

static const char *read_fault(clause c, keel_fault fault, keel_statement *about) {
    uint64_t number = 0;
    bool too_big = false;
    const char *digits = c.at;
    c.at = scan_integer(digits, c.end, 10, &number, &too_big);
    if (c.at == digits) {
        return NULL;
    }
    skip_blanks(&c);
    bool onward = take(&c, "onward");
    if (too_big || number == 0 || number > UINT32_MAX || c.at != c.end) {
        return "`# fail` takes a number from 1 to 4294967295, and then perhaps `onward`";
    }
    about->fault = fault;
    about->fault_at = (uint32_t)number;
    about->fault_onward = onward;
    return NULL;
}

static const char *read_clause(clause c, keel_statement *about) {
    skip_blanks(&c);
    if (take(&c, "raises")) {
        return read_raises(c, about);
    }
    for (size_t fault = 1; fault < COUNT_OF(faults); fault++) {
        if (take(&c, faults[fault])) {
            return read_fault(c, (keel_fault)fault, about);
        }
    }
    for (size_t misuse = 1; misuse < COUNT_OF(misuses); misuse++) {
        clause rest = c;
        if (take(&rest, misuses[misuse]) && rest.at == rest.end) {
            about->misuse = (keel_misuse)misuse;
        }
    }
    return NULL;
}

const char *directives_read(const char *at, const char *end, keel_statement *about) {
    const char *fault = NULL;
    while (at < end && fault == NULL) {
        clause c = {at, at};
        while (c.end < end && *c.end != ';' && *c.end != '#') {
            c.end++;
        }
        fault = read_clause(c, about);
        at = c.end < end ? c.end + 1 : end;
    }
    return fault;
}

void directives_write(text *out, const keel_statement *about) {
    const char *before = "  # ";
    if (about->raises != NULL) {
        text_string(out, "  # raises ");
        text_string(out, about->raises);
        before = "; ";
    }
    if (about->fault != KEEL_FAULT_NONE) {
        text_string(out, before);
        text_string(out, faults[about->fault]);
        text_string(out, " ");
        text_int(out, about->fault_at);
        text_string(out, about->fault_onward ? " onward" : "");
        before = "; ";
    }
    if (about->misuse != KEEL_MISUSE_NONE) {
        text_string(out, before);
        text_string(out, misuses[about->misuse]);
    }
}

bool keel_statement_expects(const keel_statement *about, const char *exception) {
    if (about->raises == NULL || exception == NULL) {
        return about->raises == exception;
    }
    return strcmp(about->raises, "Exception") == 0 || strcmp(about->raises, exception) == 0;
}

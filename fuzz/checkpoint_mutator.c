#include "checkpoint_mutator.h"

#include "support.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

typedef struct draft {
    uint8_t *data;
    size_t size; /* not 0 */
    size_t max_size;
    uint64_t random;
} draft;

static uint64_t draw(draft *d, uint64_t bound) {
    d->random = fuzz_mix(d->random, 1);
    return d->random % bound;
}

static bool is_one_of(uint8_t byte, const char *bytes) {
    return byte != 0 && strchr(bytes, byte) != NULL;
}

/* Makes the `old` bytes at `at` into `new` bytes for the caller to fill, if there is room. */
static bool resize(draft *d, size_t at, size_t old, size_t new) {
    if (d->size - old + new > d->max_size) {
        return false;
    }
    memmove(d->data + at + new, d->data + at + old, d->size - at - old);
    d->size = d->size - old + new;
    return true;
}

static bool replace(draft *d, size_t at, size_t old, const char *text) {
    size_t size = strlen(text);
    if (!resize(d, at, old, size)) {
        return false;
    }
    memcpy(d->data + at, text, size);
    return true;
}

/* A small step either way, or a size at which some arithmetic wraps. */
static uint64_t draw_change(draft *d) {
    static const int powers[] = {7, 8, 15, 16, 30, 31, 32, 61, 62, 63};
    uint64_t step = draw(d, 4) == 0 ? (UINT64_C(1) << powers[draw(d, 10)]) - draw(d, 2)
                                    : UINT64_C(1) << draw(d, 4);
    return draw(d, 2) == 0 ? step : -step;
}

/* Adds to the decimal number at `*at`, and moves past it. */
static bool shift_number(draft *d, size_t *at, uint64_t change) {
    uint64_t number = 0;
    size_t digits = 0;
    for (; *at + digits < d->size && isdigit(d->data[*at + digits]); digits++) {
        number = number * 10 + (d->data[*at + digits] - '0');
    }
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, (int64_t)(number + change));
    bool shifted = digits > 0 && replace(d, *at, digits, text);
    *at += strlen(text);
    return shifted;
}

/* Any digit that follows one of `marks`, all equally likely; or the end, if there is none. */
static size_t find_number(draft *d, const char *marks) {
    size_t found = d->size;
    for (size_t at = 1, seen = 0; at < d->size; at++) {
        if (isdigit(d->data[at]) && is_one_of(d->data[at - 1], marks) && draw(d, ++seen) == 0) {
            found = at;
        }
    }
    return found;
}

static bool shift_text_number(draft *d) {
    size_t at = find_number(d, "[(,: ");
    return shift_number(d, &at, draw_change(d));
}

/* Changes a list's numbers by one amount, so that a range moves and keeps its length. */
static bool shift_text_list(draft *d) {
    uint64_t change = draw_change(d);
    size_t at = find_number(d, "[(");
    bool changed = false;
    while (shift_number(d, &at, change)) {
        changed = true;
        while (at < d->size && is_one_of(d->data[at], ", ")) {
            at++;
        }
    }
    return changed;
}

/* A count or a size in a binary header is small, and so is its first byte. */
static size_t find_count(draft *d) {
    size_t at = draw(d, d->size);
    while (at < d->size - 1 && (d->data[at] == 0 || d->data[at] > 32)) {
        at++;
    }
    return at;
}

static void add_to_count(draft *d, size_t at, size_t width, uint64_t change) {
    uint64_t count = 0;
    memcpy(&count, d->data + at, width);
    count += change;
    memcpy(d->data + at, &count, width);
}

static bool shift_count(draft *d) {
    size_t at = find_count(d);
    size_t width = (size_t)1 << draw(d, 4);
    if (at + width > d->size) {
        return false;
    }
    add_to_count(d, at, width, draw_change(d));
    return true;
}

/* Grows a count and what it counts together, which is the way to a fixed buffer's end. */
static bool repeat_counted(draft *d) {
    size_t at = find_count(d);
    size_t width = (size_t)1 << draw(d, 4);
    bool counts_bytes = draw(d, 2) == 0;
    size_t item = counts_bytes ? 1 + draw(d, 2) : 8 * (1 + draw(d, 4));
    size_t copies = 1 + draw(d, counts_bytes ? 1024 : 32);
    if (at + width + item > d->size || !resize(d, at + width + item, 0, copies * item)) {
        return false;
    }
    add_to_count(d, at, width, counts_bytes ? copies * item : copies);
    for (size_t i = 1; i <= copies; i++) {
        memcpy(d->data + at + width + i * item, d->data + at + width, item);
    }
    return true;
}

/* Gives a value in JSON, or in a .npy header, another type. */
static bool swap_text_value(draft *d) {
    static const char *const values[] = {"null", "true", "0",   "-1", "0.5",
                                         "\"\"", "[]",   "[0]", "{}"};
    size_t at = draw(d, d->size);
    while (at < d->size && !is_one_of(d->data[at], ":,[")) {
        at++;
    }
    size_t end = ++at;
    for (int depth = 0; end < d->size && (depth > 0 || !is_one_of(d->data[end], ",]}")); end++) {
        depth += is_one_of(d->data[end], "[{") - is_one_of(d->data[end], "]}");
    }
    return end < d->size &&
           replace(d, at, end - at, values[draw(d, sizeof values / sizeof *values)]);
}

/* Pops the top of a pickle's stack, pushes a value, or both. What follows still finds its place,
 * with an argument that is missing, extra or of another type. */
static bool swap_pickled_value(draft *d) {
    static const char *const values[] = {
        "",  "N", "\x88", "K\1",  "J\xff\xff\xff\xff", "U\1x", "C\1x", "\x8c\1x", ")", "]",
        "}", "2", "\x85", "\x86",
    };
    size_t at = draw(d, d->size);
    return replace(d, at, 0, values[draw(d, sizeof values / sizeof *values)]) &&
           (draw(d, 4) == 0 || replace(d, at, 0, "0"));
}

size_t mutate_checkpoint(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    static bool (*const mutations[])(draft *d) = {
        shift_text_number, shift_text_list, shift_count,
        repeat_counted,    swap_text_value, swap_pickled_value,
    };
    enum { COUNT = sizeof mutations / sizeof *mutations };
    draft d = {data, size, max_size, seed};
    uint64_t choice = draw(&d, (uint64_t)COUNT * 2);
    bool mutated = size > 0 && size <= max_size && choice < COUNT && mutations[choice](&d);
    return mutated ? d.size : LLVMFuzzerMutate(data, d.size, max_size);
}

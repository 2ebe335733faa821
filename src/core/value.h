/* Checking values and telling their kinds apart. */
#ifndef KEEL_CORE_VALUE_H
#define KEEL_CORE_VALUE_H

#include "core/context.h"

static inline bool value_is_number(keel_value value) {
    return value.kind >= KEEL_KIND_BOOL && value.kind <= KEEL_KIND_FLOAT;
}

static inline bool value_is_sequence(keel_value value) {
    return value.kind == KEEL_KIND_LIST || value.kind == KEEL_KIND_TUPLE;
}

static inline bool value_has_items(keel_value value) {
    return value.kind >= KEEL_KIND_LIST && value.kind <= KEEL_KIND_SLICE;
}

/* Field by field: a processor stalls on a wide load of what was just stored in pieces. */
static inline void value_copy(keel_value *to, const volatile keel_value *from) {
    to->kind = from->kind;
    to->count = from->count;
    to->integer = from->integer;
    to->handle = from->handle;
}

/* Of a number. */
static inline double value_real(keel_value number) {
    return number.kind == KEEL_KIND_FLOAT ? number.real : (double)number.integer;
}

/* For messages: "an int", "a list". */
const char *value_kind_name(keel_value value);

/* Proves that a caller's value can be walked: it is well formed and within the limits, and every
 * handle in it is live and of its kind. Dispatch does this for every argument. */
KEEL_MUST_USE keel_status value_validate(keel_context *cx, const keel_value *value);

#endif

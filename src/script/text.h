/* Building text, and writing values as Python, Paddle and NumPy do. */
#ifndef KEEL_SCRIPT_TEXT_H
#define KEEL_SCRIPT_TEXT_H

#include "core/context.h"
#include "core/utf8.h"

#include <keel/tensor.h>

/* Starts as {cx}. The first failure sticks, and later writes do nothing. */
typedef struct text {
    keel_context *cx;
    char *bytes;
    size_t size;
    size_t capacity;
    keel_status status;
} text;

void text_put(text *out, const char *bytes, size_t size);
void text_string(text *out, const char *string);
void text_repeat(text *out, char c, size_t count);
void text_int(text *out, int64_t integer);
void text_fail(text *out, keel_status status);

/* Frees the buffer. Finishing also returns its text as a string, or its failure. */
void text_release(text *out);
KEEL_MUST_USE keel_value text_finish(text *out);

/* A string or bytes literal. With `ascii`, as Python's ascii() writes it. */
void text_quoted(text *out, keel_value string, bool ascii);

/* Python's repr() and str() of a validated value. */
void text_repr(text *out, keel_value value);
void text_str(text *out, keel_value value);

/* In a script, a tensor or a dtype whose `count` is this is NumPy's. */
#define NUMPY_MARK 1

void text_paddle_tensor(text *out, keel_tensor x);
void text_numpy_array(text *out, keel_tensor x, bool as_repr);

#endif

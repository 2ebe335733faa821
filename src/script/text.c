#include "script/text.h"

#include <inttypes.h>
#include <stdio.h>

void text_fail(text *out, keel_status status) {
    if (out->status == KEEL_OK) {
        out->status = status;
    }
}

/* Room for `size` more bytes, or NULL if there are none to write. */
static char *extend(text *out, size_t size) {
    if (out->status != KEEL_OK || size == 0) {
        return NULL;
    }
    size_t needed = 0;
    if (!checked_add(out->size, size, &needed)) {
        needed = SIZE_MAX;
    }
    if (needed > out->capacity) {
        out->status = memory_reserve(out->cx, (void *)&out->bytes, &out->capacity,
                                     needed < 256 ? 256 : needed, 1);
        if (out->status != KEEL_OK) {
            return NULL;
        }
    }
    out->size = needed;
    return out->bytes + needed - size;
}

void text_put(text *out, const char *bytes, size_t size) {
    char *room = extend(out, size);
    if (room != NULL) {
        memcpy(room, bytes, size);
    }
}

void text_string(text *out, const char *string) { text_put(out, string, strlen(string)); }

void text_repeat(text *out, char c, size_t count) {
    char *room = extend(out, count);
    if (room != NULL) {
        memset(room, c, count);
    }
}

void text_int(text *out, int64_t integer) {
    char digits[24];
    text_put(out, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, integer));
}

void text_release(text *out) {
    memory_release(out->cx, out->bytes, out->capacity);
    *out = (text){out->cx};
}

keel_value text_finish(text *out) {
    keel_value result =
        out->status == KEEL_OK
            ? keel_retain(out->cx, keel_text(out->size > 0 ? out->bytes : "", out->size))
            : keel_failed(out->status);
    text_release(out);
    return result;
}

/* Unicode's separators, controls, format characters and private use. Python also escapes
 * characters that its version of Unicode has not assigned. */
static bool is_printable(uint32_t code) {
    static const uint32_t hidden[][2] = {
        {0, 0x1f},          {0x7f, 0xa0},       {0xad, 0xad},       {0x600, 0x605},
        {0x61c, 0x61c},     {0x6dd, 0x6dd},     {0x70f, 0x70f},     {0x890, 0x891},
        {0x8e2, 0x8e2},     {0x1680, 0x1680},   {0x180e, 0x180e},   {0x2000, 0x200f},
        {0x2028, 0x202f},   {0x205f, 0x206f},   {0x3000, 0x3000},   {0xe000, 0xf8ff},
        {0xfeff, 0xfeff},   {0xfff0, 0xfffb},   {0xfffe, 0xffff},   {0x110bd, 0x110bd},
        {0x110cd, 0x110cd}, {0x13430, 0x1343f}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a},
        {0xe0000, 0xe00ff}, {0xe01f0, 0x10ffff}};
    for (size_t i = 0; i < COUNT_OF(hidden) && code >= hidden[i][0]; i++) {
        if (code <= hidden[i][1]) {
            return false;
        }
    }
    return true;
}

static void put_escape(text *out, uint32_t code) {
    char escape[16];
    if (code == '\n' || code == '\r' || code == '\t') {
        text_string(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
        return;
    }
    int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
    (void)snprintf(escape, sizeof escape, "\\%c%0*" PRIx32, "xuU"[digits / 4], digits, code);
    text_string(out, escape);
}

static bool holds(keel_value string, char c) {
    return string.count > 0 && memchr(string.text, c, string.count) != NULL;
}

void text_quoted(text *out, keel_value string, bool ascii) {
    bool bytes = string.kind == KEEL_KIND_BYTES;
    char quote = holds(string, '\'') && !holds(string, '"') ? '"' : '\'';
    text_repeat(out, 'b', bytes);
    text_repeat(out, quote, 1);
    for (size_t at = 0; at < string.count && out->status == KEEL_OK;) {
        uint32_t code = (unsigned char)string.text[at];
        size_t length =
            bytes ? code < 0x80 : utf8_decode(string.text + at, string.count - at, &code);
        if (length == 0 || !is_printable(code) || (ascii && length > 1)) {
            put_escape(out, code);
        } else {
            text_repeat(out, '\\', code == '\\' || code == (uint32_t)quote);
            text_put(out, string.text + at, length);
        }
        at += length > 0 ? length : 1;
    }
    text_repeat(out, quote, 1);
}

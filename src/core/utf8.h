/* One character of UTF-8 at a time. */
#ifndef KEEL_CORE_UTF8_H
#define KEEL_CORE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* The length of the character that starts `size` > 0 bytes, or 0 if they are not UTF-8. */
size_t utf8_decode(const char *bytes, size_t size, uint32_t *code);

/* Writes a Unicode scalar value and returns its length, which is at most 4. */
size_t utf8_encode(uint32_t code, char *bytes);

#endif

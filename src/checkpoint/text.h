/* Text and numbers, the same in every locale. */
#ifndef KEEL_CHECKPOINT_TEXT_H
#define KEEL_CHECKPOINT_TEXT_H

#include "core/context.h"

bool text_is_utf8(const char *text, size_t size);
bool text_ends_with(const char *text, const char *ending); /* in either case */

/* Writes up to twice `size` bytes of UTF-8, and returns how many. */
size_t text_from_latin1(char *to, const uint8_t *from, size_t size);

/* Digits that read back as the same double, and never as an integer. */
#define REAL_TEXT_SIZE 32
size_t text_from_real(char text[REAL_TEXT_SIZE], double real);
double text_to_real(const char *text);

/* What follows the last slash. */
const char *path_name(const char *path);

/* Whether a path is absolute or has ".." in it. */
bool path_climbs(const char *path);

/* The end of a long path, so that a message has room for its cause. */
enum { PATH_TEXT_SIZE = 144 };
const char *path_text(char text[PATH_TEXT_SIZE], const char *path);
#define PATH_TEXT(path) path_text((char[PATH_TEXT_SIZE]){0}, path)

#endif

#include "checkpoint/text.h"

#include "core/utf8.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

bool text_is_utf8(const char *text, size_t size) {
    for (size_t at = 0, length = 1; at < size; at += length) {
        uint32_t code = 0;
        length = (uint8_t)text[at] < 0x80 ? 1 : utf8_decode(text + at, size - at, &code);
        if (length == 0) {
            return false;
        }
    }
    return true;
}

bool text_ends_with(const char *text, const char *ending) {
    size_t size = strlen(text);
    return size >= strlen(ending) && strcasecmp(text + size - strlen(ending), ending) == 0;
}

size_t text_from_latin1(char *to, const uint8_t *from, size_t size) {
    size_t written = 0;
    for (size_t i = 0; i < size; i++) {
        written += utf8_encode(from[i], to + written);
    }
    return written;
}

/* Asking for the C locale allocates nothing and cannot fail. */
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }

size_t text_from_real(char text[REAL_TEXT_SIZE], double real) {
    locale_t before = enter_c_locale();
    int size = snprintf(text, REAL_TEXT_SIZE, "%.15g", real);
    if (strtod(text, NULL) != real) {
        size = snprintf(text, REAL_TEXT_SIZE, "%.17g", real);
    }
    freelocale(uselocale(before));
    if (isfinite(real) && strpbrk(text, ".e") == NULL) {
        memcpy(text + size, ".0", sizeof ".0");
    }
    return strlen(text);
}

double text_to_real(const char *text) {
    locale_t before = enter_c_locale();
    double real = strtod(text, NULL);
    freelocale(uselocale(before));
    return real;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool path_climbs(const char *path) {
    return path[0] == '/' || strcmp(path_name(path), "..") == 0 || strncmp(path, "../", 3) == 0 ||
           strstr(path, "/../") != NULL;
}

const char *path_text(char text[PATH_TEXT_SIZE], const char *path) {
    size_t kept = PATH_TEXT_SIZE - sizeof "...";
    if (strlen(path) <= kept) {
        return path;
    }
    (void)snprintf(text, PATH_TEXT_SIZE, "...%s", path + strlen(path) - kept);
    return text;
}

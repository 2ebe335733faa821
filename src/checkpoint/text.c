#include "checkpoint/text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Strictly: no overlong forms, surrogates or code points past U+10FFFF. */
bool text_is_utf8(const char *text, size_t size) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t at = 0; at < size;) {
        uint32_t code = bytes[at++];
        if (code < 0x80) {
            continue;
        }
        size_t more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
        if (code < 0xc0 || code >= 0xf8 || more > size - at) {
            return false;
        }
        code &= 0x3fU >> more;
        for (size_t end = at + more; at < end; at++) {
            if ((bytes[at] & 0xc0) != 0x80) {
                return false;
            }
            code = code << 6 | (bytes[at] & 0x3f);
        }
        if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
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
        if (from[i] >= 0x80) {
            to[written++] = (char)(0xc0 | from[i] >> 6);
        }
        to[written++] = (char)(from[i] & (from[i] >= 0x80 ? 0xbf : 0x7f));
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

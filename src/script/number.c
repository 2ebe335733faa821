/* The locale changes only the radix character of printf and strtod. So what printf writes has it
 * replaced, and what strtod reads has none: "15e-1" stands for 1.5. */
#include "script/number.h"

#include "core/cast.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void replace_radix(numeral *out, int written) {
    char *radix = out->text + strspn(out->text, "-0123456789");
    size_t length = strcspn(radix, "0123456789");
    out->size = (size_t)written;
    if (*radix != 'e' && radix[length] != '\0') {
        *radix = '.';
        memmove(radix + 1, radix + length, strlen(radix + length) + 1);
        out->size -= length - 1;
    }
}

static double unsigned_nan(double real) { return isnan(real) ? fabs(real) : real; }

void numeral_fixed(numeral *out, double real, int decimals) {
    replace_radix(out, snprintf(out->text, sizeof out->text, "%.*f", decimals, unsigned_nan(real)));
}

void numeral_scientific(numeral *out, double real, int decimals) {
    replace_radix(out, snprintf(out->text, sizeof out->text, "%.*e", decimals, unsigned_nan(real)));
}

double rounded_to(keel_dtype dtype, double real) {
    element narrowed;
    cast_elements(KEEL_ISA_BASELINE, &narrowed, dtype, &real, KEEL_FLOAT64, 1);
    return element_get(&narrowed, dtype).real;
}

static bool reads_back(uint64_t digits, int scale, double real, keel_dtype dtype) {
    char written[48];
    (void)snprintf(written, sizeof written, "%" PRIu64 "e%d", digits, scale);
    return rounded_to(dtype, strtod(written, NULL)) == real;
}

shortest shortest_digits(double finite, keel_dtype dtype) {
    double real = fabs(finite);
    uint64_t digits = 0;
    int scale = 0;
    /* A normal double that needs fewer than DBL_DIG digits has them followed by zeros. */
    int count = dtype == KEEL_FLOAT64 && real >= DBL_MIN ? DBL_DIG : 1;
    for (; count <= DBL_DECIMAL_DIG; count++) {
        numeral rounded;
        numeral_scientific(&rounded, real, count - 1);
        const char *at = rounded.text;
        for (digits = 0; *at != 'e'; at++) {
            digits = is_digit(*at) ? digits * 10 + digit_value(*at) : digits;
        }
        scale = (int)strtol(at + 1, NULL, 10) - (count - 1);
        if (reads_back(digits, scale, real, dtype)) {
            break;
        }
        /* The gap above a power of two is the wider one, so the next numeral up may fit. */
        digits++;
        if (reads_back(digits, scale, real, dtype)) {
            break;
        }
    }
    for (; digits != 0 && digits % 10 == 0; digits /= 10) {
        scale++;
    }
    shortest result;
    result.count = snprintf(result.digits, sizeof result.digits, "%" PRIu64, digits);
    result.exponent = scale + result.count - 1;
    return result;
}

void numeral_repr(numeral *out, double real, keel_dtype dtype) {
    static const char zeros[] = "0000000000000000";
    if (!isfinite(real)) {
        numeral_fixed(out, real, 0);
        return;
    }
    shortest s = shortest_digits(real, dtype);
    const char *sign = signbit(real) ? "-" : "";
    int whole = s.exponent + 1;
    int most_whole = dtype == KEEL_FLOAT64 ? 16 : dtype == KEEL_FLOAT32 ? 6 : 3;
    int size = 0;
    if (whole > most_whole || (real != 0 && fabs(real) < 1e-4)) {
        size = snprintf(out->text, sizeof out->text, "%s%c%s%se%+03d", sign, s.digits[0],
                        s.count > 1 ? "." : "", s.digits + 1, s.exponent);
    } else if (whole <= 0) {
        size = snprintf(out->text, sizeof out->text, "%s0.%.*s%s", sign, -whole, zeros, s.digits);
    } else if (whole >= s.count) {
        size = snprintf(out->text, sizeof out->text, "%s%s%.*s.0", sign, s.digits, whole - s.count,
                        zeros);
    } else {
        size = snprintf(out->text, sizeof out->text, "%s%.*s.%s", sign, whole, s.digits,
                        s.digits + whole);
    }
    out->size = (size_t)size;
}

unsigned digit_value(char c) {
    if (is_digit(c)) {
        return (unsigned)(c - '0');
    }
    unsigned letter = ((unsigned char)c | 0x20U);
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : 16;
}

/* From a digit to the next, past one underscore; or to whatever ends the digits. */
static const char *after_digit(const char *at, const char *end, unsigned base) {
    return end - at > 2 && at[1] == '_' && digit_value(at[2]) < base ? at + 2 : at + 1;
}

const char *scan_integer(const char *at, const char *end, unsigned base, uint64_t *magnitude,
                         bool *too_big) {
    *magnitude = 0;
    *too_big = false;
    for (; at < end && digit_value(*at) < base; at = after_digit(at, end, base)) {
        if (!checked_multiply(*magnitude, base, magnitude) ||
            !checked_add(*magnitude, digit_value(*at), magnitude) ||
            *magnitude > UINT64_C(1) << 63) {
            *too_big = true;
        }
    }
    return at;
}

/* No tie between two doubles has more than 768 significant digits. Past those, it matters only
 * whether any digit is not zero. */
enum { KEPT_DIGITS = 768 };

typedef struct decimal {
    char text[KEPT_DIGITS + 32];
    size_t count;
    int64_t scale;
    bool any;
} decimal;

static const char *scan_digits(const char *at, const char *end, decimal *d, bool fraction) {
    for (; at < end && is_digit(*at); at = after_digit(at, end, 10)) {
        d->any = true;
        d->scale -= fraction;
        if (d->count > KEPT_DIGITS) {
            d->scale++;
            d->text[KEPT_DIGITS] = (char)(*at != '0' ? '1' : d->text[KEPT_DIGITS]);
        } else if (d->count > 0 || *at != '0') {
            d->text[d->count++] = *at;
        }
    }
    return at;
}

static const char *scan_exponent(const char *at, const char *end, decimal *d) {
    if (end - at < 2 || (*at != 'e' && *at != 'E')) {
        return at;
    }
    const char *digits = at + 1 + (at[1] == '+' || at[1] == '-');
    uint64_t magnitude = 0;
    bool too_big = false;
    const char *after = scan_integer(digits, end, 10, &magnitude, &too_big);
    int64_t exponent = too_big || magnitude > INT64_MAX / 4 ? INT64_MAX / 4 : (int64_t)magnitude;
    d->scale += at[1] == '-' ? -exponent : exponent;
    return after > digits ? after : at;
}

/* Up to DBL_DIG digits are exact in a double, and so are these powers of ten. One multiplication or
 * division then rounds as strtod would, in far less time. */
static double nearest_double(decimal *d) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (d->count <= DBL_DIG && imaxabs(d->scale) < (int64_t)COUNT_OF(powers)) {
        double whole = 0;
        for (size_t i = 0; i < d->count; i++) {
            whole = whole * 10 + (d->text[i] - '0');
        }
        return d->scale < 0 ? whole / powers[-d->scale] : whole * powers[d->scale];
    }
    (void)snprintf(d->text + d->count, sizeof d->text - d->count, "e%" PRId64, d->scale);
    return d->count > 0 ? strtod(d->text, NULL) : 0;
}

const char *scan_real(const char *at, const char *end, double *real) {
    decimal d;
    d.count = 0;
    d.scale = 0;
    d.any = false;
    const char *after = scan_digits(at, end, &d, false);
    if (after < end && *after == '.') {
        after = scan_digits(after + 1, end, &d, true);
    }
    if (!d.any) {
        return at;
    }
    after = scan_exponent(after, end, &d);
    *real = nearest_double(&d);
    return after;
}

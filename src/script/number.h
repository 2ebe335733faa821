/* Numbers to and from text, the same in every C locale. */
#ifndef KEEL_SCRIPT_NUMBER_H
#define KEEL_SCRIPT_NUMBER_H

#include <keel/dtype.h>

/* Holds any double in fixed notation with up to 20 decimals. */
typedef struct numeral {
    char text[352];
    size_t size;
} numeral;

/* As printf's "%.*f" and "%.*e", but NaN has no sign. */
void numeral_fixed(numeral *out, double real, int decimals);
void numeral_scientific(numeral *out, double real, int decimals);

/* The nearest number of a float dtype. */
double rounded_to(keel_dtype dtype, double real);

/* The fewest digits that read back as the same number of that float dtype. */
typedef struct shortest {
    char digits[24]; /* with no sign, and no trailing zero unless the number is zero */
    int count;
    int exponent; /* of the first digit */
} shortest;

shortest shortest_digits(double finite, keel_dtype dtype);

/* As Python writes a float, and NumPy a scalar of that dtype. */
void numeral_repr(numeral *out, double real, keel_dtype dtype);

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* The value of a digit in bases up to 16; 16 for any other character. */
unsigned digit_value(char c);

/* Reads digits, with single underscores between them, and returns where they end. `*too_big` says
 * whether their value exceeds 2^63. */
const char *scan_integer(const char *at, const char *end, unsigned base, uint64_t *magnitude,
                         bool *too_big);

/* Reads a decimal number without a sign, and returns where it ends: at `at` if there is none. */
const char *scan_real(const char *at, const char *end, double *real);

#endif

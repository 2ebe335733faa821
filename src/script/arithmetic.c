/* Python's operators on numbers, strings, lists and tuples. Integers have 64 bits. */
#include "script/run.h"

#include <math.h>

keel_status integer_overflow(run *r) {
    return RAISE(r, "OverflowError", KEEL_ERROR_VALUE, INTEGER_TOO_BIG);
}

static keel_status division_by_zero(run *r) {
    return RAISE(r, "ZeroDivisionError", KEEL_ERROR_VALUE, "division by zero");
}

static keel_status unsupported(const run *r, operator_id id, datum left, datum right) {
    return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s does not apply to %s and %s",
                     operator_table[id].symbol, datum_name(left), datum_name(right));
}

static keel_status real_power(run *r, double a, double b, keel_value *result) {
    bool finite = isfinite(a) && isfinite(b);
    *result = keel_float(pow(a, b));
    if (finite && a == 0 && b < 0) {
        return division_by_zero(r);
    }
    if (finite && isnan(result->real)) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "the power is a complex number");
    }
    return finite && isinf(result->real)
               ? RAISE(r, "OverflowError", KEEL_ERROR_VALUE, "the power is too large for a float")
               : KEEL_OK;
}

/* The remainder takes the divisor's sign, and the quotient agrees with it. */
static double real_divide_down(double a, double b, bool want_remainder) {
    double remainder = fmod(a, b);
    double quotient = (a - remainder) / b;
    if (remainder != 0 && (b < 0) != (remainder < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (want_remainder) {
        return remainder != 0 ? remainder : copysign(0, b);
    }
    double whole = floor(quotient);
    return quotient == 0 ? copysign(0, a / b) : whole + (quotient - whole > 0.5);
}

static keel_status on_reals(run *r, operator_id id, double a, double b, keel_value *result) {
    switch (id) {
    case OPERATOR_POWER:
        return real_power(r, a, b, result);
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT:
        *result = keel_float(id == OPERATOR_ADD ? a + b : a - b);
        return KEEL_OK;
    case OPERATOR_MULTIPLY:
        *result = keel_float(a * b);
        return KEEL_OK;
    default:
        if (b == 0) {
            return division_by_zero(r);
        }
        *result = keel_float(
            id == OPERATOR_DIVIDE ? a / b : real_divide_down(a, b, id == OPERATOR_REMAINDER));
        return KEEL_OK;
    }
}

static uint64_t magnitude(int64_t a) { return a < 0 ? ~(uint64_t)a + 1 : (uint64_t)a; }

/* Rounded once: long division to 63 bits, the last of which says whether anything was left. */
static double integer_ratio(int64_t a, int64_t b) {
    uint64_t divisor = magnitude(b);
    uint64_t quotient = magnitude(a) / divisor;
    uint64_t remainder = magnitude(a) % divisor;
    int exponent = 0;
    for (; remainder != 0 && quotient < UINT64_C(1) << 62; exponent--) {
        remainder *= 2;
        quotient = quotient * 2 + (remainder >= divisor);
        remainder -= remainder >= divisor ? divisor : 0;
    }
    double ratio = ldexp((double)(quotient | (remainder != 0)), exponent);
    return (a < 0) != (b < 0) ? -ratio : ratio;
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if ((exponent % 2 == 1 && !checked_multiply(*result, base, result)) ||
            (exponent > 1 && !checked_multiply(base, base, &base))) {
            return false;
        }
    }
    return true;
}

static bool integer_divide_down(int64_t a, int64_t b, bool want_remainder, int64_t *result) {
    if (b == -1) {
        *result = 0;
        return want_remainder || checked_subtract(0, a, result);
    }
    bool adjust = a % b != 0 && (a < 0) != (b < 0);
    *result = want_remainder ? a % b + (adjust ? b : 0) : a / b - adjust;
    return true;
}

static bool integer_shift(int64_t a, int64_t b, bool left, int64_t *result) {
    if (left) {
        *result = 0;
        return a == 0 || (b < 64 && checked_multiply(a, UINT64_C(1) << b, result));
    }
    int64_t shifted = (int64_t)((uint64_t)(a < 0 ? ~a : a) >> min_i64(b, 63));
    *result = a < 0 ? ~shifted : shifted;
    return true;
}

static keel_status on_integers(run *r, operator_id id, int64_t a, int64_t b, keel_value *result) {
    bool fits = true;
    *result = keel_int(0);
    int64_t *integer = &result->integer;
    switch (id) {
    case OPERATOR_ADD:
        fits = checked_add(a, b, integer);
        break;
    case OPERATOR_SUBTRACT:
        fits = checked_subtract(a, b, integer);
        break;
    case OPERATOR_MULTIPLY:
        fits = checked_multiply(a, b, integer);
        break;
    case OPERATOR_POWER:
        if (b < 0) {
            return real_power(r, (double)a, (double)b, result);
        }
        fits = integer_power(a, b, integer);
        break;
    case OPERATOR_SHIFT_LEFT:
    case OPERATOR_SHIFT_RIGHT:
        if (b < 0) {
            return keel_fail(r->cx, KEEL_ERROR_VALUE, "negative shift count");
        }
        fits = integer_shift(a, b, id == OPERATOR_SHIFT_LEFT, integer);
        break;
    case OPERATOR_BIT_AND:
    case OPERATOR_BIT_OR:
    case OPERATOR_BIT_XOR:
        *integer = id == OPERATOR_BIT_AND ? a & b : id == OPERATOR_BIT_OR ? a | b : a ^ b;
        break;
    default:
        if (b == 0) {
            return division_by_zero(r);
        }
        if (id == OPERATOR_DIVIDE) {
            *result = keel_float(integer_ratio(a, b));
        } else {
            fits = integer_divide_down(a, b, id == OPERATOR_REMAINDER, integer);
        }
    }
    return fits ? KEEL_OK : integer_overflow(r);
}

static keel_status on_numbers(run *r, operator_id id, datum left, datum right, datum *result) {
    precedence level = operator_table[id].precedence;
    bool integers = is_integer(left) && is_integer(right);
    if (id == OPERATOR_MATMUL || (!integers && level <= PRECEDENCE_SHIFT)) {
        return unsupported(r, id, left, right);
    }
    *result = plain(keel_none());
    TRY(integers
            ? on_integers(r, id, left.value.integer, right.value.integer, &result->value)
            : on_reals(r, id, value_real(left.value), value_real(right.value), &result->value));
    if (level < PRECEDENCE_SHIFT && kind_of(left) == KEEL_KIND_BOOL &&
        kind_of(right) == KEEL_KIND_BOOL) {
        result->value.kind = KEEL_KIND_BOOL;
    }
    return KEEL_OK;
}

/* `times` copies of a string, a list or a tuple, and then `tail` if it is not NULL. */
static keel_status join(run *r, datum head, int64_t times, const datum *tail, datum *result) {
    bool string = kind_of(head) == KEEL_KIND_STRING;
    size_t each = string ? head.value.count : head.container->count;
    size_t last = tail == NULL ? 0 : string ? tail->value.count : tail->container->count;
    size_t total = 0;
    times = each > 0 ? max_i64(times, 0) : 0;
    if (!checked_multiply(each, times, &total) || !checked_add(total, last, &total)) {
        total = SIZE_MAX;
    }
    if (string) {
        text out = {r->cx};
        out.status = memory_reserve(r->cx, (void *)&out.bytes, &out.capacity, total, 1);
        for (int64_t i = 0; i < times && out.status == KEEL_OK; i++) {
            text_put(&out, head.value.text, each);
        }
        text_put(&out, last > 0 ? tail->value.text : "", last);
        return datum_import(r, text_finish(&out), result);
    }
    TRY(container_new(r->cx, kind_of(head), total, result));
    for (int64_t i = 0; i < times; i++) {
        TRY(container_extend(r->cx, result->container, head.container, 0, 1, each));
    }
    return last > 0 ? container_extend(r->cx, result->container, tail->container, 0, 1, last)
                    : KEEL_OK;
}

static bool can_join(datum d) { return is_sequence(d) || kind_of(d) == KEEL_KIND_STRING; }

keel_status apply_binary(run *r, operator_id id, datum left, datum right, datum *result) {
    if (kind_of(left) == KEEL_KIND_TENSOR || kind_of(right) == KEEL_KIND_TENSOR) {
        return call_operator(r, id, (datum[]){left, right}, 2, result);
    }
    if (is_number(left) && is_number(right)) {
        return on_numbers(r, id, left, right, result);
    }
    if (id == OPERATOR_ADD && can_join(left) && kind_of(left) == kind_of(right)) {
        return join(r, left, 1, &right, result);
    }
    if (id == OPERATOR_MULTIPLY && can_join(left) && is_integer(right)) {
        return join(r, left, right.value.integer, NULL, result);
    }
    if (id == OPERATOR_MULTIPLY && is_integer(left) && can_join(right)) {
        return join(r, right, left.value.integer, NULL, result);
    }
    if (id == OPERATOR_REMAINDER && kind_of(left) == KEEL_KIND_STRING) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE,
                         "formatting with %% is not part of the script language");
    }
    return unsupported(r, id, left, right);
}

keel_status apply_unary(run *r, operator_id id, datum operand, datum *result) {
    if (id == OPERATOR_NOT) {
        bool truth = false;
        TRY(truth_of(r, operand, &truth));
        *result = plain(keel_bool(!truth));
        return KEEL_OK;
    }
    if (kind_of(operand) == KEEL_KIND_TENSOR) {
        return call_operator(r, id, &operand, 1, result);
    }
    if (is_integer(operand)) {
        int64_t a = operand.value.integer;
        *result = plain(keel_int(id == OPERATOR_INVERT ? ~a : a));
        return id != OPERATOR_SUBTRACT ? KEEL_OK : on_integers(r, id, 0, a, &result->value);
    }
    if (!is_number(operand) || id == OPERATOR_INVERT) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "unary %s does not apply to %s",
                         operator_table[id].symbol, datum_name(operand));
    }
    *result = plain(keel_float(id == OPERATOR_SUBTRACT ? -operand.value.real : operand.value.real));
    return KEEL_OK;
}

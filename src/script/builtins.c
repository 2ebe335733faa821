/* The functions that come from Python and NumPy rather than from the op table. */
#include "script/number.h"
#include "script/run.h"

#include <math.h>

/* Matches arguments to parameters, of which the first is required and the rest start as None. One
 * with an empty name has no keyword. */
static keel_status bind(const run *r, const char *function, arguments given,
                        const char *const *params, size_t count, datum *bound) {
    for (size_t i = 0; i < count; i++) {
        bound[i] = (datum){ROLE_UNBOUND};
    }
    for (size_t i = 0; i < given.count; i++) {
        size_t param = given.names[i] == NULL ? i : 0;
        while (given.names[i] != NULL && param < count &&
               strcmp(given.names[i], params[param]) != 0) {
            param++;
        }
        if (param >= count || bound[param].role != ROLE_UNBOUND) {
            return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s() has an argument too many%s%.80s",
                             function, given.names[i] != NULL ? ": " : "",
                             given.names[i] != NULL ? given.names[i] : "");
        }
        bound[param] = given.items[i];
    }
    return bound[0].role != ROLE_UNBOUND
               ? KEEL_OK
               : keel_fail(r->cx, KEEL_ERROR_TYPE, "%s() needs an argument", function);
}

static keel_status bind_one(const run *r, const char *function, arguments given, datum *bound) {
    return bind(r, function, given, (const char *const[]){""}, 1, bound);
}

/* Without an argument, a conversion gives what it would for `fallback`. */
static keel_status bind_converted(const run *r, const char *function, arguments given,
                                  keel_value fallback, datum *bound) {
    *bound = plain(fallback);
    return given.count > 0 ? bind_one(r, function, given, bound) : KEEL_OK;
}

static keel_status print_option(const run *r, const char *name, datum given, keel_value *separator,
                                keel_value *end) {
    keel_value *option = strcmp(name, "sep") == 0   ? separator
                         : strcmp(name, "end") == 0 ? end
                                                    : NULL;
    if (option != NULL && kind_of(given) == KEEL_KIND_STRING) {
        *option = given.value;
    } else if (option != NULL ? kind_of(given) != KEEL_KIND_NONE : strcmp(name, "flush") != 0) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "print() does not take %s as '%.80s'",
                         datum_name(given), name);
    }
    return KEEL_OK;
}

static keel_status call_print(run *r, arguments given, datum *result) {
    keel_value separator = keel_string(" ");
    keel_value end = keel_string("\n");
    for (; given.count > 0 && given.names[given.count - 1] != NULL; given.count--) {
        TRY(print_option(r, given.names[given.count - 1], given.items[given.count - 1], &separator,
                         &end));
    }
    text out = {r->cx};
    for (size_t i = 0; i < given.count && out.status == KEEL_OK; i++) {
        keel_value value = keel_none();
        out.status = datum_export(r, given.items[i], &value);
        text_put(&out, separator.text, i > 0 ? separator.count : 0);
        text_str(&out, value);
    }
    text_put(&out, end.text, end.count);
    keel_status status = out.status;
    if (status == KEEL_OK && r->host.print != NULL && out.size > 0) {
        status = r->host.print(r->host.user, r->cx, out.bytes, out.size);
    }
    text_release(&out);
    *result = plain(keel_none());
    return status;
}

static keel_status call_len(run *r, arguments given, datum *result) {
    datum x;
    TRY(bind_one(r, "len", given, &x));
    *result = plain(keel_int(0));
    return length_of(r, x, &result->value.integer);
}

static keel_status call_bool(run *r, arguments given, datum *result) {
    datum x;
    bool truth = false;
    TRY(bind_converted(r, "bool", given, keel_int(0), &x));
    TRY(truth_of(r, x, &truth));
    *result = plain(keel_bool(truth));
    return KEEL_OK;
}

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static bool spells(const char *at, const char *end, const char *lower_case) {
    while (at < end && *lower_case != '\0' && (*at | 0x20) == *lower_case) {
        at++;
        lower_case++;
    }
    return at == end && *lower_case == '\0';
}

static keel_status read_number(run *r, keel_value string, bool integer, keel_value *result) {
    const char *at = string.text;
    const char *end = at + string.count;
    while (at < end && is_space(*at)) {
        at++;
    }
    while (at < end && is_space(end[-1])) {
        end--;
    }
    bool negative = at < end && *at == '-';
    at += negative || (at < end && *at == '+');
    uint64_t magnitude = 0;
    bool too_big = false;
    double real = spells(at, end, "nan") ? NAN : INFINITY;
    bool word = isnan(real) || spells(at, end, "inf") || spells(at, end, "infinity");
    const char *after = integer ? scan_integer(at, end, 10, &magnitude, &too_big)
                        : word  ? end
                                : scan_real(at, end, &real);
    if (after == at || after != end) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "'%.80s' is not %s", string.text,
                         integer ? "an int" : "a float");
    }
    *result = integer ? keel_int(0) : keel_float(negative ? -real : real);
    bool fits =
        !integer || (!too_big && checked_multiply(magnitude, negative ? -1 : 1, &result->integer));
    return fits ? KEEL_OK : integer_overflow(r);
}

static keel_status to_number(run *r, const char *function, arguments given, bool integer,
                             datum *result) {
    TRY(bind_converted(r, function, given, keel_int(0), result));
    if (kind_of(*result) == KEEL_KIND_TENSOR) {
        TRY(call_method(r, integer ? "__int__" : "__float__", result, 1, result));
    } else if (kind_of(*result) == KEEL_KIND_STRING) {
        TRY(read_number(r, result->value, integer, &result->value));
    }
    return is_number(*result) ? KEEL_OK
                              : keel_fail(r->cx, KEEL_ERROR_TYPE, "%s() does not take %s", function,
                                          datum_name(*result));
}

static keel_status call_float(run *r, arguments given, datum *result) {
    TRY(to_number(r, "float", given, false, result));
    result->value = keel_float(value_real(result->value));
    return KEEL_OK;
}

static keel_status call_int(run *r, arguments given, datum *result) {
    TRY(to_number(r, "int", given, true, result));
    double real = value_real(result->value);
    if (is_integer(*result)) {
        result->value.kind = KEEL_KIND_INT;
    } else if (fits_int(real)) {
        result->value = keel_int((int64_t)real);
    } else {
        return isnan(real) ? keel_fail(r->cx, KEEL_ERROR_VALUE, "nan cannot become an int")
                           : integer_overflow(r);
    }
    return KEEL_OK;
}

static keel_status call_abs(run *r, arguments given, datum *result) {
    datum x;
    TRY(bind_one(r, "abs", given, &x));
    if (!is_number(x)) {
        return call_method(r, "abs", &x, 1, result);
    }
    return apply_unary(r, signbit(value_real(x.value)) ? OPERATOR_SUBTRACT : OPERATOR_ADD, x,
                       result);
}

static keel_status call_list(run *r, arguments given, datum *result) {
    datum x;
    TRY(bind_converted(r, "list", given, keel_string(""), &x));
    return collect(r, x, KEEL_KIND_LIST, result);
}

static keel_status call_tuple(run *r, arguments given, datum *result) {
    datum x;
    TRY(bind_converted(r, "tuple", given, keel_string(""), &x));
    return collect(r, x, KEEL_KIND_TUPLE, result);
}

static keel_status call_append(run *r, arguments given, datum *result) {
    datum item;
    TRY(bind_one(r, "append", (arguments){given.count - 1, given.items + 1, given.names + 1},
                 &item));
    *result = plain(keel_none());
    return container_append(r->cx, given.items[0].container, item);
}

const builtin builtin_append = {"append", call_append};

/* Gathers the dtypes of the numbers and tensors in nested lists. */
static keel_status find_dtypes(keel_context *cx, keel_value data, uint32_t *dtypes) {
    keel_layout layout;
    if (data.kind == KEEL_KIND_TENSOR) {
        TRY(keel_describe(cx, data.tensor, &layout));
        *dtypes |= KEEL_ONLY(layout.dtype);
    } else if (value_is_number(data)) {
        *dtypes |= KEEL_ONLY(data.kind == KEEL_KIND_BOOL  ? KEEL_BOOL
                             : data.kind == KEEL_KIND_INT ? KEEL_INT64
                                                          : KEEL_FLOAT64);
    }
    for (size_t i = 0; value_is_sequence(data) && i < data.count; i++) {
        TRY(find_dtypes(cx, data.items[i], dtypes));
    }
    return KEEL_OK;
}

static keel_status default_dtype(run *r, datum data, keel_dtype *result) {
    keel_value exported;
    uint32_t dtypes = 0;
    TRY(datum_export(r, data, &exported));
    TRY(find_dtypes(r->cx, exported, &dtypes));
    uint32_t numbers = dtypes & ~KEEL_ONLY(KEEL_BOOL);
    if (dtypes == 0 || numbers == (KEEL_ONLY(KEEL_INT64) | KEEL_ONLY(KEEL_FLOAT64))) {
        *result = KEEL_FLOAT64;
    } else if ((numbers & (numbers - 1)) == 0) {
        *result = numbers != 0 ? (keel_dtype)__builtin_ctz(numbers) : KEEL_BOOL;
    } else {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "np.array() needs a dtype for this mix of dtypes");
    }
    return KEEL_OK;
}

/* By name, which ends with a NUL, or by a code such as "<f4". The byte order changes no value. */
static bool find_numpy_dtype(keel_value name, keel_dtype *result) {
    static const struct {
        const char *code;
        keel_dtype dtype;
    } codes[] = {
        {"?", KEEL_BOOL},     {"b1", KEEL_BOOL},    {"i1", KEEL_INT8},   {"u1", KEEL_UINT8},
        {"i2", KEEL_INT16},   {"i4", KEEL_INT32},   {"i8", KEEL_INT64},  {"f2", KEEL_FLOAT16},
        {"f4", KEEL_FLOAT32}, {"f8", KEEL_FLOAT64}, {"int", KEEL_INT64}, {"float", KEEL_FLOAT64},
    };
    size_t order = strspn(name.text, "<>=|") == 1;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (keel_is(keel_text(name.text + order, name.count - order), codes[i].code)) {
            *result = codes[i].dtype;
            return true;
        }
    }
    return keel_dtype_find(name.text, name.count, result) && numpy_has_dtype(*result);
}

static keel_status call_numpy_array(run *r, arguments given, datum *result) {
    datum bound[2];
    TRY(bind(r, "np.array", given, (const char *const[]){"object", "dtype"}, 2, bound));
    keel_value name =
        bound[1].role == ROLE_BUILTIN ? keel_string(bound[1].builtin->name) : bound[1].value;
    keel_dtype dtype = KEEL_FLOAT64;
    if (kind_of(bound[1]) == KEEL_KIND_NONE) {
        TRY(default_dtype(r, bound[0], &dtype));
    } else if (bound[1].role == ROLE_NUMPY && name.kind == KEEL_KIND_DTYPE) {
        dtype = name.dtype;
    } else if (name.kind != KEEL_KIND_STRING || !find_numpy_dtype(name, &dtype)) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "np.array() does not know that dtype");
    }
    bound[1] = plain(keel_type(dtype));
    TRY(call_op(r, &keel_op_to_tensor, (arguments){2, bound}, result));
    result->role = ROLE_NUMPY;
    return KEEL_OK;
}

const builtin builtin_numpy_array = {"array", call_numpy_array};

datum predefined(keel_value name) {
    static const builtin builtins[] = {
        {"abs", call_abs}, {"bool", call_bool}, {"float", call_float}, {"int", call_int},
        {"len", call_len}, {"list", call_list}, {"print", call_print}, {"tuple", call_tuple},
    };
    const module *m = keel_is(name, "paddle") ? module_paddle
                      : keel_is(name, "F")    ? module_functional
                      : keel_is(name, "np")   ? module_numpy
                                              : NULL;
    for (size_t i = 0; m == NULL && i < COUNT_OF(builtins); i++) {
        if (keel_is(name, builtins[i].name)) {
            return (datum){ROLE_BUILTIN, .builtin = &builtins[i]};
        }
    }
    return (datum){m != NULL ? ROLE_MODULE : ROLE_UNBOUND, .module = m};
}

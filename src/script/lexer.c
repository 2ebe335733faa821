#include "script/lexer.h"

#include "script/number.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const operator_syntax operator_table[OPERATOR_COUNT] = {
    [OPERATOR_OR] = {"or", PRECEDENCE_OR},
    [OPERATOR_AND] = {"and", PRECEDENCE_AND},
    [OPERATOR_NOT] = {"not", PRECEDENCE_NOT},
    [OPERATOR_IN] = {"in", PRECEDENCE_COMPARISON},
    [OPERATOR_NOT_IN] = {"not in", PRECEDENCE_COMPARISON},
    [OPERATOR_IS] = {"is", PRECEDENCE_COMPARISON},
    [OPERATOR_IS_NOT] = {"is not", PRECEDENCE_COMPARISON},
    [OPERATOR_POWER] = {"**", PRECEDENCE_POWER},
    [OPERATOR_FLOOR_DIVIDE] = {"//", PRECEDENCE_PRODUCT},
    [OPERATOR_SHIFT_LEFT] = {"<<", PRECEDENCE_SHIFT},
    [OPERATOR_SHIFT_RIGHT] = {">>", PRECEDENCE_SHIFT},
    [OPERATOR_SUBTRACT] = {"-", PRECEDENCE_SUM},
    [OPERATOR_ADD] = {"+", PRECEDENCE_SUM},
    [OPERATOR_MULTIPLY] = {"*", PRECEDENCE_PRODUCT},
    [OPERATOR_DIVIDE] = {"/", PRECEDENCE_PRODUCT},
    [OPERATOR_REMAINDER] = {"%", PRECEDENCE_PRODUCT},
    [OPERATOR_MATMUL] = {"@", PRECEDENCE_PRODUCT},
    [OPERATOR_BIT_AND] = {"&", PRECEDENCE_BIT_AND},
    [OPERATOR_BIT_OR] = {"|", PRECEDENCE_BIT_OR},
    [OPERATOR_BIT_XOR] = {"^", PRECEDENCE_BIT_XOR},
    [OPERATOR_INVERT] = {"~", PRECEDENCE_SIGN},
    [OPERATOR_EQUAL] = {"==", PRECEDENCE_COMPARISON},
    [OPERATOR_NOT_EQUAL] = {"!=", PRECEDENCE_COMPARISON},
    [OPERATOR_LESS_EQUAL] = {"<=", PRECEDENCE_COMPARISON},
    [OPERATOR_GREATER_EQUAL] = {">=", PRECEDENCE_COMPARISON},
    [OPERATOR_LESS] = {"<", PRECEDENCE_COMPARISON},
    [OPERATOR_GREATER] = {">", PRECEDENCE_COMPARISON},
};

typedef struct reserved_word {
    const char *word;
    const char *refused; /* the construct that it starts, if scripts lack it */
    token token;
} reserved_word;

/* Python's keywords, in ASCII order. */
static const reserved_word reserved_words[] = {
    {"False", NULL, {TOKEN_CONSTANT, .value = {KEEL_KIND_BOOL, .integer = 0}}},
    {"None", NULL, {TOKEN_CONSTANT}},
    {"True", NULL, {TOKEN_CONSTANT, .value = {KEEL_KIND_BOOL, .integer = 1}}},
    {"__debug__", "`__debug__`"},
    {"and", NULL, {TOKEN_OPERATOR, OPERATOR_AND}},
    {"as", NULL, {TOKEN_AS}},
    {"assert", NULL, {TOKEN_ASSERT}},
    {"async", "`async`"},
    {"await", "`await`"},
    {"break", "`break`"},
    {"class", "a class definition"},
    {"continue", "`continue`"},
    {"def", "a function definition (`def`)"},
    {"del", NULL, {TOKEN_DEL}},
    {"elif", "`elif`"},
    {"else", "`else`"},
    {"except", "`except`"},
    {"finally", "`finally`"},
    {"for", "a `for` loop or comprehension"},
    {"from", NULL, {TOKEN_FROM}},
    {"global", "`global`"},
    {"if", "an `if` statement or expression"},
    {"import", NULL, {TOKEN_IMPORT}},
    {"in", NULL, {TOKEN_OPERATOR, OPERATOR_IN}},
    {"is", NULL, {TOKEN_OPERATOR, OPERATOR_IS}},
    {"lambda", "`lambda`"},
    {"nonlocal", "`nonlocal`"},
    {"not", NULL, {TOKEN_OPERATOR, OPERATOR_NOT}},
    {"or", NULL, {TOKEN_OPERATOR, OPERATOR_OR}},
    {"pass", "`pass`"},
    {"raise", "`raise`"},
    {"return", "`return`"},
    {"try", "a `try` statement"},
    {"while", "a `while` loop"},
    {"with", "a `with` statement"},
    {"yield", "`yield`"},
};

keel_status lexer_fail(const lexer *self, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return keel_fail(self->cx, KEEL_ERROR_VALUE, "%s:%zu: %s", self->name, self->token.line,
                     message);
}

keel_status lexer_refuse(const lexer *self, const char *construct) {
    return lexer_fail(self, "%s is not part of the script language", construct);
}

/* NUL stands for the end: lexer_start has refused any in the text. */
static char peek(const lexer *self, size_t ahead) {
    return (char)((size_t)(self->end - self->at) > ahead ? self->at[ahead] : '\0');
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }
static bool is_quote(char c) { return c == '"' || c == '\''; }
static bool is_line_break(char c) { return c == '\n' || c == '\r'; }
static bool starts_name(char c) { return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }
static bool continues_name(char c) { return starts_name(c) || is_digit(c); }

/* LF, CRLF or CR. */
static void take_line_break(lexer *self) {
    self->at += peek(self, 0) == '\r' && peek(self, 1) == '\n' ? 2 : 1;
    self->line++;
}

static keel_status skip_comment(lexer *self) {
    const char *start = ++self->at;
    while (self->at < self->end && !is_line_break(*self->at)) {
        self->at++;
    }
    const char *fault =
        self->in_statement ? directives_read(start, self->at, &self->directives) : NULL;
    self->token.line = self->line;
    return fault == NULL ? KEEL_OK : lexer_fail(self, "%s", fault);
}

/* Skips all that lies between two tokens. */
static keel_status skip_space(lexer *self) {
    for (;;) {
        char c = peek(self, 0);
        if (is_blank(c) || c == '\f') {
            self->at++;
        } else if (c == '#') {
            TRY(skip_comment(self));
        } else if (c == '\\' && is_line_break(peek(self, 1)) && self->in_statement) {
            self->at++;
            take_line_break(self);
        } else if (is_line_break(c) && (self->open_brackets > 0 || !self->in_statement)) {
            take_line_break(self);
        } else {
            return KEEL_OK;
        }
    }
}

/* The length of the prefix, if a string starts here; otherwise -1. */
static int string_prefix(const lexer *self) {
    int length = 0;
    for (; length < 2; length++) {
        int letter = peek(self, (size_t)length) | 0x20;
        if (letter != 'r' && letter != 'u' && letter != 'b' && letter != 'f') {
            break;
        }
    }
    return is_quote(peek(self, (size_t)length)) ? length : -1;
}

/* Reads an escape such as \x41, \u20ac or \101, from its first digit. */
static keel_status read_code(lexer *self, unsigned base, int digits) {
    uint32_t code = 0;
    for (; digits > 0 && digit_value(peek(self, 0)) < base; digits--) {
        code = code * base + digit_value(*self->at++);
    }
    if ((base == 16 && digits > 0) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
        return lexer_fail(self, "a string has an escape that stands for no character");
    }
    self->strings += utf8_encode(code, self->strings);
    return KEEL_OK;
}

/* Starts after the backslash. */
static keel_status read_escape(lexer *self) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = peek(self, 0);
    const char *letter = memchr(letters, c, sizeof letters - 1);
    if (letter != NULL) {
        *self->strings++ = meanings[letter - letters];
        self->at++;
    } else if (is_line_break(c)) {
        take_line_break(self);
    } else if (c == 'x' || c == 'u' || c == 'U') {
        self->at++;
        return read_code(self, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8);
    } else if (digit_value(c) < 8) {
        return read_code(self, 8, 3);
    } else if (c == 'N') {
        return lexer_refuse(self, "the escape \\N{...}");
    } else {
        *self->strings++ = '\\';
    }
    return KEEL_OK;
}

static void copy_character(lexer *self) {
    if (is_line_break(peek(self, 0))) {
        *self->strings++ = '\n';
        take_line_break(self);
    } else if (self->at < self->end) {
        *self->strings++ = *self->at++;
    }
}

static keel_status read_literal(lexer *self, int prefix) {
    bool raw = false;
    for (int i = 0; i < prefix; i++) {
        int letter = *self->at++ | 0x20;
        if (letter == 'f' || letter == 'b') {
            return lexer_refuse(self, letter == 'f' ? "an f-string" : "a bytes literal");
        }
        if (i > 0) {
            return lexer_fail(self, "a string has an unknown prefix");
        }
        raw = letter == 'r';
    }
    char quote = *self->at;
    bool triple = peek(self, 1) == quote && peek(self, 2) == quote;
    self->at += triple ? 3 : 1;
    for (;;) {
        char c = peek(self, 0);
        if (c == quote && (!triple || (peek(self, 1) == quote && peek(self, 2) == quote))) {
            self->at += triple ? 3 : 1;
            return KEEL_OK;
        }
        if (c == '\0' || (is_line_break(c) && !triple)) {
            return lexer_fail(self, "a string is not closed");
        }
        if (c == '\\' && !raw) {
            self->at++;
            TRY(read_escape(self));
            continue;
        }
        if (c == '\\') {
            copy_character(self);
        }
        copy_character(self);
    }
}

/* Makes a token's value of the text written since `start`. */
static void end_text(lexer *self, int kind, const char *start) {
    self->token.kind = kind;
    self->token.value = keel_text(start, (size_t)(self->strings - start));
    *self->strings++ = '\0';
}

/* Adjacent literals are one string. */
static keel_status read_string(lexer *self) {
    const char *start = self->strings;
    for (int prefix = string_prefix(self); prefix >= 0; prefix = string_prefix(self)) {
        TRY(read_literal(self, prefix));
        TRY(skip_space(self));
    }
    end_text(self, TOKEN_CONSTANT, start);
    return KEEL_OK;
}

static int compare_words(const void *name, const void *reserved) {
    const char *a = name;
    const char *b = ((const reserved_word *)reserved)->word;
    for (; *a == *b && *a != '\0'; a++) {
        b++;
    }
    return *a - *b;
}

static keel_status read_name(lexer *self) {
    const char *at = self->at;
    char *start = self->strings;
    char *to = start;
    for (const char *end = self->end; at < end && continues_name(*at);) {
        *to++ = *at++;
    }
    self->at = at;
    self->strings = to;
    end_text(self, TOKEN_NAME, start);
    const reserved_word *reserved =
        bsearch(start, reserved_words, COUNT_OF(reserved_words), sizeof *reserved, compare_words);
    if (reserved == NULL) {
        return KEEL_OK;
    }
    self->token.kind = reserved->token.kind;
    self->token.operator_id = reserved->token.operator_id;
    self->token.value = reserved->token.value;
    return reserved->refused == NULL ? KEEL_OK : lexer_refuse(self, reserved->refused);
}

static keel_status read_number(lexer *self) {
    const char *start = self->at;
    int letter = *start == '0' ? peek(self, 1) | 0x20 : 0;
    unsigned base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    const char *digits = base == 10 ? start : start + 2 + (peek(self, 2) == '_');
    uint64_t magnitude = 0;
    bool too_big = false;
    self->at = scan_integer(digits, self->end, base, &magnitude, &too_big);
    self->token.kind = TOKEN_CONSTANT;
    bool real = base == 10 && (peek(self, 0) == '.' || (peek(self, 0) | 0x20) == 'e');
    if (real) {
        self->token.value = keel_float(0);
        self->at = scan_real(start, self->end, &self->token.value.real);
    }
    if ((peek(self, 0) | 0x20) == 'j') {
        return lexer_refuse(self, "a complex number");
    }
    if (self->at == digits || continues_name(peek(self, 0)) ||
        (!real && base == 10 && *start == '0' && magnitude != 0)) {
        return lexer_fail(self, "a number is malformed");
    }
    if (real) {
        return KEEL_OK;
    }
    if (too_big) {
        return lexer_fail(self, INTEGER_TOO_BIG);
    }
    if (magnitude > INT64_MAX) {
        self->token.kind = TOKEN_TWO_TO_THE_63;
    } else {
        self->token.value = keel_int((int64_t)magnitude);
    }
    return KEEL_OK;
}

static keel_status unexpected_character(const lexer *self) {
    uint32_t code = 0;
    (void)utf8_decode(self->at, (size_t)(self->end - self->at), &code);
    return code > ' ' && code < 0x7f
               ? lexer_fail(self, "unexpected character '%c'", (char)code)
               : lexer_fail(self, "unexpected character U+%04" PRIX32 " outside a string", code);
}

static keel_status read_operator(lexer *self) {
    for (operator_id id = OPERATOR_POWER; id < OPERATOR_COUNT; id++) {
        const char *symbol = operator_table[id].symbol;
        if (symbol[0] == *self->at && (symbol[1] == '\0' || symbol[1] == peek(self, 1))) {
            self->at += symbol[1] == '\0' ? 1 : 2;
            bool augments = id < OPERATOR_INVERT && peek(self, 0) == '=';
            self->at += augments;
            self->token.kind = augments ? TOKEN_AUGMENT : TOKEN_OPERATOR;
            self->token.operator_id = id;
            return KEEL_OK;
        }
    }
    return unexpected_character(self);
}

static keel_status read_punctuation(lexer *self) {
    self->token.kind = (unsigned char)*self->at++;
    return KEEL_OK;
}

static keel_status read_dot(lexer *self) {
    if (peek(self, 1) == '.' && peek(self, 2) == '.') {
        self->at += 3;
        self->token.kind = TOKEN_CONSTANT;
        self->token.value = keel_blank(KEEL_KIND_ELLIPSIS, 0);
        return KEEL_OK;
    }
    return is_digit(peek(self, 1)) ? read_number(self) : read_punctuation(self);
}

static keel_status read_token(lexer *self, char first) {
    switch (first) {
    case '(':
    case '[':
    case '{':
        self->open_brackets++;
        return read_punctuation(self);
    case ')':
    case ']':
    case '}':
        self->open_brackets -= self->open_brackets > 0;
        return read_punctuation(self);
    case ',':
    case ';':
        return read_punctuation(self);
    case '.':
        return read_dot(self);
    case ':':
        return peek(self, 1) == '=' ? lexer_refuse(self, "an assignment expression (:=)")
                                    : read_punctuation(self);
    case '=':
        return peek(self, 1) == '=' ? read_operator(self) : read_punctuation(self);
    case '>':
        return peek(self, 1) == '>' && peek(self, 2) == '>' ? lexer_refuse(self, "the prompt >>>")
                                                            : read_operator(self);
    default:
        return is_digit(first)            ? read_number(self)
               : string_prefix(self) >= 0 ? read_string(self)
               : starts_name(first)       ? read_name(self)
                                          : read_operator(self);
    }
}

keel_status lexer_advance(lexer *self) {
    TRY(skip_space(self));
    self->token.start = self->at;
    self->token.line = self->line;
    char c = peek(self, 0);
    if (c == '\0' || is_line_break(c)) {
        self->token.kind = self->in_statement ? TOKEN_NEWLINE : TOKEN_END;
        self->in_statement = false;
        return KEEL_OK;
    }
    if (!self->in_statement && self->at > self->start && is_blank(self->at[-1])) {
        return lexer_fail(self, "unexpected indent");
    }
    self->in_statement = true;
    return read_token(self, c);
}

keel_status lexer_start(lexer *self) {
    lexer scan = *self;
    for (scan.line = 1; scan.at < scan.end;) {
        uint32_t code = 0;
        if ((signed char)*scan.at >= ' ') {
            scan.at++;
        } else if (is_line_break(*scan.at)) {
            take_line_break(&scan);
        } else {
            scan.at += utf8_decode(scan.at, (size_t)(scan.end - scan.at), &code);
            if (code == 0) {
                self->token.line = scan.line;
                return lexer_fail(self, "this is not UTF-8 text; save the script as UTF-8");
            }
        }
    }
    if (self->end - self->at >= 3 && memcmp(self->at, "\xef\xbb\xbf", 3) == 0) {
        self->at += 3;
    }
    self->start = self->at;
    self->line = 1;
    return lexer_advance(self);
}

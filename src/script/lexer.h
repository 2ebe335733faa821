/* Cuts a script into Python's tokens. */
#ifndef KEEL_SCRIPT_LEXER_H
#define KEEL_SCRIPT_LEXER_H

#include "script/syntax.h"

/* Each of ( ) [ ] { } , : ; . = is a kind too. */
enum token_kind {
    TOKEN_END,
    TOKEN_NEWLINE, /* ends every line that has a statement, the last included */
    TOKEN_NAME,
    TOKEN_CONSTANT,
    TOKEN_TWO_TO_THE_63, /* an int only after a minus sign */
    TOKEN_OPERATOR,
    TOKEN_AUGMENT, /* an operator and = */
    TOKEN_AS,
    TOKEN_ASSERT,
    TOKEN_DEL,
    TOKEN_FROM,
    TOKEN_IMPORT,
};

typedef struct token {
    int kind;
    operator_id operator_id;
    keel_value value;  /* of a name or a constant */
    const char *start; /* in the source */
    size_t line;
} token;

typedef struct lexer {
    keel_context *cx;
    const char *name; /* of the script */
    const char *at;
    const char *end;
    const char *start; /* of the first line */
    size_t line;
    size_t open_brackets;
    bool in_statement; /* a token has been read since the last TOKEN_NEWLINE */

    /* Where the next name or string goes. Each takes at most its length in the source, plus one
     * for the character that ends it. */
    char *strings;

    keel_statement directives; /* gathered since the parser last cleared them */
    token token;
} lexer;

/* Checks the encoding and reads the first token. The caller has set `cx`, `name`, `at`, `end` and
 * `strings`. */
KEEL_MUST_USE keel_status lexer_start(lexer *self);
KEEL_MUST_USE keel_status lexer_advance(lexer *self);

/* A ValueError at the current token's line. */
KEEL_MUST_USE keel_status lexer_fail(const lexer *self, const char *format, ...) KEEL_PRINTF(2, 3);

/* The same, for a construct of Python's that scripts lack. */
KEEL_MUST_USE keel_status lexer_refuse(const lexer *self, const char *construct);

#endif

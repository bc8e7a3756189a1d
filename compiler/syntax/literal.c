// The values of number and string literals, which are spelled as in Python.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/parser.h"

// 16 or more if it is no digit.
static int digit_value(char digit) {
    int lower = tolower((unsigned char)digit);
    if (isdigit(lower)) return lower - '0';
    return isxdigit(lower) ? lower - 'a' + 10 : 16;
}

static Constant read_integer(Parser *p, const Token *token, const char *digits) {
    int base = 10;
    switch (tolower((unsigned char)digits[1])) {
    case 'x': base = 16; break;
    case 'o': base = 8; break;
    case 'b': base = 2; break;
    default: break;
    }
    const Int128 most = ((((Int128)1 << 126) - 1) * 2) + 1;
    Int128 value = 0;
    for (const char *at = base == 10 ? digits : digits + 2; *at; at++) {
        if (value > (most - digit_value(*at)) / base) {
            Diagnostic *error = parser_error(p, ERROR_OVERFLOW, token_span(p, token),
                                             "this integer does not fit in 128 bits");
            diagnostic_help(error, "integers go up to 2**127 - 1; for a float, end it with `.0`");
            break;
        }
        value = (value * base) + digit_value(*at);
    }
    return constant_integer(value);
}

Constant literal_number(Parser *p, const Token *token) {
    char *digits = arena_allocate(p->arena, token->end - token->start + 1);
    size_t length = 0;
    for (uint32_t at = token->start; at < token->end; at++)
        if (p->source->text[at] != '_') digits[length++] = p->source->text[at];
    if (token->kind == TOKEN_INTEGER) return read_integer(p, token, digits);

    char *suffix;
    double value = strtod(digits, &suffix);
    return *suffix ? constant_complex(0, value) : constant_float(value);
}

// Reads `least` to `most` digits as a code point. Too few give TEXT_INVALID.
static uint32_t read_code(const char **at, int base, int least, int most) {
    uint32_t code = 0;
    int count = 0;
    for (; count < most && digit_value(**at) < base; count++, (*at)++)
        code = (code * (uint32_t)base) + (uint32_t)digit_value(**at);
    return count < least ? TEXT_INVALID : code;
}

// Reads the escape whose backslash is just before `*at`. An unknown one stands for itself.
static uint32_t read_escape(const char **at) {
    static const char letters[] = "abfnrtv\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";
    if (digit_value(**at) < 8) return read_code(at, 8, 1, 3);
    char letter = *(*at)++;
    if (letter == 'x') return read_code(at, 16, 2, 2);
    if (letter == 'u') return read_code(at, 16, 4, 4);
    if (letter == 'U') return read_code(at, 16, 8, 8);
    if (letter == 'N') return TEXT_INVALID;
    const char *known = strchr(letters, letter);
    if (known) return (uint32_t)meanings[known - letters];
    (*at)--;
    return '\\';
}

const char *literal_string(Parser *p, const Token *token) {
    const char *text = p->source->text;
    Text string = {.arena = p->arena};
    for (const char *at = text + token->start + 1; at < text + token->end - 1;) {
        const char *start = at++;
        if (*start != '\\') {
            text_append(&string, start, 1);
        } else if (*at == '\n') {
            at++;
        } else {
            uint32_t code = read_escape(&at);
            if (code == 0 || code >= TEXT_INVALID || (code >= 0xD800 && code <= 0xDFFF)) {
                Span span = {p->source, (uint32_t)(start - text), (uint32_t)(at - text)};
                Diagnostic *error = parser_error(p, ERROR_SYNTAX, span,
                                                 "`%s` is no character that a string can hold",
                                                 span_text(p->arena, span));
                diagnostic_help(error, "write a code other than 0 as `\\xHH`, `\\uHHHH` or "
                                       "`\\UHHHHHHHH`, and a backslash as `\\\\`");
                break;
            }
            text_append_character(&string, code);
        }
    }
    return text_string(&string);
}

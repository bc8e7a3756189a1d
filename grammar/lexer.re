// The tokens of kdsl. What is no token, but is one in Python or C, is still matched whole, so that
// the message can name it. Line ends are not tokens: compiler/syntax/parse.c decides which of them
// end a statement.
#include "syntax/token.h"

#define TOKEN(name, ...)                                                                           \
    (Token) {                                                                                      \
        .kind = TOKEN_##name, .starts_line = starts_line, .start = (uint32_t)(start - text),       \
        .end = (uint32_t)(cursor - text), __VA_ARGS__                                              \
    }
#define PLAIN(name) TOKEN(name, .op = OP_NONE)
#define OPERATOR(name, operation) TOKEN(name, .op = OP_##operation)

Token lexer_scan(const Source *source, uint32_t offset) {
    const unsigned char *text = (const unsigned char *)source->text;
    const unsigned char *limit = text + source->length;
    const unsigned char *cursor = text + offset;
    const unsigned char *marker = cursor;
    const unsigned char *context = cursor;
    bool starts_line = offset == 0;
    for (;;) {
        const unsigned char *start = cursor;
        /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = cursor;
        re2c:define:YYLIMIT = limit;
        re2c:define:YYMARKER = marker;
        re2c:define:YYCTXMARKER = context;
        re2c:yyfill:enable = 0;
        re2c:eof = 0;

        name     = [A-Za-z_] [A-Za-z0-9_]*;
        digits   = [0-9] ("_"? [0-9])*;
        integer  = [1-9] ("_"? [0-9])* | "0" ("_"? "0")*
                 | '0x' ("_"? [0-9A-Fa-f])+ | '0o' ("_"? [0-7])+ | '0b' ("_"? [01])+;
        exponent = 'e' [+-]? digits;
        float    = (digits? "." digits | digits ".") exponent? | digits exponent;

        $                      { return PLAIN(END); }
        [ \t\f]+ | "#" [^\n]*  { continue; }
        "\n"                   { starts_line = true; continue; }

        "and"       { return PLAIN(AND); }
        "assert"    { return PLAIN(ASSERT); }
        "break"     { return PLAIN(BREAK); }
        "const"     { return PLAIN(CONST); }
        "continue"  { return PLAIN(CONTINUE); }
        "else"      { return PLAIN(ELSE); }
        "False"     { return PLAIN(FALSE); }
        "fn"        { return PLAIN(FN); }
        "for"       { return PLAIN(FOR); }
        "if"        { return PLAIN(IF); }
        "import"    { return PLAIN(IMPORT); }
        "in"        { return PLAIN(IN); }
        "inout"     { return PLAIN(INOUT); }
        "kernel"    { return PLAIN(KERNEL); }
        "let"       { return PLAIN(LET); }
        "None"      { return PLAIN(NONE); }
        "not"       { return PLAIN(NOT); }
        "or"        { return PLAIN(OR); }
        "out"       { return PLAIN(OUT); }
        "parallel"  { return PLAIN(PARALLEL); }
        "requires"  { return PLAIN(REQUIRES); }
        "return"    { return PLAIN(RETURN); }
        "strided"   { return PLAIN(STRIDED); }
        "True"      { return PLAIN(TRUE); }
        "var"       { return PLAIN(VAR); }
        "while"     { return PLAIN(WHILE); }
        name        { return PLAIN(NAME); }

        integer                         { return PLAIN(INTEGER); }
        float | (float | digits) 'j'    { return PLAIN(FLOAT); }
        ["] ([^"\\\n] | "\\" [^])* ["]  { return PLAIN(STRING); }

        "("    { return PLAIN(LEFT_PAREN); }
        ")"    { return PLAIN(RIGHT_PAREN); }
        "["    { return PLAIN(LEFT_BRACKET); }
        "]"    { return PLAIN(RIGHT_BRACKET); }
        "{"    { return PLAIN(LEFT_BRACE); }
        "}"    { return PLAIN(RIGHT_BRACE); }
        ","    { return PLAIN(COMMA); }
        ":"    { return PLAIN(COLON); }
        ";"    { return PLAIN(SEMICOLON); }
        "."    { return PLAIN(DOT); }
        "..."  { return PLAIN(ELLIPSIS); }

        "=="   { return OPERATOR(COMPARE, EQ); }
        "!="   { return OPERATOR(COMPARE, NE); }
        "<"    { return OPERATOR(COMPARE, LT); }
        "<="   { return OPERATOR(COMPARE, LE); }
        ">"    { return TOKEN(COMPARE, .op = OP_LT, .reversed = true); }
        ">="   { return TOKEN(COMPARE, .op = OP_LE, .reversed = true); }
        "|"    { return OPERATOR(BAR, OR); }
        "^"    { return OPERATOR(CARET, XOR); }
        "&"    { return OPERATOR(AMPERSAND, AND); }
        "<<"   { return OPERATOR(SHIFT, SHL); }
        ">>"   { return OPERATOR(SHIFT, SHR); }
        "+"    { return OPERATOR(SIGN, ADD); }
        "-"    { return OPERATOR(SIGN, SUB); }
        "*"    { return OPERATOR(STAR, MUL); }
        "/"    { return OPERATOR(PRODUCT, DIV); }
        "//"   { return OPERATOR(PRODUCT, FLOOR_DIV); }
        "%"    { return OPERATOR(PRODUCT, MOD); }
        "@"    { return OPERATOR(PRODUCT, DOT); }
        "~"    { return OPERATOR(TILDE, NOT); }
        "**"   { return OPERATOR(POWER, POW); }

        "="    { return PLAIN(EQUALS); }
        "|="   { return OPERATOR(UPDATE, OR); }
        "^="   { return OPERATOR(UPDATE, XOR); }
        "&="   { return OPERATOR(UPDATE, AND); }
        "<<="  { return OPERATOR(UPDATE, SHL); }
        ">>="  { return OPERATOR(UPDATE, SHR); }
        "+="   { return OPERATOR(UPDATE, ADD); }
        "-="   { return OPERATOR(UPDATE, SUB); }
        "*="   { return OPERATOR(UPDATE, MUL); }
        "/="   { return OPERATOR(UPDATE, DIV); }
        "//="  { return OPERATOR(UPDATE, FLOOR_DIV); }
        "%="   { return OPERATOR(UPDATE, MOD); }
        "@="   { return OPERATOR(UPDATE, DOT); }
        "**="  { return OPERATOR(UPDATE, POW); }

        (float | digits) [A-Za-z0-9_]+                { return PLAIN(INVALID); }
        ["] ([^"\\\n] | "\\" [^])*                    { return PLAIN(INVALID); }
        ['] [^'\n]* [']                               { return PLAIN(INVALID); }
        ["]{3} (["]{0,2} [^"])* ["]{3}                { return PLAIN(INVALID); }
        "/*" ([^*] | "*"+ [^*/])* ("*"+ "/")?         { return PLAIN(INVALID); }
        "&&" | "||" | "->" | ":=" | "===" | "<>"      { return PLAIN(INVALID); }
        ("++" | "--") / [ \t]* [\n;)}#]               { return PLAIN(INVALID); }
        [\xC0-\xFF] [\x80-\xBF]*                      { return PLAIN(INVALID); }
        *                                             { return PLAIN(INVALID); }
        */
    }
}

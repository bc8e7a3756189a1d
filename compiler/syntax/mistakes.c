// Puts a syntax error into words. Habits from Python, NumPy, Triton and C are recognized by the
// tokens around the error and answered with the kdsl spelling; anything else gets the list of what
// the grammar would have accepted.
#include <ctype.h>
#include <string.h>

#include "syntax/parser.h"

// Each pattern is a list of alternatives with spaces between, and NULL matches anything. An
// alternative is a token's spelling, or one of <name>, <string> and <newline>.
typedef struct Habit {
    const char *inside; // The innermost open bracket or brace, or <top>.
    const char *first;  // The first token of the statement.
    const char *before, *at, *after;
    const char *headline, *help;
} Habit;

#define C_TYPES "int float double char long short unsigned auto bool size_t int32_t int64_t f32 i32"
#define BRACES "a block goes in braces, not after a colon"
#define TENSOR "write a parameter as `x: f32[M, N]`, `out y: f32[N]` or `scale: f32`"

static const Habit habits[] = {
    {.at = "&&",
     .headline = "there is no `&&`",
     .help = "write `and` for scalars, or `(a) & (b)` for tensors"},
    {.at = "||",
     .headline = "there is no `||`",
     .help = "write `or` for scalars, or `(a) | (b)` for tensors"},
    {.at = "!",
     .headline = "there is no `!`",
     .help = "write `not` for scalars, or `~` for tensors"},
    {.at = "++ --", .headline = "there is no `++` or `--`", .help = "write `i += 1` or `i -= 1`"},
    {.at = "?",
     .headline = "there is no `? :` operator",
     .help = "write `a if condition else b`, or for tensors `where(condition, a, b)`"},
    {.at = ":=", .headline = "there is no `:=`", .help = "write `let a = ...` or `var a = ...`"},
    {.at = "=== <>", .headline = "there is no such comparison", .help = "write `==` or `!=`"},
    {.at = "\\",
     .headline = "a backslash does not continue a line",
     .help = "end the line with an operator, or put the expression in parentheses"},
    {.first = "fn",
     .at = "->",
     .headline = "a `fn` has no return type",
     .help = "leave it out: the result has the dtype and shape of what is returned"},
    {.first = "kernel",
     .at = "->",
     .headline = "a kernel returns nothing",
     .help = "store its result in a parameter such as `out y: f32[N]`"},

    {.first = "def func function",
     .headline = "a function is declared with `kernel` or `fn`",
     .help = "write `kernel name(x: f32[N], out y: f32[N]) { ... }`, or for a helper "
             "`fn name(x) { ... }`"},
    {"<top>", "@", .headline = "there are no decorators",
     .help = "leave it out: every `kernel` is compiled, and every `fn` is inlined"},
    {"<top>", "import from", .headline = "`import` takes the path of a kdsl file in quotes",
     .help = "write `import \"file.kdsl\"`; functions such as `exp` and `sum` are built in"},
    {"<top>", "void static inline extern __global__ template",
     .headline = "a function is declared with `kernel` or `fn`",
     .help = "write `kernel name(x: f32[N], out y: f32[N]) { ... }`"},
    {"<top>", "let var", .headline = "a variable cannot be declared outside a `kernel` or `fn`",
     .help = "for a compile-time value, write `const NAME = ...`"},
    {"<top>", .at = "<name>", .after = "=", .first = "<name>",
     .headline = "a statement cannot stand outside a `kernel` or `fn`",
     .help = "for a compile-time value, write `const NAME = ...`"},
    {"{", "const", .headline = "a `const` is declared outside any `kernel` or `fn`",
     .help = "move it out, or write `let`, which keeps a constant constant"},
    {"{", "fn kernel import", .at = "fn kernel import", .after = "<name> <string>",
     .headline = "declarations do not nest", .help = "move it to the top level of the file"},
    {"{", C_TYPES, .at = "<name>", .headline = "a variable's type is not written",
     .help = "write `let a = ...` for a value, or `var a = ...` for storage"},
    {.first = "let var const",
     .before = "mut",
     .at = "<name>",
     .headline = "there is no `mut`",
     .help = "write `var a = ...`"},
    {.first = "let var const",
     .before = C_TYPES,
     .at = "<name>",
     .headline = "a variable's type is not written",
     .help = "leave it out: it is the value's"},
    {"{ <top>", "let var const", .before = "<name>", .at = ":",
     .headline = "a variable's type is not written",
     .help = "give the value its dtype instead: `zeros((), f32)` or `x.astype(f32)`"},
    {"{", "let var", .before = "<name>", .at = "<newline> ;",
     .headline = "a variable needs its first value",
     .help = "write `var a = 0.0`, or for a tensor `var a = zeros(N)`"},
    {"{", "let var", .before = "<name>", .at = "[", .headline = "only a name can be declared",
     .help = "write `var a = zeros(N)` to allocate, or `a[i] = ...` alone to store"},

    {"{ <top>", "for parallel if while else elif kernel fn", .at = ":", .headline = BRACES,
     .help = "write `{` here, and `}` after the block's last line"},
    {.at = "else", .after = ":", .headline = BRACES, .help = "write `} else {`"},
    {.at = "else",
     .before = "<name> <number> ) ]",
     .headline = "this `else` follows no `if` block",
     .help = "write `if condition { ... } else { ... }`"},
    {"<top>", .at = "}", .headline = "this `}` closes nothing",
     .help = "remove it, or add its `{`"},
    {.at = "elif", .headline = "there is no `elif`", .help = "write `else if`"},
    {.first = "elif", .headline = "there is no `elif`", .help = "write `else if`"},
    {.first = "parallel",
     .before = "parallel",
     .at = "<name> while",
     .headline = "`parallel` goes before `for`",
     .help = "write `parallel for i in range(N) { ... }`"},
    {"{", "for parallel", .before = "<number>", .at = "<number> .",
     .headline = "there are no `a..b` ranges", .help = "write `range(a, b)`"},
    {"(", "for parallel", .before = "<name> (", .at = "= in let var ;",
     .headline = "the head of a `for` has no parentheses",
     .help = "write `for i in range(start, stop, step) { ... }`"},
    {"(", "for parallel", .before = C_TYPES, .at = "<name>",
     .headline = "the head of a `for` has no parentheses",
     .help = "write `for i in range(start, stop, step) { ... }`"},
    {"{", "for parallel", .at = ",", .headline = "a tuple needs its parentheses",
     .help = "write `for (a, b) in pairs { ... }`, or `for item in (a, b) { ... }`"},
    {"{", "if while assert", .at = "=", .headline = "`=` stores, and cannot be a condition",
     .help = "to compare, write `==`"},
    {"{ <top>", .at = ",", .headline = "a tuple needs its parentheses",
     .help = "write `(a, b)`, as in `let (a, b) = f(x)` and `return (a, b)`"},
    {"( [", .at = "for", .headline = "there are no comprehensions",
     .help = "compute on whole tensors, as in `arange(N) * 2`, or write a `for` loop"},
    {.before = "lambda",
     .headline = "there is no `lambda`",
     .help = "declare a helper at the top level: `fn name(x) { return ... }`"},
    {.at = "is", .headline = "there is no `is`", .help = "write `==` or `!=`"},
    {.at = "as", .headline = "there is no `as`", .help = "write `x.astype(f32)`"},
    {.before = "f",
     .at = "<string>",
     .headline = "there are no f-strings",
     .help = "pass each part by itself: `print(\"x is\", x)`"},
    {.before = "= ( ,",
     .at = "{",
     .headline = "braces hold statements, not values",
     .help = "write a tuple as `(1, 2)`, and a tensor as `array([1, 2], f32)`"},
    {"{", .at = ".", .first = ".", .headline = "the statement ended with the line above",
     .help = "to continue it, put the whole expression in parentheses"},
    {"<top>", "kernel", .at = "requires", .headline = "a kernel has one `requires`",
     .help = "list the conditions with commas: `requires N > 0, N % 8 == 0`"},

    {"(", "fn", .at = ":", .headline = "the parameters of a `fn` have no types",
     .help = "write `fn name(a, b)`; only a `kernel` declares dtypes and shapes"},
    {"(", "kernel", .before = "out inout", .at = "<name>", .after = "[",
     .headline = "`out` and `inout` go before the name", .help = "write `out y: f32[N]`"},
    {"(", "kernel", .before = "strided", .at = "<name>", .after = "[",
     .headline = "`strided` goes before the name", .help = "write `strided x: f32[N]`"},
    {"(", "kernel", .before = "]", .at = "[", .headline = "all extents go in one pair of brackets",
     .help = "write `f32[M, N]`"},
    {"(", "kernel", .before = "out inout", .at = "<name>", .after = ":",
     .headline = "`out` and `inout` come first", .help = "write `out strided y: f32[N]`"},
    {"(", "kernel", .at = "*", .headline = "a kernel takes tensors, not pointers", .help = TENSOR},
    {"(", "kernel", .before = "<name> strided",
     .at = ", ) =", .headline = "this parameter needs a type", .help = TENSOR},
    {"(", "kernel", .before = "tl", .at = ".", .headline = "there is no `tl.constexpr`",
     .help = "declare `const BLOCK = 64` above the kernel; `-D BLOCK=128` overrides it"},
    {"(", "kernel", .before = C_TYPES " np torch", .at = "<name> . [ (",
     .headline = "this is not how a parameter is declared", .help = TENSOR},
    {"(", "kernel", .before = "( ,", .at = "const in", .after = "<name>",
     .headline = "a parameter is read-only unless it says otherwise", .help = TENSOR},
};

// The characters that word processors and web pages put in the place of plain ones.
static const struct {
    uint32_t first, last;
    const char *name, *plain;
} lookalikes[] = {
    {0x00A0, 0x00A0, "a non-breaking space", "a plain space"},
    {0x202F, 0x202F, "a non-breaking space", "a plain space"},
    {0x2000, 0x200A, "a typographic space", "a plain space"},
    {0x3000, 0x3000, "a wide space", "a plain space"},
    {0x200B, 0x200F, "an invisible character", "nothing"},
    {0x00AD, 0x00AD, "an invisible character", "nothing"},
    {0x2060, 0x2060, "an invisible character", "nothing"},
    {0xFEFF, 0xFEFF, "a byte-order mark inside the file", "nothing"},
    {0x2028, 0x2029, "a Unicode line separator", "a plain line end"},
    {0x2018, 0x201F, "a curly quote", "a straight `\"`"},
    {0x2010, 0x2015, "a typographic dash", "`-`"},
    {0x2212, 0x2212, "a typographic minus sign", "`-`"},
    {0x00D7, 0x00D7, "a multiplication sign", "`*`"},
    {0x2026, 0x2026, "an ellipsis character", "`...`"},
    {0x2264, 0x2265, "a comparison sign", "`<=` or `>=`"},
    {0xFF01, 0xFF5E, "a full-width character", "its ASCII form"},
};

static Diagnostic *report(Parser *p, const Token *token, const char *headline, const char *help) {
    Diagnostic *error = parser_error(p, ERROR_SYNTAX, token_span(p, token), "%s", headline);
    if (help) diagnostic_help(error, "%s", help);
    return error;
}

// Encoding.

bool mistake_in_encoding(Parser *p) {
    const Source *source = p->source;
    const char *text = source->text;
    if (source->too_long) {
        parser_error(p, ERROR_LIMIT, (Span){.source = source},
                     "the file is over the limit of %d bytes (16 MiB)", LIMIT_SOURCE_BYTES);
        return true;
    }
    uint32_t code = 1;
    Token at = {0};
    while (at.end < source->length && code != 0 && code != TEXT_INVALID) {
        at.start = at.end;
        at.end += (uint32_t)text_decode(text + at.start, &code);
    }
    if (code != 0 && code != TEXT_INVALID) return false;

    bool has_mark = strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0;
    bool alternates = code == 0 && at.start < 2 && source->length >= 4 && !text[at.start + 2];
    const char *headline = "the file is not text: it has a NUL byte here";
    if (has_mark || alternates)
        headline = "the file is saved as UTF-16 or UTF-32";
    else if (code)
        headline = arena_format(p->arena, "the file is not UTF-8: it has the byte 0x%02X here",
                                (unsigned char)text[at.start]);
    report(p, &at, headline, "save it as plain text in UTF-8");
    return true;
}

// Text that is no token.

static void report_character(Parser *p, const Token *token) {
    uint32_t code;
    text_decode(p->source->text + token->start, &code);
    for (int i = 0; i < COUNT_OF(lookalikes); i++) {
        if (code < lookalikes[i].first || code > lookalikes[i].last) continue;
        report(p, token, arena_format(p->arena, "this is %s (U+%04X)", lookalikes[i].name, code),
               arena_format(p->arena, "replace it with %s", lookalikes[i].plain));
        return;
    }
    const char *spelling = span_text(p->arena, token_span(p, token));
    if (code >= 0x80)
        report(p, token, arena_format(p->arena, "`%s` (U+%04X) is not ASCII", spelling, code),
               "other characters may stand only in comments and strings");
    else if (iscntrl((int)code))
        report(p, token, arena_format(p->arena, "unexpected control character U+%04X", code), NULL);
    else
        report(p, token, arena_format(p->arena, "`%s` has no meaning in kdsl", spelling), NULL);
}

static void report_number(Parser *p, const Token *token, const char *text) {
    const char *help = "a number looks like `42`, `1_000`, `0xFF`, `1.5e-3` or `2j`";
    if (!text[strspn(text, "0123456789_")] && text[0] == '0')
        help = "leave out the leading zeros; octal is written `0o17`";
    else if (strchr("fFuUlL", text[strlen(text) - 1]))
        help = "leave out the suffix: a number takes the dtype of what it is used with";
    report(p, token, arena_format(p->arena, "`%.40s` is not a number", text), help);
}

static void report_invalid(Parser *p, const Token *token) {
    const char *text = span_text(p->arena, token_span(p, token));
    if (strncmp(text, "/*", 2) == 0)
        report(p, token, "there are no `/* */` comments", "start each line of it with `#`");
    else if (strncmp(text, "\"\"\"", 3) == 0)
        report(p, token, "there are no triple-quoted strings",
               "write `#` comments; those just above a kernel are its documentation");
    else if (text[0] == '"')
        report(p, token, "this string is never closed", "end it with a straight `\"` on its line");
    else if (text[0] == '\'')
        report(p, token, "a string goes in double quotes", "write `\"text\"`");
    else if (isdigit((unsigned char)text[0]) || text[0] == '.')
        report_number(p, token, text);
    else
        report_character(p, token);
}

// Habits.

static bool is_word(const Parser *p, const Token *token) {
    char first = p->source->text[token->start];
    return token->end > token->start && (isalpha((unsigned char)first) || first == '_');
}

static const char *class_of(const Token *token) {
    switch (token ? token->kind : 0) {
    case 0: return "<top>";
    case TOKEN_NAME: return "<name>";
    case TOKEN_INTEGER:
    case TOKEN_FLOAT: return "<number>";
    case TOKEN_STRING: return "<string>";
    case TOKEN_NEWLINE: return "<newline>";
    default: return "";
    }
}

static bool matches(const Parser *p, const char *pattern, const Token *token) {
    if (!pattern) return true;
    const char *class = class_of(token);
    while (*pattern) {
        size_t length = strcspn(pattern, " ");
        if (length == strlen(class) && memcmp(pattern, class, length) == 0) return true;
        if (token && length == token->end - token->start &&
            memcmp(pattern, p->source->text + token->start, length) == 0)
            return true;
        pattern += length + (pattern[length] == ' ');
    }
    return false;
}

static const Habit *find_habit(const Parser *p, const Token *token) {
    const Token *inside = p->open_count ? p->open[p->open_count - 1] : NULL;
    const Token *before = p->next > p->statement ? p->next - 1 : NULL;
    const Token *after = token == p->next && token->kind != TOKEN_END ? token + 1 : NULL;
    for (const Habit *habit = habits; habit < habits + COUNT_OF(habits); habit++)
        if (matches(p, habit->inside, inside) && matches(p, habit->first, p->statement) &&
            matches(p, habit->before, before) && matches(p, habit->at, token) &&
            matches(p, habit->after, after))
            return habit;
    return NULL;
}

// The `//` that was meant to start a comment: the error is at it, or among the words that follow.
static const Token *find_comment(const Parser *p, const Token *token) {
    if (matches(p, "//", token)) return token;
    if (token != p->next || !(is_word(p, token) || token->kind == TOKEN_INVALID)) return NULL;
    while (token > p->first && !token->starts_line && is_word(p, token - 1)) token--;
    bool follows = token > p->first && !token->starts_line && is_word(p, token);
    return follows && matches(p, "//", token - 1) ? token - 1 : NULL;
}

// Whether the tokens before the next one are a C type in parentheses.
static bool follows_cast(const Parser *p) {
    return p->next - p->statement >= 3 && matches(p, "(", p->next - 3) &&
           matches(p, C_TYPES, p->next - 2) && matches(p, ")", p->next - 1);
}

// What was expected.

static const char *describe(const Parser *p, const Token *token) {
    if (token->kind == TOKEN_NEWLINE) return "the end of the line";
    if (token->kind == TOKEN_END) return p->ast ? "the end of the file" : "the end of the value";
    if (token->kind == TOKEN_STRING) return "a string";
    return arena_format(p->arena, "`%.40s`", span_text(p->arena, token_span(p, token)));
}

static const char *describe_expected(const Parser *p) {
    // Where `unless` is accepted too, the token is part of something that has been named already,
    // or only one of the many ways to continue an expression.
    static const struct {
        int kind, unless;
        const char *name;
    } choices[] = {
        {TOKEN_KERNEL, 0, "`kernel`, `fn`, `const` or `import`"},
        {TOKEN_LET, 0, "a statement"},
        {TOKEN_INTEGER, TOKEN_LET, "an expression"},
        {TOKEN_NAME, TOKEN_INTEGER, "a name"},
        {TOKEN_STRING, TOKEN_INTEGER, "a string"},
        {TOKEN_IN, 0, "`in`"},
        {TOKEN_IF, TOKEN_SIGN, "`if`"},
        {TOKEN_ELSE, TOKEN_NEWLINE, "`else`"},
        {TOKEN_LEFT_PAREN, TOKEN_SIGN, "`(`"},
        {TOKEN_LEFT_BRACKET, TOKEN_SIGN, "`[`"},
        {TOKEN_COLON, TOKEN_SIGN, "`:`"},
        {TOKEN_EQUALS, TOKEN_RIGHT_PAREN, "`=`"},
        {TOKEN_POWER, 0, "an operator"},
        {TOKEN_COMMA, 0, "`,`"},
        {TOKEN_RIGHT_PAREN, 0, "`)`"},
        {TOKEN_RIGHT_BRACKET, 0, "`]`"},
        {TOKEN_REQUIRES, TOKEN_NAME, "`requires`"},
        {TOKEN_LEFT_BRACE, 0, "`{`"},
        {TOKEN_NEWLINE, TOKEN_SKIPPED, "the end of the line"},
    };
    const char *names[COUNT_OF(choices)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (grammar_accepts(p, choices[i].kind) &&
            !(choices[i].unless && grammar_accepts(p, choices[i].unless)))
            names[count++] = choices[i].name;

    Text text = {.arena = p->arena};
    for (int i = 0; i < count; i++) {
        if (i > 0) text_print(&text, i == count - 1 ? " or " : ", ");
        text_print(&text, "%s", names[i]);
    }
    return text_string(&text);
}

static void report_unexpected(Parser *p, const Token *token) {
    const char *expected = describe_expected(p);
    const Token *bracket = parser_open_bracket(p);
    // A line that breaks off after an operator is at fault, not the line that follows it.
    if (token == p->next && token->starts_line && token != p->statement && !bracket &&
        grammar_accepts(p, TOKEN_INTEGER)) {
        report(p, token - 1,
               arena_format(p->arena, "expected %s after %s", expected, describe(p, token - 1)),
               NULL);
        return;
    }
    Diagnostic *error =
        report(p, token,
               arena_format(p->arena, "expected %s, found %s", expected, describe(p, token)), NULL);
    if (is_word(p, token) && grammar_accepts(p, TOKEN_NAME) && token->kind != TOKEN_ELSE)
        diagnostic_help(error, "%s is a keyword, so it cannot be a name", describe(p, token));
    if (bracket && matches(p, ") ] }", token) && !grammar_accepts(p, TOKEN_INTEGER))
        diagnostic_note(error, token_span(p, bracket), "this %s is still open",
                        describe(p, bracket));
    if (p->statement->kind != TOKEN_NAME || p->next > p->statement + 1) return;

    static const char *const keywords[] = {"kernel", "fn",     "const",  "import",
                                           "let",    "var",    "for",    "parallel",
                                           "while",  "return", "assert", "else"};
    const char *word = span_text(p->arena, token_span(p, p->statement));
    const char *meant = diagnostic_suggest(word, keywords, COUNT_OF(keywords));
    if (meant) diagnostic_help(error, "did you mean `%s` for `%s`?", meant, word);
}

bool mistake_at(Parser *p, const Token *token) {
    const Token *comment = find_comment(p, token);
    const Habit *habit = p->ast ? find_habit(p, token) : NULL;
    // What is no token is explained as such, unless a habit is about that very text.
    if (token->kind == TOKEN_INVALID && habit && !habit->at) habit = NULL;
    if (comment)
        report(p, comment, "`//` is floor division, not a comment", "start a comment with `#`");
    else if (habit)
        report(p, habit->at || !habit->first ? token : p->statement, habit->headline, habit->help);
    else if (token->kind == TOKEN_INVALID)
        report_invalid(p, token);
    else if (follows_cast(p))
        report(p, p->next - 2, "there are no casts", "write `x.astype(f32)`");
    else
        report_unexpected(p, token);
    return comment != NULL;
}

void mistake_unclosed(Parser *p, const Token *opening, const Token *noticed) {
    const char *closing = opening->kind == TOKEN_LEFT_PAREN ? ")" : "]";
    if (opening->kind == TOKEN_LEFT_BRACE) closing = "}";
    const char *headline = arena_format(p->arena, "this %s is never closed", describe(p, opening));
    Diagnostic *error = report(p, opening, headline, NULL);
    diagnostic_help(
        error, "add `%s` somewhere before %s%s", closing, describe(p, noticed),
        noticed->kind == TOKEN_END
            ? ""
            : arena_format(p->arena, " on line %d", span_position(token_span(p, noticed)).line));
}

// The library: the built-in functions that are written in kdsl, and what they and expansion use.
// `index.py` cuts this folder's files into definitions as the compiler is built, so that each can
// be parsed alone, if it is ever used. It also says how a definition is written.
#pragma once

// A `fn`, a `const` or an alias.
typedef struct Definition {
    const char *name, *text;
    const char *parameters; // As written, such as "x, axis=-1"; NULL for a `const`.
    int arity;
    const char *family, *summary; // Its place and its entry in the reference; NULL if private.
    // Makes it a math function, whose calls stay whole until expansion. It names the `fn` that is
    // given the operands, the result and its adjoint, and returns the operands' adjoints.
    const char *gradient;
    const char *original; // Makes it an alias of that built-in, with nothing else but a name.
} Definition;

extern const Definition library_definitions[]; // Sorted by name.
extern const int library_count;

const Definition *library_find(const char *name); // NULL if there is none.

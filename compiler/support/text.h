// A string that grows on an arena: `Text text = {.arena = arena};`.
#pragma once

#include "support/arena.h"

typedef struct Text {
    Arena *arena;
    char *bytes;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_print(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprint(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

// The contents, ending in a NUL; "" when nothing was written.
const char *text_string(const Text *text);

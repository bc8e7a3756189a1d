// Growing strings, and the UTF-8 in them.
#include "support/text.h"

#include <stdio.h>
#include <string.h>

// Makes room for `more` bytes and a NUL.
static void reserve(Text *text, size_t more) {
    size_t needed = text->length + more + 1;
    if (needed <= text->capacity) return;
    text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
    char *moved = arena_allocate(text->arena, text->capacity);
    if (text->length) memcpy(moved, text->bytes, text->length);
    text->bytes = moved;
}

void text_append(Text *text, const char *bytes, size_t length) {
    reserve(text, length);
    if (length) memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_vprint(Text *text, const char *format, va_list arguments) {
    char brief[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(brief, sizeof brief, format, again);
    va_end(again);
    if (length < 0) arena_abandon(text->arena, "a message is too long to format");
    reserve(text, (size_t)length);
    if (length < COUNT_OF(brief))
        memcpy(text->bytes + text->length, brief, length + 1UL);
    else
        (void)vsnprintf(text->bytes + text->length, length + 1UL, format, arguments);
    text->length += (size_t)length;
}

void text_print(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprint(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) { return text->length ? text->bytes : ""; }

int text_decode(const char *bytes, uint32_t *code) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint32_t first = (unsigned char)bytes[0];
    *code = first < 0x80 ? first : TEXT_INVALID;
    if (first < 0xC0 || first > 0xF7) return 1;

    int length = 2 + (first >= 0xE0) + (first >= 0xF0);
    uint32_t value = first & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 1;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    bool is_surrogate = value >= 0xD800 && value <= 0xDFFF;
    if (value < least[length] || value >= TEXT_INVALID || is_surrogate) return 1;
    *code = value;
    return length;
}

void text_append_character(Text *text, uint32_t code) {
    static const unsigned char marks[] = {[1] = 0, [2] = 0xC0, [3] = 0xE0, [4] = 0xF0};
    int length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4];
    for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(marks[length] | code);
    text_append(text, bytes, (size_t)length);
}

// The control characters, and those that reorder or break the line around them.
static bool is_unprintable(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069) || code == TEXT_INVALID;
}

void text_append_printable(Text *text, const char *bytes, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t code;
        at += (size_t)text_decode(bytes + at, &code);
        if (code == '\t') code = ' ';
        text_append_character(text, is_unprintable(code) ? TEXT_REPLACEMENT : code);
    }
}

void text_append_quoted(Text *text, const char *string) {
    text_print(text, "\"");
    while (*string) {
        uint32_t code;
        string += text_decode(string, &code);
        if (code == '"' || code == '\\')
            text_print(text, "\\%c", (char)code);
        else if (is_unprintable(code))
            text_print(text, "\\u%04x", code == TEXT_INVALID ? TEXT_REPLACEMENT : code);
        else
            text_append_character(text, code);
    }
    text_print(text, "\"");
}

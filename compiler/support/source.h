// Source files, and places in them.
#pragma once

#include "support/arena.h"

enum { LIMIT_SOURCE_BYTES = 16 * 1024 * 1024 };

typedef struct Source {
    const char *path; // As the user wrote it.
    const char *text; // UTF-8 without a byte-order mark, with LF line ends, ending in a NUL.
    uint32_t length;
    const uint32_t *line_starts;
    int line_count;
    // The characters before every so many bytes, so that a column on a long line is found quickly.
    const uint32_t *character_counts;
    bool too_long; // It was over the limit, and `text` is empty.
    bool built_in; // The library's: errors in it are reported at the user's call.
} Source;

// A range of bytes. Inside an inlined helper, `caller` is the call that led there.
typedef struct Span {
    const Source *source;
    uint32_t start, end;
    const struct Span *caller;
} Span;

typedef struct Position {
    int line, column; // From 1; columns count characters.
} Position;

Source *source_from_bytes(Arena *arena, const char *path, const char *bytes, size_t length);

// Returns NULL, with `errno` set, if the file cannot be read. Reads no further than just past the
// size limit, which the parser reports.
Source *source_read(Arena *arena, const char *path);

// The first span, from this one out through its callers, that is not inside a built-in.
Span span_in_user_code(Span span);

Position span_position(Span span);
Span span_join(Span first, Span last);
const char *span_text(Arena *arena, Span span);

// Reads source files, evens out how editors save them, and turns offsets into lines and columns.
#include "support/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

enum { COUNT_INTERVAL = 64 };

static uint32_t count_characters(const char *text, uint32_t start, uint32_t end) {
    uint32_t count = 0;
    for (uint32_t at = start; at < end; at++) count += (text[at] & 0xC0) != 0x80;
    return count;
}

static void index_text(Arena *arena, Source *source) {
    source->line_count = 1;
    for (uint32_t at = 0; at < source->length; at++) source->line_count += source->text[at] == '\n';
    uint32_t *starts = NEW_ARRAY(arena, uint32_t, source->line_count);
    for (uint32_t at = 0, line = 1; at < source->length; at++)
        if (source->text[at] == '\n') starts[line++] = at + 1;
    source->line_starts = starts;

    uint32_t *counts = NEW_ARRAY(arena, uint32_t, source->length / COUNT_INTERVAL + 1);
    for (uint32_t at = COUNT_INTERVAL, i = 1; at <= source->length; at += COUNT_INTERVAL, i++)
        counts[i] = counts[i - 1] + count_characters(source->text, at - COUNT_INTERVAL, at);
    source->character_counts = counts;
}

Source *source_from_bytes(Arena *arena, const char *path, const char *bytes, size_t length) {
    Source *source = MAKE(arena, Source, .path = path, .too_long = length > LIMIT_SOURCE_BYTES);
    if (source->too_long) length = 0;
    char *text = arena_allocate(arena, length + 1);
    bool has_mark = length >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0;
    for (size_t at = has_mark ? 3 : 0; at < length; at++) {
        if (bytes[at] == '\n' && at > 0 && bytes[at - 1] == '\r') continue;
        text[source->length++] = (char)(bytes[at] == '\r' ? '\n' : bytes[at]);
    }
    source->text = text;
    index_text(arena, source);
    return source;
}

Source *source_read(Arena *arena, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return NULL;
    Text contents = {.arena = arena};
    ssize_t count;
    do {
        char block[16384];
        count = read(file, block, sizeof block);
        if (count > 0) text_append(&contents, block, (size_t)count);
    } while (count > 0 && contents.length <= LIMIT_SOURCE_BYTES);
    int error = errno;
    close(file);
    errno = error;
    return count < 0 ? NULL : source_from_bytes(arena, path, contents.bytes, contents.length);
}

Span span_in_user_code(Span span) {
    while (span.caller && (!span.source || span.source->built_in)) span = *span.caller;
    return span;
}

static uint32_t characters_before(const Source *source, uint32_t offset) {
    return source->character_counts[offset / COUNT_INTERVAL] +
           count_characters(source->text, offset - (offset % COUNT_INTERVAL), offset);
}

Position span_position(Span span) {
    const Source *source = span.source;
    if (!source) return (Position){0, 0};
    int low = 0;
    for (int high = source->line_count; high - low > 1;) {
        int middle = low + ((high - low) / 2);
        *(source->line_starts[middle] <= span.start ? &low : &high) = middle;
    }
    uint32_t before =
        characters_before(source, span.start) - characters_before(source, source->line_starts[low]);
    return (Position){low + 1, (int)before + 1};
}

Span span_join(Span first, Span last) {
    if (last.source == first.source && last.end > first.end) first.end = last.end;
    return first;
}

const char *span_text(Arena *arena, Span span) {
    if (!span.source) return "";
    return arena_string(arena, span.source->text + span.start, span.end - span.start);
}

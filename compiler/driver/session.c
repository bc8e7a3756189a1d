// How a session speaks to the user, and how it ends early.
#include "driver/session.h"

_Noreturn void session_end(Session *session, ExitStatus status) {
    session->status = status;
    longjmp(*session->arena->escape, 1);
}

static void write_text(FILE *stream, const Text *text) {
    (void)fwrite(text_string(text), 1, text->length, stream);
}

void session_print(const Text *text) { write_text(stdout, text); }

PRINTF_LIKE(3, 0)
static void say(Session *session, const char *severity, const char *format, va_list arguments) {
    Text message = {.arena = session->arena};
    text_vprint(&message, format, arguments);
    Text line = {.arena = session->arena};
    text_print(&line, "kdsl: %s: ", severity);
    text_append_printable(&line, message.bytes, message.length);
    text_print(&line, "\n");
    write_text(stderr, &line);
}

void session_complain(Session *session, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(session, "error", format, arguments);
    va_end(arguments);
    session->status = EXIT_USAGE;
}

_Noreturn void session_fail(Session *session, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(session, "error", format, arguments);
    va_end(arguments);
    session_end(session, EXIT_USAGE);
}

void session_warn(Session *session, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(session, "warning", format, arguments);
    va_end(arguments);
}

void session_note(Session *session, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(session, "note", format, arguments);
    va_end(arguments);
}

bool session_report(Session *session) {
    Text text = {.arena = session->arena};
    diagnostics_render(&session->diagnostics, &text, session->options.color_errors);
    write_text(stderr, &text);
    bool is_clean = session->diagnostics.error_count == 0;
    session->diagnostics = (Diagnostics){.arena = session->arena};
    return is_clean;
}

void session_report_or_end(Session *session) {
    if (!session_report(session)) session_end(session, EXIT_SOURCE);
}

const char *session_suggest(Session *session, const char *name, const char *const *candidates,
                            int count) {
    const char *meant = diagnostic_suggest(name, candidates, count);
    return meant ? arena_format(session->arena, " (did you mean `%s`?)", meant) : "";
}

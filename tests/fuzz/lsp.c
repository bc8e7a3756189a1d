// A libFuzzer target for the language server, with its checks in the same process. An input that
// starts with `C` is what the client writes. One that starts with `{` has a message on each line.
// Any other is a file, which is opened and then asked about, at a place that its length chooses.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver/pipeline.h"
#include "lsp/lsp.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void add_message(Text *out, const char *body, size_t length) {
    text_print(out, "Content-Length: %zu\r\n\r\n", length);
    text_append(out, body, length);
}

static void add_call(Text *out, const char *method, json_t *id, json_t *params) {
    Text body = {.arena = out->arena};
    json_print(&body, json_pack("{ss so* so}", "method", method, "id", id, "params", params), 0);
    add_message(out, body.bytes, body.length);
}

static void add_questions(Text *out, const char *text) {
    static const char *const methods[] = {"hover", "definition", "completion", "inlayHint"};
    Arena *arena = out->arena;
    const Source *source = source_from_bytes(arena, "", text, strlen(text));
    Position at = span_position((Span){source, 2654435761U % (source->length + 1)});
    add_call(out, "initialize", json_integer(0), json_object());
    add_call(
        out, "textDocument/didOpen", NULL,
        json_pack("{s{ss so}}", "textDocument", "uri", "a", "text", json_from_text(arena, text)));
    for (int i = 0; i < COUNT_OF(methods); i++)
        add_call(out, arena_format(arena, "textDocument/%s", methods[i]), json_integer(1),
                 json_pack("{s{ss} s{si si}}", "textDocument", "uri", "a", "position", "line",
                           at.line - 1, "character", at.column - 1));
}

static Text client_output(Arena *arena, const char *bytes, size_t length) {
    Text out = {.arena = arena};
    const char *text = arena_string(arena, bytes, length);
    if (*text == 'C')
        text_append(&out, bytes, length);
    else if (*text != '{')
        add_questions(&out, text);
    else
        for (; *text; text += strcspn(text, "\n"), text += *text == '\n')
            add_message(&out, text, strcspn(text, "\n"));
    return out;
}

static bool configure(void *context, const json_t *words) {
    (void)context;
    return json_is_array(words);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena *arena = &(Arena){0}; // With nowhere to escape to, giving up aborts.
    Text input = client_output(arena, (const char *)bytes, length);
    LspOptions options = {memfd_create("input", 0),
                          open("/dev/null", O_WRONLY),
                          pipeline_check,
                          &(CheckOptions){0},
                          &(double){0},
                          configure,
                          .is_sealed = true};
    if (pwrite(options.input, input.bytes, input.length, 0) < 0) abort();
    lsp_serve(arena, &options);
    close(options.input);
    close(options.output);
    arena_free(arena);
    return 0;
}

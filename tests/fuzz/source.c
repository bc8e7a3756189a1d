// A libFuzzer target for the front end: the parser, the checker and the analyses. Whatever the
// bytes, the diagnostics must render, and each kernel that is accepted must pass the IR's verifier.
#include <string.h>

#include "driver/pipeline.h"
#include "syntax/syntax.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// The fuzzer is not to read files outside its own folder.
static bool imports_from_elsewhere(const Ast *ast) {
    LIST_EACH (declaration, ast->decls)
        if ((*declaration)->kind == DECL_IMPORT && strchr((*declaration)->name.text, '/'))
            return true;
    return false;
}

static void check(Arena *arena, const Source *source) {
    Text text = {.arena = arena};
    const Ast *ast = parse_file(arena, &(Diagnostics){.arena = arena}, source);
    ast_print(ast, &text);
    if (imports_from_elsewhere(ast)) return;

    Diagnostics diagnostics = {.arena = arena};
    const Module *module = pipeline_check(arena, &diagnostics, source, &(CheckOptions){0});
    diagnostics_render(&diagnostics, &text, false);
    if (diagnostics.error_count) return;
    LIST_EACH (kernel, module->kernels) {
        const char *fault = function_verify(*kernel);
        if (fault) arena_abandon(arena, fault);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena *arena = &(Arena){0}; // With nowhere to escape to, giving up aborts.
    check(arena, source_from_bytes(arena, "fuzz.kdsl", (const char *)bytes, length));
    arena_free(arena);
    return 0;
}

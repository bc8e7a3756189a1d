// Checks a whole file. To read the checker, start with `value/value.h`, then follow `kernel.c` to
// `statement.c` and `expression.c`. Those call `builtins/`, that calls `memory/`, and all call
// `value/`.
#include "check/evaluate.h"

#include <string.h>

// A `-D` that nothing declares or uses is most likely misspelt.
static void warn_of_unused_define(const Program *program, const Global *define) {
    LIST(const char *) names = {0};
    LIST_EACH (global, program->global_list) {
        if ((*global)->decl) LIST_PUSH(program->arena, names, (*global)->name.text);
    }
    LIST_PUSH(program->arena, names, "default_float");
    Diagnostic *warning = diagnostic_warning(program->diagnostics, ERROR_NAME, define->name.span,
                                             "there is no `const %s` to set", define->name.text);
    const char *similar = diagnostic_suggest(define->name.text, names.items, names.count);
    if (similar) diagnostic_help(warning, "did you mean `%s`?", similar);
}

Module *check_module(Arena *arena, Diagnostics *diagnostics, const Source *source,
                     const CheckOptions *options) {
    Program *program = program_load(arena, diagnostics, source, options);
    Module *module = MAKE(arena, Module, .source = source);
    LIST_EACH (import, program->imports) LIST_PUSH(arena, module->imports, *import);
    LIST_EACH (global, program->global_list) {
        if ((*global)->decl) program_value(program, *global);
    }

    Map kernels = {0};
    LIST_EACH (item, program->root->ast->decls) {
        const Decl *decl = *item;
        if (decl->kind != DECL_KERNEL || decl->is_broken || program->budget.exhausted) continue;
        void **slot = map_slot(arena, &kernels, decl->name.text, strlen(decl->name.text));
        const Decl *earlier = *slot;
        if (earlier)
            diagnostic_note(diagnostic_error(diagnostics, ERROR_NAME, decl->name.span,
                                             "the kernel `%s` is declared twice", decl->name.text),
                            earlier->name.span, "it was first declared here");
        else
            *slot = *item;
        Function *kernel = kernel_check(program, decl);
        if (kernel) LIST_PUSH(arena, module->kernels, kernel);
    }

    if (!diagnostics->error_count) uncalled_check(program);
    LIST_EACH (global, program->global_list) {
        if (!(*global)->evaluated && !diagnostics->error_count)
            warn_of_unused_define(program, *global);
    }
    return module;
}

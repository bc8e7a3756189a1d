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

// Gives `name`, its own or an instance's, to the kernel `decl`. False if another has it.
static bool claim_name(Program *program, Map *names, const char *name, const Decl *decl) {
    void **slot = map_slot(program->arena, names, name, strlen(name));
    const Decl *earlier = *slot;
    if (!earlier) {
        *slot = (void *)decl;
        return true;
    }
    Diagnostic *error = diagnostic_error(program->diagnostics, ERROR_NAME, decl->name.span,
                                         "the kernel `%s` is declared twice", name);
    diagnostic_note(error, earlier->name.span, "it was first declared here");
    const char *generic = strcmp(name, decl->name.text) ? decl->name.text : earlier->name.text;
    if (strcmp(name, generic) != 0)
        diagnostic_help(error, "rename one: `%s` is generic, and `%s` is one of its C functions",
                        generic, name);
    return false;
}

// Stops at the first instance with an error, which the others would most likely repeat.
static void check_generic(Program *program, const Decl *decl, Map *names, Module *module) {
    const Generic *generic = callee_generic(program, decl);
    for (int i = 0; generic && i < generic->instances.count; i++) {
        if (!claim_name(program, names, generic->instances.items[i], decl)) return;
        Function *kernel = callee_check(program, decl, i);
        if (!kernel) return;
        if (kernel->device != callee_check(program, decl, 0)->device) {
            diagnostic_error(program->diagnostics, ERROR_VALUE, decl->name.span,
                             "`%s` and `%s` are on different devices, but a generic kernel has one",
                             generic->instances.items[0], kernel->name);
            return;
        }
        LIST_PUSH(program->arena, module->kernels, kernel);
    }
}

ConstantQuery check_constant(Arena *arena, Diagnostics *diagnostics, const Source *source,
                             const CheckOptions *options, const char *name) {
    Program *program = program_load(arena, diagnostics, source, options);
    ConstantQuery query = {0};
    LIST_EACH (global, program->global_list) {
        if (program_is_helper(*global)) continue;
        LIST_PUSH(arena, query.names, (*global)->name.text);
        if (strcmp((*global)->name.text, name) != 0) continue;
        const Value *value = program_value(program, *global);
        query.exists = true;
        query.is_integer = value && value_is_constant(value, KIND_INTEGER);
        if (query.is_integer) query.value = value->constant.integer;
    }
    return query;
}

Module *check_module(Arena *arena, Diagnostics *diagnostics, const Source *source,
                     const CheckOptions *options) {
    Program *program = program_load(arena, diagnostics, source, options);
    Module *module = MAKE(arena, Module, .source = source);
    LIST_EACH (import, program->imports) LIST_PUSH(arena, module->imports, *import);
    LIST_EACH (global, program->global_list) {
        if ((*global)->decl) program_value(program, *global);
    }

    if (options->backward) {
        Function *kernel = backward_check(program, options->backward);
        if (kernel) LIST_PUSH(arena, module->kernels, kernel);
        return module;
    }

    Map names = {0};
    LIST_EACH (item, program->root->ast->decls) {
        const Decl *decl = *item;
        if (decl->kind != DECL_KERNEL || decl->is_broken || program->budget.exhausted) continue;
        bool is_new = claim_name(program, &names, decl->name.text, decl);
        if (decl->type_variables.count) {
            if (is_new) check_generic(program, decl, &names, module);
            continue;
        }
        Function *kernel = callee_check(program, decl, 0);
        if (kernel) LIST_PUSH(arena, module->kernels, kernel);
    }

    if (!diagnostics->error_count) uncalled_check(program);
    LIST_EACH (global, program->global_list) {
        if (!(*global)->evaluated && !diagnostics->error_count)
            warn_of_unused_define(program, *global);
    }
    return module;
}

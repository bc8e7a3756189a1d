// The checker's entry points: a whole file, or one helper of a program. To read the checker, start
// with `value/value.h`, then follow `kernel.c` to `statement.c` and `expression.c`.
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
    Program *program = check_program(arena, diagnostics, source, options);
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

static void add_results(Checker *c, const Value *value) {
    if (value_is_sequence(value)) {
        for (int i = 0; i < value->count; i++) add_results(c, value->items[i]);
    } else if (expect_numeric(c, value, "the result")) {
        Inst *inst = value_inst(c, value);
        if (inst) LIST_PUSH(c->arena, c->builder.function->results, inst);
    }
}

const Function *check_instance(Program *program, const char *name, int count, const DType *dtypes) {
    Global *helper = program_global(program, name);
    if (!helper || !program_is_helper(helper) || helper->decl->is_broken) return NULL;
    Checker c = checker_new(program, helper->name.text, helper->name.span);
    Function *function = c.builder.function;
    c.scalar_only = true;
    const Value **arguments = NEW_ARRAY(c.arena, const Value *, count);
    for (int i = 0; i < count; i++) {
        const char *formal = arena_format(c.arena, "a%d", i);
        LIST_PUSH(c.arena, function->parameters,
                  (Parameter){PARAMETER_SCALAR, formal, function->span, dtypes[i],
                              .declaration = formal});
        arguments[i] = value_computed(&c, build_parameter(&c.builder, i, dtypes[i]));
    }
    memory_begin(&c);
    memory_enter(&c);
    const Value *result = call_helper(&c, helper, count, arguments, NULL);
    if (result) add_results(&c, result);
    memory_leave(&c, function->span, NULL);
    memory_end(&c);
    return function;
}

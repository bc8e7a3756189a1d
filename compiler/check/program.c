// The names outside any function: the built-ins, the library's, and the `const`s and `fn`s of a
// file and of those that it imports.
#include "check/evaluate.h"
#include "syntax/syntax.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Function *instantiate_rule(void *context, const char *name, int count,
                                        const DType *dtypes) {
    Program *program = context;
    if (!program->rules) program->rules = check_library(program->arena, 0, NULL);
    return check_instance(program->rules, name, count, dtypes);
}

Checker checker_new(Program *program, const char *name, Span span) {
    Function *function = function_new(program->arena, name, span);
    Checker c = {
        .arena = program->arena,
        .diagnostics = program->diagnostics,
        .memories = program->options->memories,
        .budget = &program->budget,
        .program = program,
        .builder = {program->arena, function, function->body, .span = span},
        .syms = function->syms,
        .default_float = program->default_float,
        .gradients = {instantiate_rule, program},
        .snapshots = {&program->snapshot_places},
        .check_combiner = combiner_check,
    };
    scope_enter(&c, true);
    return c;
}

Checker checker_begin_constant(Program *program, Name name) {
    Checker c = checker_new(program, name.text, name.span);
    memory_begin(&c);
    memory_enter(&c);
    return c;
}

void checker_end_constant(Checker *c) {
    memory_leave(c, c->builder.function->span, NULL);
    memory_end(c);
}

Span checker_span(const Checker *c, Span span) {
    if (c->library_call && c->caller) return *c->caller;
    span.caller = c->caller;
    return span;
}

void program_predeclare(Program *program, const char *name, bool is_public, Value value) {
    Arena *arena = program->arena;
    Global *global = MAKE(arena, Global, {name}, .is_public = is_public, .evaluated = true,
                          .value = arena_copy(arena, &value, sizeof value));
    *map_slot(arena, &program->builtins, name, strlen(name)) = global;
    if (is_public) LIST_PUSH(arena, program->predeclared, name);
}

Program *program_new(Arena *arena, Diagnostics *diagnostics, const CheckOptions *options) {
    Program *program =
        MAKE(arena, Program, .arena = arena, .diagnostics = diagnostics,
             .options = arena_copy(arena, options, sizeof *options), .default_float = DTYPE_F32);
    for (const BuiltinTable *table = builtin_tables; table->rows; table++)
        for (const Builtin *row = table->rows; row->name; row++)
            program_predeclare(program, row->name, row->summary != NULL,
                               (Value){VALUE_FUNCTION, .builtin = row});
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        Value value = {VALUE_DTYPE, .dtype = dtype};
        program_predeclare(program, dtype_name(dtype), true, value);
        program_predeclare(program, dtype_long_name(dtype), true, value);
    }
    program_predeclare(program, "default_float", true, (Value){VALUE_DTYPE, .dtype = DTYPE_F32});
    program_predeclare(program, "inf", true, (Value){.constant = constant_float(INFINITY)});
    program_predeclare(program, "nan", true, (Value){.constant = constant_float(NAN)});
    program_predeclare(program, "pi", true, (Value){.constant = constant_float(M_PI)});
    for (int i = 0; region_at(i); i++) {
        const Region *region = memories_region(options->memories, region_at(i));
        program_predeclare(
            program, region->name, true,
            (Value){VALUE_REGION, .region = region->memory == MEMORY_HBM ? NULL : region});
    }
    return program;
}

Global *program_builtin(Program *program, const char *name, bool in_library) {
    Global *global = map_find(&program->builtins, name, strlen(name));
    const Definition *definition = global ? NULL : library_find(name);
    if (definition && definition->original)
        return program_builtin(program, definition->original, in_library);
    if (definition) {
        global = MAKE(program->arena, Global, {definition->name}, .definition = definition,
                      .is_public = definition->summary != NULL);
        *map_slot(program->arena, &program->builtins, name, strlen(name)) = global;
    }
    return global && (in_library || global->is_public) ? global : NULL;
}

const Decl *program_declaration(Program *program, Global *global) {
    if (global->decl || !global->definition) return global->decl;
    Arena *arena = program->arena;
    const char *text = global->definition->text;
    Source *source = source_from_bytes(arena, global->name.text, text, strlen(text));
    source->built_in = true;
    global->decl =
        parse_sharing(arena, program->diagnostics, source, &program->engine)->decls.items[0];
    if (global->decl->is_broken)
        arena_abandon(arena,
                      arena_format(arena, "the library's `%s` does not parse", source->path));
    global->initializer = global->decl->value;
    return global->decl;
}

Global *program_global(const Program *program, const char *name) {
    return map_find(&program->globals, name, strlen(name));
}

bool program_is_helper(const Global *global) {
    if (global->definition) return global->definition->parameters != NULL;
    return global->decl && global->decl->kind == DECL_FN;
}

static Global *add_global(Program *program, Name name) {
    Global *global = MAKE(program->arena, Global, .name = name);
    *map_slot(program->arena, &program->globals, name.text, strlen(name.text)) = global;
    LIST_PUSH(program->arena, program->global_list, global);
    return global;
}

static void declare_global(Program *program, const Decl *decl) {
    const Global *earlier = program_global(program, decl->name.text);
    if (earlier) {
        Diagnostic *error = diagnostic_error(program->diagnostics, ERROR_NAME, decl->name.span,
                                             "`%s` is declared twice", decl->name.text);
        diagnostic_note(error, earlier->name.span, "`%s` was first declared here", decl->name.text);
        return;
    }
    Global *global = add_global(program, decl->name);
    global->decl = decl;
    if (decl->kind == DECL_CONST && !decl->is_broken) global->initializer = decl->value;
}

static bool is_compile_time(const Value *value) {
    if (value_is_sequence(value)) {
        for (int i = 0; i < value->count; i++)
            if (!is_compile_time(value->items[i])) return false;
        return true;
    }
    return value->kind != VALUE_COMPUTED && value->kind != VALUE_VIEW &&
           value->kind != VALUE_BUFFER && value->kind != VALUE_GRID;
}

static const Value *evaluate_const(Program *program, const Global *global) {
    Checker c = checker_begin_constant(program, global->name);
    const Value *value = expression_evaluate(&c, global->initializer);
    checker_observe(&c, global->name.span, value);
    checker_end_constant(&c);
    if (value && value_is_sequence(value) && !checker_spend(&c, 0, value->weight)) return NULL;
    if (!value || is_compile_time(value)) return value;
    Diagnostic *error = expect_failed(&c, value, "a `const`",
                                      "a number, bool, dtype, region, string or tuple of those");
    diagnostic_help(error, "a tensor can come from a helper: `fn %s() { return ... }`",
                    global->name.text);
    return NULL;
}

const Value *program_value(Program *program, Global *global) {
    if (global->evaluated) return global->value;
    if (program_is_helper(global)) {
        if (global->definition || !global->decl->is_broken)
            global->value = MAKE(program->arena, Value, .kind = VALUE_FUNCTION, .helper = global);
    } else if (global->active) {
        diagnostic_error(program->diagnostics, ERROR_NAME, global->name.span,
                         "`%s` is defined in terms of itself", global->name.text);
    } else if (global->definition || global->initializer) {
        program_declaration(program, global);
        global->active = true;
        global->value = evaluate_const(program, global);
        global->active = false;
    }
    global->evaluated = true;
    return global->value;
}

// Whether the file at `path` is new to the program, by whatever name it was reached.
static bool mark_path(Program *program, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real)) return true;
    void **slot = map_slot(program->arena, &program->paths, real, strlen(real));
    bool is_new = !*slot;
    *slot = program;
    return is_new;
}

static const File *load_file(Program *program, const Source *source);

static void import_file(Program *program, const Decl *decl) {
    Arena *arena = program->arena;
    const char *name = decl->name.text, *importer = decl->name.span.source->path;
    const char *slash = strrchr(importer, '/');
    int folder_length = slash && name[0] != '/' ? (int)(slash + 1 - importer) : 0;
    const char *path = arena_format(arena, "%.*s%s", folder_length, importer, name);
    Observer *observer = program->options->observer;
    for (int i = 0;; i++) {
        if (!observer && !mark_path(program, path)) return;
        const Source *source =
            observer ? observer->read(observer, path, decl->name.span) : source_read(arena, path);
        if (source && map_get(&program->files, source)) return;
        if (source) {
            LIST_PUSH(arena, program->imports, source);
            load_file(program, source);
            return;
        }
        if (errno != ENOENT || i == program->options->include_paths.count) break;
        path = arena_format(arena, "%s/%s", program->options->include_paths.items[i], name);
    }
    bool is_missing = errno == ENOENT;
    Diagnostic *error = diagnostic_error(program->diagnostics, ERROR_NAME, decl->name.span,
                                         "cannot import \"%s\": %s", name, strerror(errno));
    if (is_missing)
        diagnostic_help(error,
                        "a path is relative to the importing file, then to each `-I` folder");
    program->is_partial = true;
}

static const File *load_file(Program *program, const Source *source) {
    File *file =
        MAKE(program->arena, File, parse_file(program->arena, program->diagnostics, source));
    map_put(program->arena, &program->files, source, file);
    program->is_partial |= file->ast->is_partial;
    LIST_EACH (item, file->ast->decls) {
        const Decl *decl = *item;
        if (decl->kind == DECL_IMPORT && decl->is_broken)
            program->is_partial = true;
        else if (decl->kind == DECL_IMPORT)
            import_file(program, decl);
        else if (decl->kind == DECL_KERNEL)
            callee_declare(program, decl);
        else
            declare_global(program, decl);
    }
    file->order = ++program->file_count;
    return file;
}

// A `-D` is parsed as a source of its own, so that its mistakes are shown like any others.
static void apply_define(Program *program, const Setting *setting) {
    Arena *arena = program->arena;
    const Source *source = source_from_bytes(arena, arena_format(arena, "-D %s", setting->name),
                                             setting->value, strlen(setting->value));
    Span span = {source, 0, source->length};
    Global *global = program_global(program, setting->name);
    if (!global) global = add_global(program, (Name){setting->name, span});
    if (program_is_helper(global))
        diagnostic_error(program->diagnostics, ERROR_NAME, global->name.span,
                         "`-D` cannot set `%s`, which is not a `const`", setting->name);
    else
        global->initializer = parse_expression(arena, program->diagnostics, source);
}

static void find_default_float(Program *program) {
    Global *global = program_global(program, "default_float");
    const Value *value = global ? program_value(program, global) : NULL;
    if (!value) return;
    if (value->kind == VALUE_DTYPE && (value->dtype == DTYPE_F32 || value->dtype == DTYPE_F64)) {
        program->default_float = value->dtype;
        program_builtin(program, "default_float", true)->value = value;
        return;
    }
    diagnostic_error(program->diagnostics, value->kind == VALUE_DTYPE ? ERROR_VALUE : ERROR_TYPE,
                     global->initializer ? expr_span(global->initializer) : global->name.span,
                     "`default_float` must be `f32` or `f64`");
    global->value = NULL;
}

Program *program_load(Arena *arena, Diagnostics *diagnostics, const Source *source,
                      const CheckOptions *options) {
    Program *program = program_new(arena, diagnostics, options);
    mark_path(program, source->path);
    program->root = load_file(program, source);
    LIST_EACH (setting, options->defines) apply_define(program, setting);
    find_default_float(program);
    return program;
}

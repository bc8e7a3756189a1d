// The names at the top of a file and of those that it imports: built-ins, `const`s and `fn`s.
#include "check/evaluate.h"
#include "syntax/parse.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Builtin *const families[] = {
    elementwise_builtins, reduction_builtins, view_builtins, creation_builtins,
    print_builtins,       memory_builtins,    grid_builtins, gradient_builtins,
};

Checker checker_new(Library *library, const char *name, Span span) {
    Function *function = function_new(library->arena, name, span);
    Checker c = {
        .arena = library->arena,
        .diagnostics = library->diagnostics,
        .options = library->options,
        .library = library,
        .builder = {library->arena, function, function->body, .span = span},
        .syms = function->syms,
        .default_float = library->default_float,
    };
    scope_enter(&c, true);
    return c;
}

Span checker_span(const Checker *c, Span span) {
    span.caller = c->caller;
    return span;
}

bool checker_spend(Checker *c, int operations, int steps) {
    Library *library = c->library;
    if (library->exhausted) return false;
    c->operations += operations;
    c->steps += steps;
    const Function *function = c->builder.function;
    if (c->operations > LIMIT_OPERATIONS || c->steps > LIMIT_STEPS ||
        function->inst_count > LIMIT_INSTRUCTIONS) {
        Diagnostic *error =
            REPORT_AT(c, LIMIT, function->span,
                      "`%s` has more than %d operations once its helpers are inlined",
                      function->name, LIMIT_OPERATIONS);
        diagnostic_help(error, "use loops and whole-tensor operations for what repeats");
    } else if (library->depth > LIMIT_INLINED_DEPTH) {
        REPORT(c, LIMIT, "this expression is over %d deep once helpers and consts are inlined",
               LIMIT_INLINED_DEPTH);
    } else {
        return true;
    }
    library->exhausted = true;
    return false;
}

void library_predeclare(Checker *c, const char *name, const Value *value) {
    Library *library = c->library;
    *map_slot(c->arena, &library->predeclared, name, strlen(name)) = (void *)value;
    LIST_PUSH(c->arena, library->predeclared_names, name);
}

// The prelude's `__add(a, b)`: one instruction, with constants in the dtype of the other operands.
static const Value *call_primitive(Checker *c, const Call *call) {
    Op op = (Op)call->builtin->variant;
    const Value *operands = call->arguments[0];
    if (operands->count != op_info(op)->operands) {
        REPORT(c, TYPE, "`%s` takes %d operands", call->builtin->name, op_info(op)->operands);
        return NULL;
    }
    DType shared = DTYPE_BOOL;
    for (int i = 0; i < operands->count; i++) {
        const Value *operand = operands->items[i];
        if (!expect_numeric(c, operand, "an operand")) return NULL;
        if (shared == DTYPE_BOOL && !value_is_untyped(operand)) shared = value_dtype(c, operand);
    }
    Inst **insts = NEW_ARRAY(c->arena, Inst *, operands->count);
    for (int i = 0; i < operands->count; i++) {
        const Value *operand = operands->items[i];
        DType own = value_dtype(c, operand);
        bool adapts = value_is_untyped(operand) && own != DTYPE_BOOL && shared != DTYPE_BOOL;
        insts[i] = value_convert(c, operand, adapts ? shared : own);
        if (!insts[i]) return NULL;
    }
    return value_computed(c, build_elementwise(&c->builder, op, insts));
}

static void predeclare_all(Library *library, const Source *source) {
    Checker checker = checker_new(library, "built-ins", (Span){0}), *c = &checker;
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const Builtin *row = families[i]; row->name; row++)
            library_predeclare(c, row->name, VALUE(c, FUNCTION, .builtin = row));
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        library_predeclare(c, dtype_name(dtype), VALUE(c, DTYPE, .dtype = dtype));
        library_predeclare(c, dtype_long_name(dtype), VALUE(c, DTYPE, .dtype = dtype));
    }
    library_predeclare(c, "default_float", VALUE(c, DTYPE, .dtype = DTYPE_F32));
    library_predeclare(c, "inf", value_constant(c, constant_float(INFINITY)));
    library_predeclare(c, "nan", value_constant(c, constant_float(NAN)));
    library_predeclare(c, "pi", value_constant(c, constant_float(M_PI)));
    memory_declare_regions(c);
    for (Op op = OP_NONE + 1; source->built_in && op < OP_COUNT; op++) {
        if (!op_is_elementwise(op) || op_info(op)->typing == TYPING_GIVEN) continue;
        const char *name = arena_format(c->arena, "__%s", op_info(op)->name);
        const Builtin *row = MAKE(c->arena, Builtin, name, "*operands", call_primitive, (int)op);
        library_predeclare(c, name, VALUE(c, FUNCTION, .builtin = row));
    }
}

Global *library_global(const Library *library, const char *name) {
    return map_find(&library->globals, name, strlen(name));
}

bool library_is_helper(const Global *global) {
    return global->decl && global->decl->kind == DECL_FN;
}

static Global *add_global(Library *library, Name name) {
    Global *global = MAKE(library->arena, Global, .name = name);
    *map_slot(library->arena, &library->globals, name.text, strlen(name.text)) = global;
    LIST_PUSH(library->arena, library->global_list, global);
    return global;
}

static void declare_global(Library *library, const Decl *decl) {
    const Global *earlier = library_global(library, decl->name.text);
    if (earlier) {
        Diagnostic *error = diagnostic_error(library->diagnostics, ERROR_NAME, decl->name.span,
                                             "`%s` is declared twice", decl->name.text);
        diagnostic_note(error, earlier->name.span, "`%s` was first declared here", decl->name.text);
        return;
    }
    Global *global = add_global(library, decl->name);
    global->decl = decl;
    if (decl->kind == DECL_CONST && !decl->is_broken) global->definition = decl->value;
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

static const Value *evaluate_const(Library *library, const Global *global) {
    Checker c = checker_new(library, global->name.text, global->name.span);
    memory_begin(&c);
    memory_enter(&c);
    const Value *value = expression_evaluate(&c, global->definition);
    memory_leave(&c, global->name.span, NULL);
    memory_end(&c);
    if (!value || is_compile_time(value)) return value;
    Diagnostic *error = expect_failed(&c, value, "a `const`",
                                      "a number, bool, dtype, region, string or tuple of those");
    diagnostic_help(error, "a tensor can come from a helper: `fn %s() { return ... }`",
                    global->name.text);
    return NULL;
}

const Value *library_value(Library *library, Global *global) {
    if (global->evaluated) return global->value;
    if (library_is_helper(global)) {
        if (!global->decl->is_broken)
            global->value = MAKE(library->arena, Value, .kind = VALUE_FUNCTION, .helper = global);
    } else if (global->active) {
        diagnostic_error(library->diagnostics, ERROR_NAME, global->name.span,
                         "`%s` is defined in terms of itself", global->name.text);
    } else if (global->definition) {
        global->active = true;
        global->value = evaluate_const(library, global);
        global->active = false;
    }
    global->evaluated = true;
    return global->value;
}

// Whether the file at `path` is new to the library, by whatever name it was reached.
static bool mark_path(Library *library, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real)) return true;
    void **slot = map_slot(library->arena, &library->paths, real, strlen(real));
    bool is_new = !*slot;
    *slot = library;
    return is_new;
}

static const File *load_file(Library *library, const Source *source);

static void import_file(Library *library, const Decl *decl) {
    Arena *arena = library->arena;
    const char *name = decl->name.text, *importer = decl->name.span.source->path;
    const char *slash = strrchr(importer, '/');
    int folder_length = slash && name[0] != '/' ? (int)(slash + 1 - importer) : 0;
    const char *path = arena_format(arena, "%.*s%s", folder_length, importer, name);
    for (int i = 0;; i++) {
        if (!mark_path(library, path)) return;
        const Source *source = source_read(arena, path);
        if (source) {
            LIST_PUSH(arena, library->imports, source);
            load_file(library, source);
            return;
        }
        if (errno != ENOENT || i == library->options->include_paths.count) break;
        path = arena_format(arena, "%s/%s", library->options->include_paths.items[i], name);
    }
    bool is_missing = errno == ENOENT;
    Diagnostic *error = diagnostic_error(library->diagnostics, ERROR_NAME, decl->name.span,
                                         "cannot import \"%s\": %s", name, strerror(errno));
    if (is_missing)
        diagnostic_help(error,
                        "a path is relative to the importing file, then to each `-I` folder");
    library->is_partial = true;
}

static const File *load_file(Library *library, const Source *source) {
    File *file =
        MAKE(library->arena, File, parse_file(library->arena, library->diagnostics, source));
    map_put(library->arena, &library->files, source, file);
    library->is_partial |= file->ast->is_partial;
    LIST_EACH (item, file->ast->decls) {
        const Decl *decl = *item;
        if (decl->kind == DECL_IMPORT && decl->is_broken)
            library->is_partial = true;
        else if (decl->kind == DECL_IMPORT)
            import_file(library, decl);
        else if (decl->kind != DECL_KERNEL)
            declare_global(library, decl);
    }
    file->order = ++library->file_count;
    return file;
}

// A `-D` is parsed as a source of its own, so that its mistakes are shown like any others.
static void apply_define(Library *library, const Setting *setting) {
    Arena *arena = library->arena;
    const Source *source = source_from_bytes(arena, arena_format(arena, "-D %s", setting->name),
                                             setting->value, strlen(setting->value));
    Span span = {source, 0, source->length};
    Global *global = library_global(library, setting->name);
    if (!global) global = add_global(library, (Name){setting->name, span});
    if (library_is_helper(global))
        diagnostic_error(library->diagnostics, ERROR_NAME, global->name.span,
                         "`-D` cannot set `%s`, which is not a `const`", setting->name);
    else
        global->definition = parse_expression(arena, library->diagnostics, source);
}

static void find_default_float(Library *library) {
    Global *global = library_global(library, "default_float");
    const Value *value = global ? library_value(library, global) : NULL;
    if (!value) return;
    if (value->kind == VALUE_DTYPE && (value->dtype == DTYPE_F32 || value->dtype == DTYPE_F64)) {
        library->default_float = value->dtype;
        return;
    }
    diagnostic_error(library->diagnostics, value->kind == VALUE_DTYPE ? ERROR_VALUE : ERROR_TYPE,
                     global->definition ? global->definition->span : global->name.span,
                     "`default_float` must be `f32` or `f64`");
    global->value = NULL;
}

Library *check_library(Arena *arena, Diagnostics *diagnostics, const Source *source,
                       const CheckOptions *options) {
    Library *library =
        MAKE(arena, Library, .arena = arena, .diagnostics = diagnostics,
             .options = arena_copy(arena, options, sizeof *options), .default_float = DTYPE_F32);
    predeclare_all(library, source);
    if (!source->built_in) mark_path(library, source->path);
    library->root = load_file(library, source);
    LIST_EACH (setting, options->defines) apply_define(library, setting);
    find_default_float(library);
    return library;
}

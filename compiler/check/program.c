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
    print_builtins,       scratch_builtins,   grid_builtins, gradient_builtins,
};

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
    };
    scope_enter(&c, true);
    return c;
}

Span checker_span(const Checker *c, Span span) {
    span.caller = c->caller;
    return span;
}

static void program_predeclare(Checker *c, const char *name, const Value *value) {
    Program *program = c->program;
    *map_slot(c->arena, &program->predeclared, name, strlen(name)) = (void *)value;
    LIST_PUSH(c->arena, program->predeclared_names, name);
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

static void predeclare_all(Program *program, const Source *source) {
    Checker checker = checker_new(program, "built-ins", (Span){0}), *c = &checker;
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const Builtin *row = families[i]; row->name; row++)
            program_predeclare(c, row->name, VALUE(c, FUNCTION, .builtin = row));
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        program_predeclare(c, dtype_name(dtype), VALUE(c, DTYPE, .dtype = dtype));
        program_predeclare(c, dtype_long_name(dtype), VALUE(c, DTYPE, .dtype = dtype));
    }
    program_predeclare(c, "default_float", VALUE(c, DTYPE, .dtype = DTYPE_F32));
    program_predeclare(c, "inf", value_constant(c, constant_float(INFINITY)));
    program_predeclare(c, "nan", value_constant(c, constant_float(NAN)));
    program_predeclare(c, "pi", value_constant(c, constant_float(M_PI)));
    for (int i = 0; region_at(i); i++) {
        const Region *region = region_at(i)->memory == MEMORY_HBM ? NULL : region_at(i);
        program_predeclare(c, region_at(i)->name, VALUE(c, REGION, .region = region));
    }
    for (Op op = OP_NONE + 1; source->built_in && op < OP_COUNT; op++) {
        if (!op_is_elementwise(op) || op_info(op)->typing == TYPING_GIVEN) continue;
        const char *name = arena_format(c->arena, "__%s", op_info(op)->name);
        const Builtin *row = MAKE(c->arena, Builtin, name, "*operands", call_primitive, (int)op);
        program_predeclare(c, name, VALUE(c, FUNCTION, .builtin = row));
    }
}

Global *program_global(const Program *program, const char *name) {
    return map_find(&program->globals, name, strlen(name));
}

bool program_is_helper(const Global *global) {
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

static const Value *evaluate_const(Program *program, const Global *global) {
    Checker c = checker_new(program, global->name.text, global->name.span);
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

const Value *program_value(Program *program, Global *global) {
    if (global->evaluated) return global->value;
    if (program_is_helper(global)) {
        if (!global->decl->is_broken)
            global->value = MAKE(program->arena, Value, .kind = VALUE_FUNCTION, .helper = global);
    } else if (global->active) {
        diagnostic_error(program->diagnostics, ERROR_NAME, global->name.span,
                         "`%s` is defined in terms of itself", global->name.text);
    } else if (global->definition) {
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
    for (int i = 0;; i++) {
        if (!mark_path(program, path)) return;
        const Source *source = source_read(arena, path);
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
        else if (decl->kind != DECL_KERNEL)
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
        global->definition = parse_expression(arena, program->diagnostics, source);
}

static void find_default_float(Program *program) {
    Global *global = program_global(program, "default_float");
    const Value *value = global ? program_value(program, global) : NULL;
    if (!value) return;
    if (value->kind == VALUE_DTYPE && (value->dtype == DTYPE_F32 || value->dtype == DTYPE_F64)) {
        program->default_float = value->dtype;
        return;
    }
    diagnostic_error(program->diagnostics, value->kind == VALUE_DTYPE ? ERROR_VALUE : ERROR_TYPE,
                     global->definition ? global->definition->span : global->name.span,
                     "`default_float` must be `f32` or `f64`");
    global->value = NULL;
}

Program *check_program(Arena *arena, Diagnostics *diagnostics, const Source *source,
                       const CheckOptions *options) {
    Program *program =
        MAKE(arena, Program, .arena = arena, .diagnostics = diagnostics,
             .options = arena_copy(arena, options, sizeof *options), .default_float = DTYPE_F32);
    predeclare_all(program, source);
    if (!source->built_in) mark_path(program, source->path);
    program->root = load_file(program, source);
    LIST_EACH (setting, options->defines) apply_define(program, setting);
    find_default_float(program);
    return program;
}

// A kernel's signature: its parameters, the sizes that their shapes declare, and `requires`. All
// of it is checked in the function's `entry` block, before the body.
#include "check/evaluate.h"
#include "rules/rules.h"

#include <string.h>

typedef struct Size {
    Name name;
    bool stands_alone;
    bool is_batch; // The product of the axes that `...` stands for. The program has no name for it.
    Sym variable;
} Size;

typedef struct Header {
    Checker *c;
    const Decl *decl;
    const Generic *generic;
    int instance;
    Map formals, size_names;
    LIST(Size *) sizes;
    Sym tied;             // While tying sizes: one of those in the comparison at hand.
    bool mentions_tensor; // While looking through a requirement.
    const Expr *variable; // While looking through a default: a size or a parameter in it.
} Header;

static void *find_name(const Map *map, const char *name) {
    return map_find(map, name, strlen(name));
}

// Calls `visit` on `expr` and everything in it, from left to right.
static void walk(Header *header, const Expr *expr, void (*visit)(Header *, const Expr *)) {
    if (!expr) return;
    visit(header, expr);
    for (int i = 0; i < expr_part_count(expr); i++) walk(header, expr_part(expr, i), visit);
}

static void add_size(Header *header, Name name) {
    Arena *arena = header->c->arena;
    Size *size = MAKE(arena, Size, .name = name);
    void **slot = map_slot(arena, &header->size_names, name.text, strlen(name.text));
    size->stands_alone = *slot != NULL; // A repeat is reported when it is declared.
    if (!*slot) *slot = size;
    LIST_PUSH(arena, header->sizes, size);
}

static bool is_declared(const Header *header, const char *name) {
    return find_name(&header->formals, name) || find_name(&header->size_names, name) ||
           generic_variable(header->generic, name) >= 0;
}

static bool is_whole_extent(const Decl *decl, const char *name) {
    LIST_EACH (formal, decl->formals)
        LIST_EACH (extent, formal->extents)
            if ((*extent)->kind == EXPR_NAME && !strcmp((*extent)->name, name)) return true;
    return false;
}

static void discover_size(Header *header, const Expr *expr) {
    if (expr->kind != EXPR_NAME) return;
    const char *name = expr->name;
    const Global *global = program_global(header->c->program, name);
    DType dtype;
    // Version 0.1 had no 8-bit floats, so their names can be sizes.
    bool is_dtype = dtype_from_name(name, &dtype) &&
                    !(dtype_is_float8(dtype) && is_whole_extent(header->decl, name));
    bool is_const = (global && !program_is_helper(global)) || is_dtype;
    if (!is_const && !is_declared(header, name)) add_size(header, expr_name(expr));
}

static const Expr *first_ellipsis(const Decl *decl) {
    LIST_EACH (formal, decl->formals)
        if (formal->is_batched) return formal->extents.items[0];
    return NULL;
}

static void find_sizes(Header *header) {
    const Decl *decl = header->decl;
    Arena *arena = header->c->arena;
    const Expr *ellipsis = first_ellipsis(decl);
    Size *batch = ellipsis ? MAKE(arena, Size, {"batch", expr_span(ellipsis)}, true, true) : NULL;
    if (batch) LIST_PUSH(arena, header->sizes, batch);
    LIST_EACH (name, decl->sizes) add_size(header, *name);
    LIST_EACH (formal, decl->formals) {
        LIST_EACH (extent, formal->extents) {
            bool is_name = (*extent)->kind == EXPR_NAME;
            if (!decl->lists_sizes) walk(header, *extent, discover_size);
            if (!is_name) continue;
            Size *size = find_name(&header->size_names, (*extent)->name);
            if (size) size->stands_alone = true;
        }
    }
    while (batch && is_declared(header, batch->name.text))
        batch->name.text = arena_format(arena, "%s_", batch->name.text);
}

static void declare_size(Checker *c, Size *size, int index) {
    Builder *builder = &c->builder;
    const char *name = size->name.text;
    builder->span = size->name.span;
    Inst *given = build_parameter(builder, index, DTYPE_I64);
    Inst *zero = build_constant(builder, DTYPE_I64, constant_integer(0));
    Inst *limit = build_constant(builder, DTYPE_I64, constant_integer(SIZE_LIMIT));
    Inst *is_valid = BUILD(builder, OP_AND, BUILD(builder, OP_LE, zero, given),
                           BUILD(builder, OP_LT, given, limit));
    require_true(c, is_valid, ERROR_ARGUMENT,
                 arena_format(c->arena, "the size `%s` is {}, but must be from 0 to %lld", name,
                              (long long)SIZE_LIMIT - 1),
                 1, &given);
    size->variable = build_bind(builder, given, name, 0, SIZE_LIMIT - 1);
    map_put(c->arena, &c->ties, size->variable, size->variable);
    builder->function->parameters.items[index] = (Parameter){.kind = PARAMETER_SIZE,
                                                             .name = name,
                                                             .span = size->name.span,
                                                             .dtype = DTYPE_I64,
                                                             .declaration = name,
                                                             .variable = size->variable,
                                                             .is_batched = size->is_batch};
    if (!size->is_batch) scope_declare(c, size->name, value_from_sym(c, size->variable));
}

static void report_undetermined(Checker *c, const Size *size) {
    const char *name = size->name.text;
    Diagnostic *error =
        REPORT_AT(c, SHAPE, size->name.span, "the size `%s` never stands alone as an extent", name);
    diagnostic_help(error, "use it as a whole extent, or make it a parameter: `%s: i64`", name);
}

// `kernel k[T](x: T[4])` lists `T` as a size, but means a type variable.
static bool report_bare_variable(Header *header, const char *name) {
    Checker *c = header->c;
    const Size *size = header->decl->lists_sizes ? find_name(&header->size_names, name) : NULL;
    if (!size || program_global(c->program, name) || program_builtin(c->program, name, false))
        return false;
    Diagnostic *error =
        REPORT_AT(c, NAME, size->name.span, "`%s` is used as a dtype, but lists none", name);
    diagnostic_help(error, "write those that it may be: `%s: (f32, f64)`", name);
    return true;
}

// Fills in what every parameter has. False if its dtype is wrong.
static bool begin_parameter(Header *header, const Formal *formal, Parameter *parameter) {
    Checker *c = header->c;
    *parameter = (Parameter){.kind = formal->is_tensor ? PARAMETER_TENSOR : PARAMETER_SCALAR,
                             .name = formal->name.text,
                             .span = formal->span,
                             .declaration = span_text(c->arena, formal->span),
                             .type_name = formal->dtype->name,
                             .is_strided = formal->is_strided,
                             .is_batched = formal->is_batched};
    c->builder.span = expr_span(formal->dtype);
    if (report_bare_variable(header, formal->dtype->name)) return false;
    const Value *dtype = scope_find(c, expr_name(formal->dtype), NAME_TYPE);
    return dtype && expect_dtype(c, dtype, "the type of a parameter", &parameter->dtype);
}

static void find_variable(Header *header, const Expr *expr) {
    if (expr->kind != EXPR_NAME || program_global(header->c->program, expr->name)) return;
    if (find_name(&header->formals, expr->name) || find_name(&header->size_names, expr->name))
        header->variable = expr;
}

static const Constant *check_default(Header *header, const Formal *formal, DType dtype) {
    Checker *c = header->c;
    Span span = expr_span(formal->fallback);
    header->variable = NULL;
    walk(header, formal->fallback, find_variable);
    if (formal->is_tensor) {
        REPORT_AT(c, TYPE, span, "`%s` is a tensor, and only a scalar can have a default",
                  formal->name.text);
    } else if (header->variable) {
        REPORT_AT(c, TYPE, span, "a default must be a constant, but `%s` is known only in a call",
                  header->variable->name);
    } else if (dtype_kind(dtype) != KIND_COMPLEX) {
        const Constant *value =
            generic_default(c->program, header->generic, header->instance, formal, dtype);
        c->met_poison |= !value;
        return value;
    }
    return NULL;
}

static const Value *scalar_parameter(Header *header, const Formal *formal, int index) {
    Checker *c = header->c;
    Parameter *parameter = &c->builder.function->parameters.items[index];
    // C has no narrow floats, so where a type variable is one, its scalars arrive as f32.
    DType declared = parameter->dtype;
    if (generic_variable(header->generic, parameter->type_name) >= 0)
        parameter->dtype = promotion_widen_float(declared);
    DType dtype = parameter->dtype;
    if (formal->passing != PASSING_IN || promotion_widen_float(dtype) != dtype ||
        dtype_kind(dtype) == KIND_COMPLEX) {
        Diagnostic *error =
            formal->passing != PASSING_IN
                ? REPORT(c, TYPE, "a scalar parameter is passed by value, so it cannot be written")
                : REPORT(c, TYPE, "a scalar parameter must be a bool, an integer, `f32` or `f64`");
        diagnostic_help(error, "make it a 0-d tensor: `%s[]`", dtype_name(dtype));
        return NULL;
    }
    Value *value = VALUE(c, COMPUTED, .inst = build_parameter(&c->builder, index, dtype));
    if (dtype_kind(dtype) == KIND_INTEGER) {
        value->span = formal->name.span;
        parameter->variable = integer_variable(c, value);
        if (dtype != DTYPE_U64) value->sym = parameter->variable;
    }
    return dtype == declared ? value : elementwise_astype(c, value, declared);
}

static const Value *tensor_parameter(Header *header, const Formal *formal, Parameter *parameter) {
    Checker *c = header->c;
    static const StorageKind kinds[] = {
        [PASSING_IN] = STORAGE_IN, [PASSING_OUT] = STORAGE_OUT, [PASSING_INOUT] = STORAGE_INOUT};
    if (!require_rank(c, formal->extents.count)) return NULL;
    Shape shape = {.rank = formal->extents.count};
    bool is_valid = true;
    if (formal->is_batched) shape.extents[0] = header->sizes.items[0]->variable;
    for (int axis = formal->is_batched; axis < shape.rank; axis++) {
        const Value *value = expression_evaluate(c, formal->extents.items[axis]);
        Sym extent = value ? integer_exact(c, value, "an extent", ERROR_SHAPE) : NULL;
        const char *text = arena_format(c->arena, "axis %d of `%s` has the negative extent {}",
                                        axis, parameter->name);
        is_valid &= extent && require_le(c, sym_constant(c->syms, 0), extent,
                                         FAILURE(SHAPE, text, .values = {extent}));
        shape.extents[axis] = extent;
    }
    if (!is_valid) return NULL;
    require_size(c, &shape, parameter->dtype, ERROR_ARGUMENT);
    Storage *storage = storage_new(c->syms, kinds[formal->passing], parameter->name, formal->span,
                                   parameter->dtype, &shape);
    parameter->storage = storage;
    if (formal->is_strided) strides_declare(c, storage);
    return VALUE(c, VIEW, .view = view_whole(storage), .writable = formal->passing != PASSING_IN);
}

static void tie_size(Header *header, const Expr *expr) {
    Checker *c = header->c;
    const Size *size = expr->kind == EXPR_NAME ? find_name(&header->size_names, expr->name) : NULL;
    if (!size) return;
    Sym root = require_tie_root(c, size->variable);
    if (!header->tied) header->tied = root;
    map_put(c->arena, &c->ties, root, header->tied);
}

static void tie_sizes(Header *header, const Expr *expr) {
    if (expr->kind != EXPR_BINARY || expr->op != OP_EQ) return;
    header->tied = NULL;
    walk(header, expr, tie_size);
}

static void find_tensor(Header *header, const Expr *expr) {
    const Formal *formal = expr->kind == EXPR_NAME ? find_name(&header->formals, expr->name) : NULL;
    header->mentions_tensor |= formal && formal->is_tensor;
}

// The message for a broken requirement, with the values of the sizes and integers in it.
typedef struct Breach {
    Header header; // First, so that a visitor can find the rest.
    Text text;
    Map seen;
    LIST(Inst *) values;
} Breach;

static void add_witness(Header *header, const Expr *expr) {
    Breach *breach = (Breach *)header;
    Checker *c = header->c;
    if (expr->kind != EXPR_NAME) return;
    const char *name = expr->name;
    const void *declared = find_name(&header->size_names, name);
    if (!declared) declared = find_name(&header->formals, name);
    if (!declared || map_get(&breach->seen, declared)) return;
    map_put(c->arena, &breach->seen, declared, declared);
    const Value *value = scope_find(c, expr_name(expr), NAME_PLAIN);
    if (!value || value->kind != VALUE_COMPUTED) return;
    text_print(&breach->text, "%s %s = {}", breach->values.count ? "," : ":", name);
    LIST_PUSH(c->arena, breach->values,
              value_convert(c, value, promotion_widen_float(value->inst->dtype)));
}

static void check_requirement(Header *header, const Expr *expr) {
    Checker *c = header->c;
    c->builder.span = checker_span(c, expr_span(expr));
    const Value *condition = expression_condition(c, expr, "a requirement");
    if (!condition) return;
    const char *source = span_text(c->arena, expr_span(expr));
    Breach breach = {.header = *header, .text = {.arena = c->arena}};
    text_print(&breach.text, "`requires %s` does not hold", strchr(source, '{') ? "..." : source);
    if (condition->kind == VALUE_CONSTANT) {
        if (!condition->constant.integer) REPORT(c, SHAPE, "%s", text_string(&breach.text));
        return;
    }
    walk(&breach.header, expr, add_witness);
    require_true(c, condition->inst, ERROR_SHAPE, text_string(&breach.text), breach.values.count,
                 breach.values.items);
    logic_assume(c, condition, true);
}

// Requirements are checked before the tensors' extents, which they may simplify, as far as the
// first that needs a tensor. Returns how many were checked.
static int check_early_requirements(Header *header) {
    const ExprList *requirements = &header->decl->requirements;
    int count = 0;
    for (; count < requirements->count; count++) {
        walk(header, requirements->items[count], find_tensor);
        if (header->mentions_tensor) break;
        check_requirement(header, requirements->items[count]);
    }
    return count;
}

static void check_entry_is_scalar(Checker *c) {
    BLOCK_EACH (inst, c->builder.function->entry) {
        bool is_statement = inst_is_statement(inst);
        if (is_statement ? inst->op == OP_BIND || inst->op == OP_CHECK
                         : inst->op != OP_LOAD && inst->shape.rank == 0)
            continue;
        Diagnostic *error = REPORT_AT(
            c, TYPE, inst->span, "a kernel's signature can only compute with sizes and scalars");
        diagnostic_help(error, "check the contents of a tensor with `assert`, in the body");
        return;
    }
}

static void find_names(Header *header) {
    LIST_EACH (formal, header->decl->formals)
        *map_slot(header->c->arena, &header->formals, formal->name.text,
                  strlen(formal->name.text)) = formal;
    find_sizes(header);
}

void kernel_require(Checker *c, const Decl *decl) {
    Header header = {c, decl};
    Span call = c->builder.span;
    bool in_entry = c->in_entry;
    find_names(&header);
    c->in_entry = true;
    LIST_EACH (requirement, decl->requirements) check_requirement(&header, *requirement);
    c->in_entry = in_entry;
    c->builder.span = call;
}

static void check_header(Header *header) {
    Checker *c = header->c;
    const Decl *decl = header->decl;
    Function *function = c->builder.function;
    int count = decl->formals.count;
    find_names(header);
    for (int i = 0; i < count + header->sizes.count; i++)
        LIST_PUSH(c->arena, function->parameters, (Parameter){0});

    // Types come first, so that a parameter called `f32` or `T` does not hide the next one's.
    int errors = c->diagnostics->error_count;
    generic_declare(c, header->generic, header->instance);
    bool *has_dtype = NEW_ARRAY(c->arena, bool, count);
    for (int i = 0; i < count; i++)
        has_dtype[i] =
            begin_parameter(header, &decl->formals.items[i], &function->parameters.items[i]);
    for (int i = 0; i < header->sizes.count; i++)
        declare_size(c, header->sizes.items[i], count + i);
    for (int i = 0; i < count; i++) {
        const Formal *formal = &decl->formals.items[i];
        Parameter *parameter = &function->parameters.items[i];
        c->builder.span = formal->span;
        if (formal->fallback && has_dtype[i])
            parameter->fallback = check_default(header, formal, parameter->dtype);
        if (!formal->is_tensor)
            scope_declare(c, formal->name,
                          has_dtype[i] ? scalar_parameter(header, formal, i) : NULL);
    }
    LIST_EACH (requirement, decl->requirements) walk(header, *requirement, tie_sizes);
    int checked = check_early_requirements(header);
    for (int i = 0; i < count; i++) {
        const Formal *formal = &decl->formals.items[i];
        Parameter *parameter = &function->parameters.items[i];
        c->builder.span = formal->span;
        if (formal->is_tensor)
            scope_declare(c, formal->name,
                          has_dtype[i] ? tensor_parameter(header, formal, parameter) : NULL);
    }
    while (checked < decl->requirements.count)
        check_requirement(header, decl->requirements.items[checked++]);

    if (errors != c->diagnostics->error_count) return;
    check_entry_is_scalar(c);
    LIST_EACH (size, header->sizes) {
        if (!(*size)->stands_alone && !c->program->is_partial) report_undetermined(c, *size);
    }
}

static void check_once(Checker *c, const Decl *decl, const Backward *backward) {
    Function *function = c->builder.function;
    const ExprList *requirements = &decl->requirements;
    function->comment = decl->comment;
    if (requirements->count)
        function->requirements = span_text(
            c->arena, span_join(expr_outer(requirements->items[0]),
                                expr_outer(requirements->items[requirements->count - 1])));
    memory_begin(c);
    c->builder.block = function->entry;
    c->in_entry = true;
    check_header(&(Header){c, decl, function->generic, function->instance});
    c->in_entry = false;
    c->builder.block = function->body;
    if (backward)
        backward_body(c, backward);
    else
        statement_body(c, decl);
    c->builder.span = decl->name.span;
}

Function *kernel_check(Program *program, const Decl *decl, const Generic *generic, int instance,
                       const Backward *backward) {
    const char *name = generic ? generic->instances.items[instance] : decl->name.text;
    // Hand-placed allocations that overlap share a storage, which only a second pass can know.
    // So it is with the reshapes that need a copy. Those come first, as they may shorten lives.
    struct MemoryState *memory = NULL;
    Map copies = {0};
    int errors = program->diagnostics->error_count;
    for (bool may_mute = true;;) {
        Checker c = checker_new(program, name, decl->name.span);
        c.builder.function->generic = generic;
        c.builder.function->instance = instance;
        c.builder.function->device = program->options->device;
        c.memory = memory;
        c.snapshots.copies = copies;
        c.snapshots.may_mute = may_mute;
        c.snapshots.errors_before = errors;
        check_once(&c, decl, backward);
        bool copies_more = snapshot_find_copies(&c);
        copies = c.snapshots.copies;
        if (c.diagnostics != program->diagnostics) {
            // With no more copies to make, the next pass reports what this one did not.
            may_mute = copies_more;
            program->budget.exhausted = false;
            continue;
        }
        bool repeats = copies_more || memory_end(&c);
        if (!repeats && !c.met_poison && errors == program->diagnostics->error_count)
            rules_check(c.builder.function, c.diagnostics);
        if (!repeats && !c.met_poison && errors == program->diagnostics->error_count)
            grad_build(&c.gradients, c.builder.function, c.diagnostics, LIMIT_INSTRUCTIONS);
        if (c.met_poison || errors != program->diagnostics->error_count) return NULL;
        if (!repeats) return c.builder.function;
        memory = copies_more ? NULL : c.memory;
    }
}

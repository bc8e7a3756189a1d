// What a kernel's signature settles at compile time: the dtypes that its type variables may be, and
// its defaults. A generic kernel is checked once for each choice of dtypes.
#include "check/evaluate.h"

#include <math.h>
#include <string.h>

enum { LIMIT_INSTANCES = 1024 };

static bool read_choice(Checker *c, const Value *value, Choices *choices) {
    DType dtype;
    if (!expect_dtype(c, value, "a choice of a type variable", &dtype)) return false;
    LIST_EACH (earlier, choices->dtypes) {
        if (*earlier != dtype) continue;
        REPORT(c, VALUE, "`%s` lists `%s` twice", choices->name, dtype_name(dtype));
        return false;
    }
    LIST_PUSH(c->arena, choices->dtypes, dtype);
    return true;
}

static bool read_choices(Checker *c, const TypeVariable *variable, Choices *choices) {
    *choices = (Choices){variable->name.text, variable->name.span};
    const Value *value = expression_evaluate(c, variable->choices);
    if (!value) return false;
    c->builder.span = expr_outer(variable->choices);
    if (value->kind == VALUE_DTYPE) return read_choice(c, value, choices);
    if (!value_is_sequence(value) || !value->count) {
        Diagnostic *error = REPORT(
            c, TYPE, "`%s` needs a tuple of one or more dtypes to choose from", choices->name);
        diagnostic_help(error, "write `%s: (f32, f64)`; a size has only its name", choices->name);
        return false;
    }
    for (int i = 0; i < value->count; i++)
        if (!read_choice(c, value->items[i], choices)) return false;
    return true;
}

static void name_instances(Arena *arena, Generic *generic, int count) {
    for (int instance = 0; instance < count; instance++) {
        Text name = {.arena = arena};
        text_print(&name, "%s", generic->name);
        for (int i = 0; i < generic->variables.count; i++)
            text_print(&name, "_%s", dtype_name(generic_dtype(generic, instance, i)));
        LIST_PUSH(arena, generic->instances, text_string(&name));
    }
}

const Generic *generic_read(Program *program, const Decl *decl) {
    Checker c = checker_begin_constant(program, decl->name);
    Generic *generic = MAKE(c.arena, Generic, decl->name.text);
    int count = 1;
    LIST_EACH (variable, decl->type_variables) {
        Choices choices;
        count *= read_choices(&c, variable, &choices) ? choices.dtypes.count : 0;
        LIST_PUSH(c.arena, generic->variables, choices);
        if (count <= LIMIT_INSTANCES) continue;
        REPORT_AT(&c, LIMIT, decl->name.span, "`%s` has over %d ways to choose its dtypes",
                  generic->name, LIMIT_INSTANCES);
        count = 0;
    }
    checker_end_constant(&c);
    name_instances(c.arena, generic, count);
    return count ? generic : NULL;
}

void generic_declare(Checker *c, const Generic *generic, int instance) {
    for (int i = 0; generic && i < generic->variables.count; i++) {
        const Choices *variable = &generic->variables.items[i];
        scope_declare(c, (Name){variable->name, variable->span},
                      VALUE(c, DTYPE, .dtype = generic_dtype(generic, instance, i)));
    }
}

static const Constant *fit_default(Checker *c, const char *name, const Value *value, DType dtype) {
    bool is_folded = value->kind == VALUE_COMPUTED && value->inst->op == OP_CONSTANT;
    if (!is_folded && value->kind != VALUE_CONSTANT) {
        Diagnostic *error = expect_failed(c, value, "a default", "a constant number or bool");
        if (value_is_numeric(value) && !value_shape(value)->rank)
            diagnostic_help(error, "compute it from plain numbers; it takes `%s` at the end",
                            dtype_name(dtype));
        return NULL;
    }
    Constant given = is_folded ? value->inst->constant : value->constant;
    const char *text = constant_format(c->arena, given);
    if (given.kind > dtype_kind(dtype)) {
        REPORT(c, TYPE, "`%s` is `%s`, so its default cannot be %s", name, dtype_name(dtype), text);
        return NULL;
    }
    Constant element = constant_convert(given, dtype);
    bool fits = dtype_kind(dtype) == KIND_FLOAT
                    ? isfinite(element.real) || (given.kind == KIND_FLOAT && !isfinite(given.real))
                    : element.integer == given.integer;
    if (fits) return arena_copy(c->arena, &element, sizeof element);
    REPORT(c, OVERFLOW, "the default of `%s` is %s, which does not fit in `%s`", name, text,
           dtype_name(dtype));
    return NULL;
}

const Constant *generic_default(Program *program, const Generic *generic, int instance,
                                const Formal *formal, DType dtype) {
    Checker c = checker_begin_constant(program, formal->name);
    generic_declare(&c, generic, instance);
    const Value *value = expression_evaluate(&c, formal->fallback);
    c.builder.span = expr_span(formal->fallback);
    const Constant *element = value ? fit_default(&c, formal->name.text, value, dtype) : NULL;
    checker_end_constant(&c);
    return element;
}

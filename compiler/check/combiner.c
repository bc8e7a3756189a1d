// Checks the function that `scan` is given, by itself and on scalars, and makes straight-line code
// of it. Both sides of an `if` run, and each variable then holds a `where` of their values:
//
//     var m = a                     %2 = lt %0, %1
//     if a < b { m = b }     ->     %3 = where %2, %1, %0
//     return m                      return %3
#include "check/evaluate.h"

typedef struct Flattener {
    Checker *c;
    const Gradients *marks; // Those of the original.
    Builder builder;
    Inst **copies;  // By the original's id.
    Map held;       // What each variable holds.
    Map conditions; // For a copy, the `live` that it was made under.
    Inst *live;     // Whether the original would have come here; NULL if it always does.
    bool has_left;  // It never would.
} Flattener;

static bool refuse(const Flattener *f, const Inst *inst, const char *what) {
    Diagnostic *error =
        REPORT_AT(f->c, TYPE, inst->span, "the function of a `scan` cannot %s", what);
    diagnostic_help(error, "it combines two numbers, or two tuples of them, with operators, "
                           "elementwise functions and `if`");
    return false;
}

// A branch that is not taken must pass no gradient back, not even a NaN. So what it computes from
// is detached there.
static Inst *guarded(Flattener *f, Inst *value) {
    if (dtype_kind(value->dtype) != KIND_FLOAT || value->op == OP_CONSTANT || !f->live ||
        map_get(&f->conditions, value) == f->live)
        return value;
    Inst *detached = grad_detach(&f->c->gradients, &f->builder, value);
    return BUILD(&f->builder, OP_WHERE, f->live, value, detached);
}

static void copy_value(Flattener *f, const Inst *inst) {
    Inst copy = *inst, *operands[MAX_OPERANDS];
    for (int i = 0; i < inst->operand_count; i++)
        operands[i] = guarded(f, f->copies[inst->operands[i]->id]);
    copy.operands = operands;
    Inst *made = f->copies[inst->id] = build_inst(&f->builder, &copy);
    map_put(f->c->arena, &f->conditions, made, f->live);
    if (grad_marked(f->marks, inst))
        grad_mark(f->c->arena, &f->c->gradients, made, grad_marked(f->marks, inst));
}

static bool access_variable(Flattener *f, const Inst *inst) {
    const Storage *storage = inst_storage(inst);
    if (storage->frame->shape.rank) return refuse(f, inst, "use tensors");
    Inst *held = map_get(&f->held, storage);
    if (inst->op == OP_LOAD) {
        if (!held) held = build_constant(&f->builder, storage->frame->dtype, constant_bool(false));
        f->copies[inst->id] = build_bitcast(&f->builder, held, inst->dtype);
        return true;
    }
    Inst *value = f->copies[inst->operands[0]->id];
    if (value->dtype != storage->frame->dtype) return refuse(f, inst, "store through a `view`");
    map_put(f->c->arena, &f->held, storage,
            held && f->live ? BUILD(&f->builder, OP_WHERE, f->live, value, held) : value);
    return true;
}

static bool flatten_block(Flattener *f, const Block *block);

static bool flatten_branches(Flattener *f, const Inst *branch) {
    Builder *builder = &f->builder;
    Inst *before = f->live, *condition = f->copies[branch->operands[0]->id], *after = NULL;
    bool jumps = false;
    for (int side = 0; side < 2; side++) {
        Inst *taken = side ? BUILD(builder, OP_NOT, condition) : condition;
        taken = f->live = before ? BUILD(builder, OP_AND, before, taken) : taken;
        f->has_left = false;
        if (!flatten_block(f, side ? branch->otherwise : branch->body)) return false;
        jumps |= f->has_left || f->live != taken;
        if (!f->has_left) after = after ? BUILD(builder, OP_OR, after, f->live) : f->live;
    }
    f->live = jumps ? after : before;
    f->has_left = !after;
    return true;
}

// A `loop` that no path goes round again is only something to jump out of.
static bool flatten_loop(Flattener *f, const Inst *loop) {
    Inst *before = f->live;
    if (!flatten_block(f, loop->body)) return false;
    if (!f->has_left) return refuse(f, loop, "have a loop");
    f->live = before, f->has_left = false;
    return true;
}

static bool flatten_inst(Flattener *f, const Inst *inst) {
    switch (inst->op) {
    case OP_ALLOCATE:
    case OP_BIND: return true;
    case OP_LOAD:
    case OP_STORE: return access_variable(f, inst);
    case OP_IF: return flatten_branches(f, inst);
    case OP_LOOP: return flatten_loop(f, inst);
    case OP_BREAK: return f->has_left = true;
    case OP_FOR:
    case OP_CONTINUE: return refuse(f, inst, "have a loop");
    case OP_CHECK: return refuse(f, inst, "do what needs a check at run time");
    case OP_PRINT: return refuse(f, inst, "print");
    default: break;
    }
    bool is_plain = op_is_elementwise(inst->op) || inst->op == OP_CONSTANT ||
                    inst->op == OP_PARAMETER || inst->op == OP_RESHAPE;
    if (!is_plain || inst->shape.rank) return refuse(f, inst, "use tensors");
    copy_value(f, inst);
    return true;
}

static bool flatten_block(Flattener *f, const Block *block) {
    for (const Inst *inst = block->first; inst && !f->has_left; inst = inst->next) {
        f->builder.span = inst->span;
        if (!flatten_inst(f, inst)) return false;
    }
    return true;
}

static const Function *flatten(Checker *c, const Checker *inner) {
    const Function *original = inner->builder.function;
    Function *function = function_new(c->arena, original->name, original->span);
    function->parameters = original->parameters;
    Flattener f = {c,
                   &inner->gradients,
                   {c->arena, function, function->body},
                   .copies = NEW_ARRAY(c->arena, Inst *, original->inst_count)};
    if (!flatten_block(&f, original->body)) return NULL;
    LIST_EACH (result, original->results)
        LIST_PUSH(c->arena, function->results, f.copies[(*result)->id]);
    return function;
}

static const Value *add_argument(Checker *c, const Value *like, const DType *dtypes) {
    const Value *members[MAX_MEMBERS] = {0};
    int count = value_item_count(like);
    for (int i = 0; i < count; i++)
        members[i] = value_computed(c, build_new_parameter(&c->builder, dtypes[i]));
    return value_is_sequence(like) ? value_tuple(c, count, members) : members[0];
}

// Takes what the function returned as its results. If one needs a wider dtype than its member has,
// that member gets it, and `*widened` is set.
static bool add_results(Checker *c, const Value *result, const Value *like, DType *dtypes,
                        bool *widened) {
    bool is_tuple = value_is_sequence(like);
    if (is_tuple && (!value_is_sequence(result) || result->count != like->count)) {
        REPORT(c, TYPE, "the function of this `scan` must return a tuple of %d, but returns %s",
               like->count, value_describe(c, result));
        return false;
    }
    for (int i = 0; i < (is_tuple ? like->count : 1); i++) {
        const Value *member = is_tuple ? result->items[i] : result;
        if (!value_is_numeric(member) || value_shape(member)->rank) {
            REPORT(c, TYPE, "the function of this `scan` must return %s, but returns %s",
                   is_tuple ? "scalars" : "a scalar", value_describe(c, member));
            return false;
        }
        DType own = value_dtype(c, member), before = dtypes[i];
        if ((!value_is_untyped(member) || dtype_kind(own) > dtype_kind(before)) &&
            !promotion_join(c, before, own, &dtypes[i]))
            return false;
        *widened |= dtypes[i] != before;
        Inst *inst = value_convert(c, member, dtypes[i]);
        if (!inst) return false;
        LIST_PUSH(c->arena, c->builder.function->results, inst);
    }
    return true;
}

const Function *combiner_check(Checker *c, const Value *function, const Value *like,
                               DType *dtypes) {
    const char *name = function->builtin ? function->builtin->name : function->helper->name.text;
    for (int errors = c->diagnostics->error_count;;) {
        Checker inner = checker_new(c->program, name, c->builder.span);
        inner.diagnostics = c->diagnostics;
        inner.caller = c->caller, inner.activation = c->activation;
        inner.library_call = c->library_call, inner.errors_before_call = c->errors_before_call;
        inner.call_depth = c->call_depth, inner.scalar_only = true;
        memory_begin(&inner);
        const Value *arguments[2];
        for (int i = 0; i < 2; i++) arguments[i] = add_argument(&inner, like, dtypes);
        const Value *result = call_function(&inner, function, true, 2, arguments, NULL);
        c->met_poison |= inner.met_poison;
        bool widened = false;
        if (!result || inner.met_poison || errors != c->diagnostics->error_count ||
            !checker_spend(c, (int)inner.operations, (int)inner.steps) ||
            !add_results(&inner, result, like, dtypes, &widened))
            return NULL;
        if (!widened) return flatten(c, &inner);
    }
}

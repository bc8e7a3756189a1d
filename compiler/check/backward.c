// Derives the kernel that `--backward` asks for. Its signature is the forward kernel's with nothing
// written, and then the gradients. Its body is the forward one, run on storage of its own, and a
// `grad`. Only declarations are copied, so every message points at the user's own lines.
#include "check/evaluate.h"

#include <string.h>

// For one parameter of the forward kernel, the backward kernel's that go with it. No text if none.
typedef struct Partners {
    Name seed, gradient;
} Partners;

struct Backward {
    Decl decl;
    const Decl *forward;
    const Backward *inner; // What `forward` is the `decl` of, in a higher derivative.
    Partners *partners;
};

// ---- The body

static const Value *find(Checker *c, Name name) { return scope_find(c, name, NAME_PLAIN); }

// What the forward body sees of a parameter. `source` is the argument, or a leaf that holds it.
static const Value *stand_in(Checker *c, const Formal *formal, const Value *source) {
    if (!formal->is_tensor) return value_read(c, source);
    if (formal->passing == PASSING_IN) return VALUE(c, VIEW, .view = source->view);
    Request request = {.dtype = value_dtype(c, source), .shape = *value_shape(source)};
    const Value *own =
        formal->passing == PASSING_OUT ? allocate_request(c, &request) : allocate_copy(c, source);
    if (!own) return NULL;
    memory_name(c, own, formal->name.text);
    return value_subview(c, own, own->view);
}

// Several outputs go back in one sweep, as the sum of their products with their seeds.
static void aim(Checker *c, GradRequest *request, const ValueList *outputs,
                const ValueList *seeds) {
    Builder *builder = &c->builder;
    for (int i = 0; i < outputs->count; i++) {
        Inst *y = value_inst(c, outputs->items[i]);
        Inst *seed = value_convert(c, seeds->items[i], promotion_widen_float(y->dtype));
        if (outputs->count > 1) {
            y = BUILD(builder, OP_MUL, build_convert(builder, y, seed->dtype), seed);
            if (y->shape.rank) y = build_reduce(builder, OP_ADD, y, shape_axes(&y->shape));
            y = build_convert(builder, y, DTYPE_F64);
            if (request->y) y = BUILD(builder, OP_ADD, request->y, y);
            seed = build_constant(builder, DTYPE_F64, constant_float(1));
        }
        request->y = y;
        request->seed = seed;
    }
}

static void differentiate(Checker *c, const Backward *backward) {
    const Decl *forward = backward->forward;
    LIST(const Storage *) leaves = {0};
    ValueList gradients = {0}, outputs = {0}, seeds = {0};
    for (int i = 0; i < forward->formals.count; i++) {
        const Formal *formal = &forward->formals.items[i];
        const Partners *partners = &backward->partners[i];
        c->builder.span = formal->span;
        const Value *value = find(c, formal->name);
        if (value && partners->gradient.text) {
            value = allocate_copy(c, value);
            if (!value) return;
            grad_mark(c->arena, &c->gradients, value->view->frame->storage, MARK_LEAF);
            LIST_PUSH(c->arena, leaves, value->view->frame->storage);
            LIST_PUSH(c->arena, gradients, find(c, partners->gradient));
        }
        if (value && (formal->is_tensor || partners->gradient.text))
            value = stand_in(c, formal, value);
        if (partners->seed.text) {
            LIST_PUSH(c->arena, seeds, find(c, partners->seed));
            LIST_PUSH(c->arena, outputs, value);
        }
        scope_declare(c, formal->name, value);
    }
    if (backward->inner)
        backward_body(c, backward->inner);
    else
        statement_body(c, forward);
    if (c->met_poison || c->diagnostics->error_count) return;

    c->builder.span = forward->name.span;
    GradRequest request = {.count = leaves.count, .leaves = leaves.items, .is_total = true};
    aim(c, &request, &outputs, &seeds);
    Inst **results = grad_request(&c->gradients, &c->builder, request);
    for (int i = 0; i < request.count; i++) value_store(c, gradients.items[i]->view, results[i]);
}

// The forward kernel has printed once already.
static void drop_print(Inst *inst, void *context) {
    (void)context;
    if (inst->op == OP_PRINT) inst_remove(inst);
}

void backward_body(Checker *c, const Backward *backward) {
    scope_enter(c, false);
    memory_enter(c);
    differentiate(c, backward);
    memory_leave(c, backward->decl.end, NULL);
    scope_leave(c);
    block_walk(c->builder.function->body, drop_print, NULL);
}

// ---- The signature

// The next item of a list, which is taken off it.
static Name take(Arena *arena, Span *list, char separator) {
    const char *text = span_text(arena, *list);
    uint32_t length = (uint32_t)strcspn(text, (char[]){separator, 0});
    Name item = {arena_string(arena, text, length),
                 {list->source, list->start, list->start + length}};
    list->start += length + (text[length] != 0);
    return item;
}

// Marks the inputs or the outputs that a list names; if it is empty, all that are float tensors.
static bool *choose(Program *program, const Decl *decl, const Function *kernel, Span list,
                    Passing other) {
    const char *what = other == PASSING_OUT ? "input" : "output";
    const Formal *formals = decl->formals.items;
    const Parameter *parameters = kernel->parameters.items;
    int count = decl->formals.count, found = 0;
    bool *chosen = NEW_ARRAY(program->arena, bool, count);
    for (int i = 0; i < count && list.start == list.end; i++) {
        chosen[i] = formals[i].passing != other && formals[i].is_tensor &&
                    dtype_kind(parameters[i].dtype) == KIND_FLOAT;
        found += chosen[i];
    }
    if (list.start == list.end && !found)
        diagnostic_error(program->diagnostics, ERROR_GRAD, decl->name.span,
                         "`%s` has no %s that is a tensor of real floats", kernel->name, what);
    while (list.start < list.end) {
        Name name = take(program->arena, &list, ',');
        int i = 0;
        while (i < count && strcmp(formals[i].name.text, name.text) != 0) i++;
        if (i == count || formals[i].passing == other)
            diagnostic_error(program->diagnostics, ERROR_NAME, name.span, "`%s` has no %s `%s`",
                             kernel->name, what, name.text);
        else if (dtype_kind(parameters[i].dtype) != KIND_FLOAT)
            diagnostic_error(program->diagnostics, ERROR_GRAD, formals[i].span,
                             "`%s` is `%s`, but only real floats can have gradients", name.text,
                             dtype_name(parameters[i].dtype));
        else
            chosen[i] = true;
    }
    return chosen;
}

// Whether the forward kernel may mean something by this name.
static bool is_taken(const Program *program, const Function *forward, Name name) {
    LIST_EACH (parameter, forward->parameters)
        if (!strcmp(parameter->name, name.text)) return true;
    return program_global(program, name.text) || callee_find(program, name) ||
           generic_variable(forward->generic, name.text) >= 0;
}

// Appends a dense tensor with the dtype and shape of `like`.
static Name add_formal(Program *program, Decl *decl, const Function *forward, Formal like,
                       const char *suffix, Passing passing) {
    like.name.text = arena_format(program->arena, "%s_%s", like.name.text, suffix);
    while (is_taken(program, forward, like.name))
        like.name.text = arena_format(program->arena, "%s_", like.name.text);
    like.passing = passing;
    like.is_tensor = true;
    like.is_strided = false;
    like.fallback = NULL;
    LIST_PUSH(program->arena, decl->formals, like);
    return like.name;
}

static void declare(Program *program, Backward *backward, const Function *forward,
                    const bool *wanted, const bool *seeded) {
    const FormalList *formals = &backward->forward->formals;
    Decl *decl = &backward->decl;
    *decl = *backward->forward;
    decl->formals = (FormalList){0};
    decl->comment = arena_format(program->arena, "The backward pass of `%s`.", forward->name);
    backward->partners = NEW_ARRAY(program->arena, Partners, formals->count);
    for (int i = 0; i < formals->count; i++) {
        Formal formal = formals->items[i];
        // An output stays, for the sizes that it gives. Without a seed, one element can fill it.
        if (formal.passing == PASSING_OUT) formal.is_strided = !seeded[i];
        if (formal.passing == PASSING_OUT && seeded[i]) backward->partners[i].seed = formal.name;
        formal.passing = PASSING_IN;
        LIST_PUSH(program->arena, decl->formals, formal);
    }
    for (int i = 0; i < formals->count; i++)
        if (seeded[i] && formals->items[i].passing == PASSING_INOUT)
            backward->partners[i].seed =
                add_formal(program, decl, forward, formals->items[i], "seed", PASSING_IN);
    for (int i = 0; i < formals->count; i++)
        if (wanted[i])
            backward->partners[i].gradient =
                add_formal(program, decl, forward, formals->items[i], "grad", PASSING_OUT);
}

// The checker quotes each declaration from the source, where it is the forward kernel's.
static void respell(Arena *arena, const Decl *decl, Function *kernel) {
    for (int i = 0; i < decl->formals.count; i++) {
        const Formal *formal = &decl->formals.items[i];
        Parameter *parameter = &kernel->parameters.items[i];
        if (!formal->is_tensor) continue;
        parameter->declaration = arena_format(
            arena, "%s%s%s: %s%s", formal->passing == PASSING_OUT ? "out " : "",
            formal->is_strided ? "strided " : "", parameter->name, dtype_name(parameter->dtype),
            formal->extents.count ? strchr(parameter->declaration, '[') : "[]");
    }
}

// Checks the root file's kernel, or instance of one, that has this name.
static Function *find_forward(Program *program, Name name, const Decl **found) {
    LIST_EACH (item, program->root->ast->decls) {
        const Decl *decl = *found = *item;
        if (decl->kind != DECL_KERNEL || decl->is_broken) continue;
        const Generic *generic = callee_generic(program, decl);
        for (int i = 0; generic && i < generic->instances.count; i++)
            if (!strcmp(generic->instances.items[i], name.text))
                return callee_check(program, decl, i);
        if (strcmp(decl->name.text, name.text) != 0) continue;
        if (!decl->type_variables.count) return callee_check(program, decl, 0);
        if (generic)
            diagnostic_error(program->diagnostics, ERROR_NAME, name.span,
                             "`%s` is generic; name an instance, such as `%s`", name.text,
                             generic->instances.items[0]);
    }
    if (!program->diagnostics->error_count)
        diagnostic_error(program->diagnostics, ERROR_NAME, name.span, "there is no kernel `%s`",
                         name.text);
    return NULL;
}

Function *backward_check(Program *program, const char *request) {
    Arena *arena = program->arena;
    const Source *source = source_from_bytes(arena, "--backward", request, strlen(request));
    Span rest = {source, 0, source->length};
    const Decl *decl = NULL;
    Function *kernel = find_forward(program, take(arena, &rest, ':'), &decl);
    for (Backward *backward = NULL; kernel && (!backward || rest.start < rest.end);) {
        bool *wanted = choose(program, decl, kernel, take(arena, &rest, ':').span, PASSING_OUT);
        bool *seeded = choose(program, decl, kernel, take(arena, &rest, ':').span, PASSING_IN);
        if (program->diagnostics->error_count) return NULL;
        backward = MAKE(arena, Backward, .forward = decl, .inner = backward);
        declare(program, backward, kernel, wanted, seeded);
        decl = &backward->decl;
        const char *name = arena_format(arena, "%s_backward", kernel->name);
        kernel = kernel_check(program, decl, kernel->generic, kernel->instance, backward);
        if (kernel) kernel->name = name;
    }
    if (!kernel) return NULL;
    respell(arena, decl, kernel);
    kernel->generic = NULL;
    kernel->instance = 0;
    return kernel;
}

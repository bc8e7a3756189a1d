// Names. One hash map holds the newest local binding of each, which points to the one it shadows.
// Behind the locals stand the `const`s and `fn`s of the files, and behind those the built-ins.
// The library's code sees only its own locals and the built-ins, so nothing of a user's can change
// it.
#include "check/evaluate.h"

#include <string.h>

typedef struct Binding {
    Name name;
    const Value *value;
    struct Binding *shadowed;
    int level;
    bool is_unknown; // It stands for a name that was reported, so that it is reported once.
} Binding;

typedef struct Scope {
    int first_binding;
    int first_visible_level;
} Scope;

struct Scopes {
    Map newest;
    LIST(Binding *) bindings;
    LIST(Scope) open;
};

static void **slot_of(Checker *c, const char *name) {
    return map_slot(c->arena, &c->scopes->newest, name, strlen(name));
}

static int first_visible_level(const struct Scopes *scopes) {
    return scopes->open.items[scopes->open.count - 1].first_visible_level;
}

void scope_enter(Checker *c, bool is_helper) {
    if (!c->scopes) c->scopes = NEW(c->arena, struct Scopes);
    struct Scopes *scopes = c->scopes;
    int level = scopes->open.count + 1;
    int visible = is_helper || level == 1 ? level : first_visible_level(scopes);
    LIST_PUSH(c->arena, scopes->open, (Scope){scopes->bindings.count, visible});
}

void scope_leave(Checker *c) {
    struct Scopes *scopes = c->scopes;
    int first = scopes->open.items[--scopes->open.count].first_binding;
    while (scopes->bindings.count > first) {
        const Binding *binding = scopes->bindings.items[--scopes->bindings.count];
        *slot_of(c, binding->name.text) = binding->shadowed;
    }
}

static Binding *bind(Checker *c, Name name, const Value *value) {
    checker_spend_text(c, name.text);
    void **slot = slot_of(c, name.text);
    Binding *binding = MAKE(c->arena, Binding, name, value, *slot, c->scopes->open.count);
    *slot = binding;
    LIST_PUSH(c->arena, c->scopes->bindings, binding);
    return binding;
}

void scope_declare(Checker *c, Name name, const Value *value) {
    Binding *binding = bind(c, name, value_named(c, value));
    checker_observe(c, name.span, binding->value);
    const Binding *earlier = binding->shadowed;
    if (!earlier || earlier->level != binding->level || earlier->is_unknown) return;
    if (!strcmp(name.text, "_")) return;
    Diagnostic *error = REPORT_AT(c, NAME, checker_span(c, name.span),
                                  "`%s` is declared twice in one block", name.text);
    diagnostic_note(error, earlier->name.span, "`%s` was first declared here", name.text);
    diagnostic_help(error, "choose another name, or declare it with `var` and store into it");
}

// What people who know NumPy, Triton or C write first.
static const struct {
    const char *names, *advice;
} habits[] = {
    {" true ", "write `True`"},
    {" false ", "write `False`"},
    {" none null NULL nullptr ", "write `None`"},
    {" tl triton ", "index a tensor to load or store, share out work with `parallel for`, and call "
                    "`exp(x)` or `sum(x)` with no prefix"},
    {" shape size ndim dtype ", "it is an attribute, as in `x.shape[0]` and `x.size`"},
    {" np numpy jnp torch math nl nisa F ",
     "built-in names need no prefix: write `exp(x)`, `zeros(n)`, `f32`"},
    {" float ", "the float dtypes are `f16`, `bf16`, `f32` and `f64`"},
    {" double ", "write `f64`"},
    {" half ", "write `f16`"},
    {" int long size_t ", "the integer dtypes are `i8` to `i64` and `u8` to `u64`"},
    {" mm bmm ", "write `a @ b`"},
    {" powf ", "write `a ** b`"},
    {" numel dim ", "these are attributes: write `x.shape[0]`, `x.size`, `x.ndim`"},
    {" relu ", "write `maximum(x, 0)`"},
    {" clamp ", "write `clip(x, low, high)`"},
    {" empty ", "write `ndarray(shape, dtype, hbm)` or `empty_like(x)`"},
    {" to cast ", "write `x.astype(dtype)`"},
    {" unsqueeze newaxis ", "add an axis with `None`, as in `x[:, None]`"},
    {" permute ", "write `transpose(x, axes)`"},
    {" cat ", "write `concatenate((a, b), axis)`"},
    {" load store ", "index a tensor to read it, and write `y[i] = value` to store"},
    {" program_id threadIdx blockIdx ", "a kernel runs once: share out work with `parallel for`"},
    {" printf ", "write `print(\"label\", x)`"},
    {" range ", "`range` belongs to `for`; `arange` makes a tensor"},
    {" enumerate zip ", "it belongs to `for`, as in `for (i, row) in enumerate(x)`"},
    {" reversed ", "write `x[::-1]`, or `range(n - 1, -1, -1)`"},
    {" INFINITY Infinity ", "write `inf`"},
};

static const char *find_habit(Checker *c, const char *name) {
    const char *word = arena_format(c->arena, " %s ", name);
    for (int i = 0; i < COUNT_OF(habits); i++)
        if (strstr(habits[i].names, word)) return habits[i].advice;
    return NULL;
}

// The cost of each suggestion is bounded, and so is their number.
enum { CANDIDATE_LIMIT = 1000, SUGGESTION_LIMIT = 200 };

static const char *find_similar(Checker *c, const char *name) {
    const Program *program = c->program;
    const struct Scopes *scopes = c->scopes;
    LIST(const char *) names = {0};
    for (int i = scopes->bindings.count - 1; i >= 0 && names.count < CANDIDATE_LIMIT; i--) {
        const Binding *binding = scopes->bindings.items[i];
        if (binding->level >= first_visible_level(scopes) && !binding->is_unknown)
            LIST_PUSH(c->arena, names, binding->name.text);
    }
    for (int i = 0; i < program->global_list.count && i < CANDIDATE_LIMIT; i++)
        LIST_PUSH(c->arena, names, program->global_list.items[i]->name.text);
    for (int i = 0; i < library_count; i++)
        if (library_definitions[i].summary || library_definitions[i].original)
            LIST_PUSH(c->arena, names, library_definitions[i].name);
    LIST_EACH (predeclared, program->predeclared) LIST_PUSH(c->arena, names, *predeclared);
    return diagnostic_suggest(name, names.items, names.count);
}

static void report_unknown(Checker *c, Name name, bool is_place) {
    bool is_hidden = *slot_of(c, name.text) != NULL;
    bind(c, name, NULL)->is_unknown = true;
    if (c->program->is_partial) return;

    Diagnostic *error =
        REPORT_AT(c, NAME, checker_span(c, name.span), "unknown name `%s`", name.text);
    if (c->diagnostics->error_count > SUGGESTION_LIMIT) return;
    const char *similar = find_similar(c, name.text), *habit = find_habit(c, name.text);
    if (is_hidden)
        diagnostic_help(error, "a helper cannot see its caller's names: pass it as an argument");
    else if (habit && !is_place)
        diagnostic_help(error, "%s", habit);
    else if (similar && strcmp(similar, name.text) != 0)
        diagnostic_help(error, "did you mean `%s`?", similar);
    if (is_place)
        diagnostic_help(error,
                        "`=` stores into what exists; declare a name with `let %s = ...` or "
                        "`var %s = ...`",
                        name.text, name.text);
}

// A file's own `sum` does not replace the built-in one in the files that it imports. Those files
// may also call a `fn` that their importer declares, and a new built-in must not take over such a
// call. So only these functions are protected, and the list never grows.
static const char protected_functions[] =
    " abs all alloc_blocks alloc_tiles any arange argmax argmin array astype blocks broadcast_to"
    " buffer cdiv ceil clip complex conj copy cos cumsum detach dma_transpose empty_like erf exp"
    " exp2 expm1 floor fma full full_like get grad imag isinf isnan item len log log1p log2 max"
    " maximum mean min minimum ndarray ones ones_like print prod real requires_grad reshape round"
    " rsqrt sigmoid sign sin sqrt sum tanh tiles transpose trunc view where zeros zeros_like ";

static bool is_protected(Checker *c, const Global *builtin, const Global *global, Name use) {
    const File *declarer = map_get(&c->program->files, global->name.span.source);
    const File *user = map_get(&c->program->files, use.span.source);
    if (!declarer || !user || declarer->order <= user->order) return false;
    if (!builtin->definition && builtin->value->kind == VALUE_DTYPE &&
        dtype_is_float8(builtin->value->dtype))
        return false;                             // Version 0.1 lacked them,
    if (region_is_recent(use.text)) return false; // and these.
    if (!builtin->definition && builtin->value->kind != VALUE_FUNCTION)
        return strcmp(use.text, "default_float") != 0;
    return strstr(protected_functions, arena_format(c->arena, " %s ", use.text)) != NULL;
}

static bool is_function(const Value *value) { return value && value->kind == VALUE_FUNCTION; }

static const Binding *find_local(Checker *c, Name name) {
    const Binding *local = map_find(&c->scopes->newest, name.text, strlen(name.text));
    return local && local->level >= first_visible_level(c->scopes) ? local : NULL;
}

bool scope_has_function(Checker *c, Name name) {
    const Binding *local = find_local(c, name);
    return local && is_function(local->value);
}

bool scope_has(Checker *c, Name name) {
    return find_local(c, name) || program_global(c->program, name.text);
}

static const Value *find(Checker *c, Name name, NameUse use) {
    Program *program = c->program;
    const Binding *local = find_local(c, name);
    if (local && (use != NAME_METHOD || is_function(local->value))) return local->value;

    bool in_library = name.span.source->built_in;
    Global *global = in_library ? NULL : program_global(program, name.text);
    Global *builtin = program_builtin(program, name.text, in_library);
    // `norm = ...` lacks its declaration, and does not mean the function.
    if (use == NAME_PLACE && builtin && (builtin->definition || is_function(builtin->value)))
        builtin = NULL;
    if (!global || (builtin && (is_protected(c, builtin, global, name) ||
                                use == (program_is_helper(global) ? NAME_TYPE : NAME_METHOD))))
        global = builtin;
    if (!global && !in_library && use != NAME_TYPE && use != NAME_PLACE)
        global = callee_find(program, name);
    if (global) return program_value(program, global);
    if (local) return local->value;
    report_unknown(c, name, use == NAME_PLACE);
    return NULL;
}

// A kernel may have a built-in's name and use that built-in, as `kernel exp(...) { y = exp(x) }`
// does. A kernel gives no value, so only a statement can mean it; but these built-ins are
// statements too.
static const char effects[] = " dma_transpose print ";

Global *scope_find_kernel(Checker *c, const Expr *call, bool is_statement) {
    Name name = expr_name(call);
    Global *kernel = name.span.source->built_in ? NULL : callee_find(c->program, name);
    if (!kernel || program_global(c->program, name.text)) return NULL;
    const Binding *local = find_local(c, name);
    if (local && (!call->is_method || is_function(local->value))) return NULL;
    if (!program_builtin(c->program, name.text, false)) return kernel;
    bool has_effect = strstr(effects, arena_format(c->arena, " %s ", name.text));
    return is_statement && !kernel->active && !has_effect ? kernel : NULL;
}

const Value *scope_find(Checker *c, Name name, NameUse use) {
    checker_spend_text(c, name.text);
    const Value *value = find(c, name, use);
    checker_observe(c, name.span, value);
    c->met_poison |= !value;
    return value ? value_new(c, value) : NULL;
}

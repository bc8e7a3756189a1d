// Calls: matching arguments to parameters, then running a built-in or inlining a helper.
#include "check/evaluate.h"

#include <string.h>

typedef struct Slot {
    const char *name;
    bool is_optional;
    const Value *value;
} Slot;

// The parameters of a built-in or a helper, and the arguments matched to them.
typedef struct Signature {
    const char *name;
    const char *parameters; // A built-in's, as written.
    Span span;              // A user's helper's name.
    Slot *slots;
    int count;
    int positional; // How many can be given by position.
    bool has_rest;  // The slot after those takes the remaining positional arguments.
} Signature;

static Signature builtin_signature(Checker *c, const char *name, const char *parameters) {
    Slot *slots = NEW_ARRAY(c->arena, Slot, 1 + strlen(parameters) / strlen("x, "));
    Signature signature = {name, parameters, .slots = slots, .positional = -1};
    for (const char *at = parameters; *at; at += strspn(at, ", ")) {
        bool is_starred = *at == '*';
        at += is_starred;
        size_t length = strcspn(at, "=,");
        if (is_starred && signature.positional < 0) {
            signature.positional = signature.count;
            signature.has_rest = length > 0;
        }
        if (length)
            slots[signature.count++] = (Slot){.name = arena_string(c->arena, at, length),
                                              .is_optional = at[length] == '='};
        at += strcspn(at, ",");
    }
    if (signature.positional < 0) signature.positional = signature.count;
    return signature;
}

static Signature helper_signature(Checker *c, const Decl *decl) {
    int count = decl->formals.count;
    Slot *slots = NEW_ARRAY(c->arena, Slot, count);
    for (int i = 0; i < count; i++) {
        const Formal *formal = &decl->formals.items[i];
        slots[i] = (Slot){.name = formal->name.text, .is_optional = formal->fallback != NULL};
    }
    return (Signature){decl->name.text, NULL, decl->name.span, slots, count, count};
}

// Ends a diagnostic about a call by showing what the function takes. Always false.
static bool show_signature(Diagnostic *error, const Signature *signature) {
    if (signature->parameters)
        diagnostic_help(error, "it is `%s(%s)`", signature->name, signature->parameters);
    else
        diagnostic_note(error, signature->span, "`%s` is declared here", signature->name);
    return false;
}

static bool report_keyword(Checker *c, const Signature *signature, Name keyword) {
    Diagnostic *error = REPORT_AT(c, TYPE, checker_span(c, keyword.span),
                                  "`%s` has no parameter `%s`", signature->name, keyword.text);
    const char **names = NEW_ARRAY(c->arena, const char *, signature->count);
    for (int i = 0; i < signature->count; i++) names[i] = signature->slots[i].name;
    const char *similar = diagnostic_suggest(keyword.text, names, signature->count);
    for (int i = 0; i < signature->count; i++)
        if (!strcmp(keyword.text, "dim") && !strcmp(names[i], "axis")) similar = names[i];
    if (similar) diagnostic_help(error, "did you mean `%s`?", similar);
    return show_signature(error, signature);
}

static bool match_keyword(Checker *c, Signature *signature, Name keyword, const Value *value) {
    int index = 0;
    while (index < signature->count && strcmp(signature->slots[index].name, keyword.text) != 0)
        index++;
    if (!checker_spend(c, 0, index / 16)) return false;
    if (index == signature->count) return report_keyword(c, signature, keyword);
    Slot *slot = &signature->slots[index];
    bool is_rest = signature->has_rest && index == signature->positional;
    if (slot->value && !(is_rest && slot->value->count == 0))
        return show_signature(REPORT_AT(c, TYPE, checker_span(c, keyword.span),
                                        "`%s` is given twice, by position and by name", slot->name),
                              signature);
    slot->value = is_rest ? value_tuple(c, 1, &value) : value;
    return slot->value != NULL;
}

static bool match(Checker *c, Signature *signature, int count, const Value *const *values,
                  const Name *keywords) {
    int given = 0, limit = signature->positional;
    while (given < count && !(keywords && keywords[given].text)) given++;
    if (given > limit && !signature->has_rest)
        return show_signature(REPORT(c, TYPE, "`%s` takes at most %d positional argument%s, not %d",
                                     signature->name, limit, limit == 1 ? "" : "s", given),
                              signature);
    int direct = given < limit ? given : limit;
    for (int i = 0; i < direct; i++) signature->slots[i].value = values[i];
    if (signature->has_rest) {
        signature->slots[limit].value = value_tuple(c, given - direct, values + direct);
        if (!signature->slots[limit].value) return false;
    }
    for (int i = given; i < count; i++)
        if (!match_keyword(c, signature, keywords[i], values[i])) return false;
    for (int i = 0; i < signature->count; i++) {
        const Slot *slot = &signature->slots[i];
        if (!slot->value && !slot->is_optional)
            return show_signature(
                REPORT(c, TYPE, "`%s` needs an argument for `%s`", signature->name, slot->name),
                signature);
    }
    return true;
}

static const Value *call_builtin(Checker *c, const Builtin *builtin, int count,
                                 const Value *const *values, const Name *keywords) {
    Signature signature = builtin_signature(c, builtin->name, builtin->parameters);
    const Slot *slots = signature.slots;
    if (!match(c, &signature, count, values, keywords)) return NULL;
    Call call = {.builtin = builtin};
    for (int i = 0; i < signature.count; i++) {
        const Value *value = slots[i].value;
        call.arguments[i] =
            value && slots[i].is_optional && value->kind == VALUE_NONE ? NULL : value;
    }
    return builtin->check(c, &call);
}

void call_report_recursion(Program *program, const Global *helper, Span span) {
    Diagnostic *error = diagnostic_error(program->diagnostics, ERROR_LIMIT, span,
                                         "`%s` calls itself", helper->name.text);
    diagnostic_help(error, "helpers are inlined, so they cannot recurse: use a loop");
}

static bool may_inline(Checker *c, const Global *helper) {
    bool is_too_deep = c->call_depth >= LIMIT_CALL_DEPTH && !helper->library;
    if (helper->active) {
        call_report_recursion(c->program, helper, c->builder.span);
    } else if (is_too_deep) {
        REPORT(c, LIMIT, "helpers are nested more than %d calls deep", LIMIT_CALL_DEPTH);
    }
    return !helper->active && !is_too_deep;
}

// Checks a helper's body, given the arguments. `label` has messages call them by their parameters.
static const Value *inline_body(Checker *c, const Decl *decl, Signature *signature, bool label) {
    scope_enter(c, true);
    for (int i = 0; i < signature->count; i++) {
        Slot *slot = &signature->slots[i];
        if (!slot->value) slot->value = expression_evaluate(c, decl->formals.items[i].fallback);
        if (!label || !slot->value) continue;
        Value *labelled = value_new(c, slot->value);
        labelled->parameter = slot->name;
        slot->value = labelled;
    }
    for (int i = 0; i < signature->count; i++)
        scope_declare(c, decl->formals.items[i].name, signature->slots[i].value);
    const Value *result = statement_block(c, &decl->body, decl->end);
    scope_leave(c);
    return checker_spend(c, 0, 0) ? value_named(c, result) : NULL;
}

const Value *call_helper(Checker *c, Global *helper, int count, const Value *const *values,
                         const Name *keywords) {
    const Decl *decl = program_declaration(c->program, helper);
    const Definition *library = helper->library;
    Signature signature = library ? builtin_signature(c, library->name, library->parameters)
                                  : helper_signature(c, decl);
    if (!match(c, &signature, count, values, keywords) || !may_inline(c, helper)) return NULL;

    const Span *caller = c->caller;
    const char *callee = c->callee;
    const Inst *loop = c->loop;
    int errors = c->errors_before_call;
    if (!library || !callee) {
        c->caller = arena_copy(c->arena, &c->builder.span, sizeof(Span));
        c->callee = library ? library->name : NULL;
        c->errors_before_call = c->diagnostics->error_count;
    }
    c->loop = NULL;
    c->call_depth++;
    helper->seen = helper->active = true;
    const Value *result = inline_body(c, decl, &signature, library && !callee);
    helper->active = false;
    c->call_depth--;
    c->errors_before_call = errors;
    c->loop = loop;
    c->callee = callee;
    c->caller = caller;
    return result ? value_new(c, result) : NULL;
}

// A math function is one instruction until expansion, so its body is not even parsed.
static const Value *call_math(Checker *c, const Definition *callee, int count,
                              const Value *const *values, const Name *keywords) {
    Signature signature = builtin_signature(c, callee->name, callee->parameters);
    if (!match(c, &signature, count, values, keywords)) return NULL;
    const Value *operands[3] = {0};
    for (int i = 0; i < signature.count; i++) operands[i] = signature.slots[i].value;
    return elementwise_apply(c, OP_CALL, callee, operands);
}

// `f32(x)` converts, as NumPy's scalar types do: a constant must fit.
static const Value *call_dtype(Checker *c, DType dtype, int count, const Value *const *values,
                               const Name *keywords) {
    Signature signature = builtin_signature(c, dtype_name(dtype), "x");
    if (!match(c, &signature, count, values, keywords) || !expect_numeric(c, values[0], "`x`"))
        return NULL;
    if (values[0]->kind == VALUE_CONSTANT)
        return value_computed(c, value_convert(c, values[0], dtype));
    return elementwise_astype(c, values[0], dtype);
}

static void report_not_callable(Checker *c, const Expr *call, const Value *callee) {
    const char *name = call->name.text;
    Diagnostic *error = REPORT_AT(c, TYPE, checker_span(c, call->name.span),
                                  "`%s` is %s, not a function", name, value_describe(c, callee));
    Global *hidden = program_builtin(c->program, name, false);
    if (hidden && program_value(c->program, hidden)->kind == VALUE_FUNCTION)
        diagnostic_help(error, "it hides the built-in one, which `x.%s()` still finds", name);
    else if (value_is_numeric(callee) && value_shape(callee)->rank)
        diagnostic_help(error, "index it with square brackets");
}

const Value *call_evaluate(Checker *c, const Expr *call) {
    int count = call->arguments.count;
    const Value **values = NEW_ARRAY(c->arena, const Value *, count);
    Name *keywords = NEW_ARRAY(c->arena, Name, count);
    bool is_poisoned = false;
    for (int i = 0; i < count; i++) {
        keywords[i] = call->arguments.items[i].keyword;
        values[i] = expression_evaluate(c, call->arguments.items[i].value);
        is_poisoned |= !values[i];
    }
    if (call->is_method && !values[0]) return NULL; // `np.relu(x)` is one mistake.
    const Value *callee = scope_find(c, call->name, call->is_method ? NAME_METHOD : NAME_PLAIN);
    if (!callee || is_poisoned) return NULL;
    if (callee->kind == VALUE_DTYPE) return call_dtype(c, callee->dtype, count, values, keywords);
    if (callee->kind != VALUE_FUNCTION) {
        report_not_callable(c, call, callee);
        return NULL;
    }
    if (callee->builtin) return call_builtin(c, callee->builtin, count, values, keywords);
    const Definition *library = callee->helper->library;
    if (library && library->gradient) return call_math(c, library, count, values, keywords);
    return call_helper(c, callee->helper, count, values, keywords);
}

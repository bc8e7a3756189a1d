// Inlines a call of a kernel. The arguments are held to its signature, as a host's would be, and
// give it its dtypes and sizes. Its body then works on the caller's own storage.
#include "check/evaluate.h"

#include <string.h>

typedef struct KernelCall {
    const Decl *decl;
    const Function *alone; // The kernel as it was checked by itself.
    const Value **given;   // For each formal; NULL where a default stands in.
    const Value **inside;  // What the body sees of each.
    const Value *first_batched;
    Shape batch; // The axes of that one that `...` stands for.
} KernelCall;

static const char *describe_formal(Checker *c, const Decl *decl, int index) {
    return arena_format(c->arena, "`%s` of `%s`", decl->formals.items[index].name.text,
                        decl->name.text);
}

static bool report_argument(Checker *c, const KernelCall *call, int index, ErrorClass class) {
    const Formal *formal = &call->decl->formals.items[index];
    const Value *given = call->given[index];
    Span type = expr_span(formal->dtype);
    const char *text = span_text(c->arena, (Span){type.source, type.start, formal->span.end});
    Diagnostic *error = diagnostic_error(
        c->diagnostics, class, given->span, "%s is `%.*s`, but this is %s",
        describe_formal(c, call->decl, index), (int)strcspn(text, formal->is_tensor ? "" : " ="),
        text, value_describe(c, given));
    diagnostic_note(error, formal->span, "it is declared here");
    if (class == ERROR_TYPE && value_is_numeric(given) && formal->passing == PASSING_IN)
        diagnostic_help(error, "convert it with `astype`");
    return false;
}

// ---- Dtypes

// How well an argument suits a dtype: not at all, once converted, or as it is.
static int suitability(Checker *c, const Formal *formal, const Value *given, DType dtype) {
    DType own = value_dtype(c, given);
    if (own == dtype) return 2;
    bool converts = !formal->is_tensor || value_is_untyped(given);
    return converts && dtype_kind(own) <= dtype_kind(dtype);
}

// The instance that suits the arguments best; the first, if none does.
static int choose_instance(Checker *c, const KernelCall *call, const Generic *generic) {
    int best = 0, best_score = 0;
    for (int instance = 0; instance < generic->instances.count; instance++) {
        int score = 1;
        for (int i = 0; i < call->decl->formals.count && score; i++) {
            const Formal *formal = &call->decl->formals.items[i];
            int variable = generic_variable(generic, formal->dtype->name);
            if (variable < 0 || !call->given[i]) continue;
            int fit =
                suitability(c, formal, call->given[i], generic_dtype(generic, instance, variable));
            score = fit ? score + fit : 0;
        }
        if (score > best_score) best = instance, best_score = score;
    }
    if (best_score) return best;
    Diagnostic *error =
        REPORT(c, TYPE, "no choice of dtypes for `%s` fits these arguments", generic->name);
    diagnostic_note(error, generic->variables.items[0].span, "its choices are declared here");
    for (int i = 0; i < call->decl->formals.count; i++) {
        const Formal *formal = &call->decl->formals.items[i];
        if (call->given[i] && generic_variable(generic, formal->dtype->name) >= 0)
            diagnostic_note(error, call->given[i]->span, "this is %s, for `%s`",
                            value_describe(c, call->given[i]), formal->dtype->name);
    }
    return -1;
}

static DType declared_dtype(const KernelCall *call, int index) {
    const Function *alone = call->alone;
    int variable = generic_variable(alone->generic, call->decl->formals.items[index].dtype->name);
    return variable < 0 ? alone->parameters.items[index].dtype
                        : generic_dtype(alone->generic, alone->instance, variable);
}

// ---- Arguments

static bool check_argument(Checker *c, const KernelCall *call, int index) {
    const Formal *formal = &call->decl->formals.items[index];
    const Value *given = call->given[index];
    if (!given) return true;
    int rank = value_shape(given)->rank, wanted = formal->extents.count;
    if (formal->is_batched ? rank < wanted - 1 : rank != wanted)
        return report_argument(c, call, index, ERROR_SHAPE);
    if (!suitability(c, formal, given, declared_dtype(call, index)))
        return report_argument(c, call, index, ERROR_TYPE);
    return formal->passing == PASSING_IN || store_allowed(c, given);
}

static bool check_aliases(Checker *c, const KernelCall *call) {
    const Formal *formals = call->decl->formals.items;
    for (int i = 0; i < call->decl->formals.count; i++) {
        for (int j = 0; j < i && checker_spend(c, 0, j % 16 == 15); j++) {
            const Value *a = call->given[j], *b = call->given[i];
            if (!formals[i].is_tensor || !formals[j].is_tensor || a->kind != VALUE_VIEW ||
                b->kind != VALUE_VIEW || a->view->frame->storage != b->view->frame->storage ||
                (formals[i].passing == PASSING_IN && formals[j].passing == PASSING_IN))
                continue;
            int input = formals[i].passing == PASSING_IN ? i : j;
            if (formals[input].passing == PASSING_IN && snapshot_is_value(call->given[input])) {
                call->given[input] = value_read(c, call->given[input]);
                continue;
            }
            const char *text =
                arena_format(c->arena, "the arguments `%s` and `%s` of `%s` overlap",
                             formals[j].name.text, formals[i].name.text, call->decl->name.text);
            if (!apart_require(c, a->view, b->view, text)) return false;
        }
    }
    return true;
}

// An integer keeps its dtype and its rules even where the caller's is a constant.
static const Value *typed_integer(Checker *c, Sym sym, DType dtype) {
    return VALUE(c, COMPUTED,
                 .inst = build_convert(&c->builder, build_sym(&c->builder, sym), dtype),
                 .sym = sym);
}

static const Value *bind_scalar(Checker *c, const KernelCall *call, int index) {
    DType dtype = declared_dtype(call, index);
    const Value *given = call->given[index];
    given = given ? value_read(c, given)
                  : value_constant(c, *call->alone->parameters.items[index].fallback);
    Inst *inst = array_element(c, given, dtype);
    if (!inst) return NULL;
    if (dtype_kind(dtype) != KIND_INTEGER || dtype == DTYPE_U64) return value_computed(c, inst);
    Sym known = integer_known(c, given);
    return typed_integer(c, known ? known : integer_variable(c, value_computed(c, inst)), dtype);
}

typedef struct Reframing {
    const Storage *storage;
    bool is_found;
} Reframing;

static void find_reframing(Inst *inst, void *context) {
    Reframing *search = context;
    if (!inst_accesses(inst)) return;
    const Frame *frame = inst->view->frame;
    search->is_found |= frame->storage == search->storage && frame->within;
}

// Whether the body counts on a parameter's layout, as a `reshape` that is a view of it does.
static bool needs_dense(const KernelCall *call, int index) {
    const Parameter *parameter = &call->alone->parameters.items[index];
    Reframing search = {parameter->storage};
    if (!parameter->is_strided) block_walk(call->alone->body, find_reframing, &search);
    return search.is_found;
}

// The shape of an argument with its batch axes as one.
static bool join_batch(Checker *c, KernelCall *call, int index, Shape *shape) {
    const Shape *own = value_shape(call->given[index]);
    Shape batch = *own;
    batch.rank -= call->decl->formals.items[index].extents.count - 1;
    if (!call->first_batched) call->first_batched = call->given[index], call->batch = batch;
    const char *what = arena_format(
        c->arena, "%s has the batch axes `%s`, not `%s`", describe_formal(c, call->decl, index),
        shape_format(c->arena, &batch), shape_format(c->arena, &call->batch));
    if (batch.rank != call->batch.rank) {
        REPORT(c, SHAPE, "%s", what);
        return false;
    }
    for (int axis = 0; axis < batch.rank; axis++)
        if (!require_same_extent(c, batch.extents[axis], call->batch.extents[axis], what))
            return false;
    *shape =
        (Shape){1, {batch.rank == 1 ? batch.extents[0] : require_count(c, &batch, ERROR_MEMORY)}};
    for (int axis = batch.rank; axis < own->rank; axis++)
        shape->extents[shape->rank++] = own->extents[axis];
    return true;
}

// The argument itself if its layout will do, and otherwise a dense copy.
static const Value *bind_tensor(Checker *c, KernelCall *call, int index) {
    const Formal *formal = &call->decl->formals.items[index];
    const Value *given = call->given[index];
    DType dtype = declared_dtype(call, index);
    Shape shape = *value_shape(given);
    if (formal->is_batched && !join_batch(c, call, index, &shape)) return NULL;
    const View *view = given->kind == VALUE_VIEW ? given->view : NULL;
    if (view && !view_is_dense(view) && needs_dense(call, index)) view = NULL;
    if (view && shape.rank != view->map.shape.rank) view = reshape_view(c, view, &shape);
    if (view)
        return VALUE(c, VIEW, .view = view, .writable = formal->passing != PASSING_IN,
                     .snapshot = given->snapshot, .region = given->region);

    // An `out` goes in too, so that what the body does not store stays as it was.
    bool is_out = formal->passing == PASSING_OUT;
    Inst *inst = is_out ? build_load(&c->builder, given->view) : value_convert(c, given, dtype);
    if (!inst) return NULL;
    if (is_out) inst->is_backup = true;
    inst = build_reshape(&c->builder, inst, &shape);
    if (formal->passing == PASSING_IN) return value_computed(c, inst);
    const Value *copy = allocate_request(c, &(Request){NULL, dtype, false, shape});
    if (!copy) return NULL;
    memory_name(c, copy, formal->name.text);
    value_store(c, copy->view, inst);
    return value_subview(c, copy, copy->view);
}

static void copy_back(Checker *c, const KernelCall *call) {
    for (int i = 0; i < call->decl->formals.count; i++) {
        if (call->decl->formals.items[i].passing == PASSING_IN) continue;
        const View *place = call->given[i]->view, *used = call->inside[i]->view;
        if (place->frame->storage == used->frame->storage) continue;
        value_store(c, place,
                    build_reshape(&c->builder, build_load(&c->builder, used), &place->map.shape));
    }
}

// ---- Sizes

// The first extent that a size stands alone as, or a constant one if there is any.
static Sym find_size(const KernelCall *call, const char *name) {
    Sym found = NULL;
    for (int i = 0; i < call->decl->formals.count; i++) {
        const ExprList *extents = &call->decl->formals.items[i].extents;
        for (int axis = 0; axis < extents->count; axis++) {
            const Expr *extent = extents->items[axis];
            if (extent->kind != EXPR_NAME || strcmp(extent->name, name) != 0) continue;
            Sym given = value_shape(call->inside[i])->extents[axis];
            if (!found || (found->term_count && !given->term_count)) found = given;
        }
    }
    return found;
}

static void declare_names(Checker *c, const KernelCall *call) {
    const FormalList *formals = &call->decl->formals;
    generic_declare(c, call->alone->generic, call->alone->instance);
    LIST_EACH (parameter, call->alone->parameters) {
        if (parameter->kind != PARAMETER_SIZE || parameter->is_batched) continue;
        checker_spend(c, 0, formals->count);
        scope_declare(c, (Name){parameter->name, parameter->span},
                      typed_integer(c, find_size(call, parameter->name), DTYPE_I64));
    }
    for (int i = 0; i < formals->count; i++)
        scope_declare(c, formals->items[i].name, call->inside[i]);
}

static bool check_extents(Checker *c, const KernelCall *call, int index) {
    const Formal *formal = &call->decl->formals.items[index];
    const Shape *given = value_shape(call->inside[index]);
    for (int axis = formal->is_batched; axis < formal->extents.count; axis++) {
        const Expr *expr = formal->extents.items[axis];
        const Value *value = expression_evaluate(c, expr);
        Sym wanted = value ? integer_exact(c, value, "an extent", ERROR_SHAPE) : NULL;
        if (!wanted) return false;
        if (wanted == given->extents[axis]) continue;
        const char *text = span_text(c->arena, expr_span(expr));
        const char *what =
            arena_format(c->arena, "axis %d of %s must be `%s`",
                         axis + value_shape(call->given[index])->rank - given->rank,
                         describe_formal(c, call->decl, index), strchr(text, '{') ? "..." : text);
        if (!require_same_extent(c, given->extents[axis], wanted, what)) return false;
    }
    return true;
}

// ---- The call

static bool find_instance(Checker *c, const Global *kernel, KernelCall *call) {
    const Decl *decl = call->decl;
    if (!callee_is_unique(c->program, kernel, c->builder.span)) return false;
    if (kernel->active) {
        call_report_recursion(c->program, kernel, c->builder.span);
        return false;
    }
    if (c->call_depth + c->program->kernel_depth > LIMIT_CALL_DEPTH) {
        REPORT(c, LIMIT, "kernels and helpers are nested more than %d calls deep",
               LIMIT_CALL_DEPTH);
        return false;
    }
    for (int i = 0; i < decl->formals.count; i++)
        if (call->given[i] && !expect_numeric(c, call->given[i], describe_formal(c, decl, i)))
            return false;
    const Generic *generic = callee_generic(c->program, decl);
    int instance = generic                      ? choose_instance(c, call, generic)
                   : decl->type_variables.count ? -1
                                                : 0;
    call->alone = instance < 0 ? NULL : callee_check(c->program, decl, instance);
    return call->alone != NULL;
}

static bool bind_arguments(Checker *c, KernelCall *call) {
    const FormalList *formals = &call->decl->formals;
    bool is_valid = true;
    for (int i = 0; i < formals->count; i++) is_valid &= check_argument(c, call, i);
    if (!is_valid || !check_aliases(c, call)) return false;
    for (int i = 0; i < formals->count; i++) {
        call->inside[i] =
            formals->items[i].is_tensor ? bind_tensor(c, call, i) : bind_scalar(c, call, i);
        if (!call->inside[i]) return false;
    }
    return true;
}

static bool inline_kernel(Checker *c, const KernelCall *call) {
    int errors = c->diagnostics->error_count;
    declare_names(c, call);
    kernel_require(c, call->decl);
    bool is_valid = errors == c->diagnostics->error_count;
    for (int i = 0; i < call->decl->formals.count && is_valid; i++)
        is_valid = check_extents(c, call, i);
    return is_valid && statement_body(c, call->decl);
}

const Value *kernel_call(Checker *c, Global *kernel, const Value **given) {
    KernelCall call = {kernel->decl, .given = given,
                       .inside = NEW_ARRAY(c->arena, const Value *, kernel->decl->formals.count)};
    bool is_valid = find_instance(c, kernel, &call) && bind_arguments(c, &call);
    c->met_poison |= !is_valid;
    if (!is_valid) return NULL;

    const Span *caller = c->caller, *outer_call = c->kernel_call;
    c->caller = c->kernel_call = arena_copy(c->arena, &c->builder.span, sizeof(Span));
    c->call_depth++;
    kernel->active = true;
    scope_enter(c, true);
    is_valid = inline_kernel(c, &call);
    scope_leave(c);
    kernel->active = false;
    c->kernel_call = outer_call;
    c->call_depth--;
    c->caller = caller;
    if (is_valid) copy_back(c, &call);
    return is_valid ? value_none(c) : NULL;
}

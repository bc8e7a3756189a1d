// Values: making them, reading and converting the numeric ones, and describing them in messages.
#include "check/value/value.h"

#include <string.h>

enum { RECENT_LOAD_LIMIT = 16, QUOTE_LIMIT = 32, BYTES_PER_STEP = 64 };

void checker_spend_text(Checker *c, const char *text) {
    c->steps += (int64_t)strlen(text) / BYTES_PER_STEP;
}

bool checker_spend(Checker *c, int operations, int steps) {
    Budget *budget = c->budget;
    if (budget->exhausted) return false;
    if (c->library_call) return c->diagnostics->error_count == c->errors_before_call;
    const Function *function = c->builder.function;
    c->operations += operations;
    c->steps += steps;
    if (c->operations > LIMIT_OPERATIONS || c->steps > LIMIT_STEPS ||
        function->inst_count > LIMIT_INSTRUCTIONS) {
        Diagnostic *error =
            REPORT_AT(c, LIMIT, function->span,
                      "`%s` has more than %d operations once its helpers are inlined",
                      function->name, LIMIT_OPERATIONS);
        diagnostic_help(error, "use loops and whole-tensor operations for what repeats");
    } else if (budget->depth > LIMIT_INLINED_DEPTH) {
        REPORT(c, LIMIT, "this expression is over %d deep once helpers and consts are inlined",
               LIMIT_INLINED_DEPTH);
    } else {
        return true;
    }
    budget->exhausted = true;
    return false;
}

Value *value_new(Checker *c, const Value *value) {
    Value *copy = arena_copy(c->arena, value, sizeof *value);
    if (c->library_call && value->span.source && !value->span.source->built_in) return copy;
    copy->span = c->builder.span;
    copy->parameter = NULL;
    return copy;
}

const Value *value_none(Checker *c) { return value_new(c, &(Value){.kind = VALUE_NONE}); }

const Value *value_constant(Checker *c, Constant constant) {
    return VALUE(c, CONSTANT, .constant = constant);
}

const Value *value_computed(Checker *c, Inst *inst) {
    return inst ? VALUE(c, COMPUTED, .inst = inst) : NULL;
}

const Value *value_derived(Checker *c, Inst *inst, const Value *source) {
    if (!inst) return NULL;
    bool defaulted = dtype_kind(inst->dtype) >= KIND_FLOAT && value_is_defaulted(c, source);
    return VALUE(c, COMPUTED, .inst = inst, .defaulted = defaulted);
}

const Value *value_from_sym(Checker *c, Sym sym) {
    int64_t constant;
    if (sym_is_constant(sym, &constant)) return value_constant(c, constant_integer(constant));
    return VALUE(c, COMPUTED, .inst = build_sym(&c->builder, sym), .sym = sym);
}

const Value *value_tuple(Checker *c, int count, const Value *const *items) {
    // Tuples can share their items, so a few lines could make one that nothing can walk.
    int weight = 0;
    for (int i = 0; i < count; i++) {
        if (!items[i]) return NULL;
        int item_weight = 1 + (value_is_sequence(items[i]) ? items[i]->weight : 0);
        if (!checker_spend(c, 0, item_weight)) return NULL;
        weight += item_weight;
    }
    const Value **copy = NEW_ARRAY(c->arena, const Value *, count);
    for (int i = 0; i < count; i++) copy[i] = items[i];
    return VALUE(c, TUPLE, .items = copy, .count = count, .weight = weight);
}

const Value *value_from_syms(Checker *c, int count, const Sym *syms) {
    const Value **items = NEW_ARRAY(c->arena, const Value *, count);
    for (int i = 0; i < count; i++) items[i] = value_from_sym(c, syms[i]);
    return value_tuple(c, count, items);
}

Value *value_allocation(Checker *c, const View *view, const Region *region) {
    return VALUE(c, VIEW, .view = view, .writable = true, .region = region,
                 .born = ++c->allocations);
}

const Value *value_subview(Checker *c, const Value *base, const View *view) {
    return VALUE(c, VIEW, .view = view, .writable = base->writable, .snapshot = base->snapshot,
                 .region = base->region,
                 .defaulted = base->defaulted && view->frame->dtype == base->view->frame->dtype);
}

const Value *value_map(Checker *c, const Value *value,
                       const Value *(*map)(Checker *, const Value *)) {
    if (!value_is_sequence(value)) return map(c, value);
    if (!checker_spend(c, 0, value->count)) return NULL;
    const Value **items = NEW_ARRAY(c->arena, const Value *, value->count);
    for (int i = 0; i < value->count; i++) {
        items[i] = value_map(c, value->items[i], map);
        if (!items[i]) return NULL;
    }
    Value *copy = arena_copy(c->arena, value, sizeof *value);
    copy->items = items;
    return copy;
}

static const Value *mark_named(Checker *c, const Value *value) {
    enum { FORMULA_LIMIT = 64 }; // Each use repeats the work, so a name keeps only small ones.
    if (value->kind != VALUE_COMPUTED || !value->formula) return value;
    Value *named = arena_copy(c->arena, value, sizeof *value);
    named->named = true;
    if (named->formula->size > FORMULA_LIMIT) named->formula = NULL;
    return named;
}

const Value *value_named(Checker *c, const Value *value) {
    return value && !c->library_call ? value_map(c, value, mark_named) : value;
}

bool value_is_numeric(const Value *value) { return value->kind <= VALUE_VIEW; }

bool value_is_sequence(const Value *value) {
    return value->kind == VALUE_TUPLE || value->kind == VALUE_LIST;
}

int value_item_count(const Value *value) { return value_is_sequence(value) ? value->count : 1; }

const Value *value_item(const Value *value, int index) {
    return value_is_sequence(value) ? value->items[index] : value;
}

bool value_is_constant(const Value *value, Kind kind) {
    return value->kind == VALUE_CONSTANT && value->constant.kind == kind;
}

bool value_is_untyped(const Value *value) {
    return value->kind == VALUE_CONSTANT || (value->kind == VALUE_COMPUTED && value->untyped);
}

bool value_is_integer(const Checker *c, const Value *value) {
    return value_is_numeric(value) && value_shape(value)->rank == 0 &&
           dtype_kind(value_dtype(c, value)) == KIND_INTEGER;
}

bool value_is_defaulted(const Checker *c, const Value *value) {
    return value->defaulted || value_is_untyped(value) ||
           dtype_kind(value_dtype(c, value)) < KIND_FLOAT;
}

DType value_default_dtype(const Checker *c, Kind kind) {
    if (kind == KIND_COMPLEX) return c->default_float == DTYPE_F64 ? DTYPE_C128 : DTYPE_C64;
    return kind == KIND_FLOAT ? c->default_float : kind == KIND_INTEGER ? DTYPE_I64 : DTYPE_BOOL;
}

DType value_dtype(const Checker *c, const Value *value) {
    if (value->kind == VALUE_CONSTANT) return value_default_dtype(c, value->constant.kind);
    if (value->kind == VALUE_VIEW) return value->view->frame->dtype;
    DType dtype = value->inst->dtype;
    return value->untyped ? value_default_dtype(c, dtype_kind(dtype)) : dtype;
}

const Shape *value_shape(const Value *value) {
    static const Shape scalar = {0};
    if (value->kind == VALUE_CONSTANT) return &scalar;
    return value->kind == VALUE_VIEW ? &value->view->map.shape : &value->inst->shape;
}

// Two reads of an integer with no store between them are one instruction, and so one variable to
// the prover. That is how `x[at : at + 4]` has the extent 4 when `at` is a `var`.
static Inst *load(Checker *c, const Value *value) {
    snapshot_note_read(c, value);
    bool is_shared = value_is_integer(c, value);
    if (is_shared) {
        LIST_EACH (recent, c->recent_loads) {
            if (view_equal((*recent)->inst->view, value->view)) return (*recent)->inst;
        }
    }
    Builder builder = c->builder;
    if (value->span.source) builder.span = value->span;
    Inst *inst = window_load(c, &builder, value->view);
    if (is_shared) {
        if (c->recent_loads.count == RECENT_LOAD_LIMIT) c->recent_loads.count = 0;
        LIST_PUSH(c->arena, c->recent_loads, value_computed(c, inst));
    }
    return inst;
}

void value_forget_loads(Checker *c, const View *view) {
    snapshot_note_store(c, view->frame->storage);
    int kept = 0;
    LIST_EACH (recent, c->recent_loads) {
        if ((*recent)->inst->view->frame->storage != view->frame->storage)
            c->recent_loads.items[kept++] = *recent;
    }
    c->recent_loads.count = kept;
}

void value_store(Checker *c, const View *view, Inst *value) {
    value_forget_loads(c, view);
    build_store(&c->builder, view, value);
}

const Value *value_read(Checker *c, const Value *value) {
    if (value->kind != VALUE_VIEW) return value;
    Value *read = VALUE(c, COMPUTED, .inst = load(c, value), .defaulted = value->defaulted);
    read->span = value->span;
    return read;
}

Inst *value_convert(Checker *c, const Value *value, DType dtype) {
    if (value->kind != VALUE_CONSTANT)
        return build_convert(&c->builder, value_read(c, value)->inst, dtype);
    Constant constant = value->constant;
    if (constant.kind == KIND_INTEGER && dtype_kind(dtype) == KIND_INTEGER &&
        !constant_fits(constant.integer, dtype)) {
        Diagnostic *error = REPORT_AT(c, OVERFLOW, value->span, "%s does not fit in `%s`",
                                      constant_format(c->arena, constant), dtype_name(dtype));
        diagnostic_label(error, "`%s` holds %s to %s", dtype_name(dtype),
                         constant_format(c->arena, constant_lowest(dtype)),
                         constant_format(c->arena, constant_highest(dtype)));
        return NULL;
    }
    return build_constant(&c->builder, dtype, constant);
}

Inst *value_inst(Checker *c, const Value *value) {
    return value_convert(c, value, value_dtype(c, value));
}

const Value *value_reindex(Checker *c, const Value *value, const IndexMap *map) {
    if (value->kind == VALUE_VIEW) return value_subview(c, value, view_reindex(value->view, map));
    if (map->source_rank == 0 && map->shape.rank == 0) return value_new(c, value);
    Inst *inst = value_inst(c, value);
    return inst ? value_derived(c, build_reindex(&c->builder, inst, map), value) : NULL;
}

IndexMap value_permutation(Checker *c, const Shape *shape, const int *axes) {
    IndexMap map = index_map_identity(c->syms, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        int source = axes ? axes[axis] : shape->rank - 1 - axis;
        map.shape.extents[axis] = shape->extents[source];
        map.source[source].axis = axis;
    }
    return map;
}

const Value *value_permute(Checker *c, const Value *value, const int *axes) {
    IndexMap map = value_permutation(c, value_shape(value), axes);
    return value_reindex(c, value, &map);
}

static const char *spell_items(Checker *c, const Value *value) {
    bool is_list = value->kind == VALUE_LIST;
    Text text = {.arena = c->arena};
    text_print(&text, "%s", is_list ? "[" : "(");
    for (int i = 0; i < value->count; i++) {
        const char *item = value_spell(c, value->items[i]);
        if (!item) return NULL;
        text_print(&text, "%s%s", i ? ", " : "", item);
    }
    text_print(&text, "%s", is_list ? "]" : value->count == 1 ? ",)" : ")");
    return text_string(&text);
}

const char *value_spell(Checker *c, const Value *value) {
    switch (value->kind) {
    case VALUE_CONSTANT: return constant_format(c->arena, value->constant);
    case VALUE_NONE: return "None";
    case VALUE_STRING:
        checker_spend_text(c, value->string);
        return checker_spend(c, 0, 0) ? arena_format(c->arena, "\"%s\"", value->string) : NULL;
    case VALUE_DTYPE: return dtype_name(value->dtype);
    case VALUE_REGION: return value->region ? value->region->name : "hbm";
    case VALUE_TUPLE:
    case VALUE_LIST: return spell_items(c, value);
    default: return NULL;
    }
}

const char *value_quote(Checker *c, const Value *value, const char *fallback) {
    Span span = value->span;
    if (!span.source || span.end - span.start > QUOTE_LIMIT) return fallback;
    const char *text = span_text(c->arena, span);
    return strpbrk(text, "\n{\"") ? fallback : arena_format(c->arena, "`%s`", text);
}

static const char *describe_number(Checker *c, const Value *value) {
    if (value_is_untyped(value))
        return dtype_kind(value->inst->dtype) == KIND_FLOAT ? "a float scalar" : "a complex scalar";
    const char *dtype = dtype_name(value_dtype(c, value));
    const char *article = strchr("fi", dtype[0]) ? "an" : "a";
    const Shape *shape = value_shape(value);
    if (shape->rank == 0) return arena_format(c->arena, "%s `%s` scalar", article, dtype);
    return arena_format(c->arena, "%s `%s%s` tensor", article, dtype,
                        shape_format(c->arena, shape));
}

const char *value_describe(Checker *c, const Value *value) {
    Arena *arena = c->arena;
    switch (value->kind) {
    case VALUE_CONSTANT: return arena_format(arena, "the constant `%s`", value_spell(c, value));
    case VALUE_COMPUTED:
    case VALUE_VIEW: return describe_number(c, value);
    case VALUE_NONE: return "`None`";
    case VALUE_STRING: return "a string";
    case VALUE_DTYPE: return arena_format(arena, "the dtype `%s`", value_spell(c, value));
    case VALUE_TUPLE: return arena_format(arena, "a tuple of %d", value->count);
    case VALUE_LIST: return arena_format(arena, "a list of %d", value->count);
    case VALUE_SLICE: return "a slice";
    case VALUE_ELLIPSIS: return "`...`";
    case VALUE_FUNCTION: return "a function";
    case VALUE_REGION: return arena_format(arena, "the region `%s`", value_spell(c, value));
    case VALUE_BUFFER: return "a buffer";
    case VALUE_GRID: break;
    }
    return "a grid";
}

Diagnostic *expect_failed(Checker *c, const Value *value, const char *what, const char *wanted) {
    if (c->library_call && value->parameter)
        what = arena_format(c->arena, "`%s`", value->parameter);
    return REPORT_AT(c, TYPE, value->span, "%s must be %s, but this is %s", what, wanted,
                     value_describe(c, value));
}

bool expect_numeric(Checker *c, const Value *value, const char *what) {
    static const char *const advice[] = {
        [VALUE_NONE] = "a helper gives `None` unless it returns a value",
        [VALUE_TUPLE] = "`array(...)` makes a tensor of a tuple",
        [VALUE_LIST] = "`array([...])` makes a tensor of a list",
        [VALUE_FUNCTION] = "call it, with its arguments in parentheses",
        [VALUE_BUFFER] = "`get(dtype)` gives a typed view of a buffer",
        [VALUE_GRID] = "index the grid for a tile, or use its `data`",
    };
    if (value_is_numeric(value)) return true;
    Diagnostic *error = expect_failed(c, value, what, "a number or a tensor");
    if (advice[value->kind]) diagnostic_help(error, "%s", advice[value->kind]);
    return false;
}

static bool expect(Checker *c, bool holds, const Value *value, const char *what,
                   const char *wanted) {
    if (!holds) expect_failed(c, value, what, wanted);
    return holds;
}

bool expect_dtype(Checker *c, const Value *value, const char *what, DType *result) {
    if (!value) return true;
    if (!expect(c, value->kind == VALUE_DTYPE, value, what, "a dtype, such as `f32`")) return false;
    *result = value->dtype;
    return true;
}

bool expect_bool(Checker *c, const Value *value, const char *what, bool *result) {
    if (!value) return true;
    if (!expect(c, value_is_constant(value, KIND_BOOL), value, what, "`True` or `False`"))
        return false;
    *result = value->constant.integer != 0;
    return true;
}

bool expect_string(Checker *c, const Value *value, const char *what, const char **result) {
    if (!value) return true;
    if (!expect(c, value->kind == VALUE_STRING, value, what, "a string")) return false;
    checker_spend_text(c, value->string);
    *result = value->string;
    return true;
}

bool expect_integer(Checker *c, const Value *value, const char *what, int64_t *result) {
    if (!value) return true;
    if (!expect(c, value_is_constant(value, KIND_INTEGER), value, what, "a constant integer"))
        return false;
    if (!constant_fits(value->constant.integer, DTYPE_I64)) {
        REPORT_AT(c, OVERFLOW, value->span, "%s does not fit in `i64`", value_spell(c, value));
        return false;
    }
    *result = (int64_t)value->constant.integer;
    return true;
}

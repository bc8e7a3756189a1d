// The bridge from users' integers, which wrap, to the prover's, which are exact.
//
// Arithmetic that provably cannot wrap is symbolic from the start. Any other is computed with
// wrapping and keeps its Formula. Only if the result is used as an index, an extent or the like is
// the formula worked out exactly, with a check at each step that might pass i64. What has no
// formula, such as a value read from storage, becomes a variable.
#include "check/value/value.h"

#include <string.h>

enum { DEPTH_LIMIT = 12, NAME_LIMIT = 24 };

static Int128 least(Int128 a, Int128 b) { return a < b ? a : b; }
static Int128 greatest(Int128 a, Int128 b) { return a > b ? a : b; }

// Bounds on `a op b` before any wrapping; `unknown` if there are none to be had.
static Interval combine_bounds(Op op, Interval a, Interval b, Interval unknown) {
    switch (op) {
    case OP_ADD: return interval_add(a, b);
    case OP_SUB: return (Interval){a.low - b.high, a.high - b.low};
    case OP_MINIMUM: return interval_min(a, b);
    case OP_MAXIMUM: return interval_max(a, b);
    case OP_WHERE: return interval_join(a, b);
    case OP_MOD: return b.low >= 0 ? (Interval){0, greatest(b.high - 1, 0)} : unknown;
    case OP_FLOOR_DIV: return a.low >= 0 && b.low > 0 ? (Interval){0, a.high / b.low} : unknown;
    case OP_SHR:
        if (a.low < 0 || b.low < 0) return unknown;
        return (Interval){0, a.high >> least(b.low, 64)};
    case OP_MUL:
        if (a.low < 0 || b.low < 0 || a.high > INT64_MAX || b.high > INT64_MAX) return unknown;
        return (Interval){a.low * b.low, a.high * b.high};
    case OP_AND:
        if (a.low < 0) return b.low < 0 ? unknown : (Interval){0, b.high};
        return (Interval){0, b.low < 0 ? a.high : least(a.high, b.high)};
    default: return unknown;
    }
}

static Interval bounds_at_depth(const Inst *inst, int depth) {
    Interval all = dtype_range(inst->dtype), found = all;
    int count = inst->operand_count;
    bool moves = op_info(inst->op)->op_class == CLASS_MOVE || inst->op == OP_CONVERT;
    if (inst->op == OP_CONSTANT) {
        found = (Interval){inst->constant.integer, inst->constant.integer};
    } else if (inst->op == OP_SYM) {
        found = interval_meet(prove_bounds(inst->facts, inst->sym), all);
    } else if (inst->op == OP_IOTA || inst->op == OP_ARGMAX || inst->op == OP_ARGMIN) {
        Sym extent = count ? inst->operands[0]->shape.extents[inst->axis] : inst->shape.extents[0];
        found = (Interval){0, least(prove_high(inst->facts, extent), SIZE_LIMIT) - 1};
    } else if (depth == 0 || inst->dtype == DTYPE_BOOL) {
        return all;
    } else if (inst->op == OP_EXTEND) {
        found = combine_bounds(OP_WHERE, bounds_at_depth(inst->operands[0], depth - 1),
                               bounds_at_depth(inst->operands[1], depth - 1), all);
    } else if (moves && dtype_kind(inst->operands[0]->dtype) <= KIND_INTEGER) {
        found = bounds_at_depth(inst->operands[0], depth - 1);
    } else if (op_is_elementwise(inst->op) && count >= 2) {
        found = combine_bounds(inst->op, bounds_at_depth(inst->operands[count - 2], depth - 1),
                               bounds_at_depth(inst->operands[count - 1], depth - 1), all);
    }
    return found.low <= found.high && interval_within(found, all) ? found : all;
}

Interval integer_bounds(const Inst *inst) { return bounds_at_depth(inst, 5); }

bool integer_fits(Checker *c, Sym sym, DType dtype) {
    Interval room = dtype_range(dtype);
    room.high = least(room.high, INT64_MAX);
    return interval_within(sym_range(sym), room) || prove_within(c->builder.facts, sym, room);
}

Sym integer_known(Checker *c, const Value *value) {
    if (value->kind == VALUE_COMPUTED) return value->sym;
    if (!value_is_constant(value, KIND_INTEGER) ||
        !constant_fits(value->constant.integer, DTYPE_I64))
        return NULL;
    return sym_constant(c->syms, value->constant.integer);
}

// A variable is named by its source text, for the sake of messages.
static const char *variable_name(Checker *c, const Value *value) {
    const char *quoted = value_quote(c, value, "`value`");
    int length = (int)strlen(quoted) - 2;
    return arena_format(c->arena, strchr(quoted, ' ') ? "(%.*s)" : "%.*s", length, quoted + 1);
}

static Sym bind_variable(Builder *builder, Inst *inst, const char *name) {
    Inst *wide = build_convert(builder, inst, DTYPE_I64);
    Interval bounds = integer_bounds(wide);
    return build_bind(builder, wide, name, (int64_t)bounds.low, (int64_t)bounds.high);
}

Sym integer_variable(Checker *c, const Value *value) {
    Sym sym = integer_known(c, value);
    if (sym) return sym;
    Inst *inst = value->inst;
    sym = map_get(&c->bound, inst);
    if (sym) return sym;

    // Bound where it is computed, the variable is the same in every block that sees the value.
    Builder builder = builder_after(c->builder.function, inst);
    sym = bind_variable(&builder, inst, variable_name(c, value));
    map_put(c->arena, &c->bound, inst, sym);
    return sym;
}

// Where `Checker.remembered` keeps the result of an operation, and the block that worked it out.
typedef struct Remembered {
    Sym result;
    const Block *block;
} Remembered;

static Remembered *remembered(Checker *c, const Formula *formula, Sym a, Sym b) {
    const uintptr_t key[] = {formula->op, formula->round_up, (uintptr_t)a, (uintptr_t)b};
    void **slot = map_slot(c->arena, &c->remembered, key, sizeof key);
    if (!*slot) *slot = NEW(c->arena, Remembered);
    return *slot;
}

static bool is_open(const Checker *c, const Block *block) {
    const Block *open = c->builder.block;
    while (open && open != block) open = open->owner ? open->owner->block : NULL;
    return open || block == c->builder.function->entry;
}

Sym integer_shallow(Checker *c, Sym sym) {
    bool is_long_sum = sym_atom(sym) && sym_atom(sym)->kind == ATOM_SUM;
    if ((sym_depth(sym) <= DEPTH_LIMIT && !is_long_sum) || c->in_entry) return sym;
    Remembered *earlier = remembered(c, &(Formula){.op = OP_BIND}, sym, NULL);
    if (!earlier->result || !is_open(c, earlier->block)) {
        const char *name = arena_format(c->arena, "(%.*s...)", NAME_LIMIT, sym_format(sym));
        *earlier = (Remembered){bind_variable(&c->builder, build_sym(&c->builder, sym), name),
                                c->builder.block};
        c->builder.facts = facts_add_eq(c->builder.facts, earlier->result, sym);
    }
    return earlier->result;
}

static bool may_wrap(Op op) { return op == OP_ADD || op == OP_SUB || op == OP_MUL; }
static bool divides(Op op) { return op == OP_FLOOR_DIV || op == OP_MOD; }

// The exact result, or NULL for a division that the prover has no form for.
static Sym combine(Checker *c, const Formula *formula, Sym a, Sym b) {
    switch (formula->op) {
    case OP_ADD: return sym_add(a, b);
    case OP_SUB: return sym_sub(a, b);
    case OP_MUL: return sym_mul(a, b);
    case OP_MINIMUM: return sym_min(a, b);
    case OP_MAXIMUM: return sym_max(a, b);
    default: break;
    }
    Sym lowest_divisor = sym_constant(c->syms, formula->op == OP_MOD);
    if (prove_le(c->builder.facts, lowest_divisor, b) != ANSWER_YES) return NULL;
    if (formula->op == OP_MOD) return sym_mod(a, b);
    if (!formula->round_up) return sym_div(a, b);
    if (integer_fits(c, sym_add_int(sym_add(a, b), -1), DTYPE_I64)) return sym_ceil_div(a, b);
    bool is_positive = prove_lt(c->builder.facts, lowest_divisor, b) == ANSWER_YES;
    if (!is_positive || !integer_fits(c, sym_add_int(a, -1), DTYPE_I64)) return NULL;
    return integer_count_steps(c, a, b);
}

// Restates negation and constant shifts as arithmetic. False if the prover has no such operation.
static bool normalize(Checker *c, Formula *formula) {
    const Value *right = formula->right;
    if (formula->op == OP_NEG) {
        *formula = (Formula){
            .op = OP_SUB, .left = value_constant(c, constant_integer(0)), .right = formula->left};
    } else if ((formula->op == OP_SHL || formula->op == OP_SHR) && right->kind == VALUE_CONSTANT &&
               right->constant.integer >= 0 && right->constant.integer < 63) {
        formula->shifts = true;
        formula->op = formula->op == OP_SHL ? OP_MUL : OP_FLOOR_DIV;
        formula->right = value_constant(c, constant_integer((Int128)1 << right->constant.integer));
    }
    Op op = formula->op;
    return !c->scalar_only && (may_wrap(op) || divides(op) || op == OP_MINIMUM || op == OP_MAXIMUM);
}

const Value *integer_symbolic(Checker *c, const Formula *formula, DType dtype) {
    Formula plain = *formula;
    if (!normalize(c, &plain)) return NULL;
    Sym a = integer_known(c, plain.left), b = integer_known(c, plain.right);
    Sym sym = a && b ? combine(c, &plain, a, b) : NULL;
    if (!sym || (may_wrap(plain.op) && !integer_fits(c, sym, dtype))) return NULL;
    sym = integer_shallow(c, sym);
    Inst *inst = build_convert(&c->builder, build_sym(&c->builder, sym), dtype);
    return VALUE(c, COMPUTED, .inst = inst, .sym = sym);
}

static int formula_size(const Value *value) {
    return value->kind == VALUE_COMPUTED && value->formula ? value->formula->size : 0;
}

// `t & 7` is `t % 8`. Only an exact `t` is taken so, since what is masked may wrap on purpose.
static Formula unmask(Checker *c, const Formula *formula) {
    if (formula->op != OP_AND || !integer_known(c, formula->left)) return *formula;
    Sym right = integer_known(c, formula->right);
    int64_t mask = -1;
    if (right) sym_is_constant(right, &mask);
    if (mask <= 0 || mask >= SIZE_LIMIT || (mask & (mask + 1))) return *formula;
    const Value *modulus = value_constant(c, constant_integer(mask + 1));
    return (Formula){.op = OP_MOD, .left = formula->left, .right = modulus};
}

const Formula *integer_formula(Checker *c, const Formula *formula, DType dtype) {
    Formula plain = unmask(c, formula);
    if (!normalize(c, &plain) || !value_is_integer(c, plain.left) ||
        !value_is_integer(c, plain.right))
        return NULL;
    // These bring a u64 that is past i64 back into range, as `hash % 16` does.
    if (dtype == DTYPE_U64 && !may_wrap(plain.op)) return NULL;
    plain.size = 1 + formula_size(plain.left) + formula_size(plain.right);
    return arena_copy(c->arena, &plain, sizeof plain);
}

// How an integer is being used, and what lies between that use and the part of it at hand.
typedef struct Use {
    const char *what;
    ErrorClass error;
    bool named;   // A name stands between, so the arithmetic was not written in the index itself.
    bool reduced; // So does `%` or `>>`, or a name for an integer narrower than i64.
} Use;

static Inst *divide_up(Builder *builder, Inst *a, Inst *b) {
    Inst *has_rest = build_convert(builder, BUILD(builder, OP_MOD, a, b), DTYPE_BOOL);
    Inst *quotient = BUILD(builder, OP_FLOOR_DIV, a, b);
    return BUILD(builder, OP_ADD, quotient, build_convert(builder, has_rest, a->dtype));
}

// Emits what makes `a op b` exact: a check that it fits, or a division whose result is a variable.
static Sym make_exact(Checker *c, const Value *value, const Formula *formula, Sym a, Sym b,
                      Use use) {
    Builder *builder = &c->builder;
    Inst *operands[] = {build_sym(builder, a), build_sym(builder, b)};
    Op op = formula->op;
    if (divides(op)) {
        Inst *result = formula->round_up ? divide_up(builder, operands[0], operands[1])
                                         : build_elementwise(builder, op, operands);
        return bind_variable(builder, result, variable_name(c, value));
    }
    Op test = op == OP_ADD ? OP_ADD_FITS : op == OP_SUB ? OP_SUB_FITS : OP_MUL_FITS;
    const char *text = arena_format(c->arena, "{} %s {} does not fit in `i64`, in %s",
                                    op == OP_ADD   ? "+"
                                    : op == OP_SUB ? "-"
                                                   : "*",
                                    use.what);
    require_true(c, build_elementwise(builder, test, operands), use.error, text, 2, operands);
    return combine(c, formula, a, b);
}

static Sym combine_checked(Checker *c, const Value *value, const Formula *formula, Sym a, Sym b,
                           Use use) {
    Sym result = combine(c, formula, a, b);
    if (result && (!may_wrap(formula->op) || integer_fits(c, result, DTYPE_I64))) return result;
    Remembered *earlier = remembered(c, formula, a, b);
    if (earlier->result && is_open(c, earlier->block)) return earlier->result;
    result = make_exact(c, value, formula, a, b, use);
    if (!c->check_waived) *earlier = (Remembered){result, c->builder.block};
    return result;
}

// The variable bound to a u64 is negative if the value is past i64.
static void check_unsigned(Checker *c, const Value *value, Sym variable, Use use) {
    Sym zero = sym_constant(c->syms, 0);
    if (prove_le(c->builder.facts, zero, variable) == ANSWER_YES) return;
    Inst *limit = build_constant(&c->builder, DTYPE_U64, constant_integer(INT64_MAX));
    const char *text = arena_format(c->arena, "{} does not fit in `i64`, in %s", use.what);
    require_true(c, BUILD(&c->builder, OP_LE, value->inst, limit), use.error, text, 1,
                 &value->inst);
    c->builder.facts = facts_add_le(c->builder.facts, zero, variable);
}

// A narrow step inside a named i64 must not wrap, or the index would differ from the name's value.
static bool check_narrow(Checker *c, Sym sym, DType dtype, Use use) {
    if (dtype == DTYPE_I64) return true;
    Interval room = dtype_range(dtype);
    const char *text =
        arena_format(c->arena, "{} does not fit in `%s`, in %s", dtype_name(dtype), use.what);
    Failure failure = {use.error, text, {sym}};
    return require_le(c, sym_constant(c->syms, room.low), sym, &failure) &&
           require_le(c, sym, sym_constant(c->syms, least(room.high, INT64_MAX)), &failure);
}

static Sym exact(Checker *c, const Value *value, Use use) {
    Sym sym = integer_known(c, value);
    if (sym) return sym;
    if (value->kind == VALUE_CONSTANT) {
        ErrorClass error = use.error == ERROR_BOUNDS ? ERROR_BOUNDS : ERROR_OVERFLOW;
        diagnostic_error(c->diagnostics, error, value->span, "%s does not fit in `i64`, in %s",
                         value_spell(c, value), use.what);
        return NULL;
    }

    // Arithmetic outside an index wraps. A named i64 is checked all the same, which keeps
    // `let low = i * T` symbolic; but not if it is reduced, because a hash wraps on purpose.
    const Formula *formula = value->formula;
    DType dtype = value->inst->dtype;
    use.named |= value->named;
    use.reduced |= value->named && dtype != DTYPE_I64;
    if (!formula || (may_wrap(formula->op) && use.named && use.reduced)) {
        sym = integer_variable(c, value);
        if (dtype == DTYPE_U64) check_unsigned(c, value, sym, use);
        return sym;
    }
    use.reduced |= formula->op == OP_MOD || (formula->shifts && divides(formula->op));
    Sym a = exact(c, formula->left, use), b = a ? exact(c, formula->right, use) : NULL;
    if (!b) return NULL;
    sym = integer_shallow(c, combine_checked(c, value, formula, a, b, use));
    return use.named && !check_narrow(c, sym, dtype, use) ? NULL : sym;
}

Sym integer_exact(Checker *c, const Value *value, const char *what, ErrorClass error) {
    if (value_is_integer(c, value)) return exact(c, value_read(c, value), (Use){what, error});
    Diagnostic *diagnostic = expect_failed(c, value, what, "an integer");
    if (value_is_numeric(value) && value_shape(value)->rank == 0 &&
        dtype_kind(value_dtype(c, value)) == KIND_FLOAT)
        diagnostic_help(diagnostic, "`//` divides integers, and `astype(i64)` truncates a float");
    return NULL;
}

bool integer_shape(Checker *c, const Value *value, const char *what, Shape *shape) {
    if (!value_is_sequence(value) && !value_is_integer(c, value)) {
        expect_failed(c, value, what, "an integer, or a tuple or list of integers");
        return false;
    }
    int rank = value_item_count(value);
    if (!require_rank(c, rank)) return false;
    *shape = (Shape){.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        const Value *item = value_item(value, axis);
        Sym extent = integer_exact(c, item, "an extent", ERROR_MEMORY);
        if (!extent || !require_le(c, sym_constant(c->syms, 0), extent,
                                   FAILURE(VALUE, "the extent {} is negative", .values = {extent},
                                           .waits = item->kind != VALUE_CONSTANT)))
            return false;
        shape->extents[axis] = require_settle(extent, 0);
    }
    return true;
}

Sym integer_step(Checker *c, const Value *step) {
    Sym one = sym_constant(c->syms, 1);
    Sym sym = step ? integer_exact(c, step, "a step", ERROR_VALUE) : one;
    if (!sym || !step) return sym;
    if (step->kind != VALUE_CONSTANT) {
        const char *text = "a step that is not a constant must be positive, but this one is {}";
        require_le(c, one, sym, FAILURE(VALUE, text, .values = {sym}, .waits = true));
        return require_settle(sym, 1);
    }
    if (sym_is(sym, 0)) {
        REPORT_AT(c, VALUE, step->span, "a step cannot be 0");
        return NULL;
    }
    return sym_is(sym, INT64_MIN) ? sym_add_int(sym, 1) : sym; // So that it can be negated.
}

Sym integer_count_steps(Checker *c, Sym length, Sym step) {
    if (sym_is(step, 1)) return length;
    if (integer_fits(c, sym_add_int(sym_add(length, step), -1), DTYPE_I64))
        return sym_ceil_div(length, step);
    return sym_add_int(sym_div(sym_add_int(length, -1), step), 1);
}

// Counts long steps between bounds that may be further apart than an i64 can say.
static Sym count_unsigned(Checker *c, Sym low, Sym high, Sym stride) {
    Builder *builder = &c->builder;
    Inst *first = build_sym(builder, low), *stop = build_sym(builder, high);
    Inst *length = build_convert(builder, BUILD(builder, OP_SUB, stop, first), DTYPE_U64);
    Inst *step = build_convert(builder, build_sym(builder, stride), DTYPE_U64);
    Inst *most = build_constant(builder, DTYPE_U64, constant_integer(INT64_MAX));
    Inst *count = BUILD(builder, OP_MINIMUM, divide_up(builder, length, step), most);
    return bind_variable(builder, count, "count");
}

bool integer_range(Checker *c, const Value *start, const Value *stop, const Value *step,
                   Range *range, Sym *end) {
    Use use = {"a bound of a range", ERROR_OVERFLOW};
    range->start = start ? integer_exact(c, start, use.what, use.error) : sym_constant(c->syms, 0);
    *end = integer_exact(c, stop, use.what, use.error);
    range->step = integer_step(c, step);
    if (!range->start || !*end || !range->step) return false;

    int64_t constant;
    bool descends = sym_is_constant(range->step, &constant) && constant < 0;
    Sym low = descends ? *end : range->start, high = descends ? range->start : *end;
    Sym stride = descends ? sym_mul_int(range->step, -1) : range->step;
    Sym length = sym_sub(high, low);
    if (!integer_fits(c, length, DTYPE_I64) ||
        (!sym_is(stride, 1) && !integer_fits(c, sym_add_int(length, -1), DTYPE_I64))) {
        // An empty range is no error, however far apart its bounds are.
        high = sym_max(high, low);
        if (!sym_is(stride, 1) && !integer_fits(c, sym_sub(high, low), DTYPE_I64)) {
            range->count = count_unsigned(c, low, high, stride);
            return true;
        }
        length = combine_checked(c, stop, &(Formula){.op = OP_SUB}, high, low, use);
        c->builder.facts = facts_add_le(c->builder.facts, sym_constant(c->syms, 0), length);
    }
    range->count = integer_count_steps(c, length, stride);
    return true;
}

// Evaluates polynomials. Terms are added from the outermost in, so that the builder can move the
// longest possible prefix of each sum out of the loops. In `x[i, j]`, the address is
// `(x + 4 * N * i) + 4 * j`, and only the last addition is left in the loop over `j`.
#include "emit/gpu.h"

#include <assert.h>

// LLVM takes steeply longer over a loop as the formulas in its bounds and addresses grow. So it is
// not shown what lies under this many nested atoms, or in a sum of this many terms from one depth.
enum { OPAQUE_DEPTH = 5, OPAQUE_TERMS = 5 };

void emit_bind(Emitter *emitter, Sym variable, LoopInst *value) {
    map_put(emitter->graph->arena, &emitter->variables, variable, value);
}

Sym emit_name(Emitter *emitter, LoopInst *value) {
    Sym variable = sym_variable(emitter->graph->syms, "value", INT64_MIN, INT64_MAX, NULL);
    emit_bind(emitter, variable, value);
    return variable;
}

LoopInst *emit_with(LoopBuilder *builder, Op op, LoopInst *value, int64_t number) {
    return loop_binary(builder, op, value,
                       loop_constant(builder, value->type, constant_integer(number)));
}

static LoopInst *evaluate(Emitter *emitter, Sym sym, Map *atoms);

// With no sign to allow for, a division takes a third of the instructions, unless it is a shift.
static bool is_unsigned_quotient(const Atom *atom) {
    int64_t divisor;
    return atom->kind == ATOM_DIV && sym_range(atom->left).low >= 0 &&
           !(sym_is_constant(atom->right, &divisor) && !(divisor & (divisor - 1)));
}

static LoopInst *divide_unsigned(LoopBuilder *builder, LoopInst *a, LoopInst *b) {
    a = loop_convert(builder, a, DTYPE_U64);
    b = b->kind == LOOP_CONSTANT ? loop_constant(builder, loop_type(DTYPE_U64, 1), b->constant)
                                 : loop_convert(builder, b, DTYPE_U64);
    return loop_convert(builder, loop_binary(builder, OP_FLOOR_DIV, a, b), DTYPE_I64);
}

static LoopInst *evaluate_atom(Emitter *emitter, const Atom *atom, Map *atoms) {
    static const Op ops[] = {[ATOM_MIN] = OP_MINIMUM,
                             [ATOM_MAX] = OP_MAXIMUM,
                             [ATOM_DIV] = OP_FLOOR_DIV,
                             [ATOM_SUM] = OP_ADD,
                             [ATOM_PRODUCT] = OP_MUL};
    LoopInst *value = map_get(&emitter->variables, atom->self);
    if (value || (value = map_get(atoms, atom->self))) return value;
    Arena *arena = emitter->graph->arena;
    if (emitter->entry && entry_host_knows(emitter, atom->self)) {
        value = entry_capture(emitter, emit_sym(emitter->entry->host, atom->self));
    } else if (emitter->entry && atom->kind == ATOM_DIV && sym_range(atom->left).low >= 0) {
        value = entry_quotient(emitter, evaluate(emitter, atom->left, atoms), atom->right);
    } else if (atom->kind == ATOM_VARIABLE) {
        Sym definition = map_get(&emitter->graph->definitions, atom->self);
        if (!definition)
            arena_abandon(arena,
                          arena_format(arena, "the emitter has no value for `%s`", atom->name));
        value = evaluate(emitter, definition, atoms);
    } else {
        LoopInst *left = evaluate(emitter, atom->left, atoms);
        LoopInst *right = evaluate(emitter, atom->right, atoms);
        value = is_unsigned_quotient(atom)
                    ? divide_unsigned(&emitter->builder, left, right)
                    : loop_binary(&emitter->builder, ops[atom->kind], left, right);
        if (sym_depth(atom->self) % OPAQUE_DEPTH == 0)
            value = loop_opaque(&emitter->builder, value);
    }
    map_put(arena, atoms, atom->self, value);
    return value;
}

// Scalars before vectors, and then by depth.
static int order_of(const Emitter *emitter, const LoopInst *value) {
    return (value->type.lanes > 1 ? 1 << 20 : 0) + loop_depth(&emitter->builder, value);
}

static void insert_in_order(const Emitter *emitter, LoopInst **values, int count, LoopInst *value) {
    for (; count > 0 && order_of(emitter, values[count - 1]) > order_of(emitter, value); count--)
        values[count] = values[count - 1];
    values[count] = value;
}

static LoopInst *combine(Emitter *emitter, Op op, LoopInst *so_far, LoopInst *next) {
    return so_far ? loop_binary(&emitter->builder, op, so_far, next) : next;
}

// Replaces each long run of terms from one depth by its sum, and returns how many terms are left.
static int fold_runs(Emitter *emitter, LoopInst **terms, int count) {
    int kept = 0;
    for (int t = 0, end = 0; t < count; t = end) {
        while (end < count && order_of(emitter, terms[end]) == order_of(emitter, terms[t])) end++;
        if (end - t < OPAQUE_TERMS) {
            while (t < end) terms[kept++] = terms[t++];
            continue;
        }
        LoopInst *sum = NULL;
        while (t < end) sum = combine(emitter, OP_ADD, sum, terms[t++]);
        terms[kept++] = loop_opaque(&emitter->builder, sum);
    }
    return kept;
}

static LoopInst **evaluate_terms(Emitter *emitter, Sym sym, Map *atoms, int *count) {
    Arena *arena = emitter->graph->arena;
    LoopInst **terms = NEW_ARRAY(arena, LoopInst *, sym->term_count);
    for (int t = 0; t < sym->term_count; t++) {
        const Term *term = &sym->terms[t];
        LoopInst **factors = NEW_ARRAY(arena, LoopInst *, term->degree), *product = NULL;
        for (int f = 0; f < term->degree; f++)
            insert_in_order(emitter, factors, f, evaluate_atom(emitter, term->factors[f], atoms));
        for (int f = 0; f < term->degree; f++) {
            product = combine(emitter, OP_MUL, product, factors[f]);
            if (f == 0 && term->coefficient != 1)
                product = combine(emitter, OP_MUL, product,
                                  loop_integer(&emitter->builder, (int64_t)term->coefficient));
        }
        assert(product);
        insert_in_order(emitter, terms, t, product);
    }
    *count = fold_runs(emitter, terms, sym->term_count);
    return terms;
}

static LoopInst *evaluate(Emitter *emitter, Sym sym, Map *atoms) {
    int count;
    LoopInst **terms = evaluate_terms(emitter, sym, atoms, &count), *sum = NULL;
    for (int t = 0; t < count; t++) sum = combine(emitter, OP_ADD, sum, terms[t]);
    if (sum && !sym->constant) return sum;
    return combine(emitter, OP_ADD, sum, loop_integer(&emitter->builder, (int64_t)sym->constant));
}

LoopInst *emit_sym(Emitter *emitter, Sym sym) { return evaluate(emitter, sym, &(Map){0}); }

LoopInst *emit_pointer(Emitter *emitter, const Storage *storage) {
    if (storage->parameter) storage = storage->parameter;
    LoopInst *pointer = storage->contents ? loop_table(&emitter->builder, storage->contents,
                                                       (int64_t)storage_bytes(storage)->constant)
                                          : map_get(&emitter->pointers, storage);
    if (!pointer && emitter->entry)
        return entry_capture(emitter, emit_pointer(emitter->entry->host, storage));
    if (!pointer)
        arena_abandon(emitter->graph->arena, "the emitter used storage before allocating it");
    return pointer;
}

static LoopInst *add_terms(Emitter *emitter, LoopInst *pointer, LoopInst **terms, int count,
                           LoopInst **lanes) {
    for (int t = 0; t < count; t++) {
        if (terms[t]->type.lanes == 1) {
            pointer = loop_offset(&emitter->builder, pointer, terms[t]);
        } else {
            assert(lanes);
            *lanes = combine(emitter, OP_ADD, *lanes, terms[t]);
        }
    }
    return pointer;
}

// The rows of a tile part ways just outside the innermost loop of its reduction. Any earlier, each
// would keep a pointer of its own alive through every loop around that.
static LoopInst *address_of(Emitter *emitter, const Storage *storage, Sym offset, Sym row,
                            LoopInst **lanes) {
    LoopBuilder *builder = &emitter->builder;
    const Slab *slab = map_get(&emitter->slabs, storage);
    LoopInst *pointer = slab ? slab->pointer : emit_pointer(emitter, storage);
    if (slab) offset = sym_sub(offset, slab->start);
    int count;
    LoopInst **terms = evaluate_terms(emitter, offset, &(Map){0}, &count);
    int depth = emitter->reduction_depth;
    int outer = count - (depth && count && order_of(emitter, terms[count - 1]) >= depth);
    pointer = add_terms(emitter, pointer, terms, outer, lanes);
    if (depth && outer) pointer = loop_opaque(builder, pointer);
    if (row) pointer = loop_opaque(builder, loop_offset(builder, pointer, emit_sym(emitter, row)));
    pointer = add_terms(emitter, pointer, terms + outer, count - outer, lanes);
    return loop_advance(builder, pointer, (int64_t)offset->constant);
}

LoopInst *emit_address(Emitter *emitter, const Storage *storage, Sym offset, LoopInst **lanes) {
    return address_of(emitter, storage, offset, NULL, lanes);
}

LoopInst *emit_row_address(Emitter *emitter, const Storage *storage, Sym offset, Sym first) {
    Sym row = sym_sub(offset, first);
    row = sym_sub(row, sym_constant(row->table, row->constant));
    return address_of(emitter, storage, sym_sub(offset, row), row->term_count ? row : NULL, NULL);
}

LoopInst *emit_counted_loop(Emitter *emitter, const Facts *facts, Sym end, Sym step) {
    enum { MANY = 1 << 16 };
    LoopBuilder *builder = &emitter->builder;
    LoopInst *to = emit_sym(emitter, end), *by = emit_sym(emitter, step);
    LoopInst *loop = loop_open_for(builder, loop_integer(builder, 0), to, by);
    Int128 most = prove_high(facts, end), least = sym_range(step).low;
    if (least < 1) least = 1;
    if (end->term_count && most > 0 && most / least < MANY)
        loop->number = (int64_t)((most - 1) / least + 1);
    return loop;
}

LoopInst *emit_storage_bytes(Emitter *emitter, const Storage *storage, const Facts *facts) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *bytes = emit_sym(emitter, storage_bytes(storage));
    if (prove_at_most(facts, storage_bytes(storage), INT64_MAX)) return bytes;
    // In floats, the product neither wraps nor overflows on its way to an extent of 0.
    LoopType f64 = loop_type(DTYPE_F64, 1);
    const Shape *shape = &storage->frame->shape;
    LoopInst *rough = NULL;
    for (int d = 0; d < shape->rank; d++)
        rough = combine(emitter, OP_MUL, rough,
                        loop_convert(builder, emit_sym(emitter, shape->extents[d]), DTYPE_F64));
    LoopInst *limit = loop_constant(builder, f64, constant_integer(SIZE_LIMIT));
    return loop_where(builder, loop_binary(builder, OP_LT, rough, limit), bytes,
                      loop_integer(builder, -1));
}

// Adds up the costs in the table of operations. A loop variable counts as halfway through its loop,
// and what cannot be known beforehand as a modest constant.
#include "schedule/cost.h"

enum { UNKNOWN = 64 };

typedef struct Unknowns {
    const Inst *outermost;
    LIST(Sym) from, to;
} Unknowns;

static Sym made_known(Sym sym, const Inst *outermost);

static void note_unknown(const Atom *atom, void *context) {
    Unknowns *unknowns = context;
    const Inst *origin = atom->kind == ATOM_VARIABLE ? atom->origin : NULL;
    if (!origin ||
        (origin != unknowns->outermost && !block_contains(unknowns->outermost->body, origin)))
        return;
    SymTable *syms = atom->self->table;
    Sym value = sym_constant(syms, UNKNOWN < atom->high ? UNKNOWN : atom->high);
    if (origin->op == OP_FOR)
        value = sym_div(sym_add_int(made_known(origin->count, unknowns->outermost), -1),
                        sym_constant(syms, 2));
    LIST_PUSH(sym_arena(syms), unknowns->from, atom->self);
    LIST_PUSH(sym_arena(syms), unknowns->to, value);
}

static Sym made_known(Sym sym, const Inst *outermost) {
    Unknowns unknowns = {.outermost = outermost};
    sym_visit(sym, note_unknown, &unknowns);
    return sym_substitute(sym, unknowns.from.count, unknowns.from.items, unknowns.to.items);
}

// In operations on one lane; a scalar operation takes the time of `lanes` of them.
static Sym block_work(const Block *block, SymTable *syms, int lanes, const Inst *outermost) {
    Sym work = sym_constant(syms, 0);
    BLOCK_EACH (inst, block) {
        Sym own;
        if (inst->op == OP_FOR || inst->op == OP_LOOP || inst->op == OP_IF) {
            own = sym_add_int(block_work(inst->body, syms, lanes, outermost), lanes);
            if (inst->op == OP_FOR) own = sym_mul(own, made_known(inst->count, outermost));
            if (inst->op == OP_LOOP) own = sym_mul_int(own, UNKNOWN);
            if (inst->op == OP_IF)
                own = sym_add(own, block_work(inst->otherwise, syms, lanes, outermost));
        } else {
            const Shape *shape =
                inst->op == OP_STORE || inst->op == OP_SCATTER   ? &inst->view->map.shape
                : op_info(inst->op)->op_class == CLASS_REDUCTION ? &inst->operands[0]->shape
                                                                 : &inst->shape;
            own = shape->rank ? made_known(shape_size(syms, shape), outermost)
                              : sym_constant(syms, lanes);
            own = sym_mul_int(
                own, inst->op == OP_LOAD || inst->op == OP_STORE ? 3 : op_info(inst->op)->cost);
        }
        work = sym_add(work, own);
    }
    return work;
}

Sym estimate_iteration(const Target *target, const Inst *loop, const Inst *outermost) {
    SymTable *syms = loop->count->table;
    int lanes = target->vector_bits / 32;
    Sym work = block_work(loop->body, syms, lanes, outermost);
    return sym_add_int(sym_div(work, sym_constant(syms, (Int128)2 * lanes)), 1);
}

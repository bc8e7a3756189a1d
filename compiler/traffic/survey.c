// Marks a kernel's instructions for a walk: forward with what only tensors' contents decide, and
// backward with what the charges depend on. Each goes on until nothing changes.
#include "traffic/count.h"

typedef struct Survey {
    Walk *walk;
    bool changed;
    bool found; // The answer of a visit to atoms.
} Survey;

// The innermost loop. A block's depth is the number of blocks around it.
typedef struct Around {
    int depth;     // Of its body.
    bool may_skip; // An unknown jump has been passed.
} Around;

typedef struct Scope {
    int depth;
    int doubt; // The depth of the innermost block that may or may not get this far; or 0.
    bool is_doubtful;
    Around *around;
} Scope;

Cell *survey_cell(Walk *walk, const void *key) {
    Cell *cell = map_get(&walk->cells, key);
    if (cell) return cell;
    cell = NEW(walk->ledger->arena, Cell);
    map_put(walk->ledger->arena, &walk->cells, key, cell);
    return cell;
}

static void raise_flag(Survey *survey, bool *flag, bool condition) {
    survey->changed |= condition && !*flag;
    *flag |= condition;
}

static void find_unknown(const Atom *atom, void *context) {
    Survey *survey = context;
    survey->found |= survey_cell(survey->walk, atom)->is_unknown;
}

static bool is_unknown(Walk *walk, Sym sym) {
    Survey survey = {walk};
    sym_visit(sym, find_unknown, &survey);
    return survey.found;
}

// Forward.

static void doubt_block(Survey *survey, const Block *block, Scope scope);

static void doubt_loop(Survey *survey, const Inst *loop, Scope scope) {
    Walk *walk = survey->walk;
    Mark *mark = &walk->marks[loop->id];
    raise_flag(survey, &mark->is_unknown,
               loop->op == OP_FOR ? is_unknown(walk, loop->count) : mark->is_cut);
    Around around = {++scope.depth, mark->is_cut || mark->is_unknown};
    scope.around = &around;
    doubt_block(survey, loop->body, scope);
}

static void doubt_inst(Survey *survey, const Inst *inst, Scope scope) {
    Walk *walk = survey->walk;
    Mark *mark = &walk->marks[inst->id];
    bool unknown = inst->shape.rank > 0;
    for (int i = 0; i < inst->operand_count; i++)
        unknown |= walk->marks[inst->operands[i]->id].is_unknown;
    switch (inst->op) {
    case OP_SYM: unknown = is_unknown(walk, inst->sym); break;
    case OP_PARAMETER: unknown = !walk->arguments[inst->index]; break;
    case OP_LOAD:
        unknown =
            !view_is_variable(inst->view) || survey_cell(walk, inst_storage(inst))->is_unknown;
        break;
    case OP_ALLOCATE: survey_cell(walk, inst->storage)->depth = scope.depth; break;
    case OP_BIND:
        raise_flag(survey, &survey_cell(walk, sym_atom(inst->sym))->is_unknown, unknown);
        break;
    case OP_STORE:
    case OP_SCATTER: {
        Cell *cell = survey_cell(walk, inst_storage(inst));
        unknown |= !view_is_variable(inst->view) || cell->depth < scope.doubt;
        raise_flag(survey, &cell->is_unknown, unknown);
        break;
    }
    case OP_CHECK: unknown |= scope.doubt > 0; break;
    case OP_BREAK:
    case OP_CONTINUE:
        unknown = scope.doubt >= scope.around->depth;
        scope.around->may_skip |= unknown;
        raise_flag(survey, &walk->marks[inst_loop(inst)->id].is_cut,
                   unknown && inst->op == OP_BREAK);
        break;
    case OP_IF:
        scope.depth++;
        unknown |= walk->manner == MANNER_ROUGH;
        if (unknown) scope.doubt = scope.depth;
        doubt_block(survey, inst->body, scope);
        doubt_block(survey, inst->otherwise, scope);
        break;
    case OP_FOR:
    case OP_LOOP: doubt_loop(survey, inst, scope); break;
    default: break;
    }
    raise_flag(survey, &mark->is_unknown, unknown);
}

static void doubt_block(Survey *survey, const Block *block, Scope scope) {
    BLOCK_EACH (inst, block) {
        if (scope.around->may_skip) {
            scope.is_doubtful = true;
            if (scope.doubt < scope.around->depth) scope.doubt = scope.around->depth;
        }
        survey->walk->marks[inst->id].is_doubtful = scope.is_doubtful;
        survey->walk->marks[inst->id].is_guessed = scope.doubt > 0;
        doubt_inst(survey, inst, scope);
    }
}

// Backward.

static void need_atom(const Atom *atom, void *context) {
    Survey *survey = context;
    raise_flag(survey, &survey_cell(survey->walk, atom)->is_needed, true);
}

static void need_charges(Survey *survey, Charge *charge) {
    for (; charge; charge = charge->next) {
        for (int axis = 0; axis < charge->shape.rank; axis++)
            charge->is_unknown |= is_unknown(survey->walk, charge->shape.extents[axis]);
        for (int axis = 0; axis < charge->shape.rank && !charge->is_unknown; axis++)
            sym_visit(charge->shape.extents[axis], need_atom, survey);
    }
}

static bool need_block(Survey *survey, const Block *block);

// Whether a statement matters to what has been found to matter.
static bool matters(Survey *survey, const Inst *inst) {
    Walk *walk = survey->walk;
    switch (inst->op) {
    case OP_BIND: return survey_cell(walk, sym_atom(inst->sym))->is_needed;
    case OP_ALLOCATE: return survey_cell(walk, inst->storage)->is_needed;
    case OP_STORE: return survey_cell(walk, inst_storage(inst))->is_needed;
    case OP_CHECK: return walk->manner == MANNER_CHECKING;
    case OP_BREAK:
    case OP_CONTINUE: return walk->marks[inst_loop(inst)->id].is_needed;
    case OP_IF: {
        bool is_busy = need_block(survey, inst->body);
        return need_block(survey, inst->otherwise) || is_busy;
    }
    case OP_FOR:
    case OP_LOOP: return need_block(survey, inst->body);
    default: return false;
    }
}

static void need_inputs(Survey *survey, const Inst *inst) {
    Walk *walk = survey->walk;
    for (int i = 0; i < inst->operand_count; i++)
        raise_flag(survey, &walk->marks[inst->operands[i]->id].is_needed, true);
    if (inst->op == OP_SYM) sym_visit(inst->sym, need_atom, survey);
    if (inst->op == OP_FOR) sym_visit(inst->count, need_atom, survey);
    if (inst->op == OP_LOAD)
        raise_flag(survey, &survey_cell(walk, inst_storage(inst))->is_needed, true);
    if (inst->op == OP_STORE || inst->op == OP_BREAK)
        for (const Inst *loop = inst_loop(inst); loop; loop = inst_loop(loop))
            walk->marks[loop->id].is_ordered = true;
}

// Returns whether anything in the block is busy.
static bool need_block(Survey *survey, const Block *block) {
    bool is_busy = false;
    for (const Inst *inst = block->last; inst; inst = inst->previous) {
        Mark *mark = &survey->walk->marks[inst->id];
        Charge *charges = survey->walk->ledger->charges[inst->id];
        need_charges(survey, charges);
        raise_flag(survey, &mark->is_needed,
                   matters(survey, inst) && (!mark->is_unknown || inst_owns_blocks(inst)));
        if (mark->is_needed && !mark->is_unknown) need_inputs(survey, inst);
        mark->is_busy = mark->is_needed || charges;
        is_busy |= mark->is_busy;
    }
    return is_busy;
}

void survey_run(Walk *walk) {
    const Function *kernel = walk->ledger->kernel;
    Survey survey = {walk};
    do {
        survey.changed = false;
        Scope top = {.around = &(Around){0}};
        doubt_block(&survey, kernel->entry, top);
        doubt_block(&survey, kernel->body, top);
    } while (survey.changed);
    do {
        survey.changed = false;
        need_block(&survey, kernel->body);
        need_block(&survey, kernel->entry);
    } while (survey.changed);
}

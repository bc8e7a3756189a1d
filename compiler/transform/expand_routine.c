// Gives each `routine` its code, and the memory that it reads and writes. Those are the program's
// own tensors where they are dense, so that `y = sort(x)` copies nothing:
//
//     %1 = load x
//     %2 = routine sort_rows 0, %1      ->      invoke sort_rows into y
//     store y = %2
#include "transform/expand.h"

// A routine, and what comes of its value.
typedef struct Site {
    Inst *routine, *user;
    int uses;
} Site;

typedef struct Sites {
    Arena *arena;
    LIST(Site *) all;
    Map by_value;
} Sites;

static void note_inst(Inst *inst, void *context) {
    Sites *sites = context;
    for (int i = 0; sites->all.count && i < inst->operand_count; i++) {
        Site *site = map_get(&sites->by_value, inst->operands[i]);
        if (site) site->user = inst, site->uses++;
    }
    if (inst->op != OP_ROUTINE) return;
    Site *site = MAKE(sites->arena, Site, inst);
    LIST_PUSH(sites->arena, sites->all, site);
    map_put(sites->arena, &sites->by_value, inst, site);
}

static bool is_dense(const View *view) {
    const Shape *shape = &view->map.shape;
    Sym stride = sym_constant(shape->extents[0]->table, dtype_bytes(view->frame->dtype));
    for (int d = shape->rank - 1; d >= 0; stride = sym_mul(stride, shape->extents[d--]))
        if (!sym_is(shape->extents[d], 1) && view_stride(view, d) != stride) return false;
    return true;
}

// The dense storage that holds `value` when `site` is reached, or NULL.
static const View *holder(const Inst *value, const Inst *site) {
    while (value->op == OP_RESHAPE) value = value->operands[0];
    if (value->op != OP_LOAD || !value->shape.rank || !is_dense(value->view)) return NULL;
    const Storage *storage = value->view->frame->storage;
    for (const Inst *inst = value; storage->kind != STORAGE_IN && inst != site; inst = inst->next)
        if (!inst || inst_owns_blocks(inst) ||
            ((inst_writes(inst) || inst->op == OP_INVOKE) && inst->view->frame->storage == storage))
            return NULL;
    return value->view;
}

// The store that a routine can make in place of giving a value, or NULL.
static Inst *direct_store(const Site *site) {
    Inst *store = site->user, *operand = site->routine->operands[0];
    if (site->uses != 1 || store->op != OP_STORE || store->block != site->routine->block ||
        !is_dense(store->view))
        return NULL;
    const View *source = holder(operand, store);
    bool overlaps = source && source->frame->storage == store->view->frame->storage;
    return overlaps || (!source && holder(operand, site->routine)) ? NULL : store;
}

static const View *as_matrix(const View *view, const Shape *shape) {
    Shape rows = *shape;
    Sym width = rows.extents[--rows.rank];
    Shape matrix = {2, {shape_size(width->table, &rows), width}};
    return view_reframe(view, view->frame->dtype, &matrix, sym_constant(width->table, 0), NULL);
}

static const View *new_storage(Builder *builder, const char *name, const Inst *like) {
    return view_whole(build_allocate(builder, name, like->dtype, &like->shape));
}

static void expand_site(Expander *expander, const Site *site) {
    Inst *routine = site->routine, *operand = routine->operands[0], *store = direct_store(site);
    Builder builder = builder_before(expander->builder.function, store ? store : routine);
    const View *source = holder(operand, builder.before);
    if (!source) build_store(&builder, source = new_storage(&builder, "rows", operand), operand);
    const View *whole = store ? store->view : new_storage(&builder, "result", routine);
    const View *result = as_matrix(whole, &routine->shape);
    Function *instance =
        check_routine(expander->library, routine, result, as_matrix(source, &operand->shape));
    expand_cleanup(&(Expander){.builder = {builder.arena, instance}}, false);
    build_inst(&builder, &(Inst){OP_INVOKE, .view = result, .instance = instance});
    if (store) {
        inst_remove(store);
        inst_remove(routine);
    } else {
        routine->op = OP_LOAD, routine->operand_count = 0, routine->view = whole;
    }
}

void expand_routines(Expander *expander) {
    Sites sites = {expander->builder.arena};
    block_walk(expander->builder.function->body, note_inst, &sites);
    LIST_EACH (site, sites.all)
        if ((*site)->uses) expand_site(expander, *site);
}

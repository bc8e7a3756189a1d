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
    const Function *kernel;
    LIST(Site *) all;
    Map by_value;
    Map copies; // From an operand to the storage that it was put in.
} Sites;

// A GPU's threads cannot move an element that is not aligned.
static bool is_usable(const Function *kernel, const View *view) {
    return view_is_dense(view) && (kernel->device == DEVICE_CPU || frame_is_aligned(view->frame));
}

// The dense storage that holds `value` when `site` is reached, or NULL.
static const View *holder(const Function *kernel, const Inst *value, const Inst *site) {
    while (value->op == OP_RESHAPE) value = value->operands[0];
    if (value->op != OP_LOAD || !value->shape.rank || !is_usable(kernel, value->view)) return NULL;
    const Storage *storage = value->view->frame->storage;
    for (const Inst *inst = value; storage->kind != STORAGE_IN && inst != site; inst = inst->next)
        if (!inst || inst_owns_blocks(inst) ||
            ((inst_writes(inst) || inst->op == OP_INVOKE) && inst_storage(inst) == storage))
            return NULL;
    return value->view;
}

// A gather from a stored vector at the places of a mask packs its elements, with no list of places.
static void fuse_selection(Arena *arena, const Function *kernel, Inst *gather) {
    Inst *source = gather->operands[0], *places = gather->operands[1];
    if (places->op != OP_ROUTINE || places->callee != library_find("list_places") ||
        places->variant || places->shape.rank != 1 || source->shape.rank != 1 ||
        source->shape.extents[0] != places->operands[0]->shape.extents[0] ||
        dtype_kind(source->dtype) == KIND_COMPLEX || dtype_bytes(source->dtype) < 4 ||
        !holder(kernel, source, gather))
        return;
    gather->op = OP_ROUTINE, gather->callee = library_find("select_elements"), gather->variant = 0;
    gather->operands = NEW_ARRAY(arena, Inst *, 2);
    gather->operands[0] = places->operands[0], gather->operands[1] = source;
}

static void note_inst(Inst *inst, void *context) {
    Sites *sites = context;
    if (inst->op == OP_GATHER) fuse_selection(sites->arena, sites->kernel, inst);
    for (int i = 0; sites->all.count && i < inst->operand_count; i++) {
        Site *site = map_get(&sites->by_value, inst->operands[i]);
        if (site) site->user = inst, site->uses++;
    }
    if (inst->op != OP_ROUTINE) return;
    Site *site = MAKE(sites->arena, Site, inst);
    LIST_PUSH(sites->arena, sites->all, site);
    map_put(sites->arena, &sites->by_value, inst, site);
}

// The store that a routine can make in place of giving a value, or NULL.
static Inst *direct_store(const Function *kernel, const Site *site) {
    Inst *store = site->user, *routine = site->routine;
    if (site->uses != 1 || store->op != OP_STORE || store->block != routine->block ||
        !is_usable(kernel, store->view))
        return NULL;
    for (int i = 0; i < routine->operand_count; i++) {
        const View *source = holder(kernel, routine->operands[i], store);
        if (source ? source->frame->storage == inst_storage(store)
                   : holder(kernel, routine->operands[i], routine) != NULL)
            return NULL;
    }
    return store;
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

// A copy is made where the value is, so that every routine that takes it can share that.
static const View *operand_view(Sites *sites, Function *kernel, Inst *value, const Inst *site) {
    const View *view = holder(kernel, value, site);
    if (view || (view = map_get(&sites->copies, value))) return view;
    Builder builder = builder_after(kernel, value);
    view = new_storage(&builder, "rows", value);
    build_store(&builder, view, value);
    map_put(sites->arena, &sites->copies, value, view);
    return view;
}

static Function *instantiate(Expander *expander, Runner runner, const Inst *routine,
                             const View *const *views) {
    Function *instance = check_routine(expander->library, runner, routine, views);
    expand_cleanup(&(Expander){.builder = {expander->builder.arena, instance}}, false);
    return instance;
}

static void expand_site(Expander *expander, Sites *sites, const Site *site) {
    Function *kernel = expander->builder.function;
    Inst *routine = site->routine, *store = direct_store(kernel, site);
    Builder builder = builder_before(kernel, store ? store : routine);
    const View *views[1 + MAX_OPERANDS];
    for (int i = 0; i < routine->operand_count; i++) {
        Inst *operand = routine->operands[i];
        views[1 + i] =
            as_matrix(operand_view(sites, kernel, operand, builder.before), &operand->shape);
    }
    const View *whole = store ? store->view : new_storage(&builder, "result", routine);
    const View *result = views[0] = as_matrix(whole, &routine->shape);
    bool on_gpu = kernel->device == DEVICE_CUDA;
    Function *instance = instantiate(expander, on_gpu ? RUNNER_GPU : RUNNER_CPU, routine, views);
    if (on_gpu && inst_loop(routine))
        instance->for_team = instantiate(expander, RUNNER_TEAM, routine, views);
    build_inst(&builder, &(Inst){OP_INVOKE, .view = result, .instance = instance});
    if (store) {
        inst_remove(store);
        inst_remove(routine);
    } else {
        routine->op = OP_LOAD, routine->operand_count = 0, routine->view = whole;
    }
}

void expand_routines(Expander *expander) {
    Sites sites = {expander->builder.arena, expander->builder.function};
    block_walk(expander->builder.function->body, note_inst, &sites);
    LIST_EACH (site, sites.all)
        if ((*site)->uses) expand_site(expander, &sites, *site);
}

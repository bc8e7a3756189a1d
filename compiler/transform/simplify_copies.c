// Works on a tensor itself, in place of a copy that is only written back:
//
//     var new = u
//     new[1:-1] = u[2:] - u[:-2]        ->        u[1:-1] = u[2:] - u[:-2]
//     u = new
//
// That is the same if nothing touches `u` from the first change of `new` on.
#include "transform/simplify.h"

enum { MAX_SEARCHED = 2000 }; // Instructions in the life of a copy.

typedef struct Copy {
    const Storage *original, *copy;
    LIST(Inst *) accesses; // Of the copy.
    int searched;
    // What the statement in hand does.
    bool changes, reads_original, spoils;
} Copy;

static bool is_whole(const View *view) {
    return view_equal(view, view_whole(view->frame->storage));
}

static void inspect(Inst *inst, void *context) {
    Copy *copy = context;
    copy->searched++;
    copy->spoils |= inst->op == OP_PRINT || inst_is_jump(inst);
    if (!inst_accesses(inst)) return;
    const Frame *frame = inst->view->frame;
    if (frame->storage == copy->original) {
        *(inst_writes(inst) ? &copy->spoils : &copy->reads_original) = true;
    } else if (frame->storage == copy->copy) {
        copy->changes |= inst_writes(inst);
        copy->spoils |= frame != copy->copy->frame;
        LIST_PUSH(sym_arena(frame->offset->table), copy->accesses, inst);
    }
}

static void inspect_all(Copy *copy, Inst *inst) {
    inspect(inst, copy);
    inst_walk_blocks(inst, inspect, copy);
}

// Whether a store writes all of `to` with all that `from` holds just then.
static bool transfers(const Inst *store, const Storage *from, const Storage *to) {
    if (store->op != OP_STORE || inst_storage(store) != to) return false;
    const Inst *load = store->operands[0], *previous = store->previous;
    if (previous && previous->op == OP_ALLOCATE) previous = previous->previous;
    return previous && load == previous && load->op == OP_LOAD && inst_storage(load) == from &&
           is_whole(load->view) && is_whole(store->view);
}

// The store that writes the copy back, if it could have been the original all along.
static Inst *find_return(Copy *copy, Inst *start) {
    Inst *back = start->next;
    for (; back && !transfers(back, copy->copy, copy->original); back = back->next) {
        copy->reads_original = false;
        inspect_all(copy, back);
        if (copy->spoils || (copy->changes && copy->reads_original) ||
            copy->searched > MAX_SEARCHED)
            return NULL;
    }
    int count = copy->accesses.count;
    for (Inst *later = back ? back->next : NULL; later; later = later->next) {
        inspect_all(copy, later);
        if (copy->accesses.count > count || copy->searched > MAX_SEARCHED) return NULL;
    }
    return back;
}

static void coalesce(Inst *allocation, void *context) {
    (void)context;
    Inst *start = allocation->next, *load = allocation->previous;
    if (allocation->op != OP_ALLOCATE || !start || !load || load->op != OP_LOAD ||
        !load->shape.rank)
        return;
    Copy copy = {inst_storage(load), allocation->storage};
    if (!transfers(start, copy.original, copy.copy) ||
        !shape_identical(&copy.original->frame->shape, &copy.copy->frame->shape))
        return;
    Inst *back = find_return(&copy, start);
    if (!back) return;
    LIST_EACH (access, copy.accesses)
        (*access)->view = view_reindex(view_whole(copy.original), &(*access)->view->map);
    inst_remove(back);
}

void simplify_copies(Function *kernel) { block_walk(kernel->body, coalesce, NULL); }

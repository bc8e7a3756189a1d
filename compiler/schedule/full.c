// Gives a program's own tiles a second version of their code. The extent of a tile is
// `minimum(T, what is left)`, and nearly every tile is full:
//
//     if 64 - minimum(64, N - 64 * j) <= 0
//       nest writing y over $0: 64
//     else
//       nest writing y over $0: minimum(64, N - 64 * j)
//
// The first has constant extents, so its loops need no tails.
#include "schedule/scheduler.h"

enum { MAX_TILE_EXTENTS = 6 };

// Atoms of that kind, each with the operand that it equals in a full tile, and a polynomial that is
// 0 or less if all tiles are full.
typedef struct FullTiles {
    int count;
    Sym atoms[MAX_TILE_EXTENTS], values[MAX_TILE_EXTENTS];
    Sym excess, extent;
} FullTiles;

static void note_tile_extent(const Atom *atom, void *context) {
    FullTiles *full = context;
    if (atom->kind != ATOM_MIN || full->count == MAX_TILE_EXTENTS) return;
    for (int i = 0; i < full->count; i++)
        if (full->atoms[i] == atom->self) return;
    for (int side = 0; side < 2; side++) {
        Sym value = side ? atom->right : atom->left;
        int64_t extent = 0;
        if (!sym_is_constant(sym_substitute(full->extent, 1, &atom->self, &value), &extent) ||
            extent < 2)
            continue;
        // The extent is largest in a full tile, unless the atom is subtracted.
        Sym slope =
            sym_sub(sym_substitute(full->extent, 1, &atom->self, (Sym[]){sym_add_int(value, 1)}),
                    sym_constant(value->table, extent));
        if (!sym_is(slope, 1)) continue;
        Sym excess = sym_sub(value, atom->self);
        full->excess = full->count ? sym_max(full->excess, excess) : excess;
        full->atoms[full->count] = atom->self;
        full->values[full->count++] = value;
        return;
    }
}

void schedule_tiled(Scheduler *s, Stages stages, Threading threading, Actions *out) {
    Graph *graph = s->graph;
    FullTiles full = {0};
    LIST_EACH (stage, stages) {
        for (int a = 0; a < (*stage)->rank; a++) {
            full.extent = (*stage)->ranges[a].extent;
            sym_visit(full.extent, note_tile_extent, &full);
        }
    }
    if (full.count && decide_flag(s, stages.items[stages.count - 1], KNOB_FULL, true)) {
        Scheduler twin = *s;
        twin.locals = (Map){0};
        Stages constant = {0};
        LIST_EACH (stage, stages) {
            LIST_PUSH(graph->arena, constant,
                      stage_substitute(graph, stage_part(graph, *stage, "full"), full.count,
                                       full.atoms, full.values));
            Nodes accesses = stage_accesses(graph, *stage);
            LIST_EACH (access, accesses) {
                const Storage *storage = (*access)->frame->storage;
                map_put(graph->arena, &twin.locals, storage, map_get(&s->locals, storage));
            }
        }
        Action *choice = add_choice(s, full.excess, graph->zero, out);
        schedule_stages(&twin, constant, threading, &choice->body);
        out = &choice->otherwise;
    }
    schedule_stages(s, stages, threading, out);
}

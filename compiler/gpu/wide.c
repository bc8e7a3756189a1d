// Finds the accesses of a deal that can move a step's points at once. Each must then be aligned to
// all those bytes, in every step of every row. For four f32s of `x[i, $1 + k]` the host tests that
//
//     the address of x,  4 * N,  4 * k
//
// are multiples of 16. An access that cannot be aligned where the earlier ones are, such as a
// stencil's neighbour, goes an element at a time.
#include "gpu/launcher.h"

static bool contradicts(const Wide *wide, Multiple multiple) {
    Sym zero = sym_constant(multiple.value->table, 0);
    for (int i = -1; i < wide->multiples.count; i++) {
        Multiple known = i < 0 ? (Multiple){zero, multiple.modulus} : wide->multiples.items[i];
        Sym gap = sym_sub(multiple.value, known.value);
        int modulus = known.modulus < multiple.modulus ? known.modulus : multiple.modulus;
        if (size_is_never_multiple(gap, modulus)) return true;
    }
    return false;
}

static bool demand(Team *team, Wide *wide, Multiple multiple) {
    Graph *graph = team->s->graph;
    if (!multiple.value || mentions_any(multiple.value, &team->inner, NULL) ||
        graph_axes_of(graph, multiple.value) || graph_is_gathered(graph, multiple.value))
        return false;
    if (sym_content(multiple.value) % multiple.modulus == 0) return true;
    if (contradicts(wide, multiple)) return false;
    LIST_EACH (known, wide->multiples)
        if (known->value == multiple.value && known->modulus >= multiple.modulus) return true;
    LIST_PUSH(graph->arena, wide->multiples, multiple);
    return true;
}

static bool demand_aligned(Team *team, Wide *wide, const Deal *deal, const Node *access) {
    Graph *graph = team->s->graph;
    int bytes = deal->width * dtype_bytes(access->dtype);
    LIST(Sym) variables = {0};
    for (int i = 0; i < deal->rank - 1; i++)
        LIST_PUSH(graph->arena, variables, graph->axes[deal->order[i]]);
    for (int k = 0; k < access->operand_count; k++)
        LIST_PUSH(graph->arena, variables, graph->gathered[k]);
    LIST_EACH (d, team->action->dimensions) LIST_PUSH(graph->arena, variables, d->offset);
    LIST_EACH (index, team->indices) LIST_PUSH(graph->arena, variables, *index);
    Multiple multiple = {.modulus = bytes < WIDE_BYTES ? bytes : WIDE_BYTES};
    Sym rest = access->offset;
    LIST_EACH (variable, variables) {
        multiple.value = sym_coefficient(rest, *variable);
        if (!demand(team, wide, multiple)) return false;
        rest = sym_substitute(rest, 1, variable, &graph->zero);
    }
    multiple.value = stage_at_start(graph, deal->stage, rest);
    return demand(team, wide, multiple);
}

bool wide_choose(Team *team, Wide *wide, Deal *deal) {
    Graph *graph = team->s->graph;
    if (!deal->rank || deal->width == 1) return false;
    int last = deal->order[deal->rank - 1];
    Sym bytes = sym_mul_int(deal->stage->ranges[last].extent, WIDE_BYTES / deal->width);
    if (!demand(team, wide, (Multiple){bytes, WIDE_BYTES})) {
        LIST_PUSH(graph->arena, wide->multiples, (Multiple){graph->one, WIDE_BYTES}); // Never.
        return false;
    }
    Nodes accesses = stage_accesses(graph, deal->stage);
    LIST_EACH (item, accesses) {
        const Node *access = *item;
        const Storage *storage = access->frame->storage;
        if (map_get(&team->own, storage) || read_guard(access) ||
            read_walk(graph, access, last) != WALK_DENSE)
            continue;
        int known = wide->multiples.count;
        if (!demand_aligned(team, wide, deal, access)) {
            wide->multiples.count = known;
            continue;
        }
        LIST_PUSH(graph->arena, deal->wide, access);
        bool is_new = storage->kind != STORAGE_LOCAL && !storage->contents;
        LIST_EACH (parameter, wide->parameters) is_new &= *parameter != storage;
        if (is_new) LIST_PUSH(graph->arena, wide->parameters, storage);
    }
    return deal->wide.count > 0;
}

Sym wide_excess(Scheduler *s, const Wide *wide, Actions *out) {
    Graph *graph = s->graph;
    Sym excess = graph->zero;
    LIST_EACH (multiple, wide->multiples)
        excess = sym_add(excess, sym_mod(multiple->value, graph_number(graph, multiple->modulus)));
    LIST_EACH (parameter, wide->parameters) {
        Sym address = graph_variable(graph, "address", INT64_MIN, INT64_MAX);
        action_add(graph, (Action){ACTION_ADDRESS, .variable = address, .storage = *parameter},
                   out);
        excess = sym_add(excess, sym_mod(address, graph_number(graph, WIDE_BYTES)));
    }
    return excess;
}

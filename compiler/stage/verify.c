// Checks the rules of `tree.h`: that each variable, scalar and storage is in scope wherever it is
// used, that each action belongs to the tree's state, and that no run breaks its stage's order.
#include "stage/tree.h"

typedef struct Verifier {
    const Tree *tree;
    Arena *arena;
    Map visible;
    LIST(const void *) declared; // What is in `visible`, oldest first.
    Map stage_names;
    int loops; // Around the action in hand.
    Span span;
    const char *problem;
} Verifier;

static void expect(Verifier *v, bool holds, const char *what, const char *rule) {
    if (!holds && !v->problem)
        v->problem = arena_format(v->arena, "line %d: `%s` %s",
                                  v->span.source ? span_position(v->span).line : 0, what, rule);
}

static void declare(Verifier *v, const void *thing) {
    map_put(v->arena, &v->visible, thing, thing);
    LIST_PUSH(v->arena, v->declared, thing);
}

static void forget_since(Verifier *v, int count) {
    while (v->declared.count > count)
        map_put(v->arena, &v->visible, v->declared.items[--v->declared.count], NULL);
}

static void verify_atom(const Atom *atom, void *context) {
    Verifier *v = context;
    if (atom->kind != ATOM_VARIABLE || map_get(&v->visible, atom->self)) return;
    Sym definition = map_get(&v->tree->graph->definitions, atom->self);
    expect(v, definition, atom->name, "is not in scope");
    if (definition) sym_visit(definition, verify_atom, v), declare(v, atom->self);
}

static void verify_sym(Verifier *v, Sym sym) {
    if (sym) sym_visit(sym, verify_atom, v);
}

static void verify_storage(Verifier *v, const Storage *storage) {
    expect(v, storage->kind != STORAGE_LOCAL || map_get(&v->visible, storage), storage->name,
           "is not allocated here");
}

static void verify_node(Verifier *v, const Node *node) {
    if (!node || map_get(&v->visible, node)) return;
    expect(v, node->kind != NODE_SCALAR, node->name, "is not in scope");
    if (node->frame) verify_storage(v, node->frame->storage);
    verify_sym(v, node->offset);
    for (int i = 0; i < node->operand_count; i++) verify_node(v, node->operands[i]);
    declare(v, node);
}

static void verify_output(Verifier *v, const Stage *stage, const Output *output) {
    verify_node(v, output->place);
    verify_node(v, output->value);
    verify_node(v, output->interim);
    verify_sym(v, output->resume);
    verify_sym(v, output->unfinished);
    expect(v, output->place->frame->storage->kind != STORAGE_IN, stage->name, "writes an input");
    expect(v, output->value->dtype == output->place->dtype, stage->name, "stores another dtype");
}

static void verify_stage(Verifier *v, const Stage *stage) {
    int outer = v->declared.count;
    v->span = stage->span;
    for (int a = 0; a < stage->rank; a++) {
        verify_sym(v, stage->ranges[a].start);
        verify_sym(v, stage->ranges[a].extent);
    }
    for (int a = 0; a < stage->rank; a++) declare(v, v->tree->graph->axes[a]);
    bool reduces = false;
    LIST_EACH (output, stage->outputs) {
        verify_output(v, stage, output);
        reduces |= output->combine != OP_NONE;
    }
    expect(v, reduces == (stage->reduced != 0), stage->name,
           "has no match between its reduced axes and its outputs");
    for (int m = 0; stage->carry && m < stage_members(stage); m++)
        verify_node(v, stage->carry->state[m]);
    if (stage->carry) verify_node(v, stage->carry->lost), verify_sym(v, stage->carry->resume);
    LIST_EACH (prefetch, stage->prefetches) verify_node(v, prefetch->access);
    forget_since(v, outer);
}

// `open` is the axes that the runs have yet to enter.
static void verify_runs(Verifier *v, const Nest *nest, Runs runs, AxisSet open) {
    const Stage *stage = nest->stage;
    LIST_EACH (run, runs) {
        AxisSet axis = AXIS(run->axis);
        bool reduced = stage->reduced & axis;
        expect(v, open & axis && !(reduced && open & ~stage->reduced), stage->name,
               "has its loops out of order");
        expect(v,
               run->copies >= 1 && run->copies <= MAX_UNROLL &&
                   (run->lanes == 1 ||
                    (run->axis == nest->tile.vector && run->lanes == nest->tile.lanes)),
               stage->name, "has a step that is not of its tile");
        expect(v, !(stage->ordered & axis) || run->copies * run->lanes == 1, stage->name,
               "takes colliding points together");
        expect(v,
               !reduced || run->copies == 1 ||
                   !(run->ragged || (stage->running && !sym_is(run->spacing, run->lanes))),
               stage->name, "repeats or reorders the points of a reduction");
        int outer = v->declared.count;
        verify_sym(v, run->start);
        verify_sym(v, run->length);
        verify_sym(v, run->spacing);
        if (run->counter) declare(v, run->counter);
        verify_sym(v, run->more);
        verify_runs(v, nest, run->inside, run->more ? open : open & ~axis);
        forget_since(v, outer);
    }
}

static void verify_nest(Verifier *v, const Nest *nest) {
    int outer = v->declared.count;
    verify_stage(v, nest->stage);
    expect(v, !(stage_axes(nest->stage) & ~nest->axes), nest->stage->name,
           "has an axis with no loop");
    if (nest->address) declare(v, nest->address);
    verify_runs(v, nest, nest->runs, nest->axes);
    forget_since(v, outer);
}

static void verify_for(Verifier *v, const Action *loop) {
    expect(v, loop->dimensions.count == 1 || loop->parallel, "for",
           "is serial, with several dimensions");
    verify_sym(v, loop->crew.size), verify_sym(v, loop->crew.lane);
    expect(v, (loop->cycles != NULL) == (loop->parallel && v->tree->scheduled && !loop->crew.size),
           "for", "has cycles unless it is parallel and scheduled, or none if it is");
    verify_sym(v, loop->cycles);
    LIST_EACH (d, loop->dimensions)
        verify_sym(v, d->total), verify_sym(v, d->size), verify_sym(v, d->end);
    LIST_EACH (d, loop->dimensions) declare(v, d->offset), declare(v, d->extent);
}

static void verify_launch(Verifier *v, const Action *action) {
    const Launch *launch = action->launch;
    verify_sym(v, launch->team.size), verify_sym(v, launch->threads);
    verify_sym(v, launch->shared_bytes), verify_sym(v, launch->most_teams);
    LIST_EACH (d, action->dimensions) verify_sym(v, d->end), verify_sym(v, d->size);
    LIST_EACH (d, action->dimensions) declare(v, d->offset), declare(v, d->extent);
    declare(v, launch->team.lane), declare(v, launch->seat), declare(v, launch->number);
}

static void verify_deal(Verifier *v, const Deal *deal) {
    const Stage *stage = deal->stage;
    verify_stage(v, stage);
    verify_sym(v, deal->start), verify_sym(v, deal->end);
    verify_sym(v, deal->gap), verify_sym(v, deal->stride);
    verify_sym(v, deal->singly), verify_sym(v, deal->streak);
    expect(v,
           !stage->running && !(stage->ordered & stage_axes(stage)) &&
               (!stage->reduced || !(stage_axes(stage) & ~stage->reduced)),
           stage->name, "has points that threads cannot share out");
}

static void verify_round(Verifier *v, const Round *round) {
    for (int m = 0; m < stage_members(round->stage); m++) verify_storage(v, round->held[m]);
    if (round->carry) verify_storage(v, round->carry);
    verify_node(v, round->board);
    verify_sym(v, round->begun), verify_sym(v, round->part), verify_sym(v, round->parts);
}

static void verify_multiply(Verifier *v, const Multiply *m) {
    verify_stage(v, m->stage);
    AxisSet axes = AXIS(m->depth);
    for (const Factor *factor = m->factors; factor < m->factors + 2; factor++) {
        if (factor->copy) verify_storage(v, factor->copy->frame->storage);
        verify_sym(v, factor->copied);
        axes |= AXIS(factor->axis);
    }
    expect(v, m->stage->outputs.count == 1 && !(stage_axes(m->stage) & ~axes), m->stage->name,
           "is not one tile of a product");
}

static void verify_batch(Verifier *v, const Action *batch) {
    expect(v, !v->tree->scheduled, "batch", "is left after scheduling");
    LIST_EACH (local, batch->locals) declare(v, *local);
    LIST_EACH (stage, batch->stages) {
        const char *name = (*stage)->name;
        expect(v, name_once(v->arena, &v->stage_names, name) == name, name, "names two stages");
        verify_stage(v, *stage);
    }
}

static void verify_actions(Verifier *v, Actions actions);

// What an action declares for its own body.
static void verify_inside(Verifier *v, const Action *action) {
    int outer = v->declared.count;
    bool loops = action_is_loop(action) || action->launch;
    if (action->kind == ACTION_FOR || action->kind == ACTION_SIEVE) verify_for(v, action);
    verify_node(v, action->sieve);
    if (action->kind == ACTION_LAUNCH) verify_launch(v, action);
    if (action->kind == ACTION_BATCH) verify_batch(v, action);
    v->loops += loops;
    verify_actions(v, action->body);
    forget_since(v, outer);
    verify_actions(v, action->otherwise);
    forget_since(v, outer);
    v->loops -= loops;
}

static void verify_actions(Verifier *v, Actions actions) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        v->span = action->span;
        verify_node(v, action->value);
        LIST_EACH (value, action->values) verify_node(v, *value);
        switch (action->kind) {
        case ACTION_SCALAR: declare(v, action->scalar); break;
        case ACTION_BIND:
        case ACTION_ADDRESS:
        case ACTION_TICKET:
        case ACTION_CAPABILITY:
        case ACTION_THREADS: declare(v, action->variable); break;
        case ACTION_ALLOCATE:
            verify_sym(v, storage_bytes(action->storage));
            declare(v, action->storage);
            break;
        case ACTION_PRINT:
            for (int i = 0; i < action->source->item_count; i++)
                if (action->source->items[i].storage)
                    verify_storage(v, action->source->items[i].storage);
            break;
        case ACTION_INVOKE:
            LIST_EACH (parameter, action->source->instance->parameters)
                verify_storage(v, parameter->storage);
            break;
        case ACTION_BREAK:
        case ACTION_CONTINUE: expect(v, v->loops, "break` or `continue", "is in no loop"); break;
        case ACTION_NEST:
            expect(v, v->tree->scheduled, "nest", "comes before scheduling");
            verify_nest(v, action->nest);
            break;
        case ACTION_ROUND: verify_round(v, action->round); break;
        case ACTION_MULTIPLY: verify_multiply(v, action->multiply); break;
        case ACTION_DEAL: verify_deal(v, action->deal); break;
        default: verify_inside(v, action);
        }
    }
}

const char *tree_verify(const Tree *tree) {
    Verifier v = {tree, .arena = tree->graph->arena};
    for (int k = 0; k < MAX_RANK; k++) declare(&v, tree->graph->gathered[k]);
    for (int i = 0; i < tree->kernel->parameters.count; i++)
        if (tree->parameters[i]) declare(&v, tree->parameters[i]);
    verify_actions(&v, tree->entry);
    verify_actions(&v, tree->body);
    return v.problem;
}

// Finds what some actions would ask of a team. A launch cannot allocate, so the host needs a bound
// on every extent inside it. A bound is guessed, and then proved:
//
//     for i in N { t = x[:i + 1] }            i + 1 at the loop's ends: N
//     t = x[starts[i]:ends[i]]                one of the parameters' extents
#include "gpu/launcher.h"

enum { USEFUL_BOUND = 1 << 24 }; // A greater constant only says what dtype an extent came from.

typedef struct Guesser {
    Scheduler *s;
    const Facts *facts;
    const Map *inner; // A loop's variable has its greatest value here, and any other itself.
} Guesser;

// What the prover has said of one size under some facts. Each loop around it asks again.
typedef struct Proofs {
    Int128 high;
    Map answers; // For each guess: itself if it is a bound, and else these proofs.
} Proofs;

static Proofs *proofs_of(const Guesser *g, Sym size) {
    Arena *arena = g->s->graph->arena;
    Map *by_facts = map_get(g->s->proofs, size);
    if (!by_facts) map_put(arena, g->s->proofs, size, by_facts = NEW(arena, Map));
    const void *key = g->facts ? (const void *)g->facts : size;
    Proofs *proofs = map_get(by_facts, key);
    if (proofs) return proofs;
    proofs = MAKE(arena, Proofs, .high = prove_high(g->facts, size));
    map_put(arena, by_facts, key, proofs);
    return proofs;
}

static Sym tighten(const Guesser *g, Sym size, Sym best, Sym guess) {
    if (guess == best || mentions_any(guess, g->inner, NULL)) return best;
    Proofs *proofs = proofs_of(g, size);
    if (!map_get(&proofs->answers, guess))
        map_put(g->s->graph->arena, &proofs->answers, guess,
                prove_le(g->facts, size, guess) == ANSWER_YES ? (const void *)guess : proofs);
    if (map_get(&proofs->answers, guess) != guess) return best;
    return best ? sym_min(best, guess) : guess;
}

static Sym bound_by_parameters(const Guesser *g, Sym size) {
    Int128 high = proofs_of(g, size)->high;
    if (high <= g->s->tuning->team_points)
        return graph_number(g->s->graph, high < 0 ? 0 : (int64_t)high);
    Sym best = high < USEFUL_BOUND ? graph_number(g->s->graph, (int64_t)high) : NULL;
    Map tried = {0};
    LIST_EACH (parameter, g->s->schedule->tree.kernel->parameters) {
        for (int d = 0; parameter->storage && d < parameter->storage->frame->shape.rank; d++) {
            Sym extent = parameter->storage->frame->shape.extents[d];
            if (!map_get(&tried, extent)) best = tighten(g, size, best, extent);
            map_put(g->s->graph->arena, &tried, extent, extent);
        }
    }
    return best;
}

static Sym at_most(const Atom *atom, void *context) {
    const Guesser *g = context;
    Sym most = map_get(g->inner, atom->self);
    return most == atom->self ? bound_by_parameters(g, most) : most;
}

static Sym at_least(const Atom *atom, void *context) {
    const Guesser *g = context;
    return map_get(g->inner, atom->self) ? g->s->graph->zero : NULL;
}

// The checks inside may be all that keeps an extent in range, so it is clamped.
static Sym bound(Scheduler *s, Sym size, const Facts *facts, const Map *inner) {
    if (mentions_any(size, inner, NULL)) {
        Guesser g = {s, facts, inner};
        Sym best = bound_by_parameters(&g, size);
        best = tighten(&g, size, best, sym_rewrite(size, at_most, &g));
        size = tighten(&g, size, best, sym_rewrite(size, at_least, &g));
    }
    return size ? size_clamp(size, 0, SIZE_LIMIT) : NULL;
}

Sym survey_bytes(Scheduler *s, const Storage *storage, const Facts *facts, const Map *inner) {
    const Frame *frame = storage->frame;
    Sym bytes = graph_number(s->graph, dtype_bytes(frame->dtype));
    for (int d = 0; d < frame->shape.rank; d++) {
        Sym extent = bound(s, frame->shape.extents[d], facts, inner);
        if (!extent) return NULL;
        bytes = graph_name(s->graph, "bytes", size_product(bytes, extent));
    }
    return bytes;
}

void survey_enter(Scheduler *s, const Action *loop, Map *inner) {
    LIST_EACH (d, loop->dimensions) {
        Sym count = bound(s, d->end, loop->facts, inner);
        map_put(s->graph->arena, inner, d->offset, count ? sym_add_int(count, -1) : d->offset);
    }
}

const Facts *survey_local_facts(const Action *batch, const Storage *local) {
    LIST_EACH (stage, batch->stages)
        if (stage_touches(*stage, local)) return (*stage)->facts;
    return batch->facts;
}

typedef struct Surveyor {
    Scheduler *s;
    Map *inner;
    Survey found;
} Surveyor;

static Sym guess(Surveyor *v, Sym extent, const Facts *facts) {
    Sym most = bound(v->s, extent, facts, v->inner);
    return most ? most : graph_number(v->s->graph, v->s->tuning->uneven_points);
}

// The bound on a tile is close, but that on a row of a sparse matrix is the size of the matrix.
static Sym likely_of(const Surveyor *v, Sym extent, Sym most) {
    const Tuning *tuning = v->s->tuning;
    bool is_loose =
        mentions_any(extent, v->inner, NULL) && sym_range(most).high > tuning->team_points;
    return is_loose ? size_clamp(most, 0, tuning->uneven_points) : most;
}

static void raise_to(const Surveyor *v, const char *name, Sym *most, Sym size) {
    *most = graph_name(v->s->graph, name, sym_max(*most, size));
}

static void widen(Surveyor *v, Sym width, Sym likely, Sym work) {
    raise_to(v, "width", &v->found.width, width);
    raise_to(v, "width", &v->found.likely, likely);
    raise_to(v, "work", &v->found.work, work);
}

static void survey_stage(Surveyor *v, const Stage *stage) {
    Sym width = v->s->graph->one, likely = width, work = width;
    Sym steps = graph_number(v->s->graph, v->s->tuning->serial_points);
    AxisSet serial = stage->ordered | (stage->running ? stage->reduced : 0);
    if (scan_is_shared(v->s, stage) || scatter_is_shared(v->s, stage)) serial = 0;
    for (int a = 0; a < stage->rank; a++) {
        Sym extent = guess(v, stage->ranges[a].extent, stage->facts);
        work = size_product(work, extent);
        if (serial & stage->ordered & AXIS(a)) steps = size_product(steps, extent);
        if (serial & AXIS(a)) continue;
        width = size_product(width, extent);
        likely = size_product(likely, likely_of(v, stage->ranges[a].extent, extent));
    }
    widen(v, width, likely, serial & stage->ordered ? sym_max(work, steps) : work);
    v->found.touches_memory = true;
}

// A team shares out the results. It takes far longer over each element than a launch would.
static void survey_routine(Surveyor *v, const Action *action) {
    const Function *routine = action->source->instance;
    if (!routine->for_team) v->found.obstacle = "it sorts, or selects by a mask";
    Sym results = shape_size(v->s->graph->syms, &action->source->view->map.shape);
    Sym slowness = graph_number(v->s->graph, v->s->tuning->serial_points);
    Sym width = guess(v, results, action->facts);
    widen(v, width, likely_of(v, results, width),
          size_product(guess(v, routine->work, action->facts), slowness));
    v->found.touches_memory = true;
}

static void add_bytes(Surveyor *v, Sym bytes) {
    v->found.bytes =
        graph_name(v->s->graph, "bytes", size_clamp(sym_add(v->found.bytes, bytes), 0, SIZE_LIMIT));
}

static void survey_storage(Surveyor *v, const Storage *storage, const Facts *facts) {
    Sym bytes = survey_bytes(v->s, storage, facts, v->inner);
    if (bytes)
        add_bytes(v, bytes);
    else
        v->found.obstacle =
            arena_format(v->s->graph->arena, "nothing outside it bounds the size of %s",
                         storage_phrase(v->s->graph->arena, storage));
}

bool survey_is_narrow(const Scheduler *s, const Survey *body) {
    return sym_range(body->width).high <= s->tuning->thread_points;
}

bool survey_can_spread(const Scheduler *s, const Survey *body) {
    return survey_is_narrow(s, body) && !body->checks && !body->bytes->term_count &&
           body->bytes->constant <= s->tuning->thread_bytes;
}

static void survey_for(Surveyor *v, const Action *loop) {
    Survey body = survey_actions(v->s, loop->body, v->inner);
    Sym end = loop->dimensions.items->end, count = guess(v, end, loop->facts);
    Sym likely = likely_of(v, end, count), steps = body.steps;
    if (!loop->parallel) {
        widen(v, body.width, body.likely, body.work);
        if (survey_is_narrow(v->s, &body)) steps = sym_max(steps, likely);
    } else if (survey_can_spread(v->s, &body)) {
        widen(v, size_product(count, body.width), size_product(likely, body.likely),
              size_product(count, body.work));
        steps = v->s->graph->one;
    } else {
        Sym least = graph_number(v->s->graph, v->s->tuning->serial_points);
        widen(v, body.width, body.likely, size_product(count, sym_max(body.work, least)));
    }
    raise_to(v, "steps", &v->found.steps, steps);
    add_bytes(v, body.bytes);
    if (body.obstacle) v->found.obstacle = body.obstacle;
    v->found.checks |= body.checks;
    v->found.touches_memory |= body.touches_memory;
}

static void survey_list(Surveyor *v, Actions actions) {
    Graph *graph = v->s->graph;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->kind == ACTION_PRINT) v->found.obstacle = "it prints";
        if (action->kind == ACTION_INVOKE) survey_routine(v, action);
        if (action->kind == ACTION_BIND)
            map_put(graph->arena, v->inner, action->variable, action->variable);
        if (action->kind == ACTION_ALLOCATE) survey_storage(v, action->storage, action->facts);
        LIST_EACH (local, action->locals)
            survey_storage(v, *local, survey_local_facts(action, *local));
        LIST_EACH (stage, action->stages) survey_stage(v, *stage);
        v->found.checks |= action->kind == ACTION_CHECK;
        v->found.touches_memory |= action_reads(graph, action).count > 0;
        survey_enter(v->s, action, v->inner);
        if (action->kind == ACTION_FOR)
            survey_for(v, action);
        else
            survey_list(v, action->body), survey_list(v, action->otherwise);
    }
}

Survey survey_actions(Scheduler *s, Actions actions, Map *inner) {
    Graph *graph = s->graph;
    Sym one = graph->one;
    Surveyor v = {
        s, inner, {.width = one, .likely = one, .work = one, .steps = one, .bytes = graph->zero}};
    survey_list(&v, actions);
    return v.found;
}

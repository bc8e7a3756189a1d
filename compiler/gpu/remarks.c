// Tells a user what became of each line on the GPU, from the scheduled tree:
//
//     k.kdsl:3:9: remark: one launch of 3 stages, with a team of 256 threads for each part
#include "gpu/launcher.h"

#include <string.h>

typedef struct Contents {
    int stages;
    bool wide, checks;
} Contents;

static void count_contents(Actions actions, Contents *contents) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        contents->stages += action_stage(action) != NULL;
        contents->wide |= action->deal && action->deal->wide.count;
        contents->checks |= action->kind == ACTION_CHECK;
        count_contents(action->body, contents), count_contents(action->otherwise, contents);
    }
}

static const Action *find_multiply(Actions actions) {
    const Action *found = NULL;
    LIST_EACH (item, actions)
        if (!found) found = (*item)->multiply ? *item : find_multiply((*item)->body);
    return found;
}

static void remark_multiply(const Action *action, Diagnostics *remarks) {
    const Multiply *m = action->multiply;
    const char *engine = m->engine != ENGINE_THREADS ? ", on tensor cores"
                         : action->obstacle          ? ", without tensor cores, because "
                                                     : "";
    diagnostic_remark(remarks, action->span,
                      "one launch of a product, in tiles of up to %d x %d%s%s", m->factors[0].size,
                      m->factors[1].size, engine, action->obstacle ? action->obstacle : "");
}

static void remark_launch(const Action *action, Diagnostics *remarks) {
    const Action *multiply = find_multiply(action->body);
    if (multiply) {
        remark_multiply(multiply, remarks);
        return;
    }
    Contents contents = {0};
    count_contents(action->body, &contents);
    Sym size = action->launch->team.size;
    bool alone = sym_is(size, 1), once = !action->dimensions.count;
    const char *team =
        alone ? "one thread"
              : arena_format(remarks->arena, "a team of %s%d threads",
                             size->term_count ? "up to " : "", (int)sym_range(size).high);
    bool is_serial = once && action->body.items[0]->kind != ACTION_IF && action->source;
    if (is_serial || (once && action->body.items[action->body.count - 1]->kind == ACTION_LOOP))
        diagnostic_remark(remarks, action->span, "this loop runs serially, on %s of the GPU", team);
    else if (action->source)
        diagnostic_remark(remarks, action->span, "one launch, with %s for each iteration", team);
    else
        diagnostic_remark(remarks, action->span, "one launch of %d stage%s, %s %s%s%s",
                          contents.stages, contents.stages == 1 ? "" : "s", once ? "on" : "with",
                          team, once ? "" : " for each part",
                          contents.wide ? ", 16 bytes at a time" : "");
    if (contents.checks)
        diagnostic_remark(remarks, action->span,
                          "a check is left on the GPU, so the call waits for this");
}

static void remark_routine(const Action *action, Diagnostics *remarks) {
    static const char *const texts[][2] = {
        {"sort_rows",
         "a team sorts each row in shared memory, or if it is too long a radix sort does"},
        {"order_rows", "a team sorts each row in shared memory, or those of it that can come "
                       "first; if they are too many, a radix sort does"},
        {"count_places", "one launch counts this mask, and two more pack what it selects"},
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (!strcmp(action->source->instance->name, texts[i][0]))
            diagnostic_remark(remarks, action->span, "%s", texts[i][1]);
}

static const char *place_of(const Action *allocation) {
    const Home *home = allocation->home;
    if (allocation->stack_bytes)
        return allocation->held ? "registers" : "a thread's own registers or stack";
    if (!home || !home->shared_at) return "workspace";
    return home->pool ? "shared memory if it fits, and otherwise in workspace" : "shared memory";
}

// How a scan or a scatter is shared out, or NULL for any other action.
static const char *order_of(const Action *action) {
    const Stage *stage = action->nest ? action->nest->stage : NULL;
    if (action->kind == ACTION_ROUND)
        return action->round->board ? "a team scans each row, or each part of a few long ones"
                                    : "a team scans each row";
    if (action->kind == ACTION_SIEVE)
        return "this scatter keeps its order: each warp takes the indices of some places";
    if (action->deal && action->deal->atomic) return "this scatter uses integer atomics";
    if (stage && stage->running)
        return stage->carry ? "a thread scans each column, or each part of a few long ones"
                            : "one thread goes through each row of this scan in order";
    if (stage && stage->ordered & stage_axes(stage))
        return "one thread goes through the indices of this scatter in order";
    return NULL;
}

static bool is_twin(Span a, Span b) {
    return a.source == b.source && a.start == b.start && a.caller == b.caller;
}

// Whether a part of a loop's own iterations is launched among `actions`.
static bool launches_strip(const Action *loop, Actions actions) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->launch
                ? action->source && action->dimensions.count && is_twin(action->span, loop->span)
                : launches_strip(loop, action->body) || launches_strip(loop, action->otherwise))
            return true;
    }
    return false;
}

static void remark_actions(Graph *graph, Actions actions, bool launched, Diagnostics *remarks) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->minor) continue;
        if (action->launch) remark_launch(action, remarks);
        if (action->kind == ACTION_INVOKE && !launched) remark_routine(action, remarks);
        if (action->kind == ACTION_ALLOCATE && (launched || !action->stack_bytes) &&
            !sym_is(shape_size(graph->syms, &action->storage->frame->shape), 1))
            diagnostic_remark(remarks, action->storage->span, "%s is kept in %s",
                              storage_phrase(graph->arena, action->storage), place_of(action));
        if (!launched && action_is_loop(action) && !launches_strip(action, action->body))
            diagnostic_remark(remarks, action->span, "the host runs this loop%s",
                              action->obstacle ? action->obstacle : "");
        if ((action->kind == ACTION_SCALAR || action->kind == ACTION_SCOPE) && action->obstacle)
            diagnostic_remark(remarks, action->span, "%s", action->obstacle);
        const char *order = order_of(action);
        if (order) diagnostic_remark(remarks, action->span, "%s", order);
        remark_actions(graph, action->body, launched || action->launch, remarks);
        remark_actions(graph, action->otherwise, launched, remarks);
    }
}

void gpu_remark(const Schedule *schedule, Diagnostics *remarks) {
    remark_actions(schedule->tree.graph, schedule->tree.body, false, remarks);
}

// Decides where each of the program's loops runs. As a launch, a parallel loop has a team for each
// iteration, and a serial one has a single team. Otherwise the host runs it, and launches what is
// inside, which pays only if that has work for the whole GPU:
//
//     for t in T                          if N <= 16384
//       stage over $0: N ...       ->       launch { for t in T ... }
//                                         else
//                                           for t in T { stage over $0: N ... }
#include "gpu/launcher.h"

#include "analysis/analysis.h"

typedef struct Placer {
    Scheduler *s;
    Independence independence;
    Map loaded; // The scalars that come from memory.
} Placer;

static bool keeps_order(Actions actions) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->kind == ACTION_PRINT || action->kind == ACTION_INVOKE ||
            keeps_order(action->body) || keeps_order(action->otherwise))
            return true;
    }
    return false;
}

// A copy in which every loop whose iterations are independent is parallel.
static Actions find_parallel(Placer *p, Actions actions) {
    Actions out = {0};
    LIST_EACH (old, actions) {
        Action *action = action_add(p->s->graph, **old, &out);
        if (action->kind == ACTION_FOR && !action->parallel && p->s->optimize)
            action->parallel = !actions_jump(action->body, ACTION_BREAK) &&
                               !keeps_order(action->body) &&
                               !analysis_conflicts(&p->independence, action->source).count;
        action->body = find_parallel(p, action->body);
        action->otherwise = find_parallel(p, action->otherwise);
    }
    return out;
}

static bool is_loaded(Placer *p, const Action *action) {
    Nodes nodes = action_nodes(p->s->graph, action);
    LIST_EACH (node, nodes)
        if ((*node)->kind == NODE_READ || map_get(&p->loaded, *node)) return true;
    return false;
}

static Action launch_of(Scheduler *s, Action *action) {
    Action launch = *action;
    if (action->parallel) {
        threads_collapse(s, &launch);
    } else {
        launch = (Action){.span = action->span, .facts = action->facts};
        LIST_PUSH(s->graph->arena, launch.body, action);
    }
    launch.kind = ACTION_LAUNCH, launch.parallel = false;
    return launch;
}

// What is 0 or less where a launch is quicker than a loop of them, and has room. It must allocate
// the most that an iteration could need, where the host allocates only what each does need.
static Sym excess_of(Scheduler *s, const Action *launch, const Survey *survey) {
    const Tuning *tuning = s->tuning;
    Sym count = size_clamp(size_iterations(s->graph, launch), 1, tuning->enough_teams);
    Sym idle = sym_min(sym_sub(survey->work, sym_mul_int(count, tuning->launch_points)),
                       sym_sub(graph_number(s->graph, tuning->enough_teams), count));
    Sym lacking = sym_add_int(survey->bytes, -tuning->pool_bytes);
    return sym_range(lacking).high > 0 ? sym_max(idle, lacking) : idle;
}

static Actions place_actions(Placer *p, Actions actions);

static void keep_on_host(Placer *p, const Action *action, const char *obstacle, Actions *out) {
    Action *copy = action_add(p->s->graph, *action, out);
    copy->parallel = false, copy->obstacle = obstacle;
    copy->body = place_actions(p, action->body);
    copy->otherwise = place_actions(p, action->otherwise);
}

static void place_loop(Placer *p, Action *loop, Actions *out) {
    Scheduler *s = p->s;
    Action launch = launch_of(s, loop);
    Map inner = {0};
    survey_enter(s, &launch, &inner);
    Survey survey = survey_actions(s, launch.body, &inner);
    Versions versions = {.large = out};
    // What the compiler keeps for errors need not be fast.
    bool is_rare = loop->source && loop->source->interior;
    Stage subject = {team_name(s->graph, &launch), .facts = loop->facts};
    if (!survey.obstacle && survey.touches_memory)
        versions =
            decide_versions(s, &subject, KNOB_HOST, !is_rare, excess_of(s, &launch, &survey), out);
    if (versions.usual) action_add(s->graph, launch, versions.usual);
    const char *reason =
        survey.obstacle   ? arena_format(s->graph->arena, ", because %s", survey.obstacle)
        : !versions.usual ? NULL
        : loop->parallel ? " instead, if its iterations are few and each has work for the whole GPU"
                         : " instead, if each iteration has work for the whole GPU";
    if (versions.large) keep_on_host(p, loop, reason, versions.large);
}

// A small branch on data goes to the GPU, so that the host need not wait for its condition.
static void place_branch(Placer *p, Action *branch, Actions *out) {
    Action launch = launch_of(p->s, branch);
    if (is_loaded(p, branch) && !actions_jump(launch.body, ACTION_BREAK) &&
        !actions_jump(launch.body, ACTION_CONTINUE)) {
        Survey survey = survey_actions(p->s, launch.body, &(Map){0});
        if (!survey.obstacle && sym_range(survey.work).high <= p->s->tuning->launch_points) {
            action_add(p->s->graph, launch, out);
            return;
        }
    }
    keep_on_host(p, branch, NULL, out);
}

static Actions place_actions(Placer *p, Actions actions) {
    Actions out = {0};
    LIST_EACH (item, actions) {
        Action *action = *item;
        if (action->kind == ACTION_SCALAR && is_loaded(p, action))
            map_put(p->s->graph->arena, &p->loaded, action->scalar, action);
        if (action_is_loop(action))
            place_loop(p, action, &out);
        else if (action->kind == ACTION_IF)
            place_branch(p, action, &out);
        else
            keep_on_host(p, action, NULL, &out);
    }
    return out;
}

Actions loops_launch(Scheduler *s, Actions actions) {
    Placer p = {s, .independence = {s->schedule->tree.kernel, MAX_ACCESSES}};
    return place_actions(&p, find_parallel(&p, actions));
}

// Decides who computes each scalar outside the launches. One that comes from the GPU's memory is
// remote, and the host waits for it only if a check, a size or a branch needs it. Any other is
// computed where it is used, or else by a stage of its own:
//
//     scalar1 = sqrt(%1[])
//     stage y over $0: N               ->      stage y over $0: N
//       y[$0] = div(x[$0], scalar1)              y[$0] = div(x[$0], sqrt(%1[]))
//
// A variable that is never given a remote value stays on the host, and the GPU gets what it holds
// as a scalar. Batches that nothing then keeps apart become one.
#include "gpu/launcher.h"

enum { MOST_NODES_IN_LINE = 64, MOST_JOINED_STAGES = 32 };

typedef struct Resolver {
    Scheduler *s;
    Graph *graph;
    Map hosted;         // Storage.
    Map remote, needed; // Scalars.
    Map replacements;   // For the remote ones that are not needed.
    bool changed;
} Resolver;

static void evict(Resolver *r, const Storage *storage) {
    if (!map_get(&r->hosted, storage)) return;
    map_put(r->graph->arena, &r->hosted, storage, NULL);
    r->changed = true;
}

static bool is_remote(const Resolver *r, Nodes nodes) {
    LIST_EACH (item, nodes) {
        const Node *node = *item;
        const Storage *storage = node->frame ? node->frame->storage : NULL;
        if (storage ? !storage->contents && !map_get(&r->hosted, storage)
                    : map_get(&r->remote, node) != NULL)
            return true;
    }
    return false;
}

static void find_variables(Resolver *r, Actions actions) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        const Storage *storage = action->storage;
        if (action->kind == ACTION_PRINT ||
            (action->kind == ACTION_ALLOCATE && !storage->frame->shape.rank))
            map_put(r->graph->arena, &r->hosted, storage, storage);
        if (action->kind != ACTION_LAUNCH) find_variables(r, action->body);
        find_variables(r, action->otherwise);
    }
}

static void evict_views(Resolver *r, Nodes accesses) {
    LIST_EACH (access, accesses)
        if ((*access)->frame != (*access)->frame->storage->frame)
            evict(r, (*access)->frame->storage);
}

static void find_remote(Resolver *r, Actions actions, bool launched) {
    Graph *graph = r->graph;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        evict_views(r, action_reads(graph, action));
        if (action->kind == ACTION_SCALAR && !launched && is_remote(r, action_nodes(graph, action)))
            map_put(graph->arena, &r->remote, action->scalar, action);
        LIST_EACH (each, action->stages) {
            const Stage *stage = *each;
            evict_views(r, stage_accesses(graph, stage));
            if (launched || stage->rank || is_remote(r, stage->nodes))
                evict(r, stage->outputs.items->place->frame->storage);
        }
        if (action->kind == ACTION_INVOKE)
            LIST_EACH (parameter, action->source->instance->parameters)
                evict(r, parameter->storage);
        find_remote(r, action->body, launched || action->kind == ACTION_LAUNCH);
        find_remote(r, action->otherwise, launched);
    }
}

static void find_needed(Resolver *r, Actions actions) {
    for (int i = actions.count - 1; i >= 0; i--) {
        const Action *action = actions.items[i];
        if (action->kind == ACTION_LAUNCH ||
            (action->scalar && !map_get(&r->needed, action->scalar)))
            continue;
        find_needed(r, action->body), find_needed(r, action->otherwise);
        Nodes nodes = action_nodes(r->graph, action);
        LIST_EACH (node, nodes) map_put(r->graph->arena, &r->needed, *node, *node);
    }
}

// One list of the host's actions, as it is rebuilt. Stages wait in `batch`, and what does not touch
// the GPU's memory may pass them.
typedef struct Rebuilder {
    Resolver *r;
    Actions out;
    Action batch;
    const Action *action; // The one in hand.
} Rebuilder;

static void flush(Rebuilder *b) {
    if (b->batch.stages.count) action_add(b->r->graph, b->batch, &b->out);
    b->batch = (Action){.kind = ACTION_BATCH};
}

static const Node *for_gpu(Graph *graph, const Node *node, void *context) {
    Rebuilder *b = context;
    const Node *replacement = map_get(&b->r->replacements, node);
    if (replacement) return replacement;
    if (node->kind != NODE_READ || !map_get(&b->r->hosted, node->frame->storage)) return node;
    const Node *scalar =
        node_scalar(graph, node->dtype, storage_word(graph->arena, node->frame->storage));
    action_add(graph, (Action){ACTION_SCALAR, b->action->span, .value = node, .scalar = scalar},
               &b->out);
    return scalar;
}

static void add_stage(Rebuilder *b, const Stage *stage) {
    if (!b->batch.stages.count) b->batch.span = stage->span, b->batch.facts = stage->facts;
    LIST_PUSH(b->r->graph->arena, b->batch.stages, stage);
}

static void add_batch(Rebuilder *b, const Action *batch) {
    Resolver *r = b->r;
    if (b->batch.stages.count + batch->stages.count > (r->s->optimize ? MOST_JOINED_STAGES : 1))
        flush(b);
    LIST_EACH (local, batch->locals) LIST_PUSH(r->graph->arena, b->batch.locals, *local);
    LIST_EACH (stage, batch->stages) {
        if (map_get(&r->hosted, (*stage)->outputs.items->place->frame->storage))
            add_plain_nest(r->s, *stage, -1, &b->out);
        else
            add_stage(b, stage_rewrite(*stage, &(Rewrite){r->graph, for_gpu, .context = b}));
    }
}

// `last_writes` has the last of the list's actions that writes each storage.
static void add_remote_scalar(Rebuilder *b, Action *const *item, const Map *last_writes) {
    Graph *graph = b->r->graph;
    const Action *action = *item;
    const Node *value = node_rewrite(&(Rewrite){graph, for_gpu, .context = b}, action->value);
    Nodes nodes = node_all(graph->arena, value);
    bool lasts = nodes.count <= MOST_NODES_IN_LINE;
    LIST_EACH (node, nodes) {
        Action *const *write =
            (*node)->frame ? map_get(last_writes, (*node)->frame->storage) : NULL;
        lasts &= !write || write < item;
    }
    if (!lasts) {
        const Storage *storage = storage_new(
            graph->syms, STORAGE_LOCAL, arena_format(graph->arena, "%%%s", action->scalar->name),
            action->span, value->dtype, &(Shape){0});
        Stage draft = {storage->name, .span = action->span, .facts = action->facts};
        LIST_PUSH(graph->arena, draft.outputs,
                  (Output){.place = node_element(graph, storage, NULL), .value = value});
        add_scratch(b->r->s, storage, action->facts, &b->out);
        add_stage(b, stage_finish(graph, draft));
        value = draft.outputs.items->place;
    }
    map_put(graph->arena, &b->r->replacements, action->scalar, value);
}

static Map find_last_writes(Graph *graph, Actions actions) {
    Map last = {0};
    LIST_EACH (item, actions) {
        Touches touches = {0};
        touches_of_action(graph, *item, &touches);
        LIST_EACH (touch, touches)
            if (touch->writes) map_put(graph->arena, &last, touch->storage, (const void *)item);
    }
    return last;
}

static Actions rebuild(Resolver *r, Actions actions) {
    Graph *graph = r->graph;
    Rebuilder b = {r, .batch = {.kind = ACTION_BATCH}};
    Map last_writes = find_last_writes(graph, actions);
    LIST_EACH (item, actions) {
        const Action *old = b.action = *item;
        bool is_far = old->scalar && map_get(&r->remote, old->scalar);
        if (old->kind == ACTION_BATCH) {
            add_batch(&b, old);
        } else if (is_far && !map_get(&r->needed, old->scalar)) {
            add_remote_scalar(&b, item, &last_writes);
        } else if (old->kind == ACTION_LAUNCH) {
            flush(&b);
            Action launch = *old;
            launch.body = actions_rewrite(old->body, &(Rewrite){graph, for_gpu, .context = &b});
            action_add(graph, launch, &b.out);
        } else {
            bool waits = is_remote(r, action_reads(graph, old));
            if (is_far || waits ||
                (old->kind != ACTION_SCALAR && old->kind != ACTION_ALLOCATE &&
                 old->kind != ACTION_BIND))
                flush(&b);
            Action *action = action_add(graph, *old, &b.out);
            if (is_far && waits)
                action->obstacle = "the host needs a value from the GPU here, so the call waits";
            if (old->kind == ACTION_ALLOCATE && map_get(&r->hosted, old->storage))
                action->stack_bytes = (int64_t)storage_bytes(old->storage)->constant;
            action->body = rebuild(r, old->body), action->otherwise = rebuild(r, old->otherwise);
        }
    }
    flush(&b);
    return b.out;
}

Actions scalars_place(Scheduler *s, Actions actions) {
    Resolver r = {s, .graph = s->graph};
    find_variables(&r, actions);
    do {
        r.changed = false;
        find_remote(&r, actions, false);
    } while (r.changed);
    find_needed(&r, actions);
    return rebuild(&r, actions);
}

// Lets a generator join a cluster. A generator is a stage that reads nothing and fills a local row
// by row, as that of random numbers does. Its readers may see those bytes in any shape:
//
//     %1[$0, 0] = ...,  %1[$0, 1] = ...
//     y[$0, $1] = x[$0, $1] * (%1 as u32[M, N], from byte 4 * skipped)[$0, $1]
//
// Each tile of `y` makes the rows that hold its own bytes, in storage of its own. A row that two
// tiles share is made twice.
#include "schedule/cluster.h"

// The bytes that a read goes through.
typedef struct Stretch {
    Sym first, size;
} Stretch;

// For a reader whose `axis` runs from `start` for `extent` steps. It is all NULL unless the read
// goes forward in even steps.
static Stretch stretch_of(Graph *graph, const Stage *stage, const Node *read, int axis, Sym start,
                          Sym extent) {
    Sym starts[MAX_AXES], size = graph_number(graph, dtype_bytes(read->dtype));
    for (int a = 0; a < stage->rank; a++) {
        Sym stride = read->operand_count ? NULL : read_stride(graph, read, a);
        if (!stride || graph_axes_of(graph, stride) ||
            prove_le(stage->facts, graph->zero, stride) != ANSWER_YES)
            return (Stretch){0};
        starts[a] = a == axis ? start : stage->ranges[a].start;
        size = sym_add(
            size, sym_mul(stride, sym_add_int(a == axis ? extent : stage->ranges[a].extent, -1)));
    }
    return (Stretch){sym_substitute(read->offset, stage->rank, graph->axes, starts), size};
}

// What all the readers take of `storage` for a tile; NULL unless they are members and take the
// same.
static Stretch common_stretch(Graph *graph, const Cluster *cluster, const Storage *storage,
                              Sym offset, Sym extent) {
    Stretch common = {0};
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        const Member *member = &cluster->members[i];
        LIST_EACH (read, stage->reads) {
            if ((*read)->frame->storage != storage) continue;
            if (!member->joined) return (Stretch){0};
            Stretch own =
                stretch_of(graph, stage, *read, member->axis, sym_add(member->start, offset),
                           sym_add_int(extent, member->halo));
            if (!own.first ||
                (common.first && (own.first != common.first || own.size != common.size)))
                return (Stretch){0};
            common = own;
        }
    }
    return common;
}

static const Storage *storage_of(const Stage *generator) {
    return generator->outputs.items->place->frame->storage;
}

static bool is_generator(const Scheduler *s, const Stage *stage) {
    const Storage *storage = storage_of(stage);
    if (stage->rank != 1 || stage->reads.count || stage->reduced || stage->ordered ||
        stage->ranges[0].tiling || !map_get(&s->locals, storage))
        return false;
    // It may be asked for a row past its last, so each point must keep within its own row.
    LIST_EACH (output, stage->outputs) {
        const Node *place = output->place;
        if (place->frame != storage->frame || place->index[0] != s->graph->axes[0] ||
            read_stride(s->graph, place, 0) != storage->frame->strides[0])
            return false;
    }
    return sym_is_constant(storage->frame->strides[0], &(int64_t){0});
}

bool generator_follows(const Scheduler *s, const Cluster *cluster, int number) {
    Graph *graph = s->graph;
    const Stage *stage = cluster->stages.items[number];
    if (!is_generator(s, stage)) return false;
    for (int i = 0; i < cluster->stages.count; i++)
        if (i != number && stage_writes(cluster->stages.items[i], storage_of(stage))) return false;
    // One step's bytes must end before the next one's begin, or every tile would make most rows.
    Stretch step = common_stretch(graph, cluster, storage_of(stage), graph->zero, graph->one);
    Stretch next = common_stretch(graph, cluster, storage_of(stage), graph->one, graph->one);
    return step.first && step.size == next.size &&
           prove_le(stage->facts, sym_add(step.first, step.size), next.first) == ANSWER_YES;
}

// The readers' new home: a frame with an element at every byte, so that an offset is its index.
typedef struct Move {
    const Storage *from, *to;
    Sym start, size;
} Move;

static const Node *move_read(Graph *graph, const Node *node, void *context) {
    const Move *move = context;
    if (node->kind != NODE_READ || node->frame->storage != move->from) return node;
    const Frame *bytes = MAKE(graph->arena, Frame, move->to, view_whole(move->to), node->dtype,
                              {.rank = 1, .extents = {move->size}}, graph->zero, {graph->one});
    return node_intern(graph, node_read_model(bytes, (Sym[]){sym_sub(node->offset, move->start)}));
}

AxisRange generator_range(const Scheduler *s, const Cluster *cluster, int number,
                          const Dimension *tiles, Sym size) {
    Graph *graph = s->graph;
    const Storage *storage = storage_of(cluster->stages.items[number]);
    Sym row = storage->frame->strides[0], slack = sym_add_int(sym_mul_int(row, 2), -2);
    Stretch own = common_stretch(graph, cluster, storage, tiles->offset, tiles->extent);
    Stretch full = common_stretch(graph, cluster, storage, graph->zero, size);
    Sym rows = sym_div(sym_add(sym_max(own.size, graph->zero), slack), row);
    return (AxisRange){graph_name(graph, "row", sym_div(own.first, row)),
                       graph_name(graph, "rows", rows), sym_div(sym_add(full.size, slack), row)};
}

void generator_shrink(Scheduler *s, Stages inside, int number) {
    Graph *graph = s->graph;
    const AxisRange *range = inside.items[number]->ranges;
    const Storage *storage = storage_of(inside.items[number]);
    Shape shape = storage->frame->shape;
    shape.extents[0] = range->extent;
    const Storage *small = storage_new(graph->syms, STORAGE_LOCAL, storage->name, storage->span,
                                       storage->frame->dtype, &shape);
    Sym row = storage->frame->strides[0];
    Move move = {storage, small, sym_mul(range->start, row), sym_mul(range->extent, row)};
    Rewrite reads = {graph, move_read, .context = &move};
    Rewrite writes = node_relocation(graph, storage, small, 0, sym_mul_int(range->start, -1));
    LIST_EACH (stage, inside)
        if (stage_touches(*stage, storage))
            *stage = stage_rewrite(*stage, stage_writes(*stage, storage) ? &writes : &reads);
    map_put(graph->arena, &s->locals, storage, NULL);
    map_put(graph->arena, &s->locals, small, small);
}

// Adds to adjoints. A part that is about as large as the whole is added as a value, which fuses.
// Any other is added in place, so that a slice or a gather costs only its own elements.
#include "grad/sweep.h"

// The adjoint of a position or a slice may as well have zeros for so few others along an axis.
enum { FEW_LEFT_OUT = 4 };

typedef struct Shadow {
    const View *window; // Of the storage. NULL if it is used with another dtype than its own:
    const View *whole;  // then this is flat, and stands for all of its bytes.
} Shadow;

static Level *level_of(Sweep *sweep, const Inst *inst) {
    Level *level = inst ? map_get(&sweep->levels, inst->block) : NULL;
    return level ? level : &sweep->root;
}

// A builder for what must come before all that has used the adjoint in this level.
static Builder builder_at(const Level *level) {
    Builder builder = level->builder;
    builder.before = level->open;
    return builder;
}

static const View *allocate_zeros(const Level *level, DType dtype, const Shape *shape) {
    Builder builder = builder_at(level);
    return algebra_zeros(&builder, dtype, shape);
}

Inst *adjoint_total(Builder *builder, Inst *value, const View *place) {
    if (!place) return value;
    Inst *stored = build_load(builder, place);
    return value ? ALGEBRA(builder, ADD, stored, value) : stored;
}

static void add_value(Builder *builder, Inst **total, Inst *g) {
    *total = *total ? ALGEBRA(builder, ADD, *total, g) : g;
}

void adjoint_add_in_place(Builder *builder, const View *place, Inst *g) {
    SymTable *syms = builder->function->syms;
    Sym zero = sym_constant(syms, 0);
    Kept kept = {0};
    IndexMap map = {.source_rank = place->map.shape.rank};
    for (int axis = 0; axis < map.source_rank; axis++) map.source[axis] = (AxisMap){zero, zero, -1};
    for (int i = 0; i < place->map.source_rank; i++) {
        int axis = place->map.source[i].axis;
        if (axis < 0) continue;
        map.source[axis] = (AxisMap){zero, sym_constant(syms, 1), kept.count};
        map.shape.extents[map.shape.rank++] = place->map.shape.extents[axis];
        kept.axes[kept.count++] = axis;
    }
    g = algebra_contract(builder, algebra_fill(builder, g, &place->map.shape), &kept);
    place = view_reindex(place, &map);
    build_store(builder, place, BUILD(builder, OP_ADD, build_load(builder, place), g));
}

// ---- Shadows

// The same elements in the storage that `view` is in a copy of, if it is.
static const View *find_original(Sweep *sweep, const View *view) {
    for (const View *window; (window = map_get(&sweep->windows, view->frame->storage));)
        view = window_move(sweep->trace, view, view_whole(view->frame->storage), window);
    return view;
}

static Level *home_of(Sweep *sweep, const Storage *storage) {
    return level_of(sweep, map_get(&sweep->homes, storage));
}

static const View *place_of_leaf(Sweep *sweep, Leaf *leaf, const Frame *frame) {
    if (leaf->place) return leaf->place;
    if (!leaf->destination)
        return leaf->place =
                   allocate_zeros(&sweep->root, adjoint_dtype(frame->dtype), &frame->shape);
    leaf->place = leaf->destination->view;
    const Storage *storage = leaf->place->frame->storage;
    if (!view_equal(leaf->place, view_whole(storage)))
        map_put(sweep->arena, &sweep->is_shared, storage, storage);
    Builder builder = builder_at(&sweep->root);
    if (!leaf->old) build_store(&builder, leaf->place, algebra_number(&builder, frame->dtype, 0));
    return leaf->place;
}

static Shadow *shadow_new(Sweep *sweep, const Storage *storage, DType dtype) {
    const Trace *trace = sweep->trace;
    const Level *home = home_of(sweep, storage);
    if (dtype != storage->frame->dtype) {
        Sym size = sym_constant(trace->function->syms, dtype_bytes(dtype));
        Shape flat = {1, {sym_ceil_div(storage_bytes(storage), size)}};
        return MAKE(sweep->arena, Shadow, NULL, allocate_zeros(home, adjoint_dtype(dtype), &flat));
    }
    const Inst *start = trace->site;
    LIST_EACH (carrier, trace->carriers)
        if (block_contains((*carrier)->body, start)) start = *carrier;
    const Insts *accesses = map_get(&trace->accesses, storage);
    const View *window = accesses ? window_around(accesses, (Vantage){start}) : view_whole(storage);
    return MAKE(sweep->arena, Shadow, window,
                allocate_zeros(home, adjoint_dtype(dtype), &window->map.shape));
}

const View *adjoint_shadow(Sweep *sweep, const View *view) {
    view = find_original(sweep, view);
    const Storage *storage = view->frame->storage;
    Leaf *leaf = map_get(&sweep->trace->leaves, storage);
    if (leaf)
        return window_move(sweep->trace, view, view_whole(storage),
                           place_of_leaf(sweep, leaf, storage->frame));
    uintptr_t key[] = {(uintptr_t)storage, view->frame->dtype};
    void **slot = map_slot(sweep->arena, &sweep->shadows, key, sizeof key);
    if (!*slot) *slot = shadow_new(sweep, storage, view->frame->dtype);
    const Shadow *shadow = *slot;
    if (shadow->window) return window_move(sweep->trace, view, shadow->window, shadow->whole);
    return window_move_frame(view, storage->frame->offset, shadow->whole,
                             shadow->whole->frame->dtype);
}

// ---- Adding

// Whether the map reads all of its source, or nearly.
static bool is_filled(const Builder *builder, const IndexMap *map, const Shape *source) {
    for (int axis = 0; axis < source->rank; axis++) {
        AxisMap read = map->source[axis];
        Sym count =
            read.axis < 0 ? sym_constant(read.step->table, 1) : map->shape.extents[read.axis];
        Sym rest = sym_sub(source->extents[axis], count);
        bool is_run = read.axis < 0 || sym_is(read.step, 1);
        if (is_run && sym_range(rest).high <= FEW_LEFT_OUT) continue;
        if (!(is_run || sym_is(read.step, -1)) ||
            prove_eq(builder->facts, count, source->extents[axis]) != ANSWER_YES)
            return false;
    }
    return true;
}

static bool view_is_filled(const Builder *builder, const View *view) {
    SymTable *syms = builder->function->syms;
    const Frame *frame = view->frame;
    if (!is_filled(builder, &view->map, &frame->shape)) return false;
    return !frame->within || (view_is_filled(builder, frame->within) &&
                              prove_eq(builder->facts, shape_size(syms, &frame->shape),
                                       shape_size(syms, &frame->within->map.shape)) == ANSWER_YES);
}

// One factor of an outer product, as it was in each iteration of `loop`, along a new first axis.
static Inst *stack_factor(Sweep *sweep, Inst *loop, Inst *factor) {
    Builder *after = &sweep->level->outer->builder;
    IndexMap own = algebra_look_through(&factor), all = {.source_rank = own.source_rank + 1};
    Inst *kept = build_load(after, tape_keep(sweep, loop, factor));
    all.shape.extents[all.shape.rank++] = kept->shape.extents[0];
    for (int axis = 0; axis < own.shape.rank; axis++)
        all.shape.extents[all.shape.rank++] = own.shape.extents[axis];
    all.source[0] = index_map_identity(loop->sym->table, &kept->shape).source[0];
    for (int i = 0; i < own.source_rank; i++) {
        all.source[i + 1] = own.source[i];
        all.source[i + 1].axis += own.source[i].axis >= 0;
    }
    return build_reindex(after, kept, &all);
}

// Whether `g` is the product of two smaller values that each iteration of a loop makes.
static bool is_outer_product(const Level *level, const Inst *g) {
    const Inst *loop = level->builder.block->owner;
    if (!level->outer || loop->op != OP_FOR || g->op != OP_MUL || g->shape.rank >= RANK_LIMIT)
        return false;
    for (int i = 0; i < 2; i++) {
        const Inst *factor = g->operands[i];
        for (; factor->op == OP_REINDEX; factor = factor->operands[0])
            if (!inst_is_invariant(loop, factor)) return false;
        for (int axis = 0; axis < factor->shape.rank; axis++)
            if (!sym_is_invariant(loop, factor->shape.extents[axis])) return false;
        if (factor->block != loop->body || !factor->shape.rank ||
            factor->shape.rank >= g->shape.rank)
            return false;
    }
    return true;
}

// Outer products that a loop adds to one matrix are better as one matrix product after it.
static bool add_after_loop(Sweep *sweep, const View *place, Inst *g) {
    Inst *loop = sweep->level->builder.block->owner;
    if (!inst_is_invariant(loop, &(Inst){.op = OP_LOAD, .view = place}) || view_is_broadcast(place))
        return false;
    Builder *after = &sweep->level->outer->builder;
    Inst *a = stack_factor(sweep, loop, g->operands[0]),
         *b = stack_factor(sweep, loop, g->operands[1]);
    IndexMap repeat = index_map_identity(loop->sym->table, &place->map.shape);
    repeat.shape = a->shape;
    for (int i = 0; i < repeat.source_rank; i++) repeat.source[i].axis++;
    adjoint_add_in_place(after, view_reindex(place, &repeat), BUILD(after, OP_MUL, a, b));
    return true;
}

// Parts that nearly fill one storage wait, so that a stencil's are added in one pass.
static void add_part(Sweep *sweep, const View *place, Inst *g) {
    Builder *builder = &sweep->level->builder;
    if (!place->frame->within && !map_get(&sweep->is_shared, place->frame->storage) &&
        is_filled(builder, &place->map, &place->frame->shape))
        LIST_PUSH(sweep->arena, sweep->level->parts, (Part){place, g});
    else
        adjoint_add_in_place(builder, place, g);
}

void adjoint_flush(Sweep *sweep) {
    Level *level = sweep->level;
    Builder *builder = &level->builder;
    LIST_EACH (first, level->parts) {
        if (!first->g) continue;
        const Frame *frame = first->place->frame;
        Inst *total = NULL;
        for (Part *part = first + 1; part < level->parts.items + level->parts.count; part++) {
            if (part->place->frame != frame) continue;
            add_value(builder, &total,
                      moves_undo_map(sweep->gradients, builder, &part->place->map, &frame->shape,
                                     part->g));
            part->g = NULL;
        }
        if (!total) {
            adjoint_add_in_place(builder, first->place, first->g);
            continue;
        }
        add_value(
            builder, &total,
            moves_undo_map(sweep->gradients, builder, &first->place->map, &frame->shape, first->g));
        adjoint_add_in_place(builder, view_whole(frame->storage), total);
    }
    level->parts.count = 0;
}

void adjoint_add_to_view(Sweep *sweep, const View *view, Inst *g) {
    Builder *builder = &sweep->level->builder;
    Leaf *leaf = map_get(&sweep->trace->leaves, view->frame->storage);
    if (leaf && sweep->level == &sweep->root && view_is_filled(builder, view))
        add_value(builder, &leaf->adjoint, moves_undo_view(sweep->gradients, builder, view, g));
    else
        add_part(sweep, adjoint_shadow(sweep, view), g);
}

// Whether what the instruction in hand passes to `node` can go straight to a shadow. It can if the
// node is a load, and no write has come between.
static bool is_transparent(const Sweep *sweep, const Traced *node) {
    enum { MAX_DISTANCE = 64 };
    const Inst *load = node->inst, *inst = sweep->at;
    if (node->reads_leaf) return true;
    if (load->op != OP_LOAD || node->source || load->block != inst->block ||
        grad_marked(sweep->gradients, load) == MARK_ASSEMBLED)
        return false;
    for (int i = 0; i < MAX_DISTANCE && (inst = inst->previous) != load; i++)
        if (inst_owns_blocks(inst) ||
            (inst_writes(inst) && inst_storage(inst) == inst_storage(load)))
            return false;
    return inst == load;
}

// The node that `value` is just another name for.
static Traced *find_target(const Sweep *sweep, const Inst *value) {
    Traced *node = trace_find(sweep->trace, value);
    while (node->inst->op == OP_LOAD && node->source && node->source->op != OP_REINDEX &&
           node->source->shape.rank == value->shape.rank)
        node = trace_find(sweep->trace, node->source);
    return node;
}

static const View *place_of(Sweep *sweep, Traced *node) {
    const Inst *inst = node->inst;
    if (is_transparent(sweep, node)) return adjoint_shadow(sweep, inst->view);
    if (!node->place)
        node->place =
            allocate_zeros(level_of(sweep, inst), adjoint_dtype(inst->dtype), &inst->shape);
    return node->place;
}

// Whether the adjoint is wholly this level's, so that a part costs no more than the whole does.
static bool is_local(Sweep *sweep, const Traced *node) {
    if (!is_transparent(sweep, node)) return level_of(sweep, node->inst) == sweep->level;
    const Storage *storage = find_original(sweep, node->inst->view)->frame->storage;
    return home_of(sweep, storage) == sweep->level && level_of(sweep, node->inst) == sweep->level;
}

// A reindex is undone at once, for each use by itself, because the sum of two adjoints of an
// operand of `dot` would be too large to compute.
void adjoint_add(Sweep *sweep, Inst *value, Inst *g) {
    Builder *builder = &sweep->level->builder;
    if (value->shape.rank == 0) g = algebra_sum(builder, g, shape_axes(&g->shape));
    g = algebra_fill(builder, g, &value->shape);
    bool is_moved = value->op == OP_REINDEX;
    IndexMap map = is_moved ? algebra_look_through(&value)
                            : index_map_identity(builder->function->syms, &value->shape);
    Traced *node = find_target(sweep, value);
    bool is_here = level_of(sweep, node->inst) == sweep->level;
    // A leaf that a replay makes anew is another leaf, which has only a shadow.
    bool only_grows =
        node->reads_leaf
            ? !map_get(&sweep->homes, find_original(sweep, node->inst->view)->frame->storage)
            : !is_here;
    if (only_grows && is_outer_product(sweep->level, g) &&
        add_after_loop(sweep, view_reindex(place_of(sweep, node), &map), g))
        return;
    if (is_here && (!is_moved || is_filled(builder, &map, &value->shape))) {
        if (is_moved) g = moves_undo_map(sweep->gradients, builder, &map, &value->shape, g);
        add_value(builder, &node->adjoint, g);
    } else if (is_transparent(sweep, node)) {
        add_part(sweep, view_reindex(place_of(sweep, node), &map), g);
    } else {
        adjoint_add_in_place(builder, view_reindex(place_of(sweep, node), &map), g);
    }
}

void adjoint_add_gathered(Sweep *sweep, const Inst *gather, Inst *g) {
    Builder *builder = &sweep->level->builder;
    Inst *source = gather->operands[0];
    Traced *node = find_target(sweep, source);
    Inst *compared = is_local(sweep, node) ? moves_undo_gather(builder, gather, g) : NULL;
    if (compared) {
        adjoint_add(sweep, source, compared);
        return;
    }
    const View *place;
    if (source->op == OP_REINDEX && !algebra_is_broadcast(source)) {
        IndexMap map = algebra_look_through(&source);
        place = view_reindex(place_of(sweep, find_target(sweep, source)), &map);
    } else {
        place = place_of(sweep, node);
    }
    if (view_is_broadcast(place)) {
        if (!node->place)
            node->place = allocate_zeros(level_of(sweep, node->inst), g->dtype, &node->inst->shape);
        place = node->place;
    }
    build_scatter(builder, place, gather->axis, gather->operand_count - 1, gather->operands + 1,
                  OP_ADD, g);
}

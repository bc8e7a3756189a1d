// One pass over the kernel, backwards. By the time it reaches a value, every root that needs the
// value has said which element it wants, so the value can choose: be inlined, and pass those
// requests on to its operands; or become a root, and make requests of its own.
//
// In `let e = exp(x); y = e / sum(e)`, the store and the sum each ask for `e[$0]`. That is too dear
// to compute twice, so `e` becomes a root, and only the division is inlined in the store.
//
// A load that a store may overtake cannot wait for its readers. But in `t[ids] = t[ids] * 2` it is
// the gather that should be kept, and not all of `t`. The gather has been passed by then, so it is
// marked, and the pass starts again.
#include "stage/uses.h"

// These bound the time that the compiler takes.
enum {
    MAX_REQUESTS = 32,  // Past this, even a cheap value is stored, which keeps chains linear.
    MAX_INLINED = 1500, // Instructions in one stage. LLVM's time grows faster than its input.
    MAX_FORKS = 4,      // Requests that a chain of joins may grow to.
    MAX_STORES_SEEN = 24,
    MAX_STEPS_SEARCHED = 64,
    MAX_PASSES = 6,
};

// The gathers and slices between a value and a root, from the value on.
typedef struct Selection {
    const Inst *inst;
    const struct Selection *next;
} Selection;

// A root wants the element `point` of a value.
typedef struct Request {
    const Inst *root;
    Point point;
    AxisSet all_axes; // Of the root's stage.
    const Selection *selections;
    bool slides; // Through windows, so that several points want the same element.
    int joined;  // How many requests the last join on its way had, or 0.
    struct Request *next;
} Request;

typedef struct Demand {
    Request *requests;
    int count;
    int cost;  // Of computing an element with everything under it inlined.
    int size;  // For a root, the instructions inlined into it so far.
    int depth; // Of the longest chain of instructions on tensors that it comes from.
} Demand;

typedef struct StorageUse {
    LIST(const Inst *) stores; // In program order.
    int last;
} StorageUse;

typedef struct Placer {
    Graph *graph;
    Placements placements;
    Demand *demands;
    LIST(const Inst *) order;
    Map requested, gathered_axes;
    Map border_indices; // The variable for each index that an `extend` reads at.
    const Tuning *tuning;
    bool optimize;
    bool *kept;            // By id: a selection that is stored, to spare the load under it.
    bool may_mark, marked; // In this pass.
} Placer;

static StorageUse *use_storage(Placer *placer, const Storage *storage, int position) {
    StorageUse *use = map_get(&placer->placements.storages, storage);
    if (!use) {
        use = NEW(placer->graph->arena, StorageUse);
        map_put(placer->graph->arena, &placer->placements.storages, storage, use);
    }
    if (position > use->last) use->last = position;
    return use;
}

int storage_last_use(const Placements *placements, const Storage *storage) {
    const StorageUse *use = map_get(&placements->storages, storage);
    return use ? use->last : 0;
}

static Placement *placement(const Placer *placer, const Inst *inst) {
    return &placer->placements.of[inst->id];
}

static bool is_always_root(const Inst *inst) {
    OpClass op_class = op_info(inst->op)->op_class;
    return inst->shape.rank == 0 || op_class == CLASS_REDUCTION || op_class == CLASS_STATEMENT;
}

// Numbers the instructions, and notes costs and stores on the way.
static void number_block(Placer *placer, const Block *block) {
    Arena *arena = placer->graph->arena;
    BLOCK_EACH (inst, block) {
        LIST_PUSH(arena, placer->order, inst);
        int position = placement(placer, inst)->position = placer->order.count;
        int cost = op_info(inst->op)->cost;
        for (int i = 0; i < inst->operand_count; i++)
            if (i == 0 || inst->operands[i] != inst->operands[i - 1])
                cost += placer->demands[inst->operands[i]->id].cost;
        if (inst->op == OP_EXTEND) { // An element comes from only one operand.
            int inner = placer->demands[inst->operands[0]->id].cost;
            cost = inner > cost - inner ? inner : cost - inner;
        }
        int *depth = &placer->demands[inst->id].depth;
        for (int i = 0; i < inst->operand_count; i++)
            if (*depth < placer->demands[inst->operands[i]->id].depth)
                *depth = placer->demands[inst->operands[i]->id].depth;
        *depth += inst->shape.rank > 0;
        if (is_always_root(inst)) cost = inst->shape.rank > 0;
        if (cost > placer->tuning->cheap_cost && inst->op == OP_REINDEX && repeated_axes(inst))
            cost = 1; // What it repeats will be stored.
        placer->demands[inst->id].cost = cost < 1000 ? cost : 1000;

        if (inst_writes(inst) || inst->op == OP_INVOKE) {
            StorageUse *use = use_storage(placer, inst->view->frame->storage, position);
            LIST_PUSH(arena, use->stores, inst);
        }
        for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
            if (inst->items[i].storage) use_storage(placer, inst->items[i].storage, position);
        for (int i = 0; inst->op == OP_INVOKE && i < inst->instance->parameters.count; i++)
            use_storage(placer, inst->instance->parameters.items[i].storage, position);
        if (inst_owns_blocks(inst)) number_block(placer, inst->body);
        if (inst->op == OP_IF) number_block(placer, inst->otherwise);
        placement(placer, inst)->end = placer->order.count;
    }
}

// The outermost loop that holds `root` but not `value`, or NULL.
static const Inst *loop_between(const Inst *value, const Inst *root) {
    const Inst *loop = NULL;
    for (const Block *block = root->block; block != value->block && block->owner;
         block = block->owner->block)
        if (block->owner->op != OP_IF) loop = block->owner;
    return loop;
}

// Whether a root's own store can overwrite what it reads of `load` at another point.
static bool overtakes(Placer *placer, const Inst *load, const Request *request) {
    const Inst *store = request->root;
    if (store->op == OP_SCATTER) return true;
    Point at;
    root_axes(placer->graph, store, &at);
    Point written = point_through(&store->view->map, &at);
    Point read = point_through(&load->view->map, &request->point);
    // Two rows are either the same elements at the same points, or have none in common.
    for (int d = 0; load->view->frame == store->view->frame && d < load->view->map.source_rank; d++)
        if (load->view->map.source[d].axis < 0 && store->view->map.source[d].axis < 0)
            read.index[d] = written.index[d];
    Node a = node_read_model(store->view->frame, written.index);
    Node b = node_read_model(load->view->frame, read.index);
    return a.offset != b.offset || dtype_bytes(a.dtype) != dtype_bytes(b.dtype);
}

// Whether a store may change what `load` reads before the request's root has read it.
static bool is_clobbered(Placer *placer, const Inst *load, const Request *request) {
    const StorageUse *use = use_storage(placer, load->view->frame->storage, 0);
    const Inst *loop = loop_between(load, request->root);
    int from = placement(placer, load)->position;
    int to = placement(placer, loop ? loop : request->root)->end;
    int low = 0;
    for (int high = use->stores.count; low < high;) {
        int middle = (low + high) / 2;
        if (placement(placer, use->stores.items[middle])->position < from)
            low = middle + 1;
        else
            high = middle;
    }
    for (int i = low; i < use->stores.count; i++) {
        const Inst *store = use->stores.items[i];
        if (placement(placer, store)->position > to) break;
        if (i - low == MAX_STORES_SEEN) return true;
        if (store == request->root && !loop && !overtakes(placer, load, request)) continue;
        if (!view_disjoint(store->facts, load->view, store->view)) return true;
    }
    return false;
}

// Whether an instruction may take only a part of its operand.
static bool selects(Graph *graph, const Inst *inst) {
    if (inst->op != OP_GATHER && inst->op != OP_REINDEX) return false;
    Shape from = kept_shape(inst->operands[0]), to = kept_shape(inst);
    return prove_le(inst->facts, shape_size(graph->syms, &from), shape_size(graph->syms, &to)) !=
           ANSWER_YES;
}

// The last selection on the way to a request's root that still finds `load` as it was; or NULL.
static const Inst *last_selection(Placer *placer, const Inst *load, const Request *request) {
    const Inst *last = NULL;
    int steps = MAX_STEPS_SEARCHED;
    for (const Selection *each = request->selections; each && steps--; each = each->next) {
        if (is_clobbered(placer, load, &(Request){each->inst})) break;
        if (selects(placer->graph, each->inst)) last = each->inst;
    }
    return last;
}

// Whether a load must be copied. If not, the selections that are to be copied instead are marked.
static bool needs_copy(Placer *placer, const Inst *load) {
    LIST(const Inst *) instead = {0};
    for (const Request *r = placer->demands[load->id].requests; r; r = r->next) {
        if (!is_clobbered(placer, load, r)) continue;
        const Inst *selection = placer->may_mark ? last_selection(placer, load, r) : NULL;
        if (!selection) return true;
        LIST_PUSH(placer->graph->arena, instead, selection);
    }
    LIST_EACH (selection, instead) placer->kept[(*selection)->id] = placer->marked = true;
    return false;
}

typedef struct PointSurvey {
    const Placer *placer;
    AxisSet axes;
    bool irregular; // It is gathered, or divides an axis.
    bool bordered;  // It divides an index that may lie in a border.
} PointSurvey;

typedef struct Gathered {
    AxisSet axes;
    bool is_border;
} Gathered;

static void survey_dividend(const Atom *atom, void *context) {
    PointSurvey *survey = context;
    survey->bordered |= map_get(&survey->placer->gathered_axes, atom->self) != NULL;
}

static void survey_atom(const Atom *atom, void *context) {
    PointSurvey *survey = context;
    const Gathered *gathered = map_get(&survey->placer->gathered_axes, atom->self);
    if (gathered) survey->axes |= gathered->axes, survey->irregular |= !gathered->is_border;
    if (atom->kind != ATOM_DIV) return;
    survey->irregular |= graph_axes_of(survey->placer->graph, atom->self) != 0;
    sym_visit(atom->left, survey_dividend, survey);
}

static PointSurvey survey_point(const Placer *placer, const Point *point) {
    PointSurvey survey = {.placer = placer};
    for (int d = 0; d < MAX_RANK && point->index[d]; d++) {
        survey.axes |= graph_axes_of(placer->graph, point->index[d]);
        sym_visit(point->index[d], survey_atom, &survey);
    }
    return survey;
}

// Counts the loads under `value`, within a few steps, that `store` may overwrite out of turn. A
// broadcast one is small to copy, and does not count. Those under an `extend` are `moved`.
static int count_overtaken(const Inst *store, const Inst *value, bool moved, int *steps) {
    if (is_always_root(value) || repeated_axes(value) || --*steps < 0) return 0;
    if (value->op == OP_LOAD)
        return value->view->frame->storage == store->view->frame->storage &&
               (moved || !view_equal(value->view, store->view)) &&
               !view_disjoint(store->facts, value->view, store->view);
    int count = 0;
    for (int i = 0; i < value->operand_count; i++)
        count += count_overtaken(store, value->operands[i], moved || value->op == OP_EXTEND, steps);
    return count;
}

// A table that takes work to compute is read more often than it has elements, as a rule. Not so a
// matrix, of which a gather takes some rows or an element of each.
static bool is_dear_table(Placer *placer, const Inst *value, const Request *request) {
    if (value->shape.rank != 1 || placer->demands[value->id].cost <= placer->tuning->cheap_cost)
        return false;
    const Inst *gather = request->selections ? request->selections->inst : NULL;
    if (!gather || gather->op != OP_GATHER || gather->operands[0] != value) return false;
    Sym count = shape_size(placer->graph->syms, &gather->shape);
    return prove_le(gather->facts, count, value->shape.extents[0]) != ANSWER_YES &&
           (sym_range(count).high > placer->tuning->typical_extent ||
            !value->shape.extents[0]->term_count);
}

// Whether two points have different constants on some axis.
static bool are_apart(const Point *a, const Point *b) {
    for (int d = 0; d < MAX_RANK && a->index[d]; d++)
        if (!a->index[d]->term_count && !b->index[d]->term_count && a->index[d] != b->index[d])
            return true;
    return false;
}

// How often some element of a value would be computed. Scatters share one stage, which also checks
// their indices.
static int count_readers(const Placer *placer, const Demand *demand) {
    bool is_light = demand->cost <= placer->tuning->checked_cost;
    int most = 0;
    for (const Request *one = demand->requests; one; one = one->next) {
        int others = 0, scatters = 0;
        for (const Request *r = demand->requests; r; r = r->next) {
            if (are_apart(&one->point, &r->point)) continue;
            if (is_light && r->root->op == OP_SCATTER)
                scatters = 1;
            else
                others += !is_light || !placement(placer, r->root)->last_check;
        }
        if (others + scatters > most) most = others + scatters;
    }
    return most;
}

// Whether a root would compute each element again along the `missing` axes of its stage. Not so
// along a short one, the last unless it reduces, whose points go together and share it.
static bool is_repeated(Placer *placer, const Inst *root, AxisSet missing) {
    if (!missing) return false;
    Stage box = root_axes(placer->graph, root, &(Point){0});
    int axis = __builtin_ctz(missing);
    return missing != AXIS(axis) || box.rank < 2 || box.ordered || box.running ||
           !(box.reduced || axis == box.rank - 1) || box.ranges[axis].extent->term_count ||
           box.ranges[axis].extent->constant > placer->tuning->short_axis;
}

// Arithmetic on the sum of a long chain, such as a loss, is left to the stage that stores it. As a
// scalar it would end the batch, with the chain's values all waiting for the backward pass.
static bool is_closing(const Placer *placer, const Inst *inst) {
    const Demand *demand = &placer->demands[inst->id];
    if (!placer->optimize || demand->depth < placer->tuning->closing_depth || demand->count != 1 ||
        inst->shape.rank || op_info(inst->op)->op_class != CLASS_PRIMITIVE || inst_loop(inst))
        return false;
    const Inst *root = demand->requests->root;
    return root->op == OP_STORE && !root->view->map.shape.rank && root->block == inst->block &&
           placer->demands[root->id].size < MAX_INLINED;
}

// Whether a request is for so small a part of `value` that all of them together take less than the
// whole: a row or an element, or a few of them.
static bool is_sparse(Placer *placer, const Inst *value, const Request *request) {
    Graph *graph = placer->graph;
    Stage box = root_axes(graph, request->root, &(Point){0});
    for (int d = 0; d < value->shape.rank; d++) {
        AxisSet axes = survey_point(placer, &(Point){{request->point.index[d]}}).axes;
        Interval taken = interval_of(placer->demands[value->id].count);
        for (int a = 0; a < box.rank; a++)
            if (axes & AXIS(a)) taken = interval_mul(taken, sym_range(box.ranges[a].extent));
        if (taken.high <= MAX_REQUESTS && taken.high < sym_range(value->shape.extents[d]).high)
            return true;
    }
    return false;
}

static bool all_are_sparse(Placer *placer, const Inst *value) {
    for (const Request *r = placer->demands[value->id].requests; r; r = r->next)
        if (!is_sparse(placer, value, r)) return false;
    return true;
}

// Whether a reshape would divide an index in a way that no split of the stage's axes undoes.
static bool is_tangled(Placer *placer, const Inst *reshape, const Point *point) {
    if (survey_point(placer, point).irregular) return true;
    if (!placer->border_indices.count) return false;
    Point source = operand_point(placer->graph, reshape, 0, point, NULL);
    return survey_point(placer, &source).bordered;
}

static bool is_join(const Inst *inst) {
    return inst->op == OP_EXTEND && inst->operands[1]->shape.rank;
}

static bool should_inline(Placer *placer, const Inst *inst) {
    if (is_closing(placer, inst)) return true;
    if (is_always_root(inst) || placer->kept[inst->id]) return false;
    if (inst->op == OP_LOAD && needs_copy(placer, inst)) return false;
    const Demand *demand = &placer->demands[inst->id];
    bool reused = false, crowded = false;
    for (const Request *request = demand->requests; request; request = request->next) {
        // For a stencil in place, one copy of the result is less than a copy of each neighbour.
        const Inst *root = request->root;
        if (root->op == OP_STORE && root->operands[0] == inst &&
            count_overtaken(root, inst, false, &(int){MAX_STEPS_SEARCHED}) > 1)
            return false;
        // Both operands of a join get every request, so those can double at each link of a chain.
        if (is_join(inst) && request->joined && demand->count > request->joined &&
            demand->count > MAX_FORKS)
            return false;
        if (!inst->interior && is_dear_table(placer, inst, request)) return false;
        PointSurvey survey = survey_point(placer, &request->point);
        if (inst->op == OP_RESHAPE && is_tangled(placer, inst, &request->point)) return false;
        reused = reused || request->slides ||
                 is_repeated(placer, root, request->all_axes & ~survey.axes) ||
                 loop_between(inst, root);
        crowded |= placer->demands[request->root->id].size > MAX_INLINED;
    }
    bool is_free = inst->op == OP_REINDEX || inst->op == OP_RESHAPE || inst->op == OP_WINDOW ||
                   inst->op == OP_EXTEND || inst->operand_count == 0;
    is_free |= placer->tuning->keep_bf16 && inst->op == OP_CONVERT &&
               inst->operands[0]->dtype == DTYPE_BF16;
    if (is_free || inst->interior) return true;
    if (!placer->optimize || crowded || demand->count > MAX_REQUESTS) return false;
    // Bytes are stored as they are, so that their readers still know them for bytes.
    bool widens = inst->op == OP_CONVERT && dtype_kind(inst->dtype) == KIND_INTEGER &&
                  dtype_kind(inst->operands[0]->dtype) == KIND_INTEGER &&
                  dtype_bytes(inst->operands[0]->dtype) < 4 && dtype_bytes(inst->dtype) >= 4;
    if (demand->cost <= placer->tuning->cheap_cost || widens) return true;
    return !reused &&
           ((count_readers(placer, demand) - 1) * demand->cost <= placer->tuning->repeat_cost ||
            all_are_sparse(placer, inst));
}

static const Inst *last_check(const Placer *placer, const Inst *root) {
    if (root->op == OP_CHECK && root->error == ERROR_BOUNDS) return root;
    const Inst *last = NULL;
    for (const Request *r = placer->demands[root->id].requests; r; r = r->next) {
        const Inst *check = placement(placer, r->root)->last_check;
        if (!check || root->shape.rank) return NULL;
        if (!last || placement(placer, check)->position > placement(placer, last)->position)
            last = check;
    }
    return last;
}

static void request_element(Placer *placer, const Inst *value, Request request) {
    struct {
        const Inst *value, *root;
        Point point;
    } key = {value, request.root, request.point};
    void **slot = map_slot(placer->graph->arena, &placer->requested, &key, sizeof key);
    if (*slot) return;
    Demand *demand = &placer->demands[value->id];
    request.next = demand->requests;
    *slot = demand->requests = arena_copy(placer->graph->arena, &request, sizeof request);
    demand->count++;
    int position = placement(placer, request.root)->position;
    if (position > placement(placer, value)->last_use)
        placement(placer, value)->last_use = position;
}

// A variable for an index that depends on `point`.
static Sym gathered_index(Placer *placer, const Point *point, bool is_border) {
    Graph *graph = placer->graph;
    PointSurvey survey = survey_point(placer, point);
    Sym variable = sym_variable(graph->syms, "gathered", 0, INT64_MAX, NULL);
    map_put(graph->arena, &placer->gathered_axes, variable,
            MAKE(graph->arena, Gathered, survey.axes, is_border && !survey.irregular));
    return variable;
}

static Sym border_index(Placer *placer, const Inst *extend, const Point *point) {
    Sym index = sym_sub(point->index[extend->axis], extend->before);
    const void *key[] = {index, extend->operands[0]->shape.extents[extend->axis],
                         op_info(extend->border)};
    void **slot =
        map_slot(placer->graph->arena, &placer->border_indices, (const void *)key, sizeof key);
    if (!*slot) *slot = (void *)gathered_index(placer, &(Point){{index}}, true);
    return *slot;
}

// Asks for what `inst` needs to answer a request.
static void request_operands(Placer *placer, const Inst *inst, const Request *request) {
    Graph *graph = placer->graph;
    placer->demands[request->root->id].size++;
    if (inst->op == OP_LOAD)
        use_storage(placer, inst->view->frame->storage, placement(placer, request->root)->position);
    Sym gathered[MAX_RANK];
    if (inst->op == OP_EXTEND) gathered[0] = border_index(placer, inst, &request->point);
    for (int i = inst->operand_count - 1; i >= 0; i--) {
        Request next = *request;
        next.point = operand_point(graph, inst, i, &request->point, gathered);
        if (inst != request->root && (inst->op == OP_GATHER || inst->op == OP_REINDEX))
            next.selections = MAKE(graph->arena, Selection, inst, request->selections);
        next.slides |= inst->op == OP_WINDOW;
        if (is_join(inst) && inst != request->root) next.joined = placer->demands[inst->id].count;
        request_element(placer, inst->operands[i], next);
        if (inst->op == OP_GATHER && i)
            gathered[i - 1] = gathered_index(placer, &next.point, false);
    }
}

static void place_all(Placer *placer, const Function *kernel) {
    Graph *graph = placer->graph;
    placer->placements.of = NEW_ARRAY(graph->arena, Placement, kernel->inst_count);
    placer->demands = NEW_ARRAY(graph->arena, Demand, kernel->inst_count);
    number_block(placer, kernel->entry);
    number_block(placer, kernel->body);
    for (int i = placer->order.count - 1; i >= 0; i--) {
        const Inst *inst = placer->order.items[i];
        if (should_inline(placer, inst)) {
            placement(placer, inst)->inlined = true;
            for (Request *r = placer->demands[inst->id].requests; r; r = r->next)
                request_operands(placer, inst, r);
        } else {
            placement(placer, inst)->last_check = last_check(placer, inst);
            Request own = {.root = inst};
            own.all_axes = AXIS(root_axes(graph, inst, &own.point).rank) - 1;
            request_operands(placer, inst, &own);
        }
    }
}

Placements place_values(Graph *graph, const Function *kernel, const Tuning *tuning, bool optimize) {
    bool *kept = NEW_ARRAY(graph->arena, bool, kernel->inst_count);
    for (int pass = 1;; pass++) {
        Placer placer = {.graph = graph,
                         .tuning = tuning,
                         .optimize = optimize,
                         .kept = kept,
                         .may_mark = pass < MAX_PASSES};
        place_all(&placer, kernel);
        if (!placer.marked) return placer.placements;
    }
}

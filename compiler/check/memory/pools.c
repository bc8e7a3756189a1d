// Finds the hand-placed allocations that overlap, in time and in bytes, without trying each pair.
//
// They are entered in order of birth into a tree over addresses. Those that are live together at
// one address are in one pool already, so a node need only keep the one that lives longest.
#include "check/memory/memory.h"

// Every allocation starts at the first partition of a band, so two that reach into one band meet.
enum { BAND_PARTITIONS = 32, BANDS = PARTITION_LIMIT / BAND_PARTITIONS };

typedef struct Node {
    struct Node *halves[2];
    Placement *covering; // The longest-lived of those that cover this node and not its parent,
    Placement *inside;   // and of those that were entered here or below.
    bool is_one_pool;    // All the live ones of the latter are in one pool.
} Node;

static Placement *root_of(Placement *placement) {
    while (placement->joined != placement) {
        placement->joined = placement->joined->joined;
        placement = placement->joined;
    }
    return placement;
}

static void report_shared_by_threads(Checker *c, const Allocation *inner, const Allocation *outer) {
    const char *name = plan_name(c->arena, outer);
    Diagnostic *error =
        REPORT_AT(c, ADDRESS, inner->span,
                  "this allocation in a `parallel for` overlaps `%s`, which is outside it", name);
    diagnostic_label(error, "%" PRId64 " bytes at %" PRId64, inner->bytes, inner->offset);
    diagnostic_note(error, outer->span, "`%s` has %" PRId64 " bytes at %" PRId64, name,
                    outer->bytes, outer->offset);
    diagnostic_help(error,
                    "what a `parallel for` allocates is private to an iteration; move one of "
                    "the two, or leave out its `address`");
}

static bool is_live(const Placement *older, const Placement *newer) {
    return older && older->allocation->dead > newer->allocation->born;
}

// Given that their bytes overlap. False after an error.
static bool join(Checker *c, Placement *older, Placement *newer) {
    if (!is_live(older, newer)) return true;
    if (older->parallel != newer->parallel) {
        report_shared_by_threads(c, newer->allocation, older->allocation);
        return false;
    }
    Placement *root = root_of(older);
    root_of(newer)->joined = root;
    return true;
}

static bool misses(const Allocation *allocation, ByteRange bytes) {
    return allocation->offset + allocation->bytes <= bytes.start || bytes.end <= allocation->offset;
}

static bool covers(const Allocation *allocation, ByteRange bytes) {
    return allocation->offset <= bytes.start && bytes.end <= allocation->offset + allocation->bytes;
}

static ByteRange half_of(ByteRange bytes, int half) {
    int64_t middle = bytes.start + ((bytes.end - bytes.start) / 2);
    return half ? (ByteRange){middle, bytes.end} : (ByteRange){bytes.start, middle};
}

// Joins `newer` to all that it overlaps under a node, which stands for `bytes`.
static bool join_under(Checker *c, Node *node, ByteRange bytes, Placement *newer) {
    if (!node || !is_live(node->inside, newer) || misses(newer->allocation, bytes)) return true;
    bool is_covered = covers(newer->allocation, bytes);
    if (is_covered && node->is_one_pool) return join(c, node->inside, newer);
    bool joined = join(c, node->covering, newer) &&
                  join_under(c, node->halves[0], half_of(bytes, 0), newer) &&
                  join_under(c, node->halves[1], half_of(bytes, 1), newer);
    node->is_one_pool |= is_covered && joined;
    return joined;
}

static void keep_longer_lived(Placement **kept, Placement *placement) {
    if (!*kept || (*kept)->allocation->dead < placement->allocation->dead) *kept = placement;
}

static void enter(Arena *arena, Node **slot, ByteRange bytes, Placement *placement) {
    if (misses(placement->allocation, bytes)) return;
    if (!*slot) *slot = NEW(arena, Node);
    Node *node = *slot;
    keep_longer_lived(&node->inside, placement);
    node->is_one_pool = covers(placement->allocation, bytes);
    if (node->is_one_pool) keep_longer_lived(&node->covering, placement);
    for (int half = 0; half < 2 && !node->is_one_pool; half++)
        enter(arena, &node->halves[half], half_of(bytes, half), placement);
}

static void add_placement(Checker *c, Node **bands, Placement *placement) {
    const Allocation *allocation = placement->allocation;
    placement->joined = placement;
    if (!allocation->bytes) return;
    ByteRange all = {0, 1};
    while (all.end < memories_capacity(c->memories, allocation->region->memory)) all.end *= 2;
    int first = allocation->first_partition / BAND_PARTITIONS;
    int end = first + ((allocation->partitions + BAND_PARTITIONS - 1) / BAND_PARTITIONS);
    for (int band = first; band < end; band++)
        if (!join_under(c, bands[band], all, placement)) return;
    for (int band = first; band < end; band++) enter(c->arena, &bands[band], all, placement);
}

static void add_member(Pool *pool, const Allocation *member) {
    int end_partition = member->first_partition + member->partitions;
    bool is_first = !pool->founders[0];
    if (is_first || member->first_partition < pool->first_partition)
        pool->first_partition = member->first_partition;
    if (is_first || member->offset < pool->bytes.start) pool->bytes.start = member->offset;
    if (end_partition > pool->end_partition) pool->end_partition = end_partition;
    if (member->offset + member->bytes > pool->bytes.end)
        pool->bytes.end = member->offset + member->bytes;
    if (!pool->founders[!is_first]) pool->founders[!is_first] = member;
}

bool pools_find(Checker *c, int count, Placement *placements) {
    Node *trees[MEMORY_COUNT][BANDS] = {0};
    for (int i = 0; i < count; i++)
        add_placement(c, trees[placements[i].allocation->region->memory], &placements[i]);
    bool found = false;
    for (int i = 0; i < count; i++) {
        Placement *root = root_of(&placements[i]);
        if (root == &placements[i]) continue;
        if (!root->pool) root->pool = NEW(c->arena, Pool);
        placements[i].pool = root->pool;
        found = true;
    }
    for (int i = 0; i < count; i++)
        if (placements[i].pool) add_member(placements[i].pool, placements[i].allocation);
    return found;
}

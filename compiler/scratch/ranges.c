// Two segment trees: one over addresses, and one over time.
#include "scratch/ranges.h"

#include <string.h>

// ---- Coverage

typedef struct CoverageNode {
    struct CoverageNode *halves[2];
    int count; // Of the ranges that cover this node and not its parent.
    int64_t bytes;
} CoverageNode;

static int64_t bytes_of(const CoverageNode *node) { return node ? node->bytes : 0; }

static void cover(Arena *arena, CoverageNode **slot, ByteRange own, ByteRange range, int change) {
    if (range.end <= own.start || own.end <= range.start) return;
    if (!*slot) *slot = NEW(arena, CoverageNode);
    CoverageNode *node = *slot;
    if (range.start <= own.start && own.end <= range.end) {
        node->count += change;
    } else {
        int64_t middle = own.start + ((own.end - own.start) / 2);
        cover(arena, &node->halves[0], (ByteRange){own.start, middle}, range, change);
        cover(arena, &node->halves[1], (ByteRange){middle, own.end}, range, change);
    }
    node->bytes =
        node->count ? own.end - own.start : bytes_of(node->halves[0]) + bytes_of(node->halves[1]);
}

void coverage_change(Coverage *coverage, ByteRange range, int change) {
    ByteRange all = {0, 1}; // A power of two, so that aligned ranges take few nodes.
    while (all.end < coverage->limit) all.end *= 2;
    if (range.start < range.end) cover(coverage->arena, &coverage->root, all, range, change);
}

int64_t coverage_bytes(const Coverage *coverage) { return bytes_of(coverage->root); }

// ---- Occupancy

typedef LIST(ByteRange) RangeSet; // In order, and with a gap between any two.

// The index of the first range that ends after `address`.
static int first_past(const RangeSet *set, int64_t address) {
    int low = 0;
    for (int high = set->count; low < high;) {
        int middle = low + ((high - low) / 2);
        if (set->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void set_add(Arena *arena, RangeSet *set, ByteRange range) {
    int first = first_past(set, range.start - 1), end = first, count = set->count;
    for (; end < count && set->items[end].start <= range.end; end++) {
        if (set->items[end].start < range.start) range.start = set->items[end].start;
        if (set->items[end].end > range.end) range.end = set->items[end].end;
    }
    if (end == first) LIST_PUSH(arena, *set, range);
    if (end != first + 1)
        memmove(&set->items[first + 1], &set->items[end], (size_t)(count - end) * sizeof range);
    set->items[first] = range;
    set->count = first + 1 + count - end;
}

// The lowest address from `start` on at which `bytes` miss the set.
static int64_t set_find_gap(const RangeSet *set, int64_t start, int64_t bytes) {
    for (int i = first_past(set, start); i < set->count && set->items[i].start < start + bytes; i++)
        start = set->items[i].end;
    return start;
}

// Moment `i` is node `moments + i`, and the parent of node `n` is `n / 2`. Two periods meet if
// either includes the other's first moment, so a range is entered both ways.
struct Occupancy {
    Arena *arena;
    int moments;
    RangeSet *throughout; // Taken at all of a node's moments.
    RangeSet *begun;      // First taken at one of them.
};

enum { MOST_LEVELS = 32 };

Occupancy *occupancy_new(Arena *arena, int moments) {
    return MAKE(arena, Occupancy, arena, moments, NEW_ARRAY(arena, RangeSet, 2 * moments),
                NEW_ARRAY(arena, RangeSet, 2 * moments));
}

// Finds the sets of `tree` at the fewest nodes that make up a period, and returns their number.
static int sets_across(RangeSet *tree, int moments, Period period, RangeSet **sets) {
    int count = 0;
    for (int low = moments + period.first, high = moments + period.end; low < high;
         low /= 2, high /= 2) {
        if (low % 2) sets[count++] = &tree[low++];
        if (high % 2) sets[count++] = &tree[--high];
    }
    return count;
}

// The same, at the nodes that include a period's first moment.
static int sets_above(RangeSet *tree, int moments, Period period, RangeSet **sets) {
    int count = 0;
    for (int node = moments + period.first; node > 0; node /= 2) sets[count++] = &tree[node];
    return count;
}

void occupancy_take(Occupancy *occupancy, Period period, ByteRange range) {
    if (range.start == range.end) return;
    RangeSet *sets[3 * MOST_LEVELS];
    int count = sets_across(occupancy->throughout, occupancy->moments, period, sets);
    count += sets_above(occupancy->begun, occupancy->moments, period, sets + count);
    for (int i = 0; i < count; i++) set_add(occupancy->arena, sets[i], range);
}

int64_t occupancy_find_gap(const Occupancy *occupancy, Period period, int64_t bytes) {
    RangeSet *sets[3 * MOST_LEVELS];
    int count = sets_across(occupancy->begun, occupancy->moments, period, sets);
    count += sets_above(occupancy->throughout, occupancy->moments, period, sets + count);
    int64_t start = 0, before = -1;
    while (start != before) {
        before = start;
        for (int i = 0; i < count; i++) start = set_find_gap(sets[i], start, bytes);
    }
    return start;
}

// The planner. Each memory is planned alone, in two steps: count what is live at every birth,
// which decides whether the program fits; then give each automatic allocation the lowest address
// that none of its contemporaries uses.
#include "scratch/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_LIMIT = 24 }; // How many live allocations an error names.

typedef struct Tenant {
    Allocation *allocation;
    struct Tenant *elder; // The youngest of those that were live at its birth.
    ByteRange range;
    bool placed;
} Tenant;

typedef LIST(Tenant *) TenantList;

typedef struct Planner {
    Diagnostics *diagnostics;
    const MemoryInfo *info;
    int64_t capacity;
    LIST(Tenant) tenants; // In order of birth.
    TenantList found;     // The result of the last search.
} Planner;

ByteRange plan_footprint(const MemoryPlan *plan, const Allocation *allocation) {
    Memory memory = allocation->region->memory;
    int64_t granule = memory_info(memory)->granule;
    int64_t start = allocation->offset / granule * granule;
    if (allocation->bytes == 0) return (ByteRange){start, start};
    int64_t end = (allocation->offset + allocation->bytes + granule - 1) / granule * granule;
    // A capacity need not be a whole number of granules, and hand placement may use all of it.
    int64_t capacity = memories_capacity(plan->memories, memory);
    return (ByteRange){start, allocation->by_hand && end > capacity ? capacity : end};
}

const char *plan_name(Arena *arena, const Allocation *allocation) {
    Text name = {.arena = arena};
    if (allocation->name) text_print(&name, "%s%s", allocation->name, allocation->label ? " " : "");
    if (allocation->label) text_append_json(&name, allocation->label);
    if (name.length) return text_string(&name);
    const char *call = span_text(arena, allocation->span);
    return arena_format(arena, "%.*s(...)", (int)strcspn(call, "(\n"), call);
}

static int64_t size_of(const Tenant *tenant) { return tenant->range.end - tenant->range.start; }

static const char *unit(const Planner *planner) {
    return planner->info->partitioned ? "bytes per partition" : "bytes";
}

// Orders for `qsort`, over pointers to tenants. Ties go by birth, so that each is total.

#define TENANT(pointer) (*(const Tenant *const *)(pointer))

static int compare(int64_t x, int64_t y, const void *a, const void *b) {
    if (x != y) return x < y ? -1 : 1;
    return TENANT(a)->allocation->born - TENANT(b)->allocation->born;
}

static int oldest_first(const void *a, const void *b) { return compare(0, 0, a, b); }

static int lowest_first(const void *a, const void *b) {
    return compare(TENANT(a)->range.start, TENANT(b)->range.start, a, b);
}

static int largest_first(const void *a, const void *b) {
    return compare(size_of(TENANT(b)), size_of(TENANT(a)), a, b);
}

static int last_to_die_first(const void *a, const void *b) {
    return compare(TENANT(b)->allocation->dead, TENANT(a)->allocation->dead, a, b);
}

typedef int (*Order)(const void *a, const void *b);

static void sort(Tenant **tenants, int count, Order order) {
    if (count > 1) qsort((void *)tenants, (size_t)count, sizeof(Tenant *), order);
}

static TenantList all_in_order(const Planner *planner, Order order) {
    TenantList all = {0};
    LIST_EACH (tenant, planner->tenants) LIST_PUSH(planner->diagnostics->arena, all, tenant);
    sort(all.items, all.count, order);
    return all;
}

// Finds the others that are live at `tenant`'s birth, or with `later` at any time in its life.
static void find_contemporaries(Planner *planner, Tenant *tenant, bool later) {
    Arena *arena = planner->diagnostics->arena;
    const Allocation *own = tenant->allocation;
    planner->found.count = 0;
    for (Tenant *other = tenant->elder; other; other = other->elder)
        if (other->allocation->dead > own->born) LIST_PUSH(arena, planner->found, other);
    const Tenant *end = planner->tenants.items + planner->tenants.count;
    for (Tenant *other = tenant + 1; later && other < end; other++) {
        if (other->allocation->born >= own->dead) break;
        LIST_PUSH(arena, planner->found, other);
    }
}

// Adds a note for each tenant found; past the limit, for the largest of them.
static void list_found(Planner *planner, Diagnostic *diagnostic) {
    Arena *arena = planner->diagnostics->arena;
    int count = planner->found.count, listed = count < LISTED_LIMIT ? count : LISTED_LIMIT;
    sort(planner->found.items, count, largest_first);
    sort(planner->found.items, listed, oldest_first);
    for (int i = 0; i < listed; i++) {
        const Tenant *tenant = planner->found.items[i];
        const Allocation *live = tenant->allocation;
        Text note = {.arena = arena};
        text_print(&note, "`%s` is live: %" PRId64 " bytes", plan_name(arena, live),
                   size_of(tenant));
        if (live->by_hand) text_print(&note, ", placed at %" PRId64, live->offset);
        if (live->inner_name) text_print(&note, ", made here as `%s`", live->inner_name);
        diagnostic_note(diagnostic, live->span, "%s", text_string(&note));
    }
    if (listed < count)
        diagnostic_note(diagnostic, (Span){0}, "%d more are live, none larger", count - listed);
}

static void report_overflow(Planner *planner, Tenant *tenant, int64_t total) {
    Arena *arena = planner->diagnostics->arena;
    const Allocation *own = tenant->allocation;
    Diagnostic *error = diagnostic_error(
        planner->diagnostics, ERROR_CAPACITY, own->span,
        "`%s` brings `%s` to %" PRId64 " %s, but it holds %" PRId64, plan_name(arena, own),
        planner->info->name, total, unit(planner), planner->capacity);
    if (size_of(tenant) == own->bytes)
        diagnostic_label(error, "%s takes %" PRId64 " bytes", own->contents, own->bytes);
    else
        diagnostic_label(error, "%s takes %" PRId64 " bytes, rounded up to %" PRId64, own->contents,
                         own->bytes, size_of(tenant));
    find_contemporaries(planner, tenant, false);
    list_found(planner, error);
    diagnostic_help(error, "that is %" PRId64 " bytes too many; %s", total - planner->capacity,
                    planner->found.count ? "an allocation lives to the end of its block, so end "
                                           "one sooner or use smaller tiles"
                                         : "work on one tile of it at a time");
}

// The bytes that are live at some moment.
typedef struct Tally {
    int64_t automatic;
    TenantList by_hand; // Lowest first. The dead are dropped as they are met.
} Tally;

static void tally_add(Arena *arena, Tally *tally, Tenant *tenant) {
    if (!tenant->allocation->by_hand) {
        tally->automatic += size_of(tenant);
        return;
    }
    LIST_PUSH(arena, tally->by_hand, tenant);
    Tenant **at = &tally->by_hand.items[tally->by_hand.count - 1];
    for (; at > tally->by_hand.items && at[-1]->range.start > tenant->range.start; at--)
        *at = at[-1];
    *at = tenant;
}

// What hand-placed allocations share counts once.
static int64_t tally_total(Tally *tally, int moment) {
    int64_t total = tally->automatic, covered = 0;
    int count = 0;
    LIST_EACH (each, tally->by_hand) {
        if ((*each)->allocation->dead <= moment) continue;
        ByteRange range = (*each)->range;
        tally->by_hand.items[count++] = *each;
        if (range.end <= covered) continue;
        total += range.end - (range.start > covered ? range.start : covered);
        covered = range.end;
    }
    tally->by_hand.count = count;
    return total;
}

// Returns the peak, and reports each allocation that takes the total past the capacity.
static int64_t count_live(Planner *planner) {
    TenantList dying = all_in_order(planner, last_to_die_first);
    Tally tally = {0};
    int64_t peak = 0;
    LIST_EACH (tenant, planner->tenants) {
        int now = tenant->allocation->born;
        while (dying.items[dying.count - 1]->allocation->dead <= now) {
            const Tenant *dead = dying.items[--dying.count];
            if (!dead->allocation->by_hand) tally.automatic -= size_of(dead);
        }
        int64_t before = tally_total(&tally, now);
        tally_add(planner->diagnostics->arena, &tally, tenant);
        int64_t after = tally_total(&tally, now);
        if (before <= planner->capacity && after > planner->capacity)
            report_overflow(planner, tenant, after);
        if (after > peak) peak = after;
    }
    return peak;
}

static void place_at(Tenant *tenant, int64_t start) {
    tenant->allocation->offset = start;
    tenant->range = (ByteRange){start, start + size_of(tenant)};
    tenant->placed = true;
}

// Where lifetimes nest and nothing is placed by hand, a stack wastes nothing and needs no search.
static bool place_as_stack(Planner *planner, int64_t peak) {
    LIST_EACH (tenant, planner->tenants) {
        if (tenant->allocation->by_hand) return false;
        place_at(tenant, tenant->elder ? tenant->elder->range.end : 0);
        if (tenant->range.end > peak) return false;
    }
    return true;
}

static void place_lowest(Planner *planner, Tenant *tenant) {
    find_contemporaries(planner, tenant, true);
    sort(planner->found.items, planner->found.count, lowest_first);
    int64_t start = 0, size = size_of(tenant);
    LIST_EACH (each, planner->found) {
        const Tenant *other = *each;
        if (!other->placed || size_of(other) == 0) continue;
        if (start + size <= other->range.start) break;
        if (other->range.end > start) start = other->range.end;
    }
    place_at(tenant, start);
}

// Places all the automatic tenants. Returns the first that ends past the capacity, or NULL.
static Tenant *place_all(Planner *planner, Order order) {
    LIST_EACH (tenant, planner->tenants) tenant->placed = tenant->allocation->by_hand;
    TenantList queue = all_in_order(planner, order);
    Tenant *misfit = NULL;
    LIST_EACH (each, queue) {
        if (!(*each)->placed) place_lowest(planner, *each);
        if (!misfit && (*each)->range.end > planner->capacity) misfit = *each;
    }
    return misfit;
}

// The bytes suffice, but not in one piece. That is the program's fault if it placed something in
// the way. Otherwise it may be the planner's, which must not decide what compiles.
static void report_no_gap(Planner *planner, Tenant *tenant) {
    find_contemporaries(planner, tenant, true);
    bool obstructed = false;
    LIST_EACH (each, planner->found) obstructed |= (*each)->allocation->by_hand;
    Diagnostic *diagnostic = (obstructed ? diagnostic_error : diagnostic_warning)(
        planner->diagnostics, ERROR_CAPACITY, tenant->allocation->span,
        "`%s` needs %" PRId64 " %s in one piece, and no such gap was found in the %" PRId64
        " of `%s`",
        plan_name(planner->diagnostics->arena, tenant->allocation), size_of(tenant), unit(planner),
        planner->capacity, planner->info->name);
    list_found(planner, diagnostic);
    diagnostic_help(diagnostic, obstructed ? "move the hand-placed allocations to one end"
                                           : "make the allocations that live longest first");
}

static void plan_memory(MemoryPlan *plan, Diagnostics *diagnostics, Memory memory) {
    Planner planner = {.diagnostics = diagnostics,
                       .info = memory_info(memory),
                       .capacity = memories_capacity(plan->memories, memory)};
    LIST_EACH (each, plan->allocations) {
        if ((*each)->region->memory != memory) continue;
        Tenant tenant = {.allocation = *each, .range = plan_footprint(plan, *each)};
        LIST_PUSH(diagnostics->arena, planner.tenants, tenant);
    }
    for (int i = 1; i < planner.tenants.count; i++) {
        Tenant *tenant = &planner.tenants.items[i], *elder = tenant - 1;
        while (elder && elder->allocation->dead <= tenant->allocation->born) elder = elder->elder;
        tenant->elder = elder;
    }

    plan->peak[memory] = count_live(&planner);
    if (plan->peak[memory] > planner.capacity || place_as_stack(&planner, plan->peak[memory]))
        return;

    // No one order suits both what a `fn` returns and the gaps between hand-placed allocations.
    static const Order orders[] = {oldest_first, last_to_die_first, largest_first};
    Tenant *misfit = NULL;
    for (int i = 0; i < COUNT_OF(orders); i++) {
        misfit = place_all(&planner, orders[i]);
        if (!misfit) return;
    }
    report_no_gap(&planner, misfit);
}

void plan_place(MemoryPlan *plan, Diagnostics *diagnostics) {
    for (int memory = MEMORY_HBM + 1; memory < MEMORY_COUNT; memory++)
        plan_memory(plan, diagnostics, (Memory)memory);
}

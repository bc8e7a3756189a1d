// The rules for allocations, which need only the plan, and the order of all the checks.
#include "rules/rules.h"

#include "rules/inspector.h"

static const Rule *reservation(const Memories *memories, Memory memory) {
    if (memories && memories->chosen[memory]) return NULL;
    const Rule *rule = rule_next(memories_chip_of(memories, memory_info(memory)->vendor)->chip,
                                 RULE_RESERVED, NULL);
    return rule && rule->memories & BIT(memory) ? rule : NULL;
}

static Place place_of(const Allocation *allocation) {
    return (Place){.allocation = allocation, .memory = allocation->region->memory};
}

static bool check_vendor(Inspector *in, const Allocation *allocation) {
    if (memory_info(allocation->region->memory)->vendor == in->profile->vendor) return true;
    unsigned own = 0;
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++)
        if (memory_info(memory)->vendor == in->profile->vendor) own |= BIT(memory);
    diagnostic_help(breach(in, rule_of(in, RULE_MEMORIES), allocation->span, "%s has no `%s`",
                           in->profile->name, allocation->region->name),
                    "allocate it in %s", say_regions(in, own));
    return false;
}

static bool check_start(Inspector *in, const Allocation *allocation, const char *what, Sym offset,
                        Span span) {
    const Rule *rule = rule_for(in, RULE_ALIGNMENT, allocation->region->memory);
    const char *why =
        arena_format(in->arena, "what is in `%s` starts at", allocation->region->name);
    Diagnostic *diagnostic =
        rule ? require_multiple(in, rule, span, what, offset, rule->number, why) : NULL;
    if (diagnostic) diagnostic_help(diagnostic, "round it up to a multiple of %d", rule->number);
    return !diagnostic;
}

// Holes that the planner alone has left are not the program's fault.
static void check_reserved(Inspector *in, Memory memory) {
    const MemoryPlan *plan = in->plan;
    const Rule *rule = reservation(plan->memories, memory);
    if (!rule) return;
    int64_t usable = memories_capacity(plan->memories, memory) - rule->number;
    const Allocation *first = NULL;
    bool is_forced = plan->peak[memory] > usable;
    LIST_EACH (each, plan->allocations) {
        const Allocation *allocation = *each;
        if (allocation->region->memory != memory) continue;
        is_forced |= allocation->by_hand;
        if (!first && allocation->offset + allocation->bytes > usable) first = allocation;
    }
    if (!first || !is_forced) return;
    int64_t end = first->offset + first->bytes;
    Diagnostic *diagnostic =
        breach(in, rule, first->span,
               "`%s` ends at byte %" PRId64 " of `%s`, but only %" PRId64 " are usable",
               plan_name(in->arena, first), end, memory_info(memory)->name, usable);
    diagnostic_label(diagnostic, "NKI's compiler keeps the other %d of each partition",
                     rule->number);
    diagnostic_help(diagnostic, "that is %" PRId64 " bytes too many; %s", end - usable,
                    first->by_hand ? "give it a lower `address`"
                                   : "use smaller tiles, or end an allocation sooner");
}

// Holds to the inspector's chip the allocations in its vendor's memories, or all if it is strict.
static void check_allocations(Inspector *in, SymTable *syms) {
    LIST_EACH (each, in->plan->allocations) {
        const Allocation *allocation = *each;
        if ((in->only_warns || check_vendor(in, allocation)) &&
            (!allocation->by_hand ||
             check_start(in, allocation, "this `address` is",
                         sym_constant(syms, allocation->offset), allocation->span)))
            continue;
        Place place = place_of(allocation);
        blame(in, &place);
    }
    LIST_EACH (cut, in->plan->cuts) {
        if (!cut->allocation->region) continue;
        Place place = place_of(cut->allocation);
        in->facts = cut->facts;
        if (!is_blamed(in, &place) &&
            !check_start(in, cut->allocation, "this `offset` is", cut->offset, cut->span))
            blame(in, &place);
    }
    for (Memory memory = 0; memory < MEMORY_COUNT; memory++)
        if (memory_info(memory)->vendor == in->profile->vendor) check_reserved(in, memory);
}

void rules_check(const Function *kernel, Diagnostics *diagnostics) {
    const Memories *memories = kernel->plan->memories;
    Vendor chosen = memories ? memories->rules : VENDOR_NONE;
    for (Vendor vendor = VENDOR_NKI; vendor <= VENDOR_ASCEND; vendor++) {
        if (chosen && vendor != chosen) continue;
        Inspector inspector = {diagnostics->arena, diagnostics, kernel->plan,
                               memories_chip_of(memories, vendor), .only_warns = !chosen};
        check_allocations(&inspector, kernel->syms);
        if (chosen) operations_check(&inspector, kernel);
    }
}

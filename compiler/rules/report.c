// Looking up rules, and the words of messages.
#include "rules/inspector.h"

#include <limits.h>
#include <string.h>

const Rule *rule_of(const Inspector *in, RuleKind kind) {
    return rule_next(in->profile->chip, kind, NULL);
}

const Rule *rule_for(const Inspector *in, RuleKind kind, Memory memory) {
    const Rule *rule = rule_of(in, kind);
    while (rule && !(rule->memories & BIT(memory))) rule = rule_next(in->profile->chip, kind, rule);
    return rule;
}

Diagnostic *breach(Inspector *in, const Rule *rule, Span span, const char *format, ...) {
    Text headline = {.arena = in->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprint(&headline, format, arguments);
    va_end(arguments);
    // A helper's line breaks a rule once, whatever its calls give it: a repeated headline is
    // dropped.
    const char *key = arena_format(in->arena, "%p %u %u %d", (const void *)span.source, span.start,
                                   span.end, rule->kind);
    void **first = map_slot(in->arena, &in->headlines, key, strlen(key));
    if (!*first) *first = headline.bytes;
    Diagnostic *diagnostic = (in->only_warns ? diagnostic_warning : diagnostic_error)(
        in->diagnostics, rule_class(rule), span, "%s", (const char *)*first);
    diagnostic_note(diagnostic, (Span){0}, "rule `%s` of %s, from \"%s\"", rule_name(rule),
                    in->profile->name, rule->source);
    return diagnostic;
}

static const void *identity(const Place *place) {
    if (place->allocation) return place->allocation;
    return place->view ? place->view->frame->storage : NULL;
}

void blame(Inspector *in, const Place *place) {
    if (identity(place)) map_put(in->arena, &in->blamed, identity(place), in);
}

bool is_blamed(const Inspector *in, const Place *place) {
    return identity(place) && map_get(&in->blamed, identity(place));
}

const char *say_name(const Inspector *in, const Place *place) {
    if (!identity(place)) return "a temporary";
    return arena_format(in->arena, "`%s`",
                        place->allocation ? plan_name(in->arena, place->allocation)
                                          : place->view->frame->storage->name);
}

const char *say_place(const Inspector *in, const Place *place) {
    return arena_format(in->arena, "%s in `%s`", say_name(in, place),
                        place->allocation ? place->allocation->region->name
                                          : memory_info(place->memory)->name);
}

typedef LIST(const char *) Words;

static const char *say_any_of(const Inspector *in, Words words) {
    Text text = {.arena = in->arena};
    for (int i = 0; i < words.count; i++)
        text_print(&text, "%s`%s`",
                   i == 0                ? ""
                   : i < words.count - 1 ? ", "
                                         : " or ",
                   words.items[i]);
    return text_string(&text);
}

// Of the names of `hbm`, only that one.
static const char *say_some_regions(const Inspector *in, unsigned memories, int most) {
    Words words = {0};
    for (int i = 0; region_at(i) && words.count < most; i++) {
        const Region *region = memories_region(in->plan->memories, region_at(i));
        if (memories & BIT(region->memory) && (region->memory != MEMORY_HBM || i == 0))
            LIST_PUSH(in->arena, words, region->name);
    }
    return say_any_of(in, words);
}

const char *say_regions(const Inspector *in, unsigned memories) {
    return say_some_regions(in, memories, INT_MAX);
}

const char *say_region(const Inspector *in, Memory memory) {
    return say_some_regions(in, BIT(memory), 1);
}

const char *say_dtypes(const Inspector *in, unsigned dtypes) {
    Words words = {0};
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtypes & BIT(dtype)) LIST_PUSH(in->arena, words, dtype_name(dtype));
    return say_any_of(in, words);
}

const char *say_size(const Inspector *in, Sym size) {
    if (sym_is_constant(size, NULL)) return sym_format(size);
    return arena_format(in->arena, "up to %" PRId64, (int64_t)prove_high(in->facts, size));
}

const char *say_route(const Inspector *in, Memory from, Memory to) {
    // Each round finds the memories that are one more copy away from `to`.
    const unsigned *paths = rule_of(in, RULE_COPY_PATH)->paths;
    Memory next[MEMORY_COUNT] = {0};
    unsigned found = 0;
    for (unsigned last = BIT(to); last;) {
        unsigned fresh = 0;
        for (Memory memory = 0; memory < MEMORY_COUNT; memory++) {
            if (found & BIT(memory) || !(paths[memory] & last)) continue;
            next[memory] = (Memory)__builtin_ctz(paths[memory] & last);
            fresh |= BIT(memory);
        }
        found |= last = fresh;
    }
    if (!(found & BIT(from)))
        return arena_format(in->arena, "nothing can be copied out of %s; put it in %s instead",
                            say_region(in, from), say_region(in, to));
    Text text = {.arena = in->arena};
    text_print(&text, "copy it to %s", say_region(in, from = next[from]));
    while (from != to) text_print(&text, ", then to %s", say_region(in, from = next[from]));
    return text_string(&text);
}

// Traffic as figures for a plan's text and picture, and as JSON. docs/traffic.md has the fields.
#include "traffic/roof.h"

#include <math.h>
#include <string.h>

static const char *const unit_names[] = {"products", "vectors", "rest"};
static const char *const roof_names[] = {NULL, "memory", "compute"};

static const char *end_name(int end) {
    return end == COMPUTE ? "compute" : memory_info((Memory)end)->name;
}

static Count exactly(Int128 number) { return (Count){number, number}; }

// NaN or infinite unless it is known.
static double ratio(Count a, Count b) {
    return count_is_exact(a) && count_is_exact(b) ? (double)a.least / (double)b.least : NAN;
}

static bool is_unused(const Route *route) {
    return count_is_zero(route->read) && count_is_zero(route->written);
}

// Figures.

static const char *say_count(Arena *arena, Count count) {
    const char *least = integer_format(arena, count.least);
    if (count_is_exact(count)) return least;
    if (count.is_open) return count.least ? arena_format(arena, "%s or more", least) : "unknown";
    return arena_format(arena, "%s to %s", least, integer_format(arena, count.most));
}

// "1.5 GB", or "" for what is short or inexact.
static const char *say_roughly(Arena *arena, Count count, const char *unit) {
    static const char prefixes[] = " kMGTPEZY";
    if (!count_is_exact(count) || count.least < 10000) return "";
    double value = (double)count.least;
    const char *prefix = prefixes;
    for (; value >= 999.5 && prefix[1]; prefix++) value /= 1000;
    return arena_format(arena, "%.3g %c%s", value, *prefix, unit);
}

const char *traffic_format_time(Arena *arena, double seconds) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    int unit = 0;
    for (; seconds < 1 && unit < COUNT_OF(units) - 1; unit++) seconds *= 1000;
    return arena_format(arena, "%.4g %s", seconds, units[unit]);
}

static const char *join(Arena *arena, const char *first, const char *second) {
    return arena_format(arena, "%s%s%s", first, *first && *second ? ", " : "", second);
}

static FigureTable *add_table(Arena *arena, Figures *figures, const char *title) {
    LIST_PUSH(arena, figures->tables, (FigureTable){title});
    return &figures->tables.items[figures->tables.count - 1];
}

static void add_count(Arena *arena, FigureTable *table, const char *name, Count count,
                      const char *unit, const char *remark) {
    LIST_PUSH(arena, table->rows,
              (FigureRow){name, say_count(arena, count),
                          join(arena, say_roughly(arena, count, unit), remark),
                          (double)count.least});
}

static void tabulate_routes(Arena *arena, const Traffic *traffic, FigureTable *table) {
    for (int from = 0; from < END_COUNT; from++) {
        for (int to = 0; to < END_COUNT; to++) {
            const Route *route = &traffic->routes[from][to];
            if (is_unused(route)) continue;
            const char *written = say_count(arena, route->written);
            bool differs = from != COMPUTE && to != COMPUTE &&
                           strcmp(written, say_count(arena, route->read)) != 0;
            add_count(arena, table, arena_format(arena, "%s -> %s", end_name(from), end_name(to)),
                      from == COMPUTE ? route->written : route->read, "B",
                      differs ? arena_format(arena, "written as %s", written) : "");
        }
    }
}

static void tabulate_tensors(Arena *arena, const Traffic *traffic, FigureTable *table) {
    LIST_EACH (each, traffic->tensors) {
        const TensorTraffic *tensor = *each;
        for (int writes = 0; writes < 2; writes++) {
            Count moved = tensor->moved[writes];
            bool is_expected = !writes && tensor->parameter->storage->kind != STORAGE_OUT;
            if (count_is_zero(moved) && !is_expected) continue;
            double times = ratio(moved, exactly(tensor->bytes));
            add_count(
                arena, table,
                arena_format(arena, "%s %s", tensor->parameter->name, writes ? "written" : "read"),
                moved, "B",
                !isfinite(times)               ? ""
                : moved.least == tensor->bytes ? "once"
                                               : arena_format(arena, "%.6g times", times));
        }
    }
}

static void tabulate_partitions(Arena *arena, const Traffic *traffic, FigureTable *table) {
    table->whole = PARTITION_LIMIT;
    LIST_EACH (each, traffic->occupancies) {
        const Allocation *allocation = (*each)->allocation;
        if (count_is_zero((*each)->room)) continue;
        double idle = PARTITION_LIMIT - roof_partitions(*each);
        LIST_PUSH(arena, table->rows,
                  (FigureRow){plan_name(arena, allocation),
                              isnan(idle) ? "unknown" : arena_format(arena, "%.4g", idle),
                              arena_format(arena, "%s, line %d", allocation->region->name,
                                           advice_line(allocation->span)),
                              isnan(idle) ? 0 : idle});
    }
}

static void tabulate_operations(Arena *arena, const Traffic *traffic, FigureTable *table) {
    for (Unit unit = 0; unit < UNIT_COUNT; unit++)
        for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
            if (!count_is_zero(traffic->operations[unit][dtype]))
                add_count(arena, table,
                          arena_format(arena, "%s %s", dtype_name(dtype), unit_names[unit]),
                          traffic->operations[unit][dtype], "op", "");
    double intensity = ratio(traffic->all_operations, traffic->hbm);
    if (isfinite(intensity))
        LIST_PUSH(arena, table->rows,
                  (FigureRow){"per byte of hbm", arena_format(arena, "%.4g", intensity), "", NAN});
}

static void tabulate_times(Arena *arena, const Traffic *traffic, FigureTable *table) {
    const Bound *bound = &traffic->bound;
    const char *uncached = "";
    if (bound->uncached > 1.01 * bound->hbm)
        uncached = arena_format(arena, "%s if nothing is cached or kept",
                                traffic_format_time(arena, bound->uncached));
    if (bound->hbm > 0)
        LIST_PUSH(arena, table->rows,
                  (FigureRow){"hbm", traffic_format_time(arena, bound->hbm), uncached, bound->hbm});
    for (Unit unit = 0; unit < UNIT_REST; unit++)
        if (bound->units[unit] > 0)
            LIST_PUSH(arena, table->rows,
                      (FigureRow){unit_names[unit], traffic_format_time(arena, bound->units[unit]),
                                  "", bound->units[unit]});
}

static void add_notes(Arena *arena, const Traffic *traffic, Figures *figures) {
    const Bound *bound = &traffic->bound;
    const Profile *chip = roof_chip(traffic);
    if (bound->seconds > 0)
        LIST_PUSH(
            arena, figures->notes,
            arena_format(arena,
                         "bound: at least %s on all %d cores of %s, %s. This is a bound "
                         "from published peaks, not a prediction.",
                         traffic_format_time(arena, bound->seconds), chip->peaks.cores, chip->name,
                         bound->roof
                             ? arena_format(arena, "under the %s roof", roof_names[bound->roof])
                             : "under a roof that is not known"));
    if (!figures->tables.items[0].rows.count) LIST_PUSH(arena, figures->notes, "nothing is moved");
    const char *unpublished = "";
    LIST_EACH (name, bound->unpublished) unpublished = join(arena, unpublished, *name);
    if (*unpublished)
        LIST_PUSH(arena, figures->notes,
                  arena_format(arena,
                               "note: no time is counted for what has no published peak on %s: %s",
                               chip->name, unpublished));
    if (traffic->unknown)
        LIST_PUSH(arena, figures->notes,
                  arena_format(arena,
                               "note: what line %d does depends on values that are not given, such "
                               "as a tensor's; give them, with `--interpret`, for exact counts",
                               advice_line(traffic->unknown->span)));
    LIST_EACH (advice, traffic->advice)
        LIST_PUSH(arena, figures->notes, arena_format(arena, "advice: %s", *advice));
}

const Figures *traffic_figures(Arena *arena, const Traffic *traffic, const char *sizes) {
    Figures *figures =
        MAKE(arena, Figures, arena_format(arena, "traffic%s%s", *sizes ? " for" : "", sizes));
    tabulate_routes(arena, traffic, add_table(arena, figures, "bytes moved"));
    tabulate_tensors(arena, traffic, add_table(arena, figures, "bytes of each parameter"));
    tabulate_partitions(arena, traffic, add_table(arena, figures, "idle partitions, of 128"));
    tabulate_operations(arena, traffic, add_table(arena, figures, "operations"));
    tabulate_times(arena, traffic, add_table(arena, figures, "time at the peaks"));
    add_notes(arena, traffic, figures);
    return figures;
}

// JSON.

static json_t *describe_integer(Int128 number) {
    return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

static json_t *describe_count(Count count) {
    if (count_is_exact(count)) return describe_integer(count.least);
    return json_pack("{so so}", "least", describe_integer(count.least), "most",
                     count.is_open ? json_null() : describe_integer(count.most));
}

static json_t *describe_routes(Arena *arena, const Traffic *traffic) {
    json_t *routes = json_array();
    for (int from = 0; from < END_COUNT; from++) {
        for (int to = 0; to < END_COUNT; to++) {
            const Route *route = &traffic->routes[from][to];
            if (is_unused(route)) continue;
            json_push(arena, routes,
                      json_pack("{ss ss so so}", "from", end_name(from), "to", end_name(to), "read",
                                describe_count(route->read), "written",
                                describe_count(route->written)));
        }
    }
    return routes;
}

static json_t *describe_tensors(Arena *arena, const Traffic *traffic) {
    json_t *tensors = json_array();
    LIST_EACH (each, traffic->tensors) {
        const TensorTraffic *tensor = *each;
        json_push(arena, tensors,
                  json_pack("{ss so so so so}", "name", tensor->parameter->name, "bytes",
                            describe_integer(tensor->bytes), "read",
                            describe_count(tensor->moved[0]), "written",
                            describe_count(tensor->moved[1]), "times_read",
                            json_from_double(ratio(tensor->moved[0], exactly(tensor->bytes)))));
    }
    return tensors;
}

static json_t *describe_partitions(Arena *arena, const Traffic *traffic) {
    json_t *partitions = json_array();
    LIST_EACH (each, traffic->occupancies) {
        const Allocation *allocation = (*each)->allocation;
        if (count_is_zero((*each)->room)) continue;
        json_push(arena, partitions,
                  json_pack("{so si ss so so}", "name",
                            json_from_text(arena, plan_name(arena, allocation)), "line",
                            advice_line(allocation->span), "region", allocation->region->name,
                            "written", describe_count((*each)->bytes), "idle",
                            json_from_double(PARTITION_LIMIT - roof_partitions(*each))));
    }
    return partitions;
}

static json_t *describe_operations(Arena *arena, const Traffic *traffic) {
    json_t *operations = json_array();
    for (Unit unit = 0; unit < UNIT_COUNT; unit++)
        for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
            if (!count_is_zero(traffic->operations[unit][dtype]))
                json_push(arena, operations,
                          json_pack("{ss ss so}", "kind", unit_names[unit], "dtype",
                                    dtype_name(dtype), "count",
                                    describe_count(traffic->operations[unit][dtype])));
    return operations;
}

static json_t *describe_bound(Arena *arena, const Traffic *traffic) {
    const Bound *bound = &traffic->bound;
    json_t *unpublished = json_array();
    LIST_EACH (name, bound->unpublished) json_push(arena, unpublished, json_string(*name));
    return json_pack("{sf ss? sf sf sf so ss?}", "seconds", bound->seconds, "roof",
                     roof_names[bound->roof], "hbm_seconds", bound->hbm, "products_seconds",
                     bound->units[UNIT_MATRIX], "vectors_seconds", bound->units[UNIT_VECTOR],
                     "unpublished", unpublished, "source", roof_chip(traffic)->peaks.source);
}

void traffic_describe(Arena *arena, const Traffic *traffic, json_t *object) {
    json_t *advice = json_array();
    LIST_EACH (each, traffic->advice) json_push(arena, advice, json_from_text(arena, *each));
    json_put(arena, object, "inexact_line",
             traffic->unknown ? json_integer(advice_line(traffic->unknown->span)) : json_null());
    json_put(arena, object, "routes", describe_routes(arena, traffic));
    json_put(arena, object, "hbm_bytes", describe_count(traffic->hbm));
    json_put(arena, object, "parameters", describe_tensors(arena, traffic));
    json_put(arena, object, "partitions", describe_partitions(arena, traffic));
    json_put(arena, object, "operations", describe_operations(arena, traffic));
    json_put(arena, object, "operations_per_byte",
             json_from_double(ratio(traffic->all_operations, traffic->hbm)));
    json_put(arena, object, "bound", describe_bound(arena, traffic));
    json_put(arena, object, "advice", advice);
}

// Plans as JSON, with an allocation on each line. docs/memory.md describes the fields.
#include "scratch/chart.h"

#include <inttypes.h>

static const char *quoted(Arena *arena, const char *text) {
    if (!text) return "null";
    Text out = {.arena = arena};
    text_append_json(&out, text);
    return text_string(&out);
}

static void print_allocation(Text *out, const Chart *chart, const ChartBar *bar) {
    Arena *arena = out->arena;
    const Allocation *allocation = bar->allocation;
    text_print(out, "{\"name\": %s, \"label\": %s, \"region\": \"%s\", \"contents\": %s, ",
               quoted(arena, allocation->name), quoted(arena, allocation->label),
               allocation->region->name, quoted(arena, allocation->contents));
    text_print(out, "\"file\": %s, \"line\": %d, \"live\": [%d, %d], ",
               quoted(arena, allocation->span.source->path), span_position(allocation->span).line,
               chart->rows.items[bar->first_row].line, chart->rows.items[bar->last_row].line);
    if (memory_info(bar->memory)->partitioned)
        text_print(out, "\"first_partition\": %d, \"partitions\": %d, ",
                   allocation->first_partition, allocation->partitions);
    text_print(out,
               "\"address\": %" PRId64 ", \"bytes\": %" PRId64 ", \"exact_bytes\": %" PRId64
               ", \"by_hand\": %s}",
               allocation->offset, bar->range.end - bar->range.start, allocation->bytes,
               allocation->by_hand ? "true" : "false");
}

static void print_memory(Text *out, const Chart *chart, Memory memory) {
    const MemoryPlan *plan = chart->kernel->plan;
    text_print(out,
               "{\"name\": \"%s\", \"partitioned\": %s, \"capacity\": %" PRId64
               ", \"peak\": %" PRId64 ", \"allocations\": [",
               memory_info(memory)->name, memory_info(memory)->partitioned ? "true" : "false",
               memories_capacity(plan->memories, memory), plan->peak[memory]);
    const char *comma = "";
    LIST_EACH (bar, chart->bars) {
        if (bar->memory != memory) continue;
        text_print(out, "%s\n      ", comma);
        print_allocation(out, chart, bar);
        comma = ",";
    }
    text_print(out, "\n    ]}");
}

static void print_kernel(Text *out, const Function *kernel) {
    Chart chart = chart_of(out->arena, kernel);
    text_print(out, "{\"name\": %s, \"line\": %d, \"profile\": \"%s\", \"memories\": [",
               quoted(out->arena, kernel->name), span_position(kernel->span).line,
               memories_profile(kernel->plan->memories));
    const char *comma = "";
    for (Memory memory = MEMORY_HBM; memory < MEMORY_COUNT; memory++) {
        if (!chart.used[memory]) continue;
        text_print(out, "%s\n    ", comma);
        print_memory(out, &chart, memory);
        comma = ",";
    }
    text_print(out, "\n  ]}");
}

void plan_render_json(const Module *module, Text *out) {
    text_print(out, "{\"file\": %s, \"kernels\": [", quoted(out->arena, module->source->path));
    LIST_EACH (kernel, module->kernels) {
        text_print(out, "%s\n  ", kernel == module->kernels.items ? "" : ",");
        print_kernel(out, *kernel);
    }
    text_print(out, "\n]}\n");
}

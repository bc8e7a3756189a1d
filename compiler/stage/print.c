// The text forms of stages and plans, and the remarks that tell a user what became of each line.
#include "schedule/scheduler.h"

typedef struct Printer {
    Graph *graph;
    Text *out;
    Map names; // Of the nodes that have a line of their own.
} Printer;

static void print_expr(Printer *printer, const Expr *expr) {
    Text *out = printer->out;
    const char *name = map_get(&printer->names, expr);
    if (name) {
        text_print(out, "%s", name);
        return;
    }
    if (expr->kind == EXPR_CONSTANT)
        text_print(out, "%s", constant_format(out->arena, expr->constant));
    if (expr->kind == EXPR_VALUE) text_print(out, "scalar%d", expr->value->id);
    if (expr->kind == EXPR_INDEX) text_print(out, "index[%s]", sym_format(expr->offset));
    if (expr->kind == EXPR_COMPUTE)
        text_print(out, "%s.%s", op_info(expr->op)->name, dtype_name(expr->dtype));
    if (expr->kind == EXPR_READ) {
        text_print(out, "%s[", expr->frame->storage->name);
        for (int d = 0; d < expr->frame->shape.rank; d++)
            text_print(out, "%s%s", d ? ", " : "", sym_format(expr->index[d]));
        text_print(out, "]");
    }
    for (int i = 0; i < expr->operand_count; i++) {
        text_print(out, i ? ", " : "(");
        print_expr(printer, expr->operands[i]);
        if (i + 1 == expr->operand_count) text_print(out, ")");
    }
}

static void print_axes(const Stage *stage, Text *out) {
    for (int a = 0; a < stage->rank; a++) {
        const Range *range = &stage->ranges[a];
        const char *role = stage->reduced & AXIS(a)   ? stage->running ? "scan " : "reduce "
                           : stage->ordered & AXIS(a) ? "ordered "
                                                      : "";
        text_print(out, "%s %s$%d: %s", a ? "," : "", role, a, sym_format(range->extent));
        if (!sym_is(range->start, 0)) text_print(out, " from %s", sym_format(range->start));
    }
    text_print(out, "\n");
}

static void print_outputs(Printer *printer, const Stage *stage, int indent) {
    LIST_EACH (output, stage->outputs) {
        text_print(printer->out, "%*s", indent, "");
        print_expr(printer, output->place);
        text_print(printer->out, " = ");
        if (output->combine)
            text_print(printer->out, "%s %s of ", output->resume ? "resumed" : "fresh",
                       op_info(output->combine)->name);
        print_expr(printer, output->value);
        if (output->finish) {
            map_put(printer->graph->arena, &printer->names, output->result, "result");
            text_print(printer->out, ", finished as ");
            print_expr(printer, output->finish);
        }
        text_print(printer->out, "\n");
    }
}

void stage_print(Graph *graph, const Stage *stage, Text *out) {
    Printer printer = {graph, .out = out};
    text_print(out, "stage");
    print_axes(stage, out);
    int count = 0;
    LIST_EACH (node, stage->nodes) {
        if ((*node)->kind != EXPR_COMPUTE) continue;
        const char *name = arena_format(graph->arena, "t%d", count++);
        text_print(out, "  %s = ", name);
        print_expr(&printer, *node);
        text_print(out, "\n");
        map_put(graph->arena, &printer.names, *node, name);
    }
    print_outputs(&printer, stage, 2);
}

static void print_nest(const Plan *plan, int indent, Text *out) {
    const Schedule *schedule = &plan->schedule;
    text_print(out, "nest writing");
    LIST_EACH (output, plan->stage->outputs)
        text_print(out, " %s", output->place->frame->storage->name);
    text_print(out, " over");
    print_axes(plan->stage, out);
    text_print(out, "%*s", indent + 2, "");
    if (schedule->vector < 0)
        text_print(out, "scalar");
    else
        text_print(out, "vector $%d x %d, %s tail", schedule->vector, schedule->lanes,
                   schedule->masked ? "masked" : "scalar");
    for (int a = 0; a < plan->stage->rank; a++)
        if (schedule->unroll[a] > 1)
            text_print(out, ", %s $%d x %d",
                       a == schedule->transposed    ? "transpose"
                       : a == schedule->interleaved ? "interleave"
                                                    : "unroll",
                       a, schedule->unroll[a]);
    if (schedule->blocked >= 0)
        text_print(out, ", block $%d x %lld", schedule->blocked, (long long)schedule->block);
    text_print(out, "%s\n", schedule->streaming ? ", streaming" : "");
}

void plans_print(Plans plans, int indent, Text *out) {
    LIST_EACH (item, plans) {
        const Plan *plan = *item;
        text_print(out, "%*s", indent, "");
        switch (plan->kind) {
        case PLAN_NEST: print_nest(plan, indent, out); break;
        case PLAN_THREADS: text_print(out, "count threads\n"); break;
        case PLAN_SCRATCH:
            text_print(out, "scratch %s: %s%s\n", plan->storage->name,
                       dtype_name(plan->storage->frame->dtype),
                       shape_format(out->arena, &plan->storage->frame->shape));
            break;
        case PLAN_TILES:
            text_print(out, "%stiles %s from %s in %s by %s\n", plan->cycles ? "parallel " : "",
                       sym_format(plan->extent), sym_format(plan->offset), sym_format(plan->total),
                       sym_format(plan->size));
            break;
        case PLAN_CHOICE:
            text_print(out, "if %s <= %s\n", sym_format(plan->left), sym_format(plan->right));
            break;
        }
        plans_print(plan->body, indent + 2, out);
        if (plan->otherwise.count) text_print(out, "%*selse\n", indent, "");
        plans_print(plan->otherwise, indent + 2, out);
    }
}

static void remark_nest(Graph *graph, const Plan *plan, Diagnostics *remarks) {
    const Stage *stage = plan->stage;
    const Schedule *schedule = &plan->schedule;
    if (!stage_axes(stage)) return;
    int operations = 0, copies = 1;
    LIST_EACH (node, stage->nodes) operations += (*node)->kind == EXPR_COMPUTE;
    for (int a = 0; a < stage->rank; a++)
        copies *= a == schedule->interleaved ? 1 : schedule->unroll[a];
    Text text = {.arena = graph->arena};
    if (operations)
        text_print(&text, "%d operation%s fused into ", operations, operations == 1 ? "" : "s");
    text_print(&text, "one %s", stage->running ? "scan" : stage->reduced ? "reduction" : "loop");
    if (stage->outputs.count > 1) text_print(&text, " with %d results", stage->outputs.count);
    if (schedule->vector < 0)
        text_print(&text, ", not vectorized");
    else
        text_print(&text, ", vectorized with %d lanes, %d vector%s at a time", schedule->lanes,
                   copies, copies == 1 ? "" : "s");
    diagnostic_remark(remarks, stage->span, "%s", text_string(&text));

    Exprs accesses = stage_accesses(graph, stage);
    for (int i = 0; i < accesses.count && schedule->vector >= 0; i++) {
        const Expr *access = accesses.items[i];
        if (read_walk(graph, access, schedule->vector) != WALK_SCATTERED) continue;
        bool transposed = schedule->transposed >= 0 &&
                          read_walk(graph, access, schedule->transposed) == WALK_DENSE;
        diagnostic_remark(remarks, stage->span, "`%s` is %s", access->frame->storage->name,
                          i < stage->outputs.count ? "scattered a lane at a time"
                          : transposed             ? "transposed in registers"
                                                   : "gathered a lane at a time");
    }
}

// A tile's extents are the compiler's own variables, whose names would tell a user nothing.
static void remark_scratch(Graph *graph, const Storage *storage, bool in_tile,
                           Diagnostics *remarks) {
    const Shape *shape = &storage->frame->shape;
    if (shape->rank == 0) return;
    if (in_tile)
        diagnostic_remark(remarks, storage->span, "kept in scratch, a tile at a time");
    else
        diagnostic_remark(remarks, storage->span, "kept in scratch of %s%s",
                          dtype_name(storage->frame->dtype), shape_format(graph->arena, shape));
}

static void remark_plans(Graph *graph, Plans plans, bool in_tile, Diagnostics *remarks) {
    LIST_EACH (item, plans) {
        const Plan *plan = *item;
        if (plan->kind == PLAN_NEST) remark_nest(graph, plan, remarks);
        if (plan->kind == PLAN_SCRATCH) remark_scratch(graph, plan->storage, in_tile, remarks);
        remark_plans(graph, plan->body, in_tile || plan->kind == PLAN_TILES, remarks);
        remark_plans(graph, plan->otherwise, in_tile, remarks);
    }
}

void plans_remark(Graph *graph, Plans plans, Diagnostics *remarks) {
    remark_plans(graph, plans, false, remarks);
}

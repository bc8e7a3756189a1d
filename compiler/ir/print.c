// The text form of the tensor IR, one instruction a line:
//
//   %3: f32[N] = load x[i, :]
//   %4: f32[] = reduce maximum %3 axes 0
//
// A view is its storage, then `as dtype[shape] at offset` if it has a frame of its own, then its
// indices. `-> (1, 0)` after them gives each sliced axis's place in the result, where that is not
// plain.
#include "ir/ir.h"

#include <string.h>

typedef struct Printer {
    Text *out;
    Map names;    // Of storages, made distinct.
    Map taken;    // How many storages have each name.
    int *numbers; // Of values, by id: in order of appearance, so that a pass leaves no gaps.
    int value_count;
} Printer;

static const char *storage_name(Printer *printer, const Storage *storage) {
    const char *name = map_get(&printer->names, storage);
    if (name) return name;
    Arena *arena = printer->out->arena;
    name = storage->name && *storage->name ? storage->name : "temporary";
    void **slot = map_slot(arena, &printer->taken, name, strlen(name));
    if (!*slot) *slot = NEW(arena, int);
    int count = ++*(int *)*slot;
    if (count > 1) name = arena_format(arena, "%s.%d", name, count);
    map_put(arena, &printer->names, storage, name);
    return name;
}

static void print_type(Text *out, DType dtype, const Shape *shape) {
    text_print(out, "%s%s", dtype_name(dtype), shape_format(out->arena, shape));
}

static void print_string(Text *out, const char *string) {
    text_print(out, " \"");
    for (const char *c = string; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            text_print(out, "\\x%02x", *c);
        else
            text_append(out, c, 1);
    }
    text_print(out, "\"");
}

static void print_map(Text *out, const IndexMap *map, const Shape *source) {
    if (index_map_is_identity(map, source)) return;
    if (map->source_rank) text_print(out, "%s", index_map_format(out->arena, map, source));
    int sliced = 0;
    bool plain = true;
    for (int i = 0; i < map->source_rank; i++)
        if (map->source[i].axis >= 0) plain &= map->source[i].axis == sliced++;
    if (sliced == 0 || (plain && sliced == map->shape.rank)) return;
    for (int i = 0, printed = 0; i < map->source_rank; i++)
        if (map->source[i].axis >= 0)
            text_print(out, "%s%d", printed++ ? ", " : " -> (", map->source[i].axis);
    text_print(out, ")");
}

static void print_view(Printer *printer, const View *view) {
    Text *out = printer->out;
    const Frame *frame = view->frame;
    text_print(out, frame->within ? " (%s" : " %s", storage_name(printer, frame->storage));
    if (frame->within) {
        Shape strides = {.rank = frame->shape.rank};
        for (int i = 0; i < strides.rank; i++) strides.extents[i] = frame->strides[i];
        text_print(out, " as ");
        print_type(out, frame->dtype, &frame->shape);
        text_print(out, " at %s by %s)", sym_format(frame->offset),
                   shape_format(out->arena, &strides));
    }
    print_map(out, &view->map, &frame->shape);
}

// What comes between the operation's name and its operands.
static void print_subject(Printer *printer, const Inst *inst) {
    Text *out = printer->out;
    switch (inst->op) {
    case OP_CONSTANT: text_print(out, " %s", constant_format(out->arena, inst->constant)); break;
    case OP_SYM: text_print(out, " %s", sym_format(inst->sym)); break;
    case OP_PARAMETER: text_print(out, " %d", inst->index); break;
    case OP_REDUCE: text_print(out, " %s", op_info(inst->combine)->name); break;
    case OP_BIND: text_print(out, " %s =", sym_format(inst->sym)); break;
    case OP_CHECK: text_print(out, " %s", error_class_name(inst->error)); break;
    case OP_ROUTINE: text_print(out, " %s %d,", inst->callee->name, inst->variant); break;
    case OP_INVOKE:
        text_print(out, " %s into", inst->instance->name);
        print_view(printer, inst->view);
        break;
    case OP_LOAD: print_view(printer, inst->view); break;
    case OP_STORE:
    case OP_SCATTER:
        print_view(printer, inst->view);
        text_print(out, " =");
        if (inst->op == OP_SCATTER && inst->combine)
            text_print(out, " %s", op_info(inst->combine)->name);
        break;
    case OP_ALLOCATE:
        text_print(out, " %s: ", storage_name(printer, inst->storage));
        print_type(out, inst->storage->frame->dtype, &inst->storage->frame->shape);
        break;
    case OP_PRINT:
        for (const PrintItem *item = inst->items; item < inst->items + inst->item_count; item++) {
            if (item->storage)
                text_print(out, " %s", storage_name(printer, item->storage));
            else
                print_string(out, item->text);
        }
        break;
    case OP_FOR: text_print(out, " %s < %s", sym_format(inst->sym), sym_format(inst->count)); break;
    default: break;
    }
}

static void print_operands(const Printer *printer, const Inst *inst) {
    Text *out = printer->out;
    for (int i = 0; i < inst->operand_count; i++) {
        text_print(out, "%s %%%d", i && inst->op != OP_CHECK ? "," : "",
                   printer->numbers[inst->operands[i]->id]);
        if (inst->op == OP_CHECK && *inst->texts[i]) print_string(out, inst->texts[i]);
    }
    switch (inst->op) {
    case OP_REINDEX: print_map(out, inst->map, &inst->operands[0]->shape); break;
    case OP_EXTEND:
        text_print(out, " axis %d from %s %s", inst->axis, sym_format(inst->before),
                   op_info(inst->border)->name);
        break;
    case OP_REDUCE:
    case OP_DOT:
        text_print(out, " axes");
        for (int i = 0; i < MAX_RANK; i++)
            if (inst->axes >> i & 1) text_print(out, " %d", i);
        break;
    case OP_GATHER:
    case OP_SCATTER:
    case OP_WINDOW:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM: text_print(out, " axis %d", inst->axis); break;
    case OP_SCAN: text_print(out, " axis %d member %d", inst->axis, inst->member); break;
    default: break;
    }
}

static void print_block(Printer *printer, const Block *block, int indent);

static void print_combiner(Text *out, const Function *combiner, int indent) {
    Printer printer = {out, .numbers = NEW_ARRAY(out->arena, int, combiner->inst_count)};
    text_print(out, " by %s {\n", combiner->name);
    print_block(&printer, combiner->body, indent + 2);
    LIST_EACH (result, combiner->results)
        text_print(out, "%*sreturn %%%d\n", indent + 2, "", printer.numbers[(*result)->id]);
    text_print(out, "%*s}", indent, "");
}

static void print_block(Printer *printer, const Block *block, int indent) {
    Text *out = printer->out;
    BLOCK_EACH (inst, block) {
        text_print(out, "%*s", indent, "");
        if (!inst_is_statement(inst)) {
            printer->numbers[inst->id] = printer->value_count++;
            text_print(out, "%%%d: ", printer->numbers[inst->id]);
            print_type(out, inst->dtype, &inst->shape);
            text_print(out, " = ");
        }
        if (inst->op == OP_FOR && inst->parallel) text_print(out, "parallel ");
        text_print(out, "%s", inst->op == OP_CALL ? inst->callee->name : op_info(inst->op)->name);
        print_subject(printer, inst);
        print_operands(printer, inst);
        if (inst->op == OP_SCAN) print_combiner(out, inst->combiner, indent);
        if (inst_owns_blocks(inst)) {
            text_print(out, " {\n");
            print_block(printer, inst->body, indent + 2);
            if (inst->op == OP_IF && inst->otherwise->first) {
                text_print(out, "%*s} else {\n", indent, "");
                print_block(printer, inst->otherwise, indent + 2);
            }
            text_print(out, "%*s}", indent, "");
        }
        text_print(out, "\n");
    }
}

void function_print(const Function *function, Text *out) {
    static const char *const directions[] = {[STORAGE_LOCAL] = "",
                                             [STORAGE_IN] = "",
                                             [STORAGE_OUT] = "out ",
                                             [STORAGE_INOUT] = "inout "};
    Printer printer = {out, .numbers = NEW_ARRAY(out->arena, int, function->inst_count + 1)};
    text_print(out, "%s %s(", function->results.count ? "fn" : "kernel", function->name);
    LIST_EACH (parameter, function->parameters) {
        if (parameter != function->parameters.items) text_print(out, ", ");
        const Storage *storage = parameter->storage;
        if (parameter->kind == PARAMETER_TENSOR) {
            text_print(out, "%s%s%s: ", directions[storage->kind],
                       parameter->is_strided ? "strided " : "", storage_name(&printer, storage));
            print_type(out, storage->frame->dtype, &storage->frame->shape);
        } else {
            text_print(out, "%s: %s", parameter->name, dtype_name(parameter->dtype));
        }
    }
    text_print(out, ") {\n");
    print_block(&printer, function->entry, 2);
    if (function->entry->first) text_print(out, "body:\n");
    print_block(&printer, function->body, 2);
    LIST_EACH (result, function->results)
        text_print(out, "  return %%%d\n", printer.numbers[(*result)->id]);
    text_print(out, "}\n");
}

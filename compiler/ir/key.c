// Keys by which equal computations find each other in a map.
#include "ir/key.h"

static void add_word(InstKey *key, uint64_t word) { key->words[key->count++] = word; }
static void add_pointer(InstKey *key, const void *pointer) { add_word(key, (uintptr_t)pointer); }

static void add_shape(InstKey *key, const Shape *shape) {
    for (int i = 0; i < shape->rank; i++) add_pointer(key, shape->extents[i]);
}

void inst_key(Arena *arena, const Inst *inst, InstKey *key) {
    int most = 4 + inst->operand_count + 2 * inst->shape.rank;
    if (inst->op == OP_REINDEX) most += 3 * inst->map->source_rank;
    *key = (InstKey){0, NEW_ARRAY(arena, uint64_t, most)};
    add_word(key, inst->op | inst->dtype << 8 | (unsigned)inst->shape.rank << 16);
    add_shape(key, &inst->shape);
    for (int i = 0; i < inst->operand_count; i++) add_pointer(key, inst->operands[i]);
    switch (inst->op) {
    case OP_CONSTANT:
        add_word(key, (uint64_t)inst->constant.integer);
        add_word(key, (uint64_t)(inst->constant.integer >> 64));
        break;
    case OP_SYM: add_pointer(key, inst->sym); break;
    case OP_CALL: add_pointer(key, inst->callee); break;
    case OP_SCAN:
        add_pointer(key, inst->combiner);
        add_word(key, (unsigned)inst->axis | (unsigned)inst->member << 8);
        break;
    case OP_ROUTINE:
        add_pointer(key, inst->callee);
        add_word(key, (uint64_t)inst->variant);
        break;
    case OP_PARAMETER: add_word(key, (uint64_t)inst->index); break;
    case OP_BIND:
        add_word(key, (uint64_t)sym_atom(inst->sym)->low);
        add_word(key, (uint64_t)sym_atom(inst->sym)->high);
        break;
    case OP_LOAD:
        add_pointer(key, inst_storage(inst));
        add_pointer(key, view_offset(inst->view));
        for (int i = 0; i < inst->shape.rank; i++) add_pointer(key, view_stride(inst->view, i));
        break;
    case OP_EXTEND:
        add_pointer(key, inst->before);
        add_word(key, inst->border | (unsigned)inst->axis << 8);
        break;
    case OP_REINDEX:
        for (int i = 0; i < inst->map->source_rank; i++) {
            add_pointer(key, inst->map->source[i].start);
            add_pointer(key, inst->map->source[i].step);
            add_word(key, (uint64_t)inst->map->source[i].axis);
        }
        break;
    default:
        if (!op_is_elementwise(inst->op))
            add_word(key, inst->combine | (unsigned)inst->axis << 8 | inst->axes << 16);
    }
}

void **inst_key_slot(Arena *arena, Map *map, const InstKey *key) {
    return map_slot(arena, map, key->words, sizeof *key->words * (size_t)key->count);
}

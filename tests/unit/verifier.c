// The verifier accepts a small valid kernel, and names each fault that is then put into it.
#include "ir/ir.h"
#include "unit.h"

#include <string.h>

// allocate t: f32[4]; for i < 4 { store t[i] = 1.0 + 1.0 }; load t
typedef struct Sample {
    Function *function;
    Inst *allocation, *loop, *sum, *store, *load;
} Sample;

static Sample sample_new(Arena *arena) {
    Sample sample = {function_new(arena, "sample", (Span){0})};
    SymTable *table = sample.function->syms;
    Builder builder = {arena, sample.function, sample.function->body};
    Shape shape = {1, {sym_constant(table, 4)}};
    const View *whole = view_whole(build_allocate(&builder, "t", DTYPE_F32, &shape));
    sample.allocation = builder.block->last;
    sample.loop = build_for(&builder, "i", shape.extents[0], false);
    sample.load = build_load(&builder, whole);
    builder.block = sample.loop->body;
    Inst *one = build_constant(&builder, DTYPE_F32, constant_integer(1));
    sample.sum = BUILD(&builder, OP_ADD, one, one);
    IndexMap element = {{0}, 1, {{sample.loop->sym, sym_constant(table, 0), -1}}};
    sample.store = build_store(&builder, view_reindex(whole, &element), sample.sum);
    return sample;
}

static bool complains(const Sample *sample, const char *words) {
    const char *problem = function_verify(sample->function);
    return problem && strstr(problem, words);
}

static void test(Unit *unit, int rounds) {
    (void)rounds;
    Sample sample = sample_new(&unit->arena);
    EXPECT(unit, function_verify(sample.function) == NULL);

    inst_remove(sample.allocation);
    EXPECT(unit, complains(&sample, "not allocated"));

    sample = sample_new(&unit->arena);
    inst_remove(sample.sum);
    EXPECT(unit, complains(&sample, "not a value in scope"));

    sample = sample_new(&unit->arena);
    sample.sum->dtype = DTYPE_F64;
    EXPECT(unit, complains(&sample, "dtype is wrong"));

    sample = sample_new(&unit->arena);
    sample.load->view = sample.store->view;
    EXPECT(unit, complains(&sample, "variable is not in scope"));

    sample = sample_new(&unit->arena);
    Builder builder = builder_before(sample.function, sample.store);
    build_jump(&builder, OP_BREAK);
    EXPECT(unit, complains(&sample, "does not end its block"));
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 0, arguments); }

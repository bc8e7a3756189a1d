// The independence test names the accesses that conflict, and stays sound on IR that a pass has
// pruned. The forms of index that it can tell apart are tested through programs, in `lit/races`.
#include "analysis/analysis.h"
#include "unit.h"

static const View *element(const Storage *storage, Sym index) {
    IndexMap map = {{0}, 1, {{index, sym_constant(index->table, 0), -1}}};
    return view_reindex(view_whole(storage), &map);
}

static void test(Unit *unit, int rounds) {
    (void)rounds;
    Function *kernel = function_new(&unit->arena, "sample", (Span){0});
    Sym zero = sym_constant(kernel->syms, 0);
    Shape shape = {1, {sym_constant(kernel->syms, 8)}};
    Builder builder = {&unit->arena, kernel, kernel->body};
    const Storage *y = build_allocate(&builder, "y", DTYPE_I64, &shape);
    const Storage *z = build_allocate(&builder, "z", DTYPE_I64, &shape);
    Inst *loop = build_for(&builder, "i", sym_constant(kernel->syms, 4), false);
    builder.block = loop->body;

    // y[i] = y[i + 4]
    Inst *far = build_load(&builder, element(y, sym_add_int(loop->sym, 4)));
    Inst *store = build_store(&builder, element(y, loop->sym), far);
    EXPECT(unit, analysis_conflicts(&(Independence){kernel}, loop).count == 0);
    EXPECT(unit, analysis_conflicts(&(Independence){kernel, 2}, loop).count == 0);
    EXPECT(unit, analysis_conflicts(&(Independence){kernel, 1}, loop).count == 1);

    // Where `k`, a value that was loaded, equals `i`: z[0] = k. Many iterations may get there.
    Sym k = build_bind(&builder, far, "k", INT64_MIN, INT64_MAX);
    builder.facts = facts_add_eq(NULL, k, loop->sym);
    Inst *shared = build_store(&builder, element(z, zero), far);
    inst_remove(sym_atom(k)->origin);
    Conflicts conflicts = analysis_conflicts(&(Independence){kernel}, loop);
    EXPECT(unit, conflicts.count == 1 && conflicts.items[0].write == shared &&
                     conflicts.items[0].other == shared);

    Inst *near = build_load(&builder, element(y, sym_add_int(loop->sym, 1)));
    conflicts = analysis_conflicts(&(Independence){kernel}, loop);
    EXPECT(unit, conflicts.count == 2 && conflicts.items[0].write == store &&
                     conflicts.items[0].other == near);
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 0, arguments); }

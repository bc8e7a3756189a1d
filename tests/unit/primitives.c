// Compiles each primitive for each dtype and for each level of this CPU, as scalars and as vectors,
// and compares it with the interpreter's arithmetic on every pair of a list of awkward values.
#include "unit.h"

#include "interp/element.h"
#include "loop/loop.h"
#include "llvm/backend.h"

#include <kdsl/abi.h>
#include <math.h>
#include <string.h>

enum { VALUES = 32, PAIRS = VALUES * VALUES, COLUMN = PAIRS * 8 };

typedef struct Case {
    Op op;
    DType dtype, result;
    int lanes;
    int fixed; // The value that the second operand has as a constant, or -1.
} Case;

typedef LIST(Case) Cases;

static Constant value_of(DType dtype, int index) {
    static const double reals[VALUES] = {
        0.0,    -0.0,    1,      -1,     0.5,     -0.5,     1.5,       2.5,
        -2.5,   127.5,   -128.5, 255.5,  256,     32767.9,  -32769,    65536,
        0x1p31, -0x1p31, 0x1p32, 0x1p63, -0x1p63, 0x1p64,   0x1.8p63,  2147483647.5,
        3e9,    1e30,    -1e30,  1e-40,  NAN,     INFINITY, -INFINITY, -0.999};
    static const int64_t integers[VALUES - 2] = {
        0,
        1,
        -1,
        2,
        -2,
        3,
        -3,
        7,
        -7,
        8,
        15,
        16,
        31,
        32,
        63,
        64,
        100,
        -100,
        255,
        256,
        65535,
        0x7FFFFFFF,
        -0x7FFFFFFF,
        0x100000000,
        0x1000001,
        3037000500,
        INT64_MAX - 1,
        INT64_MIN + 1,
        0x4000004000000001,
        -0x7FFFFF7FFFFFFFFF}; // The last two catch rounding twice.
    if (dtype_kind(dtype) == KIND_FLOAT)
        return constant_convert(constant_float(reals[index]), dtype);
    if (index < VALUES - 2) return constant_convert(constant_integer(integers[index]), dtype);
    return index % 2 ? constant_lowest(dtype) : constant_highest(dtype);
}

static bool applies(Op op, DType dtype, const Target *target) {
    Kind kind = dtype_kind(dtype);
    switch (op) {
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
    case OP_MINIMUM:
    case OP_MAXIMUM: return true;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
    case OP_ABS: return kind != KIND_BOOL;
    case OP_DIV:
    case OP_SQRT: return kind == KIND_FLOAT;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_TRUNC: return kind == KIND_FLOAT && target->has_rounding;
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return kind != KIND_FLOAT;
    case OP_FLOOR_DIV:
    case OP_MOD:
    case OP_BIT_COUNT:
    case OP_SHL:
    case OP_SHR: return kind == KIND_INTEGER;
    case OP_ADD_FITS:
    case OP_SUB_FITS:
    case OP_MUL_FITS: return dtype == DTYPE_I64;
    default: return false;
    }
}

static bool is_computed(DType dtype) { return dtype != DTYPE_F16 && dtype != DTYPE_BF16; }

static Cases choose_cases(Unit *unit, const Target *target) {
    Cases cases = {0};
    for (DType dtype = DTYPE_BOOL; dtype <= DTYPE_F64; dtype++) {
        for (Op op = 0; op < OP_COUNT; op++) {
            if (!is_computed(dtype) || !applies(op, dtype, target)) continue;
            Case each = {op, dtype, op_result(op, dtype), .fixed = -1};
            LIST_PUSH(&unit->arena, cases, each);
            each.fixed = unit_between(unit, 0, VALUES - 1);
            if (op_info(op)->operands == 2) LIST_PUSH(&unit->arena, cases, each);
        }
        for (DType to = DTYPE_BOOL; to <= DTYPE_F64; to++) {
            bool half =
                (dtype == DTYPE_F16 && to == DTYPE_F32) || (dtype == DTYPE_F32 && to == DTYPE_F16);
            if (half ? target->has_f16 : is_computed(dtype) && is_computed(to))
                LIST_PUSH(&unit->arena, cases, (Case){OP_CONVERT, dtype, to, .fixed = -1});
        }
    }
    LIST_EACH (each, cases) each->lanes = 1 << unit_between(unit, 0, 4);
    return cases;
}

// The kernel's one argument has two columns of operands for each dtype, then a column for each
// case.
static int64_t operand_column(DType dtype, int which) { return (2L * dtype + which) * COLUMN; }
static int64_t result_column(int index) { return (2L * DTYPE_COUNT + index) * COLUMN; }

static DType stored(DType dtype) { return dtype == DTYPE_BOOL ? DTYPE_U8 : dtype; }

static LoopInst *element(LoopBuilder *b, LoopInst *table, int64_t column, LoopInst *i,
                         DType dtype) {
    LoopInst *bytes = loop_binary(b, OP_MUL, i, loop_integer(b, dtype_bytes(dtype)));
    return loop_offset(b, loop_advance(b, table, column), bytes);
}

static void build_case(LoopBuilder *b, LoopInst *table, const Case *c, int index) {
    LoopInst *i =
        loop_open_for(b, loop_integer(b, 0), loop_integer(b, PAIRS), loop_integer(b, c->lanes));
    LoopInst *operands[2];
    for (int k = 0; k < 2; k++) {
        LoopInst *place = element(b, table, operand_column(c->dtype, k), i, c->dtype);
        operands[k] = loop_convert(
            b, loop_load(b, loop_type(stored(c->dtype), c->lanes), place, NULL, false), c->dtype);
    }
    if (c->fixed >= 0)
        operands[1] = loop_constant(b, loop_type(c->dtype, 1), value_of(c->dtype, c->fixed));
    LoopInst *result = loop_compute(b, c->op, c->result, op_info(c->op)->operands, operands);
    loop_store(b, element(b, table, result_column(index), i, c->result),
               loop_convert(b, result, stored(c->result)), NULL);
    loop_close(b);
}

static Text compile(Arena *arena, const Targets *targets, const Cases *cases) {
    Span span = {source_from_bytes(arena, "primitives", "", 0)};
    SymTable *syms = sym_table_new(arena);
    Function source = {.name = "primitives", .span = span, .syms = syms};
    const Storage *storage = storage_new(syms, STORAGE_INOUT, "t", span, DTYPE_U8, &(Shape){0});
    LIST_PUSH(arena, source.parameters,
              (Parameter){PARAMETER_TENSOR, "t", span, DTYPE_U8, storage, "t: u8[]"});

    LoopBuilder run = loop_begin(arena, span), extents = loop_begin(arena, span);
    LoopInst *table = loop_argument(&run, LOOP_POINTER);
    for (int i = 0; i < cases->count; i++) build_case(&run, table, &cases->items[i], i);
    for (int i = 0; i < 2; i++) loop_argument(&extents, LOOP_POINTER);
    Text object = {.arena = arena};
    backend_compile(arena, targets, &(LoopKernel){&source, run.function, extents.function}, 1,
                    &(BackendOptions){0}, &object);
    return object;
}

static bool same(const Case *c, Constant a, Constant b) {
    if (a.kind != KIND_FLOAT) return a.integer == b.integer;
    if (isnan(a.real) || isnan(b.real)) return isnan(a.real) && isnan(b.real);
    bool either_zero = c->op == OP_MINIMUM || c->op == OP_MAXIMUM;
    return a.real == b.real && (either_zero || !signbit(a.real) == !signbit(b.real));
}

static void compare(Unit *unit, const Target *target, const Case *c, const char *results) {
    for (int64_t i = 0; i < PAIRS; i++) {
        Constant operands[3] = {value_of(c->dtype, (int)i % VALUES),
                                value_of(c->dtype, c->fixed < 0 ? (int)i / VALUES : c->fixed)};
        Constant exact = operands[0];
        if (c->op != OP_CONVERT) EXPECT(unit, element_apply(c->op, c->dtype, operands, &exact));
        Constant got = element_read(c->result, results + i * dtype_bytes(c->result));
        if (same(c, got, constant_convert(exact, c->result))) continue;
        printf("%s: %s of %s to %s in %d lanes: %s, %s gave %s\n", target->cpu,
               op_info(c->op)->name, dtype_name(c->dtype), dtype_name(c->result), c->lanes,
               constant_format(&unit->arena, operands[0]),
               constant_format(&unit->arena, operands[1]), constant_format(&unit->arena, got));
        unit->failures++;
        return;
    }
}

static void test_target(Unit *unit, const Target *target) {
    Arena *arena = &unit->arena;
    Cases cases = choose_cases(unit, target);
    char *table = arena_allocate(arena, (size_t)result_column(cases.count));
    for (DType dtype = DTYPE_BOOL; dtype <= DTYPE_F64; dtype++)
        for (int64_t i = 0; i < PAIRS; i++)
            for (int k = 0; k < 2; k++)
                element_write(dtype, table + operand_column(dtype, k) + i * dtype_bytes(dtype),
                              value_of(dtype, (int)(k ? i / VALUES : i % VALUES)));

    Text object = compile(arena, &(Targets){target, 1}, &cases);
    Jit *jit;
    const void *kernel;
    if (!EXPECT(unit, !backend_load(arena, &object, &jit))) return;
    if (EXPECT(unit, !backend_find(jit, "primitives", &kernel)))
        EXPECT(unit, ((const kdsl_kernel *)kernel)->run((void *[]){table}) == KDSL_OK);
    backend_unload(jit);
    for (int i = 0; i < cases.count; i++)
        compare(unit, target, &cases.items[i], table + result_column(i));
}

// Each round draws new lane counts and constants.
static void test(Unit *unit, int rounds) {
    Targets targets;
    if (!EXPECT(unit,
                !backend_resolve(&unit->arena, &(TargetRequest){.cpus = "portable"}, &targets)))
        return;
    for (int round = 0; round < rounds; round++)
        for (int i = 0; i < targets.count; i++)
            if (!(targets.items[i].needs & ~kdsl_rt_cpu())) test_target(unit, &targets.items[i]);
}

int main(int count, char **arguments) {
    (void)count;
    return unit_run(test, 1, arguments);
}

// Translates the structure of the loop IR: blocks, loops, workspace, and parallel loops, whose
// bodies become functions of their own, as do the pieces of a very long block.
#include "llvm/translator.h"

static bool translate_block(Translator *t, const LoopBlock *block, Label next, Label done);
static bool translate_inst(Translator *t, const LoopInst *inst);

static Value operand(Translator *t, const LoopInst *inst, int index) {
    return routine_value(t, inst->operands[index]);
}

static void define(Translator *t, const LoopInst *inst, Value value) {
    t->values[inst->id] = value;
    t->owners[inst->id] = inst->kind == LOOP_ARGUMENT ? t->top : t->routine;
}

// Workspace

static Value allocate(Translator *t, const LoopInst *inst, Value bytes) {
    Unit *unit = t->unit;
    LLVMBuilderRef builder = unit->builder;
    if (!t->routine->workspace) t->routine->workspace = memory_local(unit, unit->pointer, 8);
    Value workspace = t->routine->workspace;

    Label acquire = unit_label(unit, "acquire"), acquired = unit_label(unit, "acquired");
    Value arena = LLVMBuildLoad2(builder, unit->pointer, workspace, "");
    LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, arena, ""), acquire, acquired);
    continue_at(unit, acquire);
    LLVMBuildStore(builder, unit_call(unit, "kdsl_rt_acquire", unit->pointer, 0, NULL, 0),
                   workspace);
    LLVMBuildBr(builder, acquired);

    continue_at(unit, acquired);
    arena = LLVMBuildLoad2(builder, unit->pointer, workspace, "");
    Value allocation = unit_call(unit, "kdsl_rt_allocate", unit->pointer, 0, VALUES(arena, bytes));
    Label failed = unit_label(unit, "no_memory"), allocated = unit_label(unit, "allocated");
    unit_branch_rarely(unit, LLVMBuildIsNull(builder, allocation, ""), failed, allocated);

    continue_at(unit, failed);
    Value is_vast = LLVMBuildICmp(builder, LLVMIntSLT, bytes, unit_integer(unit->i64, 0), "");
    Value format = LLVMBuildSelect(
        builder, is_vast, unit_string(unit, "%sthis needs 2**47 bytes of workspace or more"),
        unit_string(unit, "%scannot allocate %lld bytes of workspace"), "");
    Value arguments[] = {unit_integer(unit->i32, ERROR_MEMORY), format, routine_text(t, inst->text),
                         bytes};
    routine_return(t,
                   unit_call(unit, "kdsl_rt_fail", unit->i32, 2, arguments, COUNT_OF(arguments)));

    continue_at(unit, allocated);
    return allocation;
}

// The earlier of two pieces of workspace. Each may be NULL here, or null at run time.
static Value first_allocation(Translator *t, Value early, Value late) {
    LLVMBuilderRef builder = t->unit->builder;
    if (!early || !late) return early ? early : late;
    return LLVMBuildSelect(builder, LLVMBuildIsNull(builder, early, ""), late, early, "");
}

static Value allocate_if(Translator *t, const LoopInst *inst, Value bytes, Value wanted) {
    Unit *unit = t->unit;
    Label take = unit_label(unit, "wanted"), after = unit_label(unit, "after");
    Label from[] = {LLVMGetInsertBlock(unit->builder), NULL};
    LLVMBuildCondBr(unit->builder, wanted, take, after);
    continue_at(unit, take);
    Value pointers[] = {LLVMConstNull(unit->pointer), allocate(t, inst, bytes)};
    from[1] = LLVMGetInsertBlock(unit->builder);
    LLVMBuildBr(unit->builder, after);
    continue_at(unit, after);
    return unit_merge(unit, after, pointers, from);
}

static Value take_workspace(Translator *t, const LoopInst *inst, const Value *operands) {
    Value allocation = inst->operand_count > 1 ? allocate_if(t, inst, operands[0], operands[1])
                                               : allocate(t, inst, operands[0]);
    t->scope->allocation = first_allocation(t, t->scope->allocation, allocation);
    return allocation;
}

static void rewind_to(Translator *t, Value allocation) {
    if (!allocation) return;
    Unit *unit = t->unit;
    Value arena = LLVMBuildLoad2(unit->builder, unit->pointer, t->routine->workspace, "");
    unit_call(unit, "kdsl_rt_rewind", unit->nothing, 0, VALUES(arena, allocation));
}

// Cancellation

// Returns what is left of the budget.
static Value spend(Translator *t, Value amount) {
    Unit *unit = t->unit;
    if (!t->routine->budget) t->routine->budget = memory_local(unit, unit->i64, 8);
    Value left = LLVMBuildLoad2(unit->builder, unit->i64, t->routine->budget, "");
    left = LLVMBuildSub(unit->builder, left, amount, "");
    LLVMBuildStore(unit->builder, left, t->routine->budget);
    return left;
}

// Pays for the counter's way from `begin` to `end`, or to where it broke off.
static void spend_on_pass(Translator *t, const LoopInst *loop, Value begin, Value end) {
    LLVMBuilderRef builder = t->unit->builder;
    const Poll *poll = &t->polls[loop->id];
    Value length = LLVMBuildSub(builder, poll->breaks ? t->values[loop->id] : end, begin, "");
    Value amount = LLVMBuildMul(builder, unit_integer(t->unit->i64, poll->price), length, "");
    while ((loop = t->polls[loop->id].inner)) {
        length = LLVMBuildSub(builder, operand(t, loop, 1), operand(t, loop, 0), "");
        amount = LLVMBuildMul(builder, amount, length, "");
    }
    spend(t, amount);
}

static void spend_and_poll(Translator *t, int64_t price, Span span) {
    Unit *unit = t->unit;
    Label spent = unit_label(unit, "poll"), polled = unit_label(unit, "polled");
    Value left = spend(t, unit_integer(unit->i64, price)), zero = unit_integer(unit->i64, 0);
    unit_branch_rarely(unit, LLVMBuildICmp(unit->builder, LLVMIntSLT, left, zero, ""), spent,
                       polled);
    continue_at(unit, spent);
    Value prefix = routine_text(t, diagnostic_prefix(unit->arena, ERROR_CANCELLED, span));
    routine_check(t, unit_call(unit, "kdsl_rt_poll", unit->i32, 0, VALUES(prefix)));
    LLVMBuildStore(unit->builder, unit_integer(unit->i64, POLL_BUDGET), t->routine->budget);
    LLVMBuildBr(unit->builder, polled);
    continue_at(unit, polled);
}

// Control flow

static void jump(Translator *t, const LoopInst *inst) {
    Value allocation = NULL;
    const Scope *scope = t->scope;
    for (int64_t further = inst->number;; scope = scope->outer) {
        if (!scope) arena_abandon(t->unit->arena, "a jump is outside every loop");
        allocation = first_allocation(t, scope->allocation, allocation);
        if (scope->done && !further--) break;
    }
    rewind_to(t, allocation);
    LLVMBuildBr(t->unit->builder, inst->kind == LOOP_BREAK ? scope->done : scope->next);
}

static bool has_loop(const LoopBlock *block) {
    LIST_EACH (item, block->insts) {
        const LoopInst *inst = *item;
        if (inst->body &&
            (inst->kind != LOOP_IF || has_loop(inst->body) || has_loop(inst->otherwise)))
            return true;
    }
    return false;
}

// The iterations from `begin`, of which there is at least one. LLVM's strength reduction takes a
// quarter of its time, and sets up pointers that only a long innermost loop repays, so the counters
// of other loops are hidden from it.
static void iterate(Translator *t, const LoopInst *inst, Value begin, Value end, Value step) {
    Unit *unit = t->unit;
    LLVMBuilderRef builder = unit->builder;
    Label before = LLVMGetInsertBlock(builder), body = unit_label(unit, "for");
    Label next = unit_label(unit, "next"), ended = unit_label(unit, "ended");
    Poll poll = t->polls[inst->id];
    LLVMBuildBr(builder, body);
    continue_at(unit, body);
    Value index = LLVMBuildPhi(builder, LLVMTypeOf(begin), "i");
    LLVMAddIncoming(index, &begin, &before, 1);
    define(t, inst, index);
    if (translate_block(t, inst->body, next, ended)) LLVMBuildBr(builder, next);

    continue_at(unit, next);
    debug_locate(unit, inst->span);
    if (poll.kind == POLL_EACH) spend_and_poll(t, poll.price, inst->span);
    Value following = LLVMBuildNSWAdd(builder, index, step, "");
    if (!t->on_gpu && (inst->brief || has_loop(inst->body)))
        following = unit_opaque(unit, following);
    add_incoming(unit, index, following);
    Value more = LLVMBuildICmp(builder, LLVMIntSLT, following, end, "");
    Value latch = LLVMBuildCondBr(builder, more, body, ended);
    if (poll.is_tight) unit_align_loop(unit, latch);
    continue_at(unit, ended);
    if (poll.kind == POLL_AFTER || poll.kind == POLL_STRIPS) spend_on_pass(t, inst, begin, end);
}

// The test is made before the first iteration and after each, which is the form that LLVM can
// hoist code out of.
static void counted_loop(Translator *t, const LoopInst *inst, Value begin, Value end, Value step) {
    Unit *unit = t->unit;
    LLVMBuilderRef builder = unit->builder;
    Label before = LLVMGetInsertBlock(builder);
    Label strip = unit_label(unit, "strip"), done = unit_label(unit, "done");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), strip, done);
    continue_at(unit, strip);
    Poll poll = t->polls[inst->id];
    if (poll.kind == POLL_STRIPS) {
        Value start = LLVMBuildPhi(builder, unit->i64, "start");
        LLVMAddIncoming(start, &begin, &before, 1);
        Value length = unit_intrinsic(
            unit, "llvm.umin", &unit->i64, 1,
            VALUES(LLVMBuildSub(builder, end, start, ""), unit_integer(unit->i64, poll.strip)));
        Value stop = unit_opaque(unit, LLVMBuildAdd(builder, start, length, ""));
        iterate(t, inst, start, stop, step);
        spend_and_poll(t, 0, inst->span);
        add_incoming(unit, start, stop);
        LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, stop, end, ""), strip, done);
    } else {
        iterate(t, inst, begin, end, step);
        LLVMBuildBr(builder, done);
    }
    continue_at(unit, done);
}

static void repeat(Translator *t, const LoopInst *inst) {
    Unit *unit = t->unit;
    Label body = unit_label(unit, "repeat"), done = unit_label(unit, "done");
    Label next = unit_label(unit, "next");
    LLVMBuildBr(unit->builder, body);
    continue_at(unit, body);
    if (translate_block(t, inst->body, next, done)) LLVMBuildBr(unit->builder, next);
    continue_at(unit, next);
    debug_locate(unit, inst->span);
    if (!t->on_gpu) spend_and_poll(t, t->polls[inst->id].price, inst->span);
    LLVMBuildBr(unit->builder, body);
    continue_at(unit, done);
}

static bool fails(const LoopBlock *block) {
    return block && block->insts.count &&
           block->insts.items[block->insts.count - 1]->kind == LOOP_FAIL;
}

static void branch(Translator *t, const LoopInst *inst, Value condition) {
    Unit *unit = t->unit;
    LLVMBuilderRef builder = unit->builder;
    bool two_arms = inst->otherwise && inst->otherwise->insts.count;
    Label then = unit_label(unit, "then"), joined = unit_label(unit, "joined");
    Label otherwise = two_arms ? unit_label(unit, "else") : joined;
    if (inst->unlikely || fails(inst->body))
        unit_branch_rarely(unit, condition, then, otherwise);
    else if (fails(inst->otherwise))
        unit_branch_rarely(unit, LLVMBuildNot(builder, condition, ""), otherwise, then);
    else
        LLVMBuildCondBr(builder, condition, then, otherwise);

    continue_at(unit, then);
    if (translate_block(t, inst->body, NULL, NULL)) LLVMBuildBr(builder, joined);
    if (two_arms) {
        continue_at(unit, otherwise);
        if (translate_block(t, inst->otherwise, NULL, NULL)) LLVMBuildBr(builder, joined);
    }
    continue_at(unit, joined);
}

// Parallel loops

void function_outline(Translator *t, const LoopInst *inst, Routine *body, const Sibling *sibling,
                      const Capture *sent) {
    Unit *unit = t->unit;
    Label resume = LLVMGetInsertBlock(unit->builder);
    bool is_loop = inst->kind == LOOP_PARALLEL;
    Type parameters[] = {unit->pointer, unit->i64, unit->i64};
    routine_begin(t, body,
                  arena_format(unit->arena, "%s.%s", t->name, is_loop ? "parallel" : "piece"),
                  LLVMFunctionType(unit->i32, parameters, is_loop ? 3 : 1, false), inst->span);
    if (sibling) routine_receive(t, sibling, body, sent);
    if (is_loop) {
        counted_loop(t, inst, LLVMGetParam(body->function, 1), LLVMGetParam(body->function, 2),
                     unit_integer(unit->i64, 1));
    } else {
        translate_inst(t, inst);
        if (body->budget) spend_and_poll(t, 0, inst->span);
    }
    routine_return(t, unit_integer(unit->i32, 0));
    routine_end(t, inst->span);

    LLVMPositionBuilderAtEnd(unit->builder, resume);
    debug_locate(unit, inst->span);
}

// A constant, if the operands decide it.
static Value is_tiny(Unit *unit, const Target *target, Value count, Value cycles) {
    LLVMBuilderRef builder = unit->builder;
    Value single = LLVMBuildICmp(builder, LLVMIntSLE, count, unit_integer(unit->i64, 1), "");
    if (single == unit_integer(unit->i1, true)) return single;
    // If the factors are small too, then the product did not overflow.
    Value factors = LLVMBuildOr(builder, count, cycles, "");
    Value all = LLVMBuildOr(builder, factors, LLVMBuildMul(builder, count, cycles, ""), "");
    Value small = LLVMBuildICmp(builder, LLVMIntULT, all,
                                unit_integer(unit->i64, target->tuning.tiny_cycles), "");
    return LLVMBuildOr(builder, single, small, "");
}

static void parallel(Translator *t, const LoopInst *inst, Value count, Value cycles) {
    Unit *unit = t->unit;
    LLVMBuilderRef builder = unit->builder;
    Value zero = unit_integer(unit->i64, 0), tiny = is_tiny(unit, t->target, count, cycles);
    if (tiny == unit_integer(unit->i1, true)) {
        counted_loop(t, inst, zero, count, unit_integer(unit->i64, 1));
        return;
    }
    Routine *body = NEW(unit->arena, Routine);
    const Sibling *sibling = siblings_find(&unit->siblings, inst);
    if (sibling)
        routine_share(t, inst, body, sibling);
    else
        function_outline(t, inst, body, NULL, NULL);
    Value environment = routine_fill_environment(unit, body);
    Label ways[] = {unit_label(unit, "direct"), unit_label(unit, "threaded")};
    Label joined = unit_label(unit, "joined");
    Value statuses[2];
    LLVMBuildCondBr(builder, tiny, ways[0], ways[1]);
    continue_at(unit, ways[0]);
    statuses[0] = LLVMBuildCall2(builder, LLVMGlobalGetValueType(body->function), body->function,
                                 VALUES(environment, zero, count), "");
    LLVMBuildBr(builder, joined);
    continue_at(unit, ways[1]);
    statuses[1] = unit_call(unit, "kdsl_rt_parallel", unit->i32, 0,
                            VALUES(body->function, environment, count, cycles));
    LLVMBuildBr(builder, joined);

    continue_at(unit, joined);
    Value status = unit_merge(unit, joined, statuses, ways);
    versions_lifetime(unit, false, environment);
    routine_check(t, status);
}

// Instructions

// Variadic arguments are passed as `long long`, `double` or a pointer.
static Value call(Unit *unit, const LoopInst *inst, Value *operands) {
    for (int i = (int)inst->number; i > 0 && i < inst->operand_count; i++) {
        LoopType type = inst->operands[i]->type;
        if (type.pointer) continue;
        if (dtype_kind(type.dtype) == KIND_FLOAT)
            operands[i] = LLVMBuildFPCast(unit->builder, operands[i],
                                          LLVMDoubleTypeInContext(unit->context), "");
        else
            operands[i] = LLVMBuildIntCast2(unit->builder, operands[i], unit->i64,
                                            dtype_is_signed(type.dtype), "");
    }
    return unit_call(unit, inst->text, unit_type(unit, inst->type), (int)inst->number, operands,
                     inst->operand_count);
}

static Value translate_value(Translator *t, const LoopInst *inst, Value *operands) {
    Unit *unit = t->unit;
    switch (inst->kind) {
    case LOOP_CONSTANT: return lanes_constant(unit, inst);
    case LOOP_STRING: return routine_text(t, inst->text);
    case LOOP_TABLE: return unit_table(unit, inst->text, (size_t)inst->number);
    case LOOP_ARGUMENT: return LLVMGetParam(t->top->function, (unsigned)inst->number);
    case LOOP_LANES: return lanes_count_up(unit, inst);
    case LOOP_COMPUTE: return primitive_translate(unit, t->target, inst, operands);
    case LOOP_SPLAT: return lanes_splat(unit, operands[0], inst->type.lanes);
    case LOOP_JOIN: return lanes_join(unit, inst, operands);
    case LOOP_SHUFFLE: return lanes_shuffle(unit, inst, operands);
    case LOOP_OPAQUE: return LLVMBuildFreeze(unit->builder, operands[0], "");
    case LOOP_PIN: return lanes_pin(unit, t->target, inst, operands[0]);
    case LOOP_ANY:
    case LOOP_COUNT:
    case LOOP_FIRST: return lanes_search(unit, inst, operands[0]);
    case LOOP_COMPRESS: return compress_translate(unit, t->target, inst, operands);
    case LOOP_ADDRESS: return LLVMBuildPtrToInt(unit->builder, operands[0], unit->i64, "");
    case LOOP_OFFSET: return memory_offset(unit, operands[0], operands[1]);
    case LOOP_WORKSPACE: return take_workspace(t, inst, operands);
    case LOOP_CALL: return call(unit, inst, operands);
    case LOOP_MATRIX: return special_matrix(unit, t->target, inst, operands);
    case LOOP_ENTRY: return gpu_entry(unit, t->target->gpu, inst);
    case LOOP_SHARED: return gpu_shared(unit);
    case LOOP_PTX: return gpu_assembly(unit, inst, operands);
    default: return memory_translate(&t->memory, inst, operands);
    }
}

// Returns whether control goes on to the next instruction.
static bool translate_inst(Translator *t, const LoopInst *inst) {
    Unit *unit = t->unit;
    Value *operands = NEW_ARRAY(unit->arena, Value, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++) operands[i] = operand(t, inst, i);
    debug_locate(unit, inst->span);
    switch (inst->kind) {
    case LOOP_FOR: counted_loop(t, inst, operands[0], operands[1], operands[2]); break;
    case LOOP_PARALLEL: parallel(t, inst, operands[0], operands[1]); break;
    case LOOP_REPEAT: repeat(t, inst); break;
    case LOOP_IF: branch(t, inst, operands[0]); break;
    case LOOP_BREAK:
    case LOOP_CONTINUE: jump(t, inst); return false;
    case LOOP_FAIL: routine_return(t, operands[0]); return false;
    default: define(t, inst, translate_value(t, inst, operands));
    }
    if (inst->kind == LOOP_SLOT && !memory_is_register(&t->memory, inst))
        LIST_PUSH(unit->arena, t->scope->slots, t->values[inst->id]);
    return true;
}

// A value that a piece hands back through its environment.
typedef struct Result {
    const LoopInst *inst;
    uint64_t offset;
} Result;

// Translates `count` instructions as a function of their own, and calls it.
static void translate_piece(Translator *t, LoopInst *const *insts, int count) {
    Unit *unit = t->unit;
    const LoopInst *last = insts[count - 1];
    for (int i = 0; i < count; i++)
        if (insts[i]->kind == LOOP_SLOT && pieces_outlives(&t->pieces, insts[i], last))
            translate_inst(t, insts[i]);

    Label resume = LLVMGetInsertBlock(unit->builder);
    Type type = LLVMFunctionType(unit->i32, &unit->pointer, 1, false);
    Routine *piece = NEW(unit->arena, Routine);
    routine_begin(t, piece, arena_format(unit->arena, "%s.piece", t->name), type, insts[0]->span);
    Scope scope = {.outer = t->scope};
    t->scope = &scope;
    LIST(Result) results = {0};
    for (int i = 0; i < count; i++) {
        if (!t->values[insts[i]->id]) translate_inst(t, insts[i]);
        Value value = t->values[insts[i]->id];
        if (t->owners[insts[i]->id] != piece || !pieces_outlives(&t->pieces, insts[i], last) ||
            LLVMIsConstant(value))
            continue;
        uint64_t offset = routine_reserve(unit, piece, LLVMTypeOf(value));
        Value place = routine_field(unit, LLVMGetParam(piece->function, 0), offset);
        LLVMSetAlignment(LLVMBuildStore(unit->builder, value, place), 8);
        LIST_PUSH(unit->arena, results, (Result){insts[i], offset});
    }
    t->scope = scope.outer;
    if (piece->budget) spend_and_poll(t, 0, last->span);
    routine_return(t, unit_integer(unit->i32, 0));
    routine_end(t, last->span);

    LLVMPositionBuilderAtEnd(unit->builder, resume);
    debug_locate(unit, last->span);
    Value environment = routine_fill_environment(unit, piece);
    routine_check(t, LLVMBuildCall2(unit->builder, type, piece->function, &environment, 1, ""));
    LIST_EACH (result, results) {
        Value value = LLVMBuildLoad2(unit->builder, LLVMTypeOf(t->values[result->inst->id]),
                                     routine_field(unit, environment, result->offset), "");
        LLVMSetAlignment(value, 8);
        define(t, result->inst, value);
    }
    versions_lifetime(unit, false, environment);
}

static void call_sibling(Translator *t, const LoopInst *inst, const Sibling *sibling) {
    Unit *unit = t->unit;
    Routine *piece = NEW(unit->arena, Routine);
    debug_locate(unit, inst->span);
    routine_share(t, inst, piece, sibling);
    Value environment = routine_fill_environment(unit, piece);
    routine_check(t, LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(piece->function),
                                    piece->function, &environment, 1, ""));
    versions_lifetime(unit, false, environment);
}

static const Sibling *sibling_branch(const Translator *t, const LoopInst *inst) {
    return inst->kind == LOOP_IF ? siblings_find(&t->unit->siblings, inst) : NULL;
}

// A piece stops short of a sibling. If that leaves it a few plain instructions, it is not worth a
// call.
static int end_of_piece(const Translator *t, const LoopBlock *block, int first) {
    enum { FEW = 16 };
    int end = pieces_end(&t->pieces, block, first);
    bool is_plain = true;
    for (int i = first; i < end; i++) {
        if (sibling_branch(t, block->insts.items[i]))
            return is_plain && i - first < FEW ? first : i;
        is_plain &= !block->insts.items[i]->body;
    }
    return end;
}

// Returns whether control reaches the end of the block.
static bool translate_block(Translator *t, const LoopBlock *block, Label next, Label done) {
    Scope scope = {.outer = t->scope, .next = next, .done = done};
    t->scope = &scope;
    bool reached = true, is_cut = !t->on_gpu && pieces_needed(&t->pieces, block);
    for (int i = 0; reached && i < block->insts.count;) {
        int end = is_cut ? end_of_piece(t, block, i) : i;
        const Sibling *sibling = sibling_branch(t, block->insts.items[i]);
        if (end > i)
            translate_piece(t, &block->insts.items[i], end - i);
        else if (sibling)
            call_sibling(t, block->insts.items[end++], sibling);
        else
            reached = translate_inst(t, block->insts.items[end++]);
        i = end;
    }
    t->scope = scope.outer;
    if (!reached || !scope.outer) return reached;
    rewind_to(t, scope.allocation);
    LIST_EACH (local, scope.slots) versions_lifetime(t->unit, false, *local);
    return true;
}

Value function_translate(Unit *unit, const LoopFunction *function, const char *name, Span span,
                         const Target *target, bool any_cpu) {
    Routine top;
    bool on_gpu = target->architecture == ARCHITECTURE_NVPTX;
    Translator t = {.unit = unit,
                    .target = target,
                    .tuning = any_cpu ? NULL : target,
                    .name = name,
                    .on_gpu = on_gpu,
                    .memory = {.unit = unit, .target = target},
                    .pieces = pieces_measure(unit->arena, function),
                    .polls = on_gpu ? NEW_ARRAY(unit->arena, Poll, function->inst_count)
                                    : polls_plan(unit->arena, function),
                    .values = NEW_ARRAY(unit->arena, Value, function->inst_count),
                    .owners = NEW_ARRAY(unit->arena, Routine *, function->inst_count),
                    .top = &top};
    int count = function->arguments.count;
    Type *types = NEW_ARRAY(unit->arena, Type, count);
    for (int i = 0; i < count; i++) types[i] = unit_type(unit, function->arguments.items[i]);
    routine_begin(
        &t, &top, name,
        LLVMFunctionType(on_gpu ? unit->nothing : unit->i32, types, (unsigned)count, false), span);
    if (translate_block(&t, &function->body, NULL, NULL))
        routine_return(&t, unit_integer(unit->i32, 0));
    routine_end(&t, span);
    memory_finish(&t.memory);
    return top.function;
}

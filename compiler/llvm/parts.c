// Makes a large module's code in parts, on several threads, and merges their objects.
//
// A part is some of the module's functions. How they are dealt out depends on the module alone, so
// the bytes are the same on any number of threads. A context of LLVM serves one thread at a time,
// so each part reads its functions from the module's bitcode into a context of its own.
#include "llvm/unit.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "linker/linker.h"

// Weights are LLVM's time for so many instructions. Each part costs a few milliseconds, and reads
// every declaration.
enum { BLOCK_WEIGHT = 10, FUNCTION_WEIGHT = 80 };
enum { LEAST_WEIGHT = 4000, LEAST_QUICK_WEIGHT = 80000, MOST_PARTS = 64 };

typedef struct Part {
    int64_t weight;
    Arena arena;
    Text object;
} Part;

typedef struct Work {
    Part *parts;         // The first ones have the heaviest functions.
    const Part **owners; // Of each function that the module defines.
    int count;
    LLVMMemoryBufferRef bitcode;
    const BackendOptions *options;
    atomic_int taken;
} Work;

typedef struct Worker {
    Work *work;
    LLVMTargetMachineRef machine;
    pthread_t thread;
} Worker;

static int64_t weight_of(Value function) {
    int64_t weight = FUNCTION_WEIGHT + BLOCK_WEIGHT * (int64_t)LLVMCountBasicBlocks(function);
    LLVM_EACH (BasicBlock, block, function)
        LLVM_EACH (Instruction, inst, block) weight++;
    return weight;
}

typedef struct Load {
    int64_t weight;
    int function;
} Load;

static int heavier_first(const void *a, const void *b) {
    const Load *left = a, *right = b;
    if (left->weight == right->weight) return left->function - right->function;
    return left->weight < right->weight ? 1 : -1;
}

// The number is even, as that of cores is, unless one function leaves too little for the others.
static int count_parts(const Unit *unit, int64_t total, int64_t heaviest) {
    int64_t least = unit->options->quick ? LEAST_QUICK_WEIGHT : LEAST_WEIGHT;
    int64_t count = total / least / 2 * 2, most = 1 + (total - heaviest) / (least / 2);
    if (most > MOST_PARTS) most = MOST_PARTS;
    return (int)(count > most ? most : count > 1 ? count : 1);
}

// Each function, from the heaviest down, goes to the part that is lightest so far.
static void deal(const Unit *unit, Work *work) {
    LIST(Load) loads = {0};
    int64_t total = 0;
    LLVM_EACH (Function, function, unit->module) {
        if (LLVMIsDeclaration(function)) continue;
        Load load = {weight_of(function), loads.count};
        LIST_PUSH(unit->arena, loads, load);
        total += load.weight;
    }
    if (!loads.count) return;
    qsort(loads.items, (size_t)loads.count, sizeof *loads.items, heavier_first);
    work->count = count_parts(unit, total, loads.items->weight);
    if (work->count > loads.count) work->count = loads.count;
    work->parts = NEW_ARRAY(unit->arena, Part, work->count);
    work->owners = NEW_ARRAY(unit->arena, const Part *, loads.count);
    LIST_EACH (load, loads) {
        Part *lightest = work->parts;
        for (int i = 1; i < work->count; i++)
            if (work->parts[i].weight < lightest->weight) lightest = &work->parts[i];
        lightest->weight += load->weight;
        work->owners[load->function] = lightest;
    }
}

// Lets other parts refer to what is local. Merging makes it local again.
static void expose(Value global) {
    if (LLVMGetLinkage(global) != LLVMInternalLinkage &&
        LLVMGetLinkage(global) != LLVMPrivateLinkage)
        return;
    const char name[] = "kdsl.data";
    if (!*LLVMGetValueName2(global, &(size_t){0})) LLVMSetValueName2(global, name, sizeof name - 1);
    LLVMSetLinkage(global, LLVMExternalLinkage);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
}

// Each part that uses one of these has a copy. Other variables are in the first part.
static bool is_copied(Value variable) {
    return LLVMIsGlobalConstant(variable) && LLVMGetLinkage(variable) == LLVMPrivateLinkage;
}

// LLVM's C interface cannot take the body from a function, so a declaration takes its place.
static void declare_instead(Arena *arena, LLVMModuleRef module, Value function) {
    const char *name = arena_format(arena, "%s", LLVMGetValueName2(function, &(size_t){0}));
    LLVMSetValueName2(function, "", 0);
    Value declared = LLVMAddFunction(module, name, LLVMGlobalGetValueType(function));
    LLVMSetVisibility(declared, LLVMGetVisibility(function));
    LLVMAttributeIndex whole = (LLVMAttributeIndex)LLVMAttributeFunctionIndex;
    unsigned count = LLVMGetAttributeCountAtIndex(function, whole);
    LLVMAttributeRef *attributes = NEW_ARRAY(arena, LLVMAttributeRef, count);
    LLVMGetAttributesAtIndex(function, whole, attributes);
    for (unsigned i = 0; i < count; i++) LLVMAddAttributeAtIndex(declared, whole, attributes[i]);
    LLVMReplaceAllUsesWith(function, declared);
}

static LLVMModuleRef read_part(const Work *work, Part *part, LLVMContextRef context) {
    LLVMMemoryBufferRef view = LLVMCreateMemoryBufferWithMemoryRange(
        LLVMGetBufferStart(work->bitcode), LLVMGetBufferSize(work->bitcode), "kdsl", false);
    LLVMModuleRef module;
    if (LLVMGetBitcodeModuleInContext2(context, view, &module))
        arena_abandon(&part->arena, "LLVM cannot read its own bitcode");
    // A body is read only when passes run on it, even if there are none.
    LLVMPassManagerRef reader = LLVMCreateFunctionPassManagerForModule(module);
    LIST(Value) others = {0};
    int index = 0;
    LLVM_EACH (Function, function, module) {
        if (LLVMIsDeclaration(function)) continue;
        if (work->owners[index++] == part)
            LLVMRunFunctionPassManager(reader, function);
        else
            LIST_PUSH(&part->arena, others, function);
    }
    LLVMDisposePassManager(reader);
    LLVM_EACH (Global, variable, module)
        if (part != work->parts && !is_copied(variable)) LLVMSetInitializer(variable, NULL);
    LIST_EACH (function, others) {
        if (LLVMGetFirstUse(*function)) declare_instead(&part->arena, module, *function);
        LLVMDeleteFunction(*function);
    }
    return module;
}

// Leaves any fault in the part's arena.
static void compile_part(const Worker *worker, Part *part) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, true);
    jmp_buf escape;
    part->arena.escape = &escape;
    part->object.arena = &part->arena;
    if (setjmp(escape) == 0) {
        Unit unit = {&part->arena, context, read_part(worker->work, part, context),
                     .machine = worker->machine, .options = worker->work->options};
        compile_run_passes(&unit, "globaldce");
        compile_generate(&unit, BACKEND_OBJECT, &part->object);
    }
    LLVMContextDispose(context);
}

static void *take_parts(void *context) {
    const Worker *worker = context;
    Work *work = worker->work;
    for (int next; (next = atomic_fetch_add(&work->taken, 1)) < work->count;)
        compile_part(worker, &work->parts[next]);
    return NULL;
}

// The calling thread is the first worker. The others get stacks as deep as its own, and the work
// goes on without any that cannot start.
static void run_workers(Worker *workers, int count) {
    pthread_attr_t own, attributes;
    size_t stack_bytes = 0;
    if (count > 1 && pthread_getattr_np(pthread_self(), &own) == 0) {
        pthread_attr_getstacksize(&own, &stack_bytes);
        pthread_attr_destroy(&own);
    }
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    int started = 1;
    while (started < count &&
           !pthread_create(&workers[started].thread, &attributes, take_parts, &workers[started]))
        started++;
    pthread_attr_destroy(&attributes);
    take_parts(workers);
    while (--started) pthread_join(workers[started].thread, NULL);
}

static void compile_parts(const Unit *unit, Work *work) {
    int count = unit->options->threads < work->count ? unit->options->threads : work->count;
    if (count < 1) count = 1;
    Worker *workers = NEW_ARRAY(unit->arena, Worker, count);
    for (int i = 0; i < count; i++)
        workers[i] = (Worker){work, i ? compile_baseline(unit->arena, unit->target, unit->options)
                                      : unit->machine};
    work->bitcode = LLVMWriteBitcodeToMemoryBuffer(unit->module);
    run_workers(workers, count);
    LLVMDisposeMemoryBuffer(work->bitcode);
    for (int i = 1; i < count; i++) LLVMDisposeTargetMachine(workers[i].machine);
}

bool parts_generate(const Unit *unit, Text *out) {
    Arena *arena = unit->arena;
    Work work = {.options = unit->options};
    deal(unit, &work);
    if (work.count < 2) return false;
    LLVM_EACH (Function, function, unit->module) expose(function);
    LLVM_EACH (Global, variable, unit->module)
        if (!is_copied(variable)) expose(variable);
    compile_parts(unit, &work);
    Text *objects = NEW_ARRAY(arena, Text, work.count);
    const char *failure = NULL;
    for (int i = 0; i < work.count; i++) {
        Part *part = &work.parts[i];
        if (!failure && part->arena.failure)
            failure = arena_format(arena, "%s", part->arena.failure);
        objects[i].arena = arena;
        text_append(&objects[i], part->object.bytes, part->object.length);
        arena_free(&part->arena);
    }
    if (failure) arena_abandon(arena, failure);
    linker_merge(arena, objects, work.count, out);
    return true;
}

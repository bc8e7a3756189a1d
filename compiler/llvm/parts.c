// Makes a large module's code in parts, on several threads, and merges their objects.
//
// A part is a run of the module's functions. Where they are cut depends on the module alone, so the
// bytes are the same on any number of threads. A context of LLVM serves one thread at a time, so
// each part reads its functions from the module's bitcode into a context of its own.
#include "llvm/unit.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "linker/linker.h"

// Weights count instructions. Each part costs a few milliseconds, and reads every declaration.
enum { LEAST_WEIGHT = 2500, LEAST_QUICK_WEIGHT = 50000, MOST_PARTS = 64 };

typedef struct Part {
    int first, end; // Among the functions that the module defines.
    int64_t weight;
    Arena arena;
    Text object;
} Part;

typedef LIST(Part) Parts;

typedef struct Work {
    LLVMMemoryBufferRef bitcode;
    Part **queue; // The heaviest first.
    int count;
    atomic_int taken;
} Work;

typedef struct Worker {
    Work *work;
    LLVMTargetMachineRef machine;
    pthread_t thread;
} Worker;

#define EACH(Kind, item, module)                                                                   \
    for (Value item = LLVMGetFirst##Kind(module); item; (item) = LLVMGetNext##Kind(item))

static int64_t weight_of(Value function) {
    int64_t weight = 0;
    for (Label block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        EACH(Instruction, inst, block) weight++;
    return weight;
}

static Parts cut(const Unit *unit) {
    LIST(int64_t) weights = {0};
    int64_t left = 0;
    EACH(Function, function, unit->module) {
        if (LLVMIsDeclaration(function)) continue;
        LIST_PUSH(unit->arena, weights, weight_of(function));
        left += weights.items[weights.count - 1];
    }
    int64_t least = unit->options->quick ? LEAST_QUICK_WEIGHT : LEAST_WEIGHT;
    int64_t enough = left / MOST_PARTS > least ? left / MOST_PARTS : least;
    Parts parts = {0};
    Part part = {0};
    LIST_EACH (weight, weights) {
        if (part.weight >= enough && left >= enough) {
            LIST_PUSH(unit->arena, parts, part);
            part = (Part){part.end, part.end};
        }
        part.end++, part.weight += *weight, left -= *weight;
    }
    LIST_PUSH(unit->arena, parts, part);
    return parts;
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
    EACH(Function, function, module) {
        if (LLVMIsDeclaration(function)) continue;
        if (index >= part->first && index < part->end)
            LLVMRunFunctionPassManager(reader, function);
        else
            LIST_PUSH(&part->arena, others, function);
        index++;
    }
    LLVMDisposePassManager(reader);
    EACH(Global, variable, module)
    if (part->first && !is_copied(variable)) LLVMSetInitializer(variable, NULL);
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
                     .machine = worker->machine};
        compile_run_passes(&unit, "globaldce");
        compile_generate(&unit, BACKEND_OBJECT, &part->object);
    }
    LLVMContextDispose(context);
}

static void *take_parts(void *context) {
    const Worker *worker = context;
    Work *work = worker->work;
    for (int next; (next = atomic_fetch_add(&work->taken, 1)) < work->count;)
        compile_part(worker, work->queue[next]);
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

static int heavier_first(const void *a, const void *b) {
    int64_t left = (*(Part *const *)a)->weight, right = (*(Part *const *)b)->weight;
    return (left < right) - (left > right);
}

static void compile_parts(const Unit *unit, Parts parts) {
    Work work = {.queue = NEW_ARRAY(unit->arena, Part *, parts.count), .count = parts.count};
    for (int i = 0; i < parts.count; i++) work.queue[i] = &parts.items[i];
    qsort((void *)work.queue, (size_t)parts.count, sizeof *work.queue, heavier_first);
    int count = unit->options->threads < parts.count ? unit->options->threads : parts.count;
    if (count < 1) count = 1;
    Worker *workers = NEW_ARRAY(unit->arena, Worker, count);
    for (int i = 0; i < count; i++)
        workers[i] = (Worker){&work, i ? compile_baseline(unit->arena, unit->target, unit->options)
                                       : unit->machine};
    work.bitcode = LLVMWriteBitcodeToMemoryBuffer(unit->module);
    run_workers(workers, count);
    LLVMDisposeMemoryBuffer(work.bitcode);
    for (int i = 1; i < count; i++) LLVMDisposeTargetMachine(workers[i].machine);
}

bool parts_generate(const Unit *unit, Text *out) {
    Arena *arena = unit->arena;
    Parts parts = cut(unit);
    if (parts.count == 1) return false;
    EACH(Function, function, unit->module) expose(function);
    EACH(Global, variable, unit->module)
    if (!is_copied(variable)) expose(variable);
    compile_parts(unit, parts);
    Text *objects = NEW_ARRAY(arena, Text, parts.count);
    const char *failure = NULL;
    for (int i = 0; i < parts.count; i++) {
        Part *part = &parts.items[i];
        if (!failure && part->arena.failure)
            failure = arena_format(arena, "%s", part->arena.failure);
        objects[i].arena = arena;
        text_append(&objects[i], part->object.bytes, part->object.length);
        arena_free(&part->arena);
    }
    if (failure) arena_abandon(arena, failure);
    linker_merge(arena, objects, parts.count, out);
    return true;
}

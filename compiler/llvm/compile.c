// The back end's pipeline: translate each kernel, tidy the result, and have LLVM make the code.
#include "llvm/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

// Lowering has already fused, tiled and vectorized. What is left is to put slots in registers, and
// to share and hoist index arithmetic. `memory.c` relies on there being one `sroa`, at the start.
static const char tidying[] =
    "function(sroa,early-cse,simplifycfg,loop-mssa(licm),early-cse,instsimplify,adce)";
static const char quick_tidying[] = "function(sroa,early-cse)";

const char *backend_version(void) { return LLVM_VERSION_STRING; }

// That pass moves integers to AVX-512's mask registers. Our masks are vectors of bools, which are
// there already, and looking for others takes a tenth of a product's time. The scheduler that runs
// after allocation for AMD's CPUs is not idle: without it, polynomials are 2% slower.
void backend_skip_idle_passes(void) {
    const char *words[] = {"kdsl", "-disable-x86-domain-reassignment"};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, "");
}

void backend_on_fatal_error(void (*stop)(const char *reason)) {
    LLVMInstallFatalErrorHandler(stop);
}

static const char *take_message(Arena *arena, char *message) {
    const char *copy = arena_format(arena, "%s", message);
    LLVMDisposeMessage(message);
    return copy;
}

const char *backend_resolve(Arena *arena, const TargetRequest *request, Targets *targets) {
    return machine_resolve(arena, request, take_message(arena, LLVMGetDefaultTargetTriple()),
                           take_message(arena, LLVMGetHostCPUName()), targets);
}

// Every problem from here on is a fault in the compiler, not in the program.
static _Noreturn void give_up(Arena *arena, const char *message) {
    arena_abandon(arena, arena_format(arena, "LLVM: %s", message));
}

LLVMTargetMachineRef compile_machine(Arena *arena, const Target *target, const char *cpu,
                                     const BackendOptions *options) {
    unit_initialize(target->architecture);
    LLVMTargetRef family;
    char *message;
    if (LLVMGetTargetFromTriple(target->triple, &family, &message)) give_up(arena, message);
    // A module of WebAssembly is linked whole, and has one set of instructions, as PTX has.
    bool is_wasm = target->architecture == ARCHITECTURE_WASM32;
    const char *features =
        is_wasm || target->architecture == ARCHITECTURE_NVPTX ? target->features : "";
    return LLVMCreateTargetMachine(family, target->triple, cpu, features,
                                   options->quick ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault,
                                   is_wasm ? LLVMRelocStatic : LLVMRelocPIC, LLVMCodeModelSmall);
}

LLVMTargetMachineRef compile_baseline(Arena *arena, const Target *target,
                                      const BackendOptions *options) {
    static const char *const baselines[] = {[ARCHITECTURE_X86_64] = "x86-64",
                                            [ARCHITECTURE_AARCH64] = "generic",
                                            [ARCHITECTURE_WASM32] = "mvp"};
    return compile_machine(arena, target, baselines[target->architecture], options);
}

// Keeps the first error, at which LLVM would otherwise exit.
static void note_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
    char **error = context;
    if (!*error && LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
        *error = LLVMGetDiagInfoDescription(diagnostic);
}

Unit compile_begin(Arena *arena, LLVMContextRef context, LLVMTargetMachineRef machine,
                   const BackendOptions *options) {
    Unit unit = {.arena = arena,
                 .context = context,
                 .module = LLVMModuleCreateWithNameInContext("kdsl", context),
                 .builder = LLVMCreateBuilderInContext(context),
                 .aside = LLVMCreateBuilderInContext(context),
                 .nothing = LLVMVoidTypeInContext(context),
                 .i1 = LLVMInt1TypeInContext(context),
                 .i8 = LLVMInt8TypeInContext(context),
                 .i32 = LLVMInt32TypeInContext(context),
                 .i64 = LLVMInt64TypeInContext(context),
                 .pointer = LLVMPointerTypeInContext(context, 0),
                 .machine = machine,
                 .options = options};
    LLVMSetTarget(unit.module, take_message(arena, LLVMGetTargetMachineTriple(machine)));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(unit.module, layout);
    LLVMDisposeTargetData(layout);
    return unit;
}

static void print_module(const Unit *unit, Text *out) {
    char *text = LLVMPrintModuleToString(unit->module);
    text_append(out, text, strlen(text));
    LLVMDisposeMessage(text);
}

static void verify(const Unit *unit) {
    char *message;
    if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message))
        give_up(unit->arena, message);
    LLVMDisposeMessage(message);
}

void compile_run_passes(const Unit *unit, const char *passes) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(unit->module, passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) give_up(unit->arena, LLVMGetErrorMessage(error));
}

static void emit(const Unit *unit, LLVMCodeGenFileType type, Text *out) {
    LLVMMemoryBufferRef buffer;
    char *message, *error = NULL;
    LLVMContextSetDiagnosticHandler(unit->context, note_diagnostic, (void *)&error);
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &message, &buffer))
        give_up(unit->arena, message);
    LLVMContextSetDiagnosticHandler(unit->context, NULL, NULL);
    if (error) give_up(unit->arena, error);
    text_append(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
}

void compile_generate(const Unit *unit, BackendFormat format, Text *out) {
    verify(unit);
    compile_run_passes(unit, unit->options->quick ? quick_tidying : tidying);
    if (unit->options->quick) versions_guard_loads(unit);
    if (format == BACKEND_LLVM)
        print_module(unit, out);
    else
        emit(unit, format == BACKEND_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, out);
}

void compile_end(Unit *unit, BackendFormat format, Text *out) {
    debug_end(unit);
    LLVMDisposeBuilder(unit->builder);
    LLVMDisposeBuilder(unit->aside);
    if (unit->options->llvm_dump) print_module(unit, unit->options->llvm_dump);
    bool is_elf = format == BACKEND_OBJECT && unit->target->system == SYSTEM_LINUX;
    if (!is_elf || !parts_generate(unit, out)) compile_generate(unit, format, out);
    LLVMDisposeModule(unit->module);
}

void backend_compile(Arena *arena, const Targets *targets, const LoopKernel *kernels,
                     int kernel_count, const BackendOptions *options, Text *out) {
    Unit unit = compile_begin(arena, LLVMContextCreate(),
                              compile_baseline(arena, targets->items, options), options);
    unit.target = targets->items;
    LLVMContextSetDiscardValueNames(unit.context,
                                    options->format != BACKEND_LLVM && !options->llvm_dump);
    if (options->debug_lines && kernel_count) debug_begin(&unit, kernels[0].source->span.source);
    unit.siblings.by_line = options->debug_lines;
    for (int i = 0; i < kernel_count * targets->count; i++)
        if (kernels[i - (i % targets->count)].source->device == DEVICE_CPU)
            siblings_survey(arena, &unit.siblings, &kernels[i],
                            &targets->items[i % targets->count]);
    const char *prefix = options->prefix ? options->prefix : "";
    for (int k = 0; k < kernel_count; k++) {
        const LoopKernel *variants = &kernels[(ptrdiff_t)k * targets->count];
        bool for_gpu = variants->source->device == DEVICE_CUDA;
        export_kernel(&unit, for_gpu ? &(Targets){targets->cuda, 1} : targets, variants, prefix);
    }
    for (int k = 0; k < kernel_count; k++) {
        const Function *kernel = kernels[(ptrdiff_t)k * targets->count].source;
        if (kernel->generic && !kernel->instance) descriptor_export_generic(&unit, kernel, prefix);
    }
    compile_end(&unit, options->format, out);
    LLVMContextDispose(unit.context);
    LLVMDisposeTargetMachine(unit.machine);
    LIST_EACH (machine, unit.machines) LLVMDisposeTargetMachine(*machine);
}

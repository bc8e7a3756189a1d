// text -> AST -> tensor IR -> simplify -> expand -> stages -> schedule -> loop IR -> LLVM -> object
#include "driver/pipeline.h"

#include <errno.h>
#include <string.h>

#include "analysis/analysis.h"
#include "driver/driver.h"
#include "driver/tuning.h"
#include "emit/emit.h"
#include "gpu/gpu.h"
#include "syntax/syntax.h"
#include "transform/transform.h"

// Where to print a stage: an empty text if `--dump` asks for it, else NULL.
static Text *dump_for(Session *session, DumpStage stage) {
    if (!session->options.dumps[stage]) return NULL;
    return MAKE(session->arena, Text, .arena = session->arena);
}

// Flushes, so that a dump is whole even if the next pass crashes.
static void show(const Text *dump) {
    if (!dump) return;
    session_print(dump);
    (void)fflush(stdout);
}

// Gives up if a verifier found a `fault`.
static void expect_sound(Session *session, const Function *kernel, const char *pass,
                         const char *fault) {
    if (fault)
        arena_abandon(session->arena, arena_format(session->arena, "the IR of `%s` after %s: %s",
                                                   kernel->name, pass, fault));
}

static void inspect(Session *session, const Function *kernel, DumpStage stage, const char *pass) {
    Text *dump = dump_for(session, stage);
    if (dump) function_print(kernel, dump);
    show(dump);
    if (session->options.verify) expect_sound(session, kernel, pass, function_verify(kernel));
}

static void inspect_tree(Session *session, const Tree *tree, DumpStage stage, const char *pass) {
    Text *dump = dump_for(session, stage);
    if (dump) tree_print(tree, dump);
    show(dump);
    if (session->options.verify) expect_sound(session, tree->kernel, pass, tree_verify(tree));
}

static void inspect_schedule(Session *session, const Schedule *schedule) {
    Text *dump = dump_for(session, DUMP_DECISIONS);
    if (dump) schedule_print(schedule, dump);
    show(dump);
    inspect_tree(session, &schedule->tree, DUMP_SCHEDULE, "scheduling");
    bool for_gpu = schedule->tree.kernel->device == DEVICE_CUDA;
    if (session->options.remarks)
        (for_gpu ? gpu_remark : schedule_remark)(schedule, &session->diagnostics);
}

static void inspect_loops(Session *session, const LoopKernel *loops) {
    Text *dump = dump_for(session, DUMP_LOOPS);
    if (dump) loop_print(loops, dump);
    show(dump);
    if (!session->options.verify) return;
    expect_sound(session, loops->source, "emission", loop_verify(session->arena, loops->run));
    expect_sound(session, loops->source, "emission", loop_verify(session->arena, loops->extents));
}

Module *pipeline_check(Arena *arena, Diagnostics *diagnostics, const Source *source,
                       const CheckOptions *options) {
    Module *module = check_module(arena, diagnostics, source, options);
    LIST_EACH (kernel, module->kernels) analysis_run(arena, diagnostics, *kernel);
    return module;
}

static Tree stage(Session *session, Function *kernel, const Target *target, Program *library) {
    Arena *arena = session->arena;
    const Options *options = &session->options;
    if (options->optimize) transform_layouts(kernel);
    transform_accumulate(kernel, &target->tuning, true, options->strict_fp);
    if (options->optimize) transform_simplify(arena, kernel, &target->tuning, options->strict_fp);
    inspect(session, kernel, DUMP_SIMPLIFIED, "simplification");
    transform_expand(arena, kernel, library, target, options->strict_fp);
    inspect(session, kernel, DUMP_EXPANDED, "expansion");
    Tree tree = tree_build(arena, kernel, &target->tuning, options->optimize);
    inspect_tree(session, &tree, DUMP_STAGES, "staging");
    return tree;
}

Tree pipeline_stage(Session *session, Function *kernel, const Target *target) {
    return stage(session, kernel, target, transform_library(session->arena, target));
}

static LoopKernel emit(Session *session, const Schedule *schedule, const Target *host, bool emits) {
    inspect_schedule(session, schedule);
    if (!emits) return (LoopKernel){0};
    LoopKernel loops = emit_kernel(&schedule->tree, host, session->options.strict_fp);
    inspect_loops(session, &loops);
    return loops;
}

// For a target, and for each of its extensions that has something more to offer.
static LoopKernel lower(Session *session, Function *kernel, const Target *host, Program *library,
                        Forced *forced, const TuningFile *tuning, bool emits) {
    const Target *target = host->gpu ? host->gpu : host;
    const Options *options = &session->options;
    uint32_t hash =
        tuning_covers(tuning, kernel, target) ? tuning_hash_kernel(session->arena, kernel) : 0;
    Tree tree = stage(session, kernel, target, library);
    ScheduleOptions how = {target, options->optimize, forced, options->schedule_seed,
                           options->strict_fp};
    bool extends = options->optimize && schedule_may_gain(tree.body);
    LoopKernel loops, *last = NULL;
    do {
        const TuningEntry *entry = tuning_find(tuning, kernel->name, how.target->cpu);
        Schedule schedule = host->gpu ? gpu_schedule(&tree, how)
                            : entry   ? tuning_schedule(session, entry, hash, &tree, how)
                                      : schedule_tree(&tree, how);
        if (!last) {
            loops = emit(session, &schedule, host, emits), last = &loops;
        } else if (entry || schedule_exceeds(schedule.tree.body, target)) {
            LoopKernel *extended = NEW(session->arena, LoopKernel);
            *extended = emit(session, &schedule, how.target, emits);
            last->extended = extended, last->extension = target = how.target;
            last = extended;
        }
    } while (extends && (how.target = how.target->extension));
    return loops;
}

Forced *pipeline_read_schedule(Session *session) {
    const char *path = session->options.schedule;
    if (!path) return NULL;
    const Source *source = source_read(session->arena, path);
    if (!source) session_fail(session, "cannot read `%s`: %s", path, strerror(errno));
    LIST_PUSH(session->arena, session->inputs, path);
    Forced *forced = schedule_read(&session->diagnostics, source);
    session_report_or_end(session);
    return forced;
}

// Gives each of `count` kernels for each target.
static LoopKernel *lower_all(Session *session, Module *module, int first, int count,
                             const Targets *targets, bool emits) {
    Forced *forced = pipeline_read_schedule(session);
    const TuningFile *tuning = tuning_open(session, module);
    LoopKernel *lowered = NEW_ARRAY(session->arena, LoopKernel, count * targets->count);
    for (int t = 0; t < targets->count; t++) {
        const Target *target = &targets->items[t];
        Program *library = transform_library(session->arena, target);
        for (int k = 0; k < count; k++) {
            // Expansion rewrites a kernel for one target, so only the last may have the original.
            Function *kernel = module->kernels.items[first + k];
            if (kernel->device != DEVICE_CPU) continue;
            if (t < targets->count - 1) kernel = function_clone(kernel);
            lowered[(k * targets->count) + t] =
                lower(session, kernel, target, library, forced, tuning, emits);
        }
    }
    Program *library = NULL;
    for (int k = 0; k < count; k++) {
        Function *kernel = module->kernels.items[first + k];
        if (kernel->device != DEVICE_CUDA) continue;
        if (!library) library = transform_library(session->arena, targets->cuda->gpu);
        lowered[(ptrdiff_t)k * targets->count] =
            lower(session, kernel, targets->cuda, library, forced, NULL, emits);
    }
    if (forced) schedule_warn_unused(forced, module);
    session_report_or_end(session);
    return lowered;
}

void pipeline_schedule(Session *session, Module *module, const Targets *targets) {
    lower_all(session, module, 0, module->kernels.count, targets, false);
}

// Each thread reserves a stack and a heap, for which a limit on address space may leave no room.
static int count_threads(const Session *session) {
    if (driver_lacks_address_space()) return 1;
    return session->options.threads ? session->options.threads : kdsl_get_num_threads();
}

Text pipeline_compile(Session *session, Module *module, int only, const Targets *targets,
                      BackendOptions backend) {
    int first = only == ALL_KERNELS ? 0 : only;
    int count = only == ALL_KERNELS ? module->kernels.count : 1;
    // Only descriptors tell of this, and by then the passes have used up the blocks.
    for (int k = first; k < first + count; k++)
        analysis_mark_separable(session->arena, module->kernels.items[k]);
    const LoopKernel *lowered = lower_all(session, module, first, count, targets, true);
    Text output = {.arena = session->arena};
    backend.quick = session->options.quick;
    backend.threads = count_threads(session);
    backend.llvm_dump = dump_for(session, DUMP_LLVM);
    backend.ptx_dump = dump_for(session, DUMP_PTX);
    backend_compile(session->arena, targets, lowered, count, &backend, &output);
    show(backend.llvm_dump);
    show(backend.ptx_dump);
    return output;
}

Targets pipeline_targets(Session *session) {
    Targets targets;
    const char *problem = backend_resolve(session->arena, &session->options.target, &targets);
    if (problem) session_fail(session, "%s", problem);
    LIST_EACH (warning, targets.warnings) session_warn(session, "%s", *warning);
    return targets;
}

void pipeline_check_devices(Session *session, const Module *module, const Targets *targets) {
    LIST_EACH (kernel, module->kernels)
        if ((*kernel)->device != DEVICE_CPU && targets->items->system != SYSTEM_LINUX)
            session_fail(session, "`%s` is for a GPU, which needs Linux, not %s", (*kernel)->name,
                         session->options.target.triple);
}

Module *pipeline_try_load(Session *session, const char *path) {
    Arena *arena = session->arena;
    const Source *source = source_read(arena, path);
    if (!source) {
        session_complain(session, "cannot read `%s`: %s", path, strerror(errno));
        return NULL;
    }
    Text *tree = dump_for(session, DUMP_AST);
    if (tree) ast_print(parse_file(arena, &(Diagnostics){.arena = arena}, source), tree);
    show(tree);

    Module *module = pipeline_check(arena, &session->diagnostics, source, &session->options.check);
    if (!session_report(session)) {
        if (session->status == EXIT_OK) session->status = EXIT_SOURCE;
        return NULL;
    }
    LIST_EACH (kernel, module->kernels) inspect(session, *kernel, DUMP_IR, "checking");
    LIST_PUSH(arena, session->inputs, path);
    LIST_EACH (import, module->imports) LIST_PUSH(arena, session->inputs, (*import)->path);
    return module;
}

Module *pipeline_load(Session *session, const char *path) {
    Module *module = pipeline_try_load(session, path);
    if (!module) session_end(session, session->status);
    return module;
}

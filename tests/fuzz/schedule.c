// A libFuzzer target for the files of `--schedule`. If one starts with `kernel NAME`, and seed.py
// wrote NAME.kdsl, that kernel is scheduled by it. Whatever is forced, the result must verify.

#include "driver/pipeline.h"
#include "emit/emit.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void verify(Arena *arena, const char *fault) {
    if (fault) arena_abandon(arena, fault);
}

static void force(Session *session, const Source *source, Forced *forced) {
    Arena *arena = session->arena;
    Module *module = pipeline_check(arena, &session->diagnostics, source, &(CheckOptions){0});
    const Target *target = pipeline_targets(session).items;
    Tree tree = pipeline_stage(session, module->kernels.items[0], target);
    Schedule schedule = schedule_tree(&tree, (ScheduleOptions){target, true, forced});
    schedule_print(&schedule, &(Text){.arena = arena});
    schedule_warn_unused(forced, module);
    verify(arena, tree_verify(&schedule.tree));
    verify(arena, loop_verify(arena, emit_kernel(&schedule.tree, target, false).run));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena *arena = &(Arena){0}; // With nowhere to escape to, giving up aborts.
    Options options = {.optimize = true, .target = {"x86_64-linux-gnu", "x86-64-v3"}};
    Session session = {arena, options, .diagnostics.arena = arena};
    const Source *text = source_from_bytes(arena, "fuzz.schedule", (const char *)bytes, length);
    Forced *forced = schedule_read(&session.diagnostics, text);
    char name[32];
    if (!session.diagnostics.error_count && sscanf(text->text, "kernel %31[a-z_]", name) == 1) {
        const Source *source = source_read(arena, arena_format(arena, "%s.kdsl", name));
        if (source) force(&session, source, forced);
    }
    diagnostics_render(&session.diagnostics, &(Text){.arena = arena}, false);
    arena_free(arena);
    return 0;
}

// A libFuzzer target for tuning files. Any bytes may give a warning, but no error. Saving an entry
// in them must leave a sound file, which has that entry and still has another kernel's.
#include <stdlib.h>
#include <unistd.h>

#include "driver/pipeline.h"
#include "driver/tuning.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void write_file(const char *path, const uint8_t *bytes, size_t length) {
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(bytes, 1, length, file) != length || fclose(file) != 0) abort();
}

static void read_and_save(Session *session, const Module *module) {
    Arena *arena = session->arena;
    const TuningEntry *other = tuning_find(tuning_open(session, module), "other", "znver3");
    diagnostics_render(&session->diagnostics, &(Text){.arena = arena}, false);
    if (session->diagnostics.error_count) abort();

    TuningEntry entry = {"saved", "znver3", .kernel_hash = 1};
    LIST_PUSH(arena, entry.lines, (Setting){"y tile", "64"});
    session->inputs.count = 0; // No output may replace an input.
    tuning_save(session, module, &entry, "a comment");
    const TuningFile *file = tuning_open(session, module);
    const TuningEntry *saved = tuning_find(file, "saved", "znver3");
    if (!saved || saved->kernel_hash != 1 || saved->lines.count != 1) abort();
    if (other && !tuning_find(file, "other", "znver3")) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const char text[] = "kernel saved() {}";
    Arena *arena = &(Arena){0}; // With nowhere to escape to, giving up aborts.
    Session session = {arena, .options.optimize = true, .diagnostics.arena = arena};
    const char *name = arena_format(arena, "fuzz-%d.kdsl", getpid());
    const Source *source = source_from_bytes(arena, name, text, sizeof text - 1);
    const Module *module = pipeline_check(arena, &session.diagnostics, source, &(CheckOptions){0});
    const char *path = tuning_path(arena, module);
    write_file(path, bytes, length);
    read_and_save(&session, module);
    unlink(path);
    arena_free(arena);
    return 0;
}

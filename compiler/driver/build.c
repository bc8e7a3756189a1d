// `kdsl build`: compiles a file, and writes the output, its header and its list of dependencies.
#include "driver/build.h"

#include <string.h>

#include "driver/pipeline.h"

typedef struct OutputKind {
    const char *suffix;
    BackendFormat format;
    bool has_header, is_library;
} OutputKind;

// Where the last `.` of a path's last part is, or else its end.
static const char *find_suffix(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : path + strlen(path);
}

static const char *with_suffix(Arena *arena, const char *path, const char *suffix) {
    return arena_format(arena, "%.*s%s", (int)(find_suffix(path) - path), path, suffix);
}

static const OutputKind *find_kind(Session *session, const char *path) {
    static const OutputKind kinds[] = {
        {".o", BACKEND_OBJECT, .has_header = true},
        {".obj", BACKEND_OBJECT, .has_header = true},
        {".so", BACKEND_OBJECT, .has_header = true, .is_library = true},
        {".s", BACKEND_ASSEMBLY},
        {".ll", BACKEND_LLVM},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(find_suffix(path), kinds[i].suffix) == 0) return &kinds[i];
    session_fail(session, "the output `%s` must end in .o, .obj, .so, .s or .ll", path);
}

void command_build(Session *session) {
    Arena *arena = session->arena;
    const Options *options = &session->options;
    const char *path = options->operands.items[0];
    const char *slash = strrchr(path, '/');
    const char *output = options->output;
    if (!output) output = with_suffix(arena, slash ? slash + 1 : path, ".o");
    const OutputKind *kind = find_kind(session, output);
    Targets targets = pipeline_targets(session);
    if (options->runtime && (!kind->is_library || targets.foreign))
        session_fail(session, "`--runtime` is only for a .so for this machine");
    if (kind->is_library && targets.items->system != SYSTEM_LINUX)
        session_fail(
            session,
            "a .so is only for Linux; for %s, write a .o and link it with the runtime's sources",
            options->target.triple);

    Module *module = pipeline_load(session, path);
    pipeline_check_devices(session, module, &targets);
    names_check(session, module);
    session_report_or_end(session);
    Text header = header_write(arena, module, options->prefix);
    BackendOptions backend = {kind->format, options->prefix, options->debug_lines};
    Text code = pipeline_compile(session, module, ALL_KERNELS, &targets, backend);
    if (kind->is_library) code = link_library(session, module, &code, &targets);

    // The output comes last: once it is newer than the source, a build tool trusts the others.
    if (options->header || kind->has_header)
        file_stage(session, options->header ? options->header : with_suffix(arena, output, ".h"),
                   &header, 1, false);
    if (options->depfile) {
        Text dependencies = depfile_write(session, output, module);
        file_stage(session, options->depfile, &dependencies, 1, false);
    }
    file_stage(session, output, &code, 1, kind->is_library);
    files_commit(session);
}

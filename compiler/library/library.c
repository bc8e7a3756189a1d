// Hands out instances of the prelude's helpers. The .kdsl files of this folder are joined
// into one source, in which the target's abilities are constants.
#include "library/library.h"

#include "check/check.h"
#include "support/embedded.h"
#include "support/map.h"

typedef struct PreludeState {
    Arena *arena;
    const Target *target;
    CheckOptions options;
    Diagnostics diagnostics;
    Program *library; // NULL until a helper is needed.
    Map instances;    // By "name dtype dtype ...".
} PreludeState;

static void define(PreludeState *state, const char *name, bool value) {
    LIST_PUSH(state->arena, state->options.defines, (Setting){name, value ? "True" : "False"});
}

static void load(PreludeState *state) {
    define(state, "HAS_FMA", state->target->has_fma);
    define(state, "HAS_SCALE", state->target->has_scale);
    define(state, "HAS_LOOKUP", state->target->has_lookup);
    Text text = {.arena = state->arena};
    for (const EmbeddedFile *file = embedded_prelude; file->name; file++)
        text_append(&text, file->bytes, file->length);
    Source *source = source_from_bytes(state->arena, "<prelude>", text.bytes, text.length);
    source->built_in = true;
    state->library = check_program(state->arena, &state->diagnostics, source, &state->options);
}

// An error in the prelude is a fault of the compiler's, not of the program's.
static void expect_no_errors(const PreludeState *state) {
    if (state->diagnostics.error_count == 0) return;
    Text text = {.arena = state->arena};
    text_print(&text, "the prelude does not check:\n");
    diagnostics_render(&state->diagnostics, &text, false);
    arena_abandon(state->arena, text_string(&text));
}

static const Function *instantiate(void *context, const char *name, int count,
                                   const DType *dtypes) {
    PreludeState *state = context;
    if (!state->library) load(state);
    expect_no_errors(state);

    Text key = {.arena = state->arena};
    text_print(&key, "%s", name);
    for (int i = 0; i < count; i++) text_print(&key, " %s", dtype_name(dtypes[i]));
    void **instance = map_slot(state->arena, &state->instances, key.bytes, key.length);
    if (!*instance) *instance = (void *)check_instance(state->library, name, count, dtypes);
    expect_no_errors(state);
    return *instance;
}

Prelude prelude_new(Arena *arena, const Target *target) {
    return (Prelude){instantiate, MAKE(arena, PreludeState, .arena = arena, .target = target,
                                       .diagnostics = {.arena = arena})};
}

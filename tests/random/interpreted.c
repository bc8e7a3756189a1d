// Runs the kernels of a source file in the interpreter. Unlike `kdsl run --interpret`, it checks
// the file once for all of them, and does not wait for LLVM to load.
#include "engine.h"

#include "check/check.h"
#include "interp/interp.h"
#include "scratch/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Arena arena;
static const Module *module;

static _Noreturn void give_up(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

void engine_open(const char *path) {
    jmp_buf escape;
    arena.escape = &escape;
    if (setjmp(escape)) give_up(arena.failure);
    const Source *source = source_read(&arena, path);
    if (!source) give_up("cannot read the source");
    Diagnostics diagnostics = {.arena = &arena};
    CheckOptions options = {.memories = NEW(&arena, Memories)};
    module = check_module(&arena, &diagnostics, source, &options);
    if (diagnostics.error_count) give_up("the source has errors");
    arena.escape = NULL;
    kdsl_set_print(runner_print, NULL);
}

int engine_run(const char *kernel, int way, void **arguments, const size_t *lengths,
               const char **message) {
    (void)way;
    (void)lengths;
    jmp_buf escape;
    arena.escape = &escape;
    if (setjmp(escape)) give_up(arena.failure);
    LIST_EACH (function, module->kernels) {
        if (strcmp((*function)->name, kernel) != 0) continue;
        kdsl_status status = interp_call(&arena, *function, arguments);
        *message = kdsl_last_error();
        arena.escape = NULL;
        return (int)status;
    }
    give_up("there is no such kernel");
}

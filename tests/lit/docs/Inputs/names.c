// Prints each name that the checker declares for every program, after the colour it should have.
#include "check/evaluate.h"

#include <stdio.h>
#include <string.h>

int main(void) {
    static Arena arena;
    Diagnostics diagnostics = {.arena = &arena};
    const Source *source = source_from_bytes(&arena, "empty.kdsl", "", 0);
    const CheckOptions options = {0};
    const Program *library = check_program(&arena, &diagnostics, source, &options);
    LIST_EACH (name, library->predeclared_names) {
        const Value *value = map_find(&library->predeclared, *name, strlen(*name));
        const char *colour = value->kind == VALUE_FUNCTION ? "Builtin"
                             : value->kind == VALUE_DTYPE  ? "Type"
                                                           : "Constant";
        printf("%s %s\n", colour, *name);
    }
    arena_free(&arena);
    return 0;
}

// Prints each name that the checker declares for every program, one a line, in fields that tabs
// separate: its colour in an editor and the name, then a function's family, parameters and summary,
// or what an alias stands for.
#include "check/evaluate.h"

#include <stdio.h>

static void print_function(const char *name, const char *family, const char *parameters,
                           const char *summary) {
    if (summary) printf("Builtin\t%s\t%s\t%s\t%s\n", name, family, parameters, summary);
}

int main(void) {
    for (const BuiltinTable *table = builtin_tables; table->rows; table++)
        for (const Builtin *row = table->rows; row->name; row++)
            print_function(row->name, table->family, row->parameters, row->summary);
    for (int i = 0; i < library_count; i++) {
        const Definition *row = &library_definitions[i];
        print_function(row->name, row->family, row->parameters, row->summary);
        if (row->original) printf("Builtin\t%s\t%s\n", row->name, row->original);
    }

    static Arena arena;
    Program *program = check_library(&arena, 0, NULL);
    LIST_EACH (name, program->predeclared) {
        ValueKind kind = program_builtin(program, *name, false)->value->kind;
        if (kind != VALUE_FUNCTION)
            printf("%s\t%s\n", kind == VALUE_DTYPE ? "Type" : "Constant", *name);
    }
    arena_free(&arena);
    return 0;
}

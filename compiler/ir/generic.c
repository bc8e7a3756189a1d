// The instances of a generic kernel.
#include "ir/ir.h"

#include <string.h>

DType generic_dtype(const Generic *generic, int instance, int variable) {
    const Choices *choices = generic->variables.items;
    for (int i = generic->variables.count - 1; i > variable; i--)
        instance /= choices[i].dtypes.count;
    return choices[variable].dtypes.items[instance % choices[variable].dtypes.count];
}

int generic_variable(const Generic *generic, const char *name) {
    for (int i = 0; generic && name && i < generic->variables.count; i++)
        if (strcmp(generic->variables.items[i].name, name) == 0) return i;
    return -1;
}

const char *generic_describe(Arena *arena, const Generic *generic, int instance) {
    Text text = {.arena = arena};
    for (int i = 0; i < generic->variables.count; i++)
        text_print(&text, "%s%s = %s", i ? ", " : "", generic->variables.items[i].name,
                   dtype_name(generic_dtype(generic, instance, i)));
    return text_string(&text);
}

// Which instance of a generic kernel a command line means. A type variable is what `T=f64` says,
// else the dtype of its files, else the first in its list that can hold its values.
#include "driver/run.h"

static const char *list_dtypes(Arena *arena, const Choices *choices) {
    Text text = {.arena = arena};
    LIST_EACH (dtype, choices->dtypes)
        text_print(&text, "%s%s", text.length ? ", " : "", dtype_name(*dtype));
    return text_string(&text);
}

static int find_choice(const Choices *choices, DType dtype) {
    for (int i = 0; i < choices->dtypes.count; i++)
        if (choices->dtypes.items[i] == dtype) return i;
    return -1;
}

static int choice_by_name(Session *session, const Choices *choices, const char *name) {
    DType dtype;
    int choice = dtype_from_name(name, &dtype) ? find_choice(choices, dtype) : -1;
    if (choice < 0)
        session_fail(session, "`%s` cannot be `%.60s`; it is one of %s", choices->name, name,
                     list_dtypes(session->arena, choices));
    return choice;
}

static int choice_by_file(const Choices *choices, const Input *input) {
    int choice = input->path ? find_choice(choices, (DType)input->tensor.dtype) : -1;
    for (int i = 0; choice < 0 && i < choices->dtypes.count; i++)
        if (input_is(input, choices->dtypes.items[i])) choice = i;
    return choice;
}

// The files of tensors decide before those of scalars, which are converted as numbers are.
static int choice_by_inputs(Session *session, const Function *first, const Given *given,
                            int variable) {
    const Choices *choices = &first->generic->variables.items[variable];
    const Parameter *decider = NULL;
    int chosen = -1;
    Kind kind = KIND_BOOL;
    LIST_EACH (parameter, first->parameters) {
        const Input *input = given[parameter - first->parameters.items].input;
        if (!input || generic_variable(first->generic, parameter->type_name) != variable) continue;
        if (input->kind > kind) kind = input->kind;
        bool is_tensor = parameter->kind == PARAMETER_TENSOR;
        int choice = choice_by_file(choices, input);
        if (input->path && is_tensor && choice < 0)
            session_fail(session,
                         "`%s` holds %s, but `%s` is one of %s; to convert it, say which: `%s=%s`",
                         input->path, kdsl_dtype_name(input->tensor.dtype), parameter->name,
                         list_dtypes(session->arena, choices), choices->name,
                         dtype_name(choices->dtypes.items[0]));
        if (choice < 0 || (!is_tensor && chosen >= 0)) continue;
        if (decider && choice != chosen)
            session_fail(session,
                         "`%s` is %s and `%s` is %s, but both are `%s`; to convert, add `%s=%s`",
                         decider->name, dtype_name(choices->dtypes.items[chosen]), parameter->name,
                         dtype_name(choices->dtypes.items[choice]), choices->name, choices->name,
                         dtype_name(choices->dtypes.items[chosen]));
        chosen = choice;
        if (is_tensor) decider = parameter;
    }
    for (int i = 0; chosen < 0 && i < choices->dtypes.count; i++)
        if (dtype_kind(choices->dtypes.items[i]) >= kind) chosen = i;
    return chosen < 0 ? 0 : chosen;
}

int choose_instance(Session *session, const Function *first, const Given *given,
                    const char *const *named) {
    int instance = 0;
    for (int i = 0; i < first->generic->variables.count; i++) {
        const Choices *choices = &first->generic->variables.items[i];
        int choice = named[i] ? choice_by_name(session, choices, named[i])
                              : choice_by_inputs(session, first, given, i);
        instance = (instance * choices->dtypes.count) + choice;
    }
    return instance;
}

// `print`. What is known at compile time is printed as text, and the rest from a copy in storage.
#include "check/builtins/builtins.h"

typedef LIST(PrintItem) PrintItems;

static bool is_all_scalars(const Value *sequence) {
    for (int i = 0; i < sequence->count; i++)
        if (!value_is_numeric(sequence->items[i]) || value_shape(sequence->items[i])->rank)
            return false;
    return true;
}

static bool add_item(Checker *c, const Value *value, PrintItems *items) {
    const char *text = value->kind == VALUE_STRING ? value->string : value_spell(c, value);
    if (text) {
        LIST_PUSH(c->arena, *items, (PrintItem){.text = text});
        return true;
    }
    if (value_is_sequence(value) && !is_all_scalars(value)) {
        for (int i = 0; i < value->count; i++)
            if (!add_item(c, value->items[i], items)) return false;
        return true;
    }
    if (value_is_sequence(value)) value = array_make(c, value, NULL); // A shape, most likely.
    if (!value || !expect_numeric(c, value, "what is printed")) return false;
    const View *copy = array_spill(c, value_read(c, value)->inst);
    LIST_PUSH(c->arena, *items, (PrintItem){.storage = copy->frame->storage});
    return true;
}

static const Value *call_print(Checker *c, const Call *call) {
    const Value *values = call->arguments[0];
    PrintItems items = {0};
    for (int i = 0; i < values->count; i++)
        if (!add_item(c, values->items[i], &items)) return NULL;
    build_print(&c->builder, items.count, items.items);
    return value_none(c);
}

const Builtin print_builtins[] = {
    {"print", "*values", call_print, 0, "Writes one line at run time."},
    {0},
};

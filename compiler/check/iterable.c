// What a `for` runs over, if not a `range`: a tuple, the rows of a tensor or a grid, or several of
// those side by side with `zip` and `enumerate`.
#include "check/evaluate.h"

#include <string.h>

static const Value *find_row(Checker *c, const Value *source, const Value *index) {
    if (value_is_sequence(source)) return value_new(c, source->items[index->constant.integer]);
    if (source->kind == VALUE_GRID) return grid_index(c, source, 1, &index);
    Selection row;
    return index_select(c, source, 1, &index, &row) ? index_read(c, &row) : NULL;
}

static const Iterable *of_value(Checker *c, const Value *value) {
    if (!value) return NULL;
    if (value_is_sequence(value))
        return MAKE(c->arena, Iterable, value_constant(c, constant_integer(value->count)), true,
                    value);
    bool has_shape = value_is_numeric(value) || value->kind == VALUE_GRID;
    const Value *shape = has_shape ? attribute_find(c, value, "shape") : NULL;
    if (shape && shape->count) return MAKE(c->arena, Iterable, shape->items[0], false, value);
    Diagnostic *error = expect_failed(c, value, "what a `for` runs over",
                                      "a `range`, a tuple, or a tensor with an axis");
    if (value_is_integer(c, value)) diagnostic_help(error, "to count, write `range(n)`");
    return NULL;
}

// As in Python, the shortest part ends the loop.
static bool add_part(Checker *c, Iterable *whole, const Iterable *part) {
    if (!part) return false;
    LIST_PUSH(c->arena, whole->parts, part);
    whole->length =
        whole->length ? APPLY(c, OP_MINIMUM, whole->length, part->length) : part->length;
    whole->is_unrolled |= part->is_unrolled;
    return whole->length != NULL;
}

static bool add_argument(Checker *c, Iterable *whole, const Expr *expr) {
    if (expr->kind != EXPR_SPREAD) return add_part(c, whole, iterable_evaluate(c, expr));
    ValueList items = {0};
    if (!expression_item(c, expr, &items)) return false;
    LIST_EACH (item, items)
        if (!add_part(c, whole, of_value(c, *item))) return false;
    return true;
}

const Iterable *iterable_evaluate(Checker *c, const Expr *expr) {
    if (!expr_is_zip(expr) || scope_has(c, expr_name(expr)))
        return of_value(c, expression_evaluate(c, expr));

    Span span = checker_span(c, expr_span(expr));
    Iterable *whole = MAKE(c->arena, Iterable, .counts = !strcmp(expr->name, "enumerate"));
    int count = expr->arguments.count;
    bool fits =
        count && !expr->arguments.items[count - 1].keyword.text && (count == 1 || !whole->counts);
    for (int i = 0; fits && i < count; i++)
        if (!add_argument(c, whole, expr->arguments.items[i].value)) return NULL;
    if (!whole->parts.count || (whole->counts && whole->parts.count > 1)) {
        REPORT_AT(c, TYPE, span, "`%s` takes one argument%s, by position", expr->name,
                  whole->counts ? "" : " or more");
        return NULL;
    }
    if (!whole->is_unrolled || whole->length->kind == VALUE_CONSTANT) return whole;
    REPORT_AT(c, TYPE, span, "a loop over a tuple is unrolled, so `zip` needs constant lengths");
    return NULL;
}

const Value *iterable_item(Checker *c, const Iterable *iterable, const Value *index) {
    if (iterable->value) return find_row(c, iterable->value, index);
    ValueList items = {0};
    if (iterable->counts) LIST_PUSH(c->arena, items, index);
    LIST_EACH (part, iterable->parts) {
        const Value *item = iterable_item(c, *part, index);
        LIST_PUSH(c->arena, items, item);
    }
    return value_tuple(c, items.count, items.items);
}

const Value *iterable_unpack(Checker *c, const Value *value, int count) {
    const Shape *shape = value && value_is_numeric(value) ? value_shape(value) : NULL;
    if (!shape || !shape->rank || !sym_is(shape->extents[0], count)) return value;
    const Value **rows = NEW_ARRAY(c->arena, const Value *, count);
    for (int i = 0; i < count; i++)
        rows[i] = find_row(c, value, value_constant(c, constant_integer(i)));
    return value_tuple(c, count, rows);
}

// Jumps. The IR has only the `break` and `continue` of its own loops, so a `return`, or a jump in
// an unrolled loop, is an exit from a stretch of code, and what follows it is put where it cannot
// run:
//
//     if c { return a }                    if c { result = a } else {
//     for ... { if d { return b } }  ->        for ... { if d { result = b; left = True; break } }
//     return e                                 if not left { result = e } }
//
// The builder stays in such a branch, a sequel, until the block or the stretch around it ends.
#include "check/evaluate.h"

void flow_enter(Checker *c, Stretch *stretch, StretchKind kind) {
    *stretch = (Stretch){kind, c->stretch, c->builder.block, .since = c->exits};
    c->stretch = stretch;
}

// The next one out that a jump inside `stretch` could leave too.
static Stretch *enclosing(const Stretch *stretch) {
    return stretch->kind == STRETCH_BODY ? NULL : stretch->outer;
}

static Stretch *find_body(const Checker *c) {
    Stretch *stretch = c->stretch;
    while (enclosing(stretch)) stretch = stretch->outer;
    return stretch;
}

static bool is_in_loop(const Checker *c, const Stretch *target) {
    const Stretch *stretch = c->stretch;
    while (stretch != target && stretch->kind != STRETCH_LOOP) stretch = stretch->outer;
    return stretch != target;
}

// ---- Skipping what follows an exit

static void store_flag(Builder builder, const View *flag, bool value) {
    build_store(&builder, flag, build_constant(&builder, DTYPE_BOOL, constant_bool(value)));
}

static Inst *load_flag(Checker *c, Stretch *stretch) {
    if (!stretch->flag) {
        Builder before = builder_before(c->builder.function, stretch->first);
        stretch->flag = view_whole(build_allocate(&before, "left", DTYPE_BOOL, &(Shape){0}));
        store_flag(before, stretch->flag, false);
    }
    for (; stretch->flagged < stretch->exits.count; stretch->flagged++)
        store_flag(stretch->exits.items[stretch->flagged].builder, stretch->flag, true);
    return build_load(&c->builder, stretch->flag);
}

bool flow_must_skip(const Checker *c, int since) {
    for (const Stretch *each = c->stretch; each && each->kind != STRETCH_LOOP;
         each = enclosing(each))
        if (each->latest > since) return true;
    return false;
}

void flow_skip(Checker *c, int since, bool after_loop) {
    bool breaks = false;
    for (Stretch *each = c->stretch; each; each = enclosing(each)) {
        breaks |= each->kind == STRETCH_LOOP;
        if (each->latest <= since || (breaks && !after_loop)) continue;
        Inst *left = load_flag(c, each);
        Builder inside = c->builder;
        inside.block =
            build_if(&c->builder, breaks ? left : BUILD(&c->builder, OP_NOT, left))->body;
        if (breaks) {
            build_jump(&inside, OP_BREAK);
        } else {
            inside.block->is_sequel = true;
            c->builder = inside;
        }
    }
}

// ---- Exits

// After a `break` the builder is in a block that is no part of the function.
static bool is_reached(const Checker *c, const Stretch *stretch) {
    for (const Block *block = c->builder.block; block != stretch->home; block = block->owner->block)
        if (block != block->owner->body && block != block->owner->otherwise) return false;
    return true;
}

static void add_exit(Checker *c, Stretch *target, const Value *value) {
    if (!is_reached(c, target)) return;
    for (const Block *block = c->builder.block; block != target->home && !target->exits.count;
         block = block->owner->block)
        target->first = block->owner;
    if (value && target->first) value = value_map(c, value, value_read);
    Path exit = {c->builder, value};
    if (is_in_loop(c, target)) exit.builder.before = build_jump(&c->builder, OP_BREAK);
    LIST_PUSH(c->arena, target->exits, exit);
    target->latest = ++c->exits;
}

static bool is_parallel(const Stretch *stretch) {
    const Inst *loop = stretch->home->owner;
    return stretch->kind == STRETCH_LOOP && loop->op == OP_FOR && loop->parallel;
}

static void report_parallel(Checker *c, const char *word) {
    Diagnostic *error = REPORT(c, SYNTAX, "`%s` cannot be used in a `parallel for`", word);
    diagnostic_help(error, "put the rest of the body under an `if`, or the whole of it in a `fn`, "
                           "which can `return`");
}

bool flow_jump(Checker *c, Op op) {
    Stretch *loop = c->stretch;
    if (loop->kind == STRETCH_ITEM) {
        add_exit(c, op == OP_BREAK ? loop->outer : loop, NULL);
        return false;
    }
    if (loop->kind == STRETCH_BODY) {
        REPORT(c, SYNTAX, "`%s` is not inside a loop", op_info(op)->name);
    } else if (is_parallel(loop)) {
        report_parallel(c, op_info(op)->name);
    } else {
        if (op == OP_BREAK) LIST_PUSH(c->arena, loop->exits, (Path){c->builder});
        build_jump(&c->builder, op);
        // What follows is still checked, in a block that is no part of the function.
        c->builder.block = MAKE(c->arena, Block, .owner = c->builder.block->owner);
    }
    return true;
}

bool flow_return(Checker *c, const Value *value) {
    const Stretch *stretch = c->stretch;
    while (enclosing(stretch) && !is_parallel(stretch)) stretch = stretch->outer;
    if (is_parallel(stretch)) report_parallel(c, "return");
    add_exit(c, find_body(c), is_parallel(stretch) ? NULL : value);
    return false;
}

bool flow_has_returned(const Checker *c, int since) { return find_body(c)->latest > since; }

const Value *flow_result(const Checker *c) {
    const Stretch *body = find_body(c);
    return body->exits.count && !body->first ? body->exits.items[0].value : NULL;
}

// ---- The ends of stretches

// Brings the builder out of the sequels that a stretch's exits have led it into.
static void come_home(Checker *c, const Stretch *stretch) {
    c->builder.block = stretch->home;
    c->builder.facts = stretch->first->facts;
    c->recent_loads.count = 0;
}

bool flow_leave(Checker *c, bool goes_on) {
    const Stretch *stretch = c->stretch;
    c->stretch = stretch->outer;
    if (stretch->first) {
        come_home(c, stretch);
        flow_skip(c, stretch->since, false);
    }
    return goes_on || stretch->exits.count;
}

static bool check_end(Checker *c, const Stretch *body, const Decl *decl) {
    LIST_EACH (exit, body->exits) {
        if (!exit->value) return false;
        if (exit->value->kind == VALUE_NONE) continue;
        Diagnostic *error = REPORT_AT(c, TYPE, checker_span(c, decl->end),
                                      "`%s` can reach its end without a value", decl->name.text);
        diagnostic_note(error, exit->builder.span, "it returns %s here",
                        value_describe(c, exit->value));
        diagnostic_help(error, "end it with a `return` for the other cases");
        return false;
    }
    return true;
}

const Value *flow_leave_body(Checker *c, bool goes_on, const Decl *decl) {
    Stretch *body = c->stretch;
    const Value *result = goes_on ? value_none(c) : flow_result(c);
    if (body->first) {
        come_home(c, body);
        if (!checker_spend(c, 0, 0) || (goes_on && !check_end(c, body, decl)))
            result = NULL;
        else
            result = choice_returned(c, body->first, body->exits.count, body->exits.items);
    }
    c->stretch = body->outer;
    return result;
}

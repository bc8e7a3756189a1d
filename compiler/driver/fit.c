// `kdsl plan --fit`: the largest values of some constants with which a file passes every check.
//
// Each point is tried by checking the file. A value that fails says nothing of larger ones, since
// they may be better aligned or divide a size, so a name stops growing only once the values just
// above it, the round ones and the divisors of the program's own numbers have all failed.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "driver/pipeline.h"
#include "driver/plan.h"

enum {
    MAX_NAMES = 16,
    WINDOW = 256,      // So many values above the best are tried,
    OVERFLOWS = 16,    // or until so many have been too large for a memory.
    GRID_TRIALS = 256, // For each grid in which a first point is sought.
    ENDLESS = 1 << 30, // Nothing limits a name that gets this far.
};

typedef LIST(int64_t) Values;

typedef struct Tuple {
    int64_t at[MAX_NAMES];
} Tuple;

typedef struct Fit {
    Session *session, *trial;
    Arena *arena; // The trial's.
    const Source *source;
    int count;
    const char *names[MAX_NAMES];
    bool is_endless[MAX_NAMES];
    int64_t granules[MAX_NAMES]; // What divides all the values that have passed.
    Tuple own;                   // The file's values.
    Values candidates;           // Ascending.
    int64_t largest_number;      // In the file or the command.
    Map verdicts;                // From a point to its first error, or to "".
} Fit;

// Trials.

static void define_point(const Fit *fit, Session *session, Tuple point) {
    CheckOptions *check = &session->options.check;
    check->defines.capacity = check->defines.count; // So that a trial's list is its own.
    for (int i = 0; i < fit->count; i++)
        LIST_PUSH(session->arena, check->defines,
                  (Setting){fit->names[i], arena_format(session->arena, "%" PRId64, point.at[i])});
}

// A warning of these classes says that the device would refuse the kernel.
static const char *first_error(Arena *arena, const Diagnostics *diagnostics) {
    static const char *const marks[] = {": error[", ": warning[capacity]", ": warning[address]"};
    Text text = {.arena = arena};
    diagnostics_render(diagnostics, &text, false);
    for (int i = !diagnostics->error_count; i < COUNT_OF(marks); i++) {
        const char *line = strstr(text_string(&text), marks[i]);
        if (!line) continue;
        while (line > text.bytes && line[-1] != '\n') line--;
        return arena_string(arena, line, strcspn(line, "\n"));
    }
    return NULL;
}

static const char *check_point(const Fit *fit, Session *trial, Tuple point) {
    define_point(fit, trial, point);
    const Module *module =
        pipeline_check(trial->arena, &trial->diagnostics, fit->source, &trial->options.check);
    const char *error = first_error(trial->arena, &trial->diagnostics);
    if (error || trial->options.operands.count == 1) return error;
    return plan_read_call(trial, module, &(Arguments){0});
}

// A trial has memory of its own, which is freed however it ends.
static const char *run_trial(const Fit *fit, Tuple point) {
    Session *session = fit->session, *trial = fit->trial;
    Arena *arena = fit->arena;
    jmp_buf escape;
    *arena = (Arena){.escape = &escape};
    *trial = (Session){arena, session->options, {.arena = arena}};
    if (setjmp(escape)) {
        arena_free(arena);
        session->arena->failure = arena->failure;
        session_end(session, trial->status);
    }
    const char *error = check_point(fit, trial, point);
    error = error ? arena_format(session->arena, "%s", error) : "";
    arena_free(arena);
    return error;
}

// The first error at a point, or "".
static const char *verdict(Fit *fit, Tuple point) {
    const char *known = map_find(&fit->verdicts, &point, sizeof point);
    if (known) return known;
    known = run_trial(fit, point);
    *map_slot(fit->session->arena, &fit->verdicts, &point, sizeof point) = (void *)known;
    for (int i = 0; i < fit->count && !*known; i++)
        fit->granules[i] = (int64_t)integer_gcd(fit->granules[i], point.at[i]);
    return known;
}

static Tuple with(Tuple point, int name, int64_t value) {
    point.at[name] = value;
    return point;
}

// Moves to `to` if that passes.
static bool move(Fit *fit, Tuple *point, Tuple to) {
    for (int i = 0; i < fit->count; i++)
        if (to.at[i] < 1 || to.at[i] / 2 >= ENDLESS) return false;
    if (*verdict(fit, to)) return false;
    *point = to;
    return true;
}

static bool overflows(Fit *fit, Tuple point) {
    const char *error = verdict(fit, point);
    return strstr(error, "[capacity]") || strstr(error, "[partition]");
}

// A larger tile may leave less padding, until it is larger than all that it could be cut from.
static bool is_hopeless(Fit *fit, Tuple point, int64_t value) {
    return value > fit->largest_number && overflows(fit, point);
}

// Candidates.

static int compare_values(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void sort_values(Values *values) {
    if (values->count)
        qsort(values->items, (size_t)values->count, sizeof *values->items, compare_values);
}

static void add_divisors(Arena *arena, Values *values, int64_t number) {
    for (int64_t low = 1; number / 2 < ENDLESS && low * low <= number; low++) {
        if (number % low) continue;
        LIST_PUSH(arena, *values, low);
        LIST_PUSH(arena, *values, number / low);
    }
}

static void add_numbers_in(Fit *fit, const char *text) {
    while (*text) {
        int64_t number = 0;
        for (; isdigit((unsigned char)*text) || (number && *text == '_'); text++)
            if (*text != '_' && number / 2 < ENDLESS) number = (10 * number) + (*text - '0');
        add_divisors(fit->session->arena, &fit->candidates, number);
        if (number > fit->largest_number) fit->largest_number = number;
        if (*text) text++;
    }
}

static void find_candidates(Fit *fit) {
    Session *session = fit->session;
    Arena *arena = session->arena;
    Values *all = &fit->candidates;
    for (int64_t power = 4; power <= ENDLESS; power *= 2)
        for (int quarters = 4; quarters < 8; quarters++)
            LIST_PUSH(arena, *all, power / 4 * quarters);
    for (int i = 0; i < fit->count; i++) add_divisors(arena, all, fit->own.at[i]);
    add_numbers_in(fit, fit->source->text);
    LIST_EACH (word, session->options.operands) add_numbers_in(fit, *word);
    LIST_EACH (define, session->options.check.defines) add_numbers_in(fit, define->value);
    sort_values(all);
    int kept = 1;
    for (int i = 1; i < all->count; i++)
        if (all->items[i] != all->items[kept - 1]) all->items[kept++] = all->items[i];
    all->count = kept;
}

// The first point.

static Tuple all_at(const Fit *fit, int64_t value) {
    Tuple point = {0};
    for (int i = 0; i < fit->count; i++) point.at[i] = value;
    return point;
}

// Tries each name at 1, 2, 3, ... or at 1, 2, 4, ..., in all combinations.
static bool search_grid(Fit *fit, Tuple *point, bool doubles) {
    for (int number = 0; number < GRID_TRIALS; number++) {
        // The bits of `number` are dealt to the names in turn.
        Tuple to = {0};
        for (int bit = 0; number >> bit; bit++)
            to.at[bit % fit->count] |= (number >> bit & 1) << (bit / fit->count);
        for (int i = 0; i < fit->count; i++)
            to.at[i] = !doubles ? to.at[i] + 1 : to.at[i] < 16 ? 1 << to.at[i] : 0;
        if (move(fit, point, to)) return true;
    }
    return false;
}

static bool find_start(Fit *fit, Tuple *point) {
    for (int64_t value = 1; value <= WINDOW; value *= 2)
        if (move(fit, point, all_at(fit, value))) return true;
    if (move(fit, point, fit->own)) return true;
    LIST_EACH (value, fit->candidates) {
        if (move(fit, point, all_at(fit, *value))) return true;
        if (is_hopeless(fit, all_at(fit, *value), *value)) break;
        for (int i = 0; i < fit->count; i++)
            if (move(fit, point, with(fit->own, i, *value))) return true;
    }
    return search_grid(fit, point, true) || search_grid(fit, point, false);
}

// Growing.

// Halves names for as long as any can be, so that none starts with more than its share.
static void shrink(Fit *fit, Tuple *point) {
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < fit->count; i++)
            moved |= point->at[i] % 2 == 0 && move(fit, point, with(*point, i, point->at[i] / 2));
    }
}

// Doubles the smallest name that can be, or else all of them. False if that fails too.
static bool double_one(Fit *fit, Tuple *point) {
    Tuple best = *point, all = *point;
    int64_t least = INT64_MAX;
    for (int i = 0; i < fit->count; i++) {
        if (fit->is_endless[i]) continue;
        all.at[i] *= 2;
        if (point->at[i] < least && move(fit, &best, with(*point, i, all.at[i])))
            least = point->at[i];
    }
    if (least < INT64_MAX) return move(fit, point, best);
    return memcmp(&all, point, sizeof all) != 0 && move(fit, point, all);
}

static bool raise_by(Fit *fit, Tuple *point, int name, int64_t step) {
    return move(fit, point, with(*point, name, point->at[name] + step));
}

// Raises a name by as many of `step` as a binary search finds.
static void gallop(Fit *fit, Tuple *point, int name, int64_t step) {
    int64_t stride = step;
    while (raise_by(fit, point, name, stride)) stride *= 2;
    for (stride /= 2; stride >= step; stride /= 2) raise_by(fit, point, name, stride);
}

// Raises one name as far as it goes. Returns whether it moved.
static bool grow(Fit *fit, Tuple *point, int name) {
    int64_t before = point->at[name];
    LIST_EACH (value, fit->candidates) {
        Tuple to = with(*point, name, *value);
        if (*value <= point->at[name] || move(fit, point, to)) continue;
        if (is_hopeless(fit, to, *value)) break;
    }
    if (point->at[name] >= ENDLESS) return true;
    Values steps = {0};
    add_divisors(fit->session->arena, &steps, point->at[name]);
    sort_values(&steps);
    for (int i = steps.count - 1; i >= 0; i--) gallop(fit, point, name, steps.items[i]);
    for (int64_t step = 1, too_large = 0; step <= WINDOW && too_large < OVERFLOWS; step++) {
        int64_t reached = point->at[name];
        gallop(fit, point, name, step);
        too_large += overflows(fit, with(*point, name, reached + step));
        if (point->at[name] > reached) step = too_large = 0;
    }
    return point->at[name] > before;
}

// Raises all the names in proportion, for those that only pass together.
static bool grow_together(Fit *fit, Tuple *point) {
    int64_t common = 0;
    for (int i = 0; i < fit->count; i++)
        if (!fit->is_endless[i]) common = (int64_t)integer_gcd(common, point->at[i]);
    for (int64_t share = common; share > 0; share /= 2) {
        Tuple to = *point;
        for (int i = 0; i < fit->count; i++)
            if (!fit->is_endless[i]) to.at[i] += to.at[i] / common * share;
        if (move(fit, point, to)) return true;
    }
    return false;
}

// A name that nothing limits goes back to the file's value, and the others start again.
static Tuple find_largest(Fit *fit, Tuple start) {
    Tuple point = start;
    while (double_one(fit, &point)) continue;
    for (int i = 0, settled = 0; settled < fit->count; i = (i + 1) % fit->count) {
        settled = !fit->is_endless[i] && grow(fit, &point, i) ? 1 : settled + 1;
        if (settled == fit->count && grow_together(fit, &point)) settled = 0;
        if (fit->is_endless[i] || point.at[i] < ENDLESS) continue;
        fit->is_endless[i] = true;
        move(fit, &start, with(start, i, fit->own.at[i]));
        return find_largest(fit, start);
    }
    return point;
}

// The command.

static void add_name(Fit *fit, const char *name) {
    Session *session = fit->session;
    if (!*name) session_fail(session, "`--fit` takes names with commas between, such as TM,TN");
    for (int i = 0; i < fit->count; i++)
        if (!strcmp(name, fit->names[i])) session_fail(session, "`--fit` has `%s` twice", name);
    if (fit->count == MAX_NAMES) session_fail(session, "`--fit` takes at most %d names", MAX_NAMES);
    ConstantQuery query = check_constant(session->arena, &session->diagnostics, fit->source,
                                         &session->options.check, name);
    if (session->diagnostics.error_count) session_report_or_end(session);
    session->diagnostics = (Diagnostics){.arena = session->arena};
    if (!query.exists)
        session_fail(session, "`%s` has no `const` named `%s`%s", fit->source->path, name,
                     session_suggest(session, name, query.names.items, query.names.count));
    if (!query.is_integer)
        session_fail(session, "`%s` is not an integer, so `--fit` cannot choose it", name);
    fit->own.at[fit->count] = query.value > 0 && query.value < ENDLESS ? (int64_t)query.value : 1;
    fit->names[fit->count++] = name;
}

static const char *format_flags(const Fit *fit, Tuple point) {
    Text text = {.arena = fit->session->arena};
    for (int i = 0; i < fit->count; i++)
        text_print(&text, "%s-D %s=%" PRId64, i ? " " : "", fit->names[i], point.at[i]);
    return text_string(&text);
}

static _Noreturn void refuse(Fit *fit) {
    Session *session = fit->session;
    session_complain(session, "found no values of `%s` that pass every check, in %zu tries",
                     session->options.fit, fit->verdicts.count);
    Tuple points[] = {fit->own, all_at(fit, 1)};
    for (int i = 0; i < (memcmp(points, points + 1, sizeof *points) ? 2 : 1); i++)
        session_note(session, "with %s: %s", format_flags(fit, points[i]), verdict(fit, points[i]));
    session_end(session, EXIT_SOURCE);
}

// What stops a name is shown at its next aligned value, where it is more than the alignment.
static void report(Fit *fit, Tuple point) {
    Session *session = fit->session;
    Text text = {.arena = session->arena};
    json_t *names = json_array();
    for (int i = 0; i < fit->count; i++) {
        int64_t next = point.at[i] + fit->granules[i];
        const char *error = fit->is_endless[i] ? NULL : verdict(fit, with(point, i, next));
        if (!session->options.json && error)
            session_note(session, "%s=%" PRId64 " fails: %s", fit->names[i], next, error);
        else if (!session->options.json)
            session_note(session, "no check limits %s, so it stays at %" PRId64, fit->names[i],
                         point.at[i]);
        json_push(text.arena, names,
                  json_pack("{ss sI so so}", "name", fit->names[i], "value",
                            (json_int_t)point.at[i], "fails_at",
                            error ? json_integer(next) : json_null(), "error",
                            json_from_text(text.arena, error)));
    }
    json_t *object = json_pack("{ss so}", "flags", format_flags(fit, point), "fit", names);
    if (session->options.json) {
        json_print(&text, object, JSON_INDENT(2));
    } else {
        json_decref(object);
        text_print(&text, "%s\n", format_flags(fit, point));
    }
    session_print(&text);
}

void fit_run(Session *session) {
    const char *path = session->options.operands.items[0];
    Fit fit = {session, NEW(session->arena, Session), NEW(session->arena, Arena),
               source_read(session->arena, path)};
    if (!fit.source) session_fail(session, "cannot read `%s`: %s", path, strerror(errno));
    for (const char *list = session->options.fit;; list++) {
        size_t length = strcspn(list, ",");
        add_name(&fit, arena_string(session->arena, list, length));
        if (!*(list += length)) break;
    }
    find_candidates(&fit);
    Tuple point;
    if (!find_start(&fit, &point)) refuse(&fit);
    shrink(&fit, &point);
    point = find_largest(&fit, point);
    report(&fit, point);
    define_point(&fit, session, point);
}

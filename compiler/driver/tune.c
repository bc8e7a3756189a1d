// `kdsl tune`: searches for a faster schedule, and keeps the best so far in the tuning file.
#include "driver/tune.h"

#include <kdsl/abi.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "driver/pipeline.h"
#include "traffic/traffic.h"

// Of the time: when the search ends and when pruning does, and how much the last race gets.
static const double search_share = 0.8, prune_share = 0.93, last_race_share = 0.02;

typedef struct Tuner {
    Session *session;
    const Module *module;
    Arguments arguments;
    const TuningFile *file;
    uint32_t kernel_hash;
    const Expected *expected;
    double start;
    Lines pinned, found; // By `--schedule`, and on the CPU before.
    int faults;
} Tuner;

static const char *describe_call(const Tuner *tuner) {
    int threads = kdsl_get_num_threads();
    return arena_format(tuner->session->arena, "%s%s on %d thread%s", tuner->arguments.kernel->name,
                        format_sizes(tuner->session->arena, &tuner->arguments), threads,
                        threads == 1 ? "" : "s");
}

static void save(const Tuner *tuner, const Search *search, const char *gain) {
    const Track *track = search->track;
    Schedule schedule = trial_schedule(track, search->best.lines);
    TuningEntry entry = {tuner->arguments.kernel->name, track->targets.items->cpu,
                         search->best.lines, tuner->kernel_hash, tuning_hash_decisions(&schedule)};
    tuning_save(tuner->session, tuner->module, &entry,
                arena_format(tuner->session->arena, "%s %s", gain, describe_call(tuner)));
}

// A terminal gets a line that changes in place, besides one for each gain.
static void show_progress(const Search *search, const Race *race) {
    const Tuner *tuner = search->context;
    Arena *arena = tuner->session->arena;
    bool is_terminal = isatty(STDERR_FILENO);
    if (race) save(tuner, search, "For");
    if (!race && !is_terminal) return;
    (void)fprintf(stderr, "%s%5.1f s, %3d tried", is_terminal ? "\r" : "",
                  clock_seconds(CLOCK_MONOTONIC) - tuner->start, search->tried);
    if (race)
        (void)fprintf(stderr, ": %s, %.2fx the last, with %s\n",
                      traffic_format_time(arena, race->seconds / race->speedup), race->speedup,
                      search->best.lines.count ? lines_format(arena, search->best.lines, ", ")
                                               : "the defaults");
}

// The first that this machine can run, as a kernel would choose.
static Targets runnable(Session *session, Targets targets) {
    for (; targets.count; targets.items++, targets.count--)
        if (!(targets.items->needs & ~kdsl_rt_cpu())) break;
    if (!targets.count) session_fail(session, "this machine cannot run the code for that `--cpu`");
    targets.count = 1;
    return targets;
}

// The extension of `target` that the kernel would run here, or else `target` itself.
static const Target *extended(const Session *session, const Tree *tree, const Target *target) {
    ScheduleOptions how = {target, true, .strict_fp = session->options.strict_fp};
    while (schedule_may_gain(tree->body) && (how.target = how.target->extension) &&
           !(how.target->needs & ~kdsl_rt_cpu()))
        if (schedule_exceeds(schedule_tree(tree, how).tree.body, target)) target = how.target;
    return target;
}

// Compiles the default schedule. The first time, that also completes the arguments and gives the
// results to expect.
static Track lay_track(Tuner *tuner, Targets targets, Candidate *plain) {
    Session *session = tuner->session;
    Arguments *arguments = &tuner->arguments;
    double start = clock_seconds(CLOCK_MONOTONIC);
    Track track = {session, arguments, targets,
                   pipeline_stage(session, function_clone(arguments->kernel), targets.items)};
    track.targets.items = extended(session, &track.tree, targets.items);
    plain->object = trial_compile(&track, (Lines){0});
    const kdsl_kernel *kernel = run_load(session, &plain->object, arguments->kernel);
    double compiling = clock_seconds(CLOCK_MONOTONIC) - start;
    if (tuner->expected)
        expected_rewind(tuner->expected);
    else
        run_complete(session, kernel, arguments);
    // Each CPU has its own, since one may fuse or round where another does not.
    start = clock_seconds(CLOCK_MONOTONIC);
    track.expected = tuner->expected = expected_record(session, kernel, arguments, &track.tree);
    track.patience = 2 + (10 * (compiling + clock_seconds(CLOCK_MONOTONIC) - start));
    for (int i = 0; i < arguments->kernel->parameters.count; i++) {
        const Parameter *parameter = &arguments->kernel->parameters.items[i];
        if (parameter->kind != PARAMETER_SIZE) continue;
        long long size = *(const int64_t *)arguments->tensors[i].data;
        LIST_PUSH(session->arena, track.sizes,
                  (Setting){arena_format(session->arena, "%s size", parameter->name),
                            arena_format(session->arena, "%lld", size)});
    }
    return track;
}

static Lines read_pinned(Session *session, const Module *module, const Track *track) {
    Lines pinned = {0};
    Forced *forced = pipeline_read_schedule(session);
    if (!forced) return pinned;
    Schedule schedule =
        schedule_tree(&track->tree, (ScheduleOptions){track->targets.items, true, forced,
                                                      .strict_fp = session->options.strict_fp});
    schedule_warn_unused(forced, module);
    session_report_or_end(session);
    Dials dials = schedule_dials(&schedule);
    LIST_EACH (dial, dials)
        if (dial->is_forced) LIST_PUSH(session->arena, pinned, (Setting){dial->key, dial->value});
    return pinned;
}

// The lines of `--schedule`, or else those in the file unless they are stale.
static Lines first_lines(const Tuner *tuner, const Track *track) {
    const TuningEntry *entry =
        tuning_find(tuner->file, tuner->arguments.kernel->name, track->targets.items->cpu);
    if (tuner->session->options.schedule || !entry || entry->kernel_hash != tuner->kernel_hash)
        return tuner->pinned;
    Schedule schedule = trial_schedule(track, entry->lines);
    return tuning_hash_decisions(&schedule) == entry->decisions_hash ? entry->lines : (Lines){0};
}

static void print_json(const Tuner *tuner, const Search *search, const Race *race) {
    Arena *arena = tuner->session->arena;
    json_t *object = describe_sizes(arena, &tuner->arguments);
    json_put(arena, object, "cpu", json_string(search->track->targets.items->cpu));
    json_put(arena, object, "threads", json_integer(kdsl_get_num_threads()));
    json_put(arena, object, "tried", json_integer(search->tried));
    const char *names[] = {"default_seconds", "tuned_seconds", "speedup"};
    const double values[] = {race->seconds, race->seconds / race->speedup, race->speedup};
    for (int i = 0; i < COUNT_OF(names); i++)
        json_put(arena, object, names[i],
                 race->speedup ? json_from_double(values[i]) : json_null());
    json_t *decisions = json_object();
    LIST_EACH (line, search->best.lines) {
        json_t *key = json_from_text(arena, line->name);
        json_put(arena, decisions, json_string_value(key), json_from_text(arena, line->value));
        json_decref(key);
    }
    json_put(arena, object, "decisions", decisions);
    Text text = {.arena = arena};
    json_print(&text, object, JSON_REAL_PRECISION(6));
    session_print(&text);
}

static void print_summary(const Tuner *tuner, const Search *search, const Race *race) {
    Arena *arena = tuner->session->arena;
    printf("%s, for %s: %d tried", describe_call(tuner), search->track->targets.items->cpu,
           search->tried);
    if (!search->best.lines.count) {
        printf(", and the default schedule stays\n");
        return;
    }
    if (race->speedup)
        printf(", %.2fx the default (%s against %s)", race->speedup,
               traffic_format_time(arena, race->seconds / race->speedup),
               traffic_format_time(arena, race->seconds));
    printf("\n  %s\n", lines_format(arena, search->best.lines, "\n  "));
}

// The best must win once more, against the default itself. The figures are from this race alone,
// so they owe nothing to the luck that chose it.
static Race settle(const Tuner *tuner, Search *search, Candidate plain) {
    Race race = {0};
    double seconds = last_race_share * tuner->session->options.seconds;
    if (!seconds || !trial_race(search->track, &plain, &search->best, seconds, &race)) return race;
    if (!race.is_won && !search->pinned.count) search_adopt(search, plain);
    if (!search->best.lines.count) race.speedup = 1;
    return race;
}

// The first CPU gets the search, and a second only tries what that found.
static void tune_for(Tuner *tuner, Targets targets) {
    Session *session = tuner->session;
    double seconds = session->options.seconds;
    bool is_first = !tuner->expected;
    Candidate plain = {0};
    Track track = lay_track(tuner, targets, &plain);
    if (is_first) tuner->pinned = read_pinned(session, tuner->module, &track);
    Search search = {&track, tuner->pinned, .report = show_progress, .context = tuner};
    Candidate first = {first_lines(tuner, &track)};
    search_adopt(&search, first.lines.count && trial_build(&track, &first) ? first : plain);
    if (seconds && is_first) {
        if (!session->options.json)
            (void)fprintf(stderr, "Tuning %s for up to %g s. Ctrl-C keeps the best so far.\n",
                          describe_call(tuner), seconds);
        trial_catch_interrupts();
        tuner->start = clock_seconds(CLOCK_MONOTONIC);
        track.deadline = tuner->start + (search_share * seconds);
        search_challenge(&search, search.pinned); // The file's lines may be for other sizes.
        search_improve(&search);
        track.deadline = tuner->start + (prune_share * seconds);
        search_prune(&search);
        track.deadline = 0;
    } else if (seconds && !(tuner->found.count && search_challenge(&search, tuner->found))) {
        search_prune(&search); // The file's own lines must still gain.
    }
    Race race = settle(tuner, &search, plain);
    save(tuner, &search,
         race.speedup ? arena_format(session->arena, "%.2fx for", race.speedup) : "For");
    if (isatty(STDERR_FILENO)) (void)fprintf(stderr, "\r%24s\r", "");
    (session->options.json ? print_json : print_summary)(tuner, &search, &race);
    (void)fflush(stdout);
    tuner->found = search.best.lines;
    tuner->faults += track.faults;
}

void command_tune(Session *session) {
    const Options *options = &session->options;
    if (!options->optimize) session_fail(session, "`-O0` leaves nothing to tune");
    Targets targets = runnable(session, pipeline_targets(session));
    Tuner tuner = {session, pipeline_load(session, options->operands.items[0])};
    tuner.arguments = arguments_read(session, tuner.module, PATTERN_RANDOM);
    if (tuner.arguments.kernel->device != DEVICE_CPU)
        session_fail(session, "`%s` runs on a GPU, and only a CPU's kernels can be tuned",
                     tuner.arguments.kernel->name);
    tuner.kernel_hash = tuning_hash_kernel(session->arena, tuner.arguments.kernel);
    tuner.file = tuning_open_to_write(session, tuner.module);
    run_discard_prints();
    tune_for(&tuner, targets);

    // The recipes build portable objects, whose code for this machine goes by its level's name.
    if (!options->target.cpus) {
        session->options.target.cpus = "portable";
        Targets level = runnable(session, pipeline_targets(session));
        if (strcmp(level.items->cpu, targets.items->cpu) != 0 &&
            (tuner.found.count || tuning_covers(tuner.file, tuner.arguments.kernel, level.items)))
            tune_for(&tuner, level);
    }
    if (tuner.faults) session->status = EXIT_INTERNAL;
}

// The command line. One table of commands and one of options drive both the parser and `--help`.
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/session.h"

// Sets of commands, as bits in the order of `commands`.
enum { CHECK = 1, BUILD = 2, RUN = 4, BENCH = 8, TUNE = 16, PLAN = 32, EXPLAIN = 64, FMT = 128 };
enum { CONFIG = 256, LSP = 512 };
enum { CODE = CHECK | BUILD | RUN | BENCH, SOURCE = CODE | TUNE | PLAN, ALL = ~0 };
enum { CHECKER = SOURCE | LSP };

typedef struct Command {
    const char *name, *operands;
    int least, most;
    void (*run)(Session *session);
    const char *summary;
} Command;

static const Command commands[] = {
    {"check", "FILE...", 1, INT_MAX, command_check, "Report the errors in each file"},
    {"build", "FILE", 1, 1, command_build, "Compile to an object and a C header"},
    {"run", "FILE [KERNEL] NAME=VALUE...", 1, INT_MAX, command_run, "Compile in memory and run"},
    {"bench", "FILE [KERNEL] NAME=VALUE...", 1, INT_MAX, command_bench, "Time a kernel"},
    {"tune", "FILE [KERNEL] NAME=VALUE...", 1, INT_MAX, command_tune,
     "Search for a faster schedule, and save it"},
    {"plan", "FILE [KERNEL] [NAME=VALUE...]", 1, INT_MAX, command_plan,
     "Show the use of on-chip memory, and the traffic"},
    {"explain", "[CLASS]", 0, 1, command_explain, "Say what a class of error means"},
    {"fmt", "PATH...", 1, INT_MAX, command_fmt, "Format files, folders, or - for standard input"},
    {"config", "OPTION...", 0, 0, command_config, "Print how to build with the runtime"},
    {"lsp", "", 0, 0, command_lsp, "Serve an editor, on standard input and output"},
};

// An option with a letter for its name has that letter for its code.
enum {
    OPTION_PROFILE = UCHAR_MAX + 1,
    OPTION_RULES,
    OPTION_CAPACITY,
    OPTION_BACKWARD,
    OPTION_STRICT_FP,
    OPTION_FAST_BF16,
    OPTION_AMX,
    OPTION_DEVICE,
    OPTION_CPU,
    OPTION_TARGET,
    OPTION_VECTOR_BITS,
    OPTION_REMARKS,
    OPTION_SCHEDULE,
    OPTION_SCHEDULE_SEED,
    OPTION_MINIATURE,
    OPTION_NO_TUNING,
    OPTION_DUMP,
    OPTION_VERIFY,
    OPTION_QUICK,
    OPTION_PREFIX,
    OPTION_RUNTIME,
    OPTION_HEADER,
    OPTION_DEPFILE,
    OPTION_WATCH_FOLDER,
    OPTION_OUT,
    OPTION_INTERPRET,
    OPTION_SIMULATE,
    OPTION_THREADS,
    OPTION_SECONDS,
    OPTION_JSON,
    OPTION_SVG,
    OPTION_FIT,
    OPTION_CHECK,
    OPTION_CFLAGS, // These five are in the order of `Query`.
    OPTION_LIBS,
    OPTION_SOURCES,
    OPTION_CMAKE_DIR,
    OPTION_PKG_CONFIG_DIR,
    OPTION_COLOR,
    OPTION_HELP,
    OPTION_VERSION,
};

typedef struct Flag {
    int code;
    const char *name, *value;
    int commands;
    const char *summary;
} Flag;

static const Flag flags[] = {
    {'D', "-D", "NAME=VALUE", CHECKER, "Override a `const`"},
    {'I', "-I", "DIR", CHECKER, "Look for imports here too"},
    {OPTION_PROFILE, "--profile", "NAME", CHECKER,
     "Size on-chip memory as trn1, trn2, trn3 or an Ascend"},
    {OPTION_RULES, "--rules", "NAME", CHECKER, "Refuse what nki or ascend would refuse"},
    {OPTION_CAPACITY, "--capacity", "MEMORY=BYTES", CHECKER, "Set the capacity of one memory"},
    {OPTION_BACKWARD, "--backward", "KERNEL", SOURCE,
     "Take a kernel's backward pass in place of the file's kernels"},
    {'O', "-O", "LEVEL", SOURCE, "-O0 turns off fusion and blocking"},
    {OPTION_STRICT_FP, "--strict-fp", NULL, SOURCE, "Never fuse a * b + c, or reorder a loop"},
    {OPTION_FAST_BF16, "--fast-bf16", NULL, CODE | TUNE,
     "Multiply bf16 with instructions that flush subnormals"},
    {OPTION_AMX, "--amx", NULL, CODE | TUNE, "Use AMX, which has not been tried on hardware"},
    {OPTION_DEVICE, "--device", "NAME", CHECKER,
     "cpu (default) or cuda, for kernels that name none"},
    {OPTION_CPU, "--cpu", "LIST", CODE | TUNE, "native (default), portable, or CPUs and levels"},
    {OPTION_TARGET, "--target", "TRIPLE", CHECK | BUILD, "Compile for another machine"},
    {OPTION_VECTOR_BITS, "--vector-bits", "N", CODE | TUNE, "Use vectors of this width"},
    {OPTION_QUICK, "--quick", NULL, CODE, "Compile in half the time, to slower code"},
    {OPTION_REMARKS, "--remarks", NULL, CODE, "Say what was fused, vectorized or left checked"},
    {OPTION_SCHEDULE, "--schedule", "FILE", CODE | TUNE,
     "Force the decisions that `--dump decisions` prints"},
    {OPTION_SCHEDULE_SEED, "--schedule-seed", "N", CODE,
     "Take the other decisions at random, for testing"},
    {OPTION_MINIATURE, "--miniature", NULL, CODE, "Treat small tensors as large ones, for testing"},
    {OPTION_NO_TUNING, "--no-tuning", NULL, CODE, "Ignore the file that `kdsl tune` wrote"},
    {OPTION_DUMP, "--dump", "STAGE", CODE,
     "Print ast, ir, simplified, expanded, stages, decisions, schedule, loops, llvm or ptx"},
    {OPTION_VERIFY, "--verify", NULL, SOURCE, "Verify the IR after each pass"},
    {'o', "-o", "OUT", BUILD, "Write OUT, a .o (default), .so, .s or .ll file"},
    {OPTION_PREFIX, "--prefix", "P", BUILD, "Start every exported name with P"},
    {OPTION_RUNTIME, "--runtime", "LIBRARY", BUILD,
     "Make a .so that loads its runtime from LIBRARY"},
    {OPTION_HEADER, "--header", "PATH", BUILD, "Write the header here, not beside OUT"},
    {OPTION_DEPFILE, "--depfile", "PATH", BUILD, "List the files read, for Make or Ninja"},
    {OPTION_WATCH_FOLDER, "--watch-folder", NULL, BUILD,
     "List FILE's folder too, until it has a tuning file"},
    {'g', "-g", NULL, BUILD, "Add line numbers for debuggers and profilers"},
    {OPTION_OUT, "--out", "DIR", RUN, "Write each output to DIR/NAME.npy"},
    {OPTION_INTERPRET, "--interpret", NULL, RUN | PLAN, "Use the checking interpreter"},
    {OPTION_SIMULATE, "--simulate", NULL, RUN, "Test a GPU's code by simulating it on the CPU"},
    {OPTION_THREADS, "--threads", "N", SOURCE, "Compile and run on at most N threads"},
    {OPTION_SECONDS, "--seconds", "S", BENCH | TUNE | LSP,
     "Go on for this long (default 0.5; to tune, 30; for an editor's check, at most 10)"},
    {OPTION_JSON, "--json", NULL, BENCH | TUNE | PLAN, "Print JSON"},
    {OPTION_SVG, "--svg", "OUT", PLAN, "Draw the plan in an SVG file"},
    {OPTION_FIT, "--fit", "NAME,...", PLAN, "Find the largest values of these `const`s that pass"},
    {OPTION_CHECK, "--check", NULL, FMT, "Change nothing, and name the files that would change"},
    {OPTION_CFLAGS, "--cflags", NULL, CONFIG, "The C compiler's flags for the runtime"},
    {OPTION_LIBS, "--libs", NULL, CONFIG, "The linker's flags for the runtime"},
    {OPTION_SOURCES, "--sources", NULL, CONFIG, "The folder of the runtime's sources"},
    {OPTION_CMAKE_DIR, "--cmake-dir", NULL, CONFIG, "The folder for CMake's kdsl_DIR"},
    {OPTION_PKG_CONFIG_DIR, "--pkg-config-dir", NULL, CONFIG, "The folder for PKG_CONFIG_PATH"},
    {OPTION_COLOR, "--color", NULL, ALL, "Use colour; --color=never and --color=auto (default)"},
    {OPTION_HELP, "--help", NULL, ALL, "Show this help"},
    {OPTION_VERSION, "--version", NULL, ALL, "Show the version"},
};

static int command_bit(const Command *command) { return command ? 1 << (command - commands) : ALL; }

// Shows one command and its options, or everything if `only` is NULL.
static void print_help(FILE *stream, const Command *only) {
    (void)fprintf(stream, "Usage:\n");
    for (const Command *each = commands; each < commands + COUNT_OF(commands); each++)
        if (!only || each == only)
            (void)fprintf(stream, "  kdsl %s %-*s %s\n", each->name, 34 - (int)strlen(each->name),
                          each->operands, each->summary);
    if (command_bit(only) & (RUN | BENCH | TUNE | PLAN))
        (void)fprintf(stream,
                      "\nA VALUE is a .npy file, a literal such as 3 or [[1,2],[3,4]], or one of\n"
                      "random, zeros, ones and arange. Sizes may be given by name: M=4.\n");
    (void)fprintf(stream, "\nOptions%s:\n",
                  only ? "" : " (`kdsl COMMAND --help` shows those of one command)");
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (flag->commands & command_bit(only))
            (void)fprintf(stream, "  %s %-*s %s\n", flag->name, 23 - (int)strlen(flag->name),
                          flag->value ? flag->value : "", flag->summary);
}

// Values.

static int read_count(Session *session, const Flag *flag, const char *value) {
    char *end;
    long count = strtol(value, &end, 10);
    if (*end || count < 1 || count > INT_MAX)
        session_fail(session, "`%s` takes a positive integer, not `%s`", flag->name, value);
    return (int)count;
}

static double read_seconds(Session *session, const char *value) {
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !(seconds >= 0 && seconds <= 3600))
        session_fail(session, "`--seconds` takes a number from 0 to 3600, not `%s`", value);
    return seconds;
}

static bool is_identifier(const char *text, size_t length) {
    const char *allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
    return strspn(text, allowed) == length && !(*text >= '0' && *text <= '9');
}

static void add_define(Session *session, const char *setting) {
    size_t length = strcspn(setting, "=");
    if (!length || !setting[length] || !setting[length + 1] || !is_identifier(setting, length))
        session_fail(session, "`-D` takes NAME=VALUE, not `%s`", setting);
    Setting define = {arena_string(session->arena, setting, length), setting + length + 1};
    LIST_EACH (earlier, session->options.check.defines) {
        if (strcmp(earlier->name, define.name) != 0) continue;
        *earlier = define;
        return;
    }
    LIST_PUSH(session->arena, session->options.check.defines, define);
}

static void add_dumps(Session *session, const char *list) {
#define X(upper, lower) #lower,
    static const char *const names[] = { STAGES(X) };
#undef X
    while (*list) {
        size_t length = strcspn(list, ",");
        const char *name = arena_string(session->arena, list, length);
        int stage = 0;
        while (stage < DUMP_COUNT && strcmp(name, names[stage]) != 0) stage++;
#define X(upper, lower) " " #lower
        if (stage == DUMP_COUNT)
            session_fail(session, "there is no stage `%s`; the stages are" STAGES(X), name);
#undef X
        session->options.dumps[stage] = true;
        list += length + (list[length] == ',');
    }
}

static bool is_color_choice(const char *word) {
    return strcmp(word, "always") == 0 || strcmp(word, "never") == 0 || strcmp(word, "auto") == 0;
}

static void set_color(Session *session, const char *when) {
    if (!is_color_choice(when))
        session_fail(session, "`--color` takes always, never or auto, not `%s`", when);
    const char *terminal = getenv("TERM");
    const char *unwanted = getenv("NO_COLOR");
    bool always = strcmp(when, "always") == 0;
    bool welcome = strcmp(when, "auto") == 0 && !(unwanted && *unwanted) &&
                   !(terminal && strcmp(terminal, "dumb") == 0);
    session->options.color_output = always || (welcome && isatty(STDOUT_FILENO));
    session->options.color_errors = always || (welcome && isatty(STDERR_FILENO));
}

static void apply(Session *session, const Flag *flag, const char *value) {
    Arena *arena = session->arena;
    Options *options = &session->options;
    const char *problem = NULL;
    if (flag->value && !*value && flag->code != OPTION_PREFIX)
        session_fail(session, "`%s` needs its %s", flag->name, flag->value);
    switch (flag->code) {
    case 'D': add_define(session, value); break;
    case 'I': LIST_PUSH(arena, options->check.include_paths, value); break;
    case 'O':
        if (value[1] || !strchr("0123", *value)) problem = "`-O` takes a level from 0 to 3";
        options->optimize = *value != '0';
        break;
    case 'o': options->output = value; break;
    case 'g': options->debug_lines = true; break;
    case OPTION_PROFILE: problem = memories_set_profile(arena, &options->memories, value); break;
    case OPTION_RULES: problem = memories_set_rules(arena, &options->memories, value); break;
    case OPTION_CAPACITY: problem = memories_set_capacity(arena, &options->memories, value); break;
    case OPTION_BACKWARD: options->check.backward = value; break;
    case OPTION_STRICT_FP: options->strict_fp = true; break;
    case OPTION_FAST_BF16: options->target.fast_bf16 = true; break;
    case OPTION_AMX: options->target.amx = true; break;
    case OPTION_DEVICE:
        options->check.device = strcmp(value, "cuda") ? DEVICE_CPU : DEVICE_CUDA;
        if (!options->check.device && strcmp(value, "cpu") != 0)
            problem = arena_format(arena, "`--device` takes cpu or cuda, not `%s`", value);
        break;
    case OPTION_CPU: options->target.cpus = value; break;
    case OPTION_TARGET: options->target.triple = value; break;
    case OPTION_VECTOR_BITS: options->target.vector_bits = read_count(session, flag, value); break;
    case OPTION_REMARKS: options->remarks = true; break;
    case OPTION_SCHEDULE: options->schedule = value; break;
    case OPTION_SCHEDULE_SEED: options->schedule_seed = read_count(session, flag, value); break;
    case OPTION_MINIATURE: options->target.miniature = true; break;
    case OPTION_NO_TUNING: options->no_tuning = true; break;
    case OPTION_DUMP: add_dumps(session, value); break;
    case OPTION_QUICK: options->quick = true; break;
    case OPTION_VERIFY: options->verify = true; break;
    case OPTION_PREFIX:
        if (!is_identifier(value, strlen(value)))
            problem = arena_format(arena, "the prefix `%s` cannot start a name in C", value);
        options->prefix = value;
        break;
    case OPTION_RUNTIME: options->runtime = value; break;
    case OPTION_HEADER: options->header = value; break;
    case OPTION_DEPFILE: options->depfile = value; break;
    case OPTION_WATCH_FOLDER: options->watch_folder = true; break;
    case OPTION_OUT: options->folder = value; break;
    case OPTION_INTERPRET: options->interpret = true; break;
    case OPTION_SIMULATE: options->simulate = true; break;
    case OPTION_THREADS: options->threads = read_count(session, flag, value); break;
    case OPTION_SECONDS: options->seconds = read_seconds(session, value); break;
    case OPTION_JSON: options->json = true; break;
    case OPTION_SVG: options->svg = value; break;
    case OPTION_FIT: options->fit = value; break;
    case OPTION_CHECK: options->check_format = true; break;
    case OPTION_CFLAGS:
    case OPTION_LIBS:
    case OPTION_SOURCES:
    case OPTION_CMAKE_DIR:
    case OPTION_PKG_CONFIG_DIR:
        LIST_PUSH(arena, options->queries, flag->code - OPTION_CFLAGS);
        break;
    case OPTION_COLOR: set_color(session, *value ? value : "always"); break;
    default: break;
    }
    if (problem) session_fail(session, "%s", problem);
}

// Words.

static const Flag *find_flag(int code) {
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (flag->code == code) return flag;
    return NULL;
}

static _Noreturn void refuse_option(Session *session, int code, const char *word) {
    const Flag *flag = find_flag(optopt);
    if (flag && code == ':') session_fail(session, "`%s` needs its %s", flag->name, flag->value);
    if (flag) session_fail(session, "`%s` takes no value", flag->name);
    const char *names[COUNT_OF(flags)];
    for (int i = 0; i < COUNT_OF(flags); i++) names[i] = flags[i].name;
    const char *name = arena_string(session->arena, word, strcspn(word, "="));
    session_fail(session, "there is no option `%s`%s; see `kdsl --help`", name,
                 name[1] == '-' ? session_suggest(session, name, names, COUNT_OF(names)) : "");
}

// Applies the options, noting in `used` which they were, and collects the other words as operands.
static void read_words(Session *session, int count, char **words, bool *used) {
    Options *options = &session->options;
    struct option long_options[COUNT_OF(flags) + 1] = {0};
    Text short_options = {.arena = session->arena};
    text_print(&short_options, "-:h"); // Operands come in order, and the messages are ours.
    for (int i = 0, long_count = 0; i < COUNT_OF(flags); i++) {
        const Flag *flag = &flags[i];
        int takes = flag->code == OPTION_COLOR ? optional_argument : flag->value != NULL;
        if (flag->code > UCHAR_MAX)
            long_options[long_count++] = (struct option){flag->name + 2, takes, NULL, flag->code};
        else
            text_print(&short_options, "%c%s", flag->code, takes ? ":" : "");
    }

    for (;;) {
        const char *word = words[optind ? optind : 1];
        int code = getopt_long(count, words, short_options.bytes, long_options, NULL);
        if (code == -1) break;
        if (code == '?' || code == ':') refuse_option(session, code, word);
        const char *value = optarg ? optarg : "";
        if (code == OPTION_COLOR && !optarg && optind < count && is_color_choice(words[optind]))
            value = words[optind++];
        const Flag *flag = find_flag(code == 'h' ? OPTION_HELP : code);
        if (flag) {
            used[flag - flags] = true;
            apply(session, flag, value);
        } else {
            LIST_PUSH(session->arena, options->operands, value);
        }
    }
    while (optind < count) LIST_PUSH(session->arena, options->operands, words[optind++]);
}

// Takes the command from the front of the operands. NULL if there are none.
static const Command *take_command(Session *session) {
    Options *options = &session->options;
    if (!options->operands.count) return NULL;
    const char *name = *options->operands.items++;
    options->operands.count--;
    const char *names[COUNT_OF(commands)];
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) return &commands[i];
        names[i] = commands[i].name;
    }
    session_fail(session, "there is no command `%s`%s; see `kdsl --help`", name,
                 session_suggest(session, name, names, COUNT_OF(names)));
}

static void check_words(Session *session, const Command *command, const bool *used) {
    int count = session->options.operands.count;
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (used[i] && !(flags[i].commands & command_bit(command)))
            session_fail(session, "`%s` is not an option of `kdsl %s`", flags[i].name,
                         command->name);
    if (count < command->least || count > command->most)
        session_fail(session, "too %s arguments: the form is `kdsl %s%s%s`",
                     count < command->least ? "few" : "many", command->name,
                     *command->operands ? " " : "", command->operands);
}

void options_add(Session *session, int count, char **words) {
    const Command *command = commands;
    while (command->run != session->options.command) command++;
    bool used[COUNT_OF(flags)] = {0};
    optind = 0; // Starts `getopt` afresh.
    read_words(session, count, words, used);
    check_words(session, command, used);
}

void options_parse(Session *session, int argument_count, char **arguments) {
    Options *options = &session->options;
    *options = (Options){.optimize = true, .prefix = ""};
    options->check.memories = &options->memories;
    set_color(session, "auto");
    bool used[COUNT_OF(flags)] = {0};
    read_words(session, argument_count, arguments, used);
    const Command *command = take_command(session);
    const char *clash = memories_settle(session->arena, &options->memories);
    if (clash) session_fail(session, "%s", clash);

    if (used[find_flag(OPTION_VERSION) - flags]) {
        printf("kdsl %s (LLVM %s)\n", KDSL_VERSION, backend_version());
        session_end(session, EXIT_OK);
    }
    bool wants_help = used[find_flag(OPTION_HELP) - flags];
    if (wants_help || !command) {
        print_help(wants_help ? stdout : stderr, command);
        session_end(session, wants_help ? EXIT_OK : EXIT_USAGE);
    }
    check_words(session, command, used);
    if (!used[find_flag(OPTION_SECONDS) - flags])
        options->seconds = command_bit(command) == TUNE  ? 30
                           : command_bit(command) == LSP ? 10
                                                         : 0.5;
    options->target.fast_bf16 &= !options->strict_fp;
    options->command = command->run;
}

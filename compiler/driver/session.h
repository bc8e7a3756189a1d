// One run of the `kdsl` command: what was asked for, and what the commands share.
#pragma once

#include <stdio.h>

#include "check/check.h"
#include "driver/driver.h"
#include "scratch/scratch.h"
#include "llvm/backend.h"

// What `--dump` can print, in the order of the pipeline.
#define STAGES(X)                                                                                  \
    X(AST, ast)                                                                                    \
    X(IR, ir)                                                                                      \
    X(SIMPLIFIED, simplified)                                                                      \
    X(EXPANDED, expanded)                                                                          \
    X(STAGES, stages)                                                                              \
    X(DECISIONS, decisions)                                                                        \
    X(SCHEDULE, schedule)                                                                          \
    X(LOOPS, loops)                                                                                \
    X(LLVM, llvm)                                                                                  \
    X(PTX, ptx)

typedef enum DumpStage {
#define X(upper, lower) DUMP_##upper,
    STAGES(X)
#undef X
        DUMP_COUNT
} DumpStage;

// What `kdsl config` can print.
typedef enum Query {
    QUERY_CFLAGS,
    QUERY_LIBS,
    QUERY_SOURCES,
    QUERY_CMAKE_DIR,
    QUERY_PKG_CONFIG_DIR
} Query;

typedef struct Session Session;

typedef struct Options {
    void (*command)(Session *session);
    LIST(const char *) operands; // What follows the command, other than options.

    CheckOptions check;
    Memories memories;
    TargetRequest target;
    bool optimize, quick, strict_fp, verify, remarks, debug_lines, interpret, simulate, json;
    bool no_tuning, watch_folder, check_format;
    bool dumps[DUMP_COUNT];
    bool color_output, color_errors;
    int threads, schedule_seed;
    double seconds;
    const char *output, *prefix, *header, *depfile, *folder, *svg, *schedule;
    const char *runtime, *fit;
    LIST(Query) queries;
} Options;

// A finished file, waiting under a temporary name until all the others are finished too.
typedef struct StagedFile {
    const char *path, *temporary;
} StagedFile;

struct Session {
    Arena *arena;
    Options options;
    Diagnostics diagnostics;
    ExitStatus status;
    LIST(const char *) inputs; // The files read, which no output may replace.
    const char *tuning;        // The tuning file, if it is one of those.
    bool awaits_tuning;        // There is none, but one would have been used.
    LIST(StagedFile) staged;
    LIST(const char *) scratch; // Files and folders to remove at the end, last first.
    LIST(void *) device_memory; // To free at the end.
    LIST(Jit *) jits;
};

// options.c

// Fills in `session->options`. After `--help` and `--version` the session ends here.
void options_parse(Session *session, int argument_count, char **arguments);
// Applies more options of the same command. The first word is skipped, and a NULL follows the last.
void options_add(Session *session, int count, char **words);

// session.c

// Ends the session from any depth. Whatever is staged or scratch is removed.
_Noreturn void session_end(Session *session, ExitStatus status);
// Both print "kdsl: error: ..." and set the status to EXIT_USAGE, and the second ends the session.
void session_complain(Session *session, const char *format, ...) PRINTF_LIKE(2, 3);
_Noreturn void session_fail(Session *session, const char *format, ...) PRINTF_LIKE(2, 3);
void session_warn(Session *session, const char *format, ...) PRINTF_LIKE(2, 3);
void session_note(Session *session, const char *format, ...) PRINTF_LIKE(2, 3);
// Prints the diagnostics collected so far, and returns whether they included no error.
bool session_report(Session *session);
void session_report_or_end(Session *session); // The same, but an error ends the session.
// " (did you mean `NAME`?)", or "" if no candidate is close.
const char *session_suggest(Session *session, const char *name, const char *const *candidates,
                            int count);
// Writes to standard output. A failure shows when the session ends.
void session_print(const Text *text);

// files.c. These end the session when they fail.

Text file_read(Session *session, const char *path);
// Writes the parts, one after another, to a file that `files_commit` will rename to `path`.
void file_stage(Session *session, const char *path, const Text *parts, int count, bool executable);
void files_commit(Session *session);
void files_discard(Session *session);
// Replaces a file's contents in one step, keeping its owner and mode. A failure is only a
// complaint.
void file_rewrite(Session *session, const char *path, const Text *contents);
// Makes a folder and those above it.
void folder_make(Session *session, const char *path);
// A new folder, and a path inside one, that last until the end of the session.
const char *scratch_folder(Session *session);
const char *scratch_path(Session *session, const char *folder, const char *name);
void files_clean_up(Session *session);

// The commands.

void command_check(Session *session);
void command_build(Session *session);
void command_run(Session *session);
void command_bench(Session *session);
void command_tune(Session *session);
void command_config(Session *session);
void command_plan(Session *session);
void command_explain(Session *session);
void command_fmt(Session *session);
void command_lsp(Session *session);

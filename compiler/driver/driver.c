// Starts a session on a deep stack, and sees it to its end however it ends.
#include "driver/driver.h"

#include <errno.h>
#include <kdsl/runtime.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "driver/session.h"

// The compiler recurses as deeply as expressions and helpers nest. Only the pages that it touches
// cost anything, unless address space is rationed.
static const size_t most_stack_bytes = (size_t)1 << 30, least_stack_bytes = (size_t)1 << 24;

typedef struct Job {
    int argument_count;
    char **arguments;
    Arena arena;
    Session session;
} Job;

static ExitStatus report_abandonment(const char *why) {
    if (strcmp(why, "out of memory") == 0) {
        (void)fputs("kdsl: error: out of memory\n", stderr);
        return EXIT_USAGE;
    }
    (void)fprintf(stderr, "kdsl: internal error: %s\nThis is a bug in kdsl, not in your program.\n",
                  why);
    return EXIT_INTERNAL;
}

static void *run_job(void *context) {
    Job *job = context;
    Session *session = &job->session;
    jmp_buf escape;
    job->arena.escape = &escape;
    *session = (Session){.arena = &job->arena, .diagnostics.arena = &job->arena};
    if (setjmp(escape) == 0) {
        options_parse(session, job->argument_count, job->arguments);
        session->options.command(session);
    }
    if (job->arena.failure) session->status = report_abandonment(job->arena.failure);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        (void)fprintf(stderr, "kdsl: error: cannot write to standard output: %s\n",
                      strerror(errno));
        if (session->status == EXIT_OK) session->status = EXIT_USAGE;
    }

    files_clean_up(session);
    LIST_EACH (memory, session->device_memory) kdsl_cuda_free(*memory);
    kdsl_shutdown();
    LIST_EACH (jit, session->jits) backend_unload(*jit);
    arena_free(&job->arena);
    return NULL;
}

static int start_job(pthread_t *thread, Job *job, size_t stack_bytes) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    error = pthread_attr_setstacksize(&attributes, stack_bytes);
    if (!error) error = pthread_create(thread, &attributes, run_job, job);
    pthread_attr_destroy(&attributes);
    return error;
}

static rlim_t address_space(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

bool driver_lacks_address_space(void) { return address_space() != RLIM_INFINITY; }

ExitStatus driver_main(int argument_count, char **arguments) {
    size_t stack_bytes = most_stack_bytes;
    while (stack_bytes > least_stack_bytes && stack_bytes > address_space() / 8) stack_bytes /= 2;

    Job job = {.argument_count = argument_count, .arguments = arguments};
    pthread_t thread;
    int error = start_job(&thread, &job, stack_bytes);
    while (error && stack_bytes > least_stack_bytes) {
        stack_bytes /= 2;
        error = start_job(&thread, &job, stack_bytes);
    }
    if (error) {
        (void)fprintf(stderr, "kdsl: error: cannot start a thread: %s\n", strerror(error));
        return EXIT_USAGE;
    }
    pthread_join(thread, NULL);
    return job.session.status;
}

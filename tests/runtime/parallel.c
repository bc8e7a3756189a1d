// Parallel loops: who runs what, whose error wins, and how the pool lives with its host.
#include "expect.h"

#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { HEAVY = 1000000 }; // Cycles enough for a thread.

static int process_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) abort();
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

// The marks are plain memory, so TSan sees whether the caller waited for them.
static kdsl_status mark(void *marks, int64_t begin, int64_t end) {
    EXPECT(begin < end);
    for (int64_t i = begin; i < end; i++) ((int *)marks)[i]++;
    return KDSL_OK;
}

static void expect_each_once(int64_t count, int64_t cycles) {
    int marks[1001] = {0};
    EXPECT(kdsl_rt_parallel(mark, marks, count, cycles) == KDSL_OK);
    for (int i = 0; i < COUNT(marks); i++) EXPECT(marks[i] == (i < count));
}

// No iteration ends until all have begun, so each needs a thread of its own.
typedef struct Meeting {
    atomic_int waiting;
    void (*business)(int64_t index);
} Meeting;

static kdsl_status attend(void *environment, int64_t begin, int64_t end) {
    Meeting *meeting = environment;
    EXPECT(end == begin + 1);
    meeting->waiting--;
    while (meeting->waiting > 0) sched_yield();
    if (meeting->business) meeting->business(begin);
    return KDSL_OK;
}

static void meet(int threads, void (*business)(int64_t index)) {
    kdsl_set_num_threads(threads);
    Meeting meeting = {threads, business};
    EXPECT(kdsl_rt_parallel(attend, &meeting, threads, HEAVY) == KDSL_OK);
}

static void test_the_thread_count(void) {
    unsetenv("KDSL_NUM_THREADS");
    int cpus = kdsl_get_num_threads();
    const char *texts[] = {"5", "0", "-2", "7x", "", "99999999999999999999"};
    int counts[] = {5, cpus, cpus, cpus, cpus, 512};
    for (int i = 0; i < COUNT(texts); i++) {
        setenv("KDSL_NUM_THREADS", texts[i], 1);
        kdsl_set_num_threads(3);
        EXPECT(kdsl_get_num_threads() == 3);
        kdsl_set_num_threads(0);
        EXPECT(kdsl_get_num_threads() == counts[i]);
    }
    unsetenv("KDSL_NUM_THREADS");

    cpu_set_t all, one = {0};
    EXPECT(sched_getaffinity(0, sizeof all, &all) == 0);
    CPU_SET(sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
    kdsl_set_num_threads(0);
    EXPECT(kdsl_get_num_threads() == 1);
    sched_setaffinity(0, sizeof all, &all);
}

static void test_small_work_starts_no_thread(void) {
    int before = process_threads();
    kdsl_set_num_threads(4);
    expect_each_once(1000, 40);
    expect_each_once(1, HEAVY);
    EXPECT(process_threads() == before);
    expect_each_once(1000, HEAVY);
    EXPECT(process_threads() >= before + 3);
}

static kdsl_status add_lengths(void *total, int64_t begin, int64_t end) {
    *(_Atomic int64_t *)total += end - begin;
    return KDSL_OK;
}

static void test_every_iteration_runs_once(void) {
    int threads[] = {1, 2, 5, 40};
    int64_t counts[] = {-1, 0, 1, 2, 3, 41, 1000}, cycles[] = {-1, 0, 100, HEAVY, INT64_MAX};
    for (int t = 0; t < COUNT(threads); t++) {
        kdsl_set_num_threads(threads[t]);
        for (int n = 0; n < COUNT(counts); n++)
            for (int c = 0; c < COUNT(cycles); c++) expect_each_once(counts[n], cycles[c]);
        _Atomic int64_t total = 0;
        EXPECT(kdsl_rt_parallel(add_lengths, (void *)&total, INT64_MAX, 1) == KDSL_OK);
        EXPECT(total == INT64_MAX);
    }
}

// Iteration 0 lasts until iteration 49, of the same share, has been taken by the other thread.
static kdsl_status stall(void *done, int64_t begin, int64_t end) {
    if (begin <= 49 && 49 < end && begin > 0) *(atomic_bool *)done = true;
    while (begin == 0 && !*(atomic_bool *)done) sched_yield();
    return KDSL_OK;
}

static void test_a_slow_thread_is_relieved(void) {
    kdsl_set_num_threads(2);
    atomic_bool done = false;
    EXPECT(kdsl_rt_parallel(stall, (void *)&done, 100, HEAVY) == KDSL_OK && done);
}

// Iterations 10 and 90 fail, and 90 does so first.
static kdsl_status fail_twice(void *failed, int64_t begin, int64_t end) {
    if (begin <= 10 && 10 < end) {
        while (!*(atomic_bool *)failed) sched_yield();
        return kdsl_rt_fail(KDSL_ERROR_BOUNDS, "iteration %d is 100%% wrong", 10);
    }
    if (begin > 90 || 90 >= end) return KDSL_OK;
    *(atomic_bool *)failed = true;
    return kdsl_rt_fail(KDSL_ERROR_ASSERT, "iteration 90");
}

static void test_the_lowest_failure_is_reported(void) {
    for (int threads = 2; threads < 12; threads++) {
        kdsl_set_num_threads(threads);
        atomic_bool failed = false;
        EXPECT_ERROR(kdsl_rt_parallel(fail_twice, (void *)&failed, 100, HEAVY), KDSL_ERROR_BOUNDS,
                     "iteration 10 is 100% wrong");
    }
}

// Like the code of an old object, this never polls.
static kdsl_status cancel_at_once(void *canceller, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    kdsl_cancel(canceller);
    return KDSL_OK;
}

static void test_cancelling_between_ranges(void) {
    kdsl_set_num_threads(3);
    kdsl_canceller canceller = {0};
    kdsl_set_canceller(&canceller);
    EXPECT_ERROR(kdsl_rt_parallel(cancel_at_once, &canceller, 1000, HEAVY), KDSL_ERROR_CANCELLED,
                 "kdsl: error[cancelled]: the call was cancelled");
    EXPECT(kdsl_set_canceller(NULL) == &canceller);
    expect_each_once(1000, HEAVY);
}

static void nest(int64_t index) {
    (void)index;
    EXPECT(kdsl_rt_threads() == 1);
    expect_each_once(100, HEAVY);
}

static void round_upward(int64_t index) {
    (void)index;
    EXPECT(fegetround() == FE_UPWARD);
}

static pthread_t main_thread;

static void block_signals_on_workers(int64_t index) {
    (void)index;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    EXPECT(sigismember(&blocked, SIGINT) == !pthread_equal(pthread_self(), main_thread));
    EXPECT(!sigismember(&blocked, SIGSEGV));
}

static void doze(int64_t index) {
    if (index > 0) nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
}

static cpu_set_t process_cpus;

static void keep_every_cpu(int64_t index) {
    (void)index;
    cpu_set_t own;
    EXPECT(!sched_getaffinity(0, sizeof own, &own) && CPU_EQUAL(&own, &process_cpus));
}

static void *call_from_one_cpu(void *unused) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    EXPECT(!sched_setaffinity(0, sizeof one, &one));
    meet(12, NULL);
    return unused;
}

static atomic_int affinity_changes;

// Stands in for the C library's, to count the calls.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sched_setaffinity(pid_t thread, size_t bytes, const cpu_set_t *cpus) {
    affinity_changes++;
    return (int)syscall(SYS_sched_setaffinity, thread, bytes, cpus);
}

static void test_affinity(void) {
    kdsl_shutdown();
    pthread_t pinned;
    EXPECT(!pthread_create(&pinned, NULL, call_from_one_cpu, NULL) && !pthread_join(pinned, NULL));
    // With more threads than CPUs, some share their caller's.
    EXPECT(!sched_getaffinity(0, sizeof process_cpus, &process_cpus));
    affinity_changes = 0;
    for (int round = 0; round < 20; round++) meet(12, keep_every_cpu);
    EXPECT(affinity_changes == 0);
}

static void test_workers(void) {
    meet(12, nest);
    fesetround(FE_UPWARD);
    meet(3, round_upward);
    fesetround(FE_TONEAREST);
    main_thread = pthread_self();
    meet(3, block_signals_on_workers);
    // The caller falls asleep waiting for the workers, and then they waiting for it.
    meet(3, doze);
    doze(1);
    meet(3, NULL);
}

static void *call_often(void *unused) {
    for (int i = 0; i < 200; i++) expect_each_once(100, HEAVY);
    return unused;
}

static void test_many_callers(void) {
    kdsl_set_num_threads(3);
    pthread_t callers[4];
    for (int i = 0; i < COUNT(callers); i++)
        EXPECT(!pthread_create(&callers[i], NULL, call_often, NULL));
    for (int i = 0; i < COUNT(callers); i++) pthread_join(callers[i], NULL);
}

static void run_backward(void *calls, kdsl_task task, void *closure, int64_t count) {
    EXPECT(count == 4);
    ++*(int *)calls;
    while (count > 0) task(closure, --count);
}

static void test_the_hosts_parallel_for(void) {
    int calls = 0;
    kdsl_set_num_threads(4);
    kdsl_set_parallel_for(run_backward, &calls);
    expect_each_once(1000, HEAVY);
    expect_each_once(1000, 1);
    kdsl_set_parallel_for(NULL, NULL);
    meet(4, NULL);
    EXPECT(calls == 1);
}

static void test_fork(void) {
#ifndef __SANITIZE_THREAD__ // TSan refuses to start threads in such a child.
    meet(3, NULL);
    pid_t child = fork();
    if (child == 0) {
        meet(3, NULL);
        kdsl_shutdown();
        _exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
#endif
}

static void test_a_thread_that_cannot_start(void) {
    kdsl_shutdown();
    pthread_attr_t usual, impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    pthread_setattr_default_np(&impossible);
    kdsl_set_num_threads(3);
    int marks[9];
    EXPECT_ERROR(kdsl_rt_parallel(mark, marks, COUNT(marks), HEAVY), KDSL_ERROR_MEMORY,
                 "error[memory]: cannot start thread 2 of 3");
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&usual);
    pthread_attr_destroy(&impossible);
    meet(3, NULL);
}

static void test_shutdown_stops_the_workers(void) {
    meet(3, NULL);
    int before = process_threads();
    kdsl_shutdown();
    // A thread stays listed for a moment after it has been joined.
    while (process_threads() > before - 2) sched_yield();
}

int main(void) {
    test_the_thread_count();
    test_small_work_starts_no_thread();
    test_every_iteration_runs_once();
    test_a_slow_thread_is_relieved();
    test_the_lowest_failure_is_reported();
    test_affinity();
    test_cancelling_between_ranges();
    test_workers();
    test_many_callers();
    test_the_hosts_parallel_for();
    test_fork();
    test_a_thread_that_cannot_start();
    test_shutdown_stops_the_workers();
    return 0;
}

// A library of kernels can be unloaded while its workers are spinning, and loaded again.
//
// RUN: kdsl build %S/Inputs/guest.kdsl -o %t.o
// RUN: %cc -shared %t.o %runtime -o %t.so
// RUN: %cc -D_GNU_SOURCE %s -ldl -o %t
// RUN: env KDSL_NUM_THREADS=3 %t %t.so
#include <dlfcn.h>
#include <kdsl/runtime.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

enum { M = 96, N = 512 };

static float x[M * N], y[M * M];

// The folder has two links, and one more for each thread.
static int process_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 ? (int)tasks.st_nlink - 2 : -1;
}

int main(int count, char **arguments) {
    for (int round = 0; round < 10; round++) {
        void *library = dlopen(arguments[count - 1], RTLD_NOW);
        if (!library) return puts(dlerror()), 1;
        kdsl_status (*gram)(const float *, float *, int64_t, int64_t) = dlsym(library, "gram");
        if (gram(x, y, M, N) != KDSL_OK || process_threads() < 2) return 1;
        dlclose(library);
        // A thread stays listed for a moment after it has been joined.
        for (int tries = 0; process_threads() != 1; tries++) {
            if (tries == 1000000) return 1;
            sched_yield();
        }
    }
    return 0;
}

// The entry point of the `kdsl` command, and the settings that belong to the whole process.
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "driver/driver.h"
#include "llvm/backend.h"

typedef void (*NewHandler)(void);
typedef void (*AllocationHandler)(void *context, const char *reason, bool is_crash);

// LLVM never runs while an output is half written, so there is nothing to clean up.
static void stop_for_lack_of_memory(void) {
    (void)fputs("kdsl: error: out of memory\n", stderr);
    _exit(EXIT_USAGE);
}

static void stop_for_failed_allocation(void *context, const char *reason, bool is_crash) {
    (void)context, (void)reason, (void)is_crash;
    stop_for_lack_of_memory();
}

static void stop_for_fatal_error(const char *reason) {
    (void)fprintf(stderr,
                  "kdsl: internal error: LLVM: %s\nThis is a bug in kdsl, not in your program.\n",
                  reason);
    _exit(EXIT_INTERNAL);
}

// LLVM's C interface has no hook for a failed `new` or `malloc`, so these are C++'s. The first is
// weak because a shared LLVM brings the C++ library with it, and this program does not name that.
NewHandler set_new_handler(NewHandler) __asm__("_ZSt15set_new_handlerPFvvE") __attribute__((weak));
void set_malloc_handler(AllocationHandler, void *context) __asm__(
    "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");

// LLVM would abort at each of these.
static void catch_llvm_failures(void) {
    backend_on_fatal_error(stop_for_fatal_error);
    if (set_new_handler) set_new_handler(stop_for_lack_of_memory);
    set_malloc_handler(stop_for_failed_allocation, NULL);
}

int main(int argc, char **argv) {
    // A write past the limit on file sizes then fails as one to a full disk does.
    (void)signal(SIGXFSZ, SIG_IGN);
#ifdef M_ARENA_MAX
    // glibc gives each thread a heap, which would grow a page at a time, and reserves 64 MiB for
    // it.
    if (driver_lacks_address_space())
        mallopt(M_ARENA_MAX, 1);
    else
        mallopt(M_TOP_PAD, 32 << 20);
#endif
    catch_llvm_failures();
    backend_skip_idle_passes();
    return (int)driver_main(argc, argv);
}

// The entry point of the `kdsl` command, and the settings that belong to the whole process.
#include <dlfcn.h>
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

// LLVM would abort at each of these. Its C interface has no hook for a failed `new` or `malloc`, so
// those are C++'s `std::set_new_handler` and `llvm::install_bad_alloc_error_handler`.
static void catch_llvm_failures(void) {
    backend_on_fatal_error(stop_for_fatal_error);
    NewHandler (*on_new)(NewHandler) =
        (NewHandler(*)(NewHandler))dlsym(RTLD_DEFAULT, "_ZSt15set_new_handlerPFvvE");
    if (on_new) on_new(stop_for_lack_of_memory);
    void (*on_malloc)(AllocationHandler, void *) = (void (*)(AllocationHandler, void *))dlsym(
        RTLD_DEFAULT, "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");
    if (on_malloc) on_malloc(stop_for_failed_allocation, NULL);
}

int main(int argc, char **argv) {
    // A write past the limit on file sizes then fails as one to a full disk does.
    (void)signal(SIGXFSZ, SIG_IGN);
#ifdef M_ARENA_MAX
    // glibc would give the compiler's thread a second heap, which grows a page at a time.
    mallopt(M_ARENA_MAX, 1);
#endif
    catch_llvm_failures();
    return (int)driver_main(argc, argv);
}

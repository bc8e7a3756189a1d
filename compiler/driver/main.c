// The entry point of the `kdsl` command, and the settings that belong to the whole process.
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "driver/driver.h"

typedef void (*NewHandler)(void);

// LLVM never runs while an output is half written, so there is nothing to clean up.
static void stop_for_lack_of_memory(void) {
    (void)fputs("kdsl: error: out of memory\n", stderr);
    _exit(EXIT_USAGE);
}

int main(int argc, char **argv) {
    // A write past the limit on file sizes then fails as one to a full disk does.
    (void)signal(SIGXFSZ, SIG_IGN);
#ifdef M_ARENA_MAX
    // glibc would give the compiler's thread a second heap, which grows a page at a time.
    mallopt(M_ARENA_MAX, 1);
#endif
    // A failed `new` in LLVM would abort. Its C interface has no hook for that, but C++ has
    // `std::set_new_handler`.
    NewHandler (*set_new_handler)(NewHandler) =
        (NewHandler(*)(NewHandler))dlsym(RTLD_DEFAULT, "_ZSt15set_new_handlerPFvvE");
    if (set_new_handler) set_new_handler(stop_for_lack_of_memory);
    return (int)driver_main(argc, argv);
}

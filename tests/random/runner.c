// `runner FILE WAY...` runs each call on its standard input once in each way: see engine.h.
//
// Every argument lies between two pages that cannot be touched, hard against the one above and the
// one below in turn. Inputs are read-only, and the slack beside an output must stay as it was.
// Systems other than Linux have only the slack.
//
// A call is the kernel's name, the number of arguments, and for each whether it is writable and its
// bytes. An answer is the status, the error's message or else what was printed, and the bytes of
// each writable argument. Numbers are 64 bits, and bytes follow their length.
#include "engine.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/mman.h>
#include <sys/time.h>
#elif defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#endif

enum { MOST_ARGUMENTS = 256, FILLER = 0xA5, CPU_SECONDS = 30 };

typedef struct Argument {
    bool writable;
    size_t length, mapped; // `mapped` is the whole pages between the guards.
    char *contents, *pages;
} Argument;

static char *printed;
static size_t printed_length;

static void require(bool condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "%s\n", complaint);
    _exit(1);
}

static size_t read_number(void) {
    int64_t number = 0;
    require(fread(&number, sizeof number, 1, stdin) == 1, "the input ends early");
    return (size_t)number;
}

static char *read_bytes(size_t length) {
    char *bytes = calloc(length + 1, 1);
    require(bytes && fread(bytes, 1, length, stdin) == length, "the input ends early");
    return bytes;
}

static void write_number(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

static void write_bytes(const char *bytes, size_t length) {
    write_number((int64_t)length);
    fwrite(bytes, 1, length, stdout);
}

void runner_print(void *context, const char *text, size_t length) {
    (void)context;
    char *longer = realloc(printed, printed_length + length);
    require(longer, "no memory for what is printed");
    memcpy(longer + printed_length, text, length);
    printed = longer, printed_length += length;
}

#ifdef __linux__

static char *place(Argument *argument, bool at_end) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    argument->mapped = (argument->length + page - 1) / page * page;
    char *guard = mmap(NULL, argument->mapped + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    require(guard != MAP_FAILED, "cannot map an argument");
    argument->pages = guard + page;
    char *data = argument->pages + (at_end ? argument->mapped - argument->length : 0);
    if (!argument->mapped) return data;
    require(!mprotect(argument->pages, argument->mapped, PROT_READ | PROT_WRITE), "cannot protect");
    memset(argument->pages, FILLER, argument->mapped);
    memcpy(data, argument->contents, argument->length);
    require(argument->writable || !mprotect(argument->pages, argument->mapped, PROT_READ),
            "cannot protect");
    return data;
}

static void release(const Argument *argument) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    munmap(argument->pages - page, argument->mapped + 2 * page);
}

// A loop that never ends is stopped by the processor time that it takes.
static void limit_time(void) {
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS}, NULL);
}

#else

static char *place(Argument *argument, bool at_end) {
    enum { SLACK = 256 };
    argument->mapped = argument->length + SLACK;
    argument->pages = malloc(argument->mapped);
    require(argument->pages, "no memory for an argument");
    memset(argument->pages, FILLER, argument->mapped);
    return memcpy(argument->pages + (at_end ? SLACK : 0), argument->contents, argument->length);
}

static void release(const Argument *argument) { free(argument->pages); }

static void limit_time(void) {}

#endif

static void run(const char *kernel, Argument *arguments, size_t count, int way, bool at_end) {
    void *pointers[MOST_ARGUMENTS];
    size_t lengths[MOST_ARGUMENTS];
    for (size_t i = 0; i < count; i++) {
        pointers[i] = place(&arguments[i], at_end);
        lengths[i] = arguments[i].length;
    }

    limit_time();
    const char *message = "";
    printed_length = 0;
    int status = engine_run(kernel, way, pointers, lengths, &message);
    write_number(status);
    if (status)
        write_bytes(message, strlen(message));
    else
        write_bytes(printed_length ? printed : "", printed_length);

    for (size_t i = 0; i < count; i++) {
        const Argument *argument = &arguments[i];
        if (argument->writable) {
            const char *slack = argument->pages + (at_end ? 0 : argument->length);
            for (size_t at = 0; at < argument->mapped - argument->length; at++)
                require(slack[at] == (char)FILLER, "a byte beside an output was written");
            write_bytes(pointers[i], argument->length);
        }
        release(argument);
    }
}

int main(int argc, char **argv) {
    require(argc > 2, "usage: runner FILE WAY...");
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    engine_open(argv[1]);
    for (int64_t length = 0; fread(&length, sizeof length, 1, stdin) == 1;) {
        char *kernel = read_bytes((size_t)length);
        Argument arguments[MOST_ARGUMENTS];
        size_t count = read_number();
        require(count <= MOST_ARGUMENTS, "too many arguments");
        for (size_t i = 0; i < count; i++) {
            arguments[i].writable = read_number();
            arguments[i].length = read_number();
            arguments[i].contents = read_bytes(arguments[i].length);
        }
        for (int i = 2; i < argc; i++)
            run(kernel, arguments, count, (int)strtol(argv[i], NULL, 10), i % 2 == 0);
        fflush(stdout);
        for (size_t i = 0; i < count; i++) free(arguments[i].contents);
        free(kernel);
    }
    return 0;
}

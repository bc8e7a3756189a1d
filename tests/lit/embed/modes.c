// Results do not depend on the caller's rounding mode or traps, which a call leaves as they were.
// Flushing to zero changes only subnormals.
//
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: kdsl build %S/Inputs/modes.kdsl && %cc -D_GNU_SOURCE -I. %s modes.o %runtime -o host
// RUN: ./host | sort -u | count 1
//
// DEFINE: %{sources} = -D_GNU_SOURCE -I. -I%root/runtime/include %s modes.o %root/runtime/*.c -lm
// RUN: kdsl build %S/Inputs/modes.kdsl --target aarch64-linux-gnu
// RUN: %if qemu-aarch64 %{ aarch64-linux-gnu-gcc -static %{sources} -o arm %}
// RUN: %if qemu-aarch64 %{ qemu-aarch64 arm | sort -u | count 1 %}
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "modes.h"

#define EXPECT(holds) ((holds) ? (void)0 : (fprintf(stderr, "%s\n", #holds), abort()))

enum { N = 40001 };
static float x[N], y[5 * N], expected[5 * N], small = 1e-10f;

#ifdef __x86_64__
#include <xmmintrin.h>
static unsigned long controls(void) { return _mm_getcsr() & ~0x3Fu; }
static void flush(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }
#else
static unsigned long controls(void) {
    unsigned long bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
static void flush(void) { __asm__ volatile("msr fpcr, %0" : : "r"(controls() | 1 << 24)); }
#endif

static void expect_the_same(bool only_descriptor) {
    unsigned long before = controls();
    int rounding = fegetround();
    kdsl_tensor arguments[] = {{&small, KDSL_F32, 0, {0}, NULL},
                               {x, KDSL_F32, 1, {N}, NULL},
                               {y, KDSL_F32, 2, {5, N}, NULL}};
    for (int way = only_descriptor; way < 4; way += 1 + only_descriptor) {
        kdsl_set_num_threads(way < 2 ? 1 : 3);
        memset(y, 0, sizeof y);
        EXPECT((way % 2 ? kdsl_call(&mixed_descriptor, arguments, 3) : mixed(small, x, y, N)) ==
               KDSL_OK);
        EXPECT(!memcmp((const char *)y, (const char *)expected, sizeof y));
    }
    EXPECT(mixed(small, x, y, -1) == KDSL_ERROR_ARGUMENT);
    EXPECT(controls() == before && fegetround() == rounding);
    fesetenv(FE_DFL_ENV);
}

int main(void) {
    for (int i = 0; i < N; i++) x[i] = (float)i / 1000 - 20.0005f;
    EXPECT(mixed(small, x, expected, N) == KDSL_OK);
    int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (int i = 0; i < 3; i++) {
        fesetround(roundings[i]);
        expect_the_same(false);
    }
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
    expect_the_same(true);

    flush();
    fesetround(FE_UPWARD);
    EXPECT(mixed(small, x, y, N) == KDSL_OK);
    fesetenv(FE_DFL_ENV);
    for (int i = 0; i < 5 * N; i++) EXPECT(y[i] == (i / N == 1 ? 0 : expected[i]));
    EXPECT(expected[N] != 0);
    return 0;
}

// Printed lines: the spelling of each dtype, reading back, and long axes.
#include "expect.h"

#include <float.h>
#include <math.h>

static char line[1 << 16];

static void capture(void *context, const char *text, size_t length) {
    EXPECT(length > 0 && length < sizeof line && text[length - 1] == '\n');
    memcpy(context, text, length - 1);
    line[length - 1] = '\0';
}

static const char *printed(kdsl_rt_item item) {
    kdsl_rt_print(&item, 1);
    return line;
}

static void expect_line(kdsl_rt_item item, const char *expected) {
    if (strcmp(printed(item), expected) != 0) fprintf(stderr, "got %s\nnot %s\n", line, expected);
    EXPECT(strcmp(line, expected) == 0);
}

#define VECTOR(dtype, type, ...)                                                                   \
    (kdsl_rt_item) {                                                                               \
        (type[]){__VA_ARGS__}, dtype, 1, { COUNT(((type[]){__VA_ARGS__})) }                        \
    }

static void test_spellings(void) {
    expect_line(VECTOR(KDSL_BOOL, uint8_t, 0, 1, 2), "[False, True, True]");
    expect_line(VECTOR(KDSL_I8, int8_t, -128, 127), "[-128, 127]");
    expect_line(VECTOR(KDSL_I16, int16_t, -32768), "[-32768]");
    expect_line(VECTOR(KDSL_I32, int32_t, INT32_MIN), "[-2147483648]");
    expect_line(VECTOR(KDSL_I64, int64_t, INT64_MIN), "[-9223372036854775808]");
    expect_line(VECTOR(KDSL_U8, uint8_t, 255, 1), "[255, 1]");
    expect_line(VECTOR(KDSL_U16, uint16_t, 65535, 1), "[65535, 1]");
    expect_line(VECTOR(KDSL_U32, uint32_t, UINT32_MAX, 1), "[4294967295, 1]");
    expect_line(VECTOR(KDSL_U64, uint64_t, UINT64_MAX), "[18446744073709551615]");
    expect_line(VECTOR(KDSL_F16, uint16_t, 0x2E66, 0x7BFF, 1, 0xFC00, 0x7E00),
                "[0.1, 65500.0, 6e-08, -inf, nan]");
    expect_line(VECTOR(KDSL_BF16, uint16_t, 0x3DCD, 0x4049, 0x8000), "[0.1, 3.14, -0.0]");
    expect_line(VECTOR(KDSL_F32, float, 0.1F, 1, 100, 16777216, FLT_MAX, FLT_TRUE_MIN, -NAN),
                "[0.1, 1.0, 100.0, 16777216.0, 3.4028235e+38, 1e-45, nan]");
    expect_line(VECTOR(KDSL_F64, double, 0.1 + 0.2, 1e-4, 1e-5, 1e15, 1e16, -12.5, DBL_TRUE_MIN),
                "[0.30000000000000004, 0.0001, 1e-05, 1000000000000000.0, 1e+16, -12.5, 5e-324]");
    expect_line(VECTOR(KDSL_C64, kdsl_c64, {1, 0.1F}, {0, -0.0F}), "[(1.0+0.1j), (0.0-0.0j)]");
    expect_line(VECTOR(KDSL_C128, kdsl_c128, {-1, -NAN}), "[(-1.0+nanj)]");
}

static double narrow_value(kdsl_dtype dtype, int bits) {
    int digits = dtype == KDSL_F16 ? 10 : 7, bias = dtype == KDSL_F16 ? 15 : 127;
    int exponent = bits >> digits, fraction = bits & ((1 << digits) - 1);
    if (exponent == 0) return ldexp(fraction, 1 - bias - digits);
    return ldexp(fraction + (1 << digits), exponent - bias - digits);
}

static void expect_all_read_back(kdsl_dtype dtype, uint16_t infinity) {
    for (uint16_t bits = 1; bits < infinity; bits++) {
        double read = strtod(printed((kdsl_rt_item){&bits, dtype}), NULL);
        double error = fabs(read - narrow_value(dtype, bits));
        EXPECT(error < fabs(read - narrow_value(dtype, bits - 1)));
        EXPECT(error < fabs(read - narrow_value(dtype, bits + 1)));
    }
}

static void test_reading_back(void) {
    expect_all_read_back(KDSL_F16, 0x7C00);
    expect_all_read_back(KDSL_BF16, 0x7F80);
    union {
        uint64_t bits;
        float f32;
        double f64;
    } x = {1};
    for (int i = 0; i < 10000; i++) {
        x.bits = x.bits * 6364136223846793005U + 1442695040888963407U;
        EXPECT(isnan(x.f32) || strtof(printed((kdsl_rt_item){&x, KDSL_F32}), NULL) == x.f32);
        EXPECT(isnan(x.f64) || strtod(printed((kdsl_rt_item){&x, KDSL_F64}), NULL) == x.f64);
    }
    for (int exponent = -149; exponent < 128; exponent++) {
        x.f32 = ldexpf(1, exponent);
        EXPECT(strtof(printed((kdsl_rt_item){&x, KDSL_F32}), NULL) == x.f32);
    }
}

static void test_shapes(void) {
    static int32_t counting[2000];
    for (int i = 0; i < COUNT(counting); i++) counting[i] = i;
    expect_line((kdsl_rt_item){counting, KDSL_I32, 3, {2, 1, 2}}, "[[[0, 1]], [[2, 3]]]");
    expect_line((kdsl_rt_item){NULL, KDSL_I32, 2, {INT64_MAX, 0}}, "[]");
    EXPECT(!strstr(printed((kdsl_rt_item){counting, KDSL_I32, 1, {32}}), "..."));
    expect_line((kdsl_rt_item){counting, KDSL_I32, 1, {33}}, "[0, 1, 2, ..., 30, 31, 32]");
    EXPECT(strstr(printed((kdsl_rt_item){counting, KDSL_I32, 3, {10, 10, 10}}), "995, 996"));
    EXPECT(strstr(printed((kdsl_rt_item){counting, KDSL_I32, 3, {11, 10, 10}}), "1092, ..., 1097"));

    kdsl_rt_item items[] = {{"100%s", 0, -1}, {&counting[7], KDSL_I32}, {"left", 0, -1}};
    kdsl_rt_print(items, COUNT(items));
    EXPECT(strcmp(line, "100%s 7 left") == 0);
    kdsl_rt_print(NULL, 0);
    EXPECT(line[0] == '\0');

    Heap empty = {.limit = 0};
    kdsl_set_allocator(heap_allocate, heap_deallocate, &empty);
    printed((kdsl_rt_item){counting, KDSL_I32, 2, {30, 30}});
    EXPECT(strncmp(line, "[[0, 1, 2", 9) == 0 && strlen(line) < 256);
    kdsl_set_allocator(NULL, NULL, NULL);
}

int main(void) {
    kdsl_set_print(capture, line);
    test_spellings();
    test_reading_back();
    test_shapes();
    return 0;
}

// Calls through a descriptor, written here as the compiler would for
//
//     kernel spread(out y: f32[M + 1, N], x: f32[M], gain: f32) requires N < 100
#include "expect.h"

enum { Y, X, GAIN, M, N };

static kdsl_status extents(void **arguments, int64_t *out) {
    int64_t m = *(int64_t *)arguments[M], n = *(int64_t *)arguments[N];
    if (n >= 100) return kdsl_rt_fail(KDSL_ERROR_SHAPE, "N < 100");
    memcpy(out, (int64_t[]){m + 1, n, m}, sizeof(int64_t[3]));
    return KDSL_OK;
}

static kdsl_status run(void **arguments) {
    int64_t m = *(int64_t *)arguments[M], n = *(int64_t *)arguments[N];
    for (int64_t i = 0; i < m * n; i++)
        ((float *)arguments[Y])[i] = ((float *)arguments[X])[i / n] * *(float *)arguments[GAIN];
    return KDSL_OK;
}

static const kdsl_parameter parameters[] = {
    {"y", "[M + 1, N]", KDSL_OUT, KDSL_F32, 2, {-1, N}},
    {"x", "[M]", KDSL_IN, KDSL_F32, 1, {M}},
    {"gain", "", KDSL_SCALAR, KDSL_F32},
    {"M", "", KDSL_SIZE, KDSL_I64},
    {"N", "", KDSL_SIZE, KDSL_I64},
};
static const kdsl_kernel spread = {"spread", "k.kdsl:1:8", "",     "N < 100", parameters,
                                   5,        run,          extents};

static float y[9], x[] = {1, 2}, gain = 3;
static const kdsl_tensor absent = {.rank = KDSL_ABSENT};

static kdsl_status call_with(int index, kdsl_tensor tensor) {
    kdsl_tensor arguments[] = {
        {y, KDSL_F32, 2, {3, 3}}, {x, KDSL_F32, 1, {2}}, {&gain, KDSL_F32}, absent, absent};
    arguments[index] = tensor;
    return kdsl_call(&spread, arguments, COUNT(arguments));
}

static void test_calls(void) {
    EXPECT(call_with(M, absent) == KDSL_OK && y[2] == 3 && y[5] == 6);
    EXPECT(call_with(M, (kdsl_tensor){&(int64_t){2}, KDSL_I64}) == KDSL_OK);
    EXPECT(call_with(Y, (kdsl_tensor){y, KDSL_F32, 2, {3, 3}, (int64_t[]){3, 1}}) == KDSL_OK);
    EXPECT(call_with(Y, (kdsl_tensor){y, KDSL_F32, 2, {3, 1}, (int64_t[]){1, 77}}) == KDSL_OK);
    EXPECT(call_with(Y, (kdsl_tensor){NULL, KDSL_F32, 2, {3, 0}, (int64_t[]){5, 5}}) == KDSL_OK);
    EXPECT(call_with(Y, (kdsl_tensor){y, KDSL_F32, 2, {3, 3}, (int64_t[]){1, 3}}) == KDSL_OK);
    EXPECT(y[6] == 3 && y[7] == 6);
}

static void test_refusals(void) {
    const struct {
        int index;
        kdsl_status status;
        kdsl_tensor tensor;
        const char *text;
    } cases[] = {
        {X,
         KDSL_ERROR_TYPE,
         {x, KDSL_F64, 1, {2}},
         "k.kdsl:1:8: error[type]: `x` must be `f32`, but it is `f64`"},
        {X, KDSL_ERROR_SHAPE, {x, KDSL_F32, 9}, "`x: f32[M]` must have rank 1, but it has rank 9"},
        {X, KDSL_ERROR_ARGUMENT, {x, KDSL_F32, 1, {-2}}, "negative extent in its shape [-2]"},
        {X, KDSL_ERROR_ARGUMENT, {(char *)x + 2, KDSL_F32, 1, {2}}, "not aligned to 4 bytes"},
        {X, KDSL_ERROR_ARGUMENT, absent, "no argument gives the size `M`"},
        {Y,
         KDSL_ERROR_SHAPE,
         {y, KDSL_F32, 2, {2, 3}},
         "`y` has shape [2, 3], but its shape [M + 1, N] is [3, 3]"},
        {Y, KDSL_ERROR_SHAPE, {y, KDSL_F32, 2, {3, 100}}, "N < 100"},
        {Y, KDSL_ERROR_ALIAS, {y, KDSL_F32, 2, {3, 3}, (int64_t[]){1, 2}}, "strides [1, 2]"},
        {N, KDSL_ERROR_SHAPE, {&(int64_t){2}, KDSL_I64}, "is [3, 2]"},
        {N, KDSL_ERROR_ARGUMENT, {NULL, KDSL_I64}, "`N` has no value"},
        {GAIN, KDSL_ERROR_ARGUMENT, absent, "`gain` has no value"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        EXPECT_ERROR(call_with(cases[i].index, cases[i].tensor), cases[i].status, cases[i].text);
    EXPECT_ERROR(kdsl_call(&spread, &absent, 1), KDSL_ERROR_ARGUMENT, "takes 3 arguments");
    EXPECT_ERROR(kdsl_call(&spread, NULL, 3), KDSL_ERROR_ARGUMENT, "null pointer");
}

static void test_inference(void) {
    int64_t sizes[2], n = 7;
    kdsl_tensor arguments[] = {
        absent, {NULL, KDSL_F32, 1, {4}}, {&gain, KDSL_F32}, absent, {&n, KDSL_I64}};
    EXPECT_ERROR(kdsl_call(&spread, arguments, 5), KDSL_ERROR_ARGUMENT, "`y` is not given");
    EXPECT_ERROR(kdsl_infer(&spread, arguments, 3, NULL), KDSL_ERROR_ARGUMENT, "the size `N`");
    EXPECT(kdsl_infer(&spread, arguments, 5, sizes) == KDSL_OK && sizes[0] == 4 && sizes[1] == 7);
    const kdsl_tensor *out = &arguments[Y];
    EXPECT(out->dtype == KDSL_F32 && out->rank == 2 && out->shape[0] == 5 && out->shape[1] == 7);
}

static void test_a_long_message_is_cut_between_characters(void) {
    static char text[4001];
    for (int i = 0; i < 4000; i++) text[i] = "\xC3\xA9"[i % 2];
    kdsl_rt_fail(KDSL_ERROR_ASSERT, "x%s", text);
    EXPECT(strcmp(kdsl_last_error() + strlen(kdsl_last_error()) - 5, "\xC3\xA9...") == 0);
}

static void test_cpu_detection_agrees_with_the_compilers(void) {
#ifdef __x86_64__
    uint64_t cpu = kdsl_rt_cpu();
    EXPECT(!(cpu & KDSL_RT_CPU_V2) == !__builtin_cpu_supports("sse4.2"));
    EXPECT(!(cpu & KDSL_RT_CPU_V3) == !__builtin_cpu_supports("avx2"));
    EXPECT(!(cpu & KDSL_RT_CPU_V4) == !__builtin_cpu_supports("avx512vl"));
    EXPECT(!(cpu & KDSL_RT_CPU_AVX512_VNNI) == !__builtin_cpu_supports("avx512vnni"));
#endif
}

int main(void) {
    EXPECT(kdsl_last_error()[0] == '\0');
    test_calls();
    test_refusals();
    test_inference();
    test_a_long_message_is_cut_between_characters();
    test_cpu_detection_agrees_with_the_compilers();
    return 0;
}

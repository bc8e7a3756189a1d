// Calls the kernels of mixed.kdsl, directly and through a descriptor, and prints what they give.
#include "mixed.h"

#include <stdio.h>

enum { N = 37, ROWS = 4096 };

int main(void) {
    static float x[ROWS][N], y[ROWS][N];
    kdsl_f16 h[N];
    kdsl_bf16 b[N];
    int32_t q[N];
    int64_t wide[N];
    for (int i = 0; i < N; i++) {
        x[0][i] = 16.5F - (float)i;
        wide[i] = 0x4000004000000001; // Just above a tie between two floats.
    }
    kdsl_status status = mixed(x[0], y[0], h, b, q, N);
    if (status != KDSL_OK) {
        printf("%s\n", kdsl_last_error());
        printf("again: %s\n", kdsl_status_name(mixed(x[0], y[0], h, b, q, N)));
        return 0;
    }
    printf("mixed: %g %g %x %x %d\n", y[0][0], y[0][N - 1], h[N - 1], b[N - 1], q[N - 1]);
    status = narrow(wide, y[0], N);
    printf("narrow: %s %a\n", kdsl_status_name(status), y[0][0]);
    kdsl_tensor tensors[] = {{x, KDSL_F32, 2, {ROWS, N}, NULL}, {y, KDSL_F32, 2, {ROWS, N}, NULL}};
    status = kdsl_call(&rows_descriptor, tensors, 2);
    printf("rows: %s %.4f %.4f\n", kdsl_status_name(status), y[0][0], y[ROWS - 1][N - 1]);
    return 0;
}

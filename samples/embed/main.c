// Calls kernels from two files as ordinary C functions.
#include "linear.h"
#include "norm.h"

#include <stdio.h>

int main(void) {
    const float x[] = {3, 4, -1, 1}, weight[] = {1, 2};
    const float w[] = {1, 0, 0, 1, 1, 1}, bias[] = {0, 0, 10};
    float normal[2 * 2], y[2 * 3];

    // Each takes its tensors, then the number of rows, then its other sizes.
    kdsl_status status = rms_norm_f32(x, weight, normal, 2, 2);
    if (status == KDSL_OK) status = linear_relu(normal, w, bias, y, 2, 2, 3);
    if (status != KDSL_OK) {
        fprintf(stderr, "%s\n", kdsl_last_error());
        return 1;
    }
    for (int i = 0; i < 6; i += 3) printf("%.3f %.3f %.3f\n", y[i], y[i + 1], y[i + 2]);
    return 0;
}

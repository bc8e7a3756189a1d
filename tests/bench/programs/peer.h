// What the programs in C share. Each takes its kernel's sizes, and then the kernel's parameters.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define RANGE(i, start, stop) for (int64_t i = start; (i) < (stop); (i)++)
#define EACH(i, count) RANGE(i, 0, count)
#define SHARED _Pragma("omp parallel for")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef int64_t Size;

#include "peer.h"

void fir(Size n, Size count, const float *signal, const float *taps, float *restrict filtered) {
    Size outputs = n - count + 1;
    SHARED for (Size start = 0; start < outputs; start += 1024) {
        Size stop = MIN(start + 1024, outputs);
        RANGE(t, start, stop) filtered[t] = 0;
        EACH(k, count) {
            float tap = taps[k];
            RANGE(t, start, stop) filtered[t] += signal[t + k] * tap;
        }
    }
}

void biquad(Size count, Size n, const float *b, const float *a, const float tracks[][n],
            float filtered[restrict][n]) {
    SHARED EACH(c, count) {
        float b0 = b[0], b1 = b[1], b2 = b[2], a0 = a[0], a1 = a[1], first = 0, second = 0;
        EACH(t, n) {
            float x = tracks[c][t], y = b0 * x + first;
            first = b1 * x - a0 * y + second;
            second = b2 * x - a1 * y;
            filtered[c][t] = y;
        }
    }
}

typedef double _Complex Complex;

void fourier(Size count, Size n, const Complex frames[][n], const int32_t *order,
             const Complex *roots, Complex spectra[restrict][n]) {
    SHARED EACH(frame, count) {
        EACH(i, n) spectra[frame][i] = frames[frame][order[i]];
        for (Size half = 1, stride = n / 2; half < n; half *= 2, stride /= 2) {
            for (Complex *x = spectra[frame]; x < spectra[frame] + n; x += 2 * half) {
                EACH(k, half) {
                    Complex even = x[k], odd = x[k + half] * roots[k * stride];
                    x[k] = even + odd, x[k + half] = even - odd;
                }
            }
        }
    }
}

void binned_mean(Size n, Size bins, const float *phase, const float *reading,
                 float *restrict profile) {
    int32_t *hits = calloc(bins, sizeof *hits);
    EACH(bin, bins) profile[bin] = 0;
    EACH(i, n) {
        Size bin = MIN((Size)(phase[i] * bins), bins - 1);
        profile[bin] += reading[i];
        hits[bin]++;
    }
    EACH(bin, bins) profile[bin] /= MAX(hits[bin], 1);
    free(hits);
}

void find_peaks(Size n, float threshold, const float *signal, int32_t *restrict places,
                int64_t *count) {
    Size found = 0;
    RANGE(t, 1, n - 1) {
        float x = signal[t];
        if (x > threshold && x > signal[t - 1] && x >= signal[t + 1]) places[found++] = t;
    }
    *count = found;
}

void interpolate(Size count, Size n, const double *knots, const double *places,
                 double *restrict values) {
    SHARED EACH(i, n) {
        double scaled = places[i] * (count - 1);
        Size left = MIN(MAX((Size)scaled, 0), count - 2);
        values[i] = knots[left] + (scaled - left) * (knots[left + 1] - knots[left]);
    }
}

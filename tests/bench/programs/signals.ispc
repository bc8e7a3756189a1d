#include "tasks.isph"

task void fir_chunk(uniform int outputs, uniform int count, const uniform float signal[],
                    const uniform float taps[], uniform float filtered[]) {
    IN_CHUNK(t, outputs) {
        float total = 0;
        for (uniform int k = 0; k < count; k++) total += signal[t + k] * taps[k];
        filtered[t] = total;
    }
}

export void fir(uniform int n, uniform int count, const uniform float signal[],
                const uniform float taps[], uniform float filtered[]) {
    launch[CHUNKS(n - count + 1)] fir_chunk(n - count + 1, count, signal, taps, filtered);
}

export void find_peaks(uniform int n, uniform float threshold, const uniform float signal[],
                       uniform int places[], uniform int64 count[]) {
    uniform int found = 0;
    foreach (t = 1 ... n - 1) {
        float x = signal[t];
        if (and(x > threshold, and(x > signal[t - 1], x >= signal[t + 1])))
            found += packed_store_active(&places[found], t);
    }
    count[0] = found;
}

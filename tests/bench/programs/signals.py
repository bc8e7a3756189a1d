import numpy as np
from numba import prange
from numpy import float32 as f32

from . import program


@program(lambda r: {"signal": r.normal(size=400_000), "taps": r.random(25)})
def fir(signal, taps, filtered):
    for t in prange(len(filtered)):
        total, start = f32(0), np.uint64(t)  # Numba tests a signed index for wrapping around.
        for k in range(len(taps)):
            total += signal[start + np.uint64(k)] * taps[k]
        filtered[t] = total


@program(lambda r: {"b": [0.07, 0.14, 0.07], "a": [-1.14, 0.41], "tracks": r.random((64, 10_000))})
def biquad(b, a, tracks, filtered):
    b0, b1, b2, a0, a1 = b[0], b[1], b[2], a[0], a[1]
    for c in prange(len(tracks)):
        first = second = f32(0)
        for t in range(tracks.shape[1]):
            x = tracks[c, t]
            y = b0 * x + first
            first = b1 * x - a0 * y + second
            second = b2 * x - a1 * y
            filtered[c, t] = y


def recording(r, bits=9):
    n = 1 << bits
    return {
        "frames": r.normal(size=(200, n)) + 1j * r.normal(size=(200, n)),
        "order": [int(f"{i:0{bits}b}"[::-1], 2) for i in range(n)],
        "roots": np.exp(-2j * np.pi * np.arange(n // 2) / n),
    }


@program(recording)
def fourier(frames, order, roots, spectra):
    n = len(order)
    for frame in prange(len(frames)):
        x = spectra[frame]
        for i in range(n):
            x[i] = frames[frame, order[i]]
        half = 1
        while half < n:
            stride = n // (2 * half)
            for start in range(0, n, 2 * half):
                for k in range(half):
                    even, odd = x[start + k], x[start + k + half] * roots[k * stride]
                    x[start + k], x[start + k + half] = even + odd, even - odd
            half *= 2


@program(lambda r: {"phase": r.random(800_000), "reading": r.random(800_000), "B": 360})
def binned_mean(phase, reading, profile):
    bins = len(profile)
    hits = np.zeros(bins, np.int32)
    profile[:] = 0
    for i in range(len(phase)):
        place = min(int(phase[i] * f32(bins)), bins - 1)
        profile[place] += reading[i]
        hits[place] += 1
    for place in range(bins):
        profile[place] /= max(hits[place], 1)


@program(lambda r: {"threshold": 0.5, "signal": r.normal(size=500_000), "places": [0] * 500_000})
def find_peaks(threshold, signal, places, count):
    found = 0
    for t in range(1, len(signal) - 1):
        if signal[t] > threshold and signal[t] > signal[t - 1] and signal[t] >= signal[t + 1]:
            places[found] = t
            found += 1
    count[()] = found


@program(lambda r: {"knots": r.random(2000), "places": r.random(500_000)})
def interpolate(knots, places, values):
    last = len(knots) - 1
    for i in prange(len(places)):
        scaled = places[i] * last
        left = min(max(int(scaled), 0), last - 1)
        values[i] = knots[left] + (scaled - left) * (knots[left + 1] - knots[left])

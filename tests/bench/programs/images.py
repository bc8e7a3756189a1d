import numpy as np
from numba import prange
from numpy import float32 as f32

from . import program


# A sum in order of so many f32s loses digits.
@program(lambda r: {"image": r.random((400, 500, 3)) * [0.9, 0.7, 0.5]}, tolerance=1e-3)
def white_balance(image, balanced):
    h, w, channels = image.shape
    rows = np.empty((h, channels), f32)
    for i in prange(h):
        for c in range(channels):
            total = f32(0)
            for j in range(w):
                total += image[i, j, c]
            rows[i, c] = total
    gain = f32(0.5 * h * w) / rows.sum(axis=0)
    for i in prange(h):
        for j in range(w):
            for c in range(channels):
                balanced[i, j, c] = min(image[i, j, c] * gain[c], f32(1))


def layers(r, shape=(600, 800, 3)):
    pictures = {name: r.integers(0, 256, shape) for name in ("front", "back")}
    return pictures | {"alpha": r.integers(0, 256, shape[:2])}


@program(layers)
def composite(front, back, alpha, blend):
    h, w, channels = front.shape
    for i in prange(h):
        for j in range(w):
            cover = np.int32(alpha[i, j])
            for c in range(channels):
                mixed = np.uint32(front[i, j, c] * cover + back[i, j, c] * (255 - cover) + 127)
                blend[i, j, c] = mixed // np.uint32(255)


@program(lambda r: {"image": r.random((360, 480, 3)), "flow": r.normal(0, 3, (360, 480, 2))})
def warp(image, flow, moved):
    h, w, channels = image.shape
    one = f32(1)
    for i in prange(h):
        for j in range(w):
            y = min(max(f32(i) + flow[i, j, 0], f32(0)), f32(h - 1))
            x = min(max(f32(j) + flow[i, j, 1], f32(0)), f32(w - 1))
            top, left = min(int(y), h - 2), min(int(x), w - 2)
            down, across = y - f32(top), x - f32(left)
            above, below = image[top], image[top + 1]
            for c in range(channels):
                upper = above[left, c] * (one - across) + above[left + 1, c] * across
                lower = below[left, c] * (one - across) + below[left + 1, c] * across
                moved[i, j, c] = upper * (one - down) + lower * down


@program(lambda r: {"image": r.random((500, 600)), "mask": r.random((5, 5))})
def convolve(image, mask, result):
    h, w = result.shape
    for i in prange(h):
        for j in range(w):
            result[i, j] = 0
        for p in range(len(mask)):
            for q in range(len(mask)):
                weight, row = mask[p, q], image[i + p, q:]
                for j in range(w):
                    result[i, j] += row[j] * weight


@program(lambda r: {"image": r.normal(110, 25, (1000, 1200)).clip(0, 255)})
def equalize(image, even):
    h, w = image.shape
    counts = np.zeros(256, np.int32)
    for i in range(h):
        for j in range(w):
            counts[image[i, j]] += 1
    levels = (counts.cumsum() * 255 // (h * w)).astype(np.uint8)
    for i in prange(h):
        for j in range(w):
            even[i, j] = levels[image[i, j]]

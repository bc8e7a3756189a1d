#include "peer.h"

void hash_records(Size n, Size length, const uint8_t records[][length], uint32_t *restrict hashes) {
    SHARED EACH(i, n) {
        uint32_t hash = 2166136261u;
        EACH(j, length) hash = (hash ^ records[i][j]) * 16777619;
        hashes[i] = hash;
    }
}

void hash_lookup(Size size, Size n, const uint32_t *table, const uint32_t *keys,
                 int32_t *restrict slots) {
    SHARED EACH(i, n) {
        Size slot = (keys[i] * 2654435761u >> 8) & (size - 1);
        while (table[slot] != keys[i] && table[slot]) slot = (slot + 1) & (size - 1);
        slots[i] = table[slot] ? slot : -1;
    }
}

void binary_search(Size m, Size n, const float *sorted, const float *queries,
                   int32_t *restrict ranks) {
    EACH(i, n) {
        Size low = 0, high = m;
        while (low < high) {
            Size middle = (low + high) >> 1;
            if (sorted[middle] < queries[i]) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        ranks[i] = low;
    }
}

void count_matches(Size n, Size length, const uint8_t *text, const uint8_t *pattern,
                   int64_t *count) {
    Size found = 0;
    EACH(start, n - length + 1) {
        Size k = 0;
        while (k < length && text[start + k] == pattern[k]) k++;
        found += k == length;
    }
    *count = found;
}

void collatz(Size count, int32_t *lengths) {
    SHARED EACH(i, count) {
        int32_t steps = 0;
        for (int64_t n = i + 1; n != 1; steps++) n = n & 1 ? 3 * n + 1 : n >> 1;
        lengths[i] = steps;
    }
}

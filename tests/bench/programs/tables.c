#include "peer.h"

void edit_distance(Size q, Size n, Size longest, const uint8_t *query,
                   const uint8_t words[][longest], const int32_t *lengths,
                   int32_t *restrict distance) {
    SHARED EACH(w, n) {
        int32_t row[q + 1];
        EACH(j, q + 1) row[j] = j;
        EACH(i, lengths[w]) {
            int32_t diagonal = i, left = i + 1;
            EACH(j, q) {
                int32_t above = row[j + 1], cost = diagonal + (words[w][i] != query[j]);
                row[j + 1] = left = MIN(MIN(cost, above + 1), left + 1);
                diagonal = above;
            }
        }
        distance[w] = row[q];
    }
}

void alignment(Size m, Size n, Size letters, int32_t gap, const uint8_t *a, const uint8_t *b,
               const int32_t similarity[][letters], int32_t score[restrict][n + 1]) {
    EACH(j, n + 1) score[0][j] = -gap * j;
    EACH(i, m) {
        int32_t left = score[i + 1][0] = -gap * (i + 1);
        EACH(j, n) {
            int32_t paired = score[i][j] + similarity[a[i]][b[j]];
            score[i + 1][j + 1] = left = MAX(MAX(paired, score[i][j + 1] - gap), left - gap);
        }
    }
}

void knapsack(Size n, Size capacity, const int32_t *weights, const int32_t *worths,
              int32_t *restrict best) {
    int32_t(*rows)[capacity] = calloc(2, sizeof *rows);
    EACH(item, n) {
        int32_t *old = rows[item % 2], *new = rows[1 - item % 2];
        int32_t weight = weights[item], worth = worths[item];
        EACH(room, weight) new[room] = old[room];
        RANGE(room, weight, capacity) new[room] = MAX(old[room], old[room - weight] + worth);
    }
    memcpy(best, rows[n % 2], sizeof *rows);
    free(rows);
}

void viterbi(Size states, Size symbols, Size steps, const double moves[][states],
             const double emits[symbols][states], const int32_t *seen, int32_t *restrict path) {
    double score[states], best[states];
    int32_t(*origin)[states] = calloc(steps, sizeof *origin), state = 0;
    EACH(to, states) score[to] = 0;
    EACH(t, steps) {
        EACH(to, states) best[to] = -1e300;
        EACH(from, states) EACH(to, states) {
            double candidate = score[from] + moves[from][to];
            origin[t][to] = candidate > best[to] ? from : origin[t][to];
            best[to] = MAX(candidate, best[to]);
        }
        EACH(to, states) score[to] = best[to] + emits[seen[t]][to];
    }
    EACH(to, states) if (score[to] > score[state]) state = to;
    for (Size t = steps - 1; t >= 0; t--) path[t] = state, state = origin[t][state];
    free(origin);
}

#include "peer.h"

void floyd_warshall(Size n, const int32_t *lengths, int32_t distance[restrict n][n]) {
    int32_t onward[n];
    memcpy(distance, lengths, sizeof(int32_t[n][n]));
    EACH(via, n) {
        memcpy(onward, distance[via], sizeof onward);
        SHARED EACH(i, n) {
            int32_t first = distance[i][via];
            EACH(j, n) distance[i][j] = MIN(distance[i][j], first + onward[j]);
        }
    }
}

void page_rank(Size edges, Size n, int64_t steps, const int32_t *sources, const int32_t *targets,
               double *restrict rank) {
    int32_t *degree = calloc(n, sizeof *degree);
    double *share = calloc(n, sizeof *share);
    EACH(e, edges) degree[sources[e]]++;
    EACH(page, n) rank[page] = 1.0 / n;
    EACH(step, steps) {
        EACH(page, n) {
            share[page] = 0.85 * rank[page] / MAX(degree[page], 1);
            rank[page] = 0.15 / n;
        }
        EACH(e, edges) rank[targets[e]] += share[sources[e]];
    }
    free(degree);
    free(share);
}

void breadth_first(Size n, Size edges, const int32_t *starts, const int32_t targets[edges],
                   int32_t *restrict depth) {
    int32_t *queue = malloc(sizeof(int32_t[n]));
    EACH(vertex, n) depth[vertex] = -1;
    queue[0] = depth[0] = 0;
    for (Size head = 0, tail = 1; head < tail; head++) {
        int32_t vertex = queue[head];
        RANGE(e, starts[vertex], starts[vertex + 1]) {
            int32_t next = targets[e];
            if (depth[next] < 0) depth[next] = depth[vertex] + 1, queue[tail++] = next;
        }
    }
    free(queue);
}

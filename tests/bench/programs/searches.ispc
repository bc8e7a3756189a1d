export void binary_search(uniform int m, uniform int n, const uniform float sorted[],
                          const uniform float queries[], uniform int ranks[]) {
    foreach (i = 0 ... n) {
        float query = queries[i];
        int low = 0, high = m;
        while (low < high) {
            int middle = (low + high) >> 1;
            bool above = sorted[middle] < query;
            low = select(above, middle + 1, low);
            high = select(above, high, middle);
        }
        ranks[i] = low;
    }
}

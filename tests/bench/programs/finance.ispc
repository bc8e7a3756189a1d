#include "tasks.isph"

#define RATE 0.02f
#define VOLATILITY 0.3f
#define HALF_VARIANCE (VOLATILITY * VOLATILITY / 2)
#define LEVELS 64

task void binomial_chunk(uniform int n, const uniform float spot[], const uniform float strike[],
                         const uniform float years[], uniform float price[]) {
    IN_CHUNK(i, n) {
        float dt = years[i] / LEVELS;
        float jump = VOLATILITY * sqrt(dt), growth = exp(RATE * dt);
        float chance = (growth - exp(-jump)) / (exp(jump) - exp(-jump));
        float rise = chance / growth, fall = (1 - chance) / growth, value[LEVELS + 1];
        for (uniform int j = 0; j <= LEVELS; j++)
            value[j] = max(strike[i] - spot[i] * exp(jump * (2 * j - LEVELS)), 0.0f);
        for (uniform int level = LEVELS; level > 0; level--)
            for (uniform int j = 0; j < level; j++)
                value[j] = fall * value[j] + rise * value[j + 1];
        price[i] = value[0];
    }
}

export void binomial_put(uniform int n, const uniform float spot[], const uniform float strike[],
                         const uniform float years[], uniform float price[]) {
    launch[CHUNKS(n)] binomial_chunk(n, spot, strike, years, price);
}

static inline float draw(uint32 &state) {
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return (float)((int)(state >> 8) + 1) / (1 << 24);
}

task void asian_chunk(uniform int n, uniform int days, uniform float strike,
                      const uniform uint32 seeds[], uniform float payoff[]) {
    uniform float dt = 1.0f / days;
    IN_CHUNK(path, n) {
        uint32 state = seeds[path];
        float price = 100, total = 0;
        for (uniform int day = 0; day < days; day++) {
            float radius = sqrt(-2 * log(draw(state)));
            float shock = radius * cos(2 * PI * draw(state));
            price *= exp((RATE - HALF_VARIANCE) * dt + VOLATILITY * sqrt(dt) * shock);
            total += price;
        }
        payoff[path] = max(total * dt - strike, 0.0f);
    }
}

export void asian_paths(uniform int n, uniform int64 days, uniform float strike,
                        const uniform uint32 seeds[], uniform float payoff[]) {
    launch[CHUNKS(n)] asian_chunk(n, days, strike, seeds, payoff);
}

task void ruin_chunk(uniform int n, uniform int stake, uniform int target,
                     const uniform uint32 seeds[], uniform int bets[]) {
    IN_CHUNK(gambler, n) {
        uint32 state = seeds[gambler];
        int purse = stake, count = 0;
        for (; and(purse > 0, purse < target); count++) purse += select(draw(state) > 0.5f, 1, -1);
        bets[gambler] = count;
    }
}

export void gamblers_ruin(uniform int n, uniform int stake, uniform int target,
                          const uniform uint32 seeds[], uniform int bets[]) {
    launch[CHUNKS(n)] ruin_chunk(n, stake, target, seeds, bets);
}

#include "peer.h"

#define RATE 0.02f
#define VOLATILITY 0.3f
#define HALF_VARIANCE (VOLATILITY * VOLATILITY / 2)
#define LEVELS 64

static float normal_cdf(float x) { return 0.5f + 0.5f * erff(x * (float)M_SQRT1_2); }

void black_scholes(Size n, const float *spot, const float *strike, const float *years,
                   float *restrict price) {
    SHARED EACH(i, n) {
        float spread = VOLATILITY * sqrtf(years[i]), owed = strike[i] * expf(-RATE * years[i]);
        float d = (logf(spot[i] / strike[i]) + (RATE + HALF_VARIANCE) * years[i]) / spread;
        price[i] = spot[i] * normal_cdf(d) - owed * normal_cdf(d - spread);
    }
}

void binomial_put(Size n, const float *spot, const float *strike, const float *years,
                  float *restrict price) {
    SHARED EACH(i, n) {
        float dt = years[i] / LEVELS, jump = VOLATILITY * sqrtf(dt), growth = expf(RATE * dt);
        float chance = (growth - expf(-jump)) / (expf(jump) - expf(-jump));
        float rise = chance / growth, fall = (1 - chance) / growth, value[LEVELS + 1];
        EACH(j, LEVELS + 1) {
            value[j] = fmaxf(strike[i] - spot[i] * expf(jump * (2 * j - LEVELS)), 0);
        }
        for (Size level = LEVELS; level > 0; level--) {
            EACH(j, level) value[j] = fall * value[j] + rise * value[j + 1];
        }
        price[i] = value[0];
    }
}

static float draw(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return (float)((*state >> 8) + 1) / (1 << 24);
}

void asian_paths(Size n, int64_t days, float strike, const uint32_t *seeds,
                 float *restrict payoff) {
    float dt = 1.0f / days;
    SHARED EACH(path, n) {
        uint32_t state = seeds[path];
        float price = 100, total = 0;
        EACH(day, days) {
            float radius = sqrtf(-2 * logf(draw(&state)));
            float shock = radius * cosf(2 * (float)M_PI * draw(&state));
            price *= expf((RATE - HALF_VARIANCE) * dt + VOLATILITY * sqrtf(dt) * shock);
            total += price;
        }
        payoff[path] = fmaxf(total * dt - strike, 0);
    }
}

void gamblers_ruin(Size n, int32_t stake, int32_t target, const uint32_t *seeds,
                   int32_t *restrict bets) {
    SHARED EACH(gambler, n) {
        uint32_t state = seeds[gambler];
        int32_t purse = stake, count = 0;
        for (; purse > 0 && purse < target; count++) purse += draw(&state) > 0.5f ? 1 : -1;
        bets[gambler] = count;
    }
}

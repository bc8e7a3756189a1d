import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import uint32 as u32

from . import helper, program

RATE, VOLATILITY, HALF_VARIANCE, LEVELS = f32(0.02), f32(0.3), f32(0.3**2 / 2), 64


def options(count):
    ranges = {"spot": (80, 120), "strike": (80, 120), "years": (0.25, 3)}
    return lambda r: {name: r.uniform(*ends, count) for name, ends in ranges.items()}


@helper
def normal_cdf(x):
    return f32(0.5) + f32(0.5) * math.erf(x * f32(0.5**0.5))


@program(options(150_000))
def black_scholes(spot, strike, years, price):
    for i in prange(len(price)):
        spread = VOLATILITY * np.sqrt(years[i])
        d = (np.log(spot[i] / strike[i]) + (RATE + HALF_VARIANCE) * years[i]) / spread
        owed = strike[i] * np.exp(-RATE * years[i])
        price[i] = spot[i] * normal_cdf(d) - owed * normal_cdf(d - spread)


# The chance of a rise is a quotient of small differences, and is applied 64 times.
@program(options(3000), tolerance=1e-3)
def binomial_put(spot, strike, years, price):
    for i in prange(len(price)):
        dt = years[i] / f32(LEVELS)
        jump, growth = VOLATILITY * np.sqrt(dt), np.exp(RATE * dt)
        chance = (growth - np.exp(-jump)) / (np.exp(jump) - np.exp(-jump))
        rise, fall = chance / growth, (f32(1) - chance) / growth
        value = np.empty(LEVELS + 1, f32)
        for j in range(LEVELS + 1):
            value[j] = max(strike[i] - spot[i] * np.exp(jump * f32(2 * j - LEVELS)), f32(0))
        for level in range(LEVELS, 0, -1):
            for j in range(level):
                value[j] = fall * value[j] + rise * value[j + 1]
        price[i] = value[0]


@helper
def draw(state):
    state = u32(state ^ (state << u32(13)))
    state = u32(state ^ (state >> u32(17)))
    state = u32(state ^ (state << u32(5)))
    return state, f32(np.int32((state >> u32(8)) + u32(1))) / f32(1 << 24)


@program(lambda r: {"days": 50, "strike": 100, "seeds": r.integers(1, 1 << 32, 4000)})
def asian_paths(days, strike, seeds, payoff):
    dt = f32(1) / f32(days)
    for path in prange(len(seeds)):
        state, price, total = seeds[path], f32(100), f32(0)
        for _ in range(days):
            state, first = draw(state)
            state, second = draw(state)
            shock = np.sqrt(f32(-2) * np.log(first)) * np.cos(f32(2 * np.pi) * second)
            price *= np.exp((RATE - HALF_VARIANCE) * dt + VOLATILITY * np.sqrt(dt) * shock)
            total += price
        payoff[path] = max(total * dt - strike, f32(0))


@program(lambda r: {"stake": 10, "target": 20, "seeds": r.integers(1, 1 << 32, 10_000)})
def gamblers_ruin(stake, target, seeds, bets):
    for gambler in prange(len(seeds)):
        state, purse, count = seeds[gambler], stake, 0
        while 0 < purse < target:
            state, luck = draw(state)
            purse += 1 if luck > f32(0.5) else -1
            count += 1
        bets[gambler] = count

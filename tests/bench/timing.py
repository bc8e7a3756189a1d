"""Times calls against one another on a machine that is never quite idle."""

import time

TURN_SECONDS = 0.04
BATCH_SECONDS = 0.0005


def take_turn(call, clock):
    """The best time of one call in a short burst, once the last contender's threads are asleep."""
    time.sleep(0.01)
    start = clock()
    call()
    batch = max(1, int(BATCH_SECONDS / (clock() - start)))
    best = float("inf")
    while best == float("inf") or clock() - start < TURN_SECONDS:
        before = clock()
        for _ in range(batch):
            call()
        best = min(best, (clock() - before) / batch)
    return best


def race(calls, rounds=12, clock=time.perf_counter):
    """Gives the calls turns, round after round, so that noise falls on all alike."""
    turns = [{name: take_turn(call, clock) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(times[name] for times in turns) for name in calls}

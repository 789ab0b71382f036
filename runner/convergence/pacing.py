"""At how many draws the checks fall. Each follows from the one before, never from the clock."""

import math

from runner.options import Options

LEAST_GROWTH = 1.05
GROWTH = 4.0  # from one check to the next, while the goal is far
PRECISE_ESS = 10_000  # known to a few percent


def first_check(target: Options, fewest: int) -> int:
    fewest = max(fewest, 24 if target.groups else max(400 // target.chains, 100))
    return _allowed(max(fewest, min(target.ess / target.chains, 1000)), target)


def next_check(draws: int, need: float, ess: float, target: Options) -> int:
    """Aims short while the goal is far, since the estimate of what is needed is then rough."""
    is_precise = ess > PRECISE_ESS
    growth = 1.02 * need if need < 1.4 or is_precise else max(0.85 * need, 1.4)
    growth = max(min(growth, target.draw_limit / draws), LEAST_GROWTH)
    if not is_precise:
        return _allowed(draws * min(growth, GROWTH), target)
    # Counted back from the end, so that no costly check falls just before the last.
    while growth > 1.5 * GROWTH:
        growth /= GROWTH
    return _allowed(draws * growth, target)


def _allowed(draws: float, target: Options) -> int:
    return min(4 * math.ceil(draws / 4), target.draw_limit)

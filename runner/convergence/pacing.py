"""At how many draws the checks fall. Each follows from the one before, never from the clock."""

import math

from runner.options import Options

LEAST_GROWTH = 1.05
MOST_GROWTH = 4.0
PRECISE_ESS = 10_000  # known to a few percent


def first_check(target: Options, fewest: int) -> int:
    fewest = max(fewest, 24 if target.groups else max(400 // target.chains, 100))
    return _allowed(max(fewest, min(target.ess / target.chains, 1000)), target)


def next_check(draws: int, need: float, ess: float, target: Options) -> int:
    """Aims short while the goal is far, since the estimate of what is needed is then rough."""
    growth = 1.02 * need if need < 1.4 or ess > PRECISE_ESS else max(0.85 * need, 1.4)
    return _allowed(draws * min(max(growth, LEAST_GROWTH), MOST_GROWTH), target)


def _allowed(draws: float, target: Options) -> int:
    return min(4 * math.ceil(draws / 4), target.draw_limit)

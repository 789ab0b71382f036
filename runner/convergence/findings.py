"""What the rule is told about a run, and what it says in return."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from samplers.arrays import Vector


class Circumstances(NamedTuple):
    """What the draws themselves don't show."""

    thin: int = 1
    warmup_steps: int = 0
    has_funnel: bool = False  # the search found a maximum far above every draw
    groups: int | None = None  # for nested R-hat
    mode_weights: tuple[float, ...] = ()
    mode_top: float = 0.0  # the log-density of the highest of those modes
    mode_places: tuple[str, ...] = ()
    # For each Integer that only a user's proposals move: the values at which it may rest, since
    # chains came to them from both sides.
    resting: dict[str, tuple[Vector, Vector]] = {}
    is_foreign: bool = False  # another tool's: parameters and derived quantities look alike
    is_ensemble: bool = False
    unvisited: str = ""  # where a probe settled, if warm-up then drew every chain away
    momenta: int = 0  # their number, if every step draws them all afresh
    has_learnt: bool = False  # trajectories run in learnt coordinates
    other_samplers: tuple[str, ...] = ()  # those that the model admits and the run does not use
    has_own_moves: bool = False
    stores_values: bool = True  # if not, a parameter may have fixed entries, as a matrix's zeros

    def suggest(self, *samplers: str) -> str:
        """A sentence that offers those of these samplers that would be a change, if any would."""
        others = [name for name in samplers if name in self.other_samplers]
        return f" Try --sampler {' or '.join(others)}." if others else ""


class Finding(NamedTuple):
    reason: str
    need: float = 2.0  # the factor of draws that should put it right
    hopeless: bool = False  # more draws will not
    enough: float = math.inf  # the factor of draws at which it would become hopeless
    cure: str = ""  # a cause that more warm-up may remove


def listed(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def chains_named(numbers: Iterable[object]) -> str:
    chosen = list(numbers)
    return f"chain{'s' * (len(chosen) > 1)} {listed(chosen, 8)}"

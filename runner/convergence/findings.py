"""What the rule is told about a run, and what it says in return."""

from collections.abc import Iterable
from typing import NamedTuple

from samplers.arrays import Vector


class Circumstances(NamedTuple):
    """What the draws themselves don't show."""

    thin: int = 1
    warmup_steps: int = 0
    has_neck: bool = False  # the search found a top far above every draw
    groups: int | None = None  # for nested R-hat
    mode_weights: tuple[float, ...] = ()
    mode_places: tuple[str, ...] = ()
    # For each Integer that only a user's proposals move: the values at which it may rest, since
    # chains came to them from both sides.
    resting: dict[str, tuple[Vector, Vector]] = {}
    is_foreign: bool = False  # another tool's: parameters and derived quantities look alike
    is_ensemble: bool = False


class Finding(NamedTuple):
    reason: str
    need: float = 2.0  # the factor of draws that should put it right
    hopeless: bool = False  # more draws will not
    cure: str = ""  # a cause that more warm-up may remove


def listed(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def chains_named(numbers: Iterable[object]) -> str:
    chosen = list(numbers)
    return f"chain{'s' * (len(chosen) > 1)} {listed(chosen, 8)}"

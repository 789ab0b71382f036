"""What every tunable sampler has: its first tuning, its compiled steps, and a refit."""

from typing import ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from samplers.adaptation.mixture import Mixture
from samplers.adaptation.window import Window
from samplers.arrays import Array, Matrix
from samplers.chain.coordinates import Coordinates
from samplers.kernels.density import Density
from samplers.kernels.stage import Step

MOST_DENSE = 200  # dimensions in which a full covariance can be learnt and afforded


class Guess(NamedTuple):
    """What is known of a block before its first window."""

    coordinates: Array
    centre: Array
    factor: Matrix | None = None  # of the covariance
    modes: Mixture | None = None


class Family(msgspec.Struct, frozen=True, kw_only=True):
    name: ClassVar[str]
    first_steps: ClassVar[int]  # of a chain, in its first window
    uses_gradient: ClassVar[bool] = False

    coordinates: np.ndarray
    learnt: Coordinates = msgspec.field(default_factory=Coordinates)  # in which it moves
    step_sizes: dict[str, float] = {}
    efficiency: float = 0.0  # in its latest window
    cost: float = 1.0  # evaluations a step; at first a guess, which sizes the first window
    steps_per_draw: float = 1.0  # for a typical coordinate
    tried_at: int = -1  # the evaluations spent in warm-up when that window ended

    @property
    def dimension(self) -> int:
        return int(self.coordinates.size)

    @property
    def ceiling(self) -> float:
        """About the best efficiency that it can reach, which says whether a trial is worthwhile."""
        return 0.0

    @classmethod
    def first(cls, guess: Guess) -> Self:
        raise NotImplementedError

    def steps(self, density: Density) -> dict[str, Step]:
        raise NotImplementedError

    def refitted(self, window: Window) -> Self:
        raise NotImplementedError

    def for_sampling(self) -> Self:
        return self

    def _step_size(self, name: str, default: float) -> float:
        return self.step_sizes.get(name, default)


def walk_acceptance(dimension: int) -> float:
    """From 0.44 in one dimension toward 0.234 in many (Roberts and Rosenthal 2001)."""
    return 0.234 + 0.206 / dimension

"""The samplers that learn a covariance: the random walk, and slices."""

import math
from typing import Self

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families.base import MOST_DENSE, Family, Guess, walk_acceptance
from samplers.adaptation.mixture import triangular
from samplers.adaptation.window import Window
from samplers.arrays import Array
from samplers.chain.steps import step_of
from samplers.kernels.density import Density
from samplers.kernels.random_walk import Directions, directions_of, random_walk
from samplers.kernels.slice import slice_sweep
from samplers.kernels.stage import Step


class Covariance(Family, frozen=True, kw_only=True):
    scale: np.ndarray
    factor: np.ndarray  # empty where only the scales are known or affordable

    @classmethod
    def first(cls, guess: Guess) -> Self:
        size = guess.coordinates.size
        if guess.factor is None and size > MOST_DENSE:
            return cls.along_axes(guess.coordinates)
        factor = np.eye(size) if guess.factor is None else guess.factor
        return cls(
            coordinates=guess.coordinates, scale=np.linalg.norm(factor, axis=1), factor=factor
        )

    @classmethod
    def along_axes(cls, coordinates: Array) -> Self:
        scales = np.ones(coordinates.size)
        return cls(coordinates=coordinates, scale=scales, factor=np.zeros((0, 0)))

    def directions(self) -> Directions:
        return directions_of(self.coordinates, self.learnt.compiled(), self.scale, self.factor)

    def refitted(self, window: Window) -> Self:
        learnt, (draws, *_) = window.learnt_from(self.coordinates, self.learnt)
        # Within chains, so that chains which disagree don't widen each other's steps.
        draws = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, self.dimension)
        if learnt is not self.learnt:  # what was known is in other units
            spread = draws.std(axis=0) + 1e-300
            factor = np.diag(spread) if self.factor.size else self.factor
            self = replace(self, learnt=learnt, scale=spread, factor=factor)
        scale = np.maximum(draws.std(axis=0), 0.01 * self.scale)
        if self.factor.size == 0:
            return replace(self, scale=scale)
        trust = self.dimension / (self.dimension + 3 * window.typical_ess)
        known = self.factor * np.minimum(scale / self.scale, 1)[:, None]
        columns = [draws.T * math.sqrt((1 - trust) / len(draws)), known * math.sqrt(trust)]
        return replace(self, scale=scale, factor=triangular(np.hstack(columns)))


class RandomWalk(Covariance, frozen=True, tag="metropolis"):
    name, first_steps = "metropolis", 100

    def steps(self, density: Density) -> dict[str, Step]:
        size = self._step_size(self.name, 2.38 / math.sqrt(self.dimension))
        wanted = walk_acceptance(self.dimension)
        step = step_of(random_walk, self.directions(), step_size=size, wanted_acceptance=wanted)
        return {self.name: step}


class Slicing(Covariance, frozen=True, tag="slice"):
    name, first_steps = "slice", 10

    @property
    def ceiling(self) -> float:
        return 1 / (12 * self.dimension)

    @classmethod
    def first(cls, guess: Guess) -> Self:
        return replace(super().first(guess), cost=8.0 * guess.coordinates.size)

    def steps(self, density: Density) -> dict[str, Step]:
        return {self.name: step_of(slice_sweep, self.directions(), step_size=5.0)}

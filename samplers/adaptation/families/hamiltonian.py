"""The samplers that follow the gradient: NUTS, and HMC with a learnt length."""

import math
from typing import Self

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families.base import Family, Guess
from samplers.adaptation.metric import Metric, fit_metric, widest_deviation
from samplers.adaptation.window import Window
from samplers.chain.steps import step_of
from samplers.kernels import hamiltonian, nuts
from samplers.kernels.density import Density
from samplers.kernels.stage import Step

FIRST_DEPTH = 4
BRISK = 0.3  # effective draws a step
LONGEST = 1.4  # times the usual trajectory


class Hamiltonian(Family, frozen=True, kw_only=True):
    first_steps, uses_gradient = 8, True

    metric: Metric
    wanted_acceptance: float = 0.8
    divides: bool = False  # steps; it is costly on the way in, and needless on most posteriors
    width: float = 1.0  # the largest sd under the metric, or more where mixing is slow

    @property
    def ceiling(self) -> float:
        return 1 / (6 * math.pow(self.dimension, 0.25))

    @classmethod
    def first(cls, guess: Guess) -> Self:
        unit = Metric.diagonal(np.ones(guess.coordinates.size))
        metric = unit if guess.factor is None else Metric.from_factor(guess.factor)
        return cls(coordinates=guess.coordinates, metric=metric, cost=30.0)

    def dynamics(self, density: Density) -> hamiltonian.Dynamics:
        location, momentum, force = np.zeros((3, self.dimension))
        basis, stretch = self.metric.basis, np.sqrt(self.metric.variances) - 1
        if 2 * len(basis) > self.dimension:  # one pass over a square is then the shorter
            basis, stretch = basis.T * stretch @ basis, np.zeros(0)
        return hamiltonian.Dynamics(
            coordinates=self.coordinates,
            divides=self.divides,
            start=hamiltonian.State(location=location, momentum=momentum, force=force),
            end=density.new_point(),
            change=self.learnt.compiled(),
            location=np.zeros(self.dimension),
            scale=self.metric.scale,
            basis=basis,
            stretch=stretch,
            duration=1.45 * self.width,
            work=np.zeros(self.dimension),
            loadings=np.zeros(len(basis)),
            momentum=np.zeros(self.dimension),
            force=np.zeros(self.dimension),
        )

    @property
    def step_size(self) -> float:
        return self._step_size(self.name, 0.7 / self.dimension**0.25)

    def _options(self) -> dict[str, float]:
        return {"step_size": self.step_size, "wanted_acceptance": self.wanted_acceptance}

    def refitted(self, window: Window) -> Self:
        learnt, (draws, _, gradients) = window.learnt_from(self.coordinates, self.learnt)
        metric = self.metric if learnt is self.learnt else Metric.diagonal(draws.std(axis=(0, 1)))
        if gradients is not None:
            metric = fit_metric(metric, draws, gradients)
        # What takes many steps to mix diffuses, and gains more from length than it costs.
        longer = np.clip(np.cbrt(BRISK * window.steps / window.worst_ess), 1, LONGEST)
        width = float(longer) * widest_deviation(metric, draws)
        return replace(
            self, learnt=learnt, metric=metric, width=width, divides=self.divides or bool(learnt)
        )


class NoUTurn(Hamiltonian, frozen=True, tag="nuts"):
    name = "nuts"

    depth: int = nuts.DEPTH

    @classmethod
    def first(cls, guess: Guess) -> Self:
        """Long trajectories are wasted on a metric that is still a guess."""
        return replace(super().first(guess), depth=FIRST_DEPTH)

    def refitted(self, window: Window) -> Self:
        return super().refitted(window).deeper()

    def deeper(self) -> Self:
        return replace(self, depth=min(self.depth + 1, nuts.DEPTH))

    def for_sampling(self) -> Self:
        return replace(self, depth=nuts.DEPTH)

    def steps(self, density: Density) -> dict[str, Step]:
        def stretch() -> nuts.Stretch:
            first, last, total = np.zeros((3, self.dimension))
            return nuts.Stretch(first=first, last=last, total=total)

        tree = nuts.Tree(
            dynamics=self.dynamics(density),
            finished=[stretch() for _ in range(nuts.DEPTH + 1)],
            whole=stretch(),
            ends=[density.new_point(), density.new_point()],
            end_momenta=np.zeros((2, self.dimension)),
            candidate=density.new_point(),
            depth=self.depth,
        )
        return {self.name: step_of(nuts.nuts, tree, **self._options())}


class FixedLength(Hamiltonian, frozen=True, tag="hmc"):
    name = "hmc"

    def steps(self, density: Density) -> dict[str, Step]:
        return {self.name: step_of(hamiltonian.hmc, self.dynamics(density), **self._options())}

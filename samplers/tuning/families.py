"""The tunable samplers. Each builds its compiled steps, and refits itself to a window of draws."""

import math
from typing import ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from samplers.arrays import Array, Matrix
from samplers.density import Density
from samplers.kernels import fitted, hamiltonian, nuts
from samplers.kernels.random_walk import Directions, random_walk
from samplers.kernels.slice import slice_sweep
from samplers.kernels.sweep import Step
from samplers.steps import step_of
from samplers.tuning.metric import Metric, fit_metric, widest_deviation
from samplers.tuning.mixture import Mixture, lightest_tails, refit, triangular, warped_density
from samplers.tuning.warp import Warp
from samplers.tuning.window import Window

MOST_DENSE = 200  # dimensions in which a full covariance can be learnt and afforded


class Family(msgspec.Struct, frozen=True, kw_only=True):
    name: ClassVar[str]
    first_steps: ClassVar[int]  # of a chain, in its first window
    uses_gradient: ClassVar[bool] = False

    coordinates: np.ndarray
    step_sizes: dict[str, float] = {}
    efficiency: float = 0.0  # in its latest window
    cost: float = 1.0  # evaluations a step
    steps_per_draw: float = 1.0  # for a typical coordinate
    tried_at: int = -1  # the evaluations spent in warm-up when that window ended

    @property
    def dimension(self) -> int:
        return int(self.coordinates.size)

    @property
    def ceiling(self) -> float:
        """About the best efficiency that it can reach, which says whether a trial is worthwhile."""
        return 0.0

    def steps(self, density: Density) -> dict[str, Step]:
        raise NotImplementedError

    def refitted(self, window: Window) -> Self:
        raise NotImplementedError

    def _step_size(self, name: str, default: float) -> float:
        return self.step_sizes.get(name, default)


class Covariance(Family, frozen=True, kw_only=True):
    scale: np.ndarray
    factor: np.ndarray  # empty where only the scales are known or affordable

    def directions(self) -> Directions:
        return Directions(
            coordinates=self.coordinates,
            scale=self.scale,
            factor=self.factor,
            noise=np.zeros(self.dimension),
        )

    def refitted(self, window: Window) -> Self:
        draws = window.positions[..., self.coordinates]
        # Within chains, so that chains which disagree don't widen each other's steps.
        draws = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, self.dimension)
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


def walk_acceptance(dimension: int) -> float:
    """From 0.44 in one dimension toward 0.234 in many (Roberts and Rosenthal 2001)."""
    return 0.234 + 0.206 / dimension


class Slicing(Covariance, frozen=True, tag="slice"):
    name, first_steps = "slice", 10

    @property
    def ceiling(self) -> float:
        return 1 / (12 * self.dimension)

    def steps(self, density: Density) -> dict[str, Step]:
        return {self.name: step_of(slice_sweep, self.directions(), step_size=5.0)}


class Fitted(Family, frozen=True, kw_only=True, tag="fitted"):
    name, first_steps = "fitted", 60
    DEFENSIVE: ClassVar[float] = 0.15  # the share of proposals from wide, heavy-tailed twins
    NEAR: ClassVar[float] = 0.4  # the acceptance rate of a fit that only needs refining
    HEAVY: ClassVar[float] = 4.0  # times the median weight
    SPANNING: ClassVar[float] = 0.03
    ANCHORED: ClassVar[float] = 0.25  # the share kept on the search's modes, when there are several
    LOCAL: ClassVar[float] = 0.1

    mixture: Mixture
    warp: Warp
    modes: Mixture | None = None
    heavy: float = math.inf  # a log weight; see the kernel
    acceptance: float = 0.2  # of independent proposals

    @property
    def ceiling(self) -> float:
        return 0.6

    @property
    def is_plain(self) -> bool:
        """Whether the posterior is about normal around each of its modes."""
        modes = self.modes.weights.size if self.modes else 1
        return (
            self.acceptance > 0.6
            and self.mixture.weights.size <= modes
            and bool(np.all(self.warp.powers > 0.6))
        )

    def proposal(self) -> fitted.Proposal:
        own = self.mixture.joined(self.modes, self.ANCHORED) if self.modes else self.mixture
        if own.weights.size > 1:  # one more that spans them all, and the gaps between
            mean, factor = own.moments()
            own = own.joined(Mixture.of(np.ones(1), mean[None], factor[None], 4), self.SPANNING)
        width = 1 + 1.2 / math.sqrt(self.dimension)
        twins = Mixture.of(np.sqrt(own.weights), own.means, width * own.factors, 3)
        whole = own.joined(twins, self.DEFENSIVE / (4 if self.is_plain else 1))
        return fitted.Proposal(
            coordinates=self.coordinates,
            centre=self.warp.centre,
            scale=self.warp.scale,
            powers=self.warp.powers,
            means=own.means,
            factors=own.factors,
            inverse_factors=np.linalg.inv(own.factors),
            weights=whole.weights,
            widths=np.repeat([1.0, width], own.weights.size),
            freedoms=whole.freedoms,
            log_constants=whole.log_constants(),
            heavy=self.heavy,
            noise=np.zeros(self.dimension),
            memberships=[
                fitted.Membership(
                    at=np.full(self.dimension, np.nan),
                    warped=np.zeros(self.dimension),
                    distances=np.zeros(whole.weights.size),
                    shares=np.zeros(whole.weights.size),
                )
                for _ in range(2)
            ],
        )

    def steps(self, density: Density) -> dict[str, Step]:
        proposal = self.proposal()
        # The worse the fit, the more the chain relies on moves that start where it is.
        distrust = float(np.clip(1 - self.acceptance / 0.5, 0, 1))
        local, partial = (
            self.LOCAL * (0.5 if self.is_plain else 1) + 0.1 * distrust,
            0.6 * distrust**2,
        )
        size = self._step_size("local", 2 / math.sqrt(self.dimension))
        steps = {
            "independent": step_of(
                fitted.independent, proposal, share=1 - local - partial, step_size=size
            ),
            "local": step_of(
                fitted.local,
                proposal,
                share=local,
                step_size=size,
                wanted_acceptance=walk_acceptance(self.dimension),
            ),
        }
        if partial:
            steps["crank_nicolson"] = step_of(
                fitted.crank_nicolson,
                proposal,
                share=partial,
                step_size=self._step_size("crank_nicolson", 0.5),
                largest_step_size=0.9,
                wanted_acceptance=0.28,
            )
        return steps

    def refitted(self, window: Window) -> Self:
        ess = math.sqrt(window.typical_ess * max(window.typical_ess, window.worst_ess))
        draws, may_warp = window.positions[..., self.coordinates], self.modes is None
        # Chains that are slow to cross a curved ridge still trace its shape with every move.
        ess = max(ess, np.any(np.diff(draws, axis=1), axis=2).sum() / (3 * self.dimension))
        acceptance = window.acceptances.get("independent", self.acceptance)
        is_whole = self.dimension == window.positions.shape[2]
        known = window.log_densities if is_whole and acceptance > self.NEAR else None
        mixture, warp = refit(self.mixture, self.warp, draws, max(ess, 4), known, may_warp=may_warp)
        heavy = math.inf
        if is_whole and not self.modes:
            stride = 1 + draws.shape[1] // 200
            some = draws[:, ::stride].reshape(-1, self.dimension)
            log_weights = window.log_densities[:, ::stride].ravel() - warped_density(
                mixture, warp, some
            )
            heavy = float(np.median(log_weights)) + math.log(self.HEAVY)
        return replace(self, mixture=mixture, warp=warp, heavy=heavy, acceptance=acceptance)


class Hamiltonian(Family, frozen=True, kw_only=True):
    first_steps, uses_gradient = 8, True

    metric: Metric
    wanted_acceptance: float = 0.8
    width: float = 1.0  # the largest standard deviation under the metric

    @property
    def ceiling(self) -> float:
        return 1 / (6 * math.pow(self.dimension, 0.25))

    def dynamics(self) -> hamiltonian.Dynamics:
        return hamiltonian.Dynamics(
            coordinates=self.coordinates,
            scale=self.metric.scale,
            basis=self.metric.basis,
            stretch=np.sqrt(self.metric.variances) - 1,
            duration=1.45 * self.width,
            work=np.zeros(self.dimension),
            loadings=np.zeros(self.metric.variances.size),
            momentum=np.zeros(self.dimension),
            force=np.zeros(self.dimension),
        )

    def _options(self) -> dict[str, float]:
        size = self._step_size(self.name, 0.7 / self.dimension**0.25)
        return {"step_size": size, "wanted_acceptance": self.wanted_acceptance}

    def refitted(self, window: Window) -> Self:
        draws, metric = window.positions[..., self.coordinates], self.metric
        if window.gradients is not None:
            metric = fit_metric(metric, draws, window.gradients[..., self.coordinates])
        return replace(self, metric=metric, width=widest_deviation(metric, draws))


class NoUTurn(Hamiltonian, frozen=True, tag="nuts"):
    name = "nuts"

    def steps(self, density: Density) -> dict[str, Step]:
        def stretch() -> nuts.Stretch:
            first, last, total = np.zeros((3, self.dimension))
            return nuts.Stretch(first=first, last=last, total=total)

        tree = nuts.Tree(
            dynamics=self.dynamics(),
            finished=[stretch() for _ in range(nuts.DEPTH + 1)],
            newest=stretch(),
            whole=stretch(),
            ends=[density.new_point(), density.new_point()],
            end_momenta=np.zeros((2, self.dimension)),
            candidate=density.new_point(),
        )
        return {self.name: step_of(nuts.nuts, tree, **self._options())}


class FixedLength(Hamiltonian, frozen=True, tag="hmc"):
    name = "hmc"

    def steps(self, density: Density) -> dict[str, Step]:
        return {self.name: step_of(hamiltonian.hmc, self.dynamics(), **self._options())}


Tuning = RandomWalk | Slicing | Fitted | NoUTurn | FixedLength
FAMILIES: dict[str, type[Tuning]] = {
    family.name: family for family in (RandomWalk, Slicing, Fitted, NoUTurn, FixedLength)
}


def first_tuning(
    name: str, coordinates: Array, centre: Array, factor: Matrix | None, modes: Mixture | None
) -> Tuning:
    """From a guess at the covariance's factor, if there is one; else from unit scales."""
    size, family = coordinates.size, FAMILIES[name]
    if issubclass(family, Hamiltonian):
        metric = Metric.diagonal(np.ones(size)) if factor is None else Metric.from_factor(factor)
        return family(coordinates=coordinates, metric=metric, cost=30.0)
    cost = 8.0 * size if family is Slicing else 1.0  # a guess, which sizes its first window
    if factor is None and (size <= MOST_DENSE or family is Fitted):
        factor = np.eye(size)
    if factor is None:
        return family(
            coordinates=coordinates, scale=np.ones(size), factor=np.zeros((0, 0)), cost=cost
        )  # type: ignore[call-arg]
    if issubclass(family, Fitted):
        if modes and modes.weights.size > 1:
            evened = Mixture.of(np.sqrt(modes.weights), modes.means, modes.factors, 8)
            return family(
                coordinates=coordinates, mixture=modes, warp=Warp.identity(size), modes=evened
            )
        mixture = Mixture.of(np.ones(1), centre[None], factor[None], lightest_tails(size))
        return family(coordinates=coordinates, mixture=mixture, warp=Warp.identity(size))
    return family(
        coordinates=coordinates, scale=np.linalg.norm(factor, axis=1), factor=factor, cost=cost
    )

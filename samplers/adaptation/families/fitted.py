"""Tuning the fitted proposal, and the shares of its three moves."""

import contextlib
import math
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families.base import Family, Guess, walk_acceptance
from samplers.adaptation.mixture import Mixture, lightest_tails, triangular
from samplers.adaptation.power_transform import PowerTransform
from samplers.adaptation.refit import (
    carried,
    first_fit,
    log_weights,
    refit,
    transformed_density,
    widened,
)
from samplers.adaptation.window import Window
from samplers.arrays import Array, Matrix, Vector
from samplers.chain.coordinates import Coordinates, Draws
from samplers.chain.steps import step_of
from samplers.kernels import fitted
from samplers.kernels.density import Density
from samplers.kernels.proposal import Membership, Proposal
from samplers.kernels.stage import Step


class Fitted(Family, frozen=True, kw_only=True, tag="fitted", rename={"transform": "warp"}):
    name, first_steps = "fitted", 60
    DEFENSIVE: ClassVar[float] = 0.15  # the share of proposals from wide, heavy-tailed twins
    NEAR: ClassVar[float] = 0.4  # the acceptance rate of a fit that only needs refining
    HEAVY: ClassVar[float] = 4.0  # times the median weight
    SPANNING: ClassVar[float] = 0.03
    ON_MODES: ClassVar[float] = 0.25  # the share kept on the search's modes, when there are several
    LOCAL: ClassVar[float] = 0.1

    mixture: Mixture
    transform: PowerTransform
    modes: Mixture | None = None  # over positions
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
            and not self.learnt
            and bool(np.all(self.transform.powers > 0.6))
        )

    @property
    def may_bend(self) -> bool:
        """Separate modes need no other coordinates, but tops on a bent ridge look separate."""
        return bool(self.learnt or not self.modes)

    @classmethod
    def first(cls, guess: Guess) -> Self:
        coordinates, centre, factor, modes = guess
        transform = PowerTransform.identity(coordinates.size)
        if modes and modes.weights.size > 1:
            evened = Mixture.of(np.sqrt(modes.weights), modes.means, modes.factors, 8)
            return cls(coordinates=coordinates, mixture=modes, transform=transform, modes=evened)
        factor = np.eye(coordinates.size) if factor is None else factor
        mixture = Mixture.of(np.ones(1), centre[None], factor[None], lightest_tails(centre.size))
        return cls(coordinates=coordinates, mixture=mixture, transform=transform)

    @property
    def _width(self) -> float:
        """Of each component's twin."""
        return 1 + 1.2 / math.sqrt(self.dimension)

    def _defended(self) -> Mixture:
        """The components, and then a wide twin of each."""
        own = (
            self.mixture.joined(self.seen(self.modes), self.ON_MODES)
            if self.modes
            else self.mixture
        )
        if own.weights.size > 1:  # one more that spans them all, and the gaps between
            mean, factor = own.moments()
            own = own.joined(Mixture.of(np.ones(1), mean[None], factor[None], 4), self.SPANNING)
        twins = Mixture.of(np.sqrt(own.weights), own.means, self._width * own.factors, 3)
        return own.joined(twins, self.DEFENSIVE / (4 if self.is_plain else 1))

    def log_density(self, positions: Matrix) -> Vector:
        points, log_jacobians, _ = self.learnt.of(Draws(positions, np.zeros(())))
        return np.asarray(
            transformed_density(self._defended(), self.transform, points) - log_jacobians
        )

    def transformed(self, positions: Matrix) -> Matrix:
        """As the mixture sees them."""
        return self.transform.apply(self.learnt.points(positions))

    def seen(self, mixture: Mixture) -> Mixture:
        """A mixture over positions, linearised into the mixture's own coordinates."""
        if not self.learnt and np.all(self.transform.powers == 1):
            return mixture
        means, ends = mixture.means, mixture.means[:, None] + 0.1 * mixture.factors.mT
        columns = (self.transformed(ends) - self.transformed(means)[:, None]) / 0.1
        factors = np.array([triangular(each.T) for each in columns])
        means, sizes = self.transformed(means), np.diagonal(factors, axis1=1, axis2=2)
        if not np.isfinite(np.log(sizes) + means).all():
            raise np.linalg.LinAlgError("These coordinates overflow at a mode.")
        return replace(mixture, means=means, factors=factors)

    def extended(self, tops: Mixture, modes: Mixture | None) -> Self:
        """With components for these tops. Both are over positions."""
        transform = PowerTransform.identity(self.dimension) if modes else self.transform
        known, fit = (
            carried(self.mixture, self.transform, transform),
            replace(self, transform=transform, modes=modes),
        )
        return replace(fit, mixture=known.joined(fit.seen(tops), 0.4))

    def draw(self, rng: np.random.Generator, count: int) -> Matrix:
        """For a block that is the whole position."""
        draws = fitted.Draws(positions=np.zeros((count, self.dimension)))
        fitted.draw(self.proposal(rng), draws)
        return draws.positions

    def proposal(self, rng: np.random.Generator) -> Proposal:
        whole = self._defended()
        count = whole.weights.size // 2
        return Proposal(
            coordinates=self.coordinates,
            rng=rng,
            change=self.learnt.compiled(),
            point=np.zeros(self.dimension),
            centre=self.transform.centre,
            scale=self.transform.scale,
            powers=self.transform.powers,
            means=whole.means[:count],
            factors=whole.factors[:count],
            inverse_factors=np.linalg.inv(whole.factors[:count]),
            weights=whole.weights,
            widths=np.repeat([1.0, self._width], count),
            freedoms=whole.freedoms,
            log_constants=whole.log_constants() - self.learnt.log_constant,
            heavy=self.heavy,
            noise=np.zeros(self.dimension),
            memberships=[
                Membership(
                    at=np.full(self.dimension, np.nan),
                    transformed=np.zeros(self.dimension),
                    distances=np.zeros(whole.weights.size),
                    shares=np.zeros(whole.weights.size),
                )
                for _ in range(2)
            ],
        )

    @property
    def shares(self) -> tuple[float, float, float]:
        """Of independent, local and partial moves. A worse fit relies more on the last two."""
        distrust = float(np.clip(1 - self.acceptance / 0.5, 0, 1))
        local, partial = (
            self.LOCAL * (0.5 if self.is_plain else 1) + 0.1 * distrust,
            0.6 * distrust**2,
        )
        return 1 - local - partial, local, partial

    def steps(self, density: Density) -> dict[str, Step]:
        proposal, (independent, local, partial) = self.proposal(density.proposal_rng), self.shares
        size = self._step_size("local", 2 / math.sqrt(self.dimension))
        steps = {
            "independent": step_of(fitted.independent, proposal, share=independent, step_size=size),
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
        learnt, draws = window.learnt_from(self.coordinates, self.learnt)
        # Chains that are slow to cross a curved ridge still trace its shape with every move.
        moves = np.any(np.diff(draws.points, axis=1), axis=2).sum()
        ess = max(ess, moves / (3 * self.dimension), 4)
        fit = replace(self, acceptance=window.acceptances.get("independent", self.acceptance))
        with contextlib.suppress(np.linalg.LinAlgError):
            return fit.fitted_to(learnt, draws, ess, self.dimension == window.positions.shape[2])
        return fit

    def fitted_to(self, learnt: Coordinates, draws: Draws, ess: float, is_whole: bool) -> Self:
        """The draws are by chain, in these coordinates. Only a whole position has their density."""
        (points, log_densities, _), mixture, transform = draws, self.mixture, self.transform
        known = log_densities if is_whole and self.acceptance > self.NEAR else None
        if learnt is not self.learnt:
            mixture, transform = first_fit(points, ess, may_transform=not self.modes)
            if self.modes:
                modes = replace(self, learnt=learnt, transform=transform).seen(self.modes)
                mixture = mixture.joined(modes, 0.5)
        mixture, transform = refit(
            mixture, transform, points, ess, known, may_transform=not self.modes
        )
        fit = replace(self, learnt=learnt, mixture=mixture, transform=transform, heavy=math.inf)
        fit._defended()  # raises now, if the modes cannot be seen in these coordinates
        if not is_whole:
            return fit
        if not fit.is_plain and ess > 10 * self.dimension:
            fit = replace(fit, mixture=widened(mixture, transform, points, ess, log_densities))
        stride = 1 + points.shape[1] // 200
        return fit.with_weights_of(points[:, ::stride], log_densities[:, ::stride])

    def with_weights_of(self, points: Array, log_densities: Array) -> Self:
        weights = log_weights(self.mixture, self.transform, points, log_densities)
        return replace(self, heavy=float(np.median(weights)) + math.log(self.HEAVY))

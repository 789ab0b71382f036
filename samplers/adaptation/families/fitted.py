"""Tuning the fitted proposal, and the shares of its three moves."""

import math
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families.base import Family, Guess, walk_acceptance
from samplers.adaptation.mixture import Mixture, lightest_tails
from samplers.adaptation.refit import log_weights, refit, widened
from samplers.adaptation.warp import Warp
from samplers.adaptation.window import Window
from samplers.chain.steps import step_of
from samplers.kernels import fitted
from samplers.kernels.density import Density
from samplers.kernels.proposal import Membership, Proposal
from samplers.kernels.stage import Step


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

    @classmethod
    def first(cls, guess: Guess) -> Self:
        coordinates, centre, factor, modes = guess
        warp = Warp.identity(coordinates.size)
        if modes and modes.weights.size > 1:
            evened = Mixture.of(np.sqrt(modes.weights), modes.means, modes.factors, 8)
            return cls(coordinates=coordinates, mixture=modes, warp=warp, modes=evened)
        factor = np.eye(coordinates.size) if factor is None else factor
        mixture = Mixture.of(np.ones(1), centre[None], factor[None], lightest_tails(centre.size))
        return cls(coordinates=coordinates, mixture=mixture, warp=warp)

    def proposal(self) -> Proposal:
        own = self.mixture.joined(self.modes, self.ANCHORED) if self.modes else self.mixture
        if own.weights.size > 1:  # one more that spans them all, and the gaps between
            mean, factor = own.moments()
            own = own.joined(Mixture.of(np.ones(1), mean[None], factor[None], 4), self.SPANNING)
        width = 1 + 1.2 / math.sqrt(self.dimension)
        twins = Mixture.of(np.sqrt(own.weights), own.means, width * own.factors, 3)
        whole = own.joined(twins, self.DEFENSIVE / (4 if self.is_plain else 1))
        return Proposal(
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
                Membership(
                    at=np.full(self.dimension, np.nan),
                    transformed=np.zeros(self.dimension),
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
        local = self.LOCAL * (0.5 if self.is_plain else 1) + 0.1 * distrust
        partial = 0.6 * distrust**2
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
        fit = replace(self, mixture=mixture, warp=warp, heavy=math.inf, acceptance=acceptance)
        if not is_whole:
            return fit
        if not fit.is_plain and ess > 10 * self.dimension:
            mixture = widened(mixture, warp, draws, ess, window.log_densities)
        stride = 1 + draws.shape[1] // 200
        weights = log_weights(mixture, warp, draws[:, ::stride], window.log_densities[:, ::stride])
        return replace(fit, mixture=mixture, heavy=float(np.median(weights)) + math.log(self.HEAVY))

"""The tops that the search finds, and which of them matter."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from samplers.adaptation.mixture import Mixture, lightest_tails
from samplers.arrays import Indices, Vector

MOST_PEAKS = 24
NEGLIGIBLE = 25.0  # a peak this far below the best in log mass is not even measured
CLOSE_FIT = 1.0  # in log-density
REAL_MODE = 9.0  # in log mass below the best: a share of one in 8,000


class Peak(msgspec.Struct, frozen=True):
    position: np.ndarray
    log_density: float
    factor: np.ndarray  # of the covariance over the continuous coordinates
    is_top: bool  # False where the search gave up
    misfit: float = np.inf  # of the normal approximation, in log-density, at its own draws
    is_measured: bool = False
    visits: int = 1
    is_rough: bool = False  # curvature cannot measure it, as where a wall cuts it off

    @property
    def is_sound(self) -> bool:
        """A top that is nothing like a normal, such as a funnel's tip, misleads."""
        return self.misfit < 5 + 2 * len(self.factor)

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.factor)[1])

    def holds(self, position: Vector, log_density: float, moving: Indices, reach: float) -> bool:
        """Whether a point lies on this peak's own quadratic cap."""
        slack = self.misfit if self.is_rough and self.is_sound else 0.0
        is_level = abs(self.log_density - log_density) < 0.5 + slack + 1.5 * (reach + slack)
        if not is_level or np.any(np.delete(position - self.position, moving)):  # spares a solve
            return False
        offset = np.linalg.lstsq(self.factor, (position - self.position)[moving], rcond=0)[0]
        drop = 0.5 * offset @ offset
        error = abs(self.log_density - drop - log_density)
        return bool(drop < reach + slack and error < 0.5 + slack + 0.5 * drop)


def _standing(peak: Peak) -> tuple[bool, bool, bool, float]:
    return peak.is_sound, peak.is_measured, peak.is_top, peak.log_density


def distinct(peaks: list[Peak], moving: Indices) -> list[Peak]:
    """One peak for each place, the highest first, with the number of searches that ended there."""
    kept: list[Peak] = []
    usable = (peak for peak in peaks if np.all(np.isfinite(peak.factor)))
    # The better known stands for both, lest a mode be dropped with a climb that gave up on it.
    for peak in sorted(usable, key=_standing, reverse=True):
        for i, other in enumerate(kept):
            if other.holds(peak.position, peak.log_density, moving, 1.0):
                kept[i] = replace(other, visits=other.visits + peak.visits)
                break
        else:
            kept.append(peak)
    return sorted(kept, key=lambda peak: -peak.log_density)


def worth_measuring(peaks: list[Peak]) -> list[Peak]:
    """BFGS's own covariance is rough, so a peak stays if its height or mass is near the best."""
    tops = [peak for peak in peaks if peak.is_top]
    height = max((peak.log_density for peak in peaks), default=0.0)
    mass = max((peak.log_mass for peak in tops), default=0.0)
    near = [
        p for p in tops if p.log_density > height - NEGLIGIBLE or p.log_mass > mass - NEGLIGIBLE
    ]
    return near[:MOST_PEAKS]


def with_second_chances(peaks: list[Peak]) -> list[Peak]:
    """Of several peaks, each must be weighed: by a chain, where the normal fits it ill."""
    if len(peaks) < 2:
        return peaks
    return [
        replace(peak, is_measured=False, is_rough=True)
        if peak.is_measured and not (peak.misfit < CLOSE_FIT or peak.is_rough)
        else peak
        for peak in peaks
    ]


def real_modes(peaks: list[Peak], summit: float) -> list[Peak]:
    """The heaviest first, without those that lie in a neck."""
    sound = [peak for peak in peaks if peak.is_sound]
    margin = 5 + max((len(peak.factor) for peak in peaks), default=0)
    if all(peak.log_density < summit - margin for peak in sound):
        modes = [peak for peak in sound if not peak.is_rough]
    else:  # a sound peak explains the summit, so there is no neck and any top may be a mode
        modes = peaks
    least = max((peak.log_mass for peak in modes if peak.is_sound), default=np.inf) - REAL_MODE
    return sorted((peak for peak in modes if peak.log_mass > least), key=lambda p: -p.log_mass)


def spread_out(peaks: list[Peak]) -> list[Peak]:
    def gap(peak: Peak, other: Peak) -> Any:
        return np.linalg.norm(peak.position - other.position)

    order, rest = peaks[:1], list(range(1, len(peaks)))
    while rest:
        rest.sort(key=lambda i: min(gap(peaks[i], other) for other in order))
        order.append(peaks[rest.pop()])
    return order


def as_mixture(peaks: list[Peak]) -> Mixture:
    masses = np.array([peak.log_mass for peak in peaks])
    means, factors = np.array([p.position for p in peaks]), np.array([p.factor for p in peaks])
    return Mixture.of(np.exp(masses - masses.max()), means, factors, lightest_tails(means.shape[1]))

"""What one window of warm-up shows: how well the chains mixed, and whether they agree."""

from dataclasses import dataclass, field, replace

import numpy as np

from samplers.adaptation.hubs import relearnt
from samplers.arrays import Array, Indices, Vector
from samplers.chain.coordinates import Coordinates, Draws
from samplers.diagnostics import FEWEST_DRAWS, effective_size, halves, scale_reduction

MOST_COLUMNS = 48  # the slowest, by their lag-one correlation


@dataclass
class Window:
    positions: Array  # chain by draw by coordinate, without the window's first part
    gradients: Array | None
    log_densities: Array
    acceptances: dict[str, float]  # by step
    step_sizes: dict[str, float]
    steps: int  # behind these draws, in all chains
    evaluations: int
    divergences: int
    worst_ess: float = 0.0
    typical_ess: float = 0.0
    rhat: float = np.inf
    own_ess: float = 0.0  # the worst that a chain shows by itself
    may_change: bool = True  # the coordinates
    _learnt: dict[bytes, Coordinates] = field(default_factory=dict)

    def measure(self, others: Array) -> None:
        """`others` are the further columns that must mix: chain by draw by column."""
        columns = np.moveaxis(others, 2, 0)
        columns = columns[np.ptp(columns, axis=(1, 2)) > 1e-11 * np.abs(columns).max(axis=(1, 2))]
        if not len(columns) or columns.shape[2] < FEWEST_DRAWS // 2:
            self.worst_ess = self.typical_ess = self.own_ess = 1.0
            return
        centre = np.median(columns, axis=(1, 2), keepdims=True)
        size = np.abs(columns - centre).mean(axis=(1, 2), keepdims=True)
        tamed = np.arcsinh((columns - centre) / size)  # so that heavy tails have moments
        columns = np.concatenate([tamed, np.abs(tamed)])
        order = np.argsort(_roughness(columns))
        slowest = columns[order[:MOST_COLUMNS]]
        spaced = columns[order[np.linspace(0, len(order) - 1, 5).astype(int)]]
        ess = effective_size(halves(slowest))
        self.worst_ess = float(ess.min())
        self.typical_ess = float(np.median(effective_size(halves(spaced))))
        rhats = np.nan_to_num(scale_reduction(halves(slowest)), nan=1.0)
        self.rhat = float(rhats.max())
        apart = slowest[rhats.argmax()]
        sizes = effective_size(halves(apart[:, None]))
        self.own_ess = float(np.where(np.ptp(apart, axis=1) > 0, sizes, apart.shape[1]).min())

    def learnt_from(self, coordinates: Indices, present: Coordinates) -> tuple[Coordinates, Draws]:
        """The best coordinates for a block, worked out once, and the draws in them."""
        gradients = None if self.gradients is None else self.gradients[..., coordinates]
        draws = Draws(self.positions[..., coordinates], self.log_densities, gradients)
        if (key := coordinates.tobytes()) not in self._learnt:
            rows = Draws(*(p if p is None else np.concatenate(p) for p in draws))  # type: ignore[arg-type]
            self._learnt[key] = relearnt(present, rows) if self.may_change else present
        learnt = self._learnt[key]
        return learnt, learnt.of(draws)

    def as_given(self) -> "Window":
        """For a fit in the model's own coordinates."""
        return replace(self, may_change=False, _learnt={})

    def of_steps(self, suffix: str) -> "Window":
        """With only one block's steps, under their plain names."""

        def own(by_label: dict[str, float]) -> dict[str, float]:
            return {k.removesuffix(suffix): v for k, v in by_label.items() if k.endswith(suffix)}

        return replace(self, acceptances=own(self.acceptances), step_sizes=own(self.step_sizes))

    @property
    def efficiency(self) -> float:
        """Effective draws an evaluation at worst, less the one that even a still chain shows."""
        gained = max(self.worst_ess - len(self.positions), 0.2 * self.worst_ess)
        return gained / max(self.evaluations, 1)


def _roughness(columns: Array) -> Vector:
    return np.asarray(np.diff(columns).var(axis=(1, 2)) / (columns.var(axis=(1, 2)) + 1e-300))

"""What a chain gives, and where its random numbers come from."""

import msgspec
import numpy as np

from samplers.arrays import Matrix

Rows = dict[str, Matrix]
"""Named groups of columns. A chain gives rows by columns; the coordinator stacks the chains."""


class Snapshot(msgspec.Struct, frozen=True):
    """All that a chain needs to go on, as plain arrays."""

    rows: int
    generator: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    points: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    positions: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    adaptation: dict[str, tuple[float, int, float]] = {}
    counters: list[int] = []
    log_weight: float = 0.0


def generator_for(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))

"""The diagnostics of each scalar by itself."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from runner.columns import Sample
from runner.convergence.findings import Circumstances
from samplers import diagnostics
from samplers.arrays import Array, Indices, Vector

THREADS = min(os.cpu_count() or 1, 8)
DEPENDENT = 0.4  # a share of the ESS below which chains are taken to move together
PART_VALUES = 1 << 17  # what one thread takes at a time, so that it stays in cache


class Scalars(NamedTuple):
    columns: Indices
    rhat: Vector
    ess_bulk: Vector
    ess_tail: Vector
    error: Vector  # of the mean; 0 unless asked for
    lowest: Array  # column by chain
    highest: Array

    @property
    def finite(self) -> Array:
        return np.asarray(np.all(np.isfinite(self.lowest) & np.isfinite(self.highest), axis=1))

    @property
    def constant(self) -> Array:
        return diagnostics.is_constant(self.lowest.min(axis=1), self.highest.max(axis=1))

    @property
    def ess(self) -> Vector:
        return np.minimum(self.ess_bulk, self.ess_tail)

    def where(self, chosen: Array) -> "Scalars":
        return Scalars(*(field[chosen] for field in self))


def examine(sample: Sample, columns: Indices, given: Circumstances, errors: bool) -> Scalars:
    @np.errstate(all="ignore")
    def measured(part: Array) -> tuple[Array, ...]:
        error = diagnostics.standard_error(part) if errors else np.zeros(len(part))
        rhat, bulk, tail = diagnostics.measure(part, given.groups)
        if given.is_foreign and sample.chains > 1:
            share = diagnostics.independent_share(part)
            share[(share > DEPENDENT) & (not given.is_ensemble)] = 1.0
            bulk, tail, error = bulk * share, tail * share, error / np.sqrt(share)
        return rhat, bulk, tail, error, part.min(axis=2), part.max(axis=2)

    results: list[tuple[Array, ...]] = []
    with ThreadPoolExecutor(THREADS) as threads:
        for block in sample.blocks(columns):
            parts = np.array_split(block, min(1 + block.size // PART_VALUES, len(block)))
            results += threads.map(measured, parts) if len(parts) > 1 else [measured(block)]
    return Scalars(columns, *map(np.concatenate, zip(*results, strict=True)))

"""Named arrays of draws as numbered scalar columns, read a few at a time."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np

from samplers.arrays import Array, Indices
from samplers.errors import InputError, suggestion
from samplers.model.variable import Variable

BLOCK_VALUES = 1 << 22


@dataclasses.dataclass
class Sample:
    """Equal-length chains. The posterior's columns come first, then the sampler's statistics."""

    chains: int
    draws: int
    posterior: list[Variable]
    statistics: list[Variable]
    reader: Callable[[Indices, int], Array]  # of these columns, from this draw on
    arrays: Sequence[Any] = ()

    @classmethod
    def of(
        cls, arrays: Sequence[Any], posterior: list[Variable], stats: list[Variable]
    ) -> "Sample":
        chains, draws = arrays[0].shape[:2]
        reader = functools.partial(read_columns, arrays, stop=draws)
        return cls(chains, draws, posterior, stats, reader, arrays)

    def read(self, columns: Indices) -> Array:
        """Ascending columns, as column by chain by draw."""
        return self.reader(columns, 0)

    def latest(self, draws: int) -> "Sample":
        skip = max(self.draws - draws, 0)
        return Sample(
            self.chains,
            self.draws - skip,
            self.posterior,
            self.statistics,
            lambda columns, start: self.reader(columns, skip + start),
        )

    def unwrapped(self) -> "Sample":
        """Each periodic scalar within half a period of its mean direction, so that it has no seam.

        Such values may lie beyond the bounds, and are for statistics and plots only.
        """
        periods: dict[int, Any] = {
            int(start) + element: variable.bounds_of(element)
            for variable, start in zip(self.posterior, self._edges, strict=False)
            for element in variable.periodic
        }

        def reader(columns: Indices, start: int) -> Array:
            block = self.reader(columns, start)
            for at in np.flatnonzero(np.isin(columns, list(periods))):
                block[at] = unwrapped(block[at], *periods[columns[at]])
            return block

        return dataclasses.replace(self, reader=reader) if periods else self

    @functools.cached_property
    def _edges(self) -> Indices:
        return np.cumsum([0, *(v.size for v in self.posterior + self.statistics)])

    @property
    def posterior_width(self) -> int:
        return int(self._edges[len(self.posterior)])

    def columns(self, name: str, *, statistic: bool = False) -> Indices:
        """None of them if there is no such name."""
        skip, among = (len(self.posterior), self.statistics) if statistic else (0, self.posterior)
        for number, variable in enumerate(among, skip):
            if variable.name == name:
                return np.arange(self._edges[number], self._edges[number + 1])
        return np.arange(0)

    def steady_columns(self, names: Sequence[str] = ()) -> Indices:
        """Of these variables or scalars, in order; by default, of all whose length is fixed."""
        steady = [v.name for v in self.posterior if not v.count]
        if not names:
            is_steady = [not variable.count for variable in self.posterior]
            return np.flatnonzero(np.repeat(is_steady, [v.size for v in self.posterior]))
        chosen = []
        for name in names:
            owner = name if name in steady else name.partition("[")[0]
            labels = {self.label(c): c for c in self.columns(owner)} if owner in steady else {}
            if name in steady:
                chosen += self.columns(name).tolist()
            elif name in labels:
                chosen.append(labels[name])
            else:
                raise InputError(f"The run has no {name!r}. {suggestion(name, labels or steady)}")
        return np.array(list(dict.fromkeys(chosen)))

    def natural_density(self) -> tuple[Array, bool]:
        """The log-density of each draw, and whether the transforms' Jacobians are out of it."""
        jacobians = self.statistic("log_jacobian")
        return self.statistic("lp")[0] - jacobians.sum(axis=0), bool(jacobians.size)

    def statistic(self, name: str) -> Array:
        return self.read(self.columns(name, statistic=True))

    def rows(self, start: int, stop: int) -> Array:
        """These draws of the whole posterior: chain by draw by column."""
        columns = np.arange(self.posterior_width)
        return np.moveaxis(read_columns(self.arrays, columns, start, stop), 0, 2)

    def place(self, column: int) -> tuple[Variable, int]:
        number = int(np.searchsorted(self._edges, column, side="right")) - 1
        return (self.posterior + self.statistics)[number], int(column - self._edges[number])

    def label(self, column: SupportsIndex) -> str:
        variable, element = self.place(operator.index(column))
        return variable.label(element)

    def spaced(self, columns: Indices, stride: int) -> Array:
        return np.concatenate([block[..., ::stride].copy() for block in self.blocks(columns)])

    def blocks(self, columns: Indices) -> Iterator[Array]:
        """These columns in bounded memory: one column at a time, if need be."""
        step = max(BLOCK_VALUES // max(self.chains * self.draws, 1), 1)
        for start in range(0, len(columns), step):
            yield self.read(columns[start : start + step])


def unwrapped(draws: Array, low: float, high: float) -> Array:
    period = high - low
    mean = np.angle(np.exp(2j * np.pi * (draws - low) / period).sum()) / (2 * np.pi) % 1
    return np.asarray(draws - period * np.rint((draws - low) / period - mean))


def read_columns(
    arrays: Sequence[Any], columns: Indices, start: int, stop: int, out: Array | None = None
) -> Array:
    """From anything sliceable that is chain by draw by its own shape."""
    chains = arrays[0].shape[0]
    out = np.empty((len(columns), chains, stop - start)) if out is None else out
    edges = np.cumsum([0, *(math.prod(array.shape[2:]) for array in arrays)])
    owners = np.searchsorted(edges, columns, side="right") - 1
    breaks = np.flatnonzero((np.diff(owners) > 0) | (np.diff(columns) > 64)) + 1
    for near in np.split(np.arange(len(columns)), breaks) if len(columns) else ():
        array, shape = arrays[owners[near[0]]], arrays[owners[near[0]]].shape[2:]
        at = np.unravel_index(columns[near] - edges[owners[near[0]]], shape) if shape else ()
        box = [slice(int(axis.min()), int(axis.max()) + 1) for axis in at]
        stripe = max(BLOCK_VALUES // (chains * math.prod(s.stop - s.start for s in box)), 1)
        for first in range(start, stop, stripe):
            last = min(first + stripe, stop)
            part = np.asarray(array[:, first:last, *box])
            if part[0, 0].size > len(near):
                part = part[:, :, *(axis - axis.min() for axis in at)]
            chosen = np.moveaxis(part.reshape(chains, last - first, -1), 2, 0)
            out[near[0] : near[-1] + 1, :, first - start : last - start] = chosen
    return out

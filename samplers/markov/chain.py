"""A transition matrix, checked, and what follows from it."""

import bisect
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from samplers.arrays import Array, Indices, Vector
from samplers.errors import InputError, suggestion
from samplers.markov import mixing_time
from samplers.markov.mixing_time import MixingTime
from samplers.markov.stationary import Equilibrium, equilibrium
from samplers.monte_carlo import Seed

LONGEST_PATH = 10_000_000
ROUNDING = 2e-6  # allowed in a row's sum, as after printing six digits
MOST_DENSE_RESULT = 10**7  # values


class MarkovChain:
    def __init__(self, matrix: Any, states: Sequence[Any] | None = None) -> None:
        try:
            self.matrix = sparse.csr_array(matrix, dtype=float, copy=True)
        except (TypeError, ValueError):
            raise InputError("A transition matrix must be a table of numbers.") from None
        self.size = self.matrix.shape[0]
        if self.matrix.shape != (self.size, self.size) or not self.size:
            raise InputError(f"A transition matrix must be square, not {self.matrix.shape}.")
        self.states = list(range(self.size) if states is None else states)
        self._numbers = {state: number for number, state in enumerate(self.states)}
        if not len(self._numbers) == len(self.states) == self.size:
            raise InputError(f"The {self.size} states need {self.size} different names.")
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        self.matrix.data /= np.repeat(self._checked_sums(), np.diff(self.matrix.indptr))

    def _checked_sums(self) -> Vector:
        entries, sums = self.matrix.tocoo(), self.matrix.sum(axis=1)
        if not (valid := entries.data >= 0).all():
            at = valid.argmin()
            start, end = self.states[entries.row[at]], self.states[entries.col[at]]
            raise InputError(f"The probability from {start!r} to {end!r} is {entries.data[at]}.")
        if not (whole := np.abs(sums - 1) <= ROUNDING).all():
            row = whole.argmin()
            transposed = np.allclose(self.matrix.sum(axis=0), 1)
            advice = "Its columns do: transpose it." if transposed else "Write a third as 1/3."
            raise InputError(
                f"The row of {self.states[row]!r} sums to {sums[row]:.8g}, not 1. {advice}"
            )
        return np.asarray(sums)

    @functools.cached_property
    def closed_classes(self) -> list[Indices]:
        """The sets of states that reach each other and nothing else."""
        _, classes = csgraph.connected_components(self.matrix, connection="strong")
        starts, ends = (classes[states] for states in self.matrix.nonzero())
        closed = np.flatnonzero(~np.isin(classes, starts[starts != ends]))
        closed = closed[np.argsort(classes[closed], kind="stable")]
        members = np.split(closed, np.flatnonzero(np.diff(classes[closed])) + 1)
        return sorted(members, key=lambda states: states[0])

    @property
    def is_irreducible(self) -> bool:
        return bool(len(self.closed_classes[0]) == self.size)

    @functools.cached_property
    def _equilibria(self) -> list[Equilibrium]:
        absorbed = Equilibrium(np.zeros(1), True)
        return [
            equilibrium(self.matrix[s][:, s]) if len(s) > 1 else absorbed
            for s in self.closed_classes
        ]

    @property
    def stationary_distributions(self) -> Any:
        """One row a closed class; every mixture of them is stationary too. Sparse if huge."""
        classes = self.closed_classes
        weights = np.exp(np.concatenate([each.log_weights for each in self._equilibria]))
        ends = np.cumsum([0, *map(len, classes)])
        rows = sparse.csr_array((weights, np.concatenate(classes), ends), (len(classes), self.size))
        return rows.toarray() if len(classes) * self.size <= MOST_DENSE_RESULT else rows

    @property
    def stationary(self) -> Vector:
        if len(self.closed_classes) > 1:
            raise InputError(
                "This chain has several stationary distributions: see `stationary_distributions`."
            )
        return np.asarray(self.stationary_distributions[0])

    @property
    def is_reversible(self) -> bool:
        """Whether detailed balance holds for its stationary distributions."""
        return all(each.is_reversible for each in self._equilibria)

    @functools.cached_property
    def period(self) -> int:
        """With several closed classes, the least common multiple of theirs."""
        roots = [states[0] for states in self.closed_classes]
        depths, _, sources = csgraph.dijkstra(
            self.matrix, indices=roots, unweighted=True, min_only=True, return_predecessors=True
        )
        starts, ends = self.matrix.nonzero()
        inside, periods = np.isfinite(depths[starts]), np.zeros(self.size, dtype=int)
        starts, ends = starts[inside], ends[inside]
        np.gcd.at(periods, sources[starts], (depths[starts] + 1 - depths[ends]).astype(int))
        return math.lcm(*periods[roots].tolist())

    def mixing_time(self, distance: float = 0.25) -> MixingTime:
        """The steps until, from any state, the total variation from stationarity is this small."""
        if not 0 < distance < 1:
            raise InputError("The distance must lie between 0 and 1.")
        if len(self.closed_classes) > 1 or self.period > 1:
            return MixingTime(None, "never")
        if self.size <= mixing_time.MOST_EXACT:
            return mixing_time.exact(self.matrix.toarray(), self.stationary, distance)
        if not self.is_irreducible:
            return MixingTime(None, "unknown")
        return mixing_time.bound(self.matrix, self._equilibria[0].log_weights, distance)

    def _start(self, start: Any) -> Vector:
        if np.ndim(start) == 0:
            if start not in self._numbers:
                advice = suggestion(str(start), map(str, self.states))
                raise InputError(f"There is no state {start!r}. {advice}")
            return np.asarray(np.arange(self.size) == self._numbers[start], dtype=float)
        weights = np.asarray(start, dtype=float)
        if (
            weights.shape != (self.size,)
            or weights.min() < 0
            or not abs(weights.sum() - 1) <= ROUNDING
        ):
            raise InputError(f"A start is a state, or {self.size} probabilities that sum to 1.")
        return np.asarray(weights / weights.sum())

    def distribution(self, start: Any, steps: int) -> Vector:
        """After this many steps from a state or a distribution."""
        weights, backward = self._start(start), self.matrix.T.tocsr()
        if steps < 0:
            raise InputError("The number of steps cannot be negative.")
        if (
            steps * (self.matrix.nnz + 3000) > self.size**3
            and self.size <= 2 * mixing_time.MOST_EXACT
        ):
            power = self.matrix.toarray()
            for bit in reversed(f"{steps:b}"):
                weights = weights @ power if bit == "1" else weights
                power = mixing_time.product(power, power)
            return weights
        for _ in range(steps):
            weights = backward @ weights
        return weights

    def simulate(self, start: Any, steps: int, *, rng: Seed = None) -> Array:
        """The states visited, the start included."""
        if not 0 <= steps <= LONGEST_PATH:
            raise InputError(f"A path has 0 to {LONGEST_PATH:,} steps, not {steps:,}.")
        rng, matrix = np.random.default_rng(rng), self.matrix

        @functools.cache
        def row(state: int) -> tuple[list[float], list[int]]:
            span = slice(*matrix.indptr[state : state + 2])
            return np.cumsum(matrix.data[span])[:-1].tolist(), matrix.indices[span].tolist()

        path = [int(rng.choice(self.size, p=self._start(start)))]
        for uniform in rng.random(steps).tolist():
            thresholds, targets = row(path[-1])
            path.append(targets[bisect.bisect(thresholds, uniform)])
        return np.asarray(np.asarray(self.states)[path])


def metropolis_hastings(
    target: ArrayLike, proposal: Any, states: Sequence[Any] | None = None
) -> MarkovChain:
    """The chain that proposes by this matrix, and is in detailed balance with these weights."""
    proposing, weights = MarkovChain(proposal, states), np.asarray(target, dtype=float)
    if weights.shape != (proposing.size,) or not (
        np.all(weights >= 0) and 0 < weights.sum() < np.inf
    ):
        raise InputError(f"The target must be {proposing.size} weights, none negative, not all 0.")
    offers = proposing.matrix.tocoo()
    starts, ends = offers.coords
    with np.errstate(divide="ignore", invalid="ignore"):
        returns = proposing.matrix[ends, starts] * weights[ends] / weights[starts]
    accepted = np.fmin(offers.data, returns)  # from a state of weight 0, anything is accepted
    rejected = np.bincount(starts, offers.data - accepted, proposing.size)
    moves = sparse.csr_array((accepted, (starts, ends)), shape=offers.shape)
    return MarkovChain(moves + sparse.diags_array(rejected), states)

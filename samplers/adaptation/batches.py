"""Work that needs the density is a generator: it yields a batch of points and is sent their values.

So it neither knows nor depends on who evaluates them, and many such jobs can share one batch.
"""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.density import Density
from samplers.model.program import Program

Result = TypeVar("Result")
# The columns of a batch's values. The gradient follows, if it was asked for, and then any blobs.
CALLS, LOG_PRIOR, LOG_LIKELIHOOD, LOG_DENSITY, GRADIENT = range(5)


class Batch(NamedTuple):
    positions: Matrix
    with_gradient: bool = False

    def blank(self, program: Program) -> Matrix:
        width = GRADIENT + self.with_gradient * self.positions.shape[1] + program.blob_size
        return np.zeros((len(self.positions), width))


Job = Generator[Batch, Matrix, Result]


def evaluated(density: Density, batch: Batch) -> Matrix:
    target, point, values = density.target, density.target.current, batch.blank(density.program)
    if density.batched and not batch.with_gradient:
        density.evaluate_ahead(batch.positions)
    for position, row in zip(batch.positions, values, strict=True):
        before, log_density = target.evaluations, density.at(position, gradient=batch.with_gradient)
        row[:GRADIENT] = (
            target.evaluations - before,
            point.log_prior,
            point.log_likelihood,
            log_density,
        )
        if batch.with_gradient and log_density > -np.inf:
            row[GRADIENT : GRADIENT + position.size] = point.gradient
        if point.blobs.size:
            row[-point.blobs.size :] = point.blobs
    return values


@np.errstate(all="ignore")
def completed(job: Job[Result], evaluate: Callable[[Batch], Matrix]) -> Result:
    try:
        batch = next(job)
        while True:
            batch = job.send(evaluate(batch))
    except StopIteration as end:
        result: Result = end.value
        return result


def together(jobs: Iterable[Job[Result]]) -> Job[list[Result]]:
    """Runs them side by side, with their batches joined."""
    running, results, answers = dict(enumerate(jobs)), dict[int, Result](), dict[int, Matrix]()
    while True:
        batches = {}
        for number, job in list(running.items()):
            try:
                batches[number] = job.send(answers[number]) if answers else next(job)
            except StopIteration as end:
                results[number] = end.value
                del running[number]
        if not batches:
            return [results[number] for number in sorted(results)]
        parts, needs = zip(*batches.values(), strict=True)
        values = yield Batch(np.concatenate(parts), any(needs))
        ends = np.cumsum([len(part) for part in parts])[:-1]
        answers = dict(zip(batches, np.split(values, ends), strict=True))


class Space:
    """The continuous coordinates of a program, as jobs move in them."""

    def __init__(self, program: Program, moving: Indices, rng: np.random.Generator) -> None:
        self.program, self.moving, self.rng = program, moving, rng
        self.size, self.has_gradient = moving.size, program.has_gradient
        self.is_curved = np.isin(moving, program.layout.curved)
        is_bounded = np.isfinite(program.layout.natural_bounds).any(axis=0)[moving]
        self.is_logarithm = self.is_curved | is_bounded  # by our transform or by a front end's
        self.spent = 0  # points that were asked for

    def moved(self, position: Vector, shifts: Matrix) -> Matrix:
        positions = np.repeat(position[None], len(shifts), axis=0)
        positions[:, self.moving] += shifts
        return positions

    def values(self, positions: Matrix, with_gradient: bool) -> Job[tuple[Vector, Matrix]]:
        """The log-densities, and their gradients in the moving coordinates if those are wanted."""
        self.spent += len(positions)
        batch = Batch(positions, with_gradient)
        values = (yield batch) if len(positions) else batch.blank(self.program)
        return values[:, LOG_DENSITY], values[
            :, GRADIENT + self.moving[: self.size * with_gradient]
        ]

    def log_densities(self, positions: Matrix) -> Job[Vector]:
        return (yield from self.values(positions, False))[0]

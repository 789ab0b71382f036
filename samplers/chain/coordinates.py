"""A learnt change of coordinates, which straightens bent ridges and opens funnels."""

from typing import NamedTuple

import msgspec
import numpy as np

from samplers.arrays import Array, Indices, Matrix
from samplers.kernels import coordinates as kernel

REACH = 10.0  # standard deviations of a hub


class Draws(NamedTuple):
    """With any leading axes."""

    points: Array
    log_densities: Array
    gradients: Array | None = None


class Coordinates(msgspec.Struct, frozen=True):
    """See `kernels.coordinates`. By default they are the model's own."""

    hubs: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    effects: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    centre: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    scale: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    basis: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    # Effect by predictor by feature, and effect by product.
    terms: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0, 0)))
    bends: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))

    def __bool__(self) -> bool:
        return bool(self.effects.size)

    @property
    def log_constant(self) -> float:
        """Of the Jacobian, which the kernels leave out."""
        return float(np.log(self.scale[self.effects]).sum())

    def reach(self, positions: Matrix) -> bool:
        """Whether these lie near enough to the draws that the coordinates were learnt from."""
        offsets = (positions[:, self.hubs] - self.centre[self.hubs]) / self.scale[self.hubs]
        return bool(np.all(np.abs(offsets) < REACH))

    def compiled(self) -> kernel.Change:
        count, size, products = self.effects.size, self.hubs.size + 1, self.bends.shape[1]
        means, widths, shares, both, turns, work, rotated = np.zeros((7, count))
        return kernel.Change(
            hubs=self.hubs,
            effects=self.effects,
            centre=self.centre,
            scale=self.scale,
            basis=self.basis,
            terms=self.terms.T.reshape(size, kernel.PREDICTORS * count),
            bends=self.bends.T,
            features=np.ones(size),
            products=np.zeros(products),
            predictors=np.zeros(kernel.PREDICTORS * count),
            powers=np.zeros(2 * count),
            means=means,
            widths=widths,
            shares=shares,
            both=both,
            turns=turns,
            work=work,
            rotated=rotated,
            pulls=np.zeros(size + products),
        )

    def _converted(self, draws: Draws, is_back: bool) -> Draws:
        if not self:
            return draws
        points, shape = np.array(draws.points, order="C"), draws.points.shape
        gradients = None if draws.gradients is None else np.array(draws.gradients, order="C")
        work = kernel.Conversion(
            points=points.reshape(-1, shape[-1]),
            gradients=np.zeros((0, 0)) if gradients is None else gradients.reshape(-1, shape[-1]),
            log_jacobians=np.zeros(points.size // shape[-1]),
            is_back=is_back,
        )
        kernel.convert(self.compiled(), work)
        log_jacobians = work.log_jacobians.reshape(shape[:-1]) + self.log_constant
        return Draws(points, draws.log_densities + log_jacobians, gradients)

    def of(self, draws: Draws) -> Draws:
        """The same draws in these coordinates."""
        return self._converted(draws, False)

    def points(self, positions: Array) -> Array:
        return self.of(Draws(positions, np.zeros(()))).points

    def positions(self, points: Array) -> Array:
        return self._converted(Draws(points, np.zeros(())), True).points


def features_of(hubs: Matrix) -> tuple[Matrix, Matrix]:
    """The linear ones, and the products, of standardised hubs."""
    pairs: tuple[Indices, ...] = np.tril_indices(min(hubs.shape[1], kernel.BENDING_HUBS))
    return np.column_stack([np.ones(len(hubs)), hubs]), hubs[:, pairs[0]] * hubs[:, pairs[1]]

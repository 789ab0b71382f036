"""What a model file says about each of its parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from numpy.typing import ArrayLike

Shape = int | str | tuple[int | str, ...]
UNBOUNDED = 2**31  # in place of a bound that an Integer of another library lacks


@dataclass(frozen=True)
class Parameter:
    _: KW_ONLY
    dims: str | Sequence[str] = ()
    coords: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Real(Parameter):
    """Any real number."""

    shape: Shape = ()
    low = -math.inf
    high = math.inf


@dataclass(frozen=True)
class Positive(Parameter):
    """A real number above zero."""

    shape: Shape = ()
    low = 0.0
    high = math.inf


@dataclass(frozen=True)
class Interval(Parameter):
    """A real number between two bounds, which may be arrays or infinite."""

    low: ArrayLike
    high: ArrayLike
    shape: Shape = ()


@dataclass(frozen=True)
class Periodic(Parameter):
    """An angle or a phase: `high` is the same place as `low`."""

    low: ArrayLike
    high: ArrayLike
    shape: Shape = ()
    where: ArrayLike = field(default=True, kw_only=True)  # other elements only have the bounds


@dataclass(frozen=True)
class Integer(Parameter):
    """A whole number from `low` to `high`, both included."""

    low: ArrayLike
    high: ArrayLike
    shape: Shape = ()


@dataclass(frozen=True)
class Ordered(Parameter):
    """An increasing vector of real numbers."""

    shape: int | str
    low = -math.inf
    high = math.inf


@dataclass(frozen=True)
class Simplex(Parameter):
    """A vector of positive numbers that sum to one."""

    shape: int | str
    low = 0.0
    high = 1.0


@dataclass(frozen=True)
class Covariance(Parameter):
    """A symmetric, positive definite matrix of this order."""

    order: int | str
    low = -math.inf
    high = math.inf

    @property
    def shape(self) -> Shape:
        return self.order, self.order


class Correlation(Covariance):
    """A covariance matrix with ones on its diagonal."""


@dataclass(frozen=True)
class Transformed(Real):
    """For front ends: coordinates that the model's own library takes to natural values.

    They are logarithms of the distance to one bound, or log odds between two. Those of a simplex
    are centred log ratios along the last axis, without the last.
    """

    bounds: Any = (-math.inf, math.inf)  # the lower and the upper
    is_simplex: bool = False

"""Frozen distributions of scipy.stats as parameters: their supports, densities and draws."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from samplers.arrays import Array, Indices, Matrix, Vector
from samplers.errors import InputError
from samplers.model.glue import UserFunction
from samplers.model.layout import Layout
from samplers.model.parameters import UNBOUNDED, Integer, Interval, Parameter, Periodic
from samplers.native.frame import put

IN_PYTHON = "scipy.stats gives the priors"
STEP = 1e-5  # of a central difference, relative to the room that a value has


def is_frozen(declared: Any) -> bool:
    return type(declared).__name__ in ("rv_continuous_frozen", "rv_discrete_frozen")


def _is_discrete(distribution: Any) -> bool:
    return hasattr(distribution, "logpmf")


def _arguments(frozen: Any) -> list[Array]:
    """The location, the scale and then the shapes, all of the parameter's own shape."""
    shapes, location, scale = frozen.dist._parse_args(*frozen.args, **frozen.kwds)
    return list(np.broadcast_arrays(location, scale, *shapes))


def kind_of(name: str, frozen: Any) -> Parameter:
    low, high = frozen.support()
    if np.isnan([low, high]).any():
        raise InputError(f"The arguments of the prior of {name!r} are not valid for scipy.stats.")
    location, scale, *_ = _arguments(frozen)
    if frozen.dist.name == "vonmises":  # scipy repeats it along the whole line
        return Periodic(location - np.pi * scale, location + np.pi * scale, location.shape)
    if _is_discrete(frozen.dist):
        return Integer(np.maximum(low, -UNBOUNDED), np.minimum(high, UNBOUNDED), location.shape)
    return Interval(low, high, location.shape)


class Family(NamedTuple):
    """All the values whose priors are of one kind, so that one call serves them."""

    distribution: Any
    places: Indices
    location: Vector
    scale: Vector
    shapes: list[Vector]

    def standard_terms(self, own: Vector) -> Vector:
        # These are what a distribution defines. The public ones add checks that take 50 µs.
        family = self.distribution
        log_density = family._logpmf if _is_discrete(family) else family._logpdf
        return np.asarray(log_density((own - self.location) / self.scale, *self.shapes))


class Priors:
    def __init__(self, stated: Mapping[str, Any], layout: Layout) -> None:
        from scipy import stats

        self.stated, self.layout = stated, layout
        groups: dict[Any, list[str]] = {}
        for name, frozen in stated.items():
            is_stock = type(getattr(stats, frozen.dist.name, None)) is type(frozen.dist)
            groups.setdefault(type(frozen.dist) if is_stock else name, []).append(name)
        self.families = [self._family(names) for names in groups.values()]
        self.constant = -sum(float(np.log(family.scale).sum()) for family in self.families)

    def _family(self, names: list[str]) -> Family:
        columns = zip(*(_arguments(self.stated[name]) for name in names), strict=True)
        location, scale, *shapes = (np.concatenate([a.ravel() for a in each]) for each in columns)
        places = np.r_[*(self.layout.slots[name].values for name in names)]
        return Family(self.stated[names[0]].dist, places, location, scale, shapes)

    def log_density(self, values: Vector) -> float:
        terms = (family.standard_terms(values[family.places]).sum() for family in self.families)
        return float(self.constant + sum(terms))

    def draw(self, rng: np.random.Generator, count: int) -> Matrix:
        values = np.full((count, self.layout.size), np.nan)
        for name, frozen in self.stated.items():
            slot = self.layout.slots[name]
            drawn = frozen.rvs((count, *slot.variable.shape), random_state=rng)
            values[:, slot.values] = np.reshape(drawn, (count, slot.variable.size))
        return values

    def added_to_prior(self, own: UserFunction) -> UserFunction:
        def total(values: Vector, supplied: Any, rng: Any) -> float:
            stated = self.log_density(values)
            return stated + own.python(values, supplied, rng) if stated > -np.inf else stated

        return UserFunction("log_prior", total, own.takes, why_python=IN_PYTHON)

    def added_to_gradient(self, own: UserFunction) -> UserFunction:
        """The terms are independent, so two more calls give all their derivatives."""
        slots = sorted(self.layout.slots.values(), key=lambda slot: slot.value_start)
        low, high = np.hstack([(slot.low, slot.high) for slot in slots])
        is_moved = np.concatenate([[not s.variable.integer] * s.variable.size for s in slots])
        smooth = [family for family in self.families if not _is_discrete(family.distribution)]

        def total(values: Vector, supplied: Any, rng: Any) -> Any:
            results, slopes = np.zeros(1 + is_moved.sum()), np.zeros(values.size)
            if put(results, 0, given := own.python(values, supplied, rng)) != results.size:
                return given  # its check says what is wrong
            room = np.minimum(values - low, high - values)
            for family in smooth:
                at, reach = family.places, abs(values[family.places] - family.location)
                step = STEP * np.minimum(room[at], family.scale + reach)
                up, down = values[at] + step, values[at] - step
                rise = family.standard_terms(up) - family.standard_terms(down)
                slopes[at] = np.divide(rise, up - down, out=np.zeros(at.size), where=up > down)
            return results + np.append(self.log_density(values), slopes[is_moved])

        return UserFunction("gradient", total, own.takes, why_python=IN_PYTHON)

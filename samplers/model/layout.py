"""Where each parameter lies in the flat vectors."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from samplers.arrays import Array, Indices, Matrix, Vector
from samplers.errors import InputError, suggestion
from samplers.model import matrices
from samplers.model.labels import plain_labels
from samplers.model.parameters import (
    Correlation,
    Covariance,
    Integer,
    Ordered,
    Parameter,
    Periodic,
    Simplex,
    Transformed,
)
from samplers.model.scope import LABELS
from samplers.model.transforms import BOUNDED, INTEGER, MATRIX, ORDERED, SIMPLEX, Span
from samplers.model.variable import Variable, check_names

KINDS = {
    Integer: INTEGER,
    Ordered: ORDERED,
    Simplex: SIMPLEX,
    Covariance: MATRIX,
    Correlation: MATRIX,
}
MOST_VALUES = 2_000_000  # in one draw; a run holds hundreds of draws in memory at a time
# Of a period, from the main mode. Others tend to lie at simple fractions, and this is far from all.
SEAM = (3 - 5**0.5) / 2


class Slot(NamedTuple):
    variable: Variable
    kind: int
    position_start: int
    value_start: int
    low: Vector
    high: Vector
    dimension: int

    @property
    def values(self) -> slice:
        return slice(self.value_start, self.value_start + self.variable.size)

    @property
    def coordinates(self) -> Indices:
        return self.position_start + np.arange(self.dimension)


class Layout:
    def __init__(self, parameters: Any, data: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError('`parameters` must be a dict, such as {"mu": Real()}.')
        self.declared = parameters
        self.slots: dict[str, Slot] = {}
        self.dimension = self.size = 0
        # Counts come first, since the lengths of the others are read from them.
        for name in sorted(parameters, key=lambda name: not _is_count(name, parameters)):
            variable = _variable(name, parameters, data)
            declared, kind = parameters[name], KINDS.get(type(parameters[name]), BOUNDED)
            if self.size + variable.size > MOST_VALUES:
                raise InputError(
                    f"With {name!r}, of shape {variable.shape}, the parameters have over "
                    f"{MOST_VALUES:,} values, which is the limit."
                )
            low, high, is_periodic = _bounds(variable, declared)
            dimension = variable.size - (kind == SIMPLEX)
            if kind == MATRIX:
                dimension = matrices.dimension_of(variable.shape[0], not variable.fixed)
            variable = variable.bounded(low, high, is_periodic)
            self.slots[name] = Slot(variable, kind, self.dimension, self.size, low, high, dimension)
            self.dimension += dimension
            self.size += variable.size
        self.slots = {name: self.slots[name] for name in parameters}
        self.counts = {slot.variable.count for slot in self.slots.values()} - {""}
        self.seams = np.full(self.size, np.nan)  # shared with every span
        for slot in self.slots.values():
            self.seams[slot.values][slot.variable.periodic] = 0
        self.periodic = np.flatnonzero(self.seams == 0)  # among the values

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, seams=state["seams"].copy())  # Ray's arrays arrive read-only

    def span(self, name: str) -> Span:
        slot = self.slots[name]
        count, is_unbounded = slot.variable.count, bool(np.isinf([slot.low, slot.high]).all())
        order = slot.variable.shape[0] if slot.kind == MATRIX else 0
        return Span(
            kind=slot.kind,
            position_start=slot.position_start,
            value_start=slot.value_start,
            capacity=slot.variable.size,
            count_at=self.slots[count].value_start if count else -1,
            low=slot.low,
            high=slot.high,
            is_identity=slot.kind == BOUNDED and not count and is_unbounded,
            seams=self.seams[slot.values],
            matrix=matrices.workspace(order, not slot.variable.fixed),
        )

    def place_seams(self, seams: Vector) -> None:
        """With none, each circle is cut open at its bounds."""
        self.seams[self.periodic] = seams if seams.size else 0

    def seams_away_from(self, values: Matrix) -> Vector:
        """From the mean direction of these draws."""
        ordered = sorted(self.slots.values(), key=lambda slot: slot.value_start)
        low, high = np.hstack([(slot.low, slot.high) for slot in ordered])[:, self.periodic]
        turns = np.nan_to_num((values[:, self.periodic] - low) / (high - low))
        mean = np.angle(np.exp(2j * np.pi * turns).sum(axis=0)) / (2 * np.pi)
        return np.asarray((mean + SEAM) % 1 * (high - low))

    def spans(self) -> list[Span]:
        return [self.span(name) for name in sorted(self.slots, key=lambda n: n not in self.counts)]

    def coordinates(self, names: list[str]) -> Indices:
        each = [self.slots[name].coordinates for name in names]
        return np.concatenate([np.zeros(0, dtype=np.int64), *each])

    def in_use(self, position: Vector, names: list[str]) -> Indices:
        """These parameters' coordinates, without those beyond a present length."""
        each = [np.zeros(0, dtype=np.int64)]
        for slot in (self.slots[name] for name in names):
            count = slot.variable.count
            length = (
                int(position[self.slots[count].position_start]) if count else slot.variable.size
            )
            each.append(slot.coordinates[: max(length - (slot.kind == SIMPLEX), 0)])
        return np.concatenate(each)

    @property
    def continuous(self) -> list[str]:
        return [name for name, slot in self.slots.items() if slot.kind != INTEGER]

    @property
    def steady_coordinates(self) -> Indices:
        """Those that no change of a length adds or takes away."""
        return self.coordinates([n for n, slot in self.slots.items() if not slot.variable.count])

    @property
    def curved(self) -> Indices:
        """The coordinates that are logarithms of a distance to a bound."""
        each = [np.zeros(0, dtype=np.int64)]
        for slot in (self.slots[name] for name in self.continuous):
            bounded = np.isfinite(slot.low) | np.isfinite(slot.high) | (slot.kind == MATRIX)
            bounded[1:] |= slot.kind == ORDERED
            each.append(slot.coordinates[bounded[: slot.coordinates.size]])
        return np.concatenate(each)

    @functools.cached_property
    def natural_bounds(self) -> Matrix:
        """The lower and the upper bound behind each coordinate that has a value to itself."""
        bounds = np.repeat([[-np.inf], [np.inf]], self.dimension, axis=1)
        for name, slot in self.slots.items():
            if isinstance(declared := self.declared[name], Transformed):
                each = (np.broadcast_to(b, slot.variable.shape).ravel() for b in declared.bounds)
                bounds[:, slot.coordinates] = list(each)
            elif slot.kind == BOUNDED:
                bounds[:, slot.coordinates] = slot.low, slot.high
                bounds[:, slot.coordinates[slot.variable.periodic]] = [[-np.inf], [np.inf]]
        return bounds

    @property
    def has_hidden_jacobian(self) -> bool:
        """Another library's, which is part of the density that it gives us."""
        return any(isinstance(declared, Transformed) for declared in self.declared.values())

    def coordinate_label(self, coordinate: int) -> str:
        slot = next(slot for slot in self.slots.values() if coordinate in slot.coordinates)
        is_own = slot.kind != MATRIX
        return (
            slot.variable.label(coordinate - slot.position_start) if is_own else slot.variable.name
        )

    @property
    def is_continuous(self) -> bool:
        return all(slot.kind != INTEGER for slot in self.slots.values())

    def named(self, values: Vector) -> dict[str, Any]:
        """Natural values by name, as the user's functions see them."""
        named = {}
        for name, slot in self.slots.items():
            value = values[slot.values].reshape(slot.variable.shape)
            if slot.variable.count:
                value = value[: int(values[self.slots[slot.variable.count].value_start])]
            named[name] = value.astype(np.int64 if slot.kind == INTEGER else float)[()]
        return named

    def describe(self, values: Vector, digits: int = 8) -> str:
        def text(value: Any) -> str:
            style: Any = {"float_kind": lambda number: f"{number:.{digits}g}"}
            return np.array2string(value, 10**6, separator=", ", threshold=12, formatter=style)

        named = list(self.named(values).items())
        return ", ".join(f"{name}={text(np.asarray(value))}" for name, value in named[:20])

    def is_beside_a_bound(self, position: Vector) -> bool:
        """So close that a stored value no longer gives the position back."""
        return bool(np.any(np.abs(position[self.curved]) > 12))


def _extents(parameter: Any) -> tuple[Any, ...]:
    shape = getattr(parameter, "shape", ())
    return tuple(shape) if isinstance(shape, tuple | list) else (shape,)


def _is_count(name: str, parameters: Mapping[str, Parameter]) -> bool:
    return isinstance(parameters[name], Integer) and any(
        name in _extents(other) for other in parameters.values()
    )


def _variable(name: str, parameters: Mapping[str, Any], data: Mapping[str, Any]) -> Variable:
    parameter = parameters[name]
    if not isinstance(parameter, Parameter):
        raise InputError(
            f"Parameter {name!r} must be declared as Real(), Positive() or the like, or "
            "as a frozen univariate distribution of scipy.stats."
        )
    check_names([name])
    extents, count = _extents(parameter), ""
    if any(isinstance(extent, str) and extent in parameters for extent in extents):
        count, declared = extents[0], parameters.get(extents[0])
        if len(extents) > 1 or not isinstance(declared, Integer) or _extents(declared):
            raise InputError(f"A varying shape, as of {name!r}, is the name of one scalar Integer.")
        if np.asarray(declared.low).min() < 0:
            raise InputError(f"{count!r} is a length, so its lower bound cannot be negative.")
        extents = (declared.high,)
    labelled = [e for e in extents if isinstance(e, str) and e.endswith(LABELS) and e in data]
    shape = tuple(len(data[e]) if e in labelled else _extent(name, e, data) for e in extents)
    if not extents:
        shape = np.broadcast(parameters[name].low, parameters[name].high).shape
    dims = (parameter.dims,) if isinstance(parameter.dims, str) else tuple(parameter.dims)
    if dims and len(dims) != len(shape):
        raise InputError(f"{name!r} has {len(shape)} dimensions but {len(dims)} dims.")
    coords = {dim: plain_labels(labels) for dim, labels in parameter.coords.items()}
    for axis, extent in enumerate(extents):
        if extent in labelled:
            dims = dims or Variable(name, shape).dimensions
            dim = dims[axis] if parameter.dims else extent.removesuffix(LABELS)
            dims, coords[dim] = (*dims[:axis], dim, *dims[axis + 1 :]), plain_labels(data[extent])
    for dim, (labels, _) in coords.items():
        if dim not in dims or len(labels) != shape[dims.index(dim)]:
            raise InputError(f"The coords {dim!r} of {name!r} match none of its dims in length.")
    integer = isinstance(parameter, Integer)
    fixed = isinstance(parameter, Correlation) or (isinstance(parameter, Simplex) and shape == (1,))
    return Variable(name, shape, dims, integer=integer, fixed=fixed, count=count).labelled(coords)


def _extent(name: str, extent: Any, data: Mapping[str, Any]) -> int:
    if isinstance(extent, str):
        if extent not in data:
            raise InputError(
                f"The shape of {name!r} names {extent!r}, which is not in the data. "
                + suggestion(extent, data)
            )
        extent = data[extent]
    if not isinstance(extent, int | float | np.number) or extent != int(extent) or extent < 1:
        raise InputError(f"The shape of {name!r} must be a positive whole number: {extent!r:.40}.")
    return int(extent)


def _bounds(variable: Variable, parameter: Any) -> tuple[Array, Array, Array]:
    """Also which elements are periodic."""
    where = parameter.where if isinstance(parameter, Periodic) else False
    try:
        low, high, is_periodic = (
            np.broadcast_to(np.asarray(each, dtype=float), variable.shape).flatten()
            for each in (parameter.low, parameter.high, where)
        )
    except ValueError:
        raise InputError(f"The bounds of {variable.name!r} don't fit its shape.") from None
    if np.isinf([low, high])[:, is_periodic > 0].any():
        raise InputError(f"{variable.name!r} is periodic, so it needs two finite bounds.")
    if not np.all(low <= high if variable.integer else low < high):
        raise InputError(f"The lower bound of {variable.name!r} must be below its upper bound.")
    bounds = np.concatenate([low, high])
    if variable.integer and not np.all((np.abs(bounds) <= 2**53) & (bounds == np.floor(bounds))):
        raise InputError(f"The bounds of the Integer {variable.name!r} must be whole numbers.")
    return low, high, is_periodic

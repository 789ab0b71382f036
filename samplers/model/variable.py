"""One stored quantity: its name, shape and labels."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from samplers.errors import InputError
from samplers.model.labels import printable

RESERVED = ("rng", "chain", "draw", "zarr.json")


def check_names(names: Iterable[Any]) -> None:
    """Each becomes a path in Zarr, which takes either slash for a folder."""
    for name in names:
        if not isinstance(name, str) or not name.strip(".") or name in RESERVED:
            raise InputError(
                f"{name!r} cannot name a quantity or a dimension; choose another name."
            )
        if "/" in name or "\\" in name:
            raise InputError(
                f"The name {name!r} cannot be stored: leave out its slash or backslash."
            )


class Variable(msgspec.Struct, frozen=True):
    name: str
    shape: tuple[int, ...] = ()
    dims: tuple[str, ...] = ()
    coords: dict[str, list[Any]] = {}
    integer: bool = False
    derived: bool = False
    fixed: bool = False  # some of its elements can take only one value
    indexes_models: bool = False  # it is a length, or a Jump moves it
    count: str = ""  # the Integer that gives its length, where that varies
    generated: bool = False  # made from a draw afterwards, perhaps at random, and so not judged
    coord_types: dict[str, str] = {}  # by dimension, as `plain_labels` names them
    bounds: list[tuple[float | None, float | None]] = []  # one for all its elements, or one each
    periodic: list[int] = []  # the elements whose bounds are one place

    def bounds_of(self, element: int) -> tuple[float | None, float | None]:
        return self.bounds[element % len(self.bounds)] if self.bounds else (None, None)

    def bounded(self, low: Any, high: Any, is_periodic: Any) -> "Variable":
        """Each has one entry an element."""
        pairs = np.column_stack([low, high])
        pairs = pairs[:1] if np.all(pairs == pairs[0]) else pairs
        bounds = [(a, b) for a, b in np.where(np.isinf(pairs), None, pairs).tolist()]  # type: ignore[call-overload]
        periodic = np.flatnonzero(is_periodic).tolist()
        return msgspec.structs.replace(self, bounds=bounds, periodic=periodic)

    def labelled(self, labels: Mapping[str, tuple[list[Any], str]]) -> "Variable":
        """With those of these plain labels that lie along its dimensions."""
        own = {dim: labels[dim] for dim in self.dimensions if dim in labels}
        coords = {dim: values for dim, (values, _) in own.items()}
        types = {dim: kind for dim, (_, kind) in own.items()}
        return msgspec.structs.replace(self, coords=coords, coord_types=types)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dimensions(self) -> tuple[str, ...]:
        return self.dims or tuple(f"{self.name}_dim_{i}" for i in range(len(self.shape)))

    def label(self, flat_index: int) -> str:
        if not self.shape:
            return printable(self.name)
        at = zip(self.dimensions, np.unravel_index(flat_index, self.shape), strict=True)
        parts = (str(self.coords[dim][i] if dim in self.coords else i) for dim, i in at)
        return printable(f"{self.name}[{', '.join(parts)}]")


class Datum(NamedTuple):
    """Data that are stored beside the draws."""

    variable: Variable
    value: Any


def variables_from(described: str) -> list[Variable]:
    return msgspec.json.decode(described, type=list[Variable])


def split_row(variables: list[Variable], rows: Any) -> dict[str, Any]:
    """Stored values by name. Any leading axes are kept."""
    parts = np.split(rows, np.cumsum([variable.size for variable in variables])[:-1], axis=-1)
    return {
        variable.name: part.reshape((*rows.shape[:-1], *variable.shape)).astype(
            int if variable.integer else float
        )[()]
        for variable, part in zip(variables, parts, strict=True)
    }

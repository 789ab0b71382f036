"""What a flat function returns: its log-density, and after that any blobs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.errors import InputError
from samplers.model.variable import Variable
from samplers.native.frame import numbers, single


def has_extras(result: Any) -> bool:
    return isinstance(result, tuple | list)


def _is_numeric(value: Any) -> bool:
    try:
        return numbers(value).size > 0
    except (TypeError, ValueError):
        return False


class Blobs(NamedTuple):
    variables: list[Variable]
    places: list[tuple[int, Any]]  # in the result, and the key if a dict stands there

    @classmethod
    def of(cls, example: Any, wanted: list[str] | bool) -> "Blobs":
        """Without names, all that are numbers, alone or in a dict."""
        extras = list(example[1:]) if has_extras(example) and wanted else []
        found: list[tuple[str, Any, tuple[int, Any]]] = []
        if isinstance(wanted, list) and len(wanted) != len(extras):
            raise InputError(
                f"`blobs` has {len(wanted)} names, and the function returned {len(extras)} values "
                "after its log-density."
            )
        for at, extra in enumerate(extras):
            name = wanted[at] if isinstance(wanted, list) else f"blob_{at}"
            if _is_numeric(extra):
                found.append((name, extra, (at + 1, None)))
            elif isinstance(wanted, list):
                raise InputError(f"The blob {name!r} is {extra!r:.60}. Only numbers are stored.")
            elif isinstance(extra, Mapping):
                found += [
                    (f"{name}_{key}", value, (at + 1, key))
                    for key, value in extra.items()
                    if _is_numeric(value) and str(key).isidentifier()
                ]
        variables = [
            Variable(name, np.shape(value), derived=True, generated=True)
            for name, value, _ in found
        ]
        return cls(variables, [place for *_, place in found])

    def row(self, result: Any) -> Vector:
        """NaN for a blob that is missing or has changed its shape."""
        if not has_extras(result):
            result = (result,)
        parts = [[single(result[0])]]
        for variable, (at, key) in zip(self.variables, self.places, strict=True):
            try:
                value = result[at] if key is None else result[at][key]
                parts.append(numbers(value).reshape(variable.size))  # type: ignore[arg-type]
            except (LookupError, TypeError, ValueError):
                parts.append([np.nan] * variable.size)
        return np.concatenate(parts)

    def rows(self, results: Any, count: int) -> Matrix:
        each = by_row(results, count)
        if self.variables or not isinstance(each, np.ndarray):
            return np.array([self.row(result) for result in each])
        return each.astype(float)[:, None]


def by_row(results: Any, count: int) -> Any:
    """From a vectorised function: an array, emcee's list of rows, or a tuple of arrays."""
    try:
        if isinstance(results, tuple):
            each: Any = list(zip(*results, strict=True))
        elif isinstance(results, list):
            each = results
        else:
            each = numbers(results)
            each = list(map(tuple, each)) if each.ndim == 2 else each
        if len(each) == count:
            return each
    except (TypeError, ValueError):
        pass
    raise TypeError(f"with `vectorize` it must give one result a row, and gave {results!r:.60}")

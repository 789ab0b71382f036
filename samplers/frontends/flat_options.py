"""What is said about a flat function. It travels as data, so that a run keeps it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.errors import InputError, suggestion
from samplers.model.variable import check_names

INITIAL, PREFIX = "initial_theta", "flat_"
NAMES = (
    "names",
    "bounds",
    "periodic",
    "covariance",
    "blobs",
    "vectorize",
    "prior_transform",
    "ndim",
)


class FlatOptions(NamedTuple):
    walkers: Matrix | None  # None with a prior transform
    names: list[str]
    low: Vector
    high: Vector
    is_periodic: Array
    covariance: Matrix | None
    blobs: list[str] | bool
    vectorize: bool
    prior_transform: Callable[..., Any] | None


def is_given(data: Any) -> bool:
    """Whether these data are a flat function's, which reach it as the objects that they are."""
    return isinstance(data, Mapping) and (INITIAL in data or PREFIX + "ndim" in data)


def is_option(name: str) -> bool:
    return name == INITIAL or (name.startswith(PREFIX) and name[len(PREFIX) :] in NAMES)


def as_data(
    initial: Any, args: Sequence[Any], kwargs: Mapping[str, Any], **options: Any
) -> dict[str, Any]:
    """In forms that can be stored. None stands for what was not given."""
    if not isinstance(args, list | tuple | np.ndarray) or not isinstance(kwargs, Mapping):
        raise InputError("`args` must be a tuple or a list, and `kwargs` a dict.")
    data = {f"arg_{number}": value for number, value in enumerate(args)}
    data |= {f"kwarg_{name}": value for name, value in kwargs.items()}
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(initial, Mapping):
        initial = _in_order("initial", initial, given.setdefault("names", list(initial)))
    if isinstance(bounds := given.get("bounds"), Mapping):
        names = _listed("names", given.get("names", []))
        given["bounds"] = _in_order("bounds", dict.fromkeys(names) | dict(bounds), names)
    for name, value in given.items():
        data[PREFIX + name] = _PLAIN[name](name, value)
    if initial is not None:
        walkers = np.atleast_2d(_numbers("initial", initial))
        if walkers.ndim != 2 or not walkers.size or not np.isfinite(walkers).all():
            raise InputError("`initial` must be one point, or one row of finite numbers a walker.")
        data[INITIAL] = walkers
    return data


def _in_order(option: str, by_name: Mapping[str, Any], names: Any) -> list[Any]:
    names = _listed("names", names)
    for name in by_name.keys() - names:
        raise InputError(f"`{option}` has {name!r}, which `names` lacks. {suggestion(name, names)}")
    for name in set(names) - by_name.keys():
        raise InputError(f"`{option}` lacks {name!r}.")
    return [by_name[name] for name in names]


def _numbers(option: str, value: Any) -> Array:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"`{option}` must be numbers, and is {value!r:.60}.") from None


def _listed(option: str, value: Any) -> list[Any]:
    items = [value] if isinstance(value, str | int | np.integer) else value
    try:
        if not isinstance(items, set):
            return [str(x) if isinstance(x, str) else operator.index(x) for x in items]
    except TypeError:
        pass
    raise InputError(f"`{option}` must be a list of names, and is {value!r:.60}.")


def _pairs(option: str, value: Any) -> Matrix:
    try:
        pairs = [(None, None) if pair is None else pair for pair in value]
        ends = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs]
        return np.array(ends, dtype=float).reshape(len(ends), 2)
    except (TypeError, ValueError):
        raise InputError(
            f"`{option}` must be one (low, high) pair a parameter, with None for an open end."
        ) from None


def _truth(option: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool):
        raise InputError(f"`{option}` must be True or False, and is {value!r:.60}.")
    return bool(value)


def _count(option: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or not 0 < value <= 10**6:
        raise InputError(f"`{option}` must be a whole number from 1 to a million: {value!r:.60}.")
    return int(value)


def _function(option: str, value: Any) -> Any:
    if not callable(value):
        raise InputError(f"`{option}` must be a function, and is a {type(value).__name__}.")
    return value


_PLAIN: dict[str, Callable[[str, Any], Any]] = {
    "names": _listed,
    "bounds": _pairs,
    "periodic": _listed,
    "covariance": _numbers,
    "blobs": lambda option, value: value if isinstance(value, bool) else _listed(option, value),
    "vectorize": _truth,
    "prior_transform": _function,
    "ndim": _count,
}


def options_in(data: Mapping[str, Any]) -> FlatOptions:
    """Checked against each other."""
    given = {name: data[PREFIX + name] for name in NAMES if PREFIX + name in data}
    walkers, transform = data.get(INITIAL), given.get("prior_transform")
    if transform and (walkers is not None or given.keys() & {"bounds", "covariance"}):
        raise InputError(
            "`prior_transform` takes the place of `initial`, `bounds` and `covariance`."
        )
    if walkers is None and not (transform and "ndim" in given):
        raise InputError("A flat function needs `initial`, or else `prior_transform` and `ndim`.")
    size = given["ndim"] if walkers is None else walkers.shape[1]
    lengths = {name: len(given[name]) for name in ("names", "bounds") if name in given}
    for name, length in (lengths | {"ndim": given.get("ndim", size)}).items():
        if length != size:
            source = "`ndim` is" if walkers is None else "a point of `initial` has"
            raise InputError(f"`{name}` is for {length} parameters, and {source} {size}.")
    names, blobs = given.get("names", []), given.get("blobs", False)
    check_distinct([*names, *(blobs if isinstance(blobs, list) else ())])
    ends = (0.0, 1.0) if transform else (-np.inf, np.inf)
    low, high = np.transpose(given.get("bounds", [ends] * size))
    labels = names or [f"theta[{number}]" for number in range(size)]
    is_periodic = _chosen(given.get("periodic", []), names, size)
    for at in np.flatnonzero(~(low < high)):
        raise InputError(f"In `bounds`, the low end of {labels[at]} is not below its high end.")
    for at in np.flatnonzero(is_periodic & np.isinf(high - low)):
        raise InputError(
            f"{labels[at]} is periodic, so `bounds` must give both ends of its period."
        )
    if walkers is not None:
        is_outside = ((walkers < low) | (walkers > high)) & ~is_periodic
        if is_outside.any(axis=1).all():
            raise InputError(
                f"`initial` is outside the bounds of {labels[is_outside[0].argmax()]}."
            )
        walkers = walkers[~is_outside.any(axis=1)]  # a ball may reach over a bound
    covariance = _covariance(given["covariance"], size) if "covariance" in given else None
    vectorize = given.get("vectorize", False)
    return FlatOptions(
        walkers, names, low, high, is_periodic, covariance, blobs, vectorize, transform
    )


def check_distinct(names: list[str]) -> None:
    check_names(names)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{twice!r} is the name of two parameters or blobs.")


def _chosen(items: list[Any], names: list[str], size: int) -> Array:
    chosen = np.zeros(size, dtype=bool)
    for item in items:
        if item not in names and item not in range(-size, size):
            advice = suggestion(item, names) if isinstance(item, str) else f"There are {size}."
            raise InputError(f"`periodic` has {item!r}, which is no parameter. {advice}")
        chosen[names.index(item) if item in names else item] = True
    return chosen


def _covariance(given: Any, size: int) -> Matrix:
    if np.shape(given) not in ((), (size,), (size, size)):
        raise InputError(
            f"`covariance` has the shape {np.shape(given)}. Give a {size} by {size} matrix, or "
            f"{size} standard deviations."
        )
    matrix = given if np.ndim(given) == 2 else np.diag(np.ones(size) * given * np.abs(given))
    with np.errstate(all="ignore"):
        correlations = matrix / np.outer(*[np.sqrt(np.diag(matrix))] * 2)
    is_symmetric = np.allclose(correlations, correlations.T, atol=1e-4)
    if not (is_symmetric and np.linalg.eigvalsh(correlations)[0] > 0):
        raise InputError("`covariance` must be symmetric and positive definite, or positive sds.")
    return np.asarray(matrix)

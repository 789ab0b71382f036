"""Matching the arguments of a user's function, by name, to data."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samplers.errors import InputError, suggestion, users_traceback

LABELS = "_labels"  # after the name of a column of text: the text of each of its codes


class Unusable(NamedTuple):
    """Stands for data that a model may not use, such as a column with an empty cell."""

    reason: str


class Data(Mapping[str, Any]):
    """Read-only data, which remembers the names that were asked for."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        self.used: dict[str, Any] = {}
        self.prepared: dict[str, Any] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.prepared or name in self._given

    def __getitem__(self, name: str) -> Any:
        if name in self.prepared:
            return self.prepared[name]
        if name not in self.used:
            value = self._given[name]
            if isinstance(value, Unusable):
                raise InputError(value.reason)
            self.used[name] = frozen(value)
        return self.used[name]

    def __iter__(self) -> Iterator[str]:
        return iter({**dict.fromkeys(self._given), **self.prepared})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def is_plain(value: Any) -> bool:
    """Numbers and nothing more: no units, mask or index."""
    is_numpy = type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)
    return value.dtype.kind in "fiubc" if is_numpy else type(value) in (bool, int, float)


def frozen(value: Any) -> Any:
    """Plain numbers as a Python scalar or a read-only array; any other object as it is."""
    if not (is_plain(value) and hasattr(value, "dtype")):
        return value
    if value.ndim == 0:
        return value.item()
    view = np.ascontiguousarray(value, dtype=value.dtype.newbyteorder("=")).view()
    view.flags.writeable = False
    return view


def arguments_of(
    role: str, function: Callable[..., Any], data: Data, others: Collection[str]
) -> list[str]:
    """The names that the function takes, all of them known. One with a default may go unmatched."""
    names = []
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        if name in others or name in data:
            names.append(name)
        elif argument.default is argument.empty:
            advice = "" if len(data) else " No data were given; pass them with --data."
            raise InputError(
                f"`{role}` takes {name!r}, which names no parameter or data. "
                f"{suggestion(name, [*others, *data])}{advice}"
            )
    return names


def call_by_name(role: str, function: Callable[..., Any], data: Data, /, **others: Any) -> Any:
    """Call a function that sets the model up. Whatever it raises is a fault of the input."""
    names = arguments_of(role, function, data, others)
    arguments = {name: others[name] if name in others else data[name] for name in names}
    try:
        return function(**arguments)
    except Exception as error:
        raise InputError(f"`{role}` raised an exception:\n{users_traceback(error)}") from None


def call_for_dict(role: str, function: Callable[..., Any], data: Data, /, **others: Any) -> Any:
    result = call_by_name(role, function, data, **others)
    if not isinstance(result, Mapping):
        raise InputError(f"`{role}` must return a dict, not {type(result).__name__}.")
    return result

"""New observations, put in the terms of the data that a model was fitted to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.inputs.data import read_data
from runner.inputs.table import Columns
from samplers.errors import InputError
from samplers.model.program import Program
from samplers.model.scope import LABELS, Data, Unusable, call_for_dict, frozen


def _length(value: Any) -> int:
    return len(value) if isinstance(value, np.ndarray) and value.ndim else -1


def replaced_data(program: Program, data: Any) -> dict[str, Any]:
    """The fitted data with the new in their place. A column that was not replaced is unusable."""
    old, given = program.data, read_data(data)
    new = {
        name: given[name]
        for name in [*old.used, *old.prepared]
        if name in given and not name.endswith(LABELS)
    }
    if not new:
        raise InputError(f"The new data have none of the model's names: {', '.join(old.used)}.")
    for name in new:
        if isinstance(given, Columns) and given.is_text(name):
            new[name] = _recoded(
                name, given[name + LABELS][new[name]], old.used.get(name + LABELS, ())
            )
    lengths = {_length(old[name]) for name in new} - {-1}
    merged = {
        name: Unusable(f"The new data lack {name!r}.")
        if _length(value) in lengths and not name.endswith(LABELS)
        else value
        for name, value in old.used.items()
    } | new
    return merged | _prepared(program, merged, lengths) | new


def _recoded(name: str, words: np.ndarray, labels: Any) -> np.ndarray:
    codes = {label: code for code, label in enumerate(labels)}
    if unseen := set(words.tolist()) - codes.keys():
        raise InputError(f"{name!r} holds {min(unseen)!r}, which the fitted data do not.")
    return np.array([codes[word] for word in words])


def _prepared(program: Program, merged: Mapping[str, Any], lengths: set[int]) -> dict[str, Any]:
    """Constants keep their fitted values; what has one row an observation is made again."""
    old, prepare = program.data, program.prepare
    if not prepare:
        return {}
    half = {n: v[: len(v) // 2 + 1] if _length(v) in lengths else v for n, v in old.used.items()}
    result = dict(old.prepared)
    for name in (name for name, value in old.prepared.items() if _length(value) in lengths):
        try:
            part = np.asarray(call_for_dict("prepare", prepare, Data(half))[name])
            result[name] = frozen(call_for_dict("prepare", prepare, Data(merged))[name])
        except InputError as error:
            result[name] = Unusable(f"{name!r} cannot be prepared from the new data. {error}")
            continue
        expected = old.prepared[name][: len(part)]
        if part.shape != expected.shape or not np.allclose(part, expected, equal_nan=True):
            result[name] = Unusable(
                f"`prepare` makes {name!r} from all the rows together, as centring does, so on new "
                f"data it would mean something else. Give {name!r} in the new data, or let "
                "`prepare` return the constants and apply them in the model's functions."
            )
    return result

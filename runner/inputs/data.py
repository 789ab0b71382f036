"""Data from a file or from Python, as a mapping from names to values."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.inputs.cells import Cells, is_number
from runner.inputs.json_values import JSON_SUFFIXES, named_values, read_json
from runner.inputs.missing import missing_words, no_value
from runner.inputs.table import Columns, table_of
from runner.inputs.unpacking import Unpacked, unpacked
from samplers.errors import InputError
from samplers.model.scope import LABELS, Data, Unusable

INFINITIES = {s + word for s in ("", "+", "-") for word in ("Inf", "Infinity")}  # in CmdStan's JSON


def read_data(given: Any) -> Mapping[str, Any]:
    if given is None:
        return {}
    if isinstance(given, str | os.PathLike):
        return _read_file(Path(given).expanduser())
    if hasattr(given, "columns") and hasattr(given, "items"):  # a DataFrame
        return _columns(
            {str(name): values.to_numpy() for name, values in given.items()}, "the data"
        )
    if isinstance(given, Mapping):
        return {name: _as_array(name, value) for name, value in given.items()}
    raise InputError(f"`data` must be a path, a dict or a DataFrame, not {type(given).__name__}.")


def _as_array(name: str, value: Any) -> Any:
    """Numbers become arrays. Any other object reaches the model as it is."""
    if hasattr(value, "isna") and value.ndim == 1:
        return _checked(name, value.to_numpy(), "the data")
    if isinstance(value, list | tuple | range):
        try:
            array = np.asarray(value)
        except ValueError:
            return value
        return array if array.dtype.kind in "fiub" else value
    return value


def _read_file(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no data file {path}.")
    with unpacked(path) as source:
        if source.suffix in JSON_SUFFIXES:
            return _saved(named_values(read_json(source), path), path)
        reader = {".npy": _npy, ".npz": _npz, ".parquet": _parquet}.get(source.suffix)
        return reader(source) if reader else table_of(Cells(source)).columns


def _npy(source: Unpacked) -> Columns:
    array = source.array()
    named = {n: array[n] for n in array.dtype.names or ()} or {source.name.stem: array}
    return _saved(
        {n: np.char.decode(v, "utf-8") if v.dtype.kind == "S" else v for n, v in named.items()},
        source.path,
    )


def _npz(source: Unpacked) -> dict[str, Any]:
    with np.lib.npyio.NpzFile(source.file, allow_pickle=False) as arrays:
        return dict(arrays)


def _parquet(source: Unpacked) -> Columns:
    import pandas

    frame = pandas.read_parquet(source.file)
    frame = frame.reset_index() if any(frame.index.names) else frame
    named = {str(name): values.to_numpy() for name, values in frame.items()}
    return _columns(named, str(source.path))


def _saved(named: Mapping[str, Any], path: Path) -> Columns:
    """Where, unlike in a DataFrame, a missing value is often saved as a word."""

    def column(name: str) -> Any:
        value = _checked(name, named[name], str(path))
        if isinstance(value, np.ndarray) and value.dtype.kind == "U":
            words = value.ravel().tolist()
            if missing := missing_words(set(words)):
                at = min(map(words.index, missing))
                return Unusable(no_value(f"{name!r} in {path}", f"at item {at + 1}", words[at]))
        return value

    return Columns([(name, functools.partial(column, name)) for name in named])


def _columns(named: Mapping[str, Any], where: str) -> Columns:
    return Columns([(n, functools.partial(_checked, n, v, where)) for n, v in named.items()])


def _checked(name: str, value: Any, where: str) -> Any:
    if isinstance(value, str):
        return value
    try:
        array = np.array(value.tolist() if getattr(value, "dtype", None) == "O" else value)
    except ValueError:
        return Unusable(f"{name!r} in {where} has rows of different lengths.")
    if array.dtype.kind in "fiub" and not np.isnan(array).any():
        return array
    items = np.asarray(value, dtype=object).ravel()
    for number, item in enumerate(items, 1):
        if item is None or str(item) in ("nan", "<NA>", "NaT", ""):
            return Unusable(f"{name!r} in {where} has no value at item {number}.")
    if array.dtype.kind == "U" and {item for item in items if isinstance(item, str)} <= INFINITIES:
        return array.astype(float)
    if all(isinstance(item, str) and not is_number(item) for item in items):
        return array
    return Unusable(f"{name!r} in {where} is neither all numbers nor all words.")


def check_codes(given: Mapping[str, Any], data: Data) -> None:
    """Codes mean nothing without their labels: "5 kg" or a date must not pass for a category."""
    for name in data.used:
        if isinstance(given, Columns) and given.is_text(name) and name + LABELS not in data.used:
            raise InputError(
                f"{name!r} holds text, such as {str(given[name + LABELS][0])!r}. To use it as an "
                f'index, give a parameter shape="{name}{LABELS}", or take `{name}{LABELS}` too.'
            )

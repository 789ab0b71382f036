"""Data from a file or from Python, as a mapping from names to values."""

import functools
import json
import os
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.files import read_text
from runner.inputs.cells import is_number, read_cells
from runner.inputs.table import Columns, columns_of
from samplers.errors import InputError
from samplers.scope import LABELS, Data, Unusable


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
    readers = {".json": _json, ".zip": _zipped_json, ".npz": _npz, ".parquet": _parquet}
    reader = readers.get(path.suffix.lower())
    try:
        return reader(path) if reader else columns_of(read_cells(path))
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _json(path: Path) -> Columns:
    return _parsed(read_text(path), path)


def _zipped_json(path: Path) -> Columns:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        names = [name for name in names if name.lower().endswith(".json")]
        if len(names) != 1:
            raise InputError(f"{path} must hold one JSON file, and holds {len(names)}.")
        return _parsed(archive.read(names[0]).decode("utf-8-sig"), path)


def _parsed(text: str, path: Path) -> Columns:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(named := dict(pairs)) < len(pairs):
            repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{path} gives {repeated!r} twice.")
        return named

    content = json.loads(text, object_pairs_hook=without_repeats)
    if isinstance(content, list) and all(isinstance(record, dict) for record in content):
        names = dict.fromkeys(name for record in content for name in record)
        content = {name: [record.get(name) for record in content] for name in names}
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold an object of named values, or a list of records.")
    return _columns(content, str(path))


def _npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _parquet(path: Path) -> Columns:
    import pandas

    frame = pandas.read_parquet(path)
    frame = frame.reset_index() if any(frame.index.names) else frame
    return _columns({str(name): values.to_numpy() for name, values in frame.items()}, str(path))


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

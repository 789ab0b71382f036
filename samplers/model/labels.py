"""The labels along a dimension, as values that JSON can hold and the name of their type."""

import re
from typing import Any

import numpy as np

from samplers.arrays import Array

TEXT = "str"
YEARS = range(1678, 2262)  # xarray opens no store with other dates, unless cftime is installed


def printable(text: str) -> str:
    """With control characters spelt out, so that no terminal acts on them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)


def plain_labels(labels: Any) -> tuple[list[Any], str]:
    """Numbers, truths, dates and durations keep their type. Anything else becomes text."""
    if all(type(label) is str for label in labels):
        return list(labels), TEXT
    import pandas

    index = pandas.Index(list(labels), tupleize_cols=False)
    if index.inferred_type == "date":
        index = pandas.DatetimeIndex(index)
    if isinstance(index, pandas.PeriodIndex):
        index = index.to_timestamp()
    if index.dtype.kind in "fiub" and not index.hasnans:
        return index.tolist(), np.asarray(list(labels)).dtype.name
    is_readable = index.dtype.kind == "M" and set(index.year) <= set(YEARS)
    if is_readable or index.dtype.kind == "m":
        return index.astype(str).tolist(), str(index.dtype)
    return [str(label) for label in labels], TEXT


def typed_labels(labels: list[Any], kind: str) -> Array:
    """The inverse. Dates that have a time zone come in UTC."""
    if not kind.startswith(("datetime", "timedelta")):
        return np.asarray(labels, dtype=kind or None)
    import pandas

    if kind.startswith("timedelta"):
        return np.asarray(pandas.to_timedelta(labels), kind)
    return np.asarray(pandas.to_datetime(labels, utc=True, format="ISO8601").tz_localize(None))

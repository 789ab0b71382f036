"""A table's columns by name, as arrays. A column is only judged when a model asks for it."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.inputs.body import body_of
from runner.inputs.cells import Cells, is_number
from runner.inputs.header import header_of
from runner.inputs.missing import is_missing_number, missing_words, no_value
from runner.inputs.numerals import Ambiguous, Numerals, ambiguity
from samplers.arrays import Array
from samplers.model.scope import LABELS, Unusable


def plain_name(name: str) -> str:
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


class Coded(NamedTuple):
    """A column of text."""

    labels: Array  # sorted
    codes: Array


def _coded(read: Callable[[], Any]) -> Any:
    value = read()
    is_text = isinstance(value, np.ndarray) and value.dtype.kind == "U"
    return Coded(*np.unique(value, return_inverse=True)) if is_text else value


class Columns(Mapping[str, Any]):
    """A name matches exactly, or else whatever its case and spacing.

    A column of text gives codes from 0, and NAME_labels gives the text of each code.
    """

    def __init__(self, readers: Sequence[tuple[str, Callable[[], Any]]]) -> None:
        self._readers = [
            (name, functools.cache(functools.partial(_coded, read)))
            for name, read in readers
            if name
        ]
        self._exact: dict[str, list[Callable[[], Any]]] = {}
        self._plain: dict[str, list[Callable[[], Any]]] = {}
        for name, read in self._readers:
            self._exact.setdefault(name, []).append(read)
            self._plain.setdefault(plain_name(name), []).append(read)

    def _matches(self, name: str) -> list[Callable[[], Any]]:
        return self._exact.get(name) or self._plain.get(plain_name(name), [])

    def __getitem__(self, name: str) -> Any:
        own = self._matches(name)
        matches = own or self._matches(name.removesuffix(LABELS))
        if not matches:
            raise KeyError(name)
        if len(matches) > 1:
            return Unusable(
                f"The data have {len(matches)} columns named like {name!r}. Rename one."
            )
        value = matches[0]()
        if isinstance(value, Coded):
            return value.codes if own else value.labels
        if own or isinstance(value, Unusable):
            return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def is_text(self, name: str) -> bool:
        return any(isinstance(read(), Coded) for read in self._matches(name))


class Table(NamedTuple):
    columns: Columns
    row_numbers: Sequence[int]


def table_of(cells: Cells, *, allow_nan: bool = False) -> Table:
    header, numerals, path = header_of(cells), Numerals(cells), cells.path
    rows, columns = body_of(cells, header, numerals)

    def column(name: str, values: Any) -> Any:
        where = f"The column {name!r} of {path}"
        try:
            numbers = numerals.parse(values) if isinstance(values, list) else values
        except Ambiguous as error:
            return Unusable(f"{where} {ambiguity(error)}")
        except ValueError:
            return _words(where, values, rows, numerals)
        if not allow_nan and (gaps := np.isnan(numbers)).any():
            return Unusable(no_value(where, f"in row {rows[int(gaps.argmax())]}", ""))
        return np.ascontiguousarray(numbers)

    named = zip(header.names, columns, strict=True)
    return Table(Columns([(n, functools.partial(column, n, v)) for n, v in named]), rows)


def _words(where: str, cells: list[str], rows: Sequence[int], numerals: Numerals) -> Any:
    """A column of text, or the first reason why this is neither text nor numbers."""
    labels = dict.fromkeys(cells)
    has_numbers, missing = any(map(is_number, labels)), missing_words(labels)
    for cell in labels:
        if is_missing_number(cell) if has_numbers else cell in missing:
            place = f"in row {rows[cells.index(cell)]}"
            return Unusable(no_value(where, place, "" if has_numbers else cell))
        if has_numbers and not _parses(numerals, cell):
            place = f"in row {rows[cells.index(cell)]}"
            return Unusable(f"{where} holds {cell!r} {place}, which is not a number.")
    composed = {label: unicodedata.normalize("NFC", label) for label in labels}
    is_doubled = len(set(composed.values())) < len(labels)  # one accent, typed in two ways
    distinct, codes = np.unique(
        list(composed.values() if is_doubled else labels), return_inverse=True
    )
    code_of = dict(zip(labels, codes.tolist(), strict=True))
    return Coded(distinct, np.fromiter(map(code_of.__getitem__, cells), int, len(cells)))


def _parses(numerals: Numerals, cell: str) -> bool:
    try:
        numerals.parse([cell])
    except ValueError as error:
        return isinstance(error, Ambiguous)
    return is_number(cell)

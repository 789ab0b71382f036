"""A table's columns by name, as arrays. A column is only judged when a model asks for it."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from runner.inputs.cells import Cells, is_number
from runner.inputs.numerals import Ambiguous, Numerals, ambiguity
from samplers.errors import InputError
from samplers.scope import LABELS, Unusable

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
TITLE_ROWS = 30


def plain_name(name: str) -> str:
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


class Columns(Mapping[str, Any]):
    """A name matches exactly, or else whatever its case and spacing.

    A column of text gives codes from 0, and NAME_labels gives the text of each code.
    """

    def __init__(self, readers: Sequence[tuple[str, Callable[[], Any]]]) -> None:
        self._readers = [(name, functools.cache(read)) for name, read in readers if name]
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
        if isinstance(value, np.ndarray) and value.dtype.kind == "U":
            labels, codes = np.unique(value, return_inverse=True)
            return codes if own else labels
        if own or isinstance(value, Unusable):
            return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def is_text(self, name: str) -> bool:
        values = [read() for read in self._matches(name)]
        return any(isinstance(value, np.ndarray) and value.dtype.kind == "U" for value in values)


def header_and_body(table: Cells) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The names, and the rows below them with their numbers, all of one width."""
    filled = [(number, row) for number, row in enumerate(table.rows, 1) if any(row)]
    if len(filled) < 2:
        raise InputError(f"{table.path} has no rows of data under a row of column names.")
    at = _header_row([row for _, row in filled[:TITLE_ROWS]])
    (header_number, header), body = filled[at], filled[at + 1 :]
    if all(is_number(cell) for cell in header if cell):
        raise InputError(f"{table.path} has no header. Give each column a name in a first row.")
    width = max(i for i, name in enumerate(header, 1) if name)
    for number, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"Row {number} of {table.path} has {len(row)} cells, and its header (row "
                f"{header_number}) has {len(header)}. Is there a decimal comma or a stray mark?"
            )
        row += [""] * (width - len(row))
    if width == 1 and body[-1][0] - body[0][0] >= len(body):
        # With one column, a blank row cannot be told from an empty cell.
        body = [(n, table.rows[n - 1] or [""]) for n in range(body[0][0], body[-1][0] + 1)]
    for i, cell in enumerate(body[-1][1]):
        if TOTAL.fullmatch(cell) and not any(row[i : i + 1] == [cell] for _, row in body[:-1]):
            raise InputError(f"The last row of {table.path} is a {cell!r}, not data. Remove it.")
    return header[:width], body


def _header_row(rows: list[list[str]]) -> int:
    """The row of names just above the numbers; titles above it are passed over."""
    widest = max(sum(map(bool, row)) for row in rows)
    for at, (row, below) in enumerate(itertools.pairwise(rows)):
        names = [cell for cell in row if cell and cell.lower() not in MISSING]
        if 2 * len(names) >= widest and any(map(is_number, below)):
            if not any(map(is_number, row)):
                return at
            if all(map(is_number, names)):
                break
    return next(at for at, row in enumerate(rows) if 2 * sum(map(bool, row)) > widest)


def columns_of(table: Cells, *, allow_nan: bool = False) -> Columns:
    header, body = header_and_body(table)
    numerals = Numerals(table)

    def column(index: int) -> Any:
        cells = [row[index] for _, row in body]
        where = f"The column {header[index]!r} of {table.path}"
        try:
            numbers = numerals.parse(cells)
            if allow_nan or not np.isnan(numbers).any():
                return numbers
        except Ambiguous as error:
            return Unusable(f"{where} {ambiguity(error)}")
        except ValueError:
            pass
        has_numbers = any(map(is_number, cells))
        for (number, _), cell in zip(body, cells, strict=True):
            if not cell or (has_numbers and cell.lower() in MISSING):
                return Unusable(
                    f"{where} has no value in row {number}. Fill it in or remove the row."
                )
            if has_numbers and not _parses(numerals, cell):
                return Unusable(f"{where} holds {cell!r} in row {number}, which is not a number.")
        return np.array(cells)

    return Columns([(name, functools.partial(column, i)) for i, name in enumerate(header)])


def _parses(numerals: Numerals, cell: str) -> bool:
    try:
        numerals.parse([cell])
    except ValueError as error:
        return isinstance(error, Ambiguous)
    return is_number(cell)

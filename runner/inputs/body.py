"""The cells below a header, by column.

NumPy parses a regular table, in little more memory than its numbers take. A table that it refuses
is read cell by cell, since a gap in one column must not spoil the others, and a message needs the
row.
"""

import array
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.inputs.cells import DELIMITERS, Cells, Row, is_number
from runner.inputs.header import Header
from runner.inputs.numerals import LARGEST_WHOLE, Numerals
from samplers.errors import InputError

MOST_RETRIES = 2  # each with one more column kept as text, for a gap far down in it
PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


class Body(NamedTuple):
    row_numbers: Sequence[int]
    columns: list[Any]  # each an array of numbers, or a list of cells


def body_of(table: Cells, header: Header, numerals: Numerals) -> Body:
    body = _parsed(table, header) if table.delimiter and numerals.marks == {"."} else None
    body = body or _cell_by_cell(table, header)
    for cells in (column for column in body.columns if isinstance(column, list)):
        if TOTAL.fullmatch(cells[-1]) and cells.count(cells[-1]) == 1:
            raise InputError(
                f"The last row of {table.path} is a {cells[-1]!r}, not data. Remove it."
            )
    _check_commented_rows(table, header, body)
    return body


def _parsed(table: Cells, header: Header, as_text: Sequence[int] = ()) -> Body | None:
    if any(len(cells) != len(header.names) for _, cells in header.first_rows):
        return None
    first = list(zip(*(cells for _, cells in header.first_rows), strict=True))
    kinds = [
        float if at not in as_text and all(map(PLAIN.fullmatch, cells)) else object
        for at, cells in enumerate(first)
    ]
    if float not in kinds or (header.is_aligned and table.delimiter != " "):
        return None
    numbers, start = array.array("I"), header.first_rows[0].number

    def lines() -> Iterator[str]:
        for number, line in table.lines():
            if number >= start and not line.isspace():
                numbers.append(number)
                yield line

    def word(cell: str) -> str:
        if '"' in cell or cell == "#":  # a quote after a space, or a remark after the cells
            raise ValueError
        return sys.intern(cell.strip())

    try:
        records = np.loadtxt(
            lines(),
            dtype=[(str(at), kind) for at, kind in enumerate(kinds)],
            delimiter=table.delimiter if table.delimiter in DELIMITERS.strip(" ") else None,
            converters={at: word for at, kind in enumerate(kinds) if kind is object},
            comments=None,
            quotechar='"',
            ndmin=1,
        )
    except ValueError as error:
        failed = re.search(r"to float64 at row \d+, column (\d+)", str(error))
        is_retried = failed and len(as_text) < MOST_RETRIES
        return (
            _parsed(table, header, [*as_text, int(failed[1]) - 1])
            if failed and is_retried
            else None
        )
    comments = sum(header.number < number < numbers[-1] for number in table.comments)
    has_blank_rows = numbers[-1] - header.number > len(numbers) + comments
    if len(records) < len(numbers) or (has_blank_rows and len(kinds) == 1):
        return None
    return Body(numbers, [_typed(records[str(at)], cells) for at, cells in enumerate(first)])


def _typed(column: np.ndarray, first_cells: Sequence[str]) -> Any:
    if column.dtype == object:
        return column.tolist()
    looks_whole = all(cell.lstrip("+-").isdigit() for cell in first_cells)
    if looks_whole and np.all((np.abs(column) < LARGEST_WHOLE) & (column == np.rint(column))):
        return column.astype(np.int64)
    return column


def _cell_by_cell(table: Cells, header: Header) -> Body:
    width, start = len(header.names), header.first_rows[0].number
    numbers, flat, filled = array.array("I"), list[str](), 0
    # With one column, a blank row cannot be told from an empty cell.
    for number, cells in table.rows() if sum(map(bool, header.names)) == 1 else table.filled_rows():
        is_filled = any(cells) or (cells == [""] and bool(table.delimiter))  # pandas' NaN is ""
        if number < start and not (is_filled and number > header.number):
            continue
        if header.is_aligned and table.delimiter == "\t":
            cells = [cell for cell in cells if cell]
        if any(cells[width:]):
            raise InputError(
                f"Row {number} of {table.path} has {len(cells)} cells, and its header (row "
                f"{header.number}) has {width}. Is there a decimal comma or a stray mark?"
            )
        if header.is_aligned and 0 < len(cells) < width:
            raise _blank_cell(table, header, Row(number, cells))
        numbers.append(number)
        flat += cells[:width] + [""] * (width - len(cells))
        if is_filled:
            filled = len(numbers)
    return Body(numbers[:filled], [flat[at : filled * width : width] for at in range(width)])


def _blank_cell(table: Cells, header: Header, row: Row) -> InputError:
    """Names the column, where the cells of a full row show which it is."""
    full = next((n for n, cells in header.first_rows if len(cells) == len(header.names)), None)
    model = table.line(full or header.number).expandtabs()
    spans = [match.span() for match in re.finditer(r'"[^"]*"|\S+', model)]
    line = table.line(row.number).expandtabs()
    named = zip(header.names, spans, strict=False)
    blank = [name for name, (start, end) in named if not line[start:end].strip()]
    is_known = len(blank) + len(row.cells) == len(header.names) == len(spans)
    return InputError(
        f"Row {row.number} of {table.path} has {len(row.cells)} cells for {len(header.names)} "
        f"columns: {f'the cell of {blank[0]!r}' if is_known else 'a cell'} is blank. "
        "Fill it in, write NA there, or remove the row."
    )


def _check_commented_rows(table: Cells, header: Header, body: Body) -> None:
    """A spreadsheet saves a label such as #12 without quotes, so that its row looks left out."""
    labels = body.columns[0]
    if table.delimiter == " " or not isinstance(labels, list) or any(map(is_number, labels[:9])):
        return
    known = set(labels)
    for number, line in table.comments.items():
        label, *others = line.split(table.delimiter)
        is_row = number > header.number and len(others) + 1 == len(header.names)
        if is_row and re.match(r"#\w", label) and label[1:].strip() not in known:
            raise InputError(
                f"Row {number} of {table.path} starts with {label!r}, which may be a label or a "
                "comment. Put a label in quotation marks, or a space after a comment's #."
            )

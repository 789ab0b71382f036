"""Which line of a table names its columns, and which cells belong to each name."""

import itertools
import re
from typing import NamedTuple

from runner.inputs.cells import LOOKED_AT, UNDIVIDED, Cells, Row, is_number, split
from runner.inputs.missing import is_missing_number
from samplers.errors import InputError

TITLE_ROWS = 30
YEAR = re.compile(r"(19|20)\d\d")
INFINITE = ("inf", "+inf", "-inf")


class Header(NamedTuple):
    number: int  # of its line
    names: list[str]  # "" for a column without one, such as R's row names
    first_rows: list[Row]  # of the data
    is_aligned: bool  # any run of delimiters is one, so an empty cell leaves no trace


def header_of(table: Cells) -> Header:
    rows = list(itertools.islice(table.filled_rows(), LOOKED_AT))
    if not rows:
        raise _no_rows(table)
    at = _first_wide_row([row.cells for row in rows[:TITLE_ROWS]])
    (number, names), body = rows[at], rows[at + 1 :]
    if not _is_header(names, body[0].cells if body else names) or _is_words_below_header(
        table, rows
    ):
        body = rows[at:]
        number, names = _header_above(table, rows[:at], body)
    elif not body:
        raise _no_rows(table)
    elif _has_row_names(table, names, body):
        names = ["", *names]
    if table.delimiter == "\t" and _has_doubled_tabs(names, body):
        return Header(number, [name for name in names if name], body, True)
    return Header(number, names, body, table.delimiter == " ")


def _no_rows(table: Cells) -> InputError:
    hint = " A line that starts with # is a comment, unless that cell is quoted."
    return InputError(
        f"{table.path} has no rows of data under a row of column names."
        + hint * bool(table.comments)
    )


def _first_wide_row(rows: list[list[str]]) -> int:
    """The row of names just above the numbers; titles above it are passed over."""
    widest = max(sum(map(bool, row)) for row in rows)
    for at, (row, below) in enumerate(itertools.pairwise(rows)):
        names = [cell for cell in row if not is_missing_number(cell)]
        if 2 * len(names) >= widest and any(map(is_number, below)):
            if not any(map(is_number, row)):
                return at
            if all(map(is_number, names)):
                break
    return next(at for at, row in enumerate(rows) if 2 * sum(map(bool, row)) > widest)


def _is_header(row: list[str], below: list[str]) -> bool:
    """A row that holds numbers is one only if it also has a word above a number, or years."""
    if len(row) > 2 and not is_number(row[0]) and all(map(YEAR.fullmatch, row[1:])):
        return not all(map(YEAR.fullmatch, below[1:]))
    if not any(is_number(cell) or cell.lower() == "nan" for cell in row):
        return True
    return any(
        is_number(under)
        and not (is_number(cell) or is_missing_number(cell) or cell.lower() in INFINITE)
        for cell, under in zip(row, below, strict=False)
    )


def _is_words_below_header(table: Cells, rows: list[Row]) -> bool:
    """Without numbers, only a comment such as `#site,group` shows that the first row is data."""
    number, cells = rows[0]
    names = table.comments.get(number - 1, "").lstrip("# ").split(table.delimiter or UNDIVIDED)
    return (
        table.delimiter != " "
        and len(names) == len(cells) > 1
        and all(map(str.isidentifier, names))
        and not any(is_number(cell) for row in rows for cell in row.cells)
    )


def commented_names(comment: str, delimiter: str) -> list[str]:
    line = re.sub(r"(?i)^\s*#+ *((columns|fields|names) *:\s*)?", "", comment)
    return next(split([line], delimiter), [])


def _header_above(table: Cells, titles: list[Row], body: list[Row]) -> Row:
    """The last line above the data with a name for each column, as `numpy.savetxt` writes it."""
    lines = {number: line for number, line in table.comments.items() if number < body[0].number}
    if table.delimiter == "\t":  # names between spaces, above numbers between tabs
        lines |= {number: " ".join(cells) for number, cells in titles}
    width = max(sum(map(bool, cells)) for _, cells in body)
    above = sorted(lines.items(), reverse=True)
    # Names are often divided otherwise than the numbers, and may hold single spaces.
    others = [" "] if table.delimiter == UNDIVIDED else [",", "\t", " "]
    for delimiter in (table.delimiter, *others):
        for number, line in above:
            line = re.sub("  +", "\t", line) if delimiter == "\t" != table.delimiter else line
            names = commented_names(line, delimiter)
            if names and not names[0] and len(names) == width:  # a column named "#"
                names[0] = "#"
            if _are_names(names, width) or _are_names(names, len(body[0].cells)):
                return Row(number, names)
    hint = f" No comment above the data has {width} different names." * bool(table.comments)
    raise InputError(f"{table.path} has no header. Give each column a name in a first row.{hint}")


def _are_names(cells: list[str], width: int) -> bool:
    """Units repeat or stand in brackets, a rule has no letters, and a setting has its sign."""
    names = [cell for cell in cells if cell]
    return len(names) == len(set(names)) == width and not any(
        is_number(name) or re.fullmatch(r"[-=_*]+|[\[(].*[\])]|.*:", name) for name in names
    )


def _has_row_names(table: Cells, names: list[str], body: list[Row]) -> bool:
    """R's `write.table` gives them no cell in the header."""
    labels = [cells[0] for _, cells in body]
    if (
        not table.delimiter
        or any(len(cells) != len(names) + 1 for _, cells in body)
        or not all(map(any, zip(*(cells for _, cells in body), strict=True)))
        or len(set(labels)) < len(labels)
    ):
        return False
    if table.line(body[0].number).startswith('"'):
        return True
    # Without R's quotes, the extra cell may as well come from a decimal comma or a lost name.
    counts = labels == [str(number) for number in range(1, len(labels) + 1)]
    is_spaced = table.delimiter in "\t " and len(names) > 1
    # Between spaces, two words in a row may be one label.
    is_apart = table.delimiter == "\t" or is_number(body[0].cells[1])
    return is_spaced and (counts or (is_apart and not any(map(is_number, labels))))


def _has_doubled_tabs(names: list[str], body: list[Row]) -> bool:
    """Whether cells stand under no name, though there are names enough for them."""
    return max(sum(map(bool, cells)) for _, cells in body) == sum(map(bool, names)) and any(
        cell and not name
        for _, cells in body
        for name, cell in itertools.zip_longest(names[1:], cells[1:])
    )

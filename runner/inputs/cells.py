"""A table as people save it, as rows of text cells."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from runner.files import read_text
from samplers.errors import InputError

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITERS = "\t;,| "
NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
LOOKED_AT = 200  # rows


class Cells(NamedTuple):
    path: Path
    rows: list[list[str]]  # blank ones too, so that a message can give the row's number
    delimiter: str = ""


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def read_cells(path: Path, comment: str = "") -> Cells:
    if path.suffix.lower() in SPREADSHEETS:
        return Cells(path, _sheet(path))
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    if comment:
        text = re.sub(f"(?m)^{re.escape(comment)}.*$", "", text)
    delimiter = next((each for each in DELIMITERS if _divides(text, each)), "\0")
    try:
        rows = [[cell.strip() for cell in row] for row in _reader(text, delimiter, strict=True)]
    except csv.Error as error:
        raise InputError(f"{path} has a quotation mark out of place: {error}.") from None
    return Cells(path, rows, delimiter)


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _divides(text: str, delimiter: str) -> bool:
    """Whether most rows fall into the same number of cells, any header among them."""
    try:
        first = itertools.islice(_reader(text[:5_000_000], delimiter), LOOKED_AT)
        rows = [[cell.strip() for cell in row] for row in first if "".join(row).strip()]
    except csv.Error:
        return False
    if sum(len(row) > 1 for row in rows) < 0.5 * len(rows) or not rows:
        return False
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    # Under a lone name, "9,172" is one number and not two.
    worded = [row for row in rows if not all(is_number(cell) or not cell for cell in row)]
    return width > 1 and (not worded or any(len(row) > 1 for row in worded) or width > 2)


def _sheet(path: Path) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a spreadsheet: {error}.") from None
    filled = [name for name, rows in sheets.items() if rows]
    if len(filled) > 1:
        raise InputError(
            f"{path} has several sheets ({', '.join(filled)}). Save the one you mean by itself."
        )
    return [[_text(cell) for cell in row] for name in filled for row in sheets[name]]


def _text(cell: Any) -> str:
    """A spreadsheet has no integers of its own."""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return str(int(cell) if whole else cell).strip()

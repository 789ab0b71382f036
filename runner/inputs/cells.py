"""A table as people save it, as rows of text cells. Its comments are set aside."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runner.inputs.unpacking import Unpacked, not_text
from samplers.errors import InputError

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITERS = "\t;,| "
UNDIVIDED = "\0"  # the delimiter of a single column
FORTRAN_EXPONENT = r"[dD](?=[-+]\d)|(?<=\.\d)[dD](?=\d)"  # a bare 3d4 is a label
NUMBER = re.compile(rf"[-+\u2212]?(\d[\d.,]*|[.,]\d+)(([eE]|{FORTRAN_EXPONENT})[-+]?\d+)?")
FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)")
REMARK = re.compile(r'\s#\s[^"]*$')
LOOKED_AT = 200  # lines


class Row(NamedTuple):
    number: int  # of its line, for messages
    cells: list[str]


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (REMARK.sub("", line).replace("\t", " ").strip() for line in lines)
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield [cell.strip() for cell in row]


class Cells:
    """Each pass reads the file again, so that its text is never held whole."""

    def __init__(self, source: Unpacked) -> None:
        self.path = source.path
        self.comments: dict[int, str] = {}  # by line, as far as the file has been read
        self.delimiter = ""  # a spreadsheet has none
        self._in_quotes = False
        if source.suffix in SPREADSHEETS:
            self._sheet = _sheet(source)
            return
        self._text = source.text()
        first = []
        for _, line in itertools.islice(self.lines(), LOOKED_AT):
            first.append(REMARK.sub("", line))
            self._in_quotes ^= line.count('"') % 2 == 1
        if any("\0" in line for line in first):
            raise not_text(self.path)
        self.delimiter = next((each for each in DELIMITERS if _divides(first, each)), UNDIVIDED)

    def lines(self) -> Iterator[tuple[int, str]]:
        self._text.seek(0)
        self._in_quotes = False
        for number, line in enumerate(self._text, 1):
            if "#" in line and not self._in_quotes and _is_comment(line):
                self.comments[number] = line.strip(" \n")
            else:
                yield number, line

    def line(self, number: int) -> str:
        """It ends any pass that is under way."""
        return next((line for at, line in self.lines() if at == number), "")

    def rows(self) -> Iterator[Row]:
        """Blank ones too."""
        if not self.delimiter:
            yield from itertools.starmap(Row, enumerate(self._sheet, 1))
            return
        start = 0

        def lines() -> Iterator[str]:
            nonlocal start
            for number, line in self.lines():
                # If the reader asks for more before it gives a row, a quoted cell goes on.
                start, self._in_quotes = start if self._in_quotes else number, True
                yield "\n" if line.isspace() else line.rstrip(" \n") + "\n"

        try:
            for cells in split(lines(), self.delimiter, strict=True):
                self._in_quotes = False
                yield Row(start, cells)
        except csv.Error as error:
            raise InputError(
                f"Row {start} of {self.path} has a quotation mark out of place: {error}."
            ) from None

    def filled_rows(self) -> Iterator[Row]:
        return (row for row in self.rows() if any(row.cells))


def _is_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith("#") and not FAILED_FORMULA.match(line)


def _divides(lines: list[str], delimiter: str) -> bool:
    """Whether most rows fall into the same number of cells, any header among them."""
    if delimiter != " " and not any(delimiter in line for line in lines):
        return False
    try:
        rows = [row for row in split(lines, delimiter) if any(row)]
    except csv.Error:
        return False
    if sum(len(row) > 1 for row in rows) < 0.5 * len(rows) or not rows:
        return False
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    if delimiter == " ":  # under a lone name, "New York" is one cell
        return len(rows[0]) > 1 or any(map(is_number, rows[-1]))
    if width != 2 or lines[-1].startswith('"'):
        return width > 1
    # Under a lone name, "9,172" is one number and not two.
    worded = [row for row in rows if not all(is_number(cell) or not cell for cell in row)]
    return not worded or any(len(row) > 1 for row in worded)


def _sheet(source: Unpacked) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(source.file)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {source.path} as a spreadsheet: {error}.") from None
    filled = [name for name, rows in sheets.items() if rows]
    if len(filled) > 1:
        raise InputError(
            f"{source.path} has several sheets ({', '.join(filled)}). "
            "Save the one you mean by itself."
        )
    return [[_text(cell) for cell in row] for name in filled for row in sheets[name]]


def _text(cell: Any) -> str:
    """A spreadsheet has no integers of its own."""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return str(int(cell) if whole else cell).strip()

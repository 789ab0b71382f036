"""Cells to numbers, under either decimal mark. What could be read two ways is not read."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from runner.inputs.cells import FORTRAN_EXPONENT, Cells
from samplers.arrays import Array

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or over a thousand?
DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eEdD][-+]?\d+)?")
TRUTHS = {"true": 1, "false": 0}
EVIDENCE = 20_000  # cells
LARGEST_WHOLE = 2**53  # beyond it, a float skips whole numbers


class Ambiguous(ValueError):
    """Its argument is a cell whose mark may be a decimal one or may group thousands."""


def _certain_marks(cells: Sequence[str]) -> set[str]:
    found = (DECIMAL.fullmatch(cell) for cell in cells if not GROUPED.fullmatch(cell))
    return {match[1] for match in found if match}


class Numerals:
    def __init__(self, table: Cells) -> None:
        some = itertools.islice((cell for row in table.rows() for cell in row.cells), EVIDENCE)
        self.marks = _certain_marks(list(some))
        if not self.marks and table.delimiter != ";":  # semicolons go with either mark
            self.marks = {"."}

    @staticmethod
    def decimals(cells: Sequence[str]) -> Array:
        """With either mark taken as a decimal one. Raises ValueError unless all are numbers."""
        if len(cells) > EVIDENCE:
            stretches = range(0, len(cells), EVIDENCE)
            return np.concatenate(
                [Numerals.decimals(cells[at : at + EVIDENCE]) for at in stretches]
            )
        joined = "\n".join(cells).replace("\u2212", "-")
        if "_" in joined or joined.count("\n") != len(cells) - 1:
            raise ValueError
        if "d" in joined or "D" in joined:
            joined = re.sub(FORTRAN_EXPONENT, "e", joined)
        return np.array(joined.replace(",", ".").split("\n"), dtype=float)

    def parse(self, cells: Sequence[str]) -> Array:
        """Raises ValueError unless every cell is a number."""
        if cells[0].lower() in TRUTHS and {cell.lower() for cell in cells} <= TRUTHS.keys():
            return np.array([TRUTHS[cell.lower()] for cell in cells])
        numbers, joined = self.decimals(cells), "".join(cells)
        marks = {mark for mark in ".," if mark in joined}
        if marks and marks != self.marks:
            certain = _certain_marks(cells)
            doubtful = (cell for cell in cells if GROUPED.fullmatch(cell))
            if cell := next((c for c in doubtful if {c[-4]} != certain), None):
                raise Ambiguous(cell)
        if not marks and not re.search("[eEdD]", joined) and np.all(abs(numbers) < LARGEST_WHOLE):
            return numbers.astype(np.int64)
        return numbers


def ambiguity(error: Ambiguous) -> str:
    return (
        f"holds {error.args[0]!r}, whose mark may be a decimal one or may group thousands. "
        "Save the numbers with a decimal point and no thousands separators."
    )

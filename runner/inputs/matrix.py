"""A transition matrix from a file: a table with or without state names, or a list of edges."""

from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from runner.inputs.cells import is_number, read_cells
from runner.inputs.numerals import Numerals
from runner.inputs.table import plain_name
from samplers.errors import InputError
from samplers.markov import MarkovChain


def read_chain(path: Path) -> MarkovChain:
    if path.suffix.lower() in (".npz", ".mtx"):
        try:
            matrix = (sparse.load_npz if path.suffix.lower() == ".npz" else scipy.io.mmread)(path)
        except Exception as error:  # each reader has its own
            raise InputError(f"Cannot read {path} as a sparse matrix: {error}") from None
        return MarkovChain(matrix)
    rows = [row for row in read_cells(path).rows if any(row)]
    width = max((i for row in rows for i, cell in enumerate(row, 1) if cell), default=0)
    while len(rows) > 1 and width > 1 and not any(rows[0][1:]) and not _is_probability(rows[0][0]):
        del rows[0]  # a title
    if not rows:
        raise InputError(f"{path} is empty.")
    if [plain_name(cell) for cell in rows[0][:2]] == ["from", "to"] and width == 3:
        return _from_edges(path, [(row + [""] * 3)[:3] for row in rows[1:]])
    return _from_table(path, [row[:width] for row in rows], width)


def _is_probability(cell: str) -> bool:
    return all(is_number(part.strip()) for part in cell.split("/"))


def _probabilities(path: Path, cells: list[str]) -> np.ndarray:
    """Either mark is a decimal one: no probability has thousands."""
    try:
        if any("/" in cell for cell in cells):
            parts = [(cell + "/1" * ("/" not in cell)).split("/") for cell in cells]
            above, below = (Numerals.decimals(side) for side in zip(*parts, strict=True))
            return np.asarray(above / np.where(below == 0, np.nan, below))
        return Numerals.decimals(cells)
    except ValueError:
        wrong = next((cell for cell in cells if not _is_probability(cell)), cells[0])
        raise InputError(
            f"{path} holds {repr(wrong) if wrong else 'an empty cell'} where a probability belongs."
        ) from None


def _from_edges(path: Path, rows: list[list[str]]) -> MarkovChain:
    if not rows or not all(start and end for start, end, _ in rows):
        raise InputError(f"Each row of {path} needs two states and a probability.")
    starts, ends, cells = zip(*rows, strict=True)
    if len(set(zip(starts, ends, strict=True))) < len(rows):
        raise InputError(f"{path} gives one transition twice.")
    numbers = {state: number for number, state in enumerate(dict.fromkeys(starts + ends))}
    places = tuple([numbers[state] for state in side] for side in (starts, ends))
    matrix = sparse.csr_array((_probabilities(path, list(cells)), places), (len(numbers),) * 2)
    return MarkovChain(matrix, list(numbers))


def _from_table(path: Path, rows: list[list[str]], width: int) -> MarkovChain:
    # Names may be numbers, so the shape decides where no word does.
    has_header = len(rows) > 1 and (
        len(rows) > width
        or not all(map(_is_probability, rows[0][1:]))
        or (not _is_probability(rows[0][0]) and len(rows) == width)
    )
    header, body = (rows[0], rows[1:]) if has_header else (None, rows)
    size = len(body)
    if width not in (size, size + 1) or any(len(row) != width for row in body):
        lengths = " or ".join(map(str, sorted({len(row) for row in body})))
        raise InputError(f"{path} is not a square matrix: it has {size} rows of {lengths} cells.")
    row_names = [row[0] for row in body] if width > size else None
    names = [name for name in header if name][-size:] if header else row_names
    matrix = _probabilities(path, [cell for row in body for cell in row[-size:]]).reshape(
        size, size
    )
    if row_names and names and row_names != names:
        folded = [name.casefold() for name in row_names]
        if sorted(folded) != sorted(name.casefold() for name in names):
            raise InputError(
                f"The rows of {path} name the states {row_names}, and its columns {names}."
            )
        matrix = matrix[[folded.index(name.casefold()) for name in names]]
    return MarkovChain(matrix, names)

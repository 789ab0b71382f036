"""A transition matrix from a file: a table with or without state names, or a list of edges."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from runner.inputs.cells import Cells, is_number
from runner.inputs.header import commented_names
from runner.inputs.json_values import JSON_SUFFIXES, is_split, named_values, read_json
from runner.inputs.numerals import Numerals
from runner.inputs.table import plain_name
from runner.inputs.unpacking import Unpacked, unpacked
from samplers.errors import InputError
from samplers.markov import MarkovChain
from samplers.markov.chain import ROUNDING


def read_chain(path: Path) -> MarkovChain:
    with unpacked(path) as source:
        if source.suffix in (".npz", ".mtx"):
            return MarkovChain(_sparse(source))
        if source.suffix == ".npy":
            return MarkovChain(source.array())
        if source.suffix in JSON_SUFFIXES:
            return _from_json(path, read_json(source))
        return _from_rows(path, _rows(Cells(source)))


def _sparse(source: Unpacked) -> Any:
    import scipy.io

    try:
        if source.suffix == ".npz":
            return sparse.load_npz(source.file)
        return scipy.io.mmread(io.BytesIO(source.file.read()))  # it outlives a file that is closed
    except Exception as error:  # each reader has its own
        raise InputError(f"Cannot read {source.path} as a sparse matrix: {error}") from None


def _rows(table: Cells) -> list[list[str]]:
    """With a header that stands behind #, and without the gaps that doubled tabs leave."""
    first = next(table.filled_rows(), None)
    if first is None:
        return []
    rows = [cells for _, cells in table.rows() if any(cells)]
    if table.delimiter == "\t" and any("" in row[1:] for row in rows):
        closed = [[cell for cell in row if cell] for row in rows]
        rows = closed if len({len(row) for row in closed[1:]}) == 1 else rows
    above = [line for number, line in table.comments.items() if number < first.number]
    names = commented_names(above[-1], table.delimiter) if above else []
    is_bare = len(set(names)) == len(rows) == len(rows[0]) and all(map(_is_probability, rows[0]))
    if (_has_edges(names) and _is_probability(rows[0][-1])) or (
        is_bare and len(names) == len(rows) and not any(map(_is_probability, names))
    ):
        return [names, *rows]
    return rows


def _from_json(path: Path, content: Any) -> MarkovChain:
    if isinstance(content, dict) and _all(dict, content) and not _has_edges(content):
        return _from_mapping(path, content)
    rows = (
        content if isinstance(content, list) and _all(list, content) else _laid_out(path, content)
    )
    return _from_rows(path, [["" if cell is None else str(cell) for cell in row] for row in rows])


def _laid_out(path: Path, content: Any) -> list[Any]:
    """A DataFrame, or a matrix beside its `states`, as the rows of a table."""
    named = named_values(content, path) if isinstance(content, dict) or _all(dict, content) else {}
    if _has_edges(named) and _all(list, named):
        names = [name for name in named if name not in ("index", "columns", "data")]
    elif is_split(content):
        names = [str(name) for name in content["columns"]]
        names = ["index"] * (set(map(str, content.get("index", ()))) == set(names)) + names
    elif len(tables := [value for value in named.values() if _all(list, value)]) == 1:
        return [named["states"], *tables[0]] if _all(object, named.get("states")) else tables[0]
    elif named and (isinstance(content, list) or "schema" in content):
        names = list(named)
    else:
        raise InputError(f"{path} holds no matrix. Write a list of rows, each a list of numbers.")
    return [names, *zip(*(named[name] for name in names), strict=True)]


def _all(kind: type, values: Any) -> bool:
    values = list(values.values()) if isinstance(values, dict) else values
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)


def _has_edges(names: Iterable[str]) -> bool:
    return {"from", "to"} <= set(map(plain_name, names))


def _from_mapping(path: Path, content: dict[str, dict[str, Any]]) -> MarkovChain:
    """People put the state that is left outside, and pandas puts it inside: the sums tell."""
    edges = [(outer, inner, str(p)) for outer, row in content.items() for inner, p in row.items()]
    matrix, states = _edges(path, *([edge[at] for edge in edges] for at in range(3)))
    by_inner, by_outer = (np.all(abs(matrix.sum(axis=axis) - 1) <= ROUNDING) for axis in (0, 1))
    if by_inner and by_outer and (matrix != matrix.T).nnz:
        raise InputError(
            f"Both the rows and the columns of {path} sum to 1, so its outer names may be either. "
            'Write a list of rows, or save it with orient="split".'
        )
    return MarkovChain(matrix.T if by_inner else matrix, states)


def _from_rows(path: Path, rows: list[list[str]]) -> MarkovChain:
    width = max(map(len, rows), default=0)
    while width and not any(any(row[width - 1 :]) for row in rows):
        width -= 1
    while len(rows) > 1 and width > 1 and not any(rows[0][1:]) and not _is_probability(rows[0][0]):
        del rows[0]  # a title
    if not rows:
        raise InputError(f"{path} is empty.")
    if _has_edges(rows[0]) and width > 2:
        return _from_edges(path, rows[0][:width], rows[1:])
    return _from_table(path, [row[:width] for row in rows], width)


def _is_probability(cell: str) -> bool:
    return all(is_number(part.strip()) for part in cell.split("/"))


def _probabilities(path: Path, cells: Sequence[str]) -> np.ndarray:
    """Either mark is a decimal one: no probability has thousands."""
    try:
        if "/" in "".join(cells):
            parts = [(cell + "/1" * ("/" not in cell)).split("/") for cell in cells]
            above, below = (Numerals.decimals(side) for side in zip(*parts, strict=True))
            return np.asarray(above / np.where(below == 0, np.nan, below))
        return Numerals.decimals(cells)
    except ValueError:
        wrong = next((cell for cell in cells if not _is_probability(cell)), cells[0])
        raise InputError(
            f"{path} holds {repr(wrong) if wrong else 'an empty cell'} where a probability belongs."
        ) from None


def _from_edges(path: Path, header: list[str], rows: list[list[str]]) -> MarkovChain:
    names = [plain_name(name) for name in header]
    others = [at for at, name in enumerate(names) if name and name not in ("from", "to")]
    if len(others) > 1:
        others = [at for at in others if names[at] in ("p", "prob", "probability")]
    if len(others) != 1:
        raise InputError(f"Beside `from` and `to`, {path} needs one column named `probability`.")
    if any(any(row[len(names) :]) for row in rows if len(row) > len(names)):
        raise InputError(f"A row of {path} has more cells than its header. Is there a stray mark?")
    places = names.index("from"), names.index("to"), others[0]
    columns = ([row[at] if at < len(row) else "" for row in rows] for at in places)
    return MarkovChain(*_edges(path, *columns))


def _edges(path: Path, starts: list[str], ends: list[str], cells: list[str]) -> tuple[Any, Any]:
    numbers = {state: number for number, state in enumerate(dict.fromkeys(starts + ends))}
    if not numbers or "" in numbers:
        raise InputError(f"Each row of {path} needs two states and a probability.")
    places = tuple([numbers[state] for state in side] for side in (starts, ends))
    matrix = sparse.csr_array((_probabilities(path, cells), places), (len(numbers),) * 2)
    if matrix.nnz < len(cells):
        raise InputError(f"{path} gives one transition twice.")
    return matrix, list(numbers)


def _is_distribution(path: Path, cells: list[str]) -> bool:
    """As the names 0 and 1 are not: a row too many must not pass for a header."""
    if not all(map(_is_probability, cells)) or cells == ["0", "1"]:
        return False
    return bool(abs(_probabilities(path, cells).sum() - 1) <= ROUNDING)


def _from_table(path: Path, rows: list[list[str]], width: int) -> MarkovChain:
    # Names may be numbers, so the shape decides where no word does.
    has_header = len(rows) > 1 and (
        (len(rows) > width and not _is_distribution(path, rows[0]))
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

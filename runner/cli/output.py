"""What the commands print."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.analysis.summary import Summary

EXIT_CODES = {"converged": 0, "failed": 1, "not_converged": 3}


def print_json(*records: Any) -> None:
    """One object with the fields of all. NaN becomes null."""
    import msgspec

    merged: dict[str, Any] = {}
    for record in records:
        merged |= msgspec.to_builtins(record, enc_hook=lambda array: array.tolist())
    print(msgspec.json.format(msgspec.json.encode(merged)).decode())


@contextlib.contextmanager
def guarded_stdout() -> Iterator[None]:
    """Whatever a model or its libraries print goes to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def say(text: Any) -> None:
    from runner.display import console

    console().print(text, soft_wrap=True)


def warn_unless_converged(status: Any) -> None:
    """Where the verdict is not part of the output."""
    from runner.display import outcome

    if status.status != "converged":
        print(outcome(status).plain, file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Never cut to the terminal's width: a shortened number is a wrong one."""
    from samplers.model.labels import printable

    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(first.ljust(widths[0]), *cells, sep="  ")
    print()


def print_summary(summary: "Summary") -> None:
    from runner.analysis.summary import acceptance_table, model_table, scalar_table

    print_table(*scalar_table(summary, summary.variables))
    for name in summary.models:
        print_table(*model_table(summary, name))
    if summary.acceptance_by_move:
        print_table(*acceptance_table(summary))

"""The two ways in which a user's input stops us. Each message names the cause and the remedy."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parent


class InputError(ValueError):
    """A model, data file or option that is refused."""


class RunError(RuntimeError):
    """A run that cannot go on. What it has stored is intact."""


class Rejected(Exception):
    """A model's library says that a point is impossible, and why."""


def missing_extra(what: str, extra: str) -> str:
    return f"{what} need the extra {extra!r}. Install it with: pip install 'mcmc-runner[{extra}]'"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them."""
    by_folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Known names: {', '.join(list(by_folded.values())[:20]) or 'none'}."


def users_traceback(error: BaseException) -> str:
    """The traceback without our frames, which tell the user nothing."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame.filename)]
    return "".join(report.format(chain=False)).rstrip()


def _is_ours(filename: str) -> bool:
    path = Path(filename)
    inside = path.is_relative_to(_PACKAGE) or path.is_relative_to(_PACKAGE.with_name("runner"))
    return filename.startswith("<glue") or (
        inside and not path.is_relative_to(_PACKAGE / "examples")
    )

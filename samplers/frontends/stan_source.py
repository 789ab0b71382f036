"""The text of a Stan program: its includes, its blocks and the data that it declares."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from samplers.errors import InputError

SUFFIX = ".stan"
INCLUDE = re.compile(r"""#include[ \t]+(?:"([^"]+)"|<([^>]+)>|(\S+))""")
NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|(?<!#include )"[^"\n]*"', re.DOTALL)
BRACKETED = re.compile(r"\[[^][]*\]|\([^()]*\)")
CONSTRAINT = re.compile(r"<.*>", re.DOTALL)
FIRST_EXTENT = re.compile(r"\[\s*(\w+)\s*[],]")


class Declaration(NamedTuple):
    name: str
    is_integer: bool
    length: str  # its first extent, where that is a name


class StanSource(NamedTuple):
    path: str
    text: str  # with its includes in place

    @classmethod
    def read(cls, folder: str, entry: str, read: Callable[[str], str]) -> "StanSource":
        """`read` takes a path from the folder. As in CmdStan, every include is found from there."""

        def expanded(name: str, above: tuple[str, ...]) -> str:
            if name in above:
                raise InputError(f"{Path(folder, name)} includes itself.")
            text = read(name)
            for found in reversed(list(INCLUDE.finditer(_code(text)))):
                included = os.path.normpath(next(filter(None, found.groups())))
                inner = expanded(included, (*above, name))
                text = f"{text[: found.start()]}{inner}\n{text[found.end() :]}"
            return text

        return cls(str(Path(folder, entry)), expanded(entry, ()))

    def blocks(self) -> dict[str, str]:
        """The code of each, by name, without comments. The program must be well formed."""
        code = _code(self.text)
        return {name: code[opening + 1 : end - 1] for name, _, opening, end in _blocks(code)}

    def without(self, *names: str) -> "StanSource":
        parts = _blocks(_code(self.text))
        kept = (self.text[start:end] for name, start, _, end in parts if name not in names)
        return StanSource(self.path, "".join(kept))

    def reject_messages(self) -> list[str]:
        """The first words of each, where they are enough to know it by."""
        return re.findall(r'\breject\s*\([^";]*"([^"]{8,})"', self.text)

    def data(self) -> Iterator[Declaration]:
        for statement in self.blocks().get("data", "").split(";"):
            extent, bare = FIRST_EXTENT.search(CONSTRAINT.sub(" ", statement)), statement
            while BRACKETED.search(bare):
                bare = BRACKETED.sub(" ", bare)
            words = [
                word for word in re.findall(r"\w+", CONSTRAINT.sub(" ", bare)) if word != "array"
            ]
            for name in words[1:]:
                yield Declaration(name, words[0] == "int", extent[1] if extent else "")


def _code(text: str) -> str:
    """With blanks for comments and strings, so that every place stays where it is."""
    return NOT_CODE.sub(lambda found: " " * len(found[0]), text)


def _blocks(code: str) -> Iterator[tuple[str, int, int, int]]:
    """The name of each, where its text starts, where its brace opens, and where it ends."""
    depth = start = opening = 0
    for brace in re.finditer("[{}]", code):
        opening = opening if depth else brace.start()
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            yield " ".join(code[start:opening].split()), start, opening, brace.end()
            start = brace.end()

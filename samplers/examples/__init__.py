"""Model files and studies that ship with the package."""

import ast
from pathlib import Path

from samplers.errors import InputError, suggestion

PREFIX = "example:"
FOLDER = Path(__file__).parent


def paths() -> dict[str, Path]:
    found = [*sorted(FOLDER.glob("models/*.*")), *sorted(FOLDER.glob("studies/*.toml"))]
    return {path.stem: path for path in found}


def path_of(name: str) -> Path:
    name, known = name.removeprefix(PREFIX), paths()
    if name not in known:
        raise InputError(f"There is no example {name!r}. {suggestion(name, known)}")
    return known[name]


def headline(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    about = ast.get_docstring(ast.parse(text)) if path.suffix == ".py" else text.lstrip("#/ ")
    return (about or "").partition("\n")[0]

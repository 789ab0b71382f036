"""A model file and the modules or includes beside it, run from remembered text.

The text is read once, so an edit on disk cannot reach an actor or a resumed run.
"""

import contextlib
import importlib.abc
import importlib.util
import linecache
import re
import sys
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import msgspec

from runner.files import read_text
from samplers import examples
from samplers.errors import InputError, missing_extra, users_traceback
from samplers.frontends import jax_model, stan_source
from samplers.frontends.stan_source import StanSource
from samplers.native.user_code import is_users

EXTRAS = ("bambi", "jax", "numpyro", "pymc")  # each named as the module that it installs


class Source(msgspec.Struct):
    name: str  # as the user gave it
    folder: str
    entry: str
    working_folder: str
    files: dict[str, bytes] = {}  # by their paths within the folder

    @classmethod
    def at(cls, name: str) -> "Source":
        is_example = name.startswith(examples.PREFIX)
        path = examples.path_of(name) if is_example else Path(name).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"There is no model file {name}. `mcmc example` lists bundled models.")
        try:
            files = {path.name: path.read_bytes()}
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from None
        return cls(name, str(path.parent), path.name, str(Path.cwd()), files)

    def edited(self) -> list[str]:
        paths = {name: Path(self.folder, name) for name in self.files}
        return [str(p) for n, p in paths.items() if p.is_file() and p.read_bytes() != self.files[n]]

    def _text(self, name: str) -> str:
        path = Path(self.folder, name)
        if name not in self.files:
            self.files[name] = read_text(path).encode()
        try:
            return self.files[name].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None

    def loaded(self) -> contextlib.AbstractContextManager[Any]:
        """What the file states."""
        if self.entry.lower().endswith(stan_source.SUFFIX):
            return contextlib.nullcontext(StanSource.read(self.folder, self.entry, self._text))
        return self._executed()

    @contextlib.contextmanager
    def _executed(self) -> Iterator[dict[str, Any]]:
        """The file's names. Inside, imports and relative paths work as they did at first."""
        for earlier in [finder for finder in sys.meta_path if isinstance(finder, _Importer)]:
            earlier.retire()
        importer, folder = _Importer(self), self.working_folder
        # A notebook may have imported a neighbour itself, before its latest edit.
        hidden = {n: sys.modules.pop(n) for n, m in list(sys.modules.items()) if importer.has(n, m)}
        sys.meta_path.insert(0, importer)
        try:
            with contextlib.chdir(folder if Path(folder).is_dir() else "."):
                module = sys.modules["__model__"] = types.ModuleType("__model__")
                module.__file__ = str(Path(self.folder, self.entry))
                try:
                    importer.exec_module(module)
                except (Exception, SystemExit) as error:
                    if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
                        raise InputError(missing_extra("Such models", error.name)) from None
                    cause = users_traceback(error)
                    raise InputError(f"The model file {self.name} failed:\n{cause}") from None
                yield vars(module)
        finally:
            sys.modules.update(hidden)
            sys.meta_path.remove(importer)
            sys.meta_path.append(importer)  # for imports inside functions, behind the libraries


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, source: Source) -> None:
        self.source = source

    def _candidates(self, name: str) -> list[Path]:
        stem = Path(self.source.folder, *name.split("."))
        return [stem / "__init__.py", stem.with_name(f"{stem.name}.py")]

    def has(self, name: str, module: Any) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__")
        inside = isinstance(file, str) and file.startswith(self.source.folder)
        return inside and is_users(module) and Path(module.__file__) in self._candidates(name)

    def retire(self) -> None:
        sys.meta_path.remove(self)
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if getattr(spec, "loader_state", None) is self:
                del sys.modules[name]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = self._candidates(name)[0].parent
        if path is not None and str(package.parent) not in path:
            return None
        for file in self._candidates(name):
            if self._key(file) in self.source.files or file.is_file():
                spec = ModuleSpec(name, self, origin=str(file), loader_state=self)
                spec.has_location = True
                spec.submodule_search_locations = [str(package)] if file.parent == package else None
                return spec
        if any(key.startswith(f"{self._key(package)}/") for key in self.source.files):
            spec = ModuleSpec(name, None, loader_state=self)  # a folder with no __init__.py
            spec.submodule_search_locations = [str(package)]
            return spec
        if path is None and not PathFinder.find_spec(name):
            return PathFinder.find_spec(name, [self.source.folder])  # that, or an extension
        return None

    def _key(self, file: Path) -> str:
        return file.relative_to(self.source.folder).as_posix()

    def exec_module(self, module: types.ModuleType) -> None:
        file = str(module.__file__)
        key = self._key(Path(file))
        if key not in self.source.files:
            self.source.files[key] = Path(file).read_bytes()
        imported = re.findall(rb"(?m)^\s*(?:import|from) (jax|numpyro)\b", self.source.files[key])
        if imported and importlib.util.find_spec("jax"):  # or else the file's own import says so
            jax_model.configure()
        code = compile(self.source.files[key], file, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(self.source.files[key]).splitlines(keepends=True)
        linecache.cache[file] = (len(lines), None, lines, file)  # tracebacks show what ran
        exec(code, vars(module))

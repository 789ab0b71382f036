"""Runs chains, stores them, and decides when to stop. docs/python.md describes each name."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.api import ConvergenceWarning, load, resume, sample

# Loaded on first use, so that `mcmc --help` and the actors import only what they need.
_HOMES = {
    "ConvergenceWarning": "api",
    "load": "api",
    "resume": "api",
    "sample": "api",
}
__all__ = ["ConvergenceWarning", "load", "resume", "sample"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"runner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

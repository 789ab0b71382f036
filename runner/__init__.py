"""Runs chains, stores them, and decides when to stop. docs/python.md describes each name."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.analysis.checking import check as check
    from runner.analysis.comparison import compare as compare
    from runner.analysis.diagnosis import diagnose as diagnose
    from runner.analysis.em import monte_carlo_em as monte_carlo_em
    from runner.analysis.expectation import expectation as expectation
    from runner.analysis.exporting import export as export
    from runner.analysis.intervals import intervals as intervals
    from runner.analysis.optimum import optimize as optimize
    from runner.analysis.prediction import predict as predict
    from runner.api import ConvergenceWarning as ConvergenceWarning
    from runner.api import load as load
    from runner.api import resume as resume
    from runner.api import sample as sample
    from runner.report.corner_plot import corner as corner
    from runner.report.page import write_report as write_report
    from runner.study.running import run_study as run_study

# Loaded on first use, so that `mcmc --help` and the actors import only what they need.
_HOMES = {
    "ConvergenceWarning": "api",
    "check": "analysis.checking",
    "compare": "analysis.comparison",
    "corner": "report.corner_plot",
    "diagnose": "analysis.diagnosis",
    "expectation": "analysis.expectation",
    "export": "analysis.exporting",
    "intervals": "analysis.intervals",
    "load": "api",
    "monte_carlo_em": "analysis.em",
    "optimize": "analysis.optimum",
    "predict": "analysis.prediction",
    "resume": "api",
    "run_study": "study.running",
    "sample": "api",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"runner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)

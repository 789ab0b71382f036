"""The stopping rule's verdict on draws that another tool made."""

import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from runner.columns import Sample
from runner.convergence.findings import Circumstances, listed
from runner.convergence.rule import check_monitored, judge
from runner.inputs.foreign import Draws, read_draws
from runner.options import GROUPS, NESTED_FROM, Options, options_from
from samplers.errors import InputError
from samplers.model.variable import Variable


class Diagnosis(msgspec.Struct):
    status: str
    chains: int
    draws: int
    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None
    reasons: list[str]
    notes: list[str]


def diagnose(*files: str | os.PathLike[str], **options: Any) -> Diagnosis:
    """`options`: rhat, ess, mcse, monitor, and warmup, the draws to leave out of each chain."""
    target = options_from(options, ("rhat", "ess", "mcse", "monitor", "warmup"))
    paths = [Path(file).expanduser() for file in files]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give each file of draws once.")
    with ExitStack() as opened:
        return _diagnosis([read_draws(path, opened) for path in paths], paths, target)


def _diagnosis(each: list[Draws], paths: list[Path], target: Options) -> Diagnosis:
    sample, notes = _joined(each, paths, target.warmup)
    check_monitored(sample.posterior, target.monitor)
    is_ensemble = any(draws.is_ensemble for draws in each)
    if is_ensemble:
        notes.append(
            "Walkers are not independent chains: the ESS rests on the ensemble's mean, and their "
            "agreement cannot show a mode that the whole ensemble missed."
        )
    groups = GROUPS if sample.chains >= NESTED_FROM and each[0].is_ours else None
    verdict = judge(
        sample, target, Circumstances(groups=groups, is_foreign=True, is_ensemble=is_ensemble)
    )
    if verdict.constants:
        notes.append(f"Constant in every chain, so not judged: {listed(verdict.constants)}.")
    notes += dict.fromkeys(note for draws in each for note in draws.notes)
    status = "converged" if verdict.converged else "not_converged"
    numbers = verdict.rhat, verdict.ess_bulk, verdict.ess_tail
    return Diagnosis(status, sample.chains, sample.draws, *numbers, verdict.reasons, notes)


def _by_name(draws: Draws) -> dict[str, Any]:
    """Files may differ in the case of a name, unless it is all that tells two names apart."""
    names = [variable.name for variable in draws.variables]
    alike = Counter(name.casefold() for name in names)
    keys = [name if alike[name.casefold()] > 1 else name.casefold() for name in names]
    return dict(zip(keys, draws.posterior, strict=True))


def _joined(each: list[Draws], paths: list[Path], warmup: int | None) -> tuple[Sample, list[str]]:
    first, notes = each[0], []
    named = [_by_name(draws) for draws in each]
    for path, own in zip(paths, named, strict=True):
        if {n: a.shape[2:] for n, a in own.items()} != {
            n: a.shape[2:] for n, a in named[0].items()
        }:
            raise InputError(f"{path} and {paths[0]} hold different quantities.")
    lengths = [draws.posterior[0].shape[1] for draws in each]
    stop = min(lengths)
    if stop < max(lengths):
        notes.append(f"The chains differ in length, so the first {stop:,} draws of each are used.")
    if warmup is None and first.has_warmup:
        warmup = stop // 2
        notes.append(f"The first {warmup:,} steps are left out as warm-up; --warmup sets that.")
    if (warmup or 0) >= stop:
        raise InputError(f"The chains have {stop:,} draws, and warm-up leaves none.")

    def whole(parts: list[Any]) -> Any:
        cut = [part[:, warmup:stop] for part in parts]
        return cut[0] if len(cut) == 1 else np.concatenate(cut)

    shared = [name for name in first.statistics if all(name in draws.statistics for draws in each)]
    arrays = [whole([own[name] for own in named]) for name in named[0]]
    arrays += [whole([draws.statistics[name] for draws in each]) for name in shared]
    return Sample.of(
        arrays, first.variables, [Variable(name, derived=True) for name in shared]
    ), notes

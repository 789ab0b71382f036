"""The stopping rule."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runner.columns import Sample
from runner.convergence.faults import faults
from runner.convergence.findings import Circumstances, Finding, listed
from runner.convergence.hazards import hazards
from runner.convergence.joint import largest_difference
from runner.convergence.scalars import Scalars, examine
from runner.options import Options
from samplers.arrays import Indices, Vector
from samplers.diagnostics import FEWEST_DRAWS
from samplers.errors import InputError, suggestion
from samplers.model.variable import Variable

WATCHED = 6  # the most scalars, by each measure, that screen the next check
JOINT_BOUND = 1.03  # on half the draws and along the worst direction, so wider than --rhat
JOINT_ESS = 100_000  # its few thousand draws are independent enough within this many
WATCHED_STATISTICS = ("lp", "total_log_likelihood", "mode")
STATISTICS_ESS = 1000  # they only show mixing; a higher --ess is for the precision of estimates


class Verdict(NamedTuple):
    findings: list[Finding]
    rhat: float | None = None  # each the worst in the posterior
    ess_bulk: float | None = None
    ess_tail: float | None = None
    watchlist: list[int] = []
    constants: list[str] = []

    @property
    def converged(self) -> bool:
        return not self.findings

    @property
    def hopeless(self) -> bool:
        return any(finding.hopeless for finding in self.findings)

    @property
    def need(self) -> float:
        need = max((finding.need for finding in self.findings), default=1.0)
        return min([need, *(finding.enough for finding in self.findings if finding.enough > 1)])

    @property
    def ess(self) -> float:
        return min(self.ess_bulk or np.inf, self.ess_tail or np.inf)

    def with_reason(self, reason: str) -> "Verdict":
        return self._replace(findings=[Finding(reason), *self.findings])

    @property
    def reasons(self) -> list[str]:
        return [finding.reason for finding in self.findings]


def check_monitored(variables: list[Variable], names: tuple[str, ...]) -> None:
    known = {variable.name: variable for variable in variables}
    for name in names:
        if name not in known:
            raise InputError(f"There is no {name!r} to monitor. {suggestion(name, known)}")
        if known[name].count:
            raise InputError(f"{name!r} varies in length. Monitor a derived quantity instead.")


def monitored(sample: Sample, names: tuple[str, ...]) -> Indices:
    """Never the components of a varying length, whose labels mean nothing."""
    chosen = [v.name in names if names else not (v.count or v.generated) for v in sample.posterior]
    own = np.flatnonzero(np.repeat(chosen, [variable.size for variable in sample.posterior]))
    statistics = (sample.columns(name, statistic=True) for name in WATCHED_STATISTICS)
    return np.sort(np.concatenate([own, *statistics]))


def judge(
    sample: Sample, target: Options, given: Circumstances, watchlist: list[int] | None = None
) -> Verdict:
    """A watchlist saves time while the answer is no. Convergence is always judged on everything."""
    if sample.draws < FEWEST_DRAWS:
        return Verdict([Finding(f"{sample.draws} draws a chain are too few to judge.")])
    sample, columns = sample.unwrapped(), monitored(sample, target.monitor)
    if watchlist and len(columns) > 2 * len(watchlist):
        screened, _ = _judged(sample, np.array(sorted(watchlist)), target, given)
        if screened.findings and not screened.hopeless:
            return screened
    verdict, varying = _judged(sample, columns, target, given)
    if verdict.converged and varying.size:
        stretch = sample.latest(math.ceil(sample.draws * min(JOINT_ESS / verdict.ess, 1)))
        difference = largest_difference(stretch, varying, given.groups)
        if difference.rhat >= max(JOINT_BOUND, 1 + 3 * (target.rhat - 1)):
            names = listed(sample.label(column) for column in difference.columns)
            verdict.findings.append(
                Finding(
                    f"The chains agree on each scalar but not jointly: R-hat is "
                    f"{difference.rhat:.3f} for a combination of {names}. They may be in different "
                    f"modes with the same margins.{given.suggest('tempering')}",
                    need=1.5,
                    hopeless=difference.rhat > 1.2 and (verdict.ess_bulk or 0) > 5000,
                )
            )
    return verdict


def _judged(
    sample: Sample, columns: Indices, target: Options, given: Circumstances
) -> tuple[Verdict, Indices]:
    scalars = examine(sample, columns, given, errors=target.mcse is not None)
    varying = scalars.where(scalars.finite & ~scalars.constant)
    own = varying.where(varying.columns < sample.posterior_width)
    findings = [
        *faults(sample, scalars, given),
        *hazards(sample, given, target.ess),
        *_shortfalls(sample, varying, own, target),
    ]
    if not own.columns.size:
        return Verdict(findings), own.columns
    many = min(1 + len(columns) // 16, WATCHED)
    worst = [varying.columns[np.argsort(key)[:many]] for key in (-varying.rhat, varying.ess)]
    keys = [-own.rhat, own.ess_bulk, own.ess_tail, *([-own.error] if target.mcse else [])]
    watchlist = np.unique(
        [*np.concatenate(worst), *(own.columns[key.argmin()] for key in keys)]
    ).tolist()
    constants = [sample.label(column) for column in scalars.columns[scalars.constant]]
    extremes = float(own.rhat.max()), float(own.ess_bulk.min()), float(own.ess_tail.min())
    return Verdict(findings, *extremes, watchlist, constants), own.columns


def _wanted_ess(sample: Sample, scalars: Scalars, target: Options) -> Vector:
    is_own = scalars.columns < sample.posterior_width
    return np.where(is_own, target.ess, min(target.ess, STATISTICS_ESS))


def _shortfalls(
    sample: Sample, scalars: Scalars, own: Scalars, target: Options
) -> Iterator[Finding]:
    """Each comparison is written so that NaN fails it."""

    def worst(among: Scalars, values: Vector, passes: Vector, sign: int, style: str) -> str:
        order = [i for i in np.argsort(sign * values) if not passes[i]]
        return listed(f"{sample.label(among.columns[i])} ({values[i]:{style}})" for i in order)

    if names := worst(scalars, scalars.rhat, scalars.rhat < target.rhat, -1, ".4f"):
        # R-hat is noisy, so only part of its excess is taken at its word.
        excess = np.nan_to_num(scalars.rhat.max() - 1, nan=1, posinf=1) / (target.rhat - 1)
        yield Finding(f"R-hat is not under {target.rhat:g} for {names}.", float(excess**0.6))
    wanted = _wanted_ess(sample, scalars, target)
    for kind, sizes in (("Bulk", scalars.ess_bulk), ("Tail", scalars.ess_tail)):
        if names := worst(scalars, sizes, sizes >= wanted, 1, ",.0f"):
            need = np.max(wanted / np.nan_to_num(sizes, nan=1))
            goal = wanted[~(sizes >= wanted)].max()
            yield Finding(f"{kind} ESS is under {goal:,.0f} for {names}.", float(need))
    if target.mcse and (names := worst(own, own.error, own.error <= target.mcse, -1, ".3g")):
        need = np.nan_to_num(own.error.max() / target.mcse, nan=2) ** 2
        yield Finding(f"The Monte Carlo error is over {target.mcse:g} for {names}.", float(need))

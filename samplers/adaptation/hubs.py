"""Choosing the hubs of a change of coordinates, and whether to have one at all."""

import contextlib
from typing import Self

import numpy as np

from samplers.adaptation.conditionals import Conditionals
from samplers.adaptation.metric import Metric, fit_metric
from samplers.arrays import Array, Matrix
from samplers.chain.coordinates import Coordinates, Draws, features_of

MOST_HUBS = 8
FEWEST_DRAWS, MOST_DRAWS = 25, 600  # with gradients, half as many
FREEDOM = 30  # of the Student-t that judges them, so that one far draw does not decide
CHANCE = 3.0  # in log-likelihood: what the best of a few tests gains by luck
SAMPLED = 48  # effects, by which the hubs are chosen
TRIED = 100  # over the dimension: the candidates for a hub that are fitted


class Trial:
    """The effects' conditionals for one choice of hubs."""

    def __init__(
        self, draws: Draws, hubs: list[int], ess: float, is_rotated: bool, most: int | None = None
    ) -> None:
        """With `most`, only so many effects are fitted, evenly spaced."""
        points, _, gradients = draws
        self.hubs, self.centre, scale = hubs, points.mean(axis=0), points.std(axis=0)
        self.effects = effects = np.delete(np.arange(scale.size), hubs)
        if gradients is not None:
            scale[effects] = np.sqrt(scale / gradients.std(axis=0))[effects]
        self.scale, self.basis, standard = scale, np.zeros((0, 0)), (points - self.centre) / scale
        values = standard[:, effects]
        pulls = None if gradients is None else (gradients * scale)[:, effects]
        if is_rotated:  # a random walk's or a Gaussian process's own modes, or a thin ridge's axes
            features = np.hstack(features_of(standard[:, hubs]))
            residuals = values - features @ np.linalg.lstsq(features, values)[0]
            spread = residuals if pulls is None else pulls
            spread = spread / np.linalg.norm(spread, axis=1, keepdims=True)
            self.basis = np.linalg.eigh(spread.T @ spread)[1].T
            values, pulls = values @ self.basis.T, None if pulls is None else pulls @ self.basis.T
        self.fitted = some = np.unique(
            np.linspace(0, effects.size - 1, most or effects.size).round().astype(int)
        )
        self.fit = Conditionals(
            standard[:, hubs], values[:, some], None if pulls is None else pulls[:, some], ess
        )

    def completed(self) -> Self:
        self.fit.completed()
        return self

    @property
    def gain(self) -> float:
        return float(self.fit.gains.sum())

    @property
    def coordinates(self) -> Coordinates:
        fit, hubs = self.fit, np.array(self.hubs, dtype=np.int64)
        kept = (fit.gains > 0) | bool(self.basis.size and self.gain > 0)
        return Coordinates(
            hubs,
            self.effects[kept],
            self.centre,
            self.scale,
            self.basis,
            fit.terms[kept],
            fit.bends[kept],
        )


def _greedy(draws: Draws, ess: float, is_rotated: bool) -> Trial:
    best, size = Trial(draws, [], ess, is_rotated, SAMPLED), draws.points.shape[1]
    standard = (draws.points - best.centre) / draws.points.std(axis=0)
    while len(best.hubs) < min(MOST_HUBS, size - 1):
        promise = best.fit.promise(standard[:, best.effects], not best.hubs)
        if not is_rotated:
            promise[np.arange(len(promise)), best.fitted] = 0
        promise = np.maximum(promise - CHANCE, 0).sum(axis=0)
        order = [at for at in np.argsort(-promise) if promise[at] > max(CHANCE, promise.max() / 3)]
        hubs = best.effects[order[: max(TRIED // size, 1)]]
        trials = [Trial(draws, [*best.hubs, hub], ess, is_rotated, SAMPLED) for hub in hubs]
        if not trials:
            break
        trial = max(trials, key=lambda trial: trial.gain).completed()
        if not trial.gain > 1.03 * best.gain + CHANCE:
            break
        best = trial
    is_whole = not best.hubs or best.fitted.size == best.effects.size
    return best if is_whole else Trial(draws, best.hubs, ess, is_rotated).completed()


def _misfit(coordinates: Coordinates, train: Draws, test: Draws) -> float:
    """Of the best ellipsoid in these coordinates, in about the units of a log-likelihood a draw."""
    train, test = coordinates.of(train), coordinates.of(test)
    if not all(np.isfinite(part).all() for part in (*train, *test) if part is not None):
        return np.inf
    if train.gradients is not None and test.gradients is not None:
        first = Metric.diagonal(train.points.std(axis=0))
        metric = fit_metric(first, train.points[None], train.gradients[None])
        return float(np.log(metric.misfit(test.points, test.gradients) + 1))
    centre, scale = train.points.mean(axis=0), train.points.std(axis=0)
    correlation = np.corrcoef(train.points.T)
    correlation += (1e-12 + (scale.size > len(train.points) / 3)) * np.eye(scale.size)
    whitened: Matrix = np.linalg.solve(
        np.linalg.cholesky(correlation), ((test.points - centre) / scale).T
    )
    volume = np.log(scale).sum() + np.linalg.slogdet(correlation)[1] / 2
    falls = (FREEDOM + scale.size) / 2 * np.log1p(np.sum(whitened**2, axis=0) / FREEDOM)
    return float(np.mean(falls + test.log_densities) + volume)


def _rows(draws: Draws, chosen: Array) -> Draws:
    return Draws(*(None if part is None else part[chosen] for part in draws))  # type: ignore[arg-type]


def _effective_draws(draws: Draws) -> float:
    """For a typical effect given the hubs, which its sign shows however slowly its scale mixes."""
    rows = draws.points if draws.gradients is None else draws.gradients
    crossings = np.median(np.diff(rows > np.median(rows, axis=0), axis=0).mean(axis=0))
    return float(len(rows) * min(crossings / (1 - crossings + 1e-9), 1))


@np.errstate(all="ignore")
def relearnt(present: Coordinates, draws: Draws) -> Coordinates:
    with contextlib.suppress(np.linalg.LinAlgError):  # draws that span hundreds of orders
        return _relearnt(present, draws)
    return present


def _relearnt(present: Coordinates, draws: Draws) -> Coordinates:
    """The present ones, unless held-out draws show that others are better. Neighbours are alike."""
    most = MOST_DRAWS if draws.gradients is None else MOST_DRAWS // 2
    draws = _rows(draws, np.unique(np.linspace(0, len(draws.points) - 1, most).astype(int)))
    (count, size), parts = draws.points.shape, [part for part in draws[::2] if part is not None]
    if size < 2 or count < FEWEST_DRAWS or (ess := _effective_draws(draws)) < FEWEST_DRAWS:
        return present
    if not all(np.isfinite(np.log(part.std(axis=0))).all() for part in parts):
        return present
    is_held = np.arange(count) * 12 // count % 4 == 1
    train, test = _rows(draws, ~is_held), _rows(draws, is_held)
    if not np.all(train.points.std(axis=0) > 0):
        return present
    rotations = (False, True)[: 1 + (2 < size < min(count / 3, ess))]
    trials = [trial for turn in rotations if (trial := _greedy(train, 0.75 * ess, turn)).hubs]
    if not trials:
        return present
    margin = 0.03 if draws.gradients is None else 0.15
    bar = min(_misfit(each, train, test) for each in (present, Coordinates())[: 1 + bool(present)])
    misfits = [
        _misfit(t.coordinates, train, test) + margin * (1 + bool(t.basis.size)) for t in trials
    ]
    if not min(misfits) < bar + margin * bool(present):
        return present
    best = trials[np.argmin(misfits)]
    if size > SAMPLED:  # the held-out draws would add less than a second fit costs
        return best.coordinates
    return Trial(draws, best.hubs, ess, bool(best.basis.size)).completed().coordinates or present

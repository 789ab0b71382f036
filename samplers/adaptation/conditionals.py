"""Fitting every effect's mean and precision to given hubs at once, by Levenberg-Marquardt.

With gradients the loss is the Fisher divergence from a standard normal, which a few draws fix
closely; without, it is the likelihood. Each effect takes the simplest form that the draws allow.
"""

from typing import NamedTuple, Self

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.chain.coordinates import features_of
from samplers.kernels.coordinates import PREDICTORS

ABSENT = -60.0  # the log of a second precision that is not there
PENALTY = 1.5  # in log-likelihood, for each coefficient: between Akaike's and Schwarz's
EXACT = 1e-7  # a Fisher divergence; only so close a fit holds far down a neck that no draw has seen
NEGLIGIBLE = 0.2  # a Fisher divergence, over all effects, that no sampler notices
STEPS = 25  # at most
RIDGE = 0.02  # in draws; it only keeps the equations solvable


class State(NamedTuple):
    """Each is effect by draw."""

    standard: Matrix
    roots: Matrix  # of the precision
    shares: Matrix
    both: Matrix
    turns: Matrix


def _log_squares(rows: Matrix) -> Matrix:
    """For a standard normal their mean is 0."""
    squares = rows**2
    return np.asarray(np.log(squares + 1e-30) + 1.27)


class Conditionals:
    def __init__(self, hubs: Matrix, effects: Matrix, gradients: Matrix | None, ess: float) -> None:
        """Each is draw by coordinate, and standardised."""
        self.linear, self.products = features_of(hubs)
        self.effects, self.ess = np.ascontiguousarray(effects.T), ess
        self.gradients = None if gradients is None else np.ascontiguousarray(gradients.T)
        size, bends = self.linear.shape[1], self.products.shape[1]
        self.features = np.hstack([*[self.linear] * PREDICTORS, self.products])
        self.owners = np.repeat(np.arange(PREDICTORS + 1), [size] * PREDICTORS + [bends])

        plain = self._plain()
        self._forms = [(plain, size + 1)]
        if size > 1:
            self._unbent = self._sloped(plain)
            self._add_form(self._unbent, np.isin(self.owners, [0, 2, PREDICTORS]), 3)
        self._choose()

    def completed(self) -> Self:
        """With the form of two precisions, which costs most of the work."""
        self._add_form(self._split(self._unbent), self.owners < PREDICTORS, STEPS)
        self._choose()
        return self

    def _add_form(self, start: Matrix, free: Array, steps: int) -> None:
        self._forms.append((self._improved(start, free, steps), int(free.sum())))

    def _choose(self) -> None:
        forms, counts = zip(*self._forms, strict=True)
        losses, penalties = [self._losses(self._state(form)) for form in forms], np.array(counts)
        exact, felt = (
            self._cost(np.array(losses), floor) + PENALTY * penalties[:, None]
            for floor in (EXACT, NEGLIGIBLE)
        )
        chosen = np.nan_to_num(exact, nan=np.inf).argmin(axis=0)
        self.coefficients = np.choose(chosen[:, None], forms)
        # In log-likelihood, over a plain normal.
        self.gains = np.fmax(felt[0] - np.fmin.reduce(felt), 0)

    @property
    def terms(self) -> Array:
        linear = self.coefficients[:, self.owners < PREDICTORS]
        return np.ascontiguousarray(linear).reshape(len(linear), PREDICTORS, -1)

    @property
    def bends(self) -> Matrix:
        return np.ascontiguousarray(self.coefficients[:, self.owners == PREDICTORS])

    def _plain(self) -> Matrix:
        """A mean that is linear in the hubs, and one precision."""
        solver, size = np.linalg.pinv(self.linear).T, self.linear.shape[1]
        means, coefficients = self.effects @ solver, np.zeros((len(self.effects), self.owners.size))
        precisions = 1 / np.var(self.effects - means @ self.linear.T, axis=1)
        if self.gradients is not None:
            pulls = self.gradients @ solver
            precisions = np.sqrt(
                precisions * np.var(self.gradients - pulls @ self.linear.T, axis=1)
            )
            means += pulls / precisions[:, None]
        coefficients[:, 0], coefficients[:, size] = np.log(precisions), ABSENT
        coefficients[:, self.owners == 2] = means
        return coefficients

    def _sloped(self, plain: Matrix) -> Matrix:
        """Precisions from logarithms, which no far draw dominates, and means by those, in turn."""
        sloped, solver = plain.copy(), np.linalg.pinv(self.linear).T
        means, pulls = plain[:, self.owners == 2], self.gradients
        for _ in range(4 if pulls is None else 1):
            residuals = self.effects - means @ self.linear.T
            slopes = (-_log_squares(residuals) if pulls is None else _log_squares(pulls)) @ solver
            precisions = np.exp(slopes @ self.linear.T)
            weighted = precisions[:, None] * self.linear.T
            wanted = self.effects if pulls is None else self.effects + pulls / precisions
            normal = np.nan_to_num(weighted @ self.linear, posinf=0) * (
                1 + 1e-9 * np.eye(len(slopes.T))
            )
            means = np.linalg.solve(
                normal + 1e-300 * np.eye(len(slopes.T)), weighted @ wanted[..., None]
            )[..., 0]
        sloped[:, self.owners == 0], sloped[:, self.owners == 2] = slopes, means
        is_better = self._losses(self._state(sloped)) < self._losses(self._state(plain))
        return np.where(is_better[:, None], sloped, plain)

    def _split(self, single: Matrix) -> Matrix:
        """A second precision that ignores the strongest hub, and tells only at the wide end."""
        owners, split = self.owners, single * (self.owners < PREDICTORS)
        first = single[:, owners == 0]
        strongest = 1 + np.abs(first[:, 1:]).argmax(axis=1)[:, None]
        second = np.where(np.arange(first.shape[1]) == strongest, 0, first)
        second[:, 0] += np.quantile((first - second) @ self.linear.T, 0.1, axis=1)
        split[:, owners == 1], split[:, owners == 3] = second, single[:, owners == 2]
        return split

    def _state(self, coefficients: Matrix) -> State:
        first, second, one, two, three, bend = (
            coefficients[:, self.owners == k] @ self.features[:, self.owners == k].T
            for k in range(PREDICTORS + 1)
        )
        first, second = np.exp(first / 2), np.exp(second / 2)
        precisions = first**2 + second**2
        roots, shares, both = (
            np.sqrt(precisions),
            first**2 / precisions,
            first * second / precisions,
        )
        means = two + shares * (one - two) + both * three + bend
        turns = both * (both * (one - two) + (0.5 - shares) * three)
        return State(roots * (self.effects - means), roots, shares, both, turns)

    def _losses(self, state: State) -> Vector:
        if self.gradients is None:
            return np.asarray(np.mean(state.standard**2 / 2 - np.log(state.roots), axis=1))
        return np.asarray(np.mean((state.standard + self.gradients / state.roots) ** 2, axis=1))

    def _cost(self, losses: Array, floor: float) -> Array:
        if self.gradients is not None:
            losses = np.log(losses + floor / len(self.effects)) / 2
        return np.asarray(self.ess * losses)

    def _equations(self, state: State) -> list[tuple[Matrix, list[Matrix]]]:
        """Residuals, each with its derivatives in the predictors."""
        standard, roots, shares, both, turns = state
        means = [turns, -turns, shares, 1 - shares, both, 1.0]
        shifts, zero = [-roots * mean for mean in means], np.zeros_like(roots)
        logs = [shares, 1 - shares, *[zero] * 4]  # of the log precision
        if self.gradients is None:  # Fisher's scoring
            scaled = [log / np.sqrt(2) for log in logs]
            return [(standard, shifts), ((standard**2 - 1) / np.sqrt(2), scaled)]
        pulls = self.gradients / roots
        shifts[0], shifts[1] = (shifts[k] + (standard - pulls) / 2 * logs[k] for k in (0, 1))
        return [(standard + pulls, shifts)]

    def _improved(self, coefficients: Matrix, free: Array, steps: int) -> Matrix:
        state, count = self._state(coefficients), len(self.features)
        losses, damping = self._losses(state), np.full(len(coefficients), 1e-6)
        owners, features, unit = self.owners[free], self.features.T[free], np.eye(free.sum())
        idle = 0
        for _ in range(steps):
            normal, slope = np.zeros((2, 1, 1, 1))
            for residuals, derivatives in self._equations(state):
                jacobian = np.stack(derivatives, axis=1)[:, owners]
                jacobian *= features
                normal = normal + jacobian @ jacobian.mT / count
                slope = slope + jacobian @ residuals[..., None] / count
            normal = np.nan_to_num(normal * (1 + damping[:, None, None] * unit), posinf=0, neginf=0)
            trial = coefficients.copy()
            trial[:, free] -= np.linalg.solve(normal + RIDGE / self.ess * unit, slope)[..., 0]
            after = self._state(trial)
            is_better = (tried := self._losses(after)) < losses
            coefficients = np.where(is_better[:, None], trial, coefficients)
            state = State(
                *(np.where(is_better[:, None], *pair) for pair in zip(after, state, strict=True))
            )
            gain = np.nansum(self._cost(losses, EXACT) - self._cost(np.fmin(tried, losses), EXACT))
            if (idle := (idle + 1) * (gain < losses.size / 2)) == 3:
                break
            losses, damping = np.fmin(tried, losses), damping * np.where(is_better, 0.1, 100)
        return coefficients

    def promise(self, candidates: Matrix, is_first: bool) -> Matrix:
        """Effect by candidate: about the log-likelihood that it would gain as a further hub.

        A linear mean counts only after the first hub, since a covariance can supply it.
        """
        candidates = candidates - self.linear @ np.linalg.lstsq(self.linear, candidates)[0]
        squares = candidates**2 - np.mean(candidates**2, axis=0)
        gains = np.zeros((len(self.effects), candidates.shape[1]))
        state = self._state(self.coefficients)
        logs = _log_squares(state.standard)
        robust = (
            logs - logs.mean(axis=1, keepdims=True),
            [np.ones_like(logs), *[0 * logs] * PREDICTORS],
        )
        for residuals, derivatives in (*self._equations(state), robust):
            tests = [(0, candidates), (1, candidates), (PREDICTORS, squares)]
            tests += [] if is_first else [(2, candidates), (3, candidates)]
            noise = np.sum(residuals**2, axis=1, keepdims=True)
            noise += NEGLIGIBLE * len(candidates) / len(residuals)
            for predictor, columns in tests:
                derivative = derivatives[predictor]
                explained = ((residuals * derivative) @ columns) ** 2 / (derivative**2 @ columns**2)
                gains = np.fmax(gains, self.ess / 2 * explained / noise)
        return gains

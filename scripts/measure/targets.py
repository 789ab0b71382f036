"""Posteriors with known answers, easy and nasty, on which the verdict is calibrated."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from samplers import BirthDeath, Integer, Interval, Metropolis, Model, Positive, Real, Simplex


class Target(NamedTuple):
    model: Model
    truth: dict  # name: (mean, sd)
    well_behaved: bool = False
    modes: tuple = ()  # (name, low, high): the first scalar of `name` must visit each range


def _real(size, log_density, **others):
    return Model(parameters={"x": Real(shape=size)}, log_density=log_density, **others)


def correlated(size):
    scales = np.geomspace(0.01, 100, size)

    def log_density(x):
        z = x / scales - 3
        return -0.5 * (z[0] ** 2 + np.sum((z[1:] - 0.9 * z[:-1]) ** 2) / 0.19)

    return Target(_real(size, log_density), {"x": (3 * scales, scales)}, True)


def needle():
    def log_density(x):
        a, b = (x[0] - 0.3) / 1e-4, (x[1] + 0.2) / 1e-4
        return -0.5 * (a**2 - 1.998 * a * b + b**2) / (1 - 0.999**2) - 0.5 * np.sum(x**2)

    return Target(_real(2, log_density), {"x": ([0.3, -0.2], 1e-4)}, True)


def skewed():
    shapes = np.array([0.3, 0.5, 1.0, 3.0])
    model = Model(
        parameters={"x": Positive(shape=4)},
        log_density=lambda x: np.sum((shapes - 1) * np.log(x) - x),
    )
    return Target(model, {"x": (shapes, np.sqrt(shapes))}, True)


def boundary():
    """Its mode lies in a corner that the sampler is not told of."""
    model = _real(3, lambda x: -np.sum(x) if np.all(x > 0) else -np.inf)
    return Target(model, {"x": (1.0, 1.0)}, True)


def simplex():
    alpha = np.array([0.5, 1.0, 2.0, 4.0, 8.0])
    model = Model(
        parameters={"x": Simplex(5)}, log_density=lambda x: np.sum((alpha - 1) * np.log(x))
    )
    mean = alpha / alpha.sum()
    return Target(model, {"x": (mean, np.sqrt(mean * (1 - mean) / (alpha.sum() + 1)))}, True)


def discrete():
    def log_density(k, x):
        return k * np.log(4.0) - np.sum(np.log(np.arange(1, k + 1))) - 0.5 * (x - k / 2) ** 2

    model = Model(parameters={"k": Integer(0, 60), "x": Real()}, log_density=log_density)
    return Target(model, {"k": (4.0, 2.0), "x": (2.0, np.sqrt(2))}, True)


def jumps():
    model = Model(
        parameters={"k": Integer(0, 3), "x": Real(shape="k")},
        log_density=lambda x: -0.5 * np.sum(x**2 + np.log(2 * np.pi)),
        moves=[
            BirthDeath(
                "k",
                lambda rng: rng.normal(0, 3),
                lambda new: -0.5 * ((new / 3) ** 2 + np.log(18 * np.pi)),
            )
        ],
    )
    return Target(model, {"k": (1.5, np.sqrt(1.25))}, True)


def timid_walk():
    move = Metropolis("x", lambda rng, x: (x + 0.1 * rng.standard_normal(2), 0.0))
    return Target(_real(2, lambda x: -0.5 * np.sum(x**2), moves=[move]), {"x": (0.0, 1.0)}, True)


def heavy_tails():
    return Target(_real(5, lambda x: -2 * np.sum(np.log1p(x**2 / 3))), {"x": (0.0, np.sqrt(3))})


def banana():
    model = _real(2, lambda x: -0.5 * (x[0] ** 2 + ((x[1] - x[0] ** 2) / 0.1) ** 2))
    return Target(model, {"x": ([0.0, 1.0], [1.0, np.sqrt(2.01)])})


def ring():
    model = _real(2, lambda x: -0.5 * ((np.sqrt(np.sum(x**2)) - 5) / 0.1) ** 2)
    return Target(model, {"x": (0.0, np.sqrt(25.03 / 2))})


def funnel(with_gradient):
    def log_density(v, x):
        return -(v**2) / 18 - 4.5 * v - 0.5 * np.exp(-v) * np.sum(x**2)

    def gradient(v, x):
        return log_density(v, x), -v / 9 - 4.5 + 0.5 * np.exp(-v) * np.sum(x**2), -x * np.exp(-v)

    model = Model(
        parameters={"v": Real(), "x": Real(shape=9)},
        log_density=log_density,
        gradient=gradient if with_gradient else None,
    )
    return Target(model, {"v": (0.0, 3.0)})


def centred_schools():
    y, sigma = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])

    def log_density(mu, tau, theta):
        prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) - 8 * np.log(tau)
        return prior - 0.5 * np.sum(((theta - mu) / tau) ** 2 + ((y - theta) / sigma) ** 2)

    mu, log_tau = np.meshgrid(np.linspace(-25, 35, 300), np.linspace(-14, 6, 600))
    tau = np.exp(log_tau)
    variance = tau[..., None] ** 2 + sigma**2
    fit = np.sum((y - mu[..., None]) ** 2 / variance + np.log(variance), axis=2)
    weight = np.exp(-0.5 * (fit + (mu / 5) ** 2)) * tau / (1 + (tau / 5) ** 2)
    truth = {
        name: (
            np.average(x, weights=weight),
            np.sqrt(np.cov(x.ravel(), aweights=weight.ravel(), ddof=0)),
        )
        for name, x in {"mu": mu, "tau": tau, "log_tau": log_tau}.items()
    }
    model = Model(
        parameters={"mu": Real(), "tau": Positive(), "theta": Real(shape=8)},
        log_density=log_density,
        derived=lambda tau: {"log_tau": np.log(tau)},
    )
    return Target(model, truth)


def two_modes(size, weight, centres, widths):
    (left, right), (narrow, wide) = centres, widths

    def log_density(x):
        first = np.log(weight) - size * np.log(narrow) - 0.5 * np.sum(((x - left) / narrow) ** 2)
        second = np.log(1 - weight) - size * np.log(wide) - 0.5 * np.sum(((x - right) / wide) ** 2)
        return np.logaddexp(first, second)

    mean = weight * left + (1 - weight) * right
    square = weight * (left**2 + narrow**2) + (1 - weight) * (right**2 + wide**2)
    modes = tuple(("x", c - w, c + w) for c, w in zip(centres, widths, strict=True))
    return Target(_real(size, log_density), {"x": (mean, np.sqrt(square - mean**2))}, modes=modes)


def discrete_modes():
    """The switch and the level must change together."""
    model = Model(
        parameters={"k": Integer(0, 1), "x": Real()},
        log_density=lambda k, x: k * np.log(0.7 / 0.3) - 0.5 * ((x - (2 * k - 1)) / 0.1) ** 2,
    )
    return Target(model, {"k": (0.7, np.sqrt(0.21))}, modes=(("k", 0, 0), ("k", 1, 1)))


def modes_on_a_wall():
    """As for emcee: hard bounds, a nuisance that lies against one, and a start in one mode."""

    def log_density(x):
        if not (-9 < x[0] < 9 and 0 < x[1] < 5):
            return -np.inf
        return -0.5 * ((abs(x[0]) - 3) / 0.2) ** 2 - 20 * x[1] - 0.5 * (x[2] / 0.1) ** 2

    model = _real(3, log_density, initial=lambda: {"x": [3, 0.1, 0]})
    truth = {"x": ([0, 0.05, 0], [np.hypot(3, 0.2), 0.05, 0.1])}
    return Target(model, truth, modes=(("x", -4, -2), ("x", 2, 4)))


def curved_modes():
    """Two bananas, far from normal, and a start in one."""

    def log_density(x):
        along = abs(x[0]) - 8
        return -0.5 * (along**2 + ((x[1] - along**2) / 0.2) ** 2)

    model = _real(2, log_density, initial=lambda: {"x": [8, 0]})
    truth = {"x": ([0, 1], [np.sqrt(65), np.sqrt(2.04)])}
    return Target(model, truth, modes=(("x", -9, -7), ("x", 7, 9)))


def kinked_modes():
    """Narrow with heavy tails, beside a Laplace coordinate at whose kink BFGS stalls."""

    def log_density(x):
        return -3 * np.log1p(((abs(x[0]) - 5) / 0.01) ** 2) - 3 * abs(x[1])

    model = _real(2, log_density, initial=lambda: {"x": [5, 0]})
    return Target(model, {"x": (0, [5, np.sqrt(2) / 3])}, modes=(("x", -6, -4), ("x", 4, 6)))


def _mirrored(model):
    """Its `x` has two equal modes, at 4 and -4, and `initial` is in the first."""
    return Target(model, {"x": (0, 4)}, modes=(("x", -5, -3), ("x", 3, 5)))


def modes_in_many_dimensions():
    """More than the search takes on."""
    scales = np.geomspace(0.1, 3, 210)

    def log_density(x, y):
        return -50 * (abs(x) - 4) ** 2 - 0.5 * np.sum((y / scales) ** 2)

    def gradient(x, y):
        return log_density(x, y), 100 * (4 * np.sign(x) - x), -y / scales**2

    parameters = {"x": Real(), "y": Real(210)}
    others = {"gradient": gradient, "initial": lambda: {"x": 4.0}}
    return _mirrored(Model(parameters=parameters, log_density=log_density, **others))


def modes_on_many_walls():
    """In more dimensions than the search can measure them."""

    def log_density(x, y):
        return -50 * (abs(x) - 4) ** 2 - 0.5 * np.sum(y**2) if np.all(y[:8] > 0) else -np.inf

    parameters, initial = {"x": Real(), "y": Real(42)}, lambda: {"x": 4.0, "y": 1.0}
    return _mirrored(Model(parameters=parameters, log_density=log_density, initial=initial))


def modes_beside_jumps():
    def log_density(x, z):
        return -200 * (abs(x) - 4) ** 2 - 0.5 * np.sum(z**2 + np.log(2 * np.pi))

    birth = BirthDeath(
        "k", lambda rng: rng.normal(), lambda new: -0.5 * (new**2 + np.log(2 * np.pi))
    )
    parameters = {"x": Real(), "k": Integer(0, 3), "z": Real("k")}
    others = {"moves": [birth], "initial": lambda: {"x": 4.0}}
    return _mirrored(Model(parameters=parameters, log_density=log_density, **others))


def modes_above_a_funnel(size, with_gradient=False):
    """A centred hierarchy: each mode's top is a funnel's tip, far from its mass."""
    y = np.linspace(-2, 2, size)

    def log_density(x, v, u):
        levels = -size * v - 0.5 * (v**2 + np.sum(u**2) * np.exp(-2 * v) + np.sum((y - u) ** 2))
        return levels - 200 * (abs(x) - 4) ** 2

    def gradient(x, v, u):
        pulls = u * np.exp(-2 * v)
        return (
            log_density(x, v, u),
            400 * (4 * np.sign(x) - x),
            np.sum(u * pulls) - size - v,
            y - u - pulls,
        )

    parameters = {"x": Real(), "v": Real(), "u": Real(size)}
    others = {"gradient": gradient if with_gradient else None, "initial": lambda: {"x": 4.0}}
    return _mirrored(Model(parameters=parameters, log_density=log_density, **others))


def needle_at_initial():
    """A period in ten years of data: one peak of 1e-4 among thousands holds the mass."""
    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, 3000, 50))
    seen = 6 * np.sin(2 * np.pi * times / 3.1416) + 2 * rng.standard_normal(50)

    def log_density(period, amplitude):
        if not (1 < period < 100 and 0 < amplitude < 40):
            return -np.inf
        return -np.sum((seen - amplitude * np.sin(2 * np.pi * times / period)) ** 2) / 8

    truth = _by_quadrature(log_density, period=(3.1411, 3.1421), amplitude=(3, 9))
    parameters = {"period": Real(), "amplitude": Real()}
    start = {"period": 3.1416, "amplitude": 6.0}
    return Target(
        Model(parameters=parameters, log_density=log_density, initial=lambda: start), truth
    )


def unknown_frequency():
    """Its side peaks are many, and negligible."""
    rng = np.random.default_rng(5)
    times = np.sort(rng.uniform(0, 40, 60))
    seen = 1.2 * np.sin(2.3 * times) + rng.standard_normal(60)

    def log_density(frequency, amplitude):
        return -0.5 * (
            amplitude**2 / 4 + np.sum((seen - amplitude * np.sin(frequency * times)) ** 2)
        )

    parameters = {"frequency": Interval(0.1, 6), "amplitude": Real()}
    truth = _by_quadrature(log_density, frequency=(2.2, 2.4), amplitude=(0, 2.5))
    return Target(Model(parameters=parameters, log_density=log_density), truth)


def _by_quadrature(log_density, **ranges):
    grids = np.meshgrid(*(np.linspace(*each, 60) for each in ranges.values()))
    logs = np.vectorize(log_density)(*grids)
    weights = np.exp(logs - logs.max())
    means = [np.average(grid, weights=weights) for grid in grids]
    sds = [
        np.average((g - m) ** 2, weights=weights) ** 0.5 for g, m in zip(grids, means, strict=True)
    ]
    return dict(zip(ranges, zip(means, sds, strict=True), strict=True))


def switched_effect(slope=0.4):
    """Switched off, the effect roams a prior a thousand times wider than the data allow."""
    x = np.random.default_rng(0).standard_normal(100)
    noise = np.random.default_rng(1).standard_normal(100)
    y = noise + (slope - noise @ x / (x @ x)) * x
    precision = x @ x + 1e-6
    odds = np.exp(0.5 * (x @ y) ** 2 / precision) / np.sqrt(1e6 * precision)
    model = Model(
        parameters={"g": Integer(0, 1), "b": Real()},
        log_density=lambda g, b: -0.5 * ((b / 1000) ** 2 + np.sum((y - g * b * x) ** 2)),
    )
    chance = odds / (1 + odds)
    return Target(model, {"g": (chance, max(np.sqrt(chance * (1 - chance)), 0.04))})


def narrow_mode(wide, narrow):
    """Half of the mass is in a mode a fifth as wide as the other."""
    wide, narrow, size = np.array(wide), np.array(narrow), len(wide)

    def log_density(x):
        first = -size * np.log(0.5) - 0.5 * np.sum(((x - wide) / 0.5) ** 2)
        return np.logaddexp(first, -size * np.log(0.1) - 0.5 * np.sum(((x - narrow) / 0.1) ** 2))

    sd = np.sqrt(0.13 + ((wide - narrow) / 2) ** 2)
    return Target(_real(size, log_density), {"x": ((wide + narrow) / 2, sd)})


def random_narrow_mode(size, seed):
    return narrow_mode(*np.random.default_rng([size, seed]).uniform(-2, 2, (2, size)))


def correlated_mode():
    """One of two equal modes is as wide as the other along every axis, and far thinner."""
    size, rho = 210, 0.7
    log_volume = 0.5 * ((size - 1) * np.log(1 - rho) + np.log(1 + (size - 1) * rho))

    def pull(x, y):
        return y if x < 0 else (y - rho * y.sum() / (1 + (size - 1) * rho)) / (1 - rho)

    def log_density(x, y):
        return -50 * (abs(x) - 4) ** 2 - 0.5 * np.sum(y * pull(x, y)) - (x > 0) * log_volume

    def gradient(x, y):
        return log_density(x, y), 100 * (4 * np.sign(x) - x), -pull(x, y)

    parameters = {"x": Real(), "y": Real(size)}
    others = {"gradient": gradient, "initial": lambda: {"x": 4.0}}
    return _mirrored(Model(parameters=parameters, log_density=log_density, **others))


def large_powers():
    """2**n outgrows a machine integer."""
    model = Model(
        parameters={"n": Integer(0, 100)},
        log_density=lambda n: n * math.log(1.8) - math.log(1 + 2**n),
        initial=lambda rng: {"n": rng.integers(20)},
    )
    values = np.arange(101)
    weights = np.exp([model.log_density(int(n)) for n in values])
    mean = np.average(values, weights=weights)
    return Target(model, {"n": (mean, np.average((values - mean) ** 2, weights=weights) ** 0.5)})


def pressed_against_a_bound():
    """Beta(3.01, 0.01): two thirds of its mass is within rounding of 1."""
    model = Model(
        parameters={"p": Interval(0, 1)},
        log_density=lambda p: 2.01 * np.log(p) - 0.99 * np.log(1 - p),
        derived=lambda p: {"is_inside": 1.0 * (p < 1 - 1e-12)},
    )
    share = stats.beta.sf(1e-12, 0.01, 3.01)
    return Target(model, {"is_inside": (share, np.sqrt(share * (1 - share)))})


def slow_energy():
    """A wide lognormal scale over many effects, whose BFMI is poor."""

    def log_density(v, x):
        return -0.5 * (v / 0.6) ** 2 - 30 * v - 0.5 * np.exp(-2 * v) * np.sum(x**2)

    def gradient(v, x):
        slope = -v / 0.36 - 30 + np.exp(-2 * v) * np.sum(x**2)
        return log_density(v, x), slope, -x * np.exp(-2 * v)

    parameters = {"v": Real(), "x": Real(30)}
    model = Model(parameters=parameters, log_density=log_density, gradient=gradient)
    return Target(model, {"v": (0.0, 0.6)})


TARGETS = {
    "correlated normal, 10 dimensions": correlated(10),
    "correlated normal, 50 dimensions": correlated(50),
    "needle": needle(),
    "skewed": skewed(),
    "boundary": boundary(),
    "simplex": simplex(),
    "discrete": discrete(),
    "reversible jump": jumps(),
    "timid random walk": timid_walk(),
    "heavy tails": heavy_tails(),
    "banana": banana(),
    "ring": ring(),
    "funnel": funnel(with_gradient=False),
    "funnel with a gradient": funnel(with_gradient=True),
    "centred eight schools": centred_schools(),
    "equal modes": two_modes(2, 0.5, (-10.0, 10.0), (1.0, 1.0)),
    "modes of unequal weight": two_modes(5, 0.15, (-3.0, 4.0), (0.7, 0.7)),
    "modes of unequal width": two_modes(3, 0.5, (-1.5, 4.0), (0.3, 1.5)),
    "modes on a wall": modes_on_a_wall(),
    "curved modes": curved_modes(),
    "kinked modes": kinked_modes(),
    "modes in 211 dimensions": modes_in_many_dimensions(),
    "modes on walls, 43 dimensions": modes_on_many_walls(),
    "modes beside jumps": modes_beside_jumps(),
    "modes above a funnel": modes_above_a_funnel(6),
    "discrete modes": discrete_modes(),
    "needle at initial": needle_at_initial(),
    "unknown frequency": unknown_frequency(),
    "switched effect": switched_effect(),
    "correlated mode, 211 dimensions": correlated_mode(),
    "large powers": large_powers(),
    "pressed against a bound": pressed_against_a_bound(),
    "slow energy": slow_energy(),
    "narrow mode": narrow_mode([1.0, 1, 1, 1], [-1.6, 1.4, -1.2, 0.5]),
}
# Each is made afresh from the seed of its run.
RANDOM_TARGETS = {
    f"narrow mode at random, {size} dimensions": functools.partial(random_narrow_mode, size)
    for size in (2, 3, 4)
}

"""Each of PyMC's distributions as a function of one positive number, and each of its transforms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from scipy import stats

COVARIANCE = np.array([[1.0, 0.6], [0.6, 2.0]])
NEIGHBOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
GRID = np.linspace(0, 3, 7)


def shares(t):
    return pt.stack([t, 1.0, 2.0]) / (t + 3)


def start(size=None):
    return pm.Normal.dist(0, 1) if size is None else pm.MvNormal.dist(np.zeros(size), np.eye(size))


# By name: its arguments, given a number between 0.5 and 2.
FAMILIES = {
    "AR": lambda t: {"rho": [0.5], "sigma": t, "init_dist": start(), "steps": 3},
    "AsymmetricLaplace": lambda t: {"kappa": 1.5, "mu": 0, "b": t},
    "Bernoulli": lambda t: {"p": t / 3},
    "Beta": lambda t: {"alpha": t, "beta": 0.3},
    "BetaBinomial": lambda t: {"n": 12, "alpha": t, "beta": 2},
    "Binomial": lambda t: {"n": 12, "p": t / 3},
    "CAR": lambda t: {"mu": np.zeros(3), "W": NEIGHBOURS, "alpha": 0.5, "tau": t},
    "Categorical": lambda t: {"p": shares(t)},
    "Cauchy": lambda t: {"alpha": 1, "beta": t},
    "Censored": lambda t: {"dist": pm.Normal.dist(0, t), "lower": -1, "upper": 1},
    "ChiSquared": lambda t: {"nu": t},
    "CustomDist": lambda t: {"dist": lambda size: pt.exp(pm.Normal.dist(0, 1, size=size))},
    "DiracDelta": lambda t: {"c": 2},
    "Dirichlet": lambda t: {"a": 3 * shares(t)},
    "DirichletMultinomial": lambda t: {"n": 6, "a": 3 * shares(t)},
    "DiscreteUniform": lambda t: {"lower": -3, "upper": 20},
    "DiscreteWeibull": lambda t: {"q": 0.7, "beta": t},
    "EulerMaruyama": lambda t: {
        "dt": 0.1,
        "sde_fn": lambda x, s: (-x, s),
        "sde_pars": (t,),
        "init_dist": start(),
        "steps": 3,
    },
    "ExGaussian": lambda t: {"mu": 0, "sigma": 1, "nu": t},
    "Exponential": lambda t: {"lam": t},
    "GARCH11": lambda t: {
        "omega": t,
        "alpha_1": 0.2,
        "beta_1": 0.3,
        "initial_vol": 1.0,
        "steps": 3,
    },
    "Gamma": lambda t: {"alpha": t, "beta": 2},
    "GaussianRandomWalk": lambda t: {"sigma": t, "init_dist": start(), "steps": 3},
    "Geometric": lambda t: {"p": t / 5},
    "Gumbel": lambda t: {"mu": 1, "beta": t},
    "HalfCauchy": lambda t: {"beta": t},
    "HalfNormal": lambda t: {"sigma": t},
    "HalfStudentT": lambda t: {"nu": 3, "sigma": t},
    "HurdleGamma": lambda t: {"psi": 0.6, "alpha": t, "beta": 1},
    "HurdleLogNormal": lambda t: {"psi": 0.6, "mu": 0, "sigma": t},
    "HurdleNegativeBinomial": lambda t: {"psi": 0.6, "mu": 3 * t, "alpha": 2},
    "HurdlePoisson": lambda t: {"psi": 0.6, "mu": 3 * t},
    "HyperGeometric": lambda t: {"N": 40, "k": 15, "n": 12},
    "Interpolated": lambda t: {"x_points": GRID, "pdf_points": 1 + np.sin(2 * GRID)},
    "InverseGamma": lambda t: {"alpha": t, "beta": 1},
    "KroneckerNormal": lambda t: {"mu": np.zeros(4), "covs": [COVARIANCE, np.eye(2)], "sigma": t},
    "Kumaraswamy": lambda t: {"a": t, "b": 2},
    "LKJCholeskyCov": lambda t: {
        "n": 3,
        "eta": t,
        "sd_dist": pm.Exponential.dist(1.0, shape=3),
        "compute_corr": False,
    },
    "LKJCorr": lambda t: {"n": 3, "eta": t},
    "Laplace": lambda t: {"mu": 1, "b": t},
    "LogNormal": lambda t: {"mu": 0, "sigma": t},
    "Logistic": lambda t: {"mu": 1, "s": t},
    "LogitNormal": lambda t: {"mu": 0.5, "sigma": t},
    "MatrixNormal": lambda t: {
        "mu": np.zeros((2, 2)),
        "rowcov": t * COVARIANCE,
        "colcov": COVARIANCE,
    },
    "Mixture": lambda t: {"w": [0.3, 0.7], "comp_dists": [pm.Poisson.dist(t), pm.Poisson.dist(9)]},
    "Moyal": lambda t: {"mu": 0, "sigma": t},
    "Multinomial": lambda t: {"n": 6, "p": shares(t)},
    "MvGaussianRandomWalk": lambda t: {
        "mu": np.zeros(2),
        "cov": t * COVARIANCE,
        "init_dist": start(2),
        "steps": 2,
    },
    "MvNormal": lambda t: {"mu": np.ones(2), "cov": t * COVARIANCE},
    "MvStudentT": lambda t: {"nu": 4, "mu": np.ones(2), "scale": t * COVARIANCE},
    "MvStudentTRandomWalk": lambda t: {
        "nu": 5,
        "mu": np.zeros(2),
        "scale": t * COVARIANCE,
        "init_dist": start(2),
        "steps": 2,
    },
    "NegativeBinomial": lambda t: {"mu": 5 * t, "alpha": 2},
    "Normal": lambda t: {"mu": 1, "sigma": t},
    "NormalMixture": lambda t: {"w": [0.3, 0.7], "mu": [-3, 3], "sigma": t},
    "OrderedLogistic": lambda t: {"eta": t, "cutpoints": np.array([0.0, 1.5]), "compute_p": False},
    "OrderedMultinomial": lambda t: {
        "eta": t,
        "cutpoints": np.array([0.0, 1.5]),
        "n": 6,
        "compute_p": False,
    },
    "OrderedProbit": lambda t: {"eta": t, "cutpoints": np.array([0.0, 1.5]), "compute_p": False},
    "Pareto": lambda t: {"alpha": t, "m": 3},
    "Poisson": lambda t: {"mu": 4 * t},
    "PolyaGamma": lambda t: {"h": 1, "z": t},
    "RandomWalk": lambda t: {
        "innovation_dist": pm.Laplace.dist(0, t),
        "init_dist": start(),
        "steps": 3,
    },
    "Rice": lambda t: {"nu": t, "sigma": 1},
    "Simulator": lambda t: {"fn": lambda rng, t, size: rng.normal(t, 1, size), "params": (t,)},
    "SkewNormal": lambda t: {"mu": 0, "sigma": t, "alpha": 4},
    "SkewStudentT": lambda t: {"a": 2, "b": 4, "mu": 0, "sigma": t},
    "StickBreakingWeights": lambda t: {"alpha": t, "K": 3},
    "StudentT": lambda t: {"nu": 3, "mu": 1, "sigma": t},
    "Triangular": lambda t: {"lower": 0, "c": t, "upper": 3},
    "Truncated": lambda t: {"dist": pm.Exponential.dist(t), "lower": 0.5, "upper": 3},
    "TruncatedNormal": lambda t: {"mu": 0, "sigma": t, "lower": 0.5},
    "Uniform": lambda t: {"lower": -1, "upper": t},
    "VonMises": lambda t: {"mu": 2.5, "kappa": t},
    "Wald": lambda t: {"mu": t, "lam": 2},
    "Weibull": lambda t: {"alpha": t, "beta": 2},
    "Wishart": lambda t: {"nu": 4, "V": t * COVARIANCE},
    "ZeroInflatedBinomial": lambda t: {"psi": 0.7, "n": 12, "p": t / 3},
    "ZeroInflatedNegativeBinomial": lambda t: {"psi": 0.7, "mu": 5 * t, "alpha": 2},
    "ZeroInflatedPoisson": lambda t: {"psi": 0.7, "mu": 5 * t},
    "ZeroSumNormal": lambda t: {"sigma": t, "shape": 3},
}
ONLY_PRIORS = {"CustomDist", "DiracDelta", "DiscreteUniform", "HyperGeometric", "Interpolated"}
ONLY_PRIORS |= {"LKJCholeskyCov", "LKJCorr"}


def _car(rng, size):
    precision = 1.2 * (np.diag(NEIGHBOURS.sum(axis=1)) - 0.5 * NEIGHBOURS)
    return rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), size)


def _icar(rng, size):
    precision = np.diag(NEIGHBOURS.sum(axis=1)) - NEIGHBOURS + 1 / (0.001 * 3) ** 2
    return rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), size)


def _bartlett():
    pm.Deterministic("x", pm.WishartBartlett("w", COVARIANCE, 4))


def _normals(transform, size=3, **others):
    return lambda: pm.Normal("x", 0, 1, shape=size, transform=transform, **others)


# Models of a variable `x` that PyMC cannot draw from, each with exact draws of its own.
SPECIAL = {
    "CAR": (lambda: pm.CAR("x", **FAMILIES["CAR"](1.2)), _car),
    "Flat": (
        lambda: pm.Normal("y", pm.Flat("x"), 1, observed=0.0),
        lambda rng, size: rng.normal(size=size),
    ),
    "HalfFlat": (
        lambda: pm.Normal("y", pm.HalfFlat("x"), 1, observed=0.0),
        lambda rng, size: np.abs(rng.normal(size=size)),
    ),
    "ICAR": (lambda: pm.ICAR("x", W=NEIGHBOURS), _icar),
    "WishartBartlett": (_bartlett, lambda rng, size: stats.wishart.rvs(4, COVARIANCE, size, rng)),
    "no transform": (
        lambda: pm.Gamma("x", 2, 1, default_transform=None),
        lambda rng, size: rng.gamma(2, size=size),
    ),
    "circular": (
        lambda: pm.Uniform("x", -np.pi, np.pi, default_transform=transforms.circular),
        lambda rng, size: rng.uniform(-np.pi, np.pi, size),
    ),
    "Interval": (
        _normals(transforms.Interval(None, 0.5)),
        lambda rng, size: stats.truncnorm.rvs(-np.inf, 0.5, size=(size, 3), random_state=rng),
    ),
    "log": (
        _normals(transforms.log, initval=np.ones(3)),
        lambda rng, size: np.abs(rng.normal(size=(size, 3))),
    ),
    "log_exp_m1": (
        lambda: pm.Gamma("x", 2, 1, default_transform=transforms.log_exp_m1),
        lambda rng, size: rng.gamma(2, size=size),
    ),
    "logodds": (
        _normals(transforms.logodds, initval=np.full(3, 0.5)),
        lambda rng, size: stats.truncnorm.rvs(0, 1, size=(size, 3), random_state=rng),
    ),
    "ordered": (
        _normals(transforms.ordered, initval=[-1.0, 0, 1]),
        lambda rng, size: np.sort(rng.normal(size=(size, 3))),
    ),
    "Chain": (
        lambda: pm.HalfNormal("x", shape=3, transform=transforms.ordered, initval=[0.5, 1, 2]),
        lambda rng, size: np.sort(np.abs(rng.normal(size=(size, 3)))),
    ),
    "simplex": (
        lambda: pm.Dirichlet("x", np.full((2, 3), 0.05)),
        lambda rng, size: rng.dirichlet(np.full(3, 0.05), (size, 2)),
    ),
    "sum_to_1": (
        lambda: pm.Dirichlet("x", np.full(3, 3.0), default_transform=transforms.sum_to_1),
        lambda rng, size: rng.dirichlet(np.full(3, 3.0), size),
    ),
}

"""`check` catches planted errors, and passes the right versions."""

from pathlib import Path

import numpy as np
import pytest

import runner
from samplers import InputError, Integer, Jump, Metropolis, Model, Positive, Real, examples
from tests.answers import PUMPS
from tests.conftest import mcmc

GALAXIES = {"y": np.random.default_rng(0).normal([[10], [20], [23]], 1, (3, 15)).ravel()}


def planted(example, right, wrong):
    text = examples.path_of(example).read_text()
    assert right in text
    Path("model.py").write_text(text.replace(right, wrong))
    return "model.py"


def failures(model, data=None):
    return {outcome.subject for outcome in runner.check(model, data) if outcome.passed is False}


@pytest.mark.parametrize(
    ("name", "data"),
    [("pumps", PUMPS), ("mixture", None), ("bivariate", None), ("gaussians", GALAXIES)],
)
@pytest.mark.slow
def test_the_examples_pass(name, data):
    assert all(outcome.passed for outcome in runner.check(f"example:{name}", data))


def test_a_wrong_conditional_is_named():
    np.savez("pumps.npz", **PUMPS)
    model = planted("pumps", "0.01 + SHAPE * rate.size", "1.01 + SHAPE * rate.size")
    assert mcmc("check", model, "--data", "pumps.npz", "--json", code=1).json["failed"] == [
        "Gibbs(beta)"
    ]


@pytest.mark.parametrize("hastings", [1, 0])
def test_a_missing_hastings_term(hastings):
    def propose(rng, x):
        step = 0.3 * rng.normal()
        return x * np.exp(step), hastings * step

    model = Model(
        parameters={"x": Positive()},
        log_density=lambda x: 4 * np.log(x) - x,
        moves=[Metropolis("x", propose)],
    )
    assert failures(model) == (set() if hastings else {"Metropolis(x)"})


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "np.log(weight * (1 - u[1] ** 2))",
            "np.log(2 * weight * (1 - u[1] ** 2))",
            "Jacobian .* is 2 times",
        ),
        ("first[1] + q * gap", "first[1] + p * gap", "does not undo"),
        ("np.log(18 *", "np.log(36 *", "not the normalised"),
    ],
)
def test_a_wrong_split_is_refused_before_a_run(sample, right, wrong, message):
    with pytest.raises(InputError, match=rf"SplitMerge\(k\): .*{message}"):
        sample(planted("gaussians", right, wrong), GALAXIES)


@pytest.mark.parametrize("jacobian", [2.0, 1.0])
def test_a_general_jump_must_keep_the_prior(jacobian):
    def log_q(u):
        return -0.5 * (u**2 + np.log(2 * np.pi))

    def forward(rng, k, x):
        u = rng.normal()
        return (
            ((2, np.array([x[0] - u, x[0] + u])), np.log(jacobian) - log_q(u)) if k == 1 else None
        )

    def backward(k, x):
        return (
            ((1, np.array([x.mean()])), log_q((x[1] - x[0]) / 2) - np.log(jacobian))
            if k == 2
            else None
        )

    model = Model(
        parameters={"k": Integer(1, 2), "x": Real("k")},
        log_prior=lambda x: np.sum(log_q(x)),
        log_likelihood=lambda x: -50 * (x.sum() - 1) ** 2,
        moves=[Jump(("k", "x"), forward, backward)],
    )
    assert failures(model) == (set() if jacobian == 2 else {"Jump(k, x)"})


def test_a_gradient_that_is_wrong_only_where_the_mass_is_fails_the_check():
    def gradient(x):
        return -0.5 * (x - 50) ** 2, (50 - x) * (2 if x > 40 else 1)

    model = Model(
        parameters={"x": Real()}, log_density=lambda x: -0.5 * (x - 50) ** 2, gradient=gradient
    )
    assert [each.subject for each in runner.check(model) if not each.passed] == ["gradient"]


def test_optimize_refuses_a_wrong_gradient():
    model = Model(
        parameters={"x": Real()}, log_density=lambda x: -x * x, gradient=lambda x: (-x * x, 1 - x)
    )
    with pytest.raises(InputError, match="derivative for x is wrong"):
        runner.optimize(model, inline=True)

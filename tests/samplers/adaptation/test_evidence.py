"""An evidence is right within its error bar, or it is withheld with the reason."""

import json
import runpy

import numpy as np
import pytest

from runner.store.run import Run
from samplers import Interval, Model, Real
from scripts.measure.suites import SCIENCE
from tests.answers import assert_mean
from tests.conftest import mcmc


def assert_right(sample, model, exact, seeds):
    runs = [sample(model, sampler="tempering", seed=seed).attrs for seed in range(seeds)]
    scores = np.array([(run["log_evidence"] - exact) / run["log_evidence_error"] for run in runs])
    assert np.abs(scores).max() < 4 and abs(scores.mean()) < 4 / np.sqrt(seeds), scores
    assert max(run["log_evidence_error"] for run in runs) < 0.25


@pytest.mark.slow
def test_a_likelihood_that_is_zero_on_most_of_the_prior(sample):
    model = Model(
        parameters={"x": Interval(-4, 4, 2)},
        log_prior=lambda x: 0.0,
        log_likelihood=lambda x: 0.0 if np.sum(x**2) < 1 else -np.inf,
    )
    assert_right(sample, model, np.log(np.pi / 64), 10)


def measured_mean(log_prior):
    return Model(
        parameters={"x": Real()},
        log_prior=log_prior,
        log_likelihood=lambda x: -0.5 * ((x - 3) / 0.1) ** 2,
    )


@pytest.mark.parametrize(("width", "seeds"), [(1e4, 10), (1e9, 1)])
@pytest.mark.slow
def test_a_very_wide_prior(sample, width, seeds):
    assert_right(
        sample, measured_mean(lambda x: -0.5 * (x / width) ** 2), np.log(0.1 / width), seeds
    )


def test_it_is_withheld_where_the_prior_hardly_ever_meets_the_likelihood(sample):
    model = Model(
        parameters={"x": Real()},
        log_prior=lambda x: -0.5 * (x / 1e6) ** 2,
        log_likelihood=lambda x: 0.0 if abs(x) < 1 else -np.inf,
    )
    tree = sample(model, sampler="tempering", out="run")
    assert tree.attrs["status"] == "converged" and "log_evidence" not in tree.attrs
    assert_mean(tree.posterior.x**2, 1 / 3)
    assert "withheld: the likelihood is zero" in mcmc("status", "run").out


@pytest.mark.parametrize("options", [{"warmup": 20, "max_draws": 500}, {}])
def test_it_is_withheld_under_an_improper_prior(sample, options):
    sample(measured_mean(lambda x: 0.0), sampler="tempering", out="run", chains=2, **options)
    status = Run("run").status()
    assert status.log_evidence is None and status.why_no_evidence
    assert status.status == "converged" or "proper `log_prior`" in " ".join(status.reasons)


@pytest.mark.parametrize("name", ["line", "xray", "floods"])
def test_importance_weights_give_the_integral_of_a_flat_function(sample, name):
    problem = runpy.run_path(str(SCIENCE / f"{name}.py"))
    known = json.loads((SCIENCE / "answers.json").read_text())[name]
    found = sample(problem["log_prob"], initial=problem["START"]).attrs
    error = np.hypot(found["log_evidence_error"], known["log_integral_error"])
    assert abs(found["log_evidence"] - known["log_integral"]) < 4 * error < 0.2


def test_on_the_defaults_a_prior_is_normalised_or_the_evidence_withheld(sample):
    def model(log_prior):
        return Model(
            parameters={"x": Real(2)},
            log_prior=log_prior,
            log_likelihood=lambda x: -0.5 * np.sum((x - 1) ** 2),
        )

    found = sample(model(lambda x: 7 - np.sum(x**2) / 50)).attrs
    assert (
        abs(found["log_evidence"] - (-np.log(26) - 1 / 26)) < 4 * found["log_evidence_error"] < 0.2
    )
    improper = sample(model(lambda x: 0.0)).attrs
    assert "log_evidence" not in improper and "log_prior" in improper["why_no_evidence"]


def test_a_sampler_without_weights_says_why_it_has_none(sample):
    found = sample(lambda theta: -theta @ theta, initial=[0.0], sampler="slice").attrs
    assert "log_evidence" not in found and "weights" in found["why_no_evidence"]

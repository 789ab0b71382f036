"""Results as they go into a paper."""

from pathlib import Path

import numpy as np
import pytest
from getdist import loadMCSamples
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import runner
from runner.analysis.intervals import Interval, Intervals
from samplers import InputError, Model, Positive
from tests.conftest import mcmc, write_model

X = np.linspace(-1, 1, 30)
Y = 0.5 + 1.2 * X + np.random.default_rng(3).normal(size=30)
POLYNOMIAL = """
from scipy import stats
def parameters(order): return {"c": stats.norm(np.zeros(order), 1)}
def log_likelihood(c, x, y):
    fitted = c[0] + (c[-1] * x if c.size > 1 else 0 * x)
    return -0.5 * (y - fitted) ** 2 - 0.5 * np.log(2 * np.pi)
"""


def exact(order):
    """The log evidence and each observation's leave-one-out density."""
    design = np.vander(X, order)
    covariance = design @ design.T + np.eye(X.size)
    precision = np.linalg.inv(covariance)
    sds = np.diag(precision) ** -0.5
    return stats.multivariate_normal.logpdf(Y, cov=covariance), stats.norm.logpdf(
        precision @ Y * sds**2, 0, sds
    )


@pytest.mark.slow
def test_evidence_and_loo_side_by_side(sample):
    for order, out in enumerate(("level", "line"), 1):
        sample(write_model(POLYNOMIAL), {"x": X, "y": Y, "order": order}, out=out, ess=2000)
    runner.predict("line", log_likelihood=True)
    found = mcmc("compare", "level", "line", "--json").json["runs"]
    (worse, worse_terms), (better, better_terms) = exact(1), exact(2)
    level, differences = found["level"], worse_terms - better_terms
    assert abs(level["log_bayes_factor"] - (worse - better)) < 4.5 * level["log_bayes_factor_error"]
    assert found["line"]["elpd_loo"] == pytest.approx(better_terms.sum(), abs=0.2)
    assert level["elpd_difference"] == pytest.approx(differences.sum(), abs=0.3)
    assert level["elpd_difference_error"] == pytest.approx(differences.std() * 30**0.5, rel=0.1)
    assert "0.00 ± 0.00" in mcmc("compare", "level", "line").out


def test_a_comparison_that_means_nothing_is_refused(sample):
    def run(y=Y, **options):
        data = {"x": X[: y.size], "y": y, "order": 1}
        return sample(write_model(POLYNOMIAL), data, **options)

    first, bare = run(), Model(parameters={"s": Positive()}, log_density=lambda s: -s)
    for others, words in [
        ([first], "two different runs"),
        ([run(np.exp(Y))], "different data: y"),
        ([run(Y[:20])], "different data: x, y"),
        ([run(max_draws=20)], "has not converged"),
        ([sample(bare, sampler="slice")], "no measure|have a measure in common"),
    ]:
        with pytest.raises(InputError, match=words):
            runner.compare(first, *others)


def gamma_and_angle(theta):
    return 2 * np.log(theta[0]) - theta[0] + 50 * np.cos(theta[1]), theta[0] ** 2, np.nan


@pytest.fixture
def run(sample):
    options = {
        "names": ["sigma_x", "50% & $a$"],
        "bounds": [(0, None), (0, 2 * np.pi)],
        "periodic": [1],
    }
    return sample(gamma_and_angle, initial=[2, 0.1], out="run", ess=4000, **options)


@pytest.mark.slow
def test_medians_intervals_and_the_best_point(run):
    found = mcmc("summary", "run", "--interval", 0.9, "--json").json["intervals"]
    row, angle = found["sigma_x"], found["50% & $a$"]
    levels = stats.gamma.cdf([row["low"], row["median"], row["high"]], 3)
    np.testing.assert_allclose(levels, [0.05, 0.5, 0.95], atol=0.03)
    assert row["best"] == pytest.approx(2, abs=0.15)  # with the Jacobian it would be 3
    assert angle["high"] - angle["low"] == pytest.approx(2 * 1.645 / 50**0.5, rel=0.1)
    latex = mcmc(
        "summary", "run", "--latex", "--variable", "50% & $a$", "--variable", "sigma_x"
    ).out
    assert r"{50\% \& \$a\$} & $" in latex and r"$\sigma_{\mathrm{x}}$ & $2." in latex
    assert "Did you mean 'sigma_x'" in mcmc("summary", "run", "--variable", "sigma", code=2).err
    assert "between 0 and 1" in mcmc("summary", "run", "--interval", 95, code=2).err


@given(st.floats(-1e3, 1e3), st.floats(1, 9), st.floats(1, 9), st.integers(-30, 30))
def test_latex_gives_the_numbers_back_to_two_digits_of_the_error(centre, below, above, power):
    median, low, high = np.array([centre, centre - below, centre + above]) * 10.0**power
    latex = Intervals(0.68, {"x": Interval(median, low, high, median)}, 0, True).latex()
    cell = latex.split(" & ")[3].strip("$")
    digits, _, exponent = cell.partition(r" \times 10^")
    numbers = np.array(digits.translate(str.maketrans("^_{}", "    ")).split(), dtype=float)
    found = numbers * 10.0 ** (int(exponent.strip("{}") or 0) - power)
    np.testing.assert_allclose(found, [centre, above, -below], atol=0.051)


def test_getdist_reads_the_export(run):
    mcmc("export", "run", "chain.txt")
    read = loadMCSamples("./chain", no_cache=True)
    assert [(p.name, p.isDerived) for p in read.paramNames.names] == [
        ("sigma_x", False),
        ("50_a_", False),
        ("blob_0", True),
    ]
    assert read.mean("sigma_x") == pytest.approx(float(run.posterior.sigma_x.mean()))
    assert (read.ranges.getLower("sigma_x"), read.ranges.getUpper("sigma_x")) == (0, None)
    assert "50_a_" in read.ranges.periodic
    assert read.samples[read.loglikes.argmin(), 0] == pytest.approx(2, abs=0.15)
    Path("other.ranges").write_text("mine")
    assert "other.ranges exists" in mcmc("export", "run", "other.txt", code=2).err


@pytest.mark.slow
def test_a_corner_plot(run):
    mcmc("corner", "run", "corner.png")
    runner.corner(run, "corner.pdf", ["blob_0"])
    assert (
        Path("corner.png").read_bytes()[1:4] == b"PNG"
        and Path("corner.pdf").read_bytes()[1:4] == b"PDF"
    )
    for file, names, words in [
        ("corner.png", (), "exists"),
        ("a.jpg", (), "must end in"),
        ("b.png", "blob_1", "nothing to plot"),
    ]:
        with pytest.raises(InputError, match=words):
            runner.corner(run, file, names)

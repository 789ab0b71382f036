"""Periodic parameters, matrices, and priors from scipy.stats."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.stats._distr_params import distcont, distdiscrete

import runner
from runner.columns import unwrapped
from samplers import Correlation, Covariance, Gibbs, InputError, Model, Periodic, Real
from samplers.frontends import front_end_of
from samplers.kernels import conversions
from samplers.kernels.density import Density
from tests.answers import assert_mean
from tests.conftest import mcmc


def density_of(model):
    return Density(front_end_of(model, {}).program, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("concentration", [0.3, 2000])
@pytest.mark.slow
def test_an_angle_at_its_seam(sample, seed, concentration):
    def log_density(angle, x):
        return concentration * np.cos(angle) - 0.5 * (x - 30 * np.sin(angle)) ** 2 / (
            1 + 9e2 / concentration
        )

    model = Model(
        parameters={"angle": Periodic(0, 2 * np.pi), "x": Real()}, log_density=log_density
    )
    tree = sample(model, seed=seed)
    angle = tree.posterior.angle
    assert tree.attrs["status"] == "converged" and 0 <= angle.min() < angle.max() <= 2 * np.pi
    assert_mean(angle < np.pi, 0.5)
    assert_mean(np.cos(angle), special.i1e(concentration) / special.i0e(concentration))
    longer = runner.resume(tree, model, ess=1500, inline=True)
    assert longer.posterior.sel(draw=tree.posterior.draw).equals(tree.posterior)


def test_a_summary_is_right_across_the_seam(sample):
    model = Model(
        parameters={"day": Periodic(0, 365)},
        log_density=lambda day: 400 * np.cos(day * 2 * np.pi / 365),
    )
    sample(model, out="run", ess=2000)
    row = mcmc("summary", "run", "--json").json["variables"]["day"]
    assert row["sd"] == pytest.approx(365 / (2 * np.pi * 20), rel=0.1)
    assert abs((row["mean"] + 100) % 365 - 100) < 4.5 * row["mcse"] and row["rhat"] < 1.01


def test_many_angles_with_a_gradient_and_no_search(sample):
    def gradient(a):
        return 30 * np.cos(a).sum(), -30 * np.sin(a)

    parameters = {"a": Periodic(0, 2 * np.pi, 250)}
    model = Model(
        parameters=parameters, log_density=lambda a: 30 * np.cos(a).sum(), gradient=gradient
    )
    tree = sample(model, explore="off")
    assert tree.attrs["status"] == "converged"
    assert_mean(np.sin(tree.posterior.a), np.zeros(250))


@given(st.floats(-50, 50), st.floats(0.1, 50), st.floats(0, 1))
def test_unwrapping_does_not_depend_on_where_the_seam_is(low, period, centre):
    offsets = period * np.linspace(-0.3, 0.3, 11)
    found = unwrapped(low + (centre * period + offsets) % period, low, low + period)
    np.testing.assert_allclose(found - found.mean(), offsets, atol=1e-9)
    assert low - 1e-9 <= found.mean() <= low + period + 1e-9


@pytest.mark.parametrize("kind", [Correlation, Covariance])
@given(order=st.integers(2, 5), seed=st.integers(0, 999))
def test_a_matrix_has_its_jacobian_its_inverse_and_its_gradient(kind, order, seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(order, order))
    density = density_of(
        Model(
            parameters={"x": Real(), "m": kind(order)},
            log_density=lambda x, m: x + np.sum(weights * m),
            gradient=lambda x, m: (x + np.sum(weights * m), 1.0, weights),
        )
    )
    position = rng.normal(size=density.program.layout.dimension) / 2
    steps, lower = 1e-6 * np.eye(position.size), np.tril_indices(order, -(kind is Correlation))

    def elements(at):
        return density.values_of(at)[1:].reshape(order, order)[lower]

    jacobian = np.array([elements(position + h) - elements(position - h) for h in steps[1:]]) / 2e-6
    np.testing.assert_allclose(
        density.position_of(density.values_of(position)), position, atol=1e-7
    )
    density.target.probe.position[:] = position
    found = conversions.place(density.target, density.target.probe)
    assert found == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)
    slopes = [(density.at(position + h) - density.at(position - h)) / 2e-6 for h in steps]
    density.at(position, gradient=True)
    np.testing.assert_allclose(density.target.current.gradient, slopes, atol=1e-5)


def test_a_flat_correlation_and_a_wishart_covariance(sample):
    scale = np.array([[4e6, 1.5], [1.5, 1e-6]])
    precision = np.linalg.inv(scale)

    def log_density(r, s):
        return 0 * r[0, 1] + 2.5 * np.linalg.slogdet(s)[1] - 0.5 * np.sum(precision * s)

    parameters = {"r": Correlation(3), "s": Covariance(2)}
    tree = sample(Model(parameters=parameters, log_density=log_density))
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.s, 8 * scale)
    assert_mean(tree.posterior.r.values[..., [1, 2, 2], [0, 0, 1]] ** 2, [1 / 4] * 3)


def test_a_covariance_drawn_by_gibbs(sample):
    def draw(rng):
        rows = rng.normal(size=(6, 2))
        return rows.T @ rows

    def log_density(s):
        return 1.5 * np.linalg.slogdet(s)[1] - 0.5 * np.trace(s)

    model = Model(
        parameters={"s": Covariance(2)}, log_density=log_density, moves=[Gibbs("s", draw)]
    )
    assert_mean(sample(model).posterior.s, 6 * np.eye(2))


SLOW = {"levy_stable", "studentized_range", "kstwo", "ksone"}


def test_every_distribution_of_scipy_gives_its_own_density():
    checked = 0
    for name, shapes in (each for each in distcont + distdiscrete if isinstance(each[0], str)):
        family = getattr(stats, name)
        is_discrete = hasattr(family, "logpmf")
        if name in SLOW or name == "poisson_binom":
            continue
        frozen = family(*shapes, loc=[0, 3], **({} if is_discrete else {"scale": 2.5}))
        program = front_end_of(
            Model(parameters={"x": frozen}, log_likelihood=lambda: 0.0), {}
        ).program
        x = frozen.ppf([0.3, 0.8]).astype(float)
        wanted = (frozen.logpmf if is_discrete else frozen.logpdf)(x).sum()
        assert program.call("log_prior", x) == pytest.approx(wanted, rel=1e-9), name
        checked += 1
    assert checked > 120


def test_frozen_priors_give_the_posterior_and_the_evidence(sample):
    def log_likelihood(mean, rate):
        return (
            -0.5 * np.sum((mean - 1e6) ** 2)
            - np.log(2 * np.pi)
            + 3 * np.log(rate)
            - rate
            - np.log(6)
        )

    parameters = {"mean": stats.norm([1e6, 1e6 + 2], 1), "rate": stats.gamma(2, scale=0.5)}
    tree = sample(Model(parameters=parameters, log_likelihood=log_likelihood))
    assert_mean(tree.posterior["mean"] - 1e6, [0, 1])
    assert_mean(tree.posterior.rate, 5 / 3)
    exact = stats.norm.logpdf([0, 2], 0, 2**0.5).sum() + stats.nbinom.logpmf(3, 2, 2 / 3)
    assert abs(tree.attrs["log_evidence"] - exact) < 4.5 * tree.attrs["log_evidence_error"]


@pytest.mark.slow
def test_frozen_priors_beside_a_gradient_an_integer_and_other_terms(sample):
    model = Model(
        parameters={
            "n": stats.poisson(4),
            "p": stats.beta(2, 5),
            "a": stats.vonmises(3, loc=3),
            "z": Real(),
        },
        log_prior=lambda z: -0.5 * z**2,
        log_likelihood=lambda p: np.log(p),
        gradient=lambda p, z: (np.log(p) - 0.5 * z**2, 1 / p, 0.0, -z),
    )
    posterior = sample(model, sampler="nuts").posterior
    drawn = [posterior.n, posterior.p, np.cos(posterior.a - 3), posterior.z**2]
    assert_mean(np.stack(drawn, 2), [4, 3 / 8, special.i1(3) / special.i0(3), 1])


@pytest.mark.parametrize(
    ("kind", "terms", "words"),
    [
        (stats.norm(0, -1), "log_likelihood", "not valid"),
        (stats.norm(), "log_density", "in place of `log_density`"),
        (stats.multivariate_normal([0, 0]), "log_likelihood", "univariate"),
        (stats.norm, "log_likelihood", "frozen"),
        (Real(), "log_likelihood", "both `log_prior` and"),
        (Periodic(0, np.inf), "log_density", "two finite bounds"),
        (Real(10**10), "log_density", "2,000,000 values, which is the limit"),
    ],
)
def test_a_wrong_declaration_is_refused(sample, kind, terms, words):
    with pytest.raises(InputError, match=words):
        sample(Model(parameters={"x": kind}, **{terms: lambda x: 0.0}))


def test_derived_quantities_take_the_labels_of_the_dimensions_named(sample):
    def model(dims):
        return Model(
            parameters={"x": Real(2, dims="site", coords={"site": ["north", "south"]})},
            log_density=lambda x: -np.sum(x**2),
            derived=lambda x: {"twice": 2 * x, "three": np.ones(3)},
            derived_dims=dims,
        )

    posterior = sample(model({"twice": "site"})).posterior
    assert posterior.twice.sel(site="south").equals(2 * posterior.x.sel(site="south"))
    for dims, cause in [
        ({"twise": "site"}, "does not give"),
        ({"twice": ("site", "day")}, "1 dimensions but 2"),
        ({"three": "site"}, "different lengths"),
    ]:
        with pytest.raises(InputError, match=cause):
            sample(model(dims))

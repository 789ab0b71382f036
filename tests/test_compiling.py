"""What compiles, and that compiled code means what Python does."""

import numba
import numpy as np
import pytest
from scipy import special

from samplers import Gibbs, Integer, Model, Positive, Real, RunError, Simplex
from samplers.compiling import compile_agreeing
from samplers.density import Density
from samplers.program import bind
from tests.answers import assert_mean


def compiled(log_density):
    program = bind(Model(parameters={"x": Real(4)}, log_density=log_density), {})
    assert compile_agreeing(program, np.full((1, 4), 0.5)), program.density.why_python
    return Density(program, np.random.default_rng(0))


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: special.gammaln(3) + np.sum(special.log_ndtr(x) - special.expit(x)),
        lambda x: np.sum(special.xlogy(2, x**2) + special.betaln(x**2, x[0] ** 2)),
        lambda x: special.logsumexp(1e3 * x) + special.logsumexp(np.outer(x, x[:2]), axis=0)[1],
    ],
)
def test_scipys_special_functions_compile_to_the_same_values(log_density):
    density = compiled(log_density)
    for x in 3 * np.random.default_rng(0).standard_normal((50, 4)):
        assert density.at(x) == pytest.approx(log_density(x), rel=1e-12)


def test_an_edit_to_a_users_ufunc_is_never_hidden_by_the_cache():
    def density_far_out(penalty):
        @numba.vectorize
        def term(x):
            return -(x**2) - (penalty if x > 5 else 0.0)

        return compiled(lambda x: np.sum(term(x))).at(np.full(4, 6.0))

    assert [density_far_out(1.0), density_far_out(2.0)] == [-148, -152]


def test_gibbs_draws_that_round_onto_a_bound_or_have_a_joint_constraint(sample):
    model = Model(
        parameters={"tiny": Positive(), "share": Simplex(2)},
        log_density=lambda tiny, share: -0.998 * np.log(tiny) - tiny + 2 * np.log(share[0]),
        moves=[
            Gibbs("tiny", lambda rng: rng.gamma(0.002)),
            Gibbs("share", lambda rng: rng.dirichlet(np.array([3.0, 1.0]))),
        ],
    )
    tree = sample(model, monitor="share", max_draws=2000)
    assert 0 < tree.posterior.tiny.min() < 1e-320
    assert_mean(tree.posterior.share, [0.75, 0.25])


@pytest.mark.parametrize(
    ("kind", "value"),
    [(Positive(), -1.0), (Real(), np.nan), (Integer(0, 3), 1.5), (Integer(0, 3), 4)],
)
def test_a_gibbs_draw_outside_the_support_fails_though_it_is_never_kept(sample, kind, value):
    moves = [Gibbs("x", lambda: value), Gibbs("x", lambda: 1)]
    with pytest.raises(RunError, match="left the parameters' support"):
        sample(Model(parameters={"x": kind}, log_density=lambda x: -(x**2), moves=moves))


def test_compiled_draws_are_numpys_own():
    def draw(rng, x):
        gammas = rng.gamma(1 + x**2, 2.0) + rng.normal(x, 1.0, 4) + rng.beta(2.0, 3.0)
        counts = rng.poisson(5.0) + rng.binomial(40, 0.3) + rng.integers(9) + rng.choice(5)
        return gammas + counts + rng.dirichlet(np.ones(4)) + rng.uniform(-1.0, 1.0)

    model = Model(parameters={"x": Real(4)}, log_density=lambda x: x[0], moves=[Gibbs("x", draw)])
    program, role, x = bind(model, {}), "Gibbs(x) draw", np.arange(4.0)
    assert role in compile_agreeing(program, x[None])
    density, rng = Density(program, np.random.default_rng(5)), np.random.default_rng(5)
    for _ in range(200):
        np.testing.assert_allclose(density.results(role, x), draw(rng, x), rtol=1e-14)

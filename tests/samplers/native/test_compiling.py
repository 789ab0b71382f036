"""What compiles, and that compiled code means what Python does."""

import importlib
import math
import sys
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import runner
from runner.store.run import Run
from samplers import Gibbs, Integer, Model, Positive, Real, RunError, Simplex
from samplers.chain.compiling import compile_agreeing
from samplers.kernels.density import Density
from samplers.model.program import bind
from scripts.measure.faults import same_run
from scripts.measure.targets import TARGETS
from tests.answers import assert_mean
from tests.conftest import write_model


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


def assert_means_what_python_does(log_density, points):
    """Even where the starts gave no cause for doubt."""
    parameters = {"n": Integer(-100, 100), "x": Real()}
    program = bind(Model(parameters=parameters, log_density=log_density), {})
    program.density.compile()
    assert program.density.identity, program.density.why_python
    density = Density(program, np.random.default_rng(0))
    for n, x in points:
        with np.errstate(all="ignore"):
            try:
                expected = float(log_density(n, np.float64(x)))
            except (ArithmeticError, ValueError):
                expected = math.nan
            sampled = density.at(np.array([n, x]))
        assert sampled == pytest.approx(expected if expected < math.inf else -math.inf), (n, x)


def guarded_power(n):
    try:
        return float(2**n)
    except Exception:
        return -1.0


@pytest.mark.parametrize(
    "log_density",
    [
        lambda n, x: 2 ** (n - 3) + x,
        lambda n, x: 10 // n + 10 % n + x,
        lambda n, x: math.exp(-1 / float(x)) + n,
        lambda n, x: 1 / (1 + math.exp(n * 10.0)) + x,
        lambda n, x: (1 << abs(n)) + (2**40 >> abs(n)) + x,
        lambda n, x: int(x * 1e17) % 7 + math.floor(x * 1e18) % 5 + n,
        lambda n, x: (x > 0) + (x > 1) + 0.0 * n,
        lambda n, x: max(np.sqrt(x), 1.0) + n,
        lambda n, x: pow(3, n) + divmod(7, n)[0] + x,
        lambda n, x: guarded_power(n) + x,
    ],
)
def test_edges_of_arithmetic_give_pythons_result(log_density):
    points = [(n, x) for n in (-70, -1, 0, 2, 62, 64, 90) for x in (-2.0, 0.0, 0.5, 100.0)]
    assert_means_what_python_does(log_density, points)


def combined(parts):
    pairs = st.tuples(parts, st.sampled_from(["+", "-", "*", "/", "//", "%"]), parts)
    powers = st.tuples(st.sampled_from(["2", "-3", "n"]), st.sampled_from(["n", "(n % 9)", "-2"]))
    calls = st.tuples(st.sampled_from(["abs", "int", "round", "float", "math.log"]), parts)
    return st.one_of(
        pairs.map(lambda each: "({} {} {})".format(*each)),
        powers.map(lambda each: "(({}) ** {})".format(*each)),
        calls.map(lambda each: "{}({})".format(*each)),
    )


@settings(max_examples=25)
@given(
    terms=st.lists(
        st.recursive(st.sampled_from(["n", "x", "3", "0.5", "10**9 * n"]), combined, max_leaves=6),
        min_size=3,
        max_size=3,
    )
)
def test_any_small_density_is_sampled_as_python_computes_it(terms):
    text = f"lambda n, x: 1.0 * ({terms[0]} if x < -1 else {terms[1]} if x < 1 else {terms[2]})"
    rng = np.random.default_rng(0)
    whole = [-1, 0, 1, 2, 63, 64, *rng.integers(-100, 100, 6).tolist()]
    points = [(n, x) for n in whole for x in (-1e18, -2.5, 0.0, 0.3, 1.5, 3e9)]
    assert_means_what_python_does(eval(text, {"math": math}), points)


@pytest.mark.parametrize("seed", range(10))
def test_a_power_that_outgrows_a_machine_integer(sample, seed):
    target = TARGETS["large powers"]
    assert_mean(sample(target.model, seed=seed).posterior.n, target.truth["n"][0])


WRAPS_FAR_OUT = """
    parameters = {"x": Real()}
    SMALL = np.array([100], dtype=np.int8)
    def log_density(x):
        centre = 50.0 + (SMALL[0] + SMALL[0]) / 100 if x > %s else 50.0
        return -0.5 * (x - centre) ** 2
"""


@pytest.mark.parametrize("edge", [20, 52])
def test_no_draw_is_kept_of_compiled_code_that_differs_only_where_the_chains_go(sample, edge):
    """NumPy wraps the two bytes, to -56, and Numba widens them."""
    tree = sample(write_model(WRAPS_FAR_OUT % edge), out="run", ess=4000)
    assert "differs from Python" in " ".join(Run("run").status().notes)
    for prefix in ("", "warmup_"):
        x, lp = tree[f"{prefix}posterior"].x.values, tree[f"{prefix}sample_stats"].lp.values
        np.testing.assert_allclose(lp, -0.5 * (x - np.where(x > edge, 49.44, 50)) ** 2)
    assert tree.attrs["status"] == "converged"


def test_a_run_that_fell_back_on_python_resumes_and_runs_on_actors_alike(sample, nodes):
    whole = sample(write_model(WRAPS_FAR_OUT % 20), max_draws=100, ess=1e6)
    sample("model.py", out="part", max_draws=40, ess=1e6, inline=False, address=nodes.address)
    resumed = runner.resume("part", max_draws=100, inline=True)
    assert resumed.posterior.equals(whole.posterior)
    assert same_run(sample("model.py", max_draws=100, ess=1e6), whole)


@pytest.mark.parametrize(
    "use", ["constants.CENTRE", "constants.inner.TABLE[1]", "constants.jitted()", "PAIR.centre"]
)
def test_a_changed_constant_of_an_installed_module_is_never_hidden_by_the_cache(monkeypatch, use):
    folder = Path("site-packages").absolute()
    (folder / "constants").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for centre in (1.0, 2.0):
        (folder / "constants/inner.py").write_text(f"import numpy\nTABLE = numpy.r_[0, {centre}]")
        (folder / "constants/__init__.py").write_text(
            f"import collections, numba\nfrom . import inner\nCENTRE = {centre}\n"
            "PAIR = collections.namedtuple('Pair', 'centre')(CENTRE)\n"
            "jitted = numba.njit(lambda: CENTRE)"
        )
        for name in ("constants", "constants.inner"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        module = importlib.import_module("constants")
        # They differ only far from the start, where the first comparison cannot see it.
        names = {"constants": module, "PAIR": module.PAIR}
        density = compiled(eval(f"lambda x: -{use} if x[0] > 5 else 0.0", names))
        assert density.at(np.full(4, 6.0)) == -centre


def test_compiled_code_that_raises_frees_its_arrays():
    def log_density(x):
        matrices = [x[0] * np.eye(200) + i for i in range(3)]
        return np.linalg.cholesky(matrices[0])[0, 0]

    density, process = compiled(log_density), psutil.Process()
    density.at(np.full(4, -1.0))
    before = process.memory_info().rss
    assert all(density.at(np.full(4, -1.0)) == -np.inf for _ in range(300))
    assert process.memory_info().rss - before < 20e6  # it allocates 400 MB in all

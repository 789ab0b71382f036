"""Reference answers for flat functions, with none of our samplers: emcee, then importance sampling.

python -m scripts.measure.answers NAME... rewrites those entries of models/science/answers.json.
"""

import json
import runpy
import sys

import emcee
import numpy as np
from scipy import stats

from scripts.measure.suites import SCIENCE

WALKERS, STEPS, PROPOSALS = 40, 12_000, 100_000


@np.errstate(all="ignore")
def answer(problem):
    start, rng = problem["START"], np.random.default_rng(1)
    moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.StretchMove(), 0.2)]
    sampler = emcee.EnsembleSampler(WALKERS, start.size, problem["log_prob"], moves=moves)
    sampler.random_state = np.random.RandomState(1).get_state()
    ball = start + problem.get("BALL", 1e-4 * start) * rng.normal(size=(WALKERS, start.size))
    sampler.run_mcmc(ball, STEPS, skip_initial_state_check=True)
    draws, tau = sampler.get_chain(discard=STEPS // 5, flat=True), sampler.get_autocorr_time(tol=0)
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    proposal = stats.multivariate_t(np.zeros(start.size), np.corrcoef(draws.T), df=4, seed=rng)
    points = proposal.rvs(PROPOSALS)
    logs = np.array([problem["log_prob"](mean + sd * point) for point in points])
    logs += np.log(sd).sum() - proposal.logpdf(points)
    weights = np.exp(logs - logs.max())
    return {
        "mean": mean.tolist(),
        "sd": sd.tolist(),
        "reference_ess": int(len(draws) / tau.max()),
        "log_integral": round(logs.max() + np.log(weights.mean()), 3),
        "log_integral_error": round(weights.std() / weights.mean() / PROPOSALS**0.5, 3),
    }


if __name__ == "__main__":
    path = SCIENCE / "answers.json"
    for name in sys.argv[1:]:
        found = answer(runpy.run_path(str(SCIENCE / f"{name}.py")))
        path.write_text(json.dumps(json.loads(path.read_text()) | {name: found}, indent=1) + "\n")

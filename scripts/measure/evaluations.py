"""Evaluations of the density or its gradient until every scalar has an ESS of 4,000."""

import json
import tempfile
from pathlib import Path

import numpy as np

import runner
from scripts.measure import posteriordb
from scripts.measure.peers import run_peer
from scripts.measure.tables import print_table

ESS = 4000
FEWEST_ESS = 50  # below this a peer's rate means nothing
PEER_SEEDS = 3  # their rates vary far less from seed to seed than our warm-up does
PEERS = {
    "numpy": [("emcee", "stretch"), ("emcee", "DEMove"), ("cobaya", "mcmc")],
    "pymc": [("nutpie", "diagonal"), ("nutpie", "low-rank")],
    "jax": [("numpyro", "diagonal"), ("numpyro", "dense")],
}


def ours(model, data, seed):
    with tempfile.TemporaryDirectory() as out:
        tree = runner.sample(model, data, out=out, seed=seed, ess=ESS, inline=True, progress=False)
    return {
        "evaluations": tree.attrs["evaluations"] if tree.attrs["status"] == "converged" else None,
        "moments": posteriordb.moments(tree["posterior"].data_vars),
    }


def theirs(peer, setting, model, data, seed, saved):
    """Counts don't depend on the machine, so a peer's are kept in the folder `saved`."""
    path = Path(saved, f"{peer}-{setting}-{model.stem}-{seed}.json")
    if not path.exists():
        result, row = run_peer(peer, setting, model, data, seed), {"evaluations": None}
        if result and (ess := result.ess) > FEWEST_ESS:
            row["evaluations"] = round(result.warmup + result.sampling * ESS / ess)
            row["moments"] = posteriordb.moments(result.draws)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(row))
    return json.loads(path.read_text())


def _typical(rows):
    return float(np.median([row["evaluations"] or np.inf for row in rows]))


def compare(language, folder, seeds, saved, only=()):
    lines, ratios = [], []
    for name in [name for name in posteriordb.names(language) if not only or name in only]:
        model, data = posteriordb.model_file(language, name), posteriordb.data_file(folder, name)
        peers = [
            [theirs(*peer, model, data, seed, saved) for seed in seeds[:PEER_SEEDS]]
            for peer in PEERS[language]
        ]
        own = [ours(model, data, seed) for seed in seeds]
        truth = posteriordb.reference(folder, name) or _pooled(peers)
        mean_error, sd_error = np.max(
            [posteriordb.errors(row["moments"], truth) for row in own], axis=0
        )
        counts = [_typical(rows) for rows in (own, *peers)]
        ratios.append(min(counts[1:]) / counts[0])
        cells = [f"{count / 1000:,.0f}" if count < np.inf else "-" for count in counts]
        verdict = "" if mean_error < 0.1 and sd_error < 0.1 else " WRONG"
        lines.append(
            [name, *cells, f"{ratios[-1]:.1f}", f"{mean_error:.3f}, {sd_error:.1%}{verdict}"]
        )
    peer_names = [" ".join(peer) for peer in PEERS[language]]
    overall = f"{np.exp(np.mean(np.log(ratios))):.1f}"
    lines.append(["geometric mean", "", *[""] * len(peer_names), overall, ""])
    print_table([f"{language} model", "ours", *peer_names, "ratio", "our worst mean, sd"], lines)


def _pooled(peers):
    """Where posteriordb has no reference, the peers' runs together stand in."""
    runs = [row["moments"] for rows in peers for row in rows if row["evaluations"]]
    return {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}

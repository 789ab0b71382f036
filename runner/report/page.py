"""Gathering what the page shows, and writing it."""

import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from runner import display
from runner.analysis.summary import (
    Summary,
    Table,
    acceptance_table,
    model_table,
    scalar_table,
    summarise,
)
from runner.columns import Sample
from runner.files import written_aside
from runner.report import plots
from runner.report.classifier import r_star
from runner.store.location import Location
from runner.store.reader import open_sample, read_group
from runner.store.run import Run
from runner.store.status import Status
from runner.study import running
from runner.study.table import across_seeds
from samplers.diagnostics import FEWEST_DRAWS
from samplers.errors import InputError

MOST_ROWS = 100
PLOTTED = 6


def write_report(path: Location, out: str | os.PathLike[str] | None = None) -> str:
    """For a run, finished or live, or a study. Returns where the page is."""
    run = Run(path)
    with plots.style():
        facts = _of_study(run) if run.bucket.get("study.json") else _of_run(run)
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = pages.get_template("page.html").render(facts).encode()
    if out is None:
        run.bucket.put("report.html", page)
        return f"{run.url}/report.html"
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html.")
    with written_aside(Path(out)) as aside:
        aside.write_bytes(page)
    return os.fspath(out)


def _section(title: str, text: str, table: Table | None = None, **content: Any) -> dict[str, Any]:
    header, rows = table or ([], [])
    return {"title": title, "text": text, "header": header, "rows": rows, **content}


def _of_study(run: Run) -> dict[str, Any]:
    results = running.read_results(run.bucket)
    states = [row["status"] for row in results.rows]
    counts = ", ".join(f"{states.count(s)} {s.replace('_', ' ')}" for s in dict.fromkeys(states))
    return {
        "title": results.name,
        "state": "failed" if "failed" in states else "running",
        "headline": f"{len(states)} cells",
        "lines": [f"{counts}."],
        "reasons": list(
            dict.fromkeys(r["reasons"] for r in results.rows if r["status"] == "failed")
        ),
        "sections": [
            _section(
                "Across seeds",
                "Mean ± sd. The error is that of the means given as truth.",
                across_seeds(results),
            ),
            _section(
                "By setting",
                "One dot a seed, hollow where the run did not converge; the line joins the means.",
                image=plots.study(results),
            ),
        ],
    }


def _of_run(run: Run) -> dict[str, Any]:
    status, manifest = run.status(), run.manifest()
    lines = display.outcome(status).plain.split("\n- ")[0].split("\n")
    try:
        sample = open_sample(run).unwrapped()
    except InputError:
        sample = None
    has_draws = sample and sample.draws >= FEWEST_DRAWS
    return {
        "title": manifest.model,
        "state": status.status,
        "headline": display.HEADLINES[status.status][0],
        "lines": [lines[0].partition(": ")[2], *lines[1:]],
        "reasons": [*status.reasons, *status.delays()],
        "sections": _sections(run, sample, status) if sample and has_draws else [],
        "notes": [f"Seed {status.seed}, begun {manifest.created}.", *status.notes],
    }


def _worst_first(summary: Summary, target: dict[str, Any]) -> list[str]:
    def shortfall(name: str) -> float:
        row = summary.variables[name]
        ess = min(row["ess_bulk"], row["ess_tail"])
        worst = np.max([(row["rhat"] - 1) / (target["rhat"] - 1), target["ess"] / ess])
        return -1.0 if row["constant"] else float(np.nan_to_num(worst, nan=np.inf))

    return sorted(summary.variables, key=shortfall, reverse=True)


def _sections(run: Run, sample: Sample, status: Status) -> list[dict[str, Any]]:
    groups, target = run.manifest().first.options.groups, status.target
    summary = summarise(sample, groups)
    worst = _worst_first(summary, target)
    columns = {sample.label(column): column for column in range(sample.posterior_width)}
    varying = [name for name in worst if np.isfinite(summary.variables[name]["rhat"])]
    shown = worst[:MOST_ROWS] if len(worst) > MOST_ROWS else list(summary.variables)
    cut = f"The worst {MOST_ROWS} of {len(worst):,} scalars. " if len(worst) > MOST_ROWS else ""
    short = {
        name
        for name, row in summary.variables.items()
        if not row["constant"]
        and not (
            row["rhat"] < target["rhat"] and min(row["ess_bulk"], row["ess_tail"]) >= target["ess"]
        )
    }
    sections = [
        _section(
            "Summary",
            f"{cut}mcse is the Monte Carlo error of the mean. Rows short of the target are marked.",
            scalar_table(summary, shown),
            marked=short,
        )
    ]
    for name in summary.models:
        text = f"Bayes factors are against the most probable {name}, and take its prior as uniform."
        sections.append(_section("Model probabilities", text, model_table(summary, name)))
    if varying:
        chosen = {name: columns[name] for name in varying[:PLOTTED]}
        image = plots.history(sample, chosen, target, groups)
        sections.append(
            _section("R-hat and ESS", "As the draws came in, with the targets dashed.", image=image)
        )
        sections += _draw_sections(run, sample, chosen, len(varying))
        if sample.chains > 1 and sample.draws >= 50:
            score, error = r_star(sample, np.sort([columns[name] for name in varying[:40]]))
            text = (
                f"R* is {score:.2f} ± {error:.2f}: how much better than chance a classifier "
                "tells which chain a held-out draw came from (Lambert and Vehtari 2022). "
                "Near 1, it cannot."
            )
            sections.append(_section("Can the chains be told apart?", text))
    return [*sections, *_sampler_sections(sample, summary)]


def _draw_sections(
    run: Run, sample: Sample, chosen: dict[str, int], total: int
) -> list[dict[str, Any]]:
    kept = plots.Excerpt.of(sample, chosen)
    try:
        warmup = plots.Excerpt.of(open_sample(run, "warmup_").unwrapped(), chosen)
    except InputError:
        warmup = None
    which = f"The {len(chosen)} worst of {total:,} scalars. " if total > len(chosen) else ""
    first = read_group(run, "starts")["values"]
    starts = {name: first[:, column] for name, column in chosen.items()}
    sections = [
        _section(
            "Traces",
            f"{which}Warm-up is shaded, and a dot marks where each chain began it. The two "
            "panels have their own scales.",
            image=plots.traces(kept, warmup, starts),
        ),
        _section(
            "Ranks",
            "Each chain's rank ECDF less the uniform one, on draws thinned toward "
            "independence. These are the worst scalars, so a small p among many means little.",
            image=plots.ranks(kept),
        ),
        _section(
            "Autocorrelation",
            "By chain, against the lag in kept draws.",
            image=plots.autocorrelation(kept),
        ),
        _section("Marginals", "One line a chain.", image=plots.marginals(kept)),
    ]
    if len(chosen) > 1:
        text = "Red marks a draw whose step diverged." if kept.has_gradient else ""
        sections.append(_section("Pairs", text, image=plots.pairs(kept)))
    return sections


def _sampler_sections(sample: Sample, summary: Summary) -> list[dict[str, Any]]:
    header, rows = acceptance_table(summary)
    text = "The mean probability of acceptance."
    sections = [_section("Acceptance", text, (header, rows[:MOST_ROWS]))]
    for tilt in (variable for variable in sample.statistics if variable.name == "tilt"):
        trips = ", ".join(f"{n:.0f}" for n in sample.statistic("round_trips")[0].sum(axis=1)[:16])
        text = f"Round trips by chain: {trips}. A tuned ladder has about one swap rate throughout."
        image = plots.ladder(np.array(tilt.coords["power"]), sample.statistic("tilt"))
        sections.append(_section("Tempering", text, image=image))
    return sections

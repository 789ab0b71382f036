import re
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray

import runner
from samplers import InputError, Model, Real
from scripts.measure.targets import TARGETS
from tests.conftest import Command, files_of, mcmc, wait_for

STUDY = """
model = ["example:mixture", "=missing.py"]
seeds = 6
chains = [2, 4]
[truth]
x = 1.2
"""
STEADY = ["status", "draws", "evaluations", "rhat", "error"]


@pytest.mark.slow
def test_a_killed_study_resumes_and_a_failed_cell_stops_nothing(nodes):
    Path("study.toml").write_text(STUDY)
    command = ["study", "study.toml", "--out", "out", "--address", nodes.address, "--workers", 2]
    process = Command(*command)
    wait_for(lambda: len(list(Path("out/results").glob("*"))) >= 3)
    process.kill()
    process.finish()
    finished = [path.stem.partition("-")[0] for path in Path("out/results").iterdir()]
    before = [files_of(f"out/cells/{name}") for name in finished]
    assert "no model file" in mcmc(*command, code=1).out
    assert before == [files_of(f"out/cells/{name}") for name in finished]

    table, unbroken = (
        xarray.open_dataset("out/table.nc"),
        runner.run_study("study.toml", "whole", inline=True),
    )
    for name in STEADY:
        np.testing.assert_array_equal(table[name], unbroken[name])
    assert list(table.status.values) == ["converged"] * 12 + ["failed"] * 12
    assert table.error.max() < 0.15
    assert set(pandas.read_csv("out/table.csv").model) == {"example:mixture", "'=missing.py"}
    assert "12 converged, 12 failed" in Path(runner.write_report("out")).read_text()


@pytest.mark.slow
def test_the_bundled_studies():
    widths = (
        runner.run_study("example:proposal_width", inline=True)
        .to_dataframe()
        .groupby("values.width")
    )
    assert widths.acceptance.mean().is_monotonic_decreasing
    assert 1 <= widths.ess_per_evaluation.mean().idxmax() <= 4
    table = runner.run_study("example:long_or_many", inline=True)
    assert (table.chains * (table.warmup + table.draws) == 20_480).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = 'a.py'\nsead = 1", "'sead'.*'seed"),
        ("seeds = 2", "model"),
        ("model = 'a.py'\nchains = []", "empty"),
        ("model = ", "not valid TOML"),
    ],
)
def test_a_wrong_study_is_refused(text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        runner.run_study("study.toml", "out")
    assert not Path("out").exists()


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


@pytest.mark.slow
def test_a_report_is_small_self_contained_and_keeps_text_as_text(sample):
    labels = ["<script>alert(1)</script>$\\nope$/", *map(str, range(1999))]
    model = Model(
        parameters={"x": Real(2000, dims="name", coords={"name": labels})},
        log_density=lambda x: -0.5 * np.sum(x[1:] ** 2) - 0.5 * (x[0] / 1e4) ** 2,
        gradient=lambda x: (
            -0.5 * np.sum(x[1:] ** 2) - 0.5 * (x[0] / 1e4) ** 2,
            np.append(-x[0] / 1e8, -x[1:]),
        ),
    )
    sample(model, out="run", warmup=8, max_draws=100)
    page = Path(mcmc("report", "run").out.strip()).read_text()
    assert "<script" not in page and "http" not in re.sub('src="data:.*?"|http-equiv', "", page)
    assert page.index("NOT converged</strong>") < page.index("Summary") and len(page) < 3e6
    assert "&lt;script&gt;" in page.partition("<td>")[2][:40]
    assert {
        "R-hat and ESS",
        "Traces",
        "Ranks",
        "Autocorrelation",
        "Marginals",
        "Pairs",
        "Acceptance",
    } <= set(headings(page))


@pytest.mark.parametrize(
    ("target", "options", "heading"),
    [
        ("reversible jump", {"chains": 1}, "Model probabilities"),
        ("equal modes", {"sampler": "tempering"}, "Tempering"),
    ],
)
def test_a_report_has_what_applies(sample, target, options, heading):
    sample(TARGETS[target].model, out="run", **options)
    assert heading in headings(Path(runner.write_report("run")).read_text())

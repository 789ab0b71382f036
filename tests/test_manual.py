import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from runner.options import NAMES
from scripts.measure import peers, suites
from scripts.measure.clock import module
from scripts.measure.manual import PAGES, ROOT, run_page
from tests.conftest import write_model

NORMAL = "parameters = {'x': Real()}\ndef log_density(x): return -0.5 * (x - 3) ** 2"


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(python|console)", p.read_text())],
    ids=lambda p: p.name,
)
@pytest.mark.slow
def test_every_example_runs(page):
    assert run_page(page) > 0


def shell_lines(page):
    return re.search(r"(?s)```sh\n(.*?)```", (ROOT / page).read_text())[1].splitlines()


@pytest.fixture
def shell():
    """With this environment as the one that the project's scripts install."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run(line, **variables):
        environment = os.environ | {"PATH": path, "MCMC_VENV": sys.prefix, **variables}
        return subprocess.check_output(line, shell=True, text=True, env=environment)

    return run


@pytest.mark.skipif(not any(Path(sys.prefix).glob("installed-*")), reason="not run by scripts/test")
@pytest.mark.slow
def test_the_readmes_first_command_converges(shell):
    line = shell_lines("README.md")[0].replace("scripts", str(ROOT / "scripts"))
    assert "Converged" in shell(line)


@pytest.mark.slow
def test_the_command_for_a_cluster_converges(shell, nodes, minio):
    write_model("parameters = {'a': Real()}\ndef log_density(a, y): return -np.sum((y - a) ** 2)")
    Path("data.csv").write_text("y\n1\n2\n")
    assert "Converged" in shell(shell_lines("docs/clusters.md")[0], RAY_ADDRESS=nodes.address)


@pytest.mark.slow
def test_the_tutorial_for_a_cluster_ends_in_a_picture(shell, nodes, minio):
    run_page(ROOT / "docs/tutorials/cluster.md")
    for line in shell_lines("docs/tutorials/cluster.md"):
        shell(line, RAY_ADDRESS=nodes.address)
    assert Path("cooling.png").read_bytes().startswith(b"\x89PNG")


def measured(script, number, *smaller, **words):
    """What the manual's line for a script prints, on a small part of the work."""
    manual = "".join(page.read_text() for page in PAGES)
    line = re.findall(f"scripts/{script} [^`\n]+", manual)[number].split()
    arguments = [*(words.get(word, word) for word in line[1:]), *smaller]
    return module(f"scripts.measure.{script}", *arguments, cwd=ROOT)[1]


def test_the_calibration_prints_its_table():
    printed = measured("calibrate", 0, "--seeds", 2, "--only", "needle", "--processes", 1)
    assert "| needle * | 2 | 0 |" in printed


@pytest.mark.slow
def test_the_campaign_of_faults_on_disk():
    assert re.search("Identical.*actor 1", measured("faults", 0, "--kills", 1))


@pytest.mark.slow
def test_the_campaign_of_faults_on_minio(has_minio):
    assert re.search("Identical.*store 2", measured("faults", 1, "--kills", 2))


def test_the_benchmark_counts_beside_emcee_and_reuses_saved_counts(reference, tmp_path):
    Path("cobaya-mcmc-kidiq-1.json").write_text('{"evaluations": null}')
    smaller = "--parts", "numpy", "--only", "kidiq", "--seeds", 1
    printed = measured(
        "benchmark", 0, *smaller, POSTERIORDB=reference / "posteriordb", FOLDER=tmp_path
    )
    assert re.search(r"\| kidiq( \| \d+){3} \| - \|", printed) and "WRONG" not in printed


def test_links_lead_somewhere_and_every_option_is_described():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)
    commands = (ROOT / "docs/commands.md").read_text()
    assert all(f"`--{name.replace('_', '-')}`" in commands for name in NAMES)


def test_help_and_status_load_no_heavy_library():
    code = "import sys, runner.cli, runner.display, runner.store.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "ray", "zarr", "xarray", "scipy", "pandas"} & set(loaded)


def test_the_benchmark_gives_its_peer_the_same_posterior():
    result = peers.emcee(write_model(NORMAL), None, 1, "DEMove")
    assert result.draws["x"].mean() == pytest.approx(3, abs=5 / result.ess**0.5)


def test_the_quick_benchmark_reads_saved_figures_and_counts_a_failure_against_us(reference):
    quick = "--quick", "--parts", "flat", "plain", "--only", "six", "M0_data-M0_model"
    printed = module("scripts.measure.benchmark", reference / "posteriordb", *quick, cwd=ROOT)[1]
    assert len(re.findall(r"\| (six|M0_model) .*\d, .*1 right", printed)) == 2
    failed = suites.Attempt(suites.Cost(10, 1, 5), "not converged")
    assert suites.ratios_of(failed, suites.Cost(1000, 100, 500)).max() == suites.FAILED_RATIO

import re
import subprocess
import sys

import pytest

from runner.options import NAMES
from scripts.measure.manual import PAGES, ROOT, run_page


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(python|console)", p.read_text())],
    ids=lambda p: p.name,
)
def test_every_example_runs(page):
    assert run_page(page) > 0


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

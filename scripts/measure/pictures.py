"""Draw the pictures in docs/images from real runs."""

import base64
import contextlib
import copy
import io
import re
import shutil
import tempfile
from pathlib import Path

import runner
from runner import display
from runner.coordinator.launch import start
from runner.options import Options
from scripts.measure.manual import ROOT, run_page

IMAGES = ROOT / "docs/images"


def live_table():
    seen = []
    start(
        "example:eight_schools",
        None,
        "long",
        Options(seed=1, ess=200_000),
        lambda s: seen.append(copy.deepcopy(s)),
    )
    screen = display.console(record=True, width=84, file=io.StringIO(), force_terminal=True)
    screen.print(display.table(next(s for s in seen if s.progress > 0.5 and s.seconds_left)))
    picture = screen.export_svg(title="mcmc run example:eight_schools --ess 200000")
    (IMAGES / "live.svg").write_text(re.sub(r"(?s)@font-face \{.*?\}", "", picture))  # no web fonts


def traces():
    runner.sample("example:eight_schools", out="short", seed=1, inline=True)
    page = Path(runner.write_report("short")).read_text()
    (IMAGES / "traces.png").write_bytes(
        base64.b64decode(re.search('base64,([^"]*)" alt="Traces', page)[1])
    )


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        live_table()
        traces()
        for page in ("guide.md", "tutorials/emcee.md", "tutorials/stan.md", "tutorials/cluster.md"):
            run_page(ROOT / "docs" / page)
        runner.corner(runner.resume("trial", ess=2000, rhat=1.01, inline=True), "cooling.png")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)

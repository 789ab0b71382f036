"""Running a page of the manual in the working folder.

A block marked file=NAME is saved, a console block's commands are run, and Python is executed.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run_page(page):
    """Returns how many blocks it ran."""
    names, count = {"__name__": "__main__"}, 0
    for kind, file, text in re.findall(
        r"(?ms)^```(\w*)(?: file=(\S+))?\n(.*?)^```", page.read_text()
    ):
        if file:
            Path(file).write_text(text)
        elif kind == "python":
            exec(compile(text, page.name, "exec"), names)
        elif kind == "console":
            for line in text.splitlines():
                subprocess.run(
                    [Path(sys.executable).with_name("mcmc"), *shlex.split(line)[2:]], check=True
                )
        count += kind in ("python", "console")
    return count

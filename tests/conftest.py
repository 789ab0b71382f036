import itertools
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import settings

import runner
from runner.store.run import Run
from scripts.measure.cluster import Nodes
from scripts.measure.minio import Minio

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

HEADER = "import os, time\nimport numpy as np\nfrom samplers import *\n"
MCMC = str(Path(sys.executable).with_name("mcmc"))


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sample():
    """A seeded inline run in a folder of its own."""
    numbers = itertools.count()

    def run(model, data=None, **options):
        defaults = {"out": f"run{next(numbers)}", "seed": 1, "inline": True}
        return runner.sample(model, data, **defaults | options)

    return run


def write_model(text, name="model.py"):
    Path(name).write_text(HEADER + textwrap.dedent(text))
    return name


class Command(subprocess.Popen):
    """The real `mcmc`, in a process of its own."""

    def __init__(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        super().__init__([MCMC, *map(str, arguments)], **pipes, **options)

    def finish(self):
        try:
            self.out, self.err = self.communicate(timeout=240)
        finally:
            self.kill()
        return self

    @property
    def json(self):
        return json.loads(self.out)


def mcmc(*arguments, code=0, **options):
    done = Command(*arguments, **options).finish()
    assert done.returncode == code, done.out + done.err
    assert code == 1 or "/runner/" not in done.err.partition("Traceback")[2]
    return done


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def wait_for_status(out, condition):
    run = Run(out)
    wait_for(lambda: run.exists() and condition(run.status()))
    return run.status()


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def nodes():
    """One cluster for all the tests that only use it."""
    with Nodes(workers=2, cpus=3) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def has_minio():
    if not shutil.which("minio"):
        assert not os.environ.get("MCMC_REQUIRE_MINIO"), "minio is required and not on PATH"
        pytest.skip("minio is not on PATH")


@pytest.fixture
def minio(has_minio, tmp_path, monkeypatch):
    with Minio(tmp_path / "minio") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="session")
def reference():
    """A folder that holds posteriordb/, and data/ with coal.csv and galaxy.csv."""
    if not os.environ.get("MCMC_REFERENCE"):
        pytest.skip("MCMC_REFERENCE names no folder of reference data")
    return Path(os.environ["MCMC_REFERENCE"])

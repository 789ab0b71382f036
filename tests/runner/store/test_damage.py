"""Stale views of a shared folder, damaged records, and killed runs."""

import os
import shutil
import threading
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest
import xarray

import runner
from runner.store.bucket import StoreError, Superseded
from runner.store.local import LocalBucket
from runner.store.run import Run
from runner.store.stage import Stage
from samplers import InputError, Model, Real
from scripts.measure.faults import MODEL, same_run
from tests.conftest import Command, files_of, mcmc, wait_for, wait_for_status


class Lagging(LocalBucket):
    """As on NFS: files that others make stay unseen for a while, and the server knows of all."""

    def __init__(self, folder, seconds=np.inf):
        super().__init__(folder)
        self.seen, self.until = set(files_of(self.root)), time.monotonic() + seconds

    def _sees(self, key):
        is_cached = key.startswith("epochs/") and time.monotonic() < self.until
        return self.root / key in self.seen or not is_cached

    def get(self, key):
        return super().get(key) if self._sees(key) else None

    def keys(self, folder):
        return list(filter(self._sees, super().keys(folder)))


def lagging(folder, seconds=np.inf):
    run = Run(folder)
    run.bucket = Lagging(folder, seconds)
    return run


@pytest.mark.parametrize("act", ["publish", "delete"])
def test_a_coordinator_that_never_sees_its_successor_changes_nothing(sample, act):
    sample("example:mixture", out="run", max_draws=50)
    stale = lagging("run")
    stale.borrow()
    stage = Stage(stale)
    stage.remove("posterior")
    runner.resume("run", max_draws=10**6, inline=True)
    before = files_of("run")
    stale.check_ours()  # it believes that it still coordinates
    with pytest.raises(Superseded):
        if act == "publish":
            stage.publish()
        stale.bucket.delete_if(stale.bucket.keys("trace.zarr"), stale.check_ours)
    assert files_of("run") == before


def test_a_live_run_on_a_lagging_folder_gives_way_to_its_successor(sample, monkeypatch):
    errors, real = [], Run.check_ours

    def first():
        try:
            runner.resume("run", ess=1e9, max_draws=10**9, inline=True)
        except Superseded as error:
            errors.append(error)

    sample("example:mixture", out="run", max_draws=50)
    thread = threading.Thread(target=first, daemon=True)
    monkeypatch.setattr(Run, "check_ours", lambda run: run.epoch == 2 or real(run))
    thread.start()
    wait_for_status("run", lambda status: status.status == "running" and status.draws > 50)
    mcmc("resume", "run", "--ess", 3000, "--inline")
    after = files_of("run/trace.zarr")
    thread.join(120)
    assert errors and files_of("run/trace.zarr") == after
    kept, whole = (tree.posterior.x for tree in (runner.load("run"), sample("example:mixture")))
    np.testing.assert_array_equal(kept[:, : whole.shape[1]], whole)


def test_a_successor_with_an_old_listing_still_supersedes_the_latest(sample):
    sample("example:mixture", out="run", max_draws=50)
    late, latest = lagging("run", seconds=0.5), Run("run")
    latest.borrow()
    late.borrow()
    assert (latest.epoch, late.epoch) == (2, 3)
    with pytest.raises(Superseded):
        latest.bucket.put_if({"a": b""}, lambda: None)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    "name", ["status/000001.json", "epochs/000001.json", "trace.zarr/zarr.json"]
)
def test_a_damaged_record_loses_no_draw_and_is_named(sample, name, share):
    whole = sample("example:mixture", out="whole")
    shutil.copytree("whole", "run")
    os.truncate(f"run/{name}", int(share * os.path.getsize(f"run/{name}")))
    assert runner.load("run").posterior.equals(whole.posterior)
    assert Run("run").status().draws == whole.posterior.sizes["draw"]
    assert runner.resume("run", inline=True).attrs["status"] == "converged"
    assert f"{name} was damaged. No draw is lost." in Run("run").status().notes
    assert xarray.open_datatree("run/trace.zarr", engine="zarr").posterior.equals(whole.posterior)


def test_a_root_that_is_lost_with_its_copy_is_drawn_again(sample):
    whole = sample("example:mixture", out="whole")
    shutil.copytree("whole", "run")
    for name in ("trace.zarr/zarr.json", "trace-root.json"):
        os.truncate(f"run/{name}", 100)
    with pytest.raises(StoreError, match=r"zarr\.json is damaged.*or delete it"):
        runner.resume("run", inline=True)
    os.remove("run/trace.zarr/zarr.json")
    assert same_run(runner.resume("run", inline=True), whole)


@pytest.mark.slow
def test_a_killed_run_counts_the_draws_that_can_be_read():
    paced = os.environ | {"PACED_SECONDS": "0.0005"}
    process = Command("run", MODEL, "--out", "run", "--ess", 1e9, "--inline", env=paced)
    wait_for(lambda: Run("run").exists() and Run("run").status().draws)
    process.kill()
    process.finish()
    path = Path("run/status/000001.json")  # as if it had got further since it last published
    path.write_bytes(msgspec.json.encode(msgspec.json.decode(path.read_bytes()) | {"draws": 10**6}))
    assert Run("run").status().draws == runner.load("run").posterior.sizes["draw"]


def test_a_profile_gives_the_credentials_region_and_endpoint(sample, minio, monkeypatch):
    given = minio.environment
    Path("credentials").write_text(
        f"[lab]\naws_access_key_id = {given['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {given['AWS_SECRET_ACCESS_KEY']}\n"
    )
    Path("config").write_text(
        f"[profile lab]\nregion = eu-north-1\nendpoint_url = {given['AWS_ENDPOINT_URL']}\n"
    )
    for name in given:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.path.abspath("credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", os.path.abspath("config"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert Run(f"{minio.url}/run").bucket._store.config["region"] == "eu-north-1"
    assert sample("example:mixture", out=f"{minio.url}/run").attrs["status"] == "converged"
    monkeypatch.setenv("AWS_PROFILE", "lba")
    with pytest.raises(InputError, match="lba"):
        runner.load(f"{minio.url}/run")


def test_a_label_with_a_terminal_escape_stays_text(sample):
    labels = {"site": ["\x1b[2Jnorth", "south\x9b0m"]}
    parameters = {"x": Real(2, dims="site", coords=labels)}
    tree = sample(Model(parameters=parameters, log_density=lambda x: -np.sum(x**2)), out="run")
    assert list(tree.posterior.site.values) == labels["site"]
    runner.export("run", "draws.csv")
    page = Path(runner.write_report("run")).read_text()
    for text in (Path("draws.csv").read_text(), page, mcmc("summary", "run").out):
        assert r"\x1b[2Jnorth" in text and not {"\x1b", "\x9b"} & set(text)


def test_absurd_sizes_are_refused_at_a_stated_limit(sample):
    with pytest.raises(InputError, match="2,000,000"):
        sample(Model(parameters={"x": Real(10**10)}, log_density=lambda x: 0.0))
    Path("chain.csv").write_text("0.5,0.5\n0.1,0.9\n")
    assert "10,000,000" in mcmc("markov", "chain.csv", "--simulate", 10**10, code=2).err
    deep = "[" * 50_000 + "]" * 50_000
    for option, name, text in (("--data", "a.json", deep), ("--config", "a.toml", f"a = {deep}")):
        Path(name).write_text(text)
        assert "too deeply" in mcmc("run", "example:mixture", option, name, code=2).err

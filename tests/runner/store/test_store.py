import errno
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runner
from runner.coordinator import watch
from runner.store import local, table
from runner.store.bucket import StoreError, Superseded
from runner.store.location import bucket_at
from runner.store.remote import RemoteBucket
from runner.store.run import FORMAT, Run
from runner.store.status import Status
from samplers import InputError, Model, Real
from scripts.measure.faults import same_run
from tests.answers import assert_mean
from tests.conftest import files_of, wait_for

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture(params=["disk", "minio"])
def place(request):
    return "run" if request.param == "disk" else f"{request.getfixturevalue('minio').url}/run"


def test_the_first_writer_wins_and_a_superseded_one_writes_nothing(place):
    bucket = bucket_at(place)
    assert [bucket.create("a/b", body) for body in (b"one", b"two")] == [b"one", b"one"]
    successor, checks = bucket_at(place), []
    bucket.lease("first")

    def check():
        """It passes, and at once a successor takes over and writes."""
        if checks:
            raise Superseded
        checks.append(1)
        successor.revoke(["first"])
        successor.put("a/b", b"successor")

    with pytest.raises(Superseded):
        bucket.put_if({"a/b": b"stale"}, check)
    assert (bucket.get("a/b"), bucket.keys("a"), bucket.get("a/c")) == (b"successor", ["a/b"], None)


@pytest.mark.parametrize("write", ["create", "put"])
def test_a_rivals_takeover_fails_no_rightful_write(monkeypatch, write):
    bucket, real = bucket_at("run"), os.fsync

    def fsync(descriptor):
        monkeypatch.setattr(os, "fsync", real)
        bucket.revoke([])

    monkeypatch.setattr(os, "fsync", fsync)
    getattr(bucket, write)("a/b", b"ours")
    assert files_of("run") == {Path("run/a/b"): b"ours"}


def test_a_run_on_s3_is_the_same_and_holds_no_credentials(sample, minio):
    assert same_run(sample("example:mixture", out=f"{minio.url}/run"), sample("example:mixture"))
    assert runner.resume(f"{minio.url}/run", ess=2000, inline=True).attrs["status"] == "converged"
    bucket, secret = bucket_at(minio.url), minio.environment["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in bucket.get(key) for key in bucket.keys("run"))
    with pytest.raises(InputError, match="credentials in the environment"):
        runner.load("s3://name:secret@runs/run")


@pytest.mark.parametrize("writes", [9, 30, 60, 90])
@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_loses_nothing(sample, monkeypatch, writes):
    earlier = sample("example:mixture", out="run")
    left, real = iter(range(writes)), os.fsync

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    shutil.copytree("run", "copy")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        for ess in (3000, 6000, 9000):
            runner.resume("run", ess=ess, inline=True)
    now = runner.load("run").posterior.x
    np.testing.assert_array_equal(now[:, : earlier.posterior.sizes["draw"]], earlier.posterior.x)
    ours, whole = (
        runner.resume(name, ess=12_000, inline=True).posterior.x for name in ("run", "copy")
    )
    shared = min(ours.shape[1], whole.shape[1])
    np.testing.assert_array_equal(ours[:, :shared], whole[:, :shared])


def test_a_file_system_without_hard_links_is_refused_by_name(sample, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(InputError, match="no hard links"):
        sample("example:mixture")


@pytest.mark.parametrize("damage", ["missing", "damaged"])
def test_a_lost_or_flipped_chunk_is_never_read_as_draws(sample, damage):
    sample("example:mixture", out="run")
    chunk = Path("run/trace.zarr/posterior/x/c.0.0")
    body = bytearray(chunk.read_bytes())
    body[40] ^= 1
    chunk.unlink() if damage == "missing" else chunk.write_bytes(body)
    with pytest.raises(StoreError, match=damage):
        runner.resume("run", ess=2000, inline=True)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(limits=st.lists(st.integers(9, 150), min_size=2, max_size=4, unique=True).map(sorted))
@pytest.mark.slow
def test_any_steps_across_small_chunks_store_the_same_draws(sample, monkeypatch, limits):
    model = Model(
        parameters={"x": Real((3, 2, 2)), "y": Real()},
        log_density=lambda x, y: -np.sum(x**2) - y**2,
    )
    options = {"warmup": 20, "ess": 1e6, "sampler": "slice"}
    whole = sample(model, max_draws=limits[-1], **options)
    with monkeypatch.context() as patch:
        for name, value in {
            "KEPT_VALUES": 500,
            "CHUNK_DRAWS": 16,
            "CHUNK_VALUES": 200,
        }.items():
            patch.setattr(table, name, value)
        stepped = sample(model, max_draws=limits[0], **options)
        for limit in limits[1:]:
            stepped = runner.resume(stepped.attrs["run"], model, max_draws=limit, inline=True)
    assert stepped.posterior.equals(whole.posterior)
    assert stepped.attrs["reasons"] == whole.attrs["reasons"]


@pytest.mark.slow
def test_memory_and_files_stay_bounded_with_ten_thousand_parameters(sample):
    model = Model(
        parameters={"x": Real(10_000)},
        log_density=lambda x: -0.5 * np.sum(x**2),
        gradient=lambda x: (-0.5 * np.sum(x**2), -x),
    )
    sample(model, out="run", max_draws=20, warmup=40, ess=1e6, monitor="x", sampler="hmc")
    tracemalloc.start()
    tree = runner.resume("run", model, max_draws=2500, inline=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * tree.posterior.nbytes
    sizes = [path.stat().st_size for path in Path("run").rglob("*") if path.is_file()]
    assert sum(sizes) < 1.2 * tree.nbytes and len(sizes) < tree.nbytes / 300_000


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_stored_in_each_format_opens_and_resumes(version):
    shutil.unpack_archive(STORED / f"format-{version}.tar.xz", ".", filter="data")
    before = xarray.open_datatree("run/trace.zarr", engine="zarr").load()
    assert set(before.children) >= {
        "posterior",
        "sample_stats",
        "warmup_posterior",
        "observed_data",
        "diagnostics",
    }
    assert runner.load("run").posterior.equals(before.posterior) and Run("run").status().draws == 60
    after = runner.resume("run", max_draws=100_000, inline=True)
    assert after.attrs["status"] == "converged"
    np.testing.assert_array_equal(after.posterior.x[:, :60], before.posterior.x)
    assert_mean(after.posterior.x, 2.0)


@pytest.mark.parametrize("stage", ["search", "warm-up"])
def test_a_run_that_format_1_left_before_sampling_resumes(stage):
    shutil.unpack_archive(STORED / "format-1-unfinished.tar.xz", ".", filter="data")
    assert Run(stage).status().stage == stage
    tree = runner.resume(stage, inline=True)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.x, 2.0)


def test_a_newer_format_is_refused_by_name(sample):
    sample("example:mixture", out="run")
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps({"format": FORMAT + 1}))
    before = files_of("run")
    for action in (runner.load, runner.resume):
        with pytest.raises(InputError, match=f"in format {FORMAT + 1}"):
            action("run")
    assert files_of("run") == before


def test_names_that_a_file_system_would_confuse_are_refused_there(sample, monkeypatch):
    model = Model(parameters={"s": Real(), "S": Real()}, log_density=lambda s, S: -(s**2) - S**2)
    if not local._ignores_case(Path.cwd()):
        assert set(sample(model).posterior) == {"s", "S"}
    monkeypatch.setattr(local, "_ignores_case", lambda _: True)
    with pytest.raises(InputError, match="differ only in case"):
        sample(model, out="run")
    assert not Path("run").exists()


def test_a_store_that_ignores_conditional_writes_is_refused(sample, minio, monkeypatch):
    put = RemoteBucket._put
    monkeypatch.setattr(RemoteBucket, "_put", lambda *given: put(*given[:3], "overwrite"))
    with pytest.raises(InputError, match="ignores conditional writes"):
        sample("example:mixture", out=f"{minio.url}/run")
    assert not bucket_at(minio.url).keys("run")


def test_a_status_may_hold_numpys_numbers_and_a_heartbeat_never_dies_in_silence(
    sample, monkeypatch
):
    sample("example:mixture", out="run", max_draws=10)
    run, status = Run("run"), Status(progress=np.float64(0.5), evaluations=np.int64(3))
    run.borrow()
    run.report(status)
    assert (run.status().progress, run.status().evaluations) == (0.5, 3)

    monkeypatch.setattr(watch, "HEARTBEAT", 0.01)
    watching = watch.Watch()
    with watching.beating(run, status, None):
        status.notes = [object()]
        assert isinstance(wait_for(lambda: watching.cause), Exception)

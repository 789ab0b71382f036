"""Real Ray nodes on this machine, and what a local run may and may not touch."""

import contextlib
import ipaddress
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest
import yaml

import runner
from runner.workers.chains import worker_for_run
from runner.workers.connection import LOCAL_ENVIRONMENT
from samplers.native.build import cache_folder
from scripts.measure.cluster import Nodes, actors_among, kill
from scripts.measure.faults import MODEL, Job, campaign, same_run
from scripts.measure.minio import free_port
from tests.conftest import MCMC, Command, mcmc, wait_for, wait_for_status, write_model

DEPLOY = Path(__file__).parents[3] / "deploy"


@pytest.mark.slow
def test_a_local_run_listens_on_loopback_and_asks_nobody():
    requests = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def record():
            with contextlib.suppress(OSError):
                while True:
                    with proxy.accept()[0] as connection:
                        requests.append(connection.recv(200))

        threading.Thread(target=record, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        plain = {name: value for name, value in os.environ.items() if name not in LOCAL_ENVIRONMENT}
        plain |= {
            "http_proxy": url,
            "https_proxy": url,
            "no_proxy": "127.0.0.1,localhost,::1",
            "PACED_SECONDS": "0.003",
        }
        # It runs until it is told to stop, however long the actors take to start.
        process = Command("run", MODEL, "--out", "run", "--ess", 1e9, env=plain)
        try:
            wait_for_status("run", lambda status: status.stage == "warm-up" or status.draws)
            family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
            sockets = [each for member in family for each in member.net_connections()]
        finally:
            process.terminate()
            print(process.finish().err)
    addresses = {
        ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
        for s in sockets
        for end in (s.laddr, s.raddr)
        if end
    }
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert not requests


JOINING = """
import sys, ray._raylet
ray._raylet.GcsClient(address=sys.argv[1]).internal_kv_keys(b"", None, timeout=10)
"""


@pytest.mark.slow
def test_a_private_ray_is_closed_to_others_and_its_actors_have_the_users_priority(tmp_path):
    environment = os.environ | {"PACED_SECONDS": "0.003", "HOME": str(tmp_path)}
    environment |= {"MCMC_CACHE": str(cache_folder())}
    process = Command("run", MODEL, "--out", "run", "--ess", 1e9, env=environment)
    try:
        wait_for_status("run", lambda status: status.stage == "warm-up" or status.draws)
        actor, *_ = actors = actors_among(psutil.Process(process.pid).children(recursive=True))
        assert {each.nice() for each in actors} == {psutil.Process().nice()}
        flags = dict(word.split("=", 1) for word in actor.parent().cmdline() if "=" in word)
        closed = Path(flags["--temp_dir"]).parent
        assert closed.stat().st_mode & 0o077 == 0

        def join(**variables):
            quick = {"RAY_py_gcs_connect_timeout_s": "5", "RAY_AUTH_MODE": "token", **variables}
            command = [sys.executable, "-c", JOINING, flags["--gcs-address"]]
            return subprocess.run(command, env=environment | quick, capture_output=True).returncode

        assert join(RAY_AUTH_TOKEN=actor.parent().environ()["RAY_AUTH_TOKEN"]) == 0
        assert join(RAY_AUTH_TOKEN="guessed") != 0 and join(RAY_AUTH_MODE="disabled") != 0
    finally:
        process.terminate()
    assert "token" not in process.finish().err
    assert not closed.exists() and not (tmp_path / ".ray/auth_token").exists()


@pytest.mark.slow
def test_a_gpu_is_refused_at_once_where_there_is_none():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = mcmc("run", MODEL, "--resources", "GPU=1", "--out", "run", code=2, env=hidden)
    assert "needs GPU=1, and Ray finds 0" in done.err and not Path("run").exists()


@pytest.mark.slow
def test_a_run_says_what_its_actors_wait_for_and_goes_on_when_it_comes():
    with Nodes(workers=1, cpus=2) as nodes:
        where = ("--address", nodes.address, "--resources", "GPU=1", "--workers", 1)
        process = Command("run", "example:mixture", "--out", "run", *where)
        pending = wait_for_status("run", lambda status: status.pending).pending
        assert "needs CPU=1, GPU=1 on one node, and the cluster has CPU=2, GPU=0 free" in pending
        nodes.add(num_gpus=1)
        assert process.finish().returncode == 0, process.err


@pytest.mark.slow
def test_chains_spread_over_nodes_and_use_one_that_joins(sample):
    text = """
        parameters = {"x": Real()}
        def log_density(x):
            time.sleep(0.001)
            return -0.5 * x**2
        def derived():
            return {"node": os.getppid()}
    """
    with Nodes(workers=0, cpus=2) as nodes:
        nodes.add(resources={"licence": 1})
        arguments = [
            "--address",
            nodes.address,
            "--resources",
            "licence=1",
            "--monitor",
            "x",
            "--ess",
            1e6,
        ]
        process = Command("run", write_model(text), "--out", "run", *arguments)
        wait_for_status("run", lambda status: status.draws)
        nodes.add(resources={"licence": 1})
        wait_for(lambda: len(set(runner.load("run").posterior.node.values.ravel())) == 2)
        process.terminate()
        assert process.finish().returncode == 143, process.err


def test_a_node_that_does_not_see_the_run_writes_nothing():
    assert worker_for_run(1, "elsewhere", b"the manifest", None).bucket is None
    assert not Path("elsewhere").exists()


@pytest.mark.slow
def test_random_kills_on_disk():
    faults, job = ["actor", "node", "coordinator", "actor"], Job(MODEL, {"ess": 600})
    counts = campaign(faults, seed=1, job=job, on_minio=False)
    assert [counts[fault] for fault in ("actor", "node", "coordinator")] == [2, 1, 1]


@pytest.fixture
def submit_job():
    """`ray job submit`, to a head that `ray start` runs."""
    ray, dashboard = Path(sys.executable).with_name("ray"), free_port()
    ports = ("port", "dashboard-agent-listen-port", "ray-client-server-port")
    start = [ray, "start", "--head", "--block", "--num-cpus=2", f"--dashboard-port={dashboard}"]
    start += [f"--{name}={free_port()}" for name in ports]
    submit = [ray, "job", "submit", f"--address=http://127.0.0.1:{dashboard}"]
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        environment = os.environ | LOCAL_ENVIRONMENT
        environment |= {
            "RAY_TMPDIR": folder,  # a job joins the Ray that last recorded its address there
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            # The dashboard asks who hosts it; a closed port is all that it gets.
            "http_proxy": f"http://127.0.0.1:{free_port()}",
            "no_proxy": "127.0.0.1,localhost",
        }
        head = subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL)
        yield lambda *given: subprocess.run([*submit, *given], env=environment, timeout=200)
        below = psutil.Process(head.pid).children(recursive=True)
        head.terminate()
        head.wait()
        for process in below:
            kill(process)


@pytest.mark.slow
def test_under_ray_job_submit(sample, submit_job, tmp_path):
    os.mkdir("job")
    Path("job/helper.py").write_text("CENTRE = 2.0")
    write_model(
        'import helper\nparameters = {"x": Real()}\n'
        "def log_density(x): return -(x - helper.CENTRE)**2",
        "job/model.py",
    )

    def is_submitted():
        """Not until the head is up."""
        command = [MCMC, "run", "model.py", "--seed=1", f"--out={tmp_path}/run"]
        submit_job("--working-dir=job", "--", *command)
        return Path("run").exists()

    wait_for(is_submitted)
    assert wait_for_status("run", lambda status: status.status != "running").reasons == []
    assert same_run(runner.load("run"), sample("job/model.py"))


def test_a_wrong_address_is_refused():
    assert (
        "Cannot join"
        in mcmc(
            "run",
            "example:mixture",
            "--address",
            f"127.0.0.1:{free_port()}",
            "--out",
            "run",
            code=2,
        ).err
    )
    assert not Path("run").exists()


@pytest.mark.parametrize("name", ["rayjob.yaml", "cluster.yaml"])
def test_the_deployment_files_parse(name):
    content = yaml.safe_load((DEPLOY / name).read_text())
    if name == "cluster.yaml":
        from ray.autoscaler._private.util import validate_config

        validate_config(content)
    assert content.get("kind") == "RayJob" or content["provider"]


@pytest.mark.slow
def test_the_slurm_script_checkpoints_requeues_and_goes_on(sample):
    os.mkdir("bin")
    Path("bin/scontrol").write_text('#!/bin/sh\necho "$@" > requeued\n')
    Path("bin/scontrol").chmod(0o755)
    shutil.copy(MODEL, "model.py")
    path = os.pathsep.join([os.path.abspath("bin"), str(Path(MCMC).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "SLURM_JOB_ID": "7"}
    script = ["bash", DEPLOY / "slurm.sh", "run", "model.py", "--seed", "1"]
    job = subprocess.Popen(script, env=environment | {"PACED_SECONDS": "0.01"})
    wait_for_status("run", lambda status: status.evaluations > 100)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(60) == 0 and Path("requeued").read_text() == "requeue 7\n"
    subprocess.run(script, env=environment, check=True)
    assert same_run(runner.load("run"), sample("model.py"))


@pytest.mark.parametrize("joins", [False, True])
@pytest.mark.slow
def test_a_stop_may_take_its_time_after_sigterm(nodes, joins):
    script = f"""
import os, signal, time
from concurrent.futures import ThreadPoolExecutor
from runner.workers.connection import connected

signal.signal(signal.SIGTERM, lambda *_: print("asked"))
connection = connected({nodes.address if joins else None!r}, 1, {{}})
thread = ThreadPoolExecutor(1)
thread.submit(connection.__enter__).result()
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(4)
thread.submit(connection.__exit__, None, None, None).result()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "asked\n"), ended.stderr
    assert "SIGTERM received" not in ended.stderr

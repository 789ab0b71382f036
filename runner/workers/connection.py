"""Finding a Ray, or starting a private one that listens on loopback and calls nobody."""

import contextlib
import logging
import math
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from samplers.errors import InputError

LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds everything to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # added to the user's own; at Ray's 15, other jobs starve actors
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or workers move to an uploaded copy of the folder
}
# The API server asks cloud metadata addresses who hosts it. The others only cost time.
UNNEEDED = ("start_api_server", "start_monitor", "start_log_monitor")
LONGEST_TEMPORARY = 29  # characters, beyond which the paths of Ray's sockets overflow
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def cores() -> int:
    """Those that this process may use. Ray's own count ignores taskset and SLURM."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def is_local(address: str | None) -> bool:
    """Whether we are to start our own Ray."""
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return not running and (address or os.environ.get("RAY_ADDRESS") or "local") == "local"


@contextlib.contextmanager
def connected(address: str | None, cpus: float, resources: dict[str, float]) -> Iterator[Any]:
    """The ray module. A Ray that the user started is left as it was."""
    local = is_local(address)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_environment(LOCAL_ENVIRONMENT if local else {}))
        ray = _imported_ray()
        if not ray.is_initialized():
            logging.getLogger("ray").setLevel(logging.ERROR)
            if local:
                stack.enter_context(_own_token())
                folder = stack.enter_context(_own_folder())
            stack.callback(ray.shutdown)
            with _without_crash_handler():
                _start(ray, cpus, resources, folder) if local else _join(ray, address)
        yield ray


def _without_crash_handler() -> contextlib.AbstractContextManager[Any]:
    """It takes SIGTERM for a crash, and aborts a process that needs 3 s to store its draws."""
    from ray._private import ray_constants

    return mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)


@contextlib.contextmanager
def _own_token() -> Iterator[None]:
    """Loopback is open to the machine's other users, and older Rays ask them for nothing."""
    from ray._raylet import AuthenticationTokenLoader, Config

    def reread() -> None:
        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

    try:
        with _environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            reread()
            yield
    finally:
        reread()


@contextlib.contextmanager
def _own_folder() -> Iterator[str]:
    """For logs and sockets. Ray opens its folder to everybody, so it lies in a closed one."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = parent if len(parent) <= LONGEST_TEMPORARY and os.path.isdir(parent) else "/tmp"
    with tempfile.TemporaryDirectory("", "", parent, ignore_cleanup_errors=True) as closed:
        yield os.path.join(closed, "ray")


def _imported_ray() -> Any:
    """In a notebook, importing it logs advice about widgets."""
    advice = logging.getLogger("ray.widgets.util")
    advice.disabled = True
    import ray

    return ray


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def private() -> Iterator[None]:
    """A node that is started inside is bound to loopback and has no API server."""
    from ray._private import node, ray_constants

    with contextlib.ExitStack() as patches:
        # Each raises if a later Ray lacks the name, which is better than opening up silently.
        patches.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        for method in UNNEEDED:
            patches.enter_context(mock.patch.object(node.Node, method, lambda *_, **__: None))
        yield


def _start(ray: Any, cpus: float, resources: dict[str, float], folder: str) -> None:
    with private():
        ray.init(
            address="local",
            num_cpus=math.ceil(cpus),
            resources=resources,
            include_dashboard=False,
            _temp_dir=folder,
            **QUIET,
        )


def _join(ray: Any, address: str | None) -> None:
    place = urlsplit(f"//{(address or os.environ['RAY_ADDRESS']).removeprefix('ray://')}")
    try:
        if place.port:  # Ray itself would go on trying for many minutes
            socket.create_connection((place.hostname, place.port), timeout=15).close()
        ray.init(address=address, **QUIET)
    except Exception as error:  # Ray has no one type for it
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot join the Ray cluster at {address or 'RAY_ADDRESS'}: {cause}"
        ) from None

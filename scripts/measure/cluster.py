"""Several real Ray nodes on this machine, bound to loopback."""

import contextlib
import os
import signal
from unittest import mock

import psutil

from runner.workers import connection


class Nodes(contextlib.ExitStack):
    """A head with no CPUs, and workers that can be lost and replaced."""

    def __init__(self, workers=2, cpus=2):
        super().__init__()
        self.enter_context(mock.patch.dict(os.environ, connection.LOCAL_ENVIRONMENT))
        from ray.cluster_utils import Cluster

        with connection.private():
            self.cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        self.callback(self.cluster.shutdown)
        self.address, self.cpus, self.workers = self.cluster.address, cpus, []
        for _ in range(workers):
            self.add()

    def add(self, **options):
        # Ray 2.53 attaches a coordinator to any node at the address last recorded, and it would be
        # lost with a worker. So workers have an address of their own, and do not record it.
        options |= {"num_cpus": self.cpus, "node_ip_address": "127.0.0.2"}
        unrecorded = mock.patch("ray._private.services.write_node_ip_address", create=True)
        with connection.private(), unrecorded:
            self.workers.append(self.cluster.add_node(wait=False, **options))

    def _below(self, node):
        return psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)

    def actors(self):
        return [actor for node in self.workers for actor in actors_among(self._below(node))]

    def lose(self, number):
        node = self.workers.pop(number)
        doomed = self._below(node)
        self.cluster.remove_node(node, allow_graceful=False)
        for process in doomed:
            kill(process)


def actors_among(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process] * " ".join(process.cmdline()).startswith("ray::ChainActor")
    return found


def kill(process):
    with contextlib.suppress(psutil.Error):
        process.send_signal(signal.SIGKILL)

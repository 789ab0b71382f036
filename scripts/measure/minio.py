"""A MinIO server on loopback, for tests and fault injection."""

import contextlib
import os
import secrets
import socket
import subprocess
import time
import urllib.request
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Minio(contextlib.AbstractContextManager):
    url = "s3://runs"

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        self.environment = {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
        }
        self.start()

    def start(self):
        settings = {
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        self.process = subprocess.Popen(
            ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder],
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(600):
            with contextlib.suppress(OSError):
                return direct.open(f"http://127.0.0.1:{self.port}/minio/health/cluster").close()
            time.sleep(0.1)
        raise TimeoutError("MinIO did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()

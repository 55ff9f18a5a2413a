"""A Dask scheduler and its workers, as real processes on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from distributed import Client

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LocalCluster:
    """`environment` is the workers' own, where their keys come from."""

    def __init__(
        self, workers: int, environment: Mapping[str, str] = os.environ, threads: int = 1, *, nanny: bool = False
    ) -> None:
        self._environment = dict(environment)
        self._options = ["--nanny" if nanny else "--no-nanny", "--nthreads", str(threads)]
        self._temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self.workers: list[subprocess.Popen[bytes]] = []
        file = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", str(file))
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            if self.scheduler.poll() is not None:
                raise RuntimeError(f"The scheduler didn't start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.05)
        self.address: str = json.loads(file.read_text())["address"]
        for _ in range(workers):
            self.add_worker()
        if workers:
            with self.client() as client:
                client.wait_for_workers(workers, timeout=120)

    def client(self) -> Client:
        return Client(self.address, set_as_default=False)  # type: ignore[no-untyped-call]

    def add_worker(self, **environment: str) -> None:
        options = [*self._options, "--local-directory", str(self.folder / "work")]
        self.workers.append(
            self._dask("worker", self.address, "--name", f"w{len(self.workers)}", *options, **environment)
        )

    def _dask(self, *arguments: str, **environment: str) -> subprocess.Popen[bytes]:
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
                cwd=self.folder,
                env={**self._environment, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self._temporary.cleanup()

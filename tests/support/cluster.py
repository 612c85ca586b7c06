"""A real Dask scheduler and its workers on loopback, started as users start them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.harness import wait_for

_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self._file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0")

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self._file]
        env = {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(self.folder)}
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [*command, *_LOOPBACK], stderr=log, env=os.environ | env, process_group=0
            )
        self.processes.append(process)
        return process

    def add_worker(self, *options):
        return self._start("worker", "--nthreads", "1", *options)

    @property
    def address(self):
        def written():
            with suppress(OSError, ValueError):
                return json.loads(self._file.read_text())["address"]

        return wait_for(written, "the scheduler", 90)

    def wait_for_workers(self, count):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=90)


@contextmanager
def running(folder):
    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        for process in cluster.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

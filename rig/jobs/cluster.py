"""Runs a job on a Dask cluster, whose workers make the same calls as local ones."""

import logging
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, KilledWorker, as_completed

from rig.errors import FatalError
from rig.jobs.children import Children, Failed, pack, unpack
from rig.jobs.mapper import Completions
from rig.storage.location import Location

log = logging.getLogger(__name__)
CONNECT_S = 10
NO_WORKER_S = 600
"""Long enough for a cluster that starts its machines on demand."""
_SAME_SOFTWARE = "install the same teleop-rig[dask] on every worker"
_LOST = "the Dask scheduler was lost, or cancelled the job; run it again"

_children = Children()


class _MissingPath(NamedTuple):
    host: str
    path: Location


@cache
def _version() -> str:
    return version("teleop-rig")


def _is_readable(path: Location) -> bool:
    return os.access(path, os.R_OK) if isinstance(path, Path) else path.exists()


def _if_readable(function: Callable[[Any], Any], paths: list[Location], item: Any) -> Any:
    """Checks the paths first: a worker that lacks a mount would call a sound episode damaged."""
    missing = next((path for path in paths if not _is_readable(path)), None)
    return _MissingPath(socket.gethostname(), missing) if missing else function(item)


def _on_worker(packed: bytes, wanted_version: str, timeout_s: float) -> bytes:
    if _version() != wanted_version:
        raise FatalError(
            f"{socket.gethostname()} has teleop-rig {_version()}, not {wanted_version}; "
            f"{_SAME_SOFTWARE}"
        )
    return _children.call(packed, timeout_s)


def _connect(address: str) -> Any:
    if not re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}/?", address):
        raise FatalError("--scheduler takes an address such as tcp://host:8786 or tls://host:8786")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its tracebacks repeat our errors
    try:
        return Client(address.rstrip("/"), timeout=CONNECT_S, set_as_default=False)
    except Exception as error:
        raise FatalError(
            f"no Dask scheduler can be used at {address} ({error}); "
            "start `dask scheduler`, or correct the address"
        ) from None


def _result(status: str, answer: Any) -> Any:
    if status == "error":
        if isinstance(error := answer[1], KilledWorker):
            return Failed(f"{error.allowed_failures + 1} workers were lost with it; see their logs")
        if isinstance(error, FatalError):
            raise error
        raise FatalError(f"the cluster cannot run this job ({error!r:.300}); {_SAME_SOFTWARE}")
    if not isinstance(answer, bytes):
        raise FatalError(_LOST)
    if isinstance(result := unpack(answer), _MissingPath):
        if not _is_readable(result.path):
            return Failed(f"{result.path} is gone, or cannot be read")
        raise FatalError(
            f"the worker on {result.host} does not see {result.path}; every worker needs the "
            "same user, mounts and AWS_ settings as this command"
        )
    return result


def run(
    address: str,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    needs: Callable[[Any], Iterable[Location]],
    timeout_s: float,
) -> Completions:
    # Nested, so that it travels by value: a worker that cannot import a task's function dies.
    def episode(packed: bytes, wanted_version: str, timeout_s: float) -> Any:
        return import_module("rig.jobs.cluster")._on_worker(packed, wanted_version, timeout_s)

    with _connect(address) as client:
        try:
            indices = {}
            for index, item in enumerate(items):
                packed = pack(partial(_if_readable, function, list(needs(item))), item)
                future = client.submit(
                    episode, packed, _version(), timeout_s, pure=False, priority=-index
                )
                indices[future] = index
            yield from _collect(client, address, indices)
        except Exception as error:
            if isinstance(error, OSError) or client.status != "running":
                raise FatalError(_LOST) from None
            raise


def _collect(client: Any, address: str, indices: dict[Any, int]) -> Completions:
    """Yields the results, and gives up on a cluster without workers, which Dask would not."""
    completions = as_completed(indices, loop=client.loop, with_results=True, raise_errors=False)
    asked_s = had_worker_s = time.monotonic()
    while indices:
        time.sleep(0.02)
        if (now_s := time.monotonic()) - asked_s > 1 and client.status == "running":
            if client.nthreads():
                had_worker_s = now_s
            elif now_s - had_worker_s > NO_WORKER_S:
                raise FatalError(f"{address} has no worker; start `dask worker {address}`")
            elif had_worker_s == asked_s:
                log.warning("rig: %s has no worker; waiting for one", address)
            asked_s = now_s
        for future, answer in completions.next_batch(block=False):
            yield indices.pop(future), _result(future.status, answer)

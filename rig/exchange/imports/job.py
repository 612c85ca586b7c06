"""Imports or checks many episodes."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from rig.episode.names import IMPORTING
from rig.errors import RigError
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.judge import check, unchecked_qa
from rig.quality.limits import Profile
from rig.storage import durable
from rig.storage.location import Location, local

Result = dict[str, Any]


@contextmanager
def _stage(data: Path) -> Iterator[Path]:
    """A folder that neither a daemon's recovery nor a listing looks into."""
    durable.make_folder(shared := data / IMPORTING)
    lock = os.open(shared, os.O_RDONLY)
    try:
        with suppress(BlockingIOError):  # if no import is running, all here is of killed ones
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for leftover in shared.iterdir():
                shutil.rmtree(leftover, ignore_errors=True)
        fcntl.flock(lock, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(dir=shared, ignore_cleanup_errors=True) as own:
            yield Path(own)
    finally:
        os.close(lock)


def import_source(source: Path, data: Path, rate_hz: float | None, workers: Workers) -> Result:
    from rig.exchange.imports.episode import import_episode, not_imported
    from rig.exchange.imports.sources import survey

    data, found = local(data, "--data"), survey(source)
    if data.exists() and not data.is_dir():
        raise RigError(f"{data} is a file; --data names a folder")
    with _stage(data) as stage:
        function = partial(import_episode, data=data, stage=stage, rate_hz=rate_hz)
        done = workers.map(function, found.episodes, lambda it: (it.path, stage))
    results = [
        not_imported(item, it.reason) if isinstance(it, Failed) else it
        for item, it in zip(found.episodes, done, strict=True)
    ]
    results += [not_imported(*it) for it in found.unreadable]
    statuses = [it["status"] for it in results]
    counts = {status: statuses.count(status) for status in ("imported", "present", "failed")}
    return {"data": str(data), **counts, "missing": found.missing, "episodes": results}


def _told(name: str, path: Location, result: Result | Failed) -> Result:
    if isinstance(result, Failed):
        return {"id": name, "path": str(path), **unchecked_qa(result.reason)}
    return result


def check_source(
    source: Path, profile: Profile | None, rate_hz: float | None, workers: Workers
) -> tuple[list[Result], list[str]]:
    """A result for each episode that is there, and what the source lacks."""
    from rig.exchange.imports.episode import check_episode, unreadable
    from rig.exchange.imports.sources import survey

    found = survey(source)
    with tempfile.TemporaryDirectory(prefix="rig-check-", ignore_cleanup_errors=True) as stage:
        shared = None if workers.scheduler else Path(stage)  # other machines use their own
        function = partial(check_episode, stage=shared, profile=profile, rate_hz=rate_hz)
        done = workers.map(function, found.episodes, lambda it: [it.path])
    results = [
        _told(item.name, item.path, it) for item, it in zip(found.episodes, done, strict=True)
    ]
    return results + [unreadable(*it) for it in found.unreadable], found.missing


def check_episodes(
    paths: list[Location], profile: Profile | None, save: bool, workers: Workers
) -> list[Result]:
    """Our own, oldest first."""
    done = workers.map(
        partial(check, profile=profile, save=save), paths, lambda it: [it], light=True
    )
    results = [_told(path.name, path, it) for path, it in zip(paths, done, strict=True)]
    return sorted(results, key=lambda result: result.get("start_ns", 0))

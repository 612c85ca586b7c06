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

from msgspec import to_builtins
from msgspec.structs import replace

from rig.catalog.episode import Episode
from rig.episode.names import IMPORTING
from rig.errors import RigError
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.check import CheckResult
from rig.quality.delivery import judge_imported, judge_together
from rig.quality.limits import Profile
from rig.quality.verdict import Assessment
from rig.storage import durable
from rig.storage.location import local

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
    stored = [result for result in results if result["status"] != "failed"]
    judge_imported([Path(result["path"]) for result in stored], workers)
    for result in stored:
        result |= to_builtins(Episode(result["path"]).summary())
    results += [not_imported(*it) for it in found.unreadable]
    statuses = [it["status"] for it in results]
    counts = {status: statuses.count(status) for status in ("imported", "present", "failed")}
    return {"data": str(data), **counts, "missing": found.missing, "episodes": results}


def check_source(
    source: Path, profile: Profile | None, rate_hz: float | None, workers: Workers
) -> tuple[list[CheckResult], list[str]]:
    """A result for each episode that is there, and what the source lacks."""
    from rig.exchange.imports.episode import check_episode, unreadable
    from rig.exchange.imports.sources import survey

    found = survey(source)
    with tempfile.TemporaryDirectory(prefix="rig-check-", ignore_cleanup_errors=True) as stage:
        shared = None if workers.scheduler else Path(stage)  # other machines use their own
        function = partial(check_episode, stage=shared, profile=profile, rate_hz=rate_hz)
        done = workers.map(function, found.episodes, lambda it: [it.path])
    judged = iter(judge_together([one for one in done if isinstance(one, Assessment)]))
    results = []
    for source_episode, one in zip(found.episodes, done, strict=True):
        name, path = source_episode.name, source_episode.path
        if isinstance(one, Assessment):
            origin = one.metadata.imported_from
            result = CheckResult.of(name, path, next(judged))
            results.append(replace(result, notes=origin.notes if origin else []))
        elif isinstance(one, Failed):
            results.append(CheckResult.not_checked(name, path, one.reason))
        else:
            results.append(one)
    return results + [unreadable(*failure) for failure in found.unreadable], found.missing

"""Imports or checks many episodes on this machine's cores."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from rig import durable
from rig.episode.layout import IMPORTING
from rig.errors import RigError
from rig.exchange.export.processes import in_processes
from rig.quality.limits import Profile

Result = dict[str, Any]
Report = Callable[[int, int], None]
"""Is told how many episodes are done, and of how many."""
_WORTH_WORKERS_S = 2.0  # starting them takes about a quarter of this


def _numbered(function: Callable[[Any], Result], item: tuple[int, Any]) -> tuple[int, Result]:
    return item[0], function(item[1])


def _each(
    function: Callable[[Any], Result], items: list[Any], jobs: int | None, report: Report
) -> list[Result]:
    """In order. Workers start once the pace so far says that they will pay."""
    results: dict[int, Result] = {}
    began_s = time.monotonic()
    report(0, len(items))
    for done, item in enumerate(items):
        spent_s = time.monotonic() - began_s
        if jobs or (done and spent_s / done * (len(items) - done) > _WORTH_WORKERS_S):
            break
        results[done] = function(item)
        report(len(results), len(items))
    rest = list(enumerate(items))[len(results) :]
    with closing(in_processes(partial(_numbered, function), rest, jobs)) as coming:
        for place, result in coming:
            results[place] = result
            report(len(results), len(items))
    return [results[place] for place in range(len(items))]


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


def import_source(
    source: Path, data: Path, rate_hz: float | None, jobs: int | None, report: Report
) -> Result:
    from rig.exchange.imports.episode import import_episode, not_imported
    from rig.exchange.imports.sources import survey

    found, data = survey(source), data.expanduser().absolute()
    if data.exists() and not data.is_dir():
        raise RigError(f"{data} is a file; --data names a folder")
    with _stage(data) as stage:
        function = partial(import_episode, data=data, stage=stage, rate_hz=rate_hz)
        results = _each(function, found.episodes, jobs, report)
    results += [not_imported(*it) for it in found.unreadable]
    statuses = [it["status"] for it in results]
    counts = {status: statuses.count(status) for status in ("imported", "present", "failed")}
    return {"data": str(data), **counts, "missing": found.missing, "episodes": results}


def check_source(
    source: Path, profile: Profile | None, rate_hz: float | None, jobs: int | None, report: Report
) -> tuple[list[Result], list[str]]:
    """A result for each episode that is there, and what the source lacks."""
    from rig.exchange.imports.episode import check_episode, unreadable
    from rig.exchange.imports.sources import survey

    found = survey(source)
    with tempfile.TemporaryDirectory(prefix="rig-check-", ignore_cleanup_errors=True) as stage:
        function = partial(check_episode, stage=Path(stage), profile=profile, rate_hz=rate_hz)
        results = _each(function, found.episodes, jobs, report)
    return results + [unreadable(*it) for it in found.unreadable], found.missing


def check_episodes(
    paths: list[Path], profile: Profile | None, save: bool, jobs: int | None, report: Report
) -> list[Result]:
    """Our own, oldest first."""
    from rig.quality.judge import check

    results = _each(partial(check, profile=profile, save=save), paths, jobs, report)
    return sorted(results, key=lambda result: result.get("start_ns", 0))

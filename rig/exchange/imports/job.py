"""Imports or checks many episodes."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from rig.catalog.episode import Episode
from rig.catalog.row import EpisodeSummary
from rig.episode.metadata import ImportSource
from rig.episode.names import IMPORTING
from rig.errors import RigError
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.episode import (
    Report,
    Stored,
    check_episode,
    import_episode,
    no_report,
    unreadable,
)
from rig.exchange.imports.sources import Survey, survey
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.check import CheckResult
from rig.quality.delivery import judge_imported, judge_together
from rig.quality.limits import Profile
from rig.quality.verdict import Assessment
from rig.storage import durable
from rig.storage.location import local


class ImportedEpisode(EpisodeSummary, frozen=True, kw_only=True):
    """Its `source` is its name there."""

    source: str
    status: Literal["imported", "present"]
    missing: list[str]
    faults: list[str]
    notes: list[str]


class FailedEpisode(Struct, frozen=True):
    source: str
    reason: str
    status: Literal["failed"] = "failed"


class ImportSummary(Struct, frozen=True):
    """What `rig import --json` prints."""

    data: str
    imported: int
    present: int
    failed: int
    missing: list[str]
    episodes: list[ImportedEpisode | FailedEpisode]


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


def _report_within(found: Survey, workers: Workers) -> Report:
    """A lone episode is read in this process, so its pictures can be counted."""
    return workers.report if len(found.episodes) == 1 and not workers.scheduler else no_report


def _imported(name: str, stored: Stored) -> ImportedEpisode:
    episode = Episode(stored.path)
    origin = episode.metadata.imported_from or ImportSource("")
    summary = replace(episode.summary(), source=name)
    return ImportedEpisode(
        **asdict(summary),
        status=stored.status,
        missing=origin.missing,
        faults=[fault.text for fault in origin.faults if fault.text not in origin.notes],
        notes=origin.notes,
    )


def import_source(
    source: Path,
    data: Path,
    rate_hz: float | None,
    workers: Workers,
    description: Description = UNDESCRIBED,
) -> ImportSummary:
    data, found = local(data, "--data"), survey(source)
    if data.exists() and not data.is_dir():
        raise RigError(f"{data} is a file; --data names a folder")
    with _stage(data) as stage:
        function = partial(
            import_episode,
            data=data,
            stage=stage,
            rate_hz=rate_hz,
            description=description,
            report=_report_within(found, workers),
        )
        done = workers.map(function, found.episodes, lambda episode: (episode.path, stage))
    judge_imported([one.path for one in done if isinstance(one, Stored)], workers)
    results = [
        _imported(episode.name, one)
        if isinstance(one, Stored)
        else FailedEpisode(episode.name, one.reason if isinstance(one, Failed) else one)
        for episode, one in zip(found.episodes, done, strict=True)
    ]
    results += [FailedEpisode(episode.name, str(error)) for episode, error in found.unreadable]
    statuses: list[str] = [result.status for result in results]
    imported, present, failed = map(statuses.count, ("imported", "present", "failed"))
    return ImportSummary(str(data), imported, present, failed, found.missing, results)


def check_source(
    source: Path,
    profile: Profile | None,
    rate_hz: float | None,
    workers: Workers,
    description: Description = UNDESCRIBED,
) -> tuple[list[CheckResult], list[str]]:
    """A result for each episode that is there, and what the source lacks."""
    found = survey(source)
    with tempfile.TemporaryDirectory(prefix="rig-check-", ignore_cleanup_errors=True) as stage:
        function = partial(
            check_episode,
            stage=None if workers.scheduler else Path(stage),  # other machines use their own
            profile=profile,
            rate_hz=rate_hz,
            description=description,
            report=_report_within(found, workers),
        )
        done = workers.map(function, found.episodes, lambda episode: [episode.path])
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

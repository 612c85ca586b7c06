"""Gathers the episodes to curate, from a data folder or from another recorder's delivery."""

import os
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct

from rig.catalog.cache import Cache
from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.scores import ToRead, demonstrations_of, read_stored
from rig.errors import FatalError, RigError
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.ranking.rank import Demonstration
from rig.quality.ranking.trajectory import (
    TRAJECTORY_VERSION,
    NumericStream,
    Trajectory,
    is_read,
    thumbnail,
    trajectory_of,
)
from rig.storage.location import locate

if TYPE_CHECKING:
    from rig.exchange.imports.sources import SourceEpisode
    from rig.exchange.imports.take import Take

KEYS = ("source", "operator", "rig", "day")


class Facts(NamedTuple):
    """What an episode is batched by."""

    task: str | None
    keys: dict[str, str | None]
    """Those of `KEYS`."""
    tags: dict[str, str]
    marks: list[str]


class Gathered(NamedTuple):
    demonstrations: list[Demonstration]
    facts: dict[str, Facts]
    """By id."""
    unread: list[str]
    """What could not be read, and why."""


def _keys(dataset: str | None, start_ns: int, **stated: str | None) -> dict[str, str | None]:
    """An import that names no source, operator or rig counts under its dataset."""
    return {key: stated.get(key) or dataset for key in KEYS} | {"day": day_of(start_ns)}


def from_rows(rows: list[CatalogRow], workers: Workers) -> Gathered:
    unread: list[str] = []

    def read(episodes: list[ToRead]) -> list[Trajectory | None]:
        done = workers.map(read_stored, episodes, lambda one: [locate(one[0])], light=True)
        for (path, _), result in zip(episodes, done, strict=True):
            if isinstance(result, Failed):
                unread.append(f"{Path(path).name} was not scored: {result.reason}")
        return [None if isinstance(result, Failed) else result for result in done]

    facts = {}
    for row in rows:
        dataset = row.imported_from and Path(row.imported_from).name
        keys = _keys(dataset, row.start_ns, source=row.source, operator=row.operator, rig=row.rig)
        facts[row.id] = Facts(row.task, keys, row.tags, row.marks)
    return Gathered(demonstrations_of(rows, read), facts, unread)


class _Delivered(Struct, array_like=True):
    trajectory: Trajectory
    start_ns: int
    stated: dict[str, str]
    tags: dict[str, str]


def _first_picture(take: Take) -> bytes:
    for _, track in sorted(take.tracks.items()):
        if track.spec.kind == "color" and (frame := next(iter(track.values), None)) is not None:
            return thumbnail(frame)
    return b""


def _read_delivered(source: SourceEpisode, rate_hz: float | None) -> _Delivered:
    """Decodes one frame, and writes nothing."""
    from rig.exchange.imports.sources import explain, reader

    try:
        with reader(source.format).read(source.path, source.where, rate_hz) as take:
            streams = [
                NumericStream(
                    name, track.spec, track.beat.t_ns, np.array(list(track.values), float)
                )
                for name, track in sorted(take.tracks.items())
                if is_read(name, track.spec) and len(track.beat.t_ns)
            ]
            picture = _first_picture(take)
    except FatalError:
        raise
    except Exception as error:
        raise RigError(explain(error)) from None
    start_ns = min((int(stream.t_ns.min()) for stream in streams), default=0)
    stop_ns = max((int(stream.t_ns.max()) for stream in streams), default=0)
    stated = {key: str(take.attrs[key]) for key in ("task", *KEYS) if take.attrs.get(key)}
    trajectory = trajectory_of(streams, start_ns, (start_ns, stop_ns), picture)
    return _Delivered(trajectory, start_ns, stated, take.attrs.get("tags") or {})


def _version(recording: Path) -> int:
    """Returns a number that changes with any of a recording's files."""
    below = (folder / name for folder, _, names in recording.walk() for name in names)
    facts = []
    for path in sorted([recording, *below]):
        with suppress(OSError):
            stat = path.stat()
            facts.append((path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return zlib.crc32(repr(facts).encode())


def from_delivery(path: Path, rate_hz: float | None, workers: Workers) -> Gathered:
    from rig.exchange.imports.sources import survey

    found = survey(path)
    of_recordings = {one: _version(one) for one in {source.path for source in found.episodes}}
    versions = {source.name: of_recordings[source.path] for source in found.episodes}
    cache = Cache(f"delivery {os.path.realpath(path)} {rate_hz}", TRAJECTORY_VERSION, _Delivered)
    known = cache.current(versions)
    unread = [f"{source.name} was not scored: {reason}" for source, reason in found.unreadable]
    if wanted := [source for source in found.episodes if source.name not in known]:
        function = partial(_read_delivered, rate_hz=rate_hz)
        done = workers.map(function, wanted, lambda source: [source.path])
        for source, result in zip(wanted, done, strict=True):
            if isinstance(result, Failed):
                unread.append(f"{source.name} was not scored: {result.reason}")
            else:
                known[source.name] = result
        names = [source.name for source in wanted if source.name in known]
        cache.add([(name, versions[name], known[name]) for name in names])
    gathered, shared = Gathered([], {}, unread), _shared_paths(found.episodes)
    for source in found.episodes:
        if one := known.get(source.name):
            stated = dict(one.stated)
            task = stated.pop("task", None)
            dataset = source.path if source.path in shared else source.path.parent
            name = str(dataset.relative_to(path)) if path in dataset.parents else dataset.name
            keys = _keys(name, one.start_ns, **stated)
            gathered.facts[source.name] = Facts(task, keys, one.tags, [])
            demonstration = Demonstration(source.name, one.trajectory, task and plain_text(task))
            gathered.demonstrations.append(demonstration)
    return gathered


def _shared_paths(sources: list[SourceEpisode]) -> set[Path]:
    """Returns the recordings of several episodes. Single ones count under their folder."""
    return {path for path, count in Counter(source.path for source in sources).items() if count > 1}

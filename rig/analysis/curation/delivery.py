"""Gathers the episodes of another recorder's data, without importing it."""

import os
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct

from rig.analysis.curation.episodes import Facts, Gathered, batch_keys
from rig.catalog.cache import Cache
from rig.catalog.row import plain_text
from rig.exchange.imports.description import Description
from rig.exchange.imports.sources import SourceEpisode, explained, survey
from rig.exchange.imports.take import Take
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


class _Delivered(Struct, array_like=True):
    trajectory: Trajectory
    start_ns: int
    task: str | None
    source: str | None
    operator: str | None
    tags: dict[str, str]


def _first_picture(take: Take) -> bytes:
    for _, track in sorted(take.tracks.items()):
        if track.spec.kind == "color" and (frame := next(iter(track.values), None)) is not None:
            return thumbnail(frame)
    return b""


def _read(source: SourceEpisode, rate_hz: float | None, description: Description) -> _Delivered:
    """Decodes one frame, and writes nothing."""
    try:
        with source.read(rate_hz, description) as take:
            streams = [
                NumericStream(name, track.spec, track.timing.t_ns, np.array([*track.values], float))
                for name, track in sorted(take.tracks.items())
                if is_read(name, track.spec)
            ]
            picture = _first_picture(take)
    except Exception as error:
        raise explained(error) from None
    start_ns = min((int(stream.t_ns.min()) for stream in streams), default=0)
    stop_ns = max((int(stream.t_ns.max()) for stream in streams), default=0)
    trajectory = trajectory_of(streams, start_ns, (start_ns, stop_ns), picture)
    stated = take.stated.get("task"), take.stated.get("source"), take.stated.get("operator")
    return _Delivered(trajectory, start_ns, *stated, take.tags)


def _version(recording: Path) -> int:
    """Returns a number that changes with any of a recording's files."""
    below = (folder / name for folder, _, names in recording.walk() for name in names)
    facts = []
    for path in sorted([recording, *below]):
        with suppress(OSError):
            stat = path.stat()
            facts.append((path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return zlib.crc32(repr(facts).encode())


def from_delivery(
    path: Path, rate_hz: float | None, description: Description, workers: Workers
) -> Gathered:
    found = survey(path)
    sizes = Counter(source.path for source in found.episodes)
    of_recordings = {recording: _version(recording) for recording in sizes}
    versions = {source.name: of_recordings[source.path] for source in found.episodes}
    key = f"delivery {os.path.realpath(path)} {rate_hz} {description}"
    cache = Cache(key, TRAJECTORY_VERSION, _Delivered)
    known = cache.current(versions)
    unread = [f"{source.name} was not scored: {reason}" for source, reason in found.unreadable]
    if wanted := [source for source in found.episodes if source.name not in known]:
        function = partial(_read, rate_hz=rate_hz, description=description)
        done = workers.map(function, wanted, lambda source: [source.path])
        for source, result in zip(wanted, done, strict=True):
            if isinstance(result, Failed):
                unread.append(f"{source.name} was not scored: {result.reason}")
            else:
                known[source.name] = result
        names = [source.name for source in wanted if source.name in known]
        cache.add([(name, versions[name], known[name]) for name in names])
    gathered = Gathered([], {}, unread)
    for source in found.episodes:
        if one := known.get(source.name):
            # A file or a bag of one episode counts under its folder.
            dataset = source.path if sizes[source.path] > 1 else source.path.parent
            name = str(dataset.relative_to(path)) if path in dataset.parents else dataset.name
            keys = batch_keys(name, one.start_ns, source=one.source, operator=one.operator)
            gathered.facts[source.name] = Facts(one.task, keys, one.tags, [])
            task = one.task and plain_text(one.task)
            gathered.demonstrations.append(Demonstration(source.name, one.trajectory, task))
    return gathered

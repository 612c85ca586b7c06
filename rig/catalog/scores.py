"""Scores stored episodes against the others of their task, from trajectories that it caches."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from rig.catalog.cache import Cache
from rig.catalog.row import CatalogRow, plain_text
from rig.episode.reader import EpisodeReader
from rig.errors import DamagedError
from rig.quality.ranking.rank import Demonstration, rank_by_task
from rig.quality.ranking.trajectory import TRAJECTORY_VERSION, Trajectory, read_trajectory
from rig.storage.location import Location, each, locate

type ToRead = tuple[str, tuple[int, int]]
"""An episode's path, and the span that its trim leaves."""
type ReadMany = Callable[[list[ToRead]], Sequence[Trajectory | None]]


def read_stored(episode: ToRead) -> Trajectory:
    return read_trajectory(EpisodeReader(locate(episode[0])), episode[1])


def _read_here(episodes: list[ToRead]) -> list[Trajectory | None]:
    kept_ns = {locate(path): span for path, span in episodes}

    def unless_damaged(path: Location) -> Trajectory | None:
        with suppress(DamagedError):
            return read_trajectory(EpisodeReader(path), kept_ns[path])
        return None

    return each(unless_damaged, kept_ns)


def _version(row: CatalogRow) -> int:
    """A sealed episode's samples never change, so a new label costs no new reading."""
    return zlib.crc32(repr((row.id, row.status.kept_ns)).encode() + row.streams_json)


def demonstrations_of(rows: Sequence[CatalogRow], read: ReadMany) -> list[Demonstration]:
    """Returns one for each row, in order, but for those that `read` makes nothing of."""
    versions: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        versions[os.path.dirname(row.path)][row.path] = _version(row)  # noqa: PTH120  (or s3://)
    caches = {
        folder: Cache(f"trajectories of {folder}", TRAJECTORY_VERSION, Trajectory)
        for folder in versions
    }
    known: dict[str, Trajectory] = {}
    for folder, cache in caches.items():
        known |= cache.current(versions[folder], of_all=False)
    if unread := [(row.path, row.status.kept_ns) for row in rows if row.path not in known]:
        fresh = {path: one for (path, _), one in zip(unread, read(unread), strict=True) if one}
        for folder, cache in caches.items():
            own = versions[folder]
            cache.add([(path, own[path], fresh[path]) for path in own if path in fresh])
        known |= fresh
    return [
        Demonstration(
            row.id,
            known[row.path],
            row.task and plain_text(row.task),
            is_trusted=row.status.review == "accept",
            scene=repr(sorted(row.cell.items())) if row.cell else "",
            is_recovery=row.recovery or bool(row.status.recoveries or row.status.corrections),
        )
        for row in rows
        if row.path in known
    ]


def scores_by_task(rows: Sequence[CatalogRow]) -> list[dict[str, float]]:
    """Returns the scores of `rig curate` by id, for each task that has enough episodes."""
    return [
        {one.name: rank.score for one, rank in zip(demonstrations, ranks, strict=True)}
        for demonstrations, _, ranks, _ in rank_by_task(demonstrations_of(rows, _read_here))
        if ranks
    ]

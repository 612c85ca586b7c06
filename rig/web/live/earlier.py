"""Earlier episodes, for the overlay and the replay."""

from pathlib import Path

import cv2
from msgspec import Struct

from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.status import PENDING
from rig.control.status import Status
from rig.episode.reader import EpisodeReader
from rig.errors import RigError
from rig.web.live.pictures import encode_jpeg

_LISTED = 8


class EarlierTake(Struct):
    """Has no tags, which would tell the operator of a blind comparison which policy ran."""

    id: str
    start_ms: int
    task: str | None
    operator: str | None
    good: bool


class Choices(Struct):
    last_good: EarlierTake | None
    """Of this rig, and of the task in hand."""
    matching: list[EarlierTake]
    """The newest first."""


def _is_good(row: CatalogRow) -> bool:
    return PENDING.issuperset(row.status.unusable)


def _take(row: CatalogRow) -> EarlierTake:
    return EarlierTake(row.id, row.start_ns // 10**6, row.task, row.operator, _is_good(row))


def _words(row: CatalogRow) -> str:
    facts = row.id, day_of(row.start_ns), row.task, row.status.instruction, row.operator
    return plain_text(" ".join(filter(None, facts)))


class EarlierTakes:
    """Finds episodes in the rig's data folder. Its methods block on the disk."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}

    def choices(self, status: Status, search: str) -> Choices:
        rows = list_episodes(status.data).episodes[::-1]
        self._paths = {row.id: row.path for row in rows}
        own = [row for row in rows if row.rig == status.rig]
        task = status.task.id if status.task else own[0].task if own else None
        good = (_take(row) for row in own if row.task == task and _is_good(row))
        words = plain_text(search).split()
        matching = [row for row in rows if all(word in _words(row) for word in words)]
        return Choices(next(good, None), list(map(_take, matching[:_LISTED])))

    def open(self, status: Status, episode_id: str) -> EpisodeReader:
        recent = {take.id: take.path for take in status.recent}
        if not (path := recent.get(episode_id) or self._paths.get(episode_id)):
            raise RigError(f"there is no episode {episode_id!r:.80} in {status.data}")
        return EpisodeReader(Path(path))


def first_frame(episode: EpisodeReader, name: str) -> bytes:
    """Returns a colour stream's first frame as JPEG."""
    stream = episode.streams.get(name)
    if stream is None or stream.spec.kind != "color" or not len(stream):
        raise RigError(f"{episode.id} has no pictures in {name}")
    return encode_jpeg(cv2.cvtColor(stream[0], cv2.COLOR_RGB2BGR))

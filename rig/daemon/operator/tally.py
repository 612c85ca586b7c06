"""What each take counts for. It is remembered when episodes are moved off the rig."""

import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.errors import RigError
from rig.storage import checksummed, durable

log = logging.getLogger(__name__)


class CountedTake(NamedTuple):
    id: str
    start_ns: int
    usable: bool
    task: str | None
    """None for a policy's take, which is no demonstration of it."""
    cell: dict[str, str]
    recovery: bool
    changed_ns: int = 0
    """When it was read, on the monotonic clock; 0 if before the daemon started."""


def _counted(it: CatalogRow, read_ns: int) -> CountedTake:
    task = None if it.source == "policy" else it.task
    return CountedTake(
        it.id, it.start_ns, it.status.counts_for_operator, task, it.cell, it.recovery, read_ns
    )


def entry_of(episode: Episode) -> CountedTake:
    return _counted(episode.row(), time.monotonic_ns())


def midnight_ns() -> int:
    """The start of the local day."""
    return int(time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))) * 10**9


class Tally:
    """A file of one line per change; an episode's last line counts."""

    def __init__(self, data: Path) -> None:
        self._episodes, self._path = data / "episodes", data / "tally.jsonl"
        self._read_bytes = 0
        self.entries = self._new_lines()

    def _new_lines(self) -> dict[str, CountedTake]:
        takes = {}
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as lines:
            lines.seek(self._read_bytes)
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # torn by a power cut
                    take = CountedTake(**checksummed.loads(line, dict))
                    takes[take.id], self._read_bytes = take, lines.tell()
        return takes

    def unseen(self, since_ns: int) -> list[CountedTake]:
        """Episodes that are new or relabelled, from the day of `since_ns` on. Reads the disk."""
        first_day = time.strftime("%Y-%m-%d", time.gmtime(since_ns // 10**9))
        days = [day for day in self._episodes.glob("*/") if day.name >= first_day]
        read_ns = time.monotonic_ns()
        # `rig sync --free` adds the last word on each episode that it removes.
        found = {key: it._replace(changed_ns=read_ns) for key, it in self._new_lines().items()}
        for folder in days if since_ns else [self._episodes]:
            with contextlib.suppress(RigError):  # not there yet, or just moved away
                listing = list_episodes(folder)
                found |= {it.id: _counted(it, read_ns) for it in listing.episodes}
                for damage in listing.damaged:
                    log.warning("a take counts as it did when last read: %s", damage.reason)
        return [it for it in found.values() if it[:-1] != self.entries.get(it.id, ())[:-1]]

    def append(self, entries: Iterable[CountedTake]) -> None:
        """Durable on return, for an episode that is moved away cannot be counted again."""
        lines = [checksummed.dumps(take._asdict() | {"changed_ns": 0}) for take in entries]
        with self._path.open("ab") as file:
            file.write(b"\n".join([b"", *lines]))  # at once, since `rig sync` writes here too
        durable.sync(self._path)

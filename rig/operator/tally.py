"""What each take counts for. It is remembered when episodes are moved off the rig."""

import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rig import checked
from rig.episode import catalogue, entry
from rig.episode.reader import Episode
from rig.errors import RigError

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    id: str
    start_ns: int
    usable: bool
    task: str | None
    """None for a policy's take, which is no demonstration of it."""
    cell: dict[str, str]
    recovery: bool
    changed_ns: int = 0
    """When it was read, on the monotonic clock; 0 if before the daemon started."""


def _counted(it: entry.Entry, read_ns: int) -> Entry:
    task = None if it.source == "policy" else it.task
    return Entry(it.id, it.start_ns, it.standing.usable, task, it.cell, it.recovery, read_ns)


def entry_of(episode: Episode) -> Entry:
    return _counted(entry.entry_of(episode), time.monotonic_ns())


def midnight_ns() -> int:
    """The start of the local day."""
    return int(time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))) * 10**9


class Tally:
    """A file of one line per change; an episode's last line counts."""

    def __init__(self, data: Path) -> None:
        self._episodes, self._path = data / "episodes", data / "tally.jsonl"
        self.entries: dict[str, Entry] = {}
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # torn by a power cut
                    take = Entry(**checked.loads(line))
                    self.entries[take.id] = take

    def unseen(self, since_ns: int) -> list[Entry]:
        """Episodes that are new or relabelled, from the day of `since_ns` on. Reads the disk."""
        first_day = time.strftime("%Y-%m-%d", time.gmtime(since_ns // 10**9))
        days = [day for day in self._episodes.glob("*/") if day.name >= first_day]
        read_ns, found = time.monotonic_ns(), []
        for folder in days if since_ns else [self._episodes]:
            with contextlib.suppress(RigError):  # not there yet, or just moved away
                listing = catalogue.catalogue(folder)
                found += [_counted(it, read_ns) for it in listing.distinct()]
                for damage in listing.damaged:
                    log.warning("a take counts as it did when last read: %s", damage.reason)
        return [it for it in found if it[:-1] != self.entries.get(it.id, ())[:-1]]

    def append(self, entries: Iterable[Entry]) -> None:
        """Needs no sync: a lost line is found again by `unseen`."""
        with self._path.open("ab") as file:
            for take in entries:
                file.write(b"\n" + checked.dumps(take._asdict() | {"changed_ns": 0}))

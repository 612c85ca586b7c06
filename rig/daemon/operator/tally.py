"""What each take counts for. It is remembered when episodes are moved off the rig."""

import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.catalog.status import Exclusion
from rig.errors import RigError
from rig.storage import checksummed, durable

log = logging.getLogger(__name__)


class CountedTake(Struct, frozen=True):
    """A line of tally.jsonl."""

    id: str
    start_ns: int
    usable: bool
    task: str | None
    """None for a policy's take, which is no demonstration of it."""
    cell: dict[str, str]
    recovery: bool
    changed_ns: int = 0
    """When it was read, on the monotonic clock; 0 if before the daemon started."""


def counts(exclusions: Iterable[Exclusion]) -> bool:
    """Returns whether a take need not be repeated. One that could not be judged must be."""
    return {Exclusion.UNREVIEWED, Exclusion.ROLLOUT}.issuperset(exclusions)


def _counted(row: CatalogRow, read_ns: int) -> CountedTake:
    task = None if row.source == "policy" else row.task
    usable = counts(row.status.unusable)
    return CountedTake(row.id, row.start_ns, usable, task, row.cell, row.recovery, read_ns)


def entry_of(episode: Episode) -> CountedTake:
    return _counted(episode.row(), time.monotonic_ns())


def midnight_ns() -> int:
    """Returns the start of the local day."""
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
                with contextlib.suppress(ValueError):  # torn by a power cut
                    take = checksummed.loads(line, CountedTake)
                    takes[take.id], self._read_bytes = take, lines.tell()
        return takes

    def unseen(self, since_ns: int) -> list[CountedTake]:
        """Reads the episodes that are new or relabelled, from the day of `since_ns` on."""
        first_day = time.strftime("%Y-%m-%d", time.gmtime(since_ns // 10**9))
        days = [day for day in self._episodes.glob("*/") if day.name >= first_day]
        read_ns = time.monotonic_ns()
        # `rig sync --free` adds the last word on each episode that it removes.
        found = {key: replace(take, changed_ns=read_ns) for key, take in self._new_lines().items()}
        for folder in days if since_ns else [self._episodes]:
            with contextlib.suppress(RigError):  # not there yet, or just moved away
                listing = list_episodes(folder)
                found |= {row.id: _counted(row, read_ns) for row in listing.episodes}
                for damage in listing.damaged:
                    log.warning("a take counts as it did when last read: %s", damage.reason)
        return [take for take in found.values() if not self._knows(take)]

    def _knows(self, take: CountedTake) -> bool:
        known = self.entries.get(take.id)
        return known is not None and replace(known, changed_ns=take.changed_ns) == take

    def append(self, entries: Iterable[CountedTake]) -> None:
        """Writes durably, since an episode that is moved away cannot be counted again."""
        lines = [checksummed.dumps(replace(take, changed_ns=0)) for take in entries]
        with self._path.open("ab") as file:
            file.write(b"\n".join([b"", *lines]))  # at once, since `rig sync` writes here too
        durable.sync(self._path)

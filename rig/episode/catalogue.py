"""Lists a folder's episodes, and reads only those that have changed since the last time."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rig.episode.cache import Cache
from rig.episode.entry import Entry, read_entry
from rig.episode.location import Address, Location, each, locate
from rig.episode.scan import Damage, scan
from rig.errors import FatalError, RigError

__all__ = ["Damage", "Entry", "Listing", "catalogue", "read_entry"]

_BATCH = 256  # what an interrupted first listing has to read again
_READER = b"".join(
    (Path(__file__).parent / f"{name}.py").read_bytes()
    for name in ("entry", "standing", "labels", "reader", "stream", "../streams")
)


class Listing(NamedTuple):
    entries: list[Entry]
    """Oldest first, with every copy of an episode."""
    damaged: list[Damage]

    def distinct(self) -> list[Entry]:
        """One for each id: a copy whose labels rule it out, or else the one most reviewed."""
        by_id: dict[str, Entry] = {}
        for entry in self.entries:
            other = by_id.setdefault(entry.id, entry)
            if other is not entry and _weight(entry) > _weight(other):
                by_id[entry.id] = entry
        return list(by_id.values())


def _weight(entry: Entry) -> tuple[bool, int, bool, int]:
    it = entry.standing
    return not it.usable, len(it.reviewers), bool(it.review), len(it.flags)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would search the growing list for cycles again and again, and there are none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _read(path: Location) -> Entry | Damage | None:
    try:
        return read_entry(path)
    except FatalError:
        raise
    except (RigError, OSError) as error:
        if isinstance(path, Path) and not os.path.lexists(path):  # just moved away
            return None
        return Damage(str(path), str(error) if str(path) in str(error) else f"{path}: {error}")


def catalogue(folder: Address, progress: Callable[[int, int], None] | None = None) -> Listing:
    """The folder as it is now. `progress` gets how many episodes are read, and of how many."""
    top = locate(folder)
    stamps, damaged = scan(top)
    cache = Cache(str(top), _READER, Entry)
    with _collector_paused():
        known = cache.current(stamps)
    entries, unread = list(known.values()), sorted(stamps.keys() - known.keys())
    for first in range(0, len(unread), _BATCH):
        if progress and len(unread) > _BATCH:
            progress(first, len(unread))
        rows = []
        for found in each(_read, map(locate, unread[first : first + _BATCH])):
            if isinstance(found, Damage):
                damaged.append(found)
            elif found:
                entries.append(found)
                if (stamp := stamps[found.path]) is not None:
                    rows.append((found.path, stamp, found))
        cache.add(rows)
    entries.sort(key=lambda entry: (entry.start_ns, entry.id, entry.path))
    return Listing(entries, sorted(damaged))

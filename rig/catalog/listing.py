"""Lists a folder's episodes, and reads only those that have changed since the last time."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rig.catalog.cache import Cache
from rig.catalog.row import CatalogRow, read_row
from rig.catalog.scan import Damage, scan
from rig.errors import FatalError, RigError
from rig.storage.location import Address, Location, each, locate

__all__ = ["CatalogRow", "Damage", "Listing", "catalogue", "read_row"]

_BATCH = 256  # what an interrupted first listing has to read again


class Listing(NamedTuple):
    entries: list[CatalogRow]
    """Oldest first, with every copy of an episode."""
    damaged: list[Damage]

    def copies(self) -> dict[str, list[CatalogRow]]:
        """By id."""
        by_id: dict[str, list[CatalogRow]] = {}
        for entry in self.entries:
            by_id.setdefault(entry.id, []).append(entry)
        return by_id

    def distinct(self) -> list[CatalogRow]:
        """One for each id, standing by the labels of all its copies."""
        return [_merged(it) if len(it) > 1 else it[0] for it in self.copies().values()]


def _weight(entry: CatalogRow) -> tuple[bool, bool, bool, bool, int]:
    """The worse verdict counts, unless it tells of damage to that one copy."""
    sound = all(it.get("cause") != "damaged" for it in entry.findings)
    verdict = entry.verdict
    return sound, verdict == "fail", verdict == "review", bool(verdict), len(entry.label_ids)


def _merged(copies: list[CatalogRow]) -> CatalogRow:
    chosen = max(copies, key=_weight)
    if {*chosen.label_ids.split()}.issuperset(" ".join(it.label_ids for it in copies).split()):
        return chosen
    return read_row(chosen.path, [it.path for it in copies])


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


def _read(path: Location) -> CatalogRow | Damage | None:
    try:
        return read_row(path)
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
    cache = Cache(str(top), b"", CatalogRow)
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

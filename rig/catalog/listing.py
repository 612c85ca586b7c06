"""Lists a folder's episodes, and reads only those that have changed since the last time."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rig.catalog.cache import Cache
from rig.catalog.row import ROW_VERSION, CatalogRow
from rig.catalog.scan import Damage, scan
from rig.errors import FatalError, RigError
from rig.storage.location import Address, Location, each, locate

_BATCH = 256  # what an interrupted first listing has to read again


class Listing(NamedTuple):
    episodes: list[CatalogRow]
    """Oldest first. Copies of an episode are one row, with the labels of them all."""
    damaged: list[Damage]


def read_row(path: Address, copies: Sequence[Address] = ()) -> CatalogRow:
    """Reads an episode's metadata afresh, with the labels of its `copies` too."""
    from rig.catalog.episode import Episode  # a cached listing needs no NumPy

    return Episode(path, copies).row()


def _weight(row: CatalogRow) -> tuple[bool, bool, bool, bool, int]:
    """The worse verdict counts, unless it tells of damage to that one copy."""
    sound, verdict = not any(finding.is_damage for finding in row.findings), row.verdict
    return sound, verdict == "fail", verdict == "review", bool(verdict), len(row.label_ids)


def _merged(copies: list[CatalogRow]) -> CatalogRow:
    if len(copies) == 1:
        return copies[0]
    chosen = max(copies, key=_weight)
    others = [row.path for row in copies if row is not chosen]
    if {*chosen.label_ids.split()}.issuperset(" ".join(row.label_ids for row in copies).split()):
        return replace(chosen, copies=others)
    return read_row(chosen.path, others)


def _with_known_tasks(rows: list[CatalogRow]) -> list[CatalogRow]:
    """An instruction that was corrected to that of a configured task belongs to that task."""
    task_ids = {
        row.status.instruction: row.task for row in rows if row.task != row.status.instruction
    }
    task_ids.pop(None, None)
    return [
        replace(row, status=replace(row.status, task=task_ids[row.task]))
        if row.task in task_ids and row.task == row.status.instruction
        else row
        for row in rows
    ]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would search the growing list for cycles in vain."""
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


def list_episodes(folder: Address, progress: Callable[[int, int], None] | None = None) -> Listing:
    """Lists the folder as it is now. `progress` gets how many episodes are read, of how many."""
    top = locate(folder)
    versions, damaged = scan(top)
    cache = Cache(str(top), ROW_VERSION, CatalogRow)
    with _collector_paused():
        known = cache.current(versions)
    rows, unread = list(known.values()), sorted(versions.keys() - known.keys())
    for first in range(0, len(unread), _BATCH):
        if progress and len(unread) > _BATCH:
            progress(first, len(unread))
        fresh = []
        for found in each(_read, map(locate, unread[first : first + _BATCH])):
            if isinstance(found, Damage):
                damaged.append(found)
            elif found:
                rows.append(found)
                if (version := versions[found.path]) is not None:
                    fresh.append((found.path, version, found))
        cache.add(fresh)
    copies: dict[str, list[CatalogRow]] = {}
    for row in sorted(rows, key=lambda row: (row.start_ns, row.id, row.path)):
        copies.setdefault(row.id, []).append(row)
    return Listing(_with_known_tasks(list(map(_merged, copies.values()))), sorted(damaged))

"""Lists a folder's episodes, and reads only those that have changed since the last time."""

import gc
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from rig.episode.cache import Cache
from rig.episode.entry import Entry, read_entry
from rig.episode.location import Address, Location, each, locate
from rig.episode.scan import Damage, scan
from rig.errors import FatalError, RigError

__all__ = ["Damage", "Entry", "Listing", "catalogue", "read_entry"]

_BATCH = 256  # what an interrupted first listing has to read again
_READER = b"".join(
    Path(__file__).with_name(f"{name}.py").read_bytes()
    for name in ("entry", "standing", "labels", "reader")
)
_decode = msgspec.msgpack.Decoder(Entry).decode


class Listing(NamedTuple):
    entries: list[Entry]
    """Oldest first, with every copy of an episode."""
    damaged: list[Damage]

    def distinct(self) -> list[Entry]:
        """One for each id. Copies may differ in their labels; one that rules it out counts."""
        by_id: dict[str, Entry] = {}
        for entry in self.entries:
            other = by_id.setdefault(entry.id, entry)
            if other is not entry and _weight(entry) > _weight(other):
                by_id[entry.id] = entry
        return list(by_id.values())


def _weight(entry: Entry) -> tuple[bool, int]:
    return not entry.standing.usable, len(entry.standing.reviewers)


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
    cache, entries, outdated = Cache(str(top), _READER), [], []
    with _collector_paused():
        for key, stamp, content in cache.load():
            path = os.fsdecode(key)
            if stamp is not None and stamps.get(path) == stamp and (entry := _unpacked(content)):
                entries.append(entry)
                del stamps[path]
            else:
                outdated.append(key)
    if outdated:
        cache.update([], outdated)
    if stamps and not entries:
        cache.forget_unused()
    unread = sorted(stamps)
    for first in range(0, len(unread), _BATCH):
        if progress and len(unread) > _BATCH:
            progress(first, len(unread))
        rows = []
        for found in each(_read, map(locate, unread[first : first + _BATCH])):
            if isinstance(found, Damage):
                damaged.append(found)
            elif found:
                entries.append(found)
                if (now := stamps[found.path]) is not None:
                    with suppress(UnicodeError, OverflowError):  # msgpack cannot hold it
                        rows.append((os.fsencode(found.path), now, _packed(found)))
        if rows:
            cache.update(rows)
    entries.sort(key=lambda entry: (entry.start_ns, entry.id, entry.path))
    return Listing(entries, sorted(damaged))


def _packed(entry: Entry) -> bytes:
    """SQLite does not notice a changed byte within a value."""
    content = msgspec.msgpack.encode(entry)
    return zlib.crc32(content).to_bytes(4) + content


def _unpacked(packed: object) -> Entry | None:
    if isinstance(packed, bytes) and zlib.crc32(packed[4:]).to_bytes(4) == packed[:4]:
        with suppress(msgspec.DecodeError):
            return _decode(packed[4:])
    return None

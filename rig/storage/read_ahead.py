"""Saves a request for every frame when a remote stream is read in order."""

import threading
from typing import NamedTuple

from rig.storage.location import RemotePath

_AHEAD_BYTES = 8 << 20
_HELD_BYTES, _HELD_FILES = 64 << 20, 64
_PATIENCE = 3
"""So many reads in order fetch only their own bytes: a frame and its neighbours are no scan."""
_SKIPPED = 8
"""A gap of so many times its own size is still in order, as for a lower rate."""


class _Held(NamedTuple):
    start: int
    content: bytes
    fetches_in_order: int


class _Recent(threading.local):
    """The last fetches, kept by thread, since a dataset has thousands of episodes."""

    def __init__(self) -> None:
        self.held: dict[tuple[object, RemotePath], _Held] = {}


_recent = _Recent()


def read_ahead(reader: object, path: RemotePath, start: int, end: int) -> bytes:
    """What is held serves only the same `reader`, so a mended file reads well when opened anew."""
    recent = _recent.held
    held = recent[reader, path] = recent.pop((reader, path), _Held(0, b"", 0))
    held_end = held.start + len(held.content)
    if not held.start <= start <= end <= held_end:
        in_order = held.start <= start <= held_end + _SKIPPED * (end - start)
        count = held.fetches_in_order + 1 if in_order else 1
        times = 4 ** min(count - _PATIENCE, 12) if count > _PATIENCE else 0
        content = path.read_range(start, end + min(times * (end - start), _AHEAD_BYTES))
        held = recent[reader, path] = _Held(start, content, count)
        while (
            len(recent) > _HELD_FILES
            or sum(len(kept.content) for kept in recent.values()) > _HELD_BYTES
        ):
            del recent[next(iter(recent))]
    return held.content[start - held.start : end - held.start]

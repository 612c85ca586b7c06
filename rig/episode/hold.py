"""Keeps `rig sync --free` and the writer of a label out of each other's way."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.errors import RigError


@contextmanager
def held(episode: object, alone: bool = False) -> Iterator[None]:
    """The episode stays where it is meanwhile. Whoever moves it holds it `alone`."""
    if not isinstance(episode, Path):
        yield
        return
    gone = RigError(f"{episode} is no longer there; if it was synced and freed, use its copy")
    try:
        descriptor = os.open(episode, os.O_RDONLY)
    except FileNotFoundError:
        raise gone from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        if not episode.is_dir():
            raise gone
        yield
    finally:
        os.close(descriptor)

"""Writes that survive a power cut."""

import os
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

READ_ONLY = 0o444


def sync(path: Path) -> None:
    """Flushes a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_all(paths: Iterable[Path]) -> None:
    # Together, so that the file system can serve many with one flush of the disk.
    list(_pool(os.getpid()).map(sync, paths))


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Each process gets its own pool, since threads do not survive a fork."""
    return ThreadPoolExecutor(8, "sync")


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Readers see the old file or the whole new one, also after a crash."""
    make_folder(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)

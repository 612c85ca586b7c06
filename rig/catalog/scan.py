"""Finds the episodes below a folder, and stamps each by the files that may change."""

import os
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from rig.episode.names import IMPORTING, LABELS, MANIFEST, QA, STORE
from rig.errors import RigError
from rig.storage.location import Location, RemotePath, each, is_episode, is_whole

_ROOT_METADATA = f"{STORE}/zarr.json"
# A second change within one tick of the file system's clock would leave the same stamp.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2 * 10**9


class Damage(NamedTuple):
    path: str
    reason: str
    """It names the path and the remedy."""


class Scan(NamedTuple):
    stamps: dict[str, int | None]
    """By each sealed episode's path. None where nothing can vouch that it has not changed."""
    closed: list[Damage]
    """Folders that could not be searched."""


def scan(top: Location) -> Scan:
    if not top.is_dir():
        raise RigError(f"there is no folder {top}; give a data folder, or one that holds episodes")
    return _scan_remote(top) if isinstance(top, RemotePath) else _scan_local(str(top))


def _stamp(episode: str) -> int | None:
    """Raises OSError if the sealed files are not there. It runs for every episode: no pathlib."""
    files = [os.stat(f"{episode}/{_ROOT_METADATA}"), os.stat(f"{episode}/{MANIFEST}")]  # noqa: PTH116
    try:
        labels = sorted(os.listdir(f"{episode}/{LABELS}"))  # noqa: PTH208
    except FileNotFoundError:
        labels = []
    for name in (QA, *[f"{LABELS}/{label}" for label in labels]):
        try:  # noqa: SIM105
            files.append(os.stat(f"{episode}/{name}"))  # noqa: PTH116
        except FileNotFoundError:
            pass
    changed_ns = max([it.st_ctime_ns for it in files])
    if abs(time.time_ns() - changed_ns) < (_TICK_NS if changed_ns % 10**7 else _COARSE_TICK_NS):
        return None
    facts = [(it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in files]
    return hash((zlib.crc32(os.fsencode("/".join(labels))), *facts))


def _scan_local(top: str) -> Scan:
    found = Scan({}, [])
    pending = [] if Path(f"{top}.journal").exists() else [(top, os.path.realpath(top))]
    linked: list[tuple[str, str]] = []  # last, so that an episode goes by its own path
    seen = set()
    while pending or linked:
        folder, real = (pending or linked).pop()
        if real in seen:  # links may lead in circles
            continue
        seen.add(real)
        try:
            found.stamps[folder] = _stamp(folder)
            continue
        except OSError:
            pass
        try:
            if is_episode(Path(folder)):
                found.stamps[folder] = None
                continue
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except FileNotFoundError:  # just moved away
            continue
        except OSError as error:
            reason = f"{folder} cannot be searched for episodes: {error.strerror}"
            found.closed.append(Damage(folder, reason))
            continue
        for name, entry in entries.items():
            if name in (IMPORTING, "lost+found") or f"{name}.journal" in entries:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, f"{real}/{name}"))
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                linked.append((entry.path, os.path.realpath(entry)))
    return found


def _scan_remote(top: RemotePath) -> Scan:
    """Level by level: one flat listing would name some hundred files for each episode."""
    found, level = {}, [top]
    while level:
        below = []
        for folder, entries in zip(level, each(RemotePath.entries, level), strict=True):
            if is_whole(entries):
                found[folder] = entries
            elif STORE not in entries:  # else it is still being uploaded
                below += [
                    folder / name
                    for name, entry in entries.items()
                    if entry.is_dir and name != IMPORTING and f"{name}.journal" not in entries
                ]
        level = below

    def stamp(episode: RemotePath) -> int:
        labels = (episode / LABELS).entries() if LABELS in found[episode] else {}
        return zlib.crc32(repr([sorted(it.items()) for it in (found[episode], labels)]).encode())

    return Scan(dict(zip(map(str, found), each(stamp, found), strict=True)), [])

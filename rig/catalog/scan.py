"""Finds the episodes below a folder, each with a version that changes when its files do."""

import os
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from rig.episode.names import IMPORTING, LABELS, MANIFEST, QA, STORE, is_episode, is_whole
from rig.errors import RigError
from rig.storage.location import Location, RemotePath, each

_ROOT_METADATA = f"{STORE}/zarr.json"
# A second change within one tick of the file system's clock would leave the same version.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2 * 10**9


class Damage(NamedTuple):
    path: str
    reason: str
    """It names the path and the remedy."""


class Scan(NamedTuple):
    versions: dict[str, int | None]
    """The version at each episode's path, or None where nothing vouches for it."""
    closed: list[Damage]
    """Folders that could not be searched."""


def scan(top: Location) -> Scan:
    if not top.is_dir():
        raise RigError(f"there is no folder {top}; give a data folder, or one that holds episodes")
    return _scan_remote(top) if isinstance(top, RemotePath) else _scan_local(str(top))


def _version(episode: str) -> int | None:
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
    changed_ns = max([stat.st_ctime_ns for stat in files])
    if abs(time.time_ns() - changed_ns) < (_TICK_NS if changed_ns % 10**7 else _COARSE_TICK_NS):
        return None
    facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in files]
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
            found.versions[folder] = _version(folder)
            continue
        except OSError:
            pass
        try:
            if is_episode(Path(folder)):
                found.versions[folder] = None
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
    """Lists level by level, since a flat listing names some hundred files for each episode."""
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

    def version(episode: RemotePath) -> int:
        labels = (episode / LABELS).entries() if LABELS in found[episode] else {}
        return zlib.crc32(
            repr([sorted(files.items()) for files in (found[episode], labels)]).encode()
        )

    return Scan(dict(zip(map(str, found), each(version, found), strict=True)), [])

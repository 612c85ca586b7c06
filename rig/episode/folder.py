"""Finds episodes in a data folder."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from rig.episode.labels import add_label, new_label
from rig.episode.layout import IMPORTING, STORE, sealed_folder
from rig.episode.location import Address, Location, RemotePath, each, is_episode, is_whole, locate
from rig.episode.reader import Episode
from rig.errors import RigError


def find_episodes(path: Address) -> list[Location]:
    """Every sealed episode in or below a folder."""
    top = locate(path)
    if not top.is_dir():
        raise RigError(f"there is no folder {top}")
    return [*(_find_remote(top) if isinstance(top, RemotePath) else _find_local(top))]


def _find_remote(top: RemotePath) -> list[RemotePath]:
    """Level by level: one flat listing would name some hundred files for each episode."""
    found, level = [], [top]
    while level:
        below = []
        for folder, entries in zip(level, each(RemotePath.entries, level), strict=True):
            if is_whole(entries):
                found.append(folder)
            elif STORE not in entries:  # else it is still being uploaded
                below += [
                    folder / name
                    for name, entry in entries.items()
                    if entry.is_dir and name != IMPORTING and f"{name}.journal" not in entries
                ]
        level = below
    return sorted(found)


def _find_local(top: Path) -> list[Path]:
    found, pending, seen = [], [top], set()
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in seen:  # links may lead in circles
            continue
        seen.add(real)
        if is_episode(folder):
            if not folder.with_name(f"{folder.name}.journal").exists():
                found.append(folder)
        elif folder.name != IMPORTING and os.access(folder, os.R_OK | os.X_OK):  # not lost+found
            pending += [Path(entry) for entry in os.scandir(folder) if entry.is_dir()]
    return sorted(found)


def oldest_first(episodes: Iterable[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: (episode.attrs["start_ns"], episode.id))


def episode_by_id(data: Path, episode_id: str) -> Episode:
    path = sealed_folder(data, episode_id)
    if not (re.fullmatch(r"[\w-]+", episode_id) and path.is_dir()):
        raise RigError(f"{data} has no episode {episode_id!r}; `rig ls {data}` lists the ids")
    return Episode(path)


def newest(data: Path, count: int) -> list[Episode]:
    """The last episodes that a rig recorded, oldest first, without opening the rest."""
    episodes: list[Episode] = []
    for day in sorted((data / "episodes").glob("*/"), reverse=True):
        for path in sorted(day.glob("*/"), reverse=True):
            # Ids order episodes only to the second.
            if len(episodes) >= count and path.name[:15] != episodes[-1].id[:15]:
                return oldest_first(episodes)[-count:]
            with contextlib.suppress(RigError):
                episodes.append(Episode(path))
    return oldest_first(episodes)[-count:]


def set_discarded(data: Path, episode_id: str | None, discarded: bool) -> Episode:
    """Labels an episode, by default the last. Nothing is deleted."""
    found = [episode_by_id(data, episode_id)] if episode_id else newest(data, 1)
    if not found:
        raise RigError(f"there is no take in {data} yet")
    add_label(found[0].path, new_label("discarded", discarded, by=None))
    return Episode(found[0].path)

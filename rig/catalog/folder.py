"""Finds episodes in a data folder."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from rig.catalog.episode import Episode
from rig.catalog.scan import scan
from rig.episode.labels import add_label, new_label
from rig.episode.layout import sealed_folder
from rig.errors import RigError
from rig.storage.location import Address, Location, locate

RECENT_TAKES = 10
"""How many of its last takes a running rig shows, for its operator to relabel."""


def find_episodes(path: Address) -> list[Location]:
    """Returns every sealed episode in or below a folder."""
    return sorted(map(locate, scan(locate(path)).versions))


def oldest_first(episodes: Iterable[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: (episode.metadata.start_ns, episode.id))


def episode_by_id(data: Path, episode_id: str) -> Episode:
    path = sealed_folder(data, episode_id)
    if not (re.fullmatch(r"[\w-]+", episode_id) and path.is_dir()):
        raise RigError(f"{data} has no episode {episode_id!r}; `rig ls {data}` lists the ids")
    return Episode(path)


def newest(data: Path, count: int) -> list[Episode]:
    """Returns the last episodes that a rig recorded, oldest first, without opening the rest."""
    episodes: list[Episode] = []
    for day in sorted((data / "episodes").glob("*/"), reverse=True):
        for path in sorted(day.glob("*/"), reverse=True):
            # Ids order episodes only to the second.
            if len(episodes) >= count and path.name[:15] != episodes[-1].id[:15]:
                return oldest_first(episodes)[-count:]
            with contextlib.suppress(RigError, OSError):
                episodes.append(Episode(path))
    return oldest_first(episodes)[-count:]


def set_discarded(data: Path, episode_id: str | None, discarded: bool) -> Episode:
    """Labels an episode, by default the last. Nothing is deleted."""
    found = [episode_by_id(data, episode_id)] if episode_id else newest(data, 1)
    if not found:
        raise RigError(f"there is no take in {data} yet")
    add_label(found[0].path, new_label("discarded", discarded, by=None))
    return Episode(found[0].path)

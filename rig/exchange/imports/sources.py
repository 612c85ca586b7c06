"""Recognises recordings in and below a path, and lists their episodes."""

import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rig.episode.names import is_episode
from rig.errors import RigError, import_extra
from rig.exchange.inside import inside
from rig.storage.location import local

# Each reader has `list_episodes(path)` and the context manager `read(path, where, rate_hz)`.
_READERS = {
    "lerobot": ("lerobot", "lerobot"),
    "aloha-hdf5": ("aloha", "hdf5"),
    "diffusion-policy": ("diffusion_policy", ""),
    "rosbag": ("ros_bag", "ros"),
}
_SUFFIXES = dict.fromkeys((".hdf5", ".h5"), "aloha-hdf5") | dict.fromkeys(
    (".bag", ".mcap", ".db3"), "rosbag"
)
_KNOWN = (
    "LeRobot datasets (meta/info.json), ALOHA's .hdf5 files, Diffusion Policy's Zarr, "
    "and .bag, .db3 and .mcap bags"
)


class SourceEpisode(NamedTuple):
    """All that a worker needs to read one episode, on any machine that sees `path`."""

    name: str
    format: str
    path: Path
    where: Any


class Survey(NamedTuple):
    episodes: list[SourceEpisode]
    missing: list[str]
    unreadable: list[tuple[SourceEpisode, str]]
    """Datasets whose episodes cannot even be listed, and why."""


def reader(format_name: str) -> ModuleType:
    module, extra = _READERS[format_name]
    return import_extra(f"{__package__}.{module}", f"reading {format_name}", extra)


def explain(error: Exception) -> str:
    """Other people's files can make a library raise anything."""
    if isinstance(error, RigError):
        return str(error)
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return f"it cannot be read ({cause:.300}); fetch or convert it again"


def _format_of(path: Path) -> str | None:
    if not path.is_dir():
        if path.name.lower().endswith(".zarr.zip"):
            return "diffusion-policy"
        return _SUFFIXES.get(path.suffix.lower())
    if (path / "meta/info.json").exists():
        return "lerobot"
    if (path / "meta/episode_ends").is_dir():
        return "diffusion-policy"
    if (path / "metadata.yaml").exists() and any([*path.glob("*.db3*"), *path.glob("*.mcap*")]):
        return "rosbag"
    return None


def _in_order(path: Path) -> tuple[int, str]:
    return len(path.name), path.name  # episode_2 before episode_10


def _recordings(path: Path, top: bool = False) -> Iterator[tuple[str, Path]]:
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        return
    if format_name := _format_of(path):
        yield format_name, path
    elif path.is_dir() and (top or not path.is_symlink()) and not is_episode(path):
        for child in sorted(path.iterdir(), key=_in_order):
            if not child.name.startswith("."):  # caches, and macOS's "._" twins
                yield from _recordings(child)


def survey(source: Path) -> Survey:
    source = Path(
        os.path.normpath(local(source, "another recorder's data"))
    )  # keeps links, drops ".."
    if not source.exists():
        raise RigError(f"there is no file or folder {source}")
    if not (recordings := list(_recordings(source, top=True))):
        raise RigError(f"there are no episodes in {source} in a format that rig reads: {_KNOWN}")
    found = Survey([], [], [])
    for format_name, path in recordings:
        module, place = reader(format_name), path.relative_to(source)
        try:
            inside(source, place)
            listing = module.list_episodes(path)
        except Exception as error:
            if len(recordings) == 1:
                raise RigError(f"{path}: {explain(error)}") from None
            whole = SourceEpisode(str(place), format_name, path, None)
            found.unreadable.append((whole, explain(error)))
            continue
        for name, where in listing.episodes.items():
            # A file that is one episode is known by its own name.
            known_as = place / name if len(recordings) > 1 else name or path.name
            found.episodes.append(SourceEpisode(str(known_as), format_name, path, where))
        found.missing.extend(f"{path}: {lack}" for lack in listing.missing)
    if not (found.episodes or found.unreadable):
        raise RigError("; ".join([f"there are no episodes in {source}", *found.missing]))
    return found

"""Recognises recordings in and below a path, and lists their episodes."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rig.episode.names import is_episode
from rig.errors import FatalError, RigError, import_extra
from rig.exchange.imports import ros_files
from rig.exchange.imports.describe import assign_roles
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.take import Take
from rig.exchange.inside import inside
from rig.exchange.source_errors import UnsupportedError
from rig.storage.location import local

# Each format's module and extra. A module has `list_episodes(path)`, and the context manager
# `read(path, where, rate_hz, description)`.
_READERS = {
    "lerobot": ("lerobot", "lerobot"),
    "hdf5": ("hdf5", "hdf5"),
    "aloha-hdf5": ("aloha", "hdf5"),
    "robomimic": ("robomimic", "hdf5"),
    "droid": ("droid", "hdf5"),
    "diffusion-policy": ("diffusion_policy", ""),
    "rosbag": ("ros_bag", "ros"),
}
_KNOWN = (
    "LeRobot datasets (meta/info.json); the HDF5 of ALOHA, robomimic, LIBERO and DROID; "
    "the Zarr of Diffusion Policy and UMI; and .bag, .db3 and .mcap bags"
)
_NOT_READ = {
    ".tfrecord": "RLDS files: convert them to LeRobot's format",
    ".parquet": "Parquet tables, but no meta/info.json above them: name the dataset's own folder",
    ".rrd": "Rerun recordings",
    **dict.fromkeys((".pkl", ".pickle"), "pickles, which are not safe to read"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".7z"), "archives: unpack them"),
}


class SourceEpisode(NamedTuple):
    """All that a worker needs to read one episode, on any machine that sees `path`."""

    name: str
    format: str
    path: Path
    where: object

    @contextmanager
    def read(
        self, rate_hz: float | None = None, description: Description = UNDESCRIBED
    ) -> Iterator[Take]:
        with reader(self.format).read(self.path, self.where, rate_hz, description) as take:
            if self.format != "rosbag":  # its topics are chosen while it is read
                assign_roles(take, description)
            yield take


class Survey(NamedTuple):
    episodes: list[SourceEpisode]
    missing: list[str]
    unreadable: list[tuple[SourceEpisode, RigError]]
    """Datasets whose episodes cannot even be listed, and why."""


def reader(format_name: str) -> ModuleType:
    module, extra = _READERS[format_name]
    return import_extra(f"{__package__}.{module}", f"reading {format_name}", extra)


def explained(error: Exception) -> RigError:
    """Other people's files can make a library raise anything. That is no verdict on them."""
    if isinstance(error, FatalError):
        raise error
    if isinstance(error, RigError):
        return error
    if isinstance(error, OSError) and error.strerror and error.filename:
        return UnsupportedError(f"{error.filename} cannot be used: {error.strerror}")
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return UnsupportedError(
        f"rig's reader broke on it ({cause:.300})", "report that, with the file if you can"
    )


def _is_lerobot(info: Path) -> bool:
    """Other formats have a file of that name too. One that is damaged may be LeRobot's."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        if info.is_file():
            return not {"codebase_version", "features"}.isdisjoint(json.loads(info.read_bytes()))
    return os.path.lexists(info)


def _format_of(path: Path) -> str | None:
    if not path.is_dir():
        if path.name.lower().endswith(".zarr.zip"):
            return "diffusion-policy"
        if path.suffix.lower() in (".hdf5", ".h5"):
            return "hdf5"
        return "rosbag" if ros_files.is_bag_file(path) else None
    if _is_lerobot(path / "meta/info.json"):
        return "lerobot"
    if (path / "meta/episode_ends").is_dir():
        return "diffusion-policy"
    return "rosbag" if ros_files.is_bag_folder(path) else None


def _in_order(path: Path) -> tuple[int, str]:
    return len(path.name), path.name  # episode_2 before episode_10


class _Recording(NamedTuple):
    format: str
    path: Path
    parts: tuple[Path, ...] = ()
    """The files of a bag that was split."""


def _recordings(path: Path, others: Counter[str], top: bool = False) -> Iterator[_Recording]:
    """Counts the files of other formats into `others`."""
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        return
    if format_name := _format_of(path):
        yield _Recording(format_name, path)
    elif not path.is_dir():
        others[path.suffix.lower().partition("-")[0]] += 1  # .tfrecord-00000-of-00002
    elif (top or not path.is_symlink()) and not is_episode(path):
        # Not caches, nor macOS's "._" twins.
        children = sorted(path.glob("[!.]*"), key=_in_order)
        bags = {child for child in children if ros_files.is_bag_file(child) and child.is_file()}
        groups = {parts[0]: parts for parts in ros_files.recordings(bags)}
        for child in children:
            if child in groups:
                yield _Recording("rosbag", child, groups[child])
            elif child not in bags:
                yield from _recordings(child, others)


def survey(source: Path) -> Survey:
    # `normpath` keeps links, and drops "..".
    source = Path(os.path.normpath(local(source, "another recorder's data")))
    if not source.exists():
        raise RigError(f"there is no file or folder {source}")
    others = Counter[str]()
    if not (recordings := list(_recordings(source, others, top=True))):
        held = next((_NOT_READ[end] for end, _ in others.most_common() if end in _NOT_READ), None)
        raise RigError(
            f"there are no episodes in {source} in a format that rig reads: {_KNOWN}"
            + (f". It holds {held}" if held else "")
        )
    found = Survey([], [], [])
    for format_name, path, parts in recordings:
        place = path.relative_to(source)
        try:
            for file in parts or [path]:
                inside(source, file.relative_to(source))
            if format_name == "hdf5":
                format_name = reader("hdf5").format_of(path)
            listing = reader(format_name).list_episodes(path)
        except Exception as error:
            cause = explained(error)
            if len(recordings) == 1:
                what = cause.what if str(path) in cause.what else f"{path}: {cause.what}"
                raise RigError(what, cause.remedy) from None
            found.unreadable.append((SourceEpisode(str(place), format_name, path, None), cause))
            continue
        for name, where in listing.episodes.items():
            # A file that is one episode is known by its own name.
            known_as = place / name if len(recordings) > 1 else name or path.name
            found.episodes.append(SourceEpisode(str(known_as), format_name, path, parts or where))
        found.missing.extend(f"{path}: {lack}" for lack in listing.missing)
    if not (found.episodes or found.unreadable):
        raise RigError("; ".join([f"there are no episodes in {source}", *found.missing]))
    return found

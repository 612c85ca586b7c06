"""Removes an episode whose copy has just been verified, unless the rig still needs it."""

import fcntl
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from rig.catalog.episode import Episode
from rig.catalog.folder import RECENT_TAKES, newest
from rig.daemon.calibration import records
from rig.daemon.operator.tally import Tally, entry_of
from rig.episode.hold import held
from rig.episode.names import IMPORTING, MANIFEST, STORE
from rig.errors import RigError
from rig.storage import durable
from rig.sync.merge import Annotations, is_annotation, read_annotations
from rig.sync.mirror import Mirror
from rig.sync.rate_limiter import RateLimiter
from rig.sync.source import SourceEpisode
from rig.sync.to_folder import files_below

_LEAVING, _FREED = ".leaving", ".freed"
_UNCHECKED_DAYS = 7  # or a rig that has given up its checks would never free anything
_LITTER = (".*.draft", ".DS_Store", "._*", "Thumbs.db")


def data_folder_of(episode: Path) -> Path | None:
    """Returns None for an episode that was moved out of `<data>/episodes/<date>/`."""
    return episode.parents[2] if episode.parent.parent.name == "episodes" else None


def _age_days(source: SourceEpisode) -> float:
    return (time.time_ns() - source.metadata.start_ns) / 86_400e9


def _is_locked(descriptor: int, kind: int) -> bool:
    """Tells whether another holds the lock, and otherwise takes it."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextmanager
def one_sync_at_a_time(episode: Path, limiter: RateLimiter) -> Iterator[None]:
    # On the store, since the lock on the episode's folder would hold up the writers of labels.
    descriptor = os.open(episode / STORE, os.O_RDONLY)
    try:
        while _is_locked(descriptor, fcntl.LOCK_EX):
            limiter.wait()
        yield
    finally:
        os.close(descriptor)


class RigNeeds:
    """What the rig that records into a data folder still wants of its episodes."""

    def __init__(self, data: Path) -> None:
        self._tally = Tally(data)
        self._recent: set[str] = set()
        descriptor = os.open(data, os.O_RDONLY)
        has_daemon = _is_locked(descriptor, fcntl.LOCK_SH)
        os.close(descriptor)
        if has_daemon:
            self._recent = {episode.id for episode in newest(data, RECENT_TAKES)}
        self._latest_results = {check.rig: check.latest for check in records.read_checks(data)}

    def is_recent(self, episode_id: str) -> bool:
        return episode_id in self._recent

    def reason(self, source: SourceEpisode) -> str | None:
        if self.is_recent(source.id):
            return "among the last takes of a running rig, which its operator may relabel"
        # A check that finds a camera moved flags the episodes since it was last in place.
        cameras = self._latest_results.get(source.metadata.rig, {}).values()
        settled_ns = [camera.t_ns if camera.has_drifted else camera.good_ns for camera in cameras]
        unchecked = source.metadata.stop_ns > min(settled_ns, default=math.inf)
        if unchecked and _age_days(source) < _UNCHECKED_DAYS:
            return "newer than the last good check of the cameras; run `rig calibrate check`"
        return None

    def remember(self, episode: Episode) -> None:
        """A task's progress goes on counting it, as it is labelled now."""
        if self._tally.entries:
            self._tally.append([entry_of(episode)])


def reason_to_keep(source: SourceEpisode, top: Path, keep_days: float) -> str | None:
    if keep_days and _age_days(source) < keep_days:
        return "younger than --keep-days"
    real, own = source.path.resolve(), (top.resolve(), (top / "episodes").resolve())
    if source.path.is_symlink() or not any(map(real.is_relative_to, own)):
        return "only linked from this folder"
    for name, entry in files_below(source.path):
        known = name in source.files or name == MANIFEST or is_annotation(name)
        if not (known or any(fnmatch(entry.name, pattern) for pattern in _LITTER)):
            return f"holding {name}, which is no part of an episode and is not copied"
    return None


def remove(mirror: Mirror, verified: Annotations) -> bool:
    """Returns False, with nothing changed, if a label has come since the copy was verified."""
    path = mirror.source.path
    with held(path, alone=True):
        if read_annotations(path) != verified:
            return False
        leaving = hide(path)
    # Were the copy this very folder by another road, or freed in turn by a sync the other way
    # round, it would now be gone too.
    try:
        if not mirror.exists():
            raise RigError(f"{mirror.target} vanished with {path}, so it is no copy; both are kept")
    except BaseException:
        _put_back(leaving)
        raise
    delete(leaving)
    return True


def hide(episode: Path) -> Path:
    """Moves an episode to where no listing looks. After a kill it is put back."""
    leaving = episode.with_name(f".{episode.name}{_LEAVING}") / IMPORTING
    leaving.parent.mkdir(exist_ok=True)
    return episode.rename(leaving)


def delete(leaving: Path) -> None:
    """Deletes a hidden episode. After a kill the deletion is finished."""
    freed = leaving.parent.rename(leaving.parent.with_suffix(_FREED))
    durable.sync(freed.parent)  # or a power cut could bring back half an episode
    while freed.exists():
        with suppress(FileNotFoundError):  # a sync that has just begun is helping
            shutil.rmtree(freed)


def _put_back(leaving: Path) -> None:
    leaving.rename(leaving.parent.with_name(leaving.parent.stem[1:]))
    leaving.parent.rmdir()


def finish_cut_off(days: Iterable[Path], limiter: RateLimiter) -> bool:
    """After a kill, removes what was decided on and puts back the rest. Says if any came back."""
    returned = False
    for day in days:
        for path in day.glob(f".*{_LEAVING}/{IMPORTING}"):
            with suppress(FileNotFoundError), one_sync_at_a_time(path, limiter):
                _put_back(path)
                returned = True
        for path in day.glob(f".*{_FREED}/{IMPORTING}"):
            shutil.rmtree(path.parent, ignore_errors=True)
    return returned

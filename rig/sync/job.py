"""One run of `rig sync`. A fault of one episode is named, and the others go on."""

import errno
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from rig.catalog import sync_history as history
from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.scan import scan
from rig.catalog.selection import Selection, select
from rig.errors import DamagedError, FatalError, RigError, StorageError
from rig.storage.location import Location
from rig.storage.s3 import CONNECTIONS
from rig.sync import free
from rig.sync.calibration import send_calibrations
from rig.sync.destination import Destination
from rig.sync.merge import Counts
from rig.sync.mirror import Mirror
from rig.sync.rate_limiter import FILE_BYTES, RateLimiter
from rig.sync.source import SourceEpisode
from rig.sync.to_bucket import Bucket
from rig.sync.to_folder import Folder
from rig.sync.tombstones import is_purged_at, send_tombstones

_EPISODES_AT_ONCE = 4


@dataclass(frozen=True)
class Options:
    verify: bool = False
    free: bool = False
    keep_days: float = 0
    bytes_per_s: float = math.inf
    take_bytes_per_s: float = math.inf
    dry_run: bool = False
    selection: Selection = field(default_factory=Selection)


class EpisodeResult(Counts):
    id: str
    path: str
    copy: str | None = None
    state: Literal["copied", "present", "purged", "failed"] = "present"
    verified: bool = False
    freed: bool = False
    kept: str | None = None
    """Why it was not freed."""
    error: str | None = None
    size_bytes: int = 0


class Job:
    def __init__(self, top: Path, address: Location, options: Options) -> None:
        """Raises, with nothing copied, if either side is unfit."""
        self._top, self._options = top, options
        if not top.is_dir():
            raise RigError(f"there is no folder {top}; give the rig's data folder")
        # These two options say only what is usable, and a sync copies the rest too.
        self._is_whole = replace(options.selection, unreviewed=False, all=False) == Selection()
        if self._is_whole and not options.dry_run:
            history.note(top, address, tried_ns=time.time_ns())
        self.destination = self._open(address)
        self.episodes = self._find()
        self._data_folders = {*filter(None, map(free.data_folder_of, self.episodes)), top}
        self._limiter = RateLimiter(
            self._data_folders, options.bytes_per_s, options.take_bytes_per_s
        )
        if not options.dry_run:
            days = {*top.glob("episodes/*/"), *(path.parent for path in self.episodes), top}
            if free.finish_cut_off(days, self._limiter):
                self.episodes = self._find()
        self._needs = {data: free.RigNeeds(data) for data in self._data_folders if options.free}

    def _find(self) -> list[Path]:
        if self._is_whole:  # also those with a damaged label, which the copy may mend
            versions, self._unreadable = scan(self._top)
            paths = list(versions)
        else:
            rows, self._unreadable = list_episodes(self._top)
            selected = select(rows, self._options.selection)
            rows = selected.usable if self._options.selection.best else selected.matching
            paths = [path for row in rows for path in (row.path, *row.copies)]
        return sorted(map(Path, paths), key=lambda path: path.name)

    def _open(self, address: Location) -> Destination[Any]:
        if not isinstance(address, Path):
            (bucket := Bucket(address)).check()
            return bucket
        before = history.read_syncs(self._top).get(str(address))
        folder = Folder(address, self._top, before.device if before else None)
        if not self._options.dry_run:
            folder.prepare()
            history.note(self._top, address, device=folder.device)
        return folder

    def run(self) -> Iterator[EpisodeResult]:
        """Yields each episode's result, oldest first."""
        failed, began_ns = len(self._unreadable), time.time_ns()
        for path, reason in self._unreadable:
            yield EpisodeResult(Path(path).name, path, state="failed", error=reason)
        with (
            ThreadPoolExecutor(CONNECTIONS) as self._files,
            ThreadPoolExecutor(_EPISODES_AT_ONCE) as episodes,
        ):
            try:
                for result in filter(None, episodes.map(self._attempt, self.episodes)):
                    failed += result.state == "failed"
                    yield result
            except BaseException:
                self._limiter.stop()
                episodes.shutdown(cancel_futures=True)
                raise
        if self._options.dry_run:
            return
        for data in self._data_folders:
            send_calibrations(data, self.destination, self._limiter, self._options.verify)
            send_tombstones(data, self.destination)
        if self._is_whole:  # or the metrics would say that all is safe
            success = {} if failed else {"succeeded_ns": began_ns}
            history.note(self._top, self.destination.top, failed=failed, **success)

    def _attempt(self, path: Path) -> EpisodeResult | None:
        """Returns None if another sync has freed it."""
        result = EpisodeResult(path.name, str(path))
        try:
            self._limiter.spend(FILE_BYTES)
            with free.one_sync_at_a_time(path, self._limiter):
                self._sync(path, result)
            return result
        except FatalError:
            raise
        except (RigError, OSError) as error:
            if not (path.exists() or result.copy):
                return None
            self._end_if_general(error)
            result.state, result.error = "failed", _describe(error)
            return result

    def _end_if_general(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise FatalError(
                f"there is no room left in {self.destination.top}; make some, and sync again"
            )
        if isinstance(error, OSError | StorageError):
            self.destination.check()

    def _sync(self, path: Path, result: EpisodeResult) -> None:
        options, source = self._options, SourceEpisode(path, self._limiter)
        mirror = Mirror(source, self.destination, self._files, result)
        result.id, result.copy, result.size_bytes = source.id, str(mirror.target), source.size_bytes
        needs = self._needs.get(free.data_folder_of(path) or Path())
        if options.free:
            result.kept = free.reason_to_keep(source, self._top, options.keep_days)
            result.kept = result.kept or (needs.reason(source) if needs else None)
        freeing = options.free and not result.kept
        if options.dry_run:
            if not mirror.exists():
                purged = is_purged_at(self.destination.top, source, dry_run=True)
                result.state = "purged" if purged else "copied"
            result.freed = freeing and result.state != "purged"
            return
        result.state = mirror.update()
        if result.state == "purged":
            result.copy = None
            return
        if options.verify or freeing:
            annotations, result.verified = mirror.verify(), True
        if freeing:
            if needs:
                needs.remember(Episode(path))
            result.freed = free.remove(mirror, annotations)
            result.kept = None if result.freed else "labelled just now; the next sync frees it"
        elif options.verify:
            try:
                source.verify()
            except DamagedError as error:
                raise DamagedError(f"{error}: the one at {mirror.target} is intact") from None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)

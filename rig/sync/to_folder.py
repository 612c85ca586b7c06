"""A destination on a disk or a NAS. A copy is built out of sight, and renamed into place."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rig.episode.names import IMPORTING, MANIFEST, STORE
from rig.errors import FatalError, RigError
from rig.storage import durable
from rig.storage.location import FileInfo, blocks
from rig.sync.destination import Destination, Listing, UnreliableError
from rig.sync.source import Blocks, SourceEpisode

FSTAB = Path("/etc/fstab")
# More unwritten data than this would hold up the recorder's next flush on a shared disk.
_FLUSH_BYTES = 16 << 20
_ABANDONED_S = 86_400


def files_below(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Links are listed, not followed."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from files_below(folder / entry.name, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry


def _is_within(inner: Path, outer: Path) -> bool:
    """Compares by identity, which sees through links and bind mounts."""
    real = inner.resolve()
    return outer.exists() and any(
        folder.exists() and folder.samefile(outer) for folder in (real, *real.parents)
    )


def _unmounted_parent(folder: Path) -> Path | None:
    for line in FSTAB.read_text(errors="replace").splitlines() if FSTAB.exists() else ():
        if len(fields := line.partition("#")[0].split()) > 1:
            point = Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[1]))
            if folder.resolve().is_relative_to(point) and not os.path.ismount(point):
                return point
    return None


class Folder(Destination[Path]):
    def __init__(self, top: Path, source: Path, device_before: int | None) -> None:
        """Refuses what is no second place. `device_before` is its disk at the last sync."""
        super().__init__(top)
        self._episodes = top / "episodes"
        self._drafts = self._episodes / IMPORTING
        if _is_within(self._episodes, source / "episodes") or _is_within(self._episodes, source):
            raise RigError(f"{top} is {source} or lies inside it; give a folder elsewhere")
        if _is_within(source, self._episodes):
            raise RigError(f"{source} is already a part of {top}; give a folder elsewhere")
        if top.exists() and not top.is_dir():
            raise RigError(f"{top} is a file; give a folder")
        nearest = next(filter(Path.exists, (self._episodes, top, *top.parents)))
        self.device = nearest.stat().st_dev
        self.shares_disk = self.device == source.stat().st_dev
        if nearest == self._episodes:
            return
        # A NAS that is not mounted is an empty folder on the rig's own disk.
        remedy = f"mount it, or to start afresh there make the folder {self._episodes}"
        if point := _unmounted_parent(top):
            raise RigError(f"{point} is in {FSTAB} and is not mounted; {remedy}")
        if device_before not in (None, self.device):
            raise RigError(f"{top} is not on the disk that it was on at the last sync; {remedy}")
        if nearest not in (top, top.parent):
            raise RigError(f"there is no folder {top.parent}; {remedy}")

    def prepare(self) -> None:
        durable.make_folder(self._episodes)
        for draft in self._drafts.glob("*.draft"):
            with suppress(OSError):  # another rig's, or just finished
                if time.time() - draft.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(draft) if draft.is_dir() else draft.unlink()

    def check(self) -> None:
        if not self._episodes.is_dir():
            raise FatalError(f"{self._episodes} has gone; mount it, and sync again")

    def _staging(self, source: SourceEpisode) -> Path:
        """Two syncs of one episode share it: each only ever puts checked files in it."""
        return self._drafts / source.key

    def _new_draft(self) -> Path:
        return self._drafts / f"{uuid.uuid4().hex}.draft"

    def listing(self, source: SourceEpisode, place: Path) -> Listing:
        if not place.exists():
            return {}
        found = dict(files_below(place))
        is_source = os.path.samestat(place.stat(), source.stat)
        if is_source or any(entry.is_symlink() for entry in found.values()):
            raise RigError(f"{place} is made of links, and is no copy; remove the links")
        return {name: FileInfo(False, entry.stat().st_size, "") for name, entry in found.items()}

    def is_published(self, found: Listing) -> bool:
        return bool(found)

    def begin(self, source: SourceEpisode, target: Path, found: Listing) -> Path:
        self.check()
        place, disk = self._staging(source), shutil.disk_usage(self._episodes)
        for_takes = min(4e9, disk.total / 10) if self.shares_disk else 0  # twice the usual reserve
        begun_bytes = sum(file.size_bytes for file in self.listing(source, place).values())
        if disk.free - for_takes < source.size_bytes - begun_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if begun_bytes:
            source.verify()  # or each sync would read the part back, and fail at the same damage
        durable.make_folder(place / STORE)
        return place

    @contextmanager
    def _drafted(self, path: Path, content: Blocks, mode: int) -> Iterator[Path]:
        """Gives a file of that content to read back, and then puts it in place."""
        self.check()
        # Not beside `path`, where a kill or another sync's rename would leave it in the episode.
        draft = self._new_draft()
        for folder in (self._drafts, path.parent):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                for block in content:
                    if file.write(block) > file.tell() % _FLUSH_BYTES:
                        os.fdatasync(file)
            yield draft
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def put(self, source: SourceEpisode, name: str, place: Path) -> None:
        with self._drafted(place / name, source.read(name), durable.READ_ONLY) as draft:
            if not source.matches(name, self.read_back(draft)):
                raise UnreliableError(self.top)

    def write(self, path: Path, content: bytes, mode: int) -> None:
        durable.make_folder(path.parent)
        with self._drafted(path, [content], mode) as draft:
            if self.read_small(draft) != content:
                raise UnreliableError(self.top)
        durable.sync(path.parent)

    def publish(self, source: SourceEpisode, place: Path, target: Path) -> None:
        durable.sync_all(place.rglob("*/"))
        self.write(place / MANIFEST, source.manifest, durable.READ_ONLY)
        if source.files.keys() - self.listing(source, place).keys():
            raise RigError(f"files were removed from {place} while it was made; sync again")
        durable.make_folder(target.parent)
        place.rename(target)
        durable.sync(target.parent)

    def tidy(self, source: SourceEpisode, target: Path, found: Listing) -> None:
        # Renamed first: by a name in its cache, an NFS client could still reach the published copy.
        with suppress(OSError):
            shutil.rmtree(self._staging(source).rename(self._new_draft()))

    def read_back(self, path: Path) -> Iterator[bytes | memoryview]:
        with path.open("rb") as file:
            os.fsync(file)  # the kernel drops only pages that are on the disk
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield from blocks(path)

    def settle(self, target: Path) -> None:
        durable.sync_all([*target.rglob("*/"), *(target, *target.parents)[:4]])

"""The episode to be copied, and the checksums that both of its copies answer to."""

import errno
import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import msgspec

from rig.episode.names import MANIFEST, STORE
from rig.episode.store import Manifest, SealedFile, Store
from rig.errors import DamagedError
from rig.storage.location import blocks
from rig.sync.rate_limiter import FILE_BYTES, RateLimiter

Blocks = Iterable[bytes | memoryview]
ROOT = f"{STORE}/zarr.json"


class _Metadata(msgspec.Struct):
    """The little that a sync needs, so that it also copies episodes of a later format."""

    id: str
    start_ns: int
    stop_ns: int = 0
    rig: str | None = None


def files_in(manifest: bytes) -> dict[str, SealedFile]:
    return msgspec.json.decode(manifest, type=Manifest).files


class SourceEpisode:
    def __init__(self, path: Path, limiter: RateLimiter) -> None:
        self.path, self._limiter = path, limiter
        store, self.stat = Store(path), path.stat()
        self.metadata = store.attributes("", _Metadata)
        self.id, self.size_bytes = self.metadata.id, store.size_bytes
        self.manifest = (path / MANIFEST).read_bytes()
        self.files = files_in(self.manifest)
        self.key = f"{self.id}-{hashlib.sha256(self.manifest).hexdigest()[:16]}"
        """Differs for other content under the same id."""
        # The id and the files' names become paths at the destination.
        if not re.fullmatch(r"\d{8}-[\w-]{1,100}", self.id, re.ASCII):
            raise DamagedError(f"{path} has the id {self.id!r}, which rig does not give; move it")
        for name in self.files:
            if name.startswith("/") or "\0" in name or ".." in PurePosixPath(name).parts:
                raise DamagedError(f"{path / MANIFEST} names {name!r}; restore it from a copy")

    def _checked(
        self, name: str, content: Blocks, is_local: bool = False
    ) -> Iterator[bytes | memoryview]:
        size_bytes = crc32 = 0
        self._limiter.spend(FILE_BYTES, is_local)
        for block in content:
            self._limiter.spend(len(block), is_local)
            size_bytes, crc32 = size_bytes + len(block), zlib.crc32(block, crc32)
            yield block
        if SealedFile(size_bytes, crc32) != self.files[name]:
            raise self._damaged(name, f"does not match {MANIFEST}")

    def _damaged(self, name: str, how: str) -> DamagedError:
        return DamagedError(f"{self.path / name} {how}; restore the episode from a copy")

    def read(self, name: str, is_local: bool = False) -> Iterator[bytes | memoryview]:
        """Raises DamagedError in place of ending, unless it gave what was sealed."""
        try:
            yield from self._checked(name, blocks(self.path / name), is_local)
        except OSError as error:
            raise self._damaged(name, f"cannot be read ({error.strerror})") from None

    def matches(self, name: str, content: Blocks) -> bool:
        try:
            for _ in self._checked(name, content):
                pass
        except DamagedError, FileNotFoundError:
            return False
        except OSError as error:
            if error.errno != errno.EIO:  # a bad sector is damage too
                raise
            return False
        return True

    def verify(self) -> None:
        for name in self.files:
            for _ in self.read(name, is_local=True):
                pass

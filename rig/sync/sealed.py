"""The episode to be copied, and the checksums that both of its copies answer to."""

import errno
import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from rig.episode.names import MANIFEST, STORE
from rig.episode.store import Store
from rig.errors import DamagedError
from rig.storage.location import blocks
from rig.sync.pace import FILE_BYTES, Pace

Blocks = Iterable[bytes | memoryview]
ROOT = f"{STORE}/zarr.json"


class Sealed:
    def __init__(self, path: Path, pace: Pace) -> None:
        self.path, self._pace = path, pace
        store, self.stat = Store(path), path.stat()
        self.attrs: dict[str, Any] = store.metadata("")["attributes"]
        self.id, self.size_bytes = str(self.attrs.get("id")), store.size_bytes
        self.manifest = (path / MANIFEST).read_bytes()
        self.files: dict[str, dict[str, int]] = json.loads(self.manifest)["files"]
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
        self._pace.spend(FILE_BYTES, is_local)
        for block in content:
            self._pace.spend(len(block), is_local)
            size_bytes, crc32 = size_bytes + len(block), zlib.crc32(block, crc32)
            yield block
        if (size_bytes, crc32) != (self.files[name]["bytes"], self.files[name]["crc32"]):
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
        except (DamagedError, FileNotFoundError):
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

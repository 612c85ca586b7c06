"""The files of a sealed episode. Nothing leaves here unless its checksum holds."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import MANIFEST, chunk_file
from rig.episode.zarr_nodes import ZSTD, metadata_file
from rig.errors import DamagedError


class Store:
    """Holds no file open, so it is safe to fork and to pickle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            listed = json.loads((path / MANIFEST).read_bytes())["files"]
            self._files = {name: (it["bytes"], it["crc32"]) for name, it in listed.items()}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise self._damaged(MANIFEST, "is missing or unreadable") from None

    @property
    def size_bytes(self) -> int:
        return sum(size_bytes for size_bytes, _ in self._files.values())

    def _damaged(self, name: str, how: str = "does not match its checksum") -> DamagedError:
        return DamagedError(f"{self.path / name} {how}; restore the episode from a copy")

    def _entry(self, name: str) -> tuple[int, int]:
        if name not in self._files:
            raise self._damaged(name, "is not in the manifest")
        return self._files[name]

    def read_range(self, name: str, start: int, end: int, crc_before: int, crc_after: int) -> bytes:
        """The CRCs are the file's running ones at `start` and `end`."""
        try:
            with (self.path / name).open("rb") as file:
                file.seek(start)
                content = file.read(end - start)
        except FileNotFoundError:
            raise self._damaged(name, "is missing") from None
        if len(content) != end - start or zlib.crc32(content, crc_before) != crc_after:
            raise self._damaged(name)
        return content

    def read(self, name: str) -> bytes:
        size_bytes, crc32 = self._entry(name)
        return self.read_range(name, 0, size_bytes, 0, crc32)

    def has(self, node: str) -> bool:
        return metadata_file(node) in self._files

    def metadata(self, node: str) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.read(metadata_file(node)))
        return document

    def column(self, node: str) -> NDArray[Any]:
        """Read-only."""
        metadata = self.metadata(node)
        shape = metadata["shape"]
        content = ZSTD.decode(self.read(chunk_file(node, len(shape)))) if shape[0] else b""
        return np.frombuffer(content, metadata["data_type"]).reshape(shape)

    def damage(self) -> list[str]:
        """Reads every sealed file, and says what is wrong with each that has changed."""
        found = []
        block = memoryview(bytearray(1 << 20))
        for name, expected in self._files.items():
            size_bytes = crc32 = 0
            try:
                with (self.path / name).open("rb", buffering=0) as file:
                    while count := file.readinto(block):
                        size_bytes, crc32 = size_bytes + count, zlib.crc32(block[:count], crc32)
            except OSError as error:
                found.append(f"{name}: {error.strerror}")
                continue
            if size_bytes != expected[0]:
                found.append(f"{name} has {size_bytes} bytes, not {expected[0]}")
            elif crc32 != expected[1]:
                found.append(f"{name} does not match its checksum")
        return found

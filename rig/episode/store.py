"""The files of a sealed episode. Nothing leaves here unless its checksum holds."""

import json
import zlib
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import chunk_file
from rig.episode.names import MANIFEST
from rig.episode.zarr_nodes import ZSTD, metadata_file
from rig.errors import DamagedError
from rig.storage.location import Location, RemotePath, blocks, each, read_range
from rig.storage.read_ahead import read_ahead

_KEPT_BYTES = 1 << 20  # the checks read the small files next, and need not fetch them again


class SealedFile(msgspec.Struct, frozen=True):
    bytes: Annotated[int, msgspec.Meta(ge=0)]
    crc32: Annotated[int, msgspec.Meta(ge=0)]


class Manifest(msgspec.Struct, frozen=True):
    files: dict[str, SealedFile]


class Store:
    """A store holds no file open, so it is safe to fork and to pickle."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._fetched: dict[str, bytes] = {}
        try:
            manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=Manifest)
            self._files = {name: (file.bytes, file.crc32) for name, file in manifest.files.items()}
        except FileNotFoundError, ValueError:
            raise self._damaged(MANIFEST, "is missing or unreadable") from None

    @property
    def size_bytes(self) -> int:
        return sum(size_bytes for size_bytes, _ in self._files.values())

    def _damaged(self, name: str, how: str = "does not match manifest.json") -> DamagedError:
        return DamagedError(f"{self.path / name} {how}", "restore the episode from a copy")

    def _entry(self, name: str) -> tuple[int, int]:
        if name not in self._files:
            raise self._damaged(name, "is not in the manifest")
        return self._files[name]

    def read_range(self, name: str, start: int, end: int, crc_before: int, crc_after: int) -> bytes:
        """The CRCs are the file's running ones at `start` and `end`."""
        try:
            if name in self._fetched:
                content = self._fetched[name][start:end]
            elif isinstance(self.path, RemotePath):
                content = read_ahead(self, self.path / name, start, end)
            else:
                content = read_range(f"{self.path}/{name}", start, end)
        except FileNotFoundError:
            raise self._damaged(name, "is missing") from None
        if len(content) != end - start or zlib.crc32(content, crc_before) != crc_after:
            raise self._damaged(name)
        return content

    def read(self, name: str) -> bytes:
        size_bytes, crc32 = self._entry(name)
        return self.read_range(name, 0, size_bytes, 0, crc32)

    def has(self, node: str) -> bool:
        # By either file, so that one damaged name in the manifest cannot hide a column.
        names = metadata_file(node), chunk_file(node, 1), chunk_file(node, 2)
        return any(name in self._files for name in names)

    def metadata(self, node: str) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.read(metadata_file(node)))
        return document

    def attributes[T](self, node: str, record_type: type[T]) -> T:
        return self.decoded(node, self.metadata(node).get("attributes"), record_type)

    def decoded[T](self, node: str, attributes: object, record_type: type[T]) -> T:
        """Returns a group's attributes as their declared type."""
        try:
            return msgspec.convert(attributes, record_type)
        except ValueError as error:
            how = f"does not follow the format ({error})"
            raise self._damaged(metadata_file(node), how) from None

    def column(self, node: str) -> NDArray[Any]:
        """Returns a small array, read-only."""
        metadata = self.metadata(node)
        shape = metadata["shape"]
        content = ZSTD.decode(self.read(chunk_file(node, len(shape)))) if shape[0] else b""
        return np.frombuffer(content, metadata["data_type"]).reshape(shape)

    def damage(self) -> list[str]:
        """Reads every sealed file, and says what is wrong with each that has changed."""
        places = {self.path / name: name for name in self._files}
        return list(filter(None, each(lambda path: self._fault(path, places[path]), places)))

    def _fault(self, path: Location, name: str) -> str | None:
        (expected_bytes, expected_crc32), size_bytes, crc32 = self._files[name], 0, 0
        try:
            for block in blocks(path):
                size_bytes, crc32 = size_bytes + len(block), zlib.crc32(block, crc32)
        except OSError as error:
            return f"{name}: {error.strerror}"
        if size_bytes != expected_bytes:
            return f"{name} has {size_bytes} bytes, not {expected_bytes}"
        if crc32 != expected_crc32:
            return f"{name} does not match manifest.json"
        if isinstance(path, RemotePath) and len(block) == size_bytes <= _KEPT_BYTES:
            self._fetched[name] = bytes(block)
        return None

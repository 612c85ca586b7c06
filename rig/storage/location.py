"""Where episodes lie: in a folder, or at `s3://bucket/prefix`. A folder needs no library."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from rig.errors import RigError
from rig.storage import durable, s3

_REMOTE_BLOCK_BYTES = 8 << 20
_SCHEME = re.compile(r"([a-z][a-z0-9+]+):/+", re.IGNORECASE)  # `Path` makes one slash of two


class FileInfo(NamedTuple):
    is_dir: bool
    size_bytes: int
    version: str
    """Changes whenever the file's content does."""


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `Path` that episodes need. It is only a name, so it forks and pickles.

    A fault of the storage raises StorageError, and never reads as a file's absence.
    """

    key: str
    """`bucket/prefix/name`"""

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(f"{self.key}/{name}")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> RemotePath:
        return RemotePath(self.key.rpartition("/")[0] or self.key)

    def session(self) -> AbstractContextManager[Any]:
        """Gives the fsspec file system, whose name for this path is `key`."""
        return s3.session(str(self))

    def read_range(self, start: int, end: int) -> bytes:
        """Reads a range of bytes, or fewer if the file ends first."""
        try:
            with self.session() as files:
                return bytes(files.cat_file(self.key, start=start, end=end)) if end > start else b""
        except EOFError:
            return b""

    def read_bytes(self) -> bytes:
        with self.session() as files:
            return bytes(files.cat_file(self.key))

    def write_bytes(self, content: bytes) -> None:
        """Readers see the old file or the whole new one."""
        with self.session() as files:
            files.pipe_file(self.key, content)

    def _listed(self, ending: str, **options: Any) -> Iterator[tuple[str, FileInfo]]:
        """Yields what follows `key + ending` in the names that begin so.

        Not by fsspec's `find` or `exists`, which take a refused listing for an empty one.
        """
        bucket, _, prefix = self.key.partition("/")
        prefix += ending if prefix else ""
        while True:
            with self.session() as files:
                page = files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **options)
            for file in page.get("Contents", ()):
                yield (
                    file["Key"][len(prefix) :],
                    FileInfo(False, file["Size"], file.get("ETag", "")),
                )
            for folder in page.get("CommonPrefixes", ()):
                yield folder["Prefix"][len(prefix) : -1], FileInfo(True, 0, "")
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def entries(self, deep: bool = False) -> dict[str, FileInfo]:
        """Returns what lies directly below, or with `deep` every file, by relative name."""
        found = self._listed("/") if deep else self._listed("/", Delimiter="/")
        return {name: info for name, info in found if name[-1:] not in ("", "/")}  # no markers

    def glob(self, pattern: str) -> list[RemotePath]:
        """Returns the matches that lie directly below."""
        return [self / name for name in self.entries() if fnmatchcase(name, pattern)]

    def is_dir(self) -> bool:
        return any(self._listed("/", MaxKeys=1)) or "/" not in self.key  # an empty bucket

    def exists(self) -> bool:
        return self.is_dir() or next(self._listed("", MaxKeys=1), [None])[0] == ""


Location = Path | RemotePath
Address = str | os.PathLike[str] | RemotePath


def locate(address: Address) -> Location:
    """Returns an absolute `Path`, or a `RemotePath`. Nothing is opened."""
    if isinstance(address, RemotePath):
        return address
    text = os.fspath(address)
    if not (found := _SCHEME.match(text)):
        return Path(text).expanduser().absolute()
    # These errors do not repeat the address, which may hold a secret.
    if (scheme := found[1].lower()) != "s3":
        raise RigError(
            f"rig does not open {scheme}:// addresses; give a folder or s3://bucket/prefix, "
            "with AWS_ENDPOINT_URL for storage other than Amazon's"
        )
    parts = [part for part in text[found.end() :].split("/") if part not in ("", ".")]
    if not (parts and re.fullmatch(r"[\w.-]+", parts[0], re.ASCII)) or "?" in text or ".." in parts:
        raise RigError(
            "an address looks like s3://bucket/prefix; the server goes in AWS_ENDPOINT_URL, and "
            "credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return RemotePath("/".join(parts))


def local(address: Address, what: str) -> Path:
    """Returns a path on a file system. `Path` would make a folder named "s3:" of an address."""
    if found := _SCHEME.match(str(address)):
        raise RigError(f"{what} must be on a disk or a mounted share, not at {found[1]}://")
    return Path(str(address)).expanduser().absolute()


def read_range(path: Location | str, start: int, end: int) -> bytes:
    """Reads a range of bytes, or fewer if the file ends first."""
    if isinstance(path, RemotePath):
        return path.read_range(start, end)
    with open(path, "rb") as file:  # noqa: PTH123  (making a Path costs as much as a small read)
        file.seek(start)
        return file.read(end - start)


def blocks(path: Location) -> Iterator[bytes | memoryview]:
    """Yields a whole file of any size. A block holds until the next is taken."""
    if isinstance(path, RemotePath):
        start, size_bytes = 0, _REMOTE_BLOCK_BYTES
        while size_bytes == _REMOTE_BLOCK_BYTES:
            yield (content := path.read_range(start, start + _REMOTE_BLOCK_BYTES))
            start += (size_bytes := len(content))
        return
    with path.open("rb", buffering=0) as file:
        block = memoryview(bytearray(min(1 << 20, os.fstat(file.fileno()).st_size + 1)))
        while count := file.readinto(block):
            yield block[:count]


def replace_file(path: Location, content: bytes, mode: int = 0o666) -> None:
    """Writes a file durably. Readers see the old file or the whole new one."""
    if isinstance(path, RemotePath):
        path.write_bytes(content)
    else:
        durable.replace_file(path, content, mode)


def each[In, Out](
    function: Callable[[In], Out], inputs: Iterable[In], is_remote: bool = False
) -> list[Out]:
    """Maps a function, side by side for what is remote, whose time goes in waiting."""
    paths = list(inputs)
    if len(paths) < 2 or not (is_remote or isinstance(paths[0], RemotePath)):
        return list(map(function, paths))
    with ThreadPoolExecutor(s3.CONNECTIONS) as pool:
        return list(pool.map(function, paths))

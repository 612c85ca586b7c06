"""Opens the arrays of a Zarr folder or zip file, with the image codecs that robot data uses."""

import json
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore, ZipStore

from rig.errors import RigError
from rig.exchange.imports.arrays import MAX_CHUNK_BYTES, Array
from rig.exchange.imports.take import LeftOutError
from rig.exchange.imports.timing import MAX_STEPS
from rig.exchange.source_errors import UnsupportedError, require_content

_IMAGE_CODECS = "jpegxl", "jpeg2k", "jpeg", "png", "webp"
_METADATA = ".zarray", "zarr.json"
_MAX_METADATA_BYTES = 1 << 24
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError


class _ImageCodec(numcodecs.abc.Codec):  # type: ignore[misc]
    """Diffusion Policy's and UMI's codecs. Their settings matter only to the encoder."""

    def __init__(self, **settings: object) -> None:
        pass

    def encode(self, buf: Any) -> Any:
        raise NotImplementedError

    def decode(self, buf: Any, out: Any = None) -> Any:
        import imagecodecs

        return getattr(imagecodecs, f"{self.codec_id.removeprefix('imagecodecs_')}_decode")(buf)


for _name in _IMAGE_CODECS:
    numcodecs.register_codec(type(_name, (_ImageCodec,), {"codec_id": f"imagecodecs_{_name}"}))


class ZarrFiles:
    """A store. Zarr itself neither says which chunks it lacks, nor why an array does not open."""

    def __init__(
        self, root: Path | zipfile.Path, store: LocalStore | ZipStore, prefix: str
    ) -> None:
        self._root, self._store, self._prefix = root, store, prefix

    def _bytes(self, key: str, most: int = MAX_CHUNK_BYTES) -> bytes:
        with suppress(*_ZIP_ERRORS), (self._root / key).open("rb") as file:
            return file.read(most)
        return b""

    def _json(self, key: str) -> dict[str, object]:
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self._bytes(key, _MAX_METADATA_BYTES)), dict):
                return value
        return {}

    def attributes(self) -> dict[str, object]:
        own = self._json("zarr.json").get("attributes")
        return own if isinstance(own, dict) else self._json(".zattrs")

    def keys(self, group: str) -> list[str]:
        """Returns the arrays in and below a group, by their paths from it."""
        found = []
        for child in (self._root / group).iterdir() if (self._root / group).is_dir() else ():
            key = f"{group}/{child.name}"
            if (child / ".zarray").exists() or "shape" in self._json(f"{key}/zarr.json"):
                found.append(child.name)
            elif child.is_dir() and key.count("/") < 4:
                found += [f"{child.name}/{name}" for name in self.keys(key)]
        return sorted(found)

    def array(self, path: str, key: str, first: int = 0, end: int = MAX_STEPS) -> Array:
        """Returns the rows from `first` to before `end`, as far as it has them."""
        metadata = b"".join(
            self._bytes(f"{path}/{name}", _MAX_METADATA_BYTES) for name in _METADATA
        )
        whole = self._open(path, key, metadata)
        chunks = whole.shards or whole.chunks
        if not whole.shape or not all(whole.shape) or not all(chunks):
            raise LeftOutError("it has no rows")
        if math.prod(chunks) * whole.dtype.itemsize > MAX_CHUNK_BYTES:
            raise UnsupportedError(f"it has chunks of over {MAX_CHUNK_BYTES >> 20} MiB")
        count, step = max(0, min(end, whole.shape[0]) - first), chunks[0]
        places = range(first // step, -(-(first + count) // step))
        across = [range(-(-side // part)) for side, part in zip(whole.shape, chunks, strict=True)]
        if math.prod(map(len, across[1:])) * len(places) > MAX_STEPS:
            raise UnsupportedError(f"it has over {MAX_STEPS:,} chunks")

        def files(place: int) -> Iterator[str]:
            for chunk in product([place], *across[1:]):
                yield f"{path}/{whole.metadata.encode_chunk_key(chunk)}"

        def unwritten() -> NDArray[np.bool_]:
            absent = np.zeros(count, bool)
            for place in places:
                if not all((self._root / file).exists() for file in files(place)):
                    absent[max(place * step - first, 0) : (place + 1) * step - first] = True
            if is_picture and not absent.all():
                _require_imagecodecs()
            return absent

        def read(start: int, stop: int) -> NDArray[Any]:
            try:
                return np.asarray(whole[first + start : first + stop])
            except Exception:  # each codec has errors of its own
                file = self._root / next(files((first + start) // step))
                if isinstance(file, Path) and file.exists():
                    require_content(file)
                raise RigError(f"a chunk of {key} does not decompress") from None

        is_picture = b"imagecodecs_" in metadata
        stored = (self._bytes(file) for place in places for file in files(place))
        shape = (count, *whole.shape[1:])
        return Array(key, shape, whole.dtype, read, unwritten, step, stored if is_picture else None)

    def _open(self, path: str, key: str, metadata: bytes) -> zarr.Array[Any]:
        for name in _METADATA:
            if isinstance(file := self._root / path / name, Path) and file.exists():
                require_content(file)
        unsafe = UnsupportedError(
            f"{key} is stored with pickle, which is not safe to read", "store it without"
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # of metadata that it repairs
                whole = zarr.open_array(self._store, path=self._prefix + path, mode="r")
            is_pickled = "pickle" in repr(whole.metadata).lower()
        except Exception as error:  # whatever the metadata makes Zarr raise
            if b"pickle" in metadata:
                raise unsafe from None
            if "codec" in type(error).__name__.lower():
                raise UnsupportedError(
                    f"{key} is stored with a codec that rig lacks ({error!s:.100})",
                    "store it with Blosc, Zstandard or JPEG XL",
                ) from None
            problem = "is not what Zarr specifies" if metadata else "is missing"
            raise RigError(f"the metadata of {path} {problem}") from None
        # numcodecs would unpickle the chunks, and so run whatever they hold.
        if is_pickled:
            raise unsafe
        return whole


def _require_imagecodecs() -> None:
    try:
        import imagecodecs  # noqa: F401
    except ModuleNotFoundError:
        raise UnsupportedError(
            "its pictures need imagecodecs", "`pip install 'teleop-rig[umi]'` adds it"
        ) from None


@contextmanager
def opened(path: Path) -> Iterator[ZarrFiles]:
    if path.is_dir():
        with LocalStore(path, read_only=True) as folder:
            yield ZarrFiles(path, folder, "")
        return
    require_content(path)
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_ERRORS:
        raise RigError(f"{path.name} is cut off, or no zip file") from None
    with archive, ZipStore(path, mode="r") as store:
        # `zip -r` puts the store's own folder before each name.
        tops = (name.partition("meta/episode_ends/") for name in archive.namelist())
        prefix = min((top for top, found, _ in tops if found), key=len, default=None)
        if prefix is None:
            raise UnsupportedError("it has no meta/episode_ends, so it is no replay buffer")
        yield ZarrFiles(zipfile.Path(archive, prefix), store, prefix)

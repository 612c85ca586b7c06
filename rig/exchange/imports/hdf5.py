"""Opens HDF5 files safely, and tells their layouts apart."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError
from rig.exchange.imports.arrays import MAX_CHUNK_BYTES, Array
from rig.exchange.imports.take import LeftOutError, text_of
from rig.exchange.imports.timing import MAX_STEPS
from rig.exchange.source_errors import OutsideError, UnsupportedError, require_content

DEMO = re.compile(r"demo_?(\d{1,6})")
_LIBRARY_ERRORS = OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError
_MAX_TEXT_BYTES = 1 << 20


def format_of(path: Path) -> str:
    """ALOHA's reader takes all other files, and says why it cannot read one."""
    with suppress(RigError), opened(path) as file:
        if _is_group(file, "data") and any(map(DEMO.fullmatch, names_in(file["data"]))):
            return "robomimic"
        if _is_group(file, "observation") and _is_group(file["observation"], "robot_state"):
            return "droid"
    return "aloha-hdf5"


def _is_group(parent: h5py.Group, name: str) -> bool:
    is_own = isinstance(parent.get(name, getlink=True), h5py.HardLink)
    return is_own and isinstance(parent[name], h5py.Group)


def names_in(parent: h5py.Group) -> list[str]:
    with damage_explained("its list of contents"):
        return [name for name in parent if isinstance(name, str)]


def subgroup(parent: h5py.Group, name: str) -> h5py.Group:
    with damage_explained(name):
        if isinstance(parent.get(name, getlink=True), h5py.ExternalLink):
            raise _outside(name)
        if not _is_group(parent, name):
            raise RigError(f"{name} is not a group")
        return parent[name]


@contextmanager
def damage_explained(what: str) -> Iterator[None]:
    try:
        yield
    except _LIBRARY_ERRORS as error:
        if ("filter" in str(error) and "not registered" in str(error)) or "plugin" in str(error):
            raise UnsupportedError(
                f"{what} is compressed with a filter that HDF5 lacks",
                "store it with gzip: `h5repack -f GZIP=4`",
            ) from None
        raise RigError(f"{what} is damaged in the HDF5 file") from None


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    require_content(path)
    try:
        file = h5py.File(path, "r", locking=False)
    except _LIBRARY_ERRORS as error:
        if sizes := re.search(r"eof = (\d+).*stored_eof = (\d+)", str(error)):
            cause = f"is cut off after {sizes[1]} of its {sizes[2]} bytes"
        elif "signature not found" in str(error):
            cause = "is no HDF5 file"
        else:
            cause = "is damaged, or its recorder never closed it"
        raise RigError(f"{path.name} {cause}") from None
    with file:
        yield file


def _outside(key: str) -> OutsideError:
    return OutsideError(f"{key} leads outside the file", "store its data in the file itself")


def datasets_of(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Returns all datasets below a group, by their paths from it."""
    links: dict[str, object] = {}
    found = {}
    with damage_explained("its list of contents"):
        group.visititems_links(links.__setitem__)
        for key, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                raise _outside(key)
            # A soft link names something that is visited under its own name.
            if isinstance(link, h5py.HardLink) and isinstance(item := group[key], h5py.Dataset):
                if item.is_virtual or item.external:
                    raise _outside(key)
                if item.shape is not None and item.dtype is not None:
                    found[text_of(key)] = item
    return found


def attributes(item: h5py.HLObject) -> Mapping[str, Any]:
    """Returns those that can be read."""
    found = {}
    with suppress(*_LIBRARY_ERRORS):
        for key in item.attrs:
            with suppress(*_LIBRARY_ERRORS):
                found[key] = item.attrs[key]
    return found


def texts_of(dataset: h5py.Dataset) -> list[str] | None:
    """Returns the strings of a small dataset; None if it holds anything else."""
    with suppress(*_LIBRARY_ERRORS):
        is_small = math.prod(dataset.shape) * dataset.dtype.itemsize <= _MAX_TEXT_BYTES
        if h5py.check_string_dtype(dataset.dtype) and is_small:
            return [text_of(value) for value in np.ravel(np.asarray(dataset[()], object))]
    return None


def array_of(key: str, dataset: h5py.Dataset) -> Array:
    if not dataset.shape or not 0 < dataset.shape[0] <= MAX_STEPS:
        raise LeftOutError(f"it does not have 1 to {MAX_STEPS:,} rows")
    with damage_explained(key):
        chunks = dataset.chunks or (1,)
    if math.prod(chunks) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
        raise UnsupportedError(f"it has chunks of over {MAX_CHUNK_BYTES >> 20} MiB")

    def read(first: int, end: int) -> NDArray[Any]:
        with damage_explained(key):
            return np.asarray(dataset[first:end])

    unwritten = partial(_unwritten, key, dataset)
    return Array(key, dataset.shape, dataset.dtype, read, unwritten, chunks[0])


def _unwritten(key: str, dataset: h5py.Dataset) -> NDArray[np.bool_]:
    """A recorder that allots its rows beforehand leaves some without a chunk if it is cut off."""
    with damage_explained(key):
        unwritten = np.ones(len(dataset), bool)
        if not dataset.chunks:
            return unwritten if not dataset.id.get_storage_size() else ~unwritten
        firsts, rows = set(), dataset.chunks[0]
        dataset.id.chunk_iter(lambda chunk: firsts.add(chunk.chunk_offset[0]))
    for first in firsts:
        unwritten[first : first + rows] = False
    return unwritten

"""Reads the samples of one stored stream."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import CHUNK_SAMPLES, Times, data_file
from rig.episode.store import Store
from rig.episode.stream_metadata import StreamMetadata
from rig.episode.zarr_nodes import ZSTD
from rig.streams import StreamSpec


class _Decoders(threading.local):
    """A decoder for each thread and camera, since a dataset has thousands of episodes."""

    def __init__(self) -> None:
        self.by_camera: dict[tuple[str, int, int], tuple[Any, object, int]] = {}


_decoders = _Decoders()


class Stream:
    """A stream is indexed like an array. A damaged sample raises DamagedError."""

    def __init__(self, store: Store, name: str, pairing: Callable[[str], str | None]) -> None:
        self.name, self._store, self._pairing = name, store, pairing
        self._columns: dict[str, NDArray[Any]] = {}

    @cached_property
    def attrs(self) -> dict[str, Any]:
        attributes: dict[str, Any] = self._store.metadata(f"streams/{self.name}")["attributes"]
        return attributes

    @cached_property
    def metadata(self) -> StreamMetadata:
        return self._store.attributes(f"streams/{self.name}", StreamMetadata)

    @cached_property
    def spec(self) -> StreamSpec:
        spec = self.metadata.spec.to_spec()
        if spec.role in ("command", "requested") and not spec.drives:  # format 1 stores no pairing
            return spec.model_copy(update={"drives": self._pairing(self.name)})
        return spec

    @property
    def lost(self) -> dict[str, int]:
        """Counts of samples lost in the `device`, the `bus` or the `recorder`, or `rejected`."""
        return dict(self.metadata.lost)

    @property
    def t_ns(self) -> Times:
        return self.column("t_ns")

    def has_column(self, key: str) -> bool:
        return self._store.has(f"streams/{self.name}/{key}")

    def column(self, key: str) -> NDArray[Any]:
        """A value per sample: `arrival_ns`, `seq`, `lost` and the others of the format."""
        if key not in self._columns:
            self._columns[key] = self._store.column(f"streams/{self.name}/{key}")
        return self._columns[key]

    def __len__(self) -> int:
        return self.metadata.samples

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self._sample, range(len(self)))

    def __repr__(self) -> str:
        return f"<Stream {self.name}: {len(self)} x {self.spec.shape} {self.spec.dtype}>"

    def __getitem__(self, key: int | slice | list[int] | NDArray[Any]) -> NDArray[Any]:
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"{self.name} has {len(self)} samples, and none at {key}")
            return self._sample(int(key) % len(self))
        wanted: Times = np.arange(len(self))[key]
        if len(wanted) and self.metadata.encoding == "raw":
            first = int(wanted.min())
            return np.asarray(self._numbers(first, int(wanted.max()) + 1)[wanted - first])
        samples = np.empty((len(wanted), *self.spec.shape), self.spec.dtype)
        for place, index in enumerate(wanted.tolist()):
            self.read_into(index, samples[place])
        return samples

    def _bytes(self, first: int, end: int) -> bytes:
        ends, crcs = self.column("end_byte"), self.column("crc32")
        start_byte, crc_before = (int(ends[first - 1]), int(crcs[first - 1])) if first else (0, 0)
        shard = data_file(self.name, self.spec.shape)
        return self._store.read_range(
            shard, start_byte, int(ends[end - 1]), crc_before, int(crcs[end - 1])
        )

    def encoded(self, first: int, end: int) -> list[bytes]:
        """The stored bytes of samples `first` to `end - 1`; for H.264, one packet each."""
        content, ends = self._bytes(first, end), self.column("end_byte")[first:end]
        cuts = [0, *(ends - (ends[-1] - len(content))).tolist()]
        return [content[start:stop] for start, stop in pairwise(cuts)]

    def _numbers(self, first: int, end: int) -> NDArray[Any]:
        return np.frombuffer(bytearray(self._bytes(first, end)), "<f8").reshape(end - first, -1)

    def _sample(self, index: int) -> NDArray[Any]:
        if self.metadata.encoding == "raw":
            return self._numbers(index, index + 1).reshape(-1)
        sample = np.empty(self.spec.shape, self.spec.dtype)
        self.read_into(index, sample)
        return sample

    def read_into(self, index: int, image: NDArray[Any]) -> None:
        """Decodes an image into a contiguous array of its shape."""
        if self.metadata.encoding == "h264":
            from rig.episode.h264 import to_rgb  # listing and checking need no codec

            to_rgb(self.i420(index), image)
        else:
            ZSTD.decode(self._bytes(index, index + 1), out=image)

    def i420(self, index: int) -> NDArray[Any]:
        """Returns a frame of an H.264 stream as its three planes, in half the bytes of RGB."""
        from rig.episode.h264 import Decoder

        camera = self.name, self.spec.width, self.spec.height
        # Taken out while in use, so that an error cannot leave a decoder in an unknown state.
        decoder, owner, last = _decoders.by_camera.pop(camera, None) or (Decoder(*camera[1:]), 0, 0)
        first = index - index % CHUNK_SAMPLES["h264"]
        if owner is self and first <= last < index:
            first = last + 1
        frame: NDArray[Any] = decoder.i420(self.encoded(first, index + 1))
        _decoders.by_camera[camera] = decoder, self, index
        return frame

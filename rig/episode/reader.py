"""Opens sealed episodes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig.episode.labels import Label, read_labels
from rig.episode.layout import Times
from rig.episode.metadata import FORMAT_VERSION, EpisodeMetadata
from rig.episode.names import QA
from rig.episode.pairing import paired
from rig.episode.qa import QaResult, StoredFinding, Verdict
from rig.episode.store import Store
from rig.episode.stream import Stream
from rig.episode.stream_metadata import StoredSpec, StreamMetadata
from rig.errors import DamagedError, RigError
from rig.storage import checksummed
from rig.storage.location import Location
from rig.streams import StreamSpec

Step = dict[str, NDArray[Any] | None]


class Steps:
    """`steps[k]` gives each stream's sample, or None where it had none near that step."""

    def __init__(self, store: Store, streams: dict[str, Stream]) -> None:
        self._store, self._streams = store, streams
        self._indices: dict[str, Times] = {}

    @cached_property
    def t_ns(self) -> Times:
        return self._store.column("steps/t_ns")

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """Whether every required stream has a sample."""
        return self._store.column("steps/valid")

    def index(self, stream: str) -> Times:
        """The stream's sample for each step, or -1."""
        if stream not in self._indices:
            self._indices[stream] = self._store.column(f"steps/{self._streams[stream].name}")
        return self._indices[stream]

    def offset_ns(self, stream: str) -> NDArray[np.float64]:
        """Each sample's time less its step's, or NaN."""
        index, offsets_ns = self.index(stream), np.full(len(self), np.nan)
        found = index >= 0
        offsets_ns[found] = self._streams[stream].t_ns[index[found]] - self.t_ns[found]
        return offsets_ns

    def read(self, step: int, streams: Iterable[str]) -> Step:
        picks = {name: int(self.index(name)[step]) for name in streams}
        return {name: self._streams[name][i] if i >= 0 else None for name, i in picks.items()}

    def __getitem__(self, step: int) -> Step:
        return self.read(step, self._streams)

    def __len__(self) -> int:
        return len(self.t_ns)

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, range(len(self)))


class EpisodeReader:
    """Reads lazily and holds no file open: safe in threads and in forked or spawned workers."""

    def __init__(self, path: Location) -> None:
        self.path, self.store = path, Store(path)
        self.attrs = self.store.attributes("", dict[str, Any])
        """`metadata` as plain JSON."""
        if (version := self.attrs.get("format_version", 1)) not in range(FORMAT_VERSION + 1):
            raise RigError(
                f"{path} has format version {version}, and this rig reads up to {FORMAT_VERSION}; "
                "upgrade teleop-rig"
            )
        self.metadata = self.store.decoded("", self.attrs, EpisodeMetadata)
        self.id, self.interrupted = self.metadata.id, self.metadata.interrupted is not None
        self.duration_s = (self.metadata.stop_ns - self.metadata.start_ns) / 1e9
        pairing = partial(_inferred_state, self.store, self.metadata.streams)
        self.streams = {name: Stream(self.store, name, pairing) for name in self.metadata.streams}
        self.steps = Steps(self.store, self.streams)

    def __repr__(self) -> str:
        return f"<Episode {self.id}: {self.duration_s:.1f} s of {', '.join(self.streams)}>"

    @cached_property
    def labels(self) -> list[Label]:
        return read_labels(self.path)

    @cached_property
    def qa(self) -> QaResult | None:
        """The stored result of the checks; None until they have run."""
        try:
            return checksummed.loads((self.path / QA).read_bytes(), QaResult)
        except FileNotFoundError:
            return None
        except ValueError:
            remedy = f"make it again with `rig check --save {self.path}`"
            raise DamagedError(f"{self.path / QA} is damaged", remedy) from None

    @property
    def verdict(self) -> Verdict | None:
        return self.qa.verdict if self.qa else None

    @property
    def findings(self) -> list[StoredFinding]:
        return self.qa.findings if self.qa else []


def _inferred_state(store: Store, streams: list[str], command: str) -> str | None:
    specs = {}
    for name in streams:
        with suppress(DamagedError):  # which must not make the other streams unreadable
            specs[name] = store.attributes(f"streams/{name}", StreamMetadata).spec
    return _paired(msgspec.msgpack.encode(specs))[command].drives


@lru_cache(maxsize=64)
def _paired(stored: bytes) -> Mapping[str, StreamSpec]:
    specs = msgspec.msgpack.decode(stored, type=dict[str, StoredSpec])
    return paired({name: spec.to_spec() for name, spec in specs.items()})

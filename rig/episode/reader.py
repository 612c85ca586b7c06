"""Opens sealed episodes."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.row import row_of
from rig.catalog.status import EpisodeStatus, in_force, standing
from rig.episode.labels import Label, read_labels
from rig.episode.layout import FORMAT_VERSION, Times
from rig.episode.names import QA
from rig.episode.store import Store
from rig.episode.stream import Stream
from rig.errors import DamagedError, RigError
from rig.storage import checksummed
from rig.storage.location import Address, Location, is_episode, locate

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


class Episode:
    """Reads lazily and holds no file open: safe in threads and in forked or spawned workers."""

    def __init__(self, path: Location) -> None:
        self.path, self.store = path, Store(path)
        self.attrs: dict[str, Any] = self.store.metadata("")["attributes"]
        if self.attrs["format_version"] > FORMAT_VERSION:
            raise RigError(
                f"{path} has format version {self.attrs['format_version']}, and this rig reads up "
                f"to {FORMAT_VERSION}; upgrade teleop-rig"
            )
        self.id: str = self.attrs["id"]
        self.duration_s: float = (self.attrs["stop_ns"] - self.attrs["start_ns"]) / 1e9
        self.interrupted = self.attrs["interrupted"] is not None
        self.streams = {name: Stream(self.store, name) for name in self.attrs["streams"]}
        self.steps = Steps(self.store, self.streams)

    def __repr__(self) -> str:
        return f"<Episode {self.id}: {self.duration_s:.1f} s of {', '.join(self.streams)}>"

    @cached_property
    def labels(self) -> list[Label]:
        return read_labels(self.path)

    @property
    def standing(self) -> EpisodeStatus:
        """What its labels and its verdict come to."""
        return standing(self.labels, self.verdict, self.attrs)

    @cached_property
    def _labelled(self) -> EpisodeStatus:
        """For what the labels alone decide; the verdict may not be written yet."""
        return standing(self.labels, None, self.attrs)

    @property
    def outcome(self) -> str | None:
        return self._labelled.outcome

    @property
    def discarded(self) -> bool:
        return self._labelled.discarded

    @property
    def marks(self) -> list[Label]:
        return [label for label in in_force(self.labels) if label["kind"] == "mark"]

    @property
    def instruction(self) -> str | None:
        return self._labelled.instruction

    @property
    def kept_ns(self) -> tuple[int, int]:
        """The span that is left by a `trim` label."""
        start_ns, stop_ns = self._labelled.kept_ns
        return start_ns, stop_ns

    @property
    def review(self) -> str | None:
        """A reviewer's decision: "accept", "reject" or None."""
        return self._labelled.review

    @cached_property
    def qa(self) -> dict[str, Any]:
        """The stored result of the checks; empty until they have run."""
        try:
            return checksummed.loads((self.path / QA).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            raise DamagedError(
                f"{self.path / QA} is damaged; make it again with `rig check --save {self.path}`"
            ) from None

    @property
    def verdict(self) -> str | None:
        return self.qa.get("verdict")

    @property
    def findings(self) -> list[dict[str, Any]]:
        return list(self.qa.get("findings", ()))

    @property
    def usable(self) -> bool:
        return self.standing.usable

    def summary(self) -> dict[str, Any]:
        """What `rig ls` and `rig stop` report."""
        return row_of(self).summary()


def open_episode(path: Address) -> Episode:
    folder = locate(path)
    if not is_episode(folder):
        raise RigError(f"{folder} is not an episode; `rig ls DIR` lists the episodes of a folder")
    return Episode(folder)

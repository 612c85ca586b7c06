"""The steps of many episodes as one sequence, as a data loader wants them."""

import logging
import operator
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.catalog.scan import Damage
from rig.catalog.selection import Selection, select
from rig.catalog.streams import Specs, comparable_specs, require_alike, traits_of
from rig.episode.held_commands import doubtful_steps
from rig.episode.layout import Times
from rig.episode.steps import NO_SAMPLE, measured_instead
from rig.errors import DamagedError, RigError
from rig.storage.location import Address, each, locate

log = logging.getLogger(__name__)

Item = dict[str, NDArray[Any] | np.bool_ | str | None]


class _Source(NamedTuple):
    """An episode as its labels stood when the dataset was made."""

    path: str
    copies: tuple[str, ...]
    id: str
    kept_ns: tuple[int, int]
    instruction: str
    streams: tuple[str, ...]


class _Samples:
    """The steps of one episode that are items, and each stream's sample for them."""

    def __init__(self, source: _Source) -> None:
        self.episode = Episode(source.path, source.copies)
        steps, (start_ns, stop_ns) = self.episode.steps, source.kept_ns
        self._indices = {name: self._finite_index(name) for name in source.streams}
        kept = steps.valid & (steps.t_ns >= start_ns) & (steps.t_ns <= stop_ns)
        for name, index in self._indices.items():
            if not self.episode.streams[name].spec.optional:
                kept &= index == steps.index(name)
        self.steps: Times = np.flatnonzero(kept)
        self._doubtful = {name: np.zeros(len(steps), bool) for name in source.streams}
        for name, doubtful in self._doubtful.items():
            if self.episode.streams[name].spec.is_command:
                doubtful[kept] = doubtful_steps(self.episode, name, steps.t_ns[kept])

    def _finite_index(self, name: str) -> Times:
        """A sample that is not finite counts as none."""
        stream, index = self.episode.streams[name], self.episode.steps.index(name)
        if stream.spec.is_image:
            return index
        finite = np.append(np.isfinite(stream[:]).all(axis=1), False)
        return np.where(finite[index], index, NO_SAMPLE)

    def _before_first_command(self, name: str, step: int) -> NDArray[Any] | None:
        values = measured_instead(self.episode.streams, name, self.episode.steps.index, [step])
        return values[0] if values is not None and np.isfinite(values).all() else None

    def single(self, name: str, step: int) -> Item:
        stream, sample = self.episode.streams[name], int(self._indices[name][step])
        value = stream[sample] if sample >= 0 else None
        if not stream.spec.is_command or stream.spec.rate_hz:
            return {name: value}
        if value is None:
            value = self._before_first_command(name, step)
        return {name: value, f"{name}_is_pad": self._doubtful[name][step] | (sample < 0)}

    def window(self, name: str, step: int, offsets: Times) -> Item:
        """Padding repeats the nearest real sample towards `step`, or is zeros if there is none."""
        stream, index, kept = self.episode.streams[name], self._indices[name], self.steps
        wanted = step + offsets
        place = np.searchsorted(kept, wanted).clip(max=len(kept) - 1)
        is_pad = (kept[place] != wanted) | (index[kept[place]] < 0)
        window: NDArray[Any]
        if len(real := kept[index[kept] >= 0]):
            earlier = (np.searchsorted(real, wanted, side="right") - 1).clip(min=0)
            later = np.searchsorted(real, wanted).clip(max=len(real) - 1)
            source = real[np.where(offsets < 0, later, earlier)]
            samples, spread = np.unique(index[source], return_inverse=True)  # decode each once
            window = stream[samples][spread]
            unknown = source > np.maximum(wanted, step)  # history never shows the future
        else:
            window = np.zeros((len(offsets), *stream.spec.shape), stream.spec.dtype)
            unknown = is_pad
        if unknown.any():
            measured = self._before_first_command(name, step)
            window[unknown] = 0 if measured is None else measured
        return {name: window, f"{name}_is_pad": is_pad | self._doubtful[name][kept[place]]}


_opened = lru_cache(maxsize=256)(_Samples)  # bounds each worker's memory


def _count_steps(source: _Source) -> int | Damage:
    """Reads each stream's last sample too: a file that is cut short must not end a training run."""
    try:
        samples = _Samples(source)
        # Not of a remote episode, whose manifest is written last and whose files arrive whole.
        for name in source.streams if isinstance(samples.episode.path, Path) else ():
            if count := len(stream := samples.episode.streams[name]):
                stream.encoded(count - 1, count)
        return len(samples.steps)
    except (DamagedError, OSError) as error:
        return Damage(source.path, str(error))


def _offsets(name: str, offsets: Sequence[int]) -> Times:
    try:
        if whole := [operator.index(offset) for offset in offsets]:
            return np.array(whole, np.int64)
    except TypeError:
        pass
    raise RigError(f"the window of {name} is {offsets!r}; give whole steps, such as range(-1, 1)")


def _wanted_specs(row: CatalogRow, specs: Specs, wanted: Sequence[str]) -> Specs:
    if missing := set(wanted) - specs.keys():
        raise RigError(f"{row.path} has no stream {', '.join(sorted(missing))}")
    return {name: specs[name] for name in wanted or specs}


class Dataset:
    """The valid steps of a folder's usable episodes, oldest first. Safe to fork and to pickle.

    `selection` takes the options of `rig export` as keywords, such as `task="pick"`.
    `windows` gives streams as offsets in steps from the item's own. Such a stream gains a first
    axis, and `<stream>_is_pad` marks the places beyond the episode, invalid or without a sample.
    An episode that is found damaged is left out with a warning, and is listed in `damaged`.
    Labels count as they were when it was made, so a review cannot shift a running training's items.
    """

    def __init__(
        self,
        folder: Address,
        streams: Sequence[str] | None = None,
        usable_only: bool = True,
        windows: Mapping[str, Sequence[int]] | None = None,
        **selection: Any,
    ) -> None:
        self._windows = {name: _offsets(name, steps) for name, steps in (windows or {}).items()}
        chosen = Selection.of(**{"all": not usable_only} | selection)
        listing = list_episodes(folder)
        selected = select(listing.episodes, chosen)
        self.left_out = dict(selected.counts())
        if selected.pending or (selected.left_out and not selected.usable):
            log.warning("rig.Dataset leaves out: %s", selected.in_words())

        sources = self._sources_of(selected.usable, [*(streams or ()), *self._windows])
        by_path = {locate(source.path): source for source in sources}
        counts = each(lambda path: _count_steps(by_path[path]), by_path)
        self.damaged = listing.damaged + [count for count in counts if isinstance(count, Damage)]
        whole = {
            source: count
            for source, count in zip(sources, counts, strict=True)
            if isinstance(count, int)
        }
        if self.damaged and not whole:
            raise DamagedError(f"{locate(folder)} has nothing to read: {self.damaged[0].reason}")
        for damage in self.damaged:
            warnings.warn(f"an episode is left out: {damage.reason}", stacklevel=2)
        self.paths = [locate(source.path) for source in whole]
        self._sources, self._starts = list(whole), np.cumsum([0, *whole.values()])

    @staticmethod
    def _sources_of(rows: list[CatalogRow], wanted: list[str]) -> list[_Source]:
        sources, traits = [], []
        for row, recorded in zip(rows, comparable_specs(rows), strict=True):
            specs = _wanted_specs(row, recorded, wanted)
            traits.append(traits_of(row.robot, row.rate_hz, specs))
            kept_ns, instruction = row.status.kept_ns, row.status.instruction or row.task or ""
            sources.append(
                _Source(row.path, tuple(row.copies), row.id, kept_ns, instruction, tuple(specs))
            )
        remedy = "Choose one kind (rig=, since=, until=), or only the streams that agree (streams=)"
        require_alike(rows, traits, "a Dataset", remedy)
        return sources

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, item: int) -> tuple[Episode, int]:
        """Returns the episode and the step behind an item."""
        source, step = self._find(item)
        return _opened(source).episode, step

    def _find(self, item: int) -> tuple[_Source, int]:
        item = range(len(self))[item]
        which = int(np.searchsorted(self._starts, item, side="right")) - 1
        source = self._sources[which]
        return source, int(_opened(source).steps[item - self._starts[which]])

    def __getitem__(self, item: int) -> Item:
        source, step = self._find(item)
        samples = _opened(source)
        found: Item = {}
        for name in source.streams:
            if name in self._windows:
                found |= samples.window(name, step, self._windows[name])
            else:
                found |= samples.single(name, step)
        return found | {"instruction": source.instruction}

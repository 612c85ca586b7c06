"""The steps of many episodes as one sequence, as a data loader wants them."""

import logging
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.catalog.corrections import cut_to_corrections
from rig.catalog.episode import Episode
from rig.catalog.items import EpisodeItems, Item, Source
from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.catalog.scan import Damage
from rig.catalog.selection import Selection, select
from rig.catalog.status import Exclusion
from rig.catalog.streams import Specs, comparable_specs, require_alike, traits_of
from rig.episode.labels import Span
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.errors import DamagedError, FatalError, RigError, StorageError
from rig.storage.location import Address, each, locate
from rig.streams import StreamSpec

if TYPE_CHECKING:  # it imports torch
    from rig.catalog.shuffled import Shuffled

log = logging.getLogger(__name__)

_OPEN_STEPS = 1_000_000  # bounds each worker's memory: about 0.3 kB a step for two arms
_OPEN_EPISODES = 4096


class Statistics(NamedTuple):
    """Each field has a value for each column of a stream."""

    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    min: NDArray[np.float64]
    max: NDArray[np.float64]
    q01: NDArray[np.float64]
    q99: NDArray[np.float64]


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
    `corrections` keeps only the spans in which a person took over, each with `lead_in_s` before it.
    An episode that is found damaged is left out with a warning, and is listed in `damaged`.
    Labels count as they were when it was made, so a review cannot shift a running training's items.
    """

    def __init__(
        self,
        folder: Address,
        streams: Sequence[str] | None = None,
        usable_only: bool = True,
        windows: Mapping[str, Sequence[int]] | None = None,
        *,
        corrections: bool = False,
        lead_in_s: float = 0,
        **selection: Any,
    ) -> None:
        self._windows = {name: _offsets(name, steps) for name, steps in (windows or {}).items()}
        if lead_in_s and not corrections:
            raise RigError("lead_in_s is the time before each correction; add corrections=True")
        chosen = Selection.of(**{"all": not usable_only} | selection)
        listing = list_episodes(folder)
        selected = select(listing.episodes, chosen, [Exclusion.ROLLOUT] if corrections else [])
        self.left_out = dict(selected.counts())
        if selected.pending or (selected.left_out and not selected.usable):
            log.warning("rig.Dataset leaves out: %s", selected.in_words())
        rows = cut_to_corrections(selected.usable, lead_in_s) if corrections else selected.usable

        sources = self._sources_of(rows, [*(streams or ()), *self._windows], corrections)
        mean_steps = sum(row.duration_s * row.rate_hz for row in rows) / max(len(rows), 1)
        self._most_open = int(np.clip(_OPEN_STEPS // (mean_steps + 1), 1, _OPEN_EPISODES))
        counts = each(self._count, sources, is_remote=not isinstance(locate(folder), Path))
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
        self._sources = list(whole)
        self._bounds: Times = np.cumsum([0, *whole.values()])
        """The first item of each episode, and then the number of items."""

    @staticmethod
    def _sources_of(rows: list[CatalogRow], wanted: list[str], corrections: bool) -> list[Source]:
        sources, traits = [], []
        for row, recorded in zip(rows, comparable_specs(rows), strict=True):
            specs = _wanted_specs(row, recorded, wanted)
            traits.append(traits_of(row.robot, row.rate_hz, specs))
            kept_ns, instruction = row.status.kept_ns, row.status.instruction or row.task or ""
            # The row's trim leaves just this one, and ends a nanosecond before it.
            span = Span(row.status.corrections[0].start_ns, kept_ns[1] + 1) if corrections else None
            where = row.path, tuple(row.copies), row.id
            sources.append(Source(*where, kept_ns, instruction, tuple(specs), span))
        remedy = "Choose one kind (rig=, since=, until=), or only the streams that agree (streams=)"
        require_alike(rows, traits, "a Dataset", remedy)
        return sources

    @cached_property
    def _open(self) -> Callable[[Source], EpisodeItems]:
        return lru_cache(self._most_open)(partial(EpisodeItems, windows=self._windows))

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_open"}

    def _count(self, source: Source) -> int | Damage:
        """Reads each stream's last sample too: a file cut short must not end a training run."""
        try:
            items = self._open(source)
            # Not of a remote episode, whose manifest is written last and whose files arrive whole.
            for name in source.streams if isinstance(items.episode.path, Path) else ():
                if count := len(stream := items.episode.streams[name]):
                    stream.encoded(count - 1, count)
            return len(items.steps)
        except FatalError, StorageError:
            raise
        except (RigError, OSError) as error:
            is_named = source.id in str(error) or source.path in str(error)
            return Damage(source.path, str(error) if is_named else f"{source.path}: {error}")

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def _steps_of(self, first: int, end: int) -> tuple[EpisodeItems, Times]:
        """Returns the steps behind consecutive items of one episode."""
        which = int(np.searchsorted(self._bounds, first, side="right")) - 1
        items, before = self._open(self._sources[which]), self._bounds[which]
        return items, items.steps[first - before : end - before]

    def _find(self, item: int) -> tuple[EpisodeItems, int]:
        item = range(len(self))[item]
        items, (step,) = self._steps_of(item, item + 1)
        return items, int(step)

    def locate(self, item: int) -> tuple[Episode, int]:
        """Returns the episode and the step behind an item."""
        items, step = self._find(item)
        return items.episode, step

    def __getitem__(self, item: int) -> Item:
        items, step = self._find(item)
        return items.item(step, items.images(step), Stream.read_into)

    def shuffled(self, seed: int = 0, buffer_mb: float = 1024) -> Shuffled:
        """Returns the items in random order, several times faster than reading them by index.

        Each worker holds at most `buffer_mb` of decoded frames; more mixes the batches better.
        """
        from rig.catalog.shuffled import Shuffled

        return Shuffled(self._bounds, self._steps_of, self._colour_windows(), seed, buffer_mb)

    def _colour_windows(self) -> list[tuple[StreamSpec, Times]]:
        """Returns each colour stream that is read, with the offsets of its window."""
        if not self._sources:
            return []
        first = self._sources[0]
        specs = {name: self._open(first).episode.streams[name].spec for name in first.streams}
        return [
            (spec, self._windows.get(name, np.zeros(1, np.int64)))
            for name, spec in specs.items()
            if spec.kind == "color"
        ]

    def statistics(self) -> dict[str, Statistics]:
        """Returns what normalises each stream that is no image. Each step counts once, and padding
        not at all."""
        tables: dict[str, list[NDArray[np.float64]]] = {}
        for source in self._sources:
            for name, values in self._open(source).numbers().items():
                tables.setdefault(name, []).append(values)
        return {
            name: Statistics(
                table.mean(0), table.std(0), *np.quantile(table, [0, 1, 0.01, 0.99], axis=0)
            )
            for name, parts in tables.items()
            if len(table := np.vstack(parts))
        }

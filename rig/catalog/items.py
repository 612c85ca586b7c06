"""Makes the items of a `Dataset` from the steps of one episode."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.catalog.corrections import human_commands
from rig.catalog.episode import Episode
from rig.episode.held_commands import doubtful_steps
from rig.episode.labels import Span
from rig.episode.layout import Times
from rig.episode.steps import NO_SAMPLE, measured_instead
from rig.episode.stream import Stream

Item = dict[str, NDArray[Any] | np.bool_ | str | None]
Windows = Mapping[str, Times]
ReadImage = Callable[[Stream, int, NDArray[Any]], None]
"""Puts a stream's image, given by its number, into an array."""


class Source(NamedTuple):
    """An episode as its labels stood when the dataset was made."""

    path: str
    copies: tuple[str, ...]
    id: str
    kept_ns: tuple[int, int]
    instruction: str
    streams: tuple[str, ...]
    correction: Span | None


class _StreamSteps:
    """One stream on the steps of an episode. A sample that is not finite counts as none."""

    def __init__(self, episode: Episode, name: str, correction: Span | None) -> None:
        self.stream, self.index = episode.streams[name], episode.steps.index(name)
        self.spec = self.stream.spec
        if correction and self.spec.is_command and self.spec.rate_hz:
            t_ns = episode.steps.t_ns
            self.index = human_commands(self.stream.t_ns, self.index, t_ns, correction)
        if not self.spec.is_image:
            # The last row stands for no sample.
            self.values = np.vstack([self.stream[:], np.full(self.spec.shape, np.nan)])[self.index]
            self.index = np.where(np.isfinite(self.values).all(axis=1), self.index, NO_SAMPLE)

    def keep(self, episode: Episode, kept: NDArray[np.bool_]) -> None:
        """Notes for each step what a window holds there. A last entry is for beyond the episode."""
        is_real = kept & (self.index >= 0)
        self.real = np.flatnonzero(is_real)
        self.is_pad = np.append(~is_real, True)
        if self.spec.is_command:
            t_ns = episode.steps.t_ns[kept]
            self.is_pad[:-1][kept] |= doubtful_steps(episode, self.stream.name, t_ns)

    def source_steps(self, step: int, offsets: Times) -> Times:
        """Returns the step that fills each place of a window: the nearest real one towards `step`.

        History never shows the future, so a place that only the future could fill gets NO_SAMPLE.
        """
        if not len(self.real):
            return np.full(len(offsets), NO_SAMPLE)
        wanted = step + offsets
        place = np.searchsorted(self.real, wanted + (offsets >= 0)) - (offsets >= 0)
        source = self.real.take(place, mode="clip")
        return np.where(source > np.maximum(wanted, step), NO_SAMPLE, source)


class EpisodeItems:
    """The steps of one episode that are items, and each stream's samples for them."""

    def __init__(self, source: Source, windows: Windows) -> None:
        self.episode = Episode(source.path, source.copies)
        self._instruction, self._windows = source.instruction, windows
        self._streams = {
            name: _StreamSteps(self.episode, name, source.correction) for name in source.streams
        }
        steps, (start_ns, stop_ns) = self.episode.steps, source.kept_ns
        kept = steps.valid & (steps.t_ns >= start_ns) & (steps.t_ns <= stop_ns)
        for name, own in self._streams.items():
            if not own.spec.optional:
                kept &= (own.index >= 0) | (steps.index(name) < 0)
        for own in self._streams.values():
            own.keep(self.episode, kept)
        self.steps: Times = np.flatnonzero(kept)

    def numbers(self) -> dict[str, NDArray[np.float64]]:
        """Returns the items' own values of each stream that is no image, without padding."""
        return {
            name: own.values[~own.is_pad[:-1]]
            for name, own in self._streams.items()
            if not own.spec.is_image
        }

    def images(self, step: int) -> dict[str, list[int]]:
        """Returns by image stream the sample in each place of an item, or NO_SAMPLE."""
        images = {}
        for name, own in self._streams.items():
            if own.spec.is_image and name in self._windows:
                source = own.source_steps(step, self._windows[name])
                images[name] = np.where(source < 0, NO_SAMPLE, own.index[source]).tolist()
            elif own.spec.is_image:
                images[name] = [int(own.index[step])]
        return images

    def item(self, step: int, images: dict[str, list[int]], read: ReadImage) -> Item:
        """`images` are those of `step`."""
        item: Item = {}
        for name, own in self._streams.items():
            offsets = self._windows.get(name)
            if own.spec.is_image:
                window = _read_images(own.stream, images[name], read)
                single = window[0] if images[name][0] >= 0 else None
                item[name] = single if offsets is None else window
            elif offsets is None:
                is_real = own.index[step] >= 0
                item[name] = own.values[step].copy() if is_real else self._measured(name, step)
            else:
                source = own.source_steps(step, offsets)
                item[name] = window = own.values[source]
                if source.min() < 0:
                    measured = self._measured(name, step)
                    window[source < 0] = 0 if measured is None else measured
            if offsets is not None:
                beyond = len(own.index)
                item[f"{name}_is_pad"] = own.is_pad[(step + offsets).clip(-1, beyond)]
            elif own.spec.is_command and not own.spec.rate_hz:
                item[f"{name}_is_pad"] = own.is_pad[step]
        item["instruction"] = self._instruction
        return item

    def _measured(self, name: str, step: int) -> NDArray[Any] | None:
        """Returns what stands for a command before the first is sent."""
        values = measured_instead(self.episode.streams, name, self.episode.steps.index, [step])
        return values[0] if values is not None and np.isfinite(values).all() else None


def _read_images(stream: Stream, samples: list[int], read: ReadImage) -> NDArray[Any]:
    """Reads each sample once, and in order, so that a decoder goes on from the one before."""
    window = np.empty((len(samples), *stream.spec.shape), stream.spec.dtype)
    last_sample, last_place = None, 0
    for sample, place in sorted(zip(samples, range(len(samples)), strict=True)):
        if sample < 0:
            window[place] = 0
        elif sample == last_sample:
            window[place] = window[last_place]
        else:
            read(stream, sample, window[place])
        last_sample, last_place = sample, place
    return window

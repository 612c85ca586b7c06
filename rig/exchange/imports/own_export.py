"""Gives an episode that `rig export` wrote its streams, true times and labels back."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import Times
from rig.episode.steps import build_steps
from rig.errors import RigError
from rig.exchange.column_sources import ColumnSources
from rig.exchange.imports.arrays import Array
from rig.exchange.imports.own_provenance import Provenance, restore_labels
from rig.exchange.imports.take import Samples, Take, Track, VideoFrames
from rig.exchange.imports.timing import MAX_STEPS, Timing, are_times
from rig.streams import RATE_TOLERANCE, StreamSpec

_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}/[A-Za-z0-9][\w-]{0,63}", re.ASCII)
_ADDED_BY_EXPORT = "source", "success", "intervention", "observations/qvel"


class Capture(NamedTuple):
    """An export's true times: of each row, and of each stream's sample in it."""

    t_ns: NDArray[Any]
    stream_t_ns: NDArray[Any]
    stream_sample: NDArray[Any]


def capture_in(array: Callable[[str], Array], prefix: str) -> Capture:
    arrays = (array(prefix + name) for name in Capture._fields)
    return Capture(*(_whole(one) for one in arrays))


def _whole(array: Array) -> NDArray[Any]:
    if math.prod(array.shape) > 10 * MAX_STEPS or array.dtype != np.int64:
        raise RigError(f"{array.key} holds no times")
    return array.read(0, len(array))


def restore(
    take: Take,
    provenance: Provenance | None,
    capture: Callable[[], Capture],
    vector_keys: Mapping[str, str],
    picture_keys: Mapping[str, str] | None = None,
) -> None:
    """Replaces the rows with the recorded streams. If they no longer fit, the rows stay.

    `vector_keys` has the source's key of `state` and `action`; `picture_keys`, of each camera.
    """
    try:
        if not (provenance and provenance.columns):
            raise RigError("its provenance is absent, or does not say what its columns are")
        rows = _Rows(take, provenance, capture())
        rows.restore(provenance.columns, vector_keys, picture_keys or {})
    except (RigError, ValueError) as error:
        cause = error.what if isinstance(error, RigError) else "its provenance is not valid"
        take.notes.append(f"rig exported it, but its true times are not restored: {cause}")
        return
    restore_labels(take, provenance)


class _Restored(NamedTuple):
    track: Track
    """With a value for each row."""
    t_ns: Times
    samples: Times
    """Which recorded sample each row has; -1 for a command before its first."""


class _Rows:
    def __init__(self, take: Take, provenance: Provenance, capture: Capture) -> None:
        self._take, self._provenance = take, provenance
        count, streams = len(capture.t_ns), len(provenance.streams)
        first_ns, last_ns = provenance.kept_ns
        if not (
            {len(track.timing.t_ns) for track in take.tracks.values()} == {count}
            and capture.stream_t_ns.size == capture.stream_sample.size == count * streams
            and all(column.dtype == np.int64 for column in capture)
            and are_times(capture.stream_t_ns / 1e9)
            and 0 <= first_ns <= capture.t_ns.min() <= capture.t_ns.max() <= last_ns < 2**62
            and (np.diff(capture.t_ns.ravel()) > 0).all()
            and (last_ns - first_ns) / 1e9 * take.rate_hz < MAX_STEPS
        ):
            raise RigError("its rows have changed since")
        self._steps_ns = capture.t_ns.reshape(count)
        self._t_ns, self._samples = (
            dict(zip(provenance.streams, column.reshape(count, streams).T, strict=True))
            for column in capture[1:]
        )

    def restore(
        self,
        columns: ColumnSources,
        vector_keys: Mapping[str, str],
        picture_keys: Mapping[str, str],
    ) -> None:
        take, streams = self._take, self._provenance.streams
        left = {
            name: track for name, track in take.tracks.items() if track.key not in _ADDED_BY_EXPORT
        }
        values: dict[str, dict[int, NDArray[Any]]] = defaultdict(dict)
        tracks: dict[str, Track] = {}
        for key, sources in columns.vectors.items():
            keys = (
                [vector_keys[key]]
                if key in vector_keys
                else [key, *(f"extra{s}{key}" for s in "./_")]
            )
            name = next((name for name, track in left.items() if track.key in keys), None)
            if name is None or len(sources) not in (0, len(left[name].spec.names)):
                raise RigError(f"its {key} has changed since")
            for source, column in zip(
                sources, np.transpose(np.array(left[name].values)), strict=False
            ):
                if source and source.stream in streams and source.scale:
                    values[source.stream][source.place] = (column - source.offset) / source.scale
                    tracks.setdefault(source.stream, left[name])
            if all(sources):
                del left[name]
        restored = {name: self._numbers(name, tracks[name], values[name]) for name in values}
        for stream, short in columns.pictures.items():
            kind = streams[stream].spec.kind if stream in streams else None
            for name, track in list(left.items()):
                names = track.key, re.split("[./]", track.key)[-1].removesuffix("_depth")
                if track.spec.kind == kind and picture_keys.get(stream, short) in names:
                    restored[stream] = self._pictures(stream, left.pop(name))
                    break
        by_name = {
            streams[name].recorded_as: restored[name] for name in streams if name in restored
        }
        if not all(map(_NAME.fullmatch, by_name)):
            raise ValueError("no stream's name")
        for name, track in left.items():  # computed, such as a relative action
            by_name.setdefault(name, self._on_steps(track))
        self._assemble(by_name)

    def _spec(self, stream: str, **changed: object) -> StreamSpec:
        stored = self._provenance.streams[stream].spec
        spec = stored.to_spec().model_dump(exclude_defaults=True, exclude={"format"})
        spec["drives"] = stored.drives
        # The rows kept only one sample for each step.
        if stored.rate_hz and stored.rate_hz > self._take.rate_hz * (1 + RATE_TOLERANCE):
            spec["rate_hz"] = self._take.rate_hz
        return StreamSpec.model_validate(spec | changed)

    def _numbers(self, stream: str, vector: Track, columns: dict[int, NDArray[Any]]) -> _Restored:
        whole, places = self._spec(stream), sorted(columns)
        if whole.is_image or not 0 <= places[0] <= places[-1] < len(whole.names):
            raise ValueError("no such column")
        spec = whole
        if len(places) < len(whole.names):
            names, units = (
                [words[place] for place in places] for words in (whole.names, whole.units)
            )
            spec = self._spec(stream, names=names, unit=units)
        values = np.column_stack([columns[place] for place in places])
        track = replace(vector, spec=spec, values=values)
        return _Restored(track, self._t_ns[stream], self._samples[stream])

    def _pictures(self, stream: str, track: Track) -> _Restored:
        stored = {"width": track.spec.width, "height": track.spec.height}
        depth = {"scale_m": track.spec.scale_m} if track.spec.scale_m else {}
        lens = self._provenance.streams[stream].exported_intrinsics
        facts: dict[str, object] = {"intrinsics": lens} if lens else {}
        track = replace(track, spec=self._spec(stream, **stored, **depth), facts=facts)
        return _Restored(track, self._t_ns[stream], self._samples[stream])

    def _on_steps(self, track: Track, t_ns: Times | None = None) -> _Restored:
        spec = track.spec.model_copy(update={"rate_hz": self._take.rate_hz})
        t_ns = self._steps_ns if t_ns is None else t_ns
        return _Restored(replace(track, spec=spec), t_ns, np.arange(len(t_ns)))

    def _assemble(self, streams: dict[str, _Restored]) -> None:
        take, steps_ns = self._take, self._steps_ns
        for one in streams.values():
            if one.track.spec.drives not in streams:
                one.track.spec = one.track.spec.model_copy(update={"drives": None})
        cameras = [
            name
            for name, one in streams.items()
            if one.track.spec.is_image and one.track.spec.rate_hz
        ]
        reference = self._provenance.attrs.reference
        take.reference = reference if reference in cameras else next(iter(cameras), None)
        # Among fewer samples another may be the nearest to a step. The rows must stay as they are.
        moved = self._unlike_the_rows(streams)
        for name in sorted(moved, key=lambda name: streams[name].track.spec.role != "state"):
            state = streams.get(streams[name].track.spec.drives or "")
            is_own = state and (np.diff(state.t_ns) > 0).all()
            streams[name] = self._on_steps(
                streams[name].track, state.t_ns if state and is_own else None
            )
        if moved and self._unlike_the_rows(streams):
            moved = list(streams)
            streams = {name: self._on_steps(one.track) for name, one in streams.items()}
        if moved:
            take.notes.append(f"{', '.join(moved)}: timed by the steps, to keep the export's rows")
        take.span_ns, take.tracks = self._span_ns(streams), {}
        take.content.append([steps_ns.tobytes()])
        for name, (track, t_ns, samples) in streams.items():
            is_new = _is_new(samples)
            timing = Timing(t_ns[is_new], track.spec.rate_hz, track.spec.time_source)
            if is_new.any():
                take.tracks[name] = replace(
                    track, timing=timing, values=_kept(track.values, is_new)
                )

    def _span_ns(self, streams: dict[str, _Restored]) -> tuple[int, int]:
        pace_ns = streams[name].t_ns if (name := self._take.reference) else self._steps_ns
        return int(pace_ns[0]), int(pace_ns[-1]) + int(1e9 / self._take.rate_hz) - 1

    def _unlike_the_rows(self, streams: dict[str, _Restored]) -> list[str]:
        """Returns the streams whose samples would come to lie in other steps than their rows."""
        start_ns, stop_ns = self._span_ns(streams)
        if not 0 < (stop_ns - start_ns) / 1e9 * self._take.rate_hz < MAX_STEPS:
            return list(streams)
        times = {name: one.t_ns[_is_new(one.samples)] for name, one in streams.items()}
        specs = {name: one.track.spec for name, one in streams.items()}
        steps = build_steps(
            times, specs, self._take.reference, self._take.rate_hz, start_ns, stop_ns
        )
        if len(steps.t_ns) != len(self._steps_ns):
            return list(streams)
        unlike = []
        for name, one in streams.items():
            is_new, picked = _is_new(one.samples), steps.indices[name]
            # A row that only repeats a sample was a gap, and may be one again.
            if not ((picked == np.cumsum(is_new) - 1) | ((picked < 0) & ~is_new)).all():
                unlike.append(name)
        return unlike


def _kept(values: Samples, is_kept: NDArray[np.bool_]) -> Samples:
    if isinstance(values, VideoFrames):
        return VideoFrames(values.video, list(compress(values.numbers, is_kept)))
    return values[is_kept] if isinstance(values, np.ndarray) else compress(values, is_kept)


def _is_new(samples: Times) -> NDArray[np.bool_]:
    is_new: NDArray[np.bool_] = (samples >= 0) & (np.diff(samples, prepend=-1) != 0)
    return is_new

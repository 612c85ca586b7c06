"""An episode's steps as the rows of a table with a constant rate and no holes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.episode.held_commands import doubtful_steps
from rig.episode.layout import Times
from rig.episode.steps import build_steps, measured_instead
from rig.errors import RigError
from rig.exchange.export.columns import Vector, streams_in
from rig.exchange.export.layout import Layout
from rig.exchange.export.manifest import Counts

Arrays = dict[str, NDArray[Any]]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    samples: dict[str, Times]
    """The sample of each stream that each row shows, or -1 before a command's first."""
    vectors: Arrays
    """float32, by the keys of `Layout.vectors`."""
    capture: Arrays
    """`t_ns` and `repeated` for each row; the others have a column for each stream."""
    counts: Counts


def kept_steps(
    episode: Episode, rate_hz: float, names: Collection[str]
) -> tuple[Times, dict[str, Times]]:
    """Returns the times of the steps inside the trim, and each named stream's sample or -1."""
    metadata, streams = episode.metadata, episode.streams
    if rate_hz == metadata.rate_hz:
        t_ns, indices = episode.steps.t_ns, {name: episode.steps.index(name) for name in names}
    else:  # the steps that the recorder would have chosen at that rate
        t_ns, _, indices = build_steps(
            {name: stream.t_ns for name, stream in streams.items()},
            {name: stream.spec for name, stream in streams.items()},
            metadata.reference,
            rate_hz,
            metadata.start_ns,
            metadata.stop_ns,
        )
    start_ns, stop_ns = episode.kept_ns
    kept = (t_ns >= start_ns) & (t_ns <= stop_ns)
    return t_ns[kept], {name: indices[name][kept] for name in names}


def _stand_in(episode: Episode, name: str) -> str:
    """Returns the state that serves for a command before its first sample, or else `name`."""
    no_steps = np.empty(0, np.int64)
    serves = measured_instead(episode.streams, name, lambda _: no_steps, no_steps) is not None
    return (serves and episode.streams[name].spec.drives) or name


def _whole_span(present: dict[str, Mask], fewest: int) -> slice:
    """Cuts off a gap at either end. One in the middle stays, or time would jump."""
    whole = np.flatnonzero(np.all(list(present.values()), axis=0))
    if len(whole) >= fewest:
        return slice(whole[0], whole[-1] + 1)
    absent = [name for name, found in present.items() if len(found) and not found.any()]
    cause = f"{', '.join(absent)} has no sample" if absent else "it has too few whole steps"
    option = "--stream" if absent else "--rate"
    raise RigError(f"{cause} in the part that is kept; discard it, or change {option}")


def _held(index: Times) -> Times:
    """Gives a step that has no sample that of the step before."""
    return index[np.maximum.accumulate((index >= 0) * np.arange(len(index)))]


def _values(episode: Episode, name: str, samples: dict[str, Times]) -> NDArray[np.float64]:
    stream, index = episode.streams[name], samples[name]
    values = np.empty((len(index), *stream.spec.shape))
    values[index >= 0] = stream[index[index >= 0]]
    if len(early := np.flatnonzero(index < 0)):
        values[early] = measured_instead(episode.streams, name, samples.__getitem__, early)
    return values


def _joined(vector: Vector, values: Arrays, stored: dict[str, str]) -> NDArray[np.float32]:
    columns = [values[stored[c.stream]][:, c.place] * c.scale + c.offset for c in vector]
    if not (np.abs(columns) <= np.finfo(np.float32).max).all():
        raise RigError(
            f"{' or '.join(streams_in(vector))} holds a value that is not finite, which would "
            "spoil the statistics of the whole dataset; trim or discard it"
        )
    return np.column_stack(columns).astype(np.float32)


def _rows_ahead(index: Times, is_paced: bool) -> Times:
    """Returns, for each row that has one, the next row with a newer sample of a state."""
    newer = np.flatnonzero((np.diff(index) != 0) | (not is_paced)) + 1
    return newer[np.searchsorted(newer, np.arange(newer.max(initial=0)), side="right")]


def build_rows(episode: Episode, layout: Layout) -> Rows:
    specs = {layout.stored[name]: spec for name, spec in layout.specs.items()}
    action = [layout.stored[name] for name in streams_in(layout.vectors["action"])]
    stand_ins = {name: _stand_in(episode, name) for name in specs}
    steps_ns, indices = kept_steps(episode, layout.rate_hz, {*stand_ins, *stand_ins.values()})
    present = {n: (indices[n] >= 0) | (indices[state] >= 0) for n, state in stand_ins.items()}
    span = _whole_span(present, 2 + layout.next_state)
    t_ns, samples = steps_ns[span], {name: _held(index[span]) for name, index in indices.items()}
    count = len(t_ns)

    repeated, values, times_ns = {}, {}, []
    for name, spec in specs.items():
        if spec.is_image:  # a camera that is slower than the steps repeats too
            repeated[name] = np.diff(samples[name], prepend=-1) == 0
        else:
            repeated[name], values[name] = indices[name][span] < 0, _values(episode, name, samples)
        if name in action and spec.role in ("command", "requested"):
            repeated[name] |= doubtful_steps(episode, name, t_ns)
        own_ns, measured_ns = (
            np.append(episode.streams[stream].t_ns, 0)[samples[stream]]
            for stream in (name, stand_ins[name])
        )
        times_ns.append(np.where(samples[name] >= 0, own_ns, measured_ns))
    if all(repeated[name].all() for name in action):
        raise RigError(f"{' or '.join(action)} has no sample in the part that is kept; discard it")
    marked = np.any(list(repeated.values()), axis=0)

    action_values = values
    if layout.next_state:
        ahead = {n: _rows_ahead(samples[n], bool(specs[n].rate_hz)) for n in action}
        if (count := min(map(len, ahead.values()))) < 2:
            raise RigError("its state has too few samples in the part that is kept; discard it")
        action_values = {name: values[name][rows[:count]] for name, rows in ahead.items()}
        for rows in ahead.values():  # where a state is slower than the rows, its action repeats
            marked[:count] |= rows[:count] != np.arange(1, count + 1)

    shown = {name: samples[layout.stored[name]][:count] for name in layout.specs}
    repeats = {name: int(repeated[layout.stored[name]][:count].sum()) for name in layout.specs}
    capture = {
        "t_ns": t_ns[:count],
        "repeated": marked[:count],
        "stream_t_ns": np.column_stack(times_ns)[:count],
        "stream_sample": np.column_stack(list(shown.values())),
        "stream_repeated": np.column_stack(list(repeated.values()))[:count],
    }
    vectors = {
        key: _joined(vector, action_values if key == "action" else values, layout.stored)[:count]
        for key, vector in layout.vectors.items()
    }
    counts = Counts(
        rows=count,
        repeated_rows=int(marked[:count].sum()),
        repeated_by_stream={name: rows for name, rows in repeats.items() if rows},
        measured_action_rows=int(
            np.any([samples[name][:count] < 0 for name in action], axis=0).sum()
        ),
        cut_steps=len(steps_ns) - count,
    )
    return Rows(shown, vectors, capture, counts)

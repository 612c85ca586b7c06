"""An episode's steps as the rows of a table with a constant rate and no holes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.corrections import human_commands, inside
from rig.catalog.episode import Episode
from rig.catalog.status import Phase
from rig.episode.held_commands import doubtful_steps
from rig.episode.layout import Times
from rig.episode.steps import build_steps, measured_instead
from rig.errors import RigError
from rig.exchange.export.columns import Column, Formula, Reader, Vector, streams_in
from rig.exchange.export.episode_job import EpisodeJob
from rig.exchange.export.layout import JOINTS_OF, Layout
from rig.exchange.export.manifest import Counts

Arrays = dict[str, NDArray[Any]]
Mask = NDArray[np.bool_]
_ACTIONS = "action", JOINTS_OF["action"]


@dataclass(frozen=True)
class Rows:
    samples: dict[str, Times]
    """The sample of each stream that each row shows, or -1 before a command's first."""
    vectors: Arrays
    """float32, by the keys of `Layout.vectors`."""
    capture: Arrays
    """`t_ns` and `repeated` for each row; the others have a column for each stream."""
    intervention: Mask
    task: Times
    """Each row's place in `tasks_of`."""
    counts: Counts


def capture_times(episode: Episode, name: str, layout: Layout) -> Times:
    """Returns a stream's timestamps, less the lag that is to be corrected."""
    return episode.streams[name].t_ns - round(layout.lags_ms.get(name, 0) * 1e6)


def kept_steps(
    episode: Episode, job: EpisodeJob, names: Collection[str]
) -> tuple[Times, dict[str, Times]]:
    """Returns the times of the steps in the job's part, and each named stream's sample or -1."""
    metadata, streams, layout = episode.metadata, episode.streams, job.layout
    if layout.rate_hz == metadata.rate_hz and not layout.lags_ms:
        t_ns, indices = episode.steps.t_ns, {name: episode.steps.index(name) for name in names}
    else:  # the steps that the recorder would have chosen at that rate
        times = {name: capture_times(episode, name, layout) for name in streams}
        specs = {name: stream.spec for name, stream in streams.items()}
        if (pace := metadata.reference) in layout.lags_ms:
            # The steps stay with their joints. Were they to move with one camera, the rounding of
            # the joints and that of another camera would add up.
            times[""], specs[""], pace = streams[pace].t_ns, specs[pace], ""
        t_ns, _, indices = build_steps(
            times, specs, pace, layout.rate_hz, metadata.start_ns, metadata.stop_ns
        )
    kept = (t_ns >= job.kept.start_ns) & (t_ns <= job.kept.stop_ns)
    return t_ns[kept], {name: indices[name][kept] for name in names}


def tasks_of(episode: Episode, job: EpisodeJob) -> list[Phase]:
    """Returns the instructions of the job's part. Those of an import may change on the way."""
    status, metadata, kept = job.row.status, episode.metadata, job.kept
    whole = [Phase(status.instruction or status.task or "", kept.start_ns, kept.stop_ns)]
    source, is_reworded = metadata.imported_from, status.instruction != metadata.instruction
    if not (source and source.phases_are_tasks) or is_reworded:
        return whole
    return [
        p for p in status.phases if p.start_ns <= kept.stop_ns and p.stop_ns > kept.start_ns
    ] or whole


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


def _reader(values: Arrays, stored: dict[str, str], read_state: Reader | None = None) -> Reader:
    @cache
    def computed(formula: Formula) -> NDArray[np.float64]:
        return formula.table(read, read_state or read)

    def read(columns: Sequence[Column]) -> NDArray[np.float64]:
        sources = [computed(c.formula) if c.formula else values[stored[c.stream]] for c in columns]
        pairs = zip(sources, columns, strict=True)
        table = np.column_stack([source[:, c.place] * c.scale + c.offset for source, c in pairs])
        if not (np.abs(table) <= np.finfo(np.float32).max).all():
            raise RigError(
                f"{' or '.join(streams_in(columns))} holds a value that is not finite, which would "
                "spoil the statistics of the whole dataset; trim or discard it"
            )
        return table

    return read


def _rotation_jumps(vector: Vector, table: NDArray[np.float32]) -> int:
    """Counts the rows in which a computed rotation vector or quaternion passes half a turn."""
    turns = [bool(c.formula and re.search(r"\.[wq][xyz]$", c.name)) for c in vector]
    return int((np.abs(np.diff(table[:, turns], axis=0)) > 1).any(axis=1).sum())


def _rows_ahead(index: Times, is_paced: bool) -> Times:
    """Returns, for each row that has one, the next row with a newer sample of a state."""
    newer = np.flatnonzero((np.diff(index) != 0) | (not is_paced)) + 1
    return newer[np.searchsorted(newer, np.arange(newer.max(initial=0)), side="right")]


def build_rows(episode: Episode, job: EpisodeJob) -> Rows:
    layout, corrections = job.layout, job.row.status.corrections
    specs = {layout.stored[name]: spec for name, spec in layout.specs.items()}
    action = [layout.stored[name] for name in streams_in(layout.vectors["action"])]
    stand_ins = {name: _stand_in(episode, name) for name in specs}
    steps_ns, indices = kept_steps(episode, job, {*stand_ins, *stand_ins.values()})
    present = {n: (indices[n] >= 0) | (indices[state] >= 0) for n, state in stand_ins.items()}
    span = _whole_span(present, 2 + layout.next_state)
    t_ns, samples = steps_ns[span], {name: _held(index[span]) for name, index in indices.items()}
    count = len(t_ns)
    for name in action:
        if job.correction is not None and specs[name].is_command and specs[name].rate_hz:
            sent_ns, taken_over = episode.streams[name].t_ns, corrections[job.correction]
            samples[name] = human_commands(sent_ns, samples[name], t_ns, taken_over)

    repeated, values, times_ns = {}, {}, []
    for name, spec in specs.items():
        if spec.is_image:  # a camera that is slower than the steps repeats too
            repeated[name] = np.diff(samples[name], prepend=-1) == 0
        else:
            repeated[name], values[name] = indices[name][span] < 0, _values(episode, name, samples)
        if name in action and spec.role in ("command", "requested"):
            repeated[name] |= doubtful_steps(episode, name, t_ns)
        own_ns, measured_ns = (
            np.append(capture_times(episode, stream, layout), 0)[samples[stream]]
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
    read = _reader({name: own[:count] for name, own in values.items()}, layout.stored)
    read_action = _reader(action_values, layout.stored, read)
    vectors = {
        key: (read_action if key in _ACTIONS else read)(vector).astype(np.float32)
        for key, vector in layout.vectors.items()
    }
    intervention = inside(t_ns[:count], corrections)
    starts_ns = [phase.start_ns for phase in tasks_of(episode, job)]
    task = np.searchsorted(starts_ns[1:], t_ns[:count], side="right")
    counts = Counts(
        rows=count,
        repeated_rows=int(marked[:count].sum()),
        repeated_by_stream={name: rows for name, rows in repeats.items() if rows},
        measured_action_rows=int(
            np.any([samples[name][:count] < 0 for name in action], axis=0).sum()
        ),
        cut_steps=len(steps_ns) - count,
        intervention_rows=int(intervention.sum()),
        rotation_jumps=_rotation_jumps(layout.vectors["state"], vectors["state"]),
    )
    return Rows(shown, vectors, capture, intervention, task, counts)

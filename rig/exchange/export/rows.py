"""An episode's steps as the rows of a table with a constant rate and no holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.episode.layout import Times
from rig.episode.steps import build_steps
from rig.errors import RigError
from rig.exchange.export.layout import Layout

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Rows:
    samples: dict[str, Times]
    """The sample of each stream that each row shows."""
    vectors: Columns
    """float32, by the names of `Layout.vectors`."""
    capture: Columns
    """`t_ns` and `repeated` for each row; the others have a column for each stream."""
    cut: int
    """Steps at the two ends that became no row."""

    def __len__(self) -> int:
        return len(self.capture["t_ns"])

    def counts(self) -> dict[str, Any]:
        each = zip(self.samples, self.capture["stream_repeated"].sum(axis=0).tolist(), strict=True)
        return {
            "rows": len(self),
            "repeated_rows": int(self.capture["repeated"].sum()),
            "repeated_by_stream": {name: count for name, count in each if count},
            "cut_steps": self.cut,
        }


def kept_steps(episode: Episode, layout: Layout) -> tuple[Times, dict[str, Times]]:
    """The times of the steps inside the trim, and each exported stream's sample or -1."""
    attrs = episode.attrs
    if layout.rate_hz == attrs["rate_hz"]:
        t_ns, indices = episode.steps.t_ns, {n: episode.steps.index(n) for n in layout.specs}
    else:  # the steps that the recorder would have chosen at that rate
        t_ns, _, indices = build_steps(
            {name: stream.t_ns for name, stream in episode.streams.items()},
            {name: stream.spec for name, stream in episode.streams.items()},
            attrs["reference"],
            layout.rate_hz,
            attrs["start_ns"],
            attrs["stop_ns"],
        )
    start_ns, stop_ns = episode.kept_ns
    kept = (t_ns >= start_ns) & (t_ns <= stop_ns)
    return t_ns[kept], {name: indices[name][kept] for name in layout.specs}


def build_rows(episode: Episode, layout: Layout) -> Rows:
    t_ns, indices = kept_steps(episode, layout)
    whole = np.flatnonzero(np.all([index >= 0 for index in indices.values()], axis=0))
    if len(whole) < 2 + layout.next_state:
        absent = [name for name, index in indices.items() if len(t_ns) and index.max() < 0]
        cause = f"{', '.join(absent)} has no sample" if absent else "it has too few whole steps"
        option = "--stream" if absent else "--rate"
        raise RigError(f"{cause} in the part that is kept; discard it, or change {option}")
    # A gap at either end is cut off. One in the middle stays, or time would jump.
    span = slice(whole[0], whole[-1] + 1)
    count = span.stop - span.start - layout.next_state
    samples, repeated = {}, []
    for name, index in indices.items():
        found = index[span] >= 0
        samples[name] = index[span][np.maximum.accumulate(found * np.arange(len(found)))]
        # A camera slower than the steps repeats too. A command that stays in force does not.
        again = np.diff(samples[name], prepend=-1) == 0
        repeated.append(again if layout.specs[name].is_image else ~found)

    vectors = {}
    for key, streams in layout.vectors.items():
        values = np.hstack([episode.streams[name][samples[name]] for name in streams])
        if not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise RigError(
                f"{' or '.join(streams)} holds a value that is not finite, which would spoil the "
                "statistics of the whole dataset; trim or discard it"
            )
        ahead = layout.next_state and key == "action"
        vectors[key] = values[int(ahead) :][:count].astype(np.float32)

    each = np.column_stack(repeated)
    marked = each.any(axis=1)
    if layout.next_state:  # a held state also makes the action before it a stand-in
        marked[:-1] |= each[1:, [name in layout.action for name in samples]].any(axis=1)
    capture = {
        "t_ns": t_ns[span],
        "repeated": marked,
        "stream_t_ns": np.column_stack([episode.streams[n].t_ns[i] for n, i in samples.items()]),
        "stream_sample": np.column_stack(list(samples.values())),
        "stream_repeated": each,
    }
    return Rows(
        {name: index[:count] for name, index in samples.items()},
        vectors,
        {key: column[:count] for key, column in capture.items()},
        int(len(t_ns) - count),
    )

"""What the user should know of an export, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from rig.catalog.row import CatalogRow
from rig.exchange.export.columns import streams_in
from rig.exchange.export.layout import Layout, recorded_specs
from rig.exchange.export.manifest import EpisodeEntry
from rig.exchange.export.public import Pseudonyms
from rig.streams import RATE_TOLERANCE


def stream_notes(row: CatalogRow, layout: Layout) -> Iterator[str]:
    yield from (f"{name} is left out: {reason}" for name, reason in layout.left_out.items())
    recorded = recorded_specs(row)
    for name, exported in layout.specs.items():
        own = recorded[name]
        if (
            own.is_image
            and layout.fits[name] == "stretch"
            and abs(exported.width * own.height / exported.height / own.width - 1) > 0.01
        ):
            yield (
                f"{name} is stretched from {own.width}x{own.height} to another shape; "
                "`--fit crop` or `--fit pad` keeps its proportions"
            )
    if not layout.vectors:
        return
    for column in chain(*layout.vectors.values()):
        if (
            not column.formula
            and (unit := recorded[column.stream].units[column.place]) != column.unit
        ):
            yield f"{column.stream} is converted from the unit {unit} to {column.unit}"
    camera_hz = (row.reference and recorded[row.reference].rate_hz) or layout.rate_hz
    stride = camera_hz / layout.rate_hz
    if stride > 1 and abs(stride - round(stride)) >= RATE_TOLERANCE * stride:
        yield (
            f"{layout.rate_hz:g} Hz does not divide the camera's {camera_hz:g} fps, so the rows' "
            "true times are uneven"
        )
    yield from (f"the {key} is {text}" for key, text in layout.conventions.items())
    if layout.next_state:
        yield "the action is the state that was measured next, not a recorded command"
        for name in streams_in(layout.vectors["action"]):
            state_hz = recorded[name].rate_hz or layout.rate_hz
            if state_hz < layout.rate_hz * (1 - RATE_TOLERANCE):
                yield (
                    f"{name} has only {state_hz:g} Hz, so its actions repeat, in rows that are "
                    f"marked; `--rate {state_hz:g}` gives each row its own"
                )


def lag_notes(episodes: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    for name in dict.fromkeys(name for layout in layouts for name in layout.images("color")):
        lags_ms = [own.corrected_lags_ms[name] for own in episodes if name in own.corrected_lags_ms]
        if lags_ms:
            ends = dict.fromkeys(f"{end(lags_ms):.0f}" for end in (min, max))
            yield f"{name} is corrected for a lag of {' to '.join(ends)} ms"
        if unknown := len(episodes) - len(lags_ms):
            yield f"{name} has no measured lag in {unknown} of the episodes, so stays as it is"


def episode_notes(episodes: list[EpisodeEntry], pseudonyms: Pseudonyms | None) -> Iterator[str]:
    if count := sum(episode.measured_action_rows for episode in episodes):
        yield (
            f"{count} rows come before a command's first sample, and have the measured state as "
            "a marked action"
        )
    if count := sum(episode.rotation_jumps for episode in episodes):
        yield (
            f"a pose's rotation passes half a turn {count} times, where its values jump; "
            "`--rotation 6d` has no jumps"
        )
    for key in ("origin", "source"):
        if len(counts := Counter(getattr(episode, key) for episode in episodes)) > 1:
            mix = ", ".join(f"{value} ({count})" for value, count in counts.most_common())
            yield f"the episodes differ in {key}: {mix}"
    instructions = Counter(episode.instruction or "" for episode in episodes)
    if instructions[""]:
        yield f"episodes without an instruction: {instructions['']}"
    if pseudonyms and any(map(pseudonyms.occur_in, instructions)):
        yield "an instruction holds an operator's name; instructions are never reworded"

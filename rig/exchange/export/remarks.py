"""What the user should know of an export, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rig.exchange.export.layout import Layout, why_not_exported
from rig.exchange.export.options import FORMATS, Options
from rig.exchange.export.provenance import Pseudonyms
from rig.exchange.export.selection import Candidate


def _of_streams(candidate: Candidate, layout: Layout, options: Options) -> Iterator[str]:
    for name, spec in candidate.specs.items():
        if exported := layout.specs.get(name):
            stretch = spec.is_image and exported.width * spec.height / exported.height / spec.width
            if stretch and abs(stretch - 1) > 0.01:
                yield f"{name} is stretched from {spec.width}x{spec.height} to another shape"
        elif not options.streams:
            yield f"{name} is left out: {why_not_exported(spec, options)}"
    if not FORMATS[options.format].has_rows:
        return
    camera = candidate.specs.get(candidate.reference or "")
    camera_hz = (camera and camera.rate_hz) or layout.rate_hz
    stride = camera_hz / layout.rate_hz
    if stride > 1 and abs(stride - round(stride)) >= 0.02 * stride:
        yield (
            f"{layout.rate_hz:g} Hz does not divide the camera's {camera_hz:g} fps, so the rows' "
            "true times are uneven"
        )


def common_remarks(
    chosen: list[Candidate],
    layouts: list[Layout],
    options: Options,
    episodes: list[dict[str, Any]],
    pseudonyms: Pseudonyms | None,
) -> list[str]:
    pairs = zip(chosen, layouts, strict=True)
    notes = list(dict.fromkeys(note for pair in pairs for note in _of_streams(*pair, options)))
    if layouts[0].next_state:
        notes.append("the action is the next step's state, not a recorded command")
    for key in ("origin", "source"):
        if len(counts := Counter(it[key] for it in episodes)) > 1:
            mix = ", ".join(f"{value} ({count})" for value, count in counts.most_common())
            notes.append(f"the episodes differ in {key}: {mix}")
    if count := sum(not it["instruction"] for it in episodes):
        notes.append(f"episodes without an instruction: {count}")
    if pseudonyms and any(pseudonyms.occur_in(it["instruction"] or "") for it in episodes):
        notes.append("an instruction holds an operator's name; instructions are never reworded")
    return notes

"""Reads the provenance of one of our own exports, and gives a take the labels in it."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from rig.episode.labels import INTERVENTION, INTERVENTION_END, Outcome, PhaseStart, Span
from rig.episode.stream_metadata import StoredSpec
from rig.exchange.column_sources import ColumnSources
from rig.exchange.imports.take import Mark, Take
from rig.exchange.inside import inside


class _Stream(Struct):
    spec: StoredSpec
    recorded_as: str
    exported_intrinsics: dict[str, object] | None = None


class _Attrs(Struct):
    task: str | None = None
    robot: str | None = None
    source: str | None = None
    operator: str | None = None
    rig: str | None = None
    reference: str | None = None
    tags: dict[str, str] = {}


class Provenance(Struct):
    """The part of an export's provenance that an episode can take back."""

    id: str
    kept_ns: tuple[int, int]
    attrs: _Attrs
    streams: dict[str, _Stream]
    instruction: str | None = None
    outcome: Outcome | None = None
    phases: list[PhaseStart] = []
    interventions: list[Span] = []
    columns: ColumnSources | None = None


def parse_provenance(text: str | bytes) -> Provenance | None:
    try:
        return msgspec.convert(json.loads(text), Provenance)
    except ValueError, RecursionError:
        return None


def provenance_in(export: Path, number: int) -> Provenance | None:
    path = inside(export, f"provenance/episode_{number:06d}.json")
    return parse_provenance(path.read_bytes()) if path.is_file() else None


def restore_labels(take: Take, provenance: Provenance) -> None:
    """The take must have its true times. A task that was edited in the export stays."""
    attrs, stated = provenance.attrs, take.stated
    if take.phases_are_tasks or stated.get("instruction") in (None, provenance.instruction):
        stated["instruction"] = provenance.instruction
        stated["task"] = attrs.task or provenance.instruction
    stated |= {"robot": attrs.robot, "source": attrs.source, "operator": attrs.operator}
    stated["rig"] = attrs.rig
    take.tags |= attrs.tags | {"exported_from": provenance.id}
    take.outcome = provenance.outcome
    first_ns, last_ns = provenance.kept_ns
    take.phases = list(dict.fromkeys(phase.name for phase in provenance.phases))
    take.marks = [Mark(phase.name, phase.start_ns) for phase in provenance.phases]
    for span in provenance.interventions:
        if span.start_ns <= last_ns and span.stop_ns >= first_ns:
            take.marks.append(Mark(INTERVENTION, max(span.start_ns, first_ns)))
            if span.stop_ns > span.start_ns:
                take.marks.append(Mark(INTERVENTION_END, min(span.stop_ns, last_ns)))

"""What the catalogue knows of an episode: all that listing, choosing and counting need."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from rig.catalog.status import EpisodeStatus
from rig.errors import DamagedError
from rig.storage.location import Address, locate

if TYPE_CHECKING:  # it needs NumPy
    from rig.episode.reader import Episode


class CatalogRow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Fields without a comment are those of the episode's attributes, or of its `qa.json`."""

    path: str
    id: str
    start_ns: int
    duration_s: float
    interrupted: bool
    task: str | None
    operator: str | None
    operator_session: str | None
    rig: str | None
    robot: str | None
    source: str | None
    origin: str | None
    calibration_id: str | None
    minutes_into_block: float | None
    target: int | None
    rate_hz: float
    reference: str | None
    imported_from: str | None
    """The path of the dataset."""
    cell: dict[str, str]
    """The scene that was prompted."""
    recovery: bool
    """It was prompted as a recovery take."""
    coverage_json: str
    """Text, like `streams_json`: many episodes share it, so it is parsed once for them all."""
    streams_json: str
    """`{name: {"spec": ..., "intrinsics": ... or null}}`"""
    verdict: str | None
    findings: list[dict[str, Any]]
    score: float | None
    jerk_per_s2: float | None
    marks: list[str]
    people: list[str]
    """The operator, and all who labelled it."""
    label_ids: str
    """With spaces between."""
    standing: EpisodeStatus

    @property
    def kept_s(self) -> float:
        """What a trim leaves."""
        start_ns, stop_ns = self.standing.kept_ns
        return (stop_ns - start_ns) / 1e9

    def summary(self) -> dict[str, Any]:
        """What `rig ls` reports."""
        return {
            "id": self.id,
            "path": self.path,
            "duration_s": self.duration_s,
            "outcome": self.standing.outcome,
            "verdict": self.verdict,
            "interrupted": self.interrupted,
            "discarded": self.standing.discarded,
            "usable": self.standing.usable,
            "findings": self.findings,
            "start_ns": self.start_ns,
            "task": self.task,
            "operator": self.operator,
            "origin": self.origin,
            "marks": self.marks,
        }


def plain_text(text: object) -> str:
    """For comparing names: without regard to case and spacing."""
    return " ".join(str(text).casefold().split())


_AS_STORED = (
    *("id", "start_ns", "task", "operator", "operator_session", "rig", "robot", "source"),
    *("origin", "calibration_id", "minutes_into_block", "target", "rate_hz", "reference"),
)


def _lens(attrs: dict[str, Any], stream: str, info: dict[str, Any] | None) -> Any:
    """As calibrated, or else as the device states it."""
    measured = (attrs.get("calibration") or {}).get("cameras", {}).get(stream, {})
    lens = measured.get("intrinsics") or (info or {}).get("intrinsics")
    keys = ("width", "height", "fx", "fy", "cx", "cy")
    return {key: lens.get(key) for key in keys} if isinstance(lens, dict) else None


def _fields(episode: "Episode") -> dict[str, Any]:
    attrs, score = episode.attrs, episode.qa.get("score") or {}
    prompt = attrs.get("prompt") or {}
    streams = {
        name: {"spec": it.spec.to_json(), "intrinsics": _lens(attrs, name, it.attrs.get("info"))}
        for name, it in episode.streams.items()
    }
    coverage = msgspec.convert(attrs.get("coverage") or {}, dict[str, list[str]])
    people = [attrs.get("operator"), *(label["by"] for label in episode.labels)]
    return {
        **{key: attrs.get(key) for key in _AS_STORED},
        "path": str(episode.path),
        "duration_s": episode.duration_s,
        "interrupted": episode.interrupted,
        "imported_from": (attrs.get("imported_from") or {}).get("path"),
        "cell": prompt.get("cell", {}),
        "recovery": prompt.get("recovery", False),
        "coverage_json": json.dumps(coverage),
        "streams_json": json.dumps(streams),
        "verdict": episode.verdict,
        "findings": episode.findings,
        "score": score.get("value"),
        "jerk_per_s2": score.get("jerk_per_s2"),
        "marks": [mark["value"] for mark in episode.marks],
        "people": list(dict.fromkeys(filter(None, people))),
        "label_ids": " ".join([label["id"] for label in episode.labels]),
        "standing": episode.standing,
    }


def row_of(episode: "Episode") -> CatalogRow:
    fields = _fields(episode)
    # Checked now, so that one episode's odd value cannot break a count over all of them.
    return msgspec.convert([fields[name] for name in CatalogRow.__struct_fields__], CatalogRow)


def read_row(address: Address, copies: Sequence[Address] = ()) -> CatalogRow:
    """Reads the episode's metadata afresh, with the labels of its `copies` too."""
    from rig.catalog.episode import open_merged

    path = locate(address)
    try:
        return row_of(open_merged(path, [*map(locate, copies)]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedError(
            f"{path} has metadata or a label that does not follow the format ({error!r}); "
            "restore the episode from a copy"
        ) from error

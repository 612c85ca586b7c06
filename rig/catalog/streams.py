"""What the catalog knows of an episode's streams, and whether episodes are alike in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from rig.catalog.row import CatalogRow
from rig.episode.stream_metadata import StoredSpec
from rig.errors import RigError
from rig.streams import StreamSpec

if TYPE_CHECKING:  # it needs NumPy
    from rig.episode.reader import EpisodeReader

Specs = Mapping[str, StreamSpec]
Magnitude = Literal["rad", "deg or %"]

_UNITS_OF: dict[Magnitude, set[str]] = {"rad": {"rad", "m"}, "deg or %": {"deg", "%", "mm"}}
_MOST_RAD = 2 * math.pi + 0.5


class Intrinsics(Struct, frozen=True):
    width: float
    height: float
    fx: float
    fy: float
    cx: float
    cy: float


class StreamSummary(Struct, frozen=True):
    spec: StoredSpec
    intrinsics: Intrinsics | None
    """As calibrated, or else as the device states them."""
    magnitude: Magnitude | None
    """The unit that the values suggest, for joints whose unit is unknown."""
    info: dict[str, Any] = {}
    """The part of the device's `info` that says how LeRobot names and scales it."""

    def units(self, stated_elsewhere: Iterable[list[str]]) -> list[str]:
        """Returns its units. Unknown ones become those of a like stream that its values fit."""
        units = self.spec.to_spec().units
        if not self.magnitude:
            return units
        for other in stated_elsewhere:
            fitting = sum(unit in _UNITS_OF[self.magnitude] for unit in other)
            if other and 2 * fitting >= len(other):
                return other
        return [f"{self.magnitude}, by its values"] * len(units)


def _intrinsics(episode: EpisodeReader, name: str) -> Intrinsics | None:
    record = episode.metadata.calibration
    calibrated = record.camera(name).intrinsics if record else None
    stated = calibrated or episode.streams[name].metadata.info.get("intrinsics")
    try:
        return msgspec.convert(stated, Intrinsics, from_attributes=True)
    except ValueError:  # a publisher may state anything
        return None


def _magnitude(episode: EpisodeReader, name: str) -> Magnitude | None:
    import numpy as np

    stream, spec = episode.streams[name], episode.streams[name].spec
    if spec.kind != "joints" or set(spec.units) != {"unknown"} or not len(stream):
        return None
    # A command of another shape than its state may be a velocity, which is small at rest.
    if spec.role != "state" and not (
        spec.drives and len(episode.streams[spec.drives].spec.names) == len(spec.names)
    ):
        return None
    arm = [not spec.is_gripper(joint) for joint in spec.names]
    peaks = np.abs(np.nan_to_num(stream[:][:, arm], posinf=0, neginf=0)).max(axis=0)
    if not peaks.any():
        return None
    # Not the largest, which may be an unnamed gripper in counts or a continuous joint.
    return (
        "rad" if np.quantile(peaks[peaks > 0], 0.7, method="nearest") <= _MOST_RAD else "deg or %"
    )


def summarise_streams(episode: EpisodeReader) -> dict[str, StreamSummary]:
    return {
        name: StreamSummary(
            StoredSpec.of(stream.spec),
            _intrinsics(episode, name),
            _magnitude(episode, name),
            {
                key: value
                for key, value in stream.metadata.info.items()
                if key.startswith("lerobot_") or key == "limits"
            },
        )
        for name, stream in episode.streams.items()
    }


@lru_cache(maxsize=256)
def _decoded(streams_json: bytes) -> dict[str, StreamSummary]:
    return msgspec.json.decode(streams_json, type=dict[str, StreamSummary])


def streams_of(row: CatalogRow) -> Mapping[str, StreamSummary]:
    return _decoded(row.streams_json)


def comparable_specs(rows: Sequence[CatalogRow]) -> list[Specs]:
    """Returns each episode's streams, with unknown units judged by their values."""
    setups = {row.streams_json: streams_of(row) for row in rows}

    def spec_of(name: str, stream: StreamSummary) -> StreamSpec:
        spec = stream.spec.to_spec()
        peers = [streams[name] for streams in setups.values() if name in streams]
        peers = [peer for peer in peers if len(peer.spec.names) == len(spec.names)]
        if not stream.magnitude and set(spec.units) == {"unknown"}:  # all zero, so any unit fits
            stream = next((peer for peer in peers if peer.magnitude), stream)
        units = stream.units(peer.spec.to_spec().units for peer in peers if not peer.magnitude)
        return spec.model_copy(update={"unit": units}) if stream.magnitude else spec

    specs = {
        key: {name: spec_of(name, stream) for name, stream in streams.items()}
        for key, streams in setups.items()
    }
    return [specs[row.streams_json] for row in rows]


def traits_of(robot: str | None, rate_hz: float, specs: Specs) -> dict[str, str]:
    """Returns what must be equal for two episodes to be rows of one table."""
    traits = {"the robot": robot or "unnamed", "the rate": f"{rate_hz:g} Hz"}
    for name, spec in specs.items():
        columns = (f"{joint} [{unit}]" for joint, unit in zip(spec.names, spec.units, strict=True))
        shape = f"{spec.width}x{spec.height}" if spec.is_image else ", ".join(columns)
        traits[name] = f"{spec.kind} {shape}" + (f" of {spec.scale_m} m" if spec.scale_m else "")
    return traits


def require_alike(
    rows: Sequence[CatalogRow], traits: Sequence[dict[str, str]], what: str, remedy: str
) -> None:
    """Raises RigError with the differences, unless all episodes have the same `traits_of`."""
    unlike = [(row, own) for row, own in zip(rows, traits, strict=True) if own != traits[0]]
    if not unlike:
        return
    first, ours, (other, theirs) = rows[0], traits[0], unlike[0]
    differences = "".join(
        f"\n  {key}: {ours.get(key, 'absent')}, against {theirs.get(key, 'absent')}"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    )
    raise RigError(
        f"{what} holds one kind of rig, and {len(unlike)} of these {len(rows)} episodes are unlike "
        f"the first. {_named(first)} and {_named(other)} differ in{differences}\n{remedy}"
    )


def _named(row: CatalogRow) -> str:
    return f"{row.id} ({f'from {row.imported_from}' if row.imported_from else f'rig {row.rig}'})"

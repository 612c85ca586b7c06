"""`--rename OLD=NEW`: other names for streams, devices, joints and the robot."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from rig.catalog.row import CatalogRow
from rig.catalog.streams import StreamSummary, streams_of
from rig.errors import RigError
from rig.streams import device_of

_UNNAMED, _UNKNOWN = "unnamed", "unknown"
_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


def _spellings(stream: str, joint: str) -> list[str]:
    """Returns the ways to name a joint, the most exact first."""
    bare = joint.removesuffix(".pos")
    names = joint, bare, f"{bare}.pos"
    return [*(f"{device_of(stream)}.{name}" for name in names), *names]


def _pairs(given: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        old, _, new = (
            side.strip().removeprefix("observation.images.") for side in text.partition("=")
        )
        if not (old and new):
            raise RigError(f"--rename {text!r} lacks a name; give OLD=NEW, such as cam_high=top")
        if pairs.setdefault(old, new) != new:
            raise RigError(f"--rename gives {old} two names, {pairs[old]} and {new}; choose one")
    return pairs


@dataclass(frozen=True)
class Renames:
    streams: dict[str, str]
    """Of streams, and of whole devices."""
    others: dict[str, str]
    """Of joints, of the robot, and of the unit `unknown`."""

    @classmethod
    def of(cls, given: Iterable[str], rows: Sequence[CatalogRow]) -> Renames:
        """A name that is a device's and a joint's too means the device."""
        pairs, setups = _pairs(given), {row.streams_json: streams_of(row) for row in rows}
        found = [item for streams in setups.values() for item in streams.items()]
        streams = {word for name, _ in found for word in (name, device_of(name))}
        others = {w for name, own in found for j in own.spec.names for w in _spellings(name, j)}
        others |= {_UNKNOWN, *(row.robot or _UNNAMED for row in rows)}
        for old, new in pairs.items():
            if old not in streams | others:
                raise RigError(
                    f"--rename: no chosen episode has a stream, device, joint or robot {old!r}; "
                    f"the streams are {', '.join(sorted(name for name in streams if '/' in name))}"
                )
            if old in streams and not re.fullmatch("/".join([_NAME] * (1 + old.count("/"))), new):
                raise RigError(
                    f"--rename {old}={new}: a device is renamed to a device and a stream to "
                    "DEVICE/CHANNEL, in letters, digits, '_' and '-'"
                )
        if pairs.get(_UNKNOWN, "rad") not in ("rad", "deg", "%"):
            raise RigError(f"--rename {_UNKNOWN}= takes the unit of the joints: rad, deg or %")
        own = {old: new for old, new in pairs.items() if old in streams}
        return cls(own, {old: new for old, new in pairs.items() if old not in streams})

    @property
    def unknown_unit(self) -> str | None:
        """The unit of the joints that state none, if the user has said it."""
        return self.others.get(_UNKNOWN)

    def stream(self, name: str) -> str:
        device, _, channel = name.partition("/")
        return self.streams.get(name, f"{self.streams.get(device, device)}/{channel}")

    def _joint(self, stream: str, joint: str) -> str:
        return next((self.others[w] for w in _spellings(stream, joint) if w in self.others), joint)

    def _summary(self, name: str, stream: StreamSummary) -> StreamSummary:
        joints = {joint: self._joint(name, joint) for joint in stream.spec.names}
        if len(set(joints.values())) < len(joints):
            raise RigError(f"--rename gives two joints of {name} one name")
        drives, info = stream.spec.drives and self.stream(stream.spec.drives), dict(stream.info)
        if isinstance(limits := info.get("limits"), dict):
            info["limits"] = {joints.get(joint, joint): ends for joint, ends in limits.items()}
        if isinstance(keys := info.get("lerobot_keys"), list):
            info["lerobot_keys"] = [self._joint(name, str(key)) for key in keys]
        spec = replace(stream.spec, names=list(joints.values()), drives=drives)
        return replace(stream, spec=spec, info=info)

    def stored_names(self, row: CatalogRow) -> dict[str, str]:
        """Returns the name in the episode of each stream, by its new one."""
        stored: dict[str, str] = {}
        for name in streams_of(row):
            if (other := stored.setdefault(self.stream(name), name)) != name:
                raise RigError(f"--rename gives {other} and {name} of episode {row.id} one name")
        return stored

    def applied(self, row: CatalogRow) -> CatalogRow:
        """Returns an episode's row as if it had been recorded under the new names."""
        if not (self.streams or self.others):
            return row
        streams = {
            new: self._summary(old, streams_of(row)[old])
            for new, old in self.stored_names(row).items()
        }
        return replace(
            row,
            streams_json=msgspec.json.encode(streams),
            reference=row.reference and self.stream(row.reference),
            robot=self.others.get(row.robot or _UNNAMED, row.robot),
        )

"""Decides what each stream becomes in an export, and that all episodes agree on it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rig.episode.pairing import paired
from rig.errors import RigError
from rig.exchange.export.options import FORMATS, NEXT_STATE, Options
from rig.exchange.export.selection import Candidate
from rig.streams import StreamSpec, device_of

Specs = Mapping[str, StreamSpec]
_SAME_RATE = 1.02  # a 29.97 fps camera serves 30 steps a second


@dataclass(frozen=True)
class Layout:
    rate_hz: float
    robot: str | None
    specs: dict[str, StreamSpec]
    """The exported streams; images have their exported size."""
    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    next_state: bool = False
    """The action is the state of the row after."""

    def images(self, kind: str) -> dict[str, str]:
        """A short name for each stream of a kind: its device's, where that is enough."""
        streams = [name for name, spec in self.specs.items() if spec.kind == kind]
        devices = [device_of(name) for name in streams]
        alone = {name for name in streams if devices.count(device_of(name)) == 1}
        return _distinct({n: device_of(n) if n in alone else flat_name(n) for n in streams})

    @property
    def vectors(self) -> dict[str, tuple[str, ...]]:
        """The columns of numbers, and the streams that are joined in each."""
        joined = {*self.state, *self.action}
        others = [n for n, spec in self.specs.items() if not spec.is_image and n not in joined]
        keys = _distinct({name: flat_name(name) for name in others})
        return {"state": self.state, "action": self.action} | {k: (n,) for n, k in keys.items()}

    def describe(self, vector: str) -> dict[str, Any]:
        streams = self.vectors[vector]
        owned = [(stream, name) for stream in streams for name in self.specs[stream].names]
        for template in ("{2}", "{1}.{2}", "{0}.{2}"):  # as short as tells them apart
            names = [template.format(stream, device_of(stream), name) for stream, name in owned]
            if len(set(names)) == len(names):
                break
        units = [unit for stream in streams for unit in self.specs[stream].units]
        facts: dict[str, Any] = {"names": names, "units": units, "streams": list(streams)}
        if vector == "action":
            facts["source"] = NEXT_STATE if self.next_state else "recorded"
        return facts

    def to_json(self) -> dict[str, Any]:
        images = {n: [it.width, it.height] for n, it in self.specs.items() if it.is_image}
        vectors = {key: self.describe(key) for key, streams in self.vectors.items() if streams}
        return {
            "rate_hz": self.rate_hz,
            "robot": self.robot,
            "streams": list(self.specs),
            "image_sizes": images,
            "vectors": vectors,
        }


def flat_name(stream: str) -> str:
    return stream.replace("/", "_")


def topics(streams: Iterable[str]) -> dict[str, str]:
    """ROS names have no hyphen, and no part that begins with a digit."""
    return _distinct({n: re.sub(r"/(?=\d)", "/n", f"/{n}".replace("-", "_")) for n in streams})


def _distinct(names: dict[str, str]) -> dict[str, str]:
    taken: dict[str, str] = {}
    for stream, name in names.items():
        if taken.setdefault(name, stream) != stream:
            raise RigError(
                f"{taken[name]} and {stream} would both be called {name}; choose one with --stream"
            )
    return names


def _named(wanted: Iterable[str], candidate: Candidate, devices_too: bool) -> list[str]:
    found = []
    for word in wanted:
        matches = [word] if word in candidate.specs else [
            name
            for name in candidate.specs
            if word.lower() in (name.lower(), devices_too and device_of(name).lower())
        ]  # fmt: skip
        if not matches:
            raise RigError(
                f"episode {candidate.id} has no stream {word!r}, only {', '.join(candidate.specs)}"
            )
        found += matches
    return list(dict.fromkeys(found))


def _usual_state(specs: Specs, action: list[str]) -> list[str]:
    """What the actions drive, in their order. A leader arm here would give the action away."""
    free = {name: spec for name, spec in specs.items() if name not in action}
    state = []

    def take(name: str) -> None:
        state.append(name)
        for other, spec in list(free.items()):  # such as the same joints' load
            if (device_of(other), spec.kind) == (device_of(name), specs[name].kind):
                del free[other]

    for name in action:
        command = specs[name].model_copy(update={"role": "command"})
        if (driven := paired(free | {name: command})[name].drives) in free:
            take(driven)
    kinds = ["gripper"]
    if all(specs[name].kind == "gripper" for name in state):
        present = {spec.kind for spec in free.values() if spec.role == "state"}
        kinds += [kind for kind in ("joints", "pose", "vector") if kind in present][:1]
    for name, spec in specs.items():
        if name in free and spec.role == "state" and spec.kind in kinds:
            take(name)
    return state


def _state_and_action(
    candidate: Candidate, specs: Specs, options: Options
) -> tuple[list[str], list[str]]:
    if NEXT_STATE in options.action:
        if len(options.action) > 1:
            raise RigError(f"--action {NEXT_STATE} cannot be combined with other actions")
        action = []
    else:
        commands = [n for n, spec in specs.items() if spec.role == "command" and not spec.is_image]
        action = _named(options.action, candidate, devices_too=False) or commands
        if not action:
            raise RigError(
                f"episode {candidate.id} has no recorded command among the chosen streams, so "
                f"there is no action to learn. Give `--action {NEXT_STATE}` to use the next "
                "step's state, or `--action STREAM` to name a stream such as a leader arm's"
            )
    state = _named(options.state, candidate, devices_too=False)
    state = state or _usual_state({**specs, **{n: candidate.specs[n] for n in action}}, action)
    if not state:
        raise RigError(f"episode {candidate.id} has no robot state; name one with --state STREAM")
    if images := [name for name in (*state, *action) if candidate.specs[name].is_image]:
        raise RigError(f"{images[0]} is an image, and cannot be part of the state or the action")
    return state, action or state


def why_not_exported(spec: StreamSpec, options: Options) -> str | None:
    """For a stream that the user did not name."""
    form = FORMATS[options.format]
    if spec.kind == "depth" and not form.has_depth:
        return f"{options.format} cannot hold exact depth; aloha-hdf5 and mcap can"
    if form.has_rows and spec.role != "command" and (spec.optional or not spec.rate_hz):
        return "it may have no sample for a row; --stream includes it"
    return None


def layout_of(candidate: Candidate, options: Options) -> Layout:
    form, recorded = FORMATS[options.format], candidate.specs
    chosen = _named(options.streams, candidate, devices_too=True) or list(recorded)
    by_name = {word.lower() for word in options.streams}
    for name in list(chosen):
        if reason := why_not_exported(recorded[name], options):
            if name.lower() not in by_name:
                chosen.remove(name)
            elif recorded[name].kind == "depth" and not form.has_depth:
                raise RigError(f"{name}: {reason}")

    camera_hz = recorded[candidate.reference].rate_hz if candidate.reference else None
    top_hz = max(candidate.rate_hz, camera_hz or max(it.rate_hz or 0 for it in recorded.values()))
    if options.rate_hz and options.rate_hz > top_hz * _SAME_RATE:
        raise RigError(
            f"episode {candidate.id} was recorded at {top_hz:g} Hz, and --rate cannot be higher"
        )

    state: list[str] = []
    action: list[str] = []
    if form.has_rows:
        state, action = _state_and_action(candidate, {n: recorded[n] for n in chosen}, options)
    elif options.state or options.action:
        raise RigError(f"{options.format} has a topic for each stream, and no --state or --action")
    specs = {name: recorded[name] for name in (*chosen, *state, *action)}
    if options.size:
        size = dict(zip(("width", "height"), options.size, strict=True))
        specs |= {
            name: spec.model_copy(update=size) for name, spec in specs.items() if spec.is_image
        }
    rate_hz, next_state = options.rate_hz or candidate.rate_hz, NEXT_STATE in options.action
    layout = Layout(rate_hz, candidate.robot, specs, tuple(state), tuple(action), next_state)
    # Names that clash are refused now, rather than once for each episode.
    _ = (layout.images("color"), layout.vectors) if form.has_rows else topics(specs)
    return layout


def _traits(layout: Layout) -> dict[str, str]:
    """What must be equal for two episodes to be rows of one table."""
    traits = {"the robot": str(layout.robot), "the rate": f"{layout.rate_hz:g} Hz"}
    for name, spec in layout.specs.items():
        columns = (f"{n} [{unit}]" for n, unit in zip(spec.names, spec.units, strict=True))
        shape = f"{spec.width}x{spec.height}" if spec.is_image else ", ".join(columns)
        traits[name] = f"{spec.kind} {shape}" + (f" of {spec.scale_m} m" if spec.scale_m else "")
    return traits | {"the state": " + ".join(layout.state), "the action": " + ".join(layout.action)}


def common_layout(candidates: list[Candidate], options: Options) -> Layout:
    first = layout_of(candidates[0], options)
    ours = _traits(first)
    others = [(it, _traits(layout_of(it, options))) for it in candidates[1:]]
    if not (unlike := [(it, traits) for it, traits in others if traits != ours]):
        return first
    other, theirs = unlike[0]
    lines = [
        f"  {key}: {ours.get(key, 'absent')}, against {theirs.get(key, 'absent')}"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]
    raise RigError(
        f"a {options.format} dataset holds one kind of rig, and {len(unlike)} of these "
        f"{len(candidates)} episodes are unlike the first. {candidates[0].id} (rig "
        f"{candidates[0].rig}) and {other.id} (rig {other.rig}) differ in\n" + "\n".join(lines)
        + "\nExport them apart (--rig, --since, --until), or make them alike (--stream, --size, "
        "--rate)"
    )  # fmt: skip

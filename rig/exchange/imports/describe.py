"""Applies the options of `rig import` to a take: its roles, names, units and labels."""

import re
from collections.abc import Iterable

from rig.errors import FatalError
from rig.exchange.imports.description import Description, OptionError
from rig.exchange.imports.take import Take, Track, unnamed
from rig.settings import nearest
from rig.streams import Role

_SPELLINGS = {
    "rad": "rads?|radians?",
    "deg": "degs?|degrees?|°",
    "m": "m|met(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
}


def assign_roles(take: Take, description: Description) -> None:
    """Makes the chosen keys the robot's state and command. The nth command drives the nth state."""
    chosen: dict[Role, tuple[str, ...]] = {
        "state": description.state,
        "command": description.command,
    }
    if len({*description.state, *description.command}) < sum(map(len, chosen.values())):
        raise FatalError("a key is named twice", "give each to --state or --command once")
    picked = {key: _numbers(take, key) for keys in chosen.values() for key in keys}
    is_one_arm = max(map(len, chosen.values())) < 2
    for name, track in list(take.tracks.items()):
        if track in picked.values():
            del take.tracks[name]
        elif not track.spec.is_image and chosen.get(track.spec.role or "state"):
            # Or it would pass for a part of the robot, or for an action.
            _update(track, kind="vector", role="state", drives=None)
            if name in ("robot/state", "robot/command"):
                take.tracks[take.free_name(f"robot/source_{track.key}")] = take.tracks.pop(name)
    for role, keys in chosen.items():
        for place, key in enumerate(keys):
            track = picked[key]
            kind = "joints" if track.spec.kind == "vector" else track.spec.kind
            _update(track, kind=kind, role=role, optional=False, drives=None)
            device = "robot" if is_one_arm else f"robot_{place + 1}"
            take.tracks[take.free_name(f"{device}/{role}")] = track
    for track in take.tracks.values():
        if track.spec.drives not in take.tracks:
            _update(track, drives=None)


def describe(take: Take, description: Description) -> None:
    for option in description.names:
        target, names = _split(option)
        if len(set(names)) < len(names):
            raise FatalError(f"--names {option} has a name twice", "give each column its own")
        for track in [_numbers(take, target)] if target else _arms(take, "--names", len(names)):
            _require_width(track, "--names", names)
            if not target:
                _require_same_order(track, names)
            _update(track, names=names)
    # Those for a stream or a joint are exceptions to those for all.
    for option in sorted(description.unit, key=lambda option: "=" in option):
        _set_units(take, *_split(option))
    stated = take.stated
    if description.instruction or description.task:
        stated["instruction"] = (
            description.instruction or stated.get("instruction") or description.task
        )
        stated["task"] = description.task or description.instruction
    take.phases_are_tasks &= not description.instruction
    stated["operator"] = description.operator or stated.get("operator")
    stated["robot"] = description.robot or stated.get("robot")
    stated["source"] = description.source or stated.get("source")
    take.tags |= description.tags


def _split(option: str) -> tuple[str, list[str]]:
    target, _, values = option.rpartition("=")
    words = [word.strip() for word in values.strip().rstrip(",;").replace(";", ",").split(",")]
    if not all(words):
        raise FatalError(f"{option!r} has an empty value", "give one for each column, with commas")
    return target.strip(), words


def _set_units(take: Take, target: str, words: list[str]) -> None:
    units = [
        next((unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, word, re.I)), word)
        for word in words
    ]
    joint = target.removesuffix(".pos")
    holders = [track for track in _joints(take) if joint in _joint_names(track)]
    if holders and len(units) == 1:
        for track in holders:
            pairs = zip(_joint_names(track), track.spec.units, strict=True)
            _update(track, unit=[units[0] if name == joint else unit for name, unit in pairs])
        return
    width = len(units) if len(units) > 1 else None
    for track in [_numbers(take, target)] if target else _arms(take, "--unit", width):
        if width:
            _require_width(track, "--unit", units)
        _update(track, unit=units if width else units[0])


def _joints(take: Take) -> list[Track]:
    return [track for track in take.tracks.values() if track.spec.kind == "joints"]


def _joint_names(track: Track) -> list[str]:
    return [name.removesuffix(".pos") for name in track.spec.names]


def _arms(take: Take, option: str, width: int | None) -> list[Track]:
    """The states of joints that have this many columns, and the commands for the same joints."""
    states = [track for track in _joints(take) if track.spec.role == "state"]
    if not states:
        raise OptionError(
            f"it has no joints for {option}",
            f"name them with --state, or give {option} STREAM=...; it has {_choices(take)}",
        )
    states = [track for track in states if width in (None, len(track.spec.names))] or states
    known = {name for track in states for name in _joint_names(track)}
    widths = {len(track.spec.names) for track in states}

    def is_alike(track: Track) -> bool:
        names = _joint_names(track)
        if names == unnamed(len(names)):
            return len(names) in widths
        return known.issuperset(names) and width in (None, len(names))

    return states + [track for track in _joints(take) if track.spec.is_command and is_alike(track)]


def _require_width(track: Track, option: str, values: list[str]) -> None:
    if len(values) != len(track.spec.names):
        raise OptionError(
            f"{track.key} has {len(track.spec.names)} columns, and {option} gives {len(values)}",
            f"give one for each of {', '.join(track.spec.names):.300}",
        )


def _require_same_order(track: Track, names: list[str]) -> None:
    own = _joint_names(track)
    if any(name in own and name != old for name, old in zip(names, own, strict=True)):
        raise OptionError(
            f"--names would give the columns of {track.key} each other's names",
            f"it renames {', '.join(own):.300} in that order, and moves none",
        )


def _numbers(take: Take, word: str) -> Track:
    """The stream of numbers with this name in the source, or in the episode."""
    numeric = {name: track for name, track in take.tracks.items() if not track.spec.is_image}
    known = numeric | {track.key: track for track in numeric.values()}
    if word not in known:
        joints: Iterable[str] = (name for track in _joints(take) for name in track.spec.names)
        raise OptionError(f"it has no numbers called {word}", nearest(word, {*known, *joints}))
    return known[word]


def _choices(take: Take) -> str:
    return ", ".join(track.key for track in take.tracks.values() if not track.spec.is_image)


def _update(track: Track, **fields: object) -> None:
    track.spec = track.spec.model_copy(update=fields)

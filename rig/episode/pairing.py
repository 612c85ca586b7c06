"""Pairs each command with the state that it drives. The order of declaration plays no part."""

import re
from collections.abc import Callable, Mapping

from rig.streams import COMMAND_WORDS, StreamSpec, device_of

Specs = Mapping[str, StreamSpec]

_LEADER_WORDS = {"leader", "lead", "master", "gello", "teleop"}
_SIDES = ({"left", "l"}, {"right", "r"})
# These say nothing about which arm or quantity a stream is.
_NEUTRAL_WORDS = {
    *("state", "states", "joint", "joints", "position", "positions", "pos", "q", "qpos"),
    *(
        "follower",
        "puppet",
        "arm",
        "robot",
        "measured",
        "actual",
        "observation",
        "commands",
        "actions",
    ),
    *COMMAND_WORDS,
    *_LEADER_WORDS,
}


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)}


def is_leader(stream: str) -> bool:
    """Whether its name says that it belongs to the operator's arm, not to the robot."""
    return bool(_words(stream) & _LEADER_WORDS)


def _sides(stream: str) -> set[int]:
    return {side for side, words in enumerate(_SIDES) if words & _words(stream)}


def _joints(spec: StreamSpec) -> set[str]:
    return {name.casefold().removesuffix(".pos") for name in spec.names}


def _could_drive(command: str, state: str, specs: Specs) -> bool:
    sent, measured = specs[command], specs[state]
    if _sides(command) and _sides(state) and not _sides(command) & _sides(state):
        return False
    if sent.kind == measured.kind == "vector":  # may be anything, so it takes some likeness
        alike = device_of(command) == device_of(state) and len(sent.names) == len(measured.names)
        return alike or bool(_joints(sent) & _joints(measured))
    return sent.kind == measured.kind


def _best(states: list[str], merit: Callable[[str], tuple[int, ...]]) -> list[str]:
    top = max(map(merit, states), default=())
    return [state for state in states if merit(state) == top]


def _likeliest(command: str, states: list[str], specs: Specs) -> list[str]:
    sent, words = specs[command], _words(command) - _NEUTRAL_WORDS

    def by_names(state: str) -> tuple[int, ...]:
        return (
            bool(_joints(sent) & _joints(specs[state])),
            device_of(state) == device_of(command),
            bool(_sides(command) & _sides(state)),
            len(words & _words(state)),
            _joints(sent) == _joints(specs[state]),
        )

    def by_quantity(state: str) -> tuple[int, ...]:
        same_units = set(specs[state].units) == set(sent.units)
        return same_units, -len(_words(state) - _NEUTRAL_WORDS - words)

    best = _best([state for state in states if _could_drive(command, state, specs)], by_names)
    # A unit tells a device's positions from its loads, but not one arm from another.
    return [
        state
        for device in dict.fromkeys(map(device_of, best))
        for state in _best([state for state in best if device_of(state) == device], by_quantity)
    ]


def driven_states(specs: Specs) -> dict[str, list[str]]:
    """Returns the states that each command may drive: several if the names cannot tell."""
    numeric = {name: spec for name, spec in specs.items() if not spec.is_image}
    states = [name for name, spec in numeric.items() if spec.role == "state"]
    states = [name for name in states if not is_leader(name)] or states
    found = {
        name: [spec.drives] if spec.drives else _likeliest(name, states, specs)
        for name, spec in numeric.items()
        if spec.role in ("command", "requested")
    }
    taken = {(specs[name].role, *driven) for name, driven in found.items() if len(driven) == 1}
    return {
        name: [state for state in driven if (specs[name].role, state) not in taken] or driven
        for name, driven in found.items()
    }


def paired(specs: Specs) -> dict[str, StreamSpec]:
    """Returns the streams with `drives` filled in wherever it is certain."""
    return dict(specs) | {
        name: specs[name].model_copy(update={"drives": states[0]})
        for name, states in driven_states(specs).items()
        if len(states) == 1
    }

"""Chooses the streams that make up the state and the action, in matching order."""

from collections.abc import Iterable
from typing import NamedTuple

from rig.catalog.streams import Specs
from rig.episode.pairing import driven_states, is_leader
from rig.errors import RigError
from rig.exchange.export.options import NEXT_STATE, Options
from rig.streams import PER_METRE, PER_RADIAN, device_of


class StateAndAction(NamedTuple):
    state: list[str]
    action: list[str]
    drives: dict[str, str]
    """The state that each stream of the action moves, where that is known."""


def named_streams(words: Iterable[str], specs: Specs, devices_too: bool = False) -> list[str]:
    found = []
    for word in words:
        matches = [
            name
            for name in specs
            if word.lower() in (name.lower(), devices_too and device_of(name).lower())
        ]
        if not matches:
            raise RigError(f"has no stream {word!r}, only {', '.join(specs)}")
        found += [word] if word in specs else matches
    return list(dict.fromkeys(found))


def _numbers_named(words: Iterable[str], specs: Specs) -> list[str]:
    names = named_streams(words, specs)
    if images := [name for name in names if specs[name].is_image]:
        raise RigError(f"cannot have {images[0]} in its state or action, as that is an image")
    return names


def _action(specs: Specs, chosen: list[str], options: Options) -> list[str]:
    if options.next_state:
        return []
    commands = [name for name in chosen if specs[name].is_command]
    if action := _numbers_named(options.action, specs) or commands:
        return action
    raise RigError(
        "has no recorded command among the chosen streams, so there is no action to learn. Give "
        f"`--action {NEXT_STATE}` to use the next step's state, or `--action STREAM` to name a "
        "stream such as a leader arm's"
    )


def _drives(specs: Specs, action: list[str], options: Options) -> dict[str, str]:
    """Pairs a stream that the user names as an action, such as a leader's, like any command."""
    commands = {name: specs[name].model_copy(update={"role": "command"}) for name in action}
    others = {name: spec for name, spec in specs.items() if spec.role == "state"}
    driven = driven_states(others | commands)
    unsure = [name for name in action if len(driven[name]) > 1]
    if unsure and not (options.state and (options.action or len(action) == 1)):
        raise RigError(
            f"does not say whether {unsure[0]} drives {' or '.join(driven[unsure[0]])}. Name the "
            "commands with --action and their states with --state, both in the same order; in the "
            "config, the key `drives` says it for new takes"
        )
    return {name: driven[name][0] for name in action if len(driven[name]) == 1}


def _is_a_position(name: str, specs: Specs) -> tuple[bool, bool]:
    """Ranks a device's streams of one kind, such as its joints' positions and loads."""
    is_place = not {*PER_RADIAN, *PER_METRE}.isdisjoint(specs[name].units)
    return name.endswith(("/state", "position", "positions", "pos")), is_place


def _usual_state(specs: Specs, free: list[str], driven: list[str]) -> list[str]:
    """Returns what the actions drive, then the other grippers; with no driven arm, all arms."""
    free = [name for name in free if specs[name].role == "state" and not specs[name].is_image]
    robots = [name for name in free if not is_leader(name)]
    if not robots:  # a device called `teleop` may be the program that runs both arms
        robots = [name for name in free if not is_leader(name.removeprefix("teleop/"))]
    if not robots:
        raise RigError("has no robot state, and a leader's is none; name one with --state STREAM")
    kinds = {"gripper"}
    if all(specs[name].kind == "gripper" for name in driven):
        present = {specs[name].kind for name in robots}
        kinds.update([kind for kind in ("joints", "pose", "vector") if kind in present][:1])
    rivals: dict[tuple[str, str], list[str]] = {}
    for name in robots:
        if specs[name].kind in kinds:
            rivals.setdefault((device_of(name), specs[name].kind), []).append(name)
    others = [
        max(sorted(names), key=lambda name: _is_a_position(name, specs))
        for names in rivals.values()
        if set(names).isdisjoint(driven)
    ]
    if not driven + others:
        raise RigError("has no joints, pose or gripper; name its state with --state STREAM")
    return list(dict.fromkeys(driven + others))


def choose_state_and_action(specs: Specs, chosen: list[str], options: Options) -> StateAndAction:
    """Raises RigError with the rest of a sentence about the episode."""
    action = _action(specs, chosen, options)
    drives = _drives(specs, action, options)
    if state := _numbers_named(options.state, specs):
        if not options.action:
            places = {name: place for place, name in enumerate(state)}
            action.sort(key=lambda name: places.get(drives.get(name, ""), len(state)))
    else:
        driven = list(drives.values())
        state = _usual_state(specs, [n for n in chosen + driven if n not in action], driven)
    return StateAndAction(state, action or state, drives)

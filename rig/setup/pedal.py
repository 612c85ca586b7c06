"""Learns a pedal from a press, for `rig init`."""

import contextlib
import os
import select
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig.config.key_codes import CODES, key_name
from rig.daemon.operator.pedal_inputs import open_events, read_keys

INPUTS = Path("/dev/input")
_QUESTIONS = {
    "take": "starts and stops a take",
    "failure": "marks a failure",
    "discard": "discards the last take",
    "intervention": "begins and ends an intervention",
}
_ENTER = (CODES["enter"], CODES["kpenter"])
_POINTER_BUTTONS = {*range(0x110, 0x120), *range(0x140, 0x150)}  # of mice and touchpads


def _links() -> list[Path]:
    """Returns a name for each device that outlasts replugging: by make, or else by socket."""
    links = [*sorted(INPUTS.glob("by-path/*event*")), *sorted(INPUTS.glob("by-id/*event*"))]
    return list({link.resolve(): link for link in links}.values())


def learn_pedals(terminal: int, say: Callable[[str], None]) -> dict[str, dict[str, Any]]:
    """Returns the `[pedals.NAME]` tables. Enter on the descriptor `terminal` ends the questions."""
    with contextlib.ExitStack() as stack:
        devices = {}
        for link in (links := _links()):
            with contextlib.suppress(OSError):
                devices[stack.enter_context(open_events(link, grab=False))] = link
        if len(devices) < len(links):
            say("some input devices are closed to this user; a pedal needs the group `input`")
        learnt = _ask(devices, terminal, say) if devices else {}
    tables: dict[Path, dict[str, Any]] = {}
    for (link, code), action in learnt.items():
        tables.setdefault(link, {"device": str(link), "keys": {}})["keys"][key_name(code)] = action
    return {f"foot{at + 1 if at else ''}": table for at, table in enumerate(tables.values())}


def _ask(
    devices: dict[int, Path], terminal: int, say: Callable[[str], None]
) -> dict[tuple[Path, int], str]:
    learnt: dict[tuple[Path, int], str] = {}
    keyboards, asked = set(), None
    while True:
        action = next((name for name in _QUESTIONS if name not in learnt.values()), "")
        if action != asked:
            question = f"press the pedal that {_QUESTIONS.get(action)}, or Enter if there is none"
            say(question if action else "press Enter to finish")
            asked = action
        ready = select.select([*devices, terminal], [], [])[0]
        for descriptor in devices.keys() & set(ready):
            link = devices[descriptor]
            try:
                codes = [key.code for key in read_keys(descriptor) if key.down and key.code]
            except OSError:
                del devices[descriptor]
                continue
            for code in codes:
                if code in _ENTER:
                    keyboards.add(link)
                elif action and code not in _POINTER_BUTTONS and (link, code) not in learnt:
                    learnt[link, code], action = action, ""
                    say(f"  {link.name}, key {key_name(code)}")
        if terminal in ready:
            os.read(terminal, 4096)
            # The daemon grabs a pedal, and must never take the keyboard away.
            for link in keyboards & {link for link, _ in learnt}:
                say(f"left out {link.name}: it typed Enter, so it is the keyboard")
            return {key: action for key, action in learnt.items() if key[0] not in keyboards}

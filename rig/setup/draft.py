"""Writes a first config for the devices that were found."""

import json
import re
import socket
from pathlib import Path
from typing import Any

from rig.config import load_device
from rig.driver import AttachedDevice
from rig.errors import RigError, printable

_JOINTS = {"kind": "joints", "names": ["pan", "lift"], "unit": "rad", "rate_hz": 100}
_EXAMPLE = AttachedDevice(
    "arm",
    "an example, since no device was found: correct the joints and the rate",
    {"driver": "tap", "streams": {"state": _JOINTS, "command": _JOINTS}},
)
_HEAD = """\
# Check this file with `rig doctor`, then run the rig with `rig daemon`.

[rig]
id = {id}  # stored in each episode
data = {data}  # where episodes go; a relative path starts at this file
rate_hz = {rate_hz:g}  # steps a second, at most the first camera's rate
# robot = "so101"

# A device's name is its role, and is stored in each episode. Rename devices now (wrist,
# overhead), and delete those that you do not want. `optional = true` allows takes without one.
"""
_TAP = "# Your teleoperation program publishes this device; see docs/own-program.md."
_TAIL = """
# A Universal Robots arm is on the network, where `rig init` does not look.
# [devices.ur]
# driver = "ur"
# host = "192.168.1.10"

# One PC needs no PTP. For several, see docs/time.md and docs/second-pc.md.
# [clock]
# require = "ptp"
"""


def pedal_tables(pedals: dict[str, dict[str, Any]]) -> str:
    tables = (["", *_table(f"pedals.{name}", table)] for name, table in pedals.items())
    return "".join(f"{line}\n" for lines in tables for line in lines)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    # TOML shares JSON's numbers and strings, but for one control character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _table(header: str, table: dict[str, Any]) -> list[str]:
    lines = [f"[{header}]"]
    lines += [f"{_key(key)} = {_value(value)}" for key, value in table.items() if key != "streams"]
    for channel, spec in table.get("streams", {}).items():
        lines += ["", *_table(f"{header}.streams.{_key(channel)}", spec)]
    return lines


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-_")[:60] or "rig"


def with_unique_names(found: list[AttachedDevice]) -> list[AttachedDevice]:
    named: dict[str, AttachedDevice] = {}
    for device in found:
        name, number = _name(device.name), 1
        while name in named:
            number += 1
            name = f"{_name(device.name)}{number}"
        named[name] = device._replace(name=name)
    return list(named.values())


def _comments(*lines: str) -> list[str]:
    return [f"# {printable(line)}".rstrip() for line in lines]


def draft(found: list[AttachedDevice], folder: Path, data: str) -> str:
    """Returns the text of a config that loads from `folder`."""
    lines, rates_hz, usable = [], [30.0], False
    for device in with_unique_names([*found, _EXAMPLE]):
        if usable and device.table is _EXAMPLE.table:
            break
        table = _table(f"devices.{device.name}", device.table)
        lines += ["", *_comments(device.description), *[_TAP] * (device.table["driver"] == "tap")]
        if not device.complete:
            lines += _comments(*table)
            continue
        try:
            streams = load_device(device.table, folder).streams().values()
        except (RigError, ValueError) as error:
            lines += _comments(f"Left out: {error}", *table)
            continue
        rates_hz += [spec.rate_hz for spec in streams if spec.is_image and spec.rate_hz]
        lines, usable = lines + table, True
    rig_id = _value(_name(socket.gethostname()))
    head = _HEAD.format(id=rig_id, data=_value(data), rate_hz=min(rates_hz))
    return head + "\n".join(lines) + "\n" + _TAIL

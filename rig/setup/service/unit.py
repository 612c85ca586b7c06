"""Fills in the units of `systemd/` for one config and this installation of Python."""

import grp
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rig.config import Config
from rig.driver import Driver
from rig.errors import RigError
from rig.process.interpreters import other_python
from rig.storage.location import Location
from rig.tap import socket_folder

_PACKAGE = Path(__file__).resolve().parent
FILES = (_PACKAGE / "systemd").resolve()

_SYSTEM_ONLY = "\n# The rest is left out of a user's service."
_SETTING = re.compile(r"(?m)^(\w+)=(.*)")
_DEVICE_GROUPS = ("audio", "dialout", "uucp", "plugdev", "ptp", "video")
_HOMES = ("/home", "/root", "/run/user")  # what ProtectHome hides


def quoted(words: Iterable[object], allowed: str = "") -> str:
    texts = list(map(str, words))
    for text in texts:
        # Each setting of a unit has its own escapes for these, or none.
        if not text.isprintable() or set(text) & set("\"'\\$:") - set(allowed):
            raise RigError(
                f"systemd cannot be given the path {text}; "
                "use one without quotes, backslashes, colons, $ or control characters"
            )
    return " ".join(f'"{text}"' if " " in text else text for text in texts).replace("%", "%%")


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _plain(path: Path) -> Path:
    """Removes `..`, which systemd refuses. Links stay, because the daemon goes by this name."""
    return Path(os.path.normpath(path))


def _interpreter_paths(python: Path) -> Iterator[Path]:
    prefix = python.parent.parent
    is_prefix = os.access(prefix / "pyvenv.cfg", os.F_OK) or any(prefix.glob("lib/python3*/os.py"))
    yield prefix if is_prefix else python.parent
    if python.is_symlink():  # a virtual environment reaches its Python in several hops
        yield from _interpreter_paths(_plain(python.parent / python.readlink()))


def _python_paths(config: Config) -> Iterator[Path]:
    drivers = [device for device in config.devices.values() if isinstance(device, Driver)]
    for python in filter(None, [Path(sys.executable), *map(other_python, drivers)]):
        yield from _interpreter_paths(python)
    searched = sys.path if sys.flags.safe_path else sys.path[1:]
    yield from map(Path, (sys.prefix, sys.base_prefix, *searched))
    yield _PACKAGE.parents[2]


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


@dataclass(frozen=True)
class Unit:
    config: Config
    host: str | None
    """The second PC that runs `rig remote`, or None for the daemon."""
    system: bool

    @property
    def name(self) -> str:
        return f"rig-{'remote-' if self.host else ''}{self.config.rig.id}.service"

    @property
    def data(self) -> Path | None:
        return None if self.host else _plain(self.config.rig.data)

    @property
    def enabled(self) -> str:
        """The name of the unit that starts at boot."""
        return self.name

    @property
    def folders(self) -> list[Path]:
        """The folders that the service writes to."""
        return [self.data] if self.data else []

    def files(self) -> dict[str, str]:
        """Returns each file's text by its name. Raises RigError for a path that it cannot hold."""
        return {self.name: self.text()}

    def text(self) -> str:
        command = ["remote", self.host] if self.host else ["daemon"]
        title = " on ".join(filter(None, [f"Teleoperation rig {self.config.rig.id}", self.host]))
        return self._filled("rig.service", title, quoted([*command, "--config", self.config.path]))

    def _filled(self, template: str, description: str, arguments: str) -> str:
        text = (FILES / template).read_text().partition(_SYSTEM_ONLY)[0]
        values = {
            "Description": description,
            "RequiresMountsFor": quoted([self.config.path, *self.folders]),
            "ExecStart": f"{quoted([sys.executable])} -P -m rig {arguments}",
        }
        if self.system:
            text += "".join((FILES / "rig.service").read_text().partition(_SYSTEM_ONLY)[1:])
            values |= self._access(self.folders)
        else:
            values["WantedBy"] = "default.target"
        return _SETTING.sub(lambda line: f"{line[1]}={values.get(line[1], line[2])}", text)

    def _access(self, data: list[Path]) -> dict[str, str]:
        for value in _leaves(tomllib.loads(self.config.text)):
            if isinstance(value, str) and value.startswith("~/"):
                raise RigError(
                    f"{value} is another folder for each user, and the service is a user of its "
                    f"own; write the path in full in {self.config.path}"
                )
        tables = (self.config.sections, *self.config.devices.values())
        settings = _leaves([table.model_dump() for table in tables])
        named = {value for value in settings if isinstance(value, Path)}
        groups = set(_DEVICE_GROUPS)
        if any(path.is_relative_to("/dev/input") for path in named):
            groups.add("input")  # only for a pedal: this group can read keyboards too
        hidden = {
            path
            for path in map(_plain, (self.config.path, *named, *_python_paths(self.config)))
            if any(map(path.is_relative_to, _HOMES)) and not any(map(path.is_relative_to, data))
        }
        groups &= {group.gr_name for group in grp.getgrall()}
        return {
            "SupplementaryGroups": " ".join(sorted(groups)),
            # "-": a path that is missing is the daemon's to report, or to make.
            "BindReadOnlyPaths": quoted(f"-{path}" for path in _outermost(hidden)),
            "BindPaths": quoted([*data, f"-{socket_folder(self.config.path)}"]),
        }


@dataclass(frozen=True)
class SyncUnit(Unit):
    """`rig sync` of the data folder, and the timer that starts it."""

    dest: Location
    options: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"rig-sync-{self.config.rig.id}.service"

    @property
    def enabled(self) -> str:
        return self.name.removesuffix(".service") + ".timer"

    @property
    def folders(self) -> list[Path]:
        return super().folders + ([_plain(self.dest)] if isinstance(self.dest, Path) else [])

    def files(self) -> dict[str, str]:
        return super().files() | {self.enabled: (FILES / "rig-sync.timer").read_text()}

    def text(self) -> str:
        # Colons mean nothing in a command, and an address is given nowhere else.
        words = [*self.folders, *([] if isinstance(self.dest, Path) else [self.dest])]
        arguments = quoted(["sync", *words, *self.options], allowed=":")
        return self._filled("rig-sync.service", f"Sync of rig {self.config.rig.id}", arguments)

    def _access(self, data: list[Path]) -> dict[str, str]:
        return super()._access(data) | {"SupplementaryGroups": "", "BindPaths": quoted(data)}

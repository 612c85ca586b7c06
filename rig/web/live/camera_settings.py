"""Saves a camera's controls and its rotation into the config, and leaves the rest as it is."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import tomlkit
from msgspec import Struct
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Item, Key, Table, Whitespace

from rig.config import load_config
from rig.control.cameras import CameraControls
from rig.control.client import send
from rig.control.requests import GetStatus, Reload
from rig.driver import Adjustment, CameraControl, Driver, Setting
from rig.errors import RigError

_BOM = "\ufeff"
_saving = threading.Lock()


class CameraChange(Struct, forbid_unknown_fields=True):
    """Without anything but the device, it only reads."""

    device: str
    controls: dict[str, Adjustment] = {}
    rotation: Literal[0, 90, 180, 270] | None = None
    """It restarts the camera's driver, so it is saved at once, and the controls with it."""
    save: bool = False


class CameraSettings(Struct):
    controls: dict[str, CameraControl]
    unsaved: list[str]
    """The controls that the config does not set as they are now."""
    rotation: int | None
    """None if the driver cannot turn its pictures."""


def with_settings(text: str, device: str, settings: Mapping[str, Setting]) -> str:
    """Returns a config's text with these keys in `[devices.NAME]`."""
    document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n").rstrip("\n") + "\n")
    table = document["devices"][device]
    # Comments at a table's end speak of the next table, so new keys go above them.
    body = table.value.body if isinstance(table, Table) else []
    trailing: list[tuple[Key | None, Item]] = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        trailing.insert(0, body.pop())
    table.update(settings)
    body += trailing
    newline = "\r\n" if "\r\n" in text else "\n"
    return _BOM * text.startswith(_BOM) + document.as_string().replace("\n", newline)


def _overwrite(path: Path, content: bytes) -> None:
    """Writes in place: a new file could have an owner or a group that the service cannot read."""
    with path.open("r+b") as file:
        os.posix_fallocate(file.fileno(), 0, len(content))  # a full disk fails before any change
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def _save(config: Path, device: str, settings: Mapping[str, Setting]) -> None:
    if send(config, GetStatus()).take:
        raise RigError("a take is recording", "save the camera's settings between takes")
    with _saving:
        old = config.read_bytes()
        try:
            _overwrite(config, with_settings(old.decode(), device, settings).encode())
        except (OSError, TOMLKitError) as error:
            keys = tomlkit.dumps(settings).strip().replace("\n", ", ")
            cause = error.strerror if isinstance(error, OSError) else error
            raise RigError(
                f"{config} cannot be changed ({cause})", f"put these in [devices.{device}]: {keys}"
            ) from None
        try:
            send(config, Reload())
        except RigError as error:
            _overwrite(config, old)
            raise RigError(f"nothing was saved: {error}") from None


def change_camera(config: Path, change: CameraChange) -> CameraSettings:
    """Blocks until the change is in force."""
    device = load_config(config).devices.get(change.device)
    if device and not isinstance(device, Driver):
        return CameraSettings({}, [], None)
    controls = send(config, CameraControls(change.device, change.controls))
    settings = {name: control.setting for name, control in controls.items()}
    unsaved = [name for name in settings if getattr(device, name, None) != settings[name]]
    rotation = getattr(device, "rotation", None)
    if change.rotation is not None:
        rotation = settings["rotation"] = change.rotation
    if change.save or change.rotation is not None:
        _save(config, change.device, settings)
        unsaved = []
    return CameraSettings(controls, unsaved, rotation)

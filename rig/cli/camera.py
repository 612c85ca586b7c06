"""`rig camera`: a camera's controls."""

from pathlib import Path

import click

from rig.cli.shared import config_option, json_option, print_json, print_table, say
from rig.control.client import send
from rig.errors import RigError


@click.command()
@config_option
@json_option
@click.argument("device")
@click.argument("changes", metavar="[CONTROL=VALUE]...", nargs=-1)
def camera(config: Path | None, as_json: bool, device: str, changes: tuple[str, ...]) -> None:
    """Show a camera's controls, or set them between takes.

    For example `rig camera wrist exposure=150 white_balance=lock`. A value is a whole number,
    auto, off, or lock to keep what the automatic mode has found. It holds until the camera's
    driver is restarted; to keep it, put it in the config.
    """
    import msgspec

    from rig.control.cameras import CameraControls
    from rig.driver import Adjustment

    request = CameraControls(device)
    for change in changes:
        name, _, text = map(str.strip, change.lower().partition("="))
        try:
            request.changes[name] = msgspec.convert(text, Adjustment, strict=False)
        except msgspec.ValidationError:
            raise RigError(
                f"{change!r} is not CONTROL=VALUE with a whole number, auto, off or lock"
            ) from None
    controls = send(config, request)
    if as_json:
        return print_json(controls)
    if not controls:
        return say(f"{device} has no controls")
    rows = [("control", "setting", "value", "unit", "takes")]
    for name, control in controls.items():
        spans = ["{} to {}".format(*control.range)] if control.range else []
        allowed = ", ".join([*spans, *map(str, control.choices)])
        value = "-" if control.value is None else str(control.value)
        rows.append((name, str(control.setting), value, control.unit, allowed))
    return print_table(rows)

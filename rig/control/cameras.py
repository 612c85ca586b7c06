"""The command that reads and sets a camera's controls."""

from rig.control.requests import Request
from rig.driver import Adjustment, CameraControl


class CameraControls(Request[dict[str, CameraControl]], tag="controls"):
    """Is answered with every control, after the changes. Those are refused during a take."""

    device: str
    changes: dict[str, Adjustment] = {}

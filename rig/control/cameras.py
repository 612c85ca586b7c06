"""The command that reads and sets a camera's controls."""

from rig.control.requests import SLOW_TIMEOUT_S, Request
from rig.driver import Adjustment, CameraControl


class CameraControls(Request[dict[str, CameraControl]], tag="controls"):
    """Is answered with every control, after the changes. Those are refused during a take."""

    timeout_s = SLOW_TIMEOUT_S  # a lock may have to search
    device: str
    changes: dict[str, Adjustment] = {}

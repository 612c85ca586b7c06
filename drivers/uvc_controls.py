"""A webcam's controls, by the ids and units of V4L2."""

from contextlib import suppress

from rig.drivers import v4l2
from rig.drivers import v4l2_abi as abi
from rig.drivers.camera_controls import Controls, Range

_IDS = {
    "exposure": abi.V4L2_CID_EXPOSURE_ABSOLUTE,
    "gain": abi.V4L2_CID_GAIN,
    "white_balance": abi.V4L2_CID_WHITE_BALANCE_TEMPERATURE,
    "focus": abi.V4L2_CID_FOCUS_ABSOLUTE,
    "power_line_frequency": abi.V4L2_CID_POWER_LINE_FREQUENCY,
    "auto_exposure": abi.V4L2_CID_EXPOSURE_AUTO,
    "auto_white_balance": abi.V4L2_CID_AUTO_WHITE_BALANCE,
    "autofocus": abi.V4L2_CID_FOCUS_AUTO,
}
# The exposure's switch is a menu of four, of which a webcam without an iris has the first of each.
_AUTOMATIC = abi.V4L2_EXPOSURE_APERTURE_PRIORITY, abi.V4L2_EXPOSURE_AUTO
_MANUAL = abi.V4L2_EXPOSURE_MANUAL, abi.V4L2_EXPOSURE_SHUTTER_PRIORITY


class UvcControls(Controls):
    device_error = OSError

    def __init__(self, camera: str, node: v4l2.Node) -> None:
        super().__init__(camera, exposure_unit_us=100)
        self._node = node

    def limits(self, name: str) -> Range | None:
        return self._node.control_limits(_IDS[name])

    def get(self, name: str) -> int:
        value = self._node.control(_IDS[name])
        return value in _AUTOMATIC if name == "auto_exposure" else value

    def set(self, name: str, value: int) -> None:
        if name == "auto_exposure":
            usual, value = _AUTOMATIC if value else _MANUAL
            with suppress(OSError):
                self._node.set_control(_IDS[name], usual)
                return
        self._node.set_control(_IDS[name], value)

    def found(self, name: str) -> int:
        return self.get(name)

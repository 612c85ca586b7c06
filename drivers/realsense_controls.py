"""The controls of the RealSense sensor that gives colour, by the SDK's options."""

from collections.abc import Callable
from typing import Any

from rig.drivers.camera_controls import Controls, Range

_OPTIONS = {
    "exposure": "exposure",
    "gain": "gain",
    "white_balance": "white_balance",
    "power_line_frequency": "power_line_frequency",
    "auto_exposure": "enable_auto_exposure",
    "auto_white_balance": "enable_auto_white_balance",
}
_METADATA = {"exposure": "actual_exposure", "gain": "gain_level"}


class RealSenseControls(Controls):
    device_error = RuntimeError

    def __init__(
        self, rs: Any, camera: str, sensor: Any, metadata: Callable[[str], int | None]
    ) -> None:
        """`metadata` looks a name up in the latest colour frame."""
        # A D405's colour is from its stereo module. Other cameras have a plain UVC sensor for it.
        self._is_stereo = sensor.supports(rs.option.depth_units)
        super().__init__(camera, exposure_unit_us=1 if self._is_stereo else 100)
        self._options = {name: getattr(rs.option, option) for name, option in _OPTIONS.items()}
        self._sensor, self._metadata = sensor, metadata

    def limits(self, name: str) -> Range | None:
        if name not in self._options or not self._sensor.supports(self._options[name]):
            return None
        limits = self._sensor.get_option_range(self._options[name])
        low, high, step = round(limits.min), round(limits.max), round(limits.step)
        # The SDK gives an empty range for a control that the kernel does not list.
        return (low, high, max(step, 1)) if low < high else None

    def get(self, name: str) -> int:
        return int(self._sensor.get_option(self._options[name]))

    def set(self, name: str, value: int) -> None:
        self._sensor.set_option(self._options[name], value)

    def found(self, name: str) -> int | None:
        # An option keeps its last manual value, and so does the metadata of the UVC sensor.
        return self._metadata(_METADATA[name]) if self._is_stereo and name in _METADATA else None

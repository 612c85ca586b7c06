"""What the camera drivers share: their keys, their controls, and the watch for missing frames."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from rig.driver import (
    Adjustment,
    CameraControl,
    DeviceError,
    DeviceRetiredError,
    Diagnosis,
    Facts,
    Reading,
    Readings,
    Setting,
)
from rig.drivers.camera_controls import (
    CONTROL_NAMES,
    ONE_SWITCH,
    Controls,
    NumberOrAuto,
    PowerLine,
    parts_exposure_and_gain,
)
from rig.drivers.camera_model import Mode
from rig.drivers.capture import Capturable, Records
from rig.streams import Rate, Side, StreamSpec

WAIT_MS = 200
"""The longest wait for a frame, so that a driver yields more than twice a second."""


class FrameWatchdog:
    """Tells which stream has been quiet for too long. A camera takes a while to start."""

    FIRST_FRAME_S = 4.0
    LATER_FRAME_S = 1.0

    def __init__(self, channels: Iterable[str], rate_hz: float) -> None:
        self._gap_s = max(self.LATER_FRAME_S, 3 / rate_hz)
        self._deadlines_s = dict.fromkeys(channels, time.monotonic() + self.FIRST_FRAME_S)
        self.started: set[str] = set()

    def heard(self, channel: str) -> None:
        self.started.add(channel)
        self._deadlines_s[channel] = time.monotonic() + self._gap_s

    def overdue(self) -> str | None:
        now_s = time.monotonic()
        return next((name for name, due_s in self._deadlines_s.items() if now_s > due_s), None)


def _as_stored(controls: Mapping[str, CameraControl]) -> dict[str, Setting]:
    return {name: control.setting for name, control in controls.items()}


class Camera(Capturable):
    """A camera whose raw records are decoded apart from taking them, so that they can be played."""

    width: Side = Field(default=640, multiple_of=2)
    height: Side = 480
    rate_hz: Rate = 30
    rotation: int = 0
    """Degrees clockwise: 0, 90, 180 or 270."""
    exposure: NumberOrAuto | None = None
    gain: NumberOrAuto | None = None
    white_balance: NumberOrAuto | None = None
    focus: NumberOrAuto | None = None
    power_line_frequency: PowerLine | None = None

    _settings: dict[str, Setting] = PrivateAttr(default_factory=dict)
    """What is set at every open: the config's controls, as adjusted since."""
    _controls: Controls | None = PrivateAttr(None)
    _unsent_facts: list[Facts] = PrivateAttr(default_factory=list)

    @field_validator("rotation")
    @classmethod
    def _quarter_turns(cls, degrees: int) -> int:
        if degrees % 90:
            raise ValueError(f"give 0, 90, 180 or 270 degrees clockwise, not {degrees}")
        return degrees % 360

    @model_validator(mode="after")
    def _gather_settings(self) -> Self:
        given = {name: getattr(self, name) for name in CONTROL_NAMES}
        self._settings = {name: value for name, value in given.items() if value is not None}
        if parts_exposure_and_gain(self._settings):
            raise ValueError(ONE_SWITCH)
        return self

    @abstractmethod
    def live(self) -> Records:
        """Opens the camera and yields its records, from inside `controlled`."""

    @abstractmethod
    def decode(self, records: Records) -> Readings:
        """Turns live or played records into readings, before their rotation."""

    @abstractmethod
    def diagnose_camera(self) -> list[Diagnosis]:
        """Checks the attached camera, and may raise DeviceError."""

    def spec(self, mode: Mode, **keys: Any) -> StreamSpec:
        """Declares the stream that frames of this mode make once they are rotated."""
        width, height = (mode.height, mode.width) if self.rotation % 180 else mode[1:3]
        return StreamSpec(width=width, height=height, rate_hz=mode.rate_hz, **keys)

    def read(self) -> Readings:
        from rig.drivers.rotation import rotated_image, rotated_info  # it loads NumPy

        quarters = self.rotation // 90
        self._unsent_facts.clear()
        with closing(self.records(self.live)) as records:
            for item in self.decode(records):
                if isinstance(item, Facts):
                    info = rotated_info(item.info, quarters) | {"rotation": self.rotation}
                    yield Facts(item.channel, info)
                elif isinstance(item, Reading) and quarters:
                    yield item._replace(value=rotated_image(item.value, quarters))
                else:
                    yield item
                while self._unsent_facts:
                    yield self._unsent_facts.pop(0)

    def check_controls(self, controls: Controls) -> list[Diagnosis]:
        """Raises if the camera lacks a setting, and warns of one that would slow it down."""
        exposure = controls.check(self._settings).get("exposure")
        longest = int(1e6 / self.rate_hz / controls.exposure_unit_us)
        if not isinstance(exposure, int) or exposure <= longest:
            return []
        text = f"exposure = {exposure} is longer than a frame at {self.rate_hz:g} Hz"
        return [Diagnosis("warning", text, f"use at most {longest}, and more gain or light")]

    @contextmanager
    def controlled(self, controls: Controls) -> Iterator[dict[str, Setting]]:
        """Sets the checked controls, gives them as read back, and lets `adjust` change them.

        The camera must be streaming already, as some reset their exposure when they start.
        """
        controls.write(self._settings)
        self._controls = controls
        try:
            yield _as_stored(controls.read())
        finally:
            self._controls = None

    def adjust(self, changes: Mapping[str, Adjustment]) -> dict[str, CameraControl]:
        if self._controls is None:
            if changes:
                raise DeviceError("the camera is not streaming, so it cannot be adjusted")
            return {}
        settings = self._controls.check(changes)
        try:
            self._controls.write(settings)
        finally:  # a camera may take one change and refuse the next
            controls = self._controls.read()
            self._unsent_facts.append(Facts("color", {"controls": _as_stored(controls)}))
        self._settings |= settings
        if parts_exposure_and_gain(self._settings):  # their one switch has moved
            del self._settings["gain" if "exposure" in settings else "exposure"]
        return controls

    def diagnose(self) -> list[Diagnosis]:
        if self.playback is None:
            try:
                return self.diagnose_camera()
            except DeviceError as error:
                return [Diagnosis("problem", error.what, error.remedy)]
        if not self.playback.is_file():
            return [Diagnosis("problem", f"there is no file {self.playback}", "check `playback`")]
        fix = "remove `playback` to use the camera"
        return [Diagnosis("warning", f"frames are played back from {self.playback}", fix)]

    def check_captured(self, wanted: Mode, captured: Mode | None) -> None:
        """Refuses a capture that holds another mode than the one wanted."""
        if captured is None or not captured.matches(wanted):
            raise DeviceRetiredError(
                f"{self.playback} holds {captured or 'no such stream'}, not {wanted}; "
                "configure the camera as it was for the capture"
            )

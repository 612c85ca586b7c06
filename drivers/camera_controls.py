"""Exposure, gain, white balance, focus and power-line frequency, alike for every camera."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic import PlainValidator

from rig.driver import Adjustment, CameraControl, DeviceError, Setting

POWER_LINE = "power_line_frequency"
# Automatic exposure sets the gain too, so the two have one switch.
SWITCHES = {
    "exposure": "auto_exposure",
    "gain": "auto_exposure",
    "white_balance": "auto_white_balance",
    "focus": "autofocus",
}
CONTROL_NAMES = (*SWITCHES, POWER_LINE)
POWER_LINE_MENU: tuple[Setting, ...] = ("off", 50, 60, "auto")
"""The settings in the order of UVC's menu, which V4L2 and the RealSense SDK both keep."""
ONE_SWITCH = 'exposure and gain are automatic together; give both as numbers, or both as "auto"'

Range = tuple[int, int, int]


def _number_or_auto(value: Any) -> Setting:
    word = str(value).strip().lower().removesuffix(".0")
    if word == "auto":
        return "auto"
    if not word.removeprefix("-").isdecimal():
        raise ValueError(f'give "auto" or a whole number in the camera\'s unit, not {value!r:.60}')
    return int(word)


def _power_line(value: Any) -> Setting:
    word = str(value).lower().strip().removesuffix("hz").strip().removesuffix(".0")
    for setting in POWER_LINE_MENU:
        if word == str(setting):
            return setting
    raise ValueError(f'give 50, 60, "off" or "auto", not {value!r:.60}')


NumberOrAuto = Annotated[Setting, PlainValidator(_number_or_auto)]
PowerLine = Annotated[Setting, PlainValidator(_power_line)]


def parts_exposure_and_gain(settings: Mapping[str, Setting]) -> bool:
    return len({settings[name] == "auto" for name in ("exposure", "gain") if name in settings}) > 1


def _as_typed(setting: Adjustment) -> str:
    return f'"{setting}"' if isinstance(setting, str) else str(setting)


def _offer(control: CameraControl) -> str:
    """Words the settings that a control takes."""
    words = [_as_typed(choice) for choice in control.choices]
    if control.range:
        low, high, step = control.range
        steps = f" in steps of {step}" if step > 1 else ""
        unit = f" (in {control.unit})" if control.unit else ""
        words.insert(0, f"{low} to {high}{steps}{unit}")
    return " or ".join(words)


def _nearest(value: int, limits: Range) -> int:
    low, high, step = limits
    return low + step * min(max(round((value - low) / step), 0), (high - low) // step)


class Controls(ABC):
    """The controls of one open camera. A subclass reaches them and their switches by name."""

    device_error: ClassVar[type[Exception]]
    """The type that the subclass raises when the camera refuses."""

    def __init__(self, camera: str, exposure_unit_us: int) -> None:
        self._camera, self.exposure_unit_us = camera, exposure_unit_us

    @abstractmethod
    def limits(self, name: str) -> Range | None:
        """Returns the minimum, maximum and step, or None if the camera lacks the control."""

    @abstractmethod
    def get(self, name: str) -> int: ...

    @abstractmethod
    def set(self, name: str, value: int) -> None: ...

    @abstractmethod
    def found(self, name: str) -> int | None:
        """Returns the value that the automatic mode has found, if the camera reports it."""

    def read(self) -> dict[str, CameraControl]:
        controls = {}
        for name in CONTROL_NAMES:
            # Some cameras list a control and then refuse it, yet stream well.
            with suppress(self.device_error, IndexError):
                if limits := self.limits(name):
                    controls[name] = self._control(name, limits)
        return controls

    def _control(self, name: str, limits: Range) -> CameraControl:
        if name == POWER_LINE:
            setting, choices = POWER_LINE_MENU[self.get(name)], POWER_LINE_MENU
            value = setting if isinstance(setting, int) else None
            return CameraControl(setting, value, "Hz", None, choices[limits[0] : limits[1] + 1])
        exposure_unit = "µs" if self.exposure_unit_us == 1 else f"{self.exposure_unit_us} µs"
        unit = {"exposure": exposure_unit, "white_balance": "K"}.get(name, "")
        unit_us = self.exposure_unit_us if name == "exposure" else None
        has_switch = bool(self.limits(SWITCHES[name]))
        if has_switch and self.get(SWITCHES[name]):
            return CameraControl("auto", self.found(name), unit, limits, ("auto",), unit_us)
        value = self.get(name)
        return CameraControl(value, value, unit, limits, ("auto",) if has_switch else (), unit_us)

    def check(self, changes: Mapping[str, Adjustment]) -> dict[str, Setting]:
        """Returns the settings that `changes` mean, or raises if the camera lacks one of them."""
        controls = self.read() if changes else {}
        if "lock" in (changes.get("exposure"), changes.get("gain")):
            pair = (name for name in ("exposure", "gain") if name in controls)
            changes = {**{n: "lock" for n in pair if controls[n].value is not None}, **changes}
        settings = {name: self._setting(name, changes[name], controls) for name in changes}
        if parts_exposure_and_gain(settings):
            raise DeviceError(f"{self._camera} has one automatic mode for both", ONE_SWITCH)
        return settings

    def _setting(
        self, name: str, change: Adjustment, controls: Mapping[str, CameraControl]
    ) -> Setting:
        if name not in controls:
            has = f"it has {', '.join(controls) or 'none'}"
            raise DeviceError(f"{self._camera} has no control {name!r}", f"remove it, as {has}")
        control = controls[name]
        if change == "lock":
            if control.value is None:
                raise DeviceError(
                    f"{self._camera} does not report the {name} that its automatic mode has found",
                    f"set it by hand, to {_offer(control)}",
                )
            return _nearest(control.value, control.range) if control.range else control.value
        if change in control.choices:
            return change
        if isinstance(change, int) and control.range and change == _nearest(change, control.range):
            return change
        lacks = f"{self._camera} has no {name} {_as_typed(change)}"
        raise DeviceError(lacks, f"use {_offer(control)}")

    def write(self, settings: Mapping[str, Setting]) -> None:
        """Applies settings that `check` has returned."""
        for name, setting in settings.items():
            try:
                if name == POWER_LINE:
                    self.set(name, POWER_LINE_MENU.index(setting))
                    continue
                # A camera refuses a value while its automatic mode is on.
                if self.limits(SWITCHES[name]):
                    self.set(SWITCHES[name], setting == "auto")
                if isinstance(setting, int):
                    self.set(name, setting)
            except self.device_error as error:
                raise DeviceError(
                    f"{self._camera} refused {name} = {_as_typed(setting)} ({error})",
                    "try another value, or plug it in again",
                ) from error

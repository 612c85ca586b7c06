"""The `[calibration]` table."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from rig.calibration import DEFAULT_BOARD
from rig.quality.limits import Positive
from rig.settings import AnyCase, Settings, nearest
from rig.streams import StreamSpec, device_of


def _check_board(spec: str) -> str:
    from rig.calibration.board import parse_board
    from rig.calibration.errors import CalibrationError

    try:
        return str(parse_board(spec))
    except CalibrationError as error:
        raise ValueError(str(error)) from None


BoardSpec = Annotated[str, AfterValidator(_check_board)]


class CameraSettings(Settings):
    mount: Annotated[Literal["fixed", "wrist"], AnyCase] | None = None
    target: BoardSpec | None = None
    """A board of its own. For a wrist camera it is rigid on the gripper."""
    arm: str | None = None
    flange: str | None = None
    """A link of the arm's URDF."""
    depth: Annotated[Literal["described", "aligned", "unchecked"], AnyCase] = "described"
    check: bool = True


class CalibrationSettings(Settings):
    board: BoardSpec = DEFAULT_BOARD
    valid_hours: Positive = 24
    between_takes: bool = True
    warn_mm: Positive = 3
    fail_mm: Positive = 5
    warn_deg: Positive = 0.3
    fail_deg: Positive = 0.5
    cameras: dict[str, CameraSettings] = {}
    """By device, or by stream where a device has several."""

    @model_validator(mode="after")
    def _warns_first(self) -> Self:
        if self.warn_mm > self.fail_mm or self.warn_deg > self.fail_deg:
            raise ValueError("warn_mm and warn_deg must not exceed fail_mm and fail_deg")
        return self

    def of(self, stream: str) -> CameraSettings:
        return self.cameras.get(stream) or self.cameras.get(device_of(stream)) or CameraSettings()

    def problems(self, streams: Mapping[str, StreamSpec]) -> Iterator[str]:
        colour = [name for name, spec in streams.items() if spec.kind == "color"]
        arms = {device_of(n) for n, spec in streams.items() if spec.kind in ("joints", "pose")}
        if not any(self.of(name).check for name in colour):
            yield "calibration: there is no colour camera to check; remove this table"
        for name, camera in self.cameras.items():
            if colour and name not in (*colour, *map(device_of, colour)):
                hint = nearest(name, set(map(device_of, colour)))
                yield f"calibration.cameras.{name}: there is no such camera; {hint}"
            if camera.arm and camera.arm not in arms:
                hint = nearest(camera.arm, arms) if arms else "remove this key"
                yield f"calibration.cameras.{name}.arm: it has no joints and no pose; {hint}"

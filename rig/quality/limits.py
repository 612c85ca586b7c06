"""The `[quality]` table: the limits that takes are judged by."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from rig.settings import Settings

Positive = Annotated[float, Field(gt=0)]


class Profile(Settings):
    name: str = "default"
    dropped_percent: Positive = 0.5
    gap_ms: Positive = 200
    imu_gap_ms: Positive = 100
    black_frames: Positive = 3
    frozen_ms: Annotated[Positive, Field(le=2000)] = 500
    repeated_percent: Positive = 5
    desync_ms: Positive = 33
    clock_warning_ms: Positive = 10
    lag_ms: Positive = 33
    joint_margin_deg: Positive = 2
    gripper_ms: Annotated[Positive, Field(le=2000)] = 200
    shortest_take_s: Annotated[float, Field(ge=0)] = 0.5
    length_mads: Positive = 3
    epipolar_px: Positive = 1

    @model_validator(mode="after")
    def _changed_limits_have_their_own_name(self) -> Self:
        if self.name == "default" and self.model_dump(exclude_defaults=True):
            raise ValueError('give changed limits a name of their own, as in name = "night-shift"')
        return self

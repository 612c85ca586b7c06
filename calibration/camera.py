"""The pinhole camera with OpenCV's lens distortion. x runs right, y down and z forwards."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import cv2
import msgspec
import numpy as np

from rig.calibration.detect import View
from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, floats, from_vector, rms_length, to_vector, transform
from rig.calibration.results import StoredIntrinsics


@dataclass(frozen=True)
class Intrinsics:
    """A camera's parameters in pixels. `distortion` is k1, k2, p1, p2, k3."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0,) * 5

    @classmethod
    def of(cls, fields: object) -> Self:
        """Takes a `StoredIntrinsics`, or the same as JSON."""
        with suppress(msgspec.ValidationError):
            stored = msgspec.convert(fields, StoredIntrinsics, strict=False)
            camera = msgspec.convert(stored, cls, from_attributes=True)
            values = camera.vector
            if values.shape == (9,) and np.isfinite(values).all() and values[:2].min() > 0:
                return camera
        raise CalibrationError(
            "intrinsics need the numbers width, height, fx, fy, cx, cy and a list distortion of "
            "k1, k2, p1, p2, k3, as `rig calibrate intrinsics --json` prints them"
        )

    @classmethod
    def from_device(cls, fields: Any) -> Self | None:
        """Takes the `intrinsics` of a stream's info. Returns None unless its model is like ours."""
        try:
            # The RealSense variants differ from OpenCV's only in where p1 and p2 are applied.
            is_known = fields.get("model", "none").endswith(("none", "brown_conrady"))
            coeffs = fields.get("distortion") or fields.get("coeffs") or [0] * 5
            return cls.of(fields | {"distortion": coeffs}) if is_known else None
        except AttributeError, CalibrationError:
            return None

    def stored(self) -> StoredIntrinsics:
        return StoredIntrinsics(**asdict(self))

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    @property
    def vector(self) -> Floats:
        return floats((self.fx, self.fy, self.cx, self.cy, *self.distortion))

    def updated(self, vector: Floats) -> Self:
        fx, fy, cx, cy, *distortion = map(float, vector)
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion))

    def nudged(self, step: Floats) -> Self:
        """Returns a copy with `step` added to the first values of `vector`."""
        vector = self.vector
        vector[: len(step)] += step
        return self.updated(vector)

    def project(self, points_m: Floats) -> Floats:
        # cv2.projectPoints always computes its Jacobian too, which would dominate every fit.
        x, y = (points_m[:, :2] / points_m[:, 2:]).T
        k1, k2, p1, p2, k3 = self.distortion
        r2 = x * x + y * y
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
        across, down = x * gain + p2 * r2, y * gain + p1 * r2
        return np.column_stack([self.fx * across + self.cx, self.fy * down + self.cy])

    def rays(self, pixels: Floats) -> Floats:
        """Returns the point at z = 1 that each pixel sees."""
        flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2), self.matrix, floats(self.distortion))
        rays = floats(np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))]))
        # OpenCV stops after five steps, which leaves tenths of a pixel in the image's corners.
        for _ in range(5):
            rays[:, :2] += (pixels - self.project(rays)) / (self.fx, self.fy)
        return rays

    def misses_px(self, view: View, camera_from_board: Floats) -> Floats:
        return self.project(transform(camera_from_board, view.points_m)) - view.pixels

    def locate(self, view: View, near: Floats | None = None) -> Floats:
        """Returns camera_from_board. Of two tilts that fit a distant plane, takes that `near`."""
        if view.size != (self.width, self.height):
            raise CalibrationError(
                f"the image is {view.size[0]}x{view.size[1]} but the intrinsics are for "
                f"{self.width}x{self.height}; calibrate at the resolution that you record"
            )
        known = view.points_m, view.pixels, self.matrix, floats(self.distortion)

        def polish(start: Floats) -> tuple[float, Floats]:
            turn, shift = start[:3, None].copy(), start[3:, None].copy()
            _, turned, shifted = cv2.solvePnP(*known, turn, shift, useExtrinsicGuess=True)
            found = from_vector(np.append(turned, shifted))
            return rms_length(self.misses_px(view, found)), found

        _, turn, shift = cv2.solvePnP(*known, flags=cv2.SOLVEPNP_SQPNP)
        error_px, found = polish(floats(np.append(turn, shift)))
        if near is not None:
            near_error_px, found_near = polish(to_vector(near))
            if near_error_px < 1.5 * error_px and found_near[2, 3] > 0:
                return found_near
        return found

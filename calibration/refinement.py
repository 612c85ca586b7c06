"""Refines hand-eye on reprojection error, allowing for an arm that misreports its pose.

An arm's error moves all corners of a view together. Counting them as independent would trust the
arm far too much, so each view's misses are weighted by their covariance.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from rig.calibration.bundle import Corners
from rig.calibration.camera import Intrinsics
from rig.calibration.chain import Chain, links_of
from rig.calibration.detect import View
from rig.calibration.poses import Floats, floats, from_vector, inverse
from rig.calibration.results import Mount

# Candidates for the arm's error along each axis, in radians and metres, from exact to very loose.
_SIZES = np.geomspace(3e-6, 3e-2, 17)
_ARM_NOISES = np.repeat(floats(list(product(_SIZES, _SIZES))), 3, axis=1)


class HandEyeSolver:
    """Fits to the views of a board, and to where the flange was in each."""

    def __init__(self, views: Sequence[View], base_from_flange: Floats, mount: Mount) -> None:
        self.corners, self.flanges = Corners(views), base_from_flange
        self.mount: Mount = mount
        self._holder_from_carrier = inverse(links_of(base_from_flange, mount))
        self._starts = 2 * np.flatnonzero(np.diff(self.corners.view, prepend=-1))
        self._view = np.repeat(self.corners.view, 2)

    def misses_px(self, chain: Chain, camera: Intrinsics, nudge: Floats | None = None) -> Floats:
        links = self._holder_from_carrier
        if nudge is not None:
            links = inverse(links_of(self.flanges @ from_vector(nudge), self.mount))
        seen = inverse(chain.holder_from_camera) @ links @ chain.carrier_from_board
        return self.corners.misses_px(camera, seen)

    def arm_noise(self, chain: Chain, camera: Intrinsics, noise_px: float) -> Floats:
        """Returns the likeliest size of the arm's errors, per pixel of the corners' own noise."""
        jacobian, misses = self._jacobian(chain, camera), self.misses_px(chain, camera).ravel()
        sizes = _ARM_NOISES[:, None] / noise_px
        pull = sizes * self._per_view(jacobian * misses[:, None]) / noise_px
        spread = np.eye(6) + sizes[..., None] * self._normal(jacobian) * sizes[..., None, :]
        explained = (pull * np.linalg.solve(spread, pull[..., None])[..., 0]).sum(axis=2)
        return floats(sizes[(np.linalg.slogdet(spread)[1] - explained).sum(axis=1).argmin(), 0])

    def refine(
        self, start: Chain, camera: Intrinsics, arm_noise: Floats, intrinsics_too: bool
    ) -> tuple[Chain, Intrinsics]:
        jacobian = self._jacobian(start, camera) * arm_noise
        gain = np.linalg.inv(np.eye(6) + self._normal(jacobian))

        def apply(step: Floats) -> tuple[Chain, Intrinsics]:
            chain = Chain(
                start.holder_from_camera @ from_vector(step[:6]),
                start.carrier_from_board @ from_vector(step[6:12]),
            )
            return chain, camera.nudged(step[12:])

        def residuals(step: Floats) -> Floats:
            misses = self.misses_px(*apply(step)).ravel()
            # The arm's likeliest error in each view explains part of the misses, at a price.
            errors = (gain @ self._per_view(jacobian * misses[:, None])[..., None])[..., 0]
            return np.append(misses - (jacobian * errors[self._view]).sum(axis=1), errors)

        unknowns = 20 if intrinsics_too else 12  # k3 stays as the images alone gave it
        solved = least_squares(residuals, np.zeros(unknowns), x_scale="jac", ftol=1e-6)
        return apply(floats(solved.x))

    def _jacobian(self, chain: Chain, camera: Intrinsics) -> Floats:
        """Returns how each pixel coordinate follows the six motions of the flange."""
        here = self.misses_px(chain, camera)
        moved = [self.misses_px(chain, camera, nudge) - here for nudge in 1e-6 * np.eye(6)]
        return floats(moved).reshape(6, -1).T / 1e-6

    def _normal(self, jacobian: Floats) -> Floats:
        return self._per_view(jacobian[:, :, None] * jacobian[:, None])

    def _per_view(self, rows: Floats) -> Floats:
        return floats(np.add.reduceat(rows, self._starts))

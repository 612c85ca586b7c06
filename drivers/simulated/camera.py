"""A pinhole RGB-D camera that paints the scene's boxes over its table, far ones first."""

import math
from itertools import product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.drivers.camera_model import DeviceIntrinsics
from rig.drivers.simulated import arm, scene
from rig.drivers.simulated.arm import Floats

if TYPE_CHECKING:
    from rig.drivers.simulated.boards import Patch

Image = NDArray[Any]

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_FACES = np.array(
    [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]
)
_NORMALS = np.kron(np.eye(3), [[-1], [1]])
_LIGHT = np.array([0.5, -0.2, 0.84])
_NEAR_M = 0.01
_SUBPIXEL_BITS = 4
# Each frame's noise is a window on one pool. Both are prime, so the windows seldom repeat.
_NOISE_WINDOWS, _NOISE_STRIDE = 262_139, 100_003


def intrinsics(on_wrist: bool, width: int, height: int) -> DeviceIntrinsics:
    # The longer side spans a fixed angle, so that no shape of picture reaches the horizon.
    focal = max(width, height) / 2 / math.tan(math.radians(75 if on_wrist else 60) / 2)
    centre = (width - 1) / 2, (height - 1) / 2
    return DeviceIntrinsics(width, height, focal, focal, *centre, "none", [0.0] * 5)


class Camera:
    def __init__(
        self, on_wrist: bool, width: int, height: int, seed: int, depth: bool, board: bool = False
    ) -> None:
        cv2.setNumThreads(0)
        self._on_wrist, self._size, self._seed, self._depth = on_wrist, (width, height), seed, depth
        own = intrinsics(on_wrist, width, height)
        self._k = np.array([[own.fx, 0, own.cx], [0, own.fy, own.cy], [0, 0, 1]])
        self._rays = np.linalg.inv(self._k)
        self._u = np.arange(width, dtype=np.float32)
        self._v = np.arange(height, dtype=np.float32)[:, None]
        self._texture = scene.table_texture(seed)
        self._has_board = board
        self._patch: Patch | None = None
        self._mount(0, 0)

        rng = np.random.default_rng([seed, 2, on_wrist])
        color_noise = rng.integers(0, 4, width * height * 3 + _NOISE_WINDOWS, np.uint8)
        # Sparse runs of one millimetre leave the depth compressible.
        runs = rng.random((width * height + _NOISE_WINDOWS) // 4 + 1) < 0.02
        self._noise: dict[str, Image] = {
            "color": color_noise,
            "depth": runs.repeat(4).astype(np.uint16),
        }

    def _mount(self, mm: float, deg: float) -> None:
        """Mounts the camera off its true pose: moved to its right, and rolled."""
        true = scene.FLANGE_FROM_WRIST if self._on_wrist else scene.BASE_FROM_OVERHEAD
        self._bump = mm, deg
        self._mounted = true @ arm.rigid(yaw=math.radians(deg), at=(mm / 1000, 0, 0))
        if self._has_board:
            from rig.drivers.simulated.boards import patch  # it loads SciPy

            self._patch = patch(self._on_wrist, self._k, self._size, self._mounted)
        if not self._on_wrist:
            self._backdrop = self._table(self._mounted, coarseness=1)
            self._paste_board(self._backdrop)

    def _paste_board(self, images: dict[str, Image]) -> None:
        if self._patch:
            window, mask, color, plane = self._patch
            cv2.copyTo(color, mask, images["color"][window])
            if self._depth:
                cv2.copyTo(self._plane_mm(plane, *window), mask, images["depth"][window])

    def capture(
        self, at_s: float, number: int, bump: tuple[float, float] = (0, 0)
    ) -> dict[str, Image]:
        """Renders RGB, and z in mm. `number` chooses the noise; `bump` is in mm and degrees."""
        if bump != self._bump:
            self._mount(*bump)
        state = arm.actual(self._seed, at_s)
        frames = arm.link_frames(state.joints)
        boxes = scene.gripper_boxes(state, frames[-1])
        if self._on_wrist:
            pose = frames[-1] @ self._mounted
            images = self._table(pose, coarseness=4)
        else:
            pose = self._mounted
            images = {channel: image.copy() for channel, image in self._backdrop.items()}
            boxes += scene.arm_boxes(frames)
        self._paint(boxes, pose, images)
        if self._on_wrist:
            self._paste_board(images)

        start = number * _NOISE_STRIDE % _NOISE_WINDOWS
        for channel, image in images.items():
            noise = self._noise[channel][start : start + image.size]
            cv2.add(image, noise.reshape(image.shape), image)
        return images

    def _table(self, pose: Floats, coarseness: int) -> dict[str, Image]:
        """Renders the table. Warping is dear, so a moving camera warps small and enlarges."""
        width, height = self._size
        small = (math.ceil(width / coarseness), math.ceil(height / coarseness))
        sx, sy = width / small[0], height / small[1]
        enlarge = np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])
        x, y, z = pose[:3, 3]
        rays = pose[:3, :3] @ self._rays
        onto_table = np.array([[z, 0, -x], [0, z, -y], [0, 0, -1]]) @ rays
        per_m, middle = scene.TABLE_PX / scene.TABLE_M, scene.TABLE_PX / 2
        texels = np.array([[per_m, 0, middle], [0, per_m, middle], [0, 0, 1]])
        color = cv2.warpPerspective(
            self._texture,
            texels @ onto_table @ enlarge,
            small,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        images = {"color": cv2.resize(color, self._size)}
        if self._depth:
            images["depth"] = self._plane_mm((-rays[2] / z).tolist(), slice(None), slice(None))
        return images

    def _plane_mm(self, plane: list[float], rows: slice, columns: slice) -> Image:
        """Renders the depth of a plane on which 1 / z = a u + b v + c."""
        a, b, c = plane
        inverse = a * self._u[columns] + (b * self._v[rows] + c)
        depth_mm: Image = cv2.divide(1000.0, inverse, dtype=cv2.CV_16U)
        return depth_mm

    def _paint(self, boxes: list[scene.Box], pose: Floats, images: dict[str, Image]) -> None:
        frames, centres_m, sizes_m, rgb = (np.array(column) for column in zip(*boxes, strict=True))
        seen = np.linalg.inv(pose) @ frames
        turn, origin = seen[:, :3, :3].mT, seen[:, None, :3, 3]
        corners = (centres_m[:, None] + _CORNERS * sizes_m[:, None]) @ turn + origin
        normals = _NORMALS @ turn
        offsets_m = (normals * corners[:, _FACES[:, 0]]).sum(axis=2)
        visible = (offsets_m < -1e-4) & (corners[..., 2].min(axis=1) > _NEAR_M)[:, None]
        order = np.argsort(-np.linalg.norm(corners.mean(axis=1), axis=1))
        rank, face = np.nonzero(visible[order])
        box = order[rank]

        points = corners[box[:, None], _FACES[face]] @ self._k.T
        pixels = points[..., :2] / points[..., 2:]
        outlines = np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
        shades = 0.72 + 0.28 * (normals[box, face] @ (_LIGHT @ pose[:3, :3]))
        for outline, color in zip(outlines, (rgb[box] * shades[:, None]).tolist(), strict=True):
            cv2.fillConvexPoly(images["color"], outline, color, cv2.LINE_AA, _SUBPIXEL_BITS)
        if self._depth:
            planes = normals[box, face] @ self._rays / offsets_m[box, face, None]
            self._paint_depth(images["depth"], pixels, planes, points[..., 2] * 1000)

    def _paint_depth(self, depth: Image, pixels: Floats, planes: Floats, z_mm: Floats) -> None:
        lows = np.clip(np.floor(pixels.min(axis=1)), 0, self._size).astype(int)
        highs = np.clip(np.ceil(pixels.max(axis=1)) + 1, 0, self._size).astype(int)
        outlines = np.rint((pixels - lows[:, None]) * 2**_SUBPIXEL_BITS).astype(np.int32)
        ranges_mm = np.rint([z_mm.min(axis=1), z_mm.max(axis=1)]).T.astype(int)
        columns = (lows.tolist(), highs.tolist(), outlines, planes.tolist(), ranges_mm.tolist())
        for (u0, v0), (u1, v1), outline, plane, (near_mm, far_mm) in zip(*columns, strict=True):
            if u0 == u1 or v0 == v1:
                continue
            window = slice(v0, v1), slice(u0, u1)
            face = self._plane_mm(plane, *window)
            mask = np.zeros(face.shape, np.uint8)
            cv2.fillConvexPoly(mask, outline, (255,), cv2.LINE_8, _SUBPIXEL_BITS)
            # Just outside the outline of a face that is seen edge-on, its plane runs far away.
            cv2.bitwise_and(mask, cv2.inRange(face, (near_mm,), (far_mm,)), mask)
            cv2.copyTo(face, mask, depth[window])

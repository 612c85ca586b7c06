import cv2
import numpy as np
import pytest

from rig.drivers.camera_model import DeviceIntrinsics
from rig.drivers.rotation import rotated_image, rotated_intrinsics

UPRIGHT = DeviceIntrinsics(
    64, 48, 50, 53, 30.2, 25.1, "brown_conrady", [0.1, -0.2, 0.03, -0.05, 0.1]
)


def pixel_by_opencv(point, own):
    matrix = np.array([[own.fx, 0, own.cx], [0, own.fy, own.cy], [0, 0, 1]])
    still = np.zeros(3)
    return cv2.projectPoints(np.array([point]), still, still, matrix, np.array(own.coeffs))[
        0
    ].ravel()


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_turned_intrinsics_project_a_point_to_where_its_pixel_went(quarters):
    x, y, z = 0.3, -0.2, 1.0
    u, v = pixel_by_opencv((x, y, z), UPRIGHT)
    # Each image holds its own pixels' coordinates, which interpolation reads back exactly.
    rows, columns = (rotated_image(grid, quarters) for grid in np.indices((48, 64), np.float32))
    for _ in range(quarters):
        x, y = -y, x
    turned = rotated_intrinsics(UPRIGHT, quarters)
    pixel = tuple(pixel_by_opencv((x, y, z), turned))
    came_from = [cv2.getRectSubPix(grid.copy(), (1, 1), pixel).item() for grid in (columns, rows)]
    assert came_from == pytest.approx([u, v], abs=1e-3)
    assert (turned.height, turned.width) == rows.shape

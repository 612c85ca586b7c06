"""What the recorder measures of each frame, in every camera format."""

import cv2
import numpy as np
import pytest

from rig.episode.layout import PREVIEW
from rig.recorder.pixels import analyzer_of
from rig.streams import StreamSpec

ENCODERS = {
    "rgb": lambda rgb: rgb,
    "bgr": lambda rgb: rgb[..., ::-1].copy(),
    "yuyv": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV),
    "mjpeg": lambda rgb: cv2.imencode(".jpg", rgb[..., ::-1])[1],
}


@pytest.mark.parametrize("pixel_format", ENCODERS)
def test_two_frames_a_second_get_a_preview_in_rgb(pixel_format):
    spec = StreamSpec(kind="color", width=640, height=480, rate_hz=30, format=pixel_format)
    rgb = np.full((480, 640, 3), (200, 40, 30), np.uint8)
    rgb[:, 320:] = (20, 90, 180)
    frame, analyzer = ENCODERS[pixel_format](rgb), analyzer_of(spec)
    previews = [analyzer.measure(frame, number * 10**9 // 30)[1] for number in range(31)]
    assert [number for number, preview in enumerate(previews) if preview] == [0, 15, 30]
    (preview,) = np.frombuffer(bytes(8) + previews[15], PREVIEW)
    assert preview["rgb"][12, [3, 28]] == pytest.approx(rgb[0, [0, -1]].astype(int), abs=4)
    assert preview["motion_2"] == 0 < preview["sharpness"]

"""Cameras that show a running rig a rendered board, through the tap."""

from dataclasses import asdict

import cv2
import numpy as np

from rig.calibration.render import render
from rig.tap import Subscriber
from tests.support.boards import BOARD, CAMERA
from tests.support.harness import wait_for

RATE = "rate_hz = 15"
_GRAIN = np.random.default_rng(0).integers(0, 8, (480 + 97, 640), np.uint8)


def camera_table(name):
    stream = 'kind = "color", width = 640, height = 480, rate_hz = 15, format = "gray"'
    return f'[devices.{name}]\ndriver = "tap"\nstreams.color = {{ {stream} }}\n'


class StagedCamera:
    def __init__(self, rig, name, camera_from_board, described=True):
        self._rig, self._name, self._placed = rig, name, camera_from_board
        self._light = self.light(camera_from_board)
        self.feed = rig.feed(f"{name}/color", 15, self._frame)
        if described:
            self.feed.tap.describe("color", intrinsics=asdict(CAMERA))

    @staticmethod
    def light(camera_from_board):
        if camera_from_board is None:
            return np.full((480, 640), 110, np.uint8)
        return np.rint(render(BOARD, CAMERA, camera_from_board)).astype(np.uint8)

    def _frame(self, number):
        return cv2.add(self._light, _GRAIN[number * 31 % 97 :][:480])

    def switch(self, light):
        self._light = light

    def show(self, camera_from_board):
        """Returns once the rig has the new view. None takes the board away."""
        self._placed, self._light = camera_from_board, self.light(camera_from_board)
        with Subscriber(self._rig.config) as subscriber:

            def arrived():
                sample = subscriber.latest(f"{self._name}/color")
                return sample and (np.asarray(sample.data)[..., 0] - self._light).max() < 8

            wait_for(arrived, "the new view")

    def show_depth(self, gain):
        """The board's plane, aligned to colour. The stream is one of events, so one frame stays."""
        normal, origin_m = self._placed[:3, 2], self._placed[:3, 3]
        coarse = np.mgrid[3.5:640:8, 3.5:480:8].T.reshape(-1, 2)
        depth_m = (normal @ origin_m / (CAMERA.rays(coarse) @ normal)).reshape(60, 80)
        depth = np.rint(1000 * gain * cv2.resize(depth_m, (640, 480))).astype(np.uint16)
        self.feed.tap.publish("depth", depth)

"""Cameras and joints played through the Foxglove server into a daemon, and checked afterwards."""

from functools import partial

import cv2
import numpy as np

from tests.support.harness import number_of, numbered_frame
from tests.support.ros import ROS2

JOINTS = [f"joint{number}" for number in range(1, 8)]
CAMERAS = ["top", "left", "right"]
STATE_HZ, COMMAND_HZ, CAMERA_HZ = 500, 50, 30
_LEAD_S = 0.04


def positions(t_s):
    return 0.5 * np.sin(2 * t_s + np.arange(len(JOINTS)))


class RosRobot:
    """An arm that follows its commands, and three cameras that show each frame's number."""

    def __init__(self, bridge, width, height):
        self._bridge, self._size = bridge, (width, height)
        self.sent = {}

    def devices(self):
        head = f'driver = "ros2"\nurl = "{self._bridge.url}"'
        arm = f'kind = "joints", names = {JOINTS}, unit = "rad"'
        camera = 'kind = "color", width = {}, height = {}'.format(*self._size)
        text = f"""
            [devices.arm]
            {head}
            streams.state = {{ topic = "/joint_states", {arm}, rate_hz = {STATE_HZ} }}
            streams.command = {{ topic = "/plan", {arm}, drives = "arm/state" }}
        """
        for name in CAMERAS:
            text += f"""
                [devices.{name}]
                {head}
                streams.color = {{ topic = "/{name}/image_raw", {camera}, rate_hz = {CAMERA_HZ} }}
            """
        return text

    def start(self):
        width, height = self._size

        def state(number, t_ns):
            joints = list(zip(JOINTS, positions(number / STATE_HZ), strict=True))
            return ROS2.joints(t_ns, **dict(joints[:: 1 if number % 2 else -1]))

        def command(number, t_ns):
            point = 10**7, positions(number / COMMAND_HZ + _LEAD_S)
            return ROS2.trajectory(JOINTS, point, t_ns=t_ns)

        def image(frame, number, t_ns):
            frame[height * 2 // 3 :] = numbered_frame(number, width, 2)[1]
            return ROS2.image(t_ns, frame)

        self.sent["arm/state"] = self._bridge.feed("/joint_states", STATE_HZ, state)
        self.sent["arm/command"] = self._bridge.feed("/plan", COMMAND_HZ, command)
        for seed, name in enumerate(CAMERAS):
            patches = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
            camera = partial(image, cv2.resize(patches, (width, height)))
            self.sent[f"{name}/color"] = self._bridge.feed(f"/{name}/image_raw", CAMERA_HZ, camera)

    def assert_recorded(self, episode):
        """Every message of the take is there, with the very time and values that it had."""
        for name, sent in self.sent.items():
            stream, number_at = episode.streams[name], {t: n for n, t in dict(sent).items()}
            assert stream.spec.time_source == "publisher", (name, stream.metadata.info)
            numbers = [number_at[t_ns] for t_ns in stream.t_ns.tolist()]
            assert numbers == list(range(numbers[0], numbers[-1] + 1)), name
            assert sent[numbers[0] - 1] < episode.metadata.start_ns, name
            assert sent[numbers[-1]] > episode.metadata.stop_ns - 10**8, name
            assert not any(stream.lost.values()), (name, stream.lost)
            if stream.spec.is_image:
                assert [number_of(stream[index]) for index in range(len(stream))] == numbers, name
            else:
                rate_hz, lead_s = (STATE_HZ, 0) if name == "arm/state" else (COMMAND_HZ, _LEAD_S)
                wanted = [positions(number / rate_hz + lead_s) for number in numbers]
                assert np.array_equal(stream[:], wanted), name

"""A small rig of tap streams, whose every sample can be told from its value."""

import numpy as np

from tests.support.harness import number_of, numbered_frame


def devices(camera_hz=30):
    size = f"width = 160, height = 120, rate_hz = {camera_hz}"
    return f"""
[devices.top]
driver = "tap"
streams.color = {{ kind = "color", {size} }}
streams.depth = {{ kind = "depth", {size}, scale_m = 0.001 }}

[devices.arm]
driver = "tap"
streams.state = {{ kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 100 }}
streams.command = {{ kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 100 }}
"""


def color(number):
    return numbered_frame(number)


def depth(number):
    return np.random.default_rng(number).integers(0, 65536, (120, 160), np.uint16)


def state(number):
    return np.sin(number / 100 + np.array([0.1, 1.3]))


def command(number):
    return state(number + 8)


VALUES = {"top/color": color, "top/depth": depth, "arm/state": state, "arm/command": command}


def feed_all(rig, camera_hz=30):
    return {
        name: rig.feed(name, camera_hz if name.startswith("top") else 100, value_of)
        for name, value_of in VALUES.items()
    }


def assert_as_published(episode, feeds):
    """Every stored sample is the one published at its time. Returns their numbers."""
    numbers = {}
    for name, feed in feeds.items():
        stream = episode.streams[name]
        number_at = {t_ns: number for number, t_ns in list(feed.sent.items())}
        numbers[name] = [number_at[t_ns] for t_ns in stream.t_ns.tolist()]
        for number, sample in zip(numbers[name], stream, strict=True):
            if name == "top/color":
                assert number_of(sample) == number
            else:
                assert sample.tobytes() == VALUES[name](number).tobytes()
    return numbers

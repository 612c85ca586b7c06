"""The client in the user's own program."""

import os
import signal
import subprocess
import sys

import psutil
from hypothesis import given
from hypothesis import strategies as st

from rig import tap
from tests.support.harness import run_rig, wait_for

DEVICES = '[devices.arm]\ndriver = "tap"\nstreams.state = { kind = "vector", names = ["a", "b"] }'


def received(rig):
    return rig.status()["streams"]["arm/state"]["received"]


def test_without_a_rig_nothing_blocks_raises_or_piles_up(tmp_path):
    frame, before_bytes = bytes(1 << 20), psutil.Process().memory_info().rss
    with tap.Tap("cam", tmp_path / "absent.toml") as camera:
        assert not any(camera.publish("color", frame) for _ in range(500))
        assert psutil.Process().memory_info().rss - before_bytes < 50e6
    assert not camera.publish("color", frame) and not camera.mark("closed")
    with tap.Subscriber(tmp_path / "absent.toml", timeout_s=0.01) as subscriber:
        assert subscriber.latest("cam/color") is None


def test_a_publisher_outlives_a_restart_of_the_daemon(make_rig):
    rig = make_rig(DEVICES, start=False)
    with tap.Tap("arm", rig.config) as arm:
        for _ in range(2):
            arm.publish("state", [-1, -1])
            rig.start().begin()
            wait_for(lambda: arm.publish("state", [1, 2]))
            wait_for(lambda: received(rig))
            assert rig.end().streams["arm/state"][:].tolist() == [[1, 2]]
            rig.stop(kill=True)
            wait_for(lambda: not arm.publish("state", [-1, -1]))


def test_frames_may_grow(make_rig):
    rig = make_rig(DEVICES)
    with tap.Tap("cam", rig.config) as camera:
        for frame in [bytes(10_000)] * 700 + [bytes(150_000)] * 20:
            wait_for(lambda frame=frame: camera.publish("color", frame), "room in the queue", 10)


PROGRAM = """
import os, sys
from rig_tap import Tap
arm = Tap("arm")
if os.fork():
    os.wait()
else:
    for n in range(int(sys.argv[1])):
        arm.publish("state", [n, 0.5])
"""


def test_the_printed_client_stands_alone_and_survives_a_fork(make_rig, tmp_path):
    executable = os.environ.get("RIG_TAP_PYTHON", sys.executable)  # to try an older Python
    (tmp_path / "rig_tap.py").write_text(run_rig("tap").stdout)
    rig = make_rig(DEVICES)
    options = {"cwd": tmp_path, "env": os.environ | {"RIG_CONFIG": str(rig.config)}, "timeout": 30}
    rig.begin()
    subprocess.run([executable, "-c", PROGRAM, "50"], check=True, **options)
    assert rig.end().streams["arm/state"][:].tolist() == [[n, 0.5] for n in range(50)]

    recorder = rig.pid("recorder")
    os.kill(recorder, signal.SIGSTOP)  # a stalled rig cannot hold the program at its exit
    subprocess.run([executable, "-c", PROGRAM, "20000"], check=True, **options)
    os.kill(recorder, signal.SIGKILL)


FIELD = st.none() | st.integers(0, 2**64 - 1) | st.text() | st.lists(st.integers(0, 9))


@given(st.binary() | st.builds(lambda k, f: tap.pack(k, *f), FIELD, st.lists(FIELD, max_size=11)))
def test_any_header_parses_or_is_a_value_error(header):
    try:
        message = tap.parse(header)
    except ValueError:
        return
    assert isinstance(message[0], str) and isinstance(message[1], int)

import os
import signal

import numpy as np
import pytest

from rig.errors import RigError
from rig.process.supervisor import HUNG_AFTER_S
from rig.tap import Tap
from tests.emulators.camera_host import Host, depth_image
from tests.emulators.jpeg import END_MARKER, logitech_jpeg, standard_jpeg
from tests.emulators.uvc import Webcam, kernel
from tests.support.cameras import device, take
from tests.support.emulated_cameras import HAS_SDK, environment
from tests.support.harness import numbered_frame, wait_for

needs_sdk = pytest.mark.skipif(not HAS_SDK, reason="`.ci/realsense` runs it with the SDK")
OTHER = """
[devices.other]
driver = "tap"
streams.state = { kind = "vector", names = ["n"], rate_hz = 50 }
"""


def check_color(stream):
    """Each stored picture is the one that its counter names, and each loss is counted."""
    numbers = stream.column("device_seq")
    assert len(numbers) > 20
    grey = (4 + numbers % 100 * 2) * 255 / 219
    np.testing.assert_allclose(stream[:][:, 8, 8, 1], grey, atol=4)
    assert not (numbers % 10 == 9).any()
    assert stream.lost["device"] >= 2
    np.testing.assert_array_equal(stream.column("lost")[1:].sum(axis=1), np.diff(numbers) - 1)


def unplug_and_return(rig):
    rig.feed("other/state", 50, lambda number: [number])
    rig.begin()
    rig.ask("inject", device="cam", fault={"kind": "unplug"})
    wait_for(lambda: "is not attached" in str(rig.status()["alerts"]), "the cause to be shown")
    rig.ask("inject", device="cam", fault={"kind": "plug"})
    wait_for(lambda: rig.status()["streams"]["cam/color"]["up"], "the camera to return")
    episode = rig.end()
    assert rig.status()["processes"]["drivers"]["cam"]["restarts"] == 0
    assert set(np.diff(episode.streams["other/state"][:][:, 0])) == {1}
    assert np.diff(episode.streams["cam/color"].t_ns).min() > 0


def webcam_table(tmp_path, keys):
    return f"""
        [devices.cam]
        driver = "emulated-uvc"
        host = "{tmp_path}"
        path = "{tmp_path}/dev/v4l/by-id/usb-Emulated_Webcam_A1-video-index0"
        width = 64
        height = 48
        rate_hz = 100
        {keys}
    """


@pytest.mark.parametrize("form", ["mjpeg", "yuyv"])
def test_a_webcam_is_recorded(make_rig, tmp_path, form):
    rig = make_rig(webcam_table(tmp_path, f'format = "{form}"') + OTHER, env=environment(tmp_path))
    unplug_and_return(rig)
    stream = rig.take(0.5).streams["cam/color"]
    assert "Corrupt JPEG" not in rig.log
    check_color(stream)
    assert (stream.spec.time_source, stream.attrs["info"]["serial"]) == ("kernel", "A1")
    periods_ns = np.diff(stream.t_ns) / np.diff(stream.column("device_seq"))
    np.testing.assert_allclose(periods_ns, 10e6, atol=2000)


def test_logitech_frames_through_the_tap_are_recorded_in_silence(make_rig):
    rig = make_rig(
        '[devices.cam]\ndriver = "tap"\n'
        'streams.color = { kind = "color", format = "mjpeg", width = 160, height = 120 }'
    )
    picture = numbered_frame(7)
    bgr = np.ascontiguousarray(picture[..., ::-1])
    whole = [logitech_jpeg(bgr), standard_jpeg(bgr).removesuffix(END_MARKER)]
    rig.begin()
    with Tap("cam", rig.config) as camera:
        for jpeg in (*whole, whole[0][:900] + END_MARKER, *whole):
            assert camera.publish("color", jpeg)
    stream = rig.end().streams["cam/color"]
    assert (len(stream), stream.lost["rejected"]) == (4, 1)
    assert abs(stream[:].astype(int) - picture).mean() < 3
    assert "Corrupt JPEG" not in rig.log


def test_each_episode_holds_the_controls_that_it_was_taken_with(make_rig, tmp_path):
    keys = "rotation = 90\nexposure = 80\npower_line_frequency = 50"
    rig = make_rig(webcam_table(tmp_path, keys), env=environment(tmp_path))
    before = rig.take(0.3).streams["cam/color"]
    controls = rig.ask("controls", device="cam", changes={"exposure": 40, "focus": "lock"})
    assert controls["focus"]["range"] == [0, 250, 5]
    with pytest.raises(RigError, match="use 3 to 2047"):
        rig.ask("controls", device="cam", changes={"exposure": 0})
    after = rig.take(0.3).streams["cam/color"]
    stored = {"gain": 0, "white_balance": "auto", "power_line_frequency": 50}
    assert before.attrs["info"]["controls"] == stored | {"exposure": 80, "focus": "auto"}
    assert after.attrs["info"]["controls"] == stored | {"exposure": 40, "focus": 40}
    # The picture's lighter right half is now at the bottom.
    image = after[0].astype(int)
    assert (image.shape, after.attrs["info"]["rotation"]) == ((64, 48, 3), 90)
    assert image[48:].mean() - image[:16].mean() == pytest.approx(11.6, abs=2)


def test_a_capture_is_recorded_as_replayed(make_rig, tmp_path):
    with Host(tmp_path).installed() as host, kernel([webcam := Webcam(host)]):
        take(device(tmp_path, "uvc", path=webcam.by_id, capture="bug.capture"), 20)
    rig = make_rig(
        f'[devices.cam]\ndriver = "uvc"\npath = "{webcam.by_id}"\noptional = true\n'
        f'playback = "{tmp_path}/bug.capture"'
    )
    wait_for(lambda: "has ended" in str(rig.status()["alerts"]), "the end of the capture")
    # Its beginning may have come before the recorder; a new process plays it all again.
    before = rig.status()["streams"]["cam/color"]["received"]
    os.kill(rig.pid("cam"), signal.SIGKILL)
    wait_for(lambda: rig.status()["streams"]["cam/color"]["received"] >= before + 20, "the frames")
    assert "second_publisher" not in rig.log
    assert rig.take(0.1).attrs["origin"] == "replayed"


@needs_sdk
def test_four_realsenses_that_wait_for_each_other_are_not_taken_for_hung(make_rig, tmp_path):
    tables = (
        f"""
        [devices.cam{number}]
        driver = "emulated-realsense"
        host = "{tmp_path}/host{number}"
        serial = "{number}"
        width = 64
        height = 48
        rate_hz = 60
        busy_s = {HUNG_AFTER_S + 3}
        """
        for number in range(1, 5)
    )
    rig = make_rig("".join(tables), env=environment(tmp_path))
    wait_for(lambda: all(s["up"] for s in rig.status()["streams"].values()), "four cameras")
    assert [d["restarts"] for d in rig.status()["processes"]["drivers"].values()] == [0] * 4
    os.kill(rig.pid("cam1"), signal.SIGSTOP)  # once it streams, the usual limit holds
    wait_for(lambda: "cam1 hung" in rig.log, "the hang to be noticed", timeout_s=20)


@needs_sdk
def test_a_turned_and_aligned_realsense_on_a_kernel_without_its_counter(make_rig, tmp_path):
    table = f"""
        [devices.cam]
        driver = "emulated-realsense"
        host = "{tmp_path}"
        serial = "1"
        width = 64
        height = 48
        rate_hz = 60
        depth = true
        align_depth = true
        rotation = 270
        exposure = 9000
        old_kernel = true
    """
    rig = make_rig(table, env=environment(tmp_path))
    wait_for(lambda: "no color frame counter" in str(rig.status()["alerts"]), "the warning")
    streams = rig.take(0.7).streams
    color, depth = streams["cam/color"], streams["cam/depth"]
    for stream in (color, depth):
        assert stream[0].shape[:2] == (64, 48)
        assert stream.lost["device"] >= 2
        assert stream.attrs["info"]["intrinsics"]["fx"] == 601
    assert color.attrs["info"]["controls"]["exposure"] == 9000


@needs_sdk
def test_a_realsense_is_recorded(make_rig, tmp_path):
    table = f"""
        [devices.cam]
        driver = "emulated-realsense"
        host = "{tmp_path}"
        serial = "012322070001"
        depth = true
    """
    rig = make_rig(table + OTHER, env=environment(tmp_path))
    unplug_and_return(rig)
    episode = rig.take(1.2)
    color, depth = episode.streams["cam/color"], episode.streams["cam/depth"]
    check_color(color)
    for image, number in zip(depth, depth.column("device_seq"), strict=True):
        np.testing.assert_array_equal(image, depth_image(number, 640, 480))
    assert (depth.spec.scale_m, depth.spec.time_source) == (0.0001, "device")
    assert color.attrs["info"]["intrinsics"]["fx"] == 600
    assert depth.attrs["info"]["color_from_depth"][0] == pytest.approx([0, -1, 0, 0.015])
    assert color.has_column("device_ns")

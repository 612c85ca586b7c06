"""What is published comes back, through real processes."""

import json
import os
import shutil
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest
import tensorstore
import zarr
import zmq

from rig import tap
from rig.tap import Subscriber, Tap
from tests.support import standard
from tests.support.harness import Rig, need, number_of, numbered_frame, wait_for

EVENTS = """
[devices.dev]
driver = "tap"
streams.v = { kind = "vector", names = ["a", "b"] }
streams.image = { kind = "color", width = 640, height = 480 }
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"), standard.devices(), 'robot = "so101"').start()
    try:
        feeds = standard.feed_all(rig)
        wait_for(lambda: rig.status()["streams"]["top/color"]["received"] > 25)
        rig.ask("login", name="operator-1")
        yield rig.take(3, task="stack the cups"), feeds
    finally:
        rig.close()


def test_samples_come_back_exactly_from_the_pre_roll_to_the_stop(recorded):
    episode, feeds = recorded
    start_ns, stop_ns = episode.attrs["start_ns"], episode.attrs["stop_ns"]
    for name, numbers in standard.assert_as_published(episode, feeds).items():
        sent = list(feeds[name].sent.items())
        assert {n for n, t_ns in sent if start_ns - 4e8 <= t_ns <= stop_ns} <= set(numbers)
        assert episode.streams[name].t_ns[0] >= start_ns - 5.01e8
        assert np.all(np.diff(numbers) == 1)
        assert not any(episode.streams[name].lost.values())
    assert episode.steps.t_ns[0] >= start_ns
    assert episode.steps.valid.all()
    assert abs(len(episode.steps) - 30 * episode.duration_s) <= 2


def test_provenance(recorded):
    attrs = recorded[0].attrs
    assert (attrs["rig"], attrs["robot"], attrs["operator"]) == ("test", "so101", "operator-1")
    assert (attrs["task"], attrs["instruction"]) == ("stack the cups", "stack the cups")
    assert (attrs["source"], attrs["origin"]) == ("teleoperation", "live")
    assert attrs["operator_session"] and "[devices.top]" in attrs["config"]
    assert attrs["clock"]["state"] in ("host", "ntp") and attrs["software"].startswith("teleop-rig")


def test_zarr_python_reads_every_array_alike(recorded):
    episode, _ = recorded
    root = zarr.open_group(episode.path / "data.zarr", mode="r")
    assert root.attrs["id"] == episode.id
    for name, stream in episode.streams.items():
        np.testing.assert_array_equal(root[f"streams/{name}/data"][:], stream[:])
        np.testing.assert_array_equal(root[f"streams/{name}/data"][-1], stream[-1])
        np.testing.assert_array_equal(root[f"streams/{name}/t_ns"][:], stream.t_ns)
        np.testing.assert_array_equal(root[f"steps/{name}"][:], episode.steps.index(name))


def test_tensorstore_reads_all_but_colour_without_this_package(recorded):
    episode, _ = recorded
    store = episode.path / "data.zarr"
    arrays = [str(path.parent.relative_to(store)) for path in store.rglob("c.0*")]
    arrays.remove("streams/top/color/data")
    assert len(arrays) > 30
    for node in arrays:
        spec = {"driver": "zarr3", "kvstore": f"file://{store / node}/"}
        read = tensorstore.open(spec).result().read().result()
        if node.endswith("/data"):
            np.testing.assert_array_equal(read, episode.streams[node[8:-5]][:])
        else:
            np.testing.assert_array_equal(read, episode.store.column(node))


def test_ffmpeg_plays_a_chunk_and_red_is_red(recorded):
    need(shutil.which("ffmpeg"), "needs ffmpeg")
    stream = recorded[0].streams["top/color"]
    command = "ffmpeg -v error -f h264 -i - -f rawvideo -pix_fmt rgb24 -"
    chunk = b"".join(stream.encoded(10, 15))
    raw = subprocess.run(command.split(), input=chunk, capture_output=True, check=True).stdout
    frames = np.frombuffer(raw, np.uint8).reshape(-1, 120, 160, 3)
    assert list(map(number_of, frames)) == list(map(number_of, stream[10:15]))
    np.testing.assert_allclose(frames[:, 20, 80], [(220, 30, 30)] * 5, atol=5)


@pytest.mark.parametrize("rate_hz", [5, 10])
def test_steps_follow_the_camera_at_lower_rates(make_rig, rate_hz):
    rig = make_rig(standard.devices(), f"rate_hz = {rate_hz}")
    standard.feed_all(rig)
    episode = rig.take(2)
    assert abs(len(episode.steps) - rate_hz * episode.duration_s) <= 1.5
    numbers = [number_of(step["top/color"]) for step in episode.steps]
    assert set(np.diff(numbers)) == {30 // rate_hz}
    assert np.all(episode.steps.offset_ns("top/color") == 0)
    assert np.all(np.abs(episode.steps.offset_ns("arm/state")) <= 5e6)
    wait_ns = episode.steps.offset_ns("arm/command") - episode.steps.offset_ns("arm/state")
    assert np.all((wait_ns[:-1] >= 0) & (wait_ns[:-1] < 1e7))


@pytest.mark.parametrize("color", ["h264", "lossless"])
def test_every_pixel_format_is_stored_as_rgb(make_rig, color):
    rgb = numbered_frame(0xA5C3)
    odd = np.ascontiguousarray(rgb[:119, :159])
    values = {
        "rgb": odd,
        "bgr": rgb[..., ::-1],
        "yuyv": cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV).view(np.uint16)[..., 0],
        "mjpeg": cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes(),
        "gray": rgb[..., 1],
    }
    lines = ['[devices.cam]\ndriver = "tap"']
    for name in values:
        size = "width = 159, height = 119" if name == "rgb" else "width = 160, height = 120"
        lines.append(f'streams.{name} = {{ kind = "color", format = "{name}", {size} }}')
    rig = make_rig("\n".join(lines), f'color = "{color}"')
    rig.begin()
    with Tap("cam", rig.config) as camera:
        for name, value in values.items():
            assert camera.publish(name, value)
    episode = rig.end()
    for name in values:
        (frame,) = episode.streams[f"cam/{name}"][:]
        assert number_of(frame) == 0xA5C3
        np.testing.assert_allclose(frame[20, 80], 30 if name == "gray" else (220, 30, 30), atol=5)
    stored = zarr.open_array(episode.path / "data.zarr/streams/cam/rgb/data", mode="r")[0]
    assert stored.shape == odd.shape
    assert color == "h264" or np.array_equal(stored, odd)


def test_published_is_stored_plus_lost_when_the_recorder_stalls(make_rig):
    rig = make_rig(EVENTS)
    recorder, frame = rig.pid("recorder"), numbered_frame(1, 640, 480)
    with Tap("dev", rig.config) as device:
        rig.begin()
        os.kill(recorder, signal.SIGSTOP)
        for number in range(30_000):
            device.publish("v", (number, 0))
        for _ in range(200):
            device.publish("image", frame)
        os.kill(recorder, signal.SIGCONT)

        def accounted(name):
            stream = rig.status()["streams"][name]
            return stream["received"] + sum(stream["lost"].values())

        wait_for(lambda: (accounted("dev/v"), accounted("dev/image")) == (30_000, 200))
        streams = rig.end().streams
    for name, published in (("dev/v", 30_000), ("dev/image", 200)):
        assert 0 < streams[name].lost["bus"] < published
        assert len(streams[name]) + sum(streams[name].lost.values()) == published
    np.testing.assert_array_equal(streams["dev/v"][:][:, 0], streams["dev/v"].column("seq"))


def test_what_does_not_fit_is_counted_and_reported(make_rig):
    rig = make_rig(EVENTS)
    recorder = rig.pid("recorder")
    rig.begin()
    with Tap("dev", rig.config) as device, zmq.Context() as context:
        unfit = [[1, 2, 3], "text", None, {"a": 1}, np.zeros((2, 2)), np.zeros(2, complex)]
        for value in unfit:
            device.publish("v", value)
        device.publish("v", [1, 2], t_ns=float("nan"))
        device.publish("v", np.array([5, 6], ">i2"), device_seq=10)
        device.publish("v", np.float32([0.1, 8]), device_seq=14)
        device.publish("image", np.zeros((640, 480, 3), np.uint8))
        device.publish("imge", [0])
        assert "did you mean 'dev/image'" in wait_for(lambda: rig.alert("stray"))["text"]
        with context.socket(zmq.PUSH) as raw:
            raw.connect(f"ipc://{tap.socket_folder(rig.config) / tap.SMALL_LANE}")
            for parts in ([b""], [b"\x93\x01\x00\x00", b"", b""], [tap.pack(0, *[1] * 10), b""]):
                raw.send_multipart(parts)
        wait_for(lambda: rig.status()["ignored_messages"] == 4)
        assert "(640, 480, 3), not uint8 of shape (480, 640, 3)" in str(rig.status()["alerts"])
    streams = rig.end().streams
    assert streams["dev/v"][:].tolist() == [[5, 6], [float(np.float32(0.1)), 8]]
    assert streams["dev/v"].lost == {"device": 3, "bus": 0, "rejected": 7, "recorder": 0}
    assert (len(streams["dev/image"]), streams["dev/image"].lost["rejected"]) == (0, 1)
    assert rig.pid("recorder") == recorder


def test_a_second_publisher_is_refused_until_the_first_ends(make_rig):
    rig = make_rig(EVENTS)
    rig.begin()
    with Tap("dev", rig.config) as first, Tap("dev", rig.config) as second:
        first.publish("v", [1, 1])
        wait_for(lambda: rig.status()["streams"]["dev/v"]["received"])
        second.publish("v", [2, 2])
        wait_for(lambda: rig.alert("second_publisher"))
        first.close()
        wait_for(
            lambda: second.publish("v", [3, 3]) and rig.status()["streams"]["dev/v"]["received"] > 1
        )
    stream = rig.end().streams["dev/v"]
    assert set(stream[:][:, 0]) == {1, 3}
    assert stream.attrs["refused"] >= 1 and not any(stream.lost.values())


def test_samples_in_flight_at_the_stop_are_kept_and_the_next_take_starts_meanwhile(make_rig):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    for feed in feeds.values():
        feed.shift_ns = -200_000_000  # as if each sample took that long to come
    wait_for(lambda: rig.status()["streams"]["top/color"]["received"] > 15)
    rig.begin()
    rig.record_until(0.5)
    stopping = subprocess.Popen([*rig.command("stop"), "--json"], stdout=subprocess.PIPE, text=True)
    wait_for(lambda: rig.status()["state"] == "ready")
    second = rig.take(0.5)
    first = rig.open(json.loads(stopping.communicate()[0]))
    for episode in (first, second):
        for name, numbers in standard.assert_as_published(episode, feeds).items():
            stop_ns = episode.attrs["stop_ns"]
            assert numbers[-1] == max(n for n, t in list(feeds[name].sent.items()) if t <= stop_ns)


def test_a_wild_stamp_is_stored_as_given_and_reported(make_rig):
    rig = make_rig(EVENTS)
    with Tap("dev", rig.config) as device:
        rig.begin()
        device.publish("v", [1, 2], t_ns=1234)
        before_ns = time.time_ns()
        device.publish("v", [3, 4])
        after_ns = time.time_ns()
        device.mark("intervention")
        assert "nanoseconds" in wait_for(lambda: rig.alert("wild_stamp"))["remedy"]
    episode = rig.end()
    wild_ns, own_ns = episode.streams["dev/v"].t_ns
    assert wild_ns == 1234 and before_ns - 1e5 <= own_ns <= after_ns + 1e5
    (mark,) = episode.marks
    assert mark["value"] == "intervention" and own_ns <= mark["t_ns"] <= episode.attrs["stop_ns"]


def test_a_subscriber_reads_the_latest_frame_and_each_new_sample(make_rig):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    with Subscriber(rig.config) as subscriber:
        frame = wait_for(lambda: subscriber.latest("top/color"))
        assert feeds["top/color"].sent[number_of(np.asarray(frame.data))] == frame.t_ns
        samples = []
        wait_for(lambda: samples.extend(subscriber.read("arm/state")) or len(samples) > 80)
        assert np.all(np.diff([sample.seq for sample in samples]) > 0)
        assert samples[-1].data.tolist() == standard.state(samples[-1].seq).tolist()
        with pytest.raises(KeyError, match="did you mean 'top/color'"):
            subscriber.latest("top/colour")
        feeds["top/color"].paused = True
        wait_for(lambda: subscriber.latest("top/color") is None, "the old frame to be withheld")

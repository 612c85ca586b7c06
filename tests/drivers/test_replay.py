import json
import shutil
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.config import load_device
from rig.driver import DeviceError
from rig.errors import RigError
from rig.exchange.video import Video
from tests.support.paced import play

SO101 = "lerobot/so101_fengnian_v21"


def write_video(path, times_ms):
    """Frame `i` is a grey of level 4 i."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=25, options={"g": "10", "bf": "2", "qp": "5"})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.codec_context.time_base = Fraction(1, 1000)
        for number, at_ms in enumerate(times_ms):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 4 * number, np.uint8))
            frame.pts, frame.time_base = at_ms, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def number_of(sample):
    return round(sample.value.mean() / 4)


def replay(seconds, source, **keys):
    return play(seconds, driver="replay", source=source, **keys)


def declared(source, **keys):
    return load_device({"driver": "replay", "source": source, **keys}, source.parent).streams()


@pytest.fixture
def dataset(tmp_path):
    """LeRobot v2.1: one episode of 25 rows."""
    root = tmp_path / "set"
    write_video(root / "videos/observation.images.left.top/0.mp4", range(0, 1000, 40))
    rows = {"frame_index": range(25), "episode_index": [0] * 25, "timestamp": np.arange(25) / 25}
    pq.write_table(pa.table(rows | {"action": [[i, -i] for i in range(25)]}), root / "0.parquet")
    info = {
        "codebase_version": "v2.1",
        "fps": 25,
        "data_path": "{episode_index}.parquet",
        "video_path": "videos/{video_key}/{episode_index}.mp4",
        "features": {
            "action": {"dtype": "float32", "shape": [2], "names": {"motors": ["a", "b"]}},
            "observation.images.left.top": {"dtype": "video", "shape": [48, 64, 3]},
        },
    }
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_video_loops_with_its_own_timing_from_any_point(tmp_path, suffix):
    times_ms = [*range(0, 800, 40), *range(1000, 2000, 40)]
    path = write_video(tmp_path / f"take: 1.{suffix}", times_ms)
    assert declared(path)["color"].rate_hz == 25
    got = replay(4, path, from_s=1.3)["color"]
    assert [s.seq for s in got] == list(range(28, 28 + 90))
    for sample in got:
        loops, row = divmod(sample.seq, 45)
        assert number_of(sample) == row
        assert sample.t_s == pytest.approx(2 * loops + times_ms[row] / 1000)


@pytest.mark.parametrize("ms", [13, 40, 50, 110])
def test_a_lag_is_exact_for_any_fraction_of_a_frame(tmp_path, ms):
    path = write_video(tmp_path / "a.mp4", range(0, 2000, 40))
    got = replay(1.9, path, faults=[{"kind": "lag", "ms": ms, "at_s": 0.5, "for_s": 1}])["color"]
    assert [s.seq for s in got] == list(range(len(got)))
    for sample in got:
        lag_ms = sample.t_s * 1000 - number_of(sample) * 40
        assert lag_ms == pytest.approx(ms if 13 <= sample.seq < 38 else 0, abs=1e-6)
        assert sample.delay_ms == 0


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize(
    ("matrix", "color_range", "yuv"),
    [  # RGB (200, 60, 30), by the formulas of BT.601 and BT.709
        ("smpte170m", "tv", (101, 94, 192)),
        ("smpte170m", "pc", (98, 89, 200)),
        ("bt709", "tv", (91, 101, 191)),
        ("bt709", "pc", (88, 97, 199)),
    ],
)
def test_colour_follows_the_files_matrix_and_range(tmp_path, pixels, matrix, color_range, yuv):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        options = {"colorspace": matrix, "color_range": color_range, "qp": "0"}
        stream = file.add_stream("libx264", rate=25, options=options)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 50, 38, pixels
        frame = av.VideoFrame(50, 38, pixels)
        for plane, level in zip(frame.planes, yuv, strict=True):
            one = np.uint16(level * 4) if "10" in pixels else np.uint8(level)
            plane.update(np.full(plane.buffer_size // one.itemsize, one))
        file.mux([*stream.encode(frame), *stream.encode()])
    video = Video(tmp_path / "a.mp4")
    assert video[0].shape == (38, 50, 3)
    assert np.abs(video[0].astype(int) - (200, 60, 30)).max() <= 3
    video.close()


def test_depth_images_play_bit_for_bit_in_natural_order(tmp_path):
    images = np.random.default_rng(0).integers(0, 65536, (12, 6, 8), np.uint16)
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"d{number}.{'PNG' if number % 2 else 'png'}"), image)
    (tmp_path / "._d0.png").write_text("left by a Mac")
    (tmp_path / "notes.txt").touch()
    assert declared(tmp_path, scale_m=0.0001)["depth"].scale_m == 0.0001
    got = replay(2.4, tmp_path, rate_hz=10)["depth"]
    assert np.array_equal([s.value for s in got], [*images, *images])
    assert np.diff([s.t_s for s in got]) == pytest.approx(0.1)

    cv2.imwrite(str(tmp_path / "d5.PNG"), np.zeros((6, 8), np.uint8))
    with pytest.raises(DeviceError, match=r"d5\.PNG is no 16-bit image"):
        replay(1, tmp_path)


def test_a_dataset_split_across_devices_stays_in_phase(dataset):
    assert declared(dataset)["command"].names == ["a", "b"]
    camera = replay(1, dataset, channels=["left_top"], from_s=100.5)
    joints = replay(1, dataset, channels=["command"], from_s=100.5)
    assert (list(camera), list(joints)) == (["left_top"], ["command"])
    for frame, row in zip(camera["left_top"], joints["command"], strict=True):
        assert (frame.t_s, number_of(frame)) == (row.t_s, row.value[0])


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"data_path": "../0.parquet"}, "leads outside"),
        ({"video_path": "OUTSIDE/0.mp4"}, "leads outside"),
        ({"data_path": "link.parquet"}, "leads outside"),
        ({"data_path": "{chunk}.parquet"}, "not as LeRobot writes it.*chunk"),
        ({"data_path": "meta/info.json"}, "not as LeRobot writes it"),
        ({"fps": 0}, "fps"),
        ({"codebase_version": "v1.6"}, "convert it"),
        ({"video_path": "gone.mp4"}, r"missing: .*gone\.mp4; leave 'left_top' out"),
        ({"video_path": "short.mp4"}, "5 frames for the 25 rows"),
    ],
)
def test_bad_metadata_is_explained(dataset, tmp_path, change, text):
    (dataset / "link.parquet").symlink_to(shutil.copy(dataset / "0.parquet", tmp_path))
    write_video(dataset / "short.mp4", range(0, 200, 40))
    path = dataset / "meta/info.json"
    info = json.dumps(json.loads(path.read_text()) | change)
    path.write_text(info.replace("OUTSIDE", str(tmp_path)))
    with pytest.raises(RigError, match=text):
        declared(dataset)


def test_a_dataset_in_the_hub_cache_may_link_to_its_blobs(dataset, tmp_path):
    root = shutil.copytree(dataset, tmp_path / "snapshots/abc")
    (tmp_path / "blobs").mkdir()
    (root / "0.parquet").symlink_to((root / "0.parquet").rename(tmp_path / "blobs/1f"))
    assert list(declared(root)) == ["command", "left_top"]


@pytest.mark.parametrize(
    ("source", "keys", "text"),
    [
        ("nothing", {}, "no file or folder"),
        ("meta", {}, "no LeRobot dataset"),
        ("0.parquet", {}, "cannot be read as a video"),
        ("", {"episode": 7}, "episode 7 is not in"),
        ("", {"rate_hz": 10}, "takes no rate_hz"),
        ("", {"channels": ["comand"]}, "did you mean 'command'"),
    ],
)
def test_a_bad_table_is_explained(dataset, source, keys, text):
    with pytest.raises(RigError, match=text):
        declared(dataset / source, **keys)


def decoded(path, start=0, stop=None):
    with av.open(str(path)) as file:
        return [f.to_ndarray(format="rgb24") for f in islice(file.decode(video=0), start, stop)]


def likeness(image, frames, number):
    """The PSNR against that frame, and by how much it beats the best of the four around it.

    In a still scene H.264 carries the last frame over, so only a neighbour that differs by more
    than the coding error (41 dB at worst) is a rival. Without a rival the lead is infinite.
    """
    own_db = cv2.PSNR(image, frames[number])
    near = frames[max(number - 2, 0) : number + 3]
    rivals = [frame for frame in near if cv2.PSNR(frame, frames[number]) < 38]
    return own_db, own_db - max((cv2.PSNR(image, frame) for frame in rivals), default=-np.inf)


def test_real_timestamp_jitter_is_kept(shared_data):
    root = shared_data / "lerobot/cr5_v21"
    table = pq.read_table(root / "data/chunk-000/episode_000000.parquet")
    frames = decoded(root / "videos/chunk-000/observation.images.top/episode_000000.mp4", 0, 30)
    got = replay(2, root)
    source_s = np.array(table["timestamp"].to_pylist())[: len(got["top"])]
    assert np.ptp(np.diff(source_s)) > 0.1
    for samples in got.values():
        assert [s.t_s for s in samples] == pytest.approx(source_s - source_s[0], abs=1e-8)
    assert [s.value.tolist() for s in got["command"]] == table["action"].to_pylist()[
        : len(source_s)
    ]
    assert np.all(np.array([likeness(s.value, frames, s.seq) for s in got["top"]]) > (40, 0))


def test_an_episode_within_a_shared_v3_file_begins_and_ends_where_it_should(shared_data):
    root = shared_data / "lerobot/so101_SIM_nimicurtis_v30"
    whole = Video(root / "videos/observation.images.wrist/chunk-000/file-000.mp4")
    got = replay(0.3, root, episode=1, from_s=12.71)["wrist"]
    assert [s.seq for s in got] == list(range(382, 391))
    assert all(np.array_equal(s.value, whole[383 + s.seq % 386]) for s in got)
    whole.close()


def test_real_datasets_declare_their_channels_and_name_a_missing_video(shared_data):
    specs = declared(shared_data / "lerobot/nextis_v30_a")
    assert set(specs) == {"state", "command", "camera_1", "camera_2", "camera_3"}
    assert specs["camera_1"].shape == (480, 848, 3)
    assert declared(shared_data / "lerobot/g1_v21", episode=1)["state"].names[3] == "kLeftElbow"
    with pytest.raises(RigError, match=r"observation\.images\.phone in episode 0 is missing"):
        declared(shared_data / SO101)
    assert list(declared(shared_data / SO101, channels=["laptop"])) == ["laptop"]


def so101_through_the_daemon(make_rig, root, number, seconds):
    """Checks times and joints. Gives each frame's PSNR, and its lead over its neighbours'."""
    cameras = ["laptop", "phone"] if number else ["laptop"]
    devices = {"arm": ["state", "command"]} | {camera: [camera] for camera in cameras}
    keys = f'driver = "replay"\nsource = "{root}"\nepisode = {number}\n'
    running = make_rig(
        "".join(f"[devices.{d}]\n{keys}channels = {c}\n" for d, c in devices.items())
    )
    episode = running.take(seconds)
    running.stop()
    assert episode.attrs["origin"] == "replayed"

    table = pq.read_table(root / f"data/chunk-000/episode_{number:06d}.parquet")
    source_s = np.array(table["timestamp"].to_pylist())
    rows, starts_ns = {}, []
    for name, stream in episode.streams.items():
        count = stream.column("device_seq")
        assert len(stream) + sum(stream.lost.values()) >= count[-1] - count[0] + 1 > seconds * 25
        loops, rows[name] = np.divmod(count, len(table))
        since_s = loops * (source_s[-1] + 1 / 30) + source_s[rows[name]]
        starts_ns += (stream.t_ns - np.rint(since_s * 1e9).astype(np.int64)).tolist()
    assert max(starts_ns) - min(starts_ns) < 1000  # one timeline, across three processes
    for name, key in [("arm/state", "observation.state"), ("arm/command", "action")]:
        assert np.array_equal(
            episode.streams[name][:], np.array(table[key].to_pylist())[rows[name]]
        )

    scores = []
    for camera in cameras:
        name = f"{camera}/{camera}"
        path = root / f"videos/chunk-000/observation.images.{camera}/episode_{number:06d}.mp4"
        first = max(rows[name].min() - 2, 0)
        frames = decoded(path, first, rows[name].max() + 3)
        for image, row in zip(episode.streams[name], rows[name], strict=True):
            scores.append(likeness(image, frames, row - first))
    return np.array(scores)


@pytest.mark.parametrize("number", [0, 1, 2])
def test_so101_episodes_come_through_the_daemon(make_rig, shared_data, number):
    psnr_db, lead_db = so101_through_the_daemon(make_rig, shared_data / SO101, number, 3).T
    assert psnr_db.min() > 38
    assert lead_db.min() > 0
    assert np.isfinite(lead_db).sum() >= 10


def test_a_simulated_take_replays_exactly(make_rig):
    camera = '[devices.top]\ndriver = "sim"\nwidth = 64\nheight = 48\nlatency_ms = 20\n'
    running = make_rig(camera + '[devices.arm]\ndriver = "sim"\npart = "arm"')
    episode = running.take(0.5)
    assert episode.attrs["origin"] == "simulated"
    specs, got = declared(episode.path), replay(5, episode.path)
    assert (specs["top_color"].latency_ms, specs["arm_command"].role) == (0, "command")

    origin_ns = min(stream.t_ns[0] for stream in episode.streams.values())
    loops_s = []
    for name, stream in episode.streams.items():
        samples, count = got[name.replace("/", "_")], len(stream)
        assert np.array_equal([s.value for s in samples[:count]], stream[:])
        assert [s.t_s for s in samples[:count]] == pytest.approx((stream.t_ns - origin_ns) / 1e9)
        loops_s.append(samples[count].t_s - samples[0].t_s)
    assert np.ptp(loops_s) < 1e-9

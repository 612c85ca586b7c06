"""Each format, read back row by row. `.ci/peers` does the same with the trainers' own readers."""

import hashlib
import json
from collections import Counter

import av
import h5py
import msgspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from rig.catalog.selection import Selection
from rig.episode.h264 import Decoder
from rig.exchange.export.earlier import EarlierExport
from rig.exchange.export.options import Options
from rig.exchange.export.plan import make_plan
from rig.exchange.export.run import run_plan
from rig.exchange.export.video import write_mp4
from rig.jobs.mapper import Workers
from rig.streams import StreamSpec
from tests.support.exported import (
    CAMERA,
    RIG,
    Read,
    awkward_episodes,
    check_alignment,
    record,
    value_of,
)
from tests.support.harness import number_of

USABLE = Selection()
CAPTURE = ("t_ns", "stream_t_ns", "repeated")
DEPTH = StreamSpec(kind="depth", width=8, height=6, rate_hz=30, role="state", scale_m=1e-3)
LENS = {"width": 64, "height": 48, "fx": 80, "fy": 82, "cx": 31.5, "cy": 23.5, "model": "none"}


def export(data, out, form, selection=USABLE, like=None, append=False, overwrite=False, **options):
    plan = make_plan(data, selection, Options(form, **options), like)
    earlier = EarlierExport(out) if append and out.exists() else None
    return msgspec.to_builtins(run_plan(plan, out, Workers(1), overwrite, earlier))


def pictures(path, rate_hz=30):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(
        np.arange(len(frames)) / rate_hz, abs=1e-6
    )
    return [frame.to_ndarray(format="rgb24") for frame in frames]


def numbers(path, rate_hz=30):
    return list(map(number_of, pictures(path, rate_hz)))


def read_lerobot(out, rate_hz=30):
    tables = [pq.read_table(path).to_pydict() for path in sorted(out.glob("data/*/*"))]
    assert [i for table in tables for i in table["index"]] == list(
        range(tables[-1]["index"][-1] + 1)
    )
    films = [
        [
            numbers(path, rate_hz)
            for path in sorted(out.rglob("*.mp4"))
            if f".{camera}/" in str(path)
        ]
        for camera in ("top", "wrist")
    ]
    keys = "observation.state", "action", *(f"capture.{key}" for key in CAPTURE)
    return [
        Read(*cameras, *map(table.get, keys))
        for table, *cameras in zip(tables, *films, strict=True)
    ]


def read_aloha(out, rate_hz):
    reads = []
    for path in sorted(out.glob("*.hdf5")):
        with h5py.File(path) as file:
            films = [list(map(number_of, film)) for film in file["observations/images"].values()]
            keys = "observations/qpos", "action", *(f"capture/{key}" for key in CAPTURE)
            reads.append(Read(*films, *(file[key][:] for key in keys), file.attrs["instruction"]))
    return reads


def read_diffusion_policy(out, rate_hz):
    root = zarr.open_group(out / "replay_buffer.zarr", mode="r")
    keys, ends = (
        ("state", "action", *(f"capture_{key}" for key in CAPTURE)),
        root["meta/episode_ends"],
    )
    columns = zip(*(np.split(root["data"][key][:], ends[:-1]) for key in keys), strict=True)
    return [
        Read(*(numbers(out / f"videos/{number}/{place}.mp4", rate_hz) for place in (0, 1)), *own)
        for number, own in enumerate(columns)
    ]


def read_bag(path):
    topics = {}
    with AnyReader([path]) as bag:
        for connection, t_ns, raw in bag.messages():
            message = bag.deserialize(raw, connection.msgtype)
            stamp = getattr(message, "timestamp", None) or message.header.stamp
            assert stamp.sec * 10**9 + stamp.nanosec == t_ns
            topics.setdefault(connection.topic, {})[t_ns] = message
    return topics


READERS = {
    "lerobot-v3": read_lerobot,
    "lerobot-v2.1": read_lerobot,
    "aloha-hdf5": read_aloha,
    "diffusion-policy": read_diffusion_policy,
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    data = tmp_path_factory.mktemp("awkward")
    return data, awkward_episodes(data)


@pytest.mark.parametrize(("rate_hz", "size"), [(30, None), (10, None), (30, (32, 24))])
@pytest.mark.parametrize("form", READERS)
def test_every_row_shows_what_its_step_names(awkward, tmp_path, form, rate_hz, size):
    summary = export(awkward[0], tmp_path, form, rate_hz=rate_hz, sizes={"": size} if size else {})
    reads = READERS[form](tmp_path, rate_hz)
    check_alignment(awkward[1], reads, 30 // rate_hz)
    assert summary["repeated_rows"] == sum(sum(read.repeated) for read in reads) > 0
    around_drop = {30: [106, 107, 108, 109, 110, 111, 111, 113], 10: [106, 109, 109, 115]}[rate_hz]
    assert reads[1].top[: len(around_drop)] == around_drop
    listed = json.loads((tmp_path / "manifest.json").read_text())["files"]
    files = {path for path in tmp_path.rglob("*") if path.is_file()} - {tmp_path / "manifest.json"}
    assert {name: entry["sha256"] for name, entry in listed.items()} == {
        str(path.relative_to(tmp_path)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
    }


def test_only_broken_groups_are_encoded_again(tmp_path):
    episode = record(tmp_path / "data", seconds=2, drops={"top/color": [22]})
    summary = export(tmp_path / "data", tmp_path / "out", "lerobot-v3")
    # Each camera starts four frames before a key frame; the drop costs its stand-in and three more.
    assert (summary["copied_frames"], summary["encoded_frames"]) == (120 - 12, 12)
    with av.open(next((tmp_path / "out").glob("videos/*wrist/*/*"))) as container:
        packets = [bytes(packet) for packet in container.demux(video=0) if packet.size]
    stored = episode.streams["wrist/color"].encoded(10, 66)
    assert [packet[-8:] for packet in packets[4:]] == [packet[-8:] for packet in stored]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 20), st.lists(st.sampled_from([1] * 6 + [0, 2, 5, -1, -4]), max_size=40))
def test_any_order_of_frames_plays_and_seeks(awkward, start, moves):
    frames, path = np.cumsum([start, *moves]).clip(0, 35), awkward[0] / "any.mp4"
    write_mp4(path, awkward[1][0].streams["top/color"], frames, CAMERA, 29.97, Counter())
    assert numbers(path, 29.97) == frames.tolist()
    with av.open(path) as container:
        track = container.streams.video[0]
        for row, number in enumerate(frames):
            container.seek(pts := round(row / 29.97 / track.time_base), stream=track)
            frame = next(frame for frame in container.decode(video=0) if frame.pts >= pts)
            assert number_of(frame.to_ndarray(format="rgb24")) == number


@pytest.mark.parametrize("color", ["h264", "lossless"])
def test_odd_sizes_and_lossless_colour(tmp_path, color):
    odd = CAMERA.model_copy(update={"width": 63, "height": 47})
    episode = record(tmp_path / "data", specs=RIG | {"top/color": odd}, color=color)
    export(tmp_path / "data", out := tmp_path / "out", "lerobot-v3")
    check_alignment([episode], read_lerobot(out))
    features = json.loads((out / "meta/info.json").read_text())["features"]
    picture = pictures(next(out.glob("videos/*top/*/*")))[0]
    assert features["observation.images.top"]["shape"] == list(picture.shape)
    assert picture[4, 4].tolist() == pytest.approx([220, 30, 30], abs=6)


def test_statistics_are_those_of_the_rows(awkward, tmp_path):
    export(awkward[0], tmp_path, "lerobot-v3")
    stats = json.loads((tmp_path / "meta/stats.json").read_text())
    action = np.concatenate([read.action for read in read_lerobot(tmp_path)])
    for key in ("min", "max", "mean", "std"):
        assert stats["action"][key] == pytest.approx(getattr(action, key)(axis=0))
    assert stats["action"]["q10"] == pytest.approx(np.quantile(action, 0.1, axis=0))
    pixels = np.concatenate([pictures(path) for path in tmp_path.glob("videos/*top/*/*")]) / 255
    for key in ("mean", "std"):
        sampled = np.ravel(stats["observation.images.top"][key])
        assert sampled == pytest.approx(getattr(pixels, key)(axis=(0, 1, 2)), abs=0.02)


def test_depth_is_exact_or_said_to_be_left_out(tmp_path):
    record(data := tmp_path / "data", specs=RIG | {"top/depth": DEPTH})
    notes = export(data, tmp_path / "lerobot", "lerobot-v3")["notes"]
    assert any("top/depth is left out" in note for note in notes)
    export(data, tmp_path / "aloha", "aloha-hdf5")
    with h5py.File(tmp_path / "aloha/episode_0.hdf5") as file:
        depth = file["observations/depth/top"]
        assert (depth[:, 0, 0].tolist(), depth.attrs["scale_m"]) == ([*range(1006, 1036)], 1e-3)
        assert file["observations/qvel"][:].mean() == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("rate_hz", [None, 10])
def test_mcap_holds_the_samples_at_their_true_times(awkward, tmp_path, rate_hz):
    export(awkward[0], tmp_path, "mcap", rate_hz=rate_hz)
    for episode, path in zip(awkward[1], sorted(tmp_path.glob("*.mcap")), strict=True):
        topics, (start_ns, stop_ns) = read_bag(path), episode.kept_ns
        for name, stream in episode.streams.items():
            number_at = dict(zip(stream.t_ns.tolist(), stream.column("seq"), strict=True))
            messages = topics[f"/{name}/image" if stream.spec.is_image else f"/{name}"]
            inside = {t_ns for t_ns in number_at if start_ns <= t_ns <= stop_ns}
            if rate_hz:
                assert len(messages) == pytest.approx((stop_ns - start_ns) / 1e8, abs=3)
            else:
                assert inside <= messages.keys()
                assert len(messages) <= len(inside) + 2
            decoder = Decoder(64, 48)
            for t_ns, message in messages.items():
                if stream.spec.is_image:
                    assert number_of(decoder.decode([message.data.tobytes()])) == number_at[t_ns]
                else:
                    assert message.name == ["pan", "lift"]
                    assert (message.position == value_of(stream.spec, number_at[t_ns])).all()
        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            assert reader.get_header().profile == "ros2"
            assert len(list(reader.iter_messages())) == sum(map(len, topics.values()))
            assert (
                json.loads(next(reader.iter_metadata()).metadata["provenance"])["id"] == episode.id
            )


def test_mcap_has_a_stock_message_for_each_kind(tmp_path):
    kinds = {
        f"2-arm/{kind}": StreamSpec(kind=kind, rate_hz=30) for kind in ("pose", "wrench", "imu")
    }
    fine = DEPTH.model_copy(update={"scale_m": 1e-4})
    specs = {"top/color": CAMERA, "top/depth": DEPTH, "wrist/depth": fine, **kinds}
    record(
        tmp_path / "data", specs=specs, color="lossless", info={"top/color": {"intrinsics": LENS}}
    )
    export(tmp_path / "data", tmp_path / "out", "mcap", sizes={"": (32, 24)})
    topics = read_bag(tmp_path / "out/episode_000000.mcap")
    first = {topic: next(iter(messages.values())) for topic, messages in topics.items()}
    assert number_of(first["/top/color/image"].data.reshape(24, 32, 3)) == 6
    assert first["/top/color/camera_info"].k.tolist() == [40, 0, 15.5, 0, 41, 11.5, 0, 0, 1]
    assert set(first["/top/depth/image"].data.view("<u2")) == {1006}
    assert first["/wrist/depth/image"].data.view("<f4")[0] == pytest.approx(0.1006)
    assert first["/n2_arm/pose"].pose.orientation.w == 6.75
    assert first["/n2_arm/wrench"].wrench.torque.x == 6.375
    assert first["/n2_arm/imu"].linear_acceleration.y == 6.125
    assert first["/n2_arm/imu"].angular_velocity.x == 6.375


@pytest.mark.parametrize(
    ("model", "in_ros", "count"),
    [
        ("inverse_brown_conrady", "plumb_bob", 5),
        ("modified_brown_conrady", "plumb_bob", 5),
        ("kannala_brandt4", "equidistant", 4),
        ("ftheta", "", 0),
    ],
)
def test_mcap_names_only_the_distortions_that_ros_knows(tmp_path, model, in_ros, count):
    coeffs = [-0.056, 0.067, -0.0004, 0.0007, -0.021]
    info = {"top/color": {"intrinsics": LENS | {"model": model, "coeffs": coeffs}}}
    record(tmp_path / "data", seconds=0.2, specs={"top/color": CAMERA}, info=info)
    export(tmp_path / "data", tmp_path / "out", "mcap")
    *_, message = read_bag(tmp_path / "out/episode_000000.mcap")["/top/color/camera_info"].values()
    assert (message.distortion_model, message.d.tolist()) == (in_ros, coeffs[:count])


def test_every_statistic_that_groot_indexes_has_a_value_for_each_column(awkward, tmp_path):
    export(awkward[0], tmp_path, "lerobot-v2.1")
    stats = json.loads((tmp_path / "meta/stats.json").read_text())
    for key in ("observation.state", "action"):
        assert stats[key].keys() >= {"mean", "std", "min", "max", "q01", "q99"}
        assert {len(values) for values in stats[key].values()} == {2}
    first = json.loads((tmp_path / "meta/episodes_stats.jsonl").read_text().splitlines()[0])
    assert first["stats"]["action"]["count"] == [30]  # LeRobot weighs the episodes by it

"""Sizes, depth, and cameras that are late."""

import json

import av
import cv2
import h5py
import numpy as np
import pytest
from mcap.reader import make_reader

from rig.errors import RigError
from rig.streams import StreamSpec
from tests.exchange.test_export_actions import exported
from tests.exchange.test_export_formats import export, numbers, pictures
from tests.support.exported import CAMERA, RIG, record, value_of
from tests.support.harness import run_rig

DEPTH = StreamSpec(kind="depth", width=64, height=48, rate_hz=30, role="state", scale_m=1e-3)
WIDE = CAMERA.model_copy(update={"width": 320, "height": 180})
LENS = {"width": 320, "height": 180, "fx": 200, "fy": 210, "cx": 150, "cy": 95}
POINT = 0.1, -0.2  # x / z and y / z
LATE = {"check": "measured_lag", "cause": "camera", "severity": "review"}


def projected(lens):
    return lens["cx"] + lens["fx"] * POINT[0], lens["cy"] + lens["fy"] * POINT[1]


def spot(spec, number):
    if not spec.is_image:
        return value_of(spec, number)
    image = np.full(spec.shape, 40, np.uint8)
    return cv2.circle(image, tuple(map(round, projected(LENS))), 12, (255,) * 3, -1)


@pytest.mark.parametrize(
    ("fit", "size", "black"),
    [
        ("crop", (90, 90), 0),
        ("crop", (160, 80), 0),
        ("pad", (96, 96), 42),
        ("stretch", (96, 96), 0),
    ],
)
def test_a_point_is_seen_where_the_exported_intrinsics_put_it(tmp_path, fit, size, black):
    measured = LENS | {"distortion": [0.0] * 5, "error_px": 0.2, "views": 10}
    record(
        tmp_path / "data", 0, 0.2, RIG | {"top/color": WIDE, "wrist/color": WIDE}, value=spot,
        info={"top/color": {"intrinsics": LENS}},
        calibration={"cameras": {"top/color": {"intrinsics": measured}}},
    )  # fmt: skip
    options = "--size", "32x18", "--size", f"Top={size[0]}X{size[1]}", "--fit", f"top={fit}"
    out = tmp_path / "out"
    said = run_rig(
        "export", tmp_path / "data", "--format=lerobot-v3", "--out", out, *options
    ).stdout
    assert ("stretched" in said) == (fit == "stretch")
    top, wrist = (pictures(path)[0] for path in sorted(out.rglob("*.mp4")))
    assert (top.shape[1::-1], wrist.shape[1::-1]) == (size, (32, 18))
    assert (top[:, 0, 1] < 20).sum() == black
    moments = cv2.moments((top[..., 1].astype(np.float32) - 60).clip(0))
    seen = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    stream = json.loads((out / "provenance/episode_000000.json").read_text())["streams"][
        "top/color"
    ]
    for key in ("exported_intrinsics", "exported_calibrated_intrinsics"):
        assert projected(stream[key]) == pytest.approx(seen, abs=0.1)
        assert (stream[key]["width"], stream[key]["height"]) == size


def test_a_size_for_a_camera_that_is_not_there_is_refused(tmp_path):
    record(tmp_path / "data", 0, 0.2)
    with pytest.raises(RigError, match="has no stream 'arm', only top/color, wrist/color"):
        exported(tmp_path, sizes={"arm": (32, 32)})


def test_depth_is_padded_with_no_reading_and_never_averaged(tmp_path):
    def steps(spec, number):
        stripes = np.tile([500, 3000], (48, 32)).astype(np.uint16)
        return stripes if spec.kind == "depth" else value_of(spec, number)

    record(tmp_path / "data", 0, 0.2, RIG | {"top/depth": DEPTH}, value=steps)
    options = {"sizes": {"top": (40, 40)}, "fits": {"": "pad"}}
    export(tmp_path / "data", tmp_path / "out", "aloha-hdf5", **options)
    with h5py.File(tmp_path / "out/episode_0.hdf5") as file:
        depth = file["observations/depth/top"][0]
    assert (set(depth[5:35].ravel()), depth[:5].any(), depth[35:].any()) == ({500, 3000}, 0, 0)


def every_reading(spec, number):
    if spec.kind != "depth":
        return value_of(spec, number)
    readings = (np.arange(48 * 64) * 23 + number) % 2**16
    readings[:2] = 0, 65535
    return readings.astype(np.uint16).reshape(spec.shape)


@pytest.mark.parametrize("scale_m", [1e-3, 1e-4])
def test_depth_comes_back_within_the_stated_error(tmp_path, scale_m):
    specs = RIG | {"top/depth": DEPTH.model_copy(update={"scale_m": scale_m})}
    episode = record(tmp_path / "data", 0, 0.3, specs, value=every_reading)
    summary, _ = exported(tmp_path, depth=True)
    key, out = "observation.images.top_depth", tmp_path / "out"
    info = json.loads((out / "meta/info.json").read_text())["features"][key]["info"]
    with av.open(next(out.glob(f"videos/{key}/*/*"))) as container:
        codes = np.array([frame.to_ndarray() for frame in container.decode(video=0)])
    low, high = (np.log(info[f"video.depth_{end}"] + info["video.shift"]) for end in ("min", "max"))
    read_m = np.exp(low + codes / 4095 * (high - low)) - info["video.shift"]
    true_m = episode.streams["top/depth"][episode.steps.index("top/depth")] * scale_m
    errors_m = np.abs(read_m - true_m)
    assert 0.98 * summary["depth_error_m"] < errors_m.max() <= summary["depth_error_m"]
    assert (errors_m <= 0.00052 * (1 + true_m)).all()
    assert not read_m[true_m == 0].any()
    assert f"at most {summary['depth_error_m']:.5f} m" in " ".join(summary["notes"])
    stats = json.loads((out / "meta/stats.json").read_text())[key]
    assert stats["mean"] == [[[pytest.approx(true_m.mean() * 1000, rel=1e-4)]]]


def test_depth_is_written_on_request_and_refused_where_it_cannot_be(tmp_path):
    record(tmp_path / "data", 0, 0.2, RIG | {"top/depth": DEPTH})
    with pytest.raises(RigError, match=r"lerobot-v2\.1 cannot hold depth"):
        exported(tmp_path, "lerobot-v2.1", depth=True)
    with pytest.raises(RigError, match="too small for a video"):
        exported(tmp_path, depth=True, sizes={"top/depth": (8, 8)})
    with pytest.raises(RigError, match="has no depth among the chosen streams"):
        exported(tmp_path, depth=True, streams=("wrist", "arm"))
    assert "top/depth is left out: `--depth` includes it" in exported(tmp_path)[0]["notes"][0]
    summary, _ = exported(tmp_path, depth=True, sizes={"top/depth": (16, 16)}, overwrite=True)
    assert summary["layout"]["image_sizes"]["top/depth"] == (16, 16)


def test_late_cameras_are_paired_by_their_lag_and_no_longer_hold_the_episode_back(tmp_path):
    measures = {"pooled_lag_ms": {"top/color": 65}, "lag_ms": {"top/color": 99, "wrist/color": -30}}
    qa = {"verdict": "review", "findings": [LATE], "measures": measures}
    episode = record(tmp_path / "data", 0, specs=RIG | {"top/depth": DEPTH}, qa=qa)
    also_frozen = qa | {"findings": [LATE, LATE | {"check": "frozen"}]}
    record(tmp_path / "data", 1, 0.2, qa=also_frozen)
    with pytest.raises(RigError, match="nothing to export"):
        exported(tmp_path)
    summary, (table,) = exported(tmp_path, correct_lag=True, depth=True)
    assert (summary["left_out"], summary["awaiting_review"]) == ({"awaiting review": 1}, 0)
    assert "top/color is corrected for a lag of 70 ms" in summary["notes"]

    rows, index = len(episode.steps) - 2, episode.steps.index
    assert table["capture.t_ns"].tolist() == episode.steps.t_ns[:rows].tolist()
    assert (table["action"] == episode.streams["arm/command"][index("arm/command")[:rows]]).all()
    top, _, wrist = sorted((tmp_path / "out").rglob("*.mp4"))
    assert numbers(top) == (index("top/color")[:rows] + 2).tolist()
    assert numbers(wrist) == (index("wrist/color")[:rows] - 1).tolist()
    assert (table["capture.stream_sample"][:, -1] == index("top/depth")[:rows] + 2).all()
    assert np.abs(table["capture.stream_t_ns"].T - table["capture.t_ns"]).max() < 11e6
    streams = json.loads((tmp_path / "out/provenance/episode_000000.json").read_text())["streams"]
    lags_ms = [stream.get("corrected_lag_ms") for stream in streams.values()]
    assert lags_ms == [70, -30, None, None, 70]


def test_mcap_gives_a_late_cameras_frames_their_corrected_times(tmp_path):
    qa = {"verdict": "pass", "measures": {"lag_ms": {"top/color": 70}}}
    episode = record(tmp_path / "data", 0, 0.5, qa=qa)
    export(tmp_path / "data", tmp_path / "out", "mcap", correct_lag=True)
    with (tmp_path / "out/episode_000000.mcap").open("rb") as file:
        frames = [message for *_, message in make_reader(file).iter_messages("/top/color/image")]
    times_ns = episode.streams["top/color"].t_ns
    assert {times_ns[frame.sequence] - frame.log_time for frame in frames} == {70_000_000}


def test_a_camera_without_a_measured_lag_is_named(tmp_path):
    record(tmp_path / "data", 0, 0.2)
    summary, _ = exported(tmp_path, correct_lag=True)
    assert "top/color has no measured lag in 1 of the episodes" in " ".join(summary["notes"])


def test_the_real_so101_set_has_no_lag_once_corrected(shared_data, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    run_rig("import", shared_data / "lerobot/so101_fengnian_v21", "--data", data)
    run_rig("export", data, "--format", "lerobot-v3", "--out", out, "--correct-lag")
    checked = json.loads(run_rig("check", out, "--json").stdout)
    assert [episode["verdict"] for episode in checked] == ["pass", "pass"]
    for episode in checked:
        lags_ms = episode["measures"]["pooled_lag_ms"]
        assert lags_ms == pytest.approx({"laptop/color": 0, "phone/color": 0}, abs=17)

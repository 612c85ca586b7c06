"""`--like` and `--rename`: new takes beside a lab's older data."""

import json
import math

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from rig.errors import RigError
from rig.exchange.export.template import Template
from rig.streams import StreamSpec
from tests.exchange.test_export_actions import exported
from tests.exchange.test_export_formats import export, numbers
from tests.support.exported import CAMERA, JOINTS, RIG, record
from tests.support.harness import run_rig

SCALARS = {"timestamp": "float32"} | dict.fromkeys(
    ("frame_index", "episode_index", "index", "task_index"), "int64"
)
VIDEO = {
    "dtype": "video",
    "shape": [24, 32, 3],
    "names": ["height", "width", "channels"],
    "info": {"video.codec": "h264", "video.pix_fmt": "yuv420p", "video.crf": 10},
}


def dataset(root, names=("lift.pos", "pan.pos"), peak=170, **more):
    """The metadata of a dataset, as LeRobot writes it."""
    joints = {"dtype": "float32", "shape": [len(names)], "names": list(names)}
    features = {"action": joints, "observation.state": joints, "observation.images.front": VIDEO}
    features |= {key: {"dtype": kind, "shape": [1], "names": None} for key, kind in SCALARS.items()}
    info = {"codebase_version": "v3.0", "fps": 15, "robot_type": "theirs", "data_path": "data"}
    stats = {"observation.state": {"min": [0] * len(names), "max": [peak] * len(names)}}
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features | more}))
    (root / "meta/stats.json").write_text(json.dumps(stats))
    return root


def arm(device="arm", **changes):
    state = JOINTS.model_copy(update=changes)
    command = state.model_copy(update={"role": "command"})
    return {f"{device}/state": state, f"{device}/command": command}


def by_name(spec, number):
    """Pan is at 30 degrees and lift at 60, under whichever name and in whichever unit."""
    if spec.is_image:
        return np.full(spec.shape, 90, np.uint8)
    degrees = np.array([60.0 if name.startswith("lift") else 30.0 for name in spec.names])
    return degrees if spec.unit != "rad" else np.radians(degrees)


def test_like_gives_exactly_the_datasets_features_and_the_true_times_beside_them(tmp_path):
    episode, out = record(tmp_path / "data"), tmp_path / "out"
    done = {"next.success": {"dtype": "bool", "shape": [1], "names": None}}
    theirs = dataset(tmp_path / "theirs", **done)
    options = "--like", theirs, "--rename", "top=observation.images.front"
    said = run_rig("export", tmp_path / "data", "--out", out, *options).stdout
    assert "wrist/color is left out: the dataset lacks it" in said

    wanted, info = (json.loads((root / "meta/info.json").read_text()) for root in (theirs, out))
    assert list(info["features"].items()) == list(wanted["features"].items())
    assert (info["fps"], info["robot_type"]) == (15, "theirs")
    table = pq.read_table(next(out.glob("data/*/*"))).to_pydict()
    assert list(table) == [key for key in wanted["features"] if "images" not in key]
    assert table["next.success"] == [False] * 14 + [True]
    states = episode.streams["arm/state"][episode.steps.index("arm/state")[::2]]
    assert table["observation.state"] == states[:, ::-1].tolist()
    (video,) = out.rglob("*.mp4")
    assert numbers(video, 15) == episode.steps.index("top/color")[::2].tolist()
    capture = pq.read_table(out / "capture/episode_000000.parquet")
    assert capture["capture.t_ns"].to_pylist() == episode.steps.t_ns[::2].tolist()
    assert json.loads(capture.schema.metadata[b"streams"])[0] == "front/color"


@pytest.mark.parametrize(
    ("unit", "names", "peak", "wanted"),
    [
        ("rad", ("lift.pos", "pan.pos"), 170, [60, 30]),
        ("deg", ("lift", "pan"), 2.5, [math.pi / 3, math.pi / 6]),
        ("deg", ("lift.pos", "pan.pos"), 100, [100 / 3, -100 / 3]),
    ],
)
def test_like_converts_to_the_unit_that_the_datasets_values_show(
    tmp_path, unit, names, peak, wanted
):
    limits = {name: {"limits": {"pan": [0, 90], "lift": [0, 90]}} for name in arm()}
    specs = {"front/color": CAMERA} | arm(unit=unit)
    record(tmp_path / "data", 0, 0.3, specs, value=by_name, info=limits)
    _, (table,) = exported(tmp_path, like=Template(str(dataset(tmp_path / "theirs", names, peak))))
    for key in ("observation.state", "action"):
        assert table[key] == pytest.approx(np.tile(wanted, (len(table[key]), 1)))


@pytest.mark.parametrize(
    ("theirs", "options", "cause"),
    [
        ({}, {"rename": ()}, "no camera front, only top, wrist; map one with --rename OLD=front"),
        ({"names": ("lift", "yaw")}, {}, "pan, lift for action, and the dataset lift, yaw; map"),
        ({"peak": 100}, {}, "lift.pos in deg, which cannot be converted to the dataset's %"),
        ({"notes": {"dtype": "string", "shape": [1]}}, {}, "cannot give notes"),
        ({"observation.effort": {"dtype": "float32", "shape": [2]}}, {}, "STREAM=DEVICE/effort"),
        ({}, {"rate_hz": 10}, "leave out --rate"),
        ({}, {"depth": True}, "has no depth; leave out --depth"),
    ],
)
def test_like_refuses_what_it_cannot_give(tmp_path, theirs, options, cause):
    record(tmp_path / "data", 0, 0.3)
    like = Template(str(dataset(tmp_path / "theirs", **theirs)))
    with pytest.raises(RigError, match=cause):
        exported(tmp_path, like=like, **{"rename": ("top=front",)} | options)
    assert not list(tmp_path.glob("out*"))


def test_like_points_out_a_joint_that_has_another_zero(tmp_path):
    record(tmp_path / "data", 0, 0.3, {"front/color": CAMERA} | arm(), value=by_name)
    like = "--like", dataset(tmp_path / "theirs", peak=45)
    said = run_rig("export", tmp_path / "data", "--out", tmp_path / "out", *like).stdout
    assert "lift.pos runs from 60 to 60, and in the dataset from 0 to 45" in said
    assert "pan.pos runs" not in said


def test_like_an_export_of_ours_keeps_its_columns_and_their_meaning(tmp_path):
    record(tmp_path / "data", 0, 0.3)
    export(tmp_path / "data", tmp_path / "first", "lerobot-v3", relative=True)
    like = Template(str(tmp_path / "first"))
    with pytest.raises(RigError, match="whose action is relative to the state"):
        exported(tmp_path, like=like)
    exported(tmp_path, like=like, relative=True)
    first, second = (next(tmp_path.glob(f"{name}/data/*/*")) for name in ("first", "out"))
    assert pq.read_table(first).to_pydict() == pq.read_table(second).to_pydict()


@pytest.mark.parametrize("name", ["so101_fengnian_v21", "nextis_v30_a", "cr5_v21"])
def test_like_a_real_dataset(shared_data, tmp_path, name):
    theirs, out = shared_data / "lerobot" / name, tmp_path / "out"
    wanted = json.loads((theirs / "meta/info.json").read_text())
    info = Template(str(theirs))._info
    specs = {
        f"{key.split('.')[-1]}/color": CAMERA
        for key, feature in info.features.items()
        if feature.dtype == "video"
    }
    for key, role in (("observation.state", "state"), ("action", "command")):
        names = info.features[key].columns()
        specs[f"arm/{role}"] = StreamSpec(kind="vector", names=names, rate_hz=30, role=role)
    record(tmp_path / "data", 0, 0.3, specs)
    run_rig("export", tmp_path / "data", "--like", theirs, "--out", out, "--state", "arm/state")
    written = json.loads((out / "meta/info.json").read_text())
    for key in ("features", "fps", "robot_type", "codebase_version"):
        assert written[key] == wanted[key]
    for video in out.rglob("*.mp4"):
        feature = next(own for key, own in wanted["features"].items() if f"/{key}/" in str(video))
        with av.open(video) as container:
            track = container.streams.video[0].codec_context
            assert track.codec.canonical_name == "av1"
            assert {track.height, track.width, 3} == set(feature["shape"])


def test_rename_joins_an_import_and_takes_under_other_names_and_units(tmp_path):
    older = {"cam_high/color": CAMERA} | arm("robot", names=["lift", "base"], unit="unknown")
    record(tmp_path / "data", 0, 0.3, older, value=by_name, robot="so100")
    record(tmp_path / "data", 1, 0.3, {"top/color": CAMERA} | arm(unit="rad"), value=by_name)
    with pytest.raises(RigError, match="--rename OLD=NEW"):
        exported(tmp_path)
    names = "cam_high=top", "robot=arm", "base=pan", "so100=so101"
    with pytest.raises(RigError, match="--rename unknown=deg"):
        exported(tmp_path, rename=names)
    summary, tables = exported(tmp_path, rename=(*names, "unknown=deg"))
    assert summary["layout"]["vectors"]["action"]["names"] == ["pan", "lift"]
    assert len(tables) == 2
    for table in tables:
        for key in ("observation.state", "action"):
            assert np.degrees(table[key]) == pytest.approx(np.tile([30, 60], (9, 1)))
    provenance = json.loads((tmp_path / "out/provenance/episode_000000.json").read_text())
    assert provenance["streams"]["top/color"]["recorded_as"] == "cam_high/color"


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        ("tpo=front", "no chosen episode has a stream, device, joint or robot 'tpo'"),
        ("top", "give OLD=NEW"),
        ("top=wrist", "gives top/color and wrist/color of episode .* one name"),
        ("pan=lift", "two joints of arm/state one name"),
        ("top=../up", "a device is renamed to a device"),
    ],
)
def test_a_mistaken_rename_is_refused(tmp_path, rename, cause):
    record(tmp_path / "data", 0, 0.3, RIG)
    with pytest.raises(RigError, match=cause):
        exported(tmp_path, rename=(rename,))

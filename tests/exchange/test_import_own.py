"""Our own exports come back with their true times, units and names."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import rig
from rig.episode.labels import INTERVENTION, INTERVENTION_END
from rig.episode.metadata import ImportSource
from rig.exchange.imports.take import Mark, Take
from rig.exchange.imports.timing import Timing
from rig.exchange.imports.write import metadata_of, write
from rig.quality.verdict import judge, save_qa
from tests.support.foreign import frame, imported, shown, write_lerobot
from tests.support.harness import run_rig

START_NS = 1_800_000_000 * 10**9
MOTORS = ["gripper", "shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]


def record(data, joints_hz=30, command_hz=30):
    """An SO-101 in radians, which LeRobot's format has in degrees, and in another order."""
    rng, take = np.random.default_rng(0), Take(30, outcome="success")

    def timing(rate_hz, late_s, declared_hz):
        t_s = np.arange(2 * rate_hz) / rate_hz + late_s + rng.uniform(0, 0.002, 2 * rate_hz)
        return Timing(START_NS + (t_s * 1e9).astype(np.int64), declared_hz, "device")

    def add(name, own, role):
        values = np.sin((own.t_ns[:, None] - START_NS) / 1e9 + np.arange(6))
        joints = {"kind": "joints", "names": MOTORS, "unit": ["%"] + ["rad"] * 5, "role": role}
        take.add_numbers(name, name, own, values, **joints)

    take.add_images("top", "top", timing(30, 0.004, 30), map(frame, range(60)), (32, 64))
    add("arm/state", timing(joints_hz, 0, joints_hz), "state")
    add("arm/command", timing(command_hz or 45, 0.003, command_hz), "command")
    take.stated = {"task": "stack", "instruction": "stack the cups", "robot": "so101_follower"}
    take.marks = [
        Mark(INTERVENTION, START_NS + 10**9),
        Mark(INTERVENTION_END, START_NS + 15 * 10**8),
    ]
    episode = rig.open_episode(write(take, metadata_of(take, ImportSource("")), data, True))
    save_qa(episode, judge(episode))
    return episode


def come_back(tmp_path, *options):
    run_rig("export", tmp_path / "own", "--all", "--out", tmp_path / "out", *options)
    summary, (episode,) = imported(tmp_path / "out", tmp_path / "data")
    return episode, summary["episodes"][0]["notes"]


def assert_same_steps(own, back, timed=("top/color", "arm/state", "arm/command")):
    first = shown(back, "top/color")[0]
    steps = np.arange(first, first + len(back.steps))
    assert shown(back, "top/color") == steps.tolist() and len(steps) > 55
    for name, stream in own.streams.items():
        spec, at, back_at = (
            back.streams[name].spec,
            own.steps.index(name)[steps],
            back.steps.index(name),
        )
        assert (spec.names, spec.units) == (stream.spec.names, stream.spec.units)
        assert (spec.role, spec.time_source) == (stream.spec.role, "device")
        if name in timed:
            assert np.array_equal(back.streams[name].t_ns[back_at], stream.t_ns[at])
        if not spec.is_image:
            assert np.allclose(back.streams[name][back_at], stream[at], atol=1e-6)


@pytest.mark.parametrize(
    "form", ["lerobot-v3", "lerobot-v2.1", "aloha-hdf5", "diffusion-policy", "mcap"]
)
def test_each_format_gives_the_recording_back(tmp_path, form):
    own = record(tmp_path / "own")
    back, notes = come_back(tmp_path, "--format", form)
    assert set(back.streams) == set(own.streams), notes
    assert_same_steps(own, back)
    assert (back.outcome, back.metadata.task, back.instruction, back.metadata.robot) == (
        "success", "stack", "stack the cups", "so101_follower",
    )  # fmt: skip
    assert back.standing.interventions == own.standing.interventions
    assert back.standing.tags == {"exported_from": own.id}


def test_faster_joints_and_commands_as_events_keep_their_rows(tmp_path):
    own = record(tmp_path / "own", joints_hz=200, command_hz=None)
    back, notes = come_back(tmp_path, "--format", "lerobot-v3")
    assert_same_steps(own, back, timed=("top/color", "arm/state"))
    assert notes == ["arm/command: timed by the steps, to keep the export's rows"]
    assert back.streams["arm/state"].spec.rate_hz == 30


def test_an_export_like_another_dataset_has_its_times_beside_the_table(tmp_path):
    own = record(tmp_path / "own")
    path = write_lerobot(tmp_path / "old", "v3.0") / "meta/info.json"
    info, names = json.loads(path.read_text()), [f"{motor}.pos" for motor in MOTORS[::-1]]
    vector = {"dtype": "float32", "shape": [6], "names": names, "units": ["deg"] * 5 + ["%"]}
    info["features"] |= {"action": vector, "observation.state": vector}
    info["features"]["observation.images.top"]["shape"] = [32, 64, 3]
    path.write_text(json.dumps(info | {"fps": 30}))
    assert_same_steps(own, come_back(tmp_path, "--like", tmp_path / "old")[0])


def test_an_export_that_was_edited_is_imported_by_its_rows(tmp_path):
    record(tmp_path / "own")
    run_rig(
        "export", tmp_path / "own", "--all", "--format", "lerobot-v3", "--out", tmp_path / "out"
    )
    (table,) = (tmp_path / "out").glob("data/*/*.parquet")
    pq.write_table(pq.read_table(table).drop_columns("capture.stream_t_ns"), table)
    summary, (back,) = imported(tmp_path / "out", tmp_path / "data")
    assert "true times are not restored" in str(summary["episodes"][0]["notes"])
    assert back.streams["robot/state"].spec.units[0] == "deg"

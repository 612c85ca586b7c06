"""Random rigs, from their config to every exported row and every item of `rig.Dataset`.

Each value names its episode, stream, sample and joint, and is judged by the samples' times alone.
RIG_RANDOM_RIGS=300 makes a campaign of it.
"""

import json
import math
import os
import random
import shutil
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import pytest

import rig
from rig.config import ConfigError, load_config
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from tests.exchange.test_export_formats import export, numbers
from tests.support.exported import record
from tests.support.harness import number_of, numbered_frame
from tests.support.stored import START_NS

SECONDS, JOINTS = 1.5, ["pan", "lift", "roll", "opening"]


class Design(NamedTuple):
    streams: dict
    """Each stream's table in the config."""
    drives: dict
    """What each command really moves."""
    rate_hz: int
    is_ambiguous: bool


def design(rng):
    sides = rng.choice([["arm"], ["left", "right"], ["left", "right"], ["a", "b"]])
    leaders_are_devices, says_drives = rng.random() < 0.6, rng.random() < 0.4
    streams, drives = {}, {}
    for camera in ["top", "wrist"][: rng.randint(1, 2)]:
        size = {"width": 64, "height": 16, "rate_hz": rng.choice([30, 30, 60])}
        streams[f"{camera}/color"] = {"kind": "color", **size}
    for side in sides:
        loop_hz, unit = rng.choice([10, 30, 100]), rng.choice(["rad", "deg"])
        joints = {"kind": "joints", "names": JOINTS[:3], "unit": unit, "rate_hz": loop_hz}
        leader = {"arm": "leader", "a": "x", "b": "y"}.get(side, f"{side}_leader")
        command = f"{leader if leaders_are_devices else side}/command"
        streams[f"{side}/state"], drives[command] = joints, f"{side}/state"
        streams[command] = joints | {"unit": rng.choice([unit, unit, "deg"])}
        if rng.random() < 0.3:
            del streams[command]["rate_hz"]
        if side not in "ab" and rng.random() < 0.7:
            streams[f"{leader}/state" if leaders_are_devices else f"{side}/leader"] = joints
        if rng.random() < 0.3:
            streams[f"{side}/load"] = joints | {"unit": "%"}
        if rng.random() < 0.5:
            streams[f"{side}/gripper"] = {"kind": "gripper", "rate_hz": loop_hz}
            streams[f"{side}/gripper_command"] = {"kind": "gripper"}
            drives[f"{side}/gripper_command"] = f"{side}/gripper"
        if says_drives:
            streams[command]["drives"] = drives[command]
    is_ambiguous = sides == ["a", "b"] and leaders_are_devices and not says_drives
    return Design(streams, drives, rng.choice([30, 30, 15, 10]), is_ambiguous)


def shuffled(rng, items):
    return rng.sample(list(items), len(items))


def write_config(path, rng, streams, rate_hz, shuffles_joints):
    devices = {}
    for name in shuffled(rng, streams):
        table = dict(streams[name])
        if shuffles_joints and "names" in table:
            table["names"] = shuffled(rng, table["names"])
        keys = ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items())
        device, channel = name.split("/")
        devices.setdefault(device, []).append(f"streams.{channel} = {{ {keys} }}\n")
    tables = (f'[devices.{name}]\ndriver = "tap"\n{"".join(own)}' for name, own in devices.items())
    path.write_text(f'[rig]\nid = "cell"\ndata = "data"\nrate_hz = {rate_hz}\n{"".join(tables)}')
    return load_config(path)


class Take:
    """An episode, and what is known of it without asking the product."""

    def __init__(self, data, rng, rig_design, config, minute):
        self.design, self.minute, self.specs = rig_design, minute, config.streams
        self.start_ns = START_NS + minute * 60 * 10**9
        stop_ns = self.start_ns + int(SECONDS * 1e9)
        name_of = {id(spec): name for name, spec in self.specs.items()}

        def value(spec, number):
            name, sample = name_of[id(spec)], number - 100 * minute
            if spec.is_image:
                return numbered_frame(self.identity(name, sample), 64, 16)
            return np.array([self.identity(name, sample, joint) for joint in spec.names], float)

        events = {
            name: sorted(rng.uniform(-0.2, 1.0) for _ in range(rng.randint(1, 6)))
            for name, spec in self.specs.items()
            if not spec.rate_hz
        }
        episode = record(
            data, minute, SECONDS, self.specs, value=value, events=events,
            noted={name: {"heard_ns": stop_ns} for name in events}, rate_hz=config.rig.rate_hz,
            reference=config.reference, instruction=f"task {minute}", task=f"task {minute}",
        )  # fmt: skip
        self.id, self.t_ns = episode.id, {n: stream.t_ns for n, stream in episode.streams.items()}
        self.kept_ns, self.instruction = (self.start_ns, stop_ns), f"task {minute}"
        copies = [episode.path]
        if rng.random() < 0.5:
            copies.append(shutil.copytree(episode.path, data / f"copy {minute}"))
        if rng.random() < 0.5:
            self.kept_ns = (
                self.start_ns + rng.randrange(4 * 10**8),
                stop_ns - rng.randrange(3 * 10**8),
            )
            trim = dict(zip(("start_ns", "stop_ns"), self.kept_ns, strict=True))
            add_label(rng.choice(copies), new_label("trim", trim, "reviewer"))
        if rng.random() < 0.3:
            self.instruction = f"reworded {minute}"
            add_label(rng.choice(copies), new_label("instruction", self.instruction, "reviewer"))

    def identity(self, stream, sample, joint=None):
        number = (self.minute * 16 + sorted(self.specs).index(stream)) * 256 + sample
        return number if joint is None else number * 4 + JOINTS.index(joint)

    def nearest(self, stream, t_ns):
        return int(np.abs(self.t_ns[stream] - t_ns).argmin())

    def check_frame(self, stream, t_ns, number):
        sample = number - self.identity(stream, 0)
        assert 0 <= sample < len(self.t_ns[stream])
        off_ns = np.abs(self.t_ns[stream] - t_ns)
        assert off_ns[sample] <= off_ns.min() + 4_000_000

    def right_value(self, stream, joint, t_ns):
        """Returns the value, and whether it is a measured one in the place of a command."""
        if not (state := self.design.drives.get(stream)):
            return self.identity(stream, self.nearest(stream, t_ns), joint), False
        read_ns = self.t_ns[state][self.nearest(state, t_ns)]
        # A loop reads and then sends, so the answer to a state comes within its period.
        sent_ns, loop_ns = self.t_ns[stream], 1e9 / self.specs[state].rate_hz
        answers = np.flatnonzero((sent_ns >= read_ns) & (sent_ns < read_ns + loop_ns))
        if (sample := answers[0] if len(answers) else (sent_ns < read_ns).sum() - 1) >= 0:
            return self.identity(stream, sample, joint), False
        same_unit = self.specs[stream].unit == self.specs[state].unit
        return self.right_value(state, joint, t_ns)[0] * (1 if same_unit else 180 / math.pi), True

    def check_times(self, times_ns):
        start_ns, stop_ns = self.kept_ns
        period_ns = 1e9 / self.design.rate_hz
        assert 0 <= times_ns[0] - start_ns <= period_ns
        assert 0 <= stop_ns - times_ns[-1] <= period_ns + 10**8  # a slow state's last sample
        assert np.diff(times_ns) == pytest.approx(period_ns, abs=10)


def check_export(out, takes):
    features = json.loads((out / "meta/info.json").read_text())["features"]
    drives, tasks = takes[0].design.drives, pq.read_table(out / "meta/tasks.parquet")["task"]
    state, action = features["observation.state"], features["action"]
    assert sorted(action["streams"]) == sorted(drives)
    assert state["streams"] == [drives[command] for command in action["streams"]]
    joints = [name.split(".")[-1] for name in state["names"]]
    assert joints == [name.split(".")[-1] for name in action["names"]]

    for take, path in zip(takes, sorted(out.glob("data/*/*")), strict=True):
        table = pq.read_table(path).to_pydict()
        take.check_times(times_ns := table["capture.t_ns"])
        assert {tasks[index].as_py() for index in table["task_index"]} == {take.instruction}
        measured = np.zeros(len(times_ns), bool)
        for key, feature in features.items():
            if feature["dtype"] == "video":
                video = out / "videos" / key / "chunk-000" / path.with_suffix(".mp4").name
                for t_ns, number in zip(times_ns, numbers(video, take.design.rate_hz), strict=True):
                    take.check_frame(f"{key.split('.')[-1]}/color", t_ns, number)
            elif "streams" in feature:
                owners = [name for name in feature["streams"] for _ in take.specs[name].names]
                columns = list(zip(owners, feature["names"], strict=True))
                right = np.array(
                    [
                        [
                            take.right_value(name, joint.split(".")[-1], t_ns)
                            for name, joint in columns
                        ]
                        for t_ns in times_ns
                    ]
                )
                assert (np.float32(table[key]) == np.float32(right[..., 0])).all(), key
                assert feature["units"] == [take.specs[name].units[0] for name in owners]
                measured |= right[..., 1].any(axis=1)
        assert table["capture.repeated"] == measured.tolist()


def check_dataset(dataset, takes):
    by_id, times_ns = {take.id: take for take in takes}, {}
    for number, item in enumerate(dataset):
        episode, step = dataset.locate(number)
        take, t_ns = by_id[episode.id], int(episode.steps.t_ns[step])
        times_ns.setdefault(take, []).append(t_ns)
        assert item["instruction"] == take.instruction
        for name, spec in take.specs.items():
            if spec.is_image:
                take.check_frame(name, t_ns, number_of(item[name]))
                continue
            values, measured = zip(
                *(take.right_value(name, j, t_ns) for j in spec.names), strict=True
            )
            assert item[name] == pytest.approx(values, rel=1e-12), name
            assert item.get(f"{name}_is_pad", False) == measured[0]
    for take in takes:
        take.check_times(times_ns[take])


@pytest.mark.parametrize("seed", range(int(os.environ.get("RIG_RANDOM_RIGS", 16))))
def test_every_row_and_item_is_right_or_refused_with_the_cause(tmp_path, seed):
    rng, data, path = random.Random(seed), tmp_path / "data", tmp_path / "rig.toml"
    first = design(rng)
    shuffles_joints, change = rng.random() < 0.3, rng.choice(["unit", "rate", *[None] * 6])
    if first.is_ambiguous:
        with pytest.raises(ConfigError, match="drives"):
            write_config(path, rng, first.streams, first.rate_hz, shuffles_joints)
        return
    second = first._replace(rate_hz=5) if change == "rate" else first
    if change == "unit":
        state = next(iter(first.drives.values()))
        unit = {"rad": "deg", "deg": "rad"}[first.streams[state]["unit"]]
        second = first._replace(
            streams=first.streams | {state: first.streams[state] | {"unit": unit}}
        )
    takes = [
        Take(data, rng, own, write_config(path, rng, own.streams, own.rate_hz, shuffles_joints), n)
        for n, own in enumerate((first, second))
    ]

    if change:
        cause = r"against 5 Hz" if change == "rate" else rf"against joints .*\[{unit}\]"
        with pytest.raises(RigError, match=cause):
            export(data, tmp_path / "out", "lerobot-v3")
        with pytest.raises(RigError, match=cause):
            rig.Dataset(data)
        return
    export(data, tmp_path / "out", "lerobot-v3")
    check_export(tmp_path / "out", takes)
    if all(spec.names == takes[1].specs[name].names for name, spec in takes[0].specs.items()):
        check_dataset(rig.Dataset(data), takes)
    else:
        with pytest.raises(RigError, match="differ in"):
            rig.Dataset(data)

import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import rig
from rig.catalog.corrections import inside
from rig.episode.labels import Span, add_label, new_label
from rig.errors import RigError
from rig.streams import StreamSpec
from tests.exchange.test_import_bags import write_bag
from tests.support.exported import CAMERA, RIG, record
from tests.support.foreign import imported
from tests.support.harness import number_of
from tests.support.stored import write_episode

WINDOWS = {"top/color": [-2, -1, 0], "arm/state": range(4)}


def test_windows_stop_at_the_ends_of_episodes_and_trims(tmp_path):
    write_episode(tmp_path)
    second = write_episode(tmp_path, first=100)
    span = {"start_ns": int(second.steps.t_ns[2]), "stop_ns": int(second.steps.t_ns[8])}
    add_label(second.path, new_label("trim", span, None))
    dataset = rig.Dataset(tmp_path, ["top/depth"], windows=WINDOWS)
    places = [(n, low, high) for low, high in ((0, 11), (102, 108)) for n in range(low, high + 1)]
    for item, (number, low, high) in zip(dataset, places, strict=True):
        assert item["top/depth"][0, 0] == number
        got = {"top/color": map(number_of, item["top/color"]), "arm/state": item["arm/state"][:, 0]}
        for name, offsets in WINDOWS.items():
            wanted = [number + offset for offset in offsets]
            assert list(got[name]) == [min(max(place, low), high) for place in wanted]
            assert item[f"{name}_is_pad"].tolist() == [not low <= place <= high for place in wanted]


def test_an_invalid_step_is_padding_and_time_is_not_closed_up(tmp_path):
    imported(write_bag(tmp_path / "a.bag", "ros1", [*range(10), *range(11, 24)]), tmp_path / "data")
    dataset = rig.Dataset(tmp_path / "data", usable_only=False, windows={"top/color": range(-2, 3)})
    for item, numbers, padded in ((9, [7, 8, 9, 9, 11], 3), (10, [9, 11, 11, 12, 13], 1)):
        assert list(map(number_of, dataset[item]["top/color"])) == numbers
        assert dataset[item]["top/color_is_pad"].nonzero()[0].tolist() == [padded]


@pytest.mark.parametrize("windows", [{"arm/state": []}, {"arm/state": [0.1]}, {"leg/state": [0]}])
def test_a_bad_window_is_explained(tmp_path, windows):
    write_episode(tmp_path)
    with pytest.raises(RigError, match=next(iter(windows))):
        rig.Dataset(tmp_path, windows=windows)


def test_reading_windows_imports_no_torch(tmp_path):
    write_episode(tmp_path)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    script = (
        "import rig; print(len(rig.Dataset('.', windows={'top/color': [0, 1]})[0]['top/color']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"2\n"


def arm(**changes):
    return {name: spec.model_copy(update=changes) for name, spec in RIG.items() if "arm" in name}


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        ({"specs": arm(), "rate_hz": 10}, "the rate: 30 Hz, against 10 Hz"),
        ({"specs": arm(unit="rad")}, r"pan \[deg\].*against.*pan \[rad\]"),
        ({"specs": arm(names=["lift", "pan"])}, "against joints lift"),
        ({"specs": RIG}, "top/color: absent"),
    ],
)
def test_unlike_episodes_are_refused_unless_chosen_apart(tmp_path, other, complaint):
    record(tmp_path, 0, specs=arm())
    record(tmp_path, 1, rig="cell-2", **other)
    with pytest.raises(RigError, match=complaint):
        rig.Dataset(tmp_path)
    assert len(rig.Dataset(tmp_path, rig="cell-1")) == 30


@pytest.mark.parametrize(
    ("units", "scales", "alike"),
    [
        (("unknown", "unknown"), (1, 57.3), False),
        (("unknown", "unknown"), (57.3, 40), True),
        (("unknown", "unknown"), (0, 57.3), True),
        (("unknown", "rad"), (1, 1), True),
        (("unknown", "rad"), (57.3, 1), False),
        (("unknown", "%"), (57.3, 57.3), True),
        (("deg", "unknown"), (57.3, 1), False),
    ],
)
def test_an_unknown_unit_is_judged_by_the_values(tmp_path, units, scales, alike):
    for minute, (unit, scale) in enumerate(zip(units, scales, strict=True)):

        def swing(spec, number, scale=scale):
            return scale * np.array([np.sin(number / 20), 1.2])

        record(tmp_path, minute, specs=arm(unit=unit), value=swing)
    with nullcontext() if alike else pytest.raises(RigError, match="by its values"):
        assert len(rig.Dataset(tmp_path)) == 60


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_no_item_holds_a_value_that_is_not_finite(tmp_path, bad):
    def value(spec, number):
        spoilt = 50 <= number < 60 if spec.kind == "joints" else number >= 90
        return np.full(spec.shape, bad if spoilt else float(number))

    tracker = StreamSpec(kind="pose", rate_hz=100, role="state", optional=True)
    record(tmp_path, specs=arm() | {"tracker/pose": tracker}, value=value)
    singles = list(rig.Dataset(tmp_path))
    assert len(singles) == 27 and singles[-1]["tracker/pose"] is None
    windows = list(
        rig.Dataset(
            tmp_path, windows=dict.fromkeys(singles[0].keys() - {"instruction"}, range(-4, 4))
        )
    )
    for item in (*singles, *windows):
        assert item.pop("instruction") == "stack"
        assert all(np.isfinite(value).all() for value in item.values() if value is not None)
    assert windows[8]["arm/state_is_pad"].tolist() == [False] * 5 + [True] * 3


def test_before_its_first_command_a_gripper_is_told_to_stay_as_it_is(tmp_path):
    state = StreamSpec(kind="gripper", rate_hz=100, role="state")
    specs = {"hand/state": state, "hand/command": StreamSpec(kind="gripper", role="command")}
    record(tmp_path, specs=specs, events={"hand/command": [0.502]})
    items = list(rig.Dataset(tmp_path))
    chunks = list(rig.Dataset(tmp_path, windows={"hand/command": [0]}))
    assert [bool(item["hand/command_is_pad"]) for item in items] == [True] * 15 + [False] * 15
    for item, chunk in zip(items, chunks, strict=True):
        wanted = item["hand/state"] if item["hand/command_is_pad"] else [0.5]
        assert item["hand/command"] == wanted == chunk["hand/command"][0]


def test_reading_frames_leaves_the_users_opencv_alone_and_survives_a_fork(tmp_path):
    record(tmp_path, specs={"top/color": CAMERA.model_copy(update={"width": 640, "height": 480})})
    script = """
import os, cv2, rig
cv2.setNumThreads(3)
dataset = rig.Dataset(".")
frame = dataset[3]["top/color"]
if not (child := os.fork()):
    os._exit(int((dataset[3]["top/color"] != frame).any()))
print(cv2.getNumThreads(), os.waitpid(child, 0)[1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"3 0\n"


def test_an_action_that_outlived_its_publisher_is_not_served(tmp_path):
    specs = {"arm/state": RIG["arm/state"], "arm/command": arm(rate_hz=None)["arm/command"]}
    for minute, silent_from_s in enumerate([3, 0.3]):
        record(
            tmp_path, minute, 3, specs, events={"arm/command": np.arange(-0.2, silent_from_s, 0.01)}
        )
    with pytest.warns(UserWarning, match="publisher died"):
        assert len(rig.Dataset(tmp_path)) == 90


def test_corrections_are_the_steps_of_their_spans_and_windows_stay_inside(tmp_path):
    rollout = record(tmp_path, seconds=2, source="policy")
    record(tmp_path, minute=1)
    t_ns = rollout.steps.t_ns.tolist()
    spans = [Span(t_ns[10], t_ns[14] + 1), Span(t_ns[17], t_ns[29] + 1)]
    add_label(rollout.path, new_label("interventions", spans, "op-1"))

    def steps_of(dataset):
        return [dataset.locate(item)[1] for item in range(len(dataset))]

    dataset = rig.Dataset(tmp_path, windows={"arm/command": range(4)}, corrections=True)
    assert steps_of(dataset) == [*range(10, 15), *range(17, 30)]
    assert dataset[3]["arm/command_is_pad"].tolist() == [False, False, True, True]
    commands = rollout.streams["arm/command"]
    human = commands[:][inside(commands.t_ns, spans), 0]
    assert all(item["arm/command"][0, 0] in human for item in dataset)
    assert steps_of(rig.Dataset(tmp_path, corrections=True, lead_in_s=0.11)) == [*range(7, 30)]
    with pytest.raises(RigError, match="corrections=True"):
        rig.Dataset(tmp_path, lead_in_s=1)

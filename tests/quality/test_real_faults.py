"""A part of the fault matrix, on real recordings. tools/fault_matrix.py runs all of it."""

import json

import pytest

from tests.support.harness import run_rig
from tests.support.real_faults import FAULTS, played_among, with_fault
from tests.support.real_takes import episodes, lag_trial, so101_episodes, takes_of, write_lerobot
from tests.support.simulated_take import play

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.fixture(scope="module")
def so101(shared_data):
    return so101_episodes(shared_data)


@pytest.fixture(scope="module")
def takes(so101):
    return [
        so101[0].rows(slice(30, 210)),
        so101[0].rows(slice(480, 660)),
        so101[1].rows(slice(180)),
    ]


@pytest.fixture(scope="module")
def play_last(takes, tmp_path_factory):
    return played_among(takes[:-1], tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("name", [name for name in BY_NAME if name != "arms swapped"])
def test_one_fault_gives_one_finding_that_names_it(takes, play_last, name):
    fault = BY_NAME[name]
    qa = play_last(with_fault(fault, takes[-1], takes[:-1])).qa
    found = [finding.cause for finding in qa.findings if finding.cause != "camera"]
    assert len(found) == bool(fault.causes) and fault.causes.issuperset(found), qa.findings


def test_a_delivery_is_compared_by_check_and_import_alike(takes, tmp_path):
    short = [take.rows(slice(100)) for take in takes]
    short[0] = with_fault(BY_NAME["cameras swapped"], short[0], short[1:])
    short[1] = with_fault(BY_NAME["picture frozen for 2 s"], short[1], short[2:])
    source, data = write_lerobot(tmp_path / "delivery", short), tmp_path / "data"
    run_rig("import", source, "--data", data, "--jobs", 1)
    for command in (("check", source, "--jobs", 1), ("check", data), ("ls", data)):
        results = sorted(json.loads(run_rig(*command, "--json").stdout), key=lambda one: one["id"])
        found = [{finding["cause"] for finding in one["findings"]} - {"camera"} for one in results]
        assert found == [{"swapped"}, {"picture"}, set()], command


@pytest.mark.parametrize(("late_ms", "cameras"), [(0, 0), (66, 2)])
def test_a_late_camera_is_reported_within_five_short_takes(so101, tmp_path, late_ms, cameras):
    assert len(lag_trial(so101, late_ms, seed=100, data=tmp_path)) == cameras


@pytest.mark.parametrize(
    ("path", "unit"),
    [
        ("curation/g1_joints_v21", "rad"),
        ("joints_only/koch_jackvial_v21", "deg"),
        ("joints_only/sandrini_v30", "deg"),
    ],
)
def test_real_arms_raise_no_alarm(shared_data, tmp_path, path, unit):
    # Among G1's are fingers that stall on the object, and that trail their commands.
    for number, table in enumerate(episodes(shared_data / path, unit)):
        if number in (0, 1, 2, 3, 4, 6, 12, 18, 57, 86):
            _, qa, live = play(table.as_replayed(), tmp_path)
            assert (qa.findings, live) == ([], {}), number


def test_a_pose_command_in_numbered_columns_is_not_joints_in_another_order(shared_data, tmp_path):
    takes = [take.without_cameras() for take in takes_of("Diffusion Policy", shared_data)]
    results = json.loads(run_rig("check", write_lerobot(tmp_path, takes), "--json").stdout)
    assert [result["findings"] for result in results] == [[], []]

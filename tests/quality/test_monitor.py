"""Faults through real processes: the alert, the log, the verdict and `rig check` agree."""

import json

import numpy as np
import pytest

from tests.support import standard
from tests.support.harness import Rig, run_rig, wait_for

SIM = """
[devices.wrist]
driver = "sim"
part = "wrist"
width = 160
height = 120

[devices.arm]
driver = "sim"
part = "arm"
"""


def causes(findings):
    return {(one["check"], one["severity"]) for one in findings}


def alert_of(rig, check, severity="fault"):
    alerts = rig.status()["alerts"]
    return next(
        (one for one in alerts if (one["check"], one["severity"]) == (check, severity)), None
    )


def wait_until_learnt(rig):
    path = rig.data / "baselines.json"

    def learnt():
        streams = json.loads(path.read_text())["streams"] if path.exists() else {"": {}}
        return all("delay_ms" in known for known in streams.values())

    wait_for(learnt, "the usual delays to be learnt")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"), SIM).start()
    wait_until_learnt(rig)
    yield rig
    rig.close()


@pytest.mark.parametrize(
    ("device", "fault", "check"),
    [
        ("wrist", {"kind": "drop", "share": 0.2}, "dropped_frames"),
        ("wrist", {"kind": "stall"}, "dropped_frames"),
        ("wrist", {"kind": "black"}, "black_frames"),
        ("wrist", {"kind": "freeze"}, "frozen"),
        ("wrist", {"kind": "shift", "ms": 50}, "desync"),
        ("wrist", {"kind": "shift", "ms": -50}, "monotonic"),
        ("wrist", {"kind": "drift", "ms_per_s": -100}, "desync"),
        ("arm", {"kind": "freeze", "channel": "state"}, "frozen"),
    ],
    ids=str,
)
def test_a_fault_raises_its_alert_and_fails_the_take(simulated, device, fault, check):
    rig = simulated
    rig.begin()
    rig.record_until(0.3)
    logged = len(rig.log)
    rig.ask("inject", device=device, fault=fault)
    try:
        alert = wait_for(lambda: alert_of(rig, check), f"a {check} alert")
        assert alert["streams"][0].startswith(device) and alert["remedy"]
        wait_for(lambda: f"{check}: " in rig.log[logged:], "the alert in the log")
        rig.record_until(rig.status()["take"]["elapsed_s"] + 0.2)
    finally:
        saved = rig.ask("stop")
        rig.ask("inject", device=device, fault={"kind": "clear"})
    assert saved["verdict"] == "fail" and (check, "fail") in causes(saved["findings"])
    assert saved["outcome"] == "success" and not saved["usable"]
    (checked,) = json.loads(run_rig("check", saved["path"], "--json").stdout)
    assert checked["findings"] == saved["findings"]


@pytest.mark.parametrize("shift_ms", [-50, 50])
def test_stamps_shifted_from_start_up_fail_against_the_usual_delays(make_rig, shift_ms):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    wait_until_learnt(rig)
    rig.stop()
    feeds["top/color"].shift_ns = feeds["top/depth"].shift_ns = shift_ms * 10**6
    rig.start()
    both = ["top/color", "top/depth"]  # one may be found a moment before the other
    wait_for(lambda: (alert := alert_of(rig, "desync")) and alert["streams"][:2] == both)
    (finding,) = [one for one in rig.take(1).findings if one.check == "desync"]
    assert finding.severity == "fail" and finding.value == pytest.approx(50, abs=12)
    if shift_ms < 0:  # a camera may really take that long; none delivers before it captures
        rig.cli("relearn")
        assert "desync" not in [one.check for one in rig.take(1).findings]


def test_a_stall_between_takes_fails_no_episode(make_rig):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    before = rig.take(0.5)
    feeds["top/color"].paused = True
    wait_for(lambda: rig.alert("stream_down"))
    feeds["top/color"].paused = False
    after = rig.take(0.5)
    assert (before.verdict, after.verdict) == ("pass", "pass"), before.findings + after.findings


def test_a_steady_lag_is_one_standing_alert(make_rig):
    rig = make_rig(SIM.replace("width", 'faults = [{ kind = "lag", ms = 70 }]\nwidth'))

    def lag_findings():
        return [one for one in rig.take(4.5).findings if one.check == "measured_lag"]

    (finding,) = wait_for(lambda: [one for one in lag_findings() if one.standing], timeout_s=90)
    assert finding.severity == "review" and finding.value == pytest.approx(70, abs=15)
    (alert,) = [one for one in rig.status()["alerts"] if one["check"] == "measured_lag"]
    assert "rig calibrate latency" in alert["remedy"] and "last take" not in alert["text"]


def test_limits_from_the_config_outrank_a_motor_calibration_which_outranks_the_urdf(
    make_rig, tmp_path
):
    names = ["pan", "lift", "elbow"]
    joint = '<joint name="{}" type="revolute"><limit lower="-1" upper="1"/></joint>'
    (tmp_path / "arm.urdf").write_text(f"<robot>{''.join(map(joint.format, names))}</robot>")
    rig = make_rig(f"""
        [quality]
        name = "tight"
        joint_margin_deg = 0.5

        [devices.arm]
        driver = "tap"
        urdf = "../arm.urdf"
        limits.pan = [-100, 100]
        streams.state = {{ kind = "joints", names = {names}, unit = "deg", rate_hz = 50 }}
    """)
    pose = np.array([90.0, 70.0, 0.0])
    feed = rig.feed("arm/state", 50, lambda _: pose)
    feed.tap.describe("state", limits={"pan": [-80, 80], "lift": [-80, 80]})
    assert "joint_limits" not in [one.check for one in rig.take(0.3).findings]
    pose[2] = 58.5
    assert "elbow" in wait_for(lambda: alert_of(rig, "joint_limits", "warning"))["text"]
    episode = rig.take(0.3)
    (finding,) = [one for one in episode.findings if one.check == "joint_limits"]
    assert (finding.value, finding.limit) == pytest.approx((58.5, 57.296))
    assert episode.qa.profile["name"] == "tight"


def test_a_check_that_breaks_is_reported_and_the_recording_goes_on(make_rig):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    feeds["arm/state"].tap.describe("state", limits={"pan": "wide"})
    assert "joint_limits" in wait_for(lambda: rig.alert("check_broken"))["text"]
    episode = rig.take(0.5)
    standard.assert_as_published(episode, feeds)
    assert episode.verdict and any("broke" in one.reason for one in episode.qa.unknown)


def test_a_take_that_missed_its_verdict_gets_it_at_the_next_start(make_rig):
    rig = make_rig(standard.devices())
    standard.feed_all(rig)
    episode = rig.take(0.3)
    verdict = episode.qa
    rig.stop()
    (episode.path / "qa.json").unlink()
    rig.start()
    wait_for((episode.path / "qa.json").exists)
    assert rig.open({"path": episode.path}).qa == verdict


def test_a_failure_that_is_marked_afterwards_leaves_the_usual_length(make_rig):
    rig = make_rig(standard.devices())
    standard.feed_all(rig)
    kept = rig.take(0.6)
    rig.take(1)
    rig.ask("outcome", value="failure")
    length = rig.take(0.6).metadata.baselines.length
    assert (length.takes, length.median_s) == (1, round(kept.duration_s, 2))


def test_cameras_that_a_new_config_swaps_are_held_against_their_old_views(make_rig):
    camera = '[devices.{}]\ndriver = "sim"\npart = "{}"\nwidth = 160\nheight = 120\ndepth = false\n'
    rig = make_rig(camera.format("a", "overhead") + camera.format("b", "wrist"))
    rig.take(1.5)
    learnt = rig.data / "baselines.json"
    wait_for(lambda: learnt.exists() and "views" in learnt.read_text(), "the views to be learnt")
    rig.stop()
    swapped = rig.config.read_text().replace("devices.a", "devices.c").replace(".b]", ".a]")
    rig.config.write_text(swapped.replace("devices.c", "devices.b"))
    rig.start()
    assert "swapped" in [finding.cause for finding in rig.take(1.5).findings]
    rig.cli("relearn")
    assert "swapped" not in [finding.cause for finding in rig.take(1.5).findings]

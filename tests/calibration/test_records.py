"""Stored calibrations: those of format 1, and what stays in force when the config changes."""

import json
import tarfile
from pathlib import Path

import msgspec
import pytest

from rig.config import load_config
from rig.daemon.calibration import records
from rig.daemon.calibration.cameras import in_force, mode_of, uncalibrated
from rig.daemon.calibration.records import Check, Override
from rig.daemon.calibration.state import drift_problems
from rig.episode.calibration import CalibrationRecord, MeasuredLatency
from tests.support.harness import run_rig


@pytest.fixture
def format_1(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "golden/format-1-calibration.tar.gz") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def holds_all_of(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds_all_of(whole[key], part[key]) for key in part)
    return whole == part


@pytest.mark.parametrize(("kind", "count"), [(CalibrationRecord, 3), (Check, 3), (Override, 1)])
def test_the_files_of_format_1_verify_and_lose_nothing(format_1, kind, count):
    paths = records.paths(format_1, kind)
    assert len(paths) == count
    for path in paths:
        stored = json.loads(path.read_bytes())
        again = json.loads(msgspec.json.encode(records.read(path, kind)))
        assert holds_all_of(again, stored) if kind is Check else again == stored


def test_a_failure_of_format_1_still_counts(format_1):
    (problem,) = drift_problems(records.read_checks(format_1)[-1])
    assert (problem.state, problem.subject) == ("failed", "top/color")
    assert "tighten its mount" in problem.text
    assert "0.69 deg" in run_rig("calibrate", "history", format_1, "--days", 10**4).stdout


def config_of(folder, device):
    path = folder / "rig.toml"
    path.write_text(f'[rig]\nid = "a"\ndata = "data"\n[devices.top]\n{device}')
    return load_config(path)


@pytest.mark.parametrize(("then", "now"), [(0, 0), (0, 180), (90, 270), (180, 180)])
def test_a_turned_camera_loses_its_calibration(tmp_path, then, now):
    device = 'driver = "uvc"\npath = "/dev/v4l/by-id/top"\nrotation = {}'
    camera = uncalibrated(config_of(tmp_path, device.format(then)), "top/color")
    record = records.write(tmp_path, CalibrationRecord(cameras={"top/color": camera}, rig="a"))
    assert records.newest(tmp_path, CalibrationRecord, "a") == record
    kept = in_force(record, config_of(tmp_path, device.format(now))).cameras
    assert bool(kept) == (then == now)


@pytest.mark.parametrize(
    ("device", "version", "is_kept"),
    [
        ('driver = "realsense"\nserial = "123456789012"', 1, False),
        ('driver = "realsense"\nserial = "123456789012"', 2, True),
        ('driver = "uvc"\npath = "/dev/v4l/by-id/top"', 1, True),
    ],
)
def test_a_realsense_latency_that_includes_the_usb_transfer_is_dropped(
    tmp_path, device, version, is_kept
):
    config = config_of(tmp_path, device)
    latency = MeasuredLatency(70, 2, mode_of(config.streams["top/color"]), 1, version)
    record = CalibrationRecord(latency={"top/color": latency})
    assert bool(in_force(record, config).latency) == is_kept

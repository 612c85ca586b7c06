"""A driver under another Python, whose environment holds neither `rig` nor the driver."""

import json
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from rig.config import load_config
from rig.process.interpreters import LIBRARIES
from rig.setup.service.unit import Unit
from tests.support.harness import Rig, run_rig, wait_for

DRIVER = """
import sys, time
from rig.driver import AttachedDevice, Diagnosis, Driver, Facts, Reading, Sdk, UsbLoad
from rig.streams import StreamSpec

class Probe(Driver):
    sdk = Sdk("vendor", "3.12")

    def streams(self):
        return {"state": StreamSpec(kind="vector", names=["n"], rate_hz=50)}

    def read(self):
        import vendor
        yield Facts("state", {"prefix": sys.prefix})
        while True:
            time.sleep(0.02)
            yield Reading("state", [vendor.VALUE], time.monotonic_ns())

    def diagnose(self):
        import vendor
        print("the chatter of an SDK")
        return [Diagnosis("ok", f"the SDK says {vendor.VALUE}")]

    def usb_load(self):
        return UsbLoad(7, 480, 1_000_000, 40_000_000)

    @classmethod
    def discover(cls):
        import vendor
        return [AttachedDevice("probe", f"serial {vendor.VALUE}", {"driver": "probe"})]
"""
# Puts the driver on the path of `rig` alone, as installing it there would.
RIG = """
import sys
sys.path.append({folder!r})
sys.prefix = {folder!r}
from rig.cli import main
main()
"""


def link_library(name, site):
    library = distribution(name)
    for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(library.locate_file(top))
    for required in map(Requirement, library.requires or ()):
        if not required.marker or required.marker.evaluate({"extra": ""}):
            link_library(required.name, site)


def make_environment(folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in LIBRARIES:
        link_library(name, site)
    (site / "vendor.py").write_text("VALUE = 42")
    return folder


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "installed"
    (info := folder / "probe-0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: probe\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[rig.drivers]\nprobe = probe:Probe\n")
    (folder / "probe.py").write_text(DRIVER)
    (folder / "main.py").write_text(RIG.format(folder=str(folder)))
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nshift 3\nexec {sys.executable} -P {folder}/main.py "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    return folder


def doctor(config):
    lines = json.loads(run_rig("doctor", "--json", "--config", config, check=False).stdout)
    return [
        line for line in lines if "probe" in line["text"] and line["check"] in ("devices", "usb")
    ]


def test_the_key_python_is_used_for_recording_and_by_the_doctor(make_rig, tmp_path):
    other = make_environment(tmp_path / "other")
    rig = make_rig('[devices.probe]\ndriver = "probe"\npython = "../other/bin/python"')
    stream = rig.take(0.3).streams["probe/state"]
    assert set(stream[:][:, 0]) == {42}
    assert other.samefile(stream.attrs["info"]["prefix"])
    device, usb = doctor(rig.config)
    assert device["text"] == "probe: the SDK says 42"
    assert usb["text"].startswith("bus 7 needs 1 of about 40")


def test_an_installed_sdk_is_used_without_a_key(installed, tmp_path):
    config = tmp_path / "rig.toml"
    assert "No module named 'vendor'" in run_rig("init", "--config", tmp_path / "a.toml").stderr
    make_environment(installed / "sdks/vendor")
    assert "serial 42" in run_rig("init", "--config", config).stdout
    assert doctor(config)[0]["text"] == "probe: the SDK says 42"


def test_a_missing_python_is_named(make_rig):
    rig = make_rig('[devices.probe]\ndriver = "probe"\npython = "/gone/python"')
    assert "/gone/python: No such file" in wait_for(lambda: rig.alert("stream_down"))["remedy"]
    line = doctor(rig.config)[0]
    assert line["level"] == "problem" and "/gone/python cannot be run" in line["text"]
    assert "`python`" in line["fix"]


def test_a_service_sees_that_python_and_no_more_of_its_home(tmp_path):
    rig = Rig(tmp_path, '[devices.a]\ndriver = "sim"\npart = "arm"\npython = "/home/a/bin/python"')
    text = Unit(load_config(rig.config), None, system=True).text()
    (line,) = [line for line in text.splitlines() if line.startswith("BindReadOnlyPaths=")]
    assert [path for path in line.partition("=")[2].split() if "/home/a" in path] == [
        "-/home/a/bin"
    ]

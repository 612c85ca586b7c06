"""Real ptp4l runs free, so it never says SLAVE and never touches a clock; a fake pmc does that."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig.clock import ptp
from rig.clock.ptp import ClockSettings, Lock, query
from tests.support.harness import need, wait_for
from tests.support.network import running, two_pcs

SHIPPED = Path(__file__).parents[2] / "systemd/ptp"
EVENTS = '[devices.arm]\ndriver = "tap"\nstreams.note = { kind = "gripper" }\n'
NOBODY, PTP_GROUP = 65534, 4242
ANSWER = """sending: GET TIME_STATUS_NP
\taa.fffe.01-0 seq 0 RESPONSE MANAGEMENT TIME_STATUS_NP\x20
\t\tmaster_offset              {offset_ns}
\t\tingress_time               $(($(date +%s%N) + {ingress_lead_s} * 1000000000))
\t\tgmPresent                  {present}
\t\tgmIdentity                 {grandmaster}
\taa.fffe.01-1 seq 1 RESPONSE MANAGEMENT PORT_DATA_SET\x20
\t\tportIdentity            aa.fffe.01-1
\t\tportState               {state}
\t\tlogSyncInterval         -3
\taa.fffe.01-2 seq 1 RESPONSE MANAGEMENT PORT_DATA_SET\x20
\t\tportIdentity            aa.fffe.01-2
\t\tportState               FAULTY
\t\tlogSyncInterval         0
\taa.fffe.01-0 seq 2 RESPONSE MANAGEMENT TIME_PROPERTIES_DATA_SET\x20
\t\tcurrentUtcOffset      37
\t\tptpTimescale          {tai}
\taa.fffe.01-1 seq 3 RESPONSE MANAGEMENT PORT_PROPERTIES_NP\x20
\t\tportIdentity            aa.fffe.01-1
\t\ttimestamping            {stamping}
\t\tinterface               eth7
"""
USUAL = {"offset_ns": -2352, "ingress_lead_s": 0, "present": "true", "grandmaster": "bb.fffe.02"}
USUAL |= {"state": "SLAVE", "tai": 0, "stamping": "SOFTWARE"}
HARDWARE = {"stamping": "HARDWARE", "tai": 1, "ingress_lead_s": 37}


@pytest.fixture
def pmc_says(tmp_path, monkeypatch):
    def says(**changes):
        draft = tmp_path / "draft"
        text = ANSWER.format(**USUAL | changes)
        draft.write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\ncat <<END\n{text}END\n")
        draft.chmod(0o755)
        draft.replace(tmp_path / "pmc")

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    says()
    return says


def test_a_fresh_close_slave_is_locked(pmc_says):
    assert query(ClockSettings()) == Lock("client", -2352, "bb.fffe.02", "software")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"state": "LISTENING"}, "LISTENING"),
        ({"state": "MASTER"}, "MASTER"),  # it knows of a grandmaster, but follows none
        ({"state": "LISTENING", "present": "false"}, "LISTENING"),
        ({"ingress_lead_s": -5}, "stopped arriving"),
        ({"offset_ns": -2_000_000}, "-2.000 ms from the grandmaster"),
        ({"offset_ns": "nonsense"}, "pmc failed"),
        (HARDWARE, "eth7 cannot be read"),
    ],
)
def test_what_is_not_a_lock(pmc_says, changes, cause):
    pmc_says(**changes)
    assert cause in query(ClockSettings()).cause


@pytest.mark.parametrize("tai_s", [37, 0])
def test_with_hardware_timestamps_the_system_clock_must_follow(
    pmc_says, tmp_path, monkeypatch, tai_s
):
    (tmp_path / "eth7/device/ptp/ptp3").mkdir(parents=True)
    (tmp_path / "ptp3").touch()
    monkeypatch.setattr(ptp, "NET", tmp_path)
    monkeypatch.setattr(ptp, "DEV", tmp_path)

    def ask(system_ahead_ns):
        def card(clock):
            assert clock & 7 == 3
            assert Path(f"/proc/self/fd/{~(clock >> 3)}").readlink() == tmp_path / "ptp3"
            return time.time_ns() + tai_s * 10**9 - system_ahead_ns

        monkeypatch.setattr(time, "clock_gettime_ns", card)
        return query(ClockSettings())

    card = HARDWARE | {"tai": int(tai_s > 0), "ingress_lead_s": tai_s}
    pmc_says(**card, offset_ns=100_000)
    assert ask(300_000).offset_ns == pytest.approx(400_000, abs=50_000)
    assert ask(0).timestamping == "hardware"
    assert ask(5_000_000).remedy == "start phc2sys"
    pmc_says(**card, state="MASTER", present="false")
    assert ask(0).role == "grandmaster"
    assert ask(-5_000_000).remedy == "start phc2sys"


def test_one_pc_asks_nothing(pmc_says, make_rig, tmp_path):
    if any(path.exists() for path in ptp.USUAL_SOCKETS):
        pytest.skip("this machine runs ptp4l")
    rig = make_rig(EVENTS)
    assert rig.take(0.1).attrs["clock"]["state"] in ("host", "ntp")
    assert not (tmp_path / "asked").exists()
    assert not rig.alert("clock")


def test_a_required_lock_gates_takes_and_its_loss_is_kept(pmc_says, make_rig):
    pmc_says(state="LISTENING")
    rig = make_rig(EVENTS + '[clock]\nrequire = "PTP"\n')
    wait_for(lambda: "LISTENING" in rig.alert("clock")["text"])
    assert "PTP is not locked" in rig.cli("start", check=False).stderr

    pmc_says()
    locked = rig.take(0.1).attrs["clock"]
    assert (locked["state"], locked["role"], locked["offset_ns"]) == ("ptp", "client", -2352)
    assert "clock ptp (-0.002 ms)" in rig.cli("status").stdout

    rig.begin()
    pmc_says(offset_ns=4_000_000)
    assert "during this take" in wait_for(lambda: rig.alert("clock"))["text"]
    pmc_says()
    wait_for(lambda: rig.status()["clock"]["state"] == "ptp")
    assert rig.alert("clock")["severity"] == "fault"
    lost = rig.end().attrs["clock"]
    assert (lost["state"], lost["offset_ns"]) == ("host", 4_000_000)
    assert "+4.000 ms" in lost["lock_lost"]

    rig.begin()
    pmc_says(state="MASTER", present="false", grandmaster="aa.fffe.01")
    assert "grandmaster changed" in wait_for(lambda: rig.alert("clock"))["text"]


def as_nobody(settings, groups):
    script = (
        "import json, os, random, sys; from rig.clock.ptp import *\n"
        "settings = ClockSettings(socket=sys.argv[1])\n"
        f"os.setgroups({groups}); os.setgid({NOBODY}); os.setuid({NOBODY})\n"
        "print(json.dumps(query(settings)._asdict()))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", script, settings.socket]))


def test_real_ptp4l_with_the_shipped_configs(make_rig):
    need(shutil.which("ptp4l"), "needs linuxptp")
    with two_pcs() as pcs, ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        daemons = [
            stack.enter_context(
                running(
                    *(*pc.prefix, "ptp4l", "-q", "-i", "eth0", "--free_running=1"),
                    *("-f", SHIPPED / f"ptp4l-{role}.conf", "--uds_address", folder / role),
                    "--logAnnounceInterval=-2",
                    group=PTP_GROUP,  # as the unit's Group= does
                )
            )
            for pc, role in zip(pcs, ("grandmaster", "client"), strict=True)
        ]
        leader, client = (ClockSettings(socket=folder / role) for role in ("grandmaster", "client"))
        rig = make_rig(f'{EVENTS}[clock]\nrequire = "ptp"\nsocket = "{leader.socket}"\n')
        clock = rig.take(0.1).attrs["clock"]
        assert (clock["state"], clock["role"], clock["offset_ns"]) == ("ptp", "grandmaster", None)
        assert "clock ptp (grandmaster)" in rig.cli("status").stdout
        wait_for(lambda: "UNCALIBRATED" in query(client).cause, "the client to find its master")

        assert as_nobody(leader, [PTP_GROUP])["grandmaster"] == clock["grandmaster"]
        assert "group `ptp`" in as_nobody(leader, [])["remedy"]
        assert "domain 3" in query(leader.model_copy(update={"domain": 3})).remedy

        rig.begin()
        daemons[0].kill()
        assert "does not answer" in wait_for(lambda: rig.alert("clock"))["text"]
        assert rig.end().attrs["clock"]["state"] == "host"
        assert "PTP is not locked" in rig.cli("start", check=False).stderr
        wait_for(lambda: "LISTENING" in query(client).cause, "the client to miss its master")
        assert query(client).offset_ns is None  # pmc still shows the last one


def test_the_units_are_valid():
    need(shutil.which("systemd-analyze") and shutil.which("ptp4l"), "needs systemd and linuxptp")
    units = [SHIPPED / "rig-ptp4l@.service", SHIPPED / "rig-phc2sys.service"]
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], check=True)

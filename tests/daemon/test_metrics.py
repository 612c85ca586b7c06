"""A real daemon's metrics, and the alert rules, as Prometheus's own tool judges them."""

import re
import shutil
import socket
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from rig.control.status import Status
from rig.daemon.metrics.families import Snapshot
from rig.setup.service.unit import FILES
from tests.support import standard
from tests.support.harness import need, wait_for
from tests.support.syncing import sync

RULES = FILES / "prometheus/alerts.yml"


def promtool(*arguments, text=None):
    need(shutil.which("promtool"), "needs promtool, of Debian's prometheus")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def listening(rig):
    connections = psutil.Process(rig.process.pid).net_connections("inet")
    return [tuple(one.laddr) for one in connections if one.status == psutil.CONN_LISTEN]


def by_name(families):
    """Each sample's value, by its name and the values of its labels but `rig`."""
    return {
        (
            sample.name,
            *(value for key, value in sorted(sample.labels.items()) if key != "rig"),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_rules_pass_their_tests_and_each_has_one():
    tests = RULES.with_suffix(".test.yml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", tests)
    tested = set(re.findall(r"alertname: (\w+)", tests.read_text()))
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == tested


def test_no_port_is_open_by_default(make_rig):
    assert listening(make_rig(standard.devices())) == []


def test_the_metrics_follow_the_rig(make_rig, tmp_path):
    def scrape():
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
            return reply.read().decode()

    def now():
        return by_name(text_string_to_metric_families(scrape()))

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        rig = make_rig(f"{standard.devices()}\n[metrics]\nport = {port}\n")
        assert not wait_for(lambda: rig.alert("metrics"))["blocks"]
    assert wait_for(lambda: listening(rig)) == [("127.0.0.1", port)]
    idle = now()
    assert idle["rig_alert", "stream_down", "fault"] == idle["rig_state", "ready"] == 1
    assert idle["rig_stream_up", "top/color"] == idle["rig_takes_total", "fail"] == 0
    assert ("rig_sync_success_timestamp_seconds",) not in idle

    feeds = standard.feed_all(rig)
    rig.ask("login", name="op-1")
    with socket.create_connection(("127.0.0.1", port)):  # says nothing, and holds up nobody
        rig.begin()
        assert now()["rig_state", "recording"] == 1
    rig.record_until(1)
    episode, before_s = rig.end(), time.time()
    sync(rig.data, tmp_path / "nas")
    after = now()
    assert after["rig_takes_total", episode.verdict] == after["rig_operator_logged_in",] == 1
    assert after["rig_recorded_seconds_total", str(episode.usable).lower()] == episode.duration_s
    received = after["rig_stream_samples_total", "top/color"]
    assert len(episode.streams["top/color"]) / 2 < received <= len(feeds["top/color"].sent)
    assert before_s < after["rig_sync_success_timestamp_seconds",] < time.time()
    promtool("check", "metrics", text=(text := scrape()))
    assert "op-1" not in text
    exported = set(re.findall(r"# TYPE (\w+)", text))
    assert set(re.findall(r"\brig_\w+", RULES.read_text())) <= exported

    # What this machine cannot bring about, in the units that the daemon reports.
    side = {"devices": [], "offset_ns": -2_000_000, "uncertainty_ns": 0}
    drift = {"verdict": "warning", "displacement_mm": 4, "rotation_deg": 0}
    status = rig.status() | {"hosts": {"side": side}, "disk_hours_left": 1.5}
    status |= {"clock": {"state": "ptp", "offset_ns": 500_000}, "delays_ms": {"top/color": 40}}
    status["calibration"] |= {"age_s": 60, "cameras": {"top/color": drift}}
    status["streams"]["top/color"]["lost"]["bus"] = 3
    assert (
        by_name(Snapshot(msgspec.convert(status, Status), {}, {}, []).collect()).items()
        >= {
            ("rig_host_clock_offset_seconds", "side"): -0.002,
            ("rig_clock_offset_seconds",): 0.0005,
            ("rig_clock_state", "ptp"): 1,
            ("rig_stream_delay_seconds", "top/color"): 0.04,
            ("rig_stream_lost_samples_total", "top/color", "bus"): 3,
            ("rig_calibration_age_seconds",): 60,
            ("rig_calibration_drift_meters", "top/color"): 0.004,
            ("rig_disk_left_seconds",): 5400,
        }.items()
    )
